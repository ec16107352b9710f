//! The open links to one station. A **line** is a link together with the tasks that read it.
//!
//! There are two lines when both sides have dialled, and more while several runs of the station's
//! core are connected.

use std::{net::IpAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::{
    sync::{Semaphore, mpsc},
    task::AbortHandle,
};
use waystation_protocol::{
    count::Count,
    ids::{FrameSerial, StationId},
    peer::Frame,
};

use super::{
    actor::{Peer, PeerMsg},
    runs::{RunKey, RunState, Runs},
};
use crate::{
    hub::Hub,
    messages::FilesMsg,
    net::{Link, Streams},
    runtime::{Bucket, Cx, Rate},
};

/// Frames from one link that the core may be working on at once. The link is not read while this
/// many are unfinished, which bounds the memory that a fast sender can use.
const MAX_FRAMES_IN_PROGRESS: usize = 256;
/// How fast frames are read from a station that nobody here has invited or accepted.
const UNINVITED_FRAMES: Rate = Rate { burst: 100, every: Duration::from_millis(20) };
/// A link that brought nothing for this many heartbeats is closed.
const MISSED_BEATS: u32 = 3;
/// Two each for a core, its dead predecessor and a copy.
pub const MAX_LINES: usize = 6;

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
    /// None until its first `About`.
    run: Option<RunKey>,
    ip: IpAddr,
    outgoing: mpsc::Sender<Bytes>,
    streams: Arc<dyn Streams>,
    tasks: [AbortHandle; 2],
    silent_beats: u32,
}

impl Drop for Line {
    fn drop(&mut self) {
        for task in &self.tasks {
            task.abort();
        }
    }
}

/// Frames are written to the current line, and accepted from all lines of the same run.
#[derive(Default)]
pub struct Lines {
    pub runs: Runs,
    /// Oldest first.
    open: Vec<Line>,
    serial: u64,
    /// The latest data frame that has arrived, and the run that sent it.
    latest_data: Option<(RunKey, FrameSerial)>,
}

impl Lines {
    pub fn add(&mut self, cx: &mut Cx<Peer>, hub: &Hub, link: Link, origin: Origin) -> LineId {
        self.serial += 1;
        let Link { key, ip, outgoing, mut incoming, streams } = link;
        let acceptor = cx.spawn(accept_streams(hub.clone(), key.id(), streams.clone()));
        let id = LineId(self.serial);
        let me = cx.me.clone();
        let hub = hub.clone();
        let reader = cx.spawn(async move {
            let station = key.id();
            let room = Arc::new(Semaphore::new(MAX_FRAMES_IN_PROGRESS));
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

        // The new line replaces any from the same side that never said which run it belongs to.
        self.open.retain(|line| line.origin != origin || line.run.is_some());
        if self.open.len() >= MAX_LINES {
            let current = self.current();
            if let Some(oldest) = self.open.iter().position(|line| Some(line.id) != current) {
                self.open.remove(oldest);
            }
        }
        self.open.push(Line {
            id,
            origin,
            run: None,
            ip,
            outgoing,
            streams,
            tasks: [reader, acceptor],
            silent_beats: 0,
        });
        id
    }

    /// Notes which run a line belongs to. Of the lines that one side opened for a run, only the newest
    /// is kept.
    pub fn identify(&mut self, id: LineId, run: RunKey) {
        let Some(line) = self.open.iter_mut().find(|line| line.id == id) else { return };
        line.run = Some(run);
        let origin = line.origin;
        let is_alike = |line: &Line| line.origin == origin && line.run == Some(run);
        let newest = self.open.iter().rfind(|line| is_alike(line)).map(|line| line.id);
        self.open.retain(|line| !is_alike(line) || Some(line.id) == newest);
    }

    pub fn current(&self) -> Option<LineId> {
        self.current_line().map(|line| line.id)
    }

    /// The newest line of the run with the best claim. A caller that has not said which run it is
    /// displaces none that is alive, or a copy would get the mail that is sent meanwhile.
    fn current_line(&self) -> Option<&Line> {
        // The lowest preference wins, and a line with none is never used.
        let preference = |line: &Line| match line.run.and_then(|run| self.runs.standing(run)) {
            Some((RunState::Alive, place)) => Some((0, place)),
            None if self.runs.conflicts().is_empty() => Some((1, 0)),
            Some((RunState::Superseded, _)) => Some((2, 0)),
            Some((RunState::Copy, _)) | None => None,
        };
        let usable = self.open.iter().rev().filter_map(|line| Some((preference(line)?, line)));
        usable.min_by_key(|(preference, _)| *preference).map(|(_, line)| line)
    }

    /// Whether the line belongs to the run that gets the mail.
    pub fn is_of_current_run(&self, id: LineId) -> bool {
        let line = self.open.iter().find(|line| line.id == id);
        line.zip(self.current_line()).is_some_and(|(line, current)| line.run == current.run)
    }

    /// Notes a data frame, and returns false if one that its run sent later has arrived first.
    ///
    /// That happens when the sender has moved to another line. It then repeats all that it still
    /// holds. A letter that has expired meanwhile would otherwise arrive after those of a later epoch.
    pub fn keeps_order(&mut self, id: LineId, serial: Option<FrameSerial>) -> bool {
        let run = self.open.iter().find(|line| line.id == id).and_then(|line| line.run);
        let Some((run, serial)) = run.zip(serial) else { return true };
        if self.latest_data.is_some_and(|(sender, latest)| sender == run && serial < latest) {
            return false;
        }
        self.latest_data = Some((run, serial));
        true
    }

    pub fn of_other_runs(&self) -> Vec<LineId> {
        self.open.iter().map(|line| line.id).filter(|id| !self.is_of_current_run(*id)).collect()
    }

    /// That run's newest line.
    pub fn of_run(&self, run: RunKey) -> Option<LineId> {
        self.open.iter().rfind(|line| line.run == Some(run)).map(|line| line.id)
    }

    pub fn open_runs(&self) -> Vec<RunKey> {
        self.open.iter().filter_map(|line| line.run).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn streams(&self) -> Option<Arc<dyn Streams>> {
        self.current_line().map(|line| line.streams.clone())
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

    /// Closes this line, and the others of its run.
    pub fn close_run(&mut self, id: LineId) {
        let Some(line) = self.open.iter().find(|line| line.id == id) else { return };
        let run = line.run;
        self.open.retain(|line| line.run != run);
    }

    pub fn close_all(&mut self) {
        self.open.clear();
    }

    pub fn send(&self, hub: &Hub, frame: &Frame) {
        if let Some(id) = self.current() {
            self.send_on(hub, id, frame);
        }
    }

    /// Drops the frame if the link's queue is full, so that a slow station never blocks the actor.
    /// Mail is not lost by that, because it stays in the outbox until it is acknowledged.
    pub fn send_on(&self, hub: &Hub, id: LineId, frame: &Frame) {
        let Some(line) = self.open.iter().find(|line| line.id == id) else { return };
        if line.outgoing.try_send(frame.encode()).is_ok() {
            hub.counters.add(Count::FramesOut);
        }
    }
}

async fn accept_streams(hub: Hub, station: StationId, streams: Arc<dyn Streams>) {
    let mut pace = Bucket::full(UNINVITED_FRAMES);
    while let Ok(stream) = streams.accept().await {
        hub.files.tell(FilesMsg::Serve(station, stream));
        while hub.directory.is_uninvited(station) && !pace.take() {
            hub.time().sleep(pace.wait()).await;
        }
    }
}
