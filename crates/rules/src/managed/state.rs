//! What a station stores of a managed collab.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ids::{CollabId, InviteId, OfferId, SeatId, SessionId, StationId},
    ledger::{CollabSeed, FreezeReason, Ledger, SignedLedger},
    mail::Author,
    text::{Name, Topic},
    time::Timestamp,
};

use super::early_mail::EarlyMail;
use crate::membership::{Invitations, Offers, Seats};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub(super) id: CollabId,
    /// None while this station has only asked to join.
    #[serde(rename = "birth")]
    pub(super) seed: Option<CollabSeed>,
    /// The manager's station.
    #[serde(rename = "home")]
    pub(super) host: StationId,
    pub(super) name: Name,
    /// As of the last invitation. Members have the current one in the ledger.
    pub(super) topic: Topic,
    /// None until a session here is seated.
    pub(super) ledger: Option<Ledger>,

    // As a guest:
    pub(super) seats: Seats<Horizon>,
    #[serde(flatten)]
    pub(super) offers: Offers,
    #[serde(default)]
    pub(super) replica: LedgerCopy,

    // As the host:
    pub(super) invitations: Invitations,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) early_mail: Vec<EarlyMail>,
    #[serde(default)]
    pub(super) requests: Vec<JoinRequest>,
    /// Every station that was ever invited or seated, with the last board entry that it has been
    /// sent.
    pub(super) guests: BTreeMap<StationId, u32>,
    pub(super) last_join_seq: u32,
    pub(super) handover: Option<RoleOffer>,
}

/// What every station, host or guest, tracks about the ledger and about changes of manager.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LedgerCopy {
    /// The ledger as it was last signed, to pass on.
    #[serde(rename = "sealed")]
    pub signed_ledger: Option<SignedLedger>,
    /// The ledger that brought the last forced term. A station without a seat is shown only this
    /// one.
    #[serde(rename = "deposition")]
    pub forced_ledger: Option<SignedLedger>,
    /// Managers of past terms whose last mail may still be on its way.
    pub outgoing: BTreeMap<u32, SeatId>,
    /// When the takeover window closes.
    pub window_until: Option<Timestamp>,
    pub freeze: Option<Freeze>,
    /// `ws_decide` has ended the collab for this station alone.
    pub is_terminated: bool,
    /// The offer of the role that a session here has yet to answer.
    pub offered: Option<RoleOffer>,
    /// Sessions here that have asked for the role, or accepted it.
    pub aspirants: BTreeSet<SessionId>,
    /// Joining sessions here that asked for their seats.
    pub asked: BTreeSet<SessionId>,
}

impl State {
    pub(super) fn new(id: CollabId, host: StationId, name: Name, topic: Topic) -> Self {
        Self {
            id,
            seed: None,
            host,
            name,
            topic,
            ledger: None,
            seats: Seats::default(),
            offers: Offers::default(),
            replica: LedgerCopy::default(),
            invitations: Invitations::default(),
            early_mail: Vec::new(),
            requests: Vec::new(),
            guests: BTreeMap::new(),
            last_join_seq: 0,
            handover: None,
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.replica.is_terminated
            || self.ledger.as_ref().is_some_and(|ledger| ledger.status.has_ended())
    }

    /// The manager's session, if it is on the station `me` and the collab has not ended.
    pub fn role_holder(&self, me: StationId) -> Option<&SessionId> {
        let manager = self.ledger.as_ref()?.manager.as_ref()?;
        if manager.station == me && !self.has_ended() { Some(&manager.session) } else { None }
    }

    pub fn is_lasting(&self) -> bool {
        self.ledger.as_ref().is_some_and(|ledger| ledger.lasting) && !self.has_ended()
    }
}

/// Where the collab stood when a seat left it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Horizon {
    pub topic: Topic,
    pub board_seq: u32,
    pub join_seq: u32,
    /// The time of the last event, by its host's clock. It is used only if `version` is `None`.
    pub event_at: Timestamp,
    /// The ledger's version. `None` if release 0.1 stored this horizon.
    pub version: Option<u32>,
}

/// A session's request to join, as the host keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct JoinRequest {
    pub id: InviteId,
    pub who: Author,
    pub expires: Timestamp,
}

/// An offer of the manager's role.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RoleOffer {
    pub id: OfferId,
    pub to: SeatId,
    pub expires: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Freeze {
    pub reason: FreezeReason,
    /// None once the members have been reminded.
    pub remind_at: Option<Timestamp>,
}
