//! The outside, as the rules of a collab see it.

mod sessions;
mod stations;
mod worker_rules;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    sync::Arc,
};

pub use sessions::{ClosedSession, Session};
pub use stations::{KeyFileChange, KeyFiles, LinkInfo, LinkState, Station};
use waystation_protocol::{
    config::Config,
    consent::Gate,
    contact::{Contact, Names},
    delivery::Why,
    dispatch::{Candidate, Grant, Trust},
    ids::{CollabId, SeatId, SessionCode, SessionId, StationId},
    mail::Author,
    session::{DispatchRole, Presence, SessionCard, Toolset},
    signed::Signer,
    text::Name,
    time::Timestamp,
};
pub use worker_rules::{RulesSource, WorkerRules};

use crate::timing::Uptime;

/// All that a collab's rules may know of the outside, at one moment.
#[derive(Clone)]
pub struct World {
    pub me: StationId,
    pub signer: Arc<Signer>,
    pub link_port: u16,
    pub now: Timestamp,
    pub uptime: Uptime,
    pub worker_rules: Arc<WorkerRules>,
    pub config: Arc<Config>,
    pub sessions: Snapshot<SessionId, Session>,
    pub closed_sessions: Snapshot<SessionId, ClosedSession>,
    /// The sessions that have muted all direct mail.
    pub muting_direct: Snapshot<SessionId, ()>,
    pub stations: Snapshot<StationId, Station>,
    pub links: Snapshot<StationId, LinkInfo>,
    pub group_workers: Snapshot<CollabId, BTreeSet<SessionId>>,
    pub group_masters: Snapshot<CollabId, SeatId>,
    /// The groups that this station leads, and that have not ended.
    pub led_groups: Snapshot<CollabId, LedGroup>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LedGroup {
    pub has_branch: bool,
}

impl World {
    pub fn seat(&self, session: &SessionId) -> SeatId {
        SeatId { station: self.me, session: session.clone() }
    }

    pub fn names(&self, session: &SessionId) -> Option<Names> {
        let session = self.sessions.get(session)?.profile.name.clone();
        Some(Names { station: self.config.identity_name.clone(), session })
    }

    /// The sessions of this station, or those that a linked station has shown.
    pub fn cards(&self, station: StationId) -> Vec<SessionCard> {
        if station == self.me {
            return self.sessions.iter().map(|(id, session)| session.card(id)).collect();
        }
        self.links.get(&station).map(|link| link.sessions.clone()).unwrap_or_default()
    }

    pub fn session_name(&self, station: StationId, code: SessionCode) -> Option<Name> {
        self.cards(station).into_iter().find(|card| card.session_code == code)?.name
    }

    /// Whether `gate` asks `session`'s user.
    pub fn asks(&self, session: &SessionId, gate: Gate) -> bool {
        let own = self.sessions.get(session).and_then(|session| session.gates.get(gate));
        own.unwrap_or(self.config.gates.get(gate))
    }

    pub fn author(&self, session: &SessionId) -> Option<Author> {
        Some(Author::new(self.seat(session), self.names(session)?))
    }

    /// The dispatch group that has `session` as a worker.
    pub fn group_of(&self, session: &SessionId) -> Option<CollabId> {
        let (group, _) =
            self.group_workers.iter().find(|(_, workers)| workers.contains(session))?;
        Some(*group)
    }

    /// Whether `session` was started as a worker, or a group has it as one.
    pub fn is_worker(&self, session: &SessionId) -> bool {
        matches!(self.started_as(session), Some(DispatchRole::Worker(_)))
            || self.group_of(session).is_some()
    }

    pub fn toolset(&self, session: &SessionId) -> Toolset {
        match Toolset::of(self.started_as(session)) {
            Toolset::Plain if self.is_worker(session) => Toolset::Worker,
            toolset => toolset,
        }
    }

    fn started_as(&self, session: &SessionId) -> Option<&DispatchRole> {
        self.sessions.get(session)?.profile.dispatch_role.as_ref()
    }

    pub fn candidate(&self, id: &SessionId) -> Option<Candidate> {
        let session = self.sessions.get(id)?;
        Some(Candidate {
            who: self.author(id)?,
            interactivity: session.profile.interactivity,
            dispatch_role: session.profile.dispatch_role.clone(),
            presence: session.profile.presence,
            is_live: session.is_live(),
            asks: self.asks(id, Gate::Claim),
            group: self.group_of(id),
        })
    }

    pub fn candidates(&self) -> impl Iterator<Item = Candidate> {
        self.sessions.keys().filter_map(|id| self.candidate(id))
    }

    /// Whether a master on `station` has `grant` here. Every grant also needs `dispatch`.
    pub fn grants(&self, station: StationId, grant: Grant) -> bool {
        if station == self.me {
            return true;
        }
        // A group that is kept only in memory has no outbox to rely on, so it cannot span stations.
        if !self.config.startup.persist_dispatch {
            return false;
        }
        self.stations.get(&station).is_some_and(|known| {
            known.grants.contains(&Grant::Dispatch) && known.grants.contains(&grant)
        })
    }

    pub(crate) fn own_contact(&self) -> Contact {
        let address = (Ipv4Addr::LOCALHOST, self.config.startup.port()).into();
        let key = self.signer.key();
        let name = self.config.identity_name.clone();
        Contact { key, name, address, link_port: self.link_port }
    }

    pub fn contact(&self, station: StationId) -> Option<Contact> {
        if station == self.me {
            return Some(self.own_contact());
        }
        let Station { key, name, address, link_port, .. } =
            (**self.stations.get(&station)?).clone();
        Some(Contact { key, name, address, link_port })
    }

    /// A contact that `teller` gave, as it looks from here: loopback means the teller's machine.
    pub fn as_told_by(&self, teller: StationId, mut contact: Contact) -> Contact {
        if contact.address.ip().is_loopback()
            && let Some(teller) = self.stations.get(&teller)
        {
            contact.address.set_ip(teller.address.ip());
        }
        contact
    }

    /// Whether there is a live link with another station.
    pub fn reaches(&self, station: StationId) -> bool {
        station != self.me && self.link(station) == LinkState::Up
    }

    pub fn is_blocked(&self, station: StationId) -> bool {
        self.stations.get(&station).is_some_and(|known| known.trust == Trust::Blocked)
    }

    /// How a consent summary introduces `station`.
    pub fn describe(&self, station: StationId) -> String {
        let standing = if station == self.me {
            "this station"
        } else if self.trusts(station) {
            "trusted"
        } else {
            "a stranger"
        };
        format!("{standing}, fingerprint {}", station.fingerprint())
    }

    pub fn trusts(&self, station: StationId) -> bool {
        station == self.me || self.stations.get(&station).is_some_and(|s| s.trust == Trust::Trusted)
    }

    /// Whether `station` is this one, or is paired with it.
    pub fn is_own(&self, station: StationId) -> bool {
        station == self.me || self.stations.get(&station).is_some_and(|it| it.paired.is_some())
    }

    pub fn link(&self, station: StationId) -> LinkState {
        if station == self.me {
            return LinkState::Up;
        }
        self.links.get(&station).map(|link| link.state).unwrap_or_default()
    }

    pub fn is_unreachable(&self, station: StationId) -> bool {
        matches!(self.link(station), LinkState::Down | LinkState::Silent)
    }

    /// Whether mail for `station` waits until one of the two stations is upgraded.
    pub(crate) fn needs_upgrade(&self, station: StationId) -> bool {
        self.links.get(&station).is_some_and(|link| link.needs_upgrade)
    }

    /// Why mail for `station` waits, if nothing has been heard of it.
    pub fn why_unheard(&self, station: StationId) -> Why {
        if self.is_unreachable(station) {
            Why::StationOffline
        } else if self.needs_upgrade(station) {
            Why::UpgradeNeeded
        } else {
            Why::InFlight
        }
    }

    /// The presence of a seat here, or on a station that this one keeps a link with.
    pub fn presence(&self, seat: &SeatId) -> Presence {
        if seat.station == self.me {
            return self.sessions.get(&seat.session).map_or(Presence::Away, |s| s.profile.presence);
        }
        match self.links.get(&seat.station) {
            Some(link) if link.state == LinkState::Up => {
                let code = seat.session.code();
                let card = link.sessions.iter().find(|card| card.session_code == code);
                card.map_or(Presence::Away, |card| card.presence.unwrap_or_default())
            }
            Some(link) if link.state == LinkState::Silent => Presence::Offline,
            _ => Presence::Away,
        }
    }
}

#[cfg(test)]
impl World {
    /// A station by itself, with the default config and no session.
    pub fn bare(secret: u8) -> Self {
        let signer = Arc::new(Signer::from_secret(&[secret; 32]));
        Self {
            me: signer.key().id(),
            signer,
            link_port: 0,
            now: Timestamp::default(),
            uptime: Uptime::default(),
            worker_rules: Arc::new(WorkerRules {
                text: "Report often.".into(),
                source: RulesSource::Missing,
            }),
            config: Arc::new(
                Config::parse(b"", &waystation_protocol::text::Name::fitted("station")).unwrap(),
            ),
            sessions: Arc::default(),
            closed_sessions: Arc::default(),
            muting_direct: Arc::default(),
            stations: Arc::default(),
            links: Arc::default(),
            group_workers: Arc::default(),
            group_masters: Arc::default(),
            led_groups: Arc::default(),
        }
    }
}

pub type Snapshot<K, V> = Arc<BTreeMap<K, Arc<V>>>;
