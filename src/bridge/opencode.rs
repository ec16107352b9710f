//! opencode, by way of `templates/opencode-plugin.js`. One bridge serves all sessions of a folder.

use std::{io, path::PathBuf, time::Duration};

use serde::Serialize;
use serde_json::{Map, Value};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use waystation_protocol::{ids::SessionId, ipc::Push, to_json};

use super::NOT_YOUR_USER;
use crate::{ipc::open_local, root::variable};

/// What the client calls itself in the MCP handshake.
pub const CLIENT_NAME: &str = "opencode";
const PUSH_LIMIT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Plugin {
    pub socket: PathBuf,
    token: String,
}

impl Plugin {
    pub fn from_environment() -> Option<Self> {
        Some(Self {
            socket: variable("WAYSTATION_OPENCODE_SOCKET")?.into(),
            token: variable("WAYSTATION_OPENCODE_TOKEN")?,
        })
    }
}

#[derive(Clone)]
pub struct Chat {
    /// The id of the top session, even in a subagent's call.
    pub id: SessionId,
    pub is_subagent: bool,
    /// None if the plugin's variables did not reach the bridge.
    pub plugin: Option<Plugin>,
}

impl Chat {
    pub fn named(id: SessionId) -> Self {
        Self { id, is_subagent: false, plugin: Plugin::from_environment() }
    }

    /// Takes out the arguments that the plugin has added.
    pub fn of_call(arguments: &mut Map<String, Value>) -> Option<Self> {
        let id = serde_json::from_value(arguments.remove("_session")?).ok()?;
        let is_subagent = arguments.remove("_subagent") == Some(true.into());
        Some(Self { is_subagent, ..Self::named(id) })
    }

    /// Succeeds once opencode has taken the text as the session's next prompt.
    pub async fn push(&self, push: &Push) -> io::Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            token: &'a str,
            session: &'a SessionId,
            text: String,
        }

        let Plugin { socket, token } = self.plugin.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        let line =
            Line { token, session: &self.id, text: format!("{NOT_YOUR_USER}\n{}", push.text) };
        let exchange = async {
            let mut stream = BufReader::new(open_local(socket).await?);
            let mut answer = String::new();
            stream.write_all((to_json(&line) + "\n").as_bytes()).await?;
            stream.read_line(&mut answer).await?;
            if answer.trim() != "true" {
                return Err(io::Error::other("opencode did not take it"));
            }
            Ok(())
        };
        tokio::time::timeout(PUSH_LIMIT, exchange).await?
    }
}
