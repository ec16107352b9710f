//! What git does before and after a task's check, so that the check runs on exactly what would land.

use std::fs;

use anyhow::bail;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use waystation_protocol::{
    git::Commit,
    glob::Glob,
    landing::{CheckOrder, Doubt, Files, JobOutcome, Rejection},
    task::items,
};
use waystation_sqlite::disk::remove_if_there;

use super::{
    git::{Status, complaint},
    inspect,
    task_branches::TaskBranch,
};

/// A file in the worktree's own git folder. It is there from just before a check until just after.
const CHECK_MARK: &str = "waystation-check";

/// The commit that would land.
pub struct Merged {
    pub commit: Commit,
    pub changed: Files,
}

impl TaskBranch {
    /// Merges the group's newest commit in. The inner error is why the check must not run.
    pub fn merge(&self, order: &CheckOrder) -> anyhow::Result<Result<Merged, JobOutcome>> {
        let rejected = |rejection| Ok(Err(JobOutcome::Rejected(rejection)));
        self.recover_from_check()?;
        let mut status = self.git.status()?;
        if status.branch.as_ref() != Some(&self.name) {
            return rejected(Rejection::OffBranch);
        }
        status.changed.extend(inspect::hidden_changes(&self.git)?);
        if status.is_clean() && !self.git.is_ancestor(&self.base, &status.head)? {
            if let Some(conflicts) = self.merge_base_in()? {
                return rejected(Rejection::Conflict(conflicts, self.base.clone()));
            }
            self.update_submodules();
            status = self.git.status()?;
        }
        if !status.is_clean() {
            return rejected(Rejection::Uncommitted(Files::new(&status.paths())));
        }

        // A rename counts as a change to both paths.
        let diff =
            ["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none"];
        let commits = [self.base.as_str(), status.head.as_str()];
        let changed = self.git.paths(&[&diff[..], &commits].concat())?;
        if let Some(doubt) = self.doubt(order, &status.head, &changed)?
            && Some(doubt.fingerprint) != order.accepted
        {
            return Ok(Err(JobOutcome::Doubtful(doubt)));
        }
        fs::write(self.git.own_folder()?.join(CHECK_MARK), "")?;
        Ok(Ok(Merged { commit: status.head, changed: Files::new(&changed) }))
    }

    /// Returns the files in conflict, if there are any. The merge is then undone.
    fn merge_base_in(&self) -> anyhow::Result<Option<Files>> {
        let message = format!("Merge {} into {}", self.refs.branch(), self.name);
        // The flags outrank the user's settings, which could ask a question or make no commit.
        let merge = [
            "merge",
            "--quiet",
            "--ff",
            "--commit",
            "--no-squash",
            "--no-edit",
            "--no-verify",
            "--no-gpg-sign",
            "--no-verify-signatures",
            "--no-autostash",
            "--no-rerere-autoupdate",
            "-m",
            &message,
            self.base.as_str(),
        ];
        let done = self.git.output(&merge)?;
        if done.status.success() {
            return Ok(None);
        }
        let conflicts = self.git.paths(&["diff", "-z", "--name-only", "--diff-filter=U"])?;
        // This fails if the merge never began, which is as good.
        self.git.succeeds(&["merge", "--abort"]);
        if conflicts.is_empty() {
            bail!("git cannot merge the group's newest commit: {}", complaint(&done));
        }
        Ok(Some(Files::new(&conflicts)))
    }

    fn doubt(
        &self,
        order: &CheckOrder,
        head: &Commit,
        changed: &[String],
    ) -> anyhow::Result<Option<Doubt>> {
        let globs = items(&order.paths);
        let allowed = matcher(globs, &self.prefix.to_string_lossy().replace('\\', "/"))?;
        let is_allowed = |path: &&String| globs.is_empty() || allowed.is_match(path);
        let outside: Vec<_> = changed.iter().filter(|path| !is_allowed(path)).cloned().collect();
        if outside.is_empty() && !changed.is_empty() {
            return Ok(None);
        }
        let fingerprint = self.fingerprint(head, &outside)?;
        let inside = changed.iter().filter(is_allowed);
        let diff = self.diff(head, &outside.iter().chain(inside).cloned().collect::<Vec<_>>())?;
        Ok(Some(Doubt { outside: Files::new(&outside), fingerprint, diff }))
    }

    /// Says whether anything but `checked` may have been what the check saw.
    pub fn after_check(&self, checked: &Commit) -> anyhow::Result<Option<Rejection>> {
        let status = self.git.status()?;
        self.clear_up_after_check(&status)?;
        if status.head == *checked && status.changed.is_empty() {
            return Ok(None);
        }
        Ok(Some(Rejection::Changed(Files::new(&status.changed))))
    }

    /// Clears up after a check that a crash has cut off.
    pub(super) fn recover_from_check(&self) -> anyhow::Result<()> {
        if self.git.own_folder()?.join(CHECK_MARK).exists() {
            self.clear_up_after_check(&self.git.status()?)?;
        }
        Ok(())
    }

    /// The worktree was clean before the check, so its untracked files are nearly always the check's
    /// own output. They would fail the next check, or be committed by mistake. They are removed, but
    /// kept under a ref, in case the worker has written one.
    fn clear_up_after_check(&self, status: &Status) -> anyhow::Result<()> {
        if !status.untracked.is_empty() {
            let commit = self.git.commit_all("Keep the files that appeared during a check")?;
            self.git.run(&["update-ref", &self.refs.set_aside(self.job), &commit])?;
            self.git.run(&["reset", "--quiet"])?;
            self.git.run(&["clean", "--quiet", "--force", "-d"])?;
        }
        Ok(remove_if_there(&self.git.own_folder()?.join(CHECK_MARK))?)
    }
}

/// `folder` is the worker's, within the repository.
fn matcher(globs: &[Glob], folder: &str) -> anyhow::Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        let written = glob.normalised(folder);
        // `app/[id]` may be a folder's own name. A pattern that is no valid glob can only be that.
        let literal = globset::escape(&written);
        let mut patterns = vec![written.clone(), literal.clone(), format!("{literal}/**")];
        if glob.covers_all_below() {
            patterns.push(if written.is_empty() { "**".into() } else { format!("{written}/**") });
        }
        for pattern in patterns {
            if let Ok(pattern) = GlobBuilder::new(&pattern).literal_separator(true).build() {
                set.add(pattern);
            }
        }
    }
    Ok(set.build()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_match_as_a_master_writes_them() {
        for (glob, inside, outside) in [
            ("src", "src/a/b.rs", "src2/a.rs"),
            ("./src/", "src/a.rs", "lib/src/a.rs"),
            ("src\\api\\**", "src/api/v1/a.rs", "src/a.rs"),
            ("src/*.rs", "src/a.rs", "src/a/b.rs"),
            ("src/*.{rs,toml}", "src/a.toml", "src/a.md"),
            ("**/*.md", "README.md", "README.rst"),
            ("app/[id]", "app/[id]/page.tsx", "app/[slug]/page.tsx"),
            ("a[", "a[", "a"),
            ("Docs", "Docs/a", "docs/a"),
        ] {
            let set = matcher(&[Glob(glob.parse().unwrap())], "").unwrap();
            assert!(set.is_match(inside) && !set.is_match(outside), "{glob}");
        }
        for (glob, folder, inside, outside) in [
            (".", "pkg", "pkg/a/b", "a"),
            ("src", "pkg", "pkg/src/a", "src/a"),
            ("pkg/src", "pkg", "pkg/src/a", "src/a"),
            ("../docs", "pkg", "docs/a", "pkg/docs/a"),
        ] {
            let set = matcher(&[Glob(glob.parse().unwrap())], folder).unwrap();
            assert!(set.is_match(inside) && !set.is_match(outside), "{glob}");
        }
    }
}
