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
    /// By the entry that made each.
    places: BTreeMap<EntryId, Membership>,
    originator: Option<SeatId>,
    ends: Vec<Mark>,
    marks: u32,
}

/// One stay of one session.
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
    leaves: Vec<Mark>,
}

impl Membership {
    pub fn has_left(&self) -> bool {
        !self.leaves.is_empty()
    }

    pub fn is_seated_in(&self, marks: &Marks) -> bool {
        marks.has(self.mark) && !self.leaves.iter().any(|leave| marks.has(*leave))
    }
}

impl Roster {
    pub fn get(&self, id: &EntryId) -> Option<&Membership> {
        self.places.get(id)
    }

    pub fn all(&self) -> impl Iterator<Item = (&EntryId, &Membership)> {
        self.places.iter()
    }

    pub fn seated(&self) -> impl Iterator<Item = (&EntryId, &Membership)> {
        self.all().filter(|(_, place)| !place.has_left())
    }

    /// Each seated session once: one may be seated again before its leaving is known here.
    pub fn members(&self) -> BTreeMap<&SeatId, &Membership> {
        let mut places: Vec<_> = self.seated().map(|(_, place)| place).collect();
        places.sort_by_key(|place| place.depth);
        places.into_iter().map(|place| (&place.who.seat, place)).collect()
    }

    pub fn stations(&self) -> BTreeSet<StationId> {
        self.seated().map(|(_, place)| place.who.seat.station).collect()
    }

    pub fn originator(&self) -> Option<&SeatId> {
        self.originator.as_ref()
    }

    /// The originator has ended it, or the last seat has left.
    pub fn has_ended(&self) -> bool {
        !self.ends.is_empty() || (self.originator.is_some() && self.seated().next().is_none())
    }

    pub fn allows(
        &self,
        collab: CollabId,
        CheckedEntry { signed, entry, node, .. }: &CheckedEntry,
    ) -> bool {
        let is_whole = |who: &Author, contact: &Contact| contact.key.id() == who.seat.station;
        if let Act::Open { nonce, who, contact, .. } = &entry.act {
            return self.originator.is_none()
                && entry.parents.is_empty()
                && CollabId::derive(signed.signer(), *nonce) == collab
                && who.seat.station == signed.signer()
                && is_whole(who, contact);
        }
        let Some(author) = entry.seat.and_then(|seat| self.get(&seat)) else { return false };
        let is_proper = match &entry.act {
            Act::Seat { who, contact, .. } => is_whole(who, contact),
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

    /// Takes in an entry that it allows, and marks it if it bears on later ones. Says whether
    /// anything has changed.
    pub fn note(&mut self, CheckedEntry { id, entry, node, .. }: &mut CheckedEntry) -> bool {
        let mark = Mark(self.marks);
        let place = |who: &Author, invite, contact: &Contact| Membership {
            who: who.clone(),
            invite,
            contact: Some(contact.clone()),
            dormant: false,
            depth: node.depth,
            arrival: node.arrival,
            mark,
            leaves: Vec::new(),
        };
        match (&entry.act, entry.seat.and_then(|seat| self.places.get_mut(&seat))) {
            (Act::Open { who, contact, .. }, _) => {
                self.originator = Some(who.seat.clone());
                self.places.insert(*id, place(who, None, contact));
            }
            (Act::Seat { invite, who, contact }, _) => {
                _ = self.places.insert(*id, place(who, Some(*invite), contact))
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
