//! Claude Code's hooks.

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    blocks::PUSH_TAG,
    ipc::{HookEvent, HookReport, MemoryInput, Origin, PromptDigest},
};

use super::{
    Answer, ContextOutput, command_in,
    input::{Scheduled, Source},
    memory_at, permission, print, report, tail_of,
    typed::users_words,
    waiting,
};
use crate::{
    bridge::claude::{Mode, SHELL_TOOLS, Socket, Sources, callers, project_dir},
    person::is_worker,
    root::{DataRoot, variable},
};

const EDITING_TOOLS: [&str; 4] = ["Edit", "MultiEdit", "NotebookEdit", "Write"];
const SCHEDULING_TOOLS: [&str; 2] = ["CronCreate", "ScheduleWakeup"];
/// These tools are dialogs themselves, so allowing them answers nothing.
const DIALOG_TOOLS: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];
/// The exit code of a background hook that makes the client start a turn with its error output.
const WAKE: u8 = 2;

pub type Input = super::input::Input<EventName>;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum EventName {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PermissionRequest,
    PostToolUse,
    SubagentStart,
    Stop,
    #[serde(other)]
    Other,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Output {
    Block { decision: &'static str, reason: &'static str },
    BeforeCall { hook_specific_output: CallDecision },
    Permission { hook_specific_output: PermissionDecision },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CallDecision {
    hook_event_name: EventName,
    permission_decision: &'static str,
    permission_decision_reason: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PermissionDecision {
    hook_event_name: EventName,
    decision: permission::Decision,
}

impl Input {
    pub fn event(&self) -> Option<HookEvent> {
        if let Some(agent) = self.agent_id.clone() {
            return match self.hook_event_name {
                EventName::SubagentStart | EventName::SessionStart => {
                    Some(HookEvent::Subagent { agent, is_new: true })
                }
                EventName::PreToolUse => Some(HookEvent::BeforeCommand { agent: Some(agent) }),
                EventName::PostToolUse => Some(HookEvent::Subagent { agent, is_new: false }),
                _ => None,
            };
        }
        Some(match self.hook_event_name {
            EventName::SessionStart if self.source == Some(Source::Compact) => HookEvent::Compacted,
            EventName::SessionStart => {
                HookEvent::Start { cleared: self.source == Some(Source::Clear) }
            }
            EventName::UserPromptSubmit => prompt(&self.prompt.0),
            EventName::PreToolUse => HookEvent::BeforeCommand { agent: None },
            EventName::PostToolUse => HookEvent::ToolUsed,
            EventName::Stop => HookEvent::TurnEnded,
            EventName::PermissionRequest | EventName::SubagentStart | EventName::Other => {
                return None;
            }
        })
    }

    /// The prompt that this tool call has scheduled. The client lists such prompts only at the end of a
    /// turn, which an interrupted turn never reaches.
    pub fn just_scheduled(&self) -> Option<Scheduled> {
        if !SCHEDULING_TOOLS.contains(&self.tool_name.as_str()) {
            return None;
        }
        serde_json::from_str(self.tool_input.as_ref()?.get()).ok()
    }

    fn edited_file(&self) -> Option<PathBuf> {
        #[derive(Deserialize)]
        struct Edit {
            #[serde(alias = "notebook_path")]
            file_path: PathBuf,
        }

        if !EDITING_TOOLS.contains(&self.tool_name.as_str()) {
            return None;
        }
        let Edit { file_path } = serde_json::from_str(self.tool_input.as_ref()?.get()).ok()?;
        let path = self.cwd.clone().unwrap_or_default().join(file_path);
        // JSON cannot carry a path that is not Unicode.
        Some(dunce::canonicalize(&path).ok().filter(|real| real.to_str().is_some()).unwrap_or(path))
    }

    fn memory_input(&self) -> Option<MemoryInput> {
        let memory = memory_at(project_dir().or(self.cwd.clone()).as_deref())?;
        let edited = self.agent_id.is_none() && EDITING_TOOLS.contains(&self.tool_name.as_str());
        // The client does not always say who wrote a prompt, so the core also knows the scheduled ones.
        let typed = match self.source {
            None | Some(Source::User | Source::Sdk) => users_words(&self.prompt.0),
            Some(_) => None,
        };
        let just_scheduled = self.just_scheduled();
        let scheduled = self.session_crons.iter().chain(&just_scheduled);
        // It is cut and masked as it will be when it comes back as a prompt.
        let scheduled = scheduled.filter_map(|cron| users_words(&cron.prompt.0));
        let scheduled = scheduled.map(|prompt| PromptDigest::of(&prompt)).collect();
        let command = command_in(self.tool_input.as_deref().filter(|_| self.is_shell()));
        // The memory counts the context only for the session itself, and not before a command.
        let is_counted = self.agent_id.is_none()
            && !matches!(self.hook_event_name, EventName::SessionStart | EventName::PreToolUse);
        let context_tokens =
            self.transcript_path.as_deref().filter(|_| is_counted).and_then(context_tokens);
        Some(MemoryInput { typed, edited, command, context_tokens, scheduled, ..memory })
    }

    fn is_shell(&self) -> bool {
        SHELL_TOOLS.contains(&self.tool_name.as_str())
    }
}

/// How many tokens the last request had. No hook's input says so.
fn context_tokens(transcript: &Path) -> Option<u32> {
    /// Within a string its quotes would be escaped, so no message can pass for it.
    const USAGE: &[u8] = br#""usage":"#;
    const BOUNDARY: &[u8] = br#""subtype":"compact_boundary""#;
    const TAIL_BYTES: u64 = 128 << 10;

    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Usage {
        input_tokens: u32,
        cache_creation_input_tokens: u32,
        cache_read_input_tokens: u32,
    }

    let tail = tail_of(transcript, TAIL_BYTES)?;
    let rest = &tail[memchr::memmem::rfind(&tail, USAGE)? + USAGE.len()..];
    // That request was made before the context was compacted.
    if memchr::memmem::find(rest, BOUNDARY).is_some() {
        return None;
    }
    let usage = Usage::deserialize(&mut serde_json::Deserializer::from_slice(rest)).ok()?;
    usage
        .input_tokens
        .checked_add(usage.cache_creation_input_tokens)?
        .checked_add(usage.cache_read_input_tokens)
}

/// The client joins whatever was queued into one prompt: our pushes, others', and typed text.
fn prompt(text: &str) -> HookEvent {
    let opening = format!("<{PUSH_TAG}");
    let closing = format!("</{PUSH_TAG}>");
    let mut parts = text.split(&opening);
    let mut outside = vec![parts.next().unwrap_or_default()];
    let mut pushed = Vec::new();
    let mut foreign = false;
    for part in parts {
        let (inside, after) = part.split_once(&closing).unwrap_or((part, ""));
        let ids = actors::pushed_ids(inside);
        if ids.is_empty() {
            foreign = true;
        }
        pushed.extend(ids);
        outside.push(after);
    }
    outside.retain(|text| !text.trim().is_empty());
    let typed = outside.iter().any(|text| !text.trim_start().starts_with("<task-notification>"));
    HookEvent::Prompt { only_pushes: outside.is_empty() && !foreign, pushed, typed }
}

/// `cli` in a terminal, and `sdk-...` when headless.
fn is_headless() -> Option<bool> {
    Some(variable("CLAUDE_CODE_ENTRYPOINT")?.starts_with("sdk"))
}

fn hook_key() -> Option<String> {
    Socket::from_environment().as_ref().map(Socket::key)
}

/// It never starts a core: the bridge does that, and the next hook makes up for this one.
pub async fn run(root: &DataRoot, input: &[u8]) -> io::Result<()> {
    let input: Input = serde_json::from_slice(input)?;
    match input.hook_event_name {
        EventName::PermissionRequest => ask_permission(root, input).await,
        EventName::PreToolUse if !input.is_shell() => before_call(root, &input),
        _ => tell(root, input).await,
    }
}

async fn tell(root: &DataRoot, input: Input) -> io::Result<()> {
    let Some(event) = input.event() else { return Ok(()) };
    let is_start = matches!(event, HookEvent::Start { .. });
    let told = HookReport {
        declines_mail: is_start && Sources::of_client().decline(),
        memory: input.memory_input(),
        bypasses: input.permission_mode.map(|mode| mode == Mode::Bypass),
        edited_file: input.edited_file(),
        ..HookReport::bare(input.session_id, hook_key(), event)
    };
    let write = |answer| match answer {
        Answer::Context(context) => print(&ContextOutput::new(input.hook_event_name, context)),
        Answer::Discard => print(&Output::Block {
            decision: "block",
            reason: "waystation: the model has read this message already.",
        }),
    };
    report(root, told, write).await
}

/// An interactive client shows its own dialog while this runs, and takes whichever answer comes first.
/// A headless one denies the call if this prints nothing.
async fn ask_permission(root: &DataRoot, input: Input) -> io::Result<()> {
    let has_dialog = is_headless() != Some(true);
    // A script's client must be denied at once, as it is without waystation.
    let may_wait = is_worker() || (has_dialog && root.has_live_core());
    let (true, Some(tool_input)) = (may_wait, &input.tool_input) else { return Ok(()) };

    let mut tool_use = permission::tool_use(&input.tool_name, tool_input, input.cwd.as_deref());
    tool_use.needs_own_dialog |= DIALOG_TOOLS.contains(&input.tool_name.as_str());
    let asker = (input.session_id, hook_key());
    let Some(decision) = permission::decide(root, asker, tool_use, has_dialog).await else {
        return Ok(());
    };
    let hook_event_name = EventName::PermissionRequest;
    print(&Output::Permission {
        hook_specific_output: PermissionDecision { hook_event_name, decision },
    })
}

/// Wakes a client that has no messaging socket. It runs this in the background whenever it turns idle.
pub async fn wait(root: &DataRoot, input: &[u8]) -> io::Result<ExitCode> {
    // A headless client would wait for this hook before it exits.
    if Socket::from_environment().is_some() || is_headless() != Some(false) {
        return Ok(ExitCode::SUCCESS);
    }
    let input: Input = serde_json::from_slice(input)?;
    let told = HookReport::bare(input.session_id, None, HookEvent::TurnEnded);
    let write = |mail: String| io::Write::write_all(&mut io::stderr(), mail.as_bytes());
    let has_mail = waiting::for_mail(root, told, write).await?;
    Ok(if has_mail { ExitCode::from(WAKE) } else { ExitCode::SUCCESS })
}

/// Tells the bridge who makes the call that follows.
fn before_call(root: &DataRoot, input: &Input) -> io::Result<()> {
    let Some(tool_use) = &input.tool_use_id else { return Ok(()) };
    let is_subagent = input.agent_id.is_some();
    if !is_subagent && input.cwd == project_dir() {
        return Ok(());
    }
    let shell = input.cwd.as_ref().and_then(|cwd| dunce::canonicalize(cwd).ok());
    match callers::leave(root, tool_use, &Origin { is_subagent, shell, ..Origin::default() }) {
        // Without the file, the call would pass for the session's own and take its mail.
        Err(error) if is_subagent => print(&Output::BeforeCall {
            hook_specific_output: CallDecision {
                hook_event_name: EventName::PreToolUse,
                permission_decision: "deny",
                permission_decision_reason: format!(
                    "waystation cannot note that this call is a subagent's: {error}"
                ),
            },
        }),
        left => left,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUSH: &str = "<cross-session-message from=\"waystation\">\n\
        <waystation-message msgId=\"00000000-0000-0000-0000-000000000001\">\nhi\n\
        </waystation-message>\n</cross-session-message>";

    fn parts(text: &str) -> (usize, bool, bool) {
        let HookEvent::Prompt { pushed, typed, only_pushes } = prompt(text) else { unreachable!() };
        (pushed.len(), typed, only_pushes)
    }

    #[test]
    fn a_prompt_is_split_into_pushes_and_what_a_person_typed() {
        assert_eq!(parts("fix it"), (0, true, false));
        assert_eq!(parts(&format!("{PUSH}\n{PUSH}")), (2, false, true));
        assert_eq!(parts(&format!("{PUSH}\nand this")), (1, true, false));
        assert_eq!(parts("<task-notification>done</task-notification>"), (0, false, false));
        let anothers = "<cross-session-message from=\"x\">hi</cross-session-message>";
        assert_eq!(parts(&format!("{PUSH}\n{anothers}")), (1, false, false));
    }
}
