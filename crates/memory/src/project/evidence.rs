//! What shows that two folders are one project: their stamps, paths, root commits and remotes.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ids::{Nonce, digest},
    workspace::{CommitId, FolderIdentity, Remote, Repository, Stamp, Workspace},
};

use super::remote;

/// How long git may run. The memory waits for it meanwhile, and git may need longer than this to
/// reach the root of a very long history.
const GIT_TIMEOUT: Duration = Duration::from_secs(3);
/// A history gets a new root when its first commit is amended, or it is rewritten.
const MAX_ROOT_COMMITS: usize = 16;

/// Git's own folder in the repository at `root`, which may be a bare one.
fn git_dir(root: &Path) -> Option<PathBuf> {
    let inside = root.join(".git");
    if inside.join("HEAD").is_file() {
        return Some(inside);
    }
    let is_bare = root.join("HEAD").is_file() && root.join("objects").is_dir();
    if is_bare { Some(root.into()) } else { None }
}

/// Returns a value that tells `folder` from any other. If `mark` is given, that file's time counts
/// too.
fn stamp(folder: &Path, mark: Option<&Path>) -> Option<Stamp> {
    let found = fs::metadata(folder).ok()?;
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(&found);
    #[cfg(not(unix))]
    let inode = 0;
    // A file system gives a deleted folder's inode to the next one, so that alone proves nothing.
    let seed = found.created().map_err(|_| folder);
    let marked = mark.and_then(|mark| fs::metadata(mark).ok()?.modified().ok());
    Some(Nonce(digest(&[format!("{inode} {seed:?} {marked:?}").as_bytes()])))
}

/// What git prints. None if it is missing, fails or takes too long.
fn git(git_dir: &Path, arguments: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    git.arg("--git-dir").arg(git_dir).args(arguments).env("GIT_NO_LAZY_FETCH", "1");
    git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(
        &mut git,
        windows_sys::Win32::System::Threading::CREATE_NO_WINDOW,
    );

    let mut git = git.spawn().ok()?;
    let began = Instant::now();
    while git.try_wait().ok()?.is_none() {
        if began.elapsed() > GIT_TIMEOUT {
            let _ = git.kill();
        }
        std::thread::sleep(Duration::from_millis(1));
    }

    let mut output = Vec::new();
    git.stdout.take()?.read_to_end(&mut output).ok()?;
    if !git.wait().ok()?.success() {
        return None;
    }
    Some(String::from_utf8_lossy(&output).into())
}

/// One folder of a workspace, as it was last seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkout {
    pub root: PathBuf,
    pub site: FolderIdentity,
    pub repository: Option<Repository>,
    /// It had no commit, so its root commit is still to come.
    is_unborn: bool,
    /// A digest of the sizes and times of the files that `repository` follows from. Git is asked
    /// again only when this changes.
    version: Option<Nonce>,
}

impl Checkout {
    /// What `workspace` says of itself, without asking git. None if it is only a name, or its folder is gone.
    pub fn claimed_by(workspace: &Workspace) -> Option<Self> {
        let root = PathBuf::from(&workspace.root);
        let site = match (&workspace.site, &workspace.repository) {
            (Some(site), _) => site.clone(),
            // It is from an export, and the folder at its path may be another project by now.
            (None, Some(_)) => {
                let stamp = Nonce(digest(&[workspace.key.as_str().as_bytes()]));
                FolderIdentity { folder: stamp, git: Some(stamp) }
            }
            (None, None) => folder_identity(&root)?,
        };
        let repository = site.git.map(|_| workspace.repository.clone().unwrap_or_default());
        Some(Self { root, site, repository, is_unborn: true, version: None })
    }

    /// Whether the folder at its path is still this one.
    pub fn is_there(&self) -> bool {
        folder_identity(&self.root).is_some_and(|site| site.stamp() == self.site.stamp())
    }

    /// Completes this checkout with what the store and git know of it. `stored` must have the same
    /// stamp.
    pub fn examined(self, stored: Option<&Self>) -> Self {
        let is_unmoved = stored.is_some_and(|stored| stored.root == self.root);
        let mut now = match stored {
            // A session that was open while its folder was renamed still claims the old path.
            Some(stored) if is_unmoved || !self.is_there() => stored.clone(),
            Some(stored) => Self { root: self.root, site: self.site, ..stored.clone() },
            None => self,
        };
        if now.site.git.is_some()
            && let Some(dir) = git_dir(&now.root)
            && now.version != Some(now.version_in(&dir))
            && now.is_there()
        {
            now.ask_git(&dir);
        }
        now
    }

    /// This stored checkout, with what has changed in its repository since.
    pub(crate) fn as_it_is_now(&self) -> Self {
        self.clone().examined(Some(self))
    }

    fn version_in(&self, git_dir: &Path) -> Nonce {
        let files: &[_] =
            if self.is_unborn { &["config", "logs/HEAD", "refs/heads"] } else { &["config"] };
        let state = |name| {
            let file = fs::metadata(git_dir.join(name)).ok()?;
            Some((file.len(), file.modified().ok()))
        };
        let states: Vec<_> = files.iter().map(state).collect();
        Nonce(digest(&[format!("{states:?}").as_bytes()]))
    }

    fn ask_git(&mut self, dir: &Path) {
        self.is_unborn = git(dir, &["rev-parse", "--verify", "HEAD"]).is_none();
        self.version = Some(self.version_in(dir));
        let repository = self.repository.get_or_insert_default();
        if let Some(listing) = git(dir, &["remote", "-v"]) {
            repository.remote = remote::main_remote(&listing, &self.root);
        }
        // The oldest commit of a shallow clone is not its root.
        let has_history = !self.is_unborn && !dir.join("shallow").exists();
        if has_history && repository.root_commits.len() < MAX_ROOT_COMMITS {
            let arguments = ["rev-list", "--first-parent", "--max-parents=0", "HEAD", "--"];
            if let Some(root) = git(dir, &arguments) {
                repository.root_commits.insert(CommitId(root.trim().into()));
            }
        }
    }

    pub fn remote(&self) -> Option<&Remote> {
        self.repository.as_ref()?.remote.as_ref()
    }

    fn shares_history(&self, other: &Self) -> bool {
        let both = self.repository.as_ref().zip(other.repository.as_ref());
        both.is_some_and(|(ours, theirs)| !ours.root_commits.is_disjoint(&theirs.root_commits))
    }

    fn is_clone_of(&self, other: &Self) -> bool {
        self.remote() == Some(&remote::of_folder(&other.root))
    }

    /// Whether this folder is beyond doubt the project that `known` is.
    pub(crate) fn is_same_project(&self, known: &Self) -> bool {
        let (ours, theirs) = match (&self.repository, &known.repository) {
            // A restored backup or a new container has new stamps, so a plain folder goes by its path.
            (None, None) => return self.root == known.root,
            // `git init` was run in it.
            (Some(_), None) => return self.site.folder == known.site.folder,
            (None, Some(_)) => return false,
            (Some(ours), Some(theirs)) => (ours, theirs),
        };

        let is_history_unknown = ours.root_commits.is_empty() || theirs.root_commits.is_empty();
        if !is_history_unknown && !self.shares_history(known) {
            return false;
        }
        if self.is_clone_of(known) || known.is_clone_of(self) {
            return self.shares_history(known);
        }
        if ours.remote.is_some() && theirs.remote.is_some() {
            return ours.remote == theirs.remote;
        }

        // Two projects made from one template share a root commit too. So this folder must also
        // have taken the other's place.
        let has_moved = || self.root.file_name() == known.root.file_name() && !known.is_there();
        self.shares_history(known) && (self.root == known.root || has_moved())
    }

    /// Whether this folder may be the project that `known` is.
    pub(crate) fn resembles(&self, known: &Self) -> bool {
        self.shares_history(known)
            || (self.remote().is_some() && self.remote() == known.remote())
            || self.may_be_at(&known.root)
    }

    /// Whether this folder may be the project that was at `root`, of which nothing else is known.
    pub(crate) fn may_be_at(&self, root: &Path) -> bool {
        let has_moved =
            self.root.file_name() == root.file_name() && root.is_absolute() && !root.exists();
        // It had the workspace of a home folder that is a repository.
        let was_joined =
            self.repository.is_none() && self.root.starts_with(root) && git_dir(root).is_some();
        self.root == root || has_moved || was_joined
    }
}

/// None unless `root` is the absolute path of a folder.
pub(crate) fn folder_identity(root: &Path) -> Option<FolderIdentity> {
    if !root.is_absolute() {
        return None;
    }
    // Git writes `description` once, so its time tells repositories apart where folders have no birth time.
    let git = |dir: PathBuf| stamp(&dir, Some(&dir.join("description")));
    Some(FolderIdentity { folder: stamp(root, None)?, git: git_dir(root).and_then(git) })
}
