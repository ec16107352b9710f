//! What a session can ask of a collab, and what it gets back.

use serde::{Deserialize, Serialize};

use crate::{
    managed::LedgerView,
    protocol::{
        error::{Code, Failure},
        ids::{CollabId, InviteId, MsgId, Nonce, SeatId, SessionCode, SessionId, StationId},
        mail::{Message, Why},
        text::{Name, Reason, Topic},
        time::Timestamp,
    },
};

#[derive(Clone)]
pub struct Caller {
    pub session: SessionId,
    /// What its user has agreed to, as shown by a token.
    pub consent: Option<Consent>,
}

/// A request that needs a person's yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    AcceptInvite(CollabId, InviteId),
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
    Send(Draft),
    Mute(bool),
    Leave,
    /// The manager removes the member that this names.
    Remove(String),
    End,
    View(Page),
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

#[derive(Clone)]
pub struct Draft {
    pub message: Message,
    /// An instance id, a station's name or its address.
    pub station: Option<String>,
    pub session: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Page {
    pub limit: usize,
    pub before: Option<u32>,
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
    NeedsConsent { consent: Consent, summary: String },
}

impl From<Failure> for Denial {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub(super) fn not_found(id: CollabId) -> Failure {
    Code::CollabNotFound.because(format!("This station has no collab {id}."))
}
