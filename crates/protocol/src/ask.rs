//! Asks: whatever waits for the person.
//!
//! An ask belongs to the station on which it arose, its **home**. Paired stations list copies, and
//! pass answers on. Only the home takes an answer, so there is at most one.

use serde::{Deserialize, Serialize};

use crate::{
    ids::{AskId, CallId, CollabId, Nonce, SessionId, StationId},
    ledger::FreezeReason,
    person::{ActedFrom, UserText},
    spending::Usd,
    task::TaskId,
    task_view::TaskView,
    text::{Body, Line, Name, Topic},
    time::Timestamp,
};

/// What `to` says in a question for the person.
pub const USER: &str = "user";
/// A tool's input is shown whole or not at all. With this many bytes of JSON, an ask fits in a frame.
pub const MAX_INPUT_BYTES: usize = 200_000;
/// The most asks that one station lists as its own.
pub const MAX_OPEN: usize = 320;

/// An answer that a question suggests.
pub type AnswerOption = Line<200>;
pub type Folder = Line<1_000>;

/// It never changes, so whoever has fetched it once may keep it for as long as it is open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ask {
    pub id: AskId,
    pub home: StationId,
    /// The name of its home.
    pub station: Name,
    /// By its home's clock.
    pub since: Timestamp,
    pub content: AskContent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AskContent {
    /// The session that wants something, or else the collab or the project.
    pub from: Name,
    pub collab: Option<NamedCollab>,
    /// What a session has written: its question, its held mail or its rule.
    pub words: Option<Body>,
    pub matter: Matter,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedCollab {
    pub id: CollabId,
    pub name: Name,
}

/// What is to be decided. In each variant, `session` is the person's session that it concerns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[strum(serialize_all = "kebab-case")]
pub enum Matter {
    Question {
        options: Vec<AnswerOption>,
    },
    Permission(ToolUse),
    Invitation {
        session: Name,
        sender: SendingStation,
        topic: Topic,
    },
    JoinRequest {
        session: Name,
        sender: SendingStation,
    },
    Claim {
        session: Name,
        sender: SendingStation,
    },
    Handover {
        session: Name,
    },
    HeldSender {
        session: Name,
        sender: SendingStation,
    },
    Rule {
        /// None for a global rule.
        folder: Option<Folder>,
        criteria: Option<String>,
        quote: Option<String>,
    },
    WorkerQuestion {
        task_id: Option<TaskId>,
    },
    Review {
        task: Box<TaskView>,
    },
    FailedTask {
        task: Box<TaskView>,
        holds_up: Vec<TaskId>,
    },
    Budget {
        spent_usd: Usd,
        budget_usd: Usd,
    },
    Freeze {
        session: Name,
        reason: FreezeReason,
    },
    /// A kind of a later release, or an ask that is too long for a frame.
    #[serde(other)]
    Other,
}

impl Matter {
    /// The answers that it takes. Where nothing is asked to be allowed, `Deny` only dismisses it.
    pub fn answers(&self) -> &'static [AnswerKind] {
        use AnswerKind::{Allow, Cancel, Deny, Retry, Text};
        match self {
            Self::Question { .. } | Self::WorkerQuestion { .. } | Self::Budget { .. } => {
                &[Text, Deny]
            }
            Self::Permission(ToolUse { needs_own_dialog: true, .. }) | Self::Other => &[],
            Self::Permission(_)
            | Self::Invitation { .. }
            | Self::JoinRequest { .. }
            | Self::Claim { .. }
            | Self::Handover { .. }
            | Self::HeldSender { .. }
            | Self::Rule { .. }
            | Self::Freeze { reason: FreezeReason::ManagerOffline, .. } => &[Allow, Deny],
            Self::Freeze { reason: FreezeReason::ManagerFork, .. } => &[Cancel, Deny],
            Self::Review { .. } => &[Allow, Retry, Cancel],
            Self::FailedTask { .. } => &[Retry, Cancel, Deny],
        }
    }

    /// Whether denying it does nothing but take it off the list.
    pub fn is_only_dismissed(&self) -> bool {
        matches!(self, Self::Freeze { .. }) || !self.answers().contains(&AnswerKind::Allow)
    }

    /// The other station that wants something, if there is one.
    pub fn sender(&self) -> Option<&SendingStation> {
        match self {
            Self::Invitation { sender, .. }
            | Self::JoinRequest { sender, .. }
            | Self::Claim { sender, .. }
            | Self::HeldSender { sender, .. } => Some(sender),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SendingStation {
    pub instance_id: StationId,
    /// As it calls itself.
    pub name: Name,
    /// The ask's home trusts it.
    pub is_trusted: bool,
}

/// A call that a client will not make without permission.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolUse {
    pub tool: Line<200>,
    /// Each tool has its own shape. None if it is too long to show.
    pub input: Option<serde_json::Value>,
    pub folder: Option<Folder>,
    /// It can be answered only in the client's own dialog.
    pub needs_own_dialog: bool,
}

/// What a hook tells the core while its client waits for permission.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionRequest {
    /// The same when the hook repeats it to the next core.
    pub id: Nonce,
    pub session: SessionId,
    pub hook_key: Option<String>,
    pub tool_use: ToolUse,
    /// The client shows its own dialog meanwhile, and the first answer wins.
    pub has_dialog: bool,
    /// For a worker: how much longer it waits.
    pub patience_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AnswerKind {
    Text,
    Allow,
    Deny,
    Retry,
    Cancel,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub kind: AnswerKind,
    /// The answer itself, the reason for a denial, or what must change in a retry.
    pub text: Option<UserText>,
}

/// How an ask has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Closing {
    Answered {
        answer: Answer,
        from: ActedFrom,
        at: Timestamp,
        /// Tells a repeat of this answer from a second one.
        call: CallId,
    },
    Expired,
    /// What it was about has gone, or was settled in a session.
    Withdrawn,
}
