//! Ending the core from outside: by asking, and if it is hung by force.

use std::time::Duration;

use anyhow::{Context, ensure};
use serde::Serialize;
use sysinfo::Process;
use waystation_protocol::admin::{Admin, AdminAnswer};
use waystation_sqlite::disk::remove_if_there;

use super::predecessor;
use crate::{core_file::CoreFile, ipc, process::with_process, root::DataRoot};

/// How long a core may take to answer, and then to drain, before it counts as hung.
pub const ANSWER_LIMIT: Duration = Duration::from_secs(5);
const DRAIN_LIMIT: Duration = Duration::from_secs(20);
const FORCED_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
pub enum Ending {
    #[serde(rename = "not running")]
    #[strum(serialize = "not running")]
    NotRunning,
    #[serde(rename = "stopped")]
    #[strum(serialize = "stopped")]
    Stopped,
    #[serde(rename = "killed, because it was hung")]
    #[strum(serialize = "killed, because it was hung")]
    Killed,
}

/// Stops the core so that another can start, and returns whether it has stopped. A core of release 0.2
/// that has spawned workers stops only after they have ended.
pub async fn make_way(root: &DataRoot, force: bool) -> anyhow::Result<bool> {
    if !force && root.has_live_core() {
        let core = root.read_core_file().ok();
        match tokio::time::timeout(ANSWER_LIMIT, ipc::admin(root, Admin::Yield)).await {
            Ok(Ok(AdminAnswer::Yielding)) => return Ok(false),
            Ok(Ok(_)) if has_ended(root, core.as_ref(), DRAIN_LIMIT).await => return Ok(true),
            // It is hung, or of a release that cannot spawn.
            _ => {}
        }
    }
    stop(root, force).await?;
    Ok(true)
}

pub async fn stop(root: &DataRoot, force: bool) -> anyhow::Result<Ending> {
    if !root.has_live_core() {
        return Ok(Ending::NotRunning);
    }
    // The process id in `run/core.json` would be one of that other machine.
    root.check_not_elsewhere()?;
    if let Some(core) = root.live_core()
        && core.is_waiting()
    {
        let why = predecessor::WAITING;
        let advice = predecessor::ADVICE;
        ensure!(
            force,
            "the core is waiting. {why} {advice} To end the wait, run `waystation core stop --force`."
        );
        kill(root, &core).await?;
        remove_if_there(&root.waiting_file())?;
        return Ok(Ending::Stopped);
    }

    let (answer_limit, drain_limit) =
        if force { (FORCED_LIMIT, FORCED_LIMIT) } else { (ANSWER_LIMIT, DRAIN_LIMIT) };
    // A core that is still starting takes a moment to listen.
    let ask = async {
        loop {
            let core = root.read_core_file().ok();
            if !root.has_live_core() || ipc::admin(root, Admin::Stop).await.is_ok() {
                return core;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let core = match tokio::time::timeout(answer_limit, ask).await {
        Ok(core) if has_ended(root, core.as_ref(), drain_limit).await => {
            return Ok(Ending::Stopped);
        }
        Ok(core) => core,
        Err(_) => root.read_core_file().ok(),
    };

    let core =
        core.context("a core holds the lock, but run/core.json does not say which process it is")?;
    kill(root, &core).await?;
    Ok(Ending::Killed)
}

/// Whether `core` ends within `limit`. A session with a call open may have started another since.
async fn has_ended(root: &DataRoot, core: Option<&CoreFile>, limit: Duration) -> bool {
    let is_another =
        || root.read_core_file().is_ok_and(|now| Some(now.pid) != core.map(|core| core.pid));
    let wait = async {
        while root.has_live_core() && !is_another() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(limit, wait).await.is_ok()
}

async fn kill(root: &DataRoot, core: &CoreFile) -> anyhow::Result<()> {
    let pid = core.pid;
    let kill_if_core = |process: &Process| {
        if is_core(process) { Some(process.kill()) } else { None }
    };
    let killed = with_process(pid, core.heartbeat_at, kill_if_core)
        .flatten()
        .with_context(|| format!("process {pid} is not this station's core; nothing was killed"))?;
    ensure!(killed, "process {pid} could not be killed");
    ensure!(has_ended(root, Some(core), ANSWER_LIMIT).await, "process {pid} outlived being killed");
    Ok(())
}

pub(super) fn is_core(process: &Process) -> bool {
    process.cmd().windows(2).any(|words| words == ["core", "run"])
}
