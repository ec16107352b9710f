//! What a session is told again after its context was compacted or cleared.

use waystation_protocol::{
    blocks::{self, DELEGATED},
    delivery::Urgency,
    ids::SessionId,
    notice::{Event, Notice},
    text::client_len,
};

use super::{CallerRole, Group};
use crate::step::Step;

/// Of the tasks that do not fit in a brief, this many follow as notices.
const MAX_REMINDERS: usize = 20;
/// Room for the lines that close a brief.
const CLOSING_CHARS: usize = 700;

impl Group {
    /// The text that reminds `session` of its part in the group. Nothing is cut short: what does
    /// not fit in `room` characters follows whole, as notices.
    pub(super) fn brief(&mut self, step: &mut Step, session: &SessionId, room: usize) -> String {
        let name = self.state.name.quoted();
        let id = self.state.id;
        match self.caller_role(step.world, session) {
            Ok(CallerRole::Worker) => self.brief_worker(step, session, room),
            Ok(CallerRole::Master) => format!(
                "This session is the master of the waystation dispatch group {name} (collabId {id}). \
                 ws_status has its workers, open tasks and latest results.\n"
            ),
            Err(_) => String::new(),
        }
    }

    fn brief_worker(&mut self, step: &mut Step, session: &SessionId, room: usize) -> String {
        let rules = self.read_rules(step).block();
        let seat = step.world.seat(session);
        let mut brief = format!("{}\n", self.introduction());
        let mut room = room.saturating_sub(CLOSING_CHARS + client_len(&brief));
        let mut admit = |block: String| {
            let Some(left) = room.checked_sub(client_len(&block)) else { return false };
            room = left;
            brief += &block;
            true
        };

        let mut later = Vec::new();
        if !admit(blocks::reminder("rules", None, &rules)) {
            later.push(Event::DispatchRules.saying(rules));
        }
        let mut open = 0;
        let mut left_out = 0;
        for task in self.table.held_by(&seat).filter(|task| task.is_worked_on_by(&seat)) {
            open += 1;
            // A worker may hold every task of the group, and their texts take long to escape.
            if later.len() == MAX_REMINDERS {
                left_out += 1;
                continue;
            }
            let work = self.work_of(task);
            let text =
                work.below(task.wording().as_deref().unwrap_or("You began this task yourself."));
            if admit(blocks::reminder("task", Some(&task.id), &text)) {
                continue;
            }
            let reminder = Event::DispatchReminder
                .saying(format!("Task {} from the master is still open:\n{text}", task.id));
            later.push(Notice { task_id: Some(task.id.clone()), ..reminder });
        }

        brief += &match open {
            0 => "It has no open task.\n".into(),
            _ => format!("Open tasks: {open}. {}\n", DELEGATED),
        };
        if !later.is_empty() {
            brief +=
                &format!("Too long to show here, and following as notices: {}.\n", later.len());
        }
        if left_out > 0 {
            brief += &format!("The other {left_out} are in ws_view_ledger.\n");
        }

        let urgency = if open > 0 { Urgency::Wake } else { Urgency::Ride };
        for notice in later {
            step.notify(session, urgency, notice);
        }
        brief
    }
}
