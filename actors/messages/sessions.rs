//! Messages for the sessions' actors, and for their parent.

use std::{path::PathBuf, sync::Arc};

use waystation_protocol::{
    consent::{Consent, Gate},
    error::Failure,
    ids::{CollabId, ConfirmToken, MsgId, SessionId},
    ipc::{Attach, Carries, HookAnswer, HookEvent, HookReport, LeaseId, Profile},
    mail::Letter,
    notice::Notice,
    session::Presence,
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
    /// The store has dropped sessions that closed long ago.
    Forgotten,
    /// A group has taken on a worker, or let one go.
    WorkersChanged,
    /// Mutes or unmutes all direct mail for the session.
    MuteDirect(SessionId, bool, Reply<Result<(), StoreError>>),
    /// The session has edited this file. The answer is what it should be told about that.
    Edited(SessionId, PathBuf, Reply<Option<String>>),
    /// The session has outstayed its grace, and its actor has stopped.
    Gone(SessionId),
}

pub enum SessionMsg {
    Attach(Box<Attach>, Client, Reply<Result<AttachOutcome, Failure>>),
    Detach(ConnectionId),
    /// Ends the grace early, if the session is away. The answer says whether it has.
    GiveWay(Reply<bool>),
    Profile(ConnectionId, Profile),
    Arrived(NewInboxEntry),
    /// Move the mail on. It queues behind other arrivals, so one pass serves them all.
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
    /// Waits for the first letter that follows this message of the session in a conversation.
    AwaitAnswer(CollabId, MsgId, AnswerReply),
    /// Leases the notices of this collab that match, from now until the lease is settled.
    Cover(CollabId, NoticeFilter, Reply<MailLease>),
    /// A hook has said whether the client bypasses permission prompts.
    Bypasses(bool),
    WorkersChanged,
    Settle(LeaseId, bool),
    Hook(HookVisit, HookReply),
    /// A hook waits to wake a client that has no push.
    WaitHook(Carries, HookReply),
    /// The hop count of a message sent now.
    Hop(Reply<u32>),
    Mint(Consent, Reply<ConfirmToken>),
    Redeem(ConfirmToken, Reply<Option<Consent>>),
    Spend(ConfirmToken),
    /// None gives the gate back to the config.
    SetGate(Gate, Option<bool>, Reply<()>),
    /// Asks whether the next invitation needs no token, and then sets that if a value is given.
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

pub type AnswerReply = Reply<(Letter, MailLease)>;

pub type NoticeFilter = Arc<dyn Fn(&Notice) -> bool + Send + Sync>;

pub type HookReply = Reply<(HookAnswer, Option<MailLease>)>;

/// Mail that is on its way to the model. Dropping the lease tells the session's actor whether the mail
/// was written, so a holder that dies gives it back.
pub struct MailLease {
    pub id: LeaseId,
    pub session: Mailbox<SessionMsg>,
    pub written: bool,
}

impl MailLease {
    pub fn settle(mut self, written: bool) {
        self.written = written;
    }
}

impl Drop for MailLease {
    fn drop(&mut self) {
        self.session.tell(SessionMsg::Settle(self.id, self.written));
    }
}

pub type PageReply = Reply<Result<(InboxPage, Option<MailLease>), Failure>>;

/// A hook has run.
pub struct HookVisit {
    pub event: HookEvent,
    pub carries: Carries,
    pub presence: Option<Presence>,
    /// It goes before any mail in the answer.
    pub preface: String,
}
