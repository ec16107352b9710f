//! Who is where, as immutable snapshots. Each entry has one actor that writes it; any may read it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::AtomicBool},
};

use arc_swap::{ArcSwap, ArcSwapOption};
use waystation_protocol::{
    ask::Ask,
    dispatch::Trust,
    ids::{CollabId, Nonce, SeatId, SessionId, StationId},
    time::Timestamp,
};
use waystation_rules::{
    outline::Standing,
    summary::PeerInterests,
    world::{ClosedSession, LedGroup, LinkInfo, Session, Snapshot, Station},
};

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
    /// Local sessions that are live or in their grace. Written by the session actors.
    pub sessions: Table<SessionId, Session>,
    /// The newest local sessions that direct mail can wait for. Written by the parent of the sessions.
    pub closed_sessions: Table<SessionId, ClosedSession>,
    /// The sessions that have muted all direct mail. Written by the parent of the sessions.
    pub muting_direct: Table<SessionId, ()>,
    /// Known hosts. Written by the parent of the peers.
    pub stations: Table<StationId, Station>,
    /// Written by each station's peer.
    pub links: Table<StationId, LinkInfo>,
    /// The local sessions that work in each dispatch group. A group writes its entry within the step
    /// that takes on a worker, so two groups never take the same session.
    pub group_workers: Table<CollabId, BTreeSet<SessionId>>,
    /// The master of each group in `group_workers`.
    pub group_masters: Table<CollabId, SeatId>,
    /// The groups that this station leads, and that have not ended.
    pub led_groups: Table<CollabId, LedGroup>,
    /// The collabs that are over, and so have no actor. Written by the parent of the collabs.
    pub ended_collabs: Table<CollabId, Standing>,
    /// Written by the parent of the collabs.
    pub interests: ArcSwap<PeerInterests>,
    /// The open asks of this station and of the paired ones, oldest first. Written by their actor.
    pub asks: ArcSwap<Vec<Arc<Ask>>>,
    /// Changes whenever the memory does. Written by the actor that keeps that in step, as is the next.
    pub memory_version: ArcSwapOption<Nonce>,
    /// A paired station has yet to fetch something of the memory.
    pub is_memory_owed: AtomicBool,
    /// Written by the actor that runs the embedding model.
    pub model: ArcSwap<ModelState>,
    /// Written by discovery.
    pub discovery_port: ArcSwap<Port>,
    /// Written by the parent of the peers.
    pub link_port: ArcSwap<Port>,
    /// Set while a pairing code of this station can be used. Written by the parent of the peers.
    pub pairing_until: ArcSwapOption<Timestamp>,
    /// Set while this station's key is in use in another place too. Written by the parent of the peers.
    pub identity_warning: ArcSwapOption<String>,
}

impl Directory {
    pub fn trust(&self, station: StationId) -> Trust {
        self.stations.get(&station).map_or(Trust::Stranger, |known| known.trust)
    }

    pub fn is_paired(&self, station: StationId) -> bool {
        self.stations.get(&station).is_some_and(|known| known.paired.is_some())
    }

    pub fn paired(&self) -> Vec<StationId> {
        self.stations.all().keys().copied().filter(|id| self.is_paired(*id)).collect()
    }

    /// Whether the station is neither trusted nor part of anything that a person here has begun.
    pub fn is_uninvited(&self, station: StationId) -> bool {
        self.trust(station) != Trust::Trusted && !self.interests.load().welcome.contains(&station)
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

    /// The port's number, or 0 if it is not open.
    pub fn number(&self) -> u16 {
        if let Self::Open(port) = self { *port } else { 0 }
    }
}

#[derive(Clone, Default, PartialEq)]
pub enum ModelState {
    /// It is not loaded, or not yet.
    #[default]
    Cold,
    Warm,
    /// Why it cannot be used.
    Failed(String),
}
