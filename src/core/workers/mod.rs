//! The processes of spawned workers. Each runs under a keeper, which outlives a killed core to end it.

mod env_file;
pub mod keeper;
mod tree;
mod worktree;

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use actors::{
    disk::{listed, remove_if_there, unchanged_since},
    protocol::{
        ids::SessionId,
        team::{Errand, Site},
        text::{Line, Name},
        time::Timestamp,
    },
    spawn::{Launch, Running},
};
use anyhow::{Context, ensure};
use futures_util::FutureExt;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
use worktree::Worktree;

use crate::{
    process::{keep_apart, kept_variables},
    root::DataRoot,
};

/// How much of a log's end the master gets.
const TAIL_CHARS: usize = 2_000;

fn log_dir(root: &DataRoot) -> PathBuf {
    root.dir.join("workers")
}

pub fn logs(root: &DataRoot) -> impl Iterator<Item = PathBuf> + use<> {
    listed(&log_dir(root))
        .filter(|path| path.to_string_lossy().trim_end_matches(".1").ends_with(".log"))
}

/// Removes the logs that have no line after `until`, and counts them.
pub fn remove_old_logs(root: &DataRoot, until: Timestamp, dry_run: bool) -> io::Result<usize> {
    let old = unchanged_since(until, logs(root));
    old.iter().filter(|_| !dry_run).try_for_each(|path| remove_if_there(path))?;
    Ok(old.len())
}

pub async fn start(
    program: PathBuf,
    root: DataRoot,
    Launch { errand, launcher }: Launch,
) -> anyhow::Result<Running> {
    let Errand { session, name, worktree, .. } = errand;
    ensure!(launcher.cwd.is_dir(), "The launcher's cwd, {}, is no folder.", launcher.cwd.display());
    let from_file =
        launcher.env_file.map(|file| env_file::read(&root.dir.join(file))).transpose()?;
    let log = log_dir(&root).join(format!("{name}-{}.log", session.code()));
    fs::create_dir_all(log_dir(&root)).context("cannot create the folder for its log")?;
    let (project, branch) = (launcher.cwd.clone(), name.clone());
    let worktree =
        spawn_blocking(move || worktree.then(|| Worktree::open(&project, &branch)).transpose())
            .await??;
    let cwd = worktree.as_ref().map_or(launcher.cwd, |worktree| worktree.cwd.clone());
    let site = Site {
        cwd: Line::fitted(&cwd.to_string_lossy()),
        branch: worktree.as_ref().map(|worktree| Name::fitted(&worktree.branch)),
        log: Line::fitted(&log.to_string_lossy()),
        resumed: worktree.as_ref().is_some_and(|worktree| worktree.is_resumed),
    };

    let mut keeper = Command::new(program);
    let words = launcher.command.iter().map(|word| word.replace("{name}", name.name().as_str()));
    keeper.arg("keep").arg(&log).arg(session.as_str()).arg("--").args(words).current_dir(cwd);
    keeper
        .env_clear()
        .envs(kept_variables())
        .envs(from_file.into_iter().flatten())
        .envs(launcher.env);
    keeper
        .env_remove("WAYSTATION_MASTER")
        .env("WAYSTATION_HOME", &root.dir)
        .env("WAYSTATION_ROLE", "worker");
    keeper
        .env("WAYSTATION_SESSION_ID", session.to_string())
        .env("WAYSTATION_SESSION_NAME", name.to_string());
    keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    keep_apart(&mut keeper);
    let keeper = tokio::process::Command::from(keeper).spawn();

    let stop = CancellationToken::new();
    let leash = stop.clone().drop_guard();
    let ended = async move {
        let how = outwait(keeper, session, stop)
            .await
            .unwrap_or_else(|error| format!("Its keeper failed: {error}."));
        let wind_up = move || {
            worktree.iter().for_each(Worktree::remove_if_merged);
            tail(&log)
        };
        match spawn_blocking(wind_up).await.unwrap_or_default() {
            tail if tail.is_empty() => how,
            tail => format!("{how} The end of its log:\n{tail}"),
        }
    };
    Ok(Running { site, leash, ended: ended.boxed() })
}

/// Holds the keeper's input open until `stop`. Returns its word on how the worker ended.
async fn outwait(
    keeper: io::Result<tokio::process::Child>,
    worker: SessionId,
    stop: CancellationToken,
) -> io::Result<String> {
    let mut keeper = keeper?;
    let (input, pid) = (keeper.stdin.take(), keeper.id());
    stop.run_until_cancelled(keeper.wait()).await;
    drop(input);
    let done = keeper.wait_with_output().await?;
    if !done.status.success() {
        spawn_blocking(move || pid.map(|pid| tree::end(pid, worker.as_str()))).await?;
        return Err(io::Error::other(done.status.to_string()));
    }
    Ok(String::from_utf8_lossy(&done.stdout).trim().into())
}

fn tail(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let start = text.char_indices().nth_back(TAIL_CHARS).map_or(0, |(at, _)| at);
    text[start..].trim().into()
}
