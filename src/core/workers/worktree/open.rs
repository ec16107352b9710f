//! Finds or makes the worktree that a new worker starts in.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    thread,
    time::Instant,
};

use anyhow::{Context, ensure};
use waystation_protocol::{text::clip, worker_name::WorkerName, worktree::Leftovers};

use super::{
    LOCK_PAUSE, LOCK_WAIT, Worktree,
    git::{Git, complaint},
    included,
    record::{self, Owner, Record, State},
    submodules, wait_for_lock,
};
use crate::{core::workers::environment::Environment, root::DataRoot};

/// How much of a failing hook's output the master gets.
const HOOK_OUTPUT_CHARS: usize = 500;

pub struct Opened {
    pub worktree: Worktree,
    /// The place in it that the launcher's `cwd` has in the repository.
    pub cwd: PathBuf,
    pub branch: String,
    /// It has the unfinished work of an earlier worker of that name.
    pub is_resumed: bool,
    pub warnings: Vec<String>,
}

/// Opens the worktree that `owner` had under an earlier core, or else one for a new worker. That has
/// the unfinished work of an earlier worker of that name, if there is any, and otherwise starts from
/// the project's HEAD.
pub fn open(
    root: &DataRoot,
    environment: &Environment,
    project: &Path,
    name: &WorkerName,
    owner: &Owner,
) -> anyhow::Result<Opened> {
    let git = Git::new(project, environment);
    git.run(&["rev-parse", "--verify", "HEAD"]).with_context(|| {
        format!("A worktree needs a git repository with a commit, at {}", project.display())
    })?;
    let repository = git.run(&["rev-parse", "--show-toplevel"])?;
    let prefix = git.run(&["rev-parse", "--show-prefix"])?;
    let first = Record {
        folder: Path::new(&format!("{repository}.ws/{name}")).components().collect(),
        repository: repository.into(),
        git_dir: project.join(git.run(&["rev-parse", "--git-common-dir"])?),
        worker: name.clone(),
        base: None,
        state: State::Kept,
    };

    let mut warnings = Vec::new();
    if let Some(worktree) = find_own(root, &git, owner)? {
        let cwd = worktree.record.folder.join(prefix).components().collect();
        let branch = worktree.record.branch();
        return Ok(Opened { worktree, cwd, branch, is_resumed: false, warnings });
    }
    let (worktree, is_resumed) = match settle_earlier(root, &git, &first, &mut warnings)? {
        Some(unfinished) => (unfinished, true),
        None => {
            let mut worktree = lock(root, &git, &with_free_folder(root, first))?;
            let is_resumed = worktree.create(&mut warnings)?;
            (worktree, is_resumed)
        }
    };

    let branch = worktree.record.branch();
    if is_resumed {
        let missing = format!("refs/heads/{branch}..HEAD");
        let behind = git.run(&["rev-list", "--count", &missing])?;
        let warning = format!(
            "It goes on with an earlier worker's unfinished work on {branch}, which lacks \
             {behind} of the project's commits. To start from HEAD, spawn it under another name."
        );
        warnings.insert(0, warning);
    }

    let cwd: PathBuf = worktree.record.folder.join(prefix).components().collect();
    fs::create_dir_all(&cwd)?;
    Ok(Opened { worktree, cwd, branch, is_resumed, warnings })
}

fn find_own(root: &DataRoot, git: &Git, owner: &Owner) -> anyhow::Result<Option<Worktree>> {
    let in_use = State::InUse(owner.clone());
    let Some(record) = record::records(root).into_iter().find(|record| record.state == in_use)
    else {
        return Ok(None);
    };
    let mut worktree = lock(root, git, &record)?;
    let is_there = worktree.reread() && worktree.record.state == in_use && record.folder.is_dir();
    Ok(if is_there { Some(worktree) } else { None })
}

fn lock(root: &DataRoot, git: &Git, record: &Record) -> anyhow::Result<Worktree> {
    let deadline = Instant::now() + LOCK_WAIT;
    loop {
        if let Some(worktree) = Worktree::try_lock(root, git, record)? {
            return Ok(worktree);
        }
        let folder = record.folder.display();
        ensure!(Instant::now() < deadline, "{folder} is still in use. Choose another name.");
        thread::sleep(LOCK_PAUSE);
    }
}

/// Clears up after the earlier workers of this name. Returns the worktree that one left unfinished.
fn settle_earlier(
    root: &DataRoot,
    git: &Git,
    first: &Record,
    warnings: &mut Vec<String>,
) -> anyhow::Result<Option<Worktree>> {
    let mut earlier = record::records(root);
    earlier.retain(|it| it.repository == first.repository && it.worker == first.worker);
    let is_unrecorded = first.reread(root).is_none() && is_listed_on_its_branch(git, first)?;
    if is_unrecorded {
        earlier.push(first.clone());
    }

    let mut unfinished = None;
    for record in earlier {
        let mut worktree = lock(root, git, &record)?;
        if !worktree.reread() && !is_unrecorded {
            continue;
        }
        let Some(leftovers) = worktree.settle()? else { continue };
        if worktree.can_resume(&leftovers)? {
            unfinished = Some(worktree);
        } else {
            let folder = record.folder.display();
            warnings.push(format!("An earlier worktree stays at {folder}, with {leftovers}."));
        }
    }
    Ok(unfinished)
}

/// A worktree from release 0.2 has no record, nor has one whose data root was deleted.
fn is_listed_on_its_branch(git: &Git, record: &Record) -> anyhow::Result<bool> {
    let branch = format!("branch refs/heads/{}", record.branch());
    let listing = git.run(&["worktree", "list", "--porcelain"])?;
    Ok(listing.split("\n\n").any(|entry| {
        let path = entry.lines().next().and_then(|line| line.strip_prefix("worktree "));
        path.is_some_and(|path| Path::new(path) == record.folder)
            && entry.lines().any(|line| line == branch)
    }))
}

/// A kept worktree is neither moved nor reused, because evidence may name the files in it. So the
/// next one is `NAME.2`, which no worker's own name can be.
fn with_free_folder(root: &DataRoot, mut record: Record) -> Record {
    let mut number = 1;
    while record.folder.symlink_metadata().is_ok() || record.reread(root).is_some() {
        number += 1;
        record.folder.set_extension(number.to_string());
    }
    record
}

impl Worktree {
    /// Whether a new worker can go on in this worktree. If the worktree has the worker's branch but its
    /// work is finished, this detaches it, so that the branch is free for a new one.
    fn can_resume(&self, leftovers: &Leftovers) -> anyhow::Result<bool> {
        if self.branch_with_head() != Some(self.record.branch())
            || self.git().current_branch()?.is_none()
        {
            return Ok(false);
        }
        // Git writes the index last, so a checkout that was cut short has none.
        if leftovers.is_unfinished() && self.git().has_own_file("index")? {
            return Ok(true);
        }
        self.git().run(&["update-ref", "--no-deref", "HEAD", "HEAD"])?;
        self.delete_branch_if_merged();
        Ok(false)
    }

    /// Makes the worktree. Returns whether its branch was there already, with unmerged commits.
    fn create(&mut self, warnings: &mut Vec<String>) -> anyhow::Result<bool> {
        // An `Incomplete` folder is deleted unasked, so it must be one that was made here.
        let folder = self.record.folder.display();
        ensure!(self.record.folder.symlink_metadata().is_err(), "{folder} is in the way.");
        self.delete_branch_if_merged();
        let is_resumed = self.project.tip_of(&self.record.branch()).is_some();
        if !is_resumed {
            self.record.base = Some(self.project.run(&["rev-parse", "HEAD"])?);
        }
        self.record.save(&self.root, State::Incomplete)?;
        let made = self
            .check_out(warnings)
            .and_then(|()| submodules::check_out(&self.git(), &self.project, warnings))
            .and_then(|()| included::copy(&self.project, &self.git(), warnings));
        if let Err(error) = made {
            // If this fails too, the record stays, and the next core tries again.
            let _ = self.remove();
            return Err(error);
        }
        Ok(is_resumed)
    }

    fn check_out(&self, warnings: &mut Vec<String>) -> anyhow::Result<()> {
        let branch = self.record.branch();
        let folder = self.record.folder.as_os_str();
        let mut add = ["worktree", "add", "--quiet"].map(OsStr::new).to_vec();
        match &self.record.base {
            Some(base) => add.extend(["-b".as_ref(), branch.as_ref(), folder, base.as_ref()]),
            None => add.extend([folder, branch.as_ref()]),
        }
        let done = {
            let _turn = wait_for_lock();
            self.project.output(&add)?
        };
        if done.status.success() {
            return Ok(());
        }

        // Git keeps a new worktree locked until all its files are there, and runs the hook after that.
        let is_whole = self.record.folder.join(".git").is_file()
            && self.git().has_own_file("index")?
            && !self.git().has_own_file("locked")?;
        ensure!(is_whole, "git cannot make the worktree: {}", complaint(&done));
        let said = clip(&complaint(&done), HOOK_OUTPUT_CHARS);
        warnings.push(format!("The repository's post-checkout hook failed: {said:?}"));
        Ok(())
    }
}
