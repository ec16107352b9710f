//! The format of `archive/collabs/<id>.json.gz`, which holds all that the store had of one collab.

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ids::CollabId,
    ledger::{BoardEntry, CollabState},
    mode::ModeName,
    text::Name,
    time::Timestamp,
};
use waystation_rules::{collab::Saved, task::Task};

use crate::retention::{ArchivedEntry, ArchivedMessage};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Archive {
    pub v: u32,
    pub collab_id: CollabId,
    pub name: Name,
    pub mode: ModeName,
    pub state: CollabState,
    pub archived_at: Timestamp,
    pub record: Option<Saved>,
    pub board: Vec<BoardEntry>,
    pub tasks: Vec<Task>,
    pub messages: Vec<ArchivedMessage>,
    /// A forum's posts and members, and the outlines of shared records, as they were signed.
    pub log: Vec<ArchivedEntry>,
}
