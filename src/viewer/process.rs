//! The viewer as a process: one for each data root, found through `run/viewer.json`.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    net::{Ipv4Addr, TcpListener},
    process::{Command, Stdio},
    time::{Duration, SystemTime},
};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ids::{CollabId, Nonce},
    release,
    time::Timestamp,
    to_json,
};
use waystation_sqlite::disk::{read_limited, remove_if_there, replace};

use super::access::{Rights, new_ticket};
use crate::{
    ipc::launch::READY,
    process::{spawn_apart, with_process},
    root::{DataRoot, Lock},
};

const STOP_LIMIT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.map_or("the ports 7330 to 7339 are all in use; give another with --port".into(), |port| format!("port {port} is in use, or not open to you")))]
pub struct PortTaken(pub Option<u16>);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Address {
    pid: u32,
    app_version: semver::Version,
    pub(super) port: u16,
    pub(super) token: Nonce,
    started_at: Timestamp,
}

impl Address {
    /// A new address each time, which works once.
    pub fn url(&self, focus: Option<CollabId>, rights: Rights) -> String {
        format!(
            "http://127.0.0.1:{}{}?ticket={}",
            self.port,
            focus.map_or("/".into(), super::collab_path),
            new_ticket(self.token, rights, SystemTime::now().into())
        )
    }
}

fn running(root: &DataRoot) -> Option<Address> {
    if !root.is_held(Lock::Viewer) {
        return None;
    }
    serde_json::from_slice(&read_limited(&root.viewer_file()).ok()?).ok()
}

/// Makes this process the root's viewer, for as long as the file is kept.
pub(super) fn register(root: &DataRoot, port: u16) -> anyhow::Result<(Address, File)> {
    let lock = root.lock_file(Lock::Viewer)?;
    ensure!(running(root).is_none(), "a viewer runs already");
    lock.lock()?;
    let address = Address {
        pid: std::process::id(),
        app_version: release(),
        port,
        token: Nonce(rand::random()),
        started_at: SystemTime::now().into(),
    };
    replace(&root.viewer_file(), to_json(&address).as_bytes())
        .context("cannot write run/viewer.json")?;
    Ok((address, lock))
}

/// The key that lets open pages outlast a run. One that is missing or damaged is replaced.
pub(super) fn lasting_key(root: &DataRoot) -> anyhow::Result<Nonce> {
    let path = root.viewer_key_file();
    if let Ok(text) = std::fs::read_to_string(&path)
        && let Ok(key) = text.parse()
    {
        return Ok(key);
    }
    let key = Nonce(rand::random());
    replace(&path, key.to_string().as_bytes()).context("cannot write run/viewer.key")?;
    Ok(key)
}

/// The running viewer, or a new one if that is older or on another port than the one asked for.
pub async fn ensure(root: &DataRoot, port: Option<u16>) -> anyhow::Result<Address> {
    root.create()?;
    let turn = root.lock_file(Lock::View)?;
    turn.lock()?;

    let suits = |viewer: &Address| port.is_none_or(|port| port == 0 || port == viewer.port);
    match running(root) {
        Some(viewer) if suits(&viewer) => {
            if viewer.app_version >= release() {
                return Ok(viewer);
            }
        }
        // The port is tried first, so that a running viewer is not stopped for one that cannot start.
        _ => {
            if let Some(port) = port {
                TcpListener::bind((Ipv4Addr::LOCALHOST, port))
                    .map_err(|_| PortTaken(Some(port)))?;
            }
        }
    }
    stop(root).await?;

    let mut viewer = Command::new(std::env::current_exe()?);
    viewer.args(["view", "--serve"]);
    if let Some(port) = port {
        viewer.arg(format!("--port={port}"));
    }
    viewer
        .env_clear()
        .envs(crate::process::kept_variables())
        .env("WAYSTATION_HOME", &root.dir)
        .current_dir(root.run_dir());
    let viewer =
        spawn_apart(viewer.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()));
    let stdout =
        viewer.context("cannot run the viewer")?.stdout.context("the viewer has no output")?;
    let mut line = String::new();
    BufReader::new(stdout).read_line(&mut line)?;
    match running(root) {
        Some(viewer) if line.trim() == READY => Ok(viewer),
        _ => bail!("the viewer did not start: {}", line.trim()),
    }
}

/// Stops the viewer, and returns whether one was running. It has nothing to save, so it is killed.
pub async fn stop(root: &DataRoot) -> anyhow::Result<bool> {
    let Some(viewer) = running(root) else { return Ok(false) };
    let killed = with_process(viewer.pid, viewer.started_at, |process| {
        process.cmd().iter().any(|word| word == "--serve") && process.kill()
    });
    ensure!(
        killed == Some(true),
        "process {} is not this station's viewer; nothing was killed",
        viewer.pid
    );
    let ended = async {
        while running(root).is_some() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(STOP_LIMIT, ended).await.context("the viewer outlived being killed")?;
    remove_if_there(&root.viewer_file())?;
    Ok(true)
}
