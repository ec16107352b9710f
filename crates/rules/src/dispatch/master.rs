//! The master's seat: opening the group, falling silent, being succeeded, and ending it.

use waystation_protocol::{
    delivery::Urgency,
    dispatch::{GroupStatus, LeaveReason},
    error::{Code, Failure},
    ids::{SeatId, SessionId},
    mail::Author,
    notice::Event,
    session::Presence,
    time::spoken,
};

use super::{
    Create, Created, Group, check_started_as_master, replication::Leader, state::ClaimState,
};
use crate::{request::unlisted, step::Step, world::World};

/// The root of `session`'s project, which is the same for all of a repository's worktrees and
/// folders.
pub(super) fn project_of<'a>(world: &'a World, session: &SessionId) -> Option<&'a String> {
    Some(&world.sessions.get(session)?.profile.project.as_ref()?.workspace.root)
}

impl Group {
    /// Makes `heir` the master, and tells the sessions here. Returns the master before.
    pub(super) fn succeed(&mut self, step: &mut Step, heir: Author) -> SeatId {
        let text = format!(
            "{} has taken over as the master of {}.",
            heir.label(),
            self.state.name.quoted()
        );
        // Open claims expire, because their users were asked about another master.
        for claim in self.state.claims.values_mut().filter(|claim| claim.state == ClaimState::Open)
        {
            claim.state = ClaimState::Expired;
        }

        let before = std::mem::replace(&mut self.state.master, heir).seat;
        for seat in self.state.workers.keys().filter(|seat| seat.station == step.world.me) {
            step.notify(&seat.session, Urgency::Ride, Event::DispatchTakenOver.saying(&text));
        }
        if before.station == step.world.me {
            // It may be waiting for results that will now go to its heir.
            let text = format!("{text} Reports now go to that session. Tell your user.");
            step.notify(&before.session, Urgency::Wake, Event::DispatchTakenOver.saying(text));
        }
        before
    }

    pub(super) fn set_status(&mut self, step: &mut Step, status: GroupStatus) {
        if self.state.status != status {
            self.state.status = status;
            self.state.master_seen_at = self.master_seen_at;
            step.save();
        }
    }

    pub(super) fn end(&mut self, step: &mut Step, session: &SessionId) -> Result<(), Failure> {
        self.check_master(step.world, session)?;
        self.close(step);
        Ok(())
    }

    pub(super) fn close(&mut self, step: &mut Step) {
        self.set_status(step, GroupStatus::Ended);
        let text = format!(
            "The dispatch group {} is over, and its open tasks are cancelled. Its rules no longer apply.",
            self.state.name.quoted()
        );
        for seat in self.state.workers.keys().filter(|seat| seat.station == step.world.me) {
            step.notify(&seat.session, Urgency::Wake, Event::Ended.saying(&text));
        }
        for seat in &self.state.muted {
            step.unmute(&seat.session);
        }

        if let Some(branch) = &mut self.state.branch {
            branch.has_plan = false;
        }
        let open: Vec<_> =
            self.table.open().filter(|task| !self.is_landing(&task.id)).cloned().collect();
        for mut task in open {
            task.cancel();
            self.touch(step, task);
        }
        for key in std::mem::take(&mut self.acks).into_keys() {
            step.keep_ack(key, None);
        }
        self.state.claims.clear();
        self.state.spawns.clear();
        self.state.pending.clear();
    }
}

impl Leader<'_> {
    pub(super) fn create(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        Create { topic, auto_claim, check, branch, budget, .. }: Create,
    ) -> Result<Created, Failure> {
        check_started_as_master(step.world, session)?;
        self.check_open()?;

        let id = self.state.id;
        let name = self.state.name.quoted();
        let master = &self.state.master;
        let is_master = master.seat == step.world.seat(session);
        let previous_master = match self.state.status {
            GroupStatus::New => None,
            // Its master may change the check and the budget.
            _ if is_master && (check.is_some() || budget.is_some()) => None,
            _ if is_master => {
                return Err(Code::DispatchAlreadyCreated
                    .because(format!("This session leads {name} already: collabId {id}.")));
            }
            GroupStatus::PendingTakeover => Some(self.hand_over(step, session)?),
            GroupStatus::Active | GroupStatus::Ended => {
                let problem =
                    format!("{} leads {name}, and a project has one group.", master.label());
                let failure = Code::DispatchMasterActive.because(problem);
                if step.world.presence(&master.seat) != Presence::Away {
                    return Err(failure);
                }
                let grace = spoken(step.world.config.seat_grace);
                return Err(failure.hint(format!(
                    "Its client is closed, and has {grace} to return. Try again after that."
                )));
            }
        };

        self.state.topic = topic.or(self.state.topic.take());
        self.state.auto_claim = auto_claim.unwrap_or(self.state.auto_claim);
        self.state.budget = budget.or(self.state.budget);
        if let Some(check) = check {
            self.state.check = check.command();
        }
        if let Some(start) = branch {
            self.start_branch(step, start);
        }
        step.save();
        self.note_project(step);
        self.on_master_heard(step);
        self.follow_claims(step);
        Ok(Created {
            id,
            previous_master,
            workers: self.state.workers.len(),
            tasks: self.table.len(),
        })
    }

    fn note_project(&mut self, step: &mut Step) {
        if let Some(project) = project_of(step.world, &self.state.master.seat.session)
            && self.state.project.as_ref() != Some(project)
        {
            self.state.project = Some(project.clone());
            step.save();
        }
    }

    /// Makes `session` the master, with the unread mail of the one before. Returns that one.
    fn hand_over(&mut self, step: &mut Step, session: &SessionId) -> Result<SessionId, Failure> {
        let heir = step.world.author(session).ok_or_else(unlisted)?;
        // The heir is a worker only if its client was restarted in another role.
        self.unseat(step, &heir.seat, LeaveReason::Left);
        self.state.forget_leave_reason(&heir.seat);
        step.inherit(&self.state.master.seat.session, session);
        let before = self.succeed(step, heir);
        self.state.note_leave_reason(step.world, before.clone(), LeaveReason::Displaced);
        Ok(before.session)
    }

    pub(super) fn on_master_heard(&mut self, step: &mut Step) {
        self.master_seen_at = step.world.now;
        self.watches.master.restart(&(), step.world.uptime);
        self.set_status(step, GroupStatus::Active);
    }

    pub(super) fn follow_master(&mut self, step: &mut Step) {
        self.note_project(step);
        match step.world.author(&self.state.master.seat.session) {
            Some(master) if master == self.state.master => {}
            Some(master) => {
                self.state.master = master;
                step.save();
            }
            None => {
                self.watches.master.stop(&());
                self.set_status(step, GroupStatus::PendingTakeover);
            }
        }
    }
}
