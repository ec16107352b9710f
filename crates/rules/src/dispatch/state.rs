//! What is stored of a group as one piece. It changes with the roster, not with each task.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    dispatch::{ClaimFailure, Grant, GroupInfo, GroupStatus, LeaveReason, WorkerSite},
    git::Commit,
    ids::{ClaimId, CollabId, MsgId, SeatId, SessionId, StationId},
    mail::Author,
    session::Interactivity,
    spending::{Trouble, Usd},
    task::{CheckCommand, TaskId},
    text::{Body, Name, Topic},
    time::Timestamp,
};

use super::branch::Branch;
use crate::{summary::Spawn, world::World};

/// How many past seats are remembered. It is more than a station can have sessions, so there is
/// always one whose session has closed and can be forgotten.
const MAX_PAST: usize = 512;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub(super) id: CollabId,
    pub(super) name: Name,
    pub(super) topic: Option<Topic>,
    pub(super) status: GroupStatus,
    pub(super) master: Author,
    pub(super) master_seen_at: Timestamp,
    /// On the master's station: the root of the project that its master works in.
    pub(super) project: Option<String>,
    pub(super) auto_claim: bool,
    #[serde(with = "as_list")]
    pub(super) workers: BTreeMap<SeatId, Worker>,
    pub(super) muted: BTreeSet<SeatId>,
    /// The last claim on each session, kept until that session closes.
    pub(super) claims: BTreeMap<SessionId, Claim>,
    /// The seats that have left, with the reason, oldest first.
    pub(super) past: Vec<(SeatId, LeaveReason)>,
    /// What the master was last told is wrong with the rules file.
    pub(super) rules_problem: Option<String>,
    #[serde(default)]
    pub(super) spawns: BTreeMap<SessionId, Spawn>,
    /// On the leader: the other stations that have the group. Each is told when its `GroupInfo`
    /// changes.
    #[serde(default)]
    #[serde(rename = "branches")]
    pub(super) replicas: BTreeSet<StationId>,
    /// On the leader: the sessions that the master has asked for, oldest first.
    #[serde(default)]
    #[serde(rename = "sought")]
    pub(super) pending: Vec<PendingWorker>,
    /// On a replica: the workers' rules, as the leader last sent them.
    pub(super) rules: Option<Body>,
    /// The check of each task that names none.
    pub(super) check: Option<CheckCommand>,
    pub(super) branch: Option<Branch>,
    /// Some commits of the master's repository. Empty if the group has no branch.
    #[serde(default)]
    pub(super) history: Vec<Commit>,
    pub(super) budget: Option<Usd>,
    /// What all its workers have cost, those that have left included.
    #[serde(default)]
    pub(super) spent: Usd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Worker {
    pub who: Author,
    #[serde(rename = "attendance")]
    pub interactivity: Interactivity,
    pub bound_at: Timestamp,
    /// The master has been told that it is blocked, and it has done nothing since.
    pub is_blocked: bool,
    /// Its station has gone silent, and it has lost its tasks for that.
    #[serde(default)]
    pub is_offline: bool,
    /// Set if it was spawned.
    pub site: Option<WorkerSite>,
    #[serde(default)]
    pub cost: Usd,
    /// The tasks that it has answered since its client last reported a turn.
    #[serde(default)]
    pub unbilled: Vec<TaskId>,
    pub trouble: Option<Trouble>,
    /// Its worktree has been put on a task's own branch.
    #[serde(default)]
    pub has_left_its_branch: bool,
    /// Only the leader keeps them. Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub questions: Vec<OpenQuestion>,
}

/// A worker's question that the master has not answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OpenQuestion {
    pub msg_id: MsgId,
    pub task_id: Option<TaskId>,
    /// It has waited for `blocked_ms`, so the person is asked.
    pub is_overdue: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Claim {
    pub id: ClaimId,
    pub expires: Timestamp,
    pub state: ClaimState,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum ClaimState {
    Open,
    Approved,
    Declined,
    Expired,
}

/// A session that the master has claimed on another station, or is having spawned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PendingWorker {
    pub who: Author,
    pub since: Timestamp,
    /// The grant that the master needs for it, which tells a claim from a spawn.
    pub by: Grant,
    #[serde(rename = "setback")]
    pub claim_failure: Option<ClaimFailure>,
}

impl State {
    pub(super) fn new(id: CollabId, name: Name, master: Author) -> Self {
        Self {
            id,
            name,
            topic: None,
            status: GroupStatus::New,
            master,
            master_seen_at: Timestamp::default(),
            project: None,
            auto_claim: false,
            workers: BTreeMap::new(),
            muted: BTreeSet::new(),
            claims: BTreeMap::new(),
            past: Vec::new(),
            rules_problem: None,
            spawns: BTreeMap::new(),
            replicas: BTreeSet::new(),
            pending: Vec::new(),
            rules: None,
            check: None,
            branch: None,
            history: Vec::new(),
            budget: None,
            spent: Usd::default(),
        }
    }

    /// The master, for as long as another can succeed it.
    pub fn role_holder(&self, me: StationId) -> Option<&SessionId> {
        let is_here = self.master.seat.station == me;
        if is_here && self.status != GroupStatus::Ended {
            Some(&self.master.seat.session)
        } else {
            None
        }
    }

    pub(super) fn group_info(&self) -> GroupInfo {
        GroupInfo {
            name: self.name.clone(),
            topic: self.topic.clone(),
            status: self.status,
            master: self.master.seat.session.clone(),
            names: self.master.names(),
            auto_claim: self.auto_claim,
            history: self.history.clone(),
        }
    }

    pub(super) fn leave_reason(&self, seat: &SeatId) -> Option<LeaveReason> {
        self.past.iter().find(|(past, _)| past == seat).map(|(_, leave_reason)| *leave_reason)
    }

    pub(super) fn forget_leave_reason(&mut self, seat: &SeatId) {
        self.past.retain(|(past, _)| past != seat);
    }

    pub(super) fn note_leave_reason(
        &mut self,
        world: &World,
        seat: SeatId,
        leave_reason: LeaveReason,
    ) {
        let is_closed =
            |(past, _): &(SeatId, LeaveReason)| !world.sessions.contains_key(&past.session);
        if self.past.len() >= MAX_PAST
            && let Some(oldest) = self.past.iter().position(is_closed)
        {
            self.past.remove(oldest);
        }
        self.muted.remove(&seat);
        self.past.push((seat, leave_reason));
    }
}

/// Stores the workers as a list, because a JSON key must be a string. Each worker holds its own
/// key.
mod as_list {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{BTreeMap, SeatId, Worker};

    type Workers = BTreeMap<SeatId, Worker>;

    pub fn serialize<S: Serializer>(workers: &Workers, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(workers.values())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Workers, D::Error> {
        let workers = Vec::<Worker>::deserialize(input)?;
        Ok(workers.into_iter().map(|worker| (worker.who.seat.clone(), worker)).collect())
    }
}
