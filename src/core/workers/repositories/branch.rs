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

/// Returns the commit that the branch is at. A branch that is missing is made at `head`.
pub fn ensure(git: &Git, refs: &GroupRefs, head: Commit) -> anyhow::Result<Commit> {
    let Some(tip) = git.tip_of(refs.branch().as_str()) else {
        update(git, refs, "", &head)?;
        return Ok(head);
    };
    let tip: Commit = tip.parse()?;
    if tip != head {
        check_not_reset(git, refs, &head, &tip)?;
    }
    Ok(tip)
}

/// An error means that the ref has not moved, and that a later try may succeed.
pub fn advance(
    git: &Git,
    refs: &GroupRefs,
    start: &Commit,
    from: &Commit,
    to: &Commit,
) -> anyhow::Result<LandingOutcome> {
    let name = full_name(refs);
    let found = git.run(&["for-each-ref", "--format=%(objectname) %(worktreepath)", &name])?;
    let (tip, checkout) = found.split_once(' ').unwrap_or_default();

    if let Ok(found) = tip.parse::<Commit>()
        && found != *from
    {
        // A crash may have come between an earlier move and its record.
        if to != from && git.is_ancestor(to, &found)? {
            return Ok(landed(git, start, to));
        }
        check_not_reset(git, refs, from, &found)?;
        return Ok(LandingOutcome::Moved(found));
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

    update(git, refs, tip, to)?;
    Ok(landed(git, start, to))
}

fn full_name(refs: &GroupRefs) -> String {
    format!("refs/heads/{}", refs.branch())
}

/// Passes if `tip` has `head`, which is the last commit that the group knows its branch to have had.
fn check_not_reset(git: &Git, refs: &GroupRefs, head: &Commit, tip: &Commit) -> anyhow::Result<()> {
    if !git.is_ancestor(head, tip)? {
        let branch = refs.branch();
        bail!(
            "it was reset, and lacks tasks that have landed. `git branch --force {branch} {head}` restores it."
        );
    }
    Ok(())
}

/// Git moves the ref only if it is still at `tip`, which is empty for a ref that is missing. The move
/// is synced, because a task may then be done.
fn update(git: &Git, refs: &GroupRefs, tip: &str, to: &Commit) -> anyhow::Result<()> {
    let name = full_name(refs);
    git.run(&["-c", "core.fsync=reference", "update-ref", "-m", "land", &name, to.as_str(), tip])?;
    Ok(())
}

fn landed(git: &Git, start: &Commit, head: &Commit) -> LandingOutcome {
    let stat = ["-c", "core.quotePath=false", "diff-tree", "-r", "--stat=80", "--stat-count=20"];
    // The ref has moved, so nothing that fails here may hide that.
    let diffstat = git.run(&[&stat[..], &[start.as_str(), head.as_str()]].concat());
    let diffstat = diffstat.ok().filter(|text| !text.is_empty());
    LandingOutcome::Landed(diffstat.as_deref().map(Diffstat::fitted))
}
