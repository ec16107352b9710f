//! Why work on a database has failed.

use std::{panic::AssertUnwindSafe, path::PathBuf};

use waystation_protocol::error::{Code, Failure};

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Failed(String),
    /// The store's actor died while it had the work, so the work may or may not be committed.
    #[error("the store is restarting")]
    Interrupted,
}

/// Turns a panic in `work` into a failure of that work alone. The panic hook has logged the cause.
///
/// If the panic killed the actor, the caller would send the same work again and again, until the
/// actor was parked and served nobody.
pub fn contain_panic<T>(work: impl FnOnce() -> T) -> Result<T, StoreError> {
    std::panic::catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| StoreError::Failed("a query panicked; see the log".into()))
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Code::StoreFailed.because(format!("The store failed: {error}"))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("it was written by a newer release (format {0}); upgrade waystation")]
    Newer(u32),
    #[error("it was written by an older release; `waystation status` upgrades it")]
    Older,
    #[error("it is damaged ({0}); restore it from a backup, or move it aside to start afresh")]
    Damaged(String),
    #[error(
        "it is on a network file system, and another machine ({host:?}) has it open; two machines \
         would corrupt it. Give this machine a folder on its own disk. If that machine has stopped \
         for good, delete {}",
        .file.display()
    )]
    Elsewhere { host: String, file: PathBuf },
    #[error(transparent)]
    Sql(rusqlite::Error),
    #[error(transparent)]
    Migration(#[from] rusqlite_migration::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<rusqlite::Error> for OpenError {
    fn from(error: rusqlite::Error) -> Self {
        if is_damage(&error) { Self::Damaged(error.to_string()) } else { Self::Sql(error) }
    }
}

pub(super) fn is_damage(error: &rusqlite::Error) -> bool {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    matches!(error.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase))
}
