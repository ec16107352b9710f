//! `waystation hook`. It reports what a client has read and what its user has typed. In return it prints
//! working memory, and any mail that no push has brought.
//!
//! Each client's dialect has a module. It says in each report what the client takes from that hook, and
//! the core gives out nothing else. So no mail counts as seen that the client would drop.

pub mod claude;
pub mod codex;
pub mod gemini;
pub mod input;
pub mod permission;
pub mod plugin;
pub mod typed;
mod waiting;

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
    process::ExitCode,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use waystation_memory::secrets;
use waystation_protocol::{
    ipc::{Carries, HookAnswer, HookEvent, HookReport, MemoryInput, ToClient, ToCore},
    to_json,
};

use self::typed::LossyText;
use crate::{
    core_file::CoreStatus,
    ipc, missed,
    person::is_worker,
    project,
    root::{DataRoot, Lock},
    setup::{Client, claude_plugin},
};

/// How long a hook waits for the core. It leaves time to save the report for a later core.
const CORE_WAIT: Duration = Duration::from_millis(900);
/// How long the hook at a session's start or at a prompt waits for a core to start.
const START_WAIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Hook {
    /// The client that runs it
    #[arg(long, value_name = "NAME", default_value = "claude")]
    client: Client,
    /// Wait for mail and exit with 2, which wakes a Claude Code that has no messaging socket
    #[arg(long)]
    wait: bool,
}

impl Hook {
    pub async fn run(self, root: &DataRoot, input: &[u8]) -> io::Result<ExitCode> {
        match self.client {
            Client::Claude if claude_plugin::hook_stands_down(root) => {}
            Client::Claude if self.wait => return claude::wait(root, input).await,
            Client::Claude => claude::run(root, input).await?,
            Client::Codex => codex::run(root, input).await?,
            Client::Gemini => gemini::run(root, input).await?,
            Client::Opencode | Client::Dsh => plugin::run(root, self.client, input).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

enum Answer {
    Context(Context),
    /// The prompt is a late push of mail that the model already has.
    Discard,
}

#[derive(Serialize)]
struct Context {
    /// For the model. It may be empty.
    text: String,
    /// For the person.
    #[serde(skip_serializing_if = "Option::is_none")]
    notice: Option<String>,
}

/// Waits while a core is being started and does not answer yet. It starts none itself.
async fn await_launch(root: &DataRoot) {
    const PAUSE: Duration = Duration::from_millis(10);

    let is_launching = || {
        root.is_held(Lock::Launch)
            || root.live_core().is_some_and(|core| core.status == CoreStatus::Starting)
    };
    // The lock may be held for long beside a core that works, as by a service that waits to take over.
    while is_launching() && ipc::connect(root).await.is_err() {
        tokio::time::sleep(PAUSE).await;
    }
}

/// Sends the report, and has `write` print the answer, if there is one.
async fn report(
    root: &DataRoot,
    report: HookReport,
    write: impl FnOnce(Answer) -> io::Result<()>,
) -> io::Result<()> {
    // A headless client sends its first request right after these, and it would lack the block.
    if matches!(report.event, HookEvent::Start { .. } | HookEvent::Prompt { .. }) {
        let _ = tokio::time::timeout(START_WAIT, await_launch(root)).await;
    }
    // An older core would give out mail whatever the hook can carry, and the client would drop it.
    if report.carries != Carries::Everything
        && root.live_core().is_some_and(|core| core.is_outdated())
    {
        return missed::leave(root, &report);
    }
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
            write(Answer::Context(Context { text, notice }))?;
            // The mail is settled only after it has been printed. If the hook dies first, it is offered again.
            channel.send(&ToCore::Settle { lease, written: true }).await
        }
        ToClient::HookAnswer(HookAnswer::Discard) => write(Answer::Discard),
        _ => Ok(()),
    }
}

/// As [`report`], for a client that cannot drop a prompt, and whose first request may come before its
/// bridge has started a core.
async fn report_for_context(
    root: &DataRoot,
    told: HookReport,
    write: impl FnOnce(Context) -> io::Result<()>,
) -> io::Result<()> {
    if matches!(told.event, HookEvent::Start { .. }) {
        let _ = tokio::time::timeout(START_WAIT, ipc::start_core(root)).await;
    }
    let write = |answer| match answer {
        Answer::Context(context) => write(context),
        Answer::Discard => Ok(()),
    };
    report(root, told, write).await
}

/// What the memory is told by a hook that has no prompt and no edit.
fn memory_at(folder: Option<&Path>) -> Option<MemoryInput> {
    let project = project::locate(folder)?;
    Some(MemoryInput {
        project,
        typed: None,
        edited: false,
        command: None,
        context_tokens: None,
        is_worker: is_worker(),
        scheduled: Vec::new(),
    })
}

/// The start of a shell command, with its secrets masked. `input` is that of a client's shell tool.
pub fn command_in(input: Option<&RawValue>) -> Option<String> {
    #[derive(Deserialize)]
    struct Shell {
        command: LossyText,
    }

    let Shell { command } = serde_json::from_str(input?.get()).ok()?;
    Some(start_of_command(&command.0))
}

pub fn start_of_command(command: &str) -> String {
    const READ_BYTES: usize = 2_000;

    // Only whole words are masked reliably, so the cut comes between two.
    let start = command.split_inclusive(char::is_whitespace).scan(0, |length, word| {
        *length += word.len();
        (*length <= READ_BYTES).then_some(word)
    });
    secrets::masked(start.collect::<String>())
}

/// The end of a client's transcript.
fn tail_of(transcript: &Path, bytes: u64) -> Option<Vec<u8>> {
    let mut file = File::open(transcript).ok()?;
    let start = file.metadata().ok()?.len().saturating_sub(bytes);
    file.seek(SeekFrom::Start(start)).ok()?;
    let mut tail = Vec::new();
    file.read_to_end(&mut tail).ok()?;
    Some(tail)
}

/// A prompt in a client that joins nothing of its own to it, and its `typed` part.
fn prompt_event(prompt: &str, typed: Option<&String>) -> HookEvent {
    let typed = typed.is_some();
    HookEvent::Prompt { pushed: actors::pushed_ids(prompt), typed, only_pushes: !typed }
}

/// How Claude Code, Codex and Gemini CLI take context from a hook.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ContextOutput<Event> {
    #[serde(skip_serializing_if = "Option::is_none")]
    hook_specific_output: Option<AdditionalContext<Event>>,
    /// The client shows it to the person, and not to the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    system_message: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdditionalContext<Event> {
    hook_event_name: Event,
    additional_context: String,
}

impl<Event> ContextOutput<Event> {
    fn new(hook_event_name: Event, Context { text, notice }: Context) -> Self {
        let has_text = !text.is_empty();
        let context = AdditionalContext { hook_event_name, additional_context: text };
        Self {
            hook_specific_output: if has_text { Some(context) } else { None },
            system_message: notice,
        }
    }
}

/// Prints how Codex and Gemini CLI are made to go on with `reason` at the end of a turn.
fn prolong(reason: String) -> io::Result<()> {
    #[derive(Serialize)]
    struct Output {
        decision: &'static str,
        reason: String,
    }

    print(&Output { decision: "block", reason })
}

fn print(output: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", to_json(output))
}
