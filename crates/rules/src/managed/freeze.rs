//! Freezes a collab that has no manager or two, and lets a person take it over or terminate it.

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

/// How long a station that has voted for one takeover votes for no other. Collecting the votes
/// takes less time than this, or two takeovers could both succeed.
const PROMISE_DURATION: Duration = Duration::from_secs(5);

impl Managed {
    pub(super) fn freeze_reason(&self) -> Option<FreezeReason> {
        self.state.replica.freeze.map(|freeze| freeze.reason)
    }

    pub(super) fn is_forked(&self) -> bool {
        self.freeze_reason() == Some(FreezeReason::ManagerFork)
    }

    pub(super) fn check_thawed(&self) -> Result<(), Failure> {
        let Some(reason) = self.freeze_reason() else { return Ok(()) };
        let (cause, advice, _) = self.explain(reason);
        Err(Code::CollabFrozen.because(cause).hint(advice))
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

    /// Freezes the collab, and tells its members. A fork replaces any other reason, and never
    /// thaws.
    pub(super) fn freeze(&mut self, step: &mut Step, reason: FreezeReason) {
        if self.freeze_reason() != Some(reason) && !self.is_forked() {
            let remind_at = Some(step.world.now + step.world.config.freeze_reminder);
            self.state.replica.freeze = Some(Freeze { reason, remind_at });
            self.tell_of_freeze(step, "");
            step.save();
        }
    }

    pub(super) fn remind(&mut self, step: &mut Step) {
        if let Some(freeze) = &mut self.state.replica.freeze {
            freeze.remind_at = None;
        }
        self.tell_of_freeze(step, "Still unresolved: ");
    }

    fn tell_of_freeze(&self, step: &mut Step, preamble: &str) {
        let Some(reason) = self.freeze_reason() else { return };
        let (cause, advice, call) = self.explain(reason);
        let text =
            format!("{preamble}{cause} Sends are refused, and earlier mail stays queued. {advice}");
        self.state.seats.tell_members(step, Urgency::Wake, &Event::Frozen.asking(text, call));
    }

    pub(super) fn thaw_if_manager_answers(&mut self, step: &mut Step) {
        if self.freeze_reason() == Some(FreezeReason::ManagerOffline)
            && step.world.reaches(self.state.host)
        {
            self.state.replica.freeze = None;
            let text =
                format!("{} has thawed: its manager's station is back.", self.state.name.quoted());
            self.state.seats.tell_members(step, Urgency::Wake, &Event::Thawed.saying(text));
            step.save();
        }
    }

    /// Passes if `session` may take over: it is a member, the manager is silent, and there is no
    /// fork.
    fn check_may_take_over(
        &self,
        world: &World,
        session: &SessionId,
    ) -> Result<(&Ledger, LedgerPosition), Failure> {
        let ledger = self.as_member(session)?;
        match (self.freeze_reason(), self.position()) {
            (Some(FreezeReason::ManagerFork), _) => Err(refuse(Vote::Forked)),
            (Some(_), Some(position))
                if !world.reaches(self.state.host) && !self.is_host(world) =>
            {
                Ok((ledger, position))
            }
            _ => Err(refuse(Vote::ManagerAnswers)),
        }
    }

    /// Begins a takeover, and names the stations whose votes the caller must collect.
    pub(super) fn canvass(
        &mut self,
        step: &mut Step,
        caller: &Caller,
    ) -> Result<TakeOverOutcome, Denial> {
        let world = step.world;
        let (ledger, position) = self.check_may_take_over(world, &caller.session)?;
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
        Ok(TakeOverOutcome::CollectVotes { term: position.number, stations })
    }

    /// Promises this station's vote to `taker`, unless it is promised to another. Without this, two
    /// members who take over at the same moment would fork the collab.
    fn promise(&mut self, world: &World, taker: StationId) -> bool {
        let is_free = self
            .volatile
            .promise
            .is_none_or(|(holder, until)| holder == taker || until <= world.uptime.now);
        if is_free {
            self.volatile.promise = Some((taker, world.uptime.now + PROMISE_DURATION));
        }
        is_free
    }

    /// Answers a station that wants to take over.
    pub(super) fn vote(&mut self, world: &World, taker: StationId) -> Vote {
        let has_say = self.state.seats.has_member() || self.state.guests.contains_key(&taker);
        if !has_say || self.state.replica.is_terminated || !self.knows(taker) {
            return Vote::NoSeat;
        }
        let Some(position) = self.position() else { return Vote::NoSeat };

        if self.has_ended() {
            Vote::Silent(position)
        } else if self.is_forked() {
            Vote::Forked
        } else if self.is_host(world) || world.reaches(self.state.host) {
            Vote::ManagerAnswers
        } else if self.promise(world, taker) {
            Vote::Silent(position)
        } else {
            Vote::Promised
        }
    }

    /// Finishes a takeover by forcing a new term, if the votes allow it.
    pub(super) fn seize(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        term: u32,
        votes: &[(StationId, Option<Vote>)],
    ) -> Result<(), Failure> {
        let world = step.world;
        let old_host = self.state.host;
        let (ledger, position) = self.check_may_take_over(world, session)?;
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
        if let Some(vote) = objection {
            return Err(refuse(vote));
        }

        let others: Vec<_> = votes
            .iter()
            .filter(|(station, vote)| *station != old_host && *vote != Some(Vote::NoSeat))
            .collect();
        if !others.is_empty() && others.iter().all(|(_, vote)| vote.is_none()) {
            let problem = Code::TakeoverRefused.because("No other member's station answers, so this machine may be the one that is cut off.");
            return Err(problem.hint(
                "Try again when one is reachable, or give the seat up with ws_leave_collab.",
            ));
        }

        let mut ledger = ledger.clone();
        ledger.members.retain(|member| member.state != SeatState::Joining);
        // The last ledger goes out before the new term. A member that has missed it may not know
        // the taker, and would refuse the term as an outsider's.
        if let Some(signed_ledger) = &self.state.replica.signed_ledger {
            for station in ledger.seated_stations() {
                if station != world.me && station != old_host {
                    step.post(station, Payload::Ledger(signed_ledger.clone()));
                }
            }
        }

        if let Some(manager) = ledger.manager.clone() {
            ledger.retire(step.world.now, &manager, LedgerChange::Removed);
        }
        self.begin_term(step, ledger, &world.seat(session), Via::Forced);
        self.state.replica.forced_ledger = self.state.replica.signed_ledger.clone();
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
            step.post(self.state.host, Payload::Leave { session: member });
        }
        self.state.replica.is_terminated = true;
        self.archive(step);
        Ok(())
    }

    /// Whether the collab was terminated for this station alone, and so may be going on elsewhere.
    pub(super) fn may_reopen(&self) -> bool {
        self.state.replica.is_terminated
    }

    /// Undoes such a termination. This station's seats count as left, and can join again.
    pub(super) fn reopen(&mut self, step: &mut Step) {
        self.state.replica.is_terminated = false;
        for session in self.state.seats.members() {
            self.vacate(step, &session);
        }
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
