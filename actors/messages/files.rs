//! Messages for the actor that fetches and serves the files of messages.

use std::sync::Arc;

use tokio::sync::Mutex;
use waystation_protocol::ids::StationId;

use crate::{net::Stream, runtime::Reply};

pub enum FilesMsg {
    Serve(StationId, Stream),
    /// The store may hold letters that wait for files.
    Recheck,
    /// No letter from that station is waiting for files any more.
    Fetched(StationId),
    /// Asks for the lock that lets one transfer of commits from that station run at a time.
    CommitsTurn(StationId, Reply<Arc<Mutex<()>>>),
}
