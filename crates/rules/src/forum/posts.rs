//! Posts: writing one, putting it before this station's sessions, and its receipts.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    delivery::{Receipt, Stage, Urgency, Why},
    error::{Code, Failure},
    ids::{EntryId, MsgId, SeatId, SessionId, StationId},
    log::{Act, Post, RelayedReceipts},
    mail::{Author, Letter},
    notice::{Event, ReadyCall},
    peer::{Hint, Payload, Refusal},
    session::Role,
    signed::Signed,
};

use super::Forum;
use crate::{
    arguments::{Addressed, MessageDraft},
    log::CheckedEntry,
    membership::{address, check_room},
    step::Step,
};

/// A post that is older has waited for something.
const LIVE: Duration = Duration::from_millis(500);
/// What comes this soon after a sleep has waited in a socket, whatever age it shows.
const JUST_WOKEN: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Posted {
    pub msg_id: MsgId,
    pub to: Vec<Addressed>,
    pub post: EntryId,
    /// Its place among the posts, from 1.
    pub seq: u32,
}

impl Forum {
    pub(crate) fn post(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        draft: &MessageDraft,
    ) -> Result<Posted, Failure> {
        let world = step.world;
        let (place, from) = self.as_member(step.world, session)?;
        if draft.station.is_some() || draft.session.is_some() {
            return Err(Code::ForumNoPrivate.because("Every member of a forum sees every post."));
        }
        let message = draft.compose()?;
        let mut others = self.members();
        others.retain(|place| place.who.seat != from.seat);
        check_room(step, &others.iter().map(|place| &place.who).collect::<Vec<_>>(), |_| 1)?;

        let msg_id = message.msg_id;
        let past_chain_limit = world.config.is_past_chain_limit(message.hop);
        let to: Vec<_> = others
            .iter()
            .map(|place| address(world, &place.who, place.dormant, past_chain_limit))
            .collect();
        let seats: Vec<_> = to.iter().map(|target| target.seat.clone()).collect();
        let post = Post { names: from.names(), message, past_chain_limit };
        step.sent(self.letter(from.seat, &post), seats.clone());
        let post = self.write(step, Some(place), Act::Post(post), &seats);
        Ok(Posted { msg_id, to, post, seq: self.log.posts() })
    }

    fn letter(&self, author: SeatId, post: &Post) -> Letter {
        let role = if self.state.roster.originator() == Some(&author) {
            Role::Originator
        } else {
            Role::Member
        };
        let message = post.message.clone();
        let from = Author::new(author, post.names.clone());
        Letter { message, from, collab_name: self.state.name.clone(), role, is_post: true }
    }

    /// Puts a new post into the inbox of each member here. What came before a seat is its history.
    pub(super) fn deliver_post(
        &mut self,
        step: &mut Step,
        checked: &CheckedEntry,
        post: &Post,
        age: Duration,
    ) {
        let world = step.world;
        let Some(author) = checked.entry.seat.and_then(|seat| self.state.roster.get(&seat)) else {
            return;
        };
        let letter = self.letter(author.who.seat.clone(), post);
        let grace = world.config.seat_grace;
        let uptime = world.uptime;
        let has_overslept = uptime.slept > grace
            && uptime.now - uptime.woke < JUST_WOKEN
            && letter.from.seat.station != world.me;
        let is_old = age > grace || has_overslept || (self.is_catching_up && age > LIVE);
        let past_chain_limit =
            post.past_chain_limit || world.config.is_past_chain_limit(post.message.hop);
        let outer_age = std::mem::replace(&mut step.age, age);
        for session in self
            .state
            .seats
            .members()
            .into_iter()
            .filter(|session| world.seat(session) != letter.from.seat)
        {
            let Some(seat) = self.state.seats.get(&session) else { continue };
            let mut urgency = seat.urgency(past_chain_limit);
            if !seat.muted && (is_old || seat.is_dormant()) {
                *self.state.missed.entry(session.clone()).or_default() += 1;
                urgency = Urgency::Summarised;
                self.is_catching_up = self.is_catching_up || is_old;
                step.save();
            }
            step.deliver(letter.clone(), session, urgency);
        }
        step.age = outer_age;

        let addressed = self.state.roster.all().map(|(_, place)| place).filter(|place| {
            place.who.seat.station == world.me && place.is_seated_in(&checked.node.marks)
        });
        let gone = addressed
            .map(|place| &place.who.seat.session)
            .filter(|session| self.state.seats.member(session).is_none());
        let msg_id = post.message.msg_id;
        let stage = Stage::Failed;
        let why = Some(Why::SeatLeft);
        let receipts: Vec<_> =
            gone.map(|session| Receipt::new(msg_id, session.clone(), stage, why)).collect();
        if !receipts.is_empty() {
            step.post(letter.from.seat.station, Payload::Receipts { receipts });
        }
    }

    /// The sessions that have missed posts and are there to hear of it.
    pub(super) fn owed_a_summary(&self) -> impl Iterator<Item = (&SessionId, u32)> {
        let is_there = |session| {
            self.state.seats.member(session).is_some_and(|seat| !seat.is_dormant())
                || self.has_ended()
        };
        self.state
            .missed
            .iter()
            .filter(move |(session, _)| is_there(session))
            .map(|(session, missed)| (session, *missed))
    }

    pub(super) fn summarise_missed(&mut self, step: &mut Step) {
        self.is_catching_up = false;
        for (session, missed) in self
            .owed_a_summary()
            .map(|(session, missed)| (session.clone(), missed))
            .collect::<Vec<_>>()
        {
            self.state.missed.remove(&session);
            let is_muted = self.state.seats.get(&session).is_some_and(|seat| seat.muted);
            let text = format!(
                "Posts in {} while this session was out of touch: {missed}.",
                self.state.name.quoted()
            );
            let notice = Event::CatchUp
                .asking(text, ReadyCall::CheckInbox { collab_id: self.id, unread: true });
            step.notify(&session, if is_muted { Urgency::Ride } else { Urgency::Wake }, notice);
        }
    }

    /// Sends signed receipts by way of a member's station that has a link with the author's.
    pub(super) fn vouch(&self, step: &mut Step, to: StationId, receipts: &[Receipt]) {
        let came_by = self.relayed_by.get(&to);
        let may_be_cut = !step.world.reaches(to) || came_by.is_some();
        // Any other way may have been cut too, without that being noticed yet.
        let way = self.log.ways_to(to).max_by_key(|way| Some(way) == came_by);
        if let Some(way) = way.filter(|_| may_be_cut) {
            let receipts = receipts.to_vec();
            step.hint(
                way,
                Hint::Voucher(step.world.signer.sign(self.id, &RelayedReceipts { to, receipts })),
            );
        }
    }

    pub(super) fn on_voucher(
        &self,
        step: &mut Step,
        from: StationId,
        signed: Signed<RelayedReceipts>,
    ) -> Result<(), Refusal> {
        let station = signed.signer();
        let members = self.state.roster.stations();
        let voucher =
            signed.read().filter(|_| members.contains(&from) && signed.is_genuine(self.id));
        match voucher.ok_or(Refusal::NotEntitled)? {
            RelayedReceipts { to, receipts } if to == step.world.me => {
                for Receipt { msg_id, session, stage, why, .. } in receipts {
                    step.receipt(msg_id, &SeatId { station, session }, stage, why);
                    if !step.world.reaches(station) {
                        step.recall(station, msg_id);
                    }
                }
            }
            RelayedReceipts { to, .. } if from == station && members.contains(&to) => {
                step.hint(to, Hint::Voucher(signed))
            }
            _ => return Err(Refusal::NotEntitled),
        }
        Ok(())
    }
}
