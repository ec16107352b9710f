//! A second, plain model of the rules. It replays all that sessions were sent, in the order in
//! which it was stored, and must come to the task table that the ledger shows.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use serde_json::{Value, json};

use crate::sim::{
    checkers::{Check, Findings},
    cluster::Cluster,
    trace::Call,
};

/// Each letter and notice, with the sessions that have it in their inbox.
const MESSAGES: &str =
    "SELECT content, (SELECT json_group_array(session) FROM inbox WHERE message = id)
    FROM message ORDER BY id";

type Sessions = BTreeSet<String>;

#[derive(Default)]
struct Task {
    /// The workers that may report on it.
    sent_to: Sessions,
    /// Those of them that have sent no result or error yet.
    holders: Sessions,
    /// A worker has left without answering.
    is_orphaned: bool,
    is_reported_stale: bool,
}

impl Task {
    fn sent_to(workers: Sessions) -> Self {
        Self { sent_to: workers.clone(), holders: workers, ..Self::default() }
    }
}

struct Model<'a> {
    findings: &'a Findings,
    tasks: BTreeMap<String, Task>,
    roster: Sessions,
    reported_blocked: Sessions,
    /// The message id and the worker of each ack of which the master has not heard.
    awaited_acks: BTreeSet<(String, String)>,
    /// Workers that have just been told that a task was taken from them.
    displaced: Vec<String>,
}

pub async fn check(cluster: &Cluster, findings: &Findings) {
    let mut model = Model::new(findings);
    let mut texts = Vec::new();
    for (content, receivers) in cluster.stations[0].disk.query(MESSAGES) {
        let content: Value = serde_json::from_str(&content).unwrap();
        model.replay(&content, serde_json::from_str(&receivers).unwrap());
        texts.push(text(&content["letter"]["text"]));
    }
    for send in cluster.trace.sends() {
        check_send(&send, &texts, findings);
    }

    let group = cluster.agents[0].client.ok("ws_status", json!({})).await["dispatch"].take();
    let workers = group["slaves"].as_array().unwrap();
    let roster: Sessions = workers.iter().map(|row| text(&row["sessionId"])).collect();
    findings.require(Check::Converged, roster == model.roster, || {
        format!("the roster is {roster:?}, not {:?}", model.roster)
    });
    let master = &cluster.agent(&group["masterSessionId"]).unwrap().client;
    let page = json!({"collabId": group["collabId"], "limit": 1});
    let ledger = master.ok("ws_view_ledger", page).await;
    model.compare(ledger["tasks"].as_array().unwrap());
}

fn check_send(send: &Call, stored_texts: &[String], findings: &Findings) {
    let copies = stored_texts.iter().filter(|text| text.ends_with(send.text())).count();
    let details = || format!("{copies} of {}: {:?}", send.text(), send.result);
    findings.require(Check::AtMostOnce, copies <= 1, details);
    if send.accepted().is_some() {
        findings.require(Check::NothingLost, copies > 0, details);
    }
    if send.is_refused() {
        findings.require(Check::RefusalsChangeNothing, copies == 0, details);
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// How many workers hold a task according to its row in the ledger.
fn holders_in(row: &Value) -> usize {
    let is_held = |status: &Value| status == "assigned" || status == "active";
    if !is_held(&row["status"]) {
        return 0;
    }
    match row["assignees"].as_object() {
        Some(statuses) => statuses.values().filter(|status| is_held(status)).count(),
        None => 1,
    }
}

impl<'a> Model<'a> {
    fn new(findings: &'a Findings) -> Self {
        Self {
            findings,
            tasks: BTreeMap::new(),
            roster: Sessions::new(),
            reported_blocked: Sessions::new(),
            awaited_acks: BTreeSet::new(),
            displaced: Vec::new(),
        }
    }

    fn holds_a_task(&self, worker: &str) -> bool {
        self.tasks.values().any(|task| task.holders.contains(worker))
    }

    fn replay(&mut self, content: &Value, to: Sessions) {
        match content.get("letter") {
            Some(letter) => self.on_letter(letter, to),
            None => self.on_notice(&content["notice"], to),
        }
        // A worker without a task is not blocked, so it may be reported again later.
        let mut blocked = mem::take(&mut self.reported_blocked);
        blocked.retain(|worker| self.holds_a_task(worker));
        self.reported_blocked = blocked;
    }

    fn on_letter(&mut self, letter: &Value, to: Sessions) {
        let kind = text(&letter["type"]);
        // A task that nobody holds can be cancelled too.
        let has_receiver = !to.is_empty() || kind == "cancel";
        self.findings.require(Check::NothingLost, has_receiver, || letter.to_string());
        self.reported_blocked.remove(&text(&letter["from"]["sessionId"]));
        match kind.as_str() {
            "task" => self.on_task(letter, to),
            "cancel" => self.on_cancel(letter, &to),
            "progress" | "result" | "error" => self.on_report(letter),
            _ => {}
        }
    }

    fn on_task(&mut self, letter: &Value, to: Sessions) {
        if letter["requireAck"] == true {
            for worker in &to {
                self.awaited_acks.insert((text(&letter["msgId"]), worker.clone()));
            }
        }
        let before = self.tasks.insert(text(&letter["taskId"]), Task::sent_to(to.clone()));
        let earlier_holders = before.unwrap_or_default().holders;
        let mut told = mem::take(&mut self.displaced);
        told.sort();
        let losers_were_told = earlier_holders.difference(&to).eq(&told);
        self.findings.require(Check::NoticesOnce, losers_were_told, || {
            format!("{told:?} were told of {letter}")
        });
    }

    fn on_cancel(&mut self, letter: &Value, to: &Sessions) {
        let task = self.tasks.entry(text(&letter["taskId"])).or_default();
        let holders = mem::take(&mut task.holders);
        task.is_orphaned = false;
        self.findings
            .require(Check::NothingLost, holders == *to, || format!("{to:?} got {letter}"));
    }

    fn on_report(&mut self, letter: &Value) {
        let worker = text(&letter["from"]["sessionId"]);
        // A report on an unknown task opens it as the worker's own.
        let own_task = || Task::sent_to([worker.clone()].into());
        let task = self.tasks.entry(text(&letter["taskId"])).or_insert_with(own_task);
        let may_report = task.sent_to.contains(&worker);
        self.findings.require(Check::OneHolder, may_report, || letter.to_string());
        if letter["type"] != "progress" {
            task.holders.remove(&worker);
        }
        task.is_reported_stale = false;
    }

    fn on_notice(&mut self, notice: &Value, mut to: Sessions) {
        let worker = text(&notice["sessionId"]);
        let is_due = match text(&notice["event"]).as_str() {
            "dispatch-bound" => to.pop_first().is_some_and(|worker| self.roster.insert(worker)),
            "dispatch-member-left" => {
                self.orphan_tasks(&worker, notice);
                self.roster.remove(&worker)
            }
            "dispatch-task-stale" => self.mark_stale(&text(&notice["taskId"])),
            "dispatch-worker-blocked" => {
                self.holds_a_task(&worker) && self.reported_blocked.insert(worker)
            }
            "dispatch-ack" => {
                self.reported_blocked.remove(&worker);
                self.settle_ack(&worker, notice)
            }
            "dispatch-ack-timeout" => self.settle_ack(&worker, notice),
            "dispatch-task-reassigned" => {
                self.displaced.extend(to);
                true
            }
            _ => true,
        };
        self.findings.require(Check::NoticesOnce, is_due, || notice.to_string());
    }

    /// The notice that a worker has left must name each task that it held.
    fn orphan_tasks(&mut self, worker: &str, notice: &Value) {
        for (id, task) in &mut self.tasks {
            if !task.holders.remove(worker) {
                continue;
            }
            task.sent_to.remove(worker);
            task.is_orphaned = true;
            let is_named = text(&notice["text"]).contains(&format!("{id:?}"));
            self.findings
                .require(Check::NoTaskVanishes, is_named, || format!("{id} is not in {notice}"));
        }
    }

    /// Returns whether the task is held, and was not reported as stale before.
    fn mark_stale(&mut self, id: &str) -> bool {
        let Some(task) = self.tasks.get_mut(id) else { return false };
        let is_news = !task.holders.is_empty() && !task.is_reported_stale;
        task.is_reported_stale = true;
        is_news
    }

    /// Returns whether the notice names exactly one ack that was awaited.
    fn settle_ack(&mut self, worker: &str, notice: &Value) -> bool {
        let said = text(&notice["text"]);
        let is_named = |(msg_id, from): &(String, String)| from == worker && said.contains(msg_id);
        self.awaited_acks.extract_if(.., is_named).count() == 1
    }

    fn compare(&self, rows: &[Value]) {
        self.findings.require(Check::NoTaskVanishes, rows.len() == self.tasks.len(), || {
            format!("the ledger has {} tasks, not {}", rows.len(), self.tasks.len())
        });
        for (id, task) in &self.tasks {
            let row = rows.iter().find(|row| row["taskId"] == *id).unwrap_or_default();
            self.compare_task(task, row);
        }
    }

    fn compare_task(&self, task: &Task, row: &Value) {
        let details = || format!("{row} should be held by {:?}", task.holders);
        let holders = holders_in(row);

        let is_unassigned = task.is_orphaned && task.holders.is_empty();
        let is_kept = holders >= task.holders.len()
            && is_unassigned == (row["status"] == "unassigned")
            && task.holders.is_subset(&self.roster);
        self.findings.require(Check::NoTaskVanishes, is_kept, details);

        let names_a_holder = task.holders.contains(&text(&row["assigneeSessionId"]));
        let has_no_other = holders == 0 || (names_a_holder && holders <= task.holders.len());
        self.findings.require(Check::OneHolder, has_no_other, details);

        // Nobody has worked since the faults ended, so every held task is stale by now.
        if !task.holders.is_empty() {
            let is_told = task.is_reported_stale && task.holders.is_subset(&self.reported_blocked);
            self.findings.require(Check::NoticesOnce, is_told, || {
                format!("the master was not told of the silence on {row}")
            });
        }
    }
}
