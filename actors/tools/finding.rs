//! Finds a collab by its name or id, and the station to ask for a seat in it.

use std::collections::BTreeSet;

use waystation_protocol::{
    error::{Code, Failure},
    ids::StationId,
    query::{Found, PeerQuery, Response, Wanted},
};
use waystation_rules::summary::Summary;

use super::{
    Context,
    network::{heard_stations, host_port},
    targets::Target,
};
use crate::{
    discovery,
    messages::{CollabsMsg, PeersMsg},
    peer,
};

/// How often a station may point to another as the manager's.
const MAX_REFERRALS: usize = 3;

/// What `station`, which may be this one, has under that name or id. None if it does not answer.
async fn ask(
    cx: &Context,
    station: StationId,
    query: &PeerQuery,
) -> Result<Option<Vec<Found>>, Failure> {
    let hub = &cx.hub;
    let response = if station == hub.id {
        hub.collabs
            .ask_with_retry(hub.time(), |reply| CollabsMsg::OwnQuery(query.clone(), reply))
            .await?
    } else {
        peer::query(hub, station, query.clone()).await
    };
    match response {
        Some(Response::Found(found)) => Ok(Some(found)),
        Some(Response::RateLimited) => {
            let problem = format!(
                "Station {} has had too many requests from strangers.",
                station.fingerprint()
            );
            Err(Code::LimitReached.because(problem).hint("Try again in a minute."))
        }
        _ => Ok(None),
    }
}

/// Asks all of `stations` at once. One that does not answer counts as having nothing.
pub async fn ask_all(
    cx: &Context,
    stations: BTreeSet<StationId>,
    query: &PeerQuery,
) -> Vec<(StationId, Found)> {
    let one = async |station| {
        let found = ask(cx, station, query).await.ok().flatten().unwrap_or_default();
        found.into_iter().map(move |found| (station, found))
    };
    let answers = futures_util::future::join_all(stations.into_iter().map(one)).await;
    answers.into_iter().flatten().collect()
}

/// Scans the network, and returns this station and all that can be heard.
pub async fn everyone(cx: &Context) -> BTreeSet<StationId> {
    let answers = discovery::scan(&cx.hub).await.unwrap_or_default();
    let mut stations = heard_stations(&cx.hub, &answers);
    stations.insert(cx.hub.id);
    stations
}

/// Finds the station that `target` names, by a probe or a scan if it is not known yet.
pub async fn locate(
    cx: &Context,
    target: &Target<Option<StationId>>,
) -> Result<StationId, Failure> {
    let hub = &cx.hub;
    let wanted = target.instance_id;
    let is_known = |id: &StationId| *id == hub.id || hub.directory.stations.get(id).is_some();
    let answer = match &target.address {
        Some(_) if wanted.is_some_and(|id| id == hub.id || hub.world().reaches(id)) => None,
        Some(address) => Some(discovery::ping(hub, &host_port(address, target.port)?).await?),
        None if wanted.is_none() => {
            return Err(Code::InvalidTargets
                .because("target needs an instanceId, or an address and a port."));
        }
        None if !wanted.as_ref().is_some_and(is_known) => {
            discovery::scan(hub).await?;
            None
        }
        None => None,
    };

    if let Some(id) = wanted
        && is_known(&id)
    {
        return Ok(id);
    }
    match answer {
        Some(Ok(answer)) if wanted.is_none() => Ok(answer.beacon.key.id()),
        Some(Err(reason)) => Err(Code::InvalidTargets.because(format!("target: {reason}"))),
        _ => Err(Code::InvalidTargets.because("No station with that instanceId answers.")),
    }
}

/// Asks one station, and then the one that it says is the manager's.
pub async fn find_at(
    cx: &Context,
    station: StationId,
    wanted: &Wanted,
) -> Result<(StationId, Found), Failure> {
    let fingerprint = station.fingerprint();
    let found = ask(cx, station, &PeerQuery::Find(wanted.clone())).await?.ok_or_else(|| {
        let problem =
            Code::InvalidTargets.because(format!("Station {fingerprint} does not answer."));
        problem.hint("It may be off, blocked here, or closed to strangers.")
    })?;
    match &found[..] {
        [one] => Ok(follow_referrals(cx, station, one.clone()).await),
        [] => Err(Code::CollabNotFound
            .because(format!("No session on station {fingerprint} is in such a collab."))
            .hint("Check the name with one of its members. It must match exactly.")),
        several => {
            let ids: Vec<_> = several.iter().map(|found| found.id().to_string()).collect();
            let problem = Code::InvalidArgument
                .because(format!("Station {fingerprint} has several collabs of that name."));
            Err(problem.hint(format!("Give a collabId with the target: {}.", ids.join(", "))))
        }
    }
}

/// Finds a collab by its id: where it was last known to be managed, or else by asking everyone.
pub async fn find_anywhere(
    cx: &Context,
    known: Option<&Summary>,
    wanted: &Wanted,
) -> Result<(StationId, Found), Failure> {
    let mut last_home = BTreeSet::new();
    if let Some(summary) = known
        && let Some(governance) = &summary.governance
    {
        last_home.insert(governance.home);
    }

    let query = PeerQuery::Find(wanted.clone());
    let mut found = ask_all(cx, last_home, &query).await;
    if found.is_empty() {
        found = ask_all(cx, everyone(cx).await, &query).await;
    }

    // The answer of the manager's own station is preferred, and what this station remembers comes last.
    let rank = |(station, found): &(StationId, Found)| {
        (!matches!(found, Found::Managed { host: None, .. }), *station == cx.hub.id)
    };
    match found.into_iter().min_by_key(rank) {
        Some((station, found)) => Ok(follow_referrals(cx, station, found).await),
        None => Err(Code::CollabNotFound
            .because("No station that answers has that collab.")
            .hint("Give a member's station as the target, or ask the manager for an invitation.")),
    }
}

/// Follows each station's pointer to the manager's. If that one does not answer, it is still returned,
/// because a request waits in the outbox until it is back.
async fn follow_referrals(
    cx: &Context,
    mut station: StationId,
    mut found: Found,
) -> (StationId, Found) {
    for _ in 0..MAX_REFERRALS {
        let Found::Managed { collab_id, host: Some(host), .. } = &found else { break };
        cx.hub.peers.tell(PeersMsg::Introduced(cx.hub.world().as_told_by(station, host.clone())));
        station = host.key.id();
        let answer =
            ask(cx, station, &PeerQuery::Find(Wanted::Id(*collab_id))).await.ok().flatten();
        match answer.into_iter().flatten().find(|next| next.id() == *collab_id) {
            Some(next) => found = next,
            None => break,
        }
    }
    (station, found)
}
