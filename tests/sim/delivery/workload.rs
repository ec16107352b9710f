//! What the sessions do: form managed collabs, write in them, and come and go.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::sim::{agent::Agent, cluster::Cluster, trace::Trace};

/// The first agents each keep a collab going, and invite everyone to it.
const MANAGERS: usize = 2;

pub async fn work(agent: &Agent, cluster: &Cluster, span: Duration) {
    let began = Instant::now();
    while began.elapsed() < span {
        act(agent, cluster).await;
        sleep(agent.rng.millis(100, 2_000)).await;
    }
}

/// Takes one turn. None if there was nothing to do, or the client has closed.
async fn act(agent: &Agent, cluster: &Cluster) -> Option<Value> {
    let Cluster { agents, trace, .. } = cluster;
    let rng = &agent.rng;
    let live = agent.live_collabs().await?;
    accept_invitations(agent, &live, trace).await?;

    let others = agent.others(agents);
    let should_manage = agents[..MANAGERS].iter().any(|it| it.client.id == agent.client.id);
    if should_manage && live.iter().all(|collab| collab["sessionRole"] != "manager") {
        let targets: Vec<_> = others.iter().map(|other| other.target()).collect();
        let create = json!({"name": agent.client.name, "topic": "t", "targets": targets});
        return agent.call(trace, "ws_create_collab", create).await;
    }

    let seated: Vec<_> = live.iter().filter(|collab| collab["sessionState"] == "member").collect();
    if seated.is_empty() {
        return None;
    }
    let collab = rng.pick(&seated);
    let id = &collab["collabId"];
    let other = rng.pick(&others);
    let manages = collab["sessionRole"] == "manager";
    let lacks_someone = collab["memberCount"].as_u64()? < agents.len() as u64;
    let (tool, arguments) = match rng.between(0, 99) {
        0..25 if manages && lacks_someone => {
            ("ws_invite", json!({"collabId": id, "targets": [other.target()]}))
        }
        25..28 if manages => ("ws_leave_collab", json!({"collabId": id, "sessionId": other.id})),
        25..28 => ("ws_leave_collab", json!({"collabId": id})),
        28 if manages => ("ws_end_collab", json!({"collabId": id})),
        29..34 => ("ws_set_mute", json!({"collabId": id, "muted": collab["muted"] == false})),
        _ => {
            for _ in 0..rng.between(1, 3) {
                let kind = rng.pick(&["reply", "reply", "task", "progress", "topic"]);
                let mut message = json!({"collabId": id, "type": kind});
                if manages && rng.chance(0.3) {
                    message["toSessionId"] = json!(other.id);
                }
                agent.send(trace, message).await;
            }
            return None;
        }
    };
    agent.call(trace, tool, arguments).await
}

async fn accept_invitations(agent: &Agent, collabs: &[Value], trace: &Trace) -> Option<()> {
    for collab in collabs.iter().filter(|collab| collab["sessionRole"].is_null()) {
        if let Some(invite) = collab["pendingInvites"].get(0) {
            let approval = json!({
                "collabId": collab["collabId"],
                "inviteId": invite["inviteId"],
                "approve": true,
            });
            agent.call(trace, "ws_approve_invite", approval).await?;
        }
    }
    Some(())
}
