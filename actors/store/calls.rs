//! The outcomes of recent calls, so that a repeated one takes effect once.

use std::time::Duration;

use rusqlite::Result;

use super::{
    Tx,
    columns::{Json, json},
};
use crate::{collab::Outcome, protocol::ids::CallId};

/// A bridge repeats a call within seconds of awake time, but a laptop may sleep in between.
pub const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// Late enough after a start for every bridge to have repeated what it had open.
pub const FIRST_PRUNE: Duration = Duration::from_secs(45);

pub(super) fn record(tx: &Tx, call: CallId, outcome: &Outcome) -> Result<()> {
    tx.execute("INSERT INTO call VALUES (?, ?)", (call, Json(outcome))).map(drop)
}

pub fn outcome(tx: &Tx, call: CallId) -> Result<Option<Outcome>> {
    Ok(tx.gather("SELECT outcome FROM call WHERE id = ?", [call], |row| json(row, 0))?.pop())
}

pub(super) fn prune(tx: &Tx) -> Result<()> {
    let oldest = (tx.hub.time().now() - KEPT_FOR).millis();
    let first = CallId(uuid::Builder::from_unix_timestamp_millis(oldest, &[0; 10]).into_uuid());
    tx.everywhere(|| tx.execute("DELETE FROM call WHERE id < ?", [first])).map(drop)
}
