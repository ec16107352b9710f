//! The writes of a collab's step.

use rusqlite::Result;

use super::{
    Durability, Tx, calls, collabs, deliveries, inbox, log, messages, outbox, role_mail, stations,
    tasks,
};
use crate::{
    collab::{Outcome, ReceiveCursor, Saved},
    dispatch::{AckKey, PendingAck, Task},
    log::Appended,
    protocol::{
        delivery::{Receipt, Stage, Urgency, Why},
        ids::{CallId, CollabId, Cursor, Epoch, MsgId, SeatId, SessionId, StationId},
        ledger::{BoardEntry, Role},
        mail::Letter,
        notice::Notice,
        task::TaskId,
        time::Timestamp,
    },
};

pub enum Write {
    State(CollabId, Saved),
    Board(CollabId, BoardEntry),
    ClearBoard(CollabId),
    Append(CollabId, Box<Appended>),
    /// None removes the row.
    Task(CollabId, TaskId, Option<Box<Task>>),
    Ack(CollabId, AckKey, Option<PendingAck>),
    Cursor(CollabId, StationId, Epoch, Option<ReceiveCursor>),
    /// Removes a collab in which no session here ever had a seat.
    Forget(CollabId),
    Call(CallId, Outcome),
    Trust(StationId),
    Sent {
        collab: CollabId,
        letter: Letter,
        ts: Timestamp,
        to: Vec<SeatId>,
        /// Set if it is for the manager of this term, and follows the role.
        term: Option<u32>,
    },
    /// Mail for the manager is sent again, to this one of this term.
    Readdress(CollabId, MsgId, SeatId, u32),
    /// Takes mail for the manager out of the outbox.
    Unsend(CollabId, MsgId),
    /// The manager of this term has turned it back.
    Returned(CollabId, MsgId, SeatId, u32),
    /// The session's mail follows the manager's role no longer.
    Release(CollabId, SessionId, Why),
    Recall(CollabId, StationId, MsgId),
    Deliver {
        collab: CollabId,
        letter: Letter,
        ts: Timestamp,
        to: SessionId,
        urgency: Urgency,
        /// The session may have it already.
        is_repeat: bool,
    },
    Notify {
        collab: CollabId,
        notice: Notice,
        to: SessionId,
        urgency: Urgency,
    },
    Mute(CollabId, SessionId),
    Unmute(CollabId, SessionId),
    /// The seat has left: what it has not been shown has failed.
    Abandon(CollabId, SessionId),
    /// The same, for the members' mail of a manager who stays a member.
    AbandonRole(CollabId, SessionId),
    /// The first session's unseen mail goes to the second, which has taken its role.
    Inherit(CollabId, SessionId, SessionId),
    /// Mail from here to that master is for this session, on the same station.
    Redirect(CollabId, SeatId, SessionId),
    /// The session has lost the task, whose letter may still wait for its files.
    Withdraw(CollabId, SessionId, TaskId),
    Post(outbox::Draft),
    /// A bounced payload has been dealt with.
    Discard(outbox::RowId),
    Receipts(CollabId, StationId, Vec<Receipt>),
    Reported(Vec<(Cursor, Stage)>),
}

impl Write {
    /// Progress can be worked out again from what is synced. A step is as durable as its most
    /// durable write.
    pub(super) fn durability(&self) -> Durability {
        match self {
            Self::Receipts(..) | Self::Reported(_) | Self::Recall(..) => Durability::Lazy,
            _ => Durability::Synced,
        }
    }

    pub(super) fn apply(&self, tx: &Tx) -> Result<()> {
        match self {
            Self::State(collab, saved) => collabs::save(tx, *collab, saved),
            Self::Board(collab, entry) => collabs::add_to_board(tx, *collab, entry),
            Self::Cursor(collab, station, epoch, cursor) => {
                collabs::set_cursor(tx, *collab, *station, *epoch, cursor.as_ref())
            }
            Self::Task(collab, id, task) => tasks::set(tx, *collab, id, task.as_deref()),
            Self::Ack(collab, key, ack) => tasks::set_ack(tx, *collab, key, ack.as_ref()),
            Self::Inherit(collab, from, heir) => inbox::inherit(tx, *collab, from, heir),
            Self::Redirect(collab, from, heir) => deliveries::redirect(tx, *collab, from, heir),
            Self::Withdraw(collab, session, task) => {
                inbox::held::withdraw(tx, *collab, session, task)
            }
            Self::Forget(collab) => collabs::forget(tx, *collab),
            Self::Call(call, outcome) => calls::record(tx, *call, outcome),
            Self::Trust(station) => stations::earn_trust(tx, *station),
            Self::ClearBoard(collab) => collabs::clear_board(tx, *collab),
            Self::Append(collab, appended) => log::append(tx, *collab, appended),
            Self::Sent { collab, letter, ts, to, term } => {
                let message = messages::keep_letter(tx, *collab, letter, *ts)?;
                deliveries::open(
                    tx,
                    message,
                    letter.message.files.is_some(),
                    to,
                    term.map(|term| (*collab, term)),
                )
            }
            Self::Readdress(collab, msg_id, to, term) => {
                role_mail::readdress(tx, *collab, *msg_id, to, *term)
            }
            Self::Returned(collab, msg_id, to, term) => {
                role_mail::returned(tx, *collab, *msg_id, to, *term)
            }
            Self::Release(collab, sender, why) => role_mail::release(tx, *collab, sender, *why),
            Self::Recall(collab, station, msg_id) => outbox::recall(tx, *collab, *station, *msg_id),
            Self::Deliver { collab, letter, ts, to, urgency, is_repeat } => {
                let deliver = if *is_repeat { inbox::deliver_again } else { inbox::deliver };
                deliver(tx, *collab, letter, *ts, to, *urgency)
            }
            Self::Notify { collab, notice, to, urgency } => {
                inbox::notify(tx, *collab, notice, to, *urgency)
            }
            Self::Mute(collab, session) => inbox::mute(tx, *collab, session),
            Self::Unmute(collab, session) => inbox::unmute(tx, *collab, session),
            Self::Abandon(collab, session) => inbox::abandon(tx, session, Some(*collab), None),
            Self::AbandonRole(collab, session) => {
                inbox::abandon(tx, session, Some(*collab), Some(Role::Member))
            }
            Self::Unsend(collab, msg_id) => role_mail::unsend(tx, *collab, *msg_id),
            Self::Post(draft) => outbox::post(tx, draft),
            Self::Discard(row) => outbox::discard(tx, *row),
            Self::Receipts(collab, station, receipts) => {
                deliveries::advance(tx, *collab, *station, receipts)
            }
            Self::Reported(rows) => inbox::mark_reported(tx, rows),
        }
    }
}
