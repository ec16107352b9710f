//! The files that lie beside a database.

use std::path::{Path, PathBuf};

use crate::disk::listed;

/// A database's write-ahead log.
pub fn log_of(database: &Path) -> PathBuf {
    beside(database, "-wal")
}

/// Returns the write-ahead logs that were set aside when an earlier database at this path was lost.
/// They still hold that database's data.
pub fn old_logs_of(database: &Path) -> Vec<PathBuf> {
    let log = log_of(database);
    let folder = listed(log.parent().unwrap_or(&log));
    folder.filter(|path| *path != log && path.with_extension("") == log).collect()
}

/// Returns the database's path with `suffix` added. If the path is a link, its target is used.
pub(super) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = dunce::canonicalize(database).unwrap_or(database.into()).into_os_string();
    path.push(suffix);
    path.into()
}
