//! `waystation hook`. It reports what the client has read and what its user has typed. In return it
//! prints working memory, and any mail that no push has brought.

use std::{
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use waystation_memory::{language::passages::without_pasted, secrets};
use waystation_protocol::{
    ids::{ReportId, SessionId},
    ipc::{
        AgentId, HookAnswer, HookEvent, HookReport, MemoryInput, Origin, PromptDigest, ToClient,
        ToCore,
    },
    to_json,
};

use super::{
    Socket, callers, project_dir,
    push::TAG,
    settings::{Mode, Sources},
};
use crate::{bridge::is_worker, ipc, missed, project, root::DataRoot};

/// How long the hook waits for the core. It leaves time to save the report for a later core.
const CORE_WAIT: Duration = Duration::from_millis(900);
/// Of a longer prompt, this much is kept at each end. Between them is a pasted file.
const TYPED_BYTES: usize = 32 * 1024;
const EDITING_TOOLS: [&str; 4] = ["Edit", "MultiEdit", "NotebookEdit", "Write"];
const SCHEDULING_TOOLS: [&str; 2] = ["CronCreate", "ScheduleWakeup"];
/// What follows one of these in a prompt may be anyone's.
const NOT_TYPED: [&str; 4] =
    ["<cross-session-message", "<task-notification", "<system-reminder", "<waystation-"];

#[derive(Deserialize)]
struct Input {
    session_id: SessionId,
    hook_event_name: EventName,
    source: Option<Source>,
    #[serde(default)]
    prompt: LossyText,
    cwd: Option<PathBuf>,
    permission_mode: Option<Mode>,
    #[serde(default)]
    tool_name: String,
    /// Each tool has its own shape.
    tool_input: Option<Box<RawValue>>,
    tool_use_id: Option<String>,
    /// Set inside a subagent, whose context is not the session's.
    agent_id: Option<AgentId>,
    /// At the end of a turn: what the model has scheduled for itself.
    #[serde(default)]
    session_crons: Vec<Scheduled>,
}

#[derive(Deserialize)]
struct Scheduled {
    #[serde(default)]
    prompt: LossyText,
}

/// Text that may have half a surrogate pair, as when a paste was cut within an emoji.
#[derive(Default, Deserialize)]
#[serde(from = "serde_bytes::ByteBuf")]
struct LossyText(String);

impl From<serde_bytes::ByteBuf> for LossyText {
    fn from(bytes: serde_bytes::ByteBuf) -> Self {
        Self(String::from_utf8_lossy(&bytes).into())
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum EventName {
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

/// Why a session starts, or who wrote a prompt.
#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Source {
    User,
    Sdk,
    Clear,
    Compact,
    #[serde(other)]
    Other,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Output {
    Context {
        #[serde(skip_serializing_if = "Option::is_none")]
        hook_specific_output: Option<Context>,
        /// The client shows it to the person, and not to the model.
        #[serde(skip_serializing_if = "Option::is_none")]
        system_message: Option<String>,
    },
    Block {
        decision: &'static str,
        reason: &'static str,
    },
    Permission {
        hook_specific_output: Permission,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Permission {
    hook_event_name: EventName,
    permission_decision: &'static str,
    permission_decision_reason: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Context {
    hook_event_name: EventName,
    additional_context: String,
}

impl Input {
    fn event(&self) -> Option<HookEvent> {
        if let Some(agent) = self.agent_id.clone() {
            return match self.hook_event_name {
                EventName::SubagentStart | EventName::SessionStart => {
                    Some(HookEvent::Subagent { agent, is_new: true })
                }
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
            EventName::PostToolUse => HookEvent::ToolUsed,
            EventName::Stop => HookEvent::TurnEnded,
            EventName::PreToolUse
            | EventName::PermissionRequest
            | EventName::SubagentStart
            | EventName::Other => return None,
        })
    }

    /// The prompt that this tool call has scheduled. The client lists such prompts only at the end of a
    /// turn, which an interrupted turn never reaches.
    fn just_scheduled(&self) -> Option<Scheduled> {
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
        let project = project::locate(project_dir().or(self.cwd.clone()).as_deref())?;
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
        Some(MemoryInput { project, typed, edited, is_worker: is_worker(), scheduled })
    }
}

/// The part of a prompt that the user typed. Secrets are masked here, because a report that finds no
/// core is written to a file.
fn users_words(prompt: &str) -> Option<String> {
    let end = NOT_TYPED.iter().filter_map(|tag| prompt.find(tag)).min();
    match prompt[..end.unwrap_or(prompt.len())].trim() {
        "" => None,
        typed if typed.len() <= 2 * TYPED_BYTES => Some(secrets::masked(typed)),
        // The pasted parts go first, because a cut through a fence would make the rest look typed.
        typed => Some(secrets::masked(both_ends(&without_pasted(typed)))),
    }
}

/// Keeps the start and the end of a long text. The cuts fall between words, because masking would not
/// recognise half of a key.
fn both_ends(text: &str) -> String {
    if text.len() <= 2 * TYPED_BYTES {
        return text.into();
    }
    let in_word = |c: char| c.is_ascii_graphic();
    let head = text[..text.floor_char_boundary(TYPED_BYTES)].trim_end_matches(in_word);
    let tail =
        text[text.floor_char_boundary(text.len() - TYPED_BYTES)..].trim_start_matches(in_word);
    format!("{head}\n…\n{tail}")
}

/// The client joins whatever was queued into one prompt: our pushes, others', and typed text.
fn prompt(text: &str) -> HookEvent {
    let opening = format!("<{TAG}");
    let closing = format!("</{TAG}>");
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

/// What is left to do once the quick part of a hook has run.
#[derive(PartialEq)]
pub enum Rest {
    Nothing,
    /// The client waits for permission, which may take as long as the person does.
    Permission,
}

/// Runs the hook. It never starts a core: the bridge does that, and the next hook makes up for this one.
pub async fn run(root: &DataRoot, input: &[u8]) -> io::Result<Rest> {
    let input: Input = serde_json::from_slice(input)?;
    match input.hook_event_name {
        EventName::PermissionRequest => return Ok(Rest::Permission),
        EventName::PreToolUse => before_call(root, &input)?,
        _ => report(root, input).await?,
    }
    Ok(Rest::Nothing)
}

async fn report(root: &DataRoot, input: Input) -> io::Result<()> {
    let Some(event) = input.event() else { return Ok(()) };
    let hook_key = Socket::from_environment().as_ref().map(Socket::key);
    let is_start = matches!(event, HookEvent::Start { .. });
    let report = HookReport {
        declines_mail: is_start && Sources::of_client().decline(),
        id: ReportId::generate(),
        memory: input.memory_input(),
        bypasses: input.permission_mode.map(|mode| mode == Mode::Bypass),
        edited_file: input.edited_file(),
        session: input.session_id,
        hook_key,
        event,
    };

    let asking = async {
        let mut channel = ipc::connect(root).await?;
        channel.send(&ToCore::Hook(report.clone())).await?;
        io::Result::Ok((channel.expect().await?, channel))
    };
    let Ok(Ok((answer, mut channel))) = tokio::time::timeout(CORE_WAIT, asking).await else {
        return missed::leave(root, &report);
    };
    match answer {
        ToClient::HookAnswer(HookAnswer::Context { text, lease, notice }) => {
            let has_text = !text.is_empty();
            let context =
                Context { hook_event_name: input.hook_event_name, additional_context: text };
            let hook_specific_output = if has_text { Some(context) } else { None };
            print(&Output::Context { hook_specific_output, system_message: notice })?;
            // The mail is settled only after it has been printed. If the hook dies first, it is offered again.
            channel.send(&ToCore::Settle { lease, written: true }).await
        }
        ToClient::HookAnswer(HookAnswer::Discard) => print(&Output::Block {
            decision: "block",
            reason: "waystation: the model has read this message already.",
        }),
        _ => Ok(()),
    }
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
        Err(error) if is_subagent => print(&Output::Permission {
            hook_specific_output: Permission {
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

fn print(output: &Output) -> io::Result<()> {
    writeln!(io::stdout(), "{}", to_json(output))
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
