//! Passes the manager's role on while the host is there to sign: by an offer, automatically when
//! the manager has gone, or on request in the takeover window.
//!
//! The host asks the next manager's station before it signs, because a term cannot be taken back.

use std::time::Duration;

use waystation_protocol::{
    consent::Consent,
    delivery::Urgency,
    error::{Code, Failure},
    ids::{OfferId, SeatId, SessionId, StationId, TermId},
    ledger::{FreezeReason, Ledger, LedgerChange, Member},
    notice::{Event, ReadyCall},
    peer::{Payload, Refusal},
    session::{self, Presence},
    term::{Term, Via},
    text::Reason,
    time::millis,
};

use super::{Managed, OfferOutcome, RoleOffered, chain::MAX_TERMS, mail::select, state::RoleOffer};
use crate::{
    request::{Ask, Caller, Denial},
    step::Step,
    world::{LinkState, World},
};

/// Why the manager cannot go on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Vacancy {
    Left,
    Dormant,
}

impl Managed {
    /// Why the manager needs a successor, if it does. Always `None` on any station but the host.
    pub(super) fn vacancy(&self, me: StationId) -> Option<Vacancy> {
        match self.state.seats.member(self.state.role_holder(me)?) {
            Some(seat) if seat.is_dormant() => Some(Vacancy::Dormant),
            Some(_) => None,
            None => Some(Vacancy::Left),
        }
    }

    /// Looks for a successor if the manager has left or turned dormant, and asks its station.
    pub(super) fn follow_manager(&mut self, step: &mut Step) {
        let vacancy = self.vacancy(step.world.me);
        let world = step.world;
        let Some(ledger) = &self.state.ledger else { return };
        let Some(position) = self.position() else { return };
        let term = position.term;

        let mut members: Vec<_> =
            ledger.seated().filter(|member| !ledger.is_manager(&member.who.seat)).collect();
        if vacancy == Some(Vacancy::Left) && members.is_empty() {
            return self.complete(step, ledger.clone());
        }

        members.retain(|member| !self.volatile.passed_over.contains(&member.who.seat));
        members.sort_by_key(|member| member.join_seq);
        let heir =
            vacancy.and_then(|vacancy| earliest_reachable(world, &members, vacancy)).cloned();
        if heir.as_ref().is_some_and(|heir| world.link(heir.station) == LinkState::Connecting) {
            self.volatile.asked_heir = None;
            return;
        }

        if self.volatile.asked_heir != heir {
            step.announce();
            if let Some(SeatId { station, session }) = heir.clone() {
                step.post(station, Payload::AskHeir { session, term });
            }
        }
        if vacancy == Some(Vacancy::Left) && heir.is_none() {
            self.freeze(step, FreezeReason::ManagerOffline);
        }
        self.volatile.asked_heir = heir;
    }

    /// Ends the collab, because the last seat has left.
    fn complete(&mut self, step: &mut Step, mut ledger: Ledger) {
        if let Some(manager) = ledger.manager.take() {
            ledger.retire(step.world.now, &manager, LedgerChange::Left);
            self.close(step, ledger, Some(&manager));
        }
    }

    /// The host asks whether `session` is still there to inherit the role.
    pub(super) fn on_asked_to_inherit(
        &mut self,
        step: &mut Step,
        session: SessionId,
        term: TermId,
    ) -> Result<(), Refusal> {
        if self.state.seats.member(&session).is_none() {
            return Err(Refusal::SeatLeft);
        }
        self.check_term(term).map_err(|_| Refusal::Stale)?;
        step.post(self.state.host, Payload::HeirReady { session, term });
        Ok(())
    }

    pub(super) fn on_heir_refused(&mut self, step: &mut Step, seat: SeatId, refusal: Refusal) {
        if self.volatile.asked_heir.as_ref() != Some(&seat) {
            return;
        }
        self.volatile.asked_heir = None;

        if matches!(refusal, Refusal::SeatLeft | Refusal::UnknownCollab | Refusal::CollabEnded) {
            let _ = self.unseat(step, &seat, LedgerChange::Lapsed);
        }
        self.volatile.passed_over.insert(seat);
    }

    /// The station of the member that was asked to inherit the role has confirmed that it can.
    pub(super) fn on_heir_confirmed(
        &mut self,
        step: &mut Step,
        seat: SeatId,
        term: TermId,
    ) -> Result<(), Refusal> {
        self.check_term(term)?;
        if self.volatile.asked_heir.as_ref() != Some(&seat) {
            return Err(Refusal::NotEntitled);
        }
        self.volatile.asked_heir = None;
        self.hand_over(step, &seat, Via::Auto);
        Ok(())
    }

    fn check_term(&self, term: TermId) -> Result<(), Refusal> {
        match self.position() {
            Some(position) if position.term == term => Ok(()),
            _ => Err(Refusal::ManagerChanged),
        }
    }

    pub(super) fn hand_over(&mut self, step: &mut Step, heir: &SeatId, via: Via) {
        let Some(mut ledger) = self.state.ledger.clone() else { return };
        if heir.station != step.world.me {
            self.turn_away_joiners(step, &mut ledger, "the manager has changed");
            self.send_board(step, heir.station);
        }
        let has_left = self.vacancy(step.world.me) == Some(Vacancy::Left);
        if has_left && let Some(manager) = ledger.manager.clone() {
            ledger.retire(step.world.now, &manager, LedgerChange::Left);
        }
        self.begin_term(step, ledger, heir, via);
    }

    /// Signs and publishes the next term.
    pub(super) fn begin_term(
        &mut self,
        step: &mut Step,
        mut ledger: Ledger,
        manager: &SeatId,
        via: Via,
    ) {
        let world = step.world;
        let Some(position) = self.position() else { return };
        let Some(member) = ledger.member(manager) else { return };
        let who = member.who.clone();

        let number = position.number.saturating_add(1);
        let version = position.version.saturating_add(1);
        let term = Term { number, previous: position.term, manager: manager.clone(), via, version };
        ledger.terms.push(world.signer.sign(self.state.id, &term));
        ledger.terms.drain(..ledger.terms.len().saturating_sub(MAX_TERMS));
        ledger.manager = Some(term.manager);
        ledger.manager_term = number;
        ledger.record(step.world.now, LedgerChange::ManagerChanged, &who);

        self.state.replica.window_until =
            if via == Via::Auto { Some(world.now + world.config.takeover_window) } else { None };
        self.publish(step, ledger);
    }

    pub(super) fn offer_role(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        id: OfferId,
        station: Option<&str>,
        member: Option<&str>,
    ) -> Result<RoleOffered, Failure> {
        let world = step.world;
        let ledger = self.as_acting_manager(step.world, session)?;
        let others =
            ledger.seated().filter(|member| !ledger.is_manager(&member.who.seat)).collect();
        let to = match select(world, others, station, member)?[..] {
            [member] if member.dormant => {
                return Err(Code::InvalidTargets
                    .because(format!("{} is dormant.", member.who.label()))
                    .hint("Choose a member whose session is open."));
            }
            [member] => member.who.seat.clone(),
            ref members => {
                return Err(Code::InvalidTargets
                    .because("Name one member, with targetSessionId.")
                    .hint(session::list(members)));
            }
        };

        let ttl = world.config.handover_ttl;
        step.post(
            to.station,
            Payload::Offer { offer: id, session: to.session.clone(), ttl_ms: millis(ttl) },
        );
        self.state.handover = Some(RoleOffer { id, to, expires: world.now + ttl });
        Ok(RoleOffered { offer: id, expires: world.now + ttl })
    }

    pub(super) fn on_offer(
        &mut self,
        step: &mut Step,
        id: OfferId,
        session: SessionId,
        ttl_ms: u64,
    ) -> Result<(), Refusal> {
        if self.state.seats.member(&session).is_none() {
            return Err(Refusal::SeatLeft);
        }
        let ttl = Duration::from_millis(ttl_ms).saturating_sub(step.age);
        if ttl.is_zero() {
            return Err(Refusal::Expired);
        }
        let call = ReadyCall::AcceptHandover { collab_id: self.state.id, offer_id: id };
        let text = format!("{} Ask your user whether to accept.", self.describe_offer());
        step.notify(&session, Urgency::Wake, Event::HandoverOffer.asking(text, call));
        self.state.replica.offered =
            Some(RoleOffer { id, to: step.world.seat(&session), expires: step.world.now + ttl });
        Ok(())
    }

    fn describe_offer(&self) -> String {
        format!(
            "{} offers this session the manager's role in {}.",
            self.manager_label(),
            self.state.name.quoted()
        )
    }

    pub(super) fn manager_label(&self) -> String {
        let manager = self.state.ledger.as_ref().and_then(Ledger::manager_member);
        manager.map_or("The manager".into(), |manager| manager.who.label())
    }

    pub(super) fn answer_offer(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        id: OfferId,
        accept: bool,
        reason: Option<Reason>,
    ) -> Result<OfferOutcome, Denial> {
        let world = step.world;
        let session = &caller.session;
        let ledger = self.as_member(session)?;
        let is_open = |offer: &RoleOffer| {
            (offer.id, &offer.to.session) == (id, session) && offer.expires > world.now
        };
        if !self.state.replica.offered.as_ref().is_some_and(is_open) {
            // Repeating an acceptance is harmless.
            let has_accepted = ledger.is_manager(&world.seat(session))
                || self.state.replica.aspirants.contains(session);
            if accept && has_accepted {
                return Ok(OfferOutcome::Asked);
            }
            let failure =
                Code::OfferNotFound.because("This session has no such offer: it may have expired.");
            return Err(failure.into());
        }

        if accept {
            caller.require(Consent::AcceptHandover(self.state.id, id), Ask::Always, || {
                format!(
                    "{} It would get the members' mail, and decide who joins.",
                    self.describe_offer()
                )
            })?;
            self.state.replica.aspirants.insert(session.clone());
        }
        self.state.replica.offered = None;
        step.post(self.state.host, Payload::OfferAnswer { offer: id, accept, reason });
        Ok(if accept { OfferOutcome::Asked } else { OfferOutcome::Declined })
    }

    pub(super) fn on_offer_answer(
        &mut self,
        step: &mut Step,
        from: StationId,
        id: OfferId,
        accept: bool,
        reason: Option<Reason>,
    ) -> Result<(), Refusal> {
        let offer = self.state.handover.as_ref().ok_or(Refusal::Expired)?;
        let is_open = offer.id == id && offer.to.station == from && offer.expires > step.world.now;
        if !is_open {
            return Err(Refusal::Expired);
        }

        let heir = offer.to.clone();
        if accept {
            self.hand_over(step, &heir, Via::Handover);
        } else {
            let reason = reason.map(|reason| format!(" ({})", reason.quoted())).unwrap_or_default();
            self.fail_handover(step, id, &format!("it was rejected{reason}"));
        }
        Ok(())
    }

    pub(super) fn fail_handover(&mut self, step: &mut Step, id: OfferId, why: &str) {
        if let Some(RoleOffer { to, .. }) = self.state.handover.take_if(|offer| offer.id == id) {
            let name = self.state.name.quoted();
            let to = to.session.code();
            let text = format!(
                "The handover of {name} to session {to} failed: {why}. This session stays its manager."
            );
            self.tell_manager(step, Urgency::Wake, Event::HandoverFailed.saying(text));
        }
    }

    /// Asks the host for the role, during the window that follows an automatic handover.
    pub(super) fn ask_in_window(&mut self, step: &mut Step, caller: &Caller) -> Result<(), Denial> {
        let world = step.world;
        let session = &caller.session;
        let ledger = self.as_member(session)?;
        let name = self.state.name.quoted();
        let manager = self.manager_label();
        if ledger.is_manager(&world.seat(session)) {
            return Err(Code::TakeoverRefused
                .because(format!("This session is the manager of {name} already."))
                .into());
        }

        let position = if self.is_window_open(world) { self.position() } else { None };
        let Some(position) = position else {
            let problem = format!(
                "{manager} manages {name}, which is not frozen, and no takeover window is open."
            );
            return Err(Code::TakeoverRefused
                .because(problem)
                .hint("Ask the manager for a ws_handover.")
                .into());
        };
        caller.require(Consent::TakeOver(self.state.id, position.number), Ask::Always, || {
            format!("Take the manager's role in {name} from {manager}, who has just inherited it? That session stays a member.")
        })?;
        self.state.replica.aspirants.insert(session.clone());
        step.post(
            self.state.host,
            Payload::TakeOver { session: session.clone(), term: position.term },
        );
        Ok(())
    }

    pub(super) fn is_window_open(&self, world: &World) -> bool {
        self.state.replica.window_until.is_some_and(|until| until > world.now)
    }

    /// A member asks for the role in the takeover window. The first request wins, because the term
    /// that it begins has no window.
    pub(super) fn on_take_over(
        &mut self,
        step: &mut Step,
        seat: SeatId,
        term: TermId,
    ) -> Result<(), Refusal> {
        let is_entitled = self
            .state
            .ledger
            .as_ref()
            .is_some_and(|ledger| ledger.seats(&seat) && !ledger.is_manager(&seat));
        if !is_entitled {
            return Err(Refusal::NotEntitled);
        }
        self.check_term(term)?;
        if !self.is_window_open(step.world) {
            return Err(Refusal::WindowClosed);
        }

        self.hand_over(step, &seat, Via::Window);
        Ok(())
    }

    /// The host has refused the request of the session `only`. With `None` it has refused an
    /// accepted offer, and every session here that waits for the role is told.
    pub(super) fn on_role_refused(
        &mut self,
        step: &mut Step,
        only: Option<&SessionId>,
        refusal: Refusal,
    ) {
        let text = format!(
            "This session did not become the manager of {}: it was refused ({refusal}).",
            self.state.name.quoted()
        );
        let aspirants = &mut self.state.replica.aspirants;
        for session in aspirants.extract_if(.., |session| only.is_none_or(|only| only == session)) {
            step.notify(&session, Urgency::Wake, Event::TakeoverRefused.saying(&text));
        }
    }
}

/// Chooses the next manager from `members`, which are in the order in which they joined.
///
/// A live member comes first. One whose session is closed will do if the manager has left for good.
/// A station that is still being dialled counts as live, and the caller waits for it.
fn earliest_reachable<'a>(
    world: &World,
    members: &[&'a Member],
    vacancy: Vacancy,
) -> Option<&'a SeatId> {
    let reachable =
        || members.iter().filter(|member| !world.is_unreachable(member.who.seat.station));
    let may_be_live = |member: &&&Member| {
        let seat = &member.who.seat;
        !member.dormant
            && (world.link(seat.station) == LinkState::Connecting
                || world.presence(seat) != Presence::Away)
    };
    let mut heir = reachable().find(may_be_live);
    if heir.is_none() && vacancy == Vacancy::Left {
        heir = reachable().next();
    }
    heir.map(|member| &member.who.seat)
}
