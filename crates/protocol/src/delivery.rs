//! How far mail has got, and how urgently it is brought.

use serde::{Deserialize, Serialize};

use crate::ids::{MsgId, SessionId};

/// Whether an inbox entry is put before the model unasked. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Urgency {
    Wake = 0,
    /// Wakes nobody, but is added to the next push.
    Ride = 1,
    /// As `Ride`, for a letter that needs no turn of its own, such as routine progress.
    Quiet = 2,
    /// Never pushed. Counted when the seat is unmuted.
    Muted = 3,
    /// Never pushed, and already counted.
    Missed = 4,
    /// Never pushed: a `catch-up` notice stands for it.
    Summarised = 5,
}

/// How far a message has got with one seat. It only ever rises, so that a late or repeated receipt
/// is harmless and proof of arrival corrects a failure. The numbers are stored.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::FromRepr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[repr(u8)]
pub enum Stage {
    /// Synced to the sender's disk.
    Stored = 0,
    /// Synced to the receiver's disk.
    AtStation = 1,
    /// It may have arrived, but no receipt is expected any more.
    Unconfirmed = 2,
    /// Certainly not put before the session.
    Failed = 3,
    /// Written into the receiving client.
    Pushed = 4,
    /// The client's hook reported it, or the session read it.
    Seen = 5,
    /// The session answered with `ackFor`.
    Acked = 6,
}

impl Stage {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Unconfirmed)
    }
}

/// Why a message waits, or why it failed.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Why {
    StationOffline,
    SeatAway,
    InboxOnly,
    Paced,
    Muted,
    ReplyChainLimit,
    InFlight,
    /// The manager has gone, and it waits for the next.
    ManagerChanging,
    /// Its files are on their way.
    Transferring,
    SeatLeft,
    Expired,
    CollabEnded,
    Refused,
    TaskNotYours,
    /// Its files would pass the receiver's `fileQuotaMB`.
    FileQuota,
    /// Its files could not be fetched, or were not those that it named.
    FilesLost,
    /// One of the two stations must be upgraded before they understand each other.
    UpgradeNeeded,
    /// Its receiver is invited, and has no seat yet.
    Invited,
    /// Its receiver's invitation was declined, withdrawn or left to expire.
    NeverJoined,
    /// Its receiver can bypass permission prompts, and its user has yet to accept the sender.
    AwaitsConsent,
    /// The receiver's user has declined the sender, or has turned direct mail off.
    Declined,
    NotPaired,
    /// Its receiver has `inboxMaxPerCollab` unread messages.
    InboxFull,
    /// A reason of a later release.
    #[serde(other)]
    Other,
}

impl Why {
    pub fn is_lack_of_files(self) -> bool {
        matches!(self, Self::FileQuota | Self::FilesLost)
    }
}

/// The receiving station's report of how far one message has got with one of its sessions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub msg_id: MsgId,
    pub session: SessionId,
    pub stage: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<Why>,
    /// For a failure in a managed collab, the last manager's term that the failure applies to. The
    /// same session may be the manager of a later term, and be sent the same letter again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_term: Option<u32>,
}

impl Receipt {
    pub fn new(msg_id: MsgId, session: SessionId, stage: Stage, why: Option<Why>) -> Self {
        Self { msg_id, session, stage, why, last_term: None }
    }
}
