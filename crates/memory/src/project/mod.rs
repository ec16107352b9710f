//! The files of a project: where its root is, and its branch.

mod anchors;
pub(super) mod evidence;
mod remote;

use std::{
    fs,
    path::{Path, PathBuf},
};

pub use anchors::{file_anchor, follow_anchor, is_stale};
use evidence::folder_identity;
use waystation_protocol::{
    ids::digest,
    workspace::{Project, Workspace, WorkspaceKey},
};

/// Characters of a folder's name in its workspace's key.
const NAME_CHARS: usize = 24;

/// The path on the first line of one of git's files, which is relative to that file's folder.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(file).ok()?;
    dunce::canonicalize(file.parent()?.join(text.lines().next()?.strip_prefix(prefix)?)).ok()
}

/// The folder that has the `HEAD` of the checkout at `top`.
fn git_dir(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    let dir = pointer(&dot_git, "gitdir: ").unwrap_or(dot_git);
    if dir.join("HEAD").is_file() { Some(dir) } else { None }
}

/// The top of the checkout that has `folder`, and the folder of its `HEAD`.
fn checkout_of(folder: &Path) -> Option<(&Path, PathBuf)> {
    let (top, git) = folder.ancestors().find_map(|top| Some((top, git_dir(top)?)))?;
    // A repository of dotfiles must not join all the projects below the home folder.
    let is_at_or_above_home = || {
        let home = std::env::home_dir().and_then(|home| dunce::canonicalize(home).ok());
        home.is_some_and(|home| home.starts_with(top) && folder.starts_with(&home))
    };
    if top != folder && is_at_or_above_home() {
        return None;
    }
    Some((top, git))
}

/// The workspace of the folder `root`, or with a relative path the one of that name.
pub fn workspace_at(root: &Path) -> Workspace {
    let path = root.display().to_string();
    Workspace {
        key: workspace_key(&path, &path),
        site: folder_identity(root),
        repository: None,
        root: path,
    }
}

/// The name of the folder `root`, and a hash of `seed`.
pub(crate) fn workspace_key(root: &str, seed: &str) -> WorkspaceKey {
    let name = Path::new(root).file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().take(NAME_CHARS).collect();
    WorkspaceKey::fitted(&format!("{name}-{}", key_suffix(seed)))
}

/// How a key ends.
pub fn key_suffix(path: &str) -> String {
    hex::encode(digest::<4>(&[path.as_bytes()]))
}

/// Returns the project that `folder` is in. A repository's worktrees and subfolders share its
/// workspace.
pub fn project_at(folder: &Path) -> Project {
    let folder = dunce::canonicalize(folder).unwrap_or_else(|_| folder.into());
    let checkout = checkout_of(&folder);
    let root = checkout.as_ref().map(|(_, git)| {
        let common = pointer(&git.join("commondir"), "").unwrap_or_else(|| git.clone());
        match common.parent() {
            Some(parent) if common.ends_with(".git") => parent.to_owned(),
            _ => common,
        }
    });
    Project {
        workspace: workspace_at(root.as_ref().unwrap_or(&folder)),
        top: checkout.as_ref().map_or(&*folder, |(top, _)| top).into(),
        head: checkout.map(|(_, git)| git.join("HEAD")),
        folder,
        data_dir: None,
    }
}

/// The same project and memory, for a session that works in `folder` now.
pub fn moved_to(project: &Project, folder: &Path) -> Project {
    Project {
        workspace: project.workspace.clone(),
        data_dir: project.data_dir.clone(),
        ..project_at(folder)
    }
}

/// The same project in the worktree that holds `folder`, if that is another one of its repository.
pub fn in_worktree_of(project: &Project, folder: &Path) -> Option<Project> {
    let there = project_at(folder);
    let is_other_worktree =
        there.top != project.top && there.workspace.root == project_at(&project.top).workspace.root;
    if is_other_worktree { Some(moved_to(project, &there.top)) } else { None }
}

pub fn current_branch(project: &Project) -> Option<String> {
    let head = fs::read_to_string(project.head.as_ref()?).ok()?;
    Some(head.trim().strip_prefix("ref: refs/heads/")?.into())
}
