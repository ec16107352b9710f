//! Messages, notices and how far they have got.

use std::{path::Path, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    files::{self, Parcel, Shown},
    ids::{ClaimId, CollabId, InviteId, MsgId, OfferId, SeatId, SessionCode, SessionId, StationId},
    ledger::Role,
    peer::Names,
    session::Candidate,
    task::{TaskId, Work},
    text::{Body, Name, Search},
};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum MessageType {
    Topic,
    Task,
    Progress,
    Issue,
    Stop,
    #[default]
    Reply,
    Result,
    Error,
    Question,
    Cancel,
}

impl MessageType {
    pub fn is_only_for_dispatch(self) -> bool {
        matches!(self, Self::Result | Self::Error | Self::Question | Self::Cancel)
    }
}

/// What a sender wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub msg_id: MsgId,
    #[serde(rename = "type")]
    pub kind: MessageType,
    pub text: Body,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<MsgId>,
    /// How many wakes in a row led to this message, with no person in between.
    #[serde(default)]
    pub hop: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Arc<Parcel>>,
    #[serde(flatten)]
    pub work: Arc<Work>,
}

impl Message {
    pub fn shown_files(&self, data_dir: &Path, sender: &Author) -> Vec<Shown> {
        self.files.iter().flat_map(|parcel| parcel.show(data_dir, sender.seat.station)).collect()
    }

    /// With its fields, and where its files are.
    pub fn in_full(&self, data_dir: &Path, sender: &Author) -> String {
        files::below(self.work.below(self.text.as_str()), &self.shown_files(data_dir, sender))
    }
}

/// A seat with the names that it goes by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Author {
    #[serde(flatten)]
    pub seat: SeatId,
    pub identity_name: Name,
    pub name: Name,
}

impl Candidate for Author {
    fn code(&self) -> SessionCode {
        self.seat.session.code()
    }

    fn name(&self) -> Option<&Name> {
        Some(&self.name)
    }
}

impl Author {
    pub fn new(seat: SeatId, names: Names) -> Self {
        Self { seat, identity_name: names.station, name: names.session }
    }

    pub fn names(&self) -> Names {
        Names { station: self.identity_name.clone(), session: self.name.clone() }
    }

    /// For use inside one of our own sentences.
    pub fn label(&self) -> String {
        let (name, station) = (self.name.quoted(), self.identity_name.quoted());
        format!("{name} ({}) on {station}", self.seat.session.code())
    }
}

/// A message as a station keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Letter {
    #[serde(flatten)]
    pub message: Message,
    pub from: Author,
    pub collab_name: Name,
    /// The sender's, as the receiving station knew it.
    pub role: Role,
    /// It is a forum's, so an answer goes to everyone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_post: bool,
}

impl Letter {
    /// It is a task from the receiver's own master.
    pub fn is_delegated(&self) -> bool {
        self.role == Role::Master && self.message.kind == MessageType::Task
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Event {
    Invite,
    InviteWithdrawn,
    InviteDeclined,
    InviteFailed,
    Joined,
    JoinFailed,
    MemberJoined,
    MemberLeft,
    SeatLeft,
    Ended,
    JoinRequest,
    Knock,
    HandoverOffer,
    HandoverFailed,
    ManagerChanged,
    TakeoverRefused,
    Frozen,
    Thawed,
    CatchUp,
    DeliveryFailed,
    MailMissing,
    Unmuted,
    DispatchClaim,
    DispatchClaimDeclined,
    DispatchClaimExpired,
    DispatchBound,
    DispatchReleased,
    DispatchRules,
    DispatchRulesMissing,
    DispatchMemberJoined,
    DispatchMemberLeft,
    DispatchAck,
    DispatchAckTimeout,
    DispatchTaskReassigned,
    DispatchTaskStale,
    DispatchWorkerBlocked,
    DispatchReminder,
    DispatchTakenOver,
    DispatchMailInherited,
    DispatchDependencyFailed,
    DispatchWorkerOffline,
    DispatchSpawnFailed,
    FilesDelayed,
    FilesMissing,
}

/// A call that a notice asks for, ready to send.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "tool", content = "arguments", rename_all_fields = "camelCase")]
pub enum ReadyCall {
    #[serde(rename = "ws_approve_invite")]
    ApproveInvite { collab_id: CollabId, invite_id: InviteId, approve: bool },
    #[serde(rename = "ws_check_inbox")]
    CheckInbox { collab_id: CollabId, unread: bool },
    #[serde(rename = "ws_dispatch_approve")]
    ApproveClaim { claim_id: ClaimId, approve: bool },
    #[serde(rename = "ws_approve_join")]
    ApproveJoin { collab_id: CollabId, session_id: SessionCode, approve: bool },
    #[serde(rename = "ws_invite")]
    Invite { collab_id: CollabId, targets: [ReadyTarget; 1] },
    #[serde(rename = "ws_handover")]
    AcceptHandover { collab_id: CollabId, offer_id: OfferId },
    #[serde(rename = "ws_take_over")]
    TakeOver { collab_id: CollabId },
    #[serde(rename = "ws_decide")]
    Decide { collab_id: CollabId, choice: Choice },
    #[serde(rename = "ws_view_ledger")]
    ViewLedger { collab_id: CollabId },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReadyTarget {
    pub instance_id: StationId,
    pub target_session_id: SessionCode,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Choice {
    Terminate,
    Merge,
    Keep,
    MergeOffer,
}

/// What the station itself tells a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    pub event: Event,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<ReadyCall>,
    /// The task that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<TaskId>,
    /// The worker that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<SessionId>,
}

impl Event {
    pub fn saying(self, text: impl Into<String>) -> Notice {
        Notice { event: self, text: text.into(), call: None, task_id: None, session_id: None }
    }

    pub fn asking(self, text: impl Into<String>, call: ReadyCall) -> Notice {
        Notice { call: Some(call), ..self.saying(text) }
    }
}

/// What an inbox holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Content {
    Letter(Letter),
    Notice(Notice),
}

impl Content {
    pub fn letter(&self) -> Option<&Letter> {
        if let Self::Letter(letter) = self { Some(letter) } else { None }
    }

    pub fn is_found_by(&self, search: &Search) -> bool {
        match self {
            _ if search.is_empty() => true,
            Self::Letter(Letter { message: Message { text, work, .. }, .. }) => {
                let task = work.task_id.as_ref().map_or("", |task| task.0.as_str());
                search.finds(&format!("{task}\n{}", work.below(text.as_str())))
            }
            Self::Notice(notice) => search.finds(&notice.text),
        }
    }
}

/// Whether an inbox entry is put before the model unasked. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Urgency {
    Wake = 0,
    /// Wakes nobody, and rides along with the next push.
    Ride = 1,
    /// As `Ride`, for progress while `wake_on_progress` is off.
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
    /// It may have arrived, and no word is expected any more.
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
    /// A reason of a later release.
    #[serde(other)]
    Other,
}

impl Why {
    pub fn is_lack_of_files(self) -> bool {
        matches!(self, Self::FileQuota | Self::FilesLost)
    }
}

/// The receiving station's word on one message to one of its sessions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub msg_id: MsgId,
    pub session: SessionId,
    pub stage: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<Why>,
}
