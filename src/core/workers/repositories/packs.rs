//! `packs/` in the data root: commits on their way to or from another repository.
//!
//! A pack holds objects and no refs, so its sender cannot name anything that is written here.

use std::{
    fs::{self, File},
    io::{self, Seek},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use waystation_protocol::{
    git::{Commit, GroupRefs, PackInfo},
    ids::FileHash,
};
use waystation_sqlite::disk::remove_unchanged;
use waystation_sqlite::disk::{listed, remove_if_there};

use super::{Git, commits, present, sample_of_history};
use crate::{core::workers::worktree::git::complaint, root::DataRoot};

const OUTGOING: &str = "outgoing";
const PARTIAL: &str = "partial";
/// A pack is kept this long, so that a transfer which has broken off can be resumed.
const KEPT_FOR: Duration = Duration::from_secs(60 * 60);

fn folder(root: &DataRoot) -> PathBuf {
    root.dir.join("packs")
}

pub fn files(root: &DataRoot) -> impl Iterator<Item = PathBuf> + use<> {
    listed(&folder(root))
        .filter(|path| path.extension().is_some_and(|it| it == OUTGOING || it == PARTIAL))
}

/// Returns the path for a pack, and removes those that no transfer has used for a while.
fn make_room(
    root: &DataRoot,
    name: impl std::fmt::Display,
    extension: &str,
) -> io::Result<PathBuf> {
    fs::create_dir_all(folder(root))?;
    remove_unchanged(files(root), (SystemTime::now() - KEPT_FOR).into(), false)?;
    Ok(folder(root).join(format!("{name}.{extension}")))
}

/// Whether the repository has `commit`, and every object of its history that no ref has already.
fn is_whole(git: &Git, commit: &Commit) -> anyhow::Result<bool> {
    let walk = ["rev-list", "--quiet", "--objects", commit.as_str(), "--not", "--all"];
    Ok(git.output(&walk)?.status.success())
}

/// The refs of the group that this repository may have.
fn group_refs(refs: &GroupRefs) -> [String; 2] {
    [refs.branch().to_string(), refs.task_branches()].map(|name| format!("refs/heads/{name}"))
}

pub fn lacks(git: &Git, refs: &GroupRefs, want: &Commit) -> anyhow::Result<Option<Vec<Commit>>> {
    if is_whole(git, want)? {
        return Ok(None);
    }
    let [branch, tasks] = group_refs(refs);
    let tips = ["for-each-ref", "--format=%(objectname)"];
    let mut has = commits(git, &[&tips[..], &[&branch, &refs.received()]].concat())?;
    // Until commits have been exchanged, only the project's own history can be common ground.
    if has.is_empty() {
        has = sample_of_history(git)?;
    }
    has.extend(commits(
        git,
        &[&tips[..], &["--sort=-committerdate", "--count=8", &tasks]].concat(),
    )?);
    has.sort();
    has.dedup();
    Ok(Some(has))
}

pub fn pack(
    root: &DataRoot,
    git: &Git,
    refs: &GroupRefs,
    want: &Commit,
    has: &[Commit],
) -> anyhow::Result<(PackInfo, File)> {
    let [branch, tasks] = group_refs(refs);
    let reaching =
        git.run(&["for-each-ref", "--count=1", "--contains", want.as_str(), &branch, &tasks]);
    // The answer is the same for a commit that is not here, so it shows nothing of other branches.
    ensure!(reaching.is_ok_and(|it| !it.is_empty()), "No branch of the group has commit {want}.");

    let mut revisions = format!("{want}\n");
    for commit in present(git, has)? {
        revisions += &format!("^{commit}\n");
    }
    let path = make_room(root, blake3::hash(revisions.as_bytes()), OUTGOING)?;
    if !path.try_exists()? {
        let draft = tempfile::Builder::new().suffix(".outgoing").tempfile_in(folder(root))?;
        let packing =
            ["pack-objects", "--quiet", "--revs", "--thin", "--delta-base-offset", "--stdout"];
        let done = git.fed(&revisions)?.command(&packing)?.stdout(draft.reopen()?).output()?;
        ensure!(done.status.success(), "git cannot pack the commits: {}", complaint(&done));
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
    }

    let mut file = File::open(path)?;
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(&file)?;
    file.rewind()?;
    Ok((PackInfo { hash: FileHash(hasher.finalize().into()), size: hasher.count() }, file))
}

pub fn partial(root: &DataRoot, pack: PackInfo) -> io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(make_room(root, pack.hash, PARTIAL)?)
}

pub fn unpack(
    root: &DataRoot,
    git: &Git,
    refs: &GroupRefs,
    pack: PackInfo,
    want: &Commit,
) -> anyhow::Result<()> {
    let path = make_room(root, pack.hash, PARTIAL)?;
    // `--strict` refuses what `git fsck` would, such as a tree that writes into `.git`.
    let stored =
        git.reading(File::open(&path)?).run(&["index-pack", "--strict", "--fix-thin", "--stdin"]);
    remove_if_there(&path)?;
    stored.context("The commits that have come are unsound")?;
    ensure!(is_whole(git, want)?, "The commits that have come lack a part of their history.");
    // A tag would pass for the commit that it points to, and is refused by this.
    ensure!(git.run(&["cat-file", "-t", want.as_str()])? == "commit", "{want} is no commit.");
    git.run(&["update-ref", &refs.received(), want.as_str()]).map(drop)
}
