//! What a station knows of an entry without reading it, and how that gets to and from the store.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ids::{CollabId, EntryId, MsgId},
    log::{Arrival, Gossip, LogPage, SignedEntry},
    time::Timestamp,
};

/// Names an entry that bears on whether its descendants are valid. Each station numbers its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark(pub u32);

/// A set of marks, a bit each.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Marks(pub Vec<u8>);

impl Marks {
    pub fn has(&self, Mark(bit): Mark) -> bool {
        self.0.get(bit as usize / 8).is_some_and(|byte| byte & 1 << (bit % 8) != 0)
    }

    pub fn add(&mut self, Mark(bit): Mark) {
        self.0.resize(self.0.len().max(bit as usize / 8 + 1), 0);
        self.0[bit as usize / 8] |= 1 << (bit % 8);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own |= other);
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub arrival: Arrival,
    /// The longest way from the first entry. With the id, it gives the order of the log.
    pub depth: u32,
    /// Whoever has this entry has all that arrived here up to this.
    pub covers: Arrival,
    /// Its own and its ancestors'.
    pub marks: Marks,
}

/// The part of a log that stays in memory.
#[derive(Default)]
pub struct Tip {
    pub last: Arrival,
    pub posts: u32,
    /// The entries that no other names as a parent.
    pub heads: BTreeMap<EntryId, Node>,
    pub rungs: BTreeMap<Arrival, EntryId>,
}

/// Arrivals at doubling distances back from `last`. Another station that has one of them can tell
/// from it where to start sending.
pub fn rungs(Arrival(last): Arrival) -> impl Iterator<Item = Arrival> {
    let last_two_multiples = move |power: u32| {
        let count: u32 = last >> power;
        [count, count.saturating_sub(1)].map(|count| Arrival(count << power))
    };
    (0..u32::BITS).flat_map(last_two_multiples).filter(|rung| rung.0 > 0)
}

pub struct Appended {
    pub id: EntryId,
    pub node: Node,
    /// The heads that are its parents.
    pub replaces: Vec<EntryId>,
    pub posts: u32,
    pub written: Timestamp,
    pub msg_id: Option<MsgId>,
    pub is_memory: bool,
    pub signed: SignedEntry,
}

/// What must be read from the store before a step can deal with a frame.
#[derive(Default)]
pub struct ExcerptRequest {
    pub nodes: BTreeSet<EntryId>,
    /// A page that starts after this, and after all that the nodes cover.
    pub page_after: Option<Arrival>,
}

impl ExcerptRequest {
    pub fn of_entries<'a>(
        collab: CollabId,
        entries: impl IntoIterator<Item = &'a SignedEntry>,
    ) -> Self {
        #[derive(Deserialize)]
        struct Parents {
            parents: Vec<EntryId>,
        }

        let mut nodes = BTreeSet::new();
        for signed in entries.into_iter().take(PAGE_ENTRIES) {
            let parents = serde_json::from_str(&signed.body).map(|Parents { parents }| parents);
            nodes
                .extend(parents.into_iter().flatten().take(MAX_PARENTS).chain([signed.id(collab)]));
        }
        Self { nodes, page_after: None }
    }

    pub fn of_gossip(collab: CollabId, gossip: &Gossip) -> Self {
        let (ids, page_after) = match gossip {
            Gossip::Page(page) => {
                return Self::of_entries(collab, page.entries.iter().map(|aged| &aged.entry));
            }
            Gossip::Heads { heads, .. } => (heads, None),
            Gossip::Want { have, after, .. } => (have, Some(after.unwrap_or_default())),
        };
        Self { nodes: ids.iter().copied().take(3 * MAX_PARENTS).collect(), page_after }
    }
}

/// What the store had of a [`ExcerptRequest`].
#[derive(Default)]
pub struct Excerpt {
    pub nodes: BTreeMap<EntryId, Node>,
    pub page: LogPage,
}

/// An entry as JSON, and so also a page of them: with its envelope, that fits in a frame.
pub const MAX_ENTRY_BYTES: usize = 224 * 1024;

/// Checking the signatures of one page holds up the core for some milliseconds.
pub const PAGE_ENTRIES: usize = 256;

/// Honest members leave one head for each station at most.
pub const MAX_PARENTS: usize = 64;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rungs_are_few_and_can_be_kept_up_without_reading_the_log() {
        let at = |last| rungs(Arrival(last)).map(|rung| rung.0).collect::<BTreeSet<_>>();
        for last in 1..5_000 {
            assert!(at(last).iter().all(|rung| *rung == last || at(last - 1).contains(rung)));
            assert!(at(last).len() <= 26 && at(last).contains(&last));
        }
    }
}
