//! Erases shared records from the logs, and keeps the notices that tell other stations to do so.

use std::collections::BTreeSet;

use rusqlite::Result;
use waystation_protocol::{
    ids::StationId,
    log::SignedEntry,
    peer::Payload,
    sharing::{Erasure, ErasureNumber, Erasures, SharedId},
    signed::Signed,
    time::Timestamp,
};
use waystation_sqlite::{columns::Json, sql::Sql};

use crate::{committed::Committed, tx::Tx};

/// Keeps `notice` to pass on to other stations, and erases its records here. `erasure` is the
/// notice's content. A notice that is already known changes nothing.
pub fn accept(tx: &Tx, notice: &Signed<Erasure>, erasure: &Erasure) -> Result<()> {
    let sql = "INSERT OR IGNORE INTO erasure (created, signed) VALUES (?, ?)";
    if tx.execute(sql, (tx.now(), Json(notice)))? == 0 {
        return Ok(());
    }
    tx.emit(Committed::ErasureNoticed);
    erase(tx, erasure.records.iter().map(|record| (notice.signer(), record.clone())))
}

/// Takes the texts of `records` out of every log and outbox of this station, now and in future.
pub fn erase(tx: &Tx, records: impl IntoIterator<Item = SharedId>) -> Result<()> {
    let mut new = BTreeSet::new();
    for record in records {
        let sql = "INSERT OR IGNORE INTO erased_record (author, record) VALUES (?, ?)";
        if tx.execute(sql, (record.0, &record.1))? > 0 {
            new.insert(record);
        }
    }

    if new.is_empty() {
        return Ok(());
    }
    tx.emit(Committed::Erased);

    let strip = |entry: &mut SignedEntry| {
        let author = entry.signer();
        let before = entry.detached.len();
        entry.detached.retain(|record, _| !new.contains(&(author, record.clone())));
        entry.detached.len() < before
    };

    tx.everywhere(|| {
        let sql = "SELECT rowid, signed FROM log_entry INDEXED BY log_beside_posts
                   WHERE msg_id IS NULL AND signed -> 'detached' IS NOT NULL";
        rewrite(tx, sql, "UPDATE log_entry SET signed = ? WHERE rowid = ?", strip)?;
        // A row with a `msg_id` is a letter, and is skipped without being parsed.
        let sql = "SELECT id, payload FROM outbox
                   WHERE msg_id IS NULL AND payload -> '$.entry.detached' IS NOT NULL";
        rewrite(tx, sql, "UPDATE outbox SET payload = ? WHERE id = ?", |payload| match payload {
            Payload::Entry { entry, .. } => strip(entry),
            _ => false,
        })
    })?;
    Ok(())
}

/// Updates the rows of `select` that `change` has changed.
fn rewrite<T: serde::Serialize + serde::de::DeserializeOwned>(
    tx: &Tx,
    select: &str,
    update: &str,
    change: impl Fn(&mut T) -> bool,
) -> Result<()> {
    let mut changed: Vec<(i64, T)> = Vec::new();
    tx.scan(select, (), |row| {
        let mut value = row.json(1)?;
        if change(&mut value) {
            changed.push((row.get(0)?, value));
        }
        Ok(true)
    })?;

    for (row, value) in &changed {
        tx.execute(update, (Json(value), row))?;
    }
    Ok(())
}

pub fn is_erased(tx: &Tx, (author, record): &SharedId) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM erased_record WHERE author = ? AND record = ?)";
    // The entry may be in the scratch database, but erasures are always on the disk.
    tx.on(super::tx::Database::Disk, || tx.value(sql, (author, record)))
}

/// Returns `entry` without the texts of erased records. An erasure can arrive before its record
/// does, and the record's text must not be stored then.
pub(super) fn without_erased(tx: &Tx, entry: &SignedEntry) -> Result<SignedEntry> {
    let mut kept = entry.clone();
    for record in entry.detached.keys() {
        if is_erased(tx, &(entry.signer(), record.clone()))? {
            kept.detached.remove(record);
        }
    }
    Ok(kept)
}

/// Returns all erased records. With `only_due`, it returns only those whose bytes have yet to be
/// cleared out of the database files.
pub fn records(tx: &Tx, only_due: bool) -> Result<Vec<SharedId>> {
    let sql = "SELECT author, record FROM erased_record WHERE is_due OR NOT ?";
    tx.all(sql, [only_due], |row| row.tuple())
}

pub fn mark_cleared(tx: &Tx, records: &[SharedId]) -> Result<()> {
    let sql = "UPDATE erased_record SET is_due = 0 WHERE author = ? AND record = ?";
    for (author, record) in records {
        tx.execute(sql, (author, record))?;
    }
    Ok(())
}

/// Returns the next notices that `station` has not acknowledged, and the time at which this station
/// stored its newest notice.
pub fn owed_to(tx: &Tx, station: StationId) -> Result<Option<(Erasures, Timestamp)>> {
    let sql = "SELECT number, signed FROM erasure
               WHERE number > coalesce((SELECT through FROM erasure_cursor WHERE station = ?), 0)
               ORDER BY number LIMIT ?";
    let rows: Vec<(ErasureNumber, _)> =
        tx.all(sql, (station, Erasures::MAX_NOTICES as u32), |row| {
            Ok((row.get(0)?, row.json(1)?))
        })?;
    let Some(&(through, _)) = rows.last() else { return Ok(None) };
    let notices = rows.into_iter().map(|(_, notice)| notice).collect();
    let newest = tx.value("SELECT created FROM erasure ORDER BY number DESC LIMIT 1", ())?;
    Ok(Some((Erasures { notices, through }, newest)))
}

/// The stations that have yet to acknowledge a notice which was kept after `since`.
pub fn stations_behind(tx: &Tx, since: Timestamp) -> Result<Vec<StationId>> {
    let sql = "SELECT id FROM station LEFT JOIN erasure_cursor ON station = id
               WHERE coalesce(through, 0) <
                   (SELECT number FROM (SELECT * FROM erasure ORDER BY number DESC LIMIT 1) WHERE created > ?)";
    tx.all(sql, [since], |row| row.get(0))
}

pub fn acknowledge(tx: &Tx, station: StationId, through: ErasureNumber) -> Result<()> {
    let sql = "INSERT INTO erasure_cursor VALUES (?1, ?2) ON CONFLICT DO UPDATE SET through = max(through, ?2)";
    tx.execute(sql, (station, through))?;
    Ok(())
}
