//! The roster: seating a worker, following it, and freeing its tasks when it goes.

use waystation_protocol::{
    contact::Names,
    delivery::Urgency,
    dispatch::{Candidate, DispatchMsg, LeaveReason, WorkerSite},
    error::{Code, Failure},
    ids::{SeatId, SessionId},
    mail::Author,
    notice::{Event, Notice},
    session::{self, Interactivity},
    spending::Usd,
    time::spoken,
};

use super::{
    CallerRole, Group,
    replication::{self, Leader},
    state::Worker,
};
use crate::{step::Step, world::LinkState};

impl Group {
    /// Makes a session here a worker. `why` tells it how that came about.
    pub(super) fn bind(&mut self, step: &mut Step, session: &SessionId, why: &str) {
        let Some(Candidate { who, interactivity, .. }) = step.world.candidate(session) else {
            return;
        };
        let rules = self.read_rules(step);
        let site = self.state.spawns.get(session).and_then(|spawn| spawn.site.clone());
        let worktree = site.as_ref().and_then(|site| site.branch.as_ref()).map(|branch| {
            format!(" It has a git worktree of its own, on the branch {branch} unless a task names another: commit your work there, and give the commit as evidence.")
        });
        let text = format!(
            "{} {why}{}\n\n{}",
            self.introduction(),
            worktree.unwrap_or_default(),
            rules.block()
        );
        step.notify(session, Urgency::Wake, Event::DispatchBound.saying(text));

        self.tell_leader(
            step,
            DispatchMsg::Joined {
                session: session.clone(),
                names: who.names(),
                interactivity,
                site: site.clone(),
            },
        );
        self.add_worker(step, who, interactivity, site);
    }

    /// Binds a worker and sends the master a notice, because no call of the master's waits for
    /// this.
    pub(super) fn bind_and_tell(&mut self, step: &mut Step, session: &SessionId, why: &str) {
        self.bind(step, session, why);
        self.announce_worker(step, &step.world.seat(session));
    }

    pub(super) fn add_worker(
        &mut self,
        step: &mut Step,
        who: Author,
        interactivity: Interactivity,
        site: Option<WorkerSite>,
    ) {
        let seat = who.seat.clone();
        let bound_at = step.world.now;
        self.state.forget_leave_reason(&seat);
        self.state.pending.retain(|pending| pending.who.seat != seat);
        let worker = Worker {
            who,
            interactivity,
            bound_at,
            is_blocked: false,
            is_offline: false,
            site,
            cost: Usd::default(),
            unbilled: Vec::new(),
            trouble: None,
            has_left_its_branch: false,
            questions: Vec::new(),
        };
        self.state.workers.insert(seat, worker);
        step.save();
    }

    pub(super) fn announce_worker(&self, step: &mut Step, seat: &SeatId) {
        let guard = step.world.config.dispatch.guard;
        let warning = guard.and_then(|guard| guard.crowding(self.state.workers.len()));
        if let Some(worker) = self.state.workers.get(seat) {
            let what = format!("has joined. {}", warning.unwrap_or_default());
            self.tell_master(
                step,
                Urgency::Ride,
                worker.notice(Event::DispatchMemberJoined, what.trim_end()),
            );
        }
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

    pub(super) fn leave(&mut self, step: &mut Step, session: &SessionId) -> Result<(), Failure> {
        if self.caller_role(step.world, session)? == CallerRole::Master {
            return Err(
                Code::DispatchMasterCannotLeave.because("The master cannot leave its group.")
            );
        }
        self.unseat(step, &step.world.seat(session), LeaveReason::Left);
        Ok(())
    }

    pub(super) fn mute(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        muted: bool,
    ) -> Result<(), Failure> {
        self.caller_role(step.world, session)?;
        if muted {
            self.state.muted.insert(step.world.seat(session));
            step.mute(session);
        } else {
            self.state.muted.remove(&step.world.seat(session));
            step.unmute(session);
        }
        self.tell_leader(step, DispatchMsg::Muted { session: session.clone(), muted });
        step.save();
        Ok(())
    }

    /// Ends a seat. Either of its two stations can, and tells the other.
    pub(super) fn unseat(&mut self, step: &mut Step, seat: &SeatId, leave_reason: LeaveReason) {
        let other =
            if self.is_leader(step.world) { seat.station } else { self.state.master.seat.station };
        // This is sent before the tasks are freed, so that the worker hears that it has left, and
        // not of each task that it loses by that.
        if self.state.workers.contains_key(seat) && other != step.world.me {
            replication::post(
                step,
                other,
                DispatchMsg::Left { session: seat.session.clone(), leave_reason },
            );
        }
        self.vacate(step, seat, leave_reason);
    }

    /// Removes a worker and frees its tasks, without telling the other station.
    pub(super) fn vacate(&mut self, step: &mut Step, seat: &SeatId, leave_reason: LeaveReason) {
        let Some(worker) = self.state.workers.remove(seat) else { return };
        let (how, farewell) = match leave_reason {
            LeaveReason::Released => ("was released", Some("the master released it")),
            LeaveReason::Lapsed => {
                ("is gone", Some("it stayed closed or out of reach for too long"))
            }
            LeaveReason::Exited => ("has exited", None),
            LeaveReason::Denied => (
                "is gone: its station no longer takes this one's orders",
                Some("the master's station has no grant here any more"),
            ),
            LeaveReason::Left | LeaveReason::Displaced => ("has left", None),
        };

        let mut freed = self.free_tasks(step, seat);
        self.remove_from_queue(step, seat, &mut freed);
        let log = match &worker.site {
            Some(site) if leave_reason == LeaveReason::Exited => {
                format!(" Its log is {}.", site.log.quoted())
            }
            _ => String::new(),
        };
        let notice =
            worker.notice(Event::DispatchMemberLeft, format!("{how}. {}{log}", freed.advice()));
        self.tell_master(step, freed.urgency(), Notice { task_id: freed.first(), ..notice });

        if seat.station == step.world.me {
            step.abandon(&seat.session);
            if let Some(why) = farewell {
                let name = self.state.name.quoted();
                let text = format!(
                    "This session is no longer a worker in {name}: {why}. Its tasks and rules from there are void."
                );
                step.notify(&seat.session, freed.urgency(), Event::DispatchReleased.saying(text));
            }
            self.state.claims.remove(&seat.session);
            self.state.spawns.remove(&seat.session);
        }

        self.state.note_leave_reason(step.world, seat.clone(), leave_reason);
        step.save();
    }

    /// Unseats the workers whose sessions are gone, and follows the names and links of the others.
    pub(super) fn follow_workers(&mut self, step: &mut Step) {
        for seat in self.state.workers.keys().cloned().collect::<Vec<_>>() {
            if seat.station != step.world.me {
                self.follow_link(step, &seat);
            } else if let Some(names) = step.world.names(&seat.session) {
                self.rename(step, &seat, names);
            } else if self
                .state
                .spawns
                .get(&seat.session)
                .is_none_or(|spawn| spawn.absence.is_none())
            {
                self.unseat(step, &seat, LeaveReason::Lapsed);
            }
            self.watch_worker(step, &seat);
        }
    }

    pub(super) fn rename(&mut self, step: &mut Step, seat: &SeatId, names: Names) {
        if let Some(worker) = self.state.workers.get_mut(seat)
            && worker.who.names() != names
        {
            worker.who = Author::new(seat.clone(), names.clone());
            self.tell_leader(step, DispatchMsg::Renamed { session: seat.session.clone(), names });
            step.save();
        }
    }

    /// A worker whose station has gone silent keeps its seat, but not its tasks.
    fn follow_link(&mut self, step: &mut Step, seat: &SeatId) {
        let Some(worker) = self.state.workers.get_mut(seat) else { return };
        let is_offline = match step.world.link(seat.station) {
            LinkState::Silent => true,
            LinkState::Up => false,
            LinkState::Connecting | LinkState::Down => return,
        };
        if worker.is_offline == is_offline {
            return;
        }
        worker.is_offline = is_offline;
        step.save();

        if is_offline {
            let worker = worker.clone();
            let mut freed = self.free_tasks(step, seat);
            self.remove_from_queue(step, seat, &mut freed);
            let silence = spoken(step.world.config.seat_timeout);
            let what = format!(
                "is offline: its station has been silent for {silence}. It keeps its seat. {}",
                freed.advice()
            );
            let notice = worker.notice(Event::DispatchWorkerOffline, what);
            self.tell_master(step, freed.urgency(), Notice { task_id: freed.first(), ..notice });
        }
    }
}

impl Leader<'_> {
    pub(super) fn release(&mut self, step: &mut Step, wanted: &str) -> Result<SessionId, Failure> {
        let seat = self.find_worker(wanted, Code::SessionNotInDispatch)?;
        self.unseat(step, &seat, LeaveReason::Released);
        Ok(seat.session)
    }
}
