//! Other stations: the book of known hosts, the door for links, and one actor for each station
//! that this one has business with.

mod actor;
mod book;
mod erasures;
mod lines;
mod queries;
mod runs;
mod sending;
mod warnings;
mod window;

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use actor::{Peer, PeerMsg};
pub use book::find;
use tokio::sync::Semaphore;
pub use warnings::Evidence;
use warnings::{Finding, OwnWarning};

use crate::{
    collab,
    directory::{KeyFileChange, Port},
    discovery,
    hub::Hub,
    net::{Count, Link, Links, REBIND_PAUSE, Ration, Rations, Stream, Streams},
    protocol::{
        beacon::Beacon,
        ids::{CollabId, StationId},
        notice::Event,
        peer::{About, Contact, Frame, KeyConflict},
        query::{Query, Response},
        team::{Grant, Trust},
    },
    runtime::{Actor, Addr, Cx, Due, Fault, Kind, Rate, Reply},
    store::{self, StoreError, outbox},
};

/// Links with stations that nobody here has invited or accepted.
const MAX_UNINVITED_LINKS: usize = 64;
/// Handshakes under way with addresses of no welcome station.
const MAX_HANDSHAKES: usize = 64;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(5);
const CALLERS: Rations = Rations {
    per_key: None,
    per_address: Rate { burst: 64, every: Duration::from_millis(250) },
    in_all: Rate { burst: 256, every: Duration::from_millis(20) },
};
/// How long a station may take to give an account of itself.
const MEET_LIMIT: Duration = Duration::from_millis(2_500);
/// How long the goodbyes of a stopping core may take.
const CLOSE_LIMIT: Duration = Duration::from_secs(1);

pub enum Msg {
    Accepted(Link),
    Sighted(Beacon, SocketAddr),
    /// A fellow member has said where a station is.
    Introduced(Contact),
    /// A link has confirmed a station's name and address.
    Learned(StationId, About, IpAddr),
    /// Another station's key is in use in two places.
    Copied(StationId, Finding),
    /// This station's is.
    OwnKeyCopied(Evidence),
    /// The outbox has something new.
    Posted(StationId, CollabId),
    /// The store has a new notice of erasure.
    Erasures,
    /// Sends a frame that may be lost.
    Send(StationId, Frame),
    Meet(StationId, Reply<Option<About>>),
    Query(StationId, Query, Reply<Option<Response>>),
    Streams(StationId, Reply<Option<Arc<dyn Streams>>>),
    Edit(StationId, Edit, Reply<Result<(), StoreError>>),
    /// Local sessions, the collabs' ties or the config have changed.
    Changed,
    /// The store may hold something that nobody has told us of.
    Recheck,
    /// Asks for the endpoint to dial from.
    Endpoint(Reply<Option<Arc<dyn Links>>>),
    /// Answered once all that was sent before it has been dealt with.
    CatchUp(Reply<()>),
    Retired(StationId),
}

/// What a person can do to a known host.
#[derive(Clone, Copy)]
pub enum Edit {
    Keep,
    Trust(Trust),
    /// Trusts it too.
    Allow(Grant),
    /// None: both.
    Deny(Option<Grant>),
    Forget,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Rebind,
    /// Until it fires, this warning about that station is not repeated.
    Warned(StationId, Event),
    /// Nothing has shown for a while that this station's key is in use elsewhere.
    OwnWarning,
}

pub struct Peers {
    hub: Hub,
    links: Option<Arc<dyn Links>>,
    peers: BTreeMap<StationId, Addr<Peer>>,
    own_warning: OwnWarning,
}

/// Whether `station` may link with this one.
pub fn is_admitted(hub: &Hub, station: StationId) -> bool {
    hub.directory.trust(station) != Trust::Blocked
        && (hub.config().accept_strangers || !hub.directory.is_uninvited(station))
}

/// A fresh account of a known station over an authenticated link, if it can be reached.
pub async fn meet(hub: &Hub, station: StationId) -> Option<About> {
    let asking = hub.peers.insist(hub.time(), |reply| Msg::Meet(station, reply));
    hub.time().within(MEET_LIMIT, asking).await?.ok()?
}

/// What a known station answers, if it can be reached.
pub async fn query(hub: &Hub, station: StationId, query: Query) -> Option<Response> {
    let asking = hub.peers.insist(hub.time(), |reply| Msg::Query(station, query.clone(), reply));
    hub.time().within(MEET_LIMIT, asking).await?.ok()?
}

/// A new stream to a known station, if it can be reached.
pub async fn stream(hub: &Hub, station: StationId) -> Option<Stream> {
    meet(hub, station).await?;
    hub.peers.ask(|reply| Msg::Streams(station, reply)).await.ok()??.open().await.ok()
}

impl Actor for Peers {
    const KIND: Kind = Kind::Peers;
    type Args = Hub;
    type Msg = Msg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        hub.directory.links.replace([]);
        hub.directory.identity_warning.store(None);
        let mut peers =
            Self { hub, links: None, peers: BTreeMap::new(), own_warning: OwnWarning::default() };
        peers.recheck(cx).await?;
        peers.bind(cx).await;
        Ok(peers)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: Msg) -> Result<(), Fault> {
        match msg {
            Msg::Accepted(link) => self.accept(cx, link).await,
            Msg::Sighted(beacon, from) => {
                let Beacon { key, name, link_port, .. } = beacon;
                self.sight(Contact { key, name, address: from, link_port }).await;
            }
            Msg::Introduced(contact) => self.sight(contact).await,
            Msg::Query(station, query, reply) => {
                self.peer(cx, station).tell(PeerMsg::Query(query, reply))
            }
            Msg::Learned(station, about, ip) => {
                match book::learned(&self.hub, station, about, ip).await {
                    Some(KeyFileChange::New) => self.warn_of(cx, station, Finding::Moved).await,
                    Some(KeyFileChange::Returned) => {
                        let conflict = KeyConflict { other: None, gets_mail: true };
                        self.tell(station, PeerMsg::Send(Frame::KeyConflict(conflict)));
                        self.warn_of(cx, station, Finding::InTurn).await;
                    }
                    None => {}
                }
            }
            Msg::Copied(station, finding) => self.warn_of(cx, station, finding).await,
            Msg::OwnKeyCopied(evidence) => self.warn_of_own_key(cx, evidence).await,
            Msg::Posted(station, collab) => self.peer(cx, station).tell(PeerMsg::Posted(collab)),
            Msg::Erasures => {
                self.recheck(cx).await?;
                self.peers.values().for_each(|peer| peer.tell(PeerMsg::Erasures));
            }
            Msg::Send(station, frame) => self.tell(station, PeerMsg::Send(frame)),
            Msg::Meet(station, reply) => self.peer(cx, station).tell(PeerMsg::Meet(reply)),
            Msg::Edit(station, edit, reply) => {
                let outcome = book::edit(&self.hub, station, edit).await;
                self.changed(cx);
                self.hub.collabs.tell(collab::Msg::WorldChanged);
                reply.send(outcome);
            }
            Msg::Streams(station, reply) => self.tell(station, PeerMsg::Streams(reply)),
            Msg::Changed => {
                self.changed(cx);
                self.spread_own_warning().await;
            }
            Msg::Recheck => {
                self.recheck(cx).await?;
                self.peers.values().for_each(|peer| peer.tell(PeerMsg::Recheck));
            }
            Msg::Endpoint(reply) => reply.send(self.links.clone()),
            Msg::CatchUp(reply) => reply.send(()),
            Msg::Retired(station) => {
                self.peers.remove(&station);
                self.hub.directory.links.set(&station, None);
                // It has dropped whatever was on its way to it.
                self.recheck(cx).await?;
            }
        }
        Ok(())
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, timer: Timer) -> Result<(), Fault> {
        match timer {
            Timer::Rebind => self.bind(cx).await,
            Timer::Warned(..) => {}
            Timer::OwnWarning => self.hub.directory.identity_warning.store(None),
        }
        Ok(())
    }

    async fn stop(&mut self, cx: &mut Cx<Self>) {
        cx.drain_children().await;
        if let Some(links) = &self.links {
            cx.time().within(CLOSE_LIMIT, links.close()).await;
        }
    }
}

impl Peers {
    async fn bind(&mut self, cx: &mut Cx<Self>) {
        let startup = &self.hub.config().startup;
        let at = SocketAddr::new(startup.listen, startup.link_port());
        let port = match self.hub.env.network.bind_links(at).await {
            Ok(links) => {
                cx.spawn(answer_callers(self.hub.clone(), links.clone()));
                Port::Open(self.links.insert(links).port())
            }
            Err(error) => {
                cx.arm(Timer::Rebind, Due::In(REBIND_PAUSE));
                Port::Failed(format!("UDP port {at} (linkPort) cannot be used: {error}"))
            }
        };
        port.publish(&self.hub.directory.link_port);
        self.hub.discovery.tell(discovery::Msg::Announce);
        self.changed(cx);
    }

    async fn recheck(&mut self, cx: &mut Cx<Self>) -> Result<(), StoreError> {
        book::load(&self.hub).await?;
        for station in self.hub.read(outbox::stations).await? {
            self.peer(cx, station);
        }
        let since = cx.time().now() - self.hub.config().message_ttl;
        for station in self.hub.read(move |tx| store::erasures::stations_behind(tx, since)).await? {
            if !self.hub.directory.is_uninvited(station) {
                self.peer(cx, station);
            }
        }
        self.changed(cx);
        self.hub.collabs.tell(collab::Msg::WorldChanged);
        Ok(())
    }

    fn changed(&mut self, cx: &mut Cx<Self>) {
        for station in &self.hub.directory.ties.load_full().linked {
            self.peer(cx, *station);
        }
        self.peers.values().for_each(|peer| peer.tell(PeerMsg::Changed));
    }

    fn peer(&mut self, cx: &mut Cx<Self>, station: StationId) -> &Addr<Peer> {
        self.peers.entry(station).or_insert_with(|| {
            let peer = Addr::default();
            cx.supervise(station, &peer, (self.hub.clone(), station));
            peer
        })
    }

    async fn sight(&self, contact: Contact) {
        book::sighted(&self.hub, &contact).await;
        self.tell(contact.key.id(), PeerMsg::Sighted);
    }

    fn tell(&self, station: StationId, msg: PeerMsg) {
        if let Some(peer) = self.peers.get(&station) {
            peer.tell(msg);
        }
    }

    async fn accept(&mut self, cx: &mut Cx<Self>, link: Link) {
        let (station, directory) = (link.key.id(), &self.hub.directory);
        let uninvited =
            self.peers.keys().filter(|id| **id != station && directory.is_uninvited(**id));
        let has_room = !directory.is_uninvited(station) || uninvited.count() < MAX_UNINVITED_LINKS;
        if station == self.hub.id || !has_room || !is_admitted(&self.hub, station) {
            return self.hub.counters.add(Count::RefusedLinks);
        }
        book::called(&self.hub, link.key, link.ip).await;
        self.peer(cx, station).tell(PeerMsg::Accepted(link));
    }
}

/// Shakes hands with callers. The addresses of welcome stations never wait behind strangers.
async fn answer_callers(hub: Hub, links: Arc<dyn Links>) {
    let (mut ration, room) = (Ration::new(CALLERS), Arc::new(Semaphore::new(MAX_HANDSHAKES)));
    let welcome_room = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    let mut handshakes = tokio::task::JoinSet::new();
    while let Some(caller) = links.accept().await {
        let stations = hub.directory.stations.all();
        let mut there = stations.iter().filter(|(_, known)| known.address.ip() == caller.ip);
        let permit = if there.any(|(id, _)| !hub.directory.is_uninvited(*id)) {
            welcome_room.clone().try_acquire_owned().ok()
        } else {
            room.clone().try_acquire_owned().ok().filter(|_| ration.admit(None, caller.ip))
        };
        let Some(permit) = permit else {
            hub.counters.add(Count::RateLimited);
            continue;
        };
        while handshakes.try_join_next().is_some() {}
        let hub = hub.clone();
        handshakes.spawn(async move {
            if let Some(Ok(link)) = hub.time().within(HANDSHAKE_LIMIT, caller.handshake).await {
                hub.peers.tell(Msg::Accepted(link));
            }
            drop(permit);
        });
    }
}
