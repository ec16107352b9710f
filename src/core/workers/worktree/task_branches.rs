//! Puts a worktree on the branch of a checked task, and loses nothing that was there before.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::ensure;
use waystation_protocol::{
    git::{Commit, GroupRefs},
    ids::JobId,
    landing::{Files, Job},
    text::Name,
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
    /// Makes the branch and checks it out. It starts at the `earlier` one, or else at the group's
    /// newest commit.
    pub fn switch(&self, earlier: Option<Name>) -> anyhow::Result<()> {
        self.recover_from_check()?;
        let status = self.git.status()?;
        // The job was cut off after its checkout.
        if status.branch.as_ref() == Some(&self.name) {
            return self.make_clean();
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

        let start = earlier.and_then(|earlier| self.git.tip_of(earlier.as_str()));
        let start = start.as_deref().unwrap_or(self.base.as_str());
        let checkout = [
            "checkout",
            "--quiet",
            "--force",
            "--no-recurse-submodules",
            "--no-track",
            "-B",
            &self.name,
            start,
            "--",
        ];
        // A `post-checkout` hook that fails makes the command fail, though the checkout is whole.
        if let Err(error) = self.git.run(&checkout)
            && self.git.current_branch()?.as_ref() != Some(&self.name)
        {
            return Err(error);
        }

        // Only other ignore rules or submodules can leave the new checkout unclean.
        let rules = [
            "diff-tree",
            "-r",
            "--quiet",
            status.head.as_str(),
            "HEAD",
            "--",
            ":(glob)**/.gitignore",
        ];
        if status.is_clean() && !self.has_submodules() && self.git.succeeds(&rules) {
            return Ok(());
        }
        self.make_clean()
    }

    /// Leaves nothing that the worker's `git add -A` could commit by mistake.
    fn make_clean(&self) -> anyhow::Result<()> {
        if self.has_submodules() {
            // A submodule's stash is this worktree's own.
            let stash = "git stash push --quiet --include-untracked";
            self.git.succeeds(&["submodule", "--quiet", "foreach", "--recursive", stash]);
            self.update_submodules();
        }
        let status = self.git.status()?;
        ensure!(
            status.changed.is_empty(),
            "These are not as the task's branch has them. A submodule's commit may be out of reach: {}",
            Files::new(&status.changed)
        );

        // The branch before ignored these. They may be secrets, so they go into no commit.
        let mut aside = self.git.folder().as_os_str().to_owned();
        aside.push(".set-aside");
        for path in self.git.paths(&["ls-files", "-z", "--others", "--exclude-standard"])? {
            let to = Path::new(&aside).join(self.job.to_string()).join(path.trim_end_matches('/'));
            fs::create_dir_all(to.parent().unwrap_or(&to))?;
            fs::rename(self.git.folder().join(&path), to)?;
        }
        Ok(())
    }

    fn has_submodules(&self) -> bool {
        self.git.folder().join(".gitmodules").exists()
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
        if self.has_submodules() {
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
