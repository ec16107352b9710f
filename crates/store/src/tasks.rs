//! A dispatch group's tasks and awaited acks: a row each, so that no step writes the whole table.

use rusqlite::Result;
use waystation_protocol::{
    ids::{CollabId, SeatId},
    task::TaskId,
};
use waystation_rules::task::{AckKey, PendingAck, Task};
use waystation_sqlite::{columns::Json, sql::Sql};

use crate::{committed::Committed, tx::Tx};

pub(super) fn all(tx: &Tx, group: CollabId) -> Result<Vec<Task>> {
    tx.all("SELECT task FROM task WHERE collab = ?", [group], |row| row.json(0))
}

pub(super) fn set(tx: &Tx, group: CollabId, id: &TaskId, task: Option<&Task>) -> Result<()> {
    tx.emit(Committed::GroupChanged);
    match task {
        Some(task) => tx.execute(
            "INSERT INTO task VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET task = ?3",
            (group, &id.0, Json(task)),
        ),
        None => tx.execute("DELETE FROM task WHERE collab = ? AND id = ?", (group, &id.0)),
    }
    .map(drop)
}

pub(super) fn acks(tx: &Tx, group: CollabId) -> Result<Vec<(AckKey, PendingAck)>> {
    let sql = "SELECT msg_id, station, session, ack FROM pending_ack WHERE collab = ?";
    tx.all(sql, [group], |row| {
        Ok(((row.get(0)?, SeatId { station: row.get(1)?, session: row.get(2)? }), row.json(3)?))
    })
}

pub(super) fn set_ack(
    tx: &Tx,
    group: CollabId,
    (msg_id, seat): &AckKey,
    ack: Option<&PendingAck>,
) -> Result<()> {
    match ack {
        Some(ack) => tx.execute(
            "INSERT OR REPLACE INTO pending_ack VALUES (?, ?, ?, ?, ?)",
            (group, msg_id, seat.station, &seat.session, Json(ack)),
        ),
        None => tx.execute(
            "DELETE FROM pending_ack WHERE collab = ? AND msg_id = ? AND station = ? AND session = ?",
            (group, msg_id, seat.station, &seat.session),
        ),
    }
    .map(drop)
}
