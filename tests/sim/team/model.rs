//! Replays the letters and notices of the master's station, in their stored order, against the plan.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use waystation_protocol::{
    ids::{CollabId, SessionId},
    mail::{Content, MessageType},
    notice::{Event, Notice},
};
use waystation_store::retention::{self, ArchivedMessage};

use super::{Planned, Team};
use crate::sim::checkers::Check;

#[derive(Default)]
struct Model {
    /// The worker of each task that is under way.
    held: BTreeMap<String, SessionId>,
    done: BTreeSet<String>,
    failed: BTreeSet<String>,
    /// The tasks that the master was told to deal with.
    reported: BTreeSet<String>,
}

pub async fn check(team: &Team) {
    let mut model = Model::default();
    for message in stored_messages(team).await {
        model.replay(team, &message);
    }
    let ledger = team.master().client.ok("ws_view_ledger", json!({"collabId": team.group})).await;
    let rows = ledger["tasks"].as_array().unwrap();
    for (id, planned) in team.plan.borrow().iter() {
        let row = rows.iter().find(|row| row["taskId"] == *id).unwrap_or_default();
        let is_explained = model.explains(id, planned, row);
        team.findings.require(Check::EndsOrIsReported, is_explained, || format!("{id}: {row}"));
    }
}

async fn stored_messages(team: &Team) -> Vec<ArchivedMessage> {
    let group: CollabId = team.group.as_str().unwrap().parse().unwrap();
    let hub = team.master().client.station.running();
    let mut messages = Vec::<ArchivedMessage>::new();
    loop {
        let after = messages.last().map_or(0, |last| last.seq);
        let page = hub.read(move |tx| retention::messages_after(tx, group, after)).await.unwrap();
        if page.is_empty() {
            return messages;
        }
        messages.extend(page);
    }
}

impl Model {
    fn replay(&mut self, team: &Team, message: &ArchivedMessage) {
        let letter = match &message.content {
            Content::Letter(letter) => letter,
            Content::Notice(notice) => return self.on_notice(notice),
        };
        let Some(task) = &letter.message.work.task_id else {
            let details = format!("{} names no task", letter.message.msg_id);
            return team.findings.add(Check::NoTaskVanishes, details);
        };
        let id = task.0.to_string();
        match (letter.message.kind, message.deliveries.first()) {
            (MessageType::Task, Some(delivery)) => self.on_task(team, id, &delivery.to.session),
            (MessageType::Result, _) => {
                self.held.remove(&id);
                self.failed.remove(&id);
                self.done.insert(id);
            }
            (MessageType::Error, _) => {
                self.held.remove(&id);
                self.done.remove(&id);
                self.failed.insert(id);
            }
            (kind, _) => {
                team.findings.add(Check::NoTaskVanishes, format!("nobody sent {kind:?} for {id}"));
            }
        }
    }

    fn on_task(&mut self, team: &Team, id: String, worker: &SessionId) {
        let planned = team.planned(&id);
        for dependency in &planned.depends_on {
            team.findings.require(Check::DependenciesFirst, self.done.contains(dependency), || {
                format!("{id} is sent before {dependency} is done")
            });
        }
        for other in self.held.keys() {
            let shared_files = team.planned(other).files & planned.files;
            team.findings.require(Check::PathsApart, shared_files == 0, || {
                format!("{id} is sent beside {other}")
            });
        }
        self.held.insert(id, worker.clone());
    }

    fn on_notice(&mut self, Notice { event, text, session_id, .. }: &Notice) {
        let before_list = match event {
            Event::DispatchMemberLeft | Event::DispatchWorkerOffline => {
                self.held.retain(|_, holder| Some(&*holder) != session_id.as_ref());
                "or cancel them: "
            }
            Event::DispatchDependencyFailed => "stay blocked: ",
            _ => return,
        };
        let Some((_, rest)) = text.split_once(before_list) else { return };
        let list = rest.split_once('.').map_or(rest, |(list, _)| list);
        for id in list.split(", ") {
            self.reported.insert(id.trim_matches('"').to_owned());
        }
    }

    /// Whether the messages and notices account for the status in the task's row.
    fn explains(&self, id: &str, planned: &Planned, row: &Value) -> bool {
        // Nothing is promised for a task whose send was not accepted.
        let Some(sent) = &planned.sent else { return true };
        let was_warned =
            self.reported.contains(id) || sent["warnings"].to_string().contains("stays blocked");
        let mut undone = planned.depends_on.iter().filter(|other| !self.done.contains(*other));
        match row["status"].as_str() {
            // A dependency that was done twice may have failed the second time.
            Some("done") => {
                self.done.contains(id) && undone.all(|other| self.failed.contains(other))
            }
            Some("failed") => self.failed.contains(id),
            // One that waits for an open task is explained with that task.
            Some("blocked") => undone.any(|other| was_warned || !self.failed.contains(other)),
            Some("unassigned") => was_warned && row["queued"] != true,
            _ => false,
        }
    }
}
