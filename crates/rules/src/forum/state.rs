//! What a station stores of a forum, beside its log.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ids::{InviteId, SessionId, StationId},
    ledger::CollabSeed,
    log::Arrival,
    text::{Name, Topic},
    time::Timestamp,
};

use super::{knocks::Knocks, roster::Roster};
use crate::membership::{Invitations, Offers, Seats};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    #[serde(rename = "birth")]
    pub(super) seed: CollabSeed,
    /// As the last invitation gave them, until the log's first entry is here.
    pub(super) name: Name,
    pub(super) topic: Topic,
    pub(super) lasting: bool,
    pub(super) roster: Roster,
    pub(super) seats: Seats<Horizon>,
    pub(super) offers: Offers,
    pub(super) invitations: Invitations,
    /// Stations that a session here has invited, or been invited by.
    pub(super) acquaintances: BTreeSet<StationId>,
    /// Invitations that were accepted here, whose seats have yet to appear in the log.
    pub(super) accepted: Vec<Accepted>,
    pub(super) knocks: Knocks,
    /// Members' stations that nobody has heard of for `messageTtlMs`. Only this station stops
    /// counting them, and only until they return.
    pub(super) lapsed: BTreeSet<StationId>,
    /// For each session, how many posts it has missed and not been told of yet.
    pub(super) missed: BTreeMap<SessionId, u32>,
    /// Once the forum has ended, links are kept until this time, for entries that crossed the end.
    pub(super) open_until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Accepted {
    pub session: SessionId,
    pub invite: InviteId,
    pub inviter: StationId,
}

/// Where the log stood when a seat left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Horizon {
    pub arrival: Arrival,
    pub posts: u32,
}

impl State {
    pub(super) fn new(seed: CollabSeed, name: Name, topic: Topic) -> Self {
        Self {
            seed,
            name,
            topic,
            lasting: false,
            roster: Roster::default(),
            seats: Seats::default(),
            offers: Offers::default(),
            invitations: Invitations::default(),
            acquaintances: BTreeSet::new(),
            accepted: Vec::new(),
            knocks: Knocks::default(),
            lapsed: BTreeSet::new(),
            missed: BTreeMap::new(),
            open_until: None,
        }
    }

    pub fn is_lasting(&self) -> bool {
        self.lasting && !self.roster.has_ended()
    }
}
