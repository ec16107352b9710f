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
    /// Its result reports failing tests or blockers, and the master has yet to decide.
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
    /// The master has accepted a result that was in review.
    Accept,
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
        use TaskStatus::{Active, Assigned, Blocked, Cancelled, Done, Failed, Review, Unassigned};
        let result = |has_doubts| if has_doubts { Review } else { Done };
        match self {
            Assigned | Active => match step {
                Move::Progress => Active,
                Move::Result { has_doubts } => result(has_doubts),
                Move::Error => Failed,
                Move::Accept => Done,
                Move::WorkerLost => Unassigned,
            },
            Review => match step {
                // A better result does not end a review. The master must accept it.
                Move::Progress | Move::Result { .. } => Review,
                Move::Error => Failed,
                Move::Accept => Done,
                Move::WorkerLost => Unassigned,
            },
            Blocked | Unassigned | Done | Failed | Cancelled => match step {
                // Progress after an answer takes nothing back.
                Move::Progress => self,
                Move::Result { has_doubts } => result(has_doubts),
                Move::Error => Failed,
                Move::Accept => Done,
                Move::WorkerLost => Unassigned,
            },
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
            Self::Unassigned => 2,
            Self::Failed => 3,
            Self::Review => 4,
            Self::Done => 5,
            // No share has these.
            Self::Blocked | Self::Cancelled => u8::MAX,
        }
    }

    fn phase(self) -> Phase {
        match self {
            Self::Blocked | Self::Unassigned => Phase::Waiting,
            Self::Assigned | Self::Active => Phase::WithWorker,
            Self::Review => Phase::WithMaster,
            Self::Done => Phase::Succeeded,
            Self::Failed | Self::Cancelled => Phase::Abandoned,
        }
    }

    pub fn is_open(self) -> bool {
        match self.phase() {
            Phase::Waiting | Phase::WithWorker | Phase::WithMaster => true,
            Phase::Succeeded | Phase::Abandoned => false,
        }
    }

    /// A worker owes an answer.
    pub fn is_held(self) -> bool {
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
            Phase::WithMaster | Phase::Succeeded | Phase::Abandoned => true,
        }
    }

    /// Whether the master's message about such a task is a new assignment only if its type says so.
    pub fn is_settled(self) -> bool {
        match self {
            Self::Review | Self::Done | Self::Cancelled => true,
            Self::Blocked | Self::Unassigned | Self::Assigned | Self::Active | Self::Failed => {
                false
            }
        }
    }
}
