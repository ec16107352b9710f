//! `worktrees/` in the data root: a record of each worktree, and the reports that masters are owed.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use actors::machine::WorktreeReport;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use waystation_protocol::{
    ids::{CollabId, SessionId},
    worker_name::WorkerName,
};
use waystation_sqlite::disk::{listed, remove_if_there, replace_synced, sync_folders};

use super::git::Git;
use crate::root::{DataRoot, Lock};

const RECORD_EXTENSION: &str = "json";
const REPORT_EXTENSION: &str = "report";

/// Only the holder of its [lock](Record::try_lock) changes a record or its worktree.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub folder: PathBuf,
    /// The top of the project's own checkout.
    pub repository: PathBuf,
    /// The git folder that the project and its worktrees share.
    pub git_dir: PathBuf,
    pub worker: WorkerName,
    /// The project's commit that the branch began at, if that is known.
    pub base: Option<String>,
    pub state: State,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// It is being made or removed. It holds nobody's work, and no worker may start in it.
    Incomplete,
    /// A worker has started in it, and nobody has looked at what that worker left.
    InUse(Owner),
    Kept,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub group: CollabId,
    pub session: SessionId,
}

impl Record {
    pub fn branch(&self) -> String {
        format!("ws/{}", self.worker)
    }

    /// Whether `commit` has work of a worker's that the project lacks.
    pub fn is_unmerged(&self, project: &Git, commit: &str) -> bool {
        self.base.as_deref() != Some(commit) && !project.has_merged(commit)
    }

    /// Takes the lock, or returns None if another has it. The file is in the repository, so that every
    /// data root sees it. It is never removed, because two processes could then each lock a file of that name.
    pub fn try_lock(&self, root: &DataRoot) -> io::Result<Option<Arc<File>>> {
        let path = if self.git_dir.is_dir() {
            self.git_dir.join("waystation").join(self.file_name("lock"))
        } else {
            root.lock_path(Lock::WorktreeWithoutRepository)
        };
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Arc::new(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// The record as it is now. None if it is gone.
    pub fn reread(&self, root: &DataRoot) -> Option<Self> {
        read(&self.path(root))
    }

    pub fn save(&mut self, root: &DataRoot, state: State) -> io::Result<()> {
        self.state = state;
        write(&self.path(root), self)
    }

    pub fn forget(&self, root: &DataRoot) -> io::Result<()> {
        remove_if_there(&self.path(root))
    }

    fn path(&self, root: &DataRoot) -> PathBuf {
        folder(root).join(self.file_name(RECORD_EXTENSION))
    }

    fn file_name(&self, extension: &str) -> String {
        // Where the file system ignores case, `w` and `W` are one folder.
        let path = self.folder.to_string_lossy();
        let path = if cfg!(target_os = "linux") { path.into_owned() } else { path.to_lowercase() };
        format!("{}.{extension}", sha1_smol::Sha1::from(path).digest())
    }
}

pub fn records(root: &DataRoot) -> Vec<Record> {
    let mut records: Vec<Record> = read_all(root, RECORD_EXTENSION);
    records.sort_by(|a, b| a.folder.cmp(&b.folder));
    records
}

/// The reports that no master has been given yet.
pub fn reports(root: &DataRoot) -> Vec<WorktreeReport> {
    read_all(root, REPORT_EXTENSION)
}

pub fn save_report(root: &DataRoot, report: &WorktreeReport) -> io::Result<()> {
    write(&report_path(root, &report.session), report)
}

pub fn remove_report(root: &DataRoot, session: &SessionId) -> io::Result<()> {
    remove_if_there(&report_path(root, session))
}

/// Every record and report.
pub fn files(root: &DataRoot) -> impl Iterator<Item = PathBuf> + use<> {
    with_extension(root, RECORD_EXTENSION).chain(with_extension(root, REPORT_EXTENSION))
}

fn folder(root: &DataRoot) -> PathBuf {
    root.dir.join("worktrees")
}

fn report_path(root: &DataRoot, session: &SessionId) -> PathBuf {
    folder(root).join(format!("{}.{REPORT_EXTENSION}", session.code()))
}

fn with_extension(
    root: &DataRoot,
    extension: &'static str,
) -> impl Iterator<Item = PathBuf> + use<> {
    listed(&folder(root)).filter(move |path| path.extension().is_some_and(|it| it == extension))
}

fn read_all<T: DeserializeOwned>(root: &DataRoot, extension: &'static str) -> Vec<T> {
    with_extension(root, extension).filter_map(|path| read(&path)).collect()
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let value = serde_json::from_slice(&fs::read(path).ok()?);
    value.inspect_err(|error| tracing::warn!("{} is damaged: {error}", path.display())).ok()
}

/// Writes a file, and syncs its folder too. If a power cut brought back an `Incomplete` record, the next
/// core would delete a worker's files.
fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    replace_synced(path, &serde_json::to_vec(value)?)?;
    sync_folders(folder, 1)
}
