//! What the sessions do: all that the tools allow, with users who agree to everything.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::sim::workload::{Actor, Diary};

pub async fn work(actor: &Actor, everyone: &[Actor], diary: &Diary, span: Duration) {
    let began = Instant::now();
    while began.elapsed() < span {
        act(actor, everyone, diary).await;
        sleep(actor.dice.millis(200, 3_000)).await;
    }
}

/// Every record that is shared in `collab` has it.
pub fn word_for(collab: &Value) -> String {
    collab.as_str().unwrap().replace('-', "")
}

async fn live_collabs(actor: &Actor) -> Option<Vec<Value>> {
    let listed = actor.client.try_call("ws_list_collabs", json!({})).await?;
    Some(
        listed["collabs"]
            .as_array()?
            .iter()
            .filter(|collab| collab["archived"] == false)
            .cloned()
            .collect(),
    )
}

async fn act(actor: &Actor, everyone: &[Actor], diary: &Diary) -> Option<()> {
    let dice = &actor.dice;
    let live = live_collabs(actor).await?;
    let status = actor.client.try_call("ws_status", json!({})).await?;
    for todo in status["session"]["todo"].as_array()? {
        let tool = todo["call"]["tool"].as_str()?;
        let arguments = &todo["call"]["arguments"];
        let eagerness = match tool {
            "ws_take_over" => 0.3,
            "ws_decide" => 0.05,
            _ => 0.9,
        };
        if dice.chance(eagerness) {
            actor.call(diary, tool, arguments.clone()).await?;
        }
    }
    let others: Vec<_> = everyone
        .iter()
        .map(|other| &other.client)
        .filter(|other| other.id != actor.client.id)
        .collect();
    for mode in ["managed", "forum"] {
        if actor.client.id == everyone[0].client.id
            && live.iter().all(|collab| collab["mode"] != mode)
        {
            let targets: Vec<_> = others.iter().map(|other| other.target()).collect();
            actor
                .call(
                    diary,
                    "ws_create_collab",
                    json!({"mode": mode, "name": mode, "topic": "t", "targets": targets}),
                )
                .await?;
        }
    }
    let collab = (!live.is_empty()).then(|| dice.pick(&live))?;
    let id = &collab["collabId"];
    let other = dice.pick(&others);
    let manages = collab["sessionRole"] == "manager";
    let is_forum = collab["mode"] == "forum";
    let (tool, arguments) = match dice.between(0, 199) {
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
            let body = format!("{} {}", word_for(id), dice.between(0, u32::MAX.into()));
            (
                "waystone_write",
                json!({"records": [{"kind": "fact", "body": body, "scope": "collab", "collabId": id}]}),
            )
        }
        _ => {
            let newest = actor
                .client
                .try_call("ws_view_ledger", json!({"collabId": id, "limit": 1}))
                .await?;
            let kind = dice.pick(&["reply", "reply", "task", "progress", "topic"]);
            actor
                .write(
                    diary,
                    json!({"collabId": id, "type": kind, "replyTo": newest["posts"][0]["msgId"]}),
                )
                .await;
            return Some(());
        }
    };
    actor.call(diary, tool, arguments).await.map(drop)
}

/// Says whether there were any.
pub async fn terminate_forks(actor: &Actor, diary: &Diary) -> bool {
    let mut forks = live_collabs(actor).await.unwrap();
    forks.retain(|collab| collab["state"] == "frozen" && collab["sessionState"] == "member");
    for fork in &forks {
        actor
            .call(diary, "ws_decide", json!({"collabId": fork["collabId"], "choice": "terminate"}))
            .await;
    }
    !forks.is_empty()
}
