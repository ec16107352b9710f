//! Everything outside the core, as one small trait for each need. The simulator brings its own.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures_util::future::BoxFuture;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncSeek, AsyncWrite},
    sync::mpsc,
};
use tokio_util::sync::CancellationToken;
use waystation_protocol::{
    ask::Ask,
    config::{Config, ConfigError, Launcher, ModelName},
    dispatch::{SpawnRequest, WorkerSite},
    git::{Commit, GroupRefs, PackInfo},
    ids::{CollabId, KeyFileId, ReportId, SessionId, StationId},
    ipc::HookReport,
    landing::{Job, JobOutcome},
    order::WorkerLog,
    signed::Signer,
    spending::{ConversationId, TurnEnd},
    status_file::StatusFile,
    text::Name,
    time::Timestamp,
    worktree::KeptWorktree,
};
use waystation_rules::dispatch::{BranchStart, LandingOutcome};
use waystation_sqlite::{Durability, OpenDb, OpenError};
use waystation_store::archive::Archive;

use crate::{
    net::{Channel, Io, Network},
    runtime::Clock,
};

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
    pub git: Arc<dyn Repositories>,
    pub memory: Arc<dyn MemoryFiles>,
}

#[derive(Clone, Copy, Default, Serialize)]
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

    /// The same for a commit of the store, of which there is one at a time. It may return before `work` has.
    fn commit(
        &self,
        durability: Durability,
        work: Box<dyn FnOnce() + Send>,
    ) -> BoxFuture<'static, ()> {
        self.run(durability, work)
    }
}

#[derive(Clone)]
pub struct Launch {
    pub group: CollabId,
    pub spawn_request: SpawnRequest,
    pub launcher: Launcher,
    pub refs: GroupRefs,
    pub setup_timeout: Duration,
    /// The worker has run before, under an earlier core.
    pub has_run: bool,
}

/// A spawned worker's folder, which outlasts each of its processes. If it is dropped without being
/// closed, it stays as it is for the next core.
pub trait Workplace: Send + Sync {
    fn site(&self) -> WorkerSite;

    /// Runs the worker until it ends or `stop` is cancelled. It resolves once none of its processes
    /// is left, with how it ended and the end of its log. The core's death ends them too.
    fn run(
        &self,
        resume: Option<ConversationId>,
        reports: mpsc::UnboundedSender<ClientReport>,
        stop: CancellationToken,
    ) -> BoxFuture<'_, String>;

    /// Does a job in the worktree. After `stop` it resolves soon, with an outcome that means nothing.
    fn run_job(
        &self,
        job: Job,
        check_timeout: Duration,
        stop: CancellationToken,
    ) -> BoxFuture<'_, JobOutcome>;

    /// Removes the worktree, or keeps it and leaves a [`WorktreeReport`].
    fn close(self: Box<Self>) -> BoxFuture<'static, ()>;
}

/// What a worker's client says on its output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClientReport {
    Conversation(ConversationId),
    TurnEnded(TurnEnd),
}

/// A dispatch group's view of one git repository.
#[derive(Clone)]
pub struct GroupRepository {
    /// Any folder in which git finds it.
    pub folder: PathBuf,
    pub refs: GroupRefs,
}

pub trait PackFile: AsyncRead + AsyncWrite + AsyncSeek + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + AsyncSeek + Send + Unpin> PackFile for T {}

/// The result of some work of git's. The error is its cause, in words.
pub type GitWork<T> = BoxFuture<'static, Result<T, String>>;

/// Git, outside the workers' worktrees. Nothing here runs a command that another station has sent.
pub trait Repositories: Send + Sync {
    /// Looks at the master's checkout, and changes nothing.
    fn branch_start(&self, checkout: PathBuf) -> GitWork<BranchStart>;

    fn has_any(&self, folder: PathBuf, commits: Vec<Commit>) -> GitWork<bool>;

    /// None if the repository has `want` and all its history. Otherwise, commits that it does have.
    fn lacks(&self, repository: GroupRepository, want: Commit) -> GitWork<Option<Vec<Commit>>>;

    /// Packs the history of `want`, less that of `has`. It fails unless one of the group's branches
    /// reaches `want`. The same request gives the same pack again, so a transfer can be resumed.
    fn pack(
        &self,
        repository: GroupRepository,
        want: Commit,
        has: Vec<Commit>,
    ) -> GitWork<(PackInfo, Box<dyn PackFile>)>;

    /// The file that receives `pack`. It has what an earlier transfer has brought.
    fn partial(&self, pack: PackInfo) -> GitWork<Box<dyn PackFile>>;

    /// Verifies the received objects and stores them. The pack's file is removed in any case.
    fn unpack(&self, repository: GroupRepository, pack: PackInfo, want: Commit) -> GitWork<()>;

    /// Returns the commit that the group's branch is at, which is `head` or a later one. A branch that
    /// is missing is made at `head`. It fails if the branch has been reset.
    fn ensure_branch(&self, repository: GroupRepository, head: Commit) -> GitWork<Commit>;

    /// Moves the group's branch forward from one commit to another, or makes it if it is missing.
    /// If it has a new commit `to` already, that counts as landed. The diffstat is counted from `start`.
    fn move_branch(
        &self,
        repository: GroupRepository,
        start: Commit,
        from: Commit,
        to: Commit,
    ) -> BoxFuture<'static, LandingOutcome>;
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
    /// `json` makes its text on another thread, because that takes long for a large group.
    fn write_mirror(
        &self,
        path: PathBuf,
        json: Box<dyn FnOnce() -> String + Send>,
    ) -> BoxFuture<'static, io::Result<()>>;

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

/// Spawned workers, their worktrees, the room for more, and the person's `notifyCommand`.
pub trait Processes: Send + Sync {
    /// Makes a worker's folder ready, or says why it cannot be. It waits for any processes that the
    /// worker had under an earlier core to end.
    fn open_workplace(
        &self,
        launch: Launch,
        stop: CancellationToken,
    ) -> BoxFuture<'static, Result<Box<dyn Workplace>, String>>;

    /// Removes or keeps the worktrees that were left in use or half made, other than those of the
    /// `wanted` workers.
    fn recover_worktrees(&self, wanted: BTreeSet<SessionId>) -> BoxFuture<'static, ()>;

    /// The kept worktrees that their masters have yet to be told of.
    fn worktree_reports(&self) -> Vec<WorktreeReport>;

    fn remove_worktree_report(&self, worker: &SessionId);

    fn resources(&self) -> BoxFuture<'static, Resources>;

    /// The end of the newest log of a worker with this name or code. None if there is no such log.
    fn worker_log(&self, worker: Name) -> BoxFuture<'static, io::Result<Option<WorkerLog>>>;

    /// Runs `command` with the ask as its input. It ends within a limit, and logs its own failure.
    fn notify(&self, command: Vec<String>, ask: Arc<Ask>) -> BoxFuture<'static, ()>;
}

/// The helper process that runs an embedding model. It ends when this is dropped.
pub struct ModelProcess {
    pub(crate) channel: Channel,
    _child: Box<dyn Send + Sync>,
}

impl ModelProcess {
    /// `pipes` are its input and output, and dropping `child` kills it.
    pub fn new(pipes: impl Io + 'static, child: impl Send + Sync + 'static) -> Self {
        Self { channel: Channel::new(Box::new(pipes)), _child: Box::new(child) }
    }
}

/// The memory's store, its embedding model, and the reports of hooks that wait for it.
pub trait MemoryFiles: Send + Sync {
    /// The memory's store in `dir`, which is created if need be.
    fn open_memory(&self, dir: &Path) -> Result<OpenDb, OpenError>;

    fn start_model(&self, model: &ModelName) -> io::Result<ModelProcess>;

    /// The reports of hooks that the memory has yet to store, oldest first.
    fn missed_hooks(&self) -> Vec<HookReport>;

    /// Keeps a report among them.
    fn keep_missed_hook(&self, report: &HookReport);

    fn remove_missed_hook(&self, report: ReportId);
}
