//! How paired stations fetch each other's records.
//!
//! A workspace's records are a log, in the order in which its station got them, and so are its erasures.
//! Each station reads the other's logs from where it has stopped, and skips the records that it has.

use serde::{Deserialize, Serialize};

use crate::{
    memory::{Record, RecordId},
    workspace::{Repository, WorkspaceKey},
};

/// An entry of a log. Its id shows whether the number still means that entry, which it may not after a
/// backup has been restored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub number: i64,
    pub id: RecordId,
}

/// How far a workspace's two logs have been read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub record: Option<Position>,
    pub erasure: Option<Position>,
}

/// A workspace that a station offers, or with no `project` its global rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offered {
    pub project: Option<OfferedProject>,
    pub end: Progress,
    /// How far the asking station is known to have read.
    pub taken: Option<Progress>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OfferedProject {
    pub key: WorkspaceKey,
    pub root: String,
    pub repository: Repository,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PageRequest {
    /// None: the global rules.
    pub workspace: Option<WorkspaceKey>,
    pub after: Progress,
    /// The asker's last erasure in this workspace. It gets records only once that has been fetched.
    pub own_erasure: Option<Position>,
}

/// Has records only once all erasures have been read. So a station erases a record before it gets
/// anything that was written later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page {
    pub erased: Vec<RecordId>,
    pub records: Vec<Record>,
    /// The same as the request's at the end of both logs.
    pub next: Progress,
}
