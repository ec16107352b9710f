//! Compares what each sender was told with what each receiver was given.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tokio::time::Instant;
use waystation_protocol::ids::SessionId;

use super::{Check, Findings, causes, mail::Mail};
use crate::sim::{
    client::Client,
    cluster::Cluster,
    nemesis::Fault,
    trace::{Call, InjectedFault},
};

struct Checker<'a> {
    cluster: &'a Cluster,
    findings: &'a Findings,
    mail: BTreeMap<SessionId, Mail>,
}

pub async fn check(cluster: &Cluster, findings: &Findings) {
    let sends = cluster.trace.sends();
    // The stages are read first, because reading an inbox raises them.
    let mut statuses = Vec::new();
    for send in &sends {
        statuses.push(status_rows(cluster, send).await);
    }
    let mut mail = BTreeMap::new();
    for agent in &cluster.agents {
        mail.insert(agent.client.id.clone(), Mail::read(&agent.client).await);
    }

    let checker = Checker { cluster, findings, mail };
    let forwarded = forwarded_ids(cluster);
    for agent in &cluster.agents {
        checker.check_inbox(&agent.client, &forwarded);
    }
    for (send, rows) in sends.iter().zip(&statuses) {
        if send.is_refused() {
            checker.check_refusal(send);
        }
        let Some(result) = send.accepted() else { continue };
        for target in &targets(cluster, send, result) {
            checker.check_result(send, &result["msgId"], target);
            checker.check_outcome(send, &status_row(result, target, rows));
        }
    }
}

/// What `ws_delivery_status` says of a send, if that was accepted.
async fn status_rows(cluster: &Cluster, send: &Call) -> Vec<Value> {
    let Some(result) = send.accepted() else { return Vec::new() };
    let sender = &cluster.agent(&json!(send.caller)).unwrap().client;
    let status = sender.ok("ws_delivery_status", json!({"msgId": result["msgId"]})).await;
    let rows = status["rows"].as_array().unwrap().iter().cloned();
    rows.map(|row| with_real_session(cluster, row, "toSessionId")).collect()
}

/// What the result of a send says of each receiver, with the id of that receiver's session.
fn targets(cluster: &Cluster, send: &Call, result: &Value) -> Vec<Value> {
    let delivery = &result["delivery"];
    let Some(targets) = delivery["targets"].as_array() else {
        // Direct mail that was delivered has no list. A simulated session's name is its id.
        return vec![json!({"sessionId": send.arguments["to"], "status": delivery["state"]})];
    };
    targets.iter().cloned().map(|target| with_real_session(cluster, target, "sessionId")).collect()
}

/// Puts an invited session's id in place of what stands for it until it has a seat.
fn with_real_session(cluster: &Cluster, mut row: Value, key: &str) -> Value {
    let id: SessionId = row[key].as_str().unwrap().parse().unwrap();
    let invited = cluster.agents.iter().find(|agent| agent.client.id.code() == id.code());
    if let Some(agent) = invited {
        row[key] = json!(agent.client.id);
    }
    row
}

/// The row that says how a send to `target` has ended.
fn status_row(result: &Value, target: &Value, rows: &[Value]) -> Value {
    let session = &target["sessionId"];
    if let Some(row) = rows.iter().find(|row| row["toSessionId"] == *session) {
        return row.clone();
    }
    match rows {
        // Mail for the manager has one row, which follows the role to another session.
        [row] if result["postId"].is_null() => row.clone(),
        // A post has one row for each station, so a second seat there has none.
        _ => json!({"msgId": result["msgId"], "toSessionId": session, "stage": "unknown"}),
    }
}

/// The messages that were sent on to a later manager.
fn forwarded_ids(cluster: &Cluster) -> BTreeSet<String> {
    let mut ids = BTreeSet::new();
    for station in &cluster.stations {
        let rows = station.disk.query("SELECT msg_id, '' FROM forwarded");
        ids.extend(rows.into_iter().map(|(id, _)| id));
    }
    ids
}

impl Checker<'_> {
    fn check_inbox(&self, client: &Client, forwarded: &BTreeSet<String>) {
        let mail = &self.mail[&client.id];
        let mut last_texts = BTreeMap::new();
        for letter in mail.letters() {
            let text = letter["text"].as_str().unwrap();
            self.findings.require(Check::AtMostOnce, mail.copies(text) == 1, || {
                format!("{} has {text} twice", client.id)
            });
            self.check_pushes(client, text, &mail.push_times(&letter["msgId"]));
            // A new manager may get forwarded mail after what its sender wrote while managing.
            if forwarded.contains(letter["msgId"].as_str().unwrap()) {
                continue;
            }
            let stream = (letter["collabId"].as_str(), letter["from"]["sessionId"].as_str());
            if let Some(previous) = last_texts.insert(stream, text) {
                self.findings.require(Check::InOrder, previous <= text, || {
                    format!("{} has {text} after {previous}", client.id)
                });
            }
        }
    }

    fn check_pushes(&self, client: &Client, text: &str, times: &[Instant]) {
        let [first, .., last] = times else { return };
        let faults = self.cluster.trace.faults();
        let meanwhile = faults.iter().filter(|fault| fault.began <= *last && *first <= fault.ended);
        let allowed = meanwhile.filter(|fault| may_repeat_a_push(fault, client)).count();
        let repeats = times.len() - 1;
        self.findings.require(Check::PushedOnce, repeats <= allowed, || {
            format!("{} got {repeats} repeats of {text} across {allowed} faults", client.id)
        });
    }

    fn check_refusal(&self, send: &Call) {
        let text = send.text();
        let is_nowhere = self.mail.values().all(|mail| mail.copies(text) == 0);
        self.findings.require(Check::RefusalsChangeNothing, is_nowhere, || {
            format!("{text}: {:?}", send.result)
        });
    }

    /// Checks what the send's own result said of one target.
    fn check_result(&self, send: &Call, msg_id: &Value, target: &Value) {
        let Some(receiver) = self.receiver(&target["sessionId"]) else { return };
        let was_pushed = self.mail[&receiver.id].was_pushed(msg_id);
        let is_true = match target["status"].as_str().unwrap() {
            "queued" => true,
            "delivered" => was_pushed,
            _ => !was_pushed,
        };
        self.findings.require(Check::NoFalseClaim, is_true, || {
            format!("{}: {target}, pushed: {was_pushed}", send.text())
        });
    }

    /// Checks the last stage of one delivery, and the notices about it.
    fn check_outcome(&self, send: &Call, row: &Value) {
        let Some(receiver) = self.receiver(&row["toSessionId"]) else { return };
        // It still waits for an invitation that nobody has answered.
        if row["reason"] == "invited" && self.is_invited(receiver, send) {
            return;
        }
        let text = send.text();
        let stage = row["stage"].as_str().unwrap();
        let has_arrived = self.mail[&receiver.id].copies(text) > 0;
        let was_pushed = self.mail[&receiver.id].was_pushed(&row["msgId"]);
        let notices = self.mail[&send.caller].failure_notices(&row["msgId"], receiver);
        let details =
            || format!("{text}: {row}, arrived: {has_arrived}, pushed: {was_pushed}, {notices:?}");

        let is_accounted_for = match notices[..] {
            [] => has_arrived && !matches!(stage, "failed" | "unconfirmed"),
            [_] => true,
            _ => false,
        };
        self.findings.require(Check::NothingLost, is_accounted_for, details);
        for notice in &notices {
            let causes = causes::possible(self.cluster, send, receiver);
            let names_one = causes.iter().any(|why| notice.contains(&format!("{why})")));
            self.findings.require(Check::TrueCause, names_one, details);
        }
        let is_true = match stage {
            "pushed" | "seen" => was_pushed,
            "failed" => !was_pushed,
            "at-station" => has_arrived,
            _ => true,
        };
        self.findings.require(Check::NoFalseClaim, is_true, details);
        self.findings.require(Check::Converged, stage != "stored", details);
    }

    fn is_invited(&self, receiver: &Client, send: &Call) -> bool {
        let invited = format!(
            "SELECT collab.id, '' FROM collab, json_each(state, '$.managed.invitations') AS invitation
             WHERE collab.id = '{}' AND invitation.value ->> 'session' = '{}'",
            send.collab().as_str().unwrap(),
            receiver.id.code(),
        );
        self.cluster.stations.iter().any(|station| !station.disk.query(&invited).is_empty())
    }

    /// The client that a core names as a receiver. It is a violation if there is none.
    fn receiver(&self, session: &Value) -> Option<&Client> {
        let agent = self.cluster.agent(session);
        self.findings.require(Check::NoFalseClaim, agent.is_some(), || {
            format!("there is no session {session}")
        });
        agent.map(|agent| &agent.client)
    }
}

/// Whether the fault can come between a push to `client` and the record of that push.
fn may_repeat_a_push(injected: &InjectedFault, client: &Client) -> bool {
    match injected.fault {
        Fault::Crash | Fault::PowerCut | Fault::FullDisk | Fault::Panic => {
            injected.station == client.station.id
        }
        Fault::ClientClosed => injected.session.as_ref() == Some(&client.id),
        Fault::Stop
        | Fault::Sleep
        | Fault::ClockJump
        | Fault::Partition
        | Fault::OneWayPartition => false,
    }
}
