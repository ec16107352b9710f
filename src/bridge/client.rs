//! What a bridge knows of the program on its other end.

use std::io;

use serde_json::{Map, Value};
use waystation_protocol::{
    ids::SessionId,
    ipc::Push,
    session::{Interactivity, Permissions, Presence, Wake},
};

use super::{
    claude::Claude,
    codex::{self, Thread},
    dsh, gemini,
    opencode::{self, Chat},
};

#[derive(Clone)]
pub enum Client {
    Claude(Box<Claude>),
    /// Each of these is `Plain` until a hook or a call has named its conversation.
    Codex(Thread),
    Opencode(Chat),
    Gemini(gemini::Conversation),
    Dsh(dsh::Agent),
    /// A client that offers nothing but MCP.
    Plain,
    CommandLine,
}

impl Client {
    /// The conversation that a call is from, for a client that says so. `name` is the client's own.
    pub fn of_call(
        name: &str,
        meta: &Map<String, Value>,
        arguments: &mut Map<String, Value>,
    ) -> Option<Self> {
        match name {
            codex::CLIENT_NAME => Thread::of_call(meta).map(Self::Codex),
            opencode::CLIENT_NAME => Chat::of_call(arguments).map(Self::Opencode),
            dsh::CLIENT_NAME => dsh::Agent::of_call(meta).map(Self::Dsh),
            _ => None,
        }
    }

    pub fn claude(&self) -> Option<&Claude> {
        if let Self::Claude(claude) = self { Some(claude) } else { None }
    }

    pub fn session_id(&self) -> Option<SessionId> {
        match self {
            Self::Claude(claude) => claude.session_id(),
            Self::Codex(thread) => Some(thread.session().clone()),
            Self::Opencode(chat) => Some(chat.id.clone()),
            Self::Gemini(conversation) => Some(conversation.id.clone()),
            Self::Dsh(agent) => Some(agent.id.clone()),
            Self::Plain | Self::CommandLine => None,
        }
    }

    pub fn is_subagent(&self) -> bool {
        match self {
            Self::Codex(thread) => thread.is_subagent(),
            Self::Opencode(chat) => chat.is_subagent,
            Self::Gemini(conversation) => conversation.has_subagents,
            Self::Dsh(agent) => agent.is_subagent,
            _ => false,
        }
    }

    pub fn presence(&self) -> Presence {
        self.claude().map_or(Presence::Online, Claude::presence)
    }

    pub fn wake(&self) -> Wake {
        match self {
            Self::Claude(claude) => claude.wake(),
            Self::Codex(thread) if !thread.is_headless() => Wake::Bell,
            Self::Opencode(Chat { plugin: Some(_), .. }) => Wake::Push,
            _ => Wake::Inbox,
        }
    }

    pub fn interactivity(&self) -> Interactivity {
        match self {
            Self::Claude(claude) => claude.interactivity(),
            Self::Codex(thread) if thread.is_headless() => Interactivity::Headless,
            Self::Gemini(gemini::Conversation { is_headless: true, .. })
            | Self::Dsh(dsh::Agent { is_headless: true, .. })
            | Self::CommandLine => Interactivity::Headless,
            _ => Interactivity::Interactive,
        }
    }

    /// What the client has said of its permissions with its last call.
    pub fn permissions(&self) -> Option<Permissions> {
        match self {
            Self::Codex(thread) => thread.permissions(),
            _ => None,
        }
    }

    /// Whether a dialog would reach a person, if the client can show one.
    pub fn answers_dialogs(&self) -> bool {
        match self {
            Self::Claude(claude) => claude.answers_dialogs(),
            _ => self.interactivity() == Interactivity::Interactive,
        }
    }

    pub async fn push(&self, push: &Push) -> io::Result<()> {
        match self {
            Self::Claude(claude) => match &claude.socket {
                Some(socket) => socket.push(push).await,
                None => Err(io::ErrorKind::Unsupported.into()),
            },
            Self::Opencode(chat) => chat.push(push).await,
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}
