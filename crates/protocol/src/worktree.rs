//! What a worker has left in its worktree.

use std::{fmt, path::Path};

use serde::{Deserialize, Serialize};

use crate::{
    text::{Line, Reason},
    worker_name::WorkerName,
};

/// How many untracked paths are named. The others are counted.
const MAX_NAMED: usize = 5;

/// A worktree that stays after its worker has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptWorktree {
    pub worker: WorkerName,
    pub folder: Line<1024>,
    /// The branch that has its commits.
    pub branch: Option<Line<256>>,
    pub leftovers: Leftovers,
}

/// What would be lost with a worktree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Leftovers {
    /// `git status` shows something, in the worktree or in a submodule.
    pub has_changes: bool,
    /// The project's branch lacks commits of its HEAD.
    pub has_commits: bool,
    /// The tips of commits that were made on a detached HEAD and then left, which no branch has.
    pub stray_commits: Vec<Line<64>>,
    /// A submodule has commits that are neither pushed nor in the project's own checkout.
    pub has_submodule_commits: bool,
    /// The first of the files and folders that git does not track, ignored or not.
    pub untracked: Vec<Line<200>>,
    pub untracked_count: usize,
    /// Why it cannot be examined or removed.
    pub obstacle: Option<Reason>,
}

impl Leftovers {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the next worker of that name has something to go on with.
    pub fn is_unfinished(&self) -> bool {
        self.has_changes || self.has_commits
    }

    /// Whether all of it is on a branch of the project's repository.
    pub fn is_only_commits(&self) -> bool {
        *self == Self { has_commits: true, ..Self::default() }
    }

    pub fn note_untracked(&mut self, path: &Path) {
        self.untracked_count += 1;
        if self.untracked.len() < MAX_NAMED {
            self.untracked.push(Line::fitted(&path.to_string_lossy()));
        }
    }
}

impl fmt::Display for Leftovers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        for (is_there, what) in [
            (self.has_commits, "unmerged commits"),
            (!self.stray_commits.is_empty(), "commits left behind on a detached HEAD"),
            (self.has_changes, "uncommitted changes"),
            (self.has_submodule_commits, "unpushed commits in a submodule"),
        ] {
            if is_there {
                parts.push(what.to_owned());
            }
        }
        if self.untracked_count > 0 {
            let mut named: Vec<_> =
                self.untracked.iter().take(MAX_NAMED).map(Line::quoted).collect();
            if self.untracked_count > named.len() {
                named.push(format!("{} more", self.untracked_count - named.len()));
            }
            parts.push(format!("files that git does not track ({})", named.join(", ")));
        }
        if let Some(obstacle) = &self.obstacle {
            parts.push(format!("contents that cannot be cleared up ({})", obstacle.quoted()));
        }
        if parts.is_empty() {
            return f.write_str("nothing that the project lacks");
        }
        f.write_str(&parts.join(", "))
    }
}
