//! Runs git, and answers the questions about commits that worktrees raise.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use waystation_protocol::git::Commit;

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
    /// A lock, or what git is to read.
    input: Option<Arc<File>>,
}

impl Git {
    pub fn new(folder: &Path, environment: &Environment) -> Self {
        Self { folder: folder.into(), environment: environment.clone(), input: None }
    }

    pub fn at(&self, folder: &Path) -> Self {
        Self { folder: folder.into(), ..self.clone() }
    }

    /// Each git gets `lock` as its input. One that outlives a killed core then holds the lock, and
    /// the next core leaves the worktree alone until that git has stopped writing to it.
    pub fn holding(&self, lock: &Arc<File>) -> Self {
        Self { input: Some(lock.clone()), ..self.clone() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The next git reads `file` as its input.
    pub fn reading(&self, file: File) -> Self {
        Self { input: Some(Arc::new(file)), ..self.clone() }
    }

    /// The next git reads `text` as its input.
    pub fn fed(&self, text: &str) -> anyhow::Result<Self> {
        let mut file = tempfile::tempfile()?;
        file.write_all(text.as_bytes())?;
        file.rewind()?;
        Ok(self.reading(file))
    }

    pub fn command(&self, arguments: &[impl AsRef<OsStr>]) -> anyhow::Result<Command> {
        let input = match &self.input {
            Some(file) => file.try_clone()?.into(),
            None => Stdio::null(),
        };
        let mut git = Command::new("git");
        git.args(arguments).current_dir(&self.folder).stdin(input);
        git.env_clear().envs(self.environment.variables());
        git.env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0");
        // A replaced object would make git answer for other commits than those that land.
        git.env("GIT_NO_REPLACE_OBJECTS", "1");
        // The machine may have no user's name, and no person has made these commits.
        for who in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{who}_NAME"), "waystation");
            git.env(format!("GIT_{who}_EMAIL"), "waystation@localhost");
        }
        keep_apart(&mut git);
        Ok(git)
    }

    pub fn output(&self, arguments: &[impl AsRef<OsStr>]) -> anyhow::Result<Output> {
        // A hook may leave a process behind. It would hold a pipe open, and so hold this call up.
        let [stdout, stderr] = [tempfile::tempfile()?, tempfile::tempfile()?];
        let mut git = self.command(arguments)?;
        let status = git.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).status();
        let status =
            status.with_context(|| format!("git cannot be run in {}", self.folder.display()))?;
        Ok(Output { status, stdout: read_from_start(stdout)?, stderr: read_from_start(stderr)? })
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

    /// The paths that a git with `-z` prints.
    pub fn paths(&self, arguments: &[&str]) -> anyhow::Result<Vec<String>> {
        Ok(self.run(arguments)?.split_terminator('\0').map(Into::into).collect())
    }

    /// Whether `commit` is `descendant`, or in its history.
    pub fn is_ancestor(&self, commit: &Commit, descendant: &Commit) -> anyhow::Result<bool> {
        let done =
            self.output(&["merge-base", "--is-ancestor", commit.as_str(), descendant.as_str()])?;
        match done.status.code() {
            Some(0) => Ok(true),
            Some(1) => Ok(false),
            _ => bail!("git failed: {}", complaint(&done)),
        }
    }

    pub fn status(&self) -> anyhow::Result<Status> {
        // The flags outrank the user's settings, which could hide a change.
        let status = [
            "status",
            "-z",
            "--porcelain=v2",
            "--branch",
            "--no-ahead-behind",
            "--no-renames",
            "--untracked-files=normal",
            "--ignore-submodules=none",
        ];
        Status::parse(&self.run(&status)?).context("git's status cannot be read")
    }

    /// Makes a commit of all files that are not ignored, on top of HEAD, and moves no branch. No hook
    /// runs, so nothing can refuse it.
    pub fn commit_all(&self, message: &str) -> anyhow::Result<String> {
        self.run(&["add", "--all"])?;
        let tree = self.run(&["write-tree"])?;
        self.run(&["commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", message, &tree])
    }

    /// A linked worktree's own git folder.
    pub fn own_folder(&self) -> anyhow::Result<PathBuf> {
        let link = fs::read_to_string(self.folder.join(".git"));
        let link = link.context("the folder is no longer a git worktree")?;
        Ok(self.folder.join(link.trim_start_matches("gitdir:").trim()))
    }

    /// The paths that are marked `assume-unchanged` or `skip-worktree`, so that `git status` hides
    /// changes to them.
    pub fn unwatched(&self) -> anyhow::Result<Vec<String>> {
        let listing = self.run(&["ls-files", "-z", "-v"])?;
        let entries = listing.split_terminator('\0').filter_map(|entry| entry.split_once(' '));
        let unwatched =
            entries.filter(|(tag, _)| *tag == "S" || tag.chars().all(char::is_lowercase));
        Ok(unwatched.map(|(_, path)| path.into()).collect())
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
        let listing = self.run(&["ls-files", "-z", "--stage"])?;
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

fn read_from_start(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// What a git that failed has said.
pub fn complaint(done: &Output) -> String {
    match String::from_utf8_lossy(&done.stderr).trim() {
        "" => done.status.to_string(),
        said => said.into(),
    }
}

/// What `git status` says.
pub struct Status {
    pub head: Commit,
    /// None for a detached HEAD.
    pub branch: Option<String>,
    /// Tracked paths that differ from HEAD.
    pub changed: Vec<String>,
    pub untracked: Vec<String>,
}

impl Status {
    fn parse(listing: &str) -> Option<Self> {
        let header = |name: &str| listing.split('\0').find_map(|entry| entry.strip_prefix(name));
        let mut status = Self {
            head: header("# branch.oid ")?.parse().ok()?,
            branch: header("# branch.head ").filter(|name| *name != "(detached)").map(Into::into),
            changed: Vec::new(),
            untracked: Vec::new(),
        };
        for entry in listing.split_terminator('\0') {
            // The path follows this many fields.
            let (list, fields) = match entry.split_once(' ')?.0 {
                "#" => continue,
                "?" => (&mut status.untracked, 1),
                "1" => (&mut status.changed, 8),
                "u" => (&mut status.changed, 10),
                _ => return None,
            };
            list.push(entry.splitn(fields + 1, ' ').nth(fields)?.into());
        }
        Some(status)
    }

    pub fn is_clean(&self) -> bool {
        self.changed.is_empty() && self.untracked.is_empty()
    }

    pub fn paths(&self) -> Vec<String> {
        [&self.changed[..], &self.untracked].concat()
    }
}

/// A path that git tracks.
pub struct IndexEntry {
    pub path: String,
    /// For a submodule: the commit that it should be at.
    pub submodule_commit: Option<String>,
}

impl IndexEntry {
    /// Reads `MODE OBJECT STAGE\tPATH`.
    fn parse(line: &str) -> Option<Self> {
        const SUBMODULE_MODE: &str = "160000";

        let (details, path) = line.split_once('\t')?;
        let [mode, object, _stage] = details.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            path: path.into(),
            submodule_commit: if mode == SUBMODULE_MODE { Some(object.into()) } else { None },
        })
    }
}
