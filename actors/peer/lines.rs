//! The open links to one station. There may be two, when both sides have dialled.

use std::{net::IpAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::{
    sync::{Semaphore, mpsc},
    task::AbortHandle,
};

use super::actor::{Peer, PeerMsg};
use crate::{
    files,
    hub::Hub,
    net::{Count, Link, Streams},
    protocol::{ids::StationId, peer::Frame},
    runtime::{Bucket, Cx, Rate},
};

/// Frames from one link that the core may be working on at once.
const FRAMES_IN_HAND: usize = 256;
/// How fast frames are read from a station that nobody here has invited or accepted.
const UNINVITED_FRAMES: Rate = Rate { burst: 100, every: Duration::from_millis(20) };
/// A link that brought nothing for this many heartbeats is closed.
const MISSED_BEATS: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LineId(u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Dialled,
    Accepted,
}

struct Line {
    id: LineId,
    origin: Origin,
    ip: IpAddr,
    outgoing: mpsc::Sender<Bytes>,
    streams: Arc<dyn Streams>,
    tasks: [AbortHandle; 2],
    silent_beats: u32,
}

impl Drop for Line {
    fn drop(&mut self) {
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

/// Frames are read from all and written to the newest, which is the last.
#[derive(Default)]
pub struct Lines {
    open: Vec<Line>,
    serial: u64,
}

impl Lines {
    pub fn add(&mut self, cx: &mut Cx<Peer>, hub: &Hub, link: Link, origin: Origin) {
        self.serial += 1;
        let Link { key, ip, outgoing, mut incoming, streams } = link;
        let acceptor = cx.spawn(accept_streams(hub.clone(), key.id(), streams.clone()));
        let (id, me, hub) = (LineId(self.serial), cx.me.clone(), hub.clone());
        let reader = cx.spawn(async move {
            let (station, room) = (key.id(), Arc::new(Semaphore::new(FRAMES_IN_HAND)));
            let mut pace = Bucket::full(UNINVITED_FRAMES);
            while let Ok(permit) = room.clone().acquire_owned().await {
                match incoming.recv().await {
                    Some(Ok(bytes)) => me.tell(PeerMsg::Frame(id, bytes, permit)),
                    Some(Err(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                        tracing::warn!("closing the link with {station}: {error}");
                        hub.counters.add(Count::MalformedFrames);
                        break;
                    }
                    _ => break,
                }
                while hub.directory.is_uninvited(station) && !pace.take() {
                    hub.time().sleep(pace.wait()).await;
                }
            }
            me.tell(PeerMsg::Closed(id));
        });
        self.open.retain(|line| line.origin != origin);
        self.open.push(Line {
            id,
            origin,
            ip,
            outgoing,
            streams,
            tasks: [reader, acceptor],
            silent_beats: 0,
        });
    }

    pub fn current(&self) -> Option<LineId> {
        self.open.last().map(|line| line.id)
    }

    pub fn streams(&self) -> Option<Arc<dyn Streams>> {
        self.open.last().map(|line| line.streams.clone())
    }

    /// Notes a sign of life. Returns the line's address, unless it has been closed.
    pub fn heard(&mut self, id: LineId) -> Option<IpAddr> {
        let line = self.open.iter_mut().find(|line| line.id == id)?;
        line.silent_beats = 0;
        Some(line.ip)
    }

    /// Counting beats, not time, keeps a sleep of this machine from looking like silence.
    pub fn beat(&mut self) {
        self.open.retain_mut(|line| {
            line.silent_beats += 1;
            line.silent_beats <= MISSED_BEATS
        });
    }

    pub fn close(&mut self, id: LineId) {
        self.open.retain(|line| line.id != id);
    }

    pub fn close_all(&mut self) {
        self.open.clear();
    }

    pub fn send(&self, hub: &Hub, frame: &Frame) {
        if let Some(id) = self.current() {
            self.send_on(hub, id, frame);
        }
    }

    pub fn send_on(&self, hub: &Hub, id: LineId, frame: &Frame) {
        let line = self.open.iter().find(|line| line.id == id);
        if line.is_some_and(|line| line.outgoing.try_send(frame.encode()).is_ok()) {
            hub.counters.add(Count::FramesOut);
        }
    }
}

async fn accept_streams(hub: Hub, station: StationId, streams: Arc<dyn Streams>) {
    let mut pace = Bucket::full(UNINVITED_FRAMES);
    while let Ok(stream) = streams.accept().await {
        hub.files.tell(files::Msg::Serve(station, stream));
        while hub.directory.is_uninvited(station) && !pace.take() {
            hub.time().sleep(pace.wait()).await;
        }
    }
}
