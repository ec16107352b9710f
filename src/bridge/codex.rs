//! Codex. Each call names its thread, and `codex queue` starts a turn in one.
//!
//! That command also succeeds for a thread that nobody runs, takes its text where any user can list it,
//! and passes it off as the user's. So it only says that mail has arrived, and the model reads the mail
//! itself.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    process::Stdio,
    sync::LazyLock,
    time::Duration,
};

use rmcp::model::ClientCapabilities;
use serde::Deserialize;
use serde_json::{Map, Value};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use waystation_protocol::{ids::SessionId, session::Permissions};
use waystation_sqlite::disk::listed;
use waystation_sqlite::disk::{read_limited, typed_text};

use super::{NOT_YOUR_USER, permissions::has_option};
use crate::{
    process::{ancestors, client_command_line, nearest_ancestors},
    root::DataRoot,
};

/// What the client calls itself in the MCP handshake.
pub const CLIENT_NAME: &str = "codex-mcp-client";
/// A hook calls this unlisted tool as a thread starts, so that the thread is named before any call of
/// its model's.
pub const NAMING_TOOL: &str = "session_started";
/// The sandbox mode in which Codex runs commands without asking.
pub const NO_SANDBOX: &str = "danger-full-access";
pub const CONFIG_FILE: &str = "config.toml";

/// Where Codex keeps its settings.
pub fn folder() -> PathBuf {
    let default = || std::env::home_dir().unwrap_or_default().join(".codex");
    crate::root::variable("CODEX_HOME").map_or_else(default, PathBuf::from)
}

pub fn read_config(folder: &std::path::Path) -> Option<toml_edit::DocumentMut> {
    typed_text(&read_limited(&folder.join(CONFIG_FILE)).ok()?)?.parse().ok()
}

pub fn is_set_to_no_sandbox() -> bool {
    read_config(&folder()).is_some_and(|config| {
        config.get("sandbox_mode").and_then(|mode| mode.as_str()) == Some(NO_SANDBOX)
    })
}
const WAKE_TEXT: &str =
    "Mail has arrived. Call the waystation tool ws_check_inbox with unread true.";
const WAKE_LIMIT: Duration = Duration::from_secs(20);

/// Under MCP 2026-07-28 such a Codex has one server for all its threads, and never tells it that one has
/// ended. Under an older revision each thread has its own, whose end closes the session.
pub fn shares_servers(client: &ClientCapabilities) -> bool {
    client.extensions.as_ref().is_some_and(|all| all.contains_key("codex/connection-lease"))
}

/// A call's `_meta`.
#[derive(Clone, Deserialize)]
pub struct Thread {
    #[serde(rename = "threadId")]
    pub id: SessionId,
    /// The thread that its user sees. A subagent is a thread below that one.
    #[serde(rename = "sessionId")]
    root: Option<SessionId>,
    #[serde(rename = "x-codex-turn-metadata", default)]
    turn: Turn,
}

#[derive(Clone, Default, Deserialize)]
struct Turn {
    turn_trigger: Option<String>,
    sandbox_mode: Option<String>,
}

impl Thread {
    pub fn of_call(meta: &Map<String, Value>) -> Option<Self> {
        Self::deserialize(meta).ok()
    }

    pub fn session(&self) -> &SessionId {
        self.root.as_ref().unwrap_or(&self.id)
    }

    pub fn is_subagent(&self) -> bool {
        *self.session() != self.id
    }

    /// `codex exec` shows no dialog, and exits before it looks at its queue.
    pub fn is_headless(&self) -> bool {
        // A hook's call says nothing of its turn.
        static IS_EXEC: LazyLock<bool> =
            LazyLock::new(|| has_option(&client_command_line(), &["exec", "e"]));

        self.turn.turn_trigger.as_deref() == Some("exec") || *IS_EXEC
    }

    pub fn permissions(&self) -> Option<Permissions> {
        let has_no_sandbox = self.turn.sandbox_mode.as_ref()? == NO_SANDBOX;
        Some(if has_no_sandbox { Permissions::BYPASSES } else { Permissions::default() })
    }

    /// Starts a turn that tells the model to read its inbox.
    pub async fn wake(&self) -> io::Result<()> {
        let mut queue = tokio::process::Command::new(program());
        queue.args([
            "queue",
            &format!("--thread={}", self.session()),
            &format!("--message={NOT_YOUR_USER} {WAKE_TEXT}"),
        ]);
        let done = queue
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .status();
        let status = tokio::time::timeout(WAKE_LIMIT, done).await??;
        if !status.success() {
            return Err(io::Error::other("codex queue failed"));
        }
        Ok(())
    }
}

/// Held by the first bridge that one Codex process has started. A later one may be a subagent's, with
/// its parent's role and id, so it opens no session until a call says whose it is.
pub struct FirstBridge {
    _locked: File,
}

impl FirstBridge {
    pub fn claim(root: &DataRoot) -> Option<Self> {
        root.create().ok()?;
        let folder = root.codex_locks_dir();
        fs::create_dir_all(&folder).ok()?;
        let path = folder.join(nearest_ancestors(1).first()?.to_string());
        // Codex kills its servers, so the files of those that have ended are removed here.
        for other in listed(&folder).filter(|other| *other != path) {
            if File::open(&other).is_ok_and(|file| file.try_lock().is_ok()) {
                let _ = fs::remove_file(other);
            }
        }
        let file = File::create(path).ok()?;
        file.try_lock().ok()?;
        Some(Self { _locked: file })
    }
}

/// The Codex that started this bridge, which need not be on its `PATH`.
fn program() -> PathBuf {
    let pids: Vec<_> = ancestors().into_iter().map(Pid::from_u32).collect();
    let mut system = System::new();
    let with_program = ProcessRefreshKind::nothing().with_exe(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), false, with_program);
    let mut programs = pids.iter().filter_map(|pid| system.process(*pid)?.exe());
    programs
        .find(|path| path.file_stem().is_some_and(|name| name == "codex"))
        .map_or("codex".into(), Into::into)
}
