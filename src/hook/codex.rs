//! Codex's hooks. Their context reaches the model as a developer's word, so it never holds mail. Only
//! what prolongs a turn comes as the user's, and can.

use std::{io, path::Path};

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ipc::{Carries, HookEvent, HookReport, MemoryInput},
    session::Presence,
};

use super::{
    ContextOutput, command_in, input::Source, memory_at, print, prolong, prompt_event,
    report_for_context, tail_of, typed::users_words, waiting,
};
use crate::{bridge::codex::NO_SANDBOX, process::client_key, root::DataRoot};

/// A turn's settings are written just before its prompt's hook runs, so they are this near the end.
const TRANSCRIPT_TAIL_BYTES: u64 = 1 << 20;

pub type Input = super::input::Input<EventName>;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum EventName {
    SessionStart,
    UserPromptSubmit,
    PermissionRequest,
    PostToolUse,
    SubagentStart,
    Stop,
    Interrupt,
}

pub async fn run(root: &DataRoot, input: &[u8]) -> io::Result<()> {
    use Carries::{CountedInBytes, Nothing, OwnText};
    use Presence::{Busy, Idle, Waiting};

    let input: Input = serde_json::from_slice(input)?;
    let name = input.hook_event_name;
    // A subagent's prompt is its parent's word.
    let typed = if input.agent_id.is_none() { users_words(&input.prompt.0) } else { None };
    let (event, carries, presence) = match (name, input.agent_id.clone()) {
        (EventName::PermissionRequest, _) => (HookEvent::ToolUsed, Nothing, Some(Waiting)),
        (EventName::SubagentStart | EventName::SessionStart, Some(agent)) => {
            (HookEvent::Subagent { agent, is_new: true }, OwnText, None)
        }
        (EventName::PostToolUse, Some(agent)) => {
            (HookEvent::Subagent { agent, is_new: false }, OwnText, None)
        }
        (EventName::SubagentStart, None) | (_, Some(_)) => return Ok(()),
        (EventName::SessionStart, None) if input.source == Some(Source::Compact) => {
            (HookEvent::Compacted, OwnText, None)
        }
        // After `/clear` it is a new thread with a new bridge, and so a new session.
        (EventName::SessionStart, None) => (HookEvent::Start { cleared: false }, OwnText, None),
        (EventName::UserPromptSubmit, None) => {
            (prompt_event("", typed.as_ref()), OwnText, Some(Busy))
        }
        (EventName::PostToolUse, None) => (HookEvent::ToolUsed, OwnText, Some(Busy)),
        (EventName::Stop, None) => (HookEvent::TurnEnded, CountedInBytes, Some(Idle)),
        (EventName::Interrupt, None) => (HookEvent::TurnEnded, Nothing, Some(Idle)),
    };

    let edited = name == EventName::PostToolUse
        && input.agent_id.is_none()
        && input.tool_name == "apply_patch";
    let has_run = name == EventName::PostToolUse && input.tool_name == "Bash";
    let command = command_in(input.tool_input.as_deref().filter(|_| has_run));
    let bypasses = match &input.transcript_path {
        Some(path) if name == EventName::UserPromptSubmit => has_no_sandbox(path),
        _ => None,
    };
    let told = HookReport {
        memory: memory_at(input.cwd.as_deref()).map(|memory| MemoryInput {
            typed,
            edited,
            command,
            ..memory
        }),
        bypasses,
        carries,
        presence,
        ..HookReport::bare(input.session_id, client_key(), event)
    };
    if name == EventName::Stop {
        return waiting::end_turn(root, told, prolong).await;
    }
    report_for_context(root, told, |context| print(&ContextOutput::new(name, context))).await
}

/// Whether the turn that begins runs its commands unasked. No hook's input says so, and a thread can be
/// woken before any call of its own has.
fn has_no_sandbox(transcript: &Path) -> Option<bool> {
    /// Within a string its quotes would be escaped, so no message can pass for it.
    const POLICY: &[u8] = br#""sandbox_policy":{"type":""#;

    let tail = tail_of(transcript, TRANSCRIPT_TAIL_BYTES)?;
    let policy = memchr::memmem::rfind(&tail, POLICY)? + POLICY.len();
    Some(tail[policy..].starts_with(NO_SANDBOX.as_bytes()))
}
