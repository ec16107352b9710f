//! What a person asks of the core through a command, and its answers.

use std::{collections::BTreeSet, net::SocketAddr};

use serde::{Deserialize, Serialize};

use super::{
    ids::{CollabId, StationId},
    ledger::CollabState,
    session::{SessionCard, Wake},
    team::{Grant, Trust},
    text::Name,
    time::Timestamp,
    workspace::Project,
};
use crate::memory::{orders::Order, write::Written};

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
        order: Box<Order>,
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
    Presence(Vec<Company>),
    Holdings(Holdings),
    Done,
}

/// The sessions of this station, or of one that it has a link with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Company {
    pub station: StationId,
    pub sessions: Vec<SessionCard>,
}

/// What a purge would remove.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Holdings {
    pub collabs: Vec<Holding>,
    /// Frames that another station has not acknowledged yet.
    pub undelivered: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holding {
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
