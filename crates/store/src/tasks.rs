//! A dispatch group's tasks, and the acks that it waits for. Each has its own row, so that a step
//! writes only those that it changes.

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
        Some(task) => {
            let sql = "INSERT INTO task VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET task = ?3";
            tx.execute(sql, (group, &id.0, Json(task)))?;
        }
        None => {
            tx.execute("DELETE FROM task WHERE collab = ? AND id = ?", (group, &id.0))?;
        }
    }
    Ok(())
}

pub(super) fn acks(tx: &Tx, group: CollabId) -> Result<Vec<(AckKey, PendingAck)>> {
    let sql = "SELECT msg_id, station, session, ack FROM pending_ack WHERE collab = ?";
    tx.all(sql, [group], |row| {
        let (msg_id, station, session, Json(ack)) = row.tuple()?;
        Ok(((msg_id, SeatId { station, session }), ack))
    })
}

pub(super) fn set_ack(
    tx: &Tx,
    group: CollabId,
    (msg_id, seat): &AckKey,
    ack: Option<&PendingAck>,
) -> Result<()> {
    match ack {
        Some(ack) => {
            let sql = "INSERT OR REPLACE INTO pending_ack VALUES (?, ?, ?, ?, ?)";
            tx.execute(sql, (group, msg_id, seat.station, &seat.session, Json(ack)))?;
        }
        None => {
            let sql = "DELETE FROM pending_ack WHERE collab = ? AND msg_id = ? AND station = ? AND session = ?";
            tx.execute(sql, (group, msg_id, seat.station, &seat.session))?;
        }
    }
    Ok(())
}
