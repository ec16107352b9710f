//! What direct mail promises beyond delivery.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;
use waystation_protocol::ids::{CollabId, SeatId};

use super::{Check, Findings, mail::Mail};
use crate::sim::{client::Client, cluster::Cluster};

pub fn conversation(one: &Client, other: &Client) -> CollabId {
    let seat = |client: &Client| SeatId { station: client.station.id, session: client.id.clone() };
    CollabId::of_conversation(&seat(one), &seat(other))
}

/// Whether `receiver` may have given this answer about `sender`.
pub fn may_have_answered(
    cluster: &Cluster,
    receiver: &Client,
    sender: &Client,
    approve: bool,
) -> bool {
    let answer = json!({"collabId": conversation(receiver, sender), "approve": approve});
    let calls = cluster.trace.calls();
    calls
        .iter()
        .any(|call| call.caller == receiver.id && call.arguments == answer && !call.is_refused())
}

/// It looks into the store, because reading an inbox would change what the other checkers find.
pub fn check_consent(cluster: &Cluster, findings: &Findings) {
    for station in &cluster.stations {
        let sql = "SELECT DISTINCT session, from_session FROM inbox JOIN message ON id = message
                   WHERE from_session IS NOT NULL";
        for (receiver, sender) in station.disk.query(sql) {
            let [receiver, sender] =
                [receiver, sender].map(|id| &cluster.agent(&id.into()).unwrap().client);
            let gains = receiver.permissions.bypasses && !sender.permissions.bypasses;
            let is_allowed = !gains || may_have_answered(cluster, receiver, sender, true);
            findings.require(Check::NobodyGains, is_allowed, || {
                format!("{} has mail from {}", receiver.id, sender.id)
            });
        }
    }
}

/// Once the faults are over, every session can write to every other that needs no consent for it.
pub async fn check_progress(cluster: &Cluster, findings: &Findings) {
    for sender in &cluster.agents {
        for receiver in sender.others(&cluster.agents) {
            if receiver.permissions.bypasses && !sender.client.permissions.bypasses {
                continue;
            }
            let text = sender.next_text();
            let result = sender
                .client
                .call("ws_send_message", json!({"to": receiver.name, "text": text}))
                .await;
            sleep(Duration::from_secs(1)).await;
            let has_arrived = Mail::read(receiver).await.copies(&text) == 1;
            findings.require(Check::Progress, has_arrived, || {
                format!("{text} to {}: {result}", receiver.id)
            });
        }
    }
}
