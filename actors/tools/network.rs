//! Tools that look at the network.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    budget::Budget,
    config::HostPort,
    direct::Workplace,
    dispatch::Trust,
    error::{Code, Failure},
    ids::{SessionCode, SessionId, StationId},
    is_false,
    query::{PeerQuery, Response},
    session::SessionCard,
    text::{Line, Name},
    time::Timestamp,
};
use waystation_rules::world::LinkState;

use super::{Context, Tool, arguments::Bounded};
use crate::{discovery, hub::Hub, messages::ProbeAnswer, peer, session};

pub type PortNumber = Bounded<1, 65535>;

pub fn host_port(address: &str, port: Option<PortNumber>) -> Result<HostPort, Failure> {
    let host: HostPort = address.parse().map_err(|_| {
        let address = Name::fitted(address).quoted();
        Code::InvalidArgument.because(format!("address: {address} is no IP address or host name."))
    })?;
    Ok(HostPort { port: port.map_or(host.port, |port| port.0 as u16), ..host })
}

/// The other stations that gave these answers to a scan, or are linked with this one.
pub fn heard_stations(hub: &Hub, answers: &[ProbeAnswer]) -> BTreeSet<StationId> {
    let links = hub.directory.links.all();
    let linked = links.iter().filter(|(_, link)| link.state == LinkState::Up).map(|(id, _)| *id);
    answers
        .iter()
        .map(|answer| answer.beacon.key.id())
        .chain(linked)
        .filter(|id| *id != hub.id)
        .collect()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListHosts {}

#[derive(Serialize)]
pub struct Hosts {
    #[serde(rename = "self")]
    own: Own,
    hosts: Vec<Host>,
    #[serde(skip_serializing_if = "is_false")]
    more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Own {
    instance_id: StationId,
    identity_name: Name,
    port: u16,
    sessions: Vec<OwnSession>,
    session_count: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OwnSession {
    session_id: SessionId,
    #[serde(flatten)]
    row: SessionRow,
}

#[derive(Serialize)]
struct SessionRow {
    #[serde(flatten)]
    card: SessionCard,
    station: Name,
    /// Known only on this station and paired ones, as is `branch`.
    #[serde(skip_serializing_if = "Option::is_none")]
    project: Option<Line<200>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<Name>,
}

impl SessionRow {
    fn new(card: SessionCard, station: &Name, workplaces: &[Workplace]) -> Self {
        let workplace = workplaces.iter().find(|it| it.session_code == card.session_code);
        Self {
            card,
            station: station.clone(),
            project: workplace.map(|it| it.project.clone()),
            branch: workplace.and_then(|it| it.branch.clone()),
        }
    }
}

async fn workplaces_on(hub: &Hub, station: StationId) -> Vec<Workplace> {
    if !hub.directory.is_paired(station) {
        return Vec::new();
    }
    match peer::query(hub, station, PeerQuery::Workplaces {}).await {
        Some(Response::Workplaces(workplaces)) => workplaces,
        _ => Vec::new(),
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Host {
    instance_id: StationId,
    identity_name: Name,
    address: IpAddr,
    port: u16,
    last_seen_at: Timestamp,
    same_machine: bool,
    online: bool,
    participants: Participants,
    sessions: Vec<SessionCode>,
    /// Only from a station that trusts this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    session_details: Vec<SessionRow>,
    trust: Trust,
    /// Its sessions take direct mail from those here.
    #[serde(skip_serializing_if = "is_false")]
    paired: bool,
}

/// Whether sessions there can take seats.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
enum Participants {
    Supported,
    /// It has not described itself over a link.
    Unknown,
}

impl Tool for ListHosts {
    const NAME: &'static str = "ws_list_hosts";
    const ABOUT: &'static str = "Stations and their sessions, with name, project, branch and presence. `self` is this \
        station. An entry can be passed whole as a target of ws_create_collab or ws_invite.";
    const READ_ONLY: bool = true;
    type Output = Hosts;

    async fn run(self, cx: &mut Context) -> Result<Hosts, Failure> {
        let hub = &cx.hub;
        // This station's own sessions are worth listing even if nothing else can be.
        let (answers, note) = match discovery::scan(hub).await {
            Ok(answers) => (answers, None),
            Err(failure) => (Vec::new(), Some(format!("No scan was made: {}", failure.message))),
        };
        let heard = heard_stations(hub, &answers);
        let meetings = heard
            .iter()
            .map(|id| async { (*id, tokio::join!(peer::meet(hub, *id), workplaces_on(hub, *id))) });
        let own_workplaces = session::workplaces(hub).await;
        let mut abouts: BTreeMap<_, _> =
            futures_util::future::join_all(meetings).await.into_iter().collect();

        let world = hub.world();
        let interfaces = hub.env.network.interfaces();
        let hosts = world.stations.iter().filter_map(|(id, station)| {
            let (about, workplaces) = abouts.remove(id).unwrap_or_default();
            let online =
                about.is_some() || answers.iter().any(|answer| answer.beacon.key.id() == *id);
            let is_listed = online || station.added || station.trust != Trust::Stranger;
            if !is_listed {
                return None;
            }

            let address = station.address.ip();
            let (name, participants, cards) = match &about {
                Some(about) => (&about.name, Participants::Supported, &about.sessions[..]),
                None => (&station.name, Participants::Unknown, &[][..]),
            };
            let named = cards.iter().filter(|card| card.name.is_some()).cloned();
            Some(Host {
                instance_id: *id,
                identity_name: name.clone(),
                address,
                port: station.address.port(),
                last_seen_at: station.last_seen,
                same_machine: address.is_loopback()
                    || interfaces.iter().any(|own| own.ip == address),
                online,
                participants,
                sessions: cards.iter().map(|card| card.session_code).collect(),
                session_details: named
                    .map(|card| SessionRow::new(card, name, &workplaces))
                    .collect(),
                trust: station.trust,
                paired: station.paired.is_some(),
            })
        });
        let mut hosts: Vec<_> = hosts.collect();
        hosts.sort_by_key(|host| {
            (!host.online, host.trust != Trust::Trusted, host.identity_name.clone())
        });

        let sessions = world.sessions.iter().map(|(id, session)| OwnSession {
            session_id: id.clone(),
            row: SessionRow::new(session.card(id), &world.config.identity_name, &own_workplaces),
        });
        let (sessions, more_sessions) = Budget::beside(&hosts.first()).fit(sessions.collect());
        let own = Own {
            instance_id: hub.id,
            identity_name: world.config.identity_name.clone(),
            port: world.config.startup.port(),
            sessions,
            session_count: world.sessions.len(),
        };
        let (hosts, more_hosts) = Budget::beside(&(&own, &note)).fit(hosts);
        Ok(Hosts { own, hosts, more: more_sessions || more_hosts, note })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ping {
    /// An IP address or host name.
    address: String,
    /// The station's `port`, usually 7321.
    port: PortNumber,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Pong {
    Answered { reachable: bool, rtt_ms: f64, instance_id: StationId, identity_name: Name },
    Silent { reachable: bool, reason: String },
}

impl Tool for Ping {
    const NAME: &'static str = "ws_ping";
    const ABOUT: &'static str = "Probe one address, for a station that a scan does not find.";
    const READ_ONLY: bool = true;
    type Output = Pong;

    async fn run(self, cx: &mut Context) -> Result<Pong, Failure> {
        let host = host_port(&self.address, Some(self.port))?;
        Ok(match discovery::ping(&cx.hub, &host).await? {
            Ok(answer) => Pong::Answered {
                reachable: true,
                rtt_ms: answer.rtt.as_micros() as f64 / 1000.0,
                instance_id: answer.beacon.key.id(),
                identity_name: answer.beacon.name,
            },
            Err(reason) => Pong::Silent { reachable: false, reason },
        })
    }
}
