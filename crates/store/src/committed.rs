//! What a commit tells the rest of the core.

use waystation_protocol::{
    delivery::{Receipt, Urgency},
    ids::{CollabId, Cursor, MsgId, SessionId, StationId},
};

pub enum Committed {
    Arrived(SessionId, NewInboxEntry),
    Posted(StationId, CollabId),
    /// Mail from that station has got further.
    Progressed(CollabId, StationId, Vec<Receipt>),
    /// It has bounces to deal with, or progress to report.
    Unsettled(CollabId),
    /// A letter waits for its files.
    Held,
    /// Another station needs files from here no longer.
    Transferred,
    TrustChanged,
    GroupChanged,
    /// Its log has new records of memory.
    Shared(CollabId),
    /// Shared records have been erased in the logs, and are still in the memory.
    Erased,
    /// Other stations are owed a notice of erasure.
    ErasureNoticed,
}

/// A new entry, as its seat hears of it.
pub struct NewInboxEntry {
    pub cursor: Cursor,
    pub collab: CollabId,
    pub urgency: Urgency,
    /// None for a notice.
    pub letter: Option<(StationId, MsgId)>,
}
