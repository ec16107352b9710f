//! The real machine, as the actors see it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use actors::{
    Machine, Resources,
    config::{Config, ConfigError, with_flag},
    memory::db::Db,
    protocol::ipc::HookReport,
    store::OpenError,
};
use futures_util::{FutureExt, future::BoxFuture};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, RefreshKind, System};

use crate::{
    missed,
    root::{DataRoot, read_if_there, replace, set_aside},
};

pub struct ThisMachine(pub DataRoot);

impl Machine for ThisMachine {
    fn read_config(&self) -> Result<Config, ConfigError> {
        self.0.read_config()
    }

    fn randomise(&self, bytes: &mut [u8]) {
        rand::fill(bytes);
    }

    fn write_flag(&self, key: &str, value: Option<bool>) -> Result<(), String> {
        // A file that is a link into someone's dotfiles stays one.
        let path = fs::canonicalize(self.0.config_file()).unwrap_or_else(|_| self.0.config_file());
        let edited = read_if_there(&path)
            .map_err(ConfigError::from)
            .and_then(|bytes| with_flag(&bytes, key, value));
        let written = replace(&path, edited.map_err(|error| error.to_string())?.as_bytes());
        written
            .and_then(|file| file.sync_all())
            .map_err(|error| format!("config.json cannot be written: {error}"))
    }

    fn write_mirror(&self, path: PathBuf, json: String) -> BoxFuture<'static, io::Result<()>> {
        let write = move || {
            path.parent().map(fs::create_dir_all).transpose()?;
            let before = read_if_there(&path)?;
            if !before.is_empty() && !actors::is_mirror(&before) {
                set_aside(&path)?;
            }
            replace(&path, json.as_bytes()).map(drop)
        };
        tokio::task::spawn_blocking(write).map(|written| written?).boxed()
    }

    fn resources(&self) -> BoxFuture<'static, Resources> {
        tokio::task::spawn_blocking(resources).map(Result::unwrap_or_default).boxed()
    }

    fn open_memory(&self, dir: &Path) -> Result<rusqlite::Connection, OpenError> {
        Db::connect(dir)
    }

    fn take_missed_hooks(&self) -> Vec<HookReport> {
        missed::take(&self.0.dir)
    }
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
