//! What the actors of one core know of each other and of the machine.

use std::{
    collections::BTreeSet,
    io,
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
};

use arc_swap::ArcSwap;
use futures_util::future::BoxFuture;
use serde::Serialize;
use uuid::Uuid;

use crate::{
    badge::{Badge, Badges},
    collab::{self, Collabs},
    config::{Config, ConfigError},
    directory::Directory,
    discovery::Discovery,
    dispatch::{Mirror, RulesFile},
    files::Files,
    gateway::Gateway,
    janitor::{self, Archive, Janitor},
    memory::Memory,
    net::{Counters, Network},
    peer::{self, Peers},
    protocol::{
        ids::{KeyFileId, ReportId, RunId, SessionId, StationId},
        ipc::HookReport,
        signed::Signer,
        time::Timestamp,
    },
    runtime::{Addr, Clock, Runtime, Time},
    seat::Seats,
    spawn::{Launch, Running, Spawner, WorktreeReport},
    store::{Disk, OpenDb, OpenError, Scratch, Store},
    supervisor::Supervisor,
    world::World,
};

/// Everything outside the process. The simulator brings its own.
pub struct Env {
    pub signer: Arc<Signer>,
    pub config: Config,
    pub whereabouts: Whereabouts,
    pub clock: Arc<dyn Clock>,
    pub disk: Arc<dyn Disk>,
    pub network: Arc<dyn Network>,
    pub machine: Arc<dyn Machine>,
    pub rules_file: RulesFile,
}

pub trait Machine: Send + Sync {
    /// The config file as it is now.
    fn read_config(&self) -> Result<Config, ConfigError>;
    /// Fills `bytes` so that nobody can guess them.
    fn randomise(&self, bytes: &mut [u8]);

    /// Sets a key of the config file, or with None removes it.
    fn write_flag(&self, key: &str, value: Option<bool>) -> Result<(), String>;

    /// Replaces the file at `path`. One that another program wrote is set aside first.
    fn write_mirror(&self, path: PathBuf, json: String) -> BoxFuture<'static, io::Result<()>>;

    /// Writes `changed`, and removes `station`'s badges of sessions that are not `open`.
    fn write_badges(
        &self,
        station: StationId,
        changed: Vec<Badge>,
        open: BTreeSet<SessionId>,
    ) -> BoxFuture<'static, io::Result<()>>;

    /// Resolves once the archive is synced to disk.
    fn write_archive(&self, archive: Archive) -> BoxFuture<'static, io::Result<()>>;

    /// Removes the log files that have no line after `until`, and counts them.
    fn remove_logs(&self, until: Timestamp, dry_run: bool)
    -> BoxFuture<'static, io::Result<usize>>;

    /// The same for the files of messages.
    fn remove_files(
        &self,
        until: Timestamp,
        dry_run: bool,
    ) -> BoxFuture<'static, io::Result<usize>>;

    /// Starts a worker's process, or says why it cannot.
    fn start_worker(&self, launch: Launch) -> BoxFuture<'static, Result<Running, String>>;

    /// Removes or keeps the worktrees that an earlier core has left in use or half made.
    fn recover_worktrees(&self) -> BoxFuture<'static, ()>;

    /// The kept worktrees that their masters have yet to be told of.
    fn worktree_reports(&self) -> Vec<WorktreeReport>;

    fn remove_worktree_report(&self, worker: &SessionId);

    fn resources(&self) -> BoxFuture<'static, Resources>;

    /// The memory's store in `dir`, which is created if need be.
    fn open_memory(&self, dir: &Path) -> Result<OpenDb, OpenError>;

    /// The reports of hooks that the memory has yet to store, oldest first.
    fn missed_hooks(&self) -> Vec<HookReport>;

    /// Keeps a report among them.
    fn keep_missed_hook(&self, report: &HookReport);

    fn remove_missed_hook(&self, report: ReportId);
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Resources {
    #[serde(rename = "freeMemMB")]
    pub free_mem_mb: u64,
    #[serde(rename = "totalMemMB")]
    pub total_mem_mb: u64,
    pub claude_procs: usize,
    pub node_procs: usize,
}

/// Where this core can be found, for `ws_status`.
#[derive(Clone, Default)]
pub struct Whereabouts {
    pub pid: u32,
    pub endpoint: String,
    pub data_dir: PathBuf,
    pub config_file: PathBuf,
    pub home: Option<PathBuf>,
    pub key_file: Option<KeyFileId>,
}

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
    pub supervisor: Addr<Supervisor>,
    pub store: Addr<Store>,
    pub discovery: Addr<Discovery>,
    pub peers: Addr<Peers>,
    pub seats: Addr<Seats>,
    pub collabs: Addr<Collabs>,
    pub files: Addr<Files>,
    pub spawner: Addr<Spawner>,
    pub mirror: Addr<Mirror>,
    pub badges: Addr<Badges>,
    pub(crate) memory: Addr<Memory>,
    pub janitor: Addr<Janitor>,
    pub gateway: Addr<Gateway>,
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
        env.machine.randomise(&mut run.0);
        Self(Arc::new(Shared {
            run,
            id: env.signer.key().id(),
            runtime: Runtime::new(env.clock.clone()),
            config: ArcSwap::from_pointee(env.config.clone()),
            scratch: (!env.config.startup.persist_dispatch).then(Scratch::unique),
            env,
            directory: Directory::default(),
            counters: Counters::default(),
            supervisor: Addr::default(),
            store: Addr::default(),
            discovery: Addr::default(),
            peers: Addr::default(),
            seats: Addr::default(),
            collabs: Addr::default(),
            files: Addr::default(),
            spawner: Addr::default(),
            mirror: Addr::default(),
            badges: Addr::default(),
            memory: Addr::default(),
            janitor: Addr::default(),
            gateway: Addr::default(),
        }))
    }

    pub fn time(&self) -> &Time {
        &self.runtime.time
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    /// Reads the config file again, and tells those who care if anything has changed.
    pub fn reload_config(&self) {
        let new = Arc::new(self.config().reloaded(self.env.machine.read_config()));
        let old = self.config.swap(new.clone());
        if old != new {
            let fresh = new.problems.iter().filter(|problem| !old.problems.contains(problem));
            fresh.for_each(|problem| tracing::warn!("config.json: {problem}"));
            self.peers.tell(peer::Msg::Changed);
            self.collabs.tell(collab::Msg::WorldChanged);
            self.janitor.tell(janitor::Reconfigured);
        }
    }

    pub fn data_dir(&self) -> &Path {
        &self.env.whereabouts.data_dir
    }

    pub fn world(&self) -> World {
        World {
            me: self.id,
            signer: self.env.signer.clone(),
            link_port: self.directory.link_port.load().number(),
            now: self.time().now(),
            uptime: self.time().uptime(),
            rules_file: self.env.rules_file.clone(),
            config: self.config(),
            sessions: self.directory.sessions.all(),
            stations: self.directory.stations.all(),
            links: self.directory.links.all(),
            crews: self.directory.crews.all(),
        }
    }

    pub fn random<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.env.machine.randomise(&mut bytes);
        bytes
    }

    /// Ordered by time, so that an index on these ids grows at its end.
    pub fn new_uuid(&self) -> Uuid {
        let now = self.time().now().millis();
        uuid::Builder::from_unix_timestamp_millis(now, &self.random()).into_uuid()
    }
}
