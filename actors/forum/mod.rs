//! The rules of a forum: a list of posts that every member sees, with nobody in charge.
//!
//! Posts and membership are entries of one shared log. A station sends its own entries to every
//! member's through the outbox, which tracks them. The log finds and fills any other gap.

mod entries;
mod knocks;
mod members;
mod portrait;
mod posts;
mod roster;
mod state;
mod view;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

pub use state::State;
pub use view::{ForumView, PostRow};

use crate::{
    collab::{Caller, Command, Denial, Mode, ModeName, ModeTimer, Outcome, Saved, Step, Summary},
    log::{Log, Tip},
    managed::Motion,
    protocol::{
        delivery::Receipt,
        error::{Code, Failure},
        ids::{CollabId, SessionId, StationId},
        ledger::Birth,
        log::{Aged, Shared},
        peer::{Hint, Payload, Refusal},
        query::{Query, Response},
        text::{Name, Topic},
        time::millis,
    },
    runtime::Due,
    seating::{self, Title},
    sight::Portrait,
    world::World,
};

/// A catch-up is over once nothing has come for this long.
const LULL: Duration = Duration::from_millis(500);

/// What a forum waits for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Seating(seating::Timer),
    /// `forumSyncIntervalMs` has passed since linked stations last compared heads.
    Compare,
    /// This request for a page has had no answer.
    Page(u32),
    /// No post has come since this many were missed.
    CatchUp(u32),
    /// No member has had a link with this station for `messageTtlMs`.
    Absence(StationId),
    /// Entries that crossed the end have had time to spread.
    Aftermath,
}

pub struct Forum {
    id: CollabId,
    state: State,
    log: Log,
    /// Old posts are coming in, so younger ones are part of the same catch-up.
    is_catching_up: bool,
    /// Stations whose last entry came through another, and that other.
    roundabout: BTreeMap<StationId, StationId>,
}

impl Forum {
    /// A forum with nobody in it yet.
    pub fn new(birth: Birth, name: Name, topic: Topic) -> Self {
        Self::revive(State::new(birth, name, topic), Tip::default())
    }

    pub fn revive(state: State, tip: Tip) -> Self {
        let id = state.birth.id();
        Self {
            id,
            state,
            log: Log::new(id, tip),
            is_catching_up: false,
            roundabout: BTreeMap::new(),
        }
    }

    fn has_ended(&self) -> bool {
        self.state.roster.has_ended()
    }

    fn check_member(&self, session: &SessionId) -> Result<(), Failure> {
        self.state.seats.check_member(session, &self.state.name, self.has_ended())
    }

    /// Whether this station is to have the log.
    fn has_part(&self, me: StationId) -> bool {
        self.state.seats.holds_any()
            || !self.state.accepted.is_empty()
            || self.state.roster.stations().contains(&me)
    }

    /// Does what follows from the log and the world, whatever has just changed either.
    fn settle(&mut self, step: &mut Step) {
        self.reconcile(step);
        let members = if self.state.seats.has_member() {
            self.state.roster.stations()
        } else {
            BTreeSet::new()
        };
        self.log.follow_links(step, &members);
    }

    fn on_seating_timer(&mut self, step: &mut Step, timer: seating::Timer) {
        match timer {
            seating::Timer::Invitation(invite) => self.close_invitation(step, invite, None),
            seating::Timer::Offer(invite) => self.state.offers.expire(invite),
            seating::Timer::Unanswered(session, invite) => {
                self.fail_join(step, &session, invite, "no answer came in time")
            }
            seating::Timer::Dormancy(session) => self.give_up_seat(step, &session),
            seating::Timer::Forget(_) => step.forget(),
        }
    }
}

fn title<'a>(id: CollabId, name: &'a Name, topic: &'a Topic) -> Title<'a> {
    Title { id, mode: ModeName::Forum, name, topic }
}

impl Mode for Forum {
    fn command(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        command: Command,
    ) -> Result<Outcome, Denial> {
        let session = &caller.session;
        let outcome = match command {
            Command::View(_) => return Ok(self.view(step.world, session)?),
            Command::MayInvite => return Ok(self.check_member(session).map(|()| Outcome::Done)?),
            Command::Send(draft) => return Ok(self.post(step, session, &draft)?),
            Command::Share(share) => {
                let (place, _) = self.as_member(step.world, session)?;
                for records in Shared::pack(&share.author, &share.records) {
                    self.write_with_texts(step, Some(place), records, &[]);
                }
                return Ok(Outcome::Done);
            }
            Command::Dispatch(_) => {
                return Err(Code::ModeUnsupported.because("This is no dispatch group.").into());
            }
            Command::Govern(_) => return Err(Motion::unsupported("a forum").into()),
            Command::Create(founding) => self.open(step, caller, &founding)?,
            Command::Invite(invitees) => self.invite(step, caller, &invitees)?,
            Command::Withdraw(which) => {
                self.check_member(session)?;
                self.state.invitations.withdraw(step, which)?
            }
            Command::Answer(answer) => self.answer(step, caller, answer)?,
            Command::Mute(muted) => {
                self.check_member(session)?;
                self.state.seats.mute(step, session, muted);
                Outcome::Done
            }
            Command::Leave => self.leave(step, session)?,
            Command::Remove(wanted) => self.remove(step, session, &wanted)?,
            Command::End => self.end(step, session)?,
        };
        step.save();
        self.settle(step);
        Ok(outcome)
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
                    self.take_unasked(step, from, &Aged { entry, age_ms: millis(step.age) });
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
                let word = self.state.invitations.declined(
                    step,
                    &self.state.name,
                    from,
                    (invite, session),
                    reason,
                )?;
                members::tell_inviter(step, word);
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
                _ = self.state.lapsed.insert(to)
            }
            _ => return,
        }
        step.save();
    }

    fn hint(&mut self, step: &mut Step, from: StationId, hint: Hint) -> Result<(), Refusal> {
        match hint {
            Hint::Log(gossip) => self.on_gossip(step, from, gossip)?,
            Hint::Voucher(voucher) => self.on_voucher(step, from, voucher)?,
            _ => return Err(Refusal::NotEntitled),
        }
        self.settle(step);
        Ok(())
    }

    fn query(&mut self, step: &mut Step, from: StationId, query: &Query) -> Option<Response> {
        let found = self.found()?;
        match query {
            Query::Find(_) => {}
            Query::Knock(_, knocker) => self.on_knock(step, from, knocker),
            Query::Canvass(_) | Query::Scan {} => return None,
        }
        Some(Response::Found(vec![found]))
    }

    fn report_through_others(&self, step: &mut Step, to: StationId, receipts: &[Receipt]) {
        self.vouch(step, to, receipts);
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

    fn timers(&self, world: &World) -> Vec<(ModeTimer, Due)> {
        let (state, config) = (&self.state, &world.config);
        let is_unused = state.seats.0.is_empty() && !self.has_part(world.me);
        let seating = state.seats.timers(world).filter(|_| !self.has_ended());
        let seating =
            seating.chain(state.invitations.timers()).chain(state.offers.timers(is_unused));
        let mut timers: Vec<_> = seating.map(|(timer, due)| (Timer::Seating(timer), due)).collect();
        let page = self.log.awaited_page();
        timers.extend(page.map(|(serial, patience)| (Timer::Page(serial), Due::In(patience))));
        let missed: u32 = self.owed_a_line().map(|(_, missed)| missed).sum();
        if (missed > 0 || self.is_catching_up) && page.is_none() {
            timers.push((Timer::CatchUp(missed), Due::In(LULL)));
        }
        timers.extend(state.open_until.map(|until| (Timer::Aftermath, Due::At(until))));
        let partners = self.partners();
        if self.log.is_linked() && !partners.is_empty() {
            timers.push((Timer::Compare, Due::In(config.sync_interval)));
        }
        let is_absent = |station: &&StationId| {
            world.is_unreachable(**station)
                && !state.lapsed.contains(station)
                && self.log.ways_to(**station).next().is_none()
        };
        timers.extend(
            partners
                .iter()
                .filter(is_absent)
                .map(|station| (Timer::Absence(*station), Due::Awake(config.message_ttl))),
        );
        timers.into_iter().map(|(timer, due)| (ModeTimer::Forum(timer), due)).collect()
    }

    fn timer(&mut self, step: &mut Step, timer: ModeTimer) {
        let ModeTimer::Forum(timer) = timer else { return };
        match timer {
            Timer::Compare => return self.log.tell_heads(step),
            Timer::Page(_) => {
                self.log.on_page_overdue(step);
                return self.settle(step);
            }
            Timer::Seating(timer) => self.on_seating_timer(step, timer),
            Timer::CatchUp(_) => self.sum_up(step),
            Timer::Absence(station) => _ = self.state.lapsed.insert(station),
            Timer::Aftermath => self.state.open_until = None,
        }
        step.save();
        self.settle(step);
    }

    fn knows(&self, station: StationId) -> bool {
        self.state.acquaintances.contains(&station)
            || self.state.roster.all().any(|(_, place)| place.who.seat.station == station)
    }

    fn summary(&self, me: StationId) -> Summary {
        self.summarise(me)
    }

    fn portray(&self, portrait: &mut Portrait) {
        self.sit_for(portrait);
    }

    fn saved(&self) -> Saved {
        Saved::Forum(Box::new(self.state.clone()))
    }
}
