//! Which session a client is.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use anyhow::Context;
use waystation_memory::project::{in_worktree_of, moved_to};
use waystation_protocol::{
    ids::{Nonce, SessionId},
    ipc::{Attach, BridgeInfo, Profile},
    release,
    session::{DispatchRole, Permissions, Toolset, Wake},
    text::Name,
    workspace::Project,
};

use super::{claude::Claude, client::Client, dsh, gemini, opencode, permissions};
use crate::{
    person::{dispatch_role, is_spawned_worker, is_worker},
    process::{ancestors, client_key},
    project,
    root::variable,
};

/// What the environment says of the session, which outranks what its client says.
#[derive(Clone, Default)]
pub struct Given {
    id: Option<SessionId>,
    name: Option<Name>,
    dispatch_role: Option<DispatchRole>,
}

impl Given {
    pub fn from_environment() -> anyhow::Result<Self> {
        let id = variable("WAYSTATION_SESSION_ID").map(|id| id.trim().parse());
        let name = variable("WAYSTATION_SESSION_NAME").map(|name| name.trim().parse());
        Ok(Self {
            id: id.transpose().context("WAYSTATION_SESSION_ID")?,
            name: name.transpose().context("WAYSTATION_SESSION_NAME")?,
            dispatch_role: dispatch_role()?,
        })
    }

    pub fn has_id(&self) -> bool {
        self.id.is_some()
    }

    pub fn toolset(&self) -> Toolset {
        Toolset::of(self.dispatch_role.as_ref())
    }
}

#[derive(Clone)]
pub struct Identity {
    given: Given,
    /// Its workspace is found once, so that it outlasts a worktree that is removed.
    project: Option<Arc<Project>>,
    /// The folder that the client last said it works in.
    followed: Option<PathBuf>,
    pub(super) client: Client,
    /// The last push or wake signal did not get through.
    pub(super) is_unwakeable: bool,
    pub(super) permissions: Permissions,
    /// For a client that has no id or name of its own.
    generated: SessionId,
    client_name: Name,
    /// The id that the core last accepted.
    attached: Option<SessionId>,
    /// None for the command line, and for a subagent's own bridge.
    bridge: Option<BridgeInfo>,
    is_deferred: bool,
    /// What hooks know the session by, before it has the id of their conversation.
    process_key: Option<String>,
}

impl Identity {
    /// `client_name` is the client's name in MCP. Any other client that has Claude Code's variables
    /// has merely inherited them.
    pub fn of_client(client_name: &str, given: Given) -> Self {
        let ancestors = ancestors();
        let claude = if client_name == Claude::CLIENT_NAME {
            Some(Claude::from_environment(&ancestors))
        } else {
            None
        };
        let has_no_session_yet = match client_name {
            opencode::CLIENT_NAME => {
                given.dispatch_role.is_none() && opencode::Plugin::from_environment().is_some()
            }
            gemini::CHECKER_NAME => true,
            _ => claude.as_ref().is_some_and(|claude| !claude.is_live()),
        };
        let project_dir = claude.as_ref().and_then(|claude| claude.project_dir.as_deref());
        let project = project::locate(project_dir).map(Arc::new);

        let is_dsh = client_name == dsh::CLIENT_NAME;
        let agent = if is_dsh { dsh::Agent::from_environment() } else { None };
        let permissions = match &agent {
            Some(agent) => Permissions { bypasses: agent.bypasses, may_bypass: false },
            None => permissions::at_start(client_name),
        };
        // In other processes, several sessions share the key.
        let is_only_session =
            client_name == gemini::CLIENT_NAME || (given.id.is_some() && is_spawned_worker());

        Self {
            is_deferred: (given.id.is_none() && has_no_session_yet) || (is_dsh && agent.is_none()),
            process_key: if is_only_session { client_key() } else { None },
            project,
            followed: None,
            given,
            client: match (claude, agent) {
                (Some(claude), _) => Client::Claude(claude.into()),
                (None, Some(agent)) => Client::Dsh(agent),
                (None, None) => Client::Plain,
            },
            is_unwakeable: false,
            permissions,
            generated: SessionId::generate(),
            client_name: Name::fitted(client_name),
            attached: None,
            bridge: Some(BridgeInfo {
                id: Nonce(rand::random()),
                started_at: SystemTime::now().into(),
                ancestors,
                hook_key: None,
                conversation: None,
                ready: false,
                last_push: Vec::new(),
                release: Some(release()),
            }),
        }
    }

    /// A person or a script. The same name is the same session. Only one that was given a name can be
    /// a worker, because every command in a worker's shell inherits that role.
    pub fn of_command_line(name: Option<Name>) -> anyhow::Result<Self> {
        const DEFAULT_NAME: &str = "cli";

        let name = name.unwrap_or_else(|| Name::fitted(DEFAULT_NAME));
        let dispatch_role = match dispatch_role()? {
            Some(DispatchRole::Worker(_)) if name.as_str() == DEFAULT_NAME => None,
            role => role,
        };
        let id = SessionId::of_command_line(name.as_str()).context("--session")?;
        Ok(Self {
            given: Given { dispatch_role, ..Given::default() },
            project: project::locate(None).map(Arc::new),
            followed: None,
            client: Client::CommandLine,
            is_unwakeable: false,
            permissions: Permissions::default(),
            generated: id,
            client_name: name,
            attached: None,
            bridge: None,
            is_deferred: false,
            process_key: None,
        })
    }

    /// The same session, with no part in dispatch.
    pub fn without_dispatch_role(self) -> Self {
        Self { given: Given::default(), ..self }
    }

    /// The same session, for a subagent with a bridge of its own. It takes no role and no mail.
    pub(super) fn into_subagent(self) -> Self {
        Self { given: Given { dispatch_role: None, ..self.given }, bridge: None, ..self }
    }

    /// Whether this is a command in a worker's shell, which acts as a session that is no worker.
    pub(super) fn is_in_workers_shell(&self) -> bool {
        matches!(self.client, Client::CommandLine)
            && self.given.dispatch_role.is_none()
            && is_worker()
    }

    /// For a command: the session whose shell it runs in, if that session's client says so.
    pub(super) fn shells_session(&self) -> Option<SessionId> {
        if !matches!(self.client, Client::CommandLine) {
            return None;
        }
        variable("CLAUDE_CODE_SESSION_ID")?.parse().ok()
    }

    /// False for a client that may only be checking whether the server works, as `claude mcp list` does.
    pub fn is_live_session(&self) -> bool {
        !self.is_deferred
    }

    pub(super) fn with_claude(&mut self, update: impl FnOnce(&mut Claude)) {
        if let Client::Claude(claude) = &mut self.client {
            update(claude);
        }
    }

    /// Reads what the client says of its session now.
    pub(super) fn refresh(&mut self) {
        self.with_claude(Claude::read_session_file);
        let Some(folder) = self.client.claude().and_then(Claude::folder) else { return };
        if self.followed.as_deref() != Some(folder) {
            self.project = self.project.as_ref().map(|project| Arc::new(moved_to(project, folder)));
            self.followed = Some(folder.into());
        }
    }

    /// The project for a caller whose shell is in another worktree than the session.
    pub(super) fn project_at(&self, shell: &Path) -> Option<Arc<Project>> {
        in_worktree_of(self.project.as_ref()?, shell).map(Arc::new)
    }

    pub(super) fn wake(&self) -> Wake {
        match self.client.wake() {
            Wake::Push | Wake::Bell if self.is_unwakeable => Wake::Inbox,
            wake => wake,
        }
    }

    fn client_id(&self) -> Option<SessionId> {
        self.client.session_id()
    }

    fn id(&self) -> SessionId {
        self.given.id.clone().or_else(|| self.client_id()).unwrap_or_else(|| self.generated.clone())
    }

    pub fn profile(&self) -> Profile {
        let claude = self.client.claude();
        let name = self.given.name.clone().or_else(|| claude?.name());
        Profile {
            name: name.unwrap_or_else(|| self.client_name.clone()),
            presence: self.client.presence(),
            wake: self.wake(),
            dispatch_role: self.given.dispatch_role.clone(),
            project: self.project.clone(),
            interactivity: self.client.interactivity(),
            permissions: self.client.permissions().unwrap_or(self.permissions),
        }
    }

    /// The session's id, and another that should reach it too. The client's own is offered beside
    /// a given one only once that is known not to be inherited.
    pub fn ids(&self) -> (SessionId, Option<SessionId>) {
        let id = self.id();
        let mut also = self.attached.clone();
        if self.given.id.is_some() && also.is_some() {
            also = self.client_id();
        }
        if also.as_ref() == Some(&id) {
            also = None;
        }
        (id, also)
    }

    pub fn attach(&self) -> Attach {
        let (session, also) = self.ids();
        let hook_key = self.client.claude().map_or(self.process_key.clone(), Claude::hook_key);
        let conversation = self.client_id();
        let bridge = self.bridge.clone().map(|it| BridgeInfo { hook_key, conversation, ..it });
        let is_subagent = bridge.is_none() && self.client.is_subagent();
        Attach { session, also, profile: self.profile(), bridge, is_subagent }
    }

    pub fn accepted(&mut self, id: SessionId) {
        self.attached = Some(id);
    }

    /// Gives up an id that belongs to another live client, and falls back to the next best.
    pub fn disown(&mut self) {
        self.attached = None;
        if self.given.id.is_some() {
            self.given = Given::default();
        } else {
            // Its socket is the other client's too.
            self.client = Client::Plain;
        }
    }
}
