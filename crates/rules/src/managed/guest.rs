//! What a station does for its own sessions: take invitations, follow the roster, leave.

use waystation_protocol::{
    delivery::{Urgency, Why},
    error::{Code, Failure},
    ids::{InviteId, SessionId, StationId},
    ledger::{CollabState, Ledger, LedgerChange, LedgerEvent, SeatState},
    notice::{Event, Notice},
    peer::{Invite, Payload, Refusal},
    text::Reason,
};

use super::{Managed, State};
use crate::world::World;
use crate::{
    arguments::{InviteAnswer, InviteOutcome},
    membership::{Answered, SessionChange, tell_of_loss},
    request::{Caller, Denial},
    step::Step,
};

impl Managed {
    /// Whether `station` may act as the host. While this station takes part in the collab it knows
    /// the host, and otherwise it believes any station.
    pub(super) fn may_govern(&self, step: &Step, station: StationId) -> bool {
        let takes_part = self.state.seats.holds_any() || self.is_host(step.world);
        station == self.state.host || !takes_part
    }

    pub(super) fn on_invite(
        &mut self,
        step: &mut Step,
        from: StationId,
        invite: &Invite,
    ) -> Result<(), Refusal> {
        if !self.may_govern(step, from) {
            return Err(Refusal::NotEntitled);
        }
        let State { id, name, topic, offers, seats, .. } = &mut self.state;
        let unasked = offers.receive(step, State::title(*id, name, topic), seats, from, invite)?;
        self.state.topic = invite.topic.clone();
        self.state.seed = Some(invite.seed(from));
        for session in &unasked {
            self.accept(step, session, invite.invite, from);
        }
        Ok(())
    }

    pub(crate) fn answer(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        answer: InviteAnswer,
    ) -> Result<InviteOutcome, Denial> {
        let holds = self.state.seats.holds(&caller.session);
        let has_only_asked = self.state.replica.asked.contains(&caller.session);
        let is_in = holds && !has_only_asked && !self.has_ended();
        let State { id, name, topic, offers, .. } = &mut self.state;
        match offers.answer(step, State::title(*id, name, topic), is_in, caller, answer)? {
            Answered::Done(outcome) => Ok(outcome),
            Answered::Yes(invite, station) if self.may_govern(step, station) && !holds => {
                self.accept(step, &caller.session, invite, station);
                Ok(InviteOutcome::Accepted)
            }
            Answered::Yes(..) if holds => {
                let problem =
                    Code::InviteNotFound.because("This session has asked to join, or has a seat.");
                Err(problem
                    .hint("To take the invitation instead, call ws_leave_collab first.")
                    .into())
            }
            Answered::Yes(..) => Err(Code::InviteNotFound
                .because("That invitation is from a station that no longer manages the collab.")
                .into()),
        }
    }

    fn accept(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        invite: InviteId,
        station: StationId,
    ) {
        self.state.host = station;
        self.state.replica.asked.remove(session);
        self.state.offers.accept(step, &mut self.state.seats, session, invite, station);
    }

    pub(super) fn on_admit(
        &mut self,
        step: &mut Step,
        invite: InviteId,
        session: SessionId,
    ) -> Result<(), Refusal> {
        if !self.state.seats.is_joining(&session, invite) {
            return Err(Refusal::SeatLeft);
        }
        step.post(self.state.host, Payload::Confirm { invite, session });
        Ok(())
    }

    pub(super) fn on_dismiss(
        &mut self,
        step: &mut Step,
        invite: InviteId,
        session: &SessionId,
        reason: Option<Reason>,
    ) {
        // The reason is shown even if it is a stranger's, because this session chose to ask that
        // station.
        let why = match reason {
            Some(reason) => format!("the manager's station says {}", reason.quoted()),
            None => "the manager's station did not seat it".into(),
        };
        self.state.seats.fail_join(step, session, invite, &self.state.name, &why);
    }

    /// Brings this station's seats into line with a new ledger. A ledger can confirm a seat that
    /// its session asked for, but never create one.
    pub(super) fn follow_roster(
        &mut self,
        step: &mut Step,
        ledger: &Ledger,
        before: Option<&Ledger>,
    ) {
        let last_event = ledger.events.last();
        let known_event = before.and_then(|before| before.events.last());
        let new_event = if last_event == known_event { None } else { last_event };

        for (session, seat) in self.state.seats.0.clone() {
            let listed = ledger
                .member(&step.world.seat(&session))
                .filter(|member| member.invite == seat.invite);
            match (seat.state, listed.map(|member| member.state)) {
                (SeatState::Joining, Some(SeatState::Member)) => {
                    // One that asked may have waited for hours, and has nothing else to wake it.
                    let has_asked = self.state.replica.asked.contains(&session);
                    let urgency = if has_asked { Urgency::Wake } else { Urgency::Ride };
                    self.state.seats.confirm(step, &session, urgency, &self.state.name);
                    step.trust(self.state.host);
                }
                (SeatState::Member, Some(SeatState::Member)) => {
                    if let Some(event) = new_event
                        && !self.is_about(step.world, ledger, event, &session)
                        && let Some((urgency, notice)) = self.notice_of(ledger, event)
                    {
                        // The manager has invited the newcomer, and may be waiting for it.
                        let is_awaited = event.event == LedgerChange::Joined
                            && ledger.is_manager(&step.world.seat(&session));
                        let urgency =
                            if is_awaited && !seat.muted { Urgency::Wake } else { urgency };
                        step.notify(&session, urgency, notice);
                    }
                }
                (SeatState::Member, _)
                    if before
                        .is_some_and(|before| before.is_manager(&step.world.seat(&session))) =>
                {
                    let why = format!(
                        "{} took over while this station was silent. ws_join asks back in",
                        self.manager_label()
                    );
                    self.lose_seat(step, &session, &why);
                }
                (SeatState::Member, _) => {
                    self.lose_seat(step, &session, "the manager's station removed it")
                }
                _ => {}
            }
        }

        let State { seats, replica, .. } = &mut self.state;
        replica.asked.retain(|session| seats.holds(session) && seats.member(session).is_none());
    }

    /// Whether `event` is about `session`, which has kept its seat. An event gives only a code, and
    /// sessions on two stations may share one, as `cli` does.
    fn is_about(
        &self,
        world: &World,
        ledger: &Ledger,
        event: &LedgerEvent,
        session: &SessionId,
    ) -> bool {
        let own_seat = world.seat(session);
        let mut others =
            ledger.members.iter().map(|member| &member.who.seat).filter(|seat| **seat != own_seat);
        let is_only_one = others.all(|seat| seat.session.code() != event.session_code);
        // Only a session on the manager's station ends a collab.
        let has_ended_it = event.event == LedgerChange::Ended && self.is_host(world);
        event.session_code == session.code() && (is_only_one || has_ended_it)
    }

    /// The notice of `event` for the members that it is not about.
    fn notice_of(&self, ledger: &Ledger, event: &LedgerEvent) -> Option<(Urgency, Notice)> {
        let who = format!("{} ({})", event.name.quoted(), event.session_code);
        let collab = self.state.name.quoted();
        let about =
            ledger.seated().find(|member| member.who.seat.session.code() == event.session_code);
        let session_id = about.map(|member| member.who.seat.session.clone());
        let (urgency, event, text) = match event.event {
            LedgerChange::Joined => {
                (Urgency::Ride, Event::MemberJoined, format!("{who} joined {collab}."))
            }
            LedgerChange::Left => {
                (Urgency::Ride, Event::MemberLeft, format!("{who} left {collab}."))
            }
            LedgerChange::Removed | LedgerChange::Lapsed => {
                (Urgency::Ride, Event::MemberLeft, format!("{who} was removed from {collab}."))
            }
            LedgerChange::Ended => {
                let how = match (&ledger.manager, ledger.status) {
                    (_, CollabState::Terminated) if ledger.forked => "terminated this branch of it",
                    (Some(_), _) => "ended it",
                    (None, _) => "left",
                };
                (Urgency::Wake, Event::Ended, format!("{collab} is over: {who} {how}."))
            }
            LedgerChange::Created
            | LedgerChange::TopicChanged
            | LedgerChange::ManagerChanged
            | LedgerChange::Other => {
                return None;
            }
        };
        Some((urgency, Notice { session_id, ..event.saying(text) }))
    }

    /// Tells the host where its ledger is wrong about the seats here. That happens when a change
    /// was sent to an earlier host.
    pub(super) fn reconcile(&self, step: &mut Step, ledger: &Ledger) {
        for member in ledger.seated().filter(|member| member.who.seat.station == step.world.me) {
            let session = &member.who.seat.session;
            match self.state.seats.member(session) {
                Some(seat)
                    if seat.names == member.who.names() && seat.is_dormant() == member.dormant => {}
                Some(_) => self.rename(step, session),
                None if self.state.seats.holds(session) => {}
                None => step.post(self.state.host, Payload::Leave { session: session.clone() }),
            }
        }
    }

    fn rename(&self, step: &mut Step, session: &SessionId) {
        if let Some(seat) = self.state.seats.get(session) {
            let session = session.clone();
            let names = seat.names.clone();
            let dormant = seat.is_dormant();
            step.post(self.state.host, Payload::Rename { session, names, dormant });
        }
    }

    pub(super) fn lose_seat(&mut self, step: &mut Step, session: &SessionId, why: &str) {
        self.vacate(step, session);
        tell_of_loss(step, session, &self.state.name, why);
    }

    pub(super) fn vacate(&mut self, step: &mut Step, session: &SessionId) {
        let horizon = self.horizon();
        self.state.seats.vacate(session, horizon);
        let replica = &mut self.state.replica;
        replica.aspirants.remove(session);
        replica.offered.take_if(|offer| offer.to.session == *session);
        step.release(session, Why::SeatLeft);
        // A manager's unread mail fails only when the next term begins. Its senders then know the
        // next manager, and forward it.
        if self.state.role_holder(step.world.me) != Some(session) {
            step.abandon(session);
        }
        if !self.state.seats.has_member() && !self.is_host(step.world) {
            self.state.replica.freeze = None;
        }
    }

    pub(super) fn leave(&mut self, step: &mut Step, session: &SessionId) -> Result<(), Failure> {
        if !self.state.seats.holds(session) || self.has_ended() {
            self.as_member(session)?;
        }
        self.vacate(step, session);
        step.post(self.state.host, Payload::Leave { session: session.clone() });
        Ok(())
    }

    pub(super) fn give_up_seat(&mut self, step: &mut Step, session: &SessionId) {
        self.lose_seat(step, session, "it stayed closed for too long");
        step.post(self.state.host, Payload::Leave { session: session.clone() });
    }

    pub(super) fn follow_sessions(&mut self, step: &mut Step) {
        // A manager who has left with no successor needs its seat to take the role back.
        if self.vacancy(step.world.me).is_none() && self.state.seats.forget_past(step.world) {
            step.save();
        }
        let lasting = self.state.is_lasting();
        for (session, change) in self.state.seats.follow_sessions(step, lasting) {
            match change {
                SessionChange::Changed => self.rename(step, &session),
                SessionChange::Gone => self.give_up_seat(step, &session),
            }
        }
    }

    /// Closes the seats and drops all that is pending, because the collab has ended on this
    /// station.
    pub(super) fn archive(&mut self, step: &mut Step) {
        let State { seats, offers, replica, name, .. } = &mut self.state;
        seats.close(step, name);
        for (session, seat) in &seats.0 {
            step.release(session, Why::CollabEnded);
            if seat.state == SeatState::Left {
                step.abandon(session);
            }
        }
        offers.drop_from(step, |_| true);
        replica.freeze = None;
        replica.window_until = None;
        replica.offered = None;
        replica.aspirants.clear();
    }
}
