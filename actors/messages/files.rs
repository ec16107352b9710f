//! Messages for the actor that fetches and serves the files of messages.

use waystation_protocol::ids::StationId;

use crate::net::Stream;

pub enum FilesMsg {
    Serve(StationId, Stream),
    /// The store may hold letters that wait for files.
    Recheck,
    /// No letter from that station is waiting for files any more.
    Fetched(StationId),
}
