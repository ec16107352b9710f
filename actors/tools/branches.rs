//! Gives a dispatch group its branch, when the first check is named.

use waystation_protocol::{
    error::{Code, Failure},
    git::GroupRefs,
    ids::CollabId,
    text::Name,
    to_json,
};
use waystation_rules::{
    dispatch::{BranchStart, LandingOutcome, StartBranch},
    request::Caller,
};

use super::Context;
use crate::{collab, machine::GroupRepository};

const UNCOMMITTED: &str = "Your checkout has uncommitted changes or untracked files. The group's \
    branch starts from HEAD, so no worker has them.";

/// Looks at the master's checkout. None if the group has its branch already.
pub async fn find_start(cx: &Context, group: CollabId) -> Result<Option<BranchStart>, Failure> {
    let summary = cx.summary(group).await?;
    if summary.is_some_and(|it| it.group.iter().any(|group| group.branch.is_some())) {
        return Ok(None);
    }
    let refused = |cause: String| {
        Code::InvalidArgument
            .because(format!("check needs a git repository with a commit. {cause}"))
            .hint("Start the master in one, or leave check out.")
    };
    let project = cx.project().ok_or_else(|| refused("This session has no folder.".into()))?;
    cx.hub.env.git.branch_start(project.folder.clone()).await.map(Some).map_err(refused)
}

/// Makes the ref, once the group has stored where its branch starts. Returns the branch's name, if
/// the group has one, and warnings. `start` is set if this call has given it the branch.
pub async fn make_ref(
    cx: &Context,
    group: CollabId,
    start: Option<&BranchStart>,
) -> Result<(Option<Name>, Vec<String>), Failure> {
    let mut warnings = Vec::new();
    let Some(summary) = cx.summary(group).await? else { return Ok((None, warnings)) };
    let Some(branch) = summary.group.as_ref().and_then(|group| group.branch.clone()) else {
        return Ok((None, warnings));
    };
    if start.is_some_and(|start| start.has_changes) {
        warnings.push(UNCOMMITTED.into());
    }

    let refs = GroupRefs::new(group, &summary.name);
    let name = refs.branch();
    let repository = GroupRepository { folder: branch.repository, refs };
    let made =
        cx.hub.env.git.move_branch(repository, branch.start, branch.head.clone(), branch.head);
    if let LandingOutcome::Held(cause) | LandingOutcome::Refused(cause) = made.await {
        warnings.push(format!("No task can land on {name} yet: {}", to_json(&cause)));
    }
    Ok((Some(name), warnings))
}

/// For a task with a check of its own. Returns warnings. Anything but a master's call to its own
/// group is left for the send to refuse.
pub async fn ensure(cx: &Context, group: CollabId) -> Result<Vec<String>, Failure> {
    let summary = cx.summary(group).await?;
    let own_seat = cx.hub.world().seat(&cx.session);
    if !summary.is_some_and(|it| it.group.iter().any(|group| group.master == own_seat)) {
        return Ok(Vec::new());
    }
    let Some(start) = find_start(cx, group).await? else { return Ok(Vec::new()) };
    let caller = Caller { session: cx.session.clone(), consent: None };
    collab::request(&cx.hub, group, caller, StartBranch(start.clone())).await?;
    Ok(make_ref(cx, group, Some(&start)).await?.1)
}
