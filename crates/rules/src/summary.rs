//! What the rest of the core knows of a collab without asking it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    dispatch::{GroupStatus, SpawnRequest, WorkerSite},
    error::Failure,
    git::Commit,
    ids::{ClaimId, CollabId, InviteId, MsgId, SeatId, SessionCode, SessionId, StationId},
    landing::{Job, Rejection},
    ledger::{CollabState, FreezeReason, SeatState},
    mail::Author,
    mode::ModeName,
    notice::{Event, ReadyCall},
    session::Role,
    spending::{ConversationId, Usd},
    task::TaskId,
    text::Name,
    time::Timestamp,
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
    pub received: Vec<(SessionId, PendingInvite)>,
    /// The stations that they came from.
    pub inviters: BTreeSet<StationId>,
    /// Invitations that sessions here have sent.
    pub sent: Vec<PendingInvite>,
    /// What else waits for a session's answer.
    pub todo: Vec<(SessionId, Event, ReadyCall)>,
    /// The stations to keep a link with.
    pub partners: BTreeSet<StationId>,
    /// Other members' stations, which are let in when they call.
    pub member_stations: BTreeSet<StationId>,
    /// Set for a managed collab.
    pub governance: Option<Governance>,
    /// Set for a dispatch group.
    pub group: Option<GroupSummary>,
    /// Set for a direct conversation.
    pub conversation: Option<ConversationSummary>,
}

/// A direct conversation has no seats, because nobody joins it.
#[derive(Clone, Debug, PartialEq)]
pub struct ConversationSummary {
    pub parties: [Author; 2],
    /// The sessions here whose next end of a turn is awaited, once they have been shown that message.
    pub watched: Vec<(SessionId, MsgId)>,
}

impl ConversationSummary {
    /// The session that `seat` converses with. None if `seat` is no party.
    pub fn other_than(&self, seat: &SeatId) -> Option<&Author> {
        match &self.parties {
            [own, other] | [other, own] if own.seat == *seat => Some(other),
            _ => None,
        }
    }
}

/// Who manages a managed collab, and what is under way to change that.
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeatSummary {
    pub state: SeatState,
    pub role: Role,
    pub muted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingInvite {
    pub invite_id: InviteId,
    pub expires_at: Timestamp,
    /// Of an invitation that was sent: the station that it went to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to_instance_id: Option<StationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to_session_code: Option<SessionCode>,
}

impl Summary {
    /// The summary of a collab with nobody in it.
    pub fn bare(id: CollabId, name: Name, mode: ModeName, state: CollabState) -> Self {
        Self {
            id,
            name,
            mode,
            state,
            member_count: 0,
            seats: BTreeMap::new(),
            received: Vec::new(),
            inviters: BTreeSet::new(),
            sent: Vec::new(),
            todo: Vec::new(),
            partners: BTreeSet::new(),
            member_stations: BTreeSet::new(),
            governance: None,
            group: None,
            conversation: None,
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
    ) -> impl Iterator<Item = &'a PendingInvite> {
        self.received.iter().filter(move |(to, _)| to == session).map(|(_, pending)| pending)
    }

    /// The sessions of station `me` that this group has, or is spawning. None unless it is a group.
    pub fn local_workers(&self, me: StationId) -> Option<BTreeSet<SessionId>> {
        let group = self.group.as_ref()?;
        if self.state.has_ended() {
            return Some(BTreeSet::new());
        }
        let workers =
            group.workers.keys().filter(|seat| seat.station == me).map(|seat| &seat.session);
        Some(workers.chain(group.spawns.keys()).cloned().collect())
    }

    pub fn add_interests(&self, me: StationId, interests: &mut PeerInterests) {
        let partners = || self.partners.iter().copied().filter(|station| *station != me);
        interests.linked.extend(partners());
        interests.welcome.extend(partners());
        if self.state.has_ended() {
            return;
        }

        interests.welcome.extend(self.sent.iter().filter_map(|invite| invite.to_instance_id));
        interests.welcome.extend(&self.member_stations);
        interests.inviting.extend(&self.inviters);
        if let Some(governance) = &self.governance {
            interests.inviting.extend(governance.joins.iter().map(|who| who.seat.station));
            interests.is_handing_over |= governance.is_handing_over;
        }

        let seated = self.seats.iter().filter(|(_, seat)| seat.state != SeatState::Left);
        interests.sessions.extend(seated.map(|(session, _)| session.clone()));
        interests.sessions.extend(self.received.iter().map(|(session, _)| session.clone()));
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupSummary {
    pub status: GroupStatus,
    pub slave_count: usize,
    pub task_count: usize,
    pub master: SeatId,
    /// The claims that wait for an answer.
    pub claims: BTreeMap<SessionId, ClaimId>,
    /// Its master's station, unless that is this one.
    pub led_from: Option<StationId>,
    pub workers: BTreeMap<SeatId, Option<WorkerSite>>,
    /// For each session that the master asked for and did not get, the reason.
    pub claim_failures: BTreeMap<SeatId, Failure>,
    /// The processes that this station is to keep running.
    pub spawns: BTreeMap<SessionId, Spawn>,
    /// On the leader: the root of its master's project.
    pub project: Option<String>,
    /// Some commits of the master's repository. Empty if the group has no branch.
    pub history: Vec<Commit>,
    /// Set on the leader, if the group has a branch.
    pub branch: Option<BranchSummary>,
}

impl GroupSummary {
    /// Whether a session that the master has asked for is a worker, or never will be.
    pub fn has_verdict_on(&self, seat: &SeatId) -> bool {
        self.workers.contains_key(seat)
            || self.claim_failures.contains_key(seat)
            || self.status == GroupStatus::Ended
    }
}

/// A worker that this station is to start, or has started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spawn {
    #[serde(rename = "errand")]
    pub spawn_request: SpawnRequest,
    /// The master's project, if the master is here.
    pub folder: Option<PathBuf>,
    pub ordered: Timestamp,
    /// Set once its process has run.
    pub site: Option<WorkerSite>,
    /// What is to be done in its worktree.
    pub job: Option<Job>,
    /// The task that has come back to it, until the next job in its worktree.
    pub returned: Option<Return>,
    /// Each time that this rises, its process is ended and started again.
    #[serde(default)]
    pub interrupts: u32,
    /// While this is set, its seat outlasts its session's grace.
    pub absence: Option<Absence>,
    #[serde(default)]
    pub conversation: Conversation,
}

/// A checked task that has gone back to its worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Return {
    pub task_id: TaskId,
    /// The message that the task had been sent in. If it is sent again, the return no longer holds.
    pub msg_id: Option<MsgId>,
    pub rejection: Rejection,
    /// How often that has happened.
    pub returns: u8,
}

/// Why a spawned worker has no process that is connected.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Absence {
    Restarting,
    /// It has exited, and keeps its seat only until its result has been checked.
    Exited,
}

/// What a worker's client has said of its conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: Option<ConversationId>,
    /// What it had cost at the end of the last turn.
    pub total: Usd,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BranchSummary {
    pub repository: PathBuf,
    pub start: Commit,
    pub head: Commit,
    pub landing: Option<Landing>,
}

/// A move of the group's branch that the leader's station is to make. It is stored before it is
/// begun, so one that a crash cuts off is made again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Landing {
    pub task_id: TaskId,
    pub from: Commit,
    pub to: Commit,
    pub worker: SeatId,
    /// The worker's folder, on its own station.
    pub folder: PathBuf,
    pub phase: LandingPhase,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LandingPhase {
    /// The commits are on another station. This may take long, and can be given up.
    Fetching,
    /// The ref is being moved. This is never given up, because it may have happened.
    Moving,
}

/// What the collabs need of stations and sessions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PeerInterests {
    /// Stations to keep a link with.
    pub linked: BTreeSet<StationId>,
    /// Stations that a session here has invited, accepted or sits with.
    pub welcome: BTreeSet<StationId>,
    /// Stations whose invitation or request to join is unanswered.
    pub inviting: BTreeSet<StationId>,
    /// Local sessions with a seat or an invitation.
    pub sessions: BTreeSet<SessionId>,
    /// A collab that is governed here has lost its manager, and awaits the next.
    pub is_handing_over: bool,
}

impl PeerInterests {
    pub fn involve(&self, station: StationId) -> bool {
        self.welcome.contains(&station) || self.inviting.contains(&station)
    }
}
