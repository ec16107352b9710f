//! The shared log of a collab. Each entry is signed, its id is its hash, and it names the heads that
//! its author knew, so any member can fill another's gaps and all come to the same order.
//!
//! Like a mode, it is pure. The mode that owns it says who is a member and which entries are valid.
//! An entry whose parents are missing is never kept: they are asked for, and it comes again.

mod sync;
mod vouched;

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use waystation_protocol::{
    ids::{CollabId, EntryId},
    log::{Act, Arrival, Entry, SignedEntry},
    sharing::Texts,
    to_json,
};

use crate::{
    log_index::{Appended, MAX_ENTRY_BYTES, MAX_PARENTS, Mark, Marks, Node, Tip, rungs},
    step::Step,
};
use sync::SyncState;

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
    /// Its marks are its ancestors', until the mode adds one.
    pub node: Node,
}

/// Why an entry is not appended.
#[derive(Clone, Copy, PartialEq)]
pub enum EntryProblem {
    Known,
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
        let entry = signed.read().filter(|entry| entry.parents.len() <= MAX_PARENTS);
        let entry =
            entry.filter(|_| to_json(&signed).len() <= MAX_ENTRY_BYTES).ok_or(EntryProblem::Bad)?;
        let parents = entry.parents.iter().map(|parent| step.excerpt.nodes.get(parent));
        let parents: Option<Vec<_>> = parents.collect();
        if !signed.is_genuine(self.collab) {
            return Err(EntryProblem::Bad);
        }
        let node = self.child_of(&entry.parents, parents.ok_or(EntryProblem::Orphan)?);
        // Whoever passed it on could have put anything beside it.
        let author = signed.signer();
        let records = entry.act.shared().map_or(&[][..], |shared| &shared.records);
        signed.detached.retain(|id, text| {
            records.iter().any(|packed| packed.id(author) == *id && packed.vouches_for(text))
        });
        Ok(CheckedEntry { id, signed, entry, node })
    }

    /// An entry of this station's, after all that it knows. `seat` has the mark that seats its author.
    pub fn write(
        &self,
        step: &Step,
        seat: Option<(EntryId, Mark)>,
        act: Act,
        texts: Texts,
    ) -> CheckedEntry {
        let mut heads = self.deepest_heads();
        if heads.len() > MAX_PARENTS {
            let seating = heads
                .iter()
                .position(|(_, node)| seat.is_some_and(|(_, mark)| node.marks.has(mark)));
            heads.swap(MAX_PARENTS - 1, seating.unwrap_or(0).max(MAX_PARENTS - 1));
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
            node.covers = arrival;
        }
        node
    }

    /// `age`: how long ago it was written. Nothing may have been appended since it was fitted.
    pub fn append(&mut self, step: &mut Step, checked: &CheckedEntry, age: Duration) {
        let CheckedEntry { id, signed, entry, node } = checked;
        let tip = &mut self.tip;
        let replaces =
            entry.parents.iter().copied().filter(|id| tip.heads.remove(id).is_some()).collect();
        let msg_id = match &entry.act {
            Act::Post(post) => Some(post.message.msg_id),
            _ => None,
        };
        tip.last = node.arrival;
        tip.posts += u32::from(msg_id.is_some());
        tip.heads.insert(*id, node.clone());
        tip.rungs.insert(node.arrival, *id);
        let kept: BTreeSet<_> = rungs(tip.last).collect();
        tip.rungs.retain(|rung, _| kept.contains(rung));
        self.sync.got(id);
        step.excerpt.nodes.insert(*id, node.clone());
        let id = *id;
        let node = node.clone();
        let signed = signed.clone();
        let written = step.world.now - age;
        let posts = tip.posts;
        let is_memory = entry.act.shared().is_some();
        step.append(Appended { id, node, replaces, posts, written, msg_id, is_memory, signed });
    }
}
