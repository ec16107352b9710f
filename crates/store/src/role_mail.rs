//! Members' mail for the manager. The sender's station keeps it until it is delivered, so that it
//! can be sent again to the next manager.
//!
//! The queries write "neither delivered nor failed" as `stage < 2`, exactly as the index does.

use rusqlite::Result;
use waystation_protocol::{
    delivery::{Receipt, Stage, Why},
    ids::{CollabId, MsgId, SeatId, SessionId},
    mail::{Content, Letter},
    time::Timestamp,
};
use waystation_sqlite::sql::Sql;

use crate::{deliveries, messages::MessageRowId, tx::Tx};

const _: () = assert!(Stage::AtStation as u8 == 1 && Stage::Unconfirmed as u8 == 2);

/// The undelivered mail of the collab ?1 that would follow the manager's role to its next holder.
const FOLLOWING: &str = "delivery INDEXED BY delivery_following JOIN message ON message = id
                         WHERE follows = ?1 AND stage < 2";

/// Returns the undelivered letters that were sent to a manager before `term`, oldest first.
pub fn overtaken(tx: &Tx, collab: CollabId, term: u32) -> Result<Vec<(Letter, Timestamp)>> {
    let sql = format!("SELECT content, ts FROM {FOLLOWING} AND term < ?2 ORDER BY message");
    let rows: Vec<_> = tx.all(&sql, (collab, term), |row| Ok((row.json(0)?, row.get(1)?)))?;
    let letter = |(content, ts)| match content {
        Content::Letter(letter) => Some((letter, ts)),
        Content::Notice(_) => None,
    };
    Ok(rows.into_iter().filter_map(letter).collect())
}

/// Removes the oldest waiting outbox row that carries this letter to its present addressee.
pub(super) fn unsend(tx: &Tx, collab: CollabId, msg_id: MsgId) -> Result<()> {
    let sql = "DELETE FROM outbox WHERE id = (
                   SELECT id FROM outbox INDEXED BY outbox_waiting
                   WHERE collab = ?1 AND bounced IS NULL AND msg_id = ?2 AND station = (
                       SELECT to_station FROM message INDEXED BY message_by_id JOIN delivery ON message = message.id
                       WHERE message.msg_id = ?2 AND follows = ?1)
                   ORDER BY id LIMIT 1)";
    tx.execute(sql, (collab, msg_id))?;
    Ok(())
}

/// Starts the letter's delivery afresh, to `manager` in `term`.
pub(super) fn readdress(
    tx: &Tx,
    collab: CollabId,
    msg_id: MsgId,
    manager: &SeatId,
    term: u32,
) -> Result<()> {
    let sql = "DELETE FROM delivery WHERE follows = ?1 AND message IN
                   (SELECT id FROM message INDEXED BY message_by_id WHERE msg_id = ?2)
               RETURNING message, (SELECT content -> '$.letter.files' FROM message WHERE id = message) IS NOT NULL";
    let rows: Vec<(i64, bool)> = tx.all(sql, (collab, msg_id), |row| row.tuple())?;
    for (row, has_files) in rows {
        let to = std::slice::from_ref(manager);
        deliveries::open(tx, MessageRowId(row), has_files, to, Some((collab, term)))?;
    }
    Ok(())
}

/// Notes that the manager of `term` has refused the letter. It waits for the next manager, unless
/// its sender's mail has been [released](release), in which case it fails.
pub(super) fn mark_returned(
    tx: &Tx,
    collab: CollabId,
    msg_id: MsgId,
    to: &SeatId,
    term: u32,
) -> Result<()> {
    let follows: Option<bool> = tx.first(
        "UPDATE delivery SET stage = 0, why = ?4 WHERE term = ?3 AND stage < 2 AND message IN
             (SELECT id FROM message INDEXED BY message_by_id WHERE msg_id = ?1 AND collab = ?2)
         RETURNING follows IS NOT NULL",
        (msg_id, collab, term, Why::ManagerChanging),
        |row| row.get(0),
    )?;
    if follows == Some(false) {
        fail(tx, collab, msg_id, to.clone(), Why::SeatLeft)?;
    }
    Ok(())
}

/// Stops `sender`'s mail from following the manager's role. A letter that was only waiting for the
/// next manager fails.
pub(super) fn release(tx: &Tx, collab: CollabId, sender: &SessionId, why: Why) -> Result<()> {
    let sql = format!(
        "SELECT message, msg_id, to_station, to_session, why IS ?3 FROM {FOLLOWING} AND from_session = ?2"
    );
    let rows: Vec<(i64, _, _, _, bool)> =
        tx.all(&sql, (collab, sender, Why::ManagerChanging), |row| row.tuple())?;
    for (message, msg_id, station, session, was_returned) in rows {
        tx.execute("UPDATE delivery SET follows = NULL WHERE message = ?", [message])?;
        if was_returned {
            fail(tx, collab, msg_id, SeatId { station, session }, why)?;
        }
    }
    Ok(())
}

fn fail(tx: &Tx, collab: CollabId, msg_id: MsgId, to: SeatId, why: Why) -> Result<()> {
    let receipt = Receipt::new(msg_id, to.session, Stage::Failed, Some(why));
    deliveries::advance(tx, collab, to.station, &[receipt])
}
