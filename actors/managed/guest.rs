//! What a station does for its own sessions: take invitations, join, follow the ledger, leave.

use std::{collections::BTreeSet, time::Duration};

use super::{
    Managed,
    state::{Offer, Seat},
};
use crate::{
    collab::{Answer, Caller, Denial, Outcome, Step},
    protocol::{
        consent::{Consent, Gate},
        error::{Code, Failure},
        ids::{InviteId, SessionId},
        ipc::Trust,
        ledger::{Change, Ledger, SeatState},
        mail::{Event, Notice, ReadyCall, Urgency},
        peer::{Invite, Names, Payload, Refusal},
    },
};

/// Unanswered invitations to one collab.
const MAX_OFFERS: usize = 64;

impl Managed {
    pub(super) fn on_invite(&mut self, step: &mut Step, invite: Invite) -> Result<(), Refusal> {
        let world = step.world;
        let ttl = Duration::from_millis(invite.ttl_ms).saturating_sub(step.age);
        let invited = world.sessions.iter().filter(|(id, session)| {
            invite.to.map_or(session.is_live(), |code| code == id.code()) && !self.state.holds(id)
        });
        let open: BTreeSet<_> = invited.map(|(id, _)| id.clone()).collect();
        if ttl.is_zero() || self.state.offers.iter().any(|offer| offer.id == invite.invite) {
            return Err(Refusal::InviteGone);
        } else if open.is_empty() {
            return Err(Refusal::NoSuchSession);
        } else if self.state.offers.len() >= MAX_OFFERS {
            return Err(Refusal::RateLimited);
        }
        let expires = world.now + ttl.min(world.config.invite_ttl);
        self.state.topic = invite.topic;
        self.state.keep_until = self.state.keep_until.max(expires);
        self.state.declined.retain(|session| !open.contains(session));
        let offer = Offer { id: invite.invite, from: invite.from, expires, open };
        self.state.offers.push(offer.clone());

        let is_trusted = world.trusts(self.state.home);
        // A stranger's words reach a push only as short, quoted names.
        let invitation = self.describe(step, &offer, is_trusted);
        for session in &offer.open {
            if is_trusted && invite.to.is_some() && !world.asks(session, Gate::Invite) {
                let text = format!("{invitation} It was accepted, because the invite gate is off.");
                step.notify(session, Urgency::Ride, Event::Invite.saying(text));
                self.accept(step, session, offer.id);
            } else {
                let text = format!("{invitation} Ask your user whether to accept.");
                let (collab_id, invite_id) = (self.id(), offer.id);
                let call = Some(ReadyCall::ApproveInvite { collab_id, invite_id, approve: true });
                step.notify(session, Urgency::Wake, Notice { call, ..Event::Invite.saying(text) });
            }
        }
        Ok(())
    }

    fn describe(&self, step: &Step, offer: &Offer, with_topic: bool) -> String {
        let (Names { station, session }, home) = (&offer.from, self.state.home);
        let standing = match () {
            () if home == step.world.me => "this station",
            () if step.world.trusts(home) => "trusted",
            () => "a stranger",
        };
        let topic = with_topic.then(|| format!(", about {}", self.state.topic.quoted()));
        format!(
            "{} on {} ({standing}, fingerprint {}) invites this session to the collab {}{}.",
            session.quoted(),
            station.quoted(),
            home.fingerprint(),
            self.state.name.quoted(),
            topic.unwrap_or_default(),
        )
    }

    pub(super) fn on_withdraw(&mut self, step: &mut Step, invite: InviteId) {
        let text = format!("The invitation to {} was withdrawn.", self.state.name.quoted());
        for offer in self.state.offers.extract_if(.., |offer| offer.id == invite) {
            for session in &offer.open {
                step.notify(session, Urgency::Ride, Event::InviteWithdrawn.saying(&text));
            }
        }
    }

    pub(super) fn answer(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        answer: Answer,
    ) -> Result<Outcome, Denial> {
        let (world, session) = (step.world, &caller.session);
        let is_meant = |offer: &&Offer| {
            offer.open.contains(session)
                && offer.expires > world.now
                && answer.invite.is_none_or(|invite| invite == offer.id)
        };
        let offer = match self.state.offers.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [offer] => offer,
            [] => return Ok(self.answer_again(session, answer.approve)?),
            ref several => {
                let ids: Vec<_> = several.iter().map(|offer| offer.id.to_string()).collect();
                let failure = Code::InvalidArgument.because("Several invitations are pending.");
                return Err(failure.hint(format!("Give an inviteId: {}.", ids.join(", "))).into());
            }
        };
        let invite = offer.id;
        if !answer.approve {
            let decline =
                Payload::Decline { invite, session: session.code(), reason: answer.reason };
            step.post(self.state.home, decline);
            self.state.declined.insert(session.clone());
            self.close_offers(step, session, Some(invite));
            return Ok(Outcome::Declined);
        }
        let (consent, is_trusted) =
            (Consent::AcceptInvite(self.id(), invite), world.trusts(self.state.home));
        if (world.asks(session, Gate::Invite) || !is_trusted) && caller.consent != Some(consent) {
            let mut summary = self.describe(step, offer, true);
            summary += " Its manager can then send this session messages.";
            if !is_trusted {
                summary += " Accepting makes that station trusted: compare the fingerprint with \
                            `waystation status` there.";
            }
            return Err(Denial::NeedsConsent { consent, summary, is_waivable: is_trusted });
        }
        self.accept(step, session, invite);
        Ok(Outcome::Accepted)
    }

    /// Repeating an answer is harmless.
    fn answer_again(&self, session: &SessionId, approve: bool) -> Result<Outcome, Failure> {
        match approve {
            true if self.state.holds(session) && !self.has_ended() => Ok(Outcome::Accepted),
            false if self.state.declined.contains(session) => Ok(Outcome::Declined),
            _ => Err(Code::InviteNotFound.because(format!(
                "This session has no such invitation to {}: it may have expired or been withdrawn.",
                self.state.name.quoted()
            ))),
        }
    }

    fn accept(&mut self, step: &mut Step, session: &SessionId, invite: InviteId) {
        let Some(names) = step.world.names(session) else { return };
        let horizon = self.state.seats.get(session).and_then(|seat| seat.horizon.clone());
        let accept = Payload::Accept { invite, session: session.clone(), names: names.clone() };
        let seat =
            Seat { state: SeatState::Joining, invite: Some(invite), horizon, muted: false, names };
        self.state.seats.insert(session.clone(), seat);
        step.post(self.state.home, accept);
        self.close_offers(step, session, None);
    }

    /// Marks one invitation, or all, as answered by `session`.
    fn close_offers(&mut self, step: &mut Step, session: &SessionId, only: Option<InviteId>) {
        self.state.offers.retain_mut(|offer| {
            if only.is_none_or(|invite| invite == offer.id) {
                offer.open.remove(session);
            }
            if offer.open.is_empty() {
                step.post(self.state.home, Payload::Answered { invite: offer.id });
            }
            !offer.open.is_empty()
        });
    }

    fn is_joining(&self, session: &SessionId, invite: InviteId) -> bool {
        let seat = self.state.seats.get(session);
        seat.is_some_and(|seat| seat.state == SeatState::Joining && seat.invite == Some(invite))
    }

    pub(super) fn on_admit(
        &mut self,
        step: &mut Step,
        invite: InviteId,
        session: SessionId,
    ) -> Result<(), Refusal> {
        if !self.is_joining(&session, invite) {
            return Err(Refusal::SeatLeft);
        }
        step.post(self.state.home, Payload::Confirm { invite, session });
        Ok(())
    }

    pub(super) fn fail_join(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        invite: InviteId,
        why: &str,
    ) {
        if self.is_joining(session, invite) {
            self.vacate(step, session);
            let name = self.state.name.quoted();
            let text = format!("Joining {name} failed: {why}. It takes a new invitation.");
            step.notify(session, Urgency::Wake, Event::JoinFailed.saying(text));
        }
    }

    pub(super) fn on_ledger(&mut self, step: &mut Step, ledger: Ledger) -> Result<(), Refusal> {
        let is_governed_there =
            ledger.manager.as_ref().is_none_or(|m| m.station == self.state.home);
        if self.state.seats.is_empty() || !is_governed_there {
            return Err(Refusal::NotEntitled);
        }
        let has_news = self.state.ledger.as_ref().is_none_or(|old| old.events != ledger.events);
        self.state.ledger = Some(ledger);
        self.follow_ledger(step, has_news);
        Ok(())
    }

    /// Brings this station's seats into line with a new ledger. A ledger can confirm a seat that
    /// its session asked for, but never create one.
    pub(super) fn follow_ledger(&mut self, step: &mut Step, has_news: bool) {
        let Some(ledger) = self.state.ledger.clone() else { return };
        let name = self.state.name.quoted();
        for (session, seat) in self.state.seats.clone() {
            let listed =
                ledger.member(&step.world.seat(&session)).filter(|m| m.invite == seat.invite);
            match (seat.state, listed.map(|member| member.state), seat.invite) {
                (SeatState::Joining, Some(SeatState::Member), _) => {
                    let seated = Seat { state: SeatState::Member, horizon: None, ..seat };
                    self.state.seats.insert(session.clone(), seated);
                    step.trust(self.state.home);
                    let text = format!("This session is now a member of {name}.");
                    step.notify(&session, Urgency::Ride, Event::Joined.saying(text));
                }
                (SeatState::Joining, _, Some(invite)) if ledger.status.has_ended() => {
                    self.fail_join(step, &session, invite, "it has ended");
                }
                (SeatState::Member, Some(SeatState::Member), _) if has_news => {
                    if let Some((urgency, notice)) = news(&ledger, &session, &name) {
                        step.notify(&session, urgency, notice);
                    }
                }
                (SeatState::Member, None | Some(SeatState::Left), _) => {
                    self.lose_seat(step, &session, "the manager's station removed it");
                }
                _ => {}
            }
        }
        if ledger.status.has_ended() {
            self.state.offers.clear();
            let muted = self.state.seats.iter().filter(|(_, seat)| seat.muted);
            muted.for_each(|(session, _)| step.unmute(session));
        }
    }

    pub(super) fn lose_seat(&mut self, step: &mut Step, session: &SessionId, why: &str) {
        self.vacate(step, session);
        let text =
            format!("This session no longer has a seat in {}: {why}.", self.state.name.quoted());
        step.notify(session, Urgency::Wake, Event::SeatLeft.saying(text));
    }

    fn vacate(&mut self, step: &mut Step, session: &SessionId) {
        let horizon = self.horizon();
        match self.state.seats.get_mut(session) {
            Some(seat) if seat.was_seated() => {
                (seat.state, seat.muted) = (SeatState::Left, false);
                seat.horizon = seat.horizon.take().or(horizon);
            }
            _ => _ = self.state.seats.remove(session),
        }
        step.abandon(session);
    }

    pub(super) fn leave(
        &mut self,
        step: &mut Step,
        session: &SessionId,
    ) -> Result<Outcome, Failure> {
        if !self.state.holds(session) || self.has_ended() {
            self.as_member(session)?;
        }
        self.vacate(step, session);
        step.post(self.state.home, Payload::Leave { session: session.clone() });
        Ok(Outcome::Done)
    }

    pub(super) fn mute(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        muted: bool,
    ) -> Result<Outcome, Failure> {
        self.as_member(session)?;
        self.state.seats.entry(session.clone()).and_modify(|seat| seat.muted = muted);
        if muted {
            step.mute(session)
        } else {
            step.unmute(session)
        }
        Ok(Outcome::Done)
    }

    /// Drops the invitations of a station that has been blocked.
    pub(super) fn follow_trust(&mut self, step: &mut Step) {
        let is_blocked = step
            .world
            .stations
            .get(&self.state.home)
            .is_some_and(|home| home.trust == Trust::Blocked);
        if is_blocked && !std::mem::take(&mut self.state.offers).is_empty() {
            step.save();
        }
    }

    /// Gives up the seats of sessions that have outstayed their grace, and passes new names on.
    pub(super) fn follow_sessions(&mut self, step: &mut Step) {
        let held = self.state.seats.iter_mut().filter(|(_, seat)| seat.state != SeatState::Left);
        let mut gone = Vec::new();
        for (session, seat) in held {
            match step.world.names(session) {
                Some(names) if names == seat.names => continue,
                Some(names) => {
                    seat.names = names.clone();
                    step.post(self.state.home, Payload::Rename { session: session.clone(), names });
                }
                None => gone.push(session.clone()),
            }
            step.save();
        }
        for session in gone {
            self.lose_seat(step, &session, "it stayed closed for too long");
            step.post(self.state.home, Payload::Leave { session });
        }
    }
}

/// What the ledger's last event means to a member, unless it was the member's own doing.
fn news(ledger: &Ledger, session: &SessionId, collab: &str) -> Option<(Urgency, Notice)> {
    let event = ledger.events.last().filter(|event| event.session_code != session.code())?;
    let who = format!("{} ({})", event.name.quoted(), event.session_code);
    let (urgency, event, text) = match event.event {
        Change::Joined => (Urgency::Ride, Event::MemberJoined, format!("{who} joined {collab}.")),
        Change::Left => (Urgency::Ride, Event::MemberLeft, format!("{who} left {collab}.")),
        Change::Removed | Change::Lapsed => {
            (Urgency::Ride, Event::MemberLeft, format!("{who} was removed from {collab}."))
        }
        Change::Ended => {
            let how = if ledger.manager.is_some() { "ended it" } else { "left" };
            (Urgency::Wake, Event::Ended, format!("{collab} is over: its manager {who} {how}."))
        }
        Change::Created | Change::TopicChanged | Change::Other => return None,
    };
    Some((urgency, event.saying(text)))
}
