//! `sessions/<id>.json`: an open session's collabs, for status lines.

use serde::{Deserialize, Serialize};

use crate::{
    ids::{CollabId, SessionId, StationId},
    ledger::CollabState,
    mode::ModeName,
    session::Role,
    text::Name,
    time::Timestamp,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusFile {
    pub v: u32,
    pub session_id: SessionId,
    pub instance_id: StationId,
    pub identity_name: Name,
    pub updated_at: Timestamp,
    pub collabs: Vec<StatusRow>,
    /// How many asks wait for the person, on this station and the paired ones.
    #[serde(default)]
    pub asks: usize,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusRow {
    pub collab_id: CollabId,
    pub name: Name,
    pub state: CollabState,
    pub role: Role,
    pub mode: ModeName,
    pub member_count: usize,
    pub msg_count: u32,
    pub unread: u32,
    pub muted: bool,
}
