//! The processes of spawned workers. Each runs under a keeper, which outlives a killed core to end it.

pub mod keeper;
mod tree;
mod worktree;

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use actors::{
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

use super::launch::{keep_apart, kept_variables};
use crate::root::{DataRoot, listed, read_limited, remove_if_there};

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
    let written = |path: &PathBuf| fs::metadata(path)?.modified().map(Timestamp::from);
    let old: Vec<_> =
        logs(root).filter(|path| written(path).is_ok_and(|written| written <= until)).collect();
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
        launcher.env_file.map(|file| read_variables(&root.dir.join(file))).transpose()?;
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

/// No error quotes a line, which may hold a secret.
fn read_variables(path: &Path) -> anyhow::Result<Vec<(String, String)>> {
    let bytes =
        read_limited(path).with_context(|| format!("envFile {} cannot be read", path.display()))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "envFile {} is not UTF-8 text; save it as UTF-8", path.display());
    let lines = (1..)
        .zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let read = |(number, line)| {
        variable(line).with_context(|| {
            format!("line {number} of envFile {} is not NAME=value", path.display())
        })
    };
    lines.map(read).collect()
}

/// Nothing in a value is expanded or unescaped: a key with a `$` in it must stay that key.
fn variable(line: &str) -> Option<(String, String)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let (name, value) = (name.trim(), value.trim());
    let value = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => value[1..].rsplit_once(quote)?.0,
        _ => value.split(" #").next()?.trim_end(),
    };
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then(|| (name.into(), value.into()))
}

fn tail(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let start = text.char_indices().nth_back(TAIL_CHARS).map_or(0, |(at, _)| at);
    text[start..].trim().into()
}
