//! What a station stores of a managed collab.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::protocol::{
    ids::{InviteId, Nonce, SessionCode, SessionId, StationId},
    ledger::{Ledger, SeatState},
    peer::Names,
    text::{Name, Topic},
    time::Timestamp,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// The manager's station.
    pub(super) home: StationId,
    pub(super) nonce: Nonce,
    pub(super) name: Name,
    /// As of the last invitation. Members have the current one in the ledger.
    pub(super) topic: Topic,
    /// None until a session here is seated.
    pub(super) ledger: Option<Ledger>,

    // As a guest:
    pub(super) seats: BTreeMap<SessionId, Seat>,
    pub(super) offers: Vec<Offer>,
    /// So that declining twice is harmless.
    pub(super) declined: BTreeSet<SessionId>,
    /// Until then a repeated invitation must still be known for a duplicate.
    pub(super) keep_until: Timestamp,

    // As the host:
    pub(super) invitations: Vec<Invitation>,
    /// Every station that was ever invited, with the last board entry that it has been sent.
    pub(super) guests: BTreeMap<StationId, u32>,
    pub(super) last_join_seq: u32,
}

impl State {
    pub(super) fn new(home: StationId, nonce: Nonce, name: Name, topic: Topic) -> Self {
        Self {
            home,
            nonce,
            name,
            topic,
            ledger: None,
            seats: BTreeMap::new(),
            offers: Vec::new(),
            declined: BTreeSet::new(),
            keep_until: Timestamp::default(),
            invitations: Vec::new(),
            guests: BTreeMap::new(),
            last_join_seq: 0,
        }
    }

    pub(super) fn sessions_in(&self, state: SeatState) -> Vec<SessionId> {
        self.seats
            .iter()
            .filter(|(_, seat)| seat.state == state)
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Whether `session` is a member or becoming one.
    pub(super) fn holds(&self, session: &SessionId) -> bool {
        self.seats.get(session).is_some_and(|seat| seat.state != SeatState::Left)
    }
}

/// A seat of this station. Only its own session's consent can create one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Seat {
    pub state: SeatState,
    /// None for the creator.
    pub invite: Option<InviteId>,
    /// Set from its leaving until it is a member again.
    pub horizon: Option<Horizon>,
    pub muted: bool,
    /// What the host has been told to call it.
    pub names: Names,
}

impl Seat {
    /// It has been a member, so it may read the ledger.
    pub fn was_seated(&self) -> bool {
        self.state != SeatState::Joining || self.horizon.is_some()
    }
}

/// Where the collab stood when a seat left it. The seat reads nothing that came later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Horizon {
    pub topic: Topic,
    pub board_seq: u32,
    pub join_seq: u32,
    /// Of the last event, by the host's clock.
    pub event_at: Timestamp,
}

/// An invitation as its receiver keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Offer {
    pub id: InviteId,
    pub from: Names,
    pub expires: Timestamp,
    /// The sessions that have yet to answer.
    pub open: BTreeSet<SessionId>,
}

/// An invitation as its sender keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Invitation {
    pub id: InviteId,
    pub station: StationId,
    pub session: Option<SessionCode>,
    pub expires: Timestamp,
    /// Each session answers once, so a removed member cannot come back on it.
    pub answered: BTreeSet<SessionCode>,
}
