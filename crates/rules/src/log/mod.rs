//! The shared log of a collab. Each entry is signed, its id is its hash, and it names the heads
//! that its author knew, so any member can fill another's gaps and all come to the same order.
//!
//! Like a mode, the log has no socket, clock or SQL. The mode that owns it says who is a member and
//! which entries are valid. An entry whose parents are missing is never kept: they are asked for,
//! and it comes again.

mod sync;
mod vouched;

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use sync::SyncState;
use waystation_protocol::{
    ids::{CollabId, EntryId},
    log::{Act, Arrival, Entry, SignedEntry},
    sharing::Texts,
    to_json,
};

use crate::{
    log_index::{Appended, MAX_ENTRY_BYTES, MAX_PARENTS, Mark, Marks, Node, Tip, checkpoints},
    step::Step,
};

pub struct Log {
    collab: CollabId,
    tip: Tip,
    sync: SyncState,
}

/// An entry that is genuine and has all its ancestors here.
pub struct CheckedEntry {
    pub id: EntryId,
    pub signed: SignedEntry,
    pub entry: Entry,
    /// It has only its ancestors' marks until the mode adds one for this entry.
    pub node: Node,
}

/// Why an entry is not appended.
#[derive(Clone, Copy, PartialEq)]
pub enum EntryProblem {
    /// It is in the log already.
    Known,
    /// One of its parents is missing.
    Orphan,
    /// Forged, malformed or too large.
    Bad,
}

impl Log {
    pub fn new(collab: CollabId, tip: Tip) -> Self {
        Self { collab, tip, sync: SyncState::default() }
    }

    pub fn last(&self) -> Arrival {
        self.tip.last
    }

    pub fn posts(&self) -> u32 {
        self.tip.posts
    }

    /// Checks another station's entry, and works out where it would stand in the log.
    ///
    /// The step's excerpt must hold the entry and its parents, if the store does.
    pub fn check(
        &self,
        step: &Step,
        mut signed: SignedEntry,
    ) -> Result<CheckedEntry, EntryProblem> {
        let id = signed.id(self.collab);
        if step.excerpt.nodes.contains_key(&id) {
            return Err(EntryProblem::Known);
        }

        let entry = signed.read().ok_or(EntryProblem::Bad)?;
        let is_too_large =
            entry.parents.len() > MAX_PARENTS || to_json(&signed).len() > MAX_ENTRY_BYTES;
        // This comes before the check of the parents, so that a forged entry never starts a fetch.
        if is_too_large || !signed.is_genuine(self.collab) {
            return Err(EntryProblem::Bad);
        }

        let mut parents = Vec::new();
        for parent in &entry.parents {
            parents.push(step.excerpt.nodes.get(parent).ok_or(EntryProblem::Orphan)?);
        }
        let node = self.child_of(&entry.parents, parents);

        // The texts beside an entry are not signed, so whoever passed it on could have changed
        // them. Only those that a signed record vouches for are kept.
        let author = signed.signer();
        let records = entry.act.shared().map_or(&[][..], |shared| &shared.records);
        signed.detached.retain(|id, text| {
            records.iter().any(|packed| packed.id(author) == *id && packed.vouches_for(text))
        });
        Ok(CheckedEntry { id, signed, entry, node })
    }

    /// Signs a new entry whose parents are the current heads. `seat` is the entry that seated its
    /// author, with that entry's mark.
    pub fn write(
        &self,
        step: &Step,
        seat: Option<(EntryId, Mark)>,
        act: Act,
        texts: Texts,
    ) -> CheckedEntry {
        let mut heads = self.deepest_heads();
        if heads.len() > MAX_PARENTS {
            // An entry is valid only if its author's seat is among its ancestors. So if the first
            // head that descends from the seat would be cut off, it takes the last place that is
            // kept.
            let last_kept = MAX_PARENTS - 1;
            if let Some((_, mark)) = seat
                && let Some(seated) = heads.iter().position(|(_, node)| node.marks.has(mark))
                && seated > last_kept
            {
                heads.swap(last_kept, seated);
            }
            heads.truncate(MAX_PARENTS);
        }

        let (parents, nodes): (Vec<_>, Vec<_>) = heads.into_iter().unzip();
        let node = self.child_of(&parents, nodes);
        let entry = Entry { parents, seat: seat.map(|(id, _)| id), ts: step.world.now, act };
        let signed = step.world.signer.sign(self.collab, &entry).beside(texts);
        CheckedEntry { id: signed.id(self.collab), signed, entry, node }
    }

    fn deepest_heads(&self) -> Vec<(EntryId, &Node)> {
        let mut heads: Vec<_> = self.tip.heads.iter().map(|(id, node)| (*id, node)).collect();
        heads.sort_by_key(|(_, node)| Reverse(node.depth));
        heads
    }

    fn child_of(&self, ids: &[EntryId], parents: Vec<&Node>) -> Node {
        let arrival = Arrival(self.tip.last.0 + 1);
        let mut node =
            Node { arrival, depth: 0, covers: Arrival::default(), marks: Marks::default() };
        for parent in parents {
            node.depth = node.depth.max(parent.depth + 1);
            node.covers = node.covers.max(parent.covers);
            node.marks.merge(&parent.marks);
        }

        if self.tip.heads.keys().all(|head| ids.contains(head)) {
            // It descends from every head, and so from every entry that is here.
            node.covers = arrival;
        }
        node
    }

    /// Appends an entry that was written `age` ago.
    ///
    /// Nothing else may have been appended since `checked` was made, because its node already holds
    /// the next arrival number.
    pub fn append(&mut self, step: &mut Step, checked: &CheckedEntry, age: Duration) {
        let CheckedEntry { id, signed, entry, node } = checked;
        let tip = &mut self.tip;
        let mut replaces = Vec::new();
        for parent in &entry.parents {
            if tip.heads.remove(parent).is_some() {
                replaces.push(*parent);
            }
        }
        tip.heads.insert(*id, node.clone());
        tip.last = node.arrival;

        let msg_id = match &entry.act {
            Act::Post(post) => Some(post.message.msg_id),
            _ => None,
        };
        if msg_id.is_some() {
            tip.posts += 1;
        }

        tip.checkpoints.insert(node.arrival, *id);
        let kept: BTreeSet<_> = checkpoints(tip.last).collect();
        tip.checkpoints.retain(|checkpoint, _| kept.contains(checkpoint));

        self.sync.note_arrival(id);
        // A later entry of the same page may name this one as a parent.
        step.excerpt.nodes.insert(*id, node.clone());
        step.append(Appended {
            id: *id,
            node: node.clone(),
            replaces,
            posts: tip.posts,
            written: step.world.now - age,
            msg_id,
            is_memory: entry.act.shared().is_some(),
            signed: signed.clone(),
        });
    }
}
