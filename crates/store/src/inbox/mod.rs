//! Each session's inbox of mail and notices. Reading deletes nothing.
//!
//! The queries write stages and urgencies as numbers: `stage < 5` is "not yet seen", `stage = 1` is
//! "here, but not yet pushed", and `urgency < 3` is "not muted".

pub mod held;
mod inheritance;
mod progress;
mod reading;
mod silence;
pub(crate) mod sweep;

pub(super) use inheritance::inherit;
pub(super) use progress::{abandon, mark_reported};
pub use progress::{advance, find, offer, unreported, withdraw_offer};
pub use reading::{
    BACKLOG_ENTRIES, Filter, Item, answers, backlog, count, item, last_cursor, newest_waking, page,
    pushed_after, search, unread_in, was_shown,
};
use rusqlite::{Connection, Result};
pub(super) use silence::{mute, outdate, unmute};
use waystation_protocol::{
    delivery::{Receipt, Stage, Urgency, Why},
    ids::{CollabId, Cursor, MsgId, SessionId},
    mail::Letter,
    notice::Notice,
    time::Timestamp,
};
use waystation_rules::notices;
use waystation_sqlite::sql::Sql;

use crate::{
    committed::{Committed, EntryKind, NewInboxEntry},
    messages::{self, MessageRowId},
    scratch,
    tx::Tx,
};

// The queries here and in the schema depend on these numbers.
const _: () = assert!(Stage::AtStation as u8 == 1 && Stage::Seen as u8 == 5);
const _: () =
    assert!(Stage::Pushed as u8 == 4 && Stage::Acked as u8 == 6 && Urgency::Wake as u8 == 0);
const _: () = assert!(Urgency::Muted as u8 == 3 && Urgency::Summarised as u8 == 5);

pub(super) fn newest(connection: &Connection) -> Result<Cursor> {
    connection
        .query_row("SELECT coalesce(max(cursor), 0) FROM inbox", [], |row| row.get(0).map(Cursor))
}

/// Puts a letter into the inbox of `to`. A letter with files from another station is held back
/// until the files are here.
pub(super) fn deliver(
    tx: &Tx,
    collab: CollabId,
    letter: &Letter,
    ts: Timestamp,
    to: &SessionId,
    urgency: Urgency,
) -> Result<()> {
    let message = messages::keep_letter(tx, collab, letter, ts)?;
    if letter.message.files.is_some() && letter.from.seat.station != tx.me() {
        return held::hold(tx, collab, message, to, urgency);
    }
    let kind = EntryKind::Letter(letter.from.seat.station, letter.message.msg_id);
    add(tx, collab, message, to, urgency, kind)?;
    Ok(())
}

/// Delivers a letter that `to` may already have got in an earlier term as manager.
///
/// If it has, the sender is told again how far the letter has got. A letter that had failed is
/// delivered afresh.
pub(super) fn deliver_again(
    tx: &Tx,
    collab: CollabId,
    letter: &Letter,
    ts: Timestamp,
    to: &SessionId,
    urgency: Urgency,
) -> Result<()> {
    // A sweep that is to fail the earlier entry must not take this delivery with it.
    sweep::finish(tx, collab, to)?;
    let message = messages::keep_letter(tx, collab, letter, ts)?;
    let earlier: Option<(Cursor, Stage, bool)> = tx.first(
        "SELECT cursor, stage, offered FROM inbox INDEXED BY inbox_by_message
         WHERE session = ? AND collab = ? AND message = ?",
        (to, collab, message.0),
        |row| row.tuple(),
    )?;

    if let Some((cursor, stage, is_offered)) = earlier {
        if !stage.is_failure() {
            tx.emit(Committed::Unsettled(collab));
            tx.execute("UPDATE inbox SET unreported = 1 WHERE cursor = ?", [cursor])?;
            return Ok(());
        }
        // It has been offered since it failed, so the session is reading it. It keeps its cursor, or the
        // next page would have it again.
        if stage == Stage::Failed && is_offered {
            let sql = "UPDATE inbox SET stage = 1, unreported = 1 WHERE cursor = ?";
            tx.execute(sql, [cursor])?;
            let kind = EntryKind::Letter(letter.from.seat.station, letter.message.msg_id);
            tx.emit(Committed::Arrived(
                to.clone(),
                NewInboxEntry { cursor, collab, urgency, kind },
            ));
            tx.emit(Committed::Unsettled(collab));
            return Ok(());
        }
        tx.execute("DELETE FROM inbox WHERE cursor = ?", [cursor])?;
    }
    deliver(tx, collab, letter, ts, to, urgency)
}

/// Moves a letter to the end of the inbox, unread. A letter that still waits for its files, or that
/// has failed, stays as it is.
pub(super) fn show_again(tx: &Tx, collab: CollabId, to: &SessionId, msg_id: MsgId) -> Result<()> {
    // The letter's new cursor would put it out of the reach of a sweep that is under way.
    sweep::finish(tx, collab, to)?;
    let sql = "SELECT cursor, stage, message, from_station
               FROM message INDEXED BY message_by_id CROSS JOIN inbox INDEXED BY inbox_by_message ON id = message
               WHERE msg_id = ? AND session = ? AND inbox.collab = ? AND from_station IS NOT NULL";
    let found: Option<(Cursor, Stage, _, _)> =
        tx.first(sql, (msg_id, to, collab), |row| row.tuple())?;
    if let Some((cursor, stage, message, sender)) = found
        && !stage.is_failure()
    {
        // The new entry comes first, so that it cannot get the old one's cursor.
        let kind = EntryKind::Letter(sender, msg_id);
        add(tx, collab, MessageRowId(message), to, Urgency::Wake, kind)?;
        tx.execute("DELETE FROM inbox WHERE cursor = ?", [cursor])?;
    }
    Ok(())
}

pub fn notify(
    tx: &Tx,
    collab: CollabId,
    notice: &Notice,
    to: &SessionId,
    urgency: Urgency,
) -> Result<()> {
    let message = messages::keep_notice(tx, collab, notice)?;
    add(tx, collab, message, to, urgency, EntryKind::Notice(notice.clone().into()))?;
    Ok(())
}

fn add(
    tx: &Tx,
    collab: CollabId,
    message: MessageRowId,
    to: &SessionId,
    urgency: Urgency,
    kind: EntryKind,
) -> Result<Cursor> {
    let sql =
        "INSERT INTO inbox (cursor, session, collab, message, urgency) VALUES (?, ?, ?, ?, ?)";
    let next_cursor = scratch::next_cursor(tx)?;
    let cursor = Cursor(tx.insert(sql, (next_cursor, to, collab, message.0, urgency))?);
    tx.emit(Committed::Arrived(to.clone(), NewInboxEntry { cursor, collab, urgency, kind }));
    Ok(cursor)
}

/// Keeps an entry from being pushed, adds a notice that stands for it, and tells its sender why it waits.
pub fn point_to(tx: &Tx, session: &SessionId, item: &Item, urgency: Urgency) -> Result<()> {
    tx.within(item.collab, || {
        let sql = "UPDATE inbox SET urgency = ? WHERE cursor = ?";
        tx.execute(sql, (Urgency::Summarised, item.cursor))?;
        if let Some(letter) = item.content.letter() {
            let receipt =
                Receipt::new(item.msg_id, session.clone(), Stage::AtStation, Some(Why::InboxOnly));
            tx.emit(Committed::Progressed(item.collab, letter.from.seat.station, vec![receipt]));
        }
        notify(tx, item.collab, &notices::too_long_to_push(item.cursor), session, urgency)
    })
}
