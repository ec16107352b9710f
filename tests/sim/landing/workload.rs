//! What the master and its spawned workers do.

use std::time::Duration;

use futures_util::{
    StreamExt,
    future::{join_all, join3},
    stream,
};
use serde_json::{Value, json};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout_at},
};
use waystation_protocol::session::DispatchRole;

use super::{PLANNING_PHASE, Plan};
use crate::sim::{
    agent::Agent, git::Piece, processes::Process, station::Station, team::workload::is_transient,
};

const MAX_TASKS: usize = 24;
const WORKERS_PER_STATION: usize = 2;

pub async fn lead(plan: &Plan) {
    let spawning =
        join_all(plan.cluster.stations.iter().map(|station| keep_staffed(plan, station)));
    let _ = timeout_at(plan.deadline, join3(add_tasks(plan), spawning, accept_reviews(plan))).await;
}

async fn add_tasks(plan: &Plan) {
    let master = plan.master();
    let trace = &plan.cluster.trace;
    let rng = master.rng.fork();
    let began = Instant::now();
    let mut sent = Vec::new();
    while began.elapsed() < PLANNING_PHASE && sent.len() < MAX_TASKS {
        sleep(rng.millis(200, 3_000)).await;
        if !sent.is_empty() && rng.chance(0.15) {
            let cancel = json!({"collabId": plan.group, "type": "cancel", "taskId": sent.last()});
            master.send(trace, cancel).await;
            continue;
        }
        let id = format!("T{}", began.elapsed().as_millis());
        let depends_on: Vec<&String> = sent.iter().filter(|_| rng.chance(0.05)).collect();
        let task =
            json!({"collabId": plan.group, "type": "task", "taskId": id, "dependsOn": depends_on});
        if master.send(trace, task).await.is_some_and(|result| result["ok"] == true) {
            sent.push(id);
        }
    }
}

/// Spawns a worker for each one that the station lacks. A name that is in use is refused.
async fn keep_staffed(plan: &Plan, station: &Station) {
    loop {
        for number in 0..WORKERS_PER_STATION {
            let name = format!("{}-{number}", station.name());
            let spawn = json!({"name": name, "station": station.id, "worktree": true});
            plan.master().client.try_call("ws_dispatch_spawn", spawn).await;
        }
        sleep(Duration::from_secs(15)).await;
    }
}

/// Accepts what is in review, and sends again what has lost too many workers.
async fn accept_reviews(plan: &Plan) {
    loop {
        sleep(Duration::from_secs(7)).await;
        for task in plan.tasks().await {
            let kind = match task["status"].as_str() {
                Some("review") => "accept",
                Some("unassigned") if task["queued"] != true => "task",
                _ => continue,
            };
            let message = json!({"collabId": plan.group, "type": kind, "taskId": task["taskId"]});
            plan.master().call(&plan.cluster.trace, "ws_send_message", message).await;
        }
    }
}

/// Plays each process that the station's cores start.
pub async fn play_workers(station: &Station, plan: &Plan) {
    let (player, mut started) = mpsc::unbounded_channel();
    station.processes.player.set(player).unwrap();
    let processes = stream::poll_fn(|cx| started.poll_recv(cx));
    let playing = processes.for_each_concurrent(None, async |process: Process| {
        process.ended.run_until_cancelled(work(station, plan, &process)).await;
        process.ended.cancel();
    });
    let _ = timeout_at(plan.deadline, playing).await;
}

/// Returns if the worker exits.
async fn work(station: &Station, plan: &Plan, process: &Process) {
    let client = station.session_as(process.session.as_str(), DispatchRole::Worker(None));
    let worker = Agent::new(client, plan.cluster.rng.fork());
    loop {
        sleep(worker.rng.millis(50, 300)).await;
        let wait = json!({"unread": true, "waitMs": 20_000});
        let page = worker.client.try_call("ws_check_inbox", wait).await.unwrap_or_default();
        // After a restart, a page can have both a task and the notice that returns it.
        let mut done = Vec::new();
        for entry in page["messages"].as_array().into_iter().flatten() {
            let gives_task = entry["type"] == "task" || entry["event"] == "dispatch-task-returned";
            // A note says that the task is no longer its own.
            if gives_task && entry["note"].is_null() && !done.contains(&&entry["taskId"]) {
                done.push(&entry["taskId"]);
                do_task(&worker, plan, process, &entry["taskId"]).await;
                if worker.rng.chance(0.05) {
                    return;
                }
            }
        }
    }
}

async fn do_task(worker: &Agent, plan: &Plan, process: &Process, id: &Value) {
    let rng = &worker.rng;
    sleep(rng.millis(100, 2_500)).await;
    let task = id.as_str().unwrap().to_owned();
    // Some tasks are never mended.
    let is_broken = task.ends_with('0') || rng.chance(0.25);
    process.worktree.commit(Piece { task, number: u64::from_le_bytes(rng.bytes()), is_broken });

    let tests = json!({"pass": 1, "fail": u8::from(rng.chance(0.1))});
    let result = json!({"collabId": plan.group, "taskId": id, "type": "result", "evidence": {"tests": tests}});
    while worker.send(&plan.cluster.trace, result.clone()).await.is_none_or(|it| is_transient(&it))
    {
        sleep(Duration::from_secs(1)).await;
    }
}
