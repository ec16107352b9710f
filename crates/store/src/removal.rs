//! Deletes the rows of a collab that is removed. The log and the messages are [deferred](crate::deferred) work.

use rusqlite::Result;
use waystation_protocol::ids::CollabId;
use waystation_sqlite::sql::Sql;

use crate::{committed::Committed, tx::Tx};

/// Begins to delete the rows of a collab whose state this commit has forgotten.
pub(crate) fn start(tx: &Tx, collab: CollabId, last_message: i64) -> Result<()> {
    for table in ["dismissed", "held", "sweep"] {
        tx.execute(&format!("DELETE FROM {table} WHERE collab = ?"), [collab])?;
    }
    tx.execute("INSERT OR REPLACE INTO removal VALUES (?, ?)", (collab, last_message))?;
    if !step(tx, collab, last_message)? {
        tx.emit(Committed::Deferred);
    }
    Ok(())
}

pub(crate) fn resume(tx: &Tx) -> Result<()> {
    let sql = "SELECT collab, last_message FROM removal LIMIT 1";
    if let Some((collab, last_message)) = tx.first(sql, (), |row| row.tuple())? {
        step(tx, collab, last_message)?;
    }
    Ok(())
}

/// Deletes all that is left of a removed collab. This must come before the collab is stored again,
/// or it would find a part of its old log.
pub(crate) fn finish(tx: &Tx, collab: CollabId) -> Result<()> {
    let sql = "SELECT last_message FROM removal WHERE collab = ?";
    if let Some(last_message) = tx.first(sql, [collab], |row| row.get(0))? {
        tx.without_row_limit(|| step(tx, collab, last_message))?;
    }
    Ok(())
}

/// Deletes as many rows as this commit may. Returns whether none is left.
fn step(tx: &Tx, collab: CollabId, last_message: i64) -> Result<bool> {
    let sql = "SELECT rowid FROM log_entry WHERE collab = ? LIMIT ?";
    let (entries, is_last) =
        tx.take_rows(|limit| tx.all(sql, (collab, limit), |row| row.get::<i64>(0)))?;
    for entry in entries {
        tx.execute("DELETE FROM log_entry WHERE rowid = ?", [entry])?;
    }
    if !is_last {
        return Ok(false);
    }

    // The last message goes last. Until then, SQLite gives no new message an id within the bound.
    let sql = "SELECT id FROM message INDEXED BY message_by_collab
               WHERE collab = ? AND id <= ? ORDER BY id LIMIT ?";
    let (messages, is_last) =
        tx.take_rows(|limit| tx.all(sql, (collab, last_message, limit), |row| row.get::<i64>(0)))?;
    for message in messages {
        tx.execute("DELETE FROM delivery WHERE message = ?", [message])?;
        tx.execute("DELETE FROM inbox WHERE message = ?", [message])?;
        tx.execute("DELETE FROM message WHERE id = ?", [message])?;
    }
    if is_last {
        tx.execute("DELETE FROM removal WHERE collab = ?", [collab])?;
    }
    Ok(is_last)
}
