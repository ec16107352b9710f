//! What the sessions do: all that the tools allow, with users who agree to everything.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::sim::{agent::Agent, cluster::Cluster, trace::Trace};

pub async fn work(agent: &Agent, cluster: &Cluster, span: Duration) {
    let began = Instant::now();
    while began.elapsed() < span {
        act(agent, cluster).await;
        sleep(agent.rng.millis(200, 3_000)).await;
    }
}

/// A word that every record has which is shared in `collab`, and no other.
pub fn word_for(collab: &Value) -> String {
    collab.as_str().unwrap().replace('-', "")
}

/// Takes one turn. None if there was nothing to do, or the client has closed.
async fn act(agent: &Agent, cluster: &Cluster) -> Option<Value> {
    let Cluster { agents, trace, .. } = cluster;
    let rng = &agent.rng;
    let live = agent.live_collabs().await?;
    follow_todo_list(agent, trace).await?;
    let others = agent.others(agents);
    let is_founder = agent.client.id == agents[0].client.id;
    for mode in ["managed", "forum"] {
        if is_founder && live.iter().all(|collab| collab["mode"] != mode) {
            let targets: Vec<_> = others.iter().map(|other| other.target()).collect();
            let create = json!({"mode": mode, "name": mode, "topic": "t", "targets": targets});
            agent.call(trace, "ws_create_collab", create).await?;
        }
    }
    if live.is_empty() {
        return None;
    }

    let collab = rng.pick(&live);
    let id = &collab["collabId"];
    let other = rng.pick(&others);
    let manages = collab["sessionRole"] == "manager";
    let is_forum = collab["mode"] == "forum";
    let (tool, arguments) = match rng.between(0, 199) {
        _ if collab["sessionState"] == "joining" => return None,
        _ if collab["sessionState"] != "member" => ("ws_join", json!({"collabId": id})),
        0..20 if manages || is_forum => {
            ("ws_invite", json!({"collabId": id, "targets": [other.target()]}))
        }
        0..20 => ("ws_take_over", json!({"collabId": id})),
        20..35 if manages => ("ws_handover", json!({"collabId": id, "targetSessionId": other.id})),
        35..38 if manages => ("ws_leave_collab", json!({"collabId": id, "sessionId": other.id})),
        38..48 if manages => ("ws_leave_collab", json!({"collabId": id})),
        48..52 => ("ws_leave_collab", json!({"collabId": id})),
        52 => ("ws_end_collab", json!({"collabId": id})),
        53..61 => ("ws_set_mute", json!({"collabId": id, "muted": collab["muted"] == false})),
        61..76 => {
            let body = format!("{} {}", word_for(id), rng.between(0, u32::MAX.into()));
            let record = json!({"kind": "fact", "body": body, "scope": "collab", "collabId": id});
            ("waystone_write", json!({"records": [record]}))
        }
        _ => return reply_to_newest_post(agent, id, trace).await,
    };
    agent.call(trace, tool, arguments).await
}

/// Makes most of the calls that `ws_status` suggests.
async fn follow_todo_list(agent: &Agent, trace: &Trace) -> Option<()> {
    let status = agent.client.try_call("ws_status", json!({})).await?;
    for todo in status["session"]["todo"].as_array()? {
        let tool = todo["call"]["tool"].as_str()?;
        let probability = match tool {
            "ws_take_over" => 0.3,
            "ws_decide" => 0.05,
            _ => 0.9,
        };
        if agent.rng.chance(probability) {
            agent.call(trace, tool, todo["call"]["arguments"].clone()).await?;
        }
    }
    Some(())
}

/// A managed collab has no posts, so there the message replies to nothing.
async fn reply_to_newest_post(agent: &Agent, collab: &Value, trace: &Trace) -> Option<Value> {
    let last_page = json!({"collabId": collab, "limit": 1});
    let view = agent.client.try_call("ws_view_ledger", last_page).await?;
    let kind = agent.rng.pick(&["reply", "reply", "task", "progress", "topic"]);
    let message = json!({"collabId": collab, "type": kind, "replyTo": view["posts"][0]["msgId"]});
    agent.send(trace, message).await
}

/// Ends the agent's frozen collabs, and returns whether there were any.
pub async fn terminate_forks(agent: &Agent, trace: &Trace) -> bool {
    let mut forks = agent.live_collabs().await.unwrap();
    forks.retain(|collab| collab["state"] == "frozen" && collab["sessionState"] == "member");
    for fork in &forks {
        let decision = json!({"collabId": fork["collabId"], "choice": "terminate"});
        agent.call(trace, "ws_decide", decision).await;
    }
    !forks.is_empty()
}
