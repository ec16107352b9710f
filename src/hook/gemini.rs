//! Gemini CLI's hooks. None of them says that it runs for a subagent, or that the context has been
//! compacted, so this works both out.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    path::Path,
};

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;
use waystation_protocol::{
    ipc::{AgentId, Carries, HookEvent, HookReport, MemoryInput},
    session::Presence,
};

use super::{
    Context, ContextOutput, command_in, input::Source, memory_at, print, prolong, prompt_event,
    report_for_context, typed::users_words, waiting,
};
use crate::{
    bridge::{
        gemini::{SUBAGENT_TOOL, message_ids},
        notes::Notes,
    },
    person::is_spawned_worker,
    process::client_key,
    root::DataRoot,
};

const EDITING_TOOLS: [&str; 2] = ["write_file", "replace"];
const SHELL_TOOL: &str = "run_shell_command";
/// The client keeps the first 64 KiB of a result, and a hook's context comes last. This leaves room for it.
const MAX_RESULT_BYTES: usize = 24_000;
/// The client has the model say this after each summary. Within a string, its quotes would be escaped.
const AFTER_SUMMARY: &[u8] = br#""text":"Got it. Thanks for the additional context!""#;

pub type Input = super::input::Input<EventName, Box<RawValue>>;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum EventName {
    SessionStart,
    BeforeAgent,
    BeforeTool,
    AfterTool,
    AfterAgent,
    /// The client shows a permission prompt.
    Notification,
}

impl Input {
    fn report(&self, event: HookEvent, carries: Carries, presence: Presence) -> HookReport {
        HookReport {
            memory: memory_at(self.cwd.as_deref()),
            carries,
            presence: Some(presence),
            ..HookReport::bare(self.session_id.clone(), client_key(), event)
        }
    }

    /// Whether context that is added to the tool's result reaches the model. Of a tool that has
    /// failed or been cancelled, the client sends only that.
    pub fn result_takes_context(&self) -> bool {
        #[derive(Deserialize)]
        struct Response {
            error: Option<IgnoredAny>,
        }

        let Some(response) = self.tool_response.as_deref().map(RawValue::get) else { return true };
        response.len() <= MAX_RESULT_BYTES
            && !response.contains("cancelled by user")
            && serde_json::from_str(response).is_ok_and(|Response { error }| error.is_none())
    }

    /// Under `-p`, other hooks' context stands in front of it. The client escapes any tag within that.
    pub fn own_prompt(&self) -> &str {
        let context = self.prompt.0.strip_prefix("<hook_context>");
        context
            .and_then(|rest| rest.split_once("</hook_context>"))
            .map_or(&self.prompt.0, |(_, own)| own)
    }
}

pub async fn run(root: &DataRoot, input: &[u8]) -> io::Result<()> {
    use Carries::{Everything, Nothing, OwnText};
    use Presence::{Busy, Idle, Waiting};

    let input: Input = serde_json::from_slice(input)?;
    let name = input.hook_event_name;
    let notes = Notes::of_client_process(root).ok_or(io::ErrorKind::NotFound)?;
    notes.set_conversation(root, &input.session_id)?;
    if name == EventName::AfterTool
        && input.tool_name.contains("_ws_")
        && let Some(response) = &input.tool_response
    {
        notes.note_result(&message_ids(response.get()))?;
    }
    match name {
        EventName::BeforeAgent | EventName::AfterAgent => notes.end_subagents(usize::MAX),
        EventName::AfterTool if input.tool_name == SUBAGENT_TOOL => notes.end_subagents(1),
        _ => {}
    }

    let mut told = match name {
        // The client drops this hook's context after `/clear`, so the block comes with the first prompt.
        EventName::SessionStart => {
            let cleared = input.source == Some(Source::Clear);
            input.report(HookEvent::Start { cleared }, Nothing, Idle)
        }
        EventName::BeforeTool if input.tool_name == SUBAGENT_TOOL => {
            notes.begin_subagent()?;
            return give_rules(root, &input).await;
        }
        EventName::BeforeTool => return Ok(()),
        EventName::Notification => input.report(HookEvent::ToolUsed, Nothing, Waiting),
        // The tool may be a subagent's, which must not take what is for the session.
        EventName::AfterTool if notes.has_subagents() || !input.result_takes_context() => {
            input.report(HookEvent::ToolUsed, Nothing, Busy)
        }
        EventName::AfterTool if is_spawned_worker() => {
            input.report(HookEvent::ToolUsed, Everything, Busy)
        }
        // A person can cancel the turn at any moment, and the client then drops the result. So mail waits
        // for the end of the turn.
        EventName::AfterTool => input.report(HookEvent::ToolUsed, OwnText, Busy),
        EventName::BeforeAgent => {
            let typed = users_words(input.own_prompt());
            let mut told = input.report(prompt_event("", typed.as_ref()), Everything, Busy);
            told.memory = told.memory.map(|memory| MemoryInput { typed, ..memory });
            told
        }
        EventName::AfterAgent => input.report(HookEvent::TurnEnded, Everything, Idle),
    };
    if let Some(memory) = &mut told.memory {
        memory.edited = EDITING_TOOLS.contains(&input.tool_name.as_str());
        let has_run = name == EventName::AfterTool && input.tool_name == SHELL_TOOL;
        memory.command = command_in(input.tool_input.as_deref().filter(|_| has_run));
    }

    if input
        .transcript_path
        .as_ref()
        .is_some_and(|path| has_new_summary(path, &notes).unwrap_or(false))
    {
        report_for_context(root, input.report(HookEvent::Compacted, Nothing, Busy), |_| Ok(()))
            .await?;
    }
    if name == EventName::AfterAgent {
        return waiting::end_turn(root, told, prolong).await;
    }
    let write = |context: Context| {
        // The client turns each `<` into `&lt;`. A tag that has been escaped in someone's text would
        // then read the same as one of ours.
        let text = context.text.replace("&lt;", "&amp;lt;");
        print(&ContextOutput::new(name, Context { text, ..context }))
    };
    report_for_context(root, told, write).await
}

/// Puts the rules at the end of a subagent's prompt.
async fn give_rules(root: &DataRoot, input: &Input) -> io::Result<()> {
    #[derive(Serialize, Deserialize)]
    struct Task {
        prompt: String,
        /// The client replaces the whole input, although its docs say that it merges.
        #[serde(flatten)]
        others: serde_json::Map<String, serde_json::Value>,
    }

    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Output {
        hook_specific_output: Changed,
    }

    #[derive(Serialize)]
    struct Changed {
        #[serde(rename = "hookEventName")]
        event: EventName,
        tool_input: Task,
    }

    let Some(task) = &input.tool_input else { return Ok(()) };
    let Task { mut prompt, others } = serde_json::from_str(task.get())?;
    let agent = AgentId::fitted(&uuid::Uuid::now_v7().to_string());
    // The subagent gets no later hook of its own, so all parts of the rules are fetched now.
    let mut is_new = true;
    loop {
        let event = HookEvent::Subagent { agent: agent.clone(), is_new };
        let before = prompt.len();
        let append = |Context { text, .. }| {
            prompt += &format!("\n\n{text}");
            Ok(())
        };
        report_for_context(root, input.report(event, Carries::Everything, Presence::Busy), append)
            .await?;
        match (prompt.len() == before, is_new) {
            (true, true) => return Ok(()),
            (true, false) => break,
            (false, _) => is_new = false,
        }
    }
    print(&Output {
        hook_specific_output: Changed {
            event: EventName::BeforeTool,
            tool_input: Task { prompt, others },
        },
    })
}

/// Reads on in the transcript from where the last hook has stopped.
fn has_new_summary(transcript: &Path, notes: &Notes) -> io::Result<bool> {
    let mut file = BufReader::new(File::open(transcript)?);
    let length = file.get_ref().metadata()?.len();
    // What a transcript has when a conversation starts or is resumed is older than its block.
    let mut read = notes.transcript_read(transcript).unwrap_or(length).min(length);
    file.seek(SeekFrom::Start(read))?;

    let mut has_summary = false;
    let mut line = Vec::new();
    while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        has_summary |= memchr::memmem::find(&line, AFTER_SUMMARY).is_some();
        read += line.len() as u64;
        line.clear();
    }
    notes.set_transcript_read(transcript, read)?;
    Ok(has_summary)
}
