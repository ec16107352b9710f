//! What our own plugins for opencode and DSH report. They are in `templates/`.

use std::{io, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use waystation_protocol::{
    ids::SessionId,
    ipc::{AgentId, Carries, HookEvent, HookReport, MemoryInput},
    session::Presence,
};

use super::{
    Answer, Context, memory_at, permission, print, prompt_event, report, report_for_context,
    start_of_command,
    typed::{LossyText, users_words},
    waiting,
};
use crate::{bridge::notes::Notes, process::client_key, root::DataRoot, setup::Client};

#[derive(Deserialize)]
pub struct Input {
    /// The top session, also in a subagent.
    pub session: SessionId,
    subagent: Option<AgentId>,
    pub cwd: PathBuf,
    event: Event,
    #[serde(default)]
    pub prompt: LossyText,
    /// The tools that have been used, or the one that permission is asked for.
    #[serde(default)]
    pub tools: Vec<String>,
    pub input: Option<Box<RawValue>>,
    /// What those of `tools` that are shells have run.
    pub command: Option<LossyText>,
    bypasses: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Event {
    Start,
    Compacted,
    Prompt,
    /// A tool has been used, or the model is about to be asked again.
    Step,
    /// The turn can be prolonged.
    TurnEnding,
    Idle,
    Busy,
    /// The client shows a dialog.
    Waiting,
    /// The plugin starts a turn with what this prints.
    AwaitMail,
    /// A spawned worker's client has nobody to show a permission prompt to.
    Permission,
}

/// The prompt is a push of mail that the model has read meanwhile.
#[derive(Serialize)]
struct Discard {
    discard: bool,
}

const EDITING_TOOLS: [&str; 3] = ["edit", "write", "apply_patch"];

pub async fn run(root: &DataRoot, client: Client, input: &[u8]) -> io::Result<()> {
    use Carries::{Everything, Nothing, OwnText};
    use Presence::{Busy, Idle, Waiting};

    let input: Input = serde_json::from_slice(input)?;
    if let Some(notes) = Notes::of_opencode_plugin(root) {
        notes.set_conversation(root, &input.session)?;
    }
    // opencode's plugin puts a block into the system prompt, where it outlasts a compaction.
    let of_block = if client == Client::Opencode { OwnText } else { Everything };
    let is_own = input.subagent.is_none();
    let typed = if is_own { users_words(&input.prompt.0) } else { None };
    let (event, carries, presence) = match (input.event, input.subagent.clone()) {
        (Event::Permission, _) => return ask_permission(root, input).await,
        (Event::Waiting, _) => (HookEvent::ToolUsed, Nothing, Some(Waiting)),
        (Event::Busy, _) => (HookEvent::ToolUsed, Nothing, Some(Busy)),
        (Event::Start | Event::Compacted, Some(agent)) => {
            (HookEvent::Subagent { agent, is_new: true }, of_block, None)
        }
        (Event::Prompt | Event::Step, Some(agent)) => {
            (HookEvent::Subagent { agent, is_new: false }, Everything, None)
        }
        (Event::TurnEnding | Event::Idle | Event::AwaitMail, Some(_)) => return Ok(()),
        (Event::Start, None) => (HookEvent::Start { cleared: false }, of_block, None),
        (Event::Compacted, None) => (HookEvent::Compacted, of_block, None),
        (Event::Prompt, None) => {
            (prompt_event(&input.prompt.0, typed.as_ref()), Everything, Some(Busy))
        }
        (Event::Step, None) => (HookEvent::ToolUsed, Everything, Some(Busy)),
        (Event::TurnEnding | Event::AwaitMail, None) => {
            (HookEvent::TurnEnded, Everything, Some(Idle))
        }
        (Event::Idle, None) => (HookEvent::TurnEnded, Nothing, Some(Idle)),
    };

    let edited = is_own && input.tools.iter().any(|tool| EDITING_TOOLS.contains(&tool.as_str()));
    let command = input.command.map(|it| start_of_command(&it.0)).filter(|it| !it.is_empty());
    let told = HookReport {
        memory: memory_at(Some(&input.cwd)).map(|memory| MemoryInput {
            typed,
            edited,
            command,
            ..memory
        }),
        bypasses: input.bypasses,
        carries,
        presence,
        ..HookReport::bare(input.session, client_key(), event)
    };
    let write_mail = |text| print(&Context { text, notice: None });
    match input.event {
        Event::TurnEnding => waiting::end_turn(root, told, write_mail).await,
        Event::AwaitMail => waiting::for_mail(root, told, write_mail).await.map(drop),
        Event::Prompt => {
            let write = |answer| match answer {
                Answer::Context(context) => print(&context),
                Answer::Discard => print(&Discard { discard: true }),
            };
            report(root, told, write).await
        }
        _ => report_for_context(root, told, |context| print(&context)).await,
    }
}

async fn ask_permission(root: &DataRoot, input: Input) -> io::Result<()> {
    let ([tool], Some(tool_input)) = (&input.tools[..], &input.input) else { return Ok(()) };
    let tool_use = permission::tool_use(tool, tool_input, Some(&input.cwd));
    print(&permission::decide(root, (input.session, client_key()), tool_use, false).await)
}
