//! The record of what the person has done with no seat.

use rusqlite::Result;
use waystation_protocol::{
    ids::{CallId, CollabId, SeatId},
    person::Action,
};
use waystation_sqlite::{columns::Json, sql::Sql};

use crate::tx::Tx;

/// How many of the newest actions are kept.
const KEPT: i64 = 1_000;

/// Records an action, unless that call has been recorded before. Says whether it is new.
pub fn record(tx: &Tx, call: CallId, action: &Action) -> Result<bool> {
    let added =
        tx.execute("INSERT OR IGNORE INTO action VALUES (NULL, ?, ?)", (call, Json(action)))?;
    tx.execute("DELETE FROM action WHERE number <= (SELECT max(number) FROM action) - ?", [KEPT])?;
    Ok(added > 0)
}

/// Stops listing the mail for `to` that has failed so far.
pub fn dismiss_failures(tx: &Tx, collab: CollabId, to: &SeatId) -> Result<()> {
    let sql = "INSERT OR IGNORE INTO dismissed
               SELECT collab, id, to_station, to_session FROM message CROSS JOIN delivery ON id = message
               WHERE collab = ? AND to_station = ? AND to_session = ? AND stage IN (2, 3)";
    tx.execute(sql, (collab, to.station, &to.session))?;
    Ok(())
}
