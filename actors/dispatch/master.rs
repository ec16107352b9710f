//! The master's seat: opening the group, falling silent, being succeeded, and ending it.

use super::{Answer, Group, GroupStatus, check_duty, state::ClaimState};
use crate::{
    collab::Step,
    protocol::{
        delivery::Urgency,
        error::{Code, Failure},
        ids::{SeatId, SessionId},
        mail::Author,
        notice::Event,
        session::Presence,
        team::Parting,
        text::Topic,
        time::spoken,
    },
};

impl Group {
    pub(super) fn create(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        topic: Option<Topic>,
        auto_claim: Option<bool>,
    ) -> Result<Answer, Failure> {
        check_duty(step.world, session)?;
        self.check_open()?;
        let (id, name, master) = (self.state.id, self.state.name.quoted(), &self.state.master);
        let previous_master = match self.state.status {
            GroupStatus::New => None,
            _ if master.seat == step.world.seat(session) => {
                return Err(Code::DispatchAlreadyCreated
                    .because(format!("This session leads {name} already: collabId {id}.")));
            }
            GroupStatus::PendingTakeover => Some(self.hand_over(step, session)?),
            GroupStatus::Active | GroupStatus::Ended => {
                let problem =
                    format!("{} leads {name}, and a station has one group.", master.label());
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
        self.on_master_heard(step);
        self.follow_claims(step);
        Ok(Answer::Created {
            id,
            previous_master,
            workers: self.state.workers.len(),
            tasks: self.table.len(),
        })
    }

    /// Returns the master before.
    fn hand_over(&mut self, step: &mut Step, session: &SessionId) -> Result<SessionId, Failure> {
        let heir = step.world.author(session).ok_or(crate::runtime::Gone)?;
        // Only if its client was started anew in another role.
        self.unseat(step, &heir.seat, Parting::Left);
        self.state.forget_parting(&heir.seat);
        step.inherit(&self.state.master.seat.session, session);
        let before = self.succeed(step, heir);
        self.state.note_parting(step.world, before.clone(), Parting::Displaced);
        Ok(before.session)
    }

    /// Tells the sessions here of a new master. Returns the one before.
    pub(super) fn succeed(&mut self, step: &mut Step, heir: Author) -> SeatId {
        let text = format!(
            "{} has taken over as the master of {}.",
            heir.label(),
            self.state.name.quoted()
        );
        // Their users were asked about another master.
        for claim in self.state.claims.values_mut().filter(|claim| claim.state == ClaimState::Open)
        {
            claim.state = ClaimState::Expired;
        }
        let before = std::mem::replace(&mut self.state.master, heir).seat;
        for seat in
            self.state.workers.keys().chain([&before]).filter(|seat| seat.station == step.world.me)
        {
            step.notify(&seat.session, Urgency::Ride, Event::DispatchTakenOver.saying(&text));
        }
        before
    }

    pub(super) fn on_master_heard(&mut self, step: &mut Step) {
        self.master_seen_at = step.world.now;
        self.watches.master.restart(&(), step.world.uptime);
        self.set_status(step, GroupStatus::Active);
    }

    pub(super) fn set_status(&mut self, step: &mut Step, status: GroupStatus) {
        if self.state.status != status {
            (self.state.status, self.state.master_seen_at) = (status, self.master_seen_at);
            step.save();
        }
    }

    pub(super) fn follow_master(&mut self, step: &mut Step) {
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

    pub(super) fn end(&mut self, step: &mut Step, session: &SessionId) -> Result<(), Failure> {
        self.as_master(step.world, session)?;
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
        self.state.muted.iter().for_each(|seat| step.unmute(&seat.session));
        for mut task in self.table.open().cloned().collect::<Vec<_>>() {
            task.is_cancelled = true;
            self.touch(step, task);
        }
        std::mem::take(&mut self.acks).into_keys().for_each(|key| step.keep_ack(key, None));
        self.state.claims.clear();
        self.state.spawns.clear();
        self.state.sought.clear();
    }
}
