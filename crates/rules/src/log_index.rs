//! The index of a shared log: what a station knows of each entry without reading it, and the types
//! that carry this to and from the store.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ids::{CollabId, EntryId, MsgId},
    log::{Arrival, Gossip, LogPage, SignedEntry},
    time::Timestamp,
};

/// A small number for an entry that decides whether its descendants are valid, such as one that
/// seats a member. Each station numbers these entries itself, so a mark means nothing on another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark(pub u32);

/// A set of marks, with one bit for each.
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
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            *own |= other;
        }
    }
}

/// Where one entry stands in the log.
#[derive(Clone, Debug)]
pub struct Node {
    pub arrival: Arrival,
    /// The length of the longest path from the first entry. With the id, it gives the order of the
    /// log.
    pub depth: u32,
    /// A station that has this entry also has every entry that arrived here up to this arrival.
    pub covers: Arrival,
    /// The marks of this entry and of all its ancestors.
    pub marks: Marks,
}

/// The part of a log that stays in memory.
#[derive(Default)]
pub struct Tip {
    pub last: Arrival,
    pub posts: u32,
    /// The entries that no other names as a parent.
    pub heads: BTreeMap<EntryId, Node>,
    /// The entries at the arrivals that [`checkpoints`] gives.
    pub checkpoints: BTreeMap<Arrival, EntryId>,
}

/// Checkpoints of a log: arrivals at doubling distances back from `last`. Another station that has
/// one of these entries can tell from it where to start sending.
pub fn checkpoints(Arrival(last): Arrival) -> impl Iterator<Item = Arrival> {
    let last_two_multiples = move |power: u32| {
        let count: u32 = last >> power;
        [count, count.saturating_sub(1)].map(|count| Arrival(count << power))
    };
    (0..u32::BITS).flat_map(last_two_multiples).filter(|checkpoint| checkpoint.0 > 0)
}

/// A new entry, with all that the store writes for it.
pub struct Appended {
    pub id: EntryId,
    pub node: Node,
    /// Its parents that were heads until now.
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
    /// Asks for a page that starts after this arrival, and after all that the nodes cover.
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
            if let Ok(Parents { parents }) = serde_json::from_str(&signed.body) {
                nodes.extend(parents.into_iter().take(MAX_PARENTS));
            }
            nodes.insert(signed.id(collab));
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
        Self { nodes: ids.iter().copied().take(MAX_GOSSIP_IDS).collect(), page_after }
    }
}

/// What the store found for an [`ExcerptRequest`].
#[derive(Default)]
pub struct Excerpt {
    pub nodes: BTreeMap<EntryId, Node>,
    pub page: LogPage,
}

/// The largest entry, and the largest page of entries, as JSON. It leaves room in a network frame
/// for the envelope, because a receiver refuses a larger frame and the entry could then never
/// spread.
pub const MAX_ENTRY_BYTES: usize = 224 * 1024;
const _: () = assert!(MAX_ENTRY_BYTES < waystation_protocol::peer::MAX_FRAME_BYTES);

/// The most entries in a page that this station sends. Its receiver checks their signatures in one
/// step, which holds up its core for about 2 ms.
pub const SENT_PAGE_ENTRIES: usize = 32;
/// The most entries of a page that are taken. Release 0.2 sends this many.
pub(crate) const PAGE_ENTRIES: usize = 256;
const _: () = assert!(SENT_PAGE_ENTRIES <= PAGE_ENTRIES);

/// The most parents that an entry may name. Honest members leave at most one head for each station.
pub(crate) const MAX_PARENTS: usize = 64;

/// The most ids of one gossip frame that are looked up. A request for a page names its sender's
/// heads and its checkpoints, of which there are at most two for each bit of an arrival.
const MAX_GOSSIP_IDS: usize = 3 * MAX_PARENTS;
const _: () = assert!(MAX_PARENTS + 2 * u32::BITS as usize <= MAX_GOSSIP_IDS);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checkpoints_are_few_and_can_be_kept_up_without_reading_the_log() {
        let at = |last| {
            checkpoints(Arrival(last)).map(|checkpoint| checkpoint.0).collect::<BTreeSet<_>>()
        };
        for last in 1..5_000 {
            assert!(
                at(last)
                    .iter()
                    .all(|checkpoint| *checkpoint == last || at(last - 1).contains(checkpoint))
            );
            assert!(at(last).len() <= 26 && at(last).contains(&last));
        }
    }
}
