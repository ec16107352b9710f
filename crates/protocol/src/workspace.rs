//! Where a client works, and what shows which project that is.

use std::{collections::BTreeSet, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{ids::Nonce, text::Name};

/// The id of a stored workspace: its first folder's name, `-`, and 8 hex digits. It never changes.
pub type WorkspaceKey = Name;

/// A stored workspace, or a folder whose workspace the store has yet to find.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Workspace {
    /// For a folder whose workspace is not found yet, this is the key that a new workspace would
    /// get, unless it is taken.
    pub key: WorkspaceKey,
    /// Its folder, or the name that it was given.
    pub root: String,
    /// The folder as the client found it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<FolderIdentity>,
    /// In an export: what the store knew of its repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<Repository>,
}

/// Tells a folder from any other, also from a later one at its path. A rename does not change it.
pub type Stamp = Nonce;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FolderIdentity {
    pub folder: Stamp,
    /// The stamp of git's own folder, if it is a repository.
    pub git: Option<Stamp>,
}

impl FolderIdentity {
    pub fn stamp(&self) -> Stamp {
        self.git.unwrap_or(self.folder)
    }
}

/// What the clones of a repository have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Repository {
    /// Each commit that its history has started from.
    pub root_commits: BTreeSet<CommitId>,
    pub remote: Option<Remote>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CommitId(pub String);

/// `host/path` or a local path, the same for every spelling of a URL. It has no user and no password.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Remote(pub String);

/// Where a client works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    pub workspace: Workspace,
    /// Relative paths start here.
    pub folder: PathBuf,
    /// The top of its checkout, or else the folder again.
    pub top: PathBuf,
    /// The file that names the branch.
    pub head: Option<PathBuf>,
    /// `WAYSTONE_DATA_DIR`.
    pub data_dir: Option<PathBuf>,
}
