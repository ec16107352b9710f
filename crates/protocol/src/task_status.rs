//! The states of a task, and the moves between them. A new state is added here.

use serde::{Deserialize, Serialize};

/// The viewer shows its columns in this order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TaskStatus {
    /// It waits for the tasks that it depends on, and has not been sent.
    Blocked,
    /// It waits for a free worker, or its worker left without answering.
    Unassigned,
    Assigned,
    Active,
    /// Its worker has sent the result of a checked task, which has yet to pass and land.
    Checking,
    /// Its result or its change is in doubt, and the master has yet to decide.
    Review,
    Done,
    Failed,
    Cancelled,
}

/// What can happen to one worker's share of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// The worker has sent `progress`.
    Progress,
    /// The worker has sent a `result`. It has doubts if it reports failing tests or blockers.
    Result { has_doubts: bool },
    /// The worker has sent an `error`.
    Error,
    /// The master has accepted a result that was in review, or a checked task has landed.
    Accept,
    /// The result of a checked task is to be checked.
    Submit,
    /// A checked task goes back to its worker.
    Return,
    /// The worker has left, or its station has gone silent.
    WorkerLost,
}

/// Whom a task waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// It waits for a worker to be sent to.
    Waiting,
    /// A worker owes an answer.
    WithWorker,
    /// The stations owe a check and a landing, for which they need the worker's worktree.
    WithStations,
    /// The master owes a decision.
    WithMaster,
    Succeeded,
    Abandoned,
}

// No `match` on a status here has a wildcard, so a new status must be placed in each of them.
impl TaskStatus {
    /// The status of a task that waits in the queue.
    pub fn queued(are_dependencies_done: bool) -> Self {
        if are_dependencies_done { Self::Unassigned } else { Self::Blocked }
    }

    /// The status of a worker's share after `step`.
    pub fn after(self, step: Move) -> Self {
        match step {
            Move::Progress => match self.phase() {
                Phase::WithWorker => Self::Active,
                // Progress after an answer takes nothing back.
                Phase::Waiting
                | Phase::WithStations
                | Phase::WithMaster
                | Phase::Succeeded
                | Phase::Abandoned => self,
            },
            // A better result does not end a review. The master must accept it.
            Move::Result { has_doubts } if has_doubts || self.awaits_master() => Self::Review,
            Move::Result { .. } | Move::Accept => Self::Done,
            Move::Submit => Self::Checking,
            Move::Return => Self::Active,
            Move::Error => Self::Failed,
            Move::WorkerLost => Self::Unassigned,
        }
    }

    /// The status of a task that was sent to workers whose shares have these statuses.
    /// It is done only when every one of them is.
    pub fn of_shares(shares: impl Iterator<Item = Self> + Clone) -> Self {
        let overall = shares.clone().min_by_key(|share| share.precedence()).unwrap_or(Self::Done);
        let is_partly_answered = shares.into_iter().any(Self::is_answered);
        if overall == Self::Assigned && is_partly_answered { Self::Active } else { overall }
    }

    /// Among a task's shares, the one with the lowest number gives the task its status.
    fn precedence(self) -> u8 {
        match self {
            Self::Active => 0,
            Self::Assigned => 1,
            Self::Checking => 2,
            Self::Unassigned => 3,
            Self::Failed => 4,
            Self::Review => 5,
            Self::Done => 6,
            // No share has these.
            Self::Blocked | Self::Cancelled => u8::MAX,
        }
    }

    fn phase(self) -> Phase {
        match self {
            Self::Blocked | Self::Unassigned => Phase::Waiting,
            Self::Assigned | Self::Active => Phase::WithWorker,
            Self::Checking => Phase::WithStations,
            Self::Review => Phase::WithMaster,
            Self::Done => Phase::Succeeded,
            Self::Failed | Self::Cancelled => Phase::Abandoned,
        }
    }

    pub fn is_open(self) -> bool {
        match self.phase() {
            Phase::Waiting | Phase::WithWorker | Phase::WithStations | Phase::WithMaster => true,
            Phase::Succeeded | Phase::Abandoned => false,
        }
    }

    /// Its worker is not free for another task.
    pub fn is_held(self) -> bool {
        matches!(self.phase(), Phase::WithWorker | Phase::WithStations)
    }

    /// A worker owes an answer.
    pub fn awaits_worker(self) -> bool {
        self.phase() == Phase::WithWorker
    }

    /// The master owes a decision, and may accept the result.
    pub fn awaits_master(self) -> bool {
        self.phase() == Phase::WithMaster
    }

    /// Tasks that depend on it may start.
    pub fn has_succeeded(self) -> bool {
        self.phase() == Phase::Succeeded
    }

    /// It will not be done unless the master sends it again, so tasks that depend on it stay blocked.
    pub fn is_abandoned(self) -> bool {
        self.phase() == Phase::Abandoned
    }

    fn is_answered(self) -> bool {
        match self.phase() {
            Phase::Waiting | Phase::WithWorker => false,
            Phase::WithStations | Phase::WithMaster | Phase::Succeeded | Phase::Abandoned => true,
        }
    }

    /// Whether the master's message about such a task is a new assignment only if its type says so.
    pub fn is_settled(self) -> bool {
        match self {
            Self::Checking | Self::Review | Self::Done | Self::Cancelled => true,
            Self::Blocked | Self::Unassigned | Self::Assigned | Self::Active | Self::Failed => {
                false
            }
        }
    }
}
