//! Mail that was addressed to a role follows it to its next holder.

use rusqlite::Result;
use waystation_protocol::{
    delivery::{Stage, Urgency},
    ids::{CollabId, Cursor, SessionId},
};
use waystation_rules::notices;
use waystation_sqlite::sql::Sql;

use super::{add, notify};
use crate::{committed::EntryKind, messages::MessageRowId, tx::Tx};

/// Moves the entries of `collab` that `from` has not seen to the end of `heir`'s inbox.
///
/// An entry that was pushed is not pushed again, because a client without hooks never shows that it
/// has read anything. The heir gets one notice that counts those entries.
pub fn inherit(tx: &Tx, collab: CollabId, from: &SessionId, heir: &SessionId) -> Result<()> {
    let sql = "UPDATE OR REPLACE held SET session = ? WHERE session = ? AND collab = ?";
    tx.execute(sql, (heir, from, collab))?;

    type Entry = (Cursor, i64, Urgency, Stage, bool);
    let entries: Vec<Entry> = tx.all(
        "SELECT cursor, message, urgency, stage, unreported FROM inbox INDEXED BY inbox_by_collab
         WHERE session = ? AND stage < 5 AND collab = ? ORDER BY cursor",
        (from, collab),
        |row| row.tuple(),
    )?;

    for &(old, message, urgency, stage, unreported) in &entries {
        let is_muted = matches!(urgency, Urgency::Muted | Urgency::Missed);
        // The notice that stood for it names its old cursor, and `from` may have seen that notice.
        let was_pointed_to = urgency == Urgency::Summarised && stage == Stage::AtStation;
        let urgency = if is_muted || was_pointed_to { Urgency::Wake } else { urgency };
        let new = add(tx, collab, MessageRowId(message), heir, urgency, EntryKind::Reported)?;
        tx.execute("DELETE FROM inbox WHERE cursor = ?", [old])?;
        let sql = "UPDATE inbox SET stage = ?, unreported = ? WHERE cursor = ?";
        tx.execute(sql, (stage, unreported, new))?;
        tx.execute(
            "UPDATE OR REPLACE delivery SET to_session = ?, why = NULL
             WHERE message = ? AND to_station = ? AND to_session = ?",
            (heir, message, tx.me(), from),
        )?;
    }

    let pushed = entries.iter().filter(|(.., stage, _)| *stage == Stage::Pushed).count();
    if pushed == 0 {
        return Ok(());
    }
    notify(tx, collab, &notices::mail_inherited(collab, pushed), heir, Urgency::Wake)
}
