//! What a group waits for, and what it does when the time is up.

use std::time::Duration;

use waystation_protocol::{
    delivery::Urgency,
    dispatch::GroupStatus,
    ids::{ClaimId, MsgId, SeatId},
    notice::{Event, Notice},
    session::Presence,
    task::TaskId,
    time::spoken,
    to_json,
};

use super::{
    Group,
    landing::RETRY_PAUSE,
    state::{ClaimState, Worker},
    watch::Watch,
};
use crate::{step::Step, task::AckKey, timing::Due, world::World};

/// A timer includes its duration, so that a change of the config starts a new timer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// The master may have made no call for `master_timeout_ms`.
    MasterSilence(Duration),
    /// A task may have had no report for `task_stale_ms`.
    Stale(Duration),
    /// A worker with an open task may have been idle or waiting for `blocked_ms`.
    Blocked(Duration),
    /// A worker's question may have had no answer for `blocked_ms`.
    Question(Duration),
    /// A task may have had no ack for `dispatchAckTtlMs`.
    Ack(Duration),
    /// A session's user has not answered a claim.
    Claim(ClaimId),
    /// The group's branch could not be moved a while ago.
    Landing,
    /// A step has left part of the queue unread.
    Queue,
    /// This request for a page of the log has had no answer.
    Page(u32),
}

/// The silences that are being timed. They are not stored, so each starts again when the actor
/// does.
#[derive(Default)]
pub(super) struct Watches {
    has_begun: bool,
    /// The last step has used up its effort before it got to the end of the queue.
    pub has_queue_left: bool,
    pub master: Watch<()>,
    pub tasks: Watch<TaskId>,
    pub workers: Watch<SeatId>,
    pub questions: Watch<MsgId>,
    pub acks: Watch<AckKey>,
    pub landing: Watch<()>,
}

impl Group {
    /// Starts to time what was loaded from the store. Only the first call does anything.
    pub(super) fn begin_watching(&mut self, world: &World) {
        let watches = &mut self.watches;
        if watches.has_begun {
            return;
        }
        watches.has_begun = true;

        for key in self.acks.keys() {
            watches.acks.start(key, world.uptime);
        }
        // Only the leader times the master and the tasks.
        if self.state.master.seat.station != world.me {
            return;
        }
        if self.state.status == GroupStatus::Active {
            watches.master.start(&(), world.uptime);
        }
        for task in self.table.open().filter(|task| task.status().is_held() && !task.is_stale) {
            watches.tasks.start(&task.id, world.uptime);
        }
        let questions = self.state.workers.values().flat_map(|worker| &worker.questions);
        for question in questions.filter(|question| !question.is_overdue) {
            watches.questions.start(&question.msg_id, world.uptime);
        }
    }

    pub(crate) fn timers(&self, world: &World) -> Vec<(Timer, Due)> {
        if self.has_ended() {
            return Vec::new();
        }
        let Watches { master, tasks, workers, questions, acks, landing, .. } = &self.watches;
        let config = &world.config.dispatch;
        let sweeps = [
            (
                Timer::MasterSilence(config.master_timeout),
                master.wait(config.master_timeout, world.uptime),
            ),
            (Timer::Stale(config.task_stale), tasks.wait(config.task_stale, world.uptime)),
            (Timer::Blocked(config.blocked), workers.wait(config.blocked, world.uptime)),
            (Timer::Question(config.blocked), questions.wait(config.blocked, world.uptime)),
            (Timer::Ack(config.ack_ttl), acks.wait(config.ack_ttl, world.uptime)),
            (Timer::Landing, landing.wait(RETRY_PAUSE, world.uptime)),
        ];

        let mut timers = Vec::new();
        for (timer, wait) in sweeps {
            if let Some(wait) = wait {
                timers.push((timer, Due::In(wait)));
            }
        }
        if self.watches.has_queue_left {
            timers.push((Timer::Queue, Due::In(Duration::from_millis(1))));
        }
        for claim in self.state.claims.values() {
            if claim.state == ClaimState::Open {
                timers.push((Timer::Claim(claim.id), Due::At(claim.expires)));
            }
        }
        if let Some((serial, timeout)) = self.log.awaited_page() {
            timers.push((Timer::Page(serial), Due::In(timeout)));
        }
        timers
    }

    pub(crate) fn on_timer(&mut self, step: &mut Step, timer: Timer) {
        let uptime = step.world.uptime;
        match timer {
            Timer::MasterSilence(span) => {
                if self.watches.master.take_due(span, uptime).is_some() {
                    self.set_status(step, GroupStatus::PendingTakeover);
                }
            }
            Timer::Stale(span) => {
                for id in self.watches.tasks.take_some_due(span, uptime) {
                    self.on_stale(step, &id, span);
                }
            }
            Timer::Blocked(span) => {
                for seat in self.watches.workers.take_some_due(span, uptime) {
                    self.on_blocked(step, &seat, span);
                }
            }
            Timer::Question(span) => {
                for msg_id in self.watches.questions.take_some_due(span, uptime) {
                    self.on_question_overdue(step, msg_id);
                }
            }
            Timer::Ack(span) => {
                for key in self.watches.acks.take_some_due(span, uptime) {
                    self.on_ack_timeout(step, key, span);
                }
            }
            // `settle` goes on with it.
            Timer::Queue => {}
            Timer::Landing => self.watches.landing.stop(&()),
            Timer::Page(_) => self.log.on_page_overdue(step),
            Timer::Claim(claim) => self.on_claim_expired(step, claim),
        }
        self.settle(step);
    }

    fn on_stale(&mut self, step: &mut Step, id: &TaskId, span: Duration) {
        let Some(mut task) = self.table.get(id).cloned() else { return };
        let holders = task.holders().filter_map(|seat| self.state.workers.get(seat));
        let state = |worker: &Worker| {
            format!("{}, now {}", worker.who.label(), step.world.presence(&worker.who.seat))
        };
        let holders = holders.map(state).collect::<Vec<_>>().join("; ");
        let last =
            task.last_progress.as_ref().map(|text| format!(" Its last report: {}", to_json(text)));
        let text = format!(
            "Task {id} has {} for {}. It is with {holders}.{}",
            if task.status().awaits_worker() {
                "had no report"
            } else {
                "waited for its check or its landing"
            },
            spoken(span),
            last.unwrap_or_default()
        );

        let session_id = task.holders().next().map(|seat| seat.session.clone());
        let notice = Notice {
            task_id: Some(id.clone()),
            session_id,
            ..Event::DispatchTaskStale.saying(text)
        };
        self.tell_master(step, Urgency::Wake, notice);

        task.is_stale = true;
        self.table.put(step, task);
    }

    /// Times a worker for as long as it owes an answer and is not working.
    pub(super) fn watch_worker(&mut self, step: &mut Step, seat: &SeatId) {
        let presence = step.world.presence(seat);
        // A worker in trouble has been reported as that.
        let owes = self.table.held_by(seat).any(|task| task.is_worked_on_by(seat))
            && self.trouble_of(seat).is_none();
        if !owes || presence == Presence::Busy {
            self.unblock(step, seat);
        }

        let is_unreported = self.state.workers.get(seat).is_some_and(|worker| !worker.is_blocked);
        let is_inactive = matches!(presence, Presence::Idle | Presence::Waiting);
        if owes && is_unreported && is_inactive && self.is_leader(step.world) {
            self.watches.workers.start(seat, step.world.uptime);
        } else {
            self.watches.workers.stop(seat);
        }
    }

    pub(super) fn unblock(&mut self, step: &mut Step, seat: &SeatId) {
        self.watches.workers.stop(seat);
        if let Some(worker) = self.state.workers.get_mut(seat)
            && worker.is_blocked
        {
            worker.is_blocked = false;
            step.save();
        }
    }

    fn on_blocked(&mut self, step: &mut Step, seat: &SeatId, span: Duration) {
        let Some(worker) = self.state.workers.get_mut(seat) else { return };
        worker.is_blocked = true;
        step.save();

        let how = match step.world.presence(seat) {
            Presence::Waiting => "waiting on its user, as at a permission prompt,",
            _ => "idle",
        };
        let ids: Vec<_> = self.table.held_by(seat).map(|task| task.id.clone()).collect();
        let what =
            format!("has been {how} for {} with open tasks: {}.", spoken(span), listed(&ids));
        let notice = worker.notice(Event::DispatchWorkerBlocked, what);
        self.tell_master(step, Urgency::Wake, Notice { task_id: ids.first().cloned(), ..notice });
    }
}

/// Task ids for a notice, which must stay short enough for a hook to hand over.
pub(super) fn listed(ids: &[TaskId]) -> String {
    const MOST: usize = 50;
    let named = ids.iter().take(MOST).map(TaskId::to_string).collect::<Vec<_>>().join(", ");
    match ids.len().saturating_sub(MOST) {
        0 => named,
        rest => format!("{named} and {rest} more in ws_view_ledger"),
    }
}
