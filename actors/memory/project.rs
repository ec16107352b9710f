//! The files of a project: which workspace it is, its branch, and the lines that records point to.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use crate::protocol::{
    ids::{Nonce, digest},
    memory::{Anchor, Project, Workspace, WorkspaceKey},
};

/// Characters of a folder's name in its workspace's key.
const NAME_CHARS: usize = 24;
/// No line further into a file can be an anchor.
const MAX_ANCHOR_BYTES: u64 = 8 << 20;

impl Workspace {
    pub fn at(root: &Path) -> Self {
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let (name, root): (String, _) =
            (name.chars().take(NAME_CHARS).collect(), root.display().to_string());
        Self { key: WorkspaceKey::fitted(&format!("{name}-{}", Self::hash(&root))), root }
    }

    /// How a key ends.
    pub fn hash(path: &str) -> String {
        hex::encode(digest::<4>(&[path.as_bytes()]))
    }
}

/// The path on the first line of one of git's files, which is relative to that file's folder.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(file).ok()?;
    dunce::canonicalize(file.parent()?.join(text.lines().next()?.strip_prefix(prefix)?)).ok()
}

/// The folder that has the `HEAD` of the checkout at `top`.
fn git_dir(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    Some(pointer(&dot_git, "gitdir: ").unwrap_or(dot_git)).filter(|dir| dir.join("HEAD").is_file())
}

impl Project {
    /// Worktrees and subfolders of a repository have its workspace.
    pub fn at(folder: &Path) -> Self {
        let folder = dunce::canonicalize(folder).unwrap_or_else(|_| folder.into());
        let checkout = folder.ancestors().find_map(|top| Some((top, git_dir(top)?)));
        let root = checkout.as_ref().map(|(_, git)| {
            let common = pointer(&git.join("commondir"), "").unwrap_or_else(|| git.clone());
            common.parent().filter(|_| common.ends_with(".git")).unwrap_or(&common).to_owned()
        });
        Self {
            workspace: Workspace::at(root.as_ref().unwrap_or(&folder)),
            top: checkout.as_ref().map_or(&*folder, |(top, _)| top).into(),
            head: checkout.map(|(_, git)| git.join("HEAD")),
            folder,
            data_dir: None,
        }
    }

    pub(super) fn branch(&self) -> Option<String> {
        let head = fs::read_to_string(self.head.as_ref()?).ok()?;
        Some(head.trim().strip_prefix("ref: refs/heads/")?.into())
    }

    /// A path may come from another station, so only plain files in the checkout are ever read.
    fn confine(&self, path: &Path) -> Result<PathBuf, String> {
        match dunce::canonicalize(path) {
            Ok(path) if !path.starts_with(&self.top) => Err("is outside the project".into()),
            Ok(path) if !path.is_file() => Err("is no file".into()),
            found => found.map_err(|error| format!("cannot be read: {error}")),
        }
    }

    /// An anchor on that line as it is now, or what is wrong with the file.
    pub(super) fn anchor(&self, path: &str, line: u32) -> Result<Anchor, String> {
        let from_folder = self.confine(&self.folder.join(path));
        let file =
            from_folder.or_else(|error| self.confine(&self.top.join(path)).or(Err(error)))?;
        let parts =
            file.strip_prefix(&self.top).unwrap_or(&file).iter().map(|part| part.to_string_lossy());
        let hash = hash_line(&file, line).ok_or_else(|| format!("has no line {line}"))?;
        Ok(Anchor::File { path: parts.collect::<Vec<_>>().join("/"), line, hash: Some(hash) })
    }

    /// Whether the line that `anchor` points to has changed or gone.
    pub fn is_stale(&self, anchor: &Anchor) -> bool {
        let Anchor::File { path, line, hash } = anchor else { return false };
        // Merely resolving a UNC path would call another host.
        let is_local = Path::new(path)
            .components()
            .all(|part| matches!(part, std::path::Component::Normal(_)));
        let file = is_local.then(|| self.confine(&self.top.join(path)).ok()).flatten();
        file.and_then(|file| hash_line(&file, *line))
            .is_none_or(|now| hash.is_some_and(|then| then != now))
    }
}

/// Indentation and line endings make no difference.
fn hash_line(file: &Path, line: u32) -> Option<Nonce> {
    let mut lines = BufReader::new(File::open(file).ok()?.take(MAX_ANCHOR_BYTES)).split(b'\n');
    Some(Nonce(digest(&[lines.nth(line.checked_sub(1)? as usize)?.ok()?.trim_ascii()])))
}
