//! What a collab asks of the person. Asks follow from a collab's state, so none is stored with it.

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ask::{Matter, SendingStation},
    ids::{ClaimId, InviteId, MsgId, Nonce, OfferId, SeatId, SessionId, StationId},
    ledger::FreezeReason,
    spending::Usd,
    task::TaskId,
    text::Name,
    time::Timestamp,
};

use crate::world::World;

/// What exactly is asked. An answer counts only while the collab still asks the very same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Subject {
    Invitation { session: SessionId, invite: InviteId },
    JoinRequest { manager: SessionId, request: InviteId, joiner: SessionId },
    Handover { session: SessionId, offer: OfferId },
    Claim { session: SessionId, claim: ClaimId },
    HeldSender { session: SessionId, first: MsgId },
    Freeze { session: SessionId, term: u32, reason: FreezeReason },
    Group(GroupSubject),
}

/// What a dispatch group asks in its master's place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GroupSubject {
    Question {
        worker: SeatId,
        question: MsgId,
    },
    /// The task as it was at that time, so that a later result is never accepted unseen.
    Review(TaskId, Timestamp),
    /// With a digest of the tasks that it holds up, so that none is cancelled unseen.
    Failed(TaskId, Timestamp, Nonce),
    Budget(Usd),
}

pub struct OpenAsk {
    pub subject: Subject,
    pub from: Name,
    pub matter: Matter,
}

impl Subject {
    /// The stored letter whose text the person needs in order to decide.
    pub fn letter(&self) -> Option<MsgId> {
        match self {
            Self::HeldSender { first: letter, .. }
            | Self::Group(GroupSubject::Question { question: letter, .. }) => Some(*letter),
            _ => None,
        }
    }
}

impl World {
    pub(crate) fn sending_station(&self, instance_id: StationId, name: &Name) -> SendingStation {
        SendingStation { instance_id, name: name.clone(), is_trusted: self.trusts(instance_id) }
    }

    /// The name of a session here, or else its code.
    pub fn name_of(&self, session: &SessionId) -> Name {
        match (self.sessions.get(session), self.closed_sessions.get(session)) {
            (Some(listed), _) => listed.profile.name.clone(),
            (None, Some(closed)) => closed.name.clone(),
            (None, None) => Name::fitted(&session.code().to_string()),
        }
    }
}
