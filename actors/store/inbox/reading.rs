//! Queries over an inbox.

use rusqlite::Result;

use crate::{
    protocol::{
        ids::{CollabId, Cursor, MsgId, SessionId},
        mail::{Content, Stage, Urgency},
        time::Timestamp,
    },
    store::{Tx, columns::json},
};

pub struct Item {
    pub cursor: Cursor,
    pub msg_id: MsgId,
    pub collab: CollabId,
    pub ts: Timestamp,
    pub stage: Stage,
    pub content: Content,
}

#[derive(Clone, Copy, Default)]
pub struct Filter {
    pub collab: Option<CollabId>,
    pub unread: bool,
}

impl Filter {
    /// Takes the session as ?1 and the collab as ?2.
    fn rows(self) -> &'static str {
        if self.unread {
            "inbox INDEXED BY inbox_unseen
             WHERE session = ?1 AND stage < 5 AND (?2 IS NULL OR collab = ?2)"
        } else {
            "inbox WHERE session = ?1 AND (?2 IS NULL OR collab = ?2)"
        }
    }
}

pub fn count(tx: &Tx, session: &SessionId, filter: Filter) -> Result<u32> {
    tx.value(&format!("SELECT count(*) FROM {}", filter.rows()), (session, filter.collab))
}

pub fn last_cursor(tx: &Tx, session: &SessionId) -> Result<Cursor> {
    tx.value("SELECT coalesce(max(cursor), 0) FROM inbox WHERE session = ?", [session])
}

/// Visits the matching items forwards from `after`, or without it backwards from the newest, for
/// as long as `visit` returns true.
pub fn scan(
    tx: &Tx,
    session: &SessionId,
    filter: Filter,
    after: Option<Cursor>,
    mut visit: impl FnMut(Item) -> bool,
) -> Result<()> {
    let order = if after.is_some() { "ASC" } else { "DESC" };
    let cursors =
        format!("SELECT cursor FROM {} AND cursor > ?3 ORDER BY 1 {order}", filter.rows());
    tx.scan(&cursors, (session, filter.collab, after.unwrap_or_default()), |row| {
        Ok(item(tx, row.get(0)?)?.is_none_or(&mut visit))
    })
}

pub fn item(tx: &Tx, cursor: Cursor) -> Result<Option<Item>> {
    let sql = "SELECT cursor, msg_id, inbox.collab, ts, stage, content
               FROM inbox JOIN message ON message.id = message WHERE cursor = ?";
    tx.first(sql, [cursor], |row| {
        Ok(Item {
            cursor: row.get(0)?,
            msg_id: row.get(1)?,
            collab: row.get(2)?,
            ts: row.get(3)?,
            stage: row.get(4)?,
            content: json(row, 5)?,
        })
    })
}

/// The unmuted entries at `stage`, oldest first.
pub fn backlog(tx: &Tx, session: &SessionId, stage: Stage) -> Result<Vec<(Cursor, Urgency)>> {
    let sql = "SELECT cursor, urgency FROM inbox INDEXED BY inbox_unseen
               WHERE session = ? AND stage < 5 AND stage = ? AND urgency < 2 ORDER BY cursor";
    tx.all(sql, (session, stage), |row| row.try_into())
}
