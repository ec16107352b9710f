//! Posts: writing one, delivering it to this station's sessions, and relaying its receipts.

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
    signed::Signed,
};

use super::Forum;
use crate::{
    arguments::{Addressed, MessageDraft},
    log::CheckedEntry,
    membership::{address, check_room},
    step::Step,
};

/// A post that is older than this was held up on its way. During a catch-up it counts as missed.
const MAX_LIVE_AGE: Duration = Duration::from_millis(500);
/// A post that comes this soon after a sleep has waited in a socket, whatever age it shows.
const JUST_WOKEN: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Posted {
    pub msg_id: MsgId,
    pub to: Vec<Addressed>,
    pub post: EntryId,
    /// Its position among the posts, from 1.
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
        let (seating, from) = self.as_member(step.world, session)?;
        if draft.station.is_some() || draft.session.is_some() {
            return Err(Code::ForumNoPrivate.because("Every member of a forum sees every post."));
        }
        let message = draft.compose()?;
        let mut others = self.members();
        others.retain(|membership| membership.who.seat != from.seat);
        let receivers: Vec<_> = others.iter().map(|membership| &membership.who).collect();
        // One entry serves all the seats of a station.
        check_room(step, &receivers, |_| 1)?;

        let msg_id = message.msg_id;
        let past_chain_limit = world.config.is_past_chain_limit(message.hop);
        let to: Vec<_> = others
            .iter()
            .map(|membership| address(world, &membership.who, membership.dormant, past_chain_limit))
            .collect();
        let seats: Vec<_> = to.iter().map(|target| target.seat.clone()).collect();
        let post = Post { names: from.names(), message, past_chain_limit };
        step.sent(self.letter(from.seat, &post), seats.clone());
        let post = self.write(step, Some(seating), Act::Post(post), &seats);
        Ok(Posted { msg_id, to, post, seq: self.log.posts() })
    }

    fn letter(&self, author: SeatId, post: &Post) -> Letter {
        let role = self.role(&author);
        let message = post.message.clone();
        let from = Author::new(author, post.names.clone());
        Letter { message, from, collab_name: self.state.name.clone(), role, is_post: true }
    }

    /// Puts a new post into the inbox of each member here. A session that joins later reads it in
    /// the log instead.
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

        // Old posts wake nobody one by one. Each session gets a single notice that counts them.
        let grace = world.config.seat_grace;
        let uptime = world.uptime;
        let has_overslept = uptime.slept > grace
            && uptime.now - uptime.woke < JUST_WOKEN
            && letter.from.seat.station != world.me;
        let is_old = age > grace || has_overslept || (self.is_catching_up && age > MAX_LIVE_AGE);
        let past_chain_limit =
            post.past_chain_limit || world.config.is_past_chain_limit(post.message.hop);

        let outer_age = std::mem::replace(&mut step.age, age);
        for session in self.state.seats.members() {
            if world.seat(&session) == letter.from.seat {
                continue;
            }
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

        // The author awaits a receipt from each seat that it knew of. Those that have left since
        // fail.
        let msg_id = post.message.msg_id;
        let mut receipts = Vec::new();
        for (_, membership) in self.state.roster.all() {
            let SeatId { station, session } = &membership.who.seat;
            let was_addressed =
                *station == world.me && membership.is_seated_in(&checked.node.marks);
            if was_addressed && self.state.seats.member(session).is_none() {
                receipts.push(Receipt::new(
                    msg_id,
                    session.clone(),
                    Stage::Failed,
                    Some(Why::SeatLeft),
                ));
            }
        }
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
        let owed: Vec<_> =
            self.owed_a_summary().map(|(session, missed)| (session.clone(), missed)).collect();
        for (session, missed) in owed {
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

    /// If the link with the author's station `to` may be cut, sends it signed receipts through
    /// another member's station.
    pub(super) fn relay_receipts(&self, step: &mut Step, to: StationId, receipts: &[Receipt]) {
        let came_by = self.relayed_by.get(&to);
        let may_be_cut = !step.world.reaches(to) || came_by.is_some();
        if !may_be_cut {
            return;
        }

        // The station that brought the post is preferred. Any other may have lost its link too,
        // without that being noticed yet.
        if let Some(relay) = self.log.relays_to(to).max_by_key(|relay| Some(relay) == came_by) {
            let relayed = RelayedReceipts { to, receipts: receipts.to_vec() };
            step.hint(relay, Hint::RelayedReceipts(step.world.signer.sign(self.id, &relayed)));
        }
    }

    /// Takes relayed receipts that are for this station, or passes them on to the one that they are
    /// for.
    pub(super) fn on_relayed_receipts(
        &self,
        step: &mut Step,
        from: StationId,
        signed: Signed<RelayedReceipts>,
    ) -> Result<(), Refusal> {
        let station = signed.signer();
        let members = self.state.roster.stations();
        if !members.contains(&from) || !signed.is_genuine(self.id) {
            return Err(Refusal::NotEntitled);
        }

        match signed.read().ok_or(Refusal::NotEntitled)? {
            RelayedReceipts { to, receipts } if to == step.world.me => {
                for Receipt { msg_id, session, stage, why, .. } in receipts {
                    step.receipt(msg_id, &SeatId { station, session }, stage, why);
                    if !step.world.reaches(station) {
                        step.recall(station, msg_id);
                    }
                }
            }
            RelayedReceipts { to, .. } if from == station && members.contains(&to) => {
                step.hint(to, Hint::RelayedReceipts(signed))
            }
            _ => return Err(Refusal::NotEntitled),
        }
        Ok(())
    }
}
