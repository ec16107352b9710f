//! Letters from other stations whose files are not here yet.

use std::{collections::BTreeSet, sync::Arc};

use rusqlite::Result;
use waystation_protocol::{
    delivery::{Stage, Urgency, Why},
    files::Attachments,
    ids::{CollabId, MsgId, SessionId, StationId},
    mail::Letter,
    task::TaskId,
    time::Timestamp,
};
use waystation_rules::notices;
use waystation_sqlite::{columns::Json, sql::Sql};

use super::{add, notify};
use crate::{
    committed::{Committed, EntryKind},
    messages::MessageRowId,
    tx::Tx,
};

#[derive(Clone)]
pub struct Held {
    row: MessageRowId,
    pub collab: CollabId,
    pub msg_id: MsgId,
    pub sent: Timestamp,
    pub attachments: Arc<Attachments>,
}

pub(super) fn hold(
    tx: &Tx,
    collab: CollabId,
    message: MessageRowId,
    to: &SessionId,
    urgency: Urgency,
) -> Result<()> {
    tx.emit(Committed::Held);
    tx.execute(
        "INSERT OR IGNORE INTO held VALUES (?, ?, ?, ?, 0)",
        (message.0, to, collab, urgency),
    )?;
    Ok(())
}

/// Returns the stations from which files have yet to be fetched.
pub fn senders(tx: &Tx) -> Result<BTreeSet<StationId>> {
    tx.collect("SELECT from_station FROM held CROSS JOIN message ON id = message", (), |row| {
        row.get(0)
    })
}

pub fn is_waiting(tx: &Tx, letter: &Held) -> Result<bool> {
    tx.value("SELECT EXISTS (SELECT 1 FROM held WHERE message = ?)", [letter.row.0])
}

/// The oldest letter from `sender`, or the oldest of those that came after another.
pub fn next(tx: &Tx, sender: StationId, after: Option<&Held>) -> Result<Option<Held>> {
    let sql = "SELECT id, held.collab, msg_id, ts, content -> '$.letter.files'
               FROM held CROSS JOIN message ON id = message WHERE from_station = ? AND message > ?
               ORDER BY message LIMIT 1";
    tx.first(sql, (sender, after.map_or(0, |held| held.row.0)), |row| {
        let (id, collab, msg_id, sent, Json(attachments)) = row.tuple()?;
        Ok(Held { row: MessageRowId(id), collab, msg_id, sent, attachments })
    })
}

/// Puts a held letter into its recipients' inboxes. If `missing` gives a reason why its files did
/// not come, the letter fails, and each recipient gets a notice that points to its text.
pub fn release(
    tx: &Tx,
    &Held { row, collab, msg_id, .. }: &Held,
    missing: Option<Why>,
) -> Result<()> {
    let sql = "SELECT content -> '$.letter' FROM message WHERE id = ?";
    let Some(letter) = tx.first(sql, [row.0], |row| row.json::<Letter>(0))? else {
        return Ok(());
    };

    let sql = "DELETE FROM held WHERE message = ? RETURNING session, urgency";
    let waiting: Vec<(SessionId, Urgency)> = tx.all(sql, [row.0], |row| row.tuple())?;
    for (session, urgency) in waiting {
        if let Some(why) = missing {
            fail(tx, collab, row, &session, missing)?;
            notify(tx, collab, &notices::files_missing(collab, &letter, why), &session, urgency)?;
        } else {
            let kind = EntryKind::Letter(letter.from.seat.station, msg_id);
            let cursor = add(tx, collab, row, &session, urgency, kind)?;
            tx.execute("UPDATE inbox SET unreported = 1 WHERE cursor = ?", [cursor])?;
        }
    }
    tx.emit(Committed::Unsettled(collab));
    Ok(())
}

/// Adds a letter to an inbox as failed. The session can read it, but it is never pushed.
pub(super) fn fail(
    tx: &Tx,
    collab: CollabId,
    message: MessageRowId,
    to: &SessionId,
    why: Option<Why>,
) -> Result<()> {
    let cursor = add(tx, collab, message, to, Urgency::Summarised, EntryKind::Reported)?;
    tx.emit(Committed::Unsettled(collab));
    let sql = "UPDATE inbox SET stage = ?, why = ?, unreported = 1 WHERE cursor = ?";
    tx.execute(sql, (Stage::Failed, why, cursor))?;
    Ok(())
}

/// Fails the letters that would give `session` a task which it has lost meanwhile.
pub fn withdraw(tx: &Tx, collab: CollabId, session: &SessionId, task: &TaskId) -> Result<()> {
    let sql = "DELETE FROM held WHERE collab = ? AND session = ?
                 AND (SELECT content ->> '$.letter.taskId' FROM message WHERE id = message) = ?
               RETURNING message";
    let rows: Vec<_> = tx.all(sql, (collab, session, task.0.as_str()), |row| row.get(0))?;
    for row in rows {
        fail(tx, collab, MessageRowId(row), session, Some(Why::TaskNotYours))?;
    }
    Ok(())
}

/// Tells each session, once, of the letters from `sender` that wait for it.
pub fn announce(tx: &Tx, sender: StationId) -> Result<()> {
    let sql = "UPDATE held SET announced = 1 WHERE NOT announced AND (SELECT from_station FROM message WHERE id = message) = ?
               RETURNING collab, session, urgency, (SELECT content -> '$.letter' FROM message WHERE id = message)";
    let rows: Vec<(_, SessionId, _, Json<Letter>)> = tx.all(sql, [sender], |row| row.tuple())?;
    for (collab, session, urgency, Json(letter)) in rows {
        notify(tx, collab, &notices::files_delayed(&letter), &session, urgency)?;
    }
    Ok(())
}
