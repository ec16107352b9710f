//! The changes that a step asks the store to make. Most are explained at the method of `Step` that
//! asks for them.

use waystation_protocol::{
    delivery::{Receipt, Stage, Urgency, Why},
    ids::{CollabId, Cursor, Epoch, MsgId, OutboxId, SeatId, SessionId, StationId},
    ledger::BoardEntry,
    mail::Letter,
    notice::Notice,
    peer::{Payload, Refusal},
    task::TaskId,
    time::Timestamp,
};

use crate::{
    log_index::Appended,
    stream::ReceiveCursor,
    task::{AckKey, PendingAck, Task},
};

pub enum Write {
    Board(CollabId, BoardEntry),
    ClearBoard(CollabId),
    Append(CollabId, Box<Appended>),
    /// `None` removes the row, here and in `Ack` and `Cursor`.
    Task(CollabId, TaskId, Option<Box<Task>>),
    Ack(CollabId, AckKey, Option<PendingAck>),
    Cursor(CollabId, StationId, Epoch, Option<ReceiveCursor>),
    /// Removes a collab in which no session here ever had a seat.
    Forget(CollabId),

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
    /// The manager of this term has refused the mail, because the role has passed on.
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
    Keep(CollabId, Letter, Timestamp),
    DeliverKept {
        collab: CollabId,
        from: SeatId,
        msg_id: MsgId,
        to: SessionId,
        urgency: Urgency,
    },
    Unaddress(CollabId, MsgId, SeatId),
    Notify {
        collab: CollabId,
        notice: Notice,
        to: SessionId,
        urgency: Urgency,
    },
    Mute(CollabId, SessionId),
    Unmute(CollabId, SessionId),
    /// The seat has left, so the mail that it was not shown has failed.
    Abandon(CollabId, SessionId),
    /// The same, for the members' mail of a manager who stays a member.
    AbandonRole(CollabId, SessionId),
    /// The first session's unseen mail goes to the second, which has taken its role.
    Inherit(CollabId, SessionId, SessionId),
    /// Mail from here to that master is for this session, on the same station.
    Redirect(CollabId, SeatId, SessionId),
    /// The session has lost the task, whose letter may still wait for its files.
    Withdraw(CollabId, SessionId, TaskId),
    /// Keeps what would set the session to work on a task that it has lost from being pushed.
    Outdate(CollabId, SessionId, TaskId),
    /// The session has been started again, and must be given this letter once more.
    ShowAgain(CollabId, SessionId, MsgId),
    Post(OutboxRow),
    /// A bounced payload has been dealt with.
    Discard(OutboxId),
    Receipts(CollabId, StationId, Vec<Receipt>),
    Reported(Vec<(Cursor, Stage)>),
}

pub struct OutboxRow {
    pub station: StationId,
    pub collab: CollabId,
    pub epoch: Epoch,
    pub seq: u32,
    pub created: Timestamp,
    /// Set in advance while the link is up, which saves its peer a synced commit.
    pub transmitted: bool,
    pub payload: Payload,
}

/// A payload that its receiver refused, or that expired in the outbox.
pub struct Bounce {
    pub id: OutboxId,
    pub station: StationId,
    pub refusal: Refusal,
    pub transmitted: bool,
    pub payload: Payload,
}

/// A letter's progress here that has not been reported to its sender's station through the outbox
/// yet.
pub struct Unreported {
    pub cursor: Cursor,
    pub sender: StationId,
    pub receipt: Receipt,
}
