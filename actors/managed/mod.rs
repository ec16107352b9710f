//! The rules of a managed collab.
//!
//! The manager's station is the *host*: it alone writes the ledger. Every station with a seat or an
//! invitation, the host too, is a *guest*. They talk only by posting payloads to each other, so a
//! seat takes the same path whether or not it is on the manager's station.

mod guest;
mod host;
mod mail;
mod state;
#[cfg(test)]
mod tests;
mod view;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

pub use state::State;
pub use view::LedgerView;

use crate::{
    collab::{Caller, Command, Denial, Mode, ModeTimer, Outcome, Saved, Step, Summary},
    directory::World,
    protocol::{
        error::{Code, Failure},
        ids::{CollabId, InviteId, Nonce, SeatId, SessionId, StationId},
        ledger::{BoardEntry, Change, Ledger, SeatState},
        mail::{Event, Urgency},
        peer::{Payload, Refusal},
        session::Presence,
        text::{Name, Topic},
        time::Timestamp,
    },
    runtime::Due,
};

pub const MAX_SEATS: usize = 32;
pub const BOARD_ENTRIES: u32 = 200;

/// What a managed collab waits for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// An invitation that the host sent is `inviteTtlMs` old.
    Invitation(InviteId),
    /// An invitation that a guest received has run out.
    Offer(InviteId),
    /// A joining seat's station has not confirmed within `joinConfirmTtlMs`.
    Confirm(SeatId),
    /// A member's station has been unreachable for `messageTtlMs`.
    Absence(StationId),
    /// Nobody here took a seat, and the last invitation has run out.
    Forget(Timestamp),
}

pub struct Managed {
    state: State,
    /// Stored entry by entry, apart from the state.
    board: VecDeque<BoardEntry>,
    /// What the host last told its guests, or a guest last heard. Not stored.
    presence: BTreeMap<SeatId, Presence>,
    /// The stations that could be reached when the host last told them.
    told_presence: BTreeSet<StationId>,
}

impl Managed {
    /// A collab that `home` governs, with nobody in it yet.
    pub fn new(home: StationId, nonce: Nonce, name: Name, topic: Topic) -> Self {
        Self::revive(State::new(home, nonce, name, topic), Vec::new())
    }

    pub fn revive(state: State, board: Vec<BoardEntry>) -> Self {
        Self {
            state,
            board: board.into(),
            presence: BTreeMap::new(),
            told_presence: BTreeSet::new(),
        }
    }

    fn id(&self) -> CollabId {
        CollabId::derive(self.state.home, self.state.nonce)
    }

    fn is_host(&self, world: &World) -> bool {
        self.state.home == world.me
    }

    fn has_ended(&self) -> bool {
        self.state.ledger.as_ref().is_some_and(|ledger| ledger.status.has_ended())
    }

    /// The ledger, for a session that is a member of a collab that goes on.
    fn as_member(&self, session: &SessionId) -> Result<&Ledger, Failure> {
        let name = self.state.name.quoted();
        match (self.state.seats.get(session).map(|seat| seat.state), &self.state.ledger) {
            (Some(_), _) if self.has_ended() => {
                Err(Code::CollabEnded.because(format!("{name} has ended.")))
            }
            (Some(SeatState::Member), Some(ledger)) => Ok(ledger),
            (Some(SeatState::Joining), _) => Err(Code::NotMember
                .because(format!("This session is still joining {name}."))
                .hint("A notice follows once the manager's station has seated it.")),
            _ => Err(Code::NotMember.because(format!("This session has no seat in {name}."))),
        }
    }

    fn as_manager(&self, world: &World, session: &SessionId) -> Result<&Ledger, Failure> {
        let ledger = self.as_member(session)?;
        if !ledger.is_manager(&world.seat(session)) {
            return Err(Code::ManagerRequired.because("Only the manager can do that."));
        }
        Ok(ledger)
    }
}

impl Mode for Managed {
    fn command(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        command: Command,
    ) -> Result<Outcome, Denial> {
        let session = &caller.session;
        let outcome = match command {
            Command::View(page) => return Ok(self.view(step.world, session, &page)?),
            Command::MayInvite => {
                self.as_manager(step.world, session)?;
                return Ok(Outcome::Done);
            }
            Command::Send(draft) => return Ok(self.send(step, session, &draft)?),
            Command::Dispatch(_) => {
                return Err(Code::ModeUnsupported.because("This is no dispatch group.").into());
            }
            Command::Create { invitees, .. } => self.create(step, session, &invitees)?,
            Command::Invite(invitees) => self.invite(step, session, &invitees)?,
            Command::Withdraw(which) => self.withdraw(step, session, which)?,
            Command::Answer(answer) => self.answer(step, caller, answer)?,
            Command::Mute(muted) => self.mute(step, session, muted)?,
            Command::Leave => self.leave(step, session)?,
            Command::Remove(member) => self.remove(step, session, &member)?,
            Command::End => {
                self.as_manager(step.world, session)?;
                self.end(step);
                Outcome::Done
            }
        };
        step.save();
        Ok(outcome)
    }

    fn receive(
        &mut self,
        step: &mut Step,
        from: StationId,
        payload: Payload,
    ) -> Result<(), Refusal> {
        let (from_host, to_host) = (from == self.state.home, self.is_host(step.world));
        // The host has the ledger and the board first hand.
        let copy = from_host && !to_host;
        let seat = |session| SeatId { station: from, session };
        match payload {
            Payload::Mail(mail) => return self.on_mail(step, from, mail),
            _ if self.has_ended() => return Err(Refusal::CollabEnded),
            Payload::Board { entry } if copy => return self.on_board(step, entry),
            Payload::Ledger { ledger } if copy => self.on_ledger(step, ledger)?,
            Payload::Invite(invite) if from_host => self.on_invite(step, invite)?,
            Payload::Withdraw { invite } if from_host => self.on_withdraw(step, invite),
            Payload::Admit { invite, session } if from_host => {
                self.on_admit(step, invite, session)?
            }
            Payload::Dismiss { invite, session } if from_host => {
                self.fail_join(step, &session, invite, "the manager's station did not seat it");
            }
            Payload::Accept { invite, session, names } if to_host => {
                self.on_accept(step, seat(session), invite, names)?;
            }
            Payload::Decline { invite, session, reason } if to_host => {
                self.on_decline(step, from, invite, session, reason)?;
            }
            Payload::Answered { invite } if to_host => self.on_answered(from, invite),
            Payload::Confirm { invite, session } if to_host => {
                self.on_confirm(step, &seat(session), invite)?;
            }
            Payload::Rename { session, names } if to_host => {
                self.on_rename(step, &seat(session), names)?;
            }
            Payload::Leave { session } if to_host => {
                self.unseat(step, &seat(session), Change::Left)?
            }
            _ => return Err(Refusal::NotEntitled),
        }
        step.save();
        Ok(())
    }

    fn bounced(&mut self, step: &mut Step, to: StationId, payload: Payload, refusal: Refusal) {
        match payload {
            Payload::Invite(invite) => self.on_invite_bounced(step, invite.invite, refusal),
            Payload::Accept { invite, session, .. } | Payload::Confirm { invite, session } => {
                self.fail_join(step, &session, invite, &format!("it was refused ({refusal})"));
            }
            // The other side has lost the collab, through a purge or a restored backup.
            Payload::Mail(mail) if refusal == Refusal::UnknownCollab => {
                if self.is_host(step.world) {
                    let _ = self.unseat(
                        step,
                        &SeatId { station: to, session: mail.to },
                        Change::Lapsed,
                    );
                } else if self.as_member(&mail.from).is_ok() {
                    self.lose_seat(step, &mail.from, "the manager's station no longer knows it");
                }
            }
            _ => return,
        }
        step.save();
    }

    fn missed(&mut self, step: &mut Step, from: StationId, count: u32) {
        let is_heard =
            self.state.ledger.iter().flat_map(Ledger::seated).any(|m| m.who.seat.station == from);
        let text = format!(
            "Up to {count} messages from station {} in {} are missing here. They expired, or this \
             station's data is from a backup.",
            from.fingerprint(),
            self.state.name.quoted(),
        );
        for session in self.state.sessions_in(SeatState::Member).iter().filter(|_| is_heard) {
            step.notify(session, Urgency::Ride, Event::MailMissing.saying(&text));
        }
    }

    fn hear_presence(&mut self, from: StationId, seats: Vec<(SeatId, Presence)>) {
        if from == self.state.home {
            self.presence = seats.into_iter().take(MAX_SEATS).collect();
        }
    }

    fn observe(&mut self, step: &mut Step) {
        if !self.has_ended() {
            self.follow_sessions(step);
            self.follow_trust(step);
        }
        if self.is_host(step.world) && !self.has_ended() {
            self.share_board(step);
            self.share_presence(step);
        }
    }

    fn timers(&self, world: &World) -> Vec<(ModeTimer, Due)> {
        let State { invitations, offers, seats, ledger, keep_until, .. } = &self.state;
        let mut timers = Vec::new();
        timers.extend(invitations.iter().map(|i| (Timer::Invitation(i.id), Due::At(i.expires))));
        timers.extend(offers.iter().map(|offer| (Timer::Offer(offer.id), Due::At(offer.expires))));
        if seats.is_empty() && ledger.is_none() && offers.is_empty() {
            timers.push((Timer::Forget(*keep_until), Due::At(*keep_until)));
        }
        let hosted = ledger.iter().filter(|_| self.is_host(world) && !self.has_ended());
        for member in hosted.flat_map(|ledger| &ledger.members) {
            let seat = &member.who.seat;
            timers.extend(match member.state {
                SeatState::Joining => {
                    Some((Timer::Confirm(seat.clone()), Due::Awake(world.config.join_confirm_ttl)))
                }
                SeatState::Member if world.is_unreachable(seat.station) => {
                    Some((Timer::Absence(seat.station), Due::Awake(world.config.message_ttl)))
                }
                _ => None,
            });
        }
        timers.into_iter().map(|(timer, due)| (ModeTimer::Managed(timer), due)).collect()
    }

    fn timer(&mut self, step: &mut Step, timer: ModeTimer) {
        let ModeTimer::Managed(timer) = timer else { return };
        match timer {
            Timer::Invitation(invite) => self.on_invitation_expired(step, invite),
            Timer::Offer(invite) => self.state.offers.retain(|offer| offer.id != invite),
            Timer::Confirm(seat) => _ = self.unseat(step, &seat, Change::Lapsed),
            Timer::Absence(station) => self.on_absence(step, station),
            Timer::Forget(_) => step.forget(),
        }
        step.save();
    }

    fn knows(&self, station: StationId) -> bool {
        station == self.state.home || self.state.guests.contains_key(&station)
    }

    fn summary(&self) -> Summary {
        self.summarise()
    }

    fn saved(&self) -> Saved {
        Saved::Managed(Box::new(self.state.clone()))
    }
}
