//! Runs git, and answers the questions about commits that worktrees raise.

use std::{
    ffi::OsStr,
    fs::File,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::Arc,
};

use anyhow::{Context, ensure};

use crate::{core::workers::environment::Environment, process::keep_apart};

/// How many of the project's commits are tried as the one that took in a branch's changes.
const MAX_SQUASH_CANDIDATES: &str = "--max-count=64";
/// How many of a branch's files are used to find those commits. More might not fit a command line.
const MAX_SQUASH_PATHS: usize = 64;

/// Git, in one folder.
#[derive(Clone)]
pub struct Git {
    folder: PathBuf,
    environment: Environment,
    lock: Option<Arc<File>>,
}

impl Git {
    pub fn new(folder: &Path, environment: &Environment) -> Self {
        Self { folder: folder.into(), environment: environment.clone(), lock: None }
    }

    pub fn at(&self, folder: &Path) -> Self {
        Self { folder: folder.into(), ..self.clone() }
    }

    /// Each git gets `lock` as its input. One that outlives a killed core then holds the lock, and
    /// the next core leaves the worktree alone until that git has stopped writing to it.
    pub fn holding(&self, lock: &Arc<File>) -> Self {
        Self { lock: Some(lock.clone()), ..self.clone() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn output(&self, arguments: &[impl AsRef<OsStr>]) -> anyhow::Result<Output> {
        let input = match &self.lock {
            Some(lock) => lock.try_clone()?.into(),
            None => Stdio::null(),
        };
        let mut git = Command::new("git");
        git.args(arguments).current_dir(&self.folder).stdin(input);
        git.env_clear().envs(self.environment.variables());
        git.env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0");
        keep_apart(&mut git);
        git.output().with_context(|| format!("git cannot be run in {}", self.folder.display()))
    }

    /// What git prints, if it succeeds.
    pub fn run(&self, arguments: &[impl AsRef<OsStr>]) -> anyhow::Result<String> {
        let done = self.output(arguments)?;
        ensure!(done.status.success(), "git failed: {}", complaint(&done));
        Ok(String::from_utf8_lossy(&done.stdout).trim_end_matches(['\r', '\n']).into())
    }

    pub fn succeeds(&self, arguments: &[&str]) -> bool {
        self.run(arguments).is_ok()
    }

    /// None for a detached HEAD.
    pub fn current_branch(&self) -> anyhow::Result<Option<String>> {
        let branch = self.run(&["branch", "--show-current"])?;
        Ok(if branch.is_empty() { None } else { Some(branch) })
    }

    /// None if there is no such branch.
    pub fn tip_of(&self, branch: &str) -> Option<String> {
        self.run(&["rev-parse", "--verify", &format!("refs/heads/{branch}")]).ok()
    }

    /// A branch that has `commit`.
    pub fn branch_with(&self, commit: &str) -> anyhow::Result<Option<String>> {
        let format = "--format=%(refname:lstrip=2)";
        let found = self.run(&["for-each-ref", format, "--contains", commit, "refs/heads"])?;
        Ok(found.lines().next().map(Into::into))
    }

    /// Whether this worktree's own git folder has a file of that name.
    pub fn has_own_file(&self, name: &str) -> anyhow::Result<bool> {
        Ok(self.folder.join(self.run(&["rev-parse", "--git-path", name])?).try_exists()?)
    }

    pub fn index(&self) -> anyhow::Result<Vec<IndexEntry>> {
        let listing = self.run(&["ls-files", "-z", "--stage", "-v"])?;
        let entries = listing.split_terminator('\0').map(IndexEntry::parse);
        entries.collect::<Option<_>>().context("git's list of files cannot be read")
    }

    /// Whether the current branch has `commit`, or has had all its changes through a squash or a
    /// rebase. In doubt the answer is no. It is also no for a detached HEAD, which keeps no commit safe.
    pub fn has_merged(&self, commit: &str) -> bool {
        let is_on_a_branch = self.succeeds(&["symbolic-ref", "HEAD"]);
        if !is_on_a_branch {
            return false;
        }
        self.succeeds(&["merge-base", "--is-ancestor", commit, "HEAD"])
            || self.has_squashed(commit).unwrap_or(false)
    }

    /// Looks for a commit into which a merge of `commit` would change nothing. HEAD alone would not
    /// do, because the project may have edited the same lines since. Patch ids would not either,
    /// because they ignore indentation.
    fn has_squashed(&self, commit: &str) -> anyhow::Result<bool> {
        let fork = self.run(&["merge-base", "HEAD", commit])?;
        let changed = self.run(&["diff-tree", "-r", "-z", "--name-only", &fork, commit])?;
        if changed.is_empty() {
            // These commits undo each other, so what they held is in no other place.
            return Ok(false);
        }

        let since_fork = format!("{fork}..HEAD");
        let mut search =
            vec!["--literal-pathspecs", "rev-list", MAX_SQUASH_CANDIDATES, &since_fork, "--"];
        search.extend(changed.split_terminator('\0').take(MAX_SQUASH_PATHS));
        let touching = self.run(&search)?;

        for candidate in ["HEAD"].into_iter().chain(touching.lines()) {
            let tree = self.run(&["rev-parse", &format!("{candidate}^{{tree}}")])?;
            let merged = self.run(&["merge-tree", "--write-tree", candidate, commit]);
            if merged.is_ok_and(|merged| merged == tree) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// What a git that failed has said.
pub fn complaint(done: &Output) -> String {
    match String::from_utf8_lossy(&done.stderr).trim() {
        "" => done.status.to_string(),
        said => said.into(),
    }
}

/// A path that git tracks.
pub struct IndexEntry {
    pub path: String,
    /// For a submodule: the commit that it should be at.
    pub submodule_commit: Option<String>,
    /// It is marked `assume-unchanged` or `skip-worktree`, so `git status` hides changes to it.
    pub is_unwatched: bool,
}

impl IndexEntry {
    /// Reads `TAG MODE OBJECT STAGE\tPATH`.
    fn parse(line: &str) -> Option<Self> {
        const SUBMODULE_MODE: &str = "160000";

        let (details, path) = line.split_once('\t')?;
        let [tag, mode, object, _stage] = details.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            path: path.into(),
            submodule_commit: if mode == SUBMODULE_MODE { Some(object.into()) } else { None },
            is_unwatched: tag == "S" || tag.chars().all(char::is_lowercase),
        })
    }
}
