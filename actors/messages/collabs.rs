//! Messages for the collabs' actors, and for their parent.

use std::{net::IpAddr, sync::Arc};

use tokio::sync::{OwnedSemaphorePermit, mpsc};
use waystation_protocol::{
    delivery::Receipt,
    ids::{CollabId, SessionId, StationId},
    peer::{Data, Hint, Payload, Refusal},
    query::{PeerQuery, Response},
};
use waystation_rules::{outline::Standing, summary::Summary};
use waystation_store::retention::Extent;

use super::CollabCall;
use crate::runtime::Reply;

pub enum CollabsMsg {
    Call(CollabId, CollabCall),
    Inbound(Inbound),
    Query(QuerySource, PeerQuery),
    /// A query of a session here.
    OwnQuery(PeerQuery, Reply<Option<Response>>),
    To(CollabId, CollabMsg),
    /// Asks for the summaries of the collabs that have an actor. Those that are over have none.
    List(Reply<Vec<Arc<Summary>>>),
    /// Asks for the dispatch group that this station leads for that session's project.
    Group(SessionId, Reply<Option<CollabId>>),
    /// The same for a master that is about to create one. If there is none, it gets the given id.
    ReserveGroup(SessionId, CollabId, Reply<CollabId>),
    /// A session that was started as a master has made a call, or connected.
    Heard(SessionId),
    /// Answers with the collab's summary once that meets the condition, or there is none.
    Await(CollabId, Condition, Settled),
    /// A collab has committed a change.
    Changed(Box<Summary>),
    /// Sessions, links, trust or the config have changed.
    WorldChanged,
    /// The store may hold something that nobody has told us of.
    Recheck,
    /// The actor has stopped. Its collab is over or, with no standing, does not exist.
    Stopped(CollabId, Option<Standing>),
}

pub struct Inbound {
    pub from: StationId,
    pub ip: IpAddr,
    pub data: Data,
    /// Whether the sending station runs a later release than this one.
    pub is_from_newer: bool,
    /// Held until the frame is committed, which bounds what one link can queue here.
    pub permit: OwnedSemaphorePermit,
}

pub type Condition = Box<dyn Fn(&Summary) -> bool + Send>;

pub type Settled = Reply<Option<Arc<Summary>>>;

pub enum CollabMsg {
    Call(CollabCall),
    Inbound(Inbound, Result<Payload, Refusal>),
    Hint(StationId, Hint, OwnedSemaphorePermit),
    Query(StationId, PeerQuery, Reply<Option<Response>>),
    /// Mail from that station has got further here.
    Progress(StationId, Vec<Receipt>),
    /// Tell senders what the store says about their mail.
    ReportProgress,
    /// Sessions, links, trust or the config have changed.
    Observe,
    Heard(SessionId),
    /// Removes the collab from the store if it has ended, unless it has grown beyond what was archived.
    Retire(Option<Extent>, Reply<bool>),
    CommitFailed,
}

/// Takes the receipts for one message, for as long as its send waits.
pub type Watcher = mpsc::UnboundedSender<(StationId, Receipt)>;

/// Where another station's query came from.
pub struct QuerySource {
    pub from: StationId,
    pub ip: IpAddr,
    pub serial: u32,
    pub permit: OwnedSemaphorePermit,
}
