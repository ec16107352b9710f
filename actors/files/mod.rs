//! Files between stations. A letter only names its files, and the receiver's station fetches them.

pub mod blobs;
pub mod commits;
mod fetching;
mod serving;
mod writeback;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    io,
    sync::Arc,
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::Mutex,
    task::AbortHandle,
};
use waystation_protocol::{ids::StationId, to_json};
use waystation_store::inbox::held;

use crate::{
    hub::Hub,
    messages::FilesMsg,
    net::Stream,
    runtime::{Actor, Cx, Fault, Kind},
};

/// A stream on which nothing moves for this long is given up, and its receiver asks again.
const STALL_LIMIT: Duration = Duration::from_secs(10);
const CHUNK_BYTES: usize = 512 * 1024;
/// A station fetches one letter's files and one pack at a time. The rest is for streams that it has
/// given up, and that have yet to stall.
const MAX_STREAMS: usize = 4;

pub struct Files {
    hub: Hub,
    fetching: BTreeSet<StationId>,
    /// Oldest first.
    serving: BTreeMap<StationId, VecDeque<AbortHandle>>,
    commits_turns: BTreeMap<StationId, Arc<Mutex<()>>>,
}

impl Actor for Files {
    const KIND: Kind = Kind::Files;
    type Args = Hub;
    type Msg = FilesMsg;
    type Timer = ();

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        cx.me.tell(FilesMsg::Recheck);
        Ok(Self {
            hub,
            fetching: BTreeSet::new(),
            serving: BTreeMap::new(),
            commits_turns: BTreeMap::new(),
        })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: FilesMsg) -> Result<(), Fault> {
        match msg {
            FilesMsg::Serve(station, stream) => self.serve(cx, station, stream),
            FilesMsg::CommitsTurn(station, reply) => {
                reply.send(self.commits_turns.entry(station).or_default().clone());
            }
            FilesMsg::Fetched(station) => {
                self.fetching.remove(&station);
                cx.me.tell(FilesMsg::Recheck);
            }
            FilesMsg::Recheck => {
                let senders = self.hub.read(held::senders).await?;
                for station in senders {
                    let is_new = self.fetching.insert(station);
                    if !is_new {
                        continue;
                    }
                    let hub = self.hub.clone();
                    cx.spawn(async move {
                        fetching::fetch_all(&hub, station).await;
                        hub.files.tell(FilesMsg::Fetched(station));
                    });
                }
            }
        }
        Ok(())
    }
}

impl Files {
    fn serve(&mut self, cx: &mut Cx<Self>, station: StationId, stream: Stream) {
        let hub = self.hub.clone();
        self.serving.retain(|_, tasks| {
            tasks.retain(|task| !task.is_finished());
            !tasks.is_empty()
        });
        let tasks = self.serving.entry(station).or_default();
        if tasks.len() == MAX_STREAMS
            && let Some(oldest) = tasks.pop_front()
        {
            oldest.abort();
        }

        let task = cx.spawn(async move {
            if let Err(error) = serving::serve(&hub, station, stream).await {
                tracing::debug!("files for station {station} broke off: {error}");
            }
        });
        tasks.push_back(task);
    }
}

/// Runs `work`, and fails if it takes longer than `STALL_LIMIT`.
async fn unstalled<T>(hub: &Hub, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    hub.time().within(STALL_LIMIT, work).await.ok_or(io::ErrorKind::TimedOut)?
}

impl Stream {
    async fn tell(&mut self, frame: &impl Serialize) -> io::Result<()> {
        let json = to_json(frame);
        self.0.write_u16(json.len().try_into().map_err(io::Error::other)?).await?;
        self.0.write_all(json.as_bytes()).await
    }

    async fn hear<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut json = vec![0; self.0.read_u16().await?.into()];
        self.0.read_exact(&mut json).await?;
        Ok(serde_json::from_slice(&json)?)
    }
}
