//! For the actor that fetches and serves the files of messages.

use waystation_protocol::ids::StationId;

use crate::net::Stream;

pub enum FilesMsg {
    Serve(StationId, Stream),
    /// The store may hold letters that wait for files.
    Recheck,
    /// No letter of that station's waits any more.
    Fetched(StationId),
}
