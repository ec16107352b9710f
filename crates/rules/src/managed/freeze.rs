//! A collab without its one manager: the freeze, and the two ways out that take a person.

use std::time::Duration;

use waystation_protocol::{
    consent::Consent,
    delivery::Urgency,
    error::{Code, Failure},
    ids::{SessionId, StationId},
    ledger::{FreezeReason, Ledger, LedgerChange, SeatState},
    notice::{Choice, Event, ReadyCall},
    peer::Payload,
    query::Vote,
    term::{LedgerPosition, Via},
};

use super::{Managed, TakeOverOutcome, state::Freeze};
use crate::{
    mode::Mode,
    request::{Ask, Caller, Denial},
    step::Step,
    world::World,
};

/// How long a station's word to one that would take over holds. A canvass takes less.
const PROMISE: Duration = Duration::from_secs(5);

impl Managed {
    pub(super) fn freeze_reason(&self) -> Option<FreezeReason> {
        self.state.replica.freeze.map(|freeze| freeze.reason)
    }

    pub(super) fn is_forked(&self) -> bool {
        self.freeze_reason() == Some(FreezeReason::ManagerFork)
    }

    pub(super) fn check_thawed(&self) -> Result<(), Failure> {
        self.freeze_reason().map_or(Ok(()), |reason| {
            let (cause, advice, _) = self.explain(reason);
            Err(Code::CollabFrozen.because(cause).hint(advice))
        })
    }

    /// The cause, the advice, and the call that the advice is about.
    pub(super) fn explain(&self, reason: FreezeReason) -> (String, &'static str, ReadyCall) {
        let name = self.state.name.quoted();
        let collab_id = self.state.id;
        match reason {
            FreezeReason::ManagerOffline => (
                format!(
                    "{name} is frozen ({reason}): its manager {} cannot be reached.",
                    self.manager_label()
                ),
                "It thaws by itself if the manager returns. Only if your user wants it, take the role with ws_take_over.",
                ReadyCall::TakeOver { collab_id },
            ),
            FreezeReason::ManagerFork => (
                format!(
                    "{name} is frozen ({reason}): it has two managers, and their branches are never merged."
                ),
                "Tell your user. ws_decide ends this branch, and a new collab can then go on.",
                ReadyCall::Decide { collab_id, choice: Choice::Terminate },
            ),
        }
    }

    /// A fork outranks a silence, and never thaws.
    pub(super) fn freeze(&mut self, step: &mut Step, reason: FreezeReason) {
        if self.freeze_reason() != Some(reason) && !self.is_forked() {
            let remind_at = Some(step.world.now + step.world.config.freeze_reminder);
            self.state.replica.freeze = Some(Freeze { reason, remind_at });
            self.tell_of_freeze(step, "");
            step.save();
        }
    }

    pub(super) fn remind(&mut self, step: &mut Step) {
        self.state.replica.freeze.iter_mut().for_each(|freeze| freeze.remind_at = None);
        self.tell_of_freeze(step, "Still unresolved: ");
    }

    fn tell_of_freeze(&self, step: &mut Step, preamble: &str) {
        if let Some((cause, advice, call)) = self.freeze_reason().map(|reason| self.explain(reason))
        {
            let text = format!(
                "{preamble}{cause} Sends are refused, and earlier mail stays queued. {advice}"
            );
            self.state.seats.tell_members(step, Urgency::Wake, &Event::Frozen.asking(text, call));
        }
    }

    pub(super) fn thaw_if_manager_answers(&mut self, step: &mut Step) {
        if self.freeze_reason() == Some(FreezeReason::ManagerOffline)
            && step.world.reaches(self.state.home)
        {
            self.state.replica.freeze = None;
            let text =
                format!("{} has thawed: its manager's station is back.", self.state.name.quoted());
            self.state.seats.tell_members(step, Urgency::Wake, &Event::Thawed.saying(text));
            step.save();
        }
    }

    /// Passes for a member of a collab whose manager is silent, and of none that has forked.
    fn as_taker(
        &self,
        world: &World,
        session: &SessionId,
    ) -> Result<(&Ledger, LedgerPosition), Failure> {
        let ledger = self.as_member(session)?;
        match (self.freeze_reason(), self.position()) {
            (Some(FreezeReason::ManagerFork), _) => Err(refuse(Vote::Forked)),
            (Some(_), Some(position))
                if !world.reaches(self.state.home) && !self.is_host(world) =>
            {
                Ok((ledger, position))
            }
            _ => Err(refuse(Vote::ManagerAnswers)),
        }
    }

    /// Names the stations that have a say in a takeover.
    pub(super) fn canvass(
        &mut self,
        step: &mut Step,
        caller: &Caller,
    ) -> Result<TakeOverOutcome, Denial> {
        let world = step.world;
        let (ledger, position) = self.as_taker(world, &caller.session)?;
        caller.require(Consent::TakeOver(self.state.id, position.number), Ask::Always, || {
            format!(
                "Take over {} from {}, whose station is silent? That session loses its seat. If it is only cut \
                 off from this machine and goes on with other members, the collab forks and cannot go on.",
                self.state.name.quoted(),
                self.manager_label(),
            )
        })?;
        let stations =
            ledger.seated_stations().into_iter().filter(|station| *station != world.me).collect();
        if !self.promise(world, world.me) {
            return Err(refuse(Vote::Promised).into());
        }
        Ok(TakeOverOutcome::Canvass { term: position.number, stations })
    }

    /// Gives this station's word to one taker at a time, so that two who try at once do not fork.
    fn promise(&mut self, world: &World, taker: StationId) -> bool {
        let is_free = self
            .volatile
            .promise
            .is_none_or(|(holder, until)| holder == taker || until <= world.uptime.now);
        if is_free {
            self.volatile.promise = Some((taker, world.uptime.now + PROMISE));
        }
        is_free
    }

    pub(super) fn vote(&mut self, world: &World, taker: StationId) -> Vote {
        let has_say = self.state.seats.has_member() || self.state.guests.contains_key(&taker);
        let position = self.position().filter(|_| has_say && !self.state.replica.is_terminated);
        match position.filter(|_| self.knows(taker)) {
            None => Vote::NoSeat,
            Some(position) if self.has_ended() => Vote::Silent(position),
            Some(_) if self.is_forked() => Vote::Forked,
            Some(_) if self.is_host(world) || world.reaches(self.state.home) => {
                Vote::ManagerAnswers
            }
            Some(position) if self.promise(world, taker) => Vote::Silent(position),
            Some(_) => Vote::Promised,
        }
    }

    pub(super) fn seize(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        term: u32,
        votes: &[(StationId, Option<Vote>)],
    ) -> Result<(), Failure> {
        let world = step.world;
        let home = self.state.home;
        let (ledger, position) = self.as_taker(world, session)?;
        if position.number != term {
            return Err(Code::TakeoverRefused.because("The manager has changed meanwhile."));
        }
        let objection = votes.iter().filter_map(|(_, vote)| *vote).find(|vote| match vote {
            Vote::Silent(theirs) => {
                theirs.is_after(&position)
                    || (theirs.number == term && theirs.term != position.term)
            }
            vote => *vote != Vote::NoSeat,
        });
        let others = || {
            votes.iter().filter(|(station, vote)| *station != home && *vote != Some(Vote::NoSeat))
        };
        if let Some(vote) = objection {
            return Err(refuse(vote));
        } else if others().count() > 0 && others().all(|(_, vote)| vote.is_none()) {
            let problem = Code::TakeoverRefused.because("No other member's station answers, so this machine may be the one that is cut off.");
            return Err(problem.hint(
                "Try again when one is reachable, or give the seat up with ws_leave_collab.",
            ));
        }
        let mut ledger = ledger.clone();
        ledger.members.retain(|member| member.state != SeatState::Joining);
        // A member that has missed the last ledger needs it to know the taker.
        for station in ledger
            .seated_stations()
            .into_iter()
            .filter(|station| ![world.me, home].contains(station))
        {
            self.state.replica.signed_ledger.iter().for_each(|signed_ledger| {
                step.post(station, Payload::Ledger(signed_ledger.clone()))
            });
        }
        if let Some(manager) = ledger.manager.clone() {
            ledger.retire(step.world.now, &manager, LedgerChange::Removed);
        }
        self.begin_term(step, ledger, &world.seat(session), Via::Forced);
        self.state.replica.deposition = self.state.replica.signed_ledger.clone();
        Ok(())
    }

    pub(super) fn terminate(
        &mut self,
        step: &mut Step,
        session: &SessionId,
    ) -> Result<(), Failure> {
        let ledger = self.as_member(session)?.clone();
        let name = self.state.name.quoted();
        if self.freeze_reason().is_none() {
            return Err(Code::NothingToDecide.because(format!("{name} is not frozen.")));
        }
        if self.is_host(step.world) {
            self.close(step, ledger, Some(&step.world.seat(session)));
            return Ok(());
        }
        let text =
            format!("{name} is over on this station: session {} terminated it.", session.code());
        for member in self.state.seats.members() {
            if member != *session {
                step.notify(&member, Urgency::Wake, Event::Ended.saying(&text));
            }
            step.post(self.state.home, Payload::Leave { session: member });
        }
        self.state.replica.is_terminated = true;
        self.archive(step);
        Ok(())
    }

    /// It was terminated for this station alone, so it may be going on elsewhere.
    pub(super) fn may_reopen(&self) -> bool {
        self.state.replica.is_terminated
    }

    /// Leaves this station with past seats in a collab that goes on.
    pub(super) fn reopen(&mut self, step: &mut Step) {
        self.state.replica.is_terminated = false;
        self.state.seats.members().iter().for_each(|session| self.vacate(step, session));
        step.save();
    }
}

fn refuse(vote: Vote) -> Failure {
    let (problem, hint) = match vote {
        Vote::Silent(_) => (
            "Another member has a newer ledger.",
            "It is on its way here. Look at ws_list_collabs, then try again.",
        ),
        Vote::Promised => (
            "Another member is taking over at this moment.",
            "Wait 5 seconds, and look at ws_list_collabs.",
        ),
        Vote::Forked => ("The collab has two managers.", "Only ws_decide leads out of a fork."),
        Vote::ManagerAnswers | Vote::NoSeat => (
            "The manager's station answers, here or to another member.",
            "Mend the link to it, or ask the manager for a ws_handover.",
        ),
    };
    Code::TakeoverRefused.because(problem).hint(hint)
}
