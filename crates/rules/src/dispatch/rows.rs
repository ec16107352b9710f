//! A worker and a task, as rows of a tool's result.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use waystation_protocol::{
    glob::Glob,
    ids::{SeatId, SessionCode, SessionId},
    is_false,
    session::{Interactivity, Presence},
    spending::{TroubleKind, Usd},
    task::{Evidence, List, Point, TaskId, WorkerShare},
    task_status::TaskStatus,
    task_view::CheckView,
    text::{Body, Cause, Name},
};

use super::{Group, state::Worker};
use crate::task::Task;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WorkerRow {
    session_id: SessionId,
    session_code: SessionCode,
    name: Name,
    kind: Interactivity,
    #[serde(skip_serializing_if = "Option::is_none")]
    presence: Option<Condition>,
    /// What its client or git has said, if it is in trouble.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<Cause>,
    #[serde(skip_serializing_if = "is_false")]
    runs_checks: bool,
    #[serde(skip_serializing_if = "Usd::is_zero")]
    cost_usd: Usd,
    /// Set if it is not on the master's station.
    #[serde(skip_serializing_if = "Option::is_none")]
    station: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<Name>,
}

/// A worker in trouble looks idle to its station, but is not shown as that.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
enum Condition {
    Well(Presence),
    InTrouble(TroubleKind),
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TaskRow {
    pub task_id: TaskId,
    pub status: TaskStatus,
    /// If there are several, this is the first that still owes an answer.
    assignee_session_id: Option<SessionId>,
    /// Set if the task was sent to several workers.
    #[serde(skip_serializing_if = "Option::is_none")]
    assignees: Option<Assignees>,
    #[serde(skip_serializing_if = "is_false")]
    stale: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_progress: Option<Body>,
    /// Set only while the task is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    blockers: Option<List<Point>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    acceptance: Option<List<Body>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence_ref: Option<Evidence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    depends_on: Option<List<TaskId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    paths: Option<List<Glob>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<Name>,
    /// It waits in the queue.
    #[serde(skip_serializing_if = "is_false")]
    queued: bool,
    #[serde(flatten)]
    check: Option<CheckView>,
    #[serde(skip_serializing_if = "Usd::is_zero")]
    cost_usd: Usd,
}

/// A task's shares, written as each worker's status under its code. The codes are worked out only
/// then, because the mirror file may need 100,000 of them and is written on another thread.
#[derive(Clone, Debug)]
struct Assignees(Vec<WorkerShare>);

impl Serialize for Assignees {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let by_code: BTreeMap<_, _> =
            self.0.iter().map(|share| (share.seat.session.code(), share.status)).collect();
        by_code.serialize(out)
    }
}

impl TaskRow {
    pub fn bare(task: &Task) -> Self {
        let assignee = task.holders().chain(task.assignees().map(|share| &share.seat)).next();
        Self {
            task_id: task.id.clone(),
            status: task.status(),
            assignee_session_id: assignee.map(|seat| seat.session.clone()),
            assignees: None,
            stale: task.is_stale && task.status().is_held(),
            last_progress: None,
            blockers: None,
            acceptance: None,
            evidence_ref: None,
            depends_on: None,
            paths: None,
            branch: None,
            queued: task.waiting().is_some(),
            check: None,
            cost_usd: task.cost,
        }
    }

    pub fn without_text(task: &Task) -> Self {
        let shares = task.shares();
        Self {
            assignees: if shares.len() > 1 { Some(Assignees(shares.to_vec())) } else { None },
            depends_on: task.depends_on.clone(),
            ..Self::bare(task)
        }
    }

    pub fn whole(task: &Task) -> Self {
        Self {
            last_progress: task.last_progress.clone(),
            blockers: task.open_blockers(),
            acceptance: task.acceptance.clone(),
            evidence_ref: task.evidence.clone(),
            paths: task.paths.clone(),
            branch: task.branch.clone(),
            check: task.check_view(),
            ..Self::without_text(task)
        }
    }
}

impl Group {
    pub(super) fn roster(&self, presence: impl Fn(&SeatId) -> Option<Presence>) -> Vec<WorkerRow> {
        let mut workers: Vec<_> = self.state.workers.values().collect();
        workers.sort_by_key(|worker| (worker.bound_at, &worker.who.name));
        let row = |Worker { who, interactivity, site, cost, trouble, .. }: &Worker| WorkerRow {
            session_id: who.seat.session.clone(),
            session_code: who.seat.session.code(),
            name: who.name.clone(),
            kind: *interactivity,
            presence: match trouble {
                Some(trouble) => Some(Condition::InTrouble(trouble.kind)),
                None => presence(&who.seat).map(Condition::Well),
            },
            problem: trouble.as_ref().map(|trouble| trouble.cause.clone()),
            runs_checks: self.runs_checks(&who.seat),
            cost_usd: *cost,
            station: if who.seat.station == self.leader() {
                None
            } else {
                Some(who.identity_name.clone())
            },
            branch: site.as_ref().and_then(|site| site.branch.clone()),
        };
        workers.into_iter().map(row).collect()
    }
}
