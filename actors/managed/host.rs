//! What the manager's station does: invite, seat, remove, end, and publish the ledger.

use std::collections::BTreeSet;

use super::{
    MAX_SEATS, Managed,
    state::{Invitation, Seat, State},
};
use crate::{
    collab::{Invitee, Outcome, Step, Which},
    directory::LinkState,
    protocol::{
        error::{Code, Failure},
        ids::{InviteId, SeatId, SessionCode, SessionId, StationId},
        ledger::{Change, CollabState, Ledger, LedgerEvent, Member, SeatState},
        mail::{Author, Event, Notice, Urgency},
        peer::{Hint, Invite, Names, Payload, Refusal},
        session::{self, Candidate},
        text::Reason,
        time::millis,
    },
};

const MAX_INVITATIONS: usize = 128;
/// Past members and events that the ledger keeps, so that it fits in a frame and in a result.
const MAX_DEPARTED: usize = 32;
const MAX_EVENTS: usize = 50;

fn author(seat: SeatId, names: Names) -> Author {
    Author { seat, identity_name: names.station, name: names.session }
}

impl Managed {
    pub(super) fn create(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        invitees: &[Invitee],
    ) -> Result<Outcome, Failure> {
        let names = step.world.names(session).filter(|_| self.state.ledger.is_none());
        let names =
            names.ok_or_else(|| Code::InternalError.because("The collab cannot be made."))?;
        let who = author(step.world.seat(session), names.clone());
        self.state.last_join_seq = 1;
        self.state.ledger = Some(Ledger {
            version: 1,
            name: self.state.name.clone(),
            topic: self.state.topic.clone(),
            status: CollabState::Proposed,
            manager_term: 1,
            manager: Some(who.seat.clone()),
            events: vec![event(step, Change::Created, &who)],
            members: vec![Member { who, state: SeatState::Member, join_seq: 1, invite: None }],
        });
        let seat =
            Seat { state: SeatState::Member, invite: None, horizon: None, muted: false, names };
        self.state.seats.insert(session.clone(), seat);
        self.invite(step, session, invitees)
    }

    pub(super) fn invite(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        invitees: &[Invitee],
    ) -> Result<Outcome, Failure> {
        let ledger = self.as_manager(step.world, session)?;
        let is_invitee = |member: &&Member| {
            let seat = (member.who.seat.station, Some(member.code()));
            invitees.iter().any(|invitee| (invitee.station, invitee.session) == seat)
        };
        if let Some(member) = present(ledger).find(is_invitee) {
            let problem = format!("{} has a seat already.", member.who.label());
            return Err(Code::InvalidTargets.because(problem).hint("Leave that target out."));
        }
        if present(ledger).count() >= MAX_SEATS {
            return Err(Code::CollabFull.because(format!("All {MAX_SEATS} seats are taken.")));
        }
        if self.state.invitations.len() + invitees.len() > MAX_INVITATIONS {
            let problem = format!("At most {MAX_INVITATIONS} invitations can be open.");
            return Err(Code::LimitReached.because(problem).hint("Withdraw some first."));
        }
        let (topic, ttl) = (ledger.topic.clone(), step.world.config.invite_ttl);
        let expires = step.world.now + ttl;
        for &Invitee { invite, station, session: to } in invitees {
            let State { nonce, name, seats, .. } = &self.state;
            let (nonce, name, from) = (*nonce, name.clone(), seats[session].names.clone());
            let (topic, ttl_ms) = (topic.clone(), millis(ttl));
            step.post(
                station,
                Payload::Invite(Invite { invite, nonce, name, topic, from, to, ttl_ms }),
            );
            self.state.guests.entry(station).or_default();
            let answered = BTreeSet::new();
            self.state.invitations.push(Invitation {
                id: invite,
                station,
                session: to,
                expires,
                answered,
            });
        }
        Ok(Outcome::Invited {
            invites: invitees.iter().map(|invitee| invitee.invite).collect(),
            expires,
        })
    }

    pub(super) fn withdraw(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        which: Which,
    ) -> Result<Outcome, Failure> {
        self.as_manager(step.world, session)?;
        let is_meant = |invitation: &Invitation| match which {
            Which::Id(id) => invitation.id == id,
            Which::Target(station, session) => {
                invitation.station == station
                    && (session.is_none() || invitation.session == session)
            }
        };
        if !self.state.invitations.iter().any(is_meant) {
            return Err(Code::InviteNotFound.because("No such invitation is open."));
        }
        self.withdraw_where(step, is_meant);
        Ok(Outcome::Done)
    }

    fn withdraw_where(&mut self, step: &mut Step, is_meant: impl Fn(&Invitation) -> bool) {
        for invitation in self.state.invitations.extract_if(.., |invitation| is_meant(invitation)) {
            step.post(invitation.station, Payload::Withdraw { invite: invitation.id });
        }
    }

    pub(super) fn remove(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        wanted: &str,
    ) -> Result<Outcome, Failure> {
        let members: Vec<_> = present(self.as_member(session)?).collect();
        let seat = session::pick(wanted, &members)?.who.seat.clone();
        if seat == step.world.seat(session) {
            return self.leave(step, session);
        }
        self.as_manager(step.world, session)?;
        let _ = self.unseat(step, &seat, Change::Removed);
        Ok(Outcome::Done)
    }

    /// Notes the one answer that `session` of `station` may give to an invitation.
    fn take_answer(
        &mut self,
        step: &Step,
        invite: InviteId,
        station: StationId,
        session: SessionCode,
    ) -> Result<(), Refusal> {
        let invitations = &mut self.state.invitations;
        let invitation = invitations.iter_mut().find(|invitation| {
            (invitation.id, invitation.station) == (invite, station)
                && invitation.session.is_none_or(|named| named == session)
                && invitation.expires > step.world.now
                && invitation.answered.len() < 2 * MAX_SEATS
        });
        if !invitation.is_some_and(|invitation| invitation.answered.insert(session)) {
            return Err(Refusal::InviteGone);
        }
        invitations.retain(|invitation| invitation.id != invite || invitation.session.is_none());
        Ok(())
    }

    pub(super) fn on_accept(
        &mut self,
        step: &mut Step,
        seat: SeatId,
        invite: InviteId,
        names: Names,
    ) -> Result<(), Refusal> {
        let ledger = self.state.ledger.as_ref().ok_or(Refusal::NotEntitled)?;
        if present(ledger).filter(|member| member.who.seat != seat).count() >= MAX_SEATS {
            return Err(Refusal::CollabFull);
        }
        self.take_answer(step, invite, seat.station, seat.session.code())?;
        let ledger = self.state.ledger.as_mut().ok_or(Refusal::NotEntitled)?;
        self.state.last_join_seq += 1;
        ledger.members.retain(|member| member.who.seat != seat);
        step.post(seat.station, Payload::Admit { invite, session: seat.session.clone() });
        let (who, join_seq) = (author(seat, names), self.state.last_join_seq);
        ledger.members.push(Member {
            who,
            state: SeatState::Joining,
            join_seq,
            invite: Some(invite),
        });
        Ok(())
    }

    pub(super) fn on_confirm(
        &mut self,
        step: &mut Step,
        seat: &SeatId,
        invite: InviteId,
    ) -> Result<(), Refusal> {
        let ledger = self.state.ledger.as_mut().ok_or(Refusal::NotEntitled)?;
        let is_joining = |member: &&mut Member| {
            member.who.seat == *seat
                && member.state == SeatState::Joining
                && member.invite == Some(invite)
        };
        let member = ledger.members.iter_mut().find(is_joining).ok_or(Refusal::InviteGone)?;
        member.state = SeatState::Member;
        let who = member.who.clone();
        ledger.status = CollabState::Active;
        step.trust(seat.station);
        self.publish(step, Some((Change::Joined, &who)));
        self.share_board(step);
        self.share_presence(step);
        Ok(())
    }

    pub(super) fn on_decline(
        &mut self,
        step: &mut Step,
        station: StationId,
        invite: InviteId,
        session: SessionCode,
        reason: Option<Reason>,
    ) -> Result<(), Refusal> {
        self.take_answer(step, invite, station, session)?;
        let reason = reason.filter(|_| step.world.trusts(station));
        let reason = reason.map(|reason| format!(": {}", reason.quoted())).unwrap_or_default();
        let (name, station) = (self.state.name.quoted(), station.fingerprint());
        let text =
            format!("Session {session} on station {station} declined to join {name}{reason}.");
        self.tell_manager(step, Urgency::Wake, Event::InviteDeclined.saying(text));
        Ok(())
    }

    pub(super) fn on_answered(&mut self, station: StationId, invite: InviteId) {
        self.state.invitations.retain(|open| (open.id, open.station) != (invite, station));
    }

    pub(super) fn on_invite_bounced(
        &mut self,
        step: &mut Step,
        invite: InviteId,
        refusal: Refusal,
    ) {
        self.close_invitation(step, invite, Urgency::Wake, &format!("failed ({refusal})"));
    }

    pub(super) fn on_invitation_expired(&mut self, step: &mut Step, invite: InviteId) {
        self.close_invitation(step, invite, Urgency::Ride, "expired unanswered");
    }

    fn close_invitation(&mut self, step: &mut Step, invite: InviteId, urgency: Urgency, how: &str) {
        let closed = self.state.invitations.extract_if(.., |open| open.id == invite).next();
        if let Some(closed) = closed.filter(|closed| closed.answered.is_empty()) {
            let (name, station) = (self.state.name.quoted(), closed.station.fingerprint());
            let text = format!("The invitation of station {station} to {name} {how}.");
            self.tell_manager(step, urgency, Event::InviteFailed.saying(text));
        }
    }

    fn tell_manager(&self, step: &mut Step, urgency: Urgency, notice: Notice) {
        if let Some(manager) = self.state.ledger.as_ref().and_then(|ledger| ledger.manager.as_ref())
        {
            step.notify(&manager.session, urgency, notice);
        }
    }

    pub(super) fn on_rename(
        &mut self,
        step: &mut Step,
        seat: &SeatId,
        names: Names,
    ) -> Result<(), Refusal> {
        let mut members = self.state.ledger.iter_mut().flat_map(|ledger| &mut ledger.members);
        let member =
            members.find(|member| member.who.seat == *seat && member.state != SeatState::Left);
        member.ok_or(Refusal::NotEntitled)?.who = author(seat.clone(), names);
        self.publish(step, None);
        Ok(())
    }

    pub(super) fn on_absence(&mut self, step: &mut Step, station: StationId) {
        let seated = self.state.ledger.iter().flat_map(Ledger::seated).map(|m| m.who.seat.clone());
        for seat in seated.filter(|seat| seat.station == station).collect::<Vec<_>>() {
            let _ = self.unseat(step, &seat, Change::Lapsed);
        }
    }

    /// Takes a seat out of the roster. Without handover, the manager's leaving ends the collab.
    pub(super) fn unseat(
        &mut self,
        step: &mut Step,
        seat: &SeatId,
        how: Change,
    ) -> Result<(), Refusal> {
        let ledger = self.state.ledger.as_mut().filter(|ledger| !ledger.status.has_ended());
        let ledger = ledger.ok_or(Refusal::CollabEnded)?;
        let at =
            ledger.members.iter().position(|m| m.who.seat == *seat && m.state != SeatState::Left);
        let mut member = ledger.members.remove(at.ok_or(Refusal::NotEntitled)?);
        if let (SeatState::Joining, Some(invite)) = (member.state, member.invite) {
            step.post(seat.station, Payload::Dismiss { invite, session: seat.session.clone() });
            // The members' copies may list it, as joining or as a past member.
            self.publish(step, None);
            return Ok(());
        }
        let who = member.who.clone();
        member.state = SeatState::Left;
        ledger.members.push(member);
        let departed = |member: &Member| member.state == SeatState::Left;
        if ledger.members.iter().filter(|member| departed(member)).count() > MAX_DEPARTED {
            ledger.members.extract_if(.., |member| departed(member)).next();
        }
        if ledger.is_manager(seat) {
            ledger.manager = None;
            self.close(step, &who);
        } else {
            self.publish(step, Some((how, &who)));
        }
        Ok(())
    }

    pub(super) fn end(&mut self, step: &mut Step) {
        let ledger = self.state.ledger.as_ref();
        if let Some(manager) = ledger.and_then(|ledger| ledger.member(ledger.manager.as_ref()?)) {
            self.close(step, &manager.who.clone());
        }
    }

    fn close(&mut self, step: &mut Step, by: &Author) {
        self.withdraw_where(step, |_| true);
        for station in self.seated_stations() {
            self.send_board(step, station);
        }
        let Some(ledger) = &mut self.state.ledger else { return };
        for member in ledger.members.extract_if(.., |member| member.state == SeatState::Joining) {
            let SeatId { station, session } = member.who.seat;
            member.invite.into_iter().for_each(|invite| {
                step.post(station, Payload::Dismiss { invite, session: session.clone() });
            });
        }
        ledger.status = match ledger.status {
            CollabState::Proposed => CollabState::Terminated,
            _ => CollabState::Completed,
        };
        self.publish(step, Some((Change::Ended, by)));
    }

    /// Sends a new version of the ledger to every member's station, and to that of a member whom
    /// the change concerns.
    pub(super) fn publish(&mut self, step: &mut Step, change: Option<(Change, &Author)>) {
        let mut stations = self.seated_stations();
        let Some(ledger) = &mut self.state.ledger else { return };
        ledger.version += 1;
        if let Some((change, who)) = change {
            stations.insert(who.seat.station);
            ledger.events.push(event(step, change, who));
            ledger.events.drain(..ledger.events.len().saturating_sub(MAX_EVENTS));
        }
        stations.remove(&step.world.me);
        for station in stations {
            step.post(station, Payload::Ledger { ledger: ledger.clone() });
        }
        step.save();
        self.follow_ledger(step, change.is_some());
    }

    pub(super) fn seated_stations(&self) -> BTreeSet<StationId> {
        self.state.ledger.iter().flat_map(Ledger::seated).map(|m| m.who.seat.station).collect()
    }

    /// Entries wait on the board, not in the outbox, until a station can be reached.
    pub(super) fn share_board(&mut self, step: &mut Step) {
        for station in self.seated_stations() {
            if step.world.link(station) == LinkState::Up {
                self.send_board(step, station);
            }
        }
    }

    fn send_board(&mut self, step: &mut Step, station: StationId) {
        let Some(sent) = self.state.guests.get_mut(&station).filter(|_| station != step.world.me)
        else {
            return;
        };
        for entry in self.board.range(self.board.partition_point(|entry| entry.seq <= *sent)..) {
            step.post(station, Payload::Board { entry: entry.clone() });
            step.save();
            *sent = entry.seq;
        }
    }

    pub(super) fn share_presence(&mut self, step: &mut Step) {
        let seats =
            self.state.ledger.iter().flat_map(Ledger::seated).map(|member| &member.who.seat);
        let presence = seats.map(|seat| (seat.clone(), step.world.presence(seat))).collect();
        let mut reachable = self.seated_stations();
        reachable.retain(|id| *id != step.world.me && step.world.link(*id) == LinkState::Up);
        // With one guest station, it knows every seat first hand.
        if self.seated_stations().len() > 2
            && (&presence, &reachable) != (&self.presence, &self.told_presence)
        {
            (self.presence, self.told_presence) = (presence, reachable);
            for station in &self.told_presence {
                step.hint(*station, Hint::Presence(self.presence.clone().into_iter().collect()));
            }
        }
    }
}

/// Members, and those who are joining.
fn present(ledger: &Ledger) -> impl Iterator<Item = &Member> {
    ledger.members.iter().filter(|member| member.state != SeatState::Left)
}

fn event(step: &Step, event: Change, who: &Author) -> LedgerEvent {
    LedgerEvent {
        ts: step.world.now,
        event,
        session_code: who.seat.session.code(),
        name: who.name.clone(),
    }
}
