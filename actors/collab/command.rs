//! What a session can ask of a collab, and what it gets back.

use serde::{Deserialize, Serialize};

use crate::{
    dispatch::{self, Order},
    managed::LedgerView,
    protocol::{
        consent::Consent,
        error::{Code, Failure},
        ids::{CollabId, InviteId, MsgId, Nonce, SeatId, SessionCode, SessionId, StationId},
        mail::{MessageType, Why},
        task::{TaskId, Work},
        text::{Body, Name, Reason, Topic},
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
    Create {
        nonce: Nonce,
        name: Name,
        topic: Topic,
        invitees: Vec<Invitee>,
    },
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
    Dispatch(Order),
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
    pub ack_for: Option<MsgId>,
    /// An instance id, a station's name or its address.
    pub station: Option<String>,
    pub session: Option<String>,
    pub sessions: Option<Vec<String>>,
}

impl Draft {
    pub fn new(msg_id: MsgId) -> Self {
        let (hop, kind, text, reply_to, work, ack_for, station, session, sessions) =
            Default::default();
        Self { msg_id, hop, kind, text, reply_to, work, ack_for, station, session, sessions }
    }

    pub fn lacks_text(&self) -> Failure {
        Code::InvalidMessageText.because("text is required, and must not be blank.")
    }
}

#[derive(Clone)]
pub struct Page {
    pub limit: usize,
    pub before: Option<u32>,
    pub after_task: Option<TaskId>,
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
    Ledger(Box<LedgerView>),
    Dispatch(dispatch::Answer),
}

impl Outcome {
    /// The message that was sent, and to whom.
    pub fn sent(&self) -> Option<(MsgId, &[Addressed])> {
        match self {
            Self::Sent { msg_id, to }
            | Self::Dispatch(
                dispatch::Answer::Sent(msg_id, to, _) | dispatch::Answer::Acked(Some((msg_id, to))),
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
    /// `is_waivable`: `ws_allow_next_invite` can stand in for it.
    NeedsConsent {
        consent: Consent,
        summary: String,
        is_waivable: bool,
    },
}

impl From<Failure> for Denial {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub(super) fn not_found(id: CollabId) -> Failure {
    Code::CollabNotFound.because(format!("This station has no collab {id}."))
}
