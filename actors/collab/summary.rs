//! What the rest of the core knows of a collab without asking it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::ModeName;
use crate::{
    directory::Ties,
    dispatch::GroupSummary,
    protocol::{
        ids::{CollabId, InviteId, SessionCode, SessionId, StationId},
        ledger::{CollabState, Role, SeatState},
        text::Name,
        time::Timestamp,
    },
};

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub id: CollabId,
    pub name: Name,
    pub mode: ModeName,
    pub state: CollabState,
    /// The station that governs it.
    pub home: StationId,
    pub member_count: usize,
    /// This station's seats, present and past.
    pub seats: BTreeMap<SessionId, SeatSummary>,
    /// Invitations that sessions here have yet to answer.
    pub received: Vec<(SessionId, Pending)>,
    /// Invitations that the manager here has sent.
    pub sent: Vec<Pending>,
    /// The stations that this one exchanges mail with.
    pub partners: BTreeSet<StationId>,
    /// Set for a dispatch group.
    pub group: Option<GroupSummary>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SeatSummary {
    pub state: SeatState,
    pub role: Role,
    pub muted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    pub invite_id: InviteId,
    pub expires_at: Timestamp,
    /// Of an invitation that was sent: the station that it went to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to_instance_id: Option<StationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to_session_code: Option<SessionCode>,
}

impl Summary {
    pub fn invitations_of<'a>(
        &'a self,
        session: &'a SessionId,
    ) -> impl Iterator<Item = &'a Pending> {
        self.received.iter().filter(move |(to, _)| to == session).map(|(_, pending)| pending)
    }

    pub(super) fn add_ties(&self, me: StationId, ties: &mut Ties) {
        if self.state.has_ended() {
            return;
        }
        let partners = || self.partners.iter().copied().filter(|station| *station != me);
        ties.linked.extend(partners());
        ties.welcome.extend(partners().chain(self.sent.iter().flat_map(|p| p.to_instance_id)));
        ties.inviting.extend(self.received.first().map(|_| self.home));
        let seated = self.seats.iter().filter(|(_, seat)| seat.state != SeatState::Left);
        ties.sessions.extend(seated.map(|(session, _)| session.clone()));
        ties.sessions.extend(self.received.iter().map(|(session, _)| session.clone()));
    }
}
