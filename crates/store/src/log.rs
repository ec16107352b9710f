//! The entries of shared logs.

use rusqlite::Result;
use waystation_protocol::{
    ids::{CollabId, EntryId},
    log::{AgedEntry, Arrival, LogPage, SignedEntry},
    time::millis,
};
use waystation_rules::log_index::{
    Appended, Excerpt, ExcerptRequest, MAX_ENTRY_BYTES, Marks, Node, PAGE_ENTRIES, Tip, rungs,
};
use waystation_sqlite::{
    columns::Json,
    sql::{Row, Sql},
};

use crate::{committed::Committed, erasures, tx::Tx};

const NODE: &str = "SELECT id, arrival, depth, covers, marks FROM log_entry";

fn node(row: &Row) -> Result<(EntryId, Node)> {
    let (id, arrival, depth, covers, marks) = row.tuple()?;
    Ok((id, Node { arrival, depth, covers, marks: Marks(marks) }))
}

/// Reads no more of a long log than of a short one, but for a rung each time that it doubles.
pub(super) fn tip(tx: &Tx, collab: CollabId) -> Result<Tip> {
    let sql = "SELECT arrival, posts FROM log_entry WHERE collab = ? ORDER BY arrival DESC LIMIT 1";
    let Some((last, posts)) = tx.first(sql, [collab], |row| row.tuple())? else {
        return Ok(Tip::default());
    };
    let sql = format!("{NODE} INDEXED BY log_heads WHERE collab = ? AND is_head");
    let rung = |arrival| {
        let sql = "SELECT id FROM log_entry WHERE collab = ? AND arrival = ?";
        Ok((arrival, tx.value(sql, (collab, arrival))?))
    };
    let heads = tx.collect(&sql, [collab], node)?;
    let rungs = rungs(last).map(rung).collect::<Result<_>>()?;
    Ok(Tip { last, posts, heads, rungs })
}

pub fn post_count(tx: &Tx, collab: CollabId) -> Result<u32> {
    let sql = "SELECT posts FROM log_entry WHERE collab = ? ORDER BY arrival DESC LIMIT 1";
    tx.first(sql, [collab], |row| row.get(0)).map(Option::unwrap_or_default)
}

pub(super) fn append(tx: &Tx, collab: CollabId, appended: &Appended) -> Result<()> {
    let Appended { id, node, replaces, posts, written, msg_id, is_memory, signed } = appended;
    if *is_memory {
        tx.emit(Committed::Shared(collab));
    }
    let signed = erasures::without_erased(tx, signed)?;
    let Node { arrival, depth, covers, marks } = node;
    for head in replaces {
        tx.execute("UPDATE log_entry SET is_head = 0 WHERE id = ?", [head])?;
    }
    tx.execute(
        "INSERT INTO log_entry VALUES (?, ?, ?, ?, ?, ?, 1, ?, ?, ?, ?)",
        (collab, arrival, id, depth, covers, &marks.0, posts, written, msg_id, Json(signed)),
    )
    .map(drop)
}

pub fn excerpt(tx: &Tx, collab: CollabId, need: &ExcerptRequest) -> Result<Excerpt> {
    let mut excerpt = Excerpt::default();
    let sql = format!("{NODE} WHERE id = ? AND collab = ?");
    for id in &need.nodes {
        excerpt.nodes.extend(tx.first(&sql, (id, collab), node)?);
    }
    if let Some(after) = need.page_after {
        let covered = excerpt.nodes.values().map(|node| node.covers).max().unwrap_or_default();
        excerpt.page = page(tx, collab, after.max(covered))?;
    }
    Ok(excerpt)
}

fn page(tx: &Tx, collab: CollabId, mut after: Arrival) -> Result<LogPage> {
    let sql = "SELECT arrival, written, signed, octet_length(signed) FROM log_entry
               WHERE collab = ? AND arrival > ? ORDER BY arrival";
    let mut page = LogPage::default();
    let mut bytes = 0;
    let now = tx.now();
    tx.scan(sql, (collab, after), |row| {
        bytes += row.get::<u32>(3)? as usize;
        if page.entries.len() == PAGE_ENTRIES
            || (bytes > MAX_ENTRY_BYTES && !page.entries.is_empty())
        {
            page.after = Some(after);
            return Ok(false);
        }
        after = row.get(0)?;
        page.entries
            .push(AgedEntry { entry: row.json(2)?, age_ms: millis(now.since(row.get(1)?)) });
        Ok(true)
    })?;
    Ok(page)
}

/// The next entries that are no posts, each with its position. If `after` is not a position in this log,
/// as after a restored backup, they start from the first.
pub fn beside_posts(
    tx: &Tx,
    collab: CollabId,
    after: Option<(Arrival, EntryId)>,
) -> Result<Vec<((Arrival, EntryId), AgedEntry)>> {
    let (arrival, id) = after.unzip();
    let sql = "SELECT arrival, id, written, signed FROM log_entry INDEXED BY log_beside_posts
               WHERE collab = ?1 AND msg_id IS NULL
                 AND arrival > coalesce((SELECT arrival FROM log_entry WHERE id = ?3 AND arrival = ?2), 0)
               ORDER BY arrival LIMIT 64";
    let now = tx.now();
    tx.all(sql, (collab, arrival, id), |row| {
        Ok((
            (row.get(0)?, row.get(1)?),
            AgedEntry { entry: row.json(3)?, age_ms: millis(now.since(row.get(2)?)) },
        ))
    })
}

/// Visits the posts that had arrived with `horizon` backwards, after the first `skip`, for as long
/// as `visit` returns true.
pub fn posts(
    tx: &Tx,
    collab: CollabId,
    horizon: Arrival,
    skip: u32,
    mut visit: impl FnMut(EntryId, SignedEntry) -> bool,
) -> Result<()> {
    let sql = "SELECT id, signed FROM log_entry INDEXED BY log_posts
               WHERE collab = ? AND msg_id IS NOT NULL AND arrival <= ?
               ORDER BY depth DESC, id DESC LIMIT -1 OFFSET ?";
    tx.scan(sql, (collab, horizon, skip), |row| Ok(visit(row.get(0)?, row.json(1)?)))
}
