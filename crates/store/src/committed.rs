//! What a commit tells the rest of the core.

use waystation_protocol::{
    delivery::{Receipt, Urgency},
    ids::{CollabId, Cursor, MsgId, SessionId, StationId},
    notice::Notice,
};

/// An event that is announced only after its transaction has committed, so that no actor acts on
/// something that a crash could still undo.
pub enum Committed {
    /// The session's inbox has a new entry.
    Arrived(SessionId, NewInboxEntry),
    /// The outbox has a new row for this station and collab.
    Posted(StationId, CollabId),
    /// Mail from this station has reached a later stage here.
    Progressed(CollabId, StationId, Vec<Receipt>),
    /// The collab has refused or expired outbox rows to deal with, or progress to report.
    Unsettled(CollabId),
    /// There is [deferred](crate::deferred) work for later commits.
    Deferred,
    /// A sweep of the session's inbox is over, so its mail may be pushed again.
    Swept(SessionId),
    /// A letter waits for its files.
    Held,
    /// Another station no longer needs the files of a letter from here.
    Transferred,
    /// A stranger has become a trusted station.
    TrustChanged,
    /// A dispatch group's state or one of its tasks has changed.
    GroupChanged,
    /// The collab's log has new records of working memory.
    Shared(CollabId),
    /// Shared records have been erased in the logs, and must now be erased in the memory too.
    Erased,
    /// There is a new notice of erasure to send to other stations.
    ErasureNoticed,
}

/// What a session's actor is told about a new entry in its inbox.
pub struct NewInboxEntry {
    pub cursor: Cursor,
    pub collab: CollabId,
    pub urgency: Urgency,
    pub kind: EntryKind,
}

pub enum EntryKind {
    /// A letter with this sending station and id, whose sender awaits news of it.
    Letter(StationId, MsgId),
    Notice(Box<Notice>),
    /// A letter that has failed, or has been moved from another inbox.
    Reported,
}
