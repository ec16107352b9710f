//! What a checked task has beyond any other, and its moves from its worktree to its landing.

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    git::{Commit, TASK_BRANCHES},
    ids::{JobId, Nonce, SeatId},
    landing::{Doubt, Rejection, Verified},
    task::CheckCommand,
    task_status::{Move, TaskStatus},
    task_view::CheckView,
    text::Name,
};

use super::Task;

/// How often a checked task goes back to its worker. The next rejection fails it.
pub(crate) const MAX_CHECK_RETURNS: u8 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Checked {
    pub command: CheckCommand,
    pub returns: u8,
    /// Why it last went back, or failed.
    pub rejection: Option<Rejection>,
    /// Why it is in review, unless its worker's own report is why.
    pub doubt: Option<Doubt>,
    /// The fingerprint of the doubt that the master has accepted.
    pub accepted: Option<Nonce>,
    /// Set once it has landed.
    pub verified: Option<Verified>,
}

/// A task's own branch, and the worker whose worktree was put on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    /// The job that made the branch.
    pub id: JobId,
    pub worker: SeatId,
}

/// What the stations are doing for a task. Only the leader keeps this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Stage {
    /// Nothing: its status says whom it waits for.
    #[default]
    Idle,
    /// Its worktree is being put on its branch. Its worker is sent the task only after that.
    Preparing(JobId),
    /// The master has accepted it, and it waits until its worker's worktree is free.
    Accepted,
    /// That worktree is being put back on its branch.
    Restoring(JobId),
    /// `place` is set if it has passed before, on a commit that is no longer the newest.
    Checking { job: JobId, base: Commit, place: Option<JobId> },
    /// It waits for its turn to land. The lowest `place` goes first.
    Passed { base: Commit, verified: Verified, place: JobId },
}

impl Stage {
    /// The job whose outcome it waits for.
    pub fn job(&self) -> Option<JobId> {
        match self {
            Self::Preparing(job) | Self::Restoring(job) | Self::Checking { job, .. } => Some(*job),
            Self::Idle | Self::Accepted | Self::Passed { .. } => None,
        }
    }

    /// Its place among the tasks that have passed.
    pub fn place(&self) -> Option<JobId> {
        match self {
            Self::Checking { place, .. } => *place,
            Self::Passed { place, .. } => Some(*place),
            Self::Idle | Self::Preparing(_) | Self::Accepted | Self::Restoring(_) => None,
        }
    }
}

impl Checked {
    pub fn new(command: CheckCommand) -> Self {
        Self { command, returns: 0, rejection: None, doubt: None, accepted: None, verified: None }
    }
}

impl Task {
    pub(crate) fn checked(&self) -> Option<&Checked> {
        self.checked.as_ref()
    }

    pub(crate) fn stage(&self) -> &Stage {
        &self.stage
    }

    pub(crate) fn attempt(&self) -> Option<&Attempt> {
        self.attempt.as_ref()
    }

    /// Its branch, if that was made for it and is not just its worker's.
    pub(crate) fn own_branch(&self) -> Option<&Name> {
        self.branch.as_ref().filter(|branch| branch.as_str().starts_with(TASK_BRANCHES))
    }

    /// Whether `worker` has been sent the task, and owes an answer.
    pub(crate) fn is_worked_on_by(&self, worker: &SeatId) -> bool {
        !self.is_cancelled
            && self.share_of(worker).is_some_and(TaskStatus::awaits_worker)
            && *self.stage() == Stage::Idle
    }

    pub(crate) fn require_check(&mut self, command: CheckCommand) {
        self.checked = Some(Checked::new(command));
    }

    /// Lets a task that is sent again go on from the branch that it had, if it was still open.
    pub(crate) fn follow(&mut self, before: &Self) {
        self.cost = before.cost;
        self.has_own_check = before.has_own_check;
        // A branch that was made before other dependencies were named would lack them.
        if before.status().is_open()
            && before.depends_on == self.depends_on
            && before.attempt.is_some()
        {
            self.attempt.clone_from(&before.attempt);
            self.branch.clone_from(&before.branch);
        }
    }

    /// Its next branch will have nothing of the last, so what was accepted of that no longer counts.
    pub(crate) fn start_afresh(&mut self) {
        self.attempt = None;
        if let Some(checked) = &mut self.checked {
            checked.accepted = None;
        }
    }

    /// A worktree has been put on its new branch.
    pub(crate) fn prepared(&mut self, attempt: Attempt, branch: Name) {
        self.attempt = Some(attempt);
        self.branch = Some(branch);
        self.stage = Stage::Idle;
    }

    /// A move that leaves its status as it is.
    pub(crate) fn enter(&mut self, stage: Stage) {
        self.stage = stage;
    }

    /// The master has accepted it. `worker` is the one in whose worktree its check will run.
    pub(crate) fn accept_for_check(&mut self, worker: &SeatId) {
        self.share_out(std::slice::from_ref(worker));
        self.move_checked(Move::Submit, Stage::Accepted);
        let Some(checked) = &mut self.checked else { return };
        if let Some(doubt) = checked.doubt.take() {
            checked.accepted = Some(doubt.fingerprint);
        }
        // The worker's own doubts are accepted too, so they put no later result in review.
        self.blockers = None;
        self.evidence = None;
    }

    pub(crate) fn doubt(&mut self, doubt: Doubt) {
        self.move_checked(Move::Result { has_doubts: true }, Stage::Idle);
        if let Some(checked) = &mut self.checked {
            checked.doubt = Some(doubt);
        }
    }

    /// Gives it back to its worker, and returns how often that has happened. None if it has failed.
    pub(crate) fn reject(&mut self, rejection: Rejection) -> Option<u8> {
        let checked = self.checked.as_mut()?;
        checked.rejection = Some(rejection);
        if checked.returns == MAX_CHECK_RETURNS {
            self.move_checked(Move::Error, Stage::Idle);
            return None;
        }
        checked.returns += 1;
        let returns = checked.returns;
        self.move_checked(Move::Return, Stage::Idle);
        Some(returns)
    }

    /// The only move that makes a checked task done.
    pub(crate) fn land(&mut self, verified: Verified) {
        self.move_checked(Move::Accept, Stage::Idle);
        if let Some(checked) = &mut self.checked {
            checked.rejection = None;
            checked.verified = Some(verified);
        }
    }

    /// A checked task has one share.
    fn move_checked(&mut self, step: Move, stage: Stage) {
        for share in &mut self.shares {
            share.status = share.status.after(step);
        }
        self.enter(stage);
    }
}

impl Task {
    pub(crate) fn check_view(&self) -> Option<CheckView> {
        let checked = self.checked()?;
        Some(CheckView {
            check: checked.command.clone(),
            verified: checked.verified.clone(),
            outside_paths: checked.doubt.iter().flat_map(|it| it.outside.files.clone()).collect(),
            returns: checked.returns,
            rejection: checked.rejection.clone(),
        })
    }
}
