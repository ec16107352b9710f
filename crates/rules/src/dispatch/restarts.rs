//! Spawned workers whose process ends while they keep their seats. They start again after their core
//! has, or to stop work that is no longer theirs.

use waystation_protocol::{
    delivery::Urgency,
    dispatch::{ClaimFailure, DispatchMsg, LeaveReason},
    ids::SessionId,
    notice::Event,
    spending::{ConversationId, Usd},
    task_status::TaskStatus,
    text::clip,
    to_json,
};

use super::{Group, replication::post};
use crate::{
    step::Step,
    summary::{Absence, Conversation},
    task::Task,
    write::Write,
};

/// The notice names this many of a worker's tasks. All of them are given again.
const MAX_NAMED: usize = 5;

impl Group {
    /// Has each spawned worker here restarted, if storing `task` takes it from that worker.
    ///
    /// A client reads a cancel only between two steps, and a step can take minutes. If the task has
    /// a branch, what it wrote meanwhile would also end up on the next task's branch.
    pub(super) fn interrupt_losers(&mut self, step: &mut Step, task: &Task) {
        let Some(before) = self.table.get(&task.id) else { return };
        for seat in before.holders().filter(|seat| seat.station == step.world.me) {
            let has_lost = task.is_cancelled() || task.share_of(seat).is_none();
            if has_lost
                && before.is_worked_on_by(seat)
                && let Some(spawn) = self.state.spawns.get_mut(&seat.session)
                && (before.own_branch().is_some()
                    || spawn.site.as_ref().is_some_and(|it| it.resumable))
            {
                spawn.interrupts += 1;
                // Its next process must not begin the task from a letter that is still unread.
                step.write(Write::Outdate(self.state.id, seat.session.clone(), task.id.clone()));
                step.save();
            }
        }
    }

    /// The worker's last process has ended, and the next has yet to start. Nobody reads its inbox
    /// now, so each open task ends up there unread exactly once.
    pub(super) fn on_restarting(&mut self, step: &mut Step, session: &SessionId) {
        let seat = step.world.seat(session);
        let Some(spawn) = self.state.spawns.get_mut(session) else { return };
        if !self.state.workers.contains_key(&seat) {
            return;
        }
        spawn.absence = Some(Absence::Restarting);
        step.save();

        let mut text = format!(
            "{} It has been started again, because its core was or because a task was taken from it. \
            The commands that it was running have ended, and its files are as it left them.",
            self.introduction()
        );
        let open: Vec<_> =
            self.table.held_by(&seat).filter(|task| task.is_worked_on_by(&seat)).collect();
        for task in open.iter().take(MAX_NAMED) {
            text += &format!(" Task {} is still open, and follows again.", task.id);
            if let Some(progress) = &task.last_progress {
                let progress = clip(progress.as_str(), 800);
                text += &format!(" Your last report on it: {}", to_json(&progress));
            }
        }
        text += " Do not go on with any task that is not sent to you again.";
        step.notify(session, Urgency::Ride, Event::DispatchRestarted.saying(text));
        for msg_id in open.iter().filter_map(|task| task.msg_id) {
            step.show_again(session, msg_id);
        }

        // A worker that has checked another's accepted task has no letter of it, only its return.
        if let Some(returned) = &self.state.spawns[session].returned
            && open.iter().any(|task| task.id == returned.task_id && task.msg_id == returned.msg_id)
        {
            self.tell_of_return(step, session, returned);
        }
        // The turn that was cut off reports no end of its own.
        let turn =
            DispatchMsg::Turn { session: session.clone(), cost: Usd::default(), trouble: None };
        post(step, self.leader(), turn);
    }

    pub(super) fn set_absence(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        absence: Option<Absence>,
    ) {
        if let Some(spawn) = self.state.spawns.get_mut(session) {
            spawn.absence = absence;
            step.save();
        }
    }

    /// Unseats each worker that has exited, once none of its tasks can be checked any more.
    pub(super) fn unseat_exited(&mut self, step: &mut Step) {
        let exited = self.state.spawns.iter().filter(|(_, it)| it.absence == Some(Absence::Exited));
        for session in exited.map(|(session, _)| session.clone()).collect::<Vec<_>>() {
            let seat = step.world.seat(&session);
            let is_checking =
                self.table.held_by(&seat).any(|task| task.status() == TaskStatus::Checking);
            // A task that its check has returned keeps the worktree, and so would hold up the
            // accepted ones for ever.
            let owes_work = self.table.held_by(&seat).any(|task| task.is_worked_on_by(&seat))
                && self.state.spawns.get(&session).is_some_and(|spawn| spawn.job.is_none());
            if !is_checking || owes_work {
                self.end_spawn(step, &session, LeaveReason::Exited, ClaimFailure::Closed);
            }
        }
    }

    pub(super) fn on_conversation(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        id: ConversationId,
    ) {
        if let Some(spawn) = self.state.spawns.get_mut(session)
            && spawn.conversation.id != Some(id)
        {
            spawn.conversation = Conversation { id: Some(id), total: Usd::default() };
            step.save();
        }
    }
}
