//! The command line. It exits with 0 for success and 1 for failure. It exits with 2 if the usage
//! is wrong, or if the user still has steps to do.

mod asks;
mod core;
mod demo;
mod doctor;
mod export;
mod identity;
mod journal;
pub mod memory;
mod output;
mod pair;
mod peer;
mod purge;
mod reports;
mod service;
mod session;
mod setup;
mod statusline;
mod steering;
mod tail;
mod uninstall;
mod view;
mod worktrees;

use std::{io::IsTerminal, path::PathBuf, process::ExitCode, time::Duration};

use clap::{CommandFactory, Parser, Subcommand};
use output::Output;
use tokio::io::AsyncReadExt;
use waystation_protocol::config::Input;

use crate::{
    bridge,
    core::{model, workers::keeper},
    hook::Hook,
    root::DataRoot,
};

/// How long a status line may take, and how long a hook waits for its input.
const HOOK_LIMIT: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "\
Examples:
  waystation setup
  waystation doctor
  waystation demo
  waystation pair
  waystation send @backend \"Which port does the API use?\" --wait
  waystation asks
  waystation answer 3f2a9c41 --allow
  waystation view
  waystation tail release
  waystation hosts
  waystation call ws_create_collab '{\"name\": \"release\", \"topic\": \"ship 2.0\", \"targets\": [{\"instanceId\": \"ID\"}]}'
  waystation send release \"the build is green\"    # once they have accepted
  waystation inbox --wait
  waystation memory add \"Never force-push\"
  waystation peer block 3f2a-9c41-07be";

/// Lets AI coding sessions work together on one machine and across a LAN.
///
/// With no command it is the MCP server that a client starts.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// The data root, instead of WAYSTATION_HOME or ~/.waystation
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
}

// A command's arguments are built only when it is the one that runs. Hooks run at every tool call.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Register waystation with the AI clients on this machine
    Setup(setup::Setup),
    /// Check that this station works, and say how to fix what does not
    Doctor,
    /// Serve MCP on stdio
    Mcp,
    /// Show throw-away stations talking, surviving a crash, sharing out tasks and remembering
    Demo(demo::Demo),
    /// Answer what waits for you, and watch and steer sessions, collabs and memory, in a browser
    View(view::View),
    /// List what waits for you, on this station and the paired ones
    Asks(asks::List),
    /// Answer one of those
    Answer(asks::Reply),
    /// List, cancel, retry or accept the tasks of dispatch groups, in their masters' place
    Task(steering::Tasks),
    /// List or release the workers of dispatch groups, or read one's log
    Worker(steering::Workers),
    /// Replay a collab or a conversation in the terminal, then follow it. p pauses, q quits
    Tail {
        /// Its id or name, or @NAME for a session's direct mail
        collab: String,
        /// Also show each author's station and session code
        #[arg(long)]
        author: bool,
    },
    /// Print all of a collab or a conversation, also from the archive
    Export {
        /// Its id or name, or @NAME for a session's direct mail
        collab: String,
        #[arg(long, default_value = "md")]
        format: export::Format,
    },
    #[command(flatten)]
    Session(session::Command),
    /// Read, add to, erase, share, export and import working memory
    #[command(subcommand)]
    Memory(memory::Command),
    /// Make two of your machines one team, so that their sessions can write to each other
    Pair(pair::Pair),
    /// List, add, trust and block other stations, and let their masters have workers here
    #[command(subcommand)]
    Peer(peer::Command),
    /// Give a copy of a data root an identity of its own
    #[command(subcommand)]
    Identity(identity::Command),
    /// List the worktrees that spawned workers have left, or prune them
    Worktrees {
        #[command(subcommand)]
        command: Option<worktrees::Command>,
    },
    /// Look at, stop or run this station's core
    #[command(subcommand)]
    Core(core::Command),
    /// The clients' hook: hands over working memory and missed mail, and passes permission requests on
    Hook(Hook),
    /// Claude Code's status line: how many asks wait, and this session's collabs
    Statusline,
    /// Print the system prompt for a dispatch master
    MasterPrompt,
    /// Keep a core running with no session open
    #[command(subcommand)]
    Service(service::Command),
    /// Leave every collab, and delete all collabs and mail. Without --yes it only shows them
    PurgeData {
        /// Delete them. This cannot be undone
        #[arg(long, short)]
        yes: bool,
    },
    /// Take out all that setup has added
    Uninstall(uninstall::Uninstall),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  echo 'source <(waystation completions bash)' >> ~/.bashrc")]
    Completions { shell: clap_complete::Shell },
    /// Copy this program to its place, then run setup and doctor, as the install scripts do
    #[command(hide = true)]
    Install {
        #[arg(long)]
        dry_run: bool,
    },
    /// Run an embedding model for the core, until the input closes
    #[command(hide = true)]
    Embed { folder: PathBuf },
    /// Run a spawned worker for the core, and end all its processes when the input closes
    #[command(hide = true)]
    Keep {
        log: PathBuf,
        session: String,
        /// Give the worker no input
        #[arg(long)]
        close_input: bool,
        #[arg(last = true)]
        command: Vec<std::ffi::OsString>,
    },
}

pub fn main() -> ExitCode {
    let Cli { command, json, home } = Cli::parse();
    if command.is_none() && std::io::stdin().is_terminal() {
        let _ = Cli::command().print_help();
        return ExitCode::SUCCESS;
    }

    let output = Output { json };
    // One thread is enough for every command, and for the core too: its actors only pass messages.
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return output.fail(&error.into()),
    };
    let outcome = runtime.block_on(run(command.unwrap_or(Command::Mcp), home, output));
    // Dropping the runtime would wait for any read of stdin, which may never return.
    runtime.shutdown_background();

    outcome.unwrap_or_else(|error| output.fail(&error))
}

async fn run(command: Command, home: Option<PathBuf>, output: Output) -> anyhow::Result<ExitCode> {
    let root = || DataRoot::locate(home.clone());
    let done = |()| ExitCode::SUCCESS;
    match command {
        Command::Setup(command) => setup::run(root()?, command, output),
        Command::Install { dry_run } => setup::install(root()?, dry_run, output),
        Command::Keep { log, session, close_input, command } => {
            let input = if close_input { Input::Closed } else { Input::Open };
            Ok(keeper::run(&log, &session, input, &command).map(done)?)
        }
        Command::Embed { folder } => Ok(model::serve(&folder).await.map(done)?),
        Command::Doctor => doctor::run(root()?, output).await,
        Command::Mcp => {
            let root = root()?;
            let stands_down = crate::setup::claude_plugin::server_stands_down(&root);
            bridge::run(root, stands_down).await.map(done)
        }
        Command::Demo(command) => demo::run(command).await.map(done),
        Command::View(command) => view::run(root()?, command, output).await,
        Command::Asks(command) => command.run(&root()?, output).await.map(done),
        Command::Answer(command) => command.run(&root()?, output).await.map(done),
        Command::Task(command) => command.run(&root()?, output).await.map(done),
        Command::Worker(command) => command.run(&root()?, output).await.map(done),
        Command::Tail { collab, author } => {
            tail::run(&root()?, &collab, author, output).await.map(done)
        }
        Command::Export { collab, format } => {
            export::run(&root()?, &collab, format, output).map(done)
        }
        Command::Session(command) => session::run(root()?, command, output).await,
        Command::Memory(command) => memory::run(&root()?, command, output).await,
        Command::Pair(command) => pair::run(&root()?, command, output).await.map(done),
        Command::Peer(command) => peer::run(&root()?, command, output).await.map(done),
        Command::Worktrees { command } => worktrees::run(&root()?, command, output),
        Command::Identity(command) => identity::run(&root()?, command, output).await,
        Command::Core(command) => core::run(&root()?, command, output).await,
        Command::Service(command) => service::run(root()?, command, output).await,
        Command::PurgeData { yes } => purge::run(&root()?, yes, output).await.map(done),
        Command::Uninstall(command) => uninstall::run(root()?, command, output).await,
        Command::MasterPrompt => Ok(output::print(root()?.master_prompt()?.trim_end()).map(done)?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "waystation", &mut script);
            Ok(output::print(String::from_utf8_lossy(&script).trim_end()).map(done)?)
        }
        Command::Hook(hook) => {
            let begin = async || Ok((root()?, read_hook_input().await?));
            let Some((root, input)) = within_hook_limit(begin).await else {
                return Ok(ExitCode::SUCCESS);
            };
            // If this fails, the client does what it would do with no hook.
            Ok(hook.run(&root, &input).await.unwrap_or(ExitCode::SUCCESS))
        }
        Command::Statusline => {
            let statusline = async || statusline::run(&root()?, &read_hook_input().await?);
            within_hook_limit(statusline).await;
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// Runs work that a client waits for. An error or a delay would interrupt the user's session, so
/// this reports no error, and gives up at [`HOOK_LIMIT`].
async fn within_hook_limit<T>(work: impl AsyncFnOnce() -> anyhow::Result<T>) -> Option<T> {
    tokio::time::timeout(HOOK_LIMIT, work()).await.ok()?.ok()
}

/// The JSON that a client gives a hook or a status line.
async fn read_hook_input() -> std::io::Result<Vec<u8>> {
    /// The limit is high because a hook's input includes the whole output of a tool.
    const MAX_INPUT_BYTES: u64 = 64 << 20;

    let mut input = Vec::new();
    tokio::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut input).await?;
    Ok(input)
}
