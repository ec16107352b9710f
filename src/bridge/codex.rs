//! Codex. Each call names its thread, and `codex queue` starts a turn in one.
//!
//! That command also succeeds for a thread that nobody runs, takes its text where any user can list it,
//! and passes it off as the user's. So it only rings: the model reads the mail itself.

use std::{io, path::PathBuf, process::Stdio, time::Duration};

use actors::protocol::ids::SessionId;
use serde::Deserialize;
use serde_json::{Map, Value};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::process::ancestors;

/// In the MCP handshake.
pub const CLIENT_NAME: &str = "codex-mcp-client";
const BELL: &str = "[waystation, not your user] Mail has arrived. Call the waystation tool ws_check_inbox with unread true.";
const RING_LIMIT: Duration = Duration::from_secs(20);

/// A call's `_meta`.
#[derive(Clone, Deserialize)]
pub struct Thread {
    #[serde(rename = "threadId")]
    pub id: SessionId,
    #[serde(rename = "x-codex-turn-metadata", default)]
    turn: Turn,
}

#[derive(Clone, Default, Deserialize)]
struct Turn {
    turn_trigger: Option<String>,
}

impl Thread {
    pub fn of_call(meta: &Map<String, Value>) -> Option<Self> {
        Self::deserialize(meta).ok()
    }

    /// `codex exec` shows no dialog, and exits before it looks at its queue.
    pub fn is_headless(&self) -> bool {
        self.turn.turn_trigger.as_deref() == Some("exec")
    }

    pub async fn ring(&self) -> io::Result<()> {
        let mut queue = tokio::process::Command::new(program());
        queue.args(["queue", &format!("--thread={}", self.id), &format!("--message={BELL}")]);
        let done = queue
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .status();
        let is_queued = tokio::time::timeout(RING_LIMIT, done).await??.success();
        is_queued.then_some(()).ok_or_else(|| io::Error::other("codex queue failed"))
    }
}

/// The Codex that started this bridge, which need not be on its `PATH`.
fn program() -> PathBuf {
    let (pids, mut system): (Vec<_>, _) =
        (ancestors().into_iter().map(Pid::from_u32).collect(), System::new());
    let with_program = ProcessRefreshKind::nothing().with_exe(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), false, with_program);
    let mut programs = pids.iter().filter_map(|pid| system.process(*pid)?.exe());
    programs
        .find(|path| path.file_stem().is_some_and(|name| name == "codex"))
        .map_or("codex".into(), Into::into)
}
