//! What Claude Code, Codex and Gemini CLI give a hook. They agree in all but their events' names and a
//! few fields.

use std::path::PathBuf;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;
use waystation_protocol::{ids::SessionId, ipc::AgentId};

use super::typed::LossyText;
use crate::bridge::claude::Mode;

/// The fields that only one dialect reads are here too, because `#[serde(flatten)]` can give neither
/// a `RawValue` nor a `LossyText`.
#[derive(Deserialize)]
pub struct Input<EventName, Response = IgnoredAny> {
    /// The conversation that its user sees, also in a subagent.
    pub session_id: SessionId,
    pub hook_event_name: EventName,
    pub source: Option<Source>,
    #[serde(default)]
    pub prompt: LossyText,
    pub cwd: Option<PathBuf>,
    pub transcript_path: Option<PathBuf>,
    #[serde(default)]
    pub tool_name: String,
    /// Each tool has its own shape.
    pub tool_input: Option<Box<RawValue>>,
    /// It can be very long, so it is kept only for a dialect that reads it.
    pub tool_response: Option<Response>,
    /// Set inside a subagent, whose context is not the session's. Gemini CLI never sets it.
    pub agent_id: Option<AgentId>,

    // The rest is read only for Claude Code.
    pub permission_mode: Option<Mode>,
    pub tool_use_id: Option<String>,
    /// At the end of a turn: what the model has scheduled for itself.
    #[serde(default)]
    pub session_crons: Vec<Scheduled>,
}

#[derive(Deserialize)]
pub struct Scheduled {
    #[serde(default)]
    pub prompt: LossyText,
}

/// Why a session starts, or who wrote a prompt.
#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    User,
    Sdk,
    Clear,
    Compact,
    #[serde(other)]
    Other,
}
