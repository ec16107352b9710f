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

use std::path::PathBuf;

use waystation_sqlite::disk::listed;

use crate::root::DataRoot;

fn log_dir(root: &DataRoot) -> PathBuf {
    root.dir.join("workers")
}

pub fn logs(root: &DataRoot) -> impl Iterator<Item = PathBuf> + use<> {
    listed(&log_dir(root))
        .filter(|path| path.to_string_lossy().trim_end_matches(".1").ends_with(".log"))
}
