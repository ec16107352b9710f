//! Who is where, as immutable snapshots. Each entry has one actor that writes it; any may read it.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize};

use crate::{
    config::Config,
    dispatch::RulesFile,
    protocol::{
        consent::{Gate, Gates},
        ids::{CollabId, SeatId, SessionId, StationId, StationKey},
        ipc::{Profile, Trust},
        mail::{Author, Why},
        peer::{Contact, Names},
        session::{Presence, SessionCard},
        signed::Signer,
        team::{Grant, Prospect},
        text::Name,
        time::Timestamp,
    },
    runtime::Uptime,
};

pub type Snapshot<K, V> = Arc<BTreeMap<K, Arc<V>>>;

/// A map that is replaced whole on each change.
pub struct Table<K, V>(ArcSwap<BTreeMap<K, Arc<V>>>);

impl<K: Ord + Clone, V: PartialEq> Table<K, V> {
    pub fn all(&self) -> Snapshot<K, V> {
        self.0.load_full()
    }

    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.0.load().get(key).cloned()
    }

    /// Sets or removes an entry, and says whether that changed anything.
    pub fn set(&self, key: &K, value: Option<V>) -> bool {
        let value = value.map(Arc::new);
        let changed = self.get(key) != value;
        if changed {
            self.0.rcu(|old| {
                let mut new = BTreeMap::clone(old);
                match value.clone() {
                    Some(value) => new.insert(key.clone(), value),
                    None => new.remove(key),
                };
                new
            });
        }
        changed
    }

    pub fn replace(&self, entries: impl IntoIterator<Item = (K, V)>) {
        self.0.store(Arc::new(entries.into_iter().map(|(k, v)| (k, Arc::new(v))).collect()));
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(ArcSwap::default())
    }
}

#[derive(Default)]
pub struct Directory {
    /// Local sessions that are live or in their grace. Written by the seats.
    pub sessions: Table<SessionId, Session>,
    /// Known hosts. Written by the parent of the peers.
    pub stations: Table<StationId, Station>,
    /// Written by each station's peer.
    pub links: Table<StationId, LinkInfo>,
    /// The local sessions that each dispatch group has. A group writes its own within the step that
    /// binds one, so no two bind the same.
    pub crews: Table<CollabId, BTreeSet<SessionId>>,
    /// Written by the parent of the collabs.
    pub ties: ArcSwap<Ties>,
    /// Written by discovery.
    pub discovery_port: ArcSwap<Port>,
    /// Written by the parent of the peers.
    pub link_port: ArcSwap<Port>,
}

impl Directory {
    pub fn trust(&self, station: StationId) -> Trust {
        self.stations.get(&station).map_or(Trust::Stranger, |known| known.trust)
    }

    /// Neither trusted nor part of anything that a person here has begun.
    pub fn is_uninvited(&self, station: StationId) -> bool {
        self.trust(station) != Trust::Trusted && !self.ties.load().welcome.contains(&station)
    }

    /// Why other stations cannot reach this one, if they cannot.
    pub fn net_problem(&self) -> Option<String> {
        [&self.discovery_port, &self.link_port].into_iter().find_map(|port| match &**port.load() {
            Port::Open(_) => None,
            Port::Opening => Some("the network is starting".into()),
            Port::Failed(cause) => Some(cause.clone()),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Port {
    #[default]
    Opening,
    Open(u16),
    Failed(String),
}

impl Port {
    /// 0 unless it is open.
    pub fn number(&self) -> u16 {
        if let Self::Open(port) = self { *port } else { 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum SessionKind {
    /// An AI client with a bridge.
    Client,
    /// A person or a script on the command line. Its seats last until it leaves.
    Command,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    pub kind: SessionKind,
    pub profile: Profile,
    pub hook_key: Option<String>,
    /// These outrank the config.
    pub gates: Gates<Option<bool>>,
}

impl Session {
    pub fn new(kind: SessionKind, profile: Profile) -> Self {
        Self { kind, profile, hook_key: None, gates: Gates::default() }
    }

    pub fn card(&self, id: &SessionId) -> SessionCard {
        let Profile { name, presence, .. } = self.profile.clone();
        SessionCard { session_code: id.code(), name: Some(name), presence: Some(presence) }
    }

    /// Whether an invitation to the whole station is for this session too.
    pub fn is_live(&self) -> bool {
        self.kind == SessionKind::Command || self.profile.presence != Presence::Away
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Station {
    pub key: StationKey,
    pub name: Name,
    /// Where it answers probes.
    pub address: SocketAddr,
    pub link_port: u16,
    /// Name and address came over a link, so no datagram may change them.
    pub verified: bool,
    /// A person added it, so it is never forgotten to make room.
    pub added: bool,
    pub last_seen: Timestamp,
    #[serde(default)]
    pub grants: BTreeSet<Grant>,
    #[serde(skip)]
    pub trust: Trust,
    /// Other link addresses that datagrams have claimed for it, newest last.
    #[serde(skip)]
    pub rumours: Vec<SocketAddr>,
}

impl Station {
    pub fn link_addresses(&self) -> Vec<SocketAddr> {
        let last = SocketAddr::new(self.address.ip(), self.link_port);
        self.rumours.iter().copied().chain([last]).filter(|at| at.port() != 0).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LinkState {
    Up,
    /// The first attempt is under way.
    #[default]
    Connecting,
    Down,
    /// Down for `sessionSeatTimeoutMs`.
    Silent,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LinkInfo {
    pub state: LinkState,
    pub sessions: Vec<SessionCard>,
}

/// What the collabs need of stations and sessions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ties {
    /// Stations to keep a link with.
    pub linked: BTreeSet<StationId>,
    /// Stations that a session here has invited, accepted or sits with.
    pub welcome: BTreeSet<StationId>,
    /// Stations whose invitation or request to join is unanswered.
    pub inviting: BTreeSet<StationId>,
    /// Local sessions with a seat or an invitation.
    pub sessions: BTreeSet<SessionId>,
    /// A collab that is governed here has lost its manager, and awaits the next.
    pub is_handing_over: bool,
}

impl Ties {
    pub fn involve(&self, station: StationId) -> bool {
        self.welcome.contains(&station) || self.inviting.contains(&station)
    }
}

/// All that a collab's rules may know of the outside, at one moment.
#[derive(Clone)]
pub struct World {
    pub me: StationId,
    pub signer: Arc<Signer>,
    pub link_port: u16,
    pub now: Timestamp,
    pub uptime: Uptime,
    pub rules_file: RulesFile,
    pub config: Arc<Config>,
    pub sessions: Snapshot<SessionId, Session>,
    pub stations: Snapshot<StationId, Station>,
    pub links: Snapshot<StationId, LinkInfo>,
    pub crews: Snapshot<CollabId, BTreeSet<SessionId>>,
}

impl World {
    pub fn seat(&self, session: &SessionId) -> SeatId {
        SeatId { station: self.me, session: session.clone() }
    }

    pub fn names(&self, session: &SessionId) -> Option<Names> {
        let session = self.sessions.get(session)?.profile.name.clone();
        Some(Names { station: self.config.identity_name.clone(), session })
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
        self.crews.iter().find_map(|(group, crew)| crew.contains(session).then_some(*group))
    }

    pub fn prospect(&self, id: &SessionId) -> Option<Prospect> {
        let session = self.sessions.get(id)?;
        Some(Prospect {
            who: self.author(id)?,
            attendance: session.profile.attendance,
            duty: session.profile.duty.clone(),
            presence: session.profile.presence,
            is_live: session.is_live(),
            asks: self.asks(id, Gate::Claim),
            group: self.group_of(id),
        })
    }

    pub fn prospects(&self) -> impl Iterator<Item = Prospect> {
        self.sessions.keys().filter_map(|id| self.prospect(id))
    }

    /// Whether a master on `station` may do that here. A group in memory has no outbox to rely on.
    pub fn grants(&self, station: StationId, grant: Grant) -> bool {
        let has = |known: &Arc<Station>| {
            known.grants.contains(&Grant::Dispatch) && known.grants.contains(&grant)
        };
        station == self.me
            || (self.config.startup.persist_dispatch
                && self.stations.get(&station).is_some_and(has))
    }

    pub fn own_contact(&self) -> Contact {
        let address = (Ipv4Addr::LOCALHOST, self.config.startup.port()).into();
        let (key, name) = (self.signer.key(), self.config.identity_name.clone());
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
        if let Some(teller) =
            self.stations.get(&teller).filter(|_| contact.address.ip().is_loopback())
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
        let standing = match () {
            () if station == self.me => "this station",
            () if self.trusts(station) => "trusted",
            () => "a stranger",
        };
        format!("{standing}, fingerprint {}", station.fingerprint())
    }

    pub fn trusts(&self, station: StationId) -> bool {
        station == self.me || self.stations.get(&station).is_some_and(|s| s.trust == Trust::Trusted)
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

    /// Why mail for `station` waits, if nothing has been heard of it.
    pub fn why_unheard(&self, station: StationId) -> Why {
        if self.is_unreachable(station) { Why::StationOffline } else { Why::InFlight }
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
        let signer = Arc::new(Signer(iroh::SecretKey::from_bytes(&[secret; 32])));
        Self {
            me: signer.key().id(),
            signer,
            link_port: 0,
            now: Timestamp::default(),
            uptime: Uptime::default(),
            rules_file: Arc::new(|| Ok(Vec::new())),
            config: Arc::new(Config::parse(b"", &Name::fitted("station")).unwrap()),
            sessions: Arc::default(),
            stations: Arc::default(),
            links: Arc::default(),
            crews: Arc::default(),
        }
    }
}
