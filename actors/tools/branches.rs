//! Gives a dispatch group its branch when the first check is named, and keeps up with what the user
//! does to that branch.

use waystation_protocol::{
    error::{Code, Failure},
    git::GroupRefs,
    ids::CollabId,
    mail::MessageType,
    task::Check,
    text::{Cause, Name},
    to_json,
};
use waystation_rules::{
    arguments::MessageDraft,
    dispatch::{BranchMoved, BranchStart, StartBranch},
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

/// Makes the ref if it is missing, and takes in any commits that were added to it. Returns the branch's name, if
/// the group has one, and warnings. `start` is set if this call has given it the branch.
pub async fn look_at_ref(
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
    let from = branch.head;
    match cx.hub.env.git.ensure_branch(repository, from.clone()).await {
        Ok(to) if to == from => {}
        Ok(to) => _ = collab::request(&cx.hub, group, (), BranchMoved { from, to }).await?,
        Err(cause) => {
            let cause = Cause::fitted(&cause);
            warnings.push(format!("No task can land on {name} yet: {}", to_json(&cause)));
        }
    }
    Ok((Some(name), warnings))
}

/// Runs before a send, and returns warnings. It does nothing unless `draft` is a master's task for a
/// group that has a branch or needs one. Any other fault is left for the send to refuse.
pub async fn before_send(
    cx: &Context,
    group: CollabId,
    draft: &MessageDraft,
) -> Result<Vec<String>, Failure> {
    let has_branch = cx.hub.directory.led_groups.get(&group).is_some_and(|led| led.has_branch);
    let is_task = draft.kind.is_none_or(|kind| kind == MessageType::Task);
    if !is_task || !(has_branch || matches!(draft.work.check, Some(Check::Run(_)))) {
        return Ok(Vec::new());
    }
    let summary = cx.summary(group).await?;
    let own_seat = cx.hub.world().seat(&cx.session);
    if !summary.is_some_and(|it| it.group.iter().any(|group| group.master == own_seat)) {
        return Ok(Vec::new());
    }

    let start = find_start(cx, group).await?;
    if let Some(start) = &start {
        let caller = Caller { session: cx.session.clone(), consent: None };
        collab::request(&cx.hub, group, caller, StartBranch(start.clone())).await?;
    }
    Ok(look_at_ref(cx, group, start.as_ref()).await?.1)
}
