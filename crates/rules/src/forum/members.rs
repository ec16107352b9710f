//! Opening a forum, inviting to it, joining, leaving and ending it.

use waystation_protocol::{
    contact::Names,
    delivery::Urgency,
    error::{Code, Failure},
    ids::{EntryId, InviteId, SeatId, SessionId, StationId},
    ledger::SeatState,
    log::Act,
    mail::Author,
    notice::{Event, ReadyCall},
    peer::{Invite, Refusal},
    session::{self, Presence},
};

use super::{Forum, State, roster::Membership, state::Accepted, title};
use crate::{
    arguments::{InviteAnswer, InviteOutcome, Invitee, InvitesSent, NewCollab},
    log::CheckedEntry,
    membership::{Answered, InviterNotice, Seat, SessionChange, tell_of_loss},
    request::{Caller, Denial},
    step::Step,
    world::World,
};

/// Each post goes to every live seat and wakes it.
const MAX_LIVE_SEATS: usize = 16;
const MAX_SEATS: usize = 32;

pub(super) fn tell_inviter(step: &mut Step, (inviter, urgency, notice): InviterNotice) {
    inviter.into_iter().for_each(|inviter| step.notify(&inviter, urgency, notice.clone()));
}

impl Forum {
    /// The entry that seated a member here.
    pub(super) fn place_of(&self, world: &World, session: &SessionId) -> Option<EntryId> {
        let seat = world.seat(session);
        let invite = self.state.seats.member(session)?.invite;
        let mut places = self.state.roster.seated();
        places
            .find(|(_, place)| place.who.seat == seat && place.invite == invite)
            .map(|(id, _)| *id)
    }

    /// The place and the names of a member of a forum that goes on.
    pub(super) fn as_member(
        &self,
        world: &World,
        session: &SessionId,
    ) -> Result<(EntryId, Author), Failure> {
        self.check_member(session)?;
        let names = self.state.seats.get(session).map(|seat| seat.names.clone());
        let member = self
            .place_of(world, session)
            .zip(names.map(|names| Author::new(world.seat(session), names)));
        member.ok_or_else(|| Code::NotMember.because("The forum's log has no such seat."))
    }

    pub(super) fn open(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        new_collab: &NewCollab,
    ) -> Result<InvitesSent, Denial> {
        let who =
            step.world.author(&caller.session).filter(|_| self.state.roster.originator().is_none());
        let who = who.ok_or_else(|| Code::InternalError.because("The forum cannot be made."))?;
        let NewCollab { nonce, name, topic, lasting, invitees, .. } = new_collab.clone();
        self.state
            .seats
            .0
            .insert(caller.session.clone(), Seat::new(SeatState::Member, None, who.names()));
        self.write(
            step,
            None,
            Act::Open {
                nonce,
                name,
                topic,
                lasting,
                who: who.clone(),
                contact: step.world.own_contact(),
            },
            &[],
        );
        Ok(self.send_invitations(step, &who, &invitees))
    }

    pub(crate) fn invite(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        invitees: &[Invitee],
    ) -> Result<InvitesSent, Denial> {
        let world = step.world;
        let (_, who) = self.as_member(step.world, &caller.session)?;
        let members = self.members();
        self.state.invitations.check(invitees, members.iter().map(|place| &place.who))?;
        let live = members.iter().filter(|place| {
            !matches!(self.presence(world, place), Presence::Offline | Presence::Dormant)
        });
        if members.len() >= MAX_SEATS || live.count() >= MAX_LIVE_SEATS {
            let problem = format!(
                "A forum takes {MAX_LIVE_SEATS} live seats and {MAX_SEATS} in all, and this one has {}.",
                members.len()
            );
            return Err(Code::CollabFull.because(problem).into());
        }
        self.check_knockers(world, caller, invitees)?;
        Ok(self.send_invitations(step, &who, invitees))
    }

    fn send_invitations(
        &mut self,
        step: &mut Step,
        by: &Author,
        invitees: &[Invitee],
    ) -> InvitesSent {
        let State { seed, name, topic, invitations, acquaintances, .. } = &mut self.state;
        acquaintances.extend(invitees.iter().map(|invitee| invitee.station));
        invitations.send(step, title(self.id, name, topic), *seed, by, invitees)
    }

    pub(super) fn close_invitation(
        &mut self,
        step: &mut Step,
        invite: InviteId,
        refusal: Option<Refusal>,
    ) {
        if let Some(word) = self.state.invitations.fail(&self.state.name, invite, refusal) {
            tell_inviter(step, word);
        }
    }

    pub(super) fn on_invite(
        &mut self,
        step: &mut Step,
        from: StationId,
        invite: &Invite,
    ) -> Result<(), Refusal> {
        let State { name, topic, offers, seats, acquaintances, .. } = &mut self.state;
        let unasked = offers.receive(step, title(self.id, name, topic), seats, from, invite)?;
        acquaintances.insert(from);
        unasked.iter().for_each(|session| self.accept(step, session, invite.invite, from));
        Ok(())
    }

    pub(crate) fn answer(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        answer: InviteAnswer,
    ) -> Result<InviteOutcome, Denial> {
        let is_in = self.state.seats.holds(&caller.session) && !self.has_ended();
        let State { name, topic, offers, .. } = &mut self.state;
        match offers.answer(step, title(self.id, name, topic), is_in, caller, answer)? {
            Answered::Done(outcome) => Ok(outcome),
            Answered::Yes(invite, inviter) => {
                self.accept(step, &caller.session, invite, inviter);
                Ok(InviteOutcome::Accepted)
            }
        }
    }

    fn accept(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        invite: InviteId,
        inviter: StationId,
    ) {
        self.state.accepted.push(Accepted { session: session.clone(), invite, inviter });
        self.state.offers.accept(step, &mut self.state.seats, session, invite, inviter);
    }

    pub(super) fn fail_join(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        invite: InviteId,
        why: &str,
    ) {
        self.state
            .accepted
            .retain(|accepted| (&accepted.session, accepted.invite) != (session, invite));
        self.state.seats.fail_join(step, session, invite, &self.state.name, why);
    }

    /// A join that is under way passes, even if the forum has filled up since.
    pub(super) fn on_accept(
        &mut self,
        step: &mut Step,
        station: StationId,
        invite: InviteId,
        session: SessionId,
        names: Names,
    ) -> Result<(), Refusal> {
        let contact = step.world.contact(station).ok_or(Refusal::NotEntitled)?;
        let inviter = self.state.invitations.take_answer(step, invite, station, session.code())?;
        step.save();
        let place = inviter
            .and_then(|inviter| self.place_of(step.world, &inviter))
            .ok_or(Refusal::InviteGone)?;
        let who = Author::new(SeatId { station, session }, names);
        self.state.lapsed.remove(&station);
        step.trust(station);
        self.write(step, Some(place), Act::Seat { invite, who, contact }, &[]);
        Ok(())
    }

    /// An entry can confirm a seat that its session asked for, but never create one.
    pub(super) fn on_seated(&mut self, step: &mut Step, checked: &CheckedEntry) {
        let Act::Seat { invite, who, .. } = &checked.entry.act else { return };
        let name = self.state.name.quoted();
        let session = &who.seat.session;
        let inviter = checked.signed.signer();
        self.state.seats.tell_members(
            step,
            Urgency::Ride,
            &Event::MemberJoined.saying(format!("{} joined {name}.", who.label())),
        );
        self.state.lapsed.remove(&who.seat.station);
        let accepted = Accepted { session: session.clone(), invite: *invite, inviter };
        let was_awaited = who.seat.station == step.world.me
            && self.state.accepted.extract_if(.., |open| *open == accepted).count() > 0;
        if was_awaited && self.state.seats.is_joining(session, *invite) {
            self.state.seats.confirm(step, session, Urgency::Ride, &self.state.name);
            step.trust(inviter);
            if let posts @ 1.. = self.log.posts() {
                let text = format!("Posts in {name} from before this session joined: {posts}.");
                step.notify(
                    session,
                    Urgency::Wake,
                    Event::CatchUp.asking(text, ReadyCall::ViewLedger { collab_id: self.id }),
                );
            }
        }
        self.introduce_members(step);
    }

    pub(super) fn on_left(&self, step: &mut Step, checked: &CheckedEntry) {
        if let Some(place) = checked.entry.seat.and_then(|seat| self.state.roster.get(&seat)) {
            let text = format!("{} left {}.", place.who.label(), self.state.name.quoted());
            self.state.seats.tell_members(step, Urgency::Ride, &Event::MemberLeft.saying(text));
        }
    }

    pub(super) fn on_ended(&mut self, step: &mut Step, checked: &CheckedEntry) {
        let State { seats, offers, invitations, roster, name, .. } = &mut self.state;
        if let Some(by) = checked.entry.seat.and_then(|seat| roster.get(&seat)) {
            let notice = Event::Ended.saying(format!(
                "{} is over: its originator {} ended it.",
                name.quoted(),
                by.who.label()
            ));
            for session in
                seats.members().iter().filter(|session| step.world.seat(session) != by.who.seat)
            {
                step.notify(session, Urgency::Wake, notice.clone());
            }
        }
        seats.close(step, name);
        offers.drop_from(step, |_| true);
        invitations.withdraw_all(step, None);
    }

    pub(super) fn end(&mut self, step: &mut Step, session: &SessionId) -> Result<(), Failure> {
        let (place, who) = self.as_member(step.world, session)?;
        if self.state.roster.originator() != Some(&who.seat) {
            return Err(Code::OriginatorRequired
                .because("Only the session that opened a forum can end it."));
        }
        self.write(step, Some(place), Act::End, &[]);
        Ok(())
    }

    pub(super) fn leave(&mut self, step: &mut Step, session: &SessionId) -> Result<(), Failure> {
        if !self.state.seats.holds(session) || self.has_ended() {
            self.check_member(session)?;
        }
        self.vacate(step, session);
        Ok(())
    }

    pub(super) fn remove(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        wanted: &str,
    ) -> Result<(), Failure> {
        self.check_member(session)?;
        let members: Vec<_> = self.members().into_iter().map(|place| &place.who).collect();
        if session::pick(wanted, &members)?.seat != step.world.seat(session) {
            let problem = Code::ModeUnsupported.because("Nobody can remove a member of a forum.");
            return Err(problem.hint("Leave it or mute it. Its originator can end it."));
        }
        self.leave(step, session)
    }

    fn vacate(&mut self, step: &mut Step, session: &SessionId) {
        let place = self.place_of(step.world, session);
        let horizon = self.horizon();
        self.state.seats.vacate(session, Some(horizon));
        self.state.missed.remove(session);
        self.state.invitations.withdraw_all(step, Some(session));
        step.abandon(session);
        if place.is_some() {
            self.write(step, place, Act::Leave, &[]);
        }
    }

    pub(super) fn give_up_seat(&mut self, step: &mut Step, session: &SessionId) {
        self.vacate(step, session);
        tell_of_loss(step, session, &self.state.name, "it stayed closed for too long");
    }

    pub(super) fn follow_sessions(&mut self, step: &mut Step) {
        for (session, drift) in self.state.seats.follow_sessions(step, self.state.lasting) {
            if matches!(drift, SessionChange::Gone) {
                self.give_up_seat(step, &session);
            }
        }
    }

    /// Makes the log say of this station's seats what is true, once all of the log is here.
    pub(super) fn reconcile(&mut self, step: &mut Step) {
        let world = step.world;
        if self.has_ended() || self.log.awaited_page().is_some() {
            return;
        }
        let own =
            self.state.roster.seated().filter(|(_, place)| place.who.seat.station == world.me);
        let act = |(id, place): (&EntryId, &Membership)| {
            let session = &place.who.seat.session;
            match self
                .state
                .seats
                .member(session)
                .filter(|_| self.place_of(world, session) == Some(*id))
            {
                Some(seat)
                    if seat.names == place.who.names() && seat.is_dormant() == place.dormant =>
                {
                    None
                }
                Some(seat) => Some((
                    *id,
                    Act::Rename { names: seat.names.clone(), dormant: seat.is_dormant() },
                )),
                None => Some((*id, Act::Leave)),
            }
        };
        for (place, act) in own.filter_map(act).collect::<Vec<_>>() {
            self.write(step, Some(place), act, &[]);
        }
        for session in self.state.seats.members() {
            if self.place_of(world, &session).is_none() {
                self.vacate(step, &session);
                tell_of_loss(
                    step,
                    &session,
                    &self.state.name,
                    "it had left, and this station's data is from a backup",
                );
                step.save();
            }
        }
    }
}
