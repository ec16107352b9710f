//! What masters and workers do. Both act on what they knew a moment ago, or on nothing at all.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::sim::{agent::Agent, rng::Rng, trace::Trace};

pub const WORKERS: [&str; 3] = ["w1", "w2", "w3"];

pub async fn work(agent: &Agent, trace: &Trace, span: Duration) {
    let began = Instant::now();
    let Agent { client, rng, .. } = agent;
    while began.elapsed() < span {
        let status = client.try_call("ws_status", json!({})).await.unwrap_or_default();
        let is_master = status["session"]["role"] == "master";
        sleep(rng.millis(50, 1_200)).await;
        match rng.between(0, 99) {
            0..3 => {
                trace.note(format!("{} dies", client.name));
                client.close();
                sleep(rng.millis(500, 10_000)).await;
                client.resume();
            }
            3..6 => sleep(rng.millis(4_000, 8_000)).await,
            _ if is_master => act_as_master(agent, trace, &status["dispatch"]).await,
            _ => act_as_worker(agent, trace, &status["dispatch"]).await,
        }
    }
}

/// Mostly an open task, if there is one.
fn some_task(rng: &Rng, group: &Value) -> Value {
    match group["tasks"].as_array() {
        Some(open) if !open.is_empty() && rng.chance(0.8) => rng.pick(open)["taskId"].clone(),
        _ => format!("T{}", rng.between(0, 20)).into(),
    }
}

async fn act_as_master(agent: &Agent, trace: &Trace, group: &Value) {
    let rng = &agent.rng;
    if group["masterSessionId"] != agent.client.id.as_str() {
        let create = json!({"mode": "dispatch", "name": "crew", "autoClaim": true});
        agent.call(trace, "ws_create_collab", create).await;
        return;
    }
    let collab = &group["collabId"];
    match rng.between(0, 99) {
        0..4 => {
            let worker = json!({"sessionId": rng.pick(&WORKERS)});
            agent.call(trace, "ws_dispatch_release", worker).await
        }
        4..20 => agent.call(trace, "ws_dispatch_claim", json!({"sessionIds": WORKERS})).await,
        20..26 => {
            let task = some_task(rng, group);
            agent.send(trace, json!({"collabId": collab, "type": "cancel", "taskId": task})).await
        }
        26..50 => agent.send(trace, assignment(rng, collab, some_task(rng, group))).await,
        _ => {
            let task = format!("T{}", rng.between(0, 99));
            agent.send(trace, assignment(rng, collab, task.into())).await
        }
    };
}

/// A message that gives `task` to one or two workers.
fn assignment(rng: &Rng, collab: &Value, task: Value) -> Value {
    let mut workers = vec![rng.pick(&WORKERS)];
    if rng.chance(0.2) {
        workers.push(rng.pick(&WORKERS));
    }
    json!({
        "collabId": collab,
        "type": "task",
        "taskId": task,
        "toSessionIds": workers,
        "requireAck": rng.chance(0.4),
    })
}

async fn act_as_worker(agent: &Agent, trace: &Trace, group: &Value) {
    let rng = &agent.rng;
    let collab = &group["collabId"];
    match rng.between(0, 99) {
        0 => agent.call(trace, "ws_leave_collab", json!({"collabId": collab})).await,
        1..30 => {
            let last = agent.client.pushes().pop().and_then(|mut push| push.msg_ids.pop());
            agent.call(trace, "ws_send_message", json!({"collabId": collab, "ackFor": last})).await
        }
        30..70 => {
            let kind = rng.pick(&["progress", "progress", "result", "result", "error", "question"]);
            let task = some_task(rng, group);
            agent.send(trace, json!({"collabId": collab, "type": kind, "taskId": task})).await
        }
        _ => None,
    };
}
