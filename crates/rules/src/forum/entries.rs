//! How entries get into a forum's log: this station's own, and those that others send.

use std::time::Duration;

use waystation_protocol::{
    contact::Contact,
    count::Count,
    ids::{EntryId, SeatId, StationId},
    log::{Act, AgedEntry, Gossip, LogPage, Tracked},
    peer::{Payload, Refusal},
    sharing::Texts,
};

use super::Forum;
use crate::{
    log::{CheckedEntry, EntryProblem, Log},
    log_index::PAGE_ENTRIES,
    step::Step,
};

/// How long an ended forum keeps its links after its last entry.
const LINKS_AFTER_END: Duration = Duration::from_secs(60 * 60);

impl Forum {
    /// Appends an entry, and sends it to every member's station. `seat` is the entry that seated
    /// its author. For a post, `to` are the seats from which receipts are awaited.
    pub(super) fn write(
        &mut self,
        step: &mut Step,
        seat: Option<EntryId>,
        act: Act,
        to: &[SeatId],
    ) -> EntryId {
        self.write_with_texts(step, seat, (act, Texts::new()), to)
    }

    /// As `write`, with the texts of the entry's records.
    pub(super) fn write_with_texts(
        &mut self,
        step: &mut Step,
        seat: Option<EntryId>,
        (act, texts): (Act, Texts),
        to: &[SeatId],
    ) -> EntryId {
        let seat = seat.and_then(|id| Some((id, self.state.roster.get(&id)?.mark)));
        let mut checked = self.log.write(step, seat, act, texts);
        self.enter(step, &mut checked, Duration::ZERO);

        let me = step.world.me;
        for station in self.state.roster.stations() {
            if station == me || self.state.lapsed.contains(&station) {
                continue;
            }
            let tracked = match &checked.entry.act {
                Act::Post(post) => {
                    let there = to.iter().filter(|seat| seat.station == station);
                    Some(Tracked {
                        msg_id: post.message.msg_id,
                        to: there.map(|seat| seat.session.clone()).collect(),
                    })
                }
                _ => None,
            };
            step.post(station, Payload::Entry { entry: checked.signed.clone(), tracked });
        }
        checked.id
    }

    /// Appends a valid entry, and does what it says.
    fn enter(&mut self, step: &mut Step, checked: &mut CheckedEntry, age: Duration) {
        let had_ended = self.has_ended();
        let has_roster_changed = self.state.roster.note(checked);
        let has_returned = self.state.lapsed.remove(&checked.signed.signer());
        if has_roster_changed || has_returned {
            step.save();
        }
        self.log.append(step, checked, age);

        match &checked.entry.act {
            Act::Open { name, topic, lasting, .. } => {
                self.state.name = name.clone();
                self.state.topic = topic.clone();
                self.state.lasting = *lasting;
            }
            Act::Post(post) => self.deliver_post(step, checked, post, age),
            Act::Seat { .. } => self.on_seated(step, checked),
            Act::Leave => self.on_left(step, checked),
            Act::End if !had_ended => self.on_ended(step, checked),
            Act::End | Act::Memory(_) | Act::Records(_) | Act::Rename { .. } | Act::Unknown => {}
        }

        if self.has_ended() {
            self.state.open_until = if self.state.seats.has_member() {
                Some(step.world.now + LINKS_AFTER_END)
            } else {
                None
            };
            step.save();
        }
    }

    /// Checks and appends another station's entry, and says whether it was new. `NotYet` means that
    /// some of its ancestors are missing.
    fn take(
        &mut self,
        step: &mut Step,
        from: StationId,
        AgedEntry { entry, age_ms }: &AgedEntry,
    ) -> Result<bool, Refusal> {
        let takes_part = self.takes_part(step.world.me);
        let mut checked = match self.log.check(step, entry.clone()) {
            Ok(checked) => checked,
            Err(EntryProblem::Known) => {
                step.count(Count::DuplicateFrames);
                return Ok(false);
            }
            Err(EntryProblem::Bad) => return Err(Refusal::NotEntitled),
            Err(EntryProblem::Orphan) if !takes_part => return Err(Refusal::SeatLeft),
            Err(EntryProblem::Orphan) => {
                step.count(Count::OrphanEntries);
                return Err(Refusal::NotYet);
            }
        };

        // All that a seat wrote is an ancestor of its leaving, so a new entry from a seat that has
        // left is backdated. It is refused from its author. But if another member has taken it
        // already, it is taken here too, because otherwise the two logs would differ for good.
        let author = checked.entry.seat.and_then(|seat| self.state.roster.get(&seat));
        let is_backdated = author.is_some_and(|author| author.has_left())
            && (from == entry.signer() || !self.is_member_station(from));
        if is_backdated || !self.state.roster.allows(self.id, &checked) {
            return Err(Refusal::NotEntitled);
        }

        // The last two seats may leave at once. Each station then needs the other's entry to see
        // the end.
        let is_farewell = checked.entry.act == Act::Leave && !self.state.seats.0.is_empty();
        if !takes_part && !is_farewell {
            return Err(Refusal::SeatLeft);
        }

        if from == entry.signer() {
            self.relayed_by.remove(&from);
        } else {
            self.relayed_by.insert(entry.signer(), from);
        }
        self.enter(step, &mut checked, Duration::from_millis(*age_ms));
        Ok(true)
    }

    /// Whether `station` has a member, or is about to seat a session from here.
    fn is_member_station(&self, station: StationId) -> bool {
        self.state.roster.stations().contains(&station)
            || self.state.accepted.iter().any(|accepted| accepted.inviter == station)
    }

    /// Takes an entry that this station did not ask for, and passes it on or fetches its ancestors.
    pub(super) fn take_unasked(
        &mut self,
        step: &mut Step,
        from: StationId,
        aged: &AgedEntry,
    ) -> Result<(), Refusal> {
        let verdict = self.take(step, from, aged);
        match verdict {
            Ok(true) => self.log.pass_on(step, from, aged),
            Err(Refusal::NotYet) => {
                self.log.fetch_from(step, from, [aged.entry.id(self.id)].into())
            }
            _ => {}
        }
        verdict.map(drop)
    }

    pub(super) fn on_gossip(
        &mut self,
        step: &mut Step,
        from: StationId,
        gossip: Gossip,
    ) -> Result<(), Refusal> {
        let is_member = self.state.roster.stations().contains(&from);
        match gossip {
            Gossip::Want { serial, .. } if is_member => self.log.on_want(step, from, serial),
            Gossip::Want { .. } => return Err(Refusal::NotEntitled),
            Gossip::Heads { .. } | Gossip::Page(_) if !self.takes_part(step.world.me) => {}
            Gossip::Heads { heads, reach } if is_member => {
                if self.state.lapsed.remove(&from) {
                    step.save();
                }
                self.learn_addresses(step, from, &reach);
                self.log.on_heads(step, from, heads, &reach);
            }
            // A station that is no member here may have a seat that only its own entries can prove.
            Gossip::Heads { heads, .. } => {
                let missing = Log::lacking(step, heads);
                if missing.is_empty() {
                    return Err(Refusal::NotEntitled);
                }
                self.log.fetch_from(step, from, missing);
            }
            Gossip::Page(page) if is_member || self.log.is_fetching_from(from) => {
                self.on_page(step, from, page)
            }
            Gossip::Page(_) => return Err(Refusal::NotEntitled),
        }
        Ok(())
    }

    fn on_page(
        &mut self,
        step: &mut Step,
        from: StationId,
        LogPage { serial, entries, after }: LogPage,
    ) {
        let before = self.log.last();
        for aged in entries.iter().take(PAGE_ENTRIES) {
            let verdict = match serial {
                Some(_) => self.take(step, from, aged).map(drop),
                None => self.take_unasked(step, from, aged),
            };
            if verdict.is_err_and(|refusal| refusal != Refusal::NotYet) {
                step.count(Count::RefusedFrames);
            }
        }

        self.log.after_page(step, from, serial, after);
        if self.log.last() > before && self.log.awaited_page().is_none() {
            step.reconsider();
        }
    }

    fn learn_addresses(&self, step: &mut Step, teller: StationId, contacts: &[Contact]) {
        let world = step.world;
        let members = self.state.roster.stations();
        for contact in contacts.iter().take(members.len()) {
            let station = contact.key.id();
            let contact = world.as_told_by(teller, contact.clone());
            let is_news = world.contact(station).is_none_or(|known| known != contact);
            if is_news
                && station != world.me
                && members.contains(&station)
                && !world.reaches(station)
            {
                step.introduce(contact);
            }
        }
    }

    /// Makes every member's station a known host, at the address that its inviter saw.
    pub(super) fn introduce_members(&self, step: &mut Step) {
        if !self.state.seats.has_member() {
            return;
        }
        let contacts =
            self.state.roster.seated().filter_map(|(_, membership)| membership.contact.as_ref());
        for contact in contacts {
            if step.world.contact(contact.key.id()).is_none() {
                step.introduce(contact.clone());
            }
        }
    }
}
