//! How stations find and fill the gaps in each other's logs. Its messages are hints, which may be
//! lost, and none of its state is stored.
//!
//! Linked stations tell each other their heads. One that hears of a head that it lacks fetches
//! pages, from one station at a time, so that a long history crosses the network once.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use waystation_protocol::{
    contact::Contact,
    ids::{EntryId, StationId},
    log::{AgedEntry, Arrival, Gossip, LogPage},
    peer::Hint,
};

use super::Log;
use crate::{log_index::MAX_PARENTS, step::Step, world::World};

/// How often one page is requested. After that its station is not asked until it next sends its
/// heads.
const ATTEMPTS: u32 = 3;
/// Bounds the stations that another station can make this one track. It is more than any collab
/// has.
const MAX_STATIONS: usize = 256;

#[derive(Default)]
pub(super) struct SyncState {
    /// The members' stations that had a link with this one when the links were last looked at.
    linked: BTreeSet<StationId>,
    /// The stations that each of them has a link with.
    reach: BTreeMap<StationId, BTreeSet<StationId>>,
    /// Stations with entries that are missing here.
    ahead: BTreeMap<StationId, BTreeSet<EntryId>>,
    fetch: Option<Fetch>,
    /// The number of the latest request for a page. A page with another number does not continue
    /// the fetch.
    serial: u32,
}

/// The fetch that is under way.
struct Fetch {
    from: StationId,
    after: Option<Arrival>,
    attempts: u32,
    /// The log's last arrival when it began, which shows whether it has brought anything.
    began_at: Arrival,
}

impl SyncState {
    pub fn note_arrival(&mut self, id: &EntryId) {
        self.ahead.retain(|_, missing| {
            missing.remove(id);
            !missing.is_empty()
        });
    }
}

impl Log {
    /// Compares heads with the stations of `members` whenever a link with one comes or goes.
    pub fn follow_links(&mut self, step: &mut Step, members: &BTreeSet<StationId>) {
        let linked =
            members.iter().copied().filter(|station| step.world.reaches(*station)).collect();
        if self.sync.linked != linked {
            self.sync.linked = linked;
            self.sync.reach.retain(|station, _| self.sync.linked.contains(station));
            self.tell_heads(step);
        }
    }

    pub fn tell_heads(&self, step: &mut Step) {
        let heads = self.heads_hint(step.world);
        for station in &self.sync.linked {
            step.hint(*station, heads.clone());
        }
    }

    fn heads_hint(&self, world: &World) -> Hint {
        let reach = self.sync.linked.iter().filter_map(|station| world.contact(*station)).collect();
        Hint::Log(Gossip::Heads { heads: self.head_ids(), reach })
    }

    fn head_ids(&self) -> Vec<EntryId> {
        self.deepest_heads().into_iter().map(|(id, _)| id).take(MAX_PARENTS).collect()
    }

    /// The linked stations that have a link with `station`.
    pub fn relays_to(&self, station: StationId) -> impl Iterator<Item = StationId> {
        let reach = self.sync.reach.iter();
        reach.filter(move |(_, reach)| reach.contains(&station)).map(|(relay, _)| *relay)
    }

    pub fn on_heads(
        &mut self,
        step: &mut Step,
        from: StationId,
        heads: Vec<EntryId>,
        reach: &[Contact],
    ) {
        let reach: BTreeSet<_> =
            reach.iter().take(MAX_STATIONS).map(|contact| contact.key.id()).collect();
        let before = self.sync.reach.insert(from, reach.clone());

        // If `from` has lost its link with a station, what that station wrote just before was not
        // passed on. Comparing heads with it finds such entries.
        for lost in before.iter().flatten().filter(|station| !reach.contains(station)) {
            if self.sync.linked.contains(lost) {
                step.hint(*lost, self.heads_hint(step.world));
            }
        }

        let lacks_a_head = self.head_ids().iter().any(|head| !heads.contains(head));
        let missing = Self::lacking(step, heads);
        // A station that is new here may have restarted, and so never have heard this one's heads.
        let is_new = before.is_none();
        let is_behind = lacks_a_head && missing.is_empty() && self.tip.heads.len() < MAX_PARENTS;
        if is_new || is_behind {
            step.hint(from, self.heads_hint(step.world));
        }

        self.fetch_from(step, from, missing);
    }

    /// Those of another station's `heads` that are not here.
    pub fn lacking(step: &Step, heads: Vec<EntryId>) -> BTreeSet<EntryId> {
        heads
            .into_iter()
            .take(MAX_PARENTS)
            .filter(|head| !step.excerpt.nodes.contains_key(head))
            .collect()
    }

    pub fn is_fetching_from(&self, station: StationId) -> bool {
        self.sync.fetch.as_ref().is_some_and(|fetch| fetch.from == station)
    }

    pub fn is_linked(&self) -> bool {
        !self.sync.linked.is_empty()
    }

    /// Fetches `missing` and their ancestors, now or after the fetch that is under way.
    pub fn fetch_from(&mut self, step: &mut Step, from: StationId, missing: BTreeSet<EntryId>) {
        let is_member = self.sync.linked.contains(&from);
        let has_room = is_member || self.sync.ahead.len() < MAX_STATIONS;
        if !missing.is_empty() && has_room {
            self.sync.ahead.insert(from, missing);
        }

        // A member's entries interrupt a fetch from any other station. Otherwise an outsider could
        // keep the members waiting by answering slowly.
        let is_member_waiting = is_member && self.sync.ahead.contains_key(&from);
        let should_start = match &self.sync.fetch {
            Some(fetch) => is_member_waiting && !self.sync.linked.contains(&fetch.from),
            None => true,
        };
        if should_start {
            self.fetch_next(step);
        }
    }

    /// Starts to fetch from the next station that is ahead, taking members first.
    fn fetch_next(&mut self, step: &mut Step) {
        let SyncState { ahead, linked, .. } = &mut self.sync;
        let next = ahead
            .extract_if(.., |station, _| linked.contains(station))
            .next()
            .or_else(|| ahead.pop_first());
        self.sync.fetch =
            next.map(|(from, _)| Fetch { from, after: None, attempts: 0, began_at: self.tip.last });
        self.ask(step);
    }

    fn ask(&mut self, step: &mut Step) {
        let have =
            self.head_ids().into_iter().chain(self.tip.checkpoints.values().copied()).collect();
        let SyncState { fetch: Some(fetch), serial, .. } = &mut self.sync else { return };
        fetch.attempts += 1;
        *serial = serial.wrapping_add(1);
        step.hint(
            fetch.from,
            Hint::Log(Gossip::Want { serial: *serial, have, after: fetch.after }),
        );
    }

    pub fn on_want(&self, step: &mut Step, from: StationId, serial: u32) {
        let page = LogPage { serial: Some(serial), ..std::mem::take(&mut step.excerpt.page) };
        step.hint(from, Hint::Log(Gossip::Page(page)));
    }

    /// Asks for the next page, or ends the fetch. The page's entries must have been handled
    /// already.
    pub fn after_page(
        &mut self,
        step: &mut Step,
        from: StationId,
        serial: Option<u32>,
        after: Option<Arrival>,
    ) {
        let SyncState { fetch: Some(fetch), serial: awaited, .. } = &mut self.sync else {
            return;
        };
        if from != fetch.from || serial != Some(*awaited) {
            return;
        }

        if after > fetch.after {
            fetch.after = after;
            fetch.attempts = 0;
            return self.ask(step);
        }
        self.end_fetch(step);
    }

    fn end_fetch(&mut self, step: &mut Step) {
        if self.sync.fetch.as_ref().is_some_and(|fetch| fetch.began_at < self.tip.last) {
            self.tell_heads(step);
        }
        self.fetch_next(step);
    }

    /// The request that awaits its page, and how long that may take.
    pub fn awaited_page(&self) -> Option<(u32, Duration)> {
        let fetch = self.sync.fetch.as_ref()?;
        Some((self.sync.serial, Duration::from_secs(fetch.attempts.into())))
    }

    pub fn on_page_overdue(&mut self, step: &mut Step) {
        match &self.sync.fetch {
            Some(fetch) if fetch.attempts < ATTEMPTS && step.world.reaches(fetch.from) => {
                self.ask(step)
            }
            _ => self.end_fetch(step),
        }
    }

    /// Gives a new entry that came from `from` to the members that `from` has no link with.
    pub fn pass_on(&self, step: &mut Step, from: StationId, aged: &AgedEntry) {
        let author = aged.entry.signer();
        let has_link = |sender: StationId, station: &StationId| {
            self.sync.reach.get(&sender).is_some_and(|reach| reach.contains(station))
        };
        let is_served = |station: &StationId| {
            [from, author].contains(station) || has_link(from, station) || has_link(author, station)
        };

        for station in self.sync.linked.iter().filter(|station| !is_served(station)) {
            let page = LogPage { entries: vec![aged.clone()], ..LogPage::default() };
            step.hint(*station, Hint::Log(Gossip::Page(page)));
        }
    }
}
