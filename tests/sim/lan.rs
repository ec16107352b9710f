//! A network in memory. It is harsher than QUIC: a link may lose, repeat and reorder frames.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use tokio::{sync::mpsc, time::sleep};
use waystation_protocol::ids::StationKey;

use super::{rng::Rng, streams::SimStreams};
use crate::net::{Caller, Datagrams, Interface, Link, Links, Network};

const LATENCY: Duration = Duration::from_millis(2);

type Datagram = (Vec<u8>, SocketAddr);

type Rewrite = Box<dyn FnMut(Bytes) -> Bytes>;

thread_local! {
    static TAP: RefCell<Option<Rewrite>> = const { RefCell::new(None) };
}

/// Until it is dropped, it sees and may change each frame and datagram on this thread.
#[must_use]
pub struct Tap(());

impl Tap {
    pub fn install(rewrite: impl FnMut(Bytes) -> Bytes + 'static) -> Self {
        TAP.set(Some(Box::new(rewrite)));
        Self(())
    }

    fn apply(bytes: Bytes) -> Bytes {
        TAP.with_borrow_mut(|tap| match tap {
            Some(rewrite) => rewrite(bytes),
            None => bytes,
        })
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        TAP.set(None);
    }
}

#[derive(Clone)]
pub struct Lan(Arc<Mutex<LanState>>);

pub struct LanState {
    /// The chance that a frame is lost. It is as likely to come twice, and to be delayed.
    pub noise: f64,
    /// Directions in which nothing passes.
    pub cut: BTreeSet<(IpAddr, IpAddr)>,
    /// Machines that are off or asleep.
    pub offline: BTreeSet<IpAddr>,
    rng: Rng,
    hosts: u8,
    sockets: BTreeMap<SocketAddr, mpsc::UnboundedSender<Datagram>>,
    listeners: BTreeMap<SocketAddr, (StationKey, mpsc::UnboundedSender<Caller>)>,
}

impl LanState {
    fn passes(&self, from: IpAddr, to: IpAddr) -> bool {
        !self.cut.contains(&(from, to))
            && !self.offline.contains(&from)
            && !self.offline.contains(&to)
    }
}

impl Lan {
    pub fn new(rng: Rng) -> Self {
        Self(Arc::new(Mutex::new(LanState {
            noise: 0.0,
            cut: BTreeSet::new(),
            offline: BTreeSet::new(),
            rng,
            hosts: 0,
            sockets: BTreeMap::new(),
            listeners: BTreeMap::new(),
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, LanState> {
        self.0.lock().unwrap()
    }

    pub fn attach(&self, key: StationKey) -> Nic {
        let mut state = self.state();
        state.hosts += 1;
        Nic { lan: self.clone(), ip: Ipv4Addr::new(10, 0, 0, state.hosts), key }
    }

    /// Calls `arrive` after a while: once, twice or never.
    fn transmit<F>(&self, from: IpAddr, to: IpAddr, arrive: impl Fn() -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let state = self.state();
        let LanState { noise, rng, .. } = &*state;
        if !state.passes(from, to) || rng.chance(*noise) {
            return;
        }
        let copies = if rng.chance(*noise) { 2 } else { 1 };
        for _ in 0..copies {
            let delay = if rng.chance(*noise) { rng.millis(3, 800) } else { LATENCY };
            let arrival = arrive();
            tokio::spawn(sleep(delay).then(|()| arrival));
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
                let frame = Tap::apply(frame);
                lan.transmit(from, to, || {
                    let arrived = arrived.clone();
                    let frame = frame.clone();
                    async move { _ = arrived.send(Ok(frame)).await }
                });
            }
            // The other end hears of the close only if there is a way through.
            if !lan.state().passes(from, to) {
                arrived.closed().await;
            }
        });
        (outgoing, incoming)
    }
}

/// One machine's network interface.
#[derive(Clone)]
pub struct Nic {
    lan: Lan,
    pub ip: Ipv4Addr,
    key: StationKey,
}

struct Socket<T> {
    nic: Nic,
    at: SocketAddr,
    queue: tokio::sync::Mutex<mpsc::UnboundedReceiver<T>>,
}

impl Nic {
    fn socket<T>(&self, port: u16) -> (Arc<Socket<T>>, mpsc::UnboundedSender<T>) {
        let (sender, queue) = mpsc::unbounded_channel();
        let at = SocketAddr::from((self.ip, port));
        let socket = Socket { nic: self.clone(), at, queue: queue.into() };
        (Arc::new(socket), sender)
    }
}

impl Network for Nic {
    fn interfaces(&self) -> Vec<Interface> {
        vec![Interface { ip: self.ip, netmask: Ipv4Addr::new(255, 255, 255, 0) }]
    }

    fn bind_datagrams(&self, at: SocketAddr) -> io::Result<Arc<dyn Datagrams>> {
        let (socket, sender) = self.socket(at.port());
        self.lan.state().sockets.insert(socket.at, sender);
        Ok(socket)
    }

    fn bind_links(&self, at: SocketAddr) -> BoxFuture<'_, io::Result<Arc<dyn Links>>> {
        let (socket, sender) = self.socket(at.port());
        self.lan.state().listeners.insert(socket.at, (self.key, sender));
        std::future::ready(Ok(socket as Arc<dyn Links>)).boxed()
    }
}

impl Datagrams for Socket<Datagram> {
    fn send(&self, bytes: &[u8], to: SocketAddr) -> io::Result<()> {
        let lan = &self.nic.lan;
        let everyone = self.nic.interfaces()[0].everyone();
        let bytes = Tap::apply(Bytes::copy_from_slice(bytes));
        let mut sockets = lan.state().sockets.clone();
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
            let lan = &self.nic.lan;
            let here = self.at.ip();
            let acceptor = |at: &SocketAddr| {
                let state = lan.state();
                let (owner, acceptor) = state.listeners.get(at)?;
                let is_open = state.passes(here, at.ip())
                    && state.passes(at.ip(), here)
                    && !acceptor.is_closed();
                if *owner == key && is_open { Some((at.ip(), acceptor.clone())) } else { None }
            };
            let Some((there, acceptor)) = at.iter().find_map(acceptor) else {
                return std::future::pending().await;
            };
            let (outgoing, they_read) = lan.wire(here, there);
            let (they_write, incoming) = lan.wire(there, here);
            let (our_streams, their_streams) = SimStreams::pair();
            let theirs = Link {
                key: self.nic.key,
                ip: here,
                outgoing: they_write,
                incoming: they_read,
                streams: Arc::new(their_streams),
            };
            let handshake = std::future::ready(Ok(theirs)).boxed();
            let _ = acceptor.send(Caller { ip: here, handshake });
            Ok(Link { key, ip: there, outgoing, incoming, streams: Arc::new(our_streams) })
        })
    }

    fn accept(&self) -> BoxFuture<'_, Option<Caller>> {
        async { self.queue.lock().await.recv().await }.boxed()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        std::future::ready(()).boxed()
    }
}
