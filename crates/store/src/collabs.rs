//! Each collab's state, board and receive cursors.

use rusqlite::Result;
use waystation_protocol::{
    ids::{CollabId, Epoch, StationId},
    ledger::{BOARD_ENTRIES, BoardEntry},
};
use waystation_rules::{
    collab::Saved, machine::StoredCollabState, mode::Rows, stream::ReceiveCursor,
};
use waystation_sqlite::{columns::Json, sql::Sql};

use crate::{committed::Committed, ended, log, removal, tasks, tx::Tx};

/// Selects the collabs that are not yet listed as ended.
pub(crate) const CURRENT_IDS: &str = "SELECT id FROM collab EXCEPT SELECT id FROM ended_collab";

/// Lists the collabs that need an actor, with their states. A state that cannot be read is `None`
/// here, so that only that collab fails, when it is loaded.
pub fn list(tx: &Tx) -> Result<Vec<(CollabId, Option<Saved>)>> {
    let sql = format!("SELECT id, state FROM collab WHERE id IN ({CURRENT_IDS})");
    tx.gather(&sql, (), |row| Ok((row.get(0)?, row.json(1).ok())))
}

/// Lists the collabs that have progress to report, or refused or expired outbox rows to deal with.
pub fn unsettled(tx: &Tx) -> Result<Vec<CollabId>> {
    let sql = "SELECT collab FROM inbox INDEXED BY inbox_unreported WHERE unreported
               UNION SELECT collab FROM outbox INDEXED BY outbox_bounced WHERE bounced IS NOT NULL";
    tx.gather(sql, (), |row| row.get(0))
}

pub fn load(tx: &Tx, id: CollabId) -> Result<StoredCollabState> {
    let saved = tx.first("SELECT state FROM collab WHERE id = ?", [id], |row| row.json(0))?;
    // A collab that is being removed has no state, and only a part of its log.
    let log = if saved.is_some() { log::tip(tx, id)? } else { Default::default() };
    Ok(StoredCollabState {
        saved,
        rows: Rows {
            board: tx.all(
                "SELECT entry FROM board WHERE collab = ? ORDER BY seq",
                [id],
                |row| row.json(0),
            )?,
            tasks: tasks::all(tx, id)?,
            acks: tasks::acks(tx, id)?,
            log,
        },
        cursors: tx.collect(
            "SELECT station, epoch, cursor FROM receive_cursor WHERE collab = ?",
            [id],
            |row| Ok(((row.get(0)?, row.get(1)?), row.json(2)?)),
        )?,
    })
}

pub(super) fn save(tx: &Tx, id: CollabId, saved: &Saved) -> Result<()> {
    if saved.mode_name().has_tasks() {
        tx.emit(Committed::GroupChanged);
    }
    removal::finish(tx, id)?;
    ended::remove(tx, id)?;
    let sql = "INSERT INTO collab (id, state, role_holder, lasting) VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT DO UPDATE SET state = ?2, role_holder = ?3, lasting = ?4";
    tx.execute(sql, (id, Json(saved), saved.role_holder(tx.me()), saved.is_lasting()))?;
    Ok(())
}

/// Adds the board's newest entry. It drops entries that are too old, and any with a higher number.
pub(super) fn add_to_board(tx: &Tx, id: CollabId, entry: &BoardEntry) -> Result<()> {
    tx.execute("INSERT OR REPLACE INTO board VALUES (?, ?, ?)", (id, entry.seq, Json(entry)))?;
    let sql = "DELETE FROM board WHERE collab = ?1 AND (seq <= ?2 - ?3 OR seq > ?2)";
    tx.execute(sql, (id, entry.seq, BOARD_ENTRIES))?;
    Ok(())
}

pub(super) fn clear_board(tx: &Tx, id: CollabId) -> Result<()> {
    tx.execute("DELETE FROM board WHERE collab = ?", [id])?;
    Ok(())
}

/// Stores how far a stream from `station` has been received. `None` forgets the stream.
pub(super) fn set_cursor(
    tx: &Tx,
    id: CollabId,
    station: StationId,
    epoch: Epoch,
    cursor: Option<&ReceiveCursor>,
) -> Result<()> {
    match cursor {
        Some(cursor) => {
            let sql = "INSERT OR REPLACE INTO receive_cursor VALUES (?, ?, ?, ?)";
            tx.execute(sql, (id, station, epoch, Json(cursor)))?;
        }
        None => {
            let sql = "DELETE FROM receive_cursor WHERE collab = ? AND station = ? AND epoch = ?";
            tx.execute(sql, (id, station, epoch))?;
        }
    }
    Ok(())
}

/// The tables from which `forget_state` deletes. Each has a `collab` column.
pub(super) const STATE_TABLES: [&str; 5] =
    ["receive_cursor", "outbox", "task", "pending_ack", "board"];

/// Deletes a collab's state and its log. Its mail stays.
pub(super) fn forget(tx: &Tx, id: CollabId) -> Result<()> {
    tx.execute("DELETE FROM log_entry WHERE collab = ?", [id])?;
    forget_state(tx, id)
}

pub(super) fn forget_state(tx: &Tx, id: CollabId) -> Result<()> {
    tx.execute("DELETE FROM collab WHERE id = ?", [id])?;
    for table in STATE_TABLES {
        tx.execute(&format!("DELETE FROM {table} WHERE collab = ?"), [id])?;
    }
    ended::remove(tx, id)
}
