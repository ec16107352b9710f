//! How far inbox entries have got, and whether their senders have been told.

use std::collections::BTreeMap;

use rusqlite::Result;
use waystation_protocol::{
    delivery::{Receipt, Stage, Why},
    ids::{CollabId, Cursor, MsgId, SessionId, StationId},
    session::Role,
};
use waystation_rules::{notices, write::Unreported};
use waystation_sqlite::sql::Sql;

use super::{
    held,
    sweep::{self, Change},
};
use crate::{
    committed::Committed,
    messages::MessageRowId,
    tx::{Database, Tx},
};

/// Keeps a frame of receipts well inside the frame limit.
const RECEIPTS_PER_EVENT: usize = 256;
/// Whether a message's sender has the role ?3, if one is given.
const HAS_ROLE: &str = "(?3 IS NULL OR content ->> '$.letter.role' = ?3)";

/// Makes the receipt for an inbox entry. An entry stores a reason only if its files or its task
/// made it fail. Any other failure means that its seat has left.
fn receipt(msg_id: MsgId, session: SessionId, stage: Stage, why: Option<Why>) -> Receipt {
    let why = match why {
        None if stage.is_failure() => Some(Why::SeatLeft),
        why => why,
    };
    Receipt::new(msg_id, session, stage, why)
}

/// The session's unseen entries with these ids, among those that were given to a bridge.
pub fn find(tx: &Tx, session: &SessionId, ids: &[MsgId]) -> Result<Vec<Cursor>> {
    let sql = "SELECT cursor
               FROM message INDEXED BY message_by_id CROSS JOIN inbox INDEXED BY inbox_by_message ON message = id
               WHERE msg_id = ? AND session = ? AND stage < 5 AND offered";
    let mut found = Vec::new();
    for id in ids {
        found.extend(tx.gather(sql, (id, session), |row| row.get::<Cursor>(0))?);
    }
    Ok(found)
}

/// Notes that these entries were handed to a bridge or a hook, and so may reach the model. Returns
/// those that had not been offered before.
pub fn offer(tx: &Tx, cursors: &[Cursor]) -> Result<Vec<Cursor>> {
    let sql = "UPDATE inbox SET offered = 1 WHERE cursor = ? AND NOT offered";
    let mut first = Vec::new();
    tx.everywhere(|| {
        for cursor in cursors {
            if tx.execute(sql, [cursor])? > 0 {
                first.push(*cursor);
            }
        }
        Ok(())
    })?;
    Ok(first)
}

/// Undoes [`offer`], for entries whose only offer has certainly not reached the model.
pub fn withdraw_offer(tx: &Tx, cursors: &[Cursor]) -> Result<()> {
    let sql = "UPDATE inbox SET offered = 0 WHERE cursor = ?";
    tx.everywhere(|| {
        for cursor in cursors {
            tx.execute(sql, [cursor])?;
        }
        Ok(())
    })?;
    Ok(())
}

/// Raises entries to `stage`. Those that are further on stay as they are.
pub fn advance(tx: &Tx, cursors: &[Cursor], stage: Stage) -> Result<()> {
    tx.everywhere(|| raise(tx, cursors, stage))?;
    Ok(())
}

fn raise(tx: &Tx, cursors: &[Cursor], stage: Stage) -> Result<()> {
    let mut news = BTreeMap::<(CollabId, StationId), Vec<Receipt>>::new();
    for cursor in cursors {
        let entry: Option<(CollabId, Option<StationId>, MsgId, SessionId, _)> = tx.first(
            "SELECT inbox.collab, from_station, msg_id, session, why
             FROM inbox JOIN message ON message = id WHERE cursor = ? AND stage < ?",
            (cursor, stage),
            |row| row.tuple(),
        )?;
        let Some((collab, sender, msg_id, session, why)) = entry else { continue };
        let sql = "UPDATE inbox SET stage = ?, unreported = ? WHERE cursor = ?";
        tx.execute(sql, (stage, sender.is_some(), cursor))?;
        if let Some(sender) = sender {
            news.entry((collab, sender)).or_default().push(receipt(msg_id, session, stage, why));
        }
    }

    for ((collab, sender), receipts) in news {
        for receipts in receipts.chunks(RECEIPTS_PER_EVENT) {
            tx.emit(Committed::Progressed(collab, sender, receipts.to_vec()));
        }
    }
    Ok(())
}

/// Ends the delivery of the letters that wait for a session which has left. A letter that it was
/// never shown fails, and one that it may have been shown becomes unconfirmed. All stay readable.
///
/// With no `collab`, the session itself has closed. Its letters then keep waiting in each collab
/// where it holds a role or turns dormant. With `from`, only letters from senders of that role end.
pub fn abandon(
    tx: &Tx,
    session: &SessionId,
    collab: Option<CollabId>,
    from: Option<Role>,
) -> Result<()> {
    let role = from.map(|role| role.to_string());
    let ends_in = |collab: &str| {
        format!(
            "coalesce({collab} = ?2, NOT EXISTS
                (SELECT 1 FROM collab WHERE collab.id = {collab} AND (role_holder = ?1 OR lasting)))"
        )
    };

    tx.on(Database::Disk, || -> Result<()> {
        let sql = format!(
            "DELETE FROM held WHERE session = ?1 AND {} AND (SELECT {HAS_ROLE} FROM message WHERE id = message)
             RETURNING collab, message", ends_in("held.collab")
        );
        let rows: Vec<_> = tx.all(&sql, (session, collab, role.as_deref()), |row| row.tuple())?;
        for (collab, row) in rows {
            held::fail(tx, collab, MessageRowId(row), session, None)?;
        }
        Ok(())
    })?;

    let sql = format!(
        "SELECT collab FROM inbox_count WHERE session = ?1 AND unread AND {}",
        ends_in("inbox_count.collab")
    );
    tx.everywhere(|| {
        for collab in tx.all(&sql, (session, collab), |row| row.get(0))? {
            sweep::start(tx, collab, session, Change::Abandon(from))?;
        }
        Ok(())
    })?;
    Ok(())
}

pub(super) fn abandon_entries(tx: &Tx, cursors: &[Cursor], from: Option<Role>) -> Result<()> {
    // An entry is in doubt if it was offered to the model. One from before the store was opened is
    // in doubt too, because a power cut may have lost the note of its offer. To call either of them
    // failed would tell the sender that it was certainly not shown.
    let sql = format!(
        "SELECT offered OR cursor <= ?2 FROM inbox JOIN message ON message = id
         WHERE cursor = ?1 AND from_station IS NOT NULL AND {HAS_ROLE}"
    );
    let role = from.map(|role| role.to_string());
    let mut by_stage = BTreeMap::<Stage, Vec<Cursor>>::new();
    for cursor in cursors {
        let params = (cursor, tx.opened_at, role.as_deref());
        if let Some(is_in_doubt) = tx.first(&sql, params, |row| row.get(0))? {
            by_stage.entry(notices::final_stage(is_in_doubt)).or_default().push(*cursor);
        }
    }
    by_stage.into_iter().try_for_each(|(stage, cursors)| raise(tx, &cursors, stage))
}

/// Returns the oldest entries whose senders have not been told of their present stage.
///
/// Those that an heir is to get are left out until it has, because their senders now know them by its name.
pub fn unreported(tx: &Tx, collab: CollabId, limit: u32) -> Result<Vec<Unreported>> {
    let sql = "SELECT cursor, from_station, msg_id, session, stage, why
               FROM inbox INDEXED BY inbox_unreported JOIN message ON message = id
               WHERE inbox.collab = ?1 AND unreported
                 AND session NOT IN (SELECT session FROM sweep WHERE heir IS NOT NULL AND collab = ?1)
               ORDER BY cursor LIMIT ?2";
    tx.all(sql, (collab, limit), |row| {
        let receipt = receipt(row.get(2)?, row.get(3)?, row.get(4)?, row.get(5)?);
        Ok(Unreported { cursor: row.get(0)?, sender: row.get(1)?, receipt })
    })
}

/// Notes that the senders have been told of these stages. An entry that has reached a later stage
/// meanwhile stays unreported, or its sender would never hear of that stage.
pub(crate) fn mark_reported(tx: &Tx, rows: &[(Cursor, Stage)]) -> Result<()> {
    let sql = "UPDATE inbox SET unreported = 0 WHERE cursor = ? AND stage = ?";
    for row in rows {
        tx.execute(sql, *row)?;
    }
    Ok(())
}
