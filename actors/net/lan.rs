//! The real network: UDP for discovery, and iroh's QUIC for links. Nothing here talks to a relay,
//! a name service or a router.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, SinkExt, StreamExt, TryFutureExt, future::BoxFuture};
use iroh::{
    Endpoint, EndpointAddr, PublicKey, RelayMode, SecretKey, TransportAddr,
    endpoint::{Connection, IncomingAddr, QuicTransportConfig, RecvStream, SendStream, presets},
};
use socket2::{Domain, Socket, Type};
use tokio::{net::UdpSocket, sync::mpsc};
use tokio_util::codec::LengthDelimitedCodec;
use waystation_protocol::{
    beacon::PROBE_BYTES,
    ids::StationKey,
    peer::{ALPN, MAX_FRAME_BYTES},
};

use super::{Caller, Datagrams, Interface, Link, Links, Network, Stream, Streams};

/// QUIC's default suits the internet, and makes a lost first packet cost a second.
const EXPECTED_RTT: Duration = Duration::from_millis(30);
/// What one stream may make us buffer. A link may have twice that, so a file that stalls holds up no frame.
/// Four times as much makes a transfer slower.
const STREAM_WINDOW_BYTES: u32 = 1024 * 1024;
/// A link has one stream for frames, one for files, and briefly the file stream that is being replaced.
const MAX_STREAMS: u8 = 3;
/// How long the last frames of a closing link get to arrive.
const FLUSH_LIMIT: Duration = Duration::from_millis(500);

pub struct Lan(pub SecretKey);

impl Network for Lan {
    fn interfaces(&self) -> Vec<Interface> {
        let ipv4 = |interface: if_addrs::Interface| match interface.addr {
            if_addrs::IfAddr::V4(v4) => Some(Interface { ip: v4.ip, netmask: v4.netmask }),
            if_addrs::IfAddr::V6(_) => None,
        };
        if_addrs::get_if_addrs().into_iter().flatten().filter_map(ipv4).collect()
    }

    fn bind_datagrams(&self, at: SocketAddr) -> io::Result<Arc<dyn Datagrams>> {
        let socket = Socket::new(Domain::for_address(at), Type::DGRAM, None)?;
        socket.set_broadcast(at.is_ipv4())?;
        socket.set_nonblocking(true)?;
        socket.bind(&at.into())?;
        Ok(Arc::new(UdpSocket::from_std(socket.into())?))
    }

    fn bind_links(&self, at: SocketAddr) -> BoxFuture<'_, io::Result<Arc<dyn Links>>> {
        let transport = QuicTransportConfig::builder()
            .initial_rtt(EXPECTED_RTT)
            .max_concurrent_bidi_streams(MAX_STREAMS.into())
            .max_concurrent_uni_streams(0u8.into())
            .stream_receive_window(STREAM_WINDOW_BYTES.into())
            .receive_window((2 * STREAM_WINDOW_BYTES).into())
            .datagram_receive_buffer_size(None)
            .build();
        Box::pin(async move {
            let endpoint = Endpoint::builder(presets::Minimal)
                .relay_mode(RelayMode::Disabled)
                .secret_key(self.0.clone())
                .alpns(vec![ALPN.to_vec()])
                .transport_config(transport)
                .clear_ip_transports()
                .bind_addr(at)
                .map_err(io::Error::other)?
                .bind()
                .await
                .map_err(|error| io::Error::other(format!("{error:#}")))?;
            Ok(Arc::new(endpoint) as Arc<dyn Links>)
        })
    }
}

impl Datagrams for UdpSocket {
    fn send(&self, bytes: &[u8], to: SocketAddr) -> io::Result<()> {
        // This bypasses tokio, which would refuse to send until it has once seen the socket writable.
        socket2::SockRef::from(self).send_to(bytes, &to.into()).map(drop)
    }

    fn receive(&self) -> BoxFuture<'_, io::Result<(Vec<u8>, SocketAddr)>> {
        Box::pin(async {
            // Room for the larger probes of a later release.
            let mut bytes = Vec::with_capacity(3 * PROBE_BYTES);
            let (_, from) = self.recv_buf_from(&mut bytes).await?;
            Ok((bytes, from))
        })
    }
}

impl Links for Endpoint {
    fn port(&self) -> u16 {
        self.bound_sockets().first().map_or(0, SocketAddr::port)
    }

    fn dial(&self, key: StationKey, at: Vec<SocketAddr>) -> BoxFuture<'_, io::Result<Link>> {
        Box::pin(async move {
            let key = PublicKey::from_bytes(&key.0).map_err(io::Error::other)?;
            let target = at.into_iter().fold(EndpointAddr::new(key), EndpointAddr::with_ip_addr);
            let connection = self.connect(target, ALPN).await.map_err(io::Error::other)?;
            let ip = connection.paths().iter().find_map(|path| match path.remote_addr() {
                TransportAddr::Ip(address) => Some(address.ip()),
                _ => None,
            });
            let streams = connection.open_bi().await?;
            Ok(carry(connection, ip.ok_or(io::ErrorKind::NotConnected)?, streams))
        })
    }

    fn accept(&self) -> BoxFuture<'_, Option<Caller>> {
        Box::pin(async {
            loop {
                let incoming = Endpoint::accept(self).await?;
                let IncomingAddr::Ip(from) = incoming.remote_addr() else { continue };
                // Handshakes are limited by address, so a caller must first prove that its address is real.
                if !incoming.remote_addr_validated() {
                    let _ = incoming.retry();
                    tokio::task::coop::consume_budget().await;
                    continue;
                }
                let handshake = async move {
                    let connection = incoming.into_future().map_err(io::Error::other).await?;
                    let streams = connection.accept_bi().await?;
                    Ok(carry(connection, from.ip(), streams))
                };
                return Some(Caller { ip: from.ip().to_canonical(), handshake: handshake.boxed() });
            }
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Endpoint::close(self).boxed()
    }
}

/// Files use further streams of the same connection. A second connection would not work: iroh sends its
/// handshake down the path of an earlier one, even to a port that the station has left.
impl Streams for Connection {
    fn open(&self) -> BoxFuture<'_, io::Result<Stream>> {
        self.open_bi().map_ok(joined).err_into().boxed()
    }

    fn accept(&self) -> BoxFuture<'_, io::Result<Stream>> {
        self.accept_bi().map_ok(joined).err_into().boxed()
    }
}

fn joined((send, receive): (SendStream, RecvStream)) -> Stream {
    Stream(Box::new(tokio::io::join(receive, send)))
}

/// Moves length-prefixed frames over a connection's first stream, until either side lets go.
fn carry(connection: Connection, ip: IpAddr, (send, receive): (SendStream, RecvStream)) -> Link {
    let key = StationKey(*connection.remote_id().as_bytes());
    let streams = Arc::new(connection.clone());
    let _ = send.set_priority(1);
    let (outgoing, mut to_write) = mpsc::channel(Link::OUTGOING_FRAMES);
    let (arrived, incoming) = mpsc::channel(1);
    let framing = *LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES);
    let mut writer = framing.new_write(send);
    let mut reader = framing.new_read(receive);

    let write = async move {
        let mut frames = futures_util::stream::poll_fn(|cx| to_write.poll_recv(cx)).map(Ok);
        writer.send_all(&mut frames).await?;
        writer.get_mut().finish()?;
        let _ = tokio::time::timeout(FLUSH_LIMIT, writer.get_ref().stopped()).await;
        io::Result::Ok(())
    };
    let read = async move {
        loop {
            let frame = tokio::select! {
                frame = reader.next() => frame,
                () = arrived.closed() => break,
            };
            let Some(frame) = frame else { return };
            if arrived.send(frame.map(Into::into)).await.is_err() {
                break;
            }
        }
        // The link was dropped. The writer ends it, unless the far side has died or stopped reading.
        tokio::time::sleep(FLUSH_LIMIT).await;
    };

    tokio::spawn(async move {
        tokio::select! {
            _ = write => {}
            () = read => {}
        }
        connection.close(0u8.into(), b"");
    });
    Link { key, ip: ip.to_canonical(), outgoing, incoming, streams }
}
