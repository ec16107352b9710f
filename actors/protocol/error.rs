//! Why a tool call failed, and what to do next.

use serde::{Deserialize, Serialize};

use super::ids::ConfirmToken;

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
    CollabNotFound,
    NotMember,
    ManagerRequired,
    CollabEnded,
    CollabFull,
    InvalidTargets,
    InviteNotFound,
    ModeUnsupported,
    QueueFull,
    DispatchFieldRefused,
    InvalidTopic,
    MessageTooLong,
    InvalidMessageText,
    InvalidMessageType,
    LimitReached,
    #[serde(other)]
    InternalError,
}

impl Code {
    /// The next step, where a failure has no more particular one.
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
            Self::CollabNotFound => "ws_list_collabs has the ids.",
            Self::NotMember => "Ask the manager to invite this session.",
            Self::ManagerRequired => "Ask the manager; ws_view_ledger shows who that is.",
            Self::CollabEnded => "Its ledger and mail stay readable. Create a new collab to go on.",
            Self::CollabFull => "A member must leave first.",
            Self::InvalidTargets => "ws_list_hosts has the stations and their session codes.",
            Self::InviteNotFound => "ws_list_collabs has the pending invitations.",
            Self::ModeUnsupported => "Use mode \"managed\".",
            Self::QueueFull => "Wait for that station to return, or send to the others by name.",
            Self::DispatchFieldRefused => "Leave that argument out.",
            Self::InvalidTopic => "Give a topic of one line, up to 200 characters.",
            Self::MessageTooLong => "Split the text, or put it in a file and send the path.",
            Self::InvalidMessageText => "Give text that is not blank.",
            Self::InvalidMessageType => "Use topic, task, progress, issue, stop or reply.",
            Self::LimitReached => "End or wait for some of them, then try again.",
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

/// Step one of a consent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConsentStep {
    pub needs_user_confirmation: bool,
    pub confirm_token: ConfirmToken,
    pub summary: String,
}
