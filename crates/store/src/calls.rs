//! The outcomes of recent calls, so that a repeated one takes effect once.

use std::time::Duration;

use rusqlite::Result;
use waystation_protocol::ids::CallId;
use waystation_rules::request::StoredReply;
use waystation_sqlite::{columns::Json, sql::Sql};

use crate::tx::Tx;

/// A bridge repeats a call within seconds of awake time, but a laptop may sleep in between.
pub const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// Late enough after a start for every bridge to have repeated what it had open.
pub const FIRST_PRUNE: Duration = Duration::from_secs(45);

pub(super) fn record(tx: &Tx, call: CallId, outcome: &StoredReply) -> Result<()> {
    tx.execute("INSERT INTO call VALUES (?, ?)", (call, Json(outcome))).map(drop)
}

pub fn outcome(tx: &Tx, call: CallId) -> Result<Option<StoredReply>> {
    Ok(tx.gather("SELECT outcome FROM call WHERE id = ?", [call], |row| row.json(0))?.pop())
}

pub fn prune(tx: &Tx) -> Result<()> {
    let oldest = (tx.now() - KEPT_FOR).millis();
    let first = CallId(uuid::Builder::from_unix_timestamp_millis(oldest, &[0; 10]).into_uuid());
    tx.everywhere(|| tx.execute("DELETE FROM call WHERE id < ?", [first])).map(drop)
}
