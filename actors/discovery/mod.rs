//! Finds stations: probes by broadcast and to known hosts, and answers others' probes.
//!
//! Addresses are never enumerated. What is learned here is only a hint, until a link confirms it.

mod asking;
mod scans;

use std::{collections::BTreeSet, net::SocketAddr, ops::RangeInclusive, sync::Arc, time::Duration};

pub use asking::{ping, scan};
pub use scans::Scan;
use scans::Scans;
use waystation_protocol::{
    VERSION,
    beacon::{Beacon, BeaconKind},
    config::DEFAULT_PORT,
    count::Count,
    dispatch::Trust,
    ids::{KeyProof, StationId},
    text::Name,
};
use waystation_rules::timing::Due;

use crate::{
    directory::Port,
    hub::Hub,
    messages::{DiscoveryMsg, OwnKeyEvidence, PeersMsg, ProbeAnswers},
    net::{Datagrams, Interface, REBIND_PAUSE, RateLimiter, RateLimits},
    peer,
    runtime::{Actor, Cx, Fault, Kind, Rate, Reply},
};

/// The ports that a broadcast tries, so that several stations can share a machine.
const PORTS: RangeInclusive<u16> = DEFAULT_PORT..=DEFAULT_PORT + 7;
/// How often the interfaces are read again. There is no portable way to be told of a new address.
const RESCAN_INTERFACES: Duration = Duration::from_secs(5);
/// The least time between two searches for stations that cannot be dialled.
const SEEK_PAUSE: Duration = Duration::from_secs(10);
const DATAGRAMS: RateLimits = RateLimits {
    per_key: Some(Rate { burst: 64, every: Duration::from_millis(50) }),
    per_address: Rate { burst: 128, every: Duration::from_millis(20) },
    in_all: Rate { burst: 1024, every: Duration::from_millis(2) },
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// The port was taken; try it again.
    Rebind,
    /// Look whether the machine's addresses have changed.
    Interfaces,
    /// Until it fires, `Seek` does nothing.
    SeekPause,
    /// Until it fires, no probe that claims this station's key is followed up.
    OwnKeyPause,
    /// A third of the scan's window is over: probe again, in case a datagram was lost.
    Repeat(u32),
    ScanOver(u32),
}

pub struct Discovery {
    hub: Hub,
    socket: Option<Arc<dyn Datagrams>>,
    interfaces: Vec<Interface>,
    scans: Scans,
    limiter: RateLimiter,
}

impl Actor for Discovery {
    const KIND: Kind = Kind::Discovery;
    type Args = Hub;
    type Msg = DiscoveryMsg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        let interfaces = hub.env.network.interfaces();
        let limiter = RateLimiter::new(DATAGRAMS);
        let mut discovery =
            Self { hub, socket: None, interfaces, scans: Scans::default(), limiter };
        discovery.bind(cx);
        cx.arm(Timer::Interfaces, Due::In(RESCAN_INTERFACES));
        Ok(discovery)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: DiscoveryMsg) -> Result<(), Fault> {
        match msg {
            DiscoveryMsg::Ping(addresses, reply) => _ = self.open(cx, Scan::ping(addresses, reply)),
            DiscoveryMsg::Scan(reply) => self.scan(cx, Some(reply)),
            DiscoveryMsg::Seek if cx.is_armed(&Timer::SeekPause) => {}
            DiscoveryMsg::Seek => {
                cx.arm(Timer::SeekPause, Due::In(SEEK_PAUSE));
                self.scan(cx, None);
            }
            DiscoveryMsg::Announce => self.scan(cx, None),
            DiscoveryMsg::Resolved(nonce, addresses) => {
                self.probe(nonce, &addresses);
                self.scans.resolved(nonce, addresses);
            }
            DiscoveryMsg::Datagram(bytes, from, done) => {
                self.receive(cx, &bytes, from);
                done.send(());
            }
        }
        Ok(())
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, timer: Timer) -> Result<(), Fault> {
        match timer {
            Timer::Rebind => self.bind(cx),
            Timer::Interfaces => {
                let interfaces = self.hub.env.network.interfaces();
                if interfaces != self.interfaces {
                    self.interfaces = interfaces;
                    self.scan(cx, None);
                }
                cx.arm(Timer::Interfaces, Due::In(RESCAN_INTERFACES));
            }
            Timer::SeekPause | Timer::OwnKeyPause => {}
            Timer::Repeat(nonce) => self.probe(nonce, &self.scans.unanswered(nonce)),
            Timer::ScanOver(nonce) => self.scans.close(nonce),
        }
        Ok(())
    }
}

impl Discovery {
    fn bind(&mut self, cx: &mut Cx<Self>) {
        let config = self.hub.config();
        let at = SocketAddr::new(config.startup.listen, config.startup.port());
        let network = self.hub.env.network.clone();
        let port = match network.bind_datagrams(at) {
            Ok(socket) => {
                self.listen(cx, socket.clone());
                self.socket = Some(socket);

                // Outside Windows, a socket that is bound to one address receives no broadcasts. A
                // second one is bound to the broadcast address for them.
                let own = self.interfaces.iter().find(|interface| interface.ip == at.ip());
                if config.discovery
                    && let Some(own) = own
                    && let Ok(broadcasts) =
                        network.bind_datagrams((own.everyone(), at.port()).into())
                {
                    self.listen(cx, broadcasts);
                }
                cx.me.tell(DiscoveryMsg::Announce);
                Port::Open(at.port())
            }
            Err(error) => {
                cx.arm(Timer::Rebind, Due::In(REBIND_PAUSE));
                Port::Failed(format!("UDP port {at} cannot be used: {error}"))
            }
        };
        port.publish(&self.hub.directory.discovery_port);
    }

    fn listen(&self, cx: &mut Cx<Self>, socket: Arc<dyn Datagrams>) {
        let me = cx.me.clone();
        let time = cx.time().clone();
        cx.spawn(async move {
            loop {
                match socket.receive().await {
                    Ok((bytes, from)) => {
                        // Waiting for the actor keeps a flood from piling up in its mailbox.
                        _ = me.ask(|done| DiscoveryMsg::Datagram(bytes, from, done)).await
                    }
                    // Windows reports here that an earlier probe found nobody.
                    Err(_) => time.sleep(Duration::from_millis(1)).await,
                }
            }
        });
    }

    fn scan(&mut self, cx: &mut Cx<Self>, reply: Option<Reply<ProbeAnswers>>) {
        let config = self.hub.config();
        let stations = self.hub.directory.stations.all();
        let known = stations.values().filter(|station| station.trust != Trust::Blocked);
        let mut targets: BTreeSet<_> = known.map(|station| station.address).collect();
        if config.discovery {
            let listen = config.startup.listen;
            for interface in &self.interfaces {
                if listen.is_unspecified() || interface.ip == listen {
                    targets.extend(PORTS.map(|port| SocketAddr::new(interface.everyone(), port)));
                }
            }
        }

        let Some(nonce) = self.open(cx, Scan::sweep(targets, config.peers.len(), reply)) else {
            return;
        };
        for host in config.peers.clone() {
            let me = cx.me.clone();
            let hub = self.hub.clone();
            cx.spawn(async move {
                let addresses = asking::resolve(&hub, &host).await.unwrap_or_default();
                me.tell(DiscoveryMsg::Resolved(nonce, addresses));
            });
        }
    }

    fn open(&mut self, cx: &mut Cx<Self>, scan: Scan) -> Option<u32> {
        if let Some(problem) = self.hub.directory.net_problem() {
            scan.fail(problem);
            return None;
        }

        let nonce = u32::from_le_bytes(self.hub.random());
        let window = self.hub.config().scan_window;
        self.scans.open(nonce, scan);
        self.probe(nonce, &self.scans.unanswered(nonce));
        cx.arm(Timer::Repeat(nonce), Due::In(window / 3));
        cx.arm(Timer::ScanOver(nonce), Due::In(window));
        Some(nonce)
    }

    fn probe(&self, nonce: u32, targets: &[SocketAddr]) {
        if let Some(probe) = self.beacon(BeaconKind::Probe, nonce, None) {
            for target in targets {
                self.send(&probe, *target);
            }
        }
    }

    fn send(&self, bytes: &[u8], to: SocketAddr) {
        let Some(socket) = &self.socket else { return };
        if let Err(error) = socket.send(bytes, to) {
            tracing::debug!("a datagram to {to} was not sent: {error}");
        }
    }

    /// Encodes a probe or an answer. Returns None while the link port is not open.
    fn beacon(&self, kind: BeaconKind, nonce: u32, proof: Option<KeyProof>) -> Option<Vec<u8>> {
        let Port::Open(link_port) = **self.hub.directory.link_port.load() else { return None };
        let config = self.hub.config();
        let announce = config.accept_strangers;
        let name = match kind {
            BeaconKind::Probe if !announce => Name::fitted(&self.hub.id.fingerprint()),
            _ => config.identity_name.clone(),
        };
        let beacon = Beacon {
            waystation: Beacon::FORMAT,
            kind,
            nonce,
            key: self.hub.env.signer.key(),
            name,
            link_port,
            version: Name::fitted(VERSION),
            announce,
            run: Some(self.hub.run),
            proof,
        };
        Some(beacon.encode())
    }

    fn receive(&mut self, cx: &mut Cx<Self>, bytes: &[u8], from: SocketAddr) {
        let Ok(beacon) = serde_json::from_slice::<Beacon>(bytes) else {
            return self.hub.counters.add(Count::MalformedFrames);
        };
        let station = beacon.key.id();
        if !self.limiter.admit(Some(station), from.ip()) {
            return self.hub.counters.add(Count::RateLimited);
        }

        let signer = self.hub.env.signer.clone();
        // Anyone can claim this station's key. Only the proof in the answer to a probe is believed.
        let rival = match beacon.run {
            Some(run) if station == self.hub.id && run != self.hub.run => Some(run),
            _ => None,
        };
        let sighting = PeersMsg::Sighted(beacon.clone(), from);
        match beacon.kind {
            BeaconKind::Probe => {
                let proof = rival.map(|_| signer.prove(beacon.nonce, self.hub.run));
                // An answer is never longer than its probe, so a forged sender address cannot be used
                // to multiply traffic.
                if let Some(answer) = self.beacon(BeaconKind::Answer, beacon.nonce, proof)
                    && answer.len() <= bytes.len()
                    && self.answers_probes_of(station)
                {
                    self.send(&answer, from);
                }
                if rival.is_some() && !cx.is_armed(&Timer::OwnKeyPause) {
                    cx.arm(Timer::OwnKeyPause, Due::In(SEEK_PAUSE));
                    self.open(cx, Scan::sweep([from].into(), 0, None));
                }
                if beacon.announce || self.hub.directory.stations.get(&station).is_some() {
                    self.hub.peers.tell(sighting);
                }
            }
            BeaconKind::Answer if self.scans.is_open(beacon.nonce) => {
                if rival.is_some_and(|run| beacon.proof == Some(signer.prove(beacon.nonce, run))) {
                    self.hub.peers.tell(PeersMsg::OwnKeyCopied(OwnKeyEvidence::Answered(from)));
                }
                // The sighting goes first, so that whoever waits for the scan finds the station known.
                self.hub.peers.tell(sighting);
                self.scans.answered(beacon, from);
            }
            BeaconKind::Answer => {}
        }
    }

    /// Whether a probe that claims to be from `station` is answered.
    fn answers_probes_of(&self, station: StationId) -> bool {
        station == self.hub.id || peer::is_admitted(&self.hub, station)
    }
}
