//! `waystation worktrees`.

use std::{path::Path, process::ExitCode};

use anyhow::ensure;
use serde::Serialize;

use super::output::{EXIT_NEEDS_USER, Output, exit_code, table_with_headings};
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
    /// One message for each worktree that could not be deleted.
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
        let matching: Vec<_> =
            worktrees.iter().filter(|listed| is_named_by(listed, word)).collect();
        ensure!(!matching.is_empty(), "there is no worktree {word:?}; nothing was deleted");
        ensure!(
            matching.iter().any(|listed| !listed.in_use),
            "a worker is using the worktree {word:?}; nothing was deleted"
        );
        ensure!(
            matching.iter().all(|listed| listed.repository == matching[0].repository),
            "several projects have a worktree {word:?}, so give its path; nothing was deleted"
        );
    }

    worktrees.retain(|listed| !listed.in_use);
    if !wanted.is_empty() {
        worktrees.retain(|listed| wanted.iter().any(|word| is_named_by(listed, word)));
    }
    Ok(worktrees)
}

fn is_named_by(listed: &Listed, word: &str) -> bool {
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
        return Ok(ExitCode::from(EXIT_NEEDS_USER));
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
    Ok(exit_code(report.ok))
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
    table_with_headings(["PATH", "BRANCH", "SIZE", "HOLDS"], rows)
}

fn size(bytes: u64) -> String {
    const KIB: u64 = 1 << 10;
    const MIB: u64 = 1 << 20;
    const GIB: u64 = 1 << 30;

    match bytes {
        ..MIB => format!("{} KiB", bytes.div_ceil(KIB)),
        MIB..GIB => format!("{:.1} MiB", bytes as f64 / MIB as f64),
        _ => format!("{:.1} GiB", bytes as f64 / GIB as f64),
    }
}
