//! The processes of spawned workers. Each runs under a **keeper**: a `waystation keep` process, which
//! outlives a killed core so that it can end the worker. Checks and setups run under keepers too.

mod client_output;
mod env_file;
mod environment;
pub mod keeper;
mod kept_command;
pub mod log_reading;
pub mod repositories;
mod tree;
pub mod workplace;
pub mod worktree;

use std::{io, path::PathBuf};

use waystation_protocol::time::Timestamp;
use waystation_sqlite::disk::{listed, remove_if_there, unchanged_since};

use crate::root::DataRoot;

fn log_dir(root: &DataRoot) -> PathBuf {
    root.dir.join("workers")
}

pub fn logs(root: &DataRoot) -> impl Iterator<Item = PathBuf> + use<> {
    listed(&log_dir(root))
        .filter(|path| path.to_string_lossy().trim_end_matches(".1").ends_with(".log"))
}

/// Removes the logs that have no line after `until`, and counts them.
pub fn remove_old_logs(root: &DataRoot, until: Timestamp, dry_run: bool) -> io::Result<usize> {
    remove_unchanged(logs(root), until, dry_run)
}

/// Removes those of `files` that have not changed after `until`, and counts them.
pub fn remove_unchanged(
    files: impl Iterator<Item = PathBuf>,
    until: Timestamp,
    dry_run: bool,
) -> io::Result<usize> {
    let old = unchanged_since(until, files);
    if !dry_run {
        for path in &old {
            remove_if_there(path)?;
        }
    }
    Ok(old.len())
}
