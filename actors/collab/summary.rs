//! What the rest of the core knows of a collab without asking it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::ModeName;
use crate::{
    directory::Ties,
    dispatch::GroupSummary,
    hub::Hub,
    protocol::{
        ids::{CollabId, InviteId, SeatId, SessionCode, SessionId, StationId},
        ledger::{CollabState, FreezeReason, Role, SeatState},
        mail::Author,
        notice::{Event, ReadyCall},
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
    pub member_count: usize,
    /// This station's seats, present and past.
    pub seats: BTreeMap<SessionId, SeatSummary>,
    /// Invitations that sessions here have yet to answer.
    pub received: Vec<(SessionId, Pending)>,
    /// The stations that they came from.
    pub inviters: BTreeSet<StationId>,
    /// Invitations that sessions here have sent.
    pub sent: Vec<Pending>,
    /// What else waits for a session's answer.
    pub todo: Vec<(SessionId, Event, ReadyCall)>,
    /// The stations to keep a link with.
    pub partners: BTreeSet<StationId>,
    /// Other members' stations, which are let in when they call.
    pub fellows: BTreeSet<StationId>,
    /// Set for a managed collab.
    pub governance: Option<Governance>,
    /// Set for a dispatch group.
    pub group: Option<GroupSummary>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Governance {
    /// The manager's station, as far as this one knows.
    pub home: StationId,
    pub term: u32,
    pub freeze: Option<FreezeReason>,
    /// Requests that the manager here has yet to answer.
    pub joins: Vec<Author>,
    pub roster: BTreeMap<SeatId, SeatState>,
    /// Sessions here that have asked for the role, or accepted it.
    pub aspirants: BTreeSet<SessionId>,
    pub is_handing_over: bool,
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
    /// Of a collab with nobody in it.
    pub fn bare(id: CollabId, name: Name, mode: ModeName, state: CollabState) -> Self {
        let (
            member_count,
            seats,
            received,
            inviters,
            sent,
            todo,
            partners,
            fellows,
            governance,
            group,
        ) = Default::default();
        Self {
            id,
            name,
            mode,
            state,
            member_count,
            seats,
            received,
            inviters,
            sent,
            todo,
            partners,
            fellows,
            governance,
            group,
        }
    }

    pub fn seat_state(&self, session: &SessionId) -> Option<SeatState> {
        self.seats.get(session).map(|seat| seat.state)
    }

    pub fn freeze(&self) -> Option<FreezeReason> {
        self.governance.as_ref()?.freeze
    }

    pub fn invitations_of<'a>(
        &'a self,
        session: &'a SessionId,
    ) -> impl Iterator<Item = &'a Pending> {
        self.received.iter().filter(move |(to, _)| to == session).map(|(_, pending)| pending)
    }

    /// Lets other groups know which sessions this one has.
    pub(super) fn list_crew(&self, hub: &Hub) {
        let Some(group) = &self.group else { return };
        let workers =
            group.workers.keys().filter(|seat| seat.station == hub.id).map(|seat| &seat.session);
        let crew: BTreeSet<_> = workers.chain(group.spawns.keys()).cloned().collect();
        let crew = Some(crew).filter(|crew| !crew.is_empty() && !self.state.has_ended());
        if hub.directory.crews.set(&self.id, crew) {
            hub.collabs.tell(super::Msg::WorldChanged);
        }
    }

    pub(crate) fn add_ties(&self, me: StationId, ties: &mut Ties) {
        let partners = || self.partners.iter().copied().filter(|station| *station != me);
        ties.linked.extend(partners());
        ties.welcome.extend(partners());
        if self.state.has_ended() {
            return;
        }
        ties.welcome
            .extend(self.sent.iter().flat_map(|p| p.to_instance_id).chain(self.fellows.clone()));
        ties.inviting.extend(&self.inviters);
        if let Some(governance) = &self.governance {
            ties.inviting.extend(governance.joins.iter().map(|who| who.seat.station));
            ties.is_handing_over |= governance.is_handing_over;
        }
        let seated = self.seats.iter().filter(|(_, seat)| seat.state != SeatState::Left);
        ties.sessions.extend(seated.map(|(session, _)| session.clone()));
        ties.sessions.extend(self.received.iter().map(|(session, _)| session.clone()));
    }
}
