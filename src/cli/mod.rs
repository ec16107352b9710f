//! The command line. Exit codes: 0 done, 1 failed, 2 usage.

mod core;
mod demo;
mod memory;
mod output;
mod peer;
mod reports;
mod session;

use std::{io::IsTerminal, process::ExitCode, time::Duration};

use clap::{CommandFactory, Parser, Subcommand};
use output::Output;
use tokio::io::AsyncReadExt;

use crate::{
    bridge,
    root::{DataRoot, read_limited},
};

/// A hook never holds its client up for longer, whatever state the core is in.
const HOOK_LIMIT: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "\
Examples:
  claude mcp add --scope user waystation -- /path/to/waystation
  waystation demo
  waystation hosts
  waystation call ws_create_collab '{\"name\": \"release\", \"topic\": \"ship 2.0\"}'
  waystation send release \"the build is green\"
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
}

#[derive(Subcommand)]
enum Command {
    /// Serve MCP on stdio
    Mcp,
    /// Show throw-away stations talking, surviving a crash, sharing out tasks and remembering
    Demo,
    #[command(flatten)]
    Session(session::Command),
    /// Read, add to, share, export and import working memory
    #[command(subcommand)]
    Memory(memory::Command),
    /// List, add, trust and block other stations
    #[command(subcommand)]
    Peer(peer::Command),
    /// Look at, stop or run this station's core
    #[command(subcommand)]
    Core(core::Command),
    /// Claude Code's hook: hands over working memory and missed mail
    Hook,
    /// Print the system prompt for a dispatch master
    MasterPrompt,
}

pub fn main() -> ExitCode {
    let Cli { command, json } = Cli::parse();
    if command.is_none() && std::io::stdin().is_terminal() {
        let _ = Cli::command().print_help();
        return ExitCode::SUCCESS;
    }
    let output = Output { json };
    // One thread is enough for every command, and for the core too: its actors only pass messages.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(command.unwrap_or(Command::Mcp), output));
        // A read of stdin may never return.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| output.fail(&error))
}

async fn run(command: Command, output: Output) -> anyhow::Result<ExitCode> {
    match command {
        Command::Mcp => bridge::run(DataRoot::locate()?).await?,
        Command::Demo => demo::run().await?,
        Command::Session(command) => {
            return session::run(DataRoot::locate()?, command, output).await;
        }
        Command::Memory(command) => {
            return memory::run(&DataRoot::locate()?, command, output).await;
        }
        Command::Peer(command) => peer::run(&DataRoot::locate()?, command, output).await?,
        Command::Core(command) => return core::run(&DataRoot::locate()?, command, output).await,
        Command::MasterPrompt => output::print(master_prompt(&DataRoot::locate()?)?.trim_end())?,
        Command::Hook => _ = tokio::time::timeout(HOOK_LIMIT, hook()).await,
    }
    Ok(ExitCode::SUCCESS)
}

/// The user's own outranks the built-in one.
fn master_prompt(root: &DataRoot) -> anyhow::Result<String> {
    let path = root.dir.join("master-prompt.md");
    let own = match read_limited(&path) {
        Ok(bytes) => encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
        Err(error) => anyhow::bail!("cannot read {}: {error}", path.display()),
    };
    Ok(if own.trim().is_empty() { actors::MASTER_PROMPT.into() } else { own })
}

async fn hook() -> anyhow::Result<()> {
    /// A tool's whole output comes with its hook.
    const MAX_INPUT_BYTES: u64 = 64 << 20;

    let mut input = Vec::new();
    tokio::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut input).await?;
    Ok(bridge::claude::hook::run(&DataRoot::locate()?, &input).await?)
}
