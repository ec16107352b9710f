//! The parent of the peer actors. It keeps the known hosts, accepts links, and starts one actor for
//! each station that this one has business with.

mod about;
mod actor;
mod erasures;
mod known_hosts;
mod lines;
mod pairing;
mod queries;
mod receiving;
mod releases;
mod runs;
mod sending;
mod warnings;

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use actor::{Peer, PeerMsg};
use futures_util::future::join_all;
pub use known_hosts::find;
pub use pairing::pair;
use sending::RETRY_PAUSE;
use tokio::sync::Semaphore;
use warnings::OwnWarning;
use waystation_protocol::{
    beacon::Beacon,
    contact::Contact,
    count::Count,
    dispatch::Trust,
    ids::{CollabId, SessionId, StationId},
    notice::Event,
    peer::{About, Frame, KeyConflict},
    query::{PeerQuery, Response, Vote},
};
use waystation_rules::{timing::Due, world::KeyFileChange};
use waystation_sqlite::StoreError;
use waystation_store::outbox;

use crate::{
    directory::Port,
    hub::{Changed, Hub},
    messages::{DiscoveryMsg, KeyFinding, PeersMsg},
    net::{Link, Links, REBIND_PAUSE, RateLimiter, RateLimits, Stream},
    runtime::{Actor, Cx, Fault, Kind, Mailbox, Rate},
};

/// Links with stations that nobody here has invited or accepted.
const MAX_UNINVITED_LINKS: usize = 64;
/// Handshakes that may be under way at once. Welcome stations and strangers each get this many.
const MAX_HANDSHAKES: usize = 64;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(5);
/// How fast strangers may dial. Their keys are not known before the handshake.
const CALLERS: RateLimits = RateLimits {
    per_key: None,
    per_address: Rate { burst: 64, every: Duration::from_millis(250) },
    in_all: Rate { burst: 256, every: Duration::from_millis(20) },
};
/// How long a station may take to answer `meet` or `query`.
const MEET_LIMIT: Duration = Duration::from_millis(2_500);
/// An order takes longer. It is synced to disk, and a takeover asks other stations in its turn.
const ORDER_LIMIT: Duration = Duration::from_secs(10);
/// How long the goodbyes of a stopping core may take.
const CLOSE_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Rebind,
    /// The store may lack something that the directory knows of a host.
    SaveHosts,
    /// Until it fires, this warning about that station is not repeated.
    Warned(StationId, Event),
    /// Nothing has shown for a while that this station's key is in use elsewhere.
    OwnWarning,
    /// The last pairing code that could be used has expired.
    CodesExpired,
}

pub struct Peers {
    hub: Hub,
    links: Option<Arc<dyn Links>>,
    peers: BTreeMap<StationId, Mailbox<PeerMsg>>,
    own_warning: OwnWarning,
    guesses: RateLimiter,
    /// The sessions that have been told that a station and this one do not understand each other.
    asked_to_upgrade: BTreeMap<(StationId, SessionId), semver::Version>,
}

/// Whether `station` may link with this one.
pub fn is_admitted(hub: &Hub, station: StationId) -> bool {
    hub.directory.trust(station) != Trust::Blocked
        && (hub.config().accept_strangers || !hub.directory.is_uninvited(station))
}

/// Asks a known station to describe itself over an authenticated link. Returns None if it cannot
/// be reached.
pub async fn meet(hub: &Hub, station: StationId) -> Option<About> {
    let asking = hub.peers.ask_with_retry(hub.time(), |reply| PeersMsg::Meet(station, reply));
    hub.time().within(MEET_LIMIT, asking).await?.ok()?
}

/// What a known station answers, if it can be reached.
pub async fn query(hub: &Hub, station: StationId, query: PeerQuery) -> Option<Response> {
    let limit = if matches!(query, PeerQuery::Order(_)) { ORDER_LIMIT } else { MEET_LIMIT };
    let asking = hub
        .peers
        .ask_with_retry(hub.time(), |reply| PeersMsg::Query(station, query.clone(), reply));
    hub.time().within(limit, asking).await?.ok()?
}

/// Asks each station whether a member here may take the collab over. None stands for no answer.
pub async fn takeover_votes(
    hub: &Hub,
    collab: CollabId,
    stations: impl IntoIterator<Item = StationId>,
) -> Vec<(StationId, Option<Vote>)> {
    let ask = |station| async move {
        match query(hub, station, PeerQuery::TakeoverVote(collab)).await {
            Some(Response::Vote(vote)) => (station, Some(vote)),
            _ => (station, None),
        }
    };
    join_all(stations.into_iter().map(ask)).await
}

/// A new stream to a known station, if it can be reached.
pub async fn stream(hub: &Hub, station: StationId) -> Option<Stream> {
    meet(hub, station).await?;
    let streams = hub.peers.ask(|reply| PeersMsg::Streams(station, reply)).await.ok()??;
    streams.open().await.ok()
}

impl Actor for Peers {
    const KIND: Kind = Kind::Peers;
    type Args = Hub;
    type Msg = PeersMsg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        hub.directory.links.replace([]);
        hub.directory.identity_warning.store(None);
        if !hub.directory.stations.all().is_empty() {
            // This is a restart, and the actor before may have died with a save to repeat.
            cx.arm(Timer::SaveHosts, Due::In(RETRY_PAUSE));
        }
        let mut peers = Self {
            hub,
            links: None,
            peers: BTreeMap::new(),
            own_warning: OwnWarning::default(),
            guesses: RateLimiter::new(pairing::GUESSES),
            asked_to_upgrade: BTreeMap::new(),
        };
        peers.recheck(cx).await?;
        peers.bind(cx).await;
        Ok(peers)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: PeersMsg) -> Result<(), Fault> {
        match msg {
            PeersMsg::Accepted(link) => self.accept(cx, link).await,
            PeersMsg::Sighted(beacon, from) => {
                let Beacon { key, name, link_port, .. } = beacon;
                self.note_sighting(Contact { key, name, address: from, link_port }).await;
            }
            PeersMsg::Introduced(contact) => self.note_sighting(contact).await,
            PeersMsg::Query(station, query, reply) => {
                self.peer(cx, station).tell(PeerMsg::Query(query, reply))
            }
            PeersMsg::Learned(station, about, ip) => {
                match known_hosts::learned(&self.hub, station, about, ip).await {
                    Some(KeyFileChange::New) => self.warn_of(cx, station, KeyFinding::Moved).await,
                    Some(KeyFileChange::Returned) => {
                        let conflict = KeyConflict { other: None, gets_mail: true };
                        self.tell(station, PeerMsg::Send(Frame::KeyConflict(conflict)));
                        self.warn_of(cx, station, KeyFinding::InTurn).await;
                    }
                    None => {}
                }
            }
            PeersMsg::Copied(station, finding) => self.warn_of(cx, station, finding).await,
            PeersMsg::OwnKeyCopied(evidence) => self.warn_of_own_key(cx, evidence).await,
            PeersMsg::UpgradeNeeded(station, theirs) => self.ask_for_upgrade(station, theirs).await,
            PeersMsg::UnreadPayload(station) => self.tell(station, PeerMsg::UnreadPayload),
            PeersMsg::Posted(station, collab) => {
                self.peer(cx, station).tell(PeerMsg::Posted(collab))
            }
            PeersMsg::Erasures => {
                self.recheck(cx).await?;
                self.tell_all(|| PeerMsg::Erasures);
            }
            PeersMsg::Send(station, frame) => self.tell(station, PeerMsg::Send(frame)),
            PeersMsg::Meet(station, reply) => self.peer(cx, station).tell(PeerMsg::Meet(reply)),
            PeersMsg::Edit(station, edit, reply) => {
                let outcome = known_hosts::edit(&self.hub, station, edit).await;
                self.changed(cx);
                self.hub.announce(Changed::Stations);
                reply.send(outcome);
            }
            PeersMsg::OfferPairing(grants, reply) => {
                reply.send(self.offer_pairing(cx, grants).await)
            }
            PeersMsg::Redeem { source, secret, attempt } => {
                self.redeem(cx, source, secret, attempt).await
            }
            PeersMsg::Streams(station, reply) => self.tell(station, PeerMsg::Streams(reply)),
            PeersMsg::Changed => {
                self.changed(cx);
                self.spread_own_warning().await;
            }
            PeersMsg::Recheck => {
                self.recheck(cx).await?;
                self.tell_all(|| PeerMsg::Recheck);
            }
            PeersMsg::HostUnsaved => cx.keep_armed(Timer::SaveHosts, Due::In(RETRY_PAUSE)),
            PeersMsg::Endpoint(reply) => reply.send(self.links.clone()),
            PeersMsg::CatchUp(reply) => reply.send(()),
            PeersMsg::Retired(station) => {
                self.peers.remove(&station);
                self.hub.directory.links.set(&station, None);
                // Messages that were on their way to the actor are lost. If one announced new mail,
                // the outbox shows it, and the actor is started again.
                self.recheck(cx).await?;
            }
        }
        Ok(())
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, timer: Timer) -> Result<(), Fault> {
        match timer {
            Timer::Rebind => self.bind(cx).await,
            Timer::SaveHosts => known_hosts::save_all(&self.hub).await,
            Timer::CodesExpired => self.follow_codes(cx).await?,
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
        self.hub.discovery.tell(DiscoveryMsg::Announce);
        self.changed(cx);
    }

    /// Reloads the known hosts, and starts an actor for each station that is owed mail or notices.
    async fn recheck(&mut self, cx: &mut Cx<Self>) -> Result<(), StoreError> {
        known_hosts::load(&self.hub).await?;
        self.follow_codes(cx).await?;
        for station in self.hub.read(outbox::stations).await? {
            self.peer(cx, station);
        }

        let since = cx.time().now() - self.hub.config().message_ttl;
        let behind =
            self.hub.read(move |tx| waystation_store::erasures::stations_behind(tx, since));
        for station in behind.await? {
            if !self.hub.directory.is_uninvited(station) {
                self.peer(cx, station);
            }
        }

        self.changed(cx);
        self.hub.announce(Changed::Stations);
        Ok(())
    }

    fn changed(&mut self, cx: &mut Cx<Self>) {
        for station in &self.hub.directory.interests.load_full().linked {
            self.peer(cx, *station);
        }
        for station in self.hub.directory.paired() {
            self.peer(cx, station);
        }
        self.tell_all(|| PeerMsg::Changed);
    }

    fn peer(&mut self, cx: &mut Cx<Self>, station: StationId) -> &Mailbox<PeerMsg> {
        self.peers.entry(station).or_insert_with(|| {
            let peer = Mailbox::default();
            cx.supervise::<Peer>(station, &peer, (self.hub.clone(), station));
            peer
        })
    }

    async fn note_sighting(&self, contact: Contact) {
        known_hosts::sighted(&self.hub, &contact).await;
        self.tell(contact.key.id(), PeerMsg::Sighted);
    }

    fn tell(&self, station: StationId, msg: PeerMsg) {
        if let Some(peer) = self.peers.get(&station) {
            peer.tell(msg);
        }
    }

    fn tell_all(&self, msg: impl Fn() -> PeerMsg) {
        for peer in self.peers.values() {
            peer.tell(msg());
        }
    }

    async fn accept(&mut self, cx: &mut Cx<Self>, link: Link) {
        let station = link.key.id();
        let directory = &self.hub.directory;
        let uninvited =
            self.peers.keys().filter(|id| **id != station && directory.is_uninvited(**id));
        let has_room = !directory.is_uninvited(station) || uninvited.count() < MAX_UNINVITED_LINKS;
        // A stranger that may have a pairing code is let in to show it, and can do nothing else.
        let may_pair =
            directory.pairing_until.load().is_some() && directory.trust(station) != Trust::Blocked;
        if station == self.hub.id || !has_room || !(may_pair || is_admitted(&self.hub, station)) {
            return self.hub.counters.add(Count::RefusedLinks);
        }
        known_hosts::called(&self.hub, link.key, link.ip).await;
        self.peer(cx, station).tell(PeerMsg::Accepted(link));
    }
}

/// Does the handshake with each station that dials in. The addresses of welcome stations have their
/// own limit, so a flood of strangers cannot lock them out.
async fn answer_callers(hub: Hub, links: Arc<dyn Links>) {
    let mut limiter = RateLimiter::new(CALLERS);
    let room = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    let welcome_room = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    let mut handshakes = tokio::task::JoinSet::new();
    while let Some(caller) = links.accept().await {
        let stations = hub.directory.stations.all();
        let is_welcome = stations
            .iter()
            .any(|(id, known)| known.address.ip() == caller.ip && !hub.directory.is_uninvited(*id));
        let permit = if is_welcome {
            welcome_room.clone().try_acquire_owned().ok()
        } else {
            match room.clone().try_acquire_owned() {
                Ok(permit) if limiter.admit(None, caller.ip) => Some(permit),
                _ => None,
            }
        };
        let Some(permit) = permit else {
            hub.counters.add(Count::RateLimited);
            continue;
        };

        // Collect the finished handshakes, so that the set does not grow.
        while handshakes.try_join_next().is_some() {}
        let hub = hub.clone();
        handshakes.spawn(async move {
            if let Some(Ok(link)) = hub.time().within(HANDSHAKE_LIMIT, caller.handshake).await {
                hub.peers.tell(PeersMsg::Accepted(link));
            }
            drop(permit);
        });
    }
}
