//! Waiting for what another process does.

use std::time::{Duration, Instant};

use anyhow::ensure;

/// The demo fails if one step takes longer than this.
pub const STEP_LIMIT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub fn until(what: &str, mut holds: impl FnMut() -> anyhow::Result<bool>) -> anyhow::Result<()> {
    let began = Instant::now();
    while !holds()? {
        ensure!(began.elapsed() < STEP_LIMIT, "gave up waiting until {what}");
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}
