//! Replays the letters and notices of the master's station, in their stored order, against the plan.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use waystation_protocol::{
    ids::{CollabId, SessionId},
    mail::{Content, MessageType},
    notice::{Event, Notice},
};
use waystation_store::retention::{self, ArchivedMessage};

use super::Team;
use crate::sim::{checkers::Check, workload::Actor};

#[derive(Default)]
struct Replay {
    held: BTreeMap<String, SessionId>,
    done: BTreeSet<String>,
    failed: BTreeSet<String>,
    /// The tasks that the master was told to deal with.
    reported: BTreeSet<String>,
}

pub async fn check(boss: &Actor, team: &Team, group: &Value) {
    let (id, mut replay, mut after): (CollabId, _, _) =
        (group.as_str().unwrap().parse().unwrap(), Replay::default(), 0);
    let hub = boss.client.station.running();
    while let page @ [.., last] =
        &hub.read(move |tx| retention::messages_after(tx, id, after)).await.unwrap()[..]
    {
        after = last.seq;
        page.iter().for_each(|filed| replay.take(team, filed));
    }
    let ledger = boss.client.ok("ws_view_ledger", json!({"collabId": group})).await;
    for (id, planned) in team.plan.borrow().iter() {
        let Some(sent) = &planned.sent else { continue };
        let row = ledger["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["taskId"] == *id)
            .unwrap_or_default();
        let was_warned =
            replay.reported.contains(id) || sent["warnings"].to_string().contains("stays blocked");
        let mut missing = planned.depends_on.iter().filter(|other| !replay.done.contains(*other));
        let is_explained = match row["status"].as_str().unwrap_or("missing") {
            "done" => {
                replay.done.contains(id) && missing.all(|other| replay.failed.contains(other))
            }
            "failed" => replay.failed.contains(id),
            // One that waits for an open task is explained with that task.
            "blocked" => missing.any(|other| was_warned || !replay.failed.contains(other)),
            "unassigned" => was_warned && row["queued"] != true,
            _ => false,
        };
        if !is_explained {
            team.violate(Check::EndsOrIsReported, format!("{id}: {row}"));
        }
    }
}

impl Replay {
    fn take(&mut self, team: &Team, ArchivedMessage { content, deliveries, .. }: &ArchivedMessage) {
        let letter = match content {
            Content::Letter(letter) => letter,
            Content::Notice(notice) => return self.hear(notice),
        };
        let id = letter.message.work.task_id.as_ref().unwrap().0.to_string();
        let plan = team.plan.borrow();
        if letter.message.kind != MessageType::Task {
            let (gains, loses) = match letter.message.kind {
                MessageType::Result => (&mut self.done, &mut self.failed),
                _ => (&mut self.failed, &mut self.done),
            };
            self.held.remove(&id);
            loses.remove(&id);
            gains.insert(id);
            return;
        }
        if let Some(early) = plan[&id].depends_on.iter().find(|other| !self.done.contains(*other)) {
            team.violate(Check::DependenciesFirst, format!("{id} is sent before {early} is done"));
        }
        if let Some(rival) =
            self.held.keys().find(|other| plan[*other].covers & plan[&id].covers != 0)
        {
            team.violate(Check::PathsApart, format!("{id} is sent beside {rival}"));
        }
        self.held.insert(id, deliveries[0].to.session.clone());
    }

    fn hear(&mut self, Notice { event, text, session_id, .. }: &Notice) {
        let advice = match event {
            Event::DispatchMemberLeft | Event::DispatchWorkerOffline => {
                self.held.retain(|_, holder| Some(&*holder) != session_id.as_ref());
                "or cancel them: "
            }
            Event::DispatchDependencyFailed => "stay blocked: ",
            _ => return,
        };
        let named = text.split_once(advice).and_then(|(_, rest)| rest.split('.').next());
        self.reported.extend(
            named
                .into_iter()
                .flat_map(|ids| ids.split(", "))
                .map(|id| id.trim_matches('"').to_owned()),
        );
    }
}
