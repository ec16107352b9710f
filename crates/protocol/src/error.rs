//! Why a tool call failed, and what to do next.

use serde::{Deserialize, Serialize};

use crate::ids::ConfirmToken;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    CoreUnavailable,
    CoreStarting,
    CoreStartupFailed,
    CoreVersionUnsupported,
    ToolTimeout,
    UnknownTool,
    InvalidView,
    InvalidArgument,
    NetworkScanFailed,
    ProbeFailed,
    StoreFailed,
    SessionReplaced,
    UserConfirmationRequired,
    ConfirmTokenInvalid,
    UserDeclined,
    CollabNotFound,
    NotMember,
    ManagerRequired,
    OriginatorRequired,
    CollabFrozen,
    CollabEnded,
    CollabFull,
    InvalidTargets,
    InviteNotFound,
    JoinRequestNotFound,
    OfferNotFound,
    ForumNoPrivate,
    ModeUnsupported,
    TakeoverRefused,
    NothingToDecide,
    QueueFull,
    DirectMailOff,
    DispatchFieldRefused,
    InvalidTopic,
    MessageTooLong,
    InvalidMessageText,
    InvalidMessageType,
    LimitReached,
    DispatchLost,
    DispatchMasterRequired,
    DispatchMasterActive,
    DispatchAlreadyCreated,
    DispatchTakenOver,
    DispatchMasterCannotLeave,
    DispatchTargetsRefused,
    InvalidDispatchName,
    SessionNotVisible,
    BridgeStale,
    ClaimRejected,
    ClaimNotFound,
    ClaimNotYours,
    ClaimExpired,
    InvalidSessionIds,
    InvalidSessionId,
    InvalidClaimId,
    InvalidApprove,
    InvalidRules,
    DispatchEmpty,
    TargetNotInDispatch,
    SessionNotInDispatch,
    NotDispatchMember,
    SlaveTargetRefused,
    TaskTableFull,
    TaskNotYours,
    AckForConflict,
    AckNotFound,
    AckNotYours,
    InvalidTaskId,
    InvalidRequireAck,
    InvalidAckFor,
    InvalidReport,
    InvalidEvidence,
    InvalidAcceptance,
    ReportNotAllowed,
    EvidenceNotAllowed,
    AcceptanceNotAllowed,
    RequireAckNotAllowed,
    InvalidDependency,
    NotGranted,
    SpawnFailed,
    FileRefused,
    MemoryDisabled,
    NothingStored,
    AskNotFound,
    AskClosed,
    StationUnreachable,
    PersonRequired,
    #[serde(other)]
    InternalError,
}

impl Code {
    /// What the caller should do next, unless the failure has a more specific hint.
    pub fn hint(self) -> &'static str {
        match self {
            Self::CoreUnavailable => "Run `waystation core status` to see why, then try again.",
            Self::CoreStarting => "Try again in a few seconds.",
            Self::CoreStartupFailed => "Fix the cause named in the message, then call again.",
            Self::CoreVersionUnsupported => "Run `waystation core stop`, then try again.",
            Self::ToolTimeout => {
                "The call may have taken effect. Check with a read-only tool before repeating it."
            }
            Self::UnknownTool => "List the tools again for their names.",
            Self::InvalidView => "Use view \"compact\" or \"full\".",
            Self::InvalidArgument => "Correct the argument named in the message.",
            Self::NetworkScanFailed | Self::ProbeFailed => {
                "See net.reason in ws_status. Work on this station goes on."
            }
            Self::StoreFailed => {
                "Nothing was stored. Free disk space or repair the data root, then try again."
            }
            Self::SessionReplaced => "Go on in the newer client of this session.",
            Self::UserConfirmationRequired => {
                "Show your user the summary. Only if they agree, repeat the call with confirmToken."
            }
            Self::ConfirmTokenInvalid => {
                "Call again without confirmToken, and ask your user again."
            }
            Self::UserDeclined => {
                "Nothing has changed. If it was an invitation or a claim, call again with approve \
                 false, so that its sender is told. Do not ask again unless your user wants that."
            }
            Self::CollabNotFound => "ws_list_collabs has the ids.",
            Self::NotMember => "Ask to be let in, with ws_join.",
            Self::ManagerRequired => "Ask the manager; ws_view_ledger shows who that is.",
            Self::CollabEnded => "Its ledger and mail stay readable. Create a new collab to go on.",
            Self::CollabFull => "A member must leave first.",
            Self::InvalidTargets => "ws_list_hosts has the stations and their session codes.",
            Self::InviteNotFound => "ws_list_collabs has the pending invitations.",
            Self::OriginatorRequired => "Ask the originator, or leave with ws_leave_collab.",
            Self::CollabFrozen => "ws_list_collabs has the reason under freezeReason.",
            Self::JoinRequestNotFound => {
                "ws_list_collabs has the open requests under pendingJoins."
            }
            Self::OfferNotFound => "Ask the manager to offer the role again.",
            Self::ForumNoPrivate => {
                "Leave the target out, or open a managed collab with that session."
            }
            Self::TakeoverRefused => "ws_view_ledger shows the manager and the members' presence.",
            Self::NothingToDecide => "ws_decide only terminates, and only a collab that is frozen.",
            Self::ModeUnsupported => "The modes are managed, forum and dispatch.",
            Self::QueueFull => "Wait for that station to return, or send to the others by name.",
            Self::DirectMailOff => {
                "Tell your user. A collab still works: ws_create_collab invites to one."
            }
            Self::DispatchFieldRefused => "Leave that argument out.",
            Self::InvalidTopic => "Give a topic of one line, up to 200 characters.",
            Self::MessageTooLong => "Split the text, or put it in a file and send the path.",
            Self::InvalidMessageText => "Give text that is not blank.",
            Self::InvalidMessageType => "The description of type says which each mode takes.",
            Self::LimitReached => "End or wait for some of them, then try again.",
            Self::DispatchLost => "A master creates one: ws_create_collab with mode \"dispatch\".",
            Self::DispatchMasterRequired => {
                "Only a session started with WAYSTATION_ROLE=master can lead a group."
            }
            Self::DispatchMasterActive => {
                "Work through that master, or try again once ws_status shows pending-takeover."
            }
            Self::DispatchAlreadyCreated => "Go on with that group; ws_status shows it.",
            Self::DispatchTakenOver => "Stop handing out work, and tell your user.",
            Self::DispatchMasterCannotLeave => {
                "End the group with ws_end_collab, or close this session and let another master take over."
            }
            Self::DispatchTargetsRefused => {
                "Add workers with ws_dispatch_claim, and address them with toSessionIds."
            }
            Self::InvalidDispatchName => "Give a name of one line, up to 64 characters.",
            Self::SessionNotVisible => "ws_dispatch_scan has the sessions that can be claimed.",
            Self::BridgeStale => "Claim it again once its client is open.",
            Self::ClaimRejected => {
                "Start a worker with WAYSTATION_ROLE=worker, or claim an interactive session."
            }
            Self::ClaimNotFound => "ws_status has this session's open claim under todo.",
            Self::ClaimNotYours => "Only the claimed session can answer.",
            Self::ClaimExpired => "Ask the master to claim this session again.",
            Self::InvalidSessionIds => "Give a list of session codes, ids or unique names.",
            Self::InvalidSessionId => "Give a session's code, id or unique name.",
            Self::InvalidClaimId => "Give the claimId from the dispatch-claim notice.",
            Self::InvalidApprove => "Give approve as true or false.",
            Self::InvalidRules => "Fix dispatch-rules.md in the data root, then call again.",
            Self::DispatchEmpty => {
                "Find workers with ws_dispatch_scan, and bind them with ws_dispatch_claim."
            }
            Self::TargetNotInDispatch => "ws_status has the workers under dispatch.slaves.",
            Self::SessionNotInDispatch => "ws_status has the workers under dispatch.slaves.",
            Self::NotDispatchMember => {
                "Only the master and the workers that it has claimed take part."
            }
            Self::SlaveTargetRefused => "Leave the target out, and ask the master to pass it on.",
            Self::TaskTableFull => "Wait for some tasks to finish, or cancel them.",
            Self::TaskNotYours => {
                "Stop working on it. If you have something to hand over, send it with type \"reply\"."
            }
            Self::AckForConflict => "Send ackFor alone or with text, and the rest in another call.",
            Self::AckNotFound => "No ack is needed. Go on with the task.",
            Self::AckNotYours => "Acknowledge only tasks that were sent to this session.",
            Self::InvalidTaskId => "Give a taskId of one line, up to 64 characters.",
            Self::InvalidRequireAck => "Give requireAck as true or false.",
            Self::InvalidAckFor => "Give the msgId of the task.",
            Self::InvalidReport => {
                "Give {summary, done[], blockers[], next[]}: strings up to 200 characters, lists up to 20."
            }
            Self::InvalidEvidence => {
                "Give {commit, tests{pass, fail, command}, artifacts[], gates[]}: lists up to 20."
            }
            Self::InvalidAcceptance => "Give up to 20 strings.",
            Self::ReportNotAllowed => "Send a report with type progress or result.",
            Self::EvidenceNotAllowed => "Send evidence with type result.",
            Self::AcceptanceNotAllowed => "Only a task has acceptance.",
            Self::RequireAckNotAllowed => "Only a task can ask for an ack.",
            Self::InvalidDependency => {
                "Send the tasks that it depends on first. ws_view_ledger has their ids."
            }
            Self::NotGranted => "That machine's owner can run `waystation peer allow` there.",
            Self::SpawnFailed => {
                "Launchers are under dispatch.launchers in config.json, on the machine that runs the worker."
            }
            Self::FileRefused => {
                "Attach up to 16 plain files, 256 MiB in all, from inside this session's project folder."
            }
            Self::MemoryDisabled => "Your user can set memory.enabled in config.json.",
            Self::NothingStored => "Each entry of rejected says what to change.",
            Self::AskNotFound | Self::AskClosed => "`waystation asks` lists the open ones.",
            Self::StationUnreachable => "Try again once that station is back, or do it there.",
            Self::PersonRequired => "Your user can run it in a terminal of their own.",
            Self::InternalError => "Try again. The core's log has the cause.",
        }
    }

    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into(), hint: self.hint().into(), consent: None }
    }
}

/// A refused call. It has changed nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message} ({code}). {hint}")]
pub struct Failure {
    pub code: Code,
    pub message: String,
    pub hint: String,
    #[serde(flatten)]
    pub consent: Option<Box<ConsentStep>>,
}

impl Failure {
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }
}

/// What a refused call returns so that it can be repeated with the user's consent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConsentStep {
    pub needs_user_confirmation: bool,
    pub confirm_token: ConfirmToken,
    pub summary: String,
}
