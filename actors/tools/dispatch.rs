//! Tools with which a master finds, binds and releases workers, and a session answers a claim.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    budget::Budget,
    dispatch::Candidate,
    error::{Code, Failure},
    ids::{ClaimId, CollabId, ConfirmToken, SessionId},
    is_false,
    notice::Event,
    query::{PeerQuery, Response},
    session,
};
use waystation_rules::{
    dispatch::{self, ClaimResult, ScanRow},
    summary::Summary,
};

use super::{Context, Tool, finding};
use crate::{collab, messages::CollabsMsg, peer};

const MAX_CLAIMS: usize = 32;
/// How long a claim waits for other stations to say that it is bound.
const VERDICT_WAIT: Duration = Duration::from_secs(2);

async fn group(cx: &Context) -> Result<Option<CollabId>, Failure> {
    let ask = |reply| CollabsMsg::Group(cx.session.clone(), reply);
    Ok(cx.hub.collabs.ask_with_retry(cx.hub.time(), ask).await?)
}

/// The sessions that other stations offer as workers. A station does so only if its owner has allowed it.
async fn elsewhere(cx: &Context) -> Result<Vec<Candidate>, Failure> {
    dispatch::check_started_as_master(&cx.hub.world(), &cx.session)?;
    if cx.hub.scratch.is_some() || group(cx).await?.is_none() {
        return Ok(Vec::new());
    }
    let ask = async |station| match peer::query(&cx.hub, station, PeerQuery::Scan {}).await {
        Some(Response::Prospects(mut all)) => {
            all.retain(|candidate| candidate.who.seat.station == station);
            all
        }
        _ => Vec::new(),
    };
    let others = finding::everyone(cx).await.into_iter().filter(|station| *station != cx.hub.id);
    Ok(futures_util::future::join_all(others.map(ask)).await.concat())
}

/// The group that this station leads for the caller's project.
pub(super) async fn led_group(cx: &Context) -> Result<CollabId, Failure> {
    if let Some(id) = group(cx).await? {
        return Ok(id);
    }
    dispatch::check_started_as_master(&cx.hub.world(), &cx.session)?;
    Err(Code::DispatchLost.because("This project has no dispatch group."))
}

/// Warnings about memory and crowding, for a group with this many workers.
pub(super) async fn warnings(cx: &Context, workers: usize) -> Vec<String> {
    let Some(guard) = cx.hub.config().dispatch.guard else { return Vec::new() };
    let free_mem_mb = cx.hub.env.processes.resources().await.free_mem_mb;
    [guard.shortage(free_mem_mb), guard.crowding(workers)].into_iter().flatten().collect()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scan {}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scanned {
    dispatch_id: CollabId,
    sessions: Vec<ScanRow>,
    #[serde(skip_serializing_if = "is_false")]
    more: bool,
}

impl Tool for Scan {
    const NAME: &'static str = "ws_dispatch_scan";
    const ABOUT: &'static str =
        "Master only: the sessions that are or could be workers, here or elsewhere.";
    const READ_ONLY: bool = true;
    type Output = Scanned;

    async fn run(self, cx: &mut Context) -> Result<Scanned, Failure> {
        let scan = dispatch::Scan { master: cx.session.clone(), elsewhere: elsewhere(cx).await? };
        let dispatch_id = led_group(cx).await?;
        let rows = cx.query(dispatch_id, scan).await?;
        let (sessions, more) = Budget::beside(&()).fit(rows);
        Ok(Scanned { dispatch_id, sessions, more })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Claim {
    /// 1-32 codes, ids or unique names, from ws_dispatch_scan.
    session_ids: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Claimed {
    dispatch_id: CollabId,
    warnings: Vec<String>,
    results: Vec<ClaimResult>,
}

impl Tool for Claim {
    const NAME: &'static str = "ws_dispatch_claim";
    const ABOUT: &'static str = "Master only: make sessions workers. One started as a worker is \
        bound at once; an interactive one is pending until its user agrees. Check each result.";
    type Output = Claimed;

    fn code_for(argument: &str) -> Option<Code> {
        match argument {
            "sessionIds" => Some(Code::InvalidSessionIds),
            _ => None,
        }
    }

    async fn run(self, cx: &mut Context) -> Result<Claimed, Failure> {
        if !(1..=MAX_CLAIMS).contains(&self.session_ids.len()) {
            return Err(Code::InvalidSessionIds
                .because(format!("sessionIds takes 1 to {MAX_CLAIMS} entries.")));
        }

        let here: Vec<_> = cx.hub.world().candidates().collect();
        let is_here = |wanted: &String| session::pick(wanted, &Vec::from_iter(&here)).is_ok();
        let elsewhere =
            if self.session_ids.iter().all(is_here) { Vec::new() } else { elsewhere(cx).await? };
        let wanted =
            self.session_ids.into_iter().map(|session| (session, ClaimId(cx.hub.new_uuid())));
        let request = dispatch::ClaimSessions { wanted: wanted.collect(), elsewhere };
        let dispatch_id = led_group(cx).await?;
        let dispatch::Claimed { mut results, workers } = cx.command(dispatch_id, request).await?;

        let awaited: Vec<_> = results.iter().filter_map(ClaimResult::awaited).cloned().collect();
        if !awaited.is_empty() {
            let sessions: Vec<_> = awaited.iter().map(|seat| Some(seat.session.clone())).collect();
            let cover = cx.cover(dispatch_id, move |notice| {
                notice.event == Event::DispatchMemberJoined && sessions.contains(&notice.session_id)
            });
            let cover = cover.await?;
            let is_settled = move |summary: &Summary| {
                summary
                    .group
                    .iter()
                    .all(|group| awaited.iter().all(|seat| group.has_verdict_on(seat)))
            };
            let settled = cx.settled(dispatch_id, VERDICT_WAIT, is_settled).await;
            if settled.is_some() {
                cx.lease = Some(cover);
            }
            let summary = settled.or(cx.summary(dispatch_id).await?);
            if let Some(summary) = summary
                && let Some(group) = &summary.group
            {
                for result in &mut results {
                    result.update(group);
                }
            }
        }
        Ok(Claimed { dispatch_id, warnings: warnings(cx, workers).await, results })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Approve {
    claim_id: ClaimId,
    /// false declines.
    approve: bool,
    /// From the first call, once your user has agreed.
    confirm_token: Option<ConfirmToken>,
}

#[derive(Serialize)]
pub struct Approved {
    approved: bool,
    bound: bool,
}

impl Tool for Approve {
    const NAME: &'static str = "ws_dispatch_approve";
    const ABOUT: &'static str = "Accept or decline a master's claim on this session. Accepting needs your user's \
        consent. Repeat the call with a confirmToken only if they agree.";
    const ASKING_IS_AN_ERROR: bool = false;
    type Output = Approved;

    fn code_for(argument: &str) -> Option<Code> {
        match argument {
            "claimId" => Some(Code::InvalidClaimId),
            "approve" => Some(Code::InvalidApprove),
            _ => None,
        }
    }

    async fn run(self, cx: &mut Context) -> Result<Approved, Failure> {
        let summaries = cx.summaries().await?;
        let has_claim = |summary: &&std::sync::Arc<Summary>| {
            summary
                .group
                .iter()
                .any(|group| group.claims.values().any(|claim| *claim == self.claim_id))
        };

        let claiming = summaries.iter().find(has_claim).map(|summary| summary.id);
        let id = claiming
            .or(collab::group_for(&cx.hub, &cx.session).await?)
            .ok_or_else(|| Code::ClaimNotFound.because("There is no such claim."))?;
        let answer = dispatch::AnswerClaim { claim: self.claim_id, approve: self.approve };
        let approved = cx.gated(id, answer, self.confirm_token).await?;
        Ok(Approved { approved, bound: approved })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Release {
    /// A code, id or unique name.
    session_id: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Released {
    session_id: SessionId,
}

impl Tool for Release {
    const NAME: &'static str = "ws_dispatch_release";
    const ABOUT: &'static str = "Master only: let a worker go. Its open tasks become unassigned.";
    type Output = Released;

    fn code_for(argument: &str) -> Option<Code> {
        match argument {
            "sessionId" => Some(Code::InvalidSessionId),
            _ => None,
        }
    }

    async fn run(self, cx: &mut Context) -> Result<Released, Failure> {
        let session_id =
            cx.command(led_group(cx).await?, dispatch::Release(self.session_id)).await?;
        Ok(Released { session_id })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReloadRules {}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reloaded {
    version: String,
    rules_missing: bool,
    notified: usize,
}

impl Tool for ReloadRules {
    const NAME: &'static str = "ws_dispatch_rules_reload";
    const ABOUT: &'static str =
        "Master only: read dispatch-rules.md again, and push it to every worker.";
    type Output = Reloaded;

    async fn run(self, cx: &mut Context) -> Result<Reloaded, Failure> {
        let dispatch::RulesReloaded { version, is_missing, notified } =
            cx.command(led_group(cx).await?, dispatch::ReloadRules).await?;
        Ok(Reloaded { version, rules_missing: is_missing, notified })
    }
}
