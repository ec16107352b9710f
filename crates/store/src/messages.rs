//! The text of letters and notices, to which inboxes and deliveries refer.

use rusqlite::Result;
use waystation_protocol::{
    ids::{CollabId, MsgId, SessionId, StationId},
    mail::{Content, Letter},
    notice::Notice,
    text::Body,
    time::Timestamp,
};
use waystation_sqlite::{columns::Json, sql::Sql};

use crate::tx::Tx;

#[derive(Clone, Copy)]
pub(super) struct MessageRowId(pub i64);

const INSERT: &str = "INSERT INTO message (msg_id, collab, ts, from_station, from_session, content)
                      VALUES (?, ?, ?, ?, ?, ?)";

pub(super) fn keep_letter(
    tx: &Tx,
    collab: CollabId,
    letter: &Letter,
    ts: Timestamp,
) -> Result<MessageRowId> {
    let id = letter.message.msg_id;
    let from = &letter.from.seat;
    let kept = tx.first(
        "SELECT id FROM message INDEXED BY message_by_id
         WHERE msg_id = ? AND collab = ? AND from_station = ? AND from_session = ?",
        (id, collab, from.station, &from.session),
        |row| row.get(0),
    )?;
    let content = Json(Content::Letter(letter.clone()));
    let insert = || tx.insert(INSERT, (id, collab, ts, from.station, &from.session, content));
    kept.map_or_else(insert, Ok).map(MessageRowId)
}

pub(super) fn keep_notice(tx: &Tx, collab: CollabId, notice: &Notice) -> Result<MessageRowId> {
    let id = MsgId(tx.new_uuid());
    let now = tx.now();
    let nobody = None::<StationId>;
    let content = Json(Content::Notice(notice.clone()));
    tx.insert(INSERT, (id, collab, now, nobody, nobody, content)).map(MessageRowId)
}

/// The texts of those of `ids` that are letters.
pub fn texts(tx: &Tx, ids: &[MsgId]) -> Result<Vec<Body>> {
    let sql = "SELECT content FROM message INDEXED BY message_by_id WHERE msg_id = ? LIMIT 1";
    let found = ids
        .iter()
        .map(|id| tx.gather(sql, [*id], |row| row.json(0)))
        .collect::<Result<Vec<_>>>()?;
    let text = |content| {
        if let Content::Letter(letter) = content { Some(letter.message.text) } else { None }
    };
    Ok(found.into_iter().flatten().filter_map(text).collect())
}

/// How many letters a collab has, up to a row.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub letters: u32,
    last_row: i64,
}

/// Reads only the rows that are newer than `before`.
pub fn tally(tx: &Tx, collab: CollabId, before: Tally) -> Result<Tally> {
    let sql = "SELECT count(from_station), coalesce(max(id), ?2) FROM message WHERE collab = ?1 AND id > ?2";
    let counted =
        tx.within(collab, || tx.first(sql, (collab, before.last_row), |row| row.tuple()))?;
    Ok(counted.map_or(before, |(new, last_row): (u32, _)| Tally {
        letters: before.letters + new,
        last_row,
    }))
}

/// A letter as a collab's history has it.
pub struct HistoryRow {
    /// Rises with each message of the collab.
    pub seq: u32,
    pub ts: Timestamp,
    pub letter: Letter,
    pub to: Vec<SessionId>,
}

/// Visits `collab`'s letters backwards from `before`, for as long as `visit` returns true. With a
/// `party`, only those that it sent or got.
pub fn history(
    tx: &Tx,
    collab: CollabId,
    party: Option<&SessionId>,
    before: Option<u32>,
    mut visit: impl FnMut(HistoryRow) -> bool,
) -> Result<()> {
    let sql = "SELECT id, ts, content FROM message
               WHERE collab = ?1 AND id < ?2 AND from_station IS NOT NULL
                 AND (?3 IS NULL OR from_session = ?3
                      OR EXISTS (SELECT 1 FROM delivery WHERE message = id AND to_session = ?3))
               ORDER BY id DESC";
    tx.within(collab, || {
        tx.scan(sql, (collab, before.unwrap_or(u32::MAX), party), |row| {
            let (seq, Content::Letter(letter)) = (row.get(0)?, row.json(2)?) else {
                return Ok(true);
            };
            let to = tx.all("SELECT to_session FROM delivery WHERE message = ?", [seq], |row| {
                row.get(0)
            })?;
            Ok(visit(HistoryRow { seq, ts: row.get(1)?, letter, to }))
        })
    })
}
