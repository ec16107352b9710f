//! The processes of spawned workers. Each runs under a **keeper**: a `waystation keep` process, which
//! outlives a killed core so that it can end the worker.

mod env_file;
mod environment;
pub mod keeper;
mod tree;
pub mod worktree;

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use actors::machine::{Launch, Running};
use anyhow::{Context, ensure};
use futures_util::FutureExt;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
use waystation_protocol::{
    config::Input,
    dispatch::{SpawnRequest, WorkerSite},
    ids::SessionId,
    text::{Line, Name, Text, clip},
    time::Timestamp,
};
use waystation_sqlite::disk::{listed, remove_if_there, unchanged_since};

use crate::{process::keep_apart, root::DataRoot};
use environment::Environment;
use worktree::record::Owner;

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
    if !dry_run {
        for path in &old {
            remove_if_there(path)?;
        }
    }
    Ok(old.len())
}

pub async fn start(
    program: PathBuf,
    root: DataRoot,
    Launch { group, spawn_request, launcher }: Launch,
) -> anyhow::Result<Running> {
    let SpawnRequest { session, name, worktree, .. } = spawn_request;
    ensure!(launcher.cwd.is_dir(), "The launcher's cwd, {}, is no folder.", launcher.cwd.display());
    let from_file = match launcher.env_file {
        Some(file) => env_file::read(&root.dir.join(file))?,
        None => Vec::new(),
    };
    let log = log_dir(&root).join(format!("{name}-{}.log", session.code()));
    fs::create_dir_all(log_dir(&root)).context("cannot create the folder for its log")?;
    let environment = Environment::for_workers(&root);
    let mut site = WorkerSite {
        cwd: Line::fitted(&launcher.cwd.to_string_lossy()),
        branch: None,
        log: Line::fitted(&log.to_string_lossy()),
        resumed: false,
        worktree_warnings: None,
    };

    let mut keeper = Command::new(program);
    keeper.current_dir(&launcher.cwd).stderr(Stdio::null());
    let mut own_worktree = None;
    if worktree {
        let owner = Owner { group, session: session.clone() };
        let opened = spawn_blocking({
            let root = root.clone();
            let environment = environment.clone();
            let name = name.clone();
            move || worktree::open(&root, &environment, &launcher.cwd, &name, owner)
        })
        .await??;
        site.cwd = Line::fitted(&opened.cwd.to_string_lossy());
        site.branch = Some(Name::fitted(&opened.branch));
        site.resumed = opened.is_resumed;
        site.worktree_warnings = in_lines(&opened.warnings);
        // The keeper holds the worktree's lock as its unused error output. So if this core dies,
        // the next one does not judge the worktree before the worker has stopped writing to it.
        keeper.current_dir(&opened.cwd).stderr(opened.worktree.share_lock()?);
        own_worktree = Some(opened.worktree);
    }

    keeper.arg("keep").arg(&log).arg(session.as_str());
    if launcher.input == Input::Closed {
        keeper.arg("--close-input");
    }
    let words = launcher.command.iter().map(|word| word.replace("{name}", name.name().as_str()));
    keeper.arg("--").args(words);
    keeper.env_clear().envs(environment.variables()).envs(from_file).envs(launcher.env);
    keeper
        .env_remove("WAYSTATION_MASTER")
        .env("WAYSTATION_HOME", &root.dir)
        .env("WAYSTATION_ROLE", "worker");
    keeper
        .env("WAYSTATION_SESSION_ID", session.to_string())
        .env("WAYSTATION_SESSION_NAME", name.to_string());
    keeper.stdin(Stdio::piped()).stdout(Stdio::piped());
    keep_apart(&mut keeper);
    let keeper = tokio::process::Command::from(keeper).spawn();

    let stop = CancellationToken::new();
    let kill_on_drop = stop.clone().drop_guard();
    let ended = async move {
        let how = wait_for_keeper(keeper, session, stop)
            .await
            .unwrap_or_else(|error| format!("Its keeper failed: {error}."));
        let clear_up = move || {
            if let Some(worktree) = own_worktree {
                worktree.close();
            }
            tail(&log)
        };
        match spawn_blocking(clear_up).await.unwrap_or_default() {
            tail if tail.is_empty() => how,
            tail => format!("{how} The end of its log:\n{tail}"),
        }
    };
    Ok(Running { site, kill_on_drop, ended: ended.boxed() })
}

/// None if there are no warnings. Too many are cut at the end, because the first matter most.
fn in_lines<const MAX: usize>(warnings: &[String]) -> Option<Text<MAX>> {
    if warnings.is_empty() {
        return None;
    }
    let lines: Vec<_> = warnings.iter().map(|warning| warning.replace('\n', " ")).collect();
    Some(Text::fitted(&clip(&lines.join("\n"), MAX - 1)))
}

/// Holds the keeper's input open until `stop`. Returns what it says about how the worker ended.
async fn wait_for_keeper(
    keeper: io::Result<tokio::process::Child>,
    worker: SessionId,
    stop: CancellationToken,
) -> io::Result<String> {
    let mut keeper = keeper?;
    let input = keeper.stdin.take();
    let pid = keeper.id();
    stop.run_until_cancelled(keeper.wait()).await;
    drop(input);
    let done = keeper.wait_with_output().await?;
    if !done.status.success() {
        // The keeper has failed, so the worker's processes may still be running.
        if let Some(pid) = pid {
            spawn_blocking(move || tree::end(pid, worker.as_str())).await?;
        }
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
