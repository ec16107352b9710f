//! Messages for the one writer of `memory.db`.

use std::path::PathBuf;

use waystation_memory::{db::Db, hooks::Audience, write::Batch};
use waystation_protocol::{
    admin::EraseTarget,
    error::Failure,
    ids::{CollabId, SessionId},
    memory_write::Written,
    workspace::Project,
};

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
