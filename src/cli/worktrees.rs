//! `waystation worktrees`.

use std::{path::Path, process::ExitCode};

use anyhow::ensure;
use serde::Serialize;

use super::output::{Output, table};
use crate::{
    core::workers::worktree::kept::{self, Listed},
    root::DataRoot,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List them, with their sizes and what they hold. This is the default
    List,
    /// Delete them with all their files. Unmerged commits stay, on their branches
    Prune {
        /// Workers' names, or worktrees' paths. Default: all that no worker is using
        #[arg(value_name = "NAME|PATH")]
        wanted: Vec<String>,
        /// Do not ask. This cannot be undone
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Serialize)]
struct Listing {
    ok: bool,
    worktrees: Vec<Listed>,
}

#[derive(Serialize)]
struct Pruning {
    ok: bool,
    /// False for a preview.
    pruned: bool,
    worktrees: Vec<Listed>,
    /// One for each worktree that stays after all.
    errors: Vec<String>,
}

pub fn run(root: &DataRoot, command: Option<Command>, output: Output) -> anyhow::Result<ExitCode> {
    let worktrees = kept::list(root)?;
    match command.unwrap_or(Command::List) {
        Command::List => {
            let listing = Listing { ok: true, worktrees };
            output.report(&listing, |listing| describe(&listing.worktrees))?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Prune { wanted, yes } => prune(root, select(worktrees, &wanted)?, yes, output),
    }
}

fn select(mut worktrees: Vec<Listed>, wanted: &[String]) -> anyhow::Result<Vec<Listed>> {
    for word in wanted {
        let meant: Vec<_> = worktrees.iter().filter(|listed| is_meant(listed, word)).collect();
        ensure!(!meant.is_empty(), "there is no worktree {word:?}; nothing was deleted");
        ensure!(
            meant.iter().any(|listed| !listed.in_use),
            "a worker is using the worktree {word:?}; nothing was deleted"
        );
        ensure!(
            meant.iter().all(|listed| listed.repository == meant[0].repository),
            "several projects have a worktree {word:?}, so give its path; nothing was deleted"
        );
    }
    worktrees.retain(|listed| !listed.in_use);
    if !wanted.is_empty() {
        worktrees.retain(|listed| wanted.iter().any(|word| is_meant(listed, word)));
    }
    Ok(worktrees)
}

fn is_meant(listed: &Listed, word: &str) -> bool {
    listed.worker.name().as_str() == word
        || listed.path == Path::new(word)
        || dunce::canonicalize(word).is_ok_and(|path| path == listed.path)
}

fn prune(
    root: &DataRoot,
    worktrees: Vec<Listed>,
    yes: bool,
    output: Output,
) -> anyhow::Result<ExitCode> {
    let question = "Delete these folders, with all their files?";
    if !yes && !worktrees.is_empty() && !output.agrees(&describe(&worktrees), question)? {
        let preview = Pruning { ok: true, pruned: false, worktrees, errors: Vec::new() };
        output.report(&preview, |_| "Nothing was deleted. To delete these, add --yes.".into())?;
        return Ok(ExitCode::from(2));
    }
    let mut report = Pruning { ok: true, pruned: true, worktrees: Vec::new(), errors: Vec::new() };
    for listed in worktrees {
        match kept::prune(root, &listed) {
            Ok(()) => report.worktrees.push(listed),
            Err(error) => report.errors.push(format!("{} stays: {error:#}", listed.path.display())),
        }
    }
    report.ok = report.errors.is_empty();
    output.report(&report, |report| {
        let freed = size(report.worktrees.iter().map(|listed| listed.bytes).sum());
        let mut lines = vec![format!("Worktrees deleted: {}, of {freed}.", report.worktrees.len())];
        lines.extend_from_slice(&report.errors);
        lines.join("\n")
    })?;
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe(worktrees: &[Listed]) -> String {
    if worktrees.is_empty() {
        return "No worker has left a worktree.".into();
    }
    let rows = worktrees.iter().map(|listed| {
        [
            listed.path.display().to_string(),
            listed.branch.clone().unwrap_or("-".into()),
            size(listed.bytes),
            listed.holds.as_ref().map_or("(in use)".into(), ToString::to_string),
        ]
    });
    let headings = ["PATH", "BRANCH", "SIZE", "HOLDS"].map(String::from);
    table([headings].into_iter().chain(rows))
}

fn size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes.div_ceil(1 << 10)),
        0x10_0000..0x4000_0000 => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
        _ => format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)),
    }
}
