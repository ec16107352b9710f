//! A task as the person sees it.

use serde::{Deserialize, Serialize};

use crate::{
    glob::Glob,
    ids::{MsgId, SeatId},
    is_default,
    landing::{Diff, FilePath, Rejection, Verified},
    spending::Usd,
    task::{CheckCommand, Evidence, List, Point, TaskId},
    task_status::TaskStatus,
    text::{Body, Line, Name},
    time::Timestamp,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskView {
    pub task_id: TaskId,
    pub status: TaskStatus,
    pub text: Option<Body>,
    /// The message that last assigned it.
    pub msg_id: Option<MsgId>,
    pub workers: Vec<SeatId>,
    /// The names of those of `workers` that are still in the group.
    pub worker_names: Vec<Name>,
    /// Set while it is with nobody.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<WaitsFor>,
    pub acceptance: Option<List<Body>>,
    pub progress: Option<Body>,
    /// Those of the last report, while a worker holds it.
    pub blockers: Option<List<Point>>,
    pub evidence: Option<Evidence>,
    pub stale: bool,
    pub updated_at: Timestamp,
    pub depends_on: Option<List<TaskId>>,
    pub paths: Option<List<Glob>>,
    pub branch: Option<Name>,
    /// The names of the files that are sent with it.
    pub files: Vec<Line<255>>,
    /// For a task in review: what it would land.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<Diff>,
    #[serde(flatten)]
    pub check: Option<CheckView>,
    #[serde(default, skip_serializing_if = "Usd::is_zero")]
    pub cost_usd: Usd,
}

/// What a checked task shows beyond any other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckView {
    pub check: CheckCommand,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified: Option<Verified>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outside_paths: Vec<FilePath>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub returns: u8,
    /// Why it last went back to its worker, or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejection: Option<Rejection>,
}

/// Why a task has not started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaitsFor {
    /// These tasks that it depends on are not done. It is for these workers, or for any if none is named.
    Tasks(Vec<TaskId>, Vec<Name>),
    /// These tasks are under way, and may change the same files.
    Overlap(Vec<TaskId>),
    Budget,
    /// It is for these workers, of which one is not free.
    Workers(Vec<Name>),
    AnyWorker,
    /// It is checked, so it needs a free worker with a worktree.
    WorkerWithWorktree,
    /// Its worker has gone, and nobody has sent it again.
    Resend,
}
