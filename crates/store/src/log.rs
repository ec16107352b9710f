//! Stores and reads the entries of collabs' shared logs.

use rusqlite::Result;
use waystation_protocol::{
    ids::{CollabId, EntryId},
    log::{AgedEntry, Arrival, LogPage, SignedEntry},
    time::millis,
};
use waystation_rules::log_index::{
    Appended, Excerpt, ExcerptRequest, MAX_ENTRY_BYTES, Marks, Node, SENT_PAGE_ENTRIES, Tip,
    checkpoints,
};
use waystation_sqlite::{
    columns::Json,
    sql::{Row, Sql},
};

use crate::{committed::Committed, erasures, tx::Tx};

/// One read of shared records ends at this size, because it is parsed on the actors' thread.
const MAX_RECORDS_BYTES: u32 = 64 * 1024;
const NODE: &str = "SELECT id, arrival, depth, covers, marks FROM log_entry";

fn node(row: &Row) -> Result<(EntryId, Node)> {
    let (id, arrival, depth, covers, marks) = row.tuple()?;
    Ok((id, Node { arrival, depth, covers, marks: Marks(marks) }))
}

/// Reads what a collab keeps of its log in memory. Beside the heads, that is one more row (a checkpoint)
/// each time that the log doubles, so a long log costs little more than a short one.
pub(super) fn tip(tx: &Tx, collab: CollabId) -> Result<Tip> {
    let sql = "SELECT arrival, posts FROM log_entry WHERE collab = ? ORDER BY arrival DESC LIMIT 1";
    let Some((last, posts)) = tx.first(sql, [collab], |row| row.tuple())? else {
        return Ok(Tip::default());
    };

    let sql = format!("{NODE} INDEXED BY log_heads WHERE collab = ? AND is_head");
    let heads = tx.collect(&sql, [collab], node)?;

    let checkpoint = |arrival| {
        let sql = "SELECT id FROM log_entry WHERE collab = ? AND arrival = ?";
        Ok((arrival, tx.value(sql, (collab, arrival))?))
    };
    let checkpoints = checkpoints(last).map(checkpoint).collect::<Result<_>>()?;
    Ok(Tip { last, posts, heads, checkpoints })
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
    )?;
    Ok(())
}

pub fn excerpt(tx: &Tx, collab: CollabId, need: &ExcerptRequest) -> Result<Excerpt> {
    let mut excerpt = Excerpt::default();
    let sql = format!("{NODE} WHERE id = ? AND collab = ?");
    for id in &need.nodes {
        if let Some((id, node)) = tx.first(&sql, (id, collab), node)? {
            excerpt.nodes.insert(id, node);
        }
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
        // A page takes its first entry whatever the size, or the reader would never get past it.
        let is_too_large = bytes > MAX_ENTRY_BYTES && !page.entries.is_empty();
        if page.entries.len() == SENT_PAGE_ENTRIES || is_too_large {
            page.after = Some(after);
            return Ok(false);
        }

        after = row.get(0)?;
        let entry = row.json(2)?;
        let age_ms = millis(now.since(row.get(1)?));
        page.entries.push(AgedEntry { entry, age_ms });
        Ok(true)
    })?;
    Ok(page)
}

/// Returns the next entries that are not posts, each with its position. If `after` is not a
/// position in this log, as happens when a backup was restored, it starts from the first entry.
pub fn entries_other_than_posts(
    tx: &Tx,
    collab: CollabId,
    after: Option<(Arrival, EntryId)>,
) -> Result<Vec<((Arrival, EntryId), AgedEntry)>> {
    let (arrival, id) = after.unzip();
    let sql = "SELECT arrival, id, written, signed, octet_length(signed)
               FROM log_entry INDEXED BY log_beside_posts
               WHERE collab = ?1 AND msg_id IS NULL
                 AND arrival > coalesce((SELECT arrival FROM log_entry WHERE id = ?3 AND arrival = ?2), 0)
               ORDER BY arrival LIMIT 64";
    let now = tx.now();
    let mut entries = Vec::new();
    let mut bytes: u32 = 0;
    tx.scan(sql, (collab, arrival, id), |row| {
        let position: (Arrival, EntryId) = (row.get(0)?, row.get(1)?);
        let age_ms = millis(now.since(row.get(2)?));
        entries.push((position, AgedEntry { entry: row.json(3)?, age_ms }));
        bytes += row.get::<u32>(4)?;
        Ok(bytes < MAX_RECORDS_BYTES)
    })?;
    Ok(entries)
}

/// Visits posts from the newest backwards, for as long as `visit` returns true. It leaves out those
/// that arrived after `horizon`, and then skips the first `skip`.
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
