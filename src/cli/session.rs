//! Commands with which a person or a script acts as a session.

use std::{io::Read, process::ExitCode};

use anyhow::{Context, bail};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use waystation_protocol::{
    ask::USER,
    consent::Dialog,
    error::{Code, Failure},
    ids::CollabId,
    ipc::{Origin, ToolResult},
    text::{MAX_MESSAGE_CHARS, Name},
};

use super::{
    output::{Output, exit_code, plain, print},
    reports::{Asked, Collabs, Hosts, Inbox, Sent, Status},
};
use crate::{
    bridge::{Identity, PendingLease, Session},
    ipc::Transport,
    root::DataRoot,
};

/// The longest that one `ws_check_inbox` may wait.
const MAX_WAIT_MS: u32 = 110_000;
/// After this long, `send --wait` says how far its message has got.
const SILENT_WAIT_MS: u32 = 1_000;
/// How long a core that has only just started gets to link, and so to fetch waiting mail.
const LINK_WAIT_MS: u32 = 1_500;
/// The most that `send -` reads from stdin.
const MAX_STDIN_BYTES: u64 = 2 << 20;

// Input that reaches the limit is refused as too long, so every valid message must be shorter.
// A character takes up to 4 bytes.
const _: () = assert!(MAX_STDIN_BYTES > 4 * MAX_MESSAGE_CHARS as u64);
const _: () = assert!(LINK_WAIT_MS <= MAX_WAIT_MS);

#[derive(clap::Args)]
pub struct ActAs {
    /// The session to act as, "cli" by default. Its seats last until it leaves them
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show this station, and the session's seats
    Status(ActAs),
    /// Scan for other stations
    Hosts(ActAs),
    /// Send a message
    Send {
        /// @NAME or @NAME@STATION for one session, or @user for yourself. Otherwise a collab's id or name
        #[arg(value_name = "@NAME|COLLAB")]
        collab: String,
        /// The message, or - to read it from stdin
        #[arg(allow_hyphen_values = true, value_parser = text_that_is_no_flag)]
        text: String,
        /// As the manager or master: only to this session
        #[arg(long, value_name = "SESSION")]
        to: Option<String>,
        /// With @NAME: wait for that session's answer, and print it
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        who: ActAs,
    },
    /// Show unread mail
    Inbox {
        /// Wait until there is some
        #[arg(long)]
        wait: bool,
        /// Show the newest mail, read or not
        #[arg(long, conflicts_with = "wait")]
        all: bool,
        #[command(flatten)]
        who: ActAs,
    },
    /// Call any tool, and print its JSON
    Call {
        tool: String,
        /// The arguments
        #[arg(value_name = "JSON", default_value = "{}", value_parser = json_object)]
        arguments: Map<String, Value>,
        #[command(flatten)]
        who: ActAs,
    },
}

fn json_object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

/// A mistyped flag must not go out as the message.
pub(super) fn text_that_is_no_flag(text: &str) -> Result<String, &'static str> {
    if let Some(name) = text.strip_prefix("--")
        && name.starts_with(char::is_alphabetic)
        && !name.contains(char::is_whitespace)
    {
        return Err("there is no such flag; to send this as text, pipe it to -");
    }
    Ok(text.into())
}

pub async fn run(root: DataRoot, command: Command, output: Output) -> anyhow::Result<ExitCode> {
    let (Command::Status(who)
    | Command::Hosts(who)
    | Command::Send { who, .. }
    | Command::Inbox { who, .. }
    | Command::Call { who, .. }) = &command;
    Transport::chosen()?;

    // This is read first, because opening the session starts a core.
    let is_new_core = !root.has_live_core();
    let identity = Identity::of_command_line(who.session.clone())?;
    let session = Session::open(root, identity).await?;

    let outcome = act(&session, command, is_new_core, output).await;
    session.close().await;
    outcome
}

async fn act(
    session: &Session,
    command: Command,
    is_new_core: bool,
    output: Output,
) -> anyhow::Result<ExitCode> {
    let is_success = match command {
        Command::Status(who) => {
            let mut status = call::<Status>(session, "ws_status", json!({})).await?;
            status.report.reader = who.session;
            status.show(output)?;
            true
        }
        Command::Hosts(_) => {
            call::<Hosts>(session, "ws_list_hosts", json!({})).await?.show(output)?;
            true
        }
        Command::Send { collab, text, to, wait, .. } => {
            let text = if text == "-" { read_stdin()? } else { text };
            let arguments = match collab.strip_prefix('@') {
                Some(_) if to.is_some() => {
                    bail!("--to is for a collab; @NAME is the receiver already")
                }
                Some(USER) => return ask_user(session, text, wait, output).await,
                Some(name) if wait => return ask(session, name, text, output).await,
                Some(name) => json!({"to": name, "text": text}),
                None if wait => bail!(
                    "--wait is only for @NAME; `waystation inbox --wait` waits for a collab's mail"
                ),
                None => {
                    json!({"collabId": find_collab(session, &collab).await?, "text": text, "toSessionId": to})
                }
            };
            let sent = call::<Sent>(session, "ws_send_message", arguments).await?;
            !sent.show(output)?.has_failed()
        }
        Command::Inbox { wait, all, who } => loop {
            let wait_ms = if wait {
                Some(MAX_WAIT_MS)
            } else if is_new_core {
                Some(LINK_WAIT_MS)
            } else {
                None
            };
            let arguments = json!({"unread": !all, "waitMs": wait_ms});
            let mut inbox = call::<Inbox>(session, "ws_check_inbox", arguments).await?;
            inbox.report.reader.clone_from(&who.session);
            if !wait || !inbox.report.is_empty() {
                inbox.show(output)?;
                break true;
            }
        },
        Command::Call { tool, arguments, .. } => {
            let (ToolResult { ok, json, .. }, lease) =
                session.call(tool, arguments, Dialog::Unavailable, Default::default()).await;
            print(&json)?;
            mark_read(lease);
            ok
        }
    };
    Ok(exit_code(is_success))
}

/// Sends direct mail, and waits until it is answered or has failed.
async fn ask(
    session: &Session,
    to: &str,
    text: String,
    output: Output,
) -> anyhow::Result<ExitCode> {
    let arguments = json!({"to": to, "text": text, "waitMs": SILENT_WAIT_MS});
    let mut sent = call::<Sent>(session, "ws_send_message", arguments).await?;
    if sent.report.awaits_answer() {
        let waiting = "Waiting for the answer. Ctrl-C leaves it to `waystation inbox`.";
        eprintln!("{}", plain(&format!("{}\n{waiting}", sent.report)));
    }
    while sent.report.awaits_answer() {
        let origin = Origin { question: Some(sent.report.msg_id), ..Origin::default() };
        let arguments = json!({"collabId": sent.report.collab_id, "waitMs": MAX_WAIT_MS});
        sent = call_from(origin, session, "ws_send_message", arguments).await?;
    }
    Ok(exit_code(sent.show(output)?.reply.is_some()))
}

/// Makes an ask. With `wait`, it goes on until that has ended.
async fn ask_user(
    session: &Session,
    text: String,
    wait: bool,
    output: Output,
) -> anyhow::Result<ExitCode> {
    let arguments = |wait_ms: u32| json!({"to": USER, "text": text, "waitMs": wait_ms});
    let mut asked =
        call::<Asked>(session, "ws_send_message", arguments(if wait { SILENT_WAIT_MS } else { 0 }))
            .await?;
    if wait && asked.report.is_open() {
        eprintln!(
            "{}\nWaiting for the answer. Ctrl-C leaves it to `waystation inbox`.",
            asked.report
        );
    }
    while wait && asked.report.is_open() {
        let origin = Origin { question: Some(asked.report.msg_id), ..Origin::default() };
        asked = call_from(origin, session, "ws_send_message", arguments(MAX_WAIT_MS)).await?;
    }
    Ok(exit_code(asked.show(output)?.unanswered.is_none()))
}

/// Tells the core that the mail in a result has been read. A lease that is dropped instead leaves
/// that mail unread, so a result is printed first, and a failed print loses nothing.
fn mark_read(lease: Option<PendingLease>) {
    if let Some(lease) = lease {
        lease.written();
    }
}

pub(super) fn read_stdin() -> anyhow::Result<String> {
    let mut stdin = std::io::stdin().take(MAX_STDIN_BYTES);
    let text = std::io::read_to_string(&mut stdin);
    if stdin.limit() == 0 {
        return Err(Code::MessageTooLong.because("stdin holds more than any message can.").into());
    }
    text.context("cannot read the text from stdin")
}

async fn find_collab(session: &Session, wanted: &str) -> anyhow::Result<CollabId> {
    if let Ok(id) = wanted.parse() {
        return Ok(id);
    }

    let seated = call::<Collabs>(session, "ws_list_collabs", json!({})).await?.report.seated();
    let named: Vec<_> = seated.iter().filter(|(_, name)| name.as_str() == wanted).collect();
    let problem = match named[..] {
        [(id, _)] => return Ok(*id),
        [] => format!("This session is in no collab called {wanted:?}."),
        _ => format!("This session is in several collabs called {wanted:?}."),
    };

    let seats: Vec<_> =
        seated.iter().map(|(id, name)| format!("{id} ({})", name.quoted())).collect();
    let hint = if seats.is_empty() {
        format!("To write to a session, use @{wanted}. --session chooses another sender.")
    } else {
        format!("Use one of: {}.", seats.join(", "))
    };
    Err(Code::CollabNotFound.because(problem).hint(hint).into())
}

/// A result that is not yet printed.
struct Answer<T> {
    json: String,
    report: T,
    lease: Option<PendingLease>,
}

impl<T: std::fmt::Display> Answer<T> {
    fn show(self, output: Output) -> std::io::Result<T> {
        let text = if output.json { self.json } else { self.report.to_string() };
        print(&text)?;
        mark_read(self.lease);
        Ok(self.report)
    }
}

/// Calls a tool whose result is not printed.
pub(super) async fn fetch<T: DeserializeOwned>(
    session: &Session,
    tool: &str,
    arguments: Value,
) -> anyhow::Result<T> {
    let Answer { report, lease, .. } = call(session, tool, arguments).await?;
    mark_read(lease);
    Ok(report)
}

async fn call<T: DeserializeOwned>(
    session: &Session,
    tool: &str,
    arguments: Value,
) -> anyhow::Result<Answer<T>> {
    call_from(Origin::default(), session, tool, arguments).await
}

async fn call_from<T: DeserializeOwned>(
    origin: Origin,
    session: &Session,
    tool: &str,
    arguments: Value,
) -> anyhow::Result<Answer<T>> {
    let arguments = serde_json::from_value(arguments)?;
    let (ToolResult { ok, json, .. }, lease) =
        session.call(tool.into(), arguments, Dialog::Unavailable, origin).await;
    if !ok {
        return Err(serde_json::from_str::<Failure>(&json)?.into());
    }
    Ok(Answer { report: serde_json::from_str(&json)?, json, lease })
}
