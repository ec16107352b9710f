//! Once the faults are over, mail must arrive. A core that only reported failures would pass the
//! other checks.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Check, Findings, frames_can_expire, mail::Mail};
use crate::sim::{agent::Agent, cluster::Cluster};

/// Simulated time in which a message must arrive over a healthy network.
const DELIVERY_LIMIT: Duration = Duration::from_secs(2);

/// A member of an active collab, with the collab's row in its list.
struct Seat<'a> {
    agent: &'a Agent,
    row: Value,
}

/// A message that must reach one seat.
struct Expected<'a> {
    receiver: &'a Seat<'a>,
    text: String,
    result: Value,
}

/// Has every member send one message in each of its active collabs.
pub async fn check(cluster: &Cluster, findings: &Findings) {
    let collabs = seats_by_collab(cluster).await;
    let mut expected = Vec::new();
    for seats in collabs.values() {
        for sender in seats {
            let receivers: Vec<_> = seats.iter().filter(|seat| sender.writes_to(seat)).collect();
            if receivers.is_empty() {
                continue;
            }
            let text = sender.agent.next_text();
            let message = json!({"collabId": sender.row["collabId"], "text": text});
            let result = sender.agent.call(&cluster.trace, "ws_send_message", message).await;
            let result = result.expect("the client is open");
            for receiver in receivers {
                expected.push(Expected { receiver, text: text.clone(), result: result.clone() });
            }
        }
    }
    sleep(DELIVERY_LIMIT).await;

    let mut inboxes = BTreeMap::new();
    for agent in &cluster.agents {
        inboxes.insert(&agent.client.id, Mail::read(&agent.client).await);
    }
    for Expected { receiver, text, result } in expected {
        let session = &receiver.agent.client.id;
        let has_arrived = inboxes[session].copies(&text) == 1;
        let was_pushed = inboxes[session].was_pushed(&result["msgId"]);
        let is_muted = receiver.row["muted"] == true;
        findings.require(Check::Progress, has_arrived && (was_pushed || is_muted), || {
            format!("{text} to {session}, arrived: {has_arrived}, pushed: {was_pushed}, {result}")
        });
    }
}

async fn seats_by_collab(cluster: &Cluster) -> BTreeMap<String, Vec<Seat<'_>>> {
    let mut collabs = BTreeMap::<_, Vec<_>>::new();
    for agent in &cluster.agents {
        for row in agent.live_collabs().await.unwrap() {
            if row["state"] == "active" && row["sessionState"] == "member" {
                collabs.entry(row["collabId"].to_string()).or_default().push(Seat { agent, row });
            }
        }
    }
    if frames_can_expire(cluster) {
        for seats in collabs.values_mut() {
            drop_removed_members(seats).await;
        }
    }
    collabs
}

/// A member does not know that it was removed if the news has expired on its way.
async fn drop_removed_members(seats: &mut Vec<Seat<'_>>) {
    let Some(manager) = seats.iter().find(|seat| seat.is_manager()) else { return };
    let collab = json!({"collabId": manager.row["collabId"]});
    let view = manager.agent.client.ok("ws_view_ledger", collab).await;
    let members = view["ledger"]["members"].as_array().unwrap();
    seats.retain(|seat| {
        let session = seat.agent.client.id.as_str();
        members.iter().any(|member| member["sessionId"] == session && member["state"] == "member")
    });
}

impl Seat<'_> {
    fn is_manager(&self) -> bool {
        self.row["sessionRole"] == "manager"
    }

    /// Whether a message without a target goes to `other`.
    fn writes_to(&self, other: &Seat) -> bool {
        if self.row["mode"] == "forum" {
            self.agent.client.id != other.agent.client.id
        } else {
            self.is_manager() != other.is_manager()
        }
    }
}
