//! The network behind one small trait, so that the simulator can stand in for it.

mod channel;
mod counters;
mod lan;
mod rate_limiter;

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use bytes::Bytes;
pub use channel::{Channel, Io, Token};
pub(crate) use counters::Counters;
use futures_util::future::BoxFuture;
pub use lan::Lan;
pub(crate) use rate_limiter::{RateLimiter, RateLimits};
use tokio::sync::mpsc;
use waystation_protocol::ids::StationKey;

/// How long to wait before trying a taken port again.
pub(crate) const REBIND_PAUSE: std::time::Duration = std::time::Duration::from_secs(2);

pub trait Network: Send + Sync {
    /// The IPv4 interfaces as they are now.
    fn interfaces(&self) -> Vec<Interface>;
    fn bind_datagrams(&self, at: SocketAddr) -> io::Result<Arc<dyn Datagrams>>;
    fn bind_links(&self, at: SocketAddr) -> BoxFuture<'_, io::Result<Arc<dyn Links>>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interface {
    pub ip: Ipv4Addr,
    pub netmask: Ipv4Addr,
}

impl Interface {
    /// Where a probe reaches everyone on this interface. It is worked out because the address that
    /// the system reports can be wrong, and 255.255.255.255 needs a default route.
    pub fn everyone(self) -> IpAddr {
        let address = if self.ip.is_loopback() { self.ip } else { self.ip | !self.netmask };
        address.into()
    }
}

pub trait Datagrams: Send + Sync {
    fn send(&self, bytes: &[u8], to: SocketAddr) -> io::Result<()>;
    fn receive(&self) -> BoxFuture<'_, io::Result<(Vec<u8>, SocketAddr)>>;
}

/// Encrypted links, each authenticated by the key at its far end.
pub trait Links: Send + Sync {
    fn port(&self) -> u16;
    fn dial(&self, key: StationKey, at: Vec<SocketAddr>) -> BoxFuture<'_, io::Result<Link>>;
    /// The next caller, before any work has been spent on it. None once closed.
    fn accept(&self) -> BoxFuture<'_, Option<Caller>>;
    fn close(&self) -> BoxFuture<'_, ()>;
}

/// Dropping it turns the caller away.
pub struct Caller {
    pub ip: IpAddr,
    pub handshake: BoxFuture<'static, io::Result<Link>>,
}

/// Whole frames in both directions. Any of them may be lost, if only by the link's end. Dropping
/// `outgoing` closes the link.
pub struct Link {
    pub key: StationKey,
    pub ip: IpAddr,
    pub outgoing: mpsc::Sender<Bytes>,
    pub incoming: mpsc::Receiver<io::Result<Bytes>>,
    pub streams: Arc<dyn Streams>,
}

/// Further streams of a link, for files. They end with it, and its frames go first.
pub trait Streams: Send + Sync {
    fn open(&self) -> BoxFuture<'_, io::Result<Stream>>;
    fn accept(&self) -> BoxFuture<'_, io::Result<Stream>>;
}

/// Bytes in both directions, in order. What was written is still sent after it is dropped.
pub struct Stream(pub Box<dyn Io>);

impl Link {
    /// Frames that wait to be written. A frame that finds no room is sent again later.
    pub const OUTGOING_FRAMES: usize = 1024;
}
