//! What a person asks of the core through a command, and its answers.

use std::{collections::BTreeSet, net::SocketAddr};

use serde::{Deserialize, Serialize};

use crate::{
    dispatch::{Grant, Trust},
    ids::{CollabId, StationId},
    ledger::CollabState,
    memory::{Record, RecordId},
    memory_draft::RecordDraft,
    memory_write::Written,
    session::{SessionCard, Wake},
    text::Name,
    time::Timestamp,
    workspace::{Project, Workspace, WorkspaceKey},
};

/// What a person asks of the core from the command line.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "kebab-case")]
pub enum Admin {
    Health,
    Stop,
    /// A newer release wants the place. As `Stop`, unless spawned workers are running.
    Yield,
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
    /// None: both.
    Deny {
        station: String,
        grant: Option<Grant>,
    },
    ForgetPeer {
        station: String,
    },
    Memory {
        project: Box<Project>,
        order: Box<MemoryCommand>,
    },
    Presence,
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
    /// It stops once its spawned workers have.
    Yielding,
    Peers(Vec<PeerRow>),
    Written(Written),
    Presence(Vec<StationSessions>),
    Holdings(StoreContents),
    Done,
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
    /// Why the store cannot be read. `undelivered` then says nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store_problem: Option<String>,
    /// Why the core has not exited.
    pub staying: String,
    pub net_problem: Option<String>,
    pub identity_warning: Option<String>,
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
    pub grants: BTreeSet<Grant>,
    pub linked: bool,
    pub last_seen_at: Timestamp,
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
    /// Records that are there already are passed over. With no workspace they are global.
    Import {
        workspace: Option<Workspace>,
        records: Vec<Record>,
    },
    Forget(EraseTarget),
    /// Joins that workspace to the asker's folder.
    Move(WorkspaceKey),
    /// Brings the store to this release's format and the asker's workspace up to date, so that a
    /// command can read them.
    Prepare,
}

/// What a person wants erased.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EraseTarget {
    /// Each may be the start of an id, and of any workspace's record.
    Ids(Vec<RecordId>),
    /// Every record and kept prompt that has this text, in any case.
    Matching(String),
}
