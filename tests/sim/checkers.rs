//! The promises, checked after the faults through the same tools that a session has.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use waystation_protocol::ids::SessionId;

use super::{
    station::Station,
    workload::{Actor, Diary},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// An accepted message is in the inbox, or its sender has one notice that it may not be.
    NothingLost,
    AtMostOnce,
    InOrder,
    /// No status or stage claims more than happened, and `failed` is certain.
    NoFalseClaim,
    RefusalsChangeNothing,
    /// A message is pushed again only after a crash.
    PushedOnce,
    /// Nothing is left waiting, and members agree on the ledger.
    Converged,
    /// A task is in the table, with the status that its messages and notices give it.
    NoTaskVanishes,
    /// No task is sent or begun before its dependencies are done.
    DependenciesFirst,
    /// The board has no two tasks under way whose paths overlap.
    PathsApart,
    /// Each task ends, or the master has been told why it does not.
    EndsOrIsReported,
    /// Only the workers that a task was last sent to hold it, or can report on it.
    OneHolder,
    /// Each cause for a notice gives exactly one.
    NoticesOnce,
    /// All members that are not frozen name the same manager, who acts as one.
    OneManager,
    /// No collab stays frozen for a silent manager, and a fork has had two managers.
    TrueReason,
    SamePosts,
    /// The order is the same everywhere, keeps each author's, and has no reply before its post.
    SameOrder,
    /// Every member of a collab that goes on recalls the same shared records.
    SameMemory,
}

#[derive(Debug)]
pub struct Violation {
    pub check: Check,
    #[expect(dead_code, reason = "shown by Debug")]
    pub what: String,
}

#[derive(Default)]
pub struct Findings(pub Vec<Violation>);

impl Findings {
    pub fn require(&mut self, check: Check, holds: bool, what: impl FnOnce() -> String) {
        self.0.extend((!holds).then(|| Violation { check, what: what() }));
    }
}

/// What became of one session's mail.
struct Received {
    inbox: Vec<Value>,
    pushed: Vec<String>,
}

impl Received {
    fn copies(&self, text: &str) -> usize {
        self.inbox.iter().filter(|entry| entry["text"] == text).count()
    }

    fn failure_notices(&self, msg_id: &str, receiver: &str) -> usize {
        let notices = self.inbox.iter().filter(|entry| entry["event"] == "delivery-failed");
        let texts = notices.filter_map(|notice| notice["text"].as_str());
        texts
            .filter(|text| text.contains(msg_id) && text.contains(&format!("session {receiver}")))
            .count()
    }
}

pub async fn check(stations: &[Station], actors: &[Actor], diary: &Diary) -> Vec<Violation> {
    let mut findings = Findings::default();
    for station in stations {
        let waiting = station.disk.count("outbox");
        let parked = station.running().runtime.health.load().parked.len();
        findings.require(Check::Converged, waiting + parked as u32 == 0, || {
            format!(
                "{} has {parked} parked actors, and in its outbox {:?}",
                station.name(),
                station.disk.query("SELECT station, substr(payload, 1, 200) FROM outbox"),
            )
        });
    }
    ledgers_agree(actors, &mut findings).await;

    // Stages first: reading an inbox moves them on.
    let mut rows = BTreeMap::new();
    let accepted: Vec<_> =
        diary.sends().iter().map(|send| (send.sender.clone(), send.result.clone())).collect();
    for (sender, result) in accepted {
        let Some(msg_id) = result.as_ref().and_then(|result| result["msgId"].as_str()) else {
            continue;
        };
        let client = &actors.iter().find(|actor| actor.client.id == sender).unwrap().client;
        rows.insert(
            msg_id.to_owned(),
            client.ok("ws_delivery_status", json!({"msgId": msg_id})).await["rows"].take(),
        );
    }
    // A new manager may get it after what its sender wrote while managing.
    let resent: Vec<_> = stations
        .iter()
        .flat_map(|station| station.disk.query("SELECT msg_id, '' FROM forwarded"))
        .collect();
    let is_forwarded = |result: &Value| {
        result["msgId"].as_str().map(|id| resent.iter().any(|(other, _)| other == id))
    };
    let forwarded: Vec<_> = diary
        .sends()
        .iter()
        .filter(|send| send.result.as_ref().and_then(is_forwarded) != Some(false))
        .map(|send| send.text.clone())
        .collect();
    let mut received = BTreeMap::new();
    for Actor { client, may_see_repeats, .. } in actors {
        let pushed =
            client.pushes().into_iter().flat_map(|push| push.msg_ids).map(|id| id.to_string());
        let mail = Received { pushed: pushed.collect(), inbox: client.inbox().await };
        one_inbox(&mail, may_see_repeats.get(), &forwarded, &mut findings);
        received.insert(client.id.to_string(), mail);
    }

    for send in diary.sends().iter() {
        let Some(result) = &send.result else { continue };
        let text = &send.text;
        if result["ok"] != true && result["code"] != "tool-timeout" {
            let is_nowhere = received.values().all(|mail| mail.copies(text) == 0);
            findings
                .require(Check::RefusalsChangeNothing, is_nowhere, || format!("{text}: {result}"));
        }
        for target in result["delivery"]["targets"].as_array().into_iter().flatten() {
            let msg_id = result["msgId"].as_str().unwrap();
            let to = target["sessionId"].as_str().unwrap();
            let was_pushed = received[to].pushed.iter().any(|id| id == msg_id);
            let is_true =
                target["status"] == "queued" || was_pushed == (target["status"] == "delivered");
            findings.require(Check::NoFalseClaim, is_true, || {
                format!("{text}: {target}, pushed: {was_pushed}")
            });
            // A post has one row for each station, and mail for the manager one that follows the role.
            let rows = rows[msg_id].as_array().unwrap();
            let unknown = json!({"msgId": msg_id, "stage": "unknown"});
            let row = rows.iter().find(|row| row["toSessionId"] == to);
            let row = row.unwrap_or(if result["postId"].is_string() { &unknown } else { &rows[0] });
            let to = row["toSessionId"].as_str().unwrap_or(to);
            let code = to.parse::<SessionId>().unwrap().code().to_string();
            let notices = received[send.sender.as_str()].failure_notices(msg_id, &code);
            one_delivery(text, target, row, &received[to], notices, &mut findings);
        }
    }
    findings.0
}

fn one_inbox(
    mail: &Received,
    may_see_repeats: bool,
    forwarded: &[String],
    findings: &mut Findings,
) {
    let mut last = BTreeMap::new();
    for letter in mail.inbox.iter().filter(|entry| entry["type"] != "notice") {
        let text = letter["text"].as_str().unwrap();
        findings
            .require(Check::AtMostOnce, mail.copies(text) == 1, || format!("{text} came twice"));
        let sender = (letter["collabId"].to_string(), letter["from"]["sessionId"].to_string());
        let before = if forwarded.iter().any(|other| other == text) {
            None
        } else {
            last.insert(sender, text)
        };
        findings.require(Check::InOrder, before <= Some(text), || {
            format!("{text} came after {before:?}")
        });
        let pushes = mail.pushed.iter().filter(|id| letter["msgId"] == **id).count();
        findings.require(Check::PushedOnce, pushes <= 1 || may_see_repeats, || {
            format!("{text}: {pushes} pushes")
        });
    }
}

fn one_delivery(
    text: &str,
    target: &Value,
    row: &Value,
    mail: &Received,
    notices: usize,
    findings: &mut Findings,
) {
    let stage = row["stage"].as_str().unwrap();
    let arrived = mail.copies(text) > 0;
    let was_pushed = mail.pushed.iter().any(|id| row["msgId"] == *id);
    let what = || {
        format!(
            "{text}: {target} {row}, arrived: {arrived}, pushed: {was_pushed}, notices: {notices}"
        )
    };
    let has_failed = matches!(stage, "failed" | "unconfirmed");
    findings.require(
        Check::NothingLost,
        notices <= 1 && (notices == 1 || (arrived && !has_failed)),
        what,
    );
    let claims_push = matches!(stage, "pushed" | "seen");
    let claims_failure = stage == "failed";
    let is_true = (!claims_push || was_pushed)
        && (!claims_failure || !was_pushed)
        && (stage != "at-station" || arrived);
    findings.require(Check::NoFalseClaim, is_true, what);
    findings.require(Check::Converged, stage != "stored", what);
}

/// Every member that its manager counts as one has the manager's ledger and board.
async fn ledgers_agree(actors: &[Actor], findings: &mut Findings) {
    let ledger = async |actor: &Actor, collab: &Value| {
        let mut view =
            actor.client.call("ws_view_ledger", json!({"collabId": collab, "limit": 500})).await;
        let mut ledger = view["ledger"].take();
        ledger["members"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .for_each(|member| member["presence"] = Value::Null);
        ledger["managerWindow"].take();
        ledger
    };
    for manager in actors {
        let listed = manager.client.ok("ws_list_collabs", json!({})).await;
        // With a short time to live, a ledger may expire on its way.
        let is_patient = manager.client.station.running().config().message_ttl > super::CALM;
        for collab in
            listed["collabs"].as_array().unwrap().iter().filter(|c| c["sessionRole"] == "manager")
        {
            let id = &collab["collabId"];
            let is_live = collab["state"] == "active";
            let truth = ledger(manager, id).await;
            let members = truth["members"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|member| member["state"] == "member");
            for member in members.filter(|_| is_patient && is_live) {
                let actor = actors
                    .iter()
                    .find(|actor| member["sessionId"] == actor.client.id.as_str())
                    .unwrap();
                let copy = ledger(actor, id).await;
                findings.require(
                    Check::Converged,
                    copy == truth || copy["freezeReason"] == "manager-fork",
                    || format!("{member} has {copy}, not {truth}"),
                );
            }
        }
    }
}
