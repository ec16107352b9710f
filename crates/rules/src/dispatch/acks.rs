//! Tasks whose receipt the master wants confirmed.

use std::time::Duration;

use waystation_protocol::{
    delivery::{Stage, Urgency},
    dispatch::DispatchMsg,
    error::{Code, Failure},
    ids::SeatId,
    mail::Message,
    notice::{Event, Notice},
    task_status::TaskStatus,
    time::spoken,
};

use super::Group;
use crate::{
    step::Step,
    task::{AckKey, PendingAck, Task},
};

/// The most acks that a group waits for. They expire, so only a flood of tasks to every worker gets
/// here.
const MAX_PENDING: usize = 10_000;

impl Group {
    pub(super) fn check_ack_room(&self, more: usize) -> Result<(), Failure> {
        if self.acks.len() + more > MAX_PENDING {
            let problem =
                Code::LimitReached.because(format!("At most {MAX_PENDING} acks can be awaited."));
            return Err(problem.hint("Send it without requireAck, or later."));
        }
        Ok(())
    }

    pub(super) fn await_ack(&mut self, step: &mut Step, message: &Message, seat: &SeatId) {
        let key = (message.msg_id, seat.clone());
        let ack = PendingAck { task_id: message.work.task_id.clone() };
        self.watches.acks.start(&key, step.world.uptime);
        step.keep_ack(key.clone(), Some(ack.clone()));
        self.acks.insert(key, ack);
    }

    pub(super) fn check_ack(&self, key: &AckKey) -> Result<(), Failure> {
        if self.acks.contains_key(key) {
            return Ok(());
        }

        let (msg_id, worker) = key;
        if let Some((_, ack)) = self.acks.iter().find(|((awaited, _), _)| awaited == msg_id) {
            let task = ack.task_id.as_ref().and_then(|id| self.table.get(id));
            let was_sent_here = task.is_some_and(|task| task.share_of(worker).is_some());
            if !was_sent_here {
                return Err(Code::AckNotYours.because("That ack is awaited from another worker."));
            }
        }
        Err(Code::AckNotFound.because(
            "No ack is awaited for that message: it was given, is late, or was not asked for.",
        ))
    }

    pub(super) fn take_ack(&mut self, step: &mut Step, key: AckKey) {
        let Some(ack) = self.acks.remove(&key) else { return };
        let (msg_id, seat) = key.clone();
        let Some(worker) = self.state.workers.get(&seat) else { return };

        let notice =
            worker.notice(Event::DispatchAck, format!("has acknowledged {}.", ack.subject(msg_id)));
        self.tell_master(step, Urgency::Ride, Notice { task_id: ack.task_id, ..notice });
        self.tell_leader(step, DispatchMsg::Ack { session: seat.session.clone(), msg_id });
        self.watches.acks.stop(&key);
        step.receipt(msg_id, &seat, Stage::Acked, None);
        step.keep_ack(key, None);
    }

    /// Tells the master that an ack is overdue, unless it knows more by now: the worker has
    /// reported or left, or the task has been cancelled or sent again.
    pub(super) fn on_ack_timeout(&mut self, step: &mut Step, key: AckKey, span: Duration) {
        let ack = self.acks.remove(&key);
        let (msg_id, seat) = key.clone();
        step.keep_ack(key, None);
        let (Some(ack), Some(worker)) = (ack, self.state.workers.get(&seat)) else { return };

        let is_untouched = |task: &Task| {
            task.msg_id == Some(msg_id)
                && !task.is_cancelled()
                && task.share_of(&seat) == Some(TaskStatus::Assigned)
        };
        if ack.task_id.as_ref().is_none_or(|id| self.table.get(id).is_some_and(is_untouched)) {
            let subject = ack.subject(msg_id);
            let presence = step.world.presence(&seat);
            let what = format!(
                "has not acknowledged {subject} within {}. It is now {presence}.",
                spoken(span)
            );
            let notice = worker.notice(Event::DispatchAckTimeout, what);
            self.tell_master(step, Urgency::Wake, Notice { task_id: ack.task_id, ..notice });
        }
    }
}
