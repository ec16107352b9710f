//! The outbox: payloads that wait until another station acknowledges them.
//!
//! A row that was refused or has expired is "bounced". It stays until its collab has dealt with it.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::Result;
use waystation_protocol::{
    ids::{CollabId, MsgId, OutboxId, SeatId, SessionId, StationId},
    peer::{Payload, Refusal},
    time::Timestamp,
};
use waystation_rules::{
    stream::Waiting,
    write::{Bounce, OutboxRow},
};
use waystation_sqlite::{columns::Json, sql::Sql};

use crate::{committed::Committed, deliveries, erasures, tx::Tx};

#[derive(Clone, Copy, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Class {
    /// Counts against `queueMaxPerCollab`.
    Mail,
    Governance,
    /// Receipts alone do not keep the core running.
    Receipts,
}

waystation_sqlite::text_columns!(Class);

pub(super) fn post(tx: &Tx, draft: &OutboxRow) -> Result<()> {
    let OutboxRow { station, collab, epoch, seq, created, transmitted, payload } = draft;
    let (class, msg_id, to) = match (payload, payload.addressed()) {
        (_, Some((msg_id, [only]))) => (Class::Mail, Some(msg_id), Some(only)),
        (_, Some((msg_id, _))) => (Class::Mail, Some(msg_id), None),
        (Payload::Receipts { .. }, _) => (Class::Receipts, None, None),
        _ => (Class::Governance, None, None),
    };

    // The text of an erased record must not be sent any more.
    let payload = match payload {
        Payload::Entry { entry, tracked } if !entry.detached.is_empty() => &Payload::Entry {
            entry: erasures::without_erased(tx, entry)?,
            tracked: tracked.clone(),
        },
        payload => payload,
    };

    tx.execute(
        "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)",
        (station, collab, epoch, seq, created, class, msg_id, to, transmitted, Json(payload)),
    )?;
    tx.emit(Committed::Posted(*station, *collab));
    Ok(())
}

pub fn stations(tx: &Tx) -> Result<BTreeSet<StationId>> {
    tx.collect("SELECT DISTINCT station FROM outbox WHERE bounced IS NULL", (), |row| row.get(0))
}

/// The collabs with something for `station`, and when the oldest of it was posted.
pub fn streams(tx: &Tx, station: StationId) -> Result<BTreeMap<CollabId, Timestamp>> {
    let sql = "SELECT collab, min(created) FROM outbox
               WHERE station = ? AND bounced IS NULL GROUP BY collab";
    tx.collect(sql, [station], |row| row.tuple())
}

pub fn waiting(
    tx: &Tx,
    station: StationId,
    collab: CollabId,
    after: OutboxId,
    limit: u32,
) -> Result<Vec<Waiting>> {
    let sql = "SELECT id, epoch, seq, created, transmitted, payload FROM outbox
               WHERE station = ? AND collab = ? AND id > ? AND bounced IS NULL ORDER BY id LIMIT ?";
    tx.all(sql, (station, collab, after, limit), |row| {
        Ok(Waiting {
            id: row.get(0)?,
            epoch: row.get(1)?,
            seq: row.get(2)?,
            created: row.get(3)?,
            transmitted: row.get(4)?,
            payload: row.json(5)?,
        })
    })
}

pub fn mark_transmitted(tx: &Tx, rows: &[OutboxId]) -> Result<()> {
    for row in rows {
        tx.execute("UPDATE outbox SET transmitted = 1 WHERE id = ?", [row])?;
    }
    Ok(())
}

/// Applies an ack from `station`. It removes the rows that were taken, and marks those that were
/// refused as bounced.
pub fn settle(
    tx: &Tx,
    station: StationId,
    collab: CollabId,
    rows: &[(OutboxId, Option<Refusal>)],
) -> Result<()> {
    for (row, refusal) in rows {
        if refusal.is_some() {
            tx.execute("UPDATE outbox SET bounced = ? WHERE id = ?", (refusal, row))?;
            continue;
        }
        let sql = "SELECT msg_id, to_session FROM outbox WHERE id = ? AND msg_id IS NOT NULL";
        if let Some((msg_id, only)) = tx.first(sql, [row], |row| row.tuple())? {
            deliveries::mark_arrived(tx, collab, station, msg_id, only)?;
        }
        discard(tx, *row)?;
    }
    if rows.iter().any(|(_, refusal)| refusal.is_some()) {
        tx.emit(Committed::Unsettled(collab));
    }
    Ok(())
}

/// Bounces what was posted for `station` up to `cutoff`.
pub fn expire(tx: &Tx, station: StationId, cutoff: Timestamp) -> Result<()> {
    let collabs: BTreeSet<CollabId> = tx.collect(
        "UPDATE outbox SET bounced = ? WHERE station = ? AND bounced IS NULL AND created <= ?
         RETURNING collab",
        (Refusal::Expired, station, cutoff),
        |row| row.get(0),
    )?;
    for collab in collabs {
        tx.emit(Committed::Unsettled(collab));
    }
    Ok(())
}

/// Bounces the direct mail that waits for `station`. What has left here may have arrived, so it
/// counts as expired, which its sender is told is uncertain.
pub fn unpair(tx: &Tx, station: StationId) -> Result<()> {
    let collabs: BTreeSet<CollabId> = tx.collect(
        "UPDATE outbox SET bounced = iif(transmitted, ?, ?)
         WHERE station = ? AND bounced IS NULL AND payload ->> '$.kind' = 'direct'
         RETURNING collab",
        (Refusal::Expired, Refusal::NotPaired, station),
        |row| row.get(0),
    )?;
    for collab in collabs {
        tx.emit(Committed::Unsettled(collab));
    }
    Ok(())
}

pub fn bounced(tx: &Tx, collab: CollabId, limit: u32) -> Result<Vec<Bounce>> {
    let sql = "SELECT id, station, bounced, transmitted, payload FROM outbox
               WHERE collab = ? AND bounced IS NOT NULL ORDER BY id LIMIT ?";
    tx.all(sql, (collab, limit), |row| {
        Ok(Bounce {
            id: row.get(0)?,
            station: row.get(1)?,
            refusal: row.get(2)?,
            transmitted: row.get(3)?,
            payload: row.json(4)?,
        })
    })
}

pub(super) fn discard(tx: &Tx, row: OutboxId) -> Result<()> {
    tx.execute("DELETE FROM outbox WHERE id = ?", [row])?;
    Ok(())
}

/// Takes back a post that has reached `station` by another way.
pub(super) fn recall(tx: &Tx, collab: CollabId, station: StationId, msg_id: MsgId) -> Result<()> {
    let sql =
        "DELETE FROM outbox WHERE station = ? AND collab = ? AND bounced IS NULL AND msg_id = ?";
    tx.execute(sql, (station, collab, msg_id))?;
    deliveries::mark_arrived(tx, collab, station, msg_id, None)
}

/// How much of `collab`'s mail waits for each station.
pub fn queued_mail(tx: &Tx, collab: CollabId) -> Result<BTreeMap<StationId, u32>> {
    let sql = "SELECT station, count(*) FROM outbox
               WHERE collab = ? AND class = ? AND bounced IS NULL GROUP BY station";
    tx.collect(sql, (collab, Class::Mail), |row| row.tuple())
}

/// Counts what has yet to reach other stations: the waiting rows other than receipts, and the
/// letters whose files have not been fetched.
pub fn undelivered(tx: &Tx) -> Result<u32> {
    let sql = "SELECT count(*) FROM (
                   SELECT station, coalesce(msg_id, id), to_session FROM outbox WHERE bounced IS NULL AND class != ?
                   UNION SELECT to_station, msg_id, to_session FROM delivery CROSS JOIN message ON id = message
                         WHERE why = 'transferring')";
    tx.value(sql, [Class::Receipts])
}

/// Readdresses the mail that waits for the master `from` to `heir`, a session on the same station.
pub(super) fn redirect(tx: &Tx, collab: CollabId, from: &SeatId, heir: &SessionId) -> Result<()> {
    let sql = "SELECT id, payload FROM outbox WHERE collab = ? AND station = ? AND to_session = ?";
    let rows: Vec<(OutboxId, Json<Payload>)> =
        tx.all(sql, (collab, from.station, &from.session), |row| row.tuple())?;
    for (id, Json(payload)) in rows {
        let sql = "UPDATE outbox SET to_session = ?, payload = ? WHERE id = ?";
        tx.execute(sql, (heir, Json(payload.addressed_to(heir)), id))?;
    }
    Ok(())
}
