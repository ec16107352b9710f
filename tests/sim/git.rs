//! A simulated machine's repository. A commit is a set of pieces of work, and its history.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Cursor, SeekFrom},
    path::PathBuf,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard},
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncSeek, AsyncWrite, ReadBuf},
    time::sleep,
};
use waystation_protocol::{
    git::{Commit, PackInfo},
    ids::{FileHash, digest},
    text::{Cause, Name},
    to_json,
};
use waystation_rules::dispatch::{BranchStart, LandingOutcome};

use crate::machine::{GitWork, GroupRepository, PackFile, Repositories};

/// Git takes this long before a change and again after it, so that a crash can fall in between.
pub const DELAY: Duration = Duration::from_millis(150);

/// What is wrong with every machine's git in a run, to show that a checker notices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    /// A check passes without having run.
    SkipsChecks,
    /// Every third move of the branch is reported as refused, although it was made.
    DeniesMoves,
    /// A merge leaves the group's newest commit out, and the branch moves there all the same.
    DropsCommits,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Piece {
    pub task: String,
    /// Tells it from the task's other pieces.
    pub number: u64,
    /// It fails the check.
    pub is_broken: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub pieces: BTreeSet<Piece>,
    pub ancestors: BTreeSet<Commit>,
}

#[derive(Default)]
pub struct Repository {
    pub flaw: Option<Flaw>,
    pub commits: BTreeMap<Commit, Snapshot>,
    /// Every commit that the group's branch has been at, oldest first.
    pub branch: Vec<Commit>,
    pub task_branches: BTreeMap<Name, Commit>,
    /// The commits on which a check has really run, and passed.
    pub passed: BTreeSet<Commit>,
    partials: BTreeMap<FileHash, SharedFile>,
}

impl Repository {
    /// Adding the same again gives the same commit, on any machine.
    pub fn add(&mut self, parents: &[&Commit], pieces: BTreeSet<Piece>) -> Commit {
        let ancestors = parents.iter().flat_map(|parent| self.history(parent)).collect();
        let snapshot = Snapshot { pieces, ancestors };
        let commit: Commit =
            hex::encode(digest::<20>(&[to_json(&snapshot).as_bytes()])).parse().unwrap();
        self.commits.insert(commit.clone(), snapshot);
        commit
    }

    /// `commit` and all before it. Empty if it is not here.
    pub fn history(&self, commit: &Commit) -> BTreeSet<Commit> {
        let Some(snapshot) = self.commits.get(commit) else { return BTreeSet::new() };
        snapshot.ancestors.iter().chain([commit]).cloned().collect()
    }

    pub fn pieces(&self, commit: &Commit) -> BTreeSet<Piece> {
        self.commits[commit].pieces.clone()
    }

    fn first_commit(&mut self) -> Commit {
        self.add(&[], BTreeSet::new())
    }

    fn move_branch(&mut self, from: &Commit, to: &Commit) -> LandingOutcome {
        let tip = self.branch.last().unwrap_or(from).clone();
        let is_forward = self.history(to).contains(from) || self.flaw == Some(Flaw::DropsCommits);
        if !self.branch.is_empty() && self.history(&tip).contains(to) && (to != from || tip == *to)
        {
            LandingOutcome::Landed(None)
        } else if tip != *from {
            LandingOutcome::Moved(tip)
        } else if !is_forward {
            LandingOutcome::Refused(Cause::fitted("no fast-forward"))
        } else {
            self.branch.push(to.clone());
            if self.flaw == Some(Flaw::DeniesMoves) && self.branch.len().is_multiple_of(3) {
                return LandingOutcome::Refused(Cause::fitted("the simulator says so"));
            }
            LandingOutcome::Landed(None)
        }
    }
}

/// It outlasts each core.
#[derive(Clone, Default)]
pub struct SimGit(Arc<Mutex<Repository>>);

impl SimGit {
    pub fn lock(&self) -> MutexGuard<'_, Repository> {
        self.0.lock().unwrap()
    }

    pub fn slowly<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Repository) -> T + Send + 'static,
    ) -> BoxFuture<'static, T> {
        let git = self.clone();
        Box::pin(async move {
            sleep(DELAY).await;
            let output = work(&mut git.lock());
            sleep(DELAY).await;
            output
        })
    }
}

impl Repositories for SimGit {
    fn branch_start(&self, checkout: PathBuf) -> GitWork<BranchStart> {
        self.slowly(|repository| {
            let head = repository.first_commit();
            Ok(BranchStart {
                repository: checkout,
                history: vec![head.clone()],
                head,
                has_changes: false,
            })
        })
    }

    fn has_any(&self, _: PathBuf, commits: Vec<Commit>) -> GitWork<bool> {
        std::future::ready(Ok(commits.contains(&self.lock().first_commit()))).boxed()
    }

    fn lacks(&self, _: GroupRepository, want: Commit) -> GitWork<Option<Vec<Commit>>> {
        let repository = self.lock();
        let has = repository.commits.keys().take(20).cloned().collect();
        let lacks = if repository.commits.contains_key(&want) { None } else { Some(has) };
        std::future::ready(Ok(lacks)).boxed()
    }

    fn pack(
        &self,
        _: GroupRepository,
        want: Commit,
        has: Vec<Commit>,
    ) -> GitWork<(PackInfo, Box<dyn PackFile>)> {
        self.slowly(move |repository| {
            let mut tips =
                repository.branch.last().into_iter().chain(repository.task_branches.values());
            if !tips.any(|tip| repository.history(tip).contains(&want)) {
                return Err("no branch of the group has it".into());
            }
            let known: BTreeSet<_> = has.iter().flat_map(|it| repository.history(it)).collect();
            let mut missing = repository.commits.clone();
            let wanted = repository.history(&want);
            missing.retain(|commit, _| wanted.contains(commit) && !known.contains(commit));
            let bytes = to_json(&missing).into_bytes();
            let pack = PackInfo { hash: FileHash(digest(&[&bytes])), size: bytes.len() as u64 };
            Ok((pack, Box::new(Cursor::new(bytes)) as Box<dyn PackFile>))
        })
    }

    fn partial(&self, pack: PackInfo) -> GitWork<Box<dyn PackFile>> {
        let file = self.lock().partials.entry(pack.hash).or_default().clone();
        std::future::ready(Ok(Box::new(file) as Box<dyn PackFile>)).boxed()
    }

    fn unpack(&self, _: GroupRepository, pack: PackInfo, _: Commit) -> GitWork<()> {
        self.slowly(move |repository| {
            let file = repository.partials.remove(&pack.hash).ok_or("no such pack")?;
            let commits: BTreeMap<Commit, Snapshot> =
                serde_json::from_slice(file.lock().get_ref()).map_err(|error| error.to_string())?;
            repository.commits.extend(commits);
            Ok(())
        })
    }

    fn ensure_branch(&self, _: GroupRepository, head: Commit) -> GitWork<Commit> {
        self.slowly(move |repository| match repository.branch.last() {
            Some(tip) => Ok(tip.clone()),
            None => {
                repository.branch.push(head.clone());
                Ok(head)
            }
        })
    }

    fn move_branch(
        &self,
        _: GroupRepository,
        _: Commit,
        from: Commit,
        to: Commit,
    ) -> BoxFuture<'static, LandingOutcome> {
        self.slowly(move |repository| repository.move_branch(&from, &to))
    }
}

/// A file in memory that outlasts the handle through which it is written.
#[derive(Clone, Default)]
struct SharedFile(Arc<Mutex<Cursor<Vec<u8>>>>);

impl SharedFile {
    fn lock(&self) -> MutexGuard<'_, Cursor<Vec<u8>>> {
        self.0.lock().unwrap()
    }
}

impl AsyncRead for SharedFile {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context, to: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.lock()).poll_read(cx, to)
    }
}

impl AsyncWrite for SharedFile {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.lock()).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl AsyncSeek for SharedFile {
    fn start_seek(self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()> {
        Pin::new(&mut *self.lock()).start_seek(position)
    }

    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<u64>> {
        Pin::new(&mut *self.lock()).poll_complete(cx)
    }
}
