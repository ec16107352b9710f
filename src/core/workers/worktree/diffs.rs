//! What a review shows of a task's changes, and what accepting it covers.

use anyhow::ensure;
use waystation_protocol::{
    git::Commit,
    ids::{Nonce, digest},
    landing::Diff,
    text::clip,
};

use super::{git::complaint, task_branches::TaskBranch};

/// Git runs once for each file that is shown.
const MAX_FILES: usize = 50;
/// It leaves room in a `Diff` for the marks of the cuts and for the last line.
const MAX_CHARS: usize = 11_700;
/// This many paths fit on a command line on every platform.
const PATHS_PER_RUN: usize = 50;

impl TaskBranch {
    /// The plumbing command runs no diff driver that the repository names.
    fn patch(&self, head: &Commit, flags: &[&str], paths: &[String]) -> anyhow::Result<Vec<u8>> {
        let mut arguments = vec!["--literal-pathspecs", "diff-tree", "-r", "-p", "--no-renames"];
        arguments.extend(flags);
        arguments.extend(["--ignore-submodules=none", self.base.as_str(), head.as_str(), "--"]);
        arguments.extend(paths.iter().map(String::as_str));
        let done = self.git.output(&arguments)?;
        ensure!(done.status.success(), "git failed: {}", complaint(&done));
        Ok(done.stdout)
    }

    /// A hash of what the task does to `paths`. It has no line numbers, so it stays the same when
    /// another task lands a change to other lines of those files.
    pub(super) fn fingerprint(&self, head: &Commit, paths: &[String]) -> anyhow::Result<Nonce> {
        let mut hash = [0; 16];
        for paths in paths.chunks(PATHS_PER_RUN) {
            let patch = self.patch(head, &["--unified=0", "--full-index"], paths)?;
            let mut lines = patch.split(|byte| *byte == b'\n').peekable();
            while let Some(line) = lines.next() {
                // The ids on its `index` line are all that a patch has of a binary file.
                let is_binary = lines.peek().is_some_and(|next| next.starts_with(b"Binary files"));
                if !line.starts_with(b"@@") && (is_binary || !line.starts_with(b"index ")) {
                    hash = digest(&[&hash, line]);
                }
            }
        }
        Ok(Nonce(hash))
    }

    /// The changes to `paths` in that order, as far as there is room. None if there are none.
    pub(super) fn diff(&self, head: &Commit, paths: &[String]) -> anyhow::Result<Option<Diff>> {
        let mut patches = Vec::new();
        for path in paths.chunks(1).take(MAX_FILES) {
            let patch = self.patch(head, &[], path)?;
            patches.push(String::from_utf8_lossy(&patch).trim_end().replace("\r\n", "\n"));
        }

        let room = room_for_each(patches.iter().map(|patch| patch.chars().count()).collect());
        let shown: Vec<_> = patches.iter().map(|patch| clip(patch, room)).collect();
        let mut diff = shown.join("\n");
        if shown != patches || paths.len() > MAX_FILES {
            diff += "\n(The task's branch has the rest.)";
        }
        Ok(diff.try_into().ok())
    }
}

/// The length to which the longest patches are cut, so that a large file hides no other.
fn room_for_each(mut lengths: Vec<usize>) -> usize {
    lengths.sort_unstable();
    let mut left = MAX_CHARS;
    for (whole, length) in lengths.iter().enumerate() {
        let share = left / (lengths.len() - whole);
        if *length > share {
            return share;
        }
        left -= length;
    }
    MAX_CHARS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_patches_are_whole_and_long_ones_share_the_rest() {
        assert_eq!(room_for_each(vec![100, 200]), MAX_CHARS);
        assert_eq!(room_for_each(vec![90_000, 700, 20_000]), (MAX_CHARS - 700) / 2);
    }
}
