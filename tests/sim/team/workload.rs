//! What the master, the workers and the owners of their stations do.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use waystation_protocol::{dispatch::Grant, ids::StationId};

use super::{PLANNING_PHASE, Planned, Team};
use crate::{
    messages::{HostEdit, PeersMsg},
    sim::{
        RECOVERY_PHASE,
        agent::Agent,
        checkers::Check,
        cluster::{Cluster, Defect},
        station::Station,
    },
};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Each with the files that it covers, as bits.
const PATHS: [(&str, u8); 5] = [
    ("src/**", 0b0011),
    ("src/a.rs", 0b0001),
    ("src/b.rs", 0b0010),
    ("docs", 0b0100),
    ("tests/*.rs", 0b1000),
];

/// The owner of `station` allows dispatch, and now and then takes that back for a while.
pub async fn grant(station: &Station, cluster: &Cluster) {
    let rng = cluster.rng.fork();
    let leader = cluster.stations[0].id;
    edit_host(station, leader, HostEdit::Allow(Grant::Dispatch)).await;
    if rng.chance(0.4) {
        sleep(rng.millis(5_000, 60_000)).await;
        cluster.trace.note(format!("{} denies", station.name()));
        edit_host(station, leader, HostEdit::Deny(None)).await;
        sleep(rng.millis(10, 10_000)).await;
        edit_host(station, leader, HostEdit::Allow(Grant::Dispatch)).await;
    }
}

/// Tries until a core has stored the edit.
pub async fn edit_host(station: &Station, host: StationId, edit: HostEdit) {
    loop {
        if let Some(hub) = station.hub.load_full()
            && let Ok(Ok(())) =
                hub.peers.ask(|reply| PeersMsg::Edit(host, edit.clone(), reply)).await
        {
            return;
        }
        sleep(RETRY_PAUSE).await;
    }
}

/// Adds tasks while the faults go on. Then it only claims the workers that it has lost.
pub(super) async fn lead(team: &Team) {
    let rng = &team.master().rng;
    let began = Instant::now();
    claim_workers(team).await;
    while began.elapsed() < PLANNING_PHASE {
        sleep(rng.millis(200, 3_000)).await;
        match rng.between(0, 99) {
            0..3 => spawn_worker(team).await,
            3..23 => claim_workers(team).await,
            _ => add_task(team).await,
        }
    }
    // The last worker to be claimed needs time for its tasks.
    while Instant::now() + RECOVERY_PHASE < team.deadline {
        claim_workers(team).await;
        sleep(rng.millis(9_000, 11_000)).await;
    }
}

fn worker_names(team: &Team) -> Vec<&str> {
    team.workers().iter().map(|worker| worker.client.name.as_str()).collect()
}

async fn claim_workers(team: &Team) {
    let workers = json!({"sessionIds": worker_names(team)});
    team.master().call(&team.cluster.trace, "ws_dispatch_claim", workers).await;
}

/// A simulated machine has no processes, so this fails, and the master does not wait long for that.
async fn spawn_worker(team: &Team) {
    let master = team.master();
    let station = master.rng.pick(&team.cluster.stations);
    let spawn = json!({"name": "more", "station": station.id});
    let _ =
        timeout(RETRY_PAUSE, master.call(&team.cluster.trace, "ws_dispatch_spawn", spawn)).await;
}

async fn add_task(team: &Team) {
    let master = team.master();
    let rng = &master.rng;
    let id = format!("T{}", team.plan.borrow().len() + 1);
    let mut planned = Planned { depends_on: pick_dependencies(team), ..Planned::default() };
    let mut task = json!({"collabId": team.group, "taskId": id, "dependsOn": planned.depends_on});
    if rng.chance(0.2) {
        // A direct assignment may overlap with others, so it names no paths.
        task["toSessionIds"] = json!([rng.pick(&worker_names(team))]);
    } else {
        let (path, files) = *rng.pick(&PATHS);
        planned.files = files;
        task["toSessionIds"] = json!(["any"]);
        task["paths"] = json!([path]);
    }
    if let Defect::OmittedArgument(name) = team.cluster.defect {
        task.as_object_mut().unwrap().remove(name);
    }
    // A worker may begin the task before its send returns, so the plan must have it by now.
    team.plan.borrow_mut().insert(id.clone(), planned);
    if let Some(result) = master.send(&team.cluster.trace, task).await
        && result["ok"] == true
    {
        team.plan.borrow_mut().get_mut(&id).unwrap().sent = Some(result);
    }
}

/// Up to two of the tasks that have been accepted.
fn pick_dependencies(team: &Team) -> Vec<String> {
    let rng = &team.master().rng;
    let plan = team.plan.borrow();
    let accepted: Vec<_> = plan.keys().filter(|id| plan[*id].sent.is_some()).collect();
    if accepted.is_empty() {
        return Vec::new();
    }
    (0..rng.between(0, 2)).map(|_| rng.pick(&accepted).to_string()).collect()
}

/// Does each task that it finds in its inbox.
pub(super) async fn work(worker: &Agent, team: &Team) {
    let mut cursor = json!(0);
    while Instant::now() < team.deadline {
        sleep(worker.rng.millis(100, 600)).await;
        let wait = json!({"after": cursor, "waitMs": 20_000});
        let Some(page) = worker.client.try_call("ws_check_inbox", wait).await else { continue };
        if page["ok"] != true {
            continue;
        }
        cursor = page["cursor"].clone();
        for entry in page["messages"].as_array().unwrap() {
            if entry["type"] == "task"
                && let Some(id) = entry["taskId"].as_str()
            {
                do_task(worker, team, id).await;
            }
        }
    }
}

async fn do_task(worker: &Agent, team: &Team, id: &str) {
    let trace = &team.cluster.trace;
    trace.note(format!("{} begins {id}", worker.client.name));
    for dependency in team.planned(id).depends_on {
        let is_finished = team.finished.borrow().contains(&dependency);
        team.findings.require(Check::DependenciesFirst, is_finished, || {
            format!("{id} is begun before {dependency} is finished")
        });
    }
    sleep(worker.rng.millis(100, 3_000)).await;

    // One task always fails, so that most runs have a failed dependency.
    let has_failed = id == "T13" || worker.rng.chance(0.03);
    if !has_failed {
        team.finished.borrow_mut().insert(id.to_owned());
    }
    let kind = if has_failed { "error" } else { "result" };
    let report = json!({"collabId": team.group, "taskId": id, "type": kind});
    while worker.send(trace, report.clone()).await.is_none_or(|result| is_transient(&result)) {
        sleep(RETRY_PAUSE).await;
    }
}

pub fn is_transient(result: &Value) -> bool {
    matches!(result["code"].as_str(), Some("store-failed" | "tool-timeout" | "internal-error"))
}
