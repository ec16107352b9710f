//! The real machine, as the actors see it.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, BufWriter},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use actors::{
    Resources,
    machine::{
        Cleanup, Launch, MemoryFiles, ModelProcess, Processes, Random, Settings, StatusWriter,
        Workplace, WorktreeReport,
    },
    runtime,
};
use flate2::{Compression, write::GzEncoder};
use futures_util::{FutureExt, future::BoxFuture};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, RefreshKind, System};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use waystation_memory::db::Db;
use waystation_protocol::{
    ask::Ask,
    config::{Config, ConfigError, ModelName, with_value},
    ids::{ReportId, SessionId, StationId},
    ipc::HookReport,
    order::WorkerLog,
    status_file::StatusFile,
    text::Name,
    time::Timestamp,
};
use waystation_sqlite::{
    OpenDb, OpenError,
    disk::{self, put_in_place, read_if_there, replace, set_aside},
};
use waystation_store::archive::Archive;

use super::{
    logs::Logs,
    notify, status_files,
    workers::{self, repositories::packs, workplace, worktree},
};
use crate::{missed, root::DataRoot};

/// A reading looks at every process of the machine, so calls in quick succession share one.
const RESOURCES_KEPT_FOR: Duration = Duration::from_secs(1);

pub struct ThisMachine {
    pub root: DataRoot,
    pub logs: Logs,
    /// Where this binary was at the start. An upgrade may replace it meanwhile.
    pub program: PathBuf,
    /// The last reading, and when it was taken.
    pub resources: Arc<Mutex<Option<(Instant, Resources)>>>,
}

fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> BoxFuture<'static, io::Result<T>> {
    runtime::blocking(work).boxed()
}

fn resources() -> Resources {
    let wanted = RefreshKind::nothing()
        .with_memory(MemoryRefreshKind::nothing().with_ram())
        .with_processes(ProcessRefreshKind::nothing().without_tasks());
    let system = System::new_with_specifics(wanted);
    let running = |program: &str| {
        let names = system.processes().values().map(|process| Path::new(process.name()));
        names.filter(|name| name.file_stem().is_some_and(|stem| stem == program)).count()
    };
    Resources {
        free_mem_mb: system.available_memory() >> 20,
        total_mem_mb: system.total_memory() >> 20,
        claude_procs: running("claude"),
        node_procs: running("node"),
    }
}

impl Random for ThisMachine {
    fn randomise(&self, bytes: &mut [u8]) {
        rand::fill(bytes);
    }
}

impl Settings for ThisMachine {
    fn read_config(&self) -> Result<Config, ConfigError> {
        self.root.read_config()
    }

    fn write_flag(&self, key: &str, value: Option<bool>) -> Result<(), String> {
        self.root.write_config(|bytes| with_value(bytes, key, value))
    }

    fn read_worker_rules(&self) -> io::Result<Vec<u8>> {
        disk::read_limited(&self.root.rules_file())
    }
}

impl StatusWriter for ThisMachine {
    fn write_mirror(
        &self,
        path: PathBuf,
        json: Box<dyn FnOnce() -> String + Send>,
    ) -> BoxFuture<'static, io::Result<()>> {
        in_background(move || {
            if let Some(folder) = path.parent() {
                fs::create_dir_all(folder)?;
            }
            let before = read_if_there(&path)?;
            if !before.is_empty() && !actors::is_mirror(&before) {
                set_aside(&path)?;
            }
            replace(&path, json().as_bytes())
        })
    }

    fn write_status_files(
        &self,
        station: StationId,
        changed: Vec<StatusFile>,
        open: BTreeSet<SessionId>,
    ) -> BoxFuture<'static, io::Result<()>> {
        let root = self.root.clone();
        in_background(move || status_files::write(&root, station, &changed, &open))
    }
}

impl Cleanup for ThisMachine {
    fn write_archive(&self, archive: Archive) -> BoxFuture<'static, io::Result<()>> {
        let folder = self.root.archive_dir();
        in_background(move || {
            fs::create_dir_all(&folder)?;
            let draft = tempfile::NamedTempFile::new_in(&folder)?;
            let mut zipped = BufWriter::new(GzEncoder::new(draft, Compression::default()));
            serde_json::to_writer(&mut zipped, &archive)?;
            let draft = zipped.into_inner()?.finish()?;

            let path = folder.join(format!("{}.json.gz", archive.collab_id));
            draft.as_file().sync_all()?;
            // A station can join a collab again after it has archived its first stay.
            if path.try_exists()? {
                set_aside(&path)?;
            }
            put_in_place(draft, &path)?;
            disk::sync_folders(&folder, 3)?;
            Ok(())
        })
    }

    fn remove_logs(
        &self,
        until: Timestamp,
        dry_run: bool,
    ) -> BoxFuture<'static, io::Result<usize>> {
        let logs = self.logs.clone();
        let root = self.root.clone();
        in_background(move || {
            let of_workers = disk::remove_unchanged(workers::logs(&root), until, dry_run)?;
            Ok(logs.remove_old(until, dry_run)? + of_workers)
        })
    }

    fn remove_files(
        &self,
        until: Timestamp,
        dry_run: bool,
    ) -> BoxFuture<'static, io::Result<usize>> {
        let root = self.root.clone();
        in_background(move || {
            let packs = disk::remove_unchanged(packs::files(&root), until, dry_run)?;
            Ok(packs + actors::files::blobs::remove_old(&root.dir, until, dry_run)?)
        })
    }
}

impl Processes for ThisMachine {
    fn open_workplace(
        &self,
        launch: Launch,
        stop: CancellationToken,
    ) -> BoxFuture<'static, Result<Box<dyn Workplace>, String>> {
        let opening = workplace::open(self.program.clone(), self.root.clone(), launch, stop);
        Box::pin(async {
            match opening.await {
                Ok(folder) => Ok(Box::new(folder) as Box<dyn Workplace>),
                Err(error) => Err(format!("{error:#}")),
            }
        })
    }

    fn recover_worktrees(&self, wanted: BTreeSet<SessionId>) -> BoxFuture<'static, ()> {
        let root = self.root.clone();
        tokio::task::spawn_blocking(move || worktree::recover(&root, &wanted)).map(drop).boxed()
    }

    fn worktree_reports(&self) -> Vec<WorktreeReport> {
        worktree::record::reports(&self.root)
    }

    fn remove_worktree_report(&self, worker: &SessionId) {
        if let Err(error) = worktree::record::remove_report(&self.root, worker) {
            tracing::warn!("the report of a worktree cannot be removed: {error}");
        }
    }

    fn resources(&self) -> BoxFuture<'static, Resources> {
        let last = self.resources.clone();
        Box::pin(async move {
            let mut last = last.lock().await;
            match &*last {
                Some((read, resources)) if read.elapsed() < RESOURCES_KEPT_FOR => *resources,
                _ => {
                    let now = tokio::task::spawn_blocking(resources).await.unwrap_or_default();
                    last.insert((Instant::now(), now)).1
                }
            }
        })
    }

    fn worker_log(&self, worker: Name) -> BoxFuture<'static, io::Result<Option<WorkerLog>>> {
        let root = self.root.clone();
        in_background(move || workers::log_reading::read(&root, &worker))
    }

    fn notify(&self, command: Vec<String>, ask: Arc<Ask>) -> BoxFuture<'static, ()> {
        let root = self.root.clone();
        Box::pin(async move {
            if let Err(error) = notify::run(&root, &command, &ask).await {
                tracing::warn!("notifyCommand has failed for ask {}: {error:#}", ask.id);
            }
        })
    }
}

impl MemoryFiles for ThisMachine {
    fn open_memory(&self, dir: &Path) -> Result<OpenDb, OpenError> {
        Db::connect(dir)
    }

    fn start_model(&self, model: &ModelName) -> io::Result<ModelProcess> {
        super::model::start(&self.program, &self.root, model)
    }

    fn missed_hooks(&self) -> Vec<HookReport> {
        missed::read(&self.root)
    }

    fn keep_missed_hook(&self, report: &HookReport) {
        if let Err(error) = missed::leave(&self.root, report) {
            tracing::error!("a hook's report cannot be kept: {error}");
        }
    }

    fn remove_missed_hook(&self, report: ReportId) {
        missed::remove(&self.root, report);
    }
}
