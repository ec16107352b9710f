//! A worker's git worktree: `REPO.ws/NAME` beside the repository, on the branch `ws/NAME`.
//!
//! A worktree is removed unasked only if it holds nothing that the project lacks.

pub mod checking;
mod diffs;
pub(super) mod git;
mod included;
mod inspect;
pub mod kept;
mod open;
pub mod record;
mod submodules;
pub mod task_branches;

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use actors::machine::WorktreeReport;
use anyhow::Context;
use git::Git;
pub use open::{Opened, open};
use record::{Owner, Record, State};
use waystation_protocol::{
    ids::SessionId,
    landing::Files,
    text::Line,
    worktree::{KeptWorktree, Leftovers},
};

use super::environment::Environment;
use crate::root::DataRoot;

/// How long the git or the worker of a killed core may take to end and let go of its worktree.
const LOCK_WAIT: Duration = Duration::from_secs(60);
const LOCK_PAUSE: Duration = Duration::from_millis(50);

/// Lets one thread at a time change branches or the list of worktrees. Git fails if two do so at once.
pub(super) fn wait_for_lock() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A worktree whose lock this process holds.
pub struct Worktree {
    root: DataRoot,
    record: Record,
    /// Git in the project's own checkout.
    project: Git,
    lock: Arc<File>,
}

impl Worktree {
    /// Takes the worktree's lock. Returns None if another process or thread has it.
    fn try_lock(root: &DataRoot, git: &Git, record: &Record) -> io::Result<Option<Self>> {
        let Some(lock) = record.try_lock(root)? else { return Ok(None) };
        let project = git.at(&record.repository).holding(&lock);
        Ok(Some(Self { root: root.clone(), record: record.clone(), project, lock }))
    }

    /// Catches up with what the lock's last holder did. False if that has removed the worktree.
    fn reread(&mut self) -> bool {
        let Some(record) = self.record.reread(&self.root) else { return false };
        self.record = record;
        true
    }

    /// The lock lasts for as long as any process has this file open.
    pub fn lock(&self) -> &File {
        &self.lock
    }

    /// No worker has started in it yet.
    pub fn is_new(&self) -> bool {
        self.record.state == State::Incomplete
    }

    pub fn warning_about_setup(&self) -> Option<String> {
        let status = self.git().status().ok().filter(|status| !status.is_clean())?;
        Some(format!(
            "The launcher's setup has written files that git does not ignore, so no checked task will have them: {}.",
            Files::new(&status.paths())
        ))
    }

    /// This is on the disk before the worker starts, so no crash can leave its files `Incomplete`.
    pub fn begin_use(&mut self, owner: Owner) -> anyhow::Result<()> {
        Ok(self.record.save(&self.root, State::InUse(owner))?)
    }

    /// Git in the project's own checkout.
    pub fn project(&self) -> Git {
        self.project.clone()
    }

    fn git(&self) -> Git {
        self.project.at(&self.record.folder)
    }

    /// Removes the worktree or keeps it, now that no worker runs in it.
    pub fn close(mut self) {
        if let Err(error) = self.settle() {
            tracing::warn!("{} cannot be cleared up: {error:#}", self.record.folder.display());
        }
    }

    /// Removes the worktree if it holds no work, and otherwise keeps it. Returns what it holds, or None
    /// if it has been removed.
    fn settle(&mut self) -> anyhow::Result<Option<Leftovers>> {
        if self.record.state == State::Incomplete || !self.record.folder.try_exists()? {
            self.remove()?;
            return Ok(None);
        }
        let leftovers = inspect::leftovers(&self.project, &self.record);
        if leftovers.is_empty() {
            self.remove()?;
            return Ok(None);
        }

        // If this fails, the worktree still holds the commits.
        if let Err(error) = self.name_detached_commits(&leftovers) {
            tracing::warn!("{} gets no branch: {error:#}", self.record.folder.display());
        }

        // The report goes first: a crash between the two repeats it, and the other order loses it.
        if let State::InUse(owner) = &self.record.state {
            let worktree = KeptWorktree {
                worker: self.record.worker.clone(),
                folder: Line::fitted(&self.record.folder.to_string_lossy()),
                branch: self.branch_with_head().as_deref().map(Line::fitted),
                leftovers: leftovers.clone(),
            };
            let report =
                WorktreeReport { group: owner.group, session: owner.session.clone(), worktree };
            record::save_report(&self.root, &report)?;
        }
        self.record.save(&self.root, State::Kept)?;
        Ok(Some(leftovers))
    }

    /// The branch that is checked out, or else one that has the unmerged commits of the detached HEAD.
    fn branch_with_head(&self) -> Option<String> {
        if !self.record.folder.join(".git").is_file() {
            return None;
        }
        let git = self.git();
        if let Some(branch) = git.current_branch().ok()? {
            return Some(branch);
        }
        // Any branch may have a commit that is merged, and none of those is this worktree's.
        let head = git.run(&["rev-parse", "HEAD"]).ok()?;
        if !self.record.is_unmerged(&self.project, &head) {
            return None;
        }
        git.branch_with("HEAD").ok()?
    }

    /// Gives each commit that only this worktree leads to the branch `ws/NAME.COMMIT`.
    fn name_detached_commits(&self, leftovers: &Leftovers) -> anyhow::Result<()> {
        let mut commits: Vec<_> = leftovers.stray_commits.iter().map(Line::as_str).collect();
        if leftovers.has_commits {
            commits.insert(0, "HEAD");
        }
        let git = self.git();
        for commit in commits {
            if git.branch_with(commit)?.is_none() {
                let short = git.run(&["rev-parse", "--short", commit])?;
                let _turn = wait_for_lock();
                git.run(&["branch", &format!("{}.{short}", self.record.branch()), commit])?;
            }
        }
        Ok(())
    }

    /// Deletes the folder whatever it holds, and the branch if that is merged.
    fn remove(&mut self) -> anyhow::Result<()> {
        // What a crash leaves of the folder must not be taken for a worker's changes.
        self.record.save(&self.root, State::Incomplete)?;
        let folder = &self.record.folder;
        if folder.try_exists()? {
            fs::remove_dir_all(folder)
                .with_context(|| format!("cannot remove {}", folder.display()))?;
        }
        {
            let _turn = wait_for_lock();
            // The second `--force` is for the lock that a killed `git worktree add` leaves. The
            // command fails if git never got as far as to list the worktree, which is as good.
            let remove = ["worktree", "remove", "--force", "--force"].map(OsStr::new);
            let _ = self.project.run(&[&remove[..], &[folder.as_os_str()]].concat());
            if let Some(parent) = folder.parent() {
                // Only an empty folder goes.
                let _ = fs::remove_dir(parent);
            }
        }
        self.delete_branch_if_merged();
        Ok(self.record.forget(&self.root)?)
    }

    /// Git refuses if the branch is checked out anywhere.
    fn delete_branch_if_merged(&self) {
        let branch = self.record.branch();
        let _turn = wait_for_lock();
        if let Some(tip) = self.project.tip_of(&branch)
            && !self.record.is_unmerged(&self.project, &tip)
        {
            self.project.succeeds(&["branch", "--delete", "--force", &branch]);
        }
    }
}

/// Clears up the worktrees that an earlier core was making, using or removing when it ended.
/// Those of the `wanted` workers stay as they are.
pub fn recover(root: &DataRoot, wanted: &BTreeSet<SessionId>) {
    let mut pending = record::records(root);
    pending.retain(|record| match &record.state {
        State::Incomplete => true,
        State::InUse(owner) => !wanted.contains(&owner.session),
        State::Kept => false,
    });
    let git = Git::new(&root.dir, &Environment::for_workers(root));
    let deadline = Instant::now() + LOCK_WAIT;
    while !pending.is_empty() && Instant::now() < deadline {
        pending.retain(|record| match Worktree::try_lock(root, &git, record) {
            Ok(Some(mut worktree)) => {
                if worktree.reread() && worktree.record.state == record.state {
                    worktree.close();
                }
                false
            }
            // If the record has changed, a spawn in this core has dealt with the worktree.
            Ok(None) => record.reread(root).is_some_and(|now| now.state == record.state),
            Err(error) => {
                tracing::warn!("{} cannot be locked: {error}", record.folder.display());
                false
            }
        });
        thread::sleep(LOCK_PAUSE);
    }
}
