//! The file through which a running core is found.

use std::{net::SocketAddr, path::PathBuf};

use actors::net::Token;
use serde::{Deserialize, Serialize};
use waystation_protocol::{release, time::Timestamp};

/// `run/core.json`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CoreFile {
    pub pid: u32,
    pub app_version: semver::Version,
    #[serde(default)]
    pub service: bool,
    pub status: CoreStatus,
    pub port: Option<u16>,
    /// The Unix socket or named pipe.
    pub endpoint: Option<PathBuf>,
    pub ipc: Ipc,
    pub token: Token,
    pub started_at: Timestamp,
    pub heartbeat_at: Timestamp,
    pub startup_error: Option<String>,
}

impl CoreFile {
    pub fn is_waiting(&self) -> bool {
        self.status == CoreStatus::Waiting
    }

    /// Whether a core of this release should take its place.
    pub fn is_outdated(&self) -> bool {
        self.app_version < release()
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CoreStatus {
    Ready,
    /// It is waiting for the core of the Node version to end.
    Waiting,
    #[serde(other)]
    Starting,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ipc {
    pub tcp: Option<SocketAddr>,
}
