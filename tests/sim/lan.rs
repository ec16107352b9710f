//! A network in memory. It is harsher than QUIC: a link may lose, repeat and reorder frames.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard},
};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use tokio::{sync::mpsc, time::sleep};
use waystation_protocol::ids::StationKey;

use super::dice::Dice;
use crate::net::{Caller, Datagrams, Interface, Link, Links, Network, Stream, Streams};

type Datagram = (Vec<u8>, SocketAddr);

type Tap = Box<dyn FnMut(Bytes) -> Bytes>;

thread_local! {
    /// Sees, and may change, each frame and datagram of the simulation on this thread.
    pub static TAP: RefCell<Tap> = RefCell::new(Box::new(|bytes| bytes));
}

#[derive(Clone)]
pub struct Lan(Arc<Mutex<Wires>>);

pub struct Wires {
    /// The chance that a frame is lost, and also that it comes twice.
    pub noise: f64,
    /// Directions in which nothing passes.
    pub cut: BTreeSet<(IpAddr, IpAddr)>,
    /// Machines that are off or asleep.
    pub dark: BTreeSet<IpAddr>,
    dice: Dice,
    hosts: u8,
    sockets: BTreeMap<SocketAddr, mpsc::UnboundedSender<Datagram>>,
    doors: BTreeMap<SocketAddr, (StationKey, mpsc::UnboundedSender<Caller>)>,
}

impl Wires {
    fn passes(&self, from: IpAddr, to: IpAddr) -> bool {
        !self.cut.contains(&(from, to)) && !self.dark.contains(&from) && !self.dark.contains(&to)
    }
}

impl Lan {
    pub fn new(dice: Dice) -> Self {
        let (cut, dark, sockets, doors) = Default::default();
        Self(Arc::new(Mutex::new(Wires { noise: 0.0, cut, dark, dice, hosts: 0, sockets, doors })))
    }

    pub fn wires(&self) -> MutexGuard<'_, Wires> {
        self.0.lock().unwrap()
    }

    pub fn plug_in(&self, key: StationKey) -> Card {
        let mut wires = self.wires();
        wires.hosts += 1;
        Card { lan: self.clone(), ip: Ipv4Addr::new(10, 0, 0, wires.hosts), key }
    }

    /// Calls `arrive` after a while: once, twice or never.
    fn transmit<F>(&self, from: IpAddr, to: IpAddr, arrive: impl Fn() -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let wires = self.wires();
        let Wires { noise, dice, .. } = &*wires;
        if wires.passes(from, to) && !dice.chance(*noise) {
            for _ in 0..1 + u8::from(dice.chance(*noise)) {
                let delay =
                    if dice.chance(*noise) { dice.millis(3, 800) } else { dice.millis(2, 2) };
                let arrival = arrive();
                tokio::spawn(sleep(delay).then(|()| arrival));
            }
        }
    }

    /// One direction of a link.
    fn wire(
        &self,
        from: IpAddr,
        to: IpAddr,
    ) -> (mpsc::Sender<Bytes>, mpsc::Receiver<io::Result<Bytes>>) {
        let (outgoing, mut sent) = mpsc::channel::<Bytes>(Link::OUTGOING_FRAMES);
        let (arrived, incoming) = mpsc::channel(1);
        let lan = self.clone();
        tokio::spawn(async move {
            while let Some(frame) = sent.recv().await {
                let frame = TAP.with_borrow_mut(|tap| tap(frame));
                lan.transmit(from, to, || {
                    let arrived = arrived.clone();
                    let frame = frame.clone();
                    async move { _ = arrived.send(Ok(frame)).await }
                });
            }
            // The other end hears of the close only if there is a way through.
            if !lan.wires().passes(from, to) {
                arrived.closed().await;
            }
        });
        (outgoing, incoming)
    }
}

/// One machine's place on the network.
#[derive(Clone)]
pub struct Card {
    lan: Lan,
    pub ip: Ipv4Addr,
    key: StationKey,
}

struct Socket<T> {
    card: Card,
    at: SocketAddr,
    queue: tokio::sync::Mutex<mpsc::UnboundedReceiver<T>>,
}

impl Card {
    fn socket<T>(&self, port: u16) -> (Arc<Socket<T>>, mpsc::UnboundedSender<T>) {
        let (sender, queue) = mpsc::unbounded_channel();
        (
            Arc::new(Socket {
                card: self.clone(),
                at: (self.ip, port).into(),
                queue: queue.into(),
            }),
            sender,
        )
    }
}

impl Network for Card {
    fn interfaces(&self) -> Vec<Interface> {
        vec![Interface { ip: self.ip, netmask: Ipv4Addr::new(255, 255, 255, 0) }]
    }

    fn bind_datagrams(&self, at: SocketAddr) -> io::Result<Arc<dyn Datagrams>> {
        let (socket, sender) = self.socket(at.port());
        self.lan.wires().sockets.insert(socket.at, sender);
        Ok(socket)
    }

    fn bind_links(&self, at: SocketAddr) -> BoxFuture<'_, io::Result<Arc<dyn Links>>> {
        let (socket, sender) = self.socket(at.port());
        self.lan.wires().doors.insert(socket.at, (self.key, sender));
        std::future::ready(Ok(socket as Arc<dyn Links>)).boxed()
    }
}

impl Datagrams for Socket<Datagram> {
    fn send(&self, bytes: &[u8], to: SocketAddr) -> io::Result<()> {
        let lan = &self.card.lan;
        let everyone = self.card.interfaces()[0].everyone();
        let bytes = TAP.with_borrow_mut(|tap| tap(Bytes::copy_from_slice(bytes)));
        let mut sockets = lan.wires().sockets.clone();
        sockets.retain(|at, _| at.port() == to.port() && [at.ip(), everyone].contains(&to.ip()));
        for (at, socket) in sockets {
            lan.transmit(self.at.ip(), at.ip(), || {
                let socket = socket.clone();
                let datagram = (bytes.to_vec(), self.at);
                async move { _ = socket.send(datagram) }
            });
        }
        Ok(())
    }

    fn receive(&self) -> BoxFuture<'_, io::Result<Datagram>> {
        async { self.queue.lock().await.recv().await.ok_or(io::ErrorKind::NotConnected.into()) }
            .boxed()
    }
}

impl Links for Socket<Caller> {
    fn port(&self) -> u16 {
        self.at.port()
    }

    /// Like a real dial, it hangs if nobody answers.
    fn dial(&self, key: StationKey, at: Vec<SocketAddr>) -> BoxFuture<'_, io::Result<Link>> {
        Box::pin(async move {
            let lan = &self.card.lan;
            let here = self.at.ip();
            let acceptor = |at: &SocketAddr| {
                let wires = lan.wires();
                let (owner, acceptor) = wires.doors.get(at)?;
                let is_open = wires.passes(here, at.ip())
                    && wires.passes(at.ip(), here)
                    && !acceptor.is_closed();
                (*owner == key && is_open).then(|| (at.ip(), acceptor.clone()))
            };
            let Some((there, acceptor)) = at.iter().find_map(acceptor) else {
                return std::future::pending().await;
            };
            let (outgoing, they_read) = lan.wire(here, there);
            let (they_write, incoming) = lan.wire(there, here);
            let theirs = Link {
                key: self.card.key,
                ip: here,
                outgoing: they_write,
                incoming: they_read,
                streams: Arc::new(NoStreams),
            };
            let _ = acceptor
                .send(Caller { ip: here, handshake: std::future::ready(Ok(theirs)).boxed() });
            Ok(Link { key, ip: there, outgoing, incoming, streams: Arc::new(NoStreams) })
        })
    }

    fn accept(&self) -> BoxFuture<'_, Option<Caller>> {
        async { self.queue.lock().await.recv().await }.boxed()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        std::future::ready(()).boxed()
    }
}

/// Files are real ones, so the tests with processes cover them.
struct NoStreams;

impl Streams for NoStreams {
    fn open(&self) -> BoxFuture<'_, io::Result<Stream>> {
        std::future::ready(Err(io::ErrorKind::Unsupported.into())).boxed()
    }

    fn accept(&self) -> BoxFuture<'_, io::Result<Stream>> {
        self.open()
    }
}
