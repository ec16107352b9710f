//! Claude Code. Little of this is a published contract, so all of it is in this folder, each part
//! falls back to the inbox when it is missing, and a test runs the real client.

pub mod callers;
mod push;
mod settings;

use std::{
    fs,
    path::{Path, PathBuf},
};

use notify::RecommendedWatcher;
pub use push::{PUSH_RATE, QUEUED_PUSHES, Socket};
use serde::{Deserialize, de::DeserializeOwned};
pub use settings::{Choices, Mode, Sources};
use waystation_protocol::{
    ids::SessionId,
    session::{Interactivity, Presence, Wake},
    text::Name,
};

use super::notes::watch_folder;
use crate::root::variable;

pub const SHELL_TOOLS: [&str; 2] = ["Bash", "PowerShell"];

#[derive(Clone)]
pub struct Claude {
    config_dir: PathBuf,
    pub project_dir: Option<PathBuf>,
    pub socket: Option<Socket>,
    /// Stale after `/clear` and wrong under `--continue`, so only a last resort.
    inherited_id: Option<SessionId>,
    inherited_entrypoint: Option<String>,
    ancestors: Vec<u32>,
    file: Option<(PathBuf, SessionFile)>,
    settings: Sources,
    /// `crossSessionInbound` is `hold` or `refuse`.
    declines: bool,
}

/// `sessions/<pid>.json`. It may be half-written, and outlives a client that was killed.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SessionFile {
    pid: Option<u32>,
    session_id: SessionId,
    name: Option<String>,
    /// It follows `EnterWorktree` and `ExitWorktree`, and not the session's shell.
    cwd: Option<PathBuf>,
    entrypoint: Option<String>,
    status: Option<Status>,
    messaging_socket_path: Option<PathBuf>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Status {
    Idle,
    Busy,
    Shell,
    Waiting,
    #[serde(other)]
    Other,
}

pub fn config_dir() -> PathBuf {
    let default = || std::env::home_dir().unwrap_or_default().join(".claude");
    variable("CLAUDE_CONFIG_DIR").map_or_else(default, PathBuf::from)
}

pub fn project_dir() -> Option<PathBuf> {
    variable("CLAUDE_PROJECT_DIR").map(PathBuf::from)
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    parse(&encoding_rs::UTF_8.decode(&fs::read(path).ok()?).0)
}

fn parse<T: DeserializeOwned>(text: &str) -> Option<T> {
    jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()
}

impl Claude {
    /// What the client calls itself in the MCP handshake.
    pub const CLIENT_NAME: &str = "claude-code";

    pub fn from_environment(ancestors: &[u32]) -> Self {
        let mut claude = Self {
            config_dir: config_dir(),
            project_dir: project_dir(),
            socket: Socket::from_environment(),
            inherited_id: variable("CLAUDE_CODE_SESSION_ID").and_then(|id| id.parse().ok()),
            inherited_entrypoint: variable("CLAUDE_CODE_ENTRYPOINT"),
            ancestors: ancestors.into(),
            file: None,
            settings: Sources::of_client(),
            declines: false,
        };
        claude.read_session_file();
        claude.read_settings();
        claude
    }

    /// `claude mcp list` has neither a socket nor a session file.
    pub fn is_live(&self) -> bool {
        self.socket.is_some() || self.file.is_some()
    }

    pub fn session_id(&self) -> Option<SessionId> {
        match &self.file {
            Some((_, file)) => Some(file.session_id.clone()),
            None => self.inherited_id.clone(),
        }
    }

    pub fn name(&self) -> Option<Name> {
        self.file.as_ref()?.1.name.as_deref().map(Name::fitted)
    }

    pub fn folder(&self) -> Option<&Path> {
        self.file.as_ref()?.1.cwd.as_deref()
    }

    pub fn presence(&self) -> Presence {
        match self.file.as_ref().and_then(|(_, file)| file.status) {
            Some(Status::Idle) => Presence::Idle,
            Some(Status::Busy | Status::Shell) => Presence::Busy,
            Some(Status::Waiting) => Presence::Waiting,
            Some(Status::Other) | None => Presence::Online,
        }
    }

    /// `cli` in a terminal, and `sdk-...` when headless.
    fn entrypoint(&self) -> Option<&str> {
        let from_file = self.file.as_ref().and_then(|(_, file)| file.entrypoint.as_deref());
        from_file.or(self.inherited_entrypoint.as_deref())
    }

    pub fn interactivity(&self) -> Interactivity {
        let is_headless =
            self.file.is_none() || self.entrypoint().is_some_and(|name| name.starts_with("sdk"));
        if is_headless { Interactivity::Headless } else { Interactivity::Interactive }
    }

    /// Any client declares elicitation, but a headless one passes a dialog on to a host that may
    /// never answer it.
    pub fn answers_dialogs(&self) -> bool {
        self.entrypoint() == Some("cli")
    }

    pub fn wake(&self) -> Wake {
        if self.declines {
            Wake::Declined
        } else if self.socket.is_some() {
            Wake::Push
        } else {
            Wake::Inbox
        }
    }

    /// Lets the core match hooks to this session. It is the socket's path, which hooks also find in
    /// their environment.
    pub fn hook_key(&self) -> Option<String> {
        self.socket.as_ref().map(Socket::key)
    }

    /// Keeps what it had if the file cannot be read just now.
    pub fn read_session_file(&mut self) {
        match &mut self.file {
            Some((path, file)) => {
                // Every call reads it, and the client writes it as plain JSON, which is quicker to parse.
                if let Ok(fresh) = serde_json::from_slice(&fs::read(path).unwrap_or_default()) {
                    *file = fresh;
                }
            }
            None => self.file = self.find_session_file(),
        }
    }

    fn find_session_file(&self) -> Option<(PathBuf, SessionFile)> {
        let paths = fs::read_dir(self.config_dir.join("sessions"))
            .ok()?
            .flatten()
            .map(|entry| entry.path());
        let paths =
            paths.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
        let files = paths.filter_map(|path| read::<SessionFile>(&path).map(|file| (path, file)));

        let socket = self.socket.as_ref().map(|socket| &socket.path);
        let has_socket =
            |file: &SessionFile| socket.is_some() && file.messaging_socket_path.as_ref() == socket;
        let is_above_us =
            |file: &SessionFile| file.pid.is_some_and(|pid| self.ancestors.contains(&pid));
        files
            .filter(|(_, file)| {
                has_socket(file) || Some(&file.session_id) == self.inherited_id.as_ref()
            })
            .max_by_key(|(_, file)| (has_socket(file), is_above_us(file)))
    }

    pub fn read_settings(&mut self) {
        self.declines = self.settings.decline();
    }

    /// Calls `changed` whenever the session file may have changed, for as long as the watcher is kept.
    pub fn watch(&self, changed: impl Fn() + Send + 'static) -> notify::Result<RecommendedWatcher> {
        let ours = self.file.as_ref().and_then(|(path, _)| path.file_name()).map(ToOwned::to_owned);
        let is_ours = move |path: &Path| ours.is_none() || path.file_name() == ours.as_deref();
        watch_folder(&self.config_dir.join("sessions"), is_ours, changed)
    }
}
