//! The text of letters and notices, to which inboxes and deliveries refer.

use rusqlite::Result;
use waystation_protocol::{
    ids::{CollabId, MsgId, SeatId, SessionId, StationId},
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

/// Stores a letter, unless it is stored already. All seats here that sent or got it share one row.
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
    if let Some(row) = kept {
        return Ok(MessageRowId(row));
    }

    let content = Json(Content::Letter(letter.clone()));
    tx.insert(INSERT, (id, collab, ts, from.station, &from.session, content)).map(MessageRowId)
}

/// A stored letter, and when it was sent.
pub(super) fn letter(
    tx: &Tx,
    collab: CollabId,
    from: &SeatId,
    id: MsgId,
) -> Result<Option<(Letter, Timestamp)>> {
    let sql = "SELECT content -> '$.letter', ts FROM message INDEXED BY message_by_id
               WHERE msg_id = ? AND collab = ? AND from_station = ? AND from_session = ?";
    tx.first(sql, (id, collab, from.station, &from.session), |row| Ok((row.json(0)?, row.get(1)?)))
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
    let mut texts = Vec::new();
    for id in ids {
        for content in tx.gather(sql, [*id], |row| row.json(0))? {
            if let Content::Letter(letter) = content {
                texts.push(letter.message.text);
            }
        }
    }
    Ok(texts)
}

/// A running count of a collab's letters, with the last row that was counted.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub letters: u32,
    last_row: i64,
}

/// Brings the count `before` up to date. It reads only the rows that were added since.
pub fn tally(tx: &Tx, collab: CollabId, before: Tally) -> Result<Tally> {
    let sql = "SELECT count(from_station), coalesce(max(id), ?2) FROM message WHERE collab = ?1 AND id > ?2";
    let counted: Option<(u32, i64)> =
        tx.within(collab, || tx.first(sql, (collab, before.last_row), |row| row.tuple()))?;
    let Some((new, last_row)) = counted else { return Ok(before) };
    Ok(Tally { letters: before.letters + new, last_row })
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
            let seq = row.get(0)?;
            let Content::Letter(letter) = row.json(2)? else { return Ok(true) };
            let sql = "SELECT to_session FROM delivery WHERE message = ?";
            let to = tx.all(sql, [seq], |row| row.get(0))?;
            Ok(visit(HistoryRow { seq, ts: row.get(1)?, letter, to }))
        })
    })
}
