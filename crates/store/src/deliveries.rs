//! What a sender knows of how far each of its messages has got.

use std::collections::BTreeMap;

use rusqlite::Result;
use waystation_protocol::{
    delivery::{Receipt, Stage, Urgency, Why},
    files::{Attachments, Fetch},
    ids::{CollabId, MsgId, SeatId, SessionId, StationId},
    mail::{Content, MessageType},
    time::Timestamp,
};
use waystation_rules::notices;
use waystation_sqlite::sql::Sql;

use crate::{committed::Committed, inbox, messages::MessageRowId, tx::Tx};

/// Keeps a notice of many failures small enough for a hook to hand over.
const FAILURES_PER_NOTICE: usize = 50;

pub struct Delivery {
    pub msg_id: MsgId,
    pub collab: CollabId,
    pub kind: MessageType,
    pub to: SeatId,
    pub stage: Stage,
    pub why: Option<Why>,
    pub created: Timestamp,
    pub is_post: bool,
}

/// `role`: the collab and the term of the manager whom it is for.
pub(super) fn open(
    tx: &Tx,
    message: MessageRowId,
    has_files: bool,
    to: &[SeatId],
    role: Option<(CollabId, u32)>,
) -> Result<()> {
    let (follows, term) = role.unzip();
    to.iter().try_for_each(|seat| {
        let (stage, why) = match seat.station == tx.me() {
            true => (Stage::AtStation, None),
            false => (Stage::Stored, has_files.then_some(Why::Transferring)),
        };
        let sql = "INSERT INTO delivery VALUES (?, ?, ?, ?, ?, ?, ?)";
        tx.execute(sql, (message.0, seat.station, &seat.session, stage, why, term, follows))
            .map(drop)
    })
}

/// `station` has the letter, for `only` one session or for all. With files, only its receipt says that it has arrived.
pub(super) fn arrive(
    tx: &Tx,
    collab: CollabId,
    station: StationId,
    msg_id: MsgId,
    only: Option<SessionId>,
) -> Result<()> {
    let sql = "UPDATE delivery SET stage = 1, why = NULL
               WHERE message IN (SELECT id FROM message INDEXED BY message_by_id WHERE msg_id = ?1 AND collab = ?2)
                 AND to_station = ?3 AND (?4 IS NULL OR to_session = ?4) AND stage = 0 AND why IS NOT 'transferring'";
    tx.execute(sql, (msg_id, collab, station, only)).map(drop)
}

/// What has not been seen by the master `from` is for `heir`, on the same station.
pub(super) fn redirect(tx: &Tx, collab: CollabId, from: &SeatId, heir: &SessionId) -> Result<()> {
    tx.execute(
        "UPDATE OR IGNORE delivery SET to_session = ?4 WHERE to_station = ?2 AND to_session = ?3 AND stage < 5
           AND message IN (SELECT id FROM message WHERE collab = ?1)",
        (collab, from.station, &from.session, heir)).map(drop)
}

/// The files of a letter from here, if it was sent to `station`, or is a post and that is a member.
pub fn attachments(
    tx: &Tx,
    fetch: &Fetch,
    station: StationId,
    is_member: bool,
) -> Result<Option<Attachments>> {
    let sql = "SELECT content -> '$.letter.files' FROM message INDEXED BY message_by_id
               WHERE msg_id = ? AND collab = ? AND from_station = ? AND content -> '$.letter.files' IS NOT NULL
                 AND ((? AND content ->> '$.letter.isPost')
                      OR EXISTS (SELECT 1 FROM delivery WHERE message = id AND to_station = ?))";
    tx.first(sql, (fetch.msg_id, fetch.collab, tx.me(), is_member, station), |row| row.json(0))
}

/// Gives up on the letters up to `cutoff` of whose files nothing has been heard, and counts them.
pub fn expire_transfers(tx: &Tx, cutoff: Timestamp) -> Result<usize> {
    let sql = "SELECT collab, to_station, msg_id, to_session FROM delivery CROSS JOIN message ON id = message
               WHERE why = 'transferring' AND ts <= ?";
    let rows: Vec<(_, _, _, _)> = tx.all(sql, [cutoff], |row| row.tuple())?;
    let count = rows.len();
    for (collab, station, msg_id, session) in rows {
        let receipt = Receipt::new(msg_id, session, Stage::Unconfirmed, Some(Why::Expired));
        advance(tx, collab, station, &[receipt])?;
    }
    Ok(count)
}

/// Applies `station`'s receipts, and tells each sender once of what has failed.
pub(super) fn advance(
    tx: &Tx,
    collab: CollabId,
    station: StationId,
    receipts: &[Receipt],
) -> Result<()> {
    let mut failures = BTreeMap::<_, (Why, Vec<MsgId>)>::new();
    for Receipt { msg_id, session, stage, why, last_term } in receipts {
        // A letter that has been sent on for a later term is not found, so a late failure is ignored.
        let known: Option<(i64, Stage, Option<Why>, SessionId)> = tx.first(
            "SELECT message, stage, why, from_session
             FROM message INDEXED BY message_by_id JOIN delivery ON message = id
             WHERE msg_id = ? AND collab = ? AND to_station = ? AND to_session = ?
               AND coalesce(term <= ?, true)",
            (msg_id, collab, station, session, last_term),
            |row| row.tuple(),
        )?;
        let Some((message, before, waited_for, sender)) = known else { continue };
        if waited_for == Some(Why::Transferring) {
            tx.emit(Committed::Transferred);
        }
        // Its text may have been read before the failure was reported.
        let lacks_files = why.is_some_and(Why::is_lack_of_files);
        if *stage > before || (*stage == before && why.is_some()) {
            tx.execute(
                "UPDATE delivery SET stage = ?, why = ?
                 WHERE message = ? AND to_station = ? AND to_session = ?",
                (stage, why, message, station, session),
            )?;
        }
        if (stage.is_failure() || lacks_files) && before <= Stage::AtStation {
            let why = why.unwrap_or(Why::Refused);
            let group = failures.entry((sender, session, *stage, why as u8));
            group.or_insert((why, Vec::new())).1.push(*msg_id);
        }
    }
    for ((sender, receiver, stage, _), (why, ids)) in failures {
        for ids in ids.chunks(FAILURES_PER_NOTICE) {
            let receiver = SeatId { station, session: receiver.clone() };
            let notice = notices::delivery_failed(&receiver, stage, why, ids);
            inbox::notify(tx, collab, &notice, &sender, Urgency::Wake)?;
        }
    }
    Ok(())
}

/// The newest `limit` rows of what `sender` sent, newest first.
pub fn of_sender(
    tx: &Tx,
    sender: &SessionId,
    msg_id: Option<MsgId>,
    collab: Option<CollabId>,
    limit: u32,
) -> Result<Vec<Delivery>> {
    let sql = format!(
        "SELECT msg_id, collab, content, to_station, to_session, stage, why, ts
         FROM message JOIN delivery ON message = id
         WHERE from_session = ?1 AND {} AND (?3 IS NULL OR collab = ?3)
         ORDER BY id DESC, to_station LIMIT ?4",
        if msg_id.is_some() { "msg_id = ?2" } else { "?2 IS NULL" },
    );
    let mut rows = tx.gather(&sql, (sender, msg_id, collab, limit), |row| {
        let (kind, is_post) = match row.json(2)? {
            Content::Letter(letter) => (letter.message.kind, letter.is_post),
            Content::Notice(_) => Default::default(),
        };
        Ok(Delivery {
            msg_id: row.get(0)?,
            collab: row.get(1)?,
            kind,
            is_post,
            to: SeatId { station: row.get(3)?, session: row.get(4)? },
            stage: row.get(5)?,
            why: row.get(6)?,
            created: row.get(7)?,
        })
    })?;
    if tx.has_scratch() {
        rows.sort_by_key(|row| std::cmp::Reverse(row.created));
        rows.truncate(limit as usize);
    }
    Ok(rows)
}

/// Whether this station has the message, sent or received.
pub fn is_known(tx: &Tx, collab: CollabId, msg_id: MsgId) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM message INDEXED BY message_by_id
                              WHERE msg_id = ?1 AND collab = ?2)
                   OR EXISTS (SELECT 1 FROM log_entry INDEXED BY log_by_msg_id
                              WHERE msg_id = ?1 AND collab = ?2)";
    tx.within(collab, || tx.value(sql, (msg_id, collab)))
}
