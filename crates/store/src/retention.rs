//! Reading an ended collab out of the store, and removing it.

use rusqlite::{Connection, Result};
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    delivery::{Stage, Why},
    ids::{CollabId, EntryId, MsgId, SeatId},
    log::{Arrival, SignedEntry},
    mail::Content,
    time::Timestamp,
};
use waystation_sqlite::{columns::Json, sql::Sql};

use crate::{collabs, removal, tx::Tx};

/// The most rows that one read takes, so that archiving a large collab does not hold up sends.
const PAGE: u32 = 256;

/// A collab's last message and last log entry. It changes whenever one is added.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Extent {
    pub message: i64,
    pub entry: Arrival,
}

/// A letter or a notice.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ArchivedMessage {
    pub seq: i64,
    pub msg_id: MsgId,
    pub ts: Timestamp,
    pub content: Content,
    /// Empty unless it is a letter that was sent from this station.
    pub deliveries: Vec<ArchivedDelivery>,
}

#[derive(Serialize, Deserialize)]
pub struct ArchivedDelivery {
    pub to: SeatId,
    pub stage: Stage,
    pub why: Option<Why>,
}

/// An entry of the shared log.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ArchivedEntry {
    pub arrival: Arrival,
    pub entry_id: EntryId,
    pub depth: u32,
    pub written: Timestamp,
    /// Set for a post.
    pub msg_id: Option<MsgId>,
    pub signed: SignedEntry,
}

/// Notes whether the collab has ended. If it has, returns the later of two times: when it was first
/// found ended, and when it got its last message.
pub fn quiet_since(tx: &Tx, id: CollabId, has_ended: bool) -> Result<Option<Timestamp>> {
    let stamp = "UPDATE collab SET ended = ?2 WHERE id = ?1 AND (ended IS NULL) != (?2 IS NULL)";
    let sql = "SELECT max(ended, coalesce((SELECT ts FROM message WHERE collab = ?1 ORDER BY id DESC), 0))
               FROM collab WHERE id = ?1 AND ended IS NOT NULL";
    tx.within(id, || {
        let ended = if has_ended { Some(tx.now()) } else { None };
        tx.execute(stamp, (id, ended))?;
        tx.first(sql, [id], |row| row.get(0))
    })
}

/// Whether anything in the collab has yet to reach another station, or a session that is still
/// here.
pub fn is_owed(tx: &Tx, id: CollabId) -> Result<bool> {
    let present = super::sessions::present(tx)?;
    let unsent = "SELECT EXISTS (SELECT 1 FROM outbox WHERE collab = ?1) OR EXISTS (SELECT 1 FROM held WHERE collab = ?1)
                  OR EXISTS (SELECT 1 FROM sweep WHERE collab = ?1)
                  OR EXISTS (SELECT 1 FROM delivery CROSS JOIN message ON id = message WHERE why = 'transferring' AND collab = ?1)";
    let unread = "SELECT EXISTS (SELECT 1 FROM inbox INDEXED BY inbox_by_collab CROSS JOIN message ON id = message
                  WHERE session = ? AND stage = 1 AND inbox.collab = ? AND from_station IS NOT NULL)";

    tx.within(id, || {
        if tx.value(unsent, [id])? {
            return Ok(true);
        }
        for (session, ..) in &present {
            if tx.value(unread, (session, id))? {
                return Ok(true);
            }
        }
        Ok(false)
    })
}

pub fn extent(tx: &Tx, id: CollabId) -> Result<Extent> {
    let last =
        |column, table| format!("SELECT coalesce(max({column}), 0) FROM {table} WHERE collab = ?");
    Ok(Extent {
        message: tx.value(&last("id", "message"), [id])?,
        entry: tx.value(&last("arrival", "log_entry"), [id])?,
    })
}

pub fn messages_after(tx: &Tx, id: CollabId, after: i64) -> Result<Vec<ArchivedMessage>> {
    let sql = "SELECT id, msg_id, ts, content FROM message WHERE collab = ? AND id > ? ORDER BY id LIMIT ?";
    tx.all(sql, (id, after, PAGE), |row| {
        let seq = row.get(0)?;
        let sql = "SELECT to_station, to_session, stage, why FROM delivery WHERE message = ?";
        let deliveries = tx.all(sql, [seq], |row| {
            let (station, session, stage, why) = row.tuple()?;
            Ok(ArchivedDelivery { to: SeatId { station, session }, stage, why })
        })?;
        Ok(ArchivedMessage {
            seq,
            msg_id: row.get(1)?,
            ts: row.get(2)?,
            content: row.json(3)?,
            deliveries,
        })
    })
}

pub fn entries_after(tx: &Tx, id: CollabId, after: Arrival) -> Result<Vec<ArchivedEntry>> {
    let sql = "SELECT arrival, id, depth, written, msg_id, signed FROM log_entry
               WHERE collab = ? AND arrival > ? ORDER BY arrival LIMIT ?";
    tx.all(sql, (id, after, PAGE), |row| {
        let (arrival, entry_id, depth, written, msg_id, Json::<SignedEntry>(mut signed)) =
            row.tuple()?;

        // The texts of shared records are left out, because an erasure does not change archives.
        // The workspaces still have the records.
        signed.detached.clear();
        Ok(ArchivedEntry { arrival, entry_id, depth, written, msg_id, signed })
    })
}

/// Removes all rows of a collab. If it has grown since `archived` was read, nothing is removed,
/// because the archive would lack the new rows.
pub fn remove(tx: &Tx, id: CollabId, archived: Option<Extent>) -> Result<()> {
    tx.within(id, || {
        let now = extent(tx, id)?;
        if archived.is_some_and(|archived| archived != now) {
            return Ok(());
        }
        // The state goes at once, so that the collab is never archived again with a part of its messages.
        super::collabs::forget_state(tx, id)?;
        removal::start(tx, id, now.message)
    })
}

/// The collabs that are forgotten, as after an invitation has expired, and whose notices were all
/// written by `until`.
pub fn forgotten(tx: &Tx, until: Timestamp) -> Result<Vec<CollabId>> {
    let sql = "SELECT gone FROM (SELECT collab AS gone FROM inbox_count EXCEPT SELECT id FROM collab)
               WHERE gone != ? AND (SELECT ts FROM message WHERE collab = gone ORDER BY id DESC) <= ?";
    tx.all(sql, (CollabId::NONE, until), |row| row.get(0))
}

/// Removes what a forgotten collab has left, unless this station has come to know it again.
pub fn remove_forgotten(tx: &Tx, id: CollabId) -> Result<()> {
    if tx.value("SELECT EXISTS (SELECT 1 FROM collab WHERE id = ?)", [id])? {
        return Ok(());
    }
    remove(tx, id, None)
}

/// Removes every collab and all mail, and leaves none of it in the file. No core may be running.
pub fn purge(connection: &mut Connection) -> Result<()> {
    let transaction = connection.transaction()?;
    for table in collabs::STATE_TABLES.into_iter().chain([
        "log_entry",
        "dismissed",
        "held",
        "inbox",
        "message",
        "sweep",
        "removal",
        "collab",
        "ended_collab",
        "delivery",
        "call",
        "ask",
        "action",
    ]) {
        transaction.execute(&format!("DELETE FROM {table}"), ())?;
    }
    transaction.commit()?;
    waystation_sqlite::scrub(connection)
}
