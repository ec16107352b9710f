//! The sender's record of how far each message has got with each recipient.
//!
//! The queries write stages as the numbers of [`Stage`].

use std::collections::BTreeMap;

use rusqlite::Result;
use waystation_protocol::{
    delivery::{Receipt, Stage, Urgency, Why},
    files::{Attachments, Fetch},
    ids::{CollabId, MsgId, SeatId, SessionId, StationId},
    mail::MessageType,
    time::Timestamp,
};
use waystation_rules::notices;
use waystation_sqlite::{columns::Json, sql::Sql};

use crate::{committed::Committed, inbox, messages::MessageRowId, tx::Tx};

/// Keeps a notice about many failed messages small enough for a hook's output.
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

/// Starts a delivery of `message` to each seat in `to`. For mail to a manager, `manager_term` gives
/// the collab and that manager's term.
pub(super) fn open(
    tx: &Tx,
    message: MessageRowId,
    has_files: bool,
    to: &[SeatId],
    manager_term: Option<(CollabId, u32)>,
) -> Result<()> {
    let (follows, term) = manager_term.unzip();
    for seat in to {
        let (stage, why) = if seat.session.is_invitee() {
            (Stage::Stored, Some(Why::Invited))
        } else if seat.station == tx.me() {
            (Stage::AtStation, None)
        } else if has_files {
            (Stage::Stored, Some(Why::Transferring))
        } else {
            (Stage::Stored, None)
        };
        let sql = "INSERT INTO delivery VALUES (?, ?, ?, ?, ?, ?, ?)";
        tx.execute(sql, (message.0, seat.station, &seat.session, stage, why, term, follows))?;
    }
    Ok(())
}

pub(super) fn remove(tx: &Tx, collab: CollabId, msg_id: MsgId, seat: &SeatId) -> Result<()> {
    let sql = "DELETE FROM delivery WHERE to_station = ? AND to_session = ? AND message IN
                   (SELECT id FROM message INDEXED BY message_by_id WHERE msg_id = ? AND collab = ?)";
    tx.execute(sql, (seat.station, &seat.session, msg_id, collab))?;
    Ok(())
}

/// Notes that `station` has the letter, for `only` one session or for all of them.
///
/// A letter with files is left as it is. The station may still lack the files, so only its receipt
/// shows that such a letter has arrived.
pub(super) fn mark_arrived(
    tx: &Tx,
    collab: CollabId,
    station: StationId,
    msg_id: MsgId,
    only: Option<SessionId>,
) -> Result<()> {
    let sql = "UPDATE delivery SET stage = 1, why = NULL
               WHERE message IN (SELECT id FROM message INDEXED BY message_by_id WHERE msg_id = ?1 AND collab = ?2)
                 AND to_station = ?3 AND (?4 IS NULL OR to_session = ?4) AND stage = 0 AND why IS NOT 'transferring'";
    tx.execute(sql, (msg_id, collab, station, only))?;
    Ok(())
}

/// Readdresses what the master `from` has not seen to `heir`, a session on the same station.
pub(super) fn redirect(tx: &Tx, collab: CollabId, from: &SeatId, heir: &SessionId) -> Result<()> {
    tx.execute(
        "UPDATE OR IGNORE delivery SET to_session = ?4 WHERE to_station = ?2 AND to_session = ?3 AND stage < 5
           AND message IN (SELECT id FROM message WHERE collab = ?1)",
        (collab, from.station, &from.session, heir))?;
    Ok(())
}

/// Returns the files of a letter from this station, if `station` may fetch them. It may if the
/// letter was sent to it, or if the letter is a post and the station is a member.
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

/// Gives up on the letters sent up to `cutoff` whose files are still being transferred. Returns the
/// number of deliveries that it gave up.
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
    // Failures are grouped by sender, receiver, stage and reason. Each group makes one notice.
    let mut failures = BTreeMap::<_, (Why, Vec<MsgId>)>::new();
    for Receipt { msg_id, session, stage, why, last_term } in receipts {
        // The query skips a letter that has been sent again in a later term, so that a late failure
        // from the earlier term is ignored.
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

        // A stage only rises, so a late or repeated receipt cannot undo a newer one.
        let is_news = *stage > before || (*stage == before && why.is_some());
        if is_news {
            tx.execute(
                "UPDATE delivery SET stage = ?, why = ?
                 WHERE message = ? AND to_station = ? AND to_session = ?",
                (stage, why, message, station, session),
            )?;
        }

        // A letter without its files has failed at any stage, because its text may have been read
        // before the failure was reported.
        let has_failed = stage.is_failure() || why.is_some_and(Why::is_lack_of_files);
        let was_under_way = before <= Stage::AtStation;
        if has_failed && was_under_way {
            let why = why.unwrap_or(Why::Refused);
            let group = (sender, session, *stage, why as u8);
            let (_, ids) = failures.entry(group).or_insert((why, Vec::new()));
            ids.push(*msg_id);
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

/// Returns the newest `limit` deliveries of what `sender` has sent, newest first.
pub fn of_sender(
    tx: &Tx,
    sender: &SessionId,
    msg_id: Option<MsgId>,
    collab: Option<CollabId>,
    limit: u32,
) -> Result<Vec<Delivery>> {
    let (index, wanted) = match msg_id {
        Some(_) => ("message_by_id", "msg_id = ?2"),
        None => ("message_by_sender", "?2 IS NULL"),
    };
    let sql = format!(
        "SELECT msg_id, collab, content -> '$.letter.type', to_station, to_session, stage, why, ts,
                coalesce(content ->> '$.letter.isPost', false)
         FROM message INDEXED BY {index} CROSS JOIN delivery ON message = id
         WHERE from_session = ?1 AND {wanted} AND (?3 IS NULL OR collab = ?3)
         ORDER BY id DESC, to_station LIMIT ?4"
    );
    let mut rows = tx.gather(&sql, (sender, msg_id, collab, limit), |row| {
        Ok(Delivery {
            msg_id: row.get(0)?,
            collab: row.get(1)?,
            kind: row.get::<Option<Json<_>>>(2)?.map(|Json(kind)| kind).unwrap_or_default(),
            is_post: row.get(8)?,
            to: SeatId { station: row.get(3)?, session: row.get(4)? },
            stage: row.get(5)?,
            why: row.get(6)?,
            created: row.get(7)?,
        })
    })?;

    // Each of the two databases has given up to `limit` rows, in its own order.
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
