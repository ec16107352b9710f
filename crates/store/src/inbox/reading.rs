//! Queries over an inbox.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::Result;
use waystation_protocol::{
    delivery::{Stage, Urgency, Why},
    ids::{CollabId, Cursor, MsgId, SessionId},
    mail::Content,
    text::Search,
    time::Timestamp,
};
use waystation_sqlite::sql::Sql;

use super::sweep;
use crate::tx::Tx;

/// More entries than a push or a hook has room for.
pub const BACKLOG_ENTRIES: usize = 256;
pub(super) const ANY_URGENCY: &str = "0, 1, 2, 3, 4, 5";

pub struct Item {
    pub cursor: Cursor,
    pub msg_id: MsgId,
    pub collab: CollabId,
    pub ts: Timestamp,
    pub stage: Stage,
    /// Set if its files or its task have made it useless.
    pub why: Option<Why>,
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
    ///
    /// It lists the values of each column in the index, so that SQLite finds the entries of each
    /// in the order of their cursors. With a `LIMIT`, it then reads only the first few.
    fn rows(self) -> String {
        let stages = if self.unread { "1, 2, 3, 4" } else { "1, 2, 3, 4, 5, 6" };
        let (index, narrower) = match self.collab {
            Some(_) => ("inbox_by_collab", "collab = ?2"),
            None => ("inbox_by_session", "?2 IS NULL"),
        };
        format!(
            "inbox INDEXED BY {index}
             WHERE session = ?1 AND stage IN ({stages}) AND urgency IN ({ANY_URGENCY}) AND {narrower}"
        )
    }
}

pub fn count(tx: &Tx, session: &SessionId, filter: Filter) -> Result<u32> {
    let sql = format!(
        "SELECT coalesce(sum({}), 0) FROM inbox_count WHERE session = ?1 AND {}",
        if filter.unread { "unread" } else { "entries" },
        if filter.collab.is_some() { "collab = ?2" } else { "?2 IS NULL" },
    );
    let counts = tx.everywhere(|| tx.value::<u32>(&sql, (session, filter.collab)))?;
    Ok(counts.iter().sum())
}

/// How many entries of `collab` each session has yet to see.
pub fn unread_in(tx: &Tx, collab: CollabId) -> Result<BTreeMap<SessionId, u32>> {
    let sql = "SELECT session, unread FROM inbox_count WHERE collab = ?";
    tx.collect(sql, [collab], |row| row.tuple())
}

pub fn last_cursor(tx: &Tx, session: &SessionId) -> Result<Cursor> {
    Ok(page(tx, session, Filter::default(), None, 1)?.pop().unwrap_or_default())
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
    let sql = format!(
        "SELECT cursor FROM {} AND cursor > ?3 AND cursor < ?4 ORDER BY 1 {order} LIMIT ?5",
        filter.rows()
    );
    let before = sweep::bound(tx, session)?;
    let params = (session, filter.collab, after.unwrap_or_default(), before, limit as u32);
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
        "SELECT cursor, (SELECT content FROM message WHERE id = message) FROM {}
         AND cursor > ?3 AND cursor < ?4",
        filter.rows()
    );
    let before = sweep::bound(tx, session)?;
    let mut found = Vec::new();
    tx.everywhere(|| {
        tx.scan(&sql, (session, filter.collab, after, before), |row| {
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
            why: row.get(6)?,
        })
    })?;
    Ok(found.pop())
}

/// The oldest unmuted entries at `stage` after `after`, without those in `left_out`, oldest first.
///
/// It returns up to [`BACKLOG_ENTRIES`] of each urgency. So the list is whole as far as any push
/// or hook gets, and it has an entry that wakes if the inbox has one. A collab is left out while it is swept.
pub fn backlog(
    tx: &Tx,
    session: &SessionId,
    (stage, after): (Stage, Cursor),
    left_out: &BTreeSet<Cursor>,
) -> Result<Vec<(Cursor, Urgency)>> {
    let (rows, before) = sweep::pushable(tx, session)?;
    let sql = format!(
        "SELECT cursor, urgency FROM {rows}
         AND stage = ?3 AND urgency = ?4 AND cursor > ?5 ORDER BY cursor LIMIT ?6"
    );
    let limit = (BACKLOG_ENTRIES + left_out.len()) as u32;
    let mut entries: Vec<(Cursor, Urgency)> = Vec::new();
    for urgency in [Urgency::Wake, Urgency::Ride, Urgency::Quiet] {
        entries.extend(tx.gather(
            &sql,
            (session, before, stage, urgency, after, limit),
            |row| Ok((row.get::<Cursor>(0)?, row.get::<Urgency>(1)?)),
        )?);
    }
    entries.retain(|(cursor, _)| !left_out.contains(cursor));
    entries.sort_by_key(|(cursor, _)| *cursor);
    Ok(entries)
}

/// The first `limit` entries after `after` that are pushed and not yet seen.
pub fn pushed_after(
    tx: &Tx,
    session: &SessionId,
    after: Cursor,
    limit: u32,
) -> Result<BTreeSet<Cursor>> {
    let sql = "SELECT cursor FROM inbox INDEXED BY inbox_by_session
               WHERE session = ? AND stage = 4 AND urgency IN (0, 1, 2) AND cursor > ? ORDER BY cursor LIMIT ?";
    Ok(tx.gather(sql, (session, after, limit), |row| row.get(0))?.into_iter().collect())
}

/// The newest entry that should wake the session and has not been pushed, other than those in `left_out`.
pub fn newest_waking(
    tx: &Tx,
    session: &SessionId,
    left_out: &BTreeSet<Cursor>,
) -> Result<Option<Cursor>> {
    let (rows, before) = sweep::pushable(tx, session)?;
    let sql = format!(
        "SELECT cursor FROM {rows} AND stage = 1 AND urgency = 0 ORDER BY cursor DESC LIMIT ?3"
    );
    let newest = tx.gather(&sql, (session, before, left_out.len() as u32 + 1), |row| row.get(0))?;
    Ok(newest.into_iter().filter(|cursor| !left_out.contains(cursor)).max())
}

/// The unseen letters of a conversation that were stored after the session's own message `asked`,
/// oldest first. Those that say that they answer another message are left out.
pub fn answers(
    tx: &Tx,
    session: &SessionId,
    collab: CollabId,
    asked: MsgId,
) -> Result<Vec<Cursor>> {
    let sql = "SELECT cursor
               FROM message INDEXED BY message_by_collab CROSS JOIN inbox INDEXED BY inbox_by_message ON id = message
               WHERE message.collab = ?2 AND session = ?1 AND stage < 5
                 AND from_station IS NOT NULL AND coalesce(content ->> '$.letter.replyTo', ?4) = ?4
                 AND id > (SELECT id FROM message INDEXED BY message_by_id WHERE msg_id = ?3 AND collab = ?2)
               ORDER BY cursor";
    tx.all(sql, (session, collab, asked, asked.to_string()), |row| row.get(0))
}

/// Whether a letter has been written into the session's client.
pub fn was_shown(tx: &Tx, session: &SessionId, collab: CollabId, id: MsgId) -> Result<bool> {
    let sql = "SELECT stage FROM inbox INDEXED BY inbox_by_message WHERE session = ?1 AND collab = ?2 AND message IN
                   (SELECT id FROM message INDEXED BY message_by_id WHERE msg_id = ?3)
               ORDER BY cursor DESC LIMIT 1";
    let stage: Option<Stage> = tx.first(sql, (session, collab, id), |row| row.get(0))?;
    Ok(stage.is_some_and(|stage| stage >= Stage::Pushed))
}
