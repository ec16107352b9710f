//! The tool `ws_dispatch_spawn`, which starts a headless worker and waits until it is bound.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    dispatch::{BUILT_IN_LAUNCHER, SpawnRequest, WorkerSite},
    error::{Code, Failure},
    ids::{SeatId, SessionCode, SessionId, StationId},
    notice::Event,
    text::Name,
    time::spoken,
    worker_name::WorkerName,
};
use waystation_rules::{
    dispatch::{self, SPAWN_WAIT},
    summary::Summary,
};

use super::{
    Context, Tool,
    dispatch::{led_group, warnings},
    finding,
};
use crate::peer;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spawn {
    /// 1-32 letters, digits, - and _.
    name: WorkerName,
    /// claude (default), codex, gemini, opencode, dsh, or one from that station's config.
    launcher: Option<Name>,
    /// Its name or instanceId. Default: this one.
    station: Option<String>,
    /// Give it a git worktree, on the branch ws/NAME. Checked tasks need one.
    #[serde(default)]
    worktree: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spawned {
    session_id: SessionId,
    session_code: SessionCode,
    instance_id: StationId,
    #[serde(flatten)]
    site: Option<WorkerSite>,
    warnings: Vec<String>,
}

impl Tool for Spawn {
    const NAME: &'static str = "ws_dispatch_spawn";
    const ABOUT: &'static str = "Master only: start a headless worker, and return once it is bound. \
        It runs until it is released or the group ends.";
    type Output = Spawned;

    async fn run(self, cx: &mut Context) -> Result<Spawned, Failure> {
        dispatch::check_started_as_master(&cx.hub.world(), &cx.session)?;
        cx.hub.reload_config();
        let station = match &self.station {
            Some(wanted) => locate(cx, wanted).await?,
            None => cx.hub.id,
        };

        let session = SessionId::spawned_by(cx.call);
        let launcher = self.launcher.unwrap_or_else(|| Name::fitted(BUILT_IN_LAUNCHER));
        let spawn_request = SpawnRequest {
            session: session.clone(),
            name: self.name,
            launcher,
            worktree: self.worktree,
        };
        let id = led_group(cx).await?;
        let worker = Some(session.clone());
        let cover = cx.cover(id, move |notice| {
            matches!(notice.event, Event::DispatchMemberJoined | Event::DispatchSpawnFailed)
                && notice.session_id == worker
        });
        let cover = cover.await?;
        let dispatch::Spawning { workers } =
            cx.command(id, dispatch::SpawnWorker { station, request: spawn_request }).await?;

        let seat = SeatId { station, session };
        let awaited = seat.clone();
        let is_settled = move |summary: &Summary| {
            summary.group.iter().all(|group| group.has_verdict_on(&awaited))
        };
        let summary = cx.settled(id, SPAWN_WAIT, is_settled).await;
        let Some(group) = summary.as_ref().and_then(|summary| summary.group.as_ref()) else {
            let problem = Code::SpawnFailed
                .because(format!("No word of the worker came within {}.", spoken(SPAWN_WAIT)));
            return Err(
                problem.hint("Do not spawn it again yet: a notice follows when it joins or fails.")
            );
        };
        cx.lease = Some(cover);
        let Some(mut site) = group.workers.get(&seat).cloned() else {
            let ended = || Code::CollabEnded.because("The group has ended.");
            return Err(group.claim_failures.get(&seat).cloned().unwrap_or_else(ended));
        };

        let session_code = seat.session.code();
        let mut warnings = warnings(cx, workers).await;
        if let Some(lines) = site.as_mut().and_then(|site| site.worktree_warnings.take()) {
            warnings.extend(lines.as_str().lines().map(String::from));
        }
        Ok(Spawned { session_id: seat.session, session_code, instance_id: station, site, warnings })
    }
}

/// Finds the station that `wanted` names. It must answer now.
async fn locate(cx: &Context, wanted: &str) -> Result<StationId, Failure> {
    let hub = &cx.hub;
    if hub.id.is_written_as(wanted) || hub.config().identity_name.as_str() == wanted {
        return Ok(hub.id);
    }
    if hub.scratch.is_some() {
        return Err(Code::InvalidTargets
            .because("With dispatch.persist false, a group stays on its own station."));
    }

    if !peer::find(hub, wanted).is_ok_and(|station| hub.world().reaches(station)) {
        finding::everyone(cx).await;
    }
    let station = peer::find(hub, wanted)?;
    // The station will be sent tasks and files, and any station can claim any name.
    if !hub.world().trusts(station) && !station.is_written_as(wanted) {
        let problem = format!(
            "Station {} is a stranger, and any station can give itself that name.",
            station.fingerprint()
        );
        return Err(Code::InvalidTargets.because(problem).hint(
            "Ask your user whether `waystation status` there shows that fingerprint. If so, give the fingerprint as station.",
        ));
    }
    if peer::meet(hub, station).await.is_none() {
        let problem = format!("Station {} does not answer.", station.fingerprint());
        return Err(Code::InvalidTargets.because(problem));
    }
    Ok(station)
}
