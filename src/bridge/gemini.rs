//! Gemini CLI. Its hooks leave [`Notes`] that name its conversation. Nothing wakes it, so its mail comes
//! with a prompt or at the end of a turn.

use std::time::Duration;

use waystation_protocol::ids::{MsgId, Nonce, SessionId};

use super::{notes::Notes, permissions::has_option};
use crate::process::client_command_line;

/// What the client calls itself in MCP.
pub const CLIENT_NAME: &str = "gemini-cli-mcp-client";
/// `gemini mcp list` connects under this name.
pub const CHECKER_NAME: &str = "mcp-test-client";
/// The tool that runs a subagent to its end.
pub const SUBAGENT_TOOL: &str = "invoke_agent";

#[derive(Clone)]
pub struct Conversation {
    pub id: SessionId,
    /// A subagent is running. Its calls cannot be told from the session's, so all count as its.
    pub has_subagents: bool,
    pub is_headless: bool,
}

impl Conversation {
    pub fn noted_in(notes: &Notes) -> Option<Self> {
        Some(Self {
            id: notes.conversation()?,
            has_subagents: notes.has_subagents(),
            is_headless: has_option(&client_command_line(), &["-p", "--prompt"]),
        })
    }
}

/// Gemini CLI does not tell a server that its user has cancelled a call, and drops the late result.
/// Only its hook shows that it has taken one.
pub struct Receipt {
    notes: Notes,
    before: Option<Nonce>,
    messages: Vec<MsgId>,
}

/// The ids in a tool's result, however the client has wrapped it.
pub fn message_ids(result: &str) -> Vec<MsgId> {
    let after_key = result.split("msgId").skip(1);
    let ids = after_key.filter_map(|rest| {
        rest.trim_start_matches(['\\', '"', ':', ' ']).split(['\\', '"']).next()
    });
    ids.filter_map(|id| id.parse().ok()).collect()
}

impl Receipt {
    /// It must be made before `result` is written.
    pub fn expected_in(notes: &Notes, result: &str) -> Self {
        let before = notes.last_result().map(|(nonce, _)| nonce);
        Self { notes: notes.clone(), before, messages: message_ids(result) }
    }

    fn has_come(&self) -> bool {
        self.notes.last_result().is_some_and(|(nonce, taken)| {
            Some(nonce) != self.before && self.messages.iter().all(|id| taken.contains(id))
        })
    }

    pub async fn comes(self) -> bool {
        const POLL: Duration = Duration::from_millis(10);
        const LIMIT: Duration = Duration::from_secs(5);

        let changed = async {
            while !self.has_come() {
                tokio::time::sleep(POLL).await;
            }
        };
        tokio::time::timeout(LIMIT, changed).await.is_ok()
    }
}
