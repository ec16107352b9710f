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

/// No more invitations are sent at this many live seats, because each post wakes every one of them.
const MAX_LIVE_SEATS: usize = 16;
/// The same limit, counting the seats that are offline too. Past it, dormant seats give way.
const MAX_SEATS: usize = 32;
const _: () = assert!(MAX_LIVE_SEATS <= MAX_SEATS);
// Each member's station may leave a head, and one entry should be able to name them all.
const _: () = assert!(MAX_SEATS <= crate::log_index::MAX_PARENTS);

pub(super) fn tell_inviter(step: &mut Step, (inviter, urgency, notice): InviterNotice) {
    if let Some(inviter) = inviter {
        step.notify(&inviter, urgency, notice);
    }
}

impl Forum {
    /// The entry that seated a member here.
    pub(super) fn seating_entry(&self, world: &World, session: &SessionId) -> Option<EntryId> {
        let seat = world.seat(session);
        let invite = self.state.seats.member(session)?.invite;
        let mut memberships = self.state.roster.seated();
        memberships
            .find(|(_, membership)| membership.who.seat == seat && membership.invite == invite)
            .map(|(id, _)| *id)
    }

    /// The entry that seated `session`, and its names. Fails unless it is a member of a forum that
    /// has not ended.
    pub(super) fn as_member(
        &self,
        world: &World,
        session: &SessionId,
    ) -> Result<(EntryId, Author), Failure> {
        self.check_member(session)?;
        let (Some(seating), Some(seat)) =
            (self.seating_entry(world, session), self.state.seats.get(session))
        else {
            return Err(Code::NotMember.because("The forum's log has no such seat."));
        };
        Ok((seating, Author::new(world.seat(session), seat.names.clone())))
    }

    pub(super) fn open(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        new_collab: &NewCollab,
    ) -> Result<InvitesSent, Denial> {
        let who = match step.world.author(&caller.session) {
            Some(who) if self.state.roster.originator().is_none() => who,
            _ => return Err(Code::InternalError.because("The forum cannot be made.").into()),
        };

        let NewCollab { nonce, name, topic, lasting, invitees, .. } = new_collab.clone();
        let seat = Seat::new(SeatState::Member, None, who.names());
        self.state.seats.0.insert(caller.session.clone(), seat);
        let contact = step.world.own_contact();
        let open = Act::Open { nonce, name, topic, lasting, who: who.clone(), contact };
        self.write(step, None, open, &[]);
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
        self.state.invitations.check(invitees, members.iter().map(|membership| &membership.who))?;

        let live = members.iter().filter(|membership| {
            !matches!(self.presence(world, membership), Presence::Offline | Presence::Dormant)
        });
        // A dormant seat gives way only while its station runs, so their number needs a bound too.
        let awake = members.iter().filter(|membership| !membership.dormant).count();
        if awake >= MAX_SEATS || members.len() >= 2 * MAX_SEATS || live.count() >= MAX_LIVE_SEATS {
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
        if let Some(notice) = self.state.invitations.fail(&self.state.name, invite, refusal) {
            tell_inviter(step, notice);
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

    /// Seats a session that has accepted its invitation, even if the forum has filled up since.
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
        let seating = inviter
            .and_then(|inviter| self.seating_entry(step.world, &inviter))
            .ok_or(Refusal::InviteGone)?;

        let who = Author::new(SeatId { station, session }, names);
        self.state.lapsed.remove(&station);
        step.trust(station);
        self.write(step, Some(seating), Act::Seat { invite, who, contact }, &[]);
        Ok(())
    }

    /// An entry can confirm a seat that its session asked for, but never create one.
    pub(super) fn on_seated(&mut self, step: &mut Step, checked: &CheckedEntry) {
        let Act::Seat { invite, who, .. } = &checked.entry.act else { return };
        let name = self.state.name.quoted();
        let session = &who.seat.session;
        let inviter = checked.signed.signer();
        let joined = Event::MemberJoined.saying(format!("{} joined {name}.", who.label()));
        let invited_by = checked.entry.seat.and_then(|seat| self.state.roster.get(&seat));
        for member in self.state.seats.members() {
            let is_inviter = invited_by.is_some_and(|by| by.who.seat == step.world.seat(&member));
            let is_muted = self.state.seats.get(&member).is_some_and(|seat| seat.muted);
            let urgency = if is_inviter && !is_muted { Urgency::Wake } else { Urgency::Ride };
            step.notify(&member, urgency, joined.clone());
        }
        self.state.lapsed.remove(&who.seat.station);

        let accepted = Accepted { session: session.clone(), invite: *invite, inviter };
        let was_awaited = who.seat.station == step.world.me
            && self.state.accepted.extract_if(.., |open| *open == accepted).count() > 0;
        if was_awaited && self.state.seats.is_joining(session, *invite) {
            self.state.seats.confirm(step, session, Urgency::Ride, &self.state.name);
            step.trust(inviter);
            let posts = self.log.posts();
            if posts > 0 {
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
        if let Some(membership) = checked.entry.seat.and_then(|seat| self.state.roster.get(&seat)) {
            let text = format!("{} left {}.", membership.who.label(), self.state.name.quoted());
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
        let (seating, who) = self.as_member(step.world, session)?;
        if self.state.roster.originator() != Some(&who.seat) {
            return Err(Code::OriginatorRequired
                .because("Only the session that opened a forum can end it."));
        }
        self.write(step, Some(seating), Act::End, &[]);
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
        let members: Vec<_> =
            self.members().into_iter().map(|membership| &membership.who).collect();
        if session::pick(wanted, &members)?.seat != step.world.seat(session) {
            let problem = Code::ModeUnsupported.because("Nobody can remove a member of a forum.");
            return Err(problem.hint("Leave it or mute it. Its originator can end it."));
        }
        self.leave(step, session)
    }

    fn vacate(&mut self, step: &mut Step, session: &SessionId) {
        let seating = self.seating_entry(step.world, session);
        let horizon = self.horizon();
        self.state.seats.vacate(session, Some(horizon));
        self.state.missed.remove(session);
        self.state.invitations.withdraw_all(step, Some(session));
        step.abandon(session);
        if seating.is_some() {
            self.write(step, seating, Act::Leave, &[]);
        }
    }

    pub(super) fn give_up_seat(&mut self, step: &mut Step, session: &SessionId) {
        self.vacate(step, session);
        tell_of_loss(step, session, &self.state.name, "it stayed closed for too long");
    }

    pub(super) fn follow_sessions(&mut self, step: &mut Step) {
        if self.state.seats.forget_past(step.world) {
            step.save();
        }
        for (session, change) in self.state.seats.follow_sessions(step, self.state.lasting) {
            if matches!(change, SessionChange::Gone) {
                self.give_up_seat(step, &session);
            }
        }
    }

    /// Writes the entries that make the log agree with this station's own seats. It waits until no
    /// fetch is under way, because an incomplete log could make a seat look lost.
    pub(super) fn reconcile(&mut self, step: &mut Step) {
        let world = step.world;
        if self.has_ended() || self.log.awaited_page().is_some() {
            return;
        }

        let own = self
            .state
            .roster
            .seated()
            .filter(|(_, membership)| membership.who.seat.station == world.me);
        let corrections: Vec<_> = own
            .filter_map(|(id, membership)| Some((*id, self.correction(world, *id, membership)?)))
            .collect();
        for (id, act) in corrections {
            self.write(step, Some(id), act, &[]);
        }

        self.give_way(step);

        for session in self.state.seats.members() {
            if self.seating_entry(world, &session).is_none() {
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

    /// Gives up this station's dormant seats that a full forum has no room for. Nobody can remove
    /// another's seat, so every station picks the same ones, those that joined first, and acts on its own.
    fn give_way(&mut self, step: &mut Step) {
        let excess = self.state.roster.seated().count().saturating_sub(MAX_SEATS);
        if excess == 0 {
            return;
        }
        let mut dormant: Vec<_> = self.state.roster.seated().filter(|(_, it)| it.dormant).collect();
        dormant.sort_by_key(|(id, membership)| (membership.depth, **id));
        let seats: Vec<_> =
            dormant.iter().take(excess).map(|(_, it)| it.who.seat.clone()).collect();
        for SeatId { session, .. } in seats.iter().filter(|seat| seat.station == step.world.me) {
            self.vacate(step, session);
            tell_of_loss(step, session, &self.state.name, "it was closed while the forum was full");
            step.save();
        }
    }

    /// What must be written about a local seat that the entry `id` made, if the log is out of date.
    fn correction(&self, world: &World, id: EntryId, membership: &Membership) -> Option<Act> {
        let session = &membership.who.seat.session;
        if self.seating_entry(world, session) != Some(id) {
            return Some(Act::Leave);
        }
        let seat = self.state.seats.member(session)?;
        if seat.names == membership.who.names() && seat.is_dormant() == membership.dormant {
            return None;
        }
        Some(Act::Rename { names: seat.names.clone(), dormant: seat.is_dormant() })
    }
}
