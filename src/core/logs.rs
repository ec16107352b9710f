//! The core's log. It holds no message text and no token.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use actors::Lifetime;
use anyhow::Context;
use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt::layer, prelude::*};
use waystation_protocol::{config::Startup, time::Timestamp};
use waystation_sqlite::disk::{listed, remove_unchanged};

use crate::root::{DataRoot, variable};

const NAME: &str = "core.log";

#[derive(Clone)]
pub struct Logs {
    pub dir: PathBuf,
    data_root: PathBuf,
    max_bytes: usize,
    max_files: usize,
    /// Lets one thread write at a time.
    lock: Arc<Mutex<()>>,
}

pub fn start(root: &DataRoot, config: &Startup, lifetime: Lifetime) -> anyhow::Result<Logs> {
    let logs = Logs::new(root, config);
    fs::create_dir_all(&logs.dir)
        .with_context(|| format!("cannot create logDir {}", logs.dir.display()))?;
    let level = variable("WAYSTATION_LOG").map_or(Ok(Level::INFO), |level| level.parse());
    let level = level.ok().context("WAYSTATION_LOG must be error, warn, info, debug or trace")?;
    let writer = logs.clone();
    // A full disk must not make the logger write to a stderr that nobody reads.
    let to_file =
        layer().with_target(false).log_internal_errors(false).with_writer(move || writer.clone());

    let to_terminal = match lifetime {
        Lifetime::UntilStopped => Some(layer().with_target(false).with_writer(io::stderr)),
        Lifetime::OnDemand | Lifetime::Service => None,
    };
    tracing_subscriber::registry()
        .with(Targets::new().with_targets([("actors", level), ("waystation", level)]))
        .with(to_file)
        .with(to_terminal)
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Ok(logs)
}

impl Logs {
    pub fn new(root: &DataRoot, config: &Startup) -> Self {
        let dir = root.dir.join(&config.log_dir);
        Self {
            dir,
            data_root: root.dir.clone(),
            max_bytes: config.log_max_bytes,
            max_files: config.log_max_files,
            lock: Arc::default(),
        }
    }

    /// Runs `work` on the log, which is opened afresh each time. The rotator would panic if a file that
    /// it has listed went missing.
    fn with_file(
        &self,
        work: impl FnOnce(&mut FileRotate<AppendCount>) -> io::Result<()>,
    ) -> io::Result<()> {
        let _guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        // A core's last lines must not bring back a data root that was deleted.
        if self.dir.starts_with(&self.data_root) {
            fs::metadata(&self.data_root)?;
        }
        fs::create_dir_all(&self.dir)?;
        let path = self.dir.join(NAME);
        let limit = ContentLimit::BytesSurpassed(self.max_bytes);
        File::options().append(true).create(true).open(&path)?;
        let rotations = AppendCount::new(self.max_files - 1);
        work(&mut FileRotate::new(path, rotations, limit, Compression::None, None))
    }

    /// The log and its rotations. The folder may hold other files.
    pub fn files(&self) -> Vec<PathBuf> {
        let is_ours = |path: &PathBuf| {
            let suffix = path.file_name()?.to_str()?.strip_prefix(NAME)?;
            Some(suffix.is_empty() || suffix.strip_prefix('.')?.parse::<u32>().is_ok())
        };
        listed(&self.dir).filter(|path| is_ours(path) == Some(true)).collect()
    }

    /// Removes the rotations that have no line after `until`. A log that began by then is rotated first.
    pub fn remove_old(&self, until: Timestamp, dry_run: bool) -> io::Result<usize> {
        let current = self.dir.join(NAME);
        let began = || {
            let line = BufReader::new(File::open(&current).ok()?).lines().next()?.ok()?;
            line.split_whitespace().next()?.parse::<Timestamp>().ok()
        };
        if !dry_run && began().is_some_and(|began| began <= until) {
            self.with_file(FileRotate::rotate)?;
        }

        remove_unchanged(self.files().into_iter().filter(|path| *path != current), until, dry_run)
    }
}

impl Write for Logs {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.with_file(|file| file.write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
