//! What is stored of a group as one piece. It changes with the roster, not with each task.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    dispatch::{ClaimFailure, Grant, GroupInfo, GroupStatus, LeaveReason, WorkerSite},
    ids::{ClaimId, CollabId, SeatId, SessionId, StationId},
    mail::Author,
    session::Interactivity,
    text::{Body, Name, Topic},
    time::Timestamp,
};

use crate::{summary::Spawn, world::World};

/// More than a station can have sessions, so that there is always one to forget that has closed.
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
    /// The last claim of each session that is still open.
    pub(super) claims: BTreeMap<SessionId, Claim>,
    /// Oldest first.
    pub(super) past: Vec<(SeatId, LeaveReason)>,
    /// What the master was last told is wrong with the rules file.
    pub(super) rules_problem: Option<String>,
    #[serde(default)]
    pub(super) spawns: BTreeMap<SessionId, Spawn>,
    /// On the master's station: the others that have the group. Each is told when its charter changes.
    #[serde(default)]
    #[serde(rename = "branches")]
    pub(super) replicas: BTreeSet<StationId>,
    /// On the master's station. Oldest first.
    #[serde(default)]
    #[serde(rename = "sought")]
    pub(super) pending: Vec<PendingWorker>,
    /// On another station: the master's, as they last came.
    pub(super) rules: Option<Body>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Worker {
    pub who: Author,
    #[serde(rename = "attendance")]
    pub interactivity: Interactivity,
    pub bound_at: Timestamp,
    /// The master has been told that it is blocked, and it has not stirred since.
    pub is_blocked: bool,
    /// Its station has gone silent, and it has lost its tasks for that.
    #[serde(default)]
    pub is_offline: bool,
    /// Set if it was spawned.
    pub site: Option<WorkerSite>,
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
    /// The grant that it takes.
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
        }
    }

    /// The master, for as long as another can succeed it.
    pub fn role_holder(&self, me: StationId) -> Option<&SessionId> {
        (self.status != GroupStatus::Ended && self.master.seat.station == me)
            .then_some(&self.master.seat.session)
    }

    pub(super) fn group_info(&self) -> GroupInfo {
        let name = self.name.clone();
        let topic = self.topic.clone();
        let status = self.status;
        let auto_claim = self.auto_claim;
        GroupInfo {
            name,
            topic,
            status,
            master: self.master.seat.session.clone(),
            names: self.master.names(),
            auto_claim,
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
        if self.past.len() >= MAX_PAST {
            self.past
                .extract_if(.., |(past, _)| !world.sessions.contains_key(&past.session))
                .next();
        }
        self.muted.remove(&seat);
        self.past.push((seat, leave_reason));
    }
}

/// JSON has no keys but strings, and each worker holds its own.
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
