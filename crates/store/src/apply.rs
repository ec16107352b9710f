//! Stores the writes of a collab's step.

use rusqlite::Result;
use waystation_protocol::{ids::CollabId, session::Role};
use waystation_rules::{machine::Commit, write::Write};
use waystation_sqlite::Durability;

use crate::{
    calls, collabs, deliveries,
    inbox::{self, held},
    log, messages, outbox, role_mail, stations, tasks,
    tx::{Database, Tx},
};

/// Returns how durable a commit must be, which is as durable as its most durable write.
pub fn durability(commit: &Commit) -> Durability {
    if commit.state.is_some() || commit.call.is_some() {
        return Durability::Synced;
    }
    let of_write = |write: &Write| match write {
        // Progress can be worked out again from what is synced.
        Write::Receipts(..) | Write::Reported(_) | Write::Recall(..) => Durability::Lazy,
        _ => Durability::Synced,
    };
    commit.writes.iter().map(of_write).max().unwrap_or(Durability::ReadOnly)
}

/// Stores one step of a collab: its state, its writes, and the outcome of the call that caused it.
pub fn commit(tx: &Tx, collab: CollabId, commit: &Commit) -> Result<()> {
    let is_group = commit.state.as_ref().is_some_and(|state| state.mode_name().has_tasks());
    let if_new = if is_group { Database::Scratch } else { Database::Disk };
    let database = tx.database_of(collab)?.unwrap_or(if_new);

    tx.on(database, || {
        // The state comes first, because `Write::Forget` must remove it too.
        if let Some(state) = &commit.state {
            collabs::save(tx, collab, state)?;
        }
        for write in &commit.writes {
            apply(tx, write)?;
        }

        // The outcome commits together with the call's effects. If it were stored later, a crash in
        // between would let the repeated call take effect twice.
        if let Some((call, reply)) = &commit.call {
            calls::record(tx, *call, reply)?;
        }
        Ok(())
    })
}

fn apply(tx: &Tx, write: &Write) -> Result<()> {
    match write {
        Write::Board(collab, entry) => collabs::add_to_board(tx, *collab, entry),
        Write::Cursor(collab, station, epoch, cursor) => {
            collabs::set_cursor(tx, *collab, *station, *epoch, cursor.as_ref())
        }
        Write::Task(collab, id, task) => tasks::set(tx, *collab, id, task.as_deref()),
        Write::Ack(collab, key, ack) => tasks::set_ack(tx, *collab, key, ack.as_ref()),
        Write::Inherit(collab, from, heir) => inbox::inherit(tx, *collab, from, heir),
        Write::Redirect(collab, from, heir) => {
            deliveries::redirect(tx, *collab, from, heir)?;
            outbox::redirect(tx, *collab, from, heir)
        }
        Write::Withdraw(collab, session, task) => held::withdraw(tx, *collab, session, task),
        Write::Outdate(collab, session, task) => inbox::outdate(tx, *collab, session, task),
        Write::ShowAgain(collab, session, msg_id) => {
            inbox::show_again(tx, *collab, session, *msg_id)
        }
        Write::Forget(collab) => collabs::forget(tx, *collab),
        Write::Trust(station) => stations::earn_trust(tx, *station),
        Write::ClearBoard(collab) => collabs::clear_board(tx, *collab),
        Write::Append(collab, appended) => log::append(tx, *collab, appended),
        Write::Sent { collab, letter, ts, to, term } => {
            let message = messages::keep_letter(tx, *collab, letter, *ts)?;
            let has_files = letter.message.files.is_some();
            let manager_term = term.map(|term| (*collab, term));
            deliveries::open(tx, message, has_files, to, manager_term)
        }
        Write::Readdress(collab, msg_id, to, term) => {
            role_mail::readdress(tx, *collab, *msg_id, to, *term)
        }
        Write::Returned(collab, msg_id, to, term) => {
            role_mail::mark_returned(tx, *collab, *msg_id, to, *term)
        }
        Write::Release(collab, sender, why) => role_mail::release(tx, *collab, sender, *why),
        Write::Recall(collab, station, msg_id) => outbox::recall(tx, *collab, *station, *msg_id),
        Write::Deliver { collab, letter, ts, to, urgency, is_repeat } => {
            let deliver = if *is_repeat { inbox::deliver_again } else { inbox::deliver };
            deliver(tx, *collab, letter, *ts, to, *urgency)
        }
        Write::Keep(collab, letter, ts) => {
            messages::keep_letter(tx, *collab, letter, *ts).map(drop)
        }
        Write::DeliverKept { collab, from, msg_id, to, urgency } => {
            match messages::letter(tx, *collab, from, *msg_id)? {
                Some((letter, ts)) => inbox::deliver(tx, *collab, &letter, ts, to, *urgency),
                None => Ok(()),
            }
        }
        Write::Unaddress(collab, msg_id, seat) => deliveries::remove(tx, *collab, *msg_id, seat),
        Write::Notify { collab, notice, to, urgency } => {
            inbox::notify(tx, *collab, notice, to, *urgency)
        }
        Write::Mute(collab, session) => inbox::mute(tx, *collab, session),
        Write::Unmute(collab, session) => inbox::unmute(tx, *collab, session),
        Write::Abandon(collab, session) => inbox::abandon(tx, session, Some(*collab), None),
        Write::AbandonRole(collab, session) => {
            inbox::abandon(tx, session, Some(*collab), Some(Role::Member))
        }
        Write::Unsend(collab, msg_id) => role_mail::unsend(tx, *collab, *msg_id),
        Write::Post(draft) => outbox::post(tx, draft),
        Write::Discard(row) => outbox::discard(tx, *row),
        Write::Receipts(collab, station, receipts) => {
            deliveries::advance(tx, *collab, *station, receipts)
        }
        Write::Reported(rows) => inbox::mark_reported(tx, rows),
    }
}
