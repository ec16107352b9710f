//! The group's branch in the master's repository. Only that one ref is ever written.

use anyhow::{Context, bail};
use waystation_protocol::{
    git::{Commit, Diffstat, GroupRefs},
    text::Cause,
};
use waystation_rules::dispatch::{BranchStart, LandingOutcome};

use super::{Git, sample_of_history};

pub fn start(checkout: &Git) -> anyhow::Result<BranchStart> {
    let repository = checkout.folder().join(checkout.run(&["rev-parse", "--git-common-dir"])?);
    let history = sample_of_history(checkout).context("It has no commit yet")?;
    let status = checkout.status()?;
    Ok(BranchStart {
        repository: dunce::canonicalize(repository)?,
        has_changes: !status.is_clean(),
        head: status.head,
        history,
    })
}

/// An error means that the ref has not moved, and that a later try may succeed.
pub fn advance(
    git: &Git,
    refs: &GroupRefs,
    start: &Commit,
    from: &Commit,
    to: &Commit,
) -> anyhow::Result<LandingOutcome> {
    let branch = refs.branch();
    let name = format!("refs/heads/{branch}");
    let found = git.run(&["for-each-ref", "--format=%(objectname) %(worktreepath)", &name])?;
    let (tip, checkout) = found.split_once(' ').unwrap_or_default();

    if let Ok(found) = tip.parse::<Commit>()
        && found != *from
    {
        // A crash may have come between an earlier move and its record.
        if to != from && git.is_ancestor(to, &found)? {
            return Ok(landed(git, start, to));
        }
        if git.is_ancestor(from, &found)? {
            return Ok(LandingOutcome::Moved(found));
        }
        bail!(
            "it was reset, and lacks tasks that have landed. `git branch --force {branch} {from}` restores it."
        );
    }
    if tip == to.as_str() {
        return Ok(landed(git, start, to));
    }
    if !checkout.is_empty() {
        bail!(
            "it is checked out in {checkout}, whose files would no longer match it. Switch that checkout to another branch."
        );
    }
    if !git.is_ancestor(from, to)? {
        return Ok(LandingOutcome::Refused(Cause::fitted(
            "Its commit lacks the group's newest one.",
        )));
    }

    // Git moves the ref only if it is still at `tip`. It is synced, because the task is then done.
    git.run(&["-c", "core.fsync=reference", "update-ref", "-m", "land", &name, to.as_str(), tip])?;
    Ok(landed(git, start, to))
}

fn landed(git: &Git, start: &Commit, head: &Commit) -> LandingOutcome {
    let stat = ["-c", "core.quotePath=false", "diff-tree", "-r", "--stat=80", "--stat-count=20"];
    // The ref has moved, so nothing that fails here may hide that.
    let diffstat = git.run(&[&stat[..], &[start.as_str(), head.as_str()]].concat());
    let diffstat = diffstat.ok().filter(|text| !text.is_empty());
    LandingOutcome::Landed(diffstat.as_deref().map(Diffstat::fitted))
}
