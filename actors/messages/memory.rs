//! Messages for the one writer of `memory.db`, and for the actors that work beside it.

use std::path::PathBuf;

use waystation_memory::{
    db::{Db, News},
    hooks::Audience,
    meaning::{Nearest, Question},
    write::Batch,
};
use waystation_protocol::{
    admin::EraseTarget,
    error::Failure,
    ids::{CollabId, SessionId, StationId},
    memory_write::Written,
    query::PeerQuery,
    workspace::Project,
};

use super::QuerySource;
use crate::runtime::Reply;

pub enum MemoryMsg {
    Run(PathBuf, MemoryJob),
    Write(Box<Batch>, Reply<Written>),
    /// The collab's seats or its log have changed.
    Follow(CollabId),
    /// A log may hold something that nobody has told us of.
    Recheck,
    Forget(Box<Project>, EraseTarget, Reply<Result<(), Failure>>),
    /// Shared records have been erased in the logs.
    Erased,
    /// The last block or rules for this audience never reached the client.
    Unwritten(Audience),
    /// The session has outstayed its grace.
    Gone(SessionId),
}

type MemoryJob = Box<dyn FnOnce(Result<&Db, Failure>) + Send>;

pub enum SyncMsg {
    /// The paired stations, their links or the config may have changed.
    Outdated,
    /// This station's own memory has changed.
    Changed(News),
    Query(QuerySource, PeerQuery),
    /// A station has said how far it has read.
    Served,
    FetchEnded {
        station: StationId,
        has_failed: bool,
    },
    /// Replies once all has been fetched that the reachable stations have announced.
    CatchUp(Reply<()>),
}

pub enum ModelMsg {
    /// The config may name another model.
    Outdated,
    /// The store in this folder may have records without vectors.
    Pending(PathBuf),
    /// Embeds the next of those.
    Continue,
    /// A question will probably come soon.
    Warm,
    /// Ends the helper process, and forgets that the model has failed.
    Reset,
    /// Finds the nearest records, after loading the model if need be. None if there is no usable model.
    Nearest(Question, Reply<Option<Nearest>>),
}
