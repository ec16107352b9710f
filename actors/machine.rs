//! Everything outside the core, as one small trait for each need. The simulator brings its own.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::{FutureExt, future::BoxFuture};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tokio_util::sync::DropGuard;
use waystation_protocol::{
    config::{Config, ConfigError, Launcher},
    dispatch::{SpawnRequest, WorkerSite},
    ids::{CollabId, KeyFileId, ReportId, SessionId, StationId},
    ipc::HookReport,
    signed::Signer,
    status_file::StatusFile,
    time::Timestamp,
    worktree::KeptWorktree,
};
use waystation_sqlite::{DbFile, Durability, OpenDb, OpenError};
use waystation_store::archive::Archive;

use crate::{net::Network, runtime::Clock};

/// Everything outside the process. The simulator brings its own.
pub struct Env {
    pub signer: Arc<Signer>,
    pub config: Config,
    pub locations: Locations,
    pub clock: Arc<dyn Clock>,
    pub disk: Arc<dyn Disk>,
    pub network: Arc<dyn Network>,
    pub random: Arc<dyn Random>,
    pub settings: Arc<dyn Settings>,
    pub status: Arc<dyn StatusWriter>,
    pub cleanup: Arc<dyn Cleanup>,
    pub processes: Arc<dyn Processes>,
    pub memory: Arc<dyn MemoryFiles>,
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
pub struct Locations {
    pub pid: u32,
    pub endpoint: String,
    pub data_dir: PathBuf,
    pub config_file: PathBuf,
    pub home: Option<PathBuf>,
    pub key_file: Option<KeyFileId>,
}

/// Where the database lives.
pub trait Disk: Send + Sync {
    fn open(&self) -> Result<OpenDb, OpenError>;
    /// A second connection, which only reads.
    fn open_reader(&self) -> Result<Connection, OpenError>;

    /// Runs `work`, which blocks for as long as `durability` takes.
    fn run(&self, durability: Durability, work: Box<dyn FnOnce() + Send>)
    -> BoxFuture<'static, ()>;
}

#[derive(Clone)]
pub struct Launch {
    pub group: CollabId,
    pub spawn_request: SpawnRequest,
    pub launcher: Launcher,
}

/// A worker's process and all that it has started.
pub struct Running {
    pub site: WorkerSite,
    /// Dropping it ends them, as does the core's death.
    pub kill_on_drop: DropGuard,
    /// Resolves once none is left: with how it ended, and the end of its log.
    pub ended: BoxFuture<'static, String>,
}

/// A kept worktree that its master must be told of. The report is kept in a file until the group has
/// stored it, so it outlasts a core that stops or dies.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorktreeReport {
    pub group: CollabId,
    /// The worker that left the worktree.
    pub session: SessionId,
    pub worktree: KeptWorktree,
}

pub trait Random: Send + Sync {
    /// Fills `bytes` so that nobody can guess them.
    fn randomise(&self, bytes: &mut [u8]);
}

/// The files that the user edits.
pub trait Settings: Send + Sync {
    /// The config file as it is now.
    fn read_config(&self) -> Result<Config, ConfigError>;

    /// Sets a key of the config file, or with None removes it.
    fn write_flag(&self, key: &str, value: Option<bool>) -> Result<(), String>;

    /// `dispatch-rules.md` as it is now.
    fn read_worker_rules(&self) -> io::Result<Vec<u8>>;
}

/// The files that the core writes for other programs.
pub trait StatusWriter: Send + Sync {
    /// Replaces the file at `path`. One that another program wrote is set aside first.
    fn write_mirror(&self, path: PathBuf, json: String) -> BoxFuture<'static, io::Result<()>>;

    /// Writes `changed`, and removes `station`'s status files of sessions that are not `open`.
    fn write_status_files(
        &self,
        station: StationId,
        changed: Vec<StatusFile>,
        open: BTreeSet<SessionId>,
    ) -> BoxFuture<'static, io::Result<()>>;
}

/// The janitor's work on files.
pub trait Cleanup: Send + Sync {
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
}

/// Spawned workers, their worktrees, and the room for more.
pub trait Processes: Send + Sync {
    /// Starts a worker's process, or says why it cannot.
    fn start_worker(&self, launch: Launch) -> BoxFuture<'static, Result<Running, String>>;

    /// Removes or keeps the worktrees that an earlier core has left in use or half made.
    fn recover_worktrees(&self) -> BoxFuture<'static, ()>;

    /// The kept worktrees that their masters have yet to be told of.
    fn worktree_reports(&self) -> Vec<WorktreeReport>;

    fn remove_worktree_report(&self, worker: &SessionId);

    fn resources(&self) -> BoxFuture<'static, Resources>;
}

/// The memory's store, and the reports of hooks that wait for it.
pub trait MemoryFiles: Send + Sync {
    /// The memory's store in `dir`, which is created if need be.
    fn open_memory(&self, dir: &Path) -> Result<OpenDb, OpenError>;

    /// The reports of hooks that the memory has yet to store, oldest first.
    fn missed_hooks(&self) -> Vec<HookReport>;

    /// Keeps a report among them.
    fn keep_missed_hook(&self, report: &HookReport);

    fn remove_missed_hook(&self, report: ReportId);
}

impl Disk for DbFile {
    fn open(&self) -> Result<OpenDb, OpenError> {
        DbFile::open(self)
    }

    fn open_reader(&self) -> Result<Connection, OpenError> {
        DbFile::open_reader(self)
    }

    /// Only a synced commit goes to another thread. Other work takes less time than the switch would.
    fn run(
        &self,
        durability: Durability,
        work: Box<dyn FnOnce() + Send>,
    ) -> BoxFuture<'static, ()> {
        if durability == Durability::Synced {
            tokio::task::spawn_blocking(work).map(drop).boxed()
        } else {
            work();
            std::future::ready(()).boxed()
        }
    }
}
