//! Commits, and the refs that a dispatch group writes.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    ids::{BadId, CollabId, FileHash, JobId, SessionId},
    serde_as_text,
    task::TaskId,
    text::{Cause, Name, Text},
};

/// A whole SHA-1 or SHA-256, so git can never take it for an option or a ref.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Commit(Arc<str>);

impl Commit {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Commit {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let is_hex = text.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
        if !is_hex || !matches!(text.len(), 40 | 64) {
            return Err(BadId("a commit of 40 or 64 hex digits"));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(Commit);

/// What `git diff --stat` says, for the first of the files.
pub type Diffstat = Text<2_000>;

/// The names of a group's refs. Each station works them out for itself, so no frame can name a ref.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupRefs {
    /// The group's name in a safe form, and the start of its id.
    stem: String,
}

/// The branches of every group's tasks begin with this.
pub const TASK_BRANCHES: &str = "ws-task/";

impl GroupRefs {
    pub fn new(id: CollabId, name: &Name) -> Self {
        Self { stem: format!("{}-{}", slug(name), hex::encode(&id.0.as_bytes()[..3])) }
    }

    /// The branch on which tasks land. Only the master's station has it.
    pub fn branch(&self) -> Name {
        Name::fitted(&format!("ws-plan/{}", self.stem))
    }

    /// What the branches of the group's tasks begin with.
    pub fn task_branches(&self) -> String {
        format!("{TASK_BRANCHES}{}/", self.stem)
    }

    /// The branch of one attempt at a task. The number tells apart ids that have the same safe form.
    pub fn task_branch(&self, task: &TaskId, attempt: JobId) -> Name {
        Name::fitted(&format!("{}{}-{attempt}", self.task_branches(), slug(&task.0)))
    }

    /// The ref that keeps the last commit that has come from another repository.
    pub fn received(&self) -> String {
        format!("refs/waystation/{}/received", self.stem)
    }

    /// The ref that keeps the untracked files which appeared while `job` ran its check.
    pub fn set_aside(&self, job: JobId) -> String {
        format!("refs/waystation/{}/set-aside/{job}", self.stem)
    }
}

/// Keeps the first letters and digits. The length leaves room for every ref in a [`Name`].
fn slug(name: &Name) -> String {
    const MAX_CHARS: usize = 14;

    let lower = name.as_str().to_lowercase();
    let words: Vec<_> =
        lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let slug: String = words.join("-").chars().take(MAX_CHARS).collect();
    if slug.is_empty() { "x".into() } else { slug.trim_end_matches('-').into() }
}

/// Asks another station for a commit and its history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FetchCommits {
    pub collab: CollabId,
    /// The worker that needs the commit, or that has made it.
    pub worker: SessionId,
    pub want: Commit,
    /// Commits whose history the asker has.
    pub has: Vec<Commit>,
}

/// The answer to [`FetchCommits`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PackOffer {
    /// The asker now says how many of the pack's bytes it has, and the rest follows.
    Ready(PackInfo),
    Refused(Cause),
}

/// A git pack, which holds objects and no refs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PackInfo {
    pub hash: FileHash,
    pub size: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_or_task_id_leaves_the_groups_refs() {
        let id = CollabId(uuid::Uuid::nil());
        for (text, safe) in [
            ("Fix the API", "fix-the-api"),
            ("../../main", "main"),
            ("--force $(x) a.lock", "force-x-a-lock"),
            ("@{~^:?*[\\", "x"),
            ("登录 页面", "登录-页面"),
            (&"w".repeat(64), "wwwwwwwwwwwwww"),
        ] {
            let name = Name::fitted(text);
            let refs = GroupRefs::new(id, &name);
            assert_eq!(refs.branch().as_str(), format!("ws-plan/{safe}-000000"));
            assert_eq!(
                refs.task_branch(&TaskId(name), JobId(u32::MAX)).as_str(),
                format!("ws-task/{safe}-000000/{safe}-{}", u32::MAX)
            );
        }
    }
}
