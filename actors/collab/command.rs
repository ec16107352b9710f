//! What a session can ask of a collab, and what it gets back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ModeName;
use crate::{
    dispatch::{self, Order},
    forum::ForumView,
    managed::{LedgerView, Motion},
    protocol::{
        consent::Consent,
        delivery::Why,
        error::{Code, Failure},
        files::Parcel,
        ids::{
            CollabId, EntryId, InviteId, MsgId, Nonce, OfferId, SeatId, SessionCode, SessionId,
            StationId,
        },
        mail::{Author, Message, MessageType},
        sharing::Outgoing,
        task::{TaskId, Work},
        text::{Body, MAX_MESSAGE_CHARS, Name, Reason, Search, Topic, check_length},
        time::Timestamp,
    },
};

#[derive(Clone)]
pub struct Caller {
    pub session: SessionId,
    /// What its user has agreed to, as shown by a token or a dialog.
    pub consent: Option<Consent>,
}

#[derive(Clone)]
pub enum Command {
    Create(Box<Founding>),
    /// Changes nothing.
    MayInvite,
    Invite(Vec<Invitee>),
    Withdraw(Which),
    Answer(Answer),
    Send(Box<Draft>),
    Mute(bool),
    Leave,
    /// The manager removes the member that this names.
    Remove(String),
    End,
    View(Page),
    Share(Arc<Share>),
    /// Only for a managed collab.
    Govern(Motion),
    Dispatch(Order),
}

impl Command {
    /// Whether it may be the first that this station hears of a collab.
    pub fn may_begin(&self) -> bool {
        matches!(
            self,
            Self::Create(_)
                | Self::Govern(Motion::Join { .. })
                | Self::Dispatch(Order::Create { .. })
        )
    }
}

#[derive(Clone)]
pub struct Founding {
    pub mode: ModeName,
    pub nonce: Nonce,
    pub name: Name,
    pub topic: Topic,
    pub lasting: bool,
    pub invitees: Vec<Invitee>,
}

/// Records of working memory for the collab's log.
pub struct Share {
    pub author: Author,
    pub records: Vec<Outgoing>,
}

#[derive(Clone, Copy)]
pub struct Invitee {
    pub invite: InviteId,
    pub station: StationId,
    /// None: every live session there.
    pub session: Option<SessionCode>,
}

/// Names invitations to withdraw.
#[derive(Clone, Copy)]
pub enum Which {
    Id(InviteId),
    Target(StationId, Option<SessionCode>),
}

#[derive(Clone)]
pub struct Answer {
    pub invite: Option<InviteId>,
    pub approve: bool,
    pub reason: Option<Reason>,
}

/// A message as its sender gave it. What it may hold depends on the mode.
#[derive(Clone)]
pub struct Draft {
    pub msg_id: MsgId,
    pub hop: u32,
    pub kind: Option<MessageType>,
    pub text: Option<Body>,
    pub reply_to: Option<MsgId>,
    pub work: Work,
    pub files: Option<Arc<Parcel>>,
    pub ack_for: Option<MsgId>,
    /// An instance id, a station's name or its address.
    pub station: Option<String>,
    pub session: Option<String>,
    pub sessions: Option<Vec<String>>,
}

impl Draft {
    pub fn new(msg_id: MsgId) -> Self {
        let (hop, kind, text, reply_to, work, files, ack_for, station, session, sessions) =
            Default::default();
        Self { msg_id, hop, kind, text, reply_to, work, files, ack_for, station, session, sessions }
    }

    pub fn named_sessions(&self) -> impl Iterator<Item = &str> {
        self.sessions.iter().flatten().chain(&self.session).map(String::as_str)
    }

    pub fn lacks_text(&self) -> Failure {
        Code::InvalidMessageText.because("text is required, and must not be blank.")
    }

    /// The message, outside dispatch.
    pub fn compose(&self) -> Result<Message, Failure> {
        let Self { msg_id, hop, reply_to, .. } = *self;
        let workers = self.sessions.iter().flatten().next();
        let others = self.ack_for.map(|_| "ackFor").or(workers.map(|_| "toSessionIds"));
        if let Some(field) = self.work.any_field().or(others) {
            return Err(Code::DispatchFieldRefused
                .because(format!("{field} is only for a dispatch group.")));
        }
        let (kind, text) =
            (self.kind.unwrap_or_default(), self.text.clone().ok_or_else(|| self.lacks_text())?);
        if kind.is_only_for_dispatch() {
            let problem = Code::InvalidMessageType
                .because(format!("Type {kind} is only for a dispatch group."));
            return Err(problem.hint("Use topic, task, progress, issue, stop or reply."));
        }
        check_length(text.as_str(), MAX_MESSAGE_CHARS)
            .map_err(|error| Code::MessageTooLong.because(format!("text {error}.")))?;
        Ok(Message {
            msg_id,
            kind,
            text,
            reply_to,
            hop,
            files: self.files.clone(),
            work: Arc::default(),
        })
    }
}

#[derive(Clone, Default)]
pub struct Page {
    pub limit: usize,
    pub before: Option<u32>,
    pub after_task: Option<TaskId>,
    pub search: Search,
}

/// Stored with the step's writes, for a repeat of the same call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Done,
    /// One id for each invitee.
    Invited {
        invites: Vec<InviteId>,
        expires: Timestamp,
    },
    Accepted,
    Declined,
    Sent {
        msg_id: MsgId,
        to: Vec<Addressed>,
    },
    Posted {
        msg_id: MsgId,
        to: Vec<Addressed>,
        post: EntryId,
        seq: u32,
    },
    Ledger(Box<LedgerView>),
    Forum(Box<ForumView>),
    Offered {
        offer: OfferId,
        expires: Timestamp,
    },
    /// A takeover of a frozen collab depends on what these stations say.
    Canvass {
        term: u32,
        stations: Vec<StationId>,
    },
    /// The manager's station has been asked for the role.
    Asked,
    /// The seat that a request to join was for.
    Admitted(SeatId),
    Dispatch(dispatch::Answer),
}

impl Outcome {
    /// The message that was sent, and to whom.
    pub fn sent(&self) -> Option<(MsgId, &[Addressed])> {
        match self {
            Self::Sent { msg_id, to }
            | Self::Posted { msg_id, to, .. }
            | Self::Dispatch(
                dispatch::Answer::Sent(msg_id, to, _)
                | dispatch::Answer::Booked { msg_id, to, .. }
                | dispatch::Answer::Acked(Some((msg_id, to))),
            ) => Some((*msg_id, to)),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Addressed {
    pub seat: SeatId,
    /// Why it will wait, if that is known already.
    pub held: Option<Why>,
}

#[derive(Debug)]
pub enum Denial {
    Failed(Failure),
    NeedsConsent { consent: Consent, summary: String, ask: Ask },
}

/// When the user is really asked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ask {
    Always,
    /// `ws_allow_next_invite` can stand in for it.
    UnlessWaived,
    /// Where there is no dialog, the call itself is the answer.
    InDialog,
}

impl Caller {
    pub fn require(
        &self,
        consent: Consent,
        ask: Ask,
        summary: impl FnOnce() -> String,
    ) -> Result<(), Denial> {
        if self.consent == Some(consent) {
            Ok(())
        } else {
            Err(Denial::NeedsConsent { consent, summary: summary(), ask })
        }
    }
}

impl From<Failure> for Denial {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub fn not_found(id: CollabId) -> Failure {
    Code::CollabNotFound.because(format!("This station has no collab {id}."))
}
