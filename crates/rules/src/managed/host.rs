//! What the manager's station does to the roster: invite, seat, remove, end, and publish the
//! ledger.

use std::collections::{BTreeMap, BTreeSet};

use waystation_protocol::{
    contact::Names,
    delivery::Urgency,
    error::{Code, Failure},
    ids::{InviteId, SeatId, SessionId, StationId},
    ledger::{CollabState, Ledger, LedgerChange, MAX_SEATS, Member, SeatState, SignedLedger},
    mail::Author,
    notice::Notice,
    peer::{Hint, Payload, Refusal},
    session,
    time::millis,
};

use super::{Managed, State};
use crate::{
    arguments::{Invitee, InvitesSent, NewCollab},
    membership::Seat,
    step::Step,
};

impl Managed {
    pub(super) fn create(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        new_collab: &NewCollab,
    ) -> Result<InvitesSent, Failure> {
        let who = match step.world.author(session) {
            Some(who) if self.state.ledger.is_none() => who,
            _ => return Err(Code::InternalError.because("The collab cannot be made.")),
        };

        let mut ledger = Ledger {
            version: 0,
            name: self.state.name.clone(),
            topic: self.state.topic.clone(),
            status: CollabState::Proposed,
            manager_term: 1,
            manager: Some(who.seat.clone()),
            members: vec![Member {
                who: who.clone(),
                state: SeatState::Member,
                join_seq: 1,
                invite: None,
                dormant: false,
            }],
            events: Vec::new(),
            seed: self.state.seed,
            terms: Vec::new(),
            contacts: Vec::new(),
            lasting: new_collab.lasting,
            forked: false,
            window_ms: 0,
        };
        ledger.record(step.world.now, LedgerChange::Created, &who);

        self.state.last_join_seq = 1;
        self.state.seats.0.insert(session.clone(), Seat::new(SeatState::Member, None, who.names()));
        self.publish(step, ledger);
        self.invite(step, session, &new_collab.invitees)
    }

    pub(crate) fn invite(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        invitees: &[Invitee],
    ) -> Result<InvitesSent, Failure> {
        let ledger = self.as_acting_manager(step.world, session)?;
        self.state.invitations.check(invitees, ledger.present().map(|member| &member.who))?;
        check_room(ledger)?;

        let is_invitee = |who: &&Author| {
            invitees.iter().any(|invitee| {
                (invitee.station, invitee.session)
                    == (who.seat.station, Some(who.seat.session.code()))
            })
        };
        if let Some(who) = self.state.requests.iter().map(|request| &request.who).find(is_invitee) {
            let problem =
                Code::InvalidTargets.because(format!("{} has asked to join.", who.label()));
            return Err(problem.hint("Answer it with ws_approve_join."));
        }

        let (Some(manager), Some(seed)) = (ledger.manager_member(), self.state.seed) else {
            return Err(Code::InternalError.because("The ledger is incomplete."));
        };
        let by = manager.who.clone();
        let topic = ledger.topic.clone();
        for invitee in invitees {
            self.state.guests.entry(invitee.station).or_default();
        }
        let title = State::title(self.state.id, &self.state.name, &topic);
        Ok(self.state.invitations.send(step, title, seed, &by, invitees))
    }

    pub(super) fn close_invitation(
        &mut self,
        step: &mut Step,
        invite: InviteId,
        refusal: Option<Refusal>,
    ) {
        if let Some((_, urgency, notice)) =
            self.state.invitations.fail(&self.state.name, invite, refusal)
        {
            self.tell_manager(step, urgency, notice);
        }
    }

    pub(super) fn tell_manager(&self, step: &mut Step, urgency: Urgency, notice: Notice) {
        if let Some(manager) = self.state.role_holder(step.world.me) {
            step.notify(manager, urgency, notice);
        }
    }

    pub(super) fn remove(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        wanted: &str,
    ) -> Result<(), Failure> {
        let members: Vec<_> = self.as_member(session)?.present().collect();
        let seat = session::pick(wanted, &members)?.who.seat.clone();
        if seat == step.world.seat(session) {
            return self.leave(step, session);
        }
        self.as_manager(step.world, session)?;
        let _ = self.unseat(step, &seat, LedgerChange::Removed);
        Ok(())
    }

    pub(super) fn on_accept(
        &mut self,
        step: &mut Step,
        seat: SeatId,
        invite: InviteId,
        names: Names,
    ) -> Result<(), Refusal> {
        self.check_seatable(&seat)?;
        self.state.invitations.take_answer(step, invite, seat.station, seat.session.code())?;
        self.admit(step, Author::new(seat, names), invite);
        Ok(())
    }

    pub(super) fn check_seatable(&self, seat: &SeatId) -> Result<(), Refusal> {
        let ledger = self.state.ledger.as_ref().ok_or(Refusal::NotEntitled)?;
        if ledger.is_manager(seat) {
            Err(Refusal::ManagerChanged)
        } else if firm_seats(ledger).filter(|member| member.who.seat != *seat).count() >= MAX_SEATS
        {
            Err(Refusal::CollabFull)
        } else {
            Ok(())
        }
    }

    /// If all seats are taken, the dormant one that joined first gives way to `newcomer`.
    fn make_room(&mut self, step: &mut Step, newcomer: &SeatId) {
        let Some(ledger) = &self.state.ledger else { return };
        let others = || ledger.present().filter(|member| member.who.seat != *newcomer);
        let yielding = others().filter(|member| gives_way(ledger, member));
        if others().count() >= MAX_SEATS
            && let Some(member) = yielding.min_by_key(|member| member.join_seq)
        {
            let _ = self.unseat(step, &member.who.seat.clone(), LedgerChange::Lapsed);
        }
    }

    /// The seat is `joining` until its station confirms it.
    pub(super) fn admit(&mut self, step: &mut Step, who: Author, invite: InviteId) {
        self.make_room(step, &who.seat);
        let Some(ledger) = &mut self.state.ledger else { return };
        self.state.last_join_seq = self.state.last_join_seq.saturating_add(1);
        self.state.guests.entry(who.seat.station).or_default();
        self.state.requests.retain(|request| request.who.seat != who.seat);
        ledger.members.retain(|member| member.who.seat != who.seat);
        step.post(who.seat.station, Payload::Admit { invite, session: who.seat.session.clone() });
        ledger.members.push(Member {
            who,
            state: SeatState::Joining,
            join_seq: self.state.last_join_seq,
            invite: Some(invite),
            dormant: false,
        });
    }

    pub(super) fn on_confirm(
        &mut self,
        step: &mut Step,
        seat: &SeatId,
        invite: InviteId,
    ) -> Result<(), Refusal> {
        let mut ledger = self.state.ledger.clone().ok_or(Refusal::NotEntitled)?;
        let is_joining = |member: &&mut Member| {
            member.who.seat == *seat
                && member.state == SeatState::Joining
                && member.invite == Some(invite)
        };
        let member = ledger.members.iter_mut().find(is_joining).ok_or(Refusal::InviteGone)?;

        member.state = SeatState::Member;
        let who = member.who.clone();
        ledger.status = CollabState::Active;
        ledger.record(step.world.now, LedgerChange::Joined, &who);
        step.trust(seat.station);

        // A station that returns may still have the board of an earlier manager.
        let is_newcomer =
            ledger.manager_term > 1 && !self.seated_stations().contains(&seat.station);
        self.publish(step, ledger);
        if is_newcomer {
            self.start_board(step, seat.station);
        }
        self.share_board(step);
        self.share_presence(step);
        Ok(())
    }

    pub(super) fn on_rename(
        &mut self,
        step: &mut Step,
        seat: &SeatId,
        names: Names,
        dormant: bool,
    ) -> Result<(), Refusal> {
        let mut ledger = self.state.ledger.clone().ok_or(Refusal::NotEntitled)?;
        let is_meant =
            |member: &&mut Member| member.who.seat == *seat && member.state != SeatState::Left;
        let member = ledger.members.iter_mut().find(is_meant).ok_or(Refusal::NotEntitled)?;
        member.who = Author::new(seat.clone(), names);
        member.dormant = dormant && ledger.lasting;
        self.publish(step, ledger);
        Ok(())
    }

    pub(super) fn unseat_station(&mut self, step: &mut Step, station: StationId) {
        let Some(ledger) = &self.state.ledger else { return };
        let seats: Vec<_> = ledger
            .seated()
            .map(|member| member.who.seat.clone())
            .filter(|seat| seat.station == station)
            .collect();
        for seat in seats {
            let _ = self.unseat(step, &seat, LedgerChange::Lapsed);
        }
    }

    /// Takes a seat out of the roster. The manager's stays in it until the role has passed on.
    pub(super) fn unseat(
        &mut self,
        step: &mut Step,
        seat: &SeatId,
        how: LedgerChange,
    ) -> Result<(), Refusal> {
        if self.has_ended() {
            return Err(Refusal::CollabEnded);
        }
        let mut ledger = self.state.ledger.clone().ok_or(Refusal::CollabEnded)?;
        let has_asked =
            self.state.requests.extract_if(.., |request| request.who.seat == *seat).count() > 0;

        let member = ledger.present().find(|member| member.who.seat == *seat);
        match member.map(|member| (member.state, member.invite)) {
            None if has_asked => return Ok(()),
            None => return Err(Refusal::NotEntitled),
            Some(_) if ledger.is_manager(seat) => return Ok(()),
            Some((SeatState::Joining, Some(invite))) => {
                ledger.members.retain(|member| member.who.seat != *seat);
                step.post(
                    seat.station,
                    Payload::Dismiss { invite, session: seat.session.clone(), reason: None },
                );
            }
            Some(_) => ledger.retire(step.world.now, seat, how),
        }

        self.publish(step, ledger);
        if let Some(offer) = &self.state.handover
            && offer.to == *seat
        {
            self.fail_handover(step, offer.id, "that member has left");
        }
        Ok(())
    }

    /// Withdraws all invitations and dismisses all who are joining, because this station stops
    /// being the host.
    pub(super) fn turn_away_joiners(&mut self, step: &mut Step, ledger: &mut Ledger, why: &str) {
        self.state.invitations.withdraw_all(step, None);
        let joining = ledger.members.extract_if(.., |member| member.state == SeatState::Joining);
        let joining = joining.filter_map(|member| Some((member.who.seat, member.invite?)));
        let asking = self.state.requests.drain(..).map(|request| (request.who.seat, request.id));
        for (SeatId { station, session }, invite) in joining.chain(asking) {
            step.post(station, Payload::Dismiss { invite, session, reason: why.parse().ok() });
        }
    }

    /// Ends the collab, in the name of `by` or else of its manager.
    pub(super) fn close(&mut self, step: &mut Step, mut ledger: Ledger, by: Option<&SeatId>) {
        self.turn_away_joiners(step, &mut ledger, "the collab has ended");
        self.state.handover = None;
        // The board goes out before the last ledger, because a station refuses entries once it has
        // ended.
        for station in ledger.seated_stations() {
            self.send_board(step, station);
        }

        let is_cut_short =
            ledger.status == CollabState::Proposed || (by.is_some() && ledger.manager.is_some());
        ledger.status = if is_cut_short { CollabState::Terminated } else { CollabState::Completed };
        if let Some(by) = by.or(ledger.manager.as_ref()).and_then(|seat| ledger.member(seat)) {
            ledger.record(step.world.now, LedgerChange::Ended, &by.who.clone());
        }
        self.publish(step, ledger);
    }

    /// Signs the next version of the ledger, and sends it to every station that had or has a seat.
    pub(super) fn publish(&mut self, step: &mut Step, mut ledger: Ledger) {
        let world = step.world;
        let mut stations = ledger.seated_stations();
        // This station's own contact is kept as another station saw it. The one that it could give
        // itself has only a loopback address.
        ledger.contacts.retain(|contact| contact.key.id() == world.me);
        let others = stations.iter().filter(|station| **station != world.me);
        ledger.contacts.extend(others.filter_map(|station| world.contact(*station)));

        ledger.version = ledger.version.saturating_add(1);
        ledger.seed = self.state.seed;
        ledger.window_ms =
            self.state.replica.window_until.map_or(0, |until| millis(until.since(world.now)));
        let signed_ledger = SignedLedger::new(&world.signer, self.state.id, &ledger);

        stations.extend(self.seated_stations());
        stations.remove(&world.me);
        for station in stations {
            step.post(station, Payload::Ledger(signed_ledger.clone()));
        }
        self.install(step, ledger, signed_ledger);
    }

    /// Migrates a ledger that release 0.1 stored. It has no signature, and lacks what the members
    /// need to change managers.
    pub(super) fn sign_if_unsigned(&mut self, step: &mut Step) {
        if self.state.replica.signed_ledger.is_none()
            && let Some(ledger) = &self.state.ledger
        {
            self.publish(step, ledger.clone());
        }
    }

    /// Signs a closing ledger that release 0.1 stored in the outbox, and sends it again. Nothing
    /// else would tell that station of the end, because an ended collab publishes no ledger.
    pub(super) fn resend_closing_ledger(
        &self,
        step: &mut Step,
        to: StationId,
        unsigned: &SignedLedger,
    ) {
        if let Some(mut ledger) = unsigned.read()
            && ledger.status.has_ended()
        {
            ledger.version = ledger.version.saturating_add(1);
            ledger.seed = self.state.seed;
            let signed_ledger = SignedLedger::new(&step.world.signer, self.state.id, &ledger);
            step.post(to, Payload::Ledger(signed_ledger));
        }
    }

    /// Tells the guests the presence of every seat, if that or the set of linked guests has
    /// changed.
    pub(super) fn share_presence(&mut self, step: &mut Step) {
        let seats =
            self.state.ledger.iter().flat_map(Ledger::seated).map(|member| &member.who.seat);
        let presence: BTreeMap<_, _> =
            seats.map(|seat| (seat.clone(), step.world.presence(seat))).collect();
        let stations = self.seated_stations();
        let volatile = &mut self.volatile;
        let reachable: BTreeSet<_> =
            stations.iter().copied().filter(|station| step.world.reaches(*station)).collect();

        // A single guest station is linked with every other seat's station, and needs no help.
        let has_several_guests = stations.len() > 2;
        let has_changed = presence != volatile.presence || reachable != volatile.told_presence;
        if !has_several_guests || !has_changed {
            return;
        }

        volatile.presence = presence;
        volatile.told_presence = reachable;
        for station in &volatile.told_presence {
            step.hint(*station, Hint::Presence(volatile.presence.clone().into_iter().collect()));
        }
    }
}

fn gives_way(ledger: &Ledger, member: &Member) -> bool {
    member.dormant && !ledger.is_manager(&member.who.seat)
}

/// The seats that a newcomer cannot have.
fn firm_seats(ledger: &Ledger) -> impl Iterator<Item = &Member> {
    ledger.present().filter(|member| !gives_way(ledger, member))
}

pub(super) fn check_room(ledger: &Ledger) -> Result<(), Failure> {
    if firm_seats(ledger).count() >= MAX_SEATS {
        return Err(Code::CollabFull.because(format!("All {MAX_SEATS} seats are taken.")));
    }
    Ok(())
}
