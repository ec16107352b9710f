//! The core's log. It holds no message text and no token.

use std::{fs, io, sync::Mutex};

use actors::{Lifetime, config::Startup};
use anyhow::Context;
use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt::layer, prelude::*};

use crate::root::{DataRoot, variable};

pub fn start(root: &DataRoot, config: &Startup, lifetime: Lifetime) -> anyhow::Result<()> {
    let dir = root.dir.join(&config.log_dir);
    fs::create_dir_all(&dir).with_context(|| format!("cannot create logDir {}", dir.display()))?;
    let file = FileRotate::new(
        dir.join("core.log"),
        AppendCount::new(config.log_max_files - 1),
        ContentLimit::BytesSurpassed(config.log_max_bytes),
        Compression::None,
        None,
    );
    let level = variable("WAYSTATION_LOG").map_or(Ok(Level::INFO), |level| level.parse());
    let level = level.ok().context("WAYSTATION_LOG must be error, warn, info, debug or trace")?;
    // A full disk must not make the logger write to a stderr that nobody reads.
    let to_file =
        layer().with_target(false).log_internal_errors(false).with_writer(Mutex::new(file));
    let to_terminal = layer().with_target(false).with_writer(io::stderr);
    tracing_subscriber::registry()
        .with(Targets::new().with_targets([("actors", level), ("waystation", level)]))
        .with(to_file)
        .with((lifetime == Lifetime::UntilStopped).then_some(to_terminal))
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Ok(())
}
