//! Once the faults are over, nothing is left waiting and all copies of a ledger agree.

use serde_json::{Value, json};

use super::{Check, Findings, frames_can_expire};
use crate::sim::{agent::Agent, cluster::Cluster, station::Station};

pub async fn check(cluster: &Cluster, findings: &Findings) {
    for station in &cluster.stations {
        check_nothing_waits(station, findings);
    }
    // A ledger that has expired on its way leaves a member with an older one.
    if frames_can_expire(cluster) {
        return;
    }
    for agent in &cluster.agents {
        for collab in agent.live_collabs().await.unwrap() {
            if collab["sessionRole"] == "manager" && collab["state"] == "active" {
                check_copies(cluster, agent, &collab["collabId"], findings).await;
            }
        }
    }
}

fn check_nothing_waits(station: &Station, findings: &Findings) {
    let name = station.name();
    let outbox = station.disk.query("SELECT station, substr(payload, 1, 200) FROM outbox");
    findings.require(Check::Converged, outbox.is_empty(), || format!("{name} holds {outbox:?}"));
    let parked = station.running().runtime.health.load().parked.clone();
    findings.require(Check::Converged, parked.is_empty(), || format!("{name} parks {parked:?}"));
}

/// Every member that the manager counts as one has the manager's ledger and board.
async fn check_copies(cluster: &Cluster, manager: &Agent, collab: &Value, findings: &Findings) {
    let original = ledger(manager, collab).await;
    let seats = original["members"].as_array().unwrap();
    for member in seats.iter().filter(|seat| seat["state"] == "member") {
        let copy = match cluster.agent(&member["sessionId"]) {
            Some(agent) => ledger(agent, collab).await,
            None => Value::Null,
        };
        let agrees = copy == original || copy["freezeReason"] == "manager-fork";
        findings
            .require(Check::Converged, agrees, || format!("{member} has {copy}, not {original}"));
    }
}

/// The agent's copy, without the fields that each station works out for itself.
async fn ledger(agent: &Agent, collab: &Value) -> Value {
    let page = json!({"collabId": collab, "limit": 500});
    let mut ledger = agent.client.call("ws_view_ledger", page).await["ledger"].take();
    ledger["managerWindow"] = Value::Null;
    for member in ledger["members"].as_array_mut().into_iter().flatten() {
        member["presence"] = Value::Null;
    }
    ledger
}
