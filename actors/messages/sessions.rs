//! For the sessions' actors, and their parent.

use waystation_protocol::{
    consent::{Consent, Gate},
    error::Failure,
    ids::{ConfirmToken, SessionId},
    ipc::{Attach, HookAnswer, HookEvent, HookReport, LeaseId, Profile},
};
use waystation_sqlite::StoreError;
use waystation_store::committed::NewInboxEntry;

use super::{ConnectionId, ConnectionMsg, InboxPage, InboxQuery, SearchResult};
use crate::runtime::{Mailbox, Reply};

pub enum SessionsMsg {
    Attach(Box<Attach>, Client, Reply<Result<AttachOutcome, Failure>>),
    /// Asks for the session whose client ran a hook.
    Hooked(Box<HookReport>, Reply<Option<SessionId>>),
    To(SessionId, SessionMsg),
    /// The store may hold something that nobody has told us of.
    Recheck,
    /// The session has outstayed its grace, and its actor has stopped.
    Gone(SessionId),
}

pub enum SessionMsg {
    Attach(Box<Attach>, Client, Reply<Result<AttachOutcome, Failure>>),
    Detach(ConnectionId),
    Profile(ConnectionId, Profile),
    Arrived(NewInboxEntry),
    /// Follows the arrivals that were already waiting.
    Pump,
    Pushed {
        by: ConnectionId,
        written: bool,
        ready: bool,
    },
    Ready(ConnectionId),
    Read(InboxQuery, PageReply),
    /// The search for a read is over.
    Searched(InboxQuery, SearchResult, PageReply),
    Unread(Reply<Result<u32, StoreError>>),
    Settle(LeaseId, bool),
    /// The text goes before any mail in the answer.
    Hook(HookEvent, String, HookReply),
    /// A hook waits to wake a client that has no push.
    WaitHook(HookReply),
    /// The hop count of a message sent now.
    Hop(Reply<u32>),
    Mint(Consent, Reply<ConfirmToken>),
    Redeem(ConfirmToken, Reply<Option<Consent>>),
    Spend(ConfirmToken),
    /// None gives the gate back to the config.
    SetGate(Gate, Option<bool>, Reply<()>),
    /// Sets whether the next invitation needs no token, if it is given. Answers what held before.
    Waiver(Option<bool>, Reply<bool>),
    /// Whether the session has not asked for its status before.
    FirstStatus(Reply<bool>),
    Recheck,
}

/// A connection that speaks for a session.
#[derive(Clone)]
pub struct Client {
    pub id: ConnectionId,
    pub connection: Mailbox<ConnectionMsg>,
}

pub enum AttachOutcome {
    Attached(SessionId, Mailbox<SessionMsg>),
    /// The id belongs to a live client that started this one.
    Inherited,
    /// A newer bridge has the session.
    Replaced,
}

pub type HookReply = Reply<(HookAnswer, Option<MailLease>)>;

/// Whoever holds this owes the seat word of the outcome. Dropping it says "not written".
pub struct MailLease {
    pub id: LeaseId,
    pub seat: Mailbox<SessionMsg>,
    pub written: bool,
}

impl MailLease {
    pub fn settle(mut self, written: bool) {
        self.written = written;
    }
}

impl Drop for MailLease {
    fn drop(&mut self) {
        self.seat.tell(SessionMsg::Settle(self.id, self.written));
    }
}

pub type PageReply = Reply<Result<(InboxPage, Option<MailLease>), Failure>>;
