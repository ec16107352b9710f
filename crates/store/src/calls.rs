//! The outcomes of recent calls, so that a repeated one takes effect once.

use std::time::Duration;

use rusqlite::Result;
use waystation_protocol::ids::CallId;
use waystation_rules::request::StoredReply;
use waystation_sqlite::{columns::Json, sql::Sql};

use crate::tx::Tx;

/// How long an outcome is kept. A bridge repeats a call within seconds of awake time, but a laptop
/// may sleep in between.
pub const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a core waits after its start before it prunes. By then every bridge has repeated the
/// calls that it had open.
pub const FIRST_PRUNE: Duration = Duration::from_secs(45);

/// Keeps one commit of the pruning short.
const PRUNED_AT_ONCE: u32 = 256;

pub(super) fn record(tx: &Tx, call: CallId, outcome: &StoredReply) -> Result<()> {
    tx.execute("INSERT INTO call VALUES (?, ?)", (call, Json(outcome)))?;
    Ok(())
}

pub fn outcome(tx: &Tx, call: CallId) -> Result<Option<StoredReply>> {
    let sql = "SELECT outcome FROM call WHERE id = ?";
    let mut outcomes = tx.gather(sql, [call], |row| row.json(0))?;
    Ok(outcomes.pop())
}

/// Removes some of the outcomes that are too old, and returns whether there may be more.
pub fn prune(tx: &Tx) -> Result<bool> {
    // A call's id is a UUIDv7, so ids sort by age.
    let oldest = (tx.now() - KEPT_FOR).millis();
    let first = CallId(uuid::Builder::from_unix_timestamp_millis(oldest, &[0; 10]).into_uuid());
    let sql = "DELETE FROM call WHERE id IN (SELECT id FROM call WHERE id < ? LIMIT ?)";
    let removed = tx.everywhere(|| tx.execute(sql, (first, PRUNED_AT_ONCE)))?;
    Ok(removed.contains(&(PRUNED_AT_ONCE as usize)))
}
