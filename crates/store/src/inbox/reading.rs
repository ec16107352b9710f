//! Queries over an inbox.

use rusqlite::Result;
use waystation_protocol::{
    delivery::{Stage, Urgency, Why},
    ids::{CollabId, Cursor, MsgId, SessionId},
    mail::Content,
    text::Search,
    time::Timestamp,
};
use waystation_sqlite::sql::Sql;

use crate::tx::Tx;

pub struct Item {
    pub cursor: Cursor,
    pub msg_id: MsgId,
    pub collab: CollabId,
    pub ts: Timestamp,
    pub stage: Stage,
    pub lacks_files: bool,
    pub content: Content,
}

#[derive(Clone, Copy, Default)]
pub struct Filter {
    pub collab: Option<CollabId>,
    pub unread: bool,
}

impl Filter {
    /// Returns the part of a query that follows `FROM`. It takes the session as ?1 and the collab
    /// as ?2.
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
    let sql = if filter.unread && filter.collab.is_some() {
        "SELECT coalesce(sum(entries), 0) FROM unread WHERE session = ?1 AND collab = ?2".into()
    } else {
        format!("SELECT count(*) FROM {}", filter.rows())
    };
    let counts = tx.everywhere(|| tx.value::<u32>(&sql, (session, filter.collab)))?;
    Ok(counts.iter().sum())
}

pub fn last_cursor(tx: &Tx, session: &SessionId) -> Result<Cursor> {
    let sql = "SELECT coalesce(max(cursor), 0) FROM inbox WHERE session = ?";
    let last_of_each = tx.everywhere(|| tx.value(sql, [session]))?;
    Ok(last_of_each.into_iter().max().unwrap_or_default())
}

/// Returns up to `limit` matching entries. They go forwards from `after`, or backwards from the
/// newest entry if there is no `after`.
pub fn page(
    tx: &Tx,
    session: &SessionId,
    filter: Filter,
    after: Option<Cursor>,
    limit: usize,
) -> Result<Vec<Cursor>> {
    let order = if after.is_some() { "ASC" } else { "DESC" };
    let sql =
        format!("SELECT cursor FROM {} AND cursor > ?3 ORDER BY 1 {order} LIMIT ?4", filter.rows());
    let params = (session, filter.collab, after.unwrap_or_default(), limit as u32);
    let mut cursors: Vec<Cursor> = tx.gather(&sql, params, |row| row.get(0))?;

    // The rows may come from two databases, so they are merged and cut again.
    cursors.sort_by_key(|cursor| if after.is_some() { cursor.0 } else { -cursor.0 });
    cursors.truncate(limit);
    Ok(cursors)
}

/// Returns every matching entry after `after` that `search` finds, oldest first. It reads the text
/// of each entry after `after`.
pub fn search(
    tx: &Tx,
    session: &SessionId,
    filter: Filter,
    search: &Search,
    after: Cursor,
) -> Result<Vec<Cursor>> {
    let sql = format!(
        "SELECT cursor, (SELECT content FROM message WHERE id = message) FROM {} AND cursor > ?3",
        filter.rows()
    );
    let mut found = Vec::new();
    tx.everywhere(|| {
        tx.scan(&sql, (session, filter.collab, after), |row| {
            if row.json::<Content>(1)?.is_found_by(search) {
                found.push(row.get(0)?);
            }
            Ok(true)
        })
    })?;
    found.sort();
    Ok(found)
}

pub fn item(tx: &Tx, cursor: Cursor) -> Result<Option<Item>> {
    let sql = "SELECT cursor, msg_id, inbox.collab, ts, stage, content, why
               FROM inbox JOIN message ON message.id = message WHERE cursor = ?";
    let mut found = tx.gather(sql, [cursor], |row| {
        Ok(Item {
            cursor: row.get(0)?,
            msg_id: row.get(1)?,
            collab: row.get(2)?,
            ts: row.get(3)?,
            stage: row.get(4)?,
            content: row.json(5)?,
            lacks_files: row.get::<Option<Why>>(6)?.is_some_and(Why::is_lack_of_files),
        })
    })?;
    Ok(found.pop())
}

/// The unmuted entries at `stage`, oldest first.
pub fn backlog(tx: &Tx, session: &SessionId, stage: Stage) -> Result<Vec<(Cursor, Urgency)>> {
    let sql = "SELECT cursor, urgency FROM inbox INDEXED BY inbox_unseen
               WHERE session = ? AND stage < 5 AND stage = ? AND urgency < 3 ORDER BY cursor";
    let mut entries: Vec<(Cursor, _)> = tx.gather(sql, (session, stage), |row| row.tuple())?;
    entries.sort_by_key(|(cursor, _)| *cursor);
    Ok(entries)
}

/// The unseen letters of a conversation that were stored after the session's own message `asked`,
/// oldest first. Those that say that they answer another message are left out.
pub fn answers(
    tx: &Tx,
    session: &SessionId,
    collab: CollabId,
    asked: MsgId,
) -> Result<Vec<Cursor>> {
    let sql = "SELECT cursor FROM inbox INDEXED BY inbox_unseen JOIN message ON id = message
               WHERE session = ?1 AND stage < 5 AND inbox.collab = ?2
                 AND from_station IS NOT NULL AND coalesce(content ->> '$.letter.replyTo', ?4) = ?4
                 AND message > (SELECT id FROM message INDEXED BY message_by_id
                                WHERE msg_id = ?3 AND collab = ?2)
               ORDER BY cursor";
    tx.all(sql, (session, collab, asked, asked.to_string()), |row| row.get(0))
}

/// Whether a letter has been written into the session's client.
pub fn was_shown(tx: &Tx, session: &SessionId, collab: CollabId, id: MsgId) -> Result<bool> {
    // The search goes backwards, because the letter is nearly always among the newest.
    let sql = "SELECT stage FROM inbox WHERE session = ?1 AND collab = ?2 AND message IN
                   (SELECT id FROM message INDEXED BY message_by_id WHERE msg_id = ?3)
               ORDER BY cursor DESC LIMIT 1";
    let stage: Option<Stage> = tx.first(sql, (session, collab, id), |row| row.get(0))?;
    Ok(stage.is_some_and(|stage| stage >= Stage::Pushed))
}
