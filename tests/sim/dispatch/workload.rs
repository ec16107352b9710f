//! What masters and workers do. Both act on what they knew a moment ago, or on nothing at all.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::sim::workload::{Actor, Diary};

const WORKERS: [&str; 3] = ["w1", "w2", "w3"];

pub async fn work(actor: &Actor, diary: &Diary, span: Duration) {
    let began = Instant::now();
    let Actor { client, dice, .. } = actor;
    while began.elapsed() < span {
        let status = client.try_call("ws_status", json!({})).await.unwrap_or_default();
        sleep(dice.millis(50, 1_200)).await;
        match dice.between(0, 99) {
            0..3 => {
                diary.note(format!("{} dies", client.name));
                client.close();
                sleep(dice.millis(500, 10_000)).await;
                client.resume();
            }
            3..6 => sleep(dice.millis(4_000, 8_000)).await,
            _ if status["session"]["role"] == "master" => {
                lead(actor, diary, &status["dispatch"]).await
            }
            _ => follow(actor, diary, &status["dispatch"]).await,
        }
    }
}

/// Mostly an open task, if there is one.
fn some_task(actor: &Actor, group: &Value) -> Value {
    match group["tasks"].as_array().filter(|open| !open.is_empty() && actor.dice.chance(0.8)) {
        Some(open) => actor.dice.pick(open)["taskId"].clone(),
        None => format!("T{}", actor.dice.between(0, 20)).into(),
    }
}

async fn lead(actor: &Actor, diary: &Diary, group: &Value) {
    let dice = &actor.dice;
    let collab = &group["collabId"];
    let (tool, arguments) = match dice.between(0, 99) {
        _ if group["masterSessionId"] != actor.client.id.as_str() => {
            ("ws_create_collab", json!({"mode": "dispatch", "name": "crew", "autoClaim": true}))
        }
        0..4 => ("ws_dispatch_release", json!({"sessionId": dice.pick(&WORKERS)})),
        4..20 => ("ws_dispatch_claim", json!({"sessionIds": WORKERS})),
        20..26 => {
            let cancel =
                json!({"collabId": collab, "type": "cancel", "taskId": some_task(actor, group)});
            return drop(actor.write(diary, cancel).await);
        }
        roll => {
            let task = if roll < 50 {
                some_task(actor, group)
            } else {
                format!("T{}", dice.between(0, 99)).into()
            };
            let to: Vec<_> =
                (0..1 + u8::from(dice.chance(0.2))).map(|_| dice.pick(&WORKERS)).collect();
            let task = json!({"collabId": collab, "type": "task", "taskId": task, "toSessionIds": to, "requireAck": dice.chance(0.4)});
            return drop(actor.write(diary, task).await);
        }
    };
    actor.call(diary, tool, arguments).await;
}

async fn follow(actor: &Actor, diary: &Diary, group: &Value) {
    let dice = &actor.dice;
    let collab = &group["collabId"];
    match dice.between(0, 99) {
        0 => _ = actor.call(diary, "ws_leave_collab", json!({"collabId": collab})).await,
        1..30 => {
            let last = actor.client.pushes().pop().and_then(|mut push| push.msg_ids.pop());
            actor.call(diary, "ws_send_message", json!({"collabId": collab, "ackFor": last})).await;
        }
        30..70 => {
            let kind =
                dice.pick(&["progress", "progress", "result", "result", "error", "question"]);
            actor
                .write(
                    diary,
                    json!({"collabId": collab, "type": kind, "taskId": some_task(actor, group)}),
                )
                .await;
        }
        _ => {}
    }
}
