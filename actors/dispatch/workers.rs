//! The roster: seating a worker, following it, and freeing its tasks when it goes.

use super::{
    Group, Standing,
    state::{Parting, Worker},
    sweeps::listed,
};
use crate::{
    collab::Step,
    protocol::{
        error::{Code, Failure},
        ids::{SeatId, SessionId},
        mail::{Event, Notice, Urgency},
        session,
        task::TaskStatus,
    },
};

impl Group {
    /// `why` tells the session how it came to be bound. The master hears of it unless it asked.
    pub(super) fn bind(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        why: &str,
    ) -> Option<&Worker> {
        let (who, listed) = (step.world.author(session)?, step.world.sessions.get(session)?);
        let (rules, seat) = (self.read_rules(step), who.seat.clone());
        let text = format!("{} {why}\n\n{}", self.introduction(), rules.block());
        step.notify(session, Urgency::Wake, Event::DispatchBound.saying(text));
        step.save();
        self.state.forget_parting(&seat);
        let worker = Worker {
            who,
            attendance: listed.profile.attendance,
            bound_at: step.world.now,
            is_blocked: false,
        };
        Some(self.state.workers.entry(seat).or_insert(worker))
    }

    /// Binds a worker whose master is not waiting for the answer.
    pub(super) fn bind_and_tell(&mut self, step: &mut Step, session: &SessionId, why: &str) {
        let count = self.state.workers.len() + 1;
        let warning = step.world.config.dispatch.guard.and_then(|guard| guard.crowding(count));
        let what = format!("has joined. {}", warning.unwrap_or_default());
        let joined = self
            .bind(step, session, why)
            .map(|worker| worker.notice(Event::DispatchMemberJoined, what.trim_end()));
        joined.into_iter().for_each(|notice| self.tell_master(step, Urgency::Ride, notice));
    }

    /// What a worker is told first.
    pub(super) fn introduction(&self) -> String {
        let topic = self.state.topic.as_ref().map(|topic| format!(", about {}", topic.quoted()));
        format!(
            "This session is a worker in the waystation dispatch group {} (collabId {}){}. Its master is {}.",
            self.state.name.quoted(),
            self.state.id,
            topic.unwrap_or_default(),
            self.state.master.label(),
        )
    }

    /// The worker that `wanted` names, or `code` with the candidates.
    pub(super) fn find_worker(&self, wanted: &str, code: Code) -> Result<SeatId, Failure> {
        let workers: Vec<_> = self.state.workers.values().map(|worker| &worker.who).collect();
        let found =
            session::pick(wanted, &workers).map_err(|failure| Failure { code, ..failure })?;
        Ok(found.seat.clone())
    }

    pub(super) fn release(&mut self, step: &mut Step, wanted: &str) -> Result<SessionId, Failure> {
        let seat = self.find_worker(wanted, Code::SessionNotInDispatch)?;
        self.unseat(step, &seat, Parting::Released);
        Ok(seat.session)
    }

    pub(super) fn leave(&mut self, step: &mut Step, session: &SessionId) -> Result<(), Failure> {
        if self.standing(step.world, session)? == Standing::Master {
            return Err(
                Code::DispatchMasterCannotLeave.because("The master cannot leave its group.")
            );
        }
        self.unseat(step, &step.world.seat(session), Parting::Left);
        Ok(())
    }

    pub(super) fn mute(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        muted: bool,
    ) -> Result<(), Failure> {
        self.standing(step.world, session)?;
        if muted {
            self.state.muted.insert(step.world.seat(session));
            step.mute(session);
        } else {
            self.state.muted.remove(&step.world.seat(session));
            step.unmute(session);
        }
        step.save();
        Ok(())
    }

    pub(super) fn unseat(&mut self, step: &mut Step, seat: &SeatId, parting: Parting) {
        let Some(worker) = self.state.workers.remove(seat) else { return };
        let (how, farewell) = match parting {
            Parting::Released => ("was released", Some("the master released it")),
            Parting::Lapsed => ("is gone", Some("it stayed closed for too long")),
            Parting::Left | Parting::Displaced => ("has left", None),
        };
        let (mut freed, mut shared) = (Vec::new(), Vec::new());
        for mut task in self.table.held_by(seat).cloned().collect::<Vec<_>>() {
            task.set_share(seat, TaskStatus::Unassigned);
            task.updated_at = step.world.now;
            freed.push(task.id.clone());
            shared.extend(task.holders().next().map(|_| task.id.clone()));
            self.store(step, task);
        }
        let (urgency, tasks) = match freed[..] {
            [] => (Urgency::Ride, "It had no open task.".into()),
            _ => (
                Urgency::Wake,
                format!(
                    "Send these tasks again, which needs no text, or cancel them: {}.",
                    listed(&freed)
                ),
            ),
        };
        let shared = (!shared.is_empty()).then(|| {
            format!(
                " Other workers are still on {}, and lose it unless you send it to them too.",
                listed(&shared)
            )
        });
        let notice = worker.notice(
            Event::DispatchMemberLeft,
            format!("{how}. {tasks}{}", shared.unwrap_or_default()),
        );
        self.tell_master(step, urgency, Notice { task_id: freed.first().cloned(), ..notice });
        step.abandon(&seat.session);
        if let Some(why) = farewell {
            let name = self.state.name.quoted();
            let text = format!(
                "This session is no longer a worker in {name}: {why}. Its tasks and rules from there are void."
            );
            step.notify(&seat.session, urgency, Event::DispatchReleased.saying(text));
        }
        self.state.claims.remove(&seat.session);
        self.state.note_parting(step.world, seat.clone(), parting);
        step.save();
    }

    /// Unseats workers that have outstayed their grace, and keeps up with the others.
    pub(super) fn follow_workers(&mut self, step: &mut Step) {
        for seat in self.state.workers.keys().cloned().collect::<Vec<_>>() {
            let Some(who) = step.world.author(&seat.session) else {
                self.unseat(step, &seat, Parting::Lapsed);
                continue;
            };
            if let Some(worker) =
                self.state.workers.get_mut(&seat).filter(|worker| worker.who != who)
            {
                worker.who = who;
                step.save();
            }
            self.watch_worker(step, &seat);
        }
    }
}
