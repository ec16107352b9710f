//! The rules of a managed collab.
//!
//! The manager's station is the *host*: it alone writes the ledger. Every station with a seat or an
//! invitation, the host too, is a *guest*. They talk only by posting payloads to each other, so a
//! seat takes the same path whether or not it is on the manager's station.

mod asks;
mod board;
mod chain;
mod early_mail;
mod forks;
mod freeze;
mod guest;
mod handover;
mod host;
mod joining;
mod mail;
mod positions;
mod replica;
mod requests;
mod routing;
mod sharing;
mod state;
#[cfg(test)]
mod tests;
mod timers;
mod view;
mod viewer;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

pub use mail::Sent;
pub use requests::{
    AnswerJoin, AnswerOffer, Create, FinishTakeover, Join, JoinOutcome, OfferOutcome, OfferRole,
    RoleOffered, TakeOver, TakeOverOutcome, Terminate,
};
pub use state::State;
pub use timers::Timer;
pub use view::LedgerView;
use waystation_protocol::{
    delivery::Urgency,
    error::{Code, Failure},
    ids::{CollabId, SeatId, SessionId, StationId, TermId},
    ledger::{BoardEntry, CollabSeed, Ledger, LedgerChange, MAX_SEATS},
    mail::Letter,
    notice::Event,
    peer::{Hint, Payload, Refusal},
    query::{PeerQuery, Response},
    session::Presence,
    term::LedgerPosition,
    text::{Line, Name, Topic},
    time::Timestamp,
};

use crate::{
    arguments::SeatCommand,
    asks::OpenAsk,
    log::Log,
    membership::{InvitingMode, Title},
    mode::{Mode, Rows},
    step::Step,
    summary::Summary,
    view::CollabView,
    world::World,
};

pub struct Managed {
    state: State,
    /// Stored entry by entry, apart from the state.
    board: VecDeque<BoardEntry>,
    log: Log,
    volatile: Volatile,
}

/// The state that is not stored, and is worked out again after a restart.
#[derive(Default)]
struct Volatile {
    /// What the host last told its guests, or a guest last heard.
    presence: BTreeMap<SeatId, Presence>,
    /// The stations that could be reached when the host last told them.
    told_presence: BTreeSet<StationId>,
    /// The linked stations that have been told which ledger this one holds.
    told_position: BTreeSet<StationId>,
    /// The member that the host has asked to inherit the role.
    asked_heir: Option<SeatId>,
    /// Members that were asked to inherit the role, and whose stations refused.
    passed_over: BTreeSet<SeatId>,
    /// Forced terms that this station cannot accept yet.
    contests: BTreeMap<TermId, forks::Contest>,
    /// The station whose takeover this one has voted for, and the uptime until which it votes for
    /// no other.
    promise: Option<(StationId, Duration)>,
}

impl Managed {
    /// A collab with nobody in it yet.
    pub fn new(seed: CollabSeed, name: Name, topic: Topic) -> Self {
        Self::load(
            State { seed: Some(seed), ..State::new(seed.id(), seed.origin, name, topic) },
            Rows::default(),
        )
    }

    /// A collab that a session here is about to ask to join.
    pub(crate) fn heard_of(id: CollabId, host: StationId, name: Name) -> Self {
        let topic = Line::fitted(name.as_str());
        Self::load(State::new(id, host, name, topic), Rows::default())
    }

    pub(crate) fn load(state: State, Rows { board, log, .. }: Rows) -> Self {
        Self {
            log: Log::new(state.id, log),
            state,
            board: board.into(),
            volatile: Volatile::default(),
        }
    }

    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    /// Runs `work`. Unless it fails, the state is saved and all that follows from it is done.
    pub(crate) fn change<T, E>(
        &mut self,
        step: &mut Step,
        work: impl FnOnce(&mut Self, &mut Step) -> Result<T, E>,
    ) -> Result<T, E> {
        let reply = work(self, step)?;
        step.save();
        self.settle(step);
        Ok(reply)
    }

    fn is_host(&self, world: &World) -> bool {
        self.state.host == world.me && self.state.ledger.is_some()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.state.has_ended()
    }

    fn position(&self) -> Option<LedgerPosition> {
        Some(chain::position(self.state.id, self.state.ledger.as_ref()?))
    }

    fn seated_stations(&self) -> BTreeSet<StationId> {
        self.state.ledger.as_ref().map(Ledger::seated_stations).unwrap_or_default()
    }

    /// The ledger, if `session` is a member and the collab has not ended.
    fn as_member(&self, session: &SessionId) -> Result<&Ledger, Failure> {
        self.state.seats.check_member(session, &self.state.name, self.has_ended())?;
        self.state
            .ledger
            .as_ref()
            .ok_or_else(|| Code::InternalError.because("The ledger is missing."))
    }

    fn as_manager(&self, world: &World, session: &SessionId) -> Result<&Ledger, Failure> {
        let ledger = self.as_member(session)?;
        if !ledger.is_manager(&world.seat(session)) {
            return Err(Code::ManagerRequired.because("Only the manager can do that."));
        }
        Ok(ledger)
    }

    /// Like `as_manager`, but it also fails while the collab is frozen.
    pub(crate) fn as_acting_manager(
        &self,
        world: &World,
        session: &SessionId,
    ) -> Result<&Ledger, Failure> {
        self.as_member(session)?;
        self.check_thawed()?;
        self.as_manager(world, session)
    }

    /// Does what follows from the state and the world. It runs after every change to either.
    fn settle(&mut self, step: &mut Step) {
        if !self.has_ended() {
            self.follow_manager(step);
            self.tell_position(step);
            self.follow_log(step);
        }
        self.send_early_mail(step);
    }
}

impl State {
    fn title<'a>(id: CollabId, name: &'a Name, topic: &'a Topic) -> Title<'a> {
        Title { id, mode: InvitingMode::Managed, name, topic }
    }
}

impl Mode for Managed {
    fn command(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        command: SeatCommand,
    ) -> Result<(), Failure> {
        match command {
            // The log is stored apart from the state, which has not changed.
            SeatCommand::Share(share) => return self.share(step, session, &share),
            SeatCommand::Withdraw(which) => {
                self.as_manager(step.world, session)?;
                self.state.invitations.withdraw(step, which)?;
            }
            SeatCommand::Mute(muted) => {
                self.as_member(session)?;
                self.state.seats.mute(step, session, muted);
            }
            SeatCommand::Leave => self.leave(step, session)?,
            SeatCommand::Remove(member) => self.remove(step, session, &member)?,
            SeatCommand::End => {
                let ledger = self.as_manager(step.world, session)?.clone();
                self.close(step, ledger, None);
            }
        }
        step.save();
        self.settle(step);
        Ok(())
    }

    fn receive(
        &mut self,
        step: &mut Step,
        from: StationId,
        payload: Payload,
    ) -> Result<(), Refusal> {
        let from_host = from == self.state.host;
        let to_host = self.is_host(step.world);
        match payload {
            Payload::Mail(mail) => return self.on_mail(step, from, mail),
            Payload::Invite(invite)
                if self.may_reopen() && invite.seed(from).id() == self.state.id =>
            {
                self.reopen(step);
                self.on_invite(step, from, &invite)?;
            }
            _ if self.has_ended() => return Err(Refusal::CollabEnded),
            Payload::Entry { entry, .. } => return self.on_entry(step, from, entry),
            // The host writes the board itself, so it takes no copy.
            Payload::Board { entry } if from_host && !to_host => return self.on_board(step, entry),
            Payload::NewBoard {} if from_host && !to_host => self.on_new_board(step),
            Payload::Ledger(signed_ledger) => self.on_ledger(step, from, signed_ledger)?,
            Payload::Invite(invite) => self.on_invite(step, from, &invite)?,
            Payload::Withdraw { invite } => {
                let State { id, name, topic, offers, .. } = &mut self.state;
                offers.withdrawn(step, State::title(*id, name, topic), from, invite);
            }
            Payload::Answered { invite } => self.state.invitations.answered(from, invite),
            Payload::Admit { .. }
            | Payload::Dismiss { .. }
            | Payload::Offer { .. }
            | Payload::AskHeir { .. }
                if from_host =>
            {
                self.on_host_payload(step, payload)?;
            }
            payload if to_host => self.on_guest_payload(step, from, payload)?,
            _ if self.state.guests.contains_key(&from) => return Err(Refusal::ManagerChanged),
            _ => return Err(Refusal::NotEntitled),
        }
        step.save();
        self.settle(step);
        Ok(())
    }

    fn bounced(&mut self, step: &mut Step, to: StationId, payload: Payload, refusal: Refusal) {
        let has_no_seat = matches!(refusal, Refusal::UnknownCollab | Refusal::CollabEnded);
        match payload {
            Payload::Ledger(unsigned) if self.has_ended() && unsigned.seal.is_none() => {
                return self.resend_closing_ledger(step, to, &unsigned);
            }
            _ if self.has_ended() => return,
            Payload::Invite(invite) => self.close_invitation(step, invite.invite, Some(refusal)),
            Payload::Accept { invite, session, .. }
            | Payload::Confirm { invite, session }
            | Payload::AskJoin { request: invite, session, .. } => {
                let why = format!("it was refused ({refusal})");
                self.state.seats.fail_join(step, &session, invite, &self.state.name, &why);
            }
            Payload::Offer { offer, .. } => {
                self.fail_handover(step, offer, &format!("it was refused ({refusal})"))
            }
            Payload::AskHeir { session, .. } => {
                self.on_heir_refused(step, SeatId { station: to, session }, refusal)
            }
            Payload::OfferAnswer { accept: true, .. } => self.on_role_refused(step, None, refusal),
            Payload::TakeOver { session, .. } => {
                self.on_role_refused(step, Some(&session), refusal)
            }
            Payload::Ledger(signed_ledger) if self.is_host(step.world) => {
                self.on_ledger_bounced(step, to, &signed_ledger, refusal)
            }

            // The other side has lost the collab, through a purge or a restored backup, or ended
            // its branch.
            Payload::Mail(mail) if has_no_seat && self.is_host(step.world) => {
                let _ = self.unseat(
                    step,
                    &SeatId { station: to, session: mail.to },
                    LedgerChange::Lapsed,
                );
            }
            Payload::Mail(mail)
                if refusal == Refusal::UnknownCollab
                    && to == self.state.host
                    && self.as_member(&mail.from).is_ok() =>
            {
                self.lose_seat(step, &mail.from, "the manager's station no longer knows it");
            }
            _ => return,
        }
        step.save();
        self.settle(step);
    }

    fn missed(&mut self, step: &mut Step, from: StationId, count: u32) {
        if self.seated_stations().contains(&from) {
            let text = format!(
                "Up to {count} messages from station {} in {} are missing here. They expired, or this \
                 station's data is from a backup.",
                from.fingerprint(),
                self.state.name.quoted(),
            );
            self.state.seats.tell_members(step, Urgency::Ride, &Event::MailMissing.saying(text));
        }
    }

    fn hint(&mut self, step: &mut Step, from: StationId, hint: Hint) -> Result<(), Refusal> {
        match hint {
            _ if !self.knows(from) => return Err(Refusal::UnknownCollab),
            Hint::Presence(seats) if from == self.state.host => {
                self.volatile.presence = seats.into_iter().take(MAX_SEATS).collect();
            }
            Hint::Log(gossip) => return self.on_gossip(step, from, gossip),
            Hint::Position(theirs) => self.on_position(step, from, theirs),
            Hint::Unseated(position) if from == self.state.host => self.on_unseated(step, position),
            _ => return Err(Refusal::NotEntitled),
        }
        Ok(())
    }

    fn query(&mut self, step: &mut Step, from: StationId, query: &PeerQuery) -> Option<Response> {
        match query {
            PeerQuery::Find(_) => {
                self.found(step.world, from).map(|found| Response::Found(vec![found]))
            }
            PeerQuery::TakeoverVote(_) => Some(Response::Vote(self.vote(step.world, from))),
            _ => None,
        }
    }

    fn term(&self) -> Option<u32> {
        let term = self.state.ledger.as_ref()?.manager_term;
        // The first term has no earlier manager whose mail could need forwarding.
        if term > 1 && !self.has_ended() { Some(term) } else { None }
    }

    fn last_term_over(&self, seat: &SeatId) -> Option<u32> {
        let ledger = self.state.ledger.as_ref()?;
        let is_seated = self.state.seats.member(&seat.session).is_some() && !self.has_ended();
        if is_seated && ledger.is_manager(seat) {
            return Some(ledger.manager_term.saturating_sub(1));
        }
        Some(ledger.manager_term)
    }

    fn forward(&mut self, step: &mut Step, letters: Vec<(Letter, Timestamp)>) {
        self.forward_to_manager(step, letters);
    }

    fn observe(&mut self, step: &mut Step) {
        if self.has_ended() {
            return;
        }
        let world = step.world;
        self.follow_sessions(step);
        self.state.offers.drop_from(step, |station| world.is_blocked(station));
        self.follow_links(step);
        if self.is_host(world) {
            self.sign_if_unsigned(step);
            self.share_board(step);
            self.share_presence(step);
        }
        self.settle(step);
    }

    fn knows(&self, station: StationId) -> bool {
        let State { host, guests, offers, requests, ledger, replica, .. } = &self.state;
        let mut members =
            ledger.iter().flat_map(|ledger| &ledger.members).map(|member| &member.who.seat);
        station == *host
            || guests.contains_key(&station)
            || members.any(|seat| seat.station == station)
            || replica.outgoing.values().any(|seat| seat.station == station)
            || offers.is_from(station)
            || requests.iter().any(|request| request.who.seat.station == station)
    }

    fn summary(&self, me: StationId) -> Summary {
        self.summarise(me)
    }

    fn asks(&self, world: &World) -> Vec<OpenAsk> {
        self.open_asks(world)
    }

    fn fill_view(&self, view: &mut CollabView) {
        self.describe_in(view);
    }
}
