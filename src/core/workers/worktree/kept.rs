//! The worktrees as a person lists and prunes them. No core need be running.

use std::path::PathBuf;

use anyhow::{Context, bail};
use serde::Serialize;
use waystation_protocol::{worker_name::WorkerName, worktree::Leftovers};

use super::{
    Worktree,
    git::Git,
    inspect,
    record::{self, Record, State},
};
use crate::{core::workers::environment::Environment, root::DataRoot};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub path: PathBuf,
    pub repository: PathBuf,
    pub worker: WorkerName,
    pub branch: Option<String>,
    pub bytes: u64,
    pub in_use: bool,
    /// None while it is in use.
    pub holds: Option<Leftovers>,
    #[serde(skip)]
    record: Record,
}

/// Lists the worktrees without changing any.
pub fn list(root: &DataRoot) -> anyhow::Result<Vec<Listed>> {
    let git = Git::new(&root.dir, &Environment::for_workers(root));
    let mut listed = Vec::new();
    for record in record::records(root) {
        let (branch, holds) = match Worktree::try_lock(root, &git, &record)? {
            Some(worktree) => (worktree.branch_with_head(), Some(worktree.leftovers())),
            None => (Some(record.branch()), None),
        };
        listed.push(Listed {
            path: record.folder.clone(),
            repository: record.repository.clone(),
            worker: record.worker.clone(),
            branch,
            bytes: inspect::size(&record.folder),
            in_use: holds.is_none(),
            holds,
            record,
        });
    }
    Ok(listed)
}

/// Deletes the folder with all that is in it. Unmerged commits stay, on a branch.
pub fn prune(root: &DataRoot, listed: &Listed) -> anyhow::Result<()> {
    let git = Git::new(&root.dir, &Environment::for_workers(root));
    let mut worktree =
        Worktree::try_lock(root, &git, &listed.record)?.context("a worker is using it")?;
    if !worktree.reread() {
        return Ok(());
    }
    let leftovers = worktree.leftovers();
    // A person may take long to answer, and has agreed only to the loss of what was shown.
    if Some(&leftovers) != listed.holds.as_ref() {
        bail!("it has changed since it was listed");
    }
    let is_locked = worktree.record.state != State::Incomplete
        && listed.path.join(".git").is_file()
        && worktree.git().has_own_file("locked").unwrap_or(false);
    if is_locked {
        bail!("it is locked; run `git worktree unlock` first");
    }
    worktree.name_detached_commits(&leftovers)?;
    worktree.remove()
}

impl Worktree {
    fn leftovers(&self) -> Leftovers {
        if self.record.state == State::Incomplete || !self.record.folder.exists() {
            return Leftovers::default();
        }
        inspect::leftovers(&self.project, &self.record)
    }
}
