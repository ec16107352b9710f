//! What a sender knows of how far each of its messages has got.

use std::collections::BTreeMap;

use rusqlite::Result;

use super::{Tx, columns::json, inbox, messages::MessageRow};
use crate::protocol::{
    ids::{CollabId, MsgId, SeatId, SessionId, StationId},
    mail::{Content, Event, MessageType, Receipt, Stage, Urgency, Why},
    time::Timestamp,
};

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
    message: MessageRow,
    to: &[SeatId],
    role: Option<(CollabId, u32)>,
) -> Result<()> {
    let (follows, term) = role.unzip();
    to.iter().try_for_each(|seat| {
        let stage = if seat.station == tx.hub.id { Stage::AtStation } else { Stage::Stored };
        let sql = "INSERT INTO delivery VALUES (?, ?, ?, ?, NULL, ?, ?)";
        tx.execute(sql, (message.0, seat.station, &seat.session, stage, term, follows)).map(drop)
    })
}

/// The sessions of `station` that a message was sent to.
pub(super) fn receivers(
    tx: &Tx,
    collab: CollabId,
    msg_id: MsgId,
    station: StationId,
) -> Result<Vec<SessionId>> {
    let sql =
        "SELECT to_session FROM message INDEXED BY message_by_id JOIN delivery ON message = id
               WHERE msg_id = ? AND collab = ? AND to_station = ?";
    tx.all(sql, (msg_id, collab, station), |row| row.get(0))
}

/// Applies `station`'s receipts, and tells each sender once of what has failed.
pub(super) fn advance(
    tx: &Tx,
    collab: CollabId,
    station: StationId,
    receipts: &[Receipt],
) -> Result<()> {
    let mut failures = BTreeMap::<_, (Why, Vec<MsgId>)>::new();
    for Receipt { msg_id, session, stage, why } in receipts {
        let known: Option<(i64, Stage, SessionId)> = tx.first(
            "SELECT message, stage, from_session
             FROM message INDEXED BY message_by_id JOIN delivery ON message = id
             WHERE msg_id = ? AND collab = ? AND to_station = ? AND to_session = ?",
            (msg_id, collab, station, session),
            |row| row.try_into(),
        )?;
        let Some((message, before, sender)) = known else { continue };
        if *stage > before || (*stage == before && why.is_some()) {
            tx.execute(
                "UPDATE delivery SET stage = ?, why = ?
                 WHERE message = ? AND to_station = ? AND to_session = ?",
                (stage, why, message, station, session),
            )?;
        }
        if stage.is_failure() && before <= Stage::AtStation {
            let why = why.unwrap_or(Why::Refused);
            let group = failures.entry((sender, session, *stage, why as u8));
            group.or_insert((why, Vec::new())).1.push(*msg_id);
        }
    }
    for ((sender, receiver, stage, _), (why, ids)) in failures {
        for ids in ids.chunks(FAILURES_PER_NOTICE) {
            let outcome = match stage {
                Stage::Failed => "did not reach",
                _ => "could not be confirmed as reaching",
            };
            let ids = ids.iter().map(MsgId::to_string).collect::<Vec<_>>().join(", ");
            let text = format!(
                "Your mail {outcome} session {} on station {} ({stage}: {why}). msgId: {ids}",
                receiver.code(),
                station.fingerprint(),
            );
            inbox::notify(tx, collab, &Event::DeliveryFailed.saying(text), &sender, Urgency::Wake)?;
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
        let (kind, is_post) = match json(row, 2)? {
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
