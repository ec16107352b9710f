//! The text of letters and notices, to which inboxes and deliveries refer.

use rusqlite::Result;

use super::{Tx, columns::Json};
use crate::protocol::{
    ids::{CollabId, MsgId},
    mail::{Content, Letter, Notice},
    time::Timestamp,
};

#[derive(Clone, Copy)]
pub(super) struct MessageRow(pub i64);

const INSERT: &str = "INSERT INTO message (msg_id, collab, ts, from_station, from_session, content)
                      VALUES (?, ?, ?, ?, ?, ?)";

pub(super) fn keep_letter(
    tx: &Tx,
    collab: CollabId,
    letter: &Letter,
    ts: Timestamp,
) -> Result<MessageRow> {
    let (id, from) = (letter.message.msg_id, &letter.from.seat);
    let kept = tx.first(
        "SELECT id FROM message
         WHERE msg_id = ? AND collab = ? AND from_station = ? AND from_session = ?",
        (id, collab, from.station, &from.session),
        |row| row.get(0),
    )?;
    let content = Json(Content::Letter(letter.clone()));
    let insert = || tx.insert(INSERT, (id, collab, ts, from.station, &from.session, content));
    kept.map_or_else(insert, Ok).map(MessageRow)
}

pub(super) fn keep_notice(tx: &Tx, collab: CollabId, notice: &Notice) -> Result<MessageRow> {
    let (id, now) = (MsgId(tx.hub.new_uuid()), tx.hub.time().now());
    let (nobody, content) = (rusqlite::types::Null, Json(Content::Notice(notice.clone())));
    tx.insert(INSERT, (id, collab, now, nobody, nobody, content)).map(MessageRow)
}
