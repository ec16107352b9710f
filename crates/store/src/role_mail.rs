//! A member's mail for the manager, which its sender's station keeps until it is delivered.
//!
//! Queries spell `stage < 2` (neither delivered nor failed) as the index does.

use rusqlite::Result;
use waystation_protocol::{
    delivery::{Receipt, Stage, Why},
    ids::{CollabId, MsgId, SeatId, SessionId},
    mail::{Content, Letter},
    time::Timestamp,
};
use waystation_sqlite::sql::Sql;

use crate::{deliveries, messages::MessageRowId, tx::Tx};

const FOLLOWING: &str = "delivery INDEXED BY delivery_following JOIN message ON message = id
                         WHERE follows = ?1 AND stage < 2";

/// The letters that were for a manager before `term`, oldest first.
pub fn overtaken(tx: &Tx, collab: CollabId, term: u32) -> Result<Vec<(Letter, Timestamp)>> {
    let sql = format!("SELECT content, ts FROM {FOLLOWING} AND term < ?2 ORDER BY message");
    let rows: Vec<_> = tx.all(&sql, (collab, term), |row| Ok((row.json(0)?, row.get(1)?)))?;
    let letter = |(content, ts)| match content {
        Content::Letter(letter) => Some((letter, ts)),
        Content::Notice(_) => None,
    };
    Ok(rows.into_iter().filter_map(letter).collect())
}

pub(super) fn unsend(tx: &Tx, collab: CollabId, msg_id: MsgId) -> Result<()> {
    let sql = "DELETE FROM outbox WHERE id = (
                   SELECT id FROM outbox INDEXED BY outbox_waiting
                   WHERE collab = ?1 AND bounced IS NULL AND msg_id = ?2 AND station = (
                       SELECT to_station FROM message INDEXED BY message_by_id JOIN delivery ON message = message.id
                       WHERE message.msg_id = ?2 AND follows = ?1)
                   ORDER BY id LIMIT 1)";
    tx.execute(sql, (collab, msg_id)).map(drop)
}

/// The letter is now for `manager`.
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
    rows.into_iter().try_for_each(|(row, has_files)| {
        deliveries::open(
            tx,
            MessageRowId(row),
            has_files,
            std::slice::from_ref(manager),
            Some((collab, term)),
        )
    })
}

/// The manager of `term` has turned the letter back. It waits for the next, if its sender still can.
pub(super) fn returned(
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
        fail(tx, collab, msg_id, to.clone(), Why::SeatLeft)
    } else {
        Ok(())
    }
}

/// No later manager will get `sender`'s mail, so what has been turned back has failed.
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
