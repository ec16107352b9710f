//! What the actors of one core share: each other's mailboxes, the directory, and the machine.

mod changes;
pub(crate) mod quota;
mod refusals;

use std::{
    ops::Deref,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use arc_swap::ArcSwap;
pub use changes::Changed;
use tokio::sync::Semaphore;
use uuid::Uuid;
use waystation_protocol::{
    config::Config,
    ids::{FrameSerial, RunId, StationId},
    time::Timestamp,
};
use waystation_rules::world::{WorkerRules, World};
use waystation_store::{scratch::Scratch, tx::OwnStation};

use crate::{
    Env,
    directory::Directory,
    messages::{
        AsksMsg, CollabsMsg, DiscoveryMsg, FilesMsg, GatewayMsg, MemoryMsg, ModelMsg, Outdated,
        PeersMsg, SessionsMsg, SpawnerMsg, StoreMsg, SupervisorMsg, SyncMsg,
    },
    net::Counters,
    runtime::{Mailbox, Runtime, Time},
    worker_rules,
};

/// Long reads that may run at once. Each takes a thread and a database connection.
const MAX_LONG_READS: usize = 4;

#[derive(Clone)]
pub struct Hub(Arc<Shared>);

pub struct Shared {
    pub env: Env,
    pub id: StationId,
    pub run: RunId,
    pub runtime: Arc<Runtime>,
    pub directory: Directory,
    pub counters: Counters,
    /// Where dispatch is stored if it is not to touch the disk.
    pub scratch: Option<Scratch>,
    config: ArcSwap<Config>,
    worker_rules: ArcSwap<WorkerRules>,
    /// Limits the reads that run on other threads to `MAX_LONG_READS`.
    pub(crate) long_reads: Arc<Semaphore>,
    pub(crate) quotas: quota::Quotas,
    pub(crate) refusals: refusals::Refusals,
    data_frames: AtomicU64,
    pub supervisor: Mailbox<SupervisorMsg>,
    pub store: Mailbox<StoreMsg>,
    pub discovery: Mailbox<DiscoveryMsg>,
    pub peers: Mailbox<PeersMsg>,
    pub sessions: Mailbox<SessionsMsg>,
    pub collabs: Mailbox<CollabsMsg>,
    pub files: Mailbox<FilesMsg>,
    pub spawner: Mailbox<SpawnerMsg>,
    pub mirror: Mailbox<Outdated>,
    pub status_files: Mailbox<Outdated>,
    pub(crate) memory: Mailbox<MemoryMsg>,
    pub(crate) sync: Mailbox<SyncMsg>,
    pub(crate) model: Mailbox<ModelMsg>,
    pub asks: Mailbox<AsksMsg>,
    pub janitor: Mailbox<Outdated>,
    pub gateway: Mailbox<GatewayMsg>,
}

impl Deref for Hub {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Hub {
    pub fn new(env: Env) -> Self {
        let mut run = RunId([0; 8]);
        env.random.randomise(&mut run.0);
        let scratch =
            if env.config.startup.persist_dispatch { None } else { Some(Scratch::unique()) };
        Self(Arc::new(Shared {
            run,
            id: env.signer.key().id(),
            runtime: Runtime::new(env.clock.clone()),
            config: ArcSwap::from_pointee(env.config.clone()),
            worker_rules: ArcSwap::from_pointee(worker_rules::parse(
                env.settings.read_worker_rules(),
            )),
            long_reads: Arc::new(Semaphore::new(MAX_LONG_READS)),
            quotas: quota::Quotas::default(),
            refusals: refusals::Refusals::default(),
            data_frames: AtomicU64::new(0),
            scratch,
            env,
            directory: Directory::default(),
            counters: Counters::default(),
            supervisor: Mailbox::default(),
            store: Mailbox::default(),
            discovery: Mailbox::default(),
            peers: Mailbox::default(),
            sessions: Mailbox::default(),
            collabs: Mailbox::default(),
            files: Mailbox::default(),
            spawner: Mailbox::default(),
            mirror: Mailbox::default(),
            status_files: Mailbox::default(),
            memory: Mailbox::default(),
            sync: Mailbox::default(),
            model: Mailbox::default(),
            asks: Mailbox::default(),
            janitor: Mailbox::default(),
            gateway: Mailbox::default(),
        }))
    }

    pub fn time(&self) -> &Time {
        &self.runtime.time
    }

    /// It rises for as long as this run lasts, whichever actors restart.
    pub(crate) fn next_frame_serial(&self) -> FrameSerial {
        FrameSerial(self.data_frames.fetch_add(1, Relaxed))
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    /// Reads the config file again, and tells those who care if anything has changed.
    pub fn reload_config(&self) {
        let new = Arc::new(self.config().reloaded(self.env.settings.read_config()));
        let old = self.config.swap(new.clone());
        if old != new {
            for problem in &new.problems {
                if !old.problems.contains(problem) {
                    tracing::warn!("config.json: {problem}");
                }
            }
            self.announce(Changed::Config);
        }
    }

    /// Reads `dispatch-rules.md` again. Rules read no file, so they get its text with the world.
    pub fn reload_worker_rules(&self) {
        let rules = worker_rules::parse(self.env.settings.read_worker_rules());
        self.worker_rules.store(Arc::new(rules));
    }

    pub fn data_dir(&self) -> &Path {
        &self.env.locations.data_dir
    }

    pub fn world(&self) -> World {
        World {
            me: self.id,
            signer: self.env.signer.clone(),
            link_port: self.directory.link_port.load().number(),
            now: self.time().now(),
            uptime: self.time().uptime(),
            worker_rules: self.worker_rules.load_full(),
            config: self.config(),
            sessions: self.directory.sessions.all(),
            closed_sessions: self.directory.closed_sessions.all(),
            muting_direct: self.directory.muting_direct.all(),
            stations: self.directory.stations.all(),
            links: self.directory.links.all(),
            group_workers: self.directory.group_workers.all(),
            group_masters: self.directory.group_masters.all(),
            led_groups: self.directory.led_groups.all(),
        }
    }

    pub fn random<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.env.random.randomise(&mut bytes);
        bytes
    }

    /// A UUID that is ordered by time, so that an index on these ids grows at its end.
    pub fn new_uuid(&self) -> Uuid {
        let now = self.time().now().millis();
        uuid::Builder::from_unix_timestamp_millis(now, &self.random()).into_uuid()
    }
}

impl OwnStation for Hub {
    fn id(&self) -> StationId {
        self.id
    }

    fn now(&self) -> Timestamp {
        self.time().now()
    }

    fn new_uuid(&self) -> Uuid {
        Hub::new_uuid(self)
    }
}
