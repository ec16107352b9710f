//! A worker's git worktree: `REPO.ws/NAME` beside the repository, on the branch `ws/NAME`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
};

use actors::protocol::team::WorkerName;
use anyhow::{Context, ensure};

use crate::process::{keep_apart, kept_variables};

/// Git fails where another git holds a lock.
static TURN: Mutex<()> = Mutex::new(());

pub struct Worktree {
    repository: PathBuf,
    top: String,
    /// The place in it that the launcher's `cwd` has in the repository.
    pub cwd: PathBuf,
    pub branch: String,
    /// It has the unmerged work of an earlier worker of that name.
    pub is_resumed: bool,
}

fn git(folder: impl AsRef<Path>, arguments: &[&str]) -> anyhow::Result<String> {
    let mut git = Command::new("git");
    git.args(arguments).current_dir(folder).env_clear().envs(kept_variables()).stdin(Stdio::null());
    keep_apart(&mut git);
    let done = git.output().context("git cannot be run")?;
    ensure!(
        done.status.success(),
        "git {}: {}",
        arguments[0],
        String::from_utf8_lossy(&done.stderr).trim()
    );
    Ok(String::from_utf8(done.stdout)?.trim_end_matches(['\r', '\n']).into())
}

impl Worktree {
    pub fn open(project: &Path, name: &WorkerName) -> anyhow::Result<Self> {
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let needs =
            || format!("A worktree needs a git repository with a commit, at {}", project.display());
        git(project, &["rev-parse", "--verify", "HEAD"]).with_context(needs)?;
        let repository = git(project, &["rev-parse", "--show-toplevel"])?;
        let (top, branch) = (format!("{repository}.ws/{name}"), format!("ws/{name}"));
        let cwd = Path::new(&top)
            .join(git(project, &["rev-parse", "--show-prefix"])?)
            .components()
            .collect();
        let mut it = Self { repository: repository.into(), top, cwd, branch, is_resumed: false };
        it.clear();
        it.is_resumed = it.has_branch();
        if !Path::new(&it.top).exists() {
            let from: &[&str] = if it.is_resumed {
                &[&it.top, &it.branch]
            } else {
                &["-b", &it.branch, &it.top, "HEAD"]
            };
            git(&it.repository, &[&["worktree", "add", "--quiet"], from].concat())?;
        }
        let is_ours =
            git(&it.top, &["branch", "--show-current"]).is_ok_and(|branch| branch == it.branch);
        ensure!(
            is_ours,
            "{} is in the way, and is not on the branch {}. Choose another name.",
            it.top,
            it.branch
        );
        fs::create_dir_all(&it.cwd)?;
        Ok(it)
    }

    pub fn remove_if_merged(&self) {
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        self.clear();
    }

    fn has_branch(&self) -> bool {
        git(&self.repository, &["rev-parse", "--verify", &format!("refs/heads/{}", self.branch)])
            .is_ok()
    }

    /// Removes the worktree and its branch, if the repository's own branch has all that is in them. A detached
    /// HEAD keeps nothing.
    fn clear(&self) {
        let run = |arguments: &[&str]| git(&self.repository, arguments).is_ok();
        let is_merged = |commit: &str| {
            run(&["symbolic-ref", "HEAD"]) && run(&["merge-base", "--is-ancestor", commit, "HEAD"])
        };
        let is_spent = || {
            git(&self.top, &["rev-parse", "HEAD"]).is_ok_and(|head| is_merged(&head))
                && git(&self.top, &["status", "--porcelain", "--untracked-files=normal"])
                    .is_ok_and(|changes| changes.is_empty())
        };
        let (top, is_branch_merged) =
            (Path::new(&self.top), is_merged(&format!("refs/heads/{}", self.branch)));
        // Git also has to forget one that was deleted by hand.
        if !top.exists() || (is_branch_merged && is_spent()) {
            run(&["worktree", "remove", &self.top]);
        }
        if is_branch_merged && !top.exists() {
            run(&["branch", "--delete", &self.branch]);
            top.parent().map(fs::remove_dir);
        }
    }
}
