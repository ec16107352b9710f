//! What a station itself tells a session.

use serde::{Deserialize, Serialize};

use crate::{
    ids::{ClaimId, CollabId, InviteId, MsgId, OfferId, SessionCode, SessionId, StationId},
    is_default,
    task::TaskId,
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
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
    DispatchTaskReview,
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
    DispatchWorktreeKept,
    StationCopied,
    StationMoved,
    UpgradeNeeded,
    SenderHeld,
    Idle,
    DispatchTaskReturned,
    DispatchTaskLanded,
    DispatchTaskFailed,
    DispatchLandingHeld,
    DispatchBranchMoved,
    DispatchPlanFinished,
    DispatchBudgetSpent,
    DispatchWorkerTrouble,
    DispatchRestarted,
    /// Its text is the person's own words, and nothing else.
    UserMessage,
    /// The person has done something in this session's place.
    UserAction,
    QuestionUnanswered,
}

/// A call that a notice asks for, ready to send.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "tool", content = "arguments", rename_all_fields = "camelCase")]
pub enum ReadyCall {
    #[serde(rename = "ws_approve_invite")]
    ApproveInvite {
        collab_id: CollabId,
        /// None for the sender of direct mail.
        #[serde(skip_serializing_if = "Option::is_none")]
        invite_id: Option<InviteId>,
        approve: bool,
    },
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
    /// The worker or member that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<SessionId>,
    /// The message that it is about, if that is just one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub about_msg_id: Option<MsgId>,
    /// The start of the session's question that it answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// Its place in a reply chain, if a session's message has caused it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hop: u32,
}

impl Event {
    pub fn saying(self, text: impl Into<String>) -> Notice {
        Notice {
            event: self,
            text: text.into(),
            call: None,
            task_id: None,
            session_id: None,
            about_msg_id: None,
            question: None,
            hop: 0,
        }
    }

    pub fn asking(self, text: impl Into<String>, call: ReadyCall) -> Notice {
        Notice { call: Some(call), ..self.saying(text) }
    }
}
