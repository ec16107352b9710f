//! An open database that notices when its files are deleted, replaced or truncated.
//!
//! SQLite does not notice. It goes on committing through its descriptors, into files that the next
//! core will not find.

use std::{
    cell::{Cell, OnceCell},
    io,
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
};

use rusqlite::{Connection, config::DbConfig};

use crate::{FileState, StoreError, disk::set_aside, error::is_damage, log_of, owner::Claim};

/// The sizes of the write-ahead log's headers, from SQLite's file format.
const LOG_HEADER_BYTES: u64 = 32;
const FRAME_HEADER_BYTES: u64 = 24;
/// SQLite's smallest page. No database file is shorter.
pub(super) const MIN_FILE_BYTES: u64 = 512;

/// Why nothing more may be committed through a connection.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Loss {
    #[error("{} was deleted, moved or replaced while it was in use", .0.display())]
    Gone(PathBuf),
    #[error("{} was truncated while it was in use", .0.display())]
    Truncated(PathBuf),
    #[error("{} is damaged ({})", .0.display(), .1)]
    Damaged(PathBuf, String),
}

pub struct OpenDb {
    connection: Connection,
    /// None for a database in memory, and for a reader. It is declared after the connection, so
    /// that the claim is given up only once that has closed.
    files: Option<Files>,
}

struct Files {
    database: Watched,
    log: Watched,
    loss: OnceCell<Loss>,
    _claim: Claim,
}

struct Watched {
    path: PathBuf,
    last_seen: Cell<FileState>,
}

impl Watched {
    fn new(path: PathBuf) -> io::Result<Self> {
        Ok(Self { last_seen: FileState::at(&path)?.into(), path })
    }

    /// None if the path no longer leads to the file that is open.
    fn state(&self) -> Option<FileState> {
        let now = FileState::at(&self.path).ok()?;
        if now.inode == self.last_seen.get().inode { Some(now) } else { None }
    }

    /// Checks that the file is still there, and whole. SQLite shortens its files too, so a file
    /// that has shrunk counts as truncated only if it is shorter than `needed_bytes`.
    fn check(&self, needed_bytes: impl FnOnce() -> rusqlite::Result<u64>) -> Result<(), Loss> {
        let now = self.state().ok_or_else(|| Loss::Gone(self.path.clone()))?;
        let before = self.last_seen.replace(now);
        // An empty file may have been written and emptied again since the last look.
        let may_have_shrunk = now.len < before.len || now.len == 0;
        if !may_have_shrunk {
            return Ok(());
        }

        let is_long_enough = needed_bytes().is_ok_and(|needed| now.len >= needed);
        if !is_long_enough {
            return Err(Loss::Truncated(self.path.clone()));
        }
        Ok(())
    }
}

impl OpenDb {
    pub(super) fn watching(connection: Connection, path: &Path, claim: Claim) -> io::Result<Self> {
        let files = Files {
            database: Watched::new(path.into())?,
            log: Watched::new(log_of(path))?,
            loss: OnceCell::new(),
            _claim: claim,
        };
        Ok(Self { connection, files: Some(files) })
    }

    /// Checks that the next core would find what is committed now. Call it outside any transaction.
    ///
    /// It costs one `stat` for each of the two files. Once it has failed, it always fails.
    pub fn check_files(&self) -> Result<(), Loss> {
        let Some(files) = &self.files else { return Ok(()) };
        if let Some(loss) = self.loss() {
            return Err(loss.clone());
        }

        let database = files.database.check(|| Ok(size_bytes(self)?.max(MIN_FILE_BYTES)));
        let log = files.log.check(|| self.log_bytes());
        let loss = match (database, log) {
            (Ok(()), Ok(())) => return Ok(()),
            // A truncated file is not whole behind its descriptor, so nothing can be salvaged.
            (Err(loss @ Loss::Truncated(_)), _) | (_, Err(loss @ Loss::Truncated(_))) => loss,
            (Err(loss), _) | (_, Err(loss)) => {
                self.salvage(files);
                loss
            }
        };
        self.give_up(files, loss.clone());
        Err(loss)
    }

    /// Gives the connection up if `error` says that the database is damaged.
    pub fn note_error(&self, error: &rusqlite::Error) {
        if let Some(files) = &self.files
            && is_damage(error)
        {
            self.give_up(files, Loss::Damaged(files.database.path.clone(), error.to_string()));
        }
    }

    /// The loss that an earlier check has found, if any.
    pub fn loss(&self) -> Option<&Loss> {
        self.files.as_ref()?.loss.get()
    }

    /// Saves the last commits after a file was deleted or moved. Both files are still whole behind
    /// their descriptors, so a checkpoint keeps every commit if only the log was deleted, or if the
    /// database was only moved.
    fn salvage(&self, files: &Files) {
        if let Err(error) = self.pragma_update(None, "wal_checkpoint", "FULL") {
            tracing::error!("the last commits cannot be saved: {error}");
        }
        // A log that stayed would be replayed into whichever database is put in that place.
        if files.log.state().is_some()
            && let Err(error) = set_aside(&files.log.path)
        {
            tracing::error!("{} cannot be set aside: {error}", files.log.path.display());
        }
    }

    fn give_up(&self, files: &Files, loss: Loss) {
        // Closing would write the log into the damaged file, and then delete the log.
        let _ = self.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        if files.loss.set(loss.clone()).is_ok() {
            tracing::error!("{loss}");
        }
    }

    /// How much of the log is in use.
    fn log_bytes(&self) -> rusqlite::Result<u64> {
        let frames: u32 = self.query_row("PRAGMA wal_checkpoint(NOOP)", [], |row| row.get(1))?;
        if frames == 0 {
            return Ok(0);
        }
        let page_bytes: u32 = self.pragma_query_value(None, "page_size", |row| row.get(0))?;
        Ok(LOG_HEADER_BYTES + u64::from(frames) * (FRAME_HEADER_BYTES + u64::from(page_bytes)))
    }
}

impl From<Connection> for OpenDb {
    fn from(connection: Connection) -> Self {
        Self { connection, files: None }
    }
}

impl Deref for OpenDb {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for OpenDb {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

impl Drop for OpenDb {
    fn drop(&mut self) {
        // The files may have been damaged since the last commit.
        let _ = self.check_files();
    }
}

/// Returns the size of the database, including the pages that are only in its log.
pub(super) fn size_bytes(connection: &Connection) -> rusqlite::Result<u64> {
    let value = |pragma| connection.pragma_query_value(None, pragma, |row| row.get::<_, u32>(0));
    Ok(u64::from(value("page_count")?) * u64::from(value("page_size")?))
}

impl From<Loss> for StoreError {
    fn from(loss: Loss) -> Self {
        Self::Failed(loss.to_string())
    }
}
