//! A second, plain account of the rules. It replays all that sessions were sent, in the order in
//! which it was stored, and must come to the task table that the ledger shows.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::sim::{
    checkers::{Check, Findings, Violation},
    station::Station,
    workload::{Actor, Diary},
};

/// Each letter and notice, with the sessions that have it in their inbox.
const JOURNAL: &str =
    "SELECT content, (SELECT json_group_array(session) FROM inbox WHERE message = id)
    FROM message ORDER BY id";

#[derive(Default)]
struct Task {
    /// The workers that may report on it.
    sent_to: BTreeSet<String>,
    owing: BTreeSet<String>,
    /// A worker has left without answering.
    is_orphaned: bool,
    is_told_stale: bool,
}

#[derive(Default)]
struct Model {
    findings: Findings,
    tasks: BTreeMap<String, Task>,
    roster: BTreeSet<String>,
    told_blocked: BTreeSet<String>,
    /// Of (msgId, worker), those of which the master has not heard.
    awaited_acks: BTreeSet<(String, String)>,
    /// Workers that have just been told that a task was taken from them.
    displaced: Vec<String>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

impl Model {
    fn owes(&self, worker: &str) -> bool {
        self.tasks.values().any(|task| task.owing.contains(worker))
    }

    fn letter(&mut self, letter: &Value, to: BTreeSet<String>) {
        let id = text(&letter["taskId"]);
        let from = text(&letter["from"]["sessionId"]);
        self.findings.require(
            Check::NothingLost,
            !to.is_empty() || letter["type"] == "cancel",
            || letter.to_string(),
        );
        self.told_blocked.remove(&from);
        match text(&letter["type"]).as_str() {
            "task" => {
                let wanted = to.iter().filter(|_| letter["requireAck"] == true);
                self.awaited_acks
                    .extend(wanted.map(|worker| (text(&letter["msgId"]), worker.clone())));
                let task = Task { sent_to: to.clone(), owing: to.clone(), ..Task::default() };
                let before = self.tasks.insert(id, task).unwrap_or_default();
                let mut told = std::mem::take(&mut self.displaced);
                told.sort();
                self.findings.require(
                    Check::NoticesOnce,
                    before.owing.difference(&to).eq(&told),
                    || format!("{told:?} were told of {letter}"),
                );
            }
            "cancel" => {
                let task = self.tasks.entry(id).or_default();
                self.findings.require(
                    Check::NothingLost,
                    std::mem::take(&mut task.owing) == to,
                    || format!("{to:?} got {letter}"),
                );
                task.is_orphaned = false;
            }
            kind @ ("progress" | "result" | "error") => {
                let own = || Task {
                    sent_to: [from.clone()].into(),
                    owing: [from.clone()].into(),
                    ..Task::default()
                };
                let task = self.tasks.entry(id).or_insert_with(own);
                self.findings
                    .require(Check::OneHolder, task.sent_to.contains(&from), || letter.to_string());
                task.owing.retain(|worker| *worker != from || kind == "progress");
                task.is_told_stale = false;
            }
            _ => {}
        }
    }

    fn notice(&mut self, notice: &Value, mut to: BTreeSet<String>) {
        let worker = text(&notice["sessionId"]);
        let said = text(&notice["text"]);
        let is_due = match text(&notice["event"]).as_str() {
            "dispatch-bound" => to.pop_first().is_some_and(|worker| self.roster.insert(worker)),
            "dispatch-member-left" => {
                for (id, task) in
                    self.tasks.iter_mut().filter(|(_, task)| task.owing.contains(&worker))
                {
                    self.findings.require(
                        Check::NoTaskVanishes,
                        said.contains(&format!("{id:?}")),
                        || format!("{id} is not in {notice}"),
                    );
                    task.owing.remove(&worker);
                    task.sent_to.remove(&worker);
                    task.is_orphaned = true;
                }
                self.roster.remove(&worker)
            }
            "dispatch-task-stale" => {
                self.tasks.get_mut(&text(&notice["taskId"])).is_some_and(|task| {
                    !task.owing.is_empty() && !std::mem::replace(&mut task.is_told_stale, true)
                })
            }
            "dispatch-worker-blocked" => self.owes(&worker) && self.told_blocked.insert(worker),
            event @ ("dispatch-ack" | "dispatch-ack-timeout") => {
                self.told_blocked.retain(|blocked| *blocked != worker || event != "dispatch-ack");
                let is_it =
                    |(msg_id, from): &(String, String)| *from == worker && said.contains(msg_id);
                self.awaited_acks.extract_if(.., is_it).count() == 1
            }
            "dispatch-task-reassigned" => return self.displaced.extend(to),
            _ => true,
        };
        self.findings.require(Check::NoticesOnce, is_due, || notice.to_string());
    }

    fn compare(&mut self, rows: &[Value]) {
        self.findings.require(Check::NoTaskVanishes, rows.len() == self.tasks.len(), || {
            format!("{} rows", rows.len())
        });
        for (id, task) in &self.tasks {
            let row = rows.iter().find(|row| row["taskId"] == *id).unwrap_or(&Value::Null);
            let is_held = |status: &Value| status == "assigned" || status == "active";
            let holders = match row["assignees"].as_object() {
                _ if !is_held(&row["status"]) => 0,
                Some(shares) => shares.values().filter(|status| is_held(status)).count(),
                None => 1,
            };
            let what = || format!("{row} is owed by {:?}", task.owing);
            let is_free = task.is_orphaned && task.owing.is_empty();
            let is_kept = holders >= task.owing.len() && is_free == (row["status"] == "unassigned");
            self.findings.require(
                Check::NoTaskVanishes,
                is_kept && task.owing.is_subset(&self.roster),
                what,
            );
            let is_owed = holders == 0 || task.owing.contains(&text(&row["assigneeSessionId"]));
            self.findings.require(Check::OneHolder, is_owed && holders <= task.owing.len(), what);
            let is_told = task.owing.is_empty()
                || (task.is_told_stale && task.owing.is_subset(&self.told_blocked));
            self.findings.require(Check::NoticesOnce, is_told, || {
                format!("nobody was told that {}", what())
            });
        }
    }
}

pub async fn check(station: &Station, actors: &[Actor], diary: &Diary) -> Vec<Violation> {
    let mut model = Model::default();
    let mut texts = Vec::new();
    for (content, to) in station.disk.query(JOURNAL) {
        let (content, to): (Value, _) =
            (serde_json::from_str(&content).unwrap(), serde_json::from_str(&to).unwrap());
        match content.get("letter") {
            Some(letter) => model.letter(letter, to),
            None => model.notice(&content["notice"], to),
        }
        texts.push(text(&content["letter"]["text"]));
        model.told_blocked =
            model.told_blocked.iter().filter(|worker| model.owes(worker)).cloned().collect();
    }
    for send in diary.sends().iter() {
        let copies = texts.iter().filter(|text| text.ends_with(&send.text)).count();
        let result = json!(send.result);
        let what = || format!("{copies} of {}: {result}", send.text);
        model.findings.require(Check::AtMostOnce, copies <= 1, what);
        model.findings.require(Check::NothingLost, result["ok"] != true || copies > 0, what);
        let is_refused = result["ok"] == false && result["code"] != "tool-timeout";
        model.findings.require(Check::RefusalsChangeNothing, !is_refused || copies == 0, what);
    }
    let group = actors[0].client.ok("ws_status", json!({})).await["dispatch"].take();
    let roster: BTreeSet<_> =
        group["slaves"].as_array().unwrap().iter().map(|row| text(&row["sessionId"])).collect();
    model
        .findings
        .require(Check::Converged, roster == model.roster, || format!("the roster is {roster:?}"));
    let master =
        actors.iter().find(|actor| group["masterSessionId"] == actor.client.id.as_str()).unwrap();
    let ledger = master
        .client
        .ok("ws_view_ledger", json!({"collabId": group["collabId"], "limit": 1}))
        .await;
    model.compare(ledger["tasks"].as_array().unwrap());
    model.findings.0
}
