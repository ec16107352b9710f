//! Who is where, as immutable snapshots. Each entry has one actor that writes it; any may read it.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::Arc,
};

use arc_swap::{ArcSwap, ArcSwapOption};
use serde::{Deserialize, Serialize};

use crate::protocol::{
    consent::Gates,
    ids::{CollabId, KeyFileId, SessionId, StationId, StationKey},
    ipc::Profile,
    session::{Presence, SessionCard},
    team::{Grant, Trust},
    text::Name,
    time::Timestamp,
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
    /// Set while this station's key is in use in another place too. Written by the parent of the peers.
    pub identity_warning: ArcSwapOption<String>,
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
    /// Puts it in `slot`. A failure is logged once, however often the port is tried again.
    pub fn publish(self, slot: &ArcSwap<Self>) {
        if let Self::Failed(cause) = &self
            && **slot.load() != self
        {
            tracing::warn!("{cause}");
        }
        slot.store(Arc::new(self));
    }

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
    /// While its bridge is connected: the client's id for the conversation that it shows.
    pub conversation: Option<SessionId>,
    /// These outrank the config.
    pub gates: Gates<Option<bool>>,
}

impl Session {
    pub fn new(kind: SessionKind, profile: Profile) -> Self {
        Self { kind, profile, hook_key: None, conversation: None, gates: Gates::default() }
    }

    /// Whether this session has gone on in another conversation than `id`, and in another client than
    /// the one with `hook_key`. That client has then resumed what this one left behind, as by `/clear`.
    pub fn has_left(&self, id: &SessionId, hook_key: Option<&String>) -> bool {
        let is_same_client = hook_key.is_some() && hook_key == self.hook_key.as_ref();
        !is_same_client && self.conversation.as_ref().is_some_and(|shown| shown != id)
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
    #[serde(default)]
    pub key_files: KeyFiles,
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

/// The copies of its key file that a station has run from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyFiles {
    /// In the order in which they were first met.
    met: Vec<KeyFileId>,
    current: Option<KeyFileId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyFileChange {
    /// A move and a restore look like this, and so does a copy whose original is switched off.
    New,
    /// One that another had replaced is back, so both exist.
    Returned,
}

impl KeyFiles {
    const MAX: usize = 8;

    /// The station now runs from `file`.
    pub fn note(&mut self, file: KeyFileId) -> Option<KeyFileChange> {
        let is_known = self.met.contains(&file);
        if !is_known {
            if self.met.len() >= Self::MAX {
                self.met.remove(0);
            }
            self.met.push(file);
        }
        match self.current.replace(file) {
            None => None,
            Some(before) if before == file => None,
            Some(_) if is_known => Some(KeyFileChange::Returned),
            Some(_) => Some(KeyFileChange::New),
        }
    }

    /// Lowest for the one that was met first, and highest for one that never was.
    pub fn seniority(&self, file: Option<KeyFileId>) -> usize {
        self.met.iter().position(|met| Some(*met) == file).unwrap_or(usize::MAX)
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
