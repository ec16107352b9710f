//! Finds what a worktree holds that is nowhere else.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::Path,
};

use anyhow::ensure;
use walkdir::WalkDir;
use waystation_protocol::{git::TASK_BRANCHES, text::Line, worktree::Leftovers};

use super::{
    git::{Git, IndexEntry},
    record::Record,
};

/// Examines a worktree without changing it. Whatever cannot be examined counts as work.
pub fn leftovers(project: &Git, record: &Record) -> Leftovers {
    let mut found = Leftovers::default();
    if let Err(error) = examine(project, record, &mut found) {
        found.obstacle = Some(Line::fitted(&format!("{error:#}")));
    }
    found
}

fn examine(project: &Git, record: &Record, found: &mut Leftovers) -> anyhow::Result<()> {
    // Without this file, git would answer for whatever repository lies above the folder.
    ensure!(record.folder.join(".git").is_file(), "it is no longer a git worktree");
    let worktree = project.at(&record.folder);
    let head = worktree.run(&["rev-parse", "HEAD"])?;
    // A task's commits stay on its own branch, and the master has heard what became of them.
    let is_on_a_task = worktree.current_branch()?.is_some_and(|it| it.starts_with(TASK_BRANCHES));
    found.has_commits = !is_on_a_task && record.is_unmerged(project, &head);
    for commit in detached_heads_left(&worktree)? {
        let holders = worktree.run(&["for-each-ref", "--count=1", "--contains", &commit])?;
        if holders.is_empty() && commit != head && record.is_unmerged(project, &commit) {
            found.stray_commits.push(Line::fitted(&commit));
        }
    }
    examine_files(&worktree, project, &record.folder, found)?;
    ensure!(!worktree.has_own_file("locked")?, "it is locked with `git worktree lock`");
    Ok(())
}

/// The commits that a detached HEAD was at when a checkout or a rebase moved it. Only the worktree's
/// reflog knows of them, and it goes with the worktree.
fn detached_heads_left(worktree: &Git) -> anyhow::Result<BTreeSet<String>> {
    /// The reflog names a branch by its name, and a detached HEAD by its whole SHA-1 or SHA-256.
    fn is_commit(word: &str) -> bool {
        matches!(word.len(), 40 | 64) && word.chars().all(|c| c.is_ascii_hexdigit())
    }

    let read = |format: &str, of: &str| {
        worktree.run(&["log", "--walk-reflogs", "--no-show-signature", format, of, "--"])
    };
    let reflog = read("--format=%H %gs", "HEAD")?;
    let tips = read("--format=%H", "--branches")?;
    let tips: HashSet<_> = tips.lines().collect();

    let mut left = BTreeSet::new();
    let mut before = None;
    for (commit, action) in reflog.lines().rev().filter_map(|line| line.split_once(' ')) {
        if let Some(rest) = action.strip_prefix("checkout: moving from ") {
            if let Some(from) = rest.split(' ').next()
                && is_commit(from)
            {
                left.insert(from);
            }
        } else if action.contains(" (start): ") {
            // What a branch was before its rebase lives on in the rebased commits.
            if let Some(before) = before
                && !tips.contains(before)
            {
                left.insert(before);
            }
        }
        before = Some(commit);
    }
    Ok(left.into_iter().map(Into::into).collect())
}

/// `checkout` is the worktree at `top` or one of its submodules, and `source` is the same place in
/// the project.
fn examine_files(
    checkout: &Git,
    source: &Git,
    top: &Path,
    found: &mut Leftovers,
) -> anyhow::Result<()> {
    // The flags outrank the user's settings, which could hide either kind of change.
    let status = ["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty"];
    found.has_changes |= !checkout.run(&status)?.is_empty();
    found.has_changes |= !hidden_changes(checkout)?.is_empty();

    let index = checkout.index()?;
    for entry in &index {
        let path = checkout.folder().join(&entry.path);
        if is_checked_out_submodule(entry, &path) {
            let submodule = checkout.at(&path);
            let its_source = source.at(&source.folder().join(&entry.path));
            found.has_submodule_commits |= has_own_commits(&submodule, &its_source)?;
            examine_files(&submodule, &its_source, top, found)?;
        }
    }
    list_untracked(checkout.folder(), source.folder(), &index, top, found)
}

/// The files that differ from what git has stored, although `git status` does not show them.
pub fn hidden_changes(checkout: &Git) -> anyhow::Result<Vec<String>> {
    let mut changed = Vec::new();
    for path in checkout.unwatched()?.iter().filter(|path| checkout.folder().join(path).is_file()) {
        let stored = checkout.run(&["rev-parse", &format!(":0:{path}")])?;
        if checkout.run(&["hash-object", "--", path])? != stored {
            changed.push(path.clone());
        }
    }
    Ok(changed)
}

fn is_checked_out_submodule(entry: &IndexEntry, path: &Path) -> bool {
    entry.submodule_commit.is_some() && path.join(".git").exists()
}

/// A submodule's repository goes with the worktree, and so do all its branches and its stash.
fn has_own_commits(submodule: &Git, source: &Git) -> anyhow::Result<bool> {
    // Its HEAD is mostly detached, so a commit that it has moved on from is only in the reflog.
    let unpushed = submodule.run(&["rev-list", "--all", "--reflog", "--not", "--remotes"])?;
    if unpushed.is_empty() {
        return Ok(false);
    }
    if !source.folder().join(".git").exists() {
        return Ok(true);
    }

    let in_source = source.run(&["rev-list", "--all", "--reflog"])?;
    let in_source: HashSet<_> = in_source.lines().collect();
    Ok(unpushed.lines().any(|commit| !in_source.contains(commit)))
}

/// Walks the disk, because `git status --ignored` shows neither a repository inside a tracked folder
/// nor the files in the folder of a submodule that is not checked out.
fn list_untracked(
    checkout: &Path,
    source: &Path,
    index: &[IndexEntry],
    top: &Path,
    found: &mut Leftovers,
) -> anyhow::Result<()> {
    let mut accounted_for = HashSet::from([Path::new(".git")]);
    let mut tracked_folders = HashSet::new();
    for entry in index {
        let path = Path::new(&entry.path);
        tracked_folders.extend(path.ancestors().skip(1));
        if entry.submodule_commit.is_none() || is_checked_out_submodule(entry, &checkout.join(path))
        {
            accounted_for.insert(path);
        }
    }

    let mut walk = WalkDir::new(checkout).min_depth(1).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next().transpose()? {
        let path = entry.path().strip_prefix(checkout)?;
        let is_folder = entry.file_type().is_dir();
        if is_folder && tracked_folders.contains(path) {
            continue;
        }
        if is_folder {
            walk.skip_current_dir();
        }
        if !accounted_for.contains(path) && holds_own_file(entry.path(), &source.join(path)) {
            found.note_untracked(entry.path().strip_prefix(top)?);
        }
    }
    Ok(())
}

/// Whether `path` is or holds a file that the project lacks at `in_project`. Empty folders and
/// unchanged copies are nobody's work. What cannot be read may be.
fn holds_own_file(path: &Path, in_project: &Path) -> bool {
    let is_nobodys = |entry: walkdir::DirEntry| {
        let original = match entry.path().strip_prefix(path) {
            Ok(below) if entry.depth() > 0 => in_project.join(below),
            _ => in_project.into(),
        };
        entry.file_type().is_dir()
            || (entry.file_type().is_file() && is_copy(entry.path(), &original))
    };
    !WalkDir::new(path)
        .follow_root_links(false)
        .into_iter()
        .all(|entry| entry.is_ok_and(is_nobodys))
}

fn is_copy(file: &Path, original: &Path) -> bool {
    let hash = |path| {
        Some(blake3::Hasher::new().update_reader(fs::File::open(path).ok()?).ok()?.finalize())
    };
    let size = |path| fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|it| it.len());
    size(file) == size(original) && hash(file).is_some_and(|own| Some(own) == hash(original))
}

/// The bytes of all files below `folder`. Links are not followed.
pub fn size(folder: &Path) -> u64 {
    let files = WalkDir::new(folder).into_iter().flatten().flat_map(|entry| entry.metadata());
    files.filter(fs::Metadata::is_file).map(|file| file.len()).sum()
}
