//! Claude Code's messaging socket, which wakes an idle session.
//!
//! It answers nothing, not even when it drops a message, so the limits here must be kept. The
//! bridge writes, not the core: a session in bypass mode holds messages from any other process.

use std::{io, path::PathBuf, time::Duration};

use actors::runtime::Rate;
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use waystation_protocol::{
    blocks::PUSH_TAG,
    ipc::Push,
    markup::{escape_attribute, escape_tag},
    to_json,
};

use crate::{ipc::open_local, root::variable};

/// Just inside the client's burst of 30 and one each 2 s.
pub const PUSH_RATE: Rate = Rate { burst: 28, every: Duration::from_millis(2_100) };
/// Just inside the 50 that a busy client queues.
pub const QUEUED_PUSHES: u32 = 45;

const WRITE_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Socket {
    pub(super) path: PathBuf,
    token: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
enum Line<'a> {
    Auth { token: &'a str },
    User { message: Message },
}

#[derive(Serialize)]
struct Message {
    role: &'static str,
    content: String,
}

impl Socket {
    pub fn from_environment() -> Option<Self> {
        let path = variable("CLAUDE_CODE_MESSAGING_SOCKET")?.into();
        Some(Self { path, token: variable("CLAUDE_CODE_MESSAGING_TOKEN") })
    }

    pub fn key(&self) -> String {
        self.path.display().to_string()
    }

    pub async fn push(&self, push: &Push) -> io::Result<()> {
        let from = escape_attribute(push.from.as_ref().map_or("waystation", |name| name.as_str()));
        let text = escape_tag(&push.text, PUSH_TAG);
        let content =
            format!("<{PUSH_TAG} from=\"waystation\" from-name=\"{from}\">\n{text}\n</{PUSH_TAG}>");

        let mut bytes = String::new();
        if let Some(token) = &self.token {
            bytes += &(to_json(&Line::Auth { token }) + "\n");
        }
        bytes += &(to_json(&Line::User { message: Message { role: "user", content } }) + "\n");

        let write = async { open_local(&self.path).await?.write_all(bytes.as_bytes()).await };
        tokio::time::timeout(WRITE_LIMIT, write).await?
    }
}
