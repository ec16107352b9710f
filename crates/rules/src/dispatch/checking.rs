//! The leader's part in a checked task: it orders each job, and decides what follows from it.

use waystation_protocol::{
    delivery::Urgency,
    dispatch::DispatchMsg,
    error::{Code, Failure},
    ids::{JobId, SeatId},
    landing::{Action, CheckOrder, Job, JobOutcome, Rejection},
    notice::{Event, Notice},
    spending::{Trouble, TroubleKind},
    task_status::TaskStatus,
    text::Cause,
};

use super::{
    Group,
    replication::{Leader, post},
};
use crate::{
    step::Step,
    task::{Attempt, MAX_CHECK_RETURNS, Stage, Task},
};

pub(super) const NEEDS_WORKTREE: &str = "A checked task needs a worker that was spawned with \
    worktree true, from a launcher that has runChecks.";

impl Group {
    pub(super) fn runs_checks(&self, seat: &SeatId) -> bool {
        let site = self.state.workers.get(seat).and_then(|worker| worker.site.as_ref());
        site.is_some_and(|site| site.runs_checks)
    }

    /// Whether `task` gets a branch of its own with this worker. An unchecked task does too once the
    /// worktree has been on such a branch, or its commits could land with the task before it.
    pub(super) fn needs_branch(&self, task: &Task, to: &[SeatId]) -> bool {
        let [worker] = to else { return false };
        task.checked().is_some()
            || self.state.workers.get(worker).is_some_and(|worker| worker.has_left_its_branch)
    }

    /// A task for several workers gets no branch of its own. So it waits while one of their worktrees
    /// may be on the branch of a task that can still land.
    pub(super) fn could_land_with_another(&self, task: &Task, to: &[SeatId]) -> bool {
        to.len() > 1 && self.can_land_from(to).any(|other| other.id != task.id)
    }

    /// The checked tasks that may still land from the worktree of one of these workers.
    fn can_land_from(&self, workers: &[SeatId]) -> impl Iterator<Item = &Task> {
        // Only a group with a branch has checked tasks, so any other is spared the scan.
        let open = self.state.branch.iter().flat_map(|_| self.table.open());
        open.filter(|task| task.checked().is_some()).filter(|task| {
            task.attempt().is_some_and(|attempt| workers.contains(&attempt.worker))
                || task.holders().any(|holder| workers.contains(holder))
        })
    }

    /// A task with no id can neither wait nor have a branch, so its commits would land with the
    /// checked task on whose branch the worktree is.
    pub(super) fn check_nameless_task(&self, to: &[SeatId]) -> Result<(), Failure> {
        let Some(open) = self.can_land_from(to).next() else { return Ok(()) };
        Err(Code::InvalidTaskId
            .because(format!(
                "A task needs a taskId while its worker has the checked task {}.",
                open.id
            ))
            .hint("Give it one. To add to that task, send type reply."))
    }

    /// Passes if a checked task can go to these workers. None at all means any free worker.
    pub(super) fn check_checkers(&self, to: &[SeatId]) -> Result<(), Failure> {
        let problem = match to {
            [] => return Ok(()),
            [only] if self.runs_checks(only) => return Ok(()),
            [_] => NEEDS_WORKTREE,
            _ => "A checked task lands once, so it goes to one worker.",
        };
        Err(Code::InvalidTargets
            .because(problem)
            .hint(r#"Leave the target out, or give check "none" to send it unchecked."#))
    }

    /// The worker in whose worktree a task in review can be checked: its own, or else another on
    /// the station that has its branch.
    pub(super) fn checker_for(&self, task: &Task) -> Result<SeatId, Failure> {
        let author = task.in_review().next();
        let is_fit = |seat: &&SeatId| {
            self.runs_checks(seat)
                && !self.state.workers[*seat].is_offline
                && author.is_some_and(|author| author.station == seat.station)
        };
        author.into_iter().chain(self.state.workers.keys()).find(is_fit).cloned().ok_or_else(|| {
            Code::InvalidTargets
                .because(format!("No worker is left on the station that has task {}.", task.id))
                .hint("Spawn one there with a worktree and accept again, or send the task again.")
        })
    }
}

impl Leader<'_> {
    /// Has the worker's worktree put on a branch for the task, which is sent once that is done.
    pub(super) fn prepare(&mut self, step: &mut Step, mut task: Task, worker: &SeatId) {
        if task.attempt().is_some_and(|earlier| earlier.worker != *worker) {
            task.start_afresh();
        }
        if let Some(worker) = self.state.workers.get_mut(worker) {
            worker.has_left_its_branch = true;
        }
        self.order_branch(step, task, Stage::Preparing);
    }

    fn order_branch(&mut self, step: &mut Step, mut task: Task, stage: fn(JobId) -> Stage) {
        let Some(job) = self.next_job(step) else { return };
        task.enter(stage(job));
        let continues = task.attempt().map(|earlier| earlier.id);
        self.order(step, task, job, Action::Prepare { continues });
    }

    /// Orders the jobs that checked tasks wait for.
    pub(super) fn order_jobs(&mut self, step: &mut Step) {
        if self.state.branch.is_none() {
            return;
        }
        let checking = self.table.held().filter(|task| task.status() == TaskStatus::Checking);
        for id in checking.map(|task| task.id.clone()).collect::<Vec<_>>() {
            let Some(task) = self.table.get(&id) else { continue };
            match task.stage() {
                Stage::Idle => self.check(step, task.clone()),
                Stage::Accepted if self.has_free_worktree(task) => {
                    self.order_branch(step, task.clone(), Stage::Restoring);
                }
                _ => {}
            }
        }
    }

    fn has_free_worktree(&self, task: &Task) -> bool {
        let mut others = task.holders().flat_map(|worker| self.table.held_by(worker));
        others.all(|other| *other.stage() == Stage::Accepted)
    }

    /// Has the task checked on the group's newest commit. It keeps its place if it has one.
    pub(super) fn check(&mut self, step: &mut Step, mut task: Task) {
        let Some(checked) = task.checked() else { return };
        let Some(attempt) = task.attempt().map(|attempt| attempt.id) else { return };
        let order = CheckOrder {
            command: checked.command.clone(),
            paths: task.paths.clone(),
            accepted: checked.accepted,
        };
        let Some(branch) = &mut self.state.branch else { return };
        let job = branch.next_job(step);
        task.enter(Stage::Checking { job, base: branch.head.clone(), place: task.stage().place() });
        self.order(step, task, attempt, Action::Check(order));
    }

    fn next_job(&mut self, step: &mut Step) -> Option<JobId> {
        Some(self.state.branch.as_mut()?.next_job(step))
    }

    /// Stores the task, and sends its worker's station the job that its stage names.
    fn order(&mut self, step: &mut Step, task: Task, attempt: JobId, action: Action) {
        let Some(id) = task.stage().job() else { return };
        let Some(SeatId { station, session }) = task.holders().next().cloned() else { return };
        let Some(branch) = &self.state.branch else { return };
        let job = Job { id, task_id: task.id.clone(), attempt, base: branch.head.clone(), action };
        // A replica drops the job of a task that its worker does not hold, so the task goes first.
        self.touch(step, task);
        post(step, station, DispatchMsg::Job { session, job: Box::new(job) });
    }

    /// The outcome of a job that no task waits for any more is dropped.
    pub(super) fn on_job_done(
        &mut self,
        step: &mut Step,
        worker: &SeatId,
        job: JobId,
        outcome: JobOutcome,
    ) {
        let awaiting = self.table.held_by(worker).find(|task| task.stage().job() == Some(job));
        let Some(mut task) = awaiting.cloned() else { return };
        let command = task.checked().map(|checked| checked.command.clone());
        let attempt = Attempt { id: job, worker: worker.clone() };
        let branch = self.refs().task_branch(&task.id, job);
        match (task.stage().clone(), outcome) {
            (Stage::Preparing(_), JobOutcome::Prepared) => {
                task.prepared(attempt, branch);
                self.send_task(step, task, vec![worker.clone()]);
            }
            (Stage::Restoring(_), JobOutcome::Prepared) => {
                task.prepared(attempt, branch);
                self.check(step, task);
            }
            (Stage::Checking { base, place, .. }, JobOutcome::Passed(verified))
                if verified.exit_code == 0 && Some(&verified.command) == command.as_ref() =>
            {
                let Some(place) = place.or_else(|| self.next_job(step)) else { return };
                task.enter(Stage::Passed { base, verified, place });
                self.touch(step, task);
            }
            (Stage::Checking { .. }, JobOutcome::Doubtful(doubt)) => {
                task.doubt(doubt);
                self.touch(step, task);
            }
            (Stage::Checking { .. }, JobOutcome::Rejected(rejection)) => {
                self.reject(step, task, rejection);
            }
            // The next task would fare no better in that worktree, so the fault is the worker's.
            (_, outcome) => {
                let cause = match outcome {
                    JobOutcome::Rejected(Rejection::Obstacle(cause)) => cause,
                    _ => Cause::fitted("Its station gave an answer that does not fit the job."),
                };
                self.on_trouble(step, worker, Trouble { kind: TroubleKind::WorktreeFailed, cause });
            }
        }
    }

    /// Gives the task back to its worker, or fails it if that has happened too often.
    pub(super) fn reject(&mut self, step: &mut Step, mut task: Task, rejection: Rejection) {
        let task_id = task.id.clone();
        let Some(SeatId { station, session }) = task.holders().next().cloned() else { return };
        let Some(returns) = task.reject(rejection.clone()) else {
            let branch = task.branch.as_ref().map(ToString::to_string).unwrap_or_default();
            let text = format!(
                "Task {task_id} has failed after {MAX_CHECK_RETURNS} returns, and nothing of it has landed. \
                Its commits stay on the branch {branch}, on its worker's station. If you send it again, it starts on a new \
                branch, so say what must change. {rejection}"
            );
            let notice =
                Notice { task_id: Some(task_id), ..Event::DispatchTaskFailed.saying(text) };
            self.tell_master(step, Urgency::Wake, notice);
            return self.touch(step, task);
        };
        self.touch(step, task);
        post(step, station, DispatchMsg::Returned { session, task_id, rejection, returns });
    }
}
