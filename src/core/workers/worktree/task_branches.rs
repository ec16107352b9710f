//! Puts a worktree on the branch of a checked task, and loses nothing that was there before.

use std::path::{Path, PathBuf};

use waystation_protocol::{
    git::{Commit, GroupRefs},
    landing::{Job, JobId},
};

use super::{
    Worktree,
    git::{Git, Status},
    wait_for_lock,
};

/// One job's view of a worktree.
pub struct TaskBranch {
    /// Git at the top of the worktree.
    pub(super) git: Git,
    pub(super) refs: GroupRefs,
    pub(super) name: String,
    pub(super) job: JobId,
    /// The group's newest commit.
    pub(super) base: Commit,
    /// The worker's folder, within the worktree.
    pub(super) prefix: PathBuf,
    /// The branch that the worktree was made on.
    workers_branch: String,
}

impl Worktree {
    pub fn task_branch(&self, refs: &GroupRefs, job: &Job, cwd: &Path) -> TaskBranch {
        TaskBranch {
            git: self.git(),
            refs: refs.clone(),
            name: refs.task_branch(&job.task_id, job.attempt).to_string(),
            job: job.id,
            base: job.base.clone(),
            prefix: cwd.strip_prefix(&self.record.folder).unwrap_or(Path::new("")).into(),
            workers_branch: self.record.branch(),
        }
    }
}

impl TaskBranch {
    /// Checks the branch out. If there is none yet, it starts at the group's newest commit.
    pub fn switch(&self) -> anyhow::Result<()> {
        self.recover_from_check()?;
        let status = self.git.status()?;
        if status.branch.as_ref() == Some(&self.name) {
            return Ok(());
        }
        self.keep_leftovers(&status)?;
        // A checkout ends a merge that was left half done, but none of these.
        let own = self.git.own_folder()?;
        for (command, state) in
            [("rebase", "rebase-merge"), ("am", "rebase-apply"), ("cherry-pick", "sequencer")]
        {
            if own.join(state).exists() {
                self.git.run(&[command, "--quit"])?;
            }
        }

        let mut checkout = vec!["checkout", "--quiet", "--force", "--no-recurse-submodules"];
        match self.git.tip_of(&self.name) {
            Some(_) => checkout.extend([&self.name, "--"]),
            None => checkout.extend(["--no-track", "-b", &self.name, self.base.as_str(), "--"]),
        }
        // A `post-checkout` hook that fails makes the command fail, though the checkout is whole.
        if let Err(error) = self.git.run(&checkout)
            && self.git.current_branch()?.as_ref() != Some(&self.name)
        {
            return Err(error);
        }
        self.update_submodules();
        Ok(())
    }

    /// Commits what the work before has left, to that work's branch. Where the worker has left our
    /// branches, it goes to a new one, because the branch that is checked out may be the user's.
    fn keep_leftovers(&self, status: &Status) -> anyhow::Result<()> {
        let is_ours = |branch: &&String| {
            **branch == self.workers_branch || branch.starts_with(&self.refs.task_branches())
        };
        let commit = match (status.is_clean(), &status.branch) {
            (true, Some(_)) => return Ok(()),
            (true, None) => status.head.to_string(),
            (false, _) => self.git.commit_all("Keep what was left uncommitted")?,
        };
        let branch = match status.branch.as_ref().filter(is_ours) {
            Some(branch) => branch.clone(),
            None => format!("{}.{commit:.7}", self.workers_branch),
        };
        self.git.run(&["update-ref", &format!("refs/heads/{branch}"), &commit]).map(drop)
    }

    /// A submodule that cannot be updated shows as a change, so no check runs on the wrong one.
    pub(super) fn update_submodules(&self) {
        if self.git.folder().join(".gitmodules").exists() {
            self.git.succeeds(&["submodule", "--quiet", "update", "--init", "--recursive"]);
        }
    }
}

/// Deletes the branches of the group's tasks that hold nothing but what has landed. Git refuses for
/// one that is checked out.
pub fn delete_landed(project: &Git, refs: &GroupRefs) {
    let _turn = wait_for_lock();
    let tasks = format!("refs/heads/{}", refs.task_branches());
    for tip in [format!("refs/heads/{}", refs.branch()), refs.received()] {
        let list = ["for-each-ref", "--format=%(refname:lstrip=2)", "--merged", &tip, &tasks];
        for branch in project.run(&list).unwrap_or_default().lines() {
            project.succeeds(&["branch", "--delete", "--force", branch]);
        }
    }
}
