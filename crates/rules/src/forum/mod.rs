//! The rules of a forum: a list of posts that every member sees, with nobody in charge.
//!
//! Posts and membership are entries of one shared log. A station sends its own entries to every
//! member's through the outbox, which tracks them. The log finds and fills any other gap.

mod entries;
mod knocks;
mod members;
mod posts;
mod requests;
mod roster;
mod state;
mod timers;
mod view;
mod viewer;

use std::collections::{BTreeMap, BTreeSet};

pub use posts::Posted;
pub use requests::Create;
pub use state::State;
pub use timers::Timer;
pub use view::{ForumView, PostRow};
use waystation_protocol::{
    delivery::Receipt,
    error::Failure,
    ids::{CollabId, SessionId, StationId},
    ledger::CollabSeed,
    log::{AgedEntry, SharedRecords},
    peer::{Hint, Payload, Refusal},
    query::{PeerQuery, Response},
    text::{Name, Topic},
    time::millis,
};

use crate::{
    arguments::SeatCommand,
    asks::OpenAsk,
    log::Log,
    log_index::Tip,
    membership::{InvitingMode, Title},
    mode::Mode,
    step::Step,
    summary::Summary,
    view::CollabView,
    world::World,
};

pub struct Forum {
    id: CollabId,
    state: State,
    log: Log,
    /// Old posts are coming in, so younger ones are part of the same catch-up.
    is_catching_up: bool,
    /// For each station whose last entry came through another station, that other station.
    relayed_by: BTreeMap<StationId, StationId>,
}

impl Forum {
    /// A forum with nobody in it yet.
    pub fn new(seed: CollabSeed, name: Name, topic: Topic) -> Self {
        Self::load(State::new(seed, name, topic), Tip::default())
    }

    pub(crate) fn load(state: State, tip: Tip) -> Self {
        let id = state.seed.id();
        Self {
            id,
            state,
            log: Log::new(id, tip),
            is_catching_up: false,
            relayed_by: BTreeMap::new(),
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

    pub(crate) fn has_ended(&self) -> bool {
        self.state.roster.has_ended()
    }

    pub(crate) fn check_member(&self, session: &SessionId) -> Result<(), Failure> {
        self.state.seats.check_member(session, &self.state.name, self.has_ended())
    }

    /// Whether this station has a seat or is getting one, and so keeps the log.
    fn takes_part(&self, me: StationId) -> bool {
        self.state.seats.holds_any()
            || !self.state.accepted.is_empty()
            || self.state.roster.stations().contains(&me)
    }

    /// Does what follows from the log and the world. It runs after every change to either.
    fn settle(&mut self, step: &mut Step) {
        self.reconcile(step);
        let members = if self.state.seats.has_member() {
            self.state.roster.stations()
        } else {
            BTreeSet::new()
        };
        self.log.follow_links(step, &members);
    }
}

fn title<'a>(id: CollabId, name: &'a Name, topic: &'a Topic) -> Title<'a> {
    Title { id, mode: InvitingMode::Forum, name, topic }
}

impl Mode for Forum {
    fn command(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        command: SeatCommand,
    ) -> Result<(), Failure> {
        match command {
            SeatCommand::Share(share) => {
                let (seating, _) = self.as_member(step.world, session)?;
                for records in SharedRecords::pack(&share.author, &share.records) {
                    self.write_with_texts(step, Some(seating), records, &[]);
                }
                // The log is stored apart from the state, which has not changed.
                return Ok(());
            }
            SeatCommand::Withdraw(which) => {
                self.check_member(session)?;
                self.state.invitations.withdraw(step, which)?;
            }
            SeatCommand::Mute(muted) => {
                self.check_member(session)?;
                self.state.seats.mute(step, session, muted);
            }
            SeatCommand::Leave => self.leave(step, session)?,
            SeatCommand::Remove(wanted) => self.remove(step, session, &wanted)?,
            SeatCommand::End => self.end(step, session)?,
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
        match payload {
            Payload::Entry { entry, .. } => {
                let verdict =
                    self.take_unasked(step, from, &AgedEntry { entry, age_ms: millis(step.age) });
                self.settle(step);
                return verdict;
            }
            _ if self.has_ended() => return Err(Refusal::CollabEnded),
            Payload::ForumInvite(invite) => self.on_invite(step, from, &invite)?,
            Payload::Withdraw { invite } => {
                let State { name, topic, offers, .. } = &mut self.state;
                offers.withdrawn(step, title(self.id, name, topic), from, invite);
            }
            Payload::Accept { invite, session, names } => {
                self.on_accept(step, from, invite, session, names)?
            }
            Payload::Decline { invite, session, reason } => {
                let notice = self.state.invitations.declined(
                    step,
                    &self.state.name,
                    from,
                    (invite, session),
                    reason,
                )?;
                members::tell_inviter(step, notice);
            }
            Payload::Answered { invite } => self.state.invitations.answered(from, invite),
            _ => return Err(Refusal::NotEntitled),
        }
        step.save();
        self.settle(step);
        Ok(())
    }

    fn bounced(&mut self, step: &mut Step, to: StationId, payload: Payload, refusal: Refusal) {
        match payload {
            Payload::ForumInvite(invite) => {
                self.close_invitation(step, invite.invite, Some(refusal))
            }
            Payload::Accept { invite, session, .. } => {
                self.fail_join(step, &session, invite, &format!("it was refused ({refusal})"))
            }
            // That station has lost the forum, through a purge or a restored backup.
            Payload::Entry { .. } if refusal == Refusal::UnknownCollab => {
                self.state.lapsed.insert(to);
            }
            _ => return,
        }
        step.save();
    }

    fn hint(&mut self, step: &mut Step, from: StationId, hint: Hint) -> Result<(), Refusal> {
        match hint {
            Hint::Log(gossip) => self.on_gossip(step, from, gossip)?,
            Hint::RelayedReceipts(voucher) => self.on_relayed_receipts(step, from, voucher)?,
            _ => return Err(Refusal::NotEntitled),
        }
        self.settle(step);
        Ok(())
    }

    fn query(&mut self, step: &mut Step, from: StationId, query: &PeerQuery) -> Option<Response> {
        let found = self.found()?;
        match query {
            PeerQuery::Find(_) => {}
            PeerQuery::Knock(_, knocker) => self.on_knock(step, from, knocker),
            _ => return None,
        }
        Some(Response::Found(vec![found]))
    }

    fn report_through_others(&self, step: &mut Step, to: StationId, receipts: &[Receipt]) {
        self.relay_receipts(step, to, receipts);
    }

    fn observe(&mut self, step: &mut Step) {
        let world = step.world;
        if !self.has_ended() {
            self.follow_sessions(step);
            self.state.offers.drop_from(step, |station| world.is_blocked(station));
            self.introduce_members(step);
        }
        self.settle(step);
    }

    fn knows(&self, station: StationId) -> bool {
        self.state.acquaintances.contains(&station)
            || self.state.roster.all().any(|(_, membership)| membership.who.seat.station == station)
    }

    fn summary(&self, me: StationId) -> Summary {
        self.summarise(me)
    }

    fn asks(&self, world: &World) -> Vec<OpenAsk> {
        self.state.offers.asks(world, &self.state.topic)
    }

    fn fill_view(&self, view: &mut CollabView) {
        self.describe_in(view);
    }
}
