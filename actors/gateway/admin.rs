//! What a person can ask of the core from the command line or the viewer. No tool reaches any of it.

use std::collections::BTreeSet;

use waystation_protocol::{
    admin::{Admin, AdminAnswer, PeerRow, RunningWorker},
    config::HostPort,
    dispatch::{Grant, Trust},
    error::{Code, Failure},
    ids::StationId,
};
use waystation_rules::{dispatch::ReadRunningWorkers, world::LinkState};

use crate::{
    asks, collab, discovery,
    hub::Hub,
    janitor::{self, purge},
    messages::{CollabsMsg, HostEdit, PeersMsg, SupervisorMsg},
    peer,
};

pub async fn run(hub: &Hub, request: Admin) -> Result<AdminAnswer, Failure> {
    let (station, edit) = match request {
        Admin::Health => {
            return Ok(AdminAnswer::Health(hub.supervisor.ask(SupervisorMsg::Health).await?));
        }
        Admin::Stop | Admin::Yield => {
            hub.supervisor.tell(SupervisorMsg::Stop);
            return Ok(AdminAnswer::Stopping);
        }
        Admin::Workers => return running_workers(hub).await.map(AdminAnswer::Workers),
        Admin::Memory { project, order, interface } => {
            return asks::change_memory(hub, *project, *order, interface)
                .await
                .map(AdminAnswer::Written);
        }
        Admin::Nearest { project, text } => {
            return crate::memory::nearest_ids(hub, &project, text).await.map(AdminAnswer::Nearest);
        }
        Admin::Console { known } => return Ok(AdminAnswer::Console(asks::console(hub, &known))),
        Admin::RefreshAsks => return asks::refresh(hub).await.map(|()| AdminAnswer::Done),
        Admin::Order { station, interface, order } => {
            return asks::submit(hub, station, interface, order).await.map(AdminAnswer::Order);
        }
        Admin::Holdings => return purge::holdings(hub).await.map(AdminAnswer::Holdings),
        Admin::LeaveAll => return purge::leave_all(hub).await.map(AdminAnswer::Holdings),
        Admin::Discard { collab } => {
            let is_gone = janitor::retire(hub, collab, None).await?;
            if !is_gone {
                return Err(Code::InvalidArgument.because("That collab has not ended."));
            }
            return Ok(AdminAnswer::Done);
        }
        Admin::OfferPairing { grants } => {
            check_grantable(hub, &grants)?;
            let offer = |reply| PeersMsg::OfferPairing(grants.clone(), reply);
            let (code, expires) = hub.peers.ask_with_retry(hub.time(), offer).await??;
            return Ok(AdminAnswer::PairingCode { code, expires });
        }
        Admin::Pair { code, grants } => {
            check_grantable(hub, &grants)?;
            let station = peer::pair(hub, &code, grants).await?;
            return Ok(rows(hub, |id| id == station));
        }
        Admin::Peers => {
            hub.reload_config();
            return Ok(rows(hub, |_| true));
        }
        Admin::AddPeer { host } => (probe(hub, &host).await?, HostEdit::Keep),
        Admin::SetTrust { station, trust } => (find(hub, &station).await?, HostEdit::Trust(trust)),
        Admin::Allow { station, grant } => {
            check_grantable(hub, &[grant].into())?;
            (grantee(hub, &station).await?, HostEdit::Allow(grant))
        }
        Admin::Deny { station, grant } => (peer::find(hub, &station)?, HostEdit::Deny(grant)),
        Admin::ForgetPeer { station } => (peer::find(hub, &station)?, HostEdit::Forget),
    };

    let before = rows(hub, |id| id == station);
    if matches!(edit, HostEdit::Forget) && hub.directory.interests.load().involve(station) {
        let problem = Code::InvalidTargets
            .because("That station shares a collab or an invitation with this one.");
        return Err(problem
            .hint("Leave the collab first, or cut the station off with `waystation peer block`."));
    }

    hub.peers
        .ask_with_retry(hub.time(), |reply| PeersMsg::Edit(station, edit.clone(), reply))
        .await??;
    Ok(if matches!(edit, HostEdit::Forget) { before } else { rows(hub, |id| id == station) })
}

/// Finds a known host, and scans first if there is none. A core that has only just started may not
/// have heard from the station yet.
async fn find(hub: &Hub, wanted: &str) -> Result<StationId, Failure> {
    if let Ok(station) = peer::find(hub, wanted) {
        return Ok(station);
    }
    let _ = discovery::scan(hub).await;
    peer::find(hub, wanted)
}

fn check_grantable(hub: &Hub, grants: &BTreeSet<Grant>) -> Result<(), Failure> {
    if hub.scratch.is_some() && !grants.is_empty() {
        return Err(Code::InvalidArgument
            .because(
                "With dispatch.persist false, no other station's master can have workers here.",
            )
            .hint("Take that key out of config.json, and run `waystation core stop`."));
    }
    Ok(())
}

/// Finds the station that is to get a grant. Any station can claim any name, so one that is not trusted
/// yet must be given by its fingerprint.
async fn grantee(hub: &Hub, wanted: &str) -> Result<StationId, Failure> {
    let station = find(hub, wanted).await?;
    let fingerprint = station.fingerprint();
    match hub.directory.trust(station) {
        Trust::Blocked => Err(Code::InvalidTargets.because("That station is blocked.").hint("Run `waystation peer trust` first.")),
        Trust::Stranger if !station.is_written_as(wanted) => Err(Code::InvalidTargets
            .because(format!("Station {fingerprint} is a stranger, and any station can give itself that name."))
            .hint("If `waystation status` there shows the same fingerprint, give the fingerprint instead.")),
        _ => Ok(station),
    }
}

async fn probe(hub: &Hub, host: &str) -> Result<StationId, Failure> {
    let host: HostPort =
        host.parse().map_err(|why| Code::InvalidArgument.because(format!("{host:?}: {why}")))?;
    let answer = discovery::ping(hub, &host).await?.map_err(|why| {
        let hint =
            "To keep trying a station that is down now, list it under `peers` in config.json.";
        Code::ProbeFailed.because(why).hint(hint)
    })?;
    match answer.beacon.key.id() {
        station if station == hub.id => {
            Err(Code::InvalidTargets.because("That is this station.").hint("Give another address."))
        }
        station => Ok(station),
    }
}

fn rows(hub: &Hub, wanted: impl Fn(StationId) -> bool) -> AdminAnswer {
    let world = hub.world();
    let rows = world.stations.iter().filter(|(id, _)| wanted(**id)).map(|(id, station)| PeerRow {
        instance_id: *id,
        fingerprint: id.fingerprint(),
        identity_name: station.name.clone(),
        address: station.address,
        trust: station.trust,
        paired: station.paired.is_some(),
        grants: station.grants.clone(),
        linked: world.link(*id) == LinkState::Up,
        last_seen_at: station.last_seen,
        syncs_memory: world
            .links
            .get(id)
            .is_some_and(|link| link.state == LinkState::Up && link.memory.is_some()),
    });
    AdminAnswer::Peers(rows.collect())
}

async fn running_workers(hub: &Hub) -> Result<Vec<RunningWorker>, Failure> {
    let mut workers = Vec::new();
    for summary in hub.collabs.ask(CollabsMsg::List).await? {
        if summary.group.as_ref().is_some_and(|group| !group.spawns.is_empty()) {
            workers.extend(collab::query(hub, summary.id, ReadRunningWorkers).await?);
        }
    }
    Ok(workers)
}
