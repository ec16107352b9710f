//! Letters from other stations whose files are not here yet.

use std::{collections::BTreeSet, sync::Arc};

use rusqlite::Result;

use super::{add, notify};
use crate::{
    protocol::{
        delivery::{Stage, Urgency, Why},
        files::Parcel,
        ids::{CollabId, MsgId, SessionId, StationId},
        mail::Letter,
        notice::{Event, Notice, ReadyCall},
        task::TaskId,
        text::clip,
        time::Timestamp,
        to_json,
    },
    store::{
        Tx,
        columns::{Json, json},
        messages::MessageRow,
        tx::Nudge,
    },
};

const GLIMPSE_CHARS: usize = 300;

#[derive(Clone)]
pub struct Held {
    row: MessageRow,
    pub collab: CollabId,
    pub msg_id: MsgId,
    pub sent: Timestamp,
    pub parcel: Arc<Parcel>,
}

pub(super) fn hold(
    tx: &Tx,
    collab: CollabId,
    message: MessageRow,
    to: &SessionId,
    urgency: Urgency,
) -> Result<()> {
    tx.nudge(Nudge::Held);
    tx.execute(
        "INSERT OR IGNORE INTO held VALUES (?, ?, ?, ?, 0)",
        (message.0, to, collab, urgency),
    )
    .map(drop)
}

pub fn senders(tx: &Tx) -> Result<BTreeSet<StationId>> {
    tx.all("SELECT from_station FROM held CROSS JOIN message ON id = message", [], |row| row.get(0))
}

pub fn oldest(tx: &Tx, sender: StationId) -> Result<Option<Held>> {
    let sql = "SELECT id, held.collab, msg_id, ts, content -> '$.letter.files'
               FROM held CROSS JOIN message ON id = message WHERE from_station = ? ORDER BY message LIMIT 1";
    tx.first(sql, [sender], |row| {
        let (id, collab, msg_id, sent, Json(parcel)) = row.try_into()?;
        Ok(Held { row: MessageRow(id), collab, msg_id, sent, parcel })
    })
}

/// Puts the letter into its inboxes. With `missing` it has failed, and a notice points to its text.
pub fn release(
    tx: &Tx,
    &Held { row, collab, msg_id, .. }: &Held,
    missing: Option<Why>,
) -> Result<()> {
    let sql = "SELECT content -> '$.letter' FROM message WHERE id = ?";
    let Some(Letter { from, .. }) = tx.first(sql, [row.0], |row| json(row, 0))? else {
        return Ok(());
    };
    let sql = "DELETE FROM held WHERE message = ? RETURNING session, urgency";
    let waiting: Vec<(SessionId, Urgency)> = tx.all(sql, [row.0], |row| row.try_into())?;
    for (session, urgency) in waiting {
        let Some(why) = missing else {
            let cursor =
                add(tx, collab, row, &session, urgency, Some((from.seat.station, msg_id)))?;
            tx.execute("UPDATE inbox SET unreported = 1 WHERE cursor = ?", [cursor])?;
            continue;
        };
        fail(tx, collab, row, &session, missing)?;
        let cause = match why {
            Why::FileQuota => {
                "they would pass fileQuotaMB, which is what one station may keep under files/ in the data root"
            }
            _ => "they could not be fetched",
        };
        let text = format!(
            "Message {msg_id} from {} has come without its files: {cause}. Its sender is told.",
            from.label()
        );
        let call = ReadyCall::CheckInbox { collab_id: collab, unread: true };
        notify(tx, collab, &Event::FilesMissing.asking(text, call), &session, urgency)?;
    }
    tx.nudge(Nudge::Unsettled(collab));
    Ok(())
}

/// Enters a letter that is readable, and is never pushed.
pub(super) fn fail(
    tx: &Tx,
    collab: CollabId,
    message: MessageRow,
    to: &SessionId,
    why: Option<Why>,
) -> Result<()> {
    let cursor = add(tx, collab, message, to, Urgency::Summarised, None)?;
    tx.nudge(Nudge::Unsettled(collab));
    let sql = "UPDATE inbox SET stage = ?, why = ?, unreported = 1 WHERE cursor = ?";
    tx.execute(sql, (Stage::Failed, why, cursor)).map(drop)
}

/// Fails the letters that would give `session` a task which it has lost meanwhile.
pub fn withdraw(tx: &Tx, collab: CollabId, session: &SessionId, task: &TaskId) -> Result<()> {
    let sql = "DELETE FROM held WHERE collab = ? AND session = ?
                 AND (SELECT content ->> '$.letter.taskId' FROM message WHERE id = message) = ?
               RETURNING message";
    let rows: Vec<_> = tx.all(sql, (collab, session, task.0.as_str()), |row| row.get(0))?;
    rows.into_iter()
        .try_for_each(|row| fail(tx, collab, MessageRow(row), session, Some(Why::TaskNotYours)))
}

/// Tells each session, once, of the letters from `sender` that wait for it.
pub fn announce(tx: &Tx, sender: StationId) -> Result<()> {
    let sql = "UPDATE held SET announced = 1 WHERE NOT announced AND (SELECT from_station FROM message WHERE id = message) = ?
               RETURNING collab, session, urgency, (SELECT content -> '$.letter' FROM message WHERE id = message)";
    let rows: Vec<(_, SessionId, _, Json<Letter>)> = tx.all(sql, [sender], |row| row.try_into())?;
    rows.into_iter().try_for_each(|(collab, session, urgency, Json(Letter { message, from, .. }))| {
        let text = format!(
            "A message of type {} from {} waits for its files, which cannot be fetched at present. It follows once they are here. It begins: {}",
            message.kind,
            from.label(),
            to_json(&clip(message.text.as_str(), GLIMPSE_CHARS))
        );
        let notice = Notice { task_id: message.work.task_id.clone(), ..Event::FilesDelayed.saying(text) };
        notify(tx, collab, &notice, &session, urgency)
    })
}
