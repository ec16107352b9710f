//! Who sits in a forum, as its log says, and so which entries are valid.
//!
//! An entry is judged by its ancestors alone, so every station comes to the same verdict.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    contact::Contact,
    ids::{CollabId, EntryId, InviteId, SeatId, StationId},
    log::{Act, Arrival},
    mail::Author,
};

use crate::{
    log::CheckedEntry,
    log_index::{Mark, Marks},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// Every membership, present and past, by the entry that began it.
    #[serde(rename = "places")]
    memberships: BTreeMap<EntryId, Membership>,
    originator: Option<SeatId>,
    /// The marks of the entries that end the forum.
    ends: Vec<Mark>,
    /// How many marks have been given out.
    marks: u32,
}

/// One session's time in the forum, from being seated until it leaves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub who: Author,
    pub invite: Option<InviteId>,
    /// None once it has left.
    pub contact: Option<Contact>,
    pub dormant: bool,
    pub depth: u32,
    pub arrival: Arrival,
    pub mark: Mark,
    /// The marks of the entries in which it left.
    leaves: Vec<Mark>,
}

impl Membership {
    pub fn has_left(&self) -> bool {
        !self.leaves.is_empty()
    }

    /// Whether it was seated, and had not left, as far as an entry with these marks knew.
    pub fn is_seated_in(&self, marks: &Marks) -> bool {
        marks.has(self.mark) && !self.leaves.iter().any(|leave| marks.has(*leave))
    }
}

impl Roster {
    pub fn get(&self, id: &EntryId) -> Option<&Membership> {
        self.memberships.get(id)
    }

    pub fn all(&self) -> impl Iterator<Item = (&EntryId, &Membership)> {
        self.memberships.iter()
    }

    pub fn seated(&self) -> impl Iterator<Item = (&EntryId, &Membership)> {
        self.all().filter(|(_, membership)| !membership.has_left())
    }

    /// Each seated session once, with its latest membership. A session can have two, if it was
    /// seated again before its leaving was known here.
    pub fn members(&self) -> BTreeMap<&SeatId, &Membership> {
        let mut memberships: Vec<_> = self.seated().map(|(_, membership)| membership).collect();
        memberships.sort_by_key(|membership| membership.depth);
        memberships.into_iter().map(|membership| (&membership.who.seat, membership)).collect()
    }

    pub fn stations(&self) -> BTreeSet<StationId> {
        self.seated().map(|(_, membership)| membership.who.seat.station).collect()
    }

    pub fn originator(&self) -> Option<&SeatId> {
        self.originator.as_ref()
    }

    /// The originator has ended it, or the last seat has left.
    pub fn has_ended(&self) -> bool {
        !self.ends.is_empty() || (self.originator.is_some() && self.seated().next().is_none())
    }

    /// Whether an entry is valid.
    pub fn allows(
        &self,
        collab: CollabId,
        CheckedEntry { signed, entry, node, .. }: &CheckedEntry,
    ) -> bool {
        let owns_contact = |who: &Author, contact: &Contact| contact.key.id() == who.seat.station;
        if let Act::Open { nonce, who, contact, .. } = &entry.act {
            return self.originator.is_none()
                && entry.parents.is_empty()
                && CollabId::derive(signed.signer(), *nonce) == collab
                && who.seat.station == signed.signer()
                && owns_contact(who, contact);
        }

        let Some(author) = entry.seat.and_then(|seat| self.get(&seat)) else { return false };
        let is_proper = match &entry.act {
            Act::Seat { who, contact, .. } => owns_contact(who, contact),
            Act::Post(post) => {
                !post.message.kind.is_only_for_dispatch() && post.message.work.any_field().is_none()
            }
            Act::Memory(shared) | Act::Records(shared) => shared.session == author.who.seat.session,
            Act::End => self.originator() == Some(&author.who.seat),
            _ => true,
        };
        is_proper
            && author.who.seat.station == signed.signer()
            && author.is_seated_in(&node.marks)
            && !self.ends.iter().any(|end| node.marks.has(*end))
    }

    /// Applies a valid entry, and gives it a mark if it decides whether later ones are valid.
    /// Returns whether the roster has changed.
    pub fn note(&mut self, CheckedEntry { id, entry, node, .. }: &mut CheckedEntry) -> bool {
        let mark = Mark(self.marks);
        let membership = |who: &Author, invite, contact: &Contact| Membership {
            who: who.clone(),
            invite,
            contact: Some(contact.clone()),
            dormant: false,
            depth: node.depth,
            arrival: node.arrival,
            mark,
            leaves: Vec::new(),
        };
        match (&entry.act, entry.seat.and_then(|seat| self.memberships.get_mut(&seat))) {
            (Act::Open { who, contact, .. }, _) => {
                self.originator = Some(who.seat.clone());
                self.memberships.insert(*id, membership(who, None, contact));
            }
            (Act::Seat { invite, who, contact }, _) => {
                self.memberships.insert(*id, membership(who, Some(*invite), contact));
            }
            (Act::Leave, Some(author)) => {
                author.leaves.push(mark);
                author.contact = None;
            }
            (Act::End, _) => self.ends.push(mark),
            (Act::Rename { names, dormant }, Some(author)) => {
                author.who = Author::new(author.who.seat.clone(), names.clone());
                author.dormant = *dormant;
                return true;
            }
            _ => return false,
        }

        node.marks.add(mark);
        self.marks += 1;
        true
    }
}
