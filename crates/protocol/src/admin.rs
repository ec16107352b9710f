//! What a person asks of the core through a command, and its answers.

use std::net::IpAddr;
use std::{collections::BTreeSet, net::SocketAddr};

use serde::{Deserialize, Serialize};

use crate::{
    ask::Ask,
    dispatch::{Grant, Trust},
    ids::{AskId, CollabId, StationId},
    ledger::CollabState,
    memory::{Record, RecordId},
    memory_draft::RecordDraft,
    memory_write::Written,
    order::{Order, OrderReply},
    pairing::PairingCode,
    person::Interface,
    session::{SessionCard, Wake},
    task::TaskId,
    text::Name,
    time::Timestamp,
    workspace::{Project, Workspace, WorkspaceKey},
};

/// What a person asks of the core from the command line or the viewer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "kebab-case")]
pub enum Admin {
    Health,
    Stop,
    /// A newer release wants to replace this core. It acts like `Stop`.
    Yield,
    /// Asks for the spawned workers that a stop would interrupt.
    Workers,
    Peers,
    AddPeer {
        host: String,
    },
    SetTrust {
        station: String,
        trust: Trust,
    },
    Allow {
        station: String,
        grant: Grant,
    },
    /// Takes a grant away. With no `grant`, it takes both.
    Deny {
        station: String,
        grant: Option<Grant>,
    },
    ForgetPeer {
        station: String,
    },
    /// Makes a pairing code. The station that uses it gets `grants` here.
    OfferPairing {
        grants: BTreeSet<Grant>,
    },
    /// Pairs with the station that has made `code`, which gets `grants` here.
    Pair {
        code: PairingCode,
        grants: BTreeSet<Grant>,
    },
    Memory {
        project: Box<Project>,
        order: Box<MemoryCommand>,
        #[serde(default)]
        interface: Interface,
    },
    /// Which records are nearest in meaning to `text`?
    Nearest {
        project: Box<Project>,
        text: String,
    },
    /// Asks who is present and what waits for the person. The asker has the `known` asks already.
    Console {
        known: BTreeSet<AskId>,
    },
    /// Answered once the asks of this station and of the paired ones are up to date.
    RefreshAsks,
    /// With no `station`, an answer goes to its ask's home, and any other order to this station.
    Order {
        station: Option<StationId>,
        interface: Interface,
        order: Order,
    },
    /// Asks what a purge would remove.
    Holdings,
    /// Every seat here leaves its collab.
    LeaveAll,
    /// Removes an ended collab, and keeps no archive of it.
    Discard {
        collab: CollabId,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AdminAnswer {
    Health(CoreHealth),
    Stopping,
    /// A core of release 0.2 answers `Yield` so, and stops once its spawned workers have ended.
    Yielding,
    Workers(Vec<RunningWorker>),
    Peers(Vec<PeerRow>),
    PairingCode {
        code: PairingCode,
        expires: Timestamp,
    },
    Written(Written),
    /// Each record with its cosine, nearest first. None if there is no usable model.
    Nearest(Option<Vec<(RecordId, f32)>>),
    Console(Console),
    Order(OrderReply),
    Holdings(StoreContents),
    Done,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunningWorker {
    pub name: Name,
    pub group: Name,
    pub tasks: Vec<TaskId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Console {
    pub sessions: Vec<StationSessions>,
    /// Oldest first.
    pub open: Vec<AskId>,
    /// Those of `open` that the asker lacks, as far as one frame has room.
    pub asks: Vec<Ask>,
    pub paired: Vec<PairedStation>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PairedStation {
    pub instance_id: StationId,
    pub name: Name,
    /// If it is not, it may have asks that are not listed.
    pub is_linked: bool,
}

/// The sessions of this station, or of one that it has a link with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StationSessions {
    pub station: StationId,
    pub sessions: Vec<SessionCard>,
}

/// What a purge would remove.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StoreContents {
    pub collabs: Vec<StoredCollab>,
    /// Frames that another station has not acknowledged yet.
    pub undelivered: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredCollab {
    pub collab_id: CollabId,
    pub name: Name,
    pub state: CollabState,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CoreHealth {
    pub sessions: usize,
    /// Frames that another station has not acknowledged yet.
    pub undelivered: u32,
    /// Why the store cannot be read. If this is set, `undelivered` is meaningless.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store_problem: Option<String>,
    /// Why the core has not exited.
    pub staying: String,
    pub net_problem: Option<String>,
    /// The address, port and link port of the config that it was started with.
    #[serde(default)]
    pub listening: Option<(IpAddr, u16, u16)>,
    pub identity_warning: Option<String>,
    /// The actors that have failed too often, and wait before their next restart.
    pub parked: Vec<String>,
    /// Each client that is connected, and how mail reaches it.
    #[serde(default)]
    pub clients: Vec<ClientRow>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientRow {
    pub name: Name,
    pub wake: Wake,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PeerRow {
    pub instance_id: StationId,
    pub fingerprint: String,
    pub identity_name: Name,
    pub address: SocketAddr,
    pub trust: Trust,
    #[serde(default)]
    pub paired: bool,
    #[serde(default)]
    pub grants: BTreeSet<Grant>,
    pub linked: bool,
    pub last_seen_at: Timestamp,
    /// It is linked, and says that it keeps its memory in step with this station's.
    #[serde(default)]
    pub syncs_memory: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum MemoryCommand {
    Write {
        drafts: Vec<RecordDraft>,
        /// The id or name of a collab to share them with.
        collab: Option<String>,
        only_here: bool,
    },
    /// Records that are already stored are skipped. With no workspace, the records are global.
    Import {
        workspace: Option<Workspace>,
        records: Vec<Record>,
    },
    Forget(EraseTarget),
    /// Makes that workspace the one of the folder in which the command runs.
    Move(WorkspaceKey),
    /// Says whether the asker's workspace is kept in step with paired stations.
    Sync(bool),
    /// Drops the records' vectors, and makes them again if there is a model.
    Reindex,
    /// Brings the store to this release's format and the asker's workspace up to date, so that a
    /// command can read them.
    Prepare,
}

/// What a person wants erased.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EraseTarget {
    /// Each is a whole id or the start of one, and may name a record of any workspace.
    Ids(Vec<RecordId>),
    /// Every record and stored prompt that has this text, in upper or lower case.
    Matching(String),
}
