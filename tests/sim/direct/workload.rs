//! What the sessions do: write to each other, wait for answers, and answer held senders.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::sim::{agent::Agent, cluster::Cluster, trace::Trace};

pub async fn work(agent: &Agent, cluster: &Cluster, span: Duration) {
    let Cluster { agents, trace, .. } = cluster;
    let rng = &agent.rng;
    let others = agent.others(agents);
    let began = Instant::now();
    while began.elapsed() < span {
        let to = &rng.pick(&others).name;
        match rng.between(0, 99) {
            0..4 => _ = answer_a_sender(agent, trace, rng.chance(0.8)).await,
            4..7 => _ = agent.call(trace, "ws_set_mute", json!({"muted": rng.chance(0.3)})).await,
            7..30 => {
                _ = agent.send(trace, json!({"to": to, "waitMs": rng.between(1, 3_000)})).await
            }
            _ => _ = agent.send(trace, json!({"to": to, "whenIdle": rng.chance(0.1)})).await,
        }
        sleep(rng.millis(50, 1_000)).await;
    }
}

/// None if no sender waits for an answer, or the client has closed.
pub async fn answer_a_sender(agent: &Agent, trace: &Trace, approve: bool) -> Option<Value> {
    let status = agent.client.try_call("ws_status", json!({})).await?;
    let conversation = &status["session"]["todo"].get(0)?["collabId"];
    agent
        .call(trace, "ws_approve_invite", json!({"collabId": conversation, "approve": approve}))
        .await
}
