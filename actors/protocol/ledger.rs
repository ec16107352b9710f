//! The record of a managed collab, which only its manager's station writes.

use serde::{Deserialize, Serialize};

use super::{
    ids::{InviteId, MsgId, SeatId, SessionCode},
    mail::Author,
    session::Candidate,
    text::{Body, Name, Topic},
    time::Timestamp,
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CollabState {
    /// Nobody but the creator has been seated yet.
    Proposed,
    Active,
    Completed,
    /// Ended without ever becoming active.
    Terminated,
}

impl CollabState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Terminated)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SeatState {
    Joining,
    Member,
    Left,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Manager,
    Member,
    Master,
    /// A worker.
    Slave,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    #[serde(flatten)]
    pub who: Author,
    pub state: SeatState,
    pub join_seq: u32,
    /// The invitation behind this seat; none for the creator. It tells a seat from an earlier one
    /// of the same session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invite: Option<InviteId>,
}

impl Candidate for Member {
    fn code(&self) -> SessionCode {
        self.who.seat.session.code()
    }

    fn name(&self) -> Option<&Name> {
        Some(&self.who.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    Created,
    Joined,
    Left,
    Removed,
    /// Removed because its station stayed silent for `messageTtlMs`.
    Lapsed,
    TopicChanged,
    Ended,
    /// A change of a later release.
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LedgerEvent {
    pub ts: Timestamp,
    pub event: Change,
    pub session_code: SessionCode,
    pub name: Name,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    pub version: u32,
    pub name: Name,
    pub topic: Topic,
    pub status: CollabState,
    pub manager_term: u32,
    pub manager: Option<SeatId>,
    pub members: Vec<Member>,
    pub events: Vec<LedgerEvent>,
}

impl Ledger {
    pub fn member(&self, seat: &SeatId) -> Option<&Member> {
        self.members.iter().find(|member| member.who.seat == *seat)
    }

    /// Members in full, without those who are joining or have left.
    pub fn seated(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.state == SeatState::Member)
    }

    pub fn is_manager(&self, seat: &SeatId) -> bool {
        self.manager.as_ref() == Some(seat)
    }
}

/// A `progress` message on the board. Entries travel singly, apart from the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BoardEntry {
    pub seq: u32,
    pub msg_id: MsgId,
    pub ts: Timestamp,
    pub from: Author,
    pub text: Body,
}
