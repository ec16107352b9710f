//! The files that lie beside a database.

use std::path::{Path, PathBuf};

use crate::disk::listed;

/// A database's write-ahead log.
pub fn log_of(database: &Path) -> PathBuf {
    beside(database, "-wal")
}

/// The logs that have outlived an earlier database in this place. They hold what it held.
pub fn old_logs_of(database: &Path) -> Vec<PathBuf> {
    let log = log_of(database);
    let folder = listed(log.parent().unwrap_or(&log));
    folder.filter(|path| *path != log && path.with_extension("") == log).collect()
}

/// A file that belongs to a database. It lies beside the target of a link.
pub(super) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = dunce::canonicalize(database).unwrap_or(database.into()).into_os_string();
    path.push(suffix);
    path.into()
}
