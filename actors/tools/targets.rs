//! Turns the `targets` of an invitation into stations and sessions that are really there.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use waystation_protocol::{
    dispatch::Trust,
    error::{Code, Failure},
    ids::{InviteId, SessionCode, SessionId, StationId},
    ledger::MAX_SEATS,
    session::{self, SessionCard},
    text::Name,
    time::Timestamp,
};
use waystation_rules::{
    arguments::{Invitee, InvitesSent},
    world::LinkState,
};

use super::{
    Context,
    network::{PortNumber, host_port},
};
use crate::{discovery, hub::Hub, peer};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Target<Id = StationId> {
    pub instance_id: Id,
    /// With port: where to find a station that is not yet known.
    pub address: Option<String>,
    pub port: Option<PortNumber>,
    /// A session's code, id or unique name. Absent: every live session there.
    target_session_id: Option<String>,
    #[serde(rename = "identityName")]
    #[schemars(with = "Option<String>")]
    _identity_name: Option<IgnoredAny>,
    // The rest of a `ws_list_hosts` entry. They are named so that a misspelt `targetSessionId` is
    // refused, and does not invite the whole station.
    #[serde(rename = "lastSeenAt")]
    #[schemars(skip)]
    _last_seen_at: Option<IgnoredAny>,
    #[serde(rename = "sameMachine")]
    #[schemars(skip)]
    _same_machine: Option<IgnoredAny>,
    #[serde(rename = "online")]
    #[schemars(skip)]
    _online: Option<IgnoredAny>,
    #[serde(rename = "participants")]
    #[schemars(skip)]
    _participants: Option<IgnoredAny>,
    #[serde(rename = "sessions")]
    #[schemars(skip)]
    _sessions: Option<IgnoredAny>,
    #[serde(rename = "sessionDetails", alias = "sessionCount")]
    #[schemars(skip)]
    _session_details: Option<IgnoredAny>,
    #[serde(rename = "paired")]
    #[schemars(skip)]
    _paired: Option<IgnoredAny>,
    #[serde(rename = "trust")]
    #[schemars(skip)]
    _trust: Option<IgnoredAny>,
}

/// Why a station was not invited.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    /// It is not known, and did not answer.
    StationUnreachable,
    /// Another station answered at its address.
    WrongStation,
    StationBlocked,
    NoLiveSession,
    /// The station is invited all the same, and the invitation waits for it.
    StationOffline,
}

pub struct Resolved {
    station: StationId,
    invitee: Option<Invitee>,
    reason: Option<Obstacle>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Invited {
    instance_id: StationId,
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    invite_id: Option<InviteId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Obstacle>,
}

impl Target {
    /// The session that it names, as far as `cards` can tell.
    fn session(&self, cards: Option<&[SessionCard]>) -> Result<Option<SessionCode>, Failure> {
        let Some(wanted) = &self.target_session_id else { return Ok(None) };
        if let Some(cards) = cards {
            let cards: Vec<_> = cards.iter().collect();
            return Ok(Some(session::pick(wanted, &cards)?.session_code));
        }

        // With no list to check against, only a code or a full id is taken, since neither can be a name.
        if let Ok(code) = wanted.parse() {
            return Ok(Some(code));
        }
        if uuid::Uuid::try_parse(wanted).is_ok()
            && let Ok(id) = wanted.parse::<SessionId>()
        {
            return Ok(Some(id.code()));
        }
        let wanted = Name::fitted(wanted).quoted();
        let problem = format!("The session {wanted} cannot be looked up now.");
        Err(Code::InvalidTargets.because(problem).hint("Give its session code."))
    }

    /// The session that it names in an invitation that was sent, and which may have closed since.
    pub async fn invited_session(&self, cx: &Context) -> Result<Option<SessionCode>, Failure> {
        match self.session(None) {
            Ok(session) => Ok(session),
            Err(_) => self.session(self.cards(cx).await?.ok().as_deref()),
        }
    }

    /// The sessions of its station, if that can be reached now.
    async fn cards(&self, cx: &Context) -> Result<Result<Vec<SessionCard>, Obstacle>, Failure> {
        let hub = &cx.hub;
        let station = self.instance_id;
        if station == hub.id {
            let sessions = hub.directory.sessions.all();
            let others = sessions.iter().filter(|(id, _)| **id != cx.session);
            return Ok(Ok(others.map(|(id, session)| session.card(id)).collect()));
        }
        if hub.directory.trust(station) == Trust::Blocked {
            return Ok(Err(Obstacle::StationBlocked));
        }
        let is_another = self.look_for(hub).await?;
        Ok(match hub.directory.stations.get(&station) {
            None if is_another => Err(Obstacle::WrongStation),
            None => Err(Obstacle::StationUnreachable),
            Some(_) => peer::meet(hub, station)
                .await
                .map(|about| about.sessions)
                .ok_or(Obstacle::StationOffline),
        })
    }

    /// Probes for a station that has no link yet. Says whether another answered in its place.
    async fn look_for(&self, hub: &Hub) -> Result<bool, Failure> {
        let host = match &self.address {
            Some(address) => Some(host_port(address, self.port)?),
            None => None,
        };
        if hub.world().link(self.instance_id) == LinkState::Up {
            return Ok(false);
        }

        let is_known = hub.directory.stations.get(&self.instance_id).is_some();
        match host {
            Some(host) => {
                let answer = discovery::ping(hub, &host).await.ok().and_then(Result::ok);
                Ok(answer.is_some_and(|answer| answer.beacon.key.id() != self.instance_id))
            }
            None if is_known => Ok(false),
            None => {
                let _ = discovery::scan(hub).await;
                Ok(false)
            }
        }
    }
}

/// A session that is named but not there fails the whole call. A station that is not there fails
/// alone.
pub async fn resolve(cx: &Context, targets: &[Target]) -> Result<Vec<Resolved>, Failure> {
    if !(1..MAX_SEATS).contains(&targets.len()) {
        return Err(
            Code::InvalidTargets.because(format!("targets takes 1 to {} entries.", MAX_SEATS - 1))
        );
    }

    let cards = futures_util::future::join_all(targets.iter().map(|target| target.cards(cx))).await;
    let mut resolved = Vec::<Resolved>::new();
    for (target, cards) in targets.iter().zip(cards) {
        let station = target.instance_id;
        let cards = cards?;
        let (session, reason) = match &cards {
            Ok(cards) => match target.session(Some(cards))? {
                None if cards.is_empty() => (None, Some(Obstacle::NoLiveSession)),
                session => (Some(session), None),
            },
            Err(Obstacle::StationOffline) => {
                (Some(target.session(None)?), Some(Obstacle::StationOffline))
            }
            Err(obstacle) => (None, Some(*obstacle)),
        };

        let invitee = session.map(|session| Invitee {
            invite: InviteId(cx.hub.new_uuid()),
            station,
            session,
        });
        let is_repeated =
            |other: &Invitee| (other.station, Some(other.session)) == (station, session);
        if resolved.iter().filter_map(|earlier| earlier.invitee.as_ref()).any(is_repeated) {
            let problem = Code::InvalidTargets.because("Two targets name the same sessions.");
            return Err(problem.hint("Give each once."));
        }
        resolved.push(Resolved { station, invitee, reason });
    }
    Ok(resolved)
}

pub fn invitees(resolved: &[Resolved]) -> Vec<Invitee> {
    resolved.iter().filter_map(|target| target.invitee).collect()
}

/// One row for each target. The invitations' ids come from the collab, so a repeated call reports those
/// of its first attempt.
pub fn report(
    resolved: Vec<Resolved>,
    InvitesSent { invites, expires }: InvitesSent,
) -> Vec<Invited> {
    let mut invites = invites.into_iter();
    let row = |Resolved { station, invitee, reason }| {
        let invite_id = invitee.and_then(|_| invites.next());
        let ok = invite_id.is_some();
        let expires_at = invite_id.map(|_| expires);
        Invited { instance_id: station, ok, invite_id, expires_at, reason }
    };
    resolved.into_iter().map(row).collect()
}
