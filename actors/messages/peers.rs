//! Messages for the parent of the peer actors.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use waystation_protocol::{
    beacon::Beacon,
    contact::Contact,
    dispatch::{Grant, Trust},
    error::Failure,
    ids::{CollabId, Nonce, StationId},
    pairing::PairingCode,
    peer::{About, Frame, KeyConflict},
    query::{PeerQuery, Response},
    time::Timestamp,
};
use waystation_sqlite::StoreError;

use super::QuerySource;
use crate::{
    net::{Link, Links, Streams},
    runtime::Reply,
};

pub enum PeersMsg {
    Accepted(Link),
    Sighted(Beacon, SocketAddr),
    /// A fellow member has said where a station is.
    Introduced(Contact),
    /// A link has confirmed a station's name and address.
    Learned(StationId, About, IpAddr),
    /// Another station's key is in use in two places.
    Copied(StationId, KeyFinding),
    /// This station's key is in use in two places.
    OwnKeyCopied(OwnKeyEvidence),
    /// The station runs this release, and the two do not understand each other.
    UpgradeNeeded(StationId, semver::Version),
    /// The station is of a later release, and has sent a payload that this one cannot read.
    UnreadPayload(StationId),
    /// The outbox has something new.
    Posted(StationId, CollabId),
    /// The store has a new notice of erasure.
    Erasures,
    /// Sends a frame that may be lost.
    Send(StationId, Frame),
    Meet(StationId, Reply<Option<About>>),
    Query(StationId, PeerQuery, Reply<Option<Response>>),
    Streams(StationId, Reply<Option<Arc<dyn Streams>>>),
    Edit(StationId, HostEdit, Reply<Result<(), StoreError>>),
    /// Makes a pairing code that gives these grants, and says when it expires.
    OfferPairing(BTreeSet<Grant>, Reply<Result<(PairingCode, Timestamp), Failure>>),
    /// A station shows the secret of a pairing code.
    Redeem {
        source: QuerySource,
        secret: Nonce,
        attempt: Nonce,
    },
    /// Local sessions, the stations that collabs need, or the config have changed.
    Changed,
    /// The store may hold something that nobody has told us of.
    Recheck,
    /// The directory has news of a known host that the store has failed to take.
    HostUnsaved,
    /// Asks for the endpoint to dial from.
    Endpoint(Reply<Option<Arc<dyn Links>>>),
    /// Answered once all that was sent before it has been dealt with.
    CatchUp(Reply<()>),
    /// The station's actor was no longer needed, and has stopped.
    Retired(StationId),
}

/// What a person can do to a known host.
#[derive(Clone)]
pub enum HostEdit {
    Keep,
    Trust(Trust),
    /// Gives the grant, and trusts the station.
    Allow(Grant),
    /// Takes back one grant, or all of them if None.
    Deny(Option<Grant>),
    /// Makes it one of this person's own stations, and gives it these grants.
    Pair(BTreeSet<Grant>),
    Forget,
}

/// What has been found out about another station's key.
pub enum KeyFinding {
    /// Two cores have it now.
    Together { original: SocketAddr, copy: SocketAddr },
    /// Two copies of its data root take turns.
    InTurn,
    /// It is used from a new copy, as it is after a restore.
    Moved,
}

/// How this station has learned that another has its key.
pub enum OwnKeyEvidence {
    /// A station that it works with says so.
    Reported(StationId, KeyConflict),
    /// The other has answered a probe from this address.
    Answered(SocketAddr),
}
