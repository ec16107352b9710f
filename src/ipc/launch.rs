//! Starting a core in the background.
//!
//! A client runs `core start`, which runs `core run --on-demand` and exits. So the core is in no
//! client's process tree, and holds none of its handles or secrets.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, bail, ensure};

use super::stopping::make_way;
use crate::process::keepers_logs;
use crate::{
    process::{keep_apart, kept_variables, spawn_apart},
    root::{DataRoot, variable},
};

/// The line with which a core tells its launcher that it is up. Any other is why it is not.
pub const READY: &str = "ready";

/// systemd sets the first in a service. `systemd-run` finds the user's manager by the second.
const SYSTEMD_VARIABLES: [&str; 2] = ["INVOCATION_ID", "XDG_RUNTIME_DIR"];

/// Makes sure that a core is running or starting, or says why none can.
pub async fn ensure(binary: &Path, root: &DataRoot) -> Result<(), String> {
    let mut launcher = Command::new(binary);
    launcher
        .args(["core", "start"])
        .env_clear()
        .envs(kept_variables())
        .envs(SYSTEMD_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .env("WAYSTATION_HOME", &root.dir);
    launcher.stdin(Stdio::null());
    keep_apart(&mut launcher);
    let done = tokio::process::Command::from(launcher).output().await;
    let done = done.map_err(|error| format!("cannot run {}: {error}", binary.display()))?;
    if done.status.success() {
        return Ok(());
    }
    Err(String::from_utf8_lossy(&done.stderr).trim().trim_start_matches("error: ").into())
}

/// `core start`: returns once a core is ready: of this release or a later one, unless one of release
/// 0.2 has spawned workers running.
pub async fn start(root: &DataRoot) -> anyhow::Result<()> {
    root.check_not_elsewhere()?;
    // Launchers take turns, so that twenty bridges start one core, and no older one slips in.
    let _turn = root.wait_for_lock()?;
    if let Some(old) = root.live_core()
        && old.is_outdated()
    {
        make_way(root, old.is_waiting()).await?;
    }
    if root.has_live_core() {
        return Ok(());
    }

    // A core that began here would be among the processes that the keeper is about to end.
    let is_own_worker = keepers_logs().any(|log| log.starts_with(&root.dir));
    ensure!(!is_own_worker, "the core has ended, and its spawned workers end with it");

    let program = std::env::current_exe()?;
    // If systemd refuses a scope, a core that ends with the service is better than none.
    if let Some(mut scope) = own_scope()
        && run_core(scope.arg(&program), root).is_ok()
    {
        return Ok(());
    }
    run_core(&mut Command::new(program), root)
}

/// systemd ends all of a service's processes when it restarts the service, such as cc-connect. A core
/// that a session of that service starts therefore gets a scope of its own.
fn own_scope() -> Option<Command> {
    variable("INVOCATION_ID")?;
    let mut scope = Command::new(which::which("systemd-run").ok()?);
    if variable("XDG_RUNTIME_DIR").is_some() {
        scope.arg("--user");
    }
    scope.args([
        "--scope",
        "--quiet",
        "--collect",
        "--no-ask-password",
        "--description=waystation core",
        "--",
    ]);
    Some(scope)
}

/// `core` is this program, or a command that goes on to run it.
fn run_core(core: &mut Command, root: &DataRoot) -> anyhow::Result<()> {
    core.args(["core", "run", "--on-demand"])
        .env("WAYSTATION_HOME", &root.dir)
        .current_dir(&root.dir);
    core.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut core = spawn_apart(core).context("cannot run the core")?;
    let mut line = String::new();
    BufReader::new(core.stdout.take().context("the core has no output")?).read_line(&mut line)?;
    match line.trim() {
        READY => Ok(()),
        "" => bail!("the core ended without a word ({})", core.wait()?),
        cause => bail!("{cause}"),
    }
}
