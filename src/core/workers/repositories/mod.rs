//! Git for a dispatch group, outside its workers' worktrees: its branch, and packs of its commits.

mod branch;
pub mod packs;

use std::path::PathBuf;

use actors::machine::{GitWork, GroupRepository, PackFile, Repositories};
use futures_util::{FutureExt, future::BoxFuture};
use tokio::task::spawn_blocking;
use waystation_protocol::{
    git::{Commit, PackInfo},
    text::Cause,
};
use waystation_rules::dispatch::{BranchStart, LandingOutcome};

use super::{environment::Environment, worktree::git::Git};
use crate::root::DataRoot;

/// The git that the user has installed.
pub struct UsersGit(pub DataRoot);

impl UsersGit {
    fn at<T: Send + 'static>(
        &self,
        folder: PathBuf,
        work: impl FnOnce(&DataRoot, &Git) -> anyhow::Result<T> + Send + 'static,
    ) -> GitWork<T> {
        let root = self.0.clone();
        let working = spawn_blocking(move || {
            work(&root, &Git::new(&folder, &Environment::for_workers(&root)))
        });
        async { working.await? }.map(|done| done.map_err(|error| format!("{error:#}"))).boxed()
    }
}

fn pack_file(file: std::fs::File) -> Box<dyn PackFile> {
    Box::new(tokio::fs::File::from_std(file))
}

impl Repositories for UsersGit {
    fn branch_start(&self, checkout: PathBuf) -> GitWork<BranchStart> {
        self.at(checkout, |_, git| branch::start(git))
    }

    fn has_any(&self, folder: PathBuf, commits: Vec<Commit>) -> GitWork<bool> {
        self.at(folder, move |_, git| Ok(!present(git, &commits)?.is_empty()))
    }

    fn lacks(&self, repository: GroupRepository, want: Commit) -> GitWork<Option<Vec<Commit>>> {
        self.at(repository.folder, move |_, git| packs::lacks(git, &repository.refs, &want))
    }

    fn pack(
        &self,
        repository: GroupRepository,
        want: Commit,
        has: Vec<Commit>,
    ) -> GitWork<(PackInfo, Box<dyn PackFile>)> {
        self.at(repository.folder, move |root, git| {
            let (pack, file) = packs::pack(root, git, &repository.refs, &want, &has)?;
            Ok((pack, pack_file(file)))
        })
    }

    fn partial(&self, pack: PackInfo) -> GitWork<Box<dyn PackFile>> {
        self.at(self.0.dir.clone(), move |root, _| Ok(pack_file(packs::partial(root, pack)?)))
    }

    fn unpack(&self, repository: GroupRepository, pack: PackInfo, want: Commit) -> GitWork<()> {
        self.at(repository.folder, move |root, git| {
            packs::unpack(root, git, &repository.refs, pack, &want)
        })
    }

    fn ensure_branch(&self, repository: GroupRepository, head: Commit) -> GitWork<Commit> {
        self.at(repository.folder, move |_, git| branch::ensure(git, &repository.refs, head))
    }

    fn move_branch(
        &self,
        repository: GroupRepository,
        start: Commit,
        from: Commit,
        to: Commit,
    ) -> BoxFuture<'static, LandingOutcome> {
        let moving = self.at(repository.folder, move |_, git| {
            branch::advance(git, &repository.refs, &start, &from, &to)
        });
        let held = |cause: String| LandingOutcome::Held(Cause::fitted(&cause));
        moving.map(move |moved| moved.unwrap_or_else(held)).boxed()
    }
}

/// The commits that git prints, one to a line.
fn commits(git: &Git, arguments: &[&str]) -> anyhow::Result<Vec<Commit>> {
    Ok(git.run(arguments)?.lines().map(str::parse).collect::<Result<_, _>>()?)
}

/// Those of `wanted` that the repository has.
fn present(git: &Git, wanted: &[Commit]) -> anyhow::Result<Vec<Commit>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let mut list = vec!["rev-list", "--ignore-missing", "--no-walk"];
    list.extend(wanted.iter().map(Commit::as_str));
    commits(git, &list)
}

/// HEAD and some commits before it, at doubling distances. A clone that is behind or ahead has one
/// that is not much older than the last commit that the two share.
fn sample_of_history(git: &Git) -> anyhow::Result<Vec<Commit>> {
    let line = commits(git, &["rev-list", "--first-parent", "--max-count=65536", "HEAD", "--"])?;
    let last = line.len();
    let is_sampled = |(number, _): &(usize, Commit)| number.is_power_of_two() || *number == last;
    Ok((1..).zip(line).filter(is_sampled).map(|(_, commit)| commit).collect())
}
