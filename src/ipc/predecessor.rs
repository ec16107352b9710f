//! Waits for the earlier Node version of waystation, whose core may still run in this data root.

use std::{fs, time::Duration};

use anyhow::{Context, ensure};
use serde::Deserialize;
use tokio::time::Instant;
use waystation_protocol::{
    error::{Code, Failure},
    time::Timestamp,
};
use waystation_sqlite::disk::remove_if_there;

use super::stopping::is_core;
use crate::{
    core_file::{CoreFile, CoreStatus},
    process::with_process,
    root::DataRoot,
};

const WAIT_LIMIT: Duration = Duration::from_secs(60 * 60);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub const WAITING: &str =
    "The core of the Node version of waystation still runs in this data root.";
pub const ADVICE: &str = "Close the sessions that use it. If it stays, end the process whose pid \
    is in run/core.json. This core takes over once it has ended.";

/// What a call gets meanwhile.
pub fn failure() -> Failure {
    Code::CoreStarting.because(WAITING).hint(ADVICE)
}

/// Whether the process that wrote `run/core.json` lives, and is no core of ours.
pub fn is_alive(root: &DataRoot) -> bool {
    #[derive(Deserialize)]
    struct Theirs {
        pid: u32,
    }

    let found = || {
        let written = Timestamp::from(fs::metadata(root.core_file()).ok()?.modified().ok()?);
        let Theirs { pid } = serde_json::from_slice(&fs::read(root.core_file()).ok()?).ok()?;
        // One that has ended and is not yet reaped has no command line.
        with_process(pid, written, |process| !process.cmd().is_empty() && !is_core(process))
    };
    found().unwrap_or(false)
}

/// Returns once the data root is free. Meanwhile it writes nothing but `run/waiting.json`.
pub async fn wait_for_exit(
    root: &DataRoot,
    file: &CoreFile,
    began: impl FnOnce(),
) -> anyhow::Result<()> {
    let deadline = Instant::now() + WAIT_LIMIT;
    if is_alive(root) {
        let waiting = CoreFile { status: CoreStatus::Waiting, ..file.clone() };
        root.write_core_file(&waiting).context("cannot write run/waiting.json")?;
        began();
        while is_alive(root) && Instant::now() < deadline {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
    remove_if_there(&root.waiting_file())?;
    ensure!(Instant::now() < deadline, "{WAITING} This one has waited for an hour.");
    Ok(())
}
