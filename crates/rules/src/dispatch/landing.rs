//! Moves the group's branch to the tasks that have passed, one at a time.
//!
//! Checks run side by side, and each task that passes takes a place in a line. If the branch has
//! moved by its turn, it is checked again while the others wait. So no task starves.

use std::time::Duration;

use waystation_protocol::{
    delivery::Urgency,
    git::{Commit, Diffstat},
    landing::Rejection,
    notice::{Event, Notice},
    task::TaskId,
    text::Cause,
    to_json,
};

use super::{Group, replication::Leader};
use crate::{
    step::Step,
    summary::{Landing, LandingPhase},
    task::{Stage, Task},
};

/// How long the line waits after the ref could not be moved.
pub(super) const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// What has come of one phase of a landing.
#[derive(Clone, Debug)]
pub enum LandingOutcome {
    /// The commits have come from the worker's station.
    Fetched,
    /// The branch has the commit. The diffstat is None if the branch has no change at all.
    Landed(Option<Diffstat>),
    /// Somebody has added commits to the branch, which is now at this one.
    Moved(Commit),
    /// The ref cannot be moved for now.
    Held(Cause),
    /// The commits are unsound, or do not follow from the branch.
    Refused(Cause),
}

impl Group {
    /// Whether the ref may be moving to this task's commit. Such a task must not be cancelled, sent
    /// again or taken from its worker, or it could land unnoticed, or twice.
    pub(super) fn is_landing(&self, id: &TaskId) -> bool {
        let landing = self.state.branch.as_ref().and_then(|branch| branch.landing.as_ref());
        landing.is_some_and(|it| it.phase == LandingPhase::Moving && it.task_id == *id)
    }
}

impl Leader<'_> {
    /// Begins the next landing, or the check that must come before it.
    pub(super) fn run_line(&mut self, step: &mut Step) {
        let Some(branch) = &self.state.branch else { return };
        if branch.landing.as_ref().is_some_and(|it| it.phase == LandingPhase::Moving) {
            return;
        }

        // A task on a station that cannot be reached keeps its place, but holds nobody up.
        let is_in_line = |task: &&Task| {
            task.stage().place().is_some()
                && task.holders().all(|worker| !step.world.is_unreachable(worker.station))
        };
        let first = self.table.held().filter(is_in_line).min_by_key(|task| task.stage().place());
        let is_empty = first.is_none();
        let first = first.filter(|_| !self.watches.landing.is_running(&())).cloned();
        let landing = first.as_ref().and_then(|task| self.landing_of(step, task));
        if let Some(task) = first
            && landing.is_none()
            && matches!(task.stage(), Stage::Passed { .. })
        {
            self.check(step, task);
        }

        let Some(branch) = &mut self.state.branch else { return };
        // The next task to be held must be reported again.
        let was_held = branch.obstacle.take_if(|_| is_empty).is_some();
        if branch.landing != landing || was_held {
            branch.landing = landing;
            step.save();
        }
    }

    /// None unless the task has passed on the group's newest commit.
    fn landing_of(&self, step: &Step, task: &Task) -> Option<Landing> {
        let Stage::Passed { base, verified, .. } = task.stage() else { return None };
        if *base != self.state.branch.as_ref()?.head {
            return None;
        }
        let worker = task.holders().next()?.clone();
        let is_here = worker.station == step.world.me;
        Some(Landing {
            task_id: task.id.clone(),
            from: base.clone(),
            to: verified.commit.clone(),
            folder: self.state.workers.get(&worker)?.site.as_ref()?.cwd.as_str().into(),
            worker,
            phase: if is_here { LandingPhase::Moving } else { LandingPhase::Fetching },
        })
    }

    pub(super) fn on_landing(&mut self, step: &mut Step, ended: &Landing, outcome: LandingOutcome) {
        let Some(branch) = &mut self.state.branch else { return };
        let Some(landing) = branch.landing.take_if(|it| it == ended) else {
            return;
        };
        step.save();

        match outcome {
            LandingOutcome::Fetched => {
                branch.landing = Some(Landing { phase: LandingPhase::Moving, ..landing });
                return;
            }
            LandingOutcome::Landed(diffstat) => {
                branch.head = landing.to.clone();
                branch.checked = Some(landing.to);
                branch.diffstat = diffstat;
                branch.landed += 1;
                branch.obstacle = None;
                return self.on_landed(step, &landing.task_id);
            }
            LandingOutcome::Moved(head) => self.adopt(step, &landing.from, head),
            LandingOutcome::Held(cause) => {
                let is_news = branch.obstacle.replace(cause.clone()).is_none();
                self.watches.landing.start(&(), step.world.uptime);
                if is_news {
                    self.tell_of_obstacle(step, &cause);
                }
            }
            LandingOutcome::Refused(cause) => {
                if let Some(task) = self.table.get(&landing.task_id).cloned() {
                    self.reject(step, task, Rejection::Obstacle(cause));
                }
            }
        }
        self.catch_up_with_worker(step, &landing);
    }

    fn on_landed(&mut self, step: &mut Step, id: &TaskId) {
        let Some(mut task) = self.table.get(id).cloned() else { return };
        let Stage::Passed { verified, .. } = task.stage().clone() else { return };
        let text = format!(
            "Task {id} has passed its check and landed on {}, as {:.12}. Files changed: {}.",
            self.refs().branch(),
            verified.commit,
            verified.changed.count()
        );
        let notice = Notice { task_id: Some(id.clone()), ..Event::DispatchTaskLanded.saying(text) };
        self.tell_master(step, Urgency::Ride, notice);
        task.land(verified);
        self.touch(step, task);
    }

    fn tell_of_obstacle(&self, step: &mut Step, cause: &Cause) {
        let text = format!(
            "No task can land on {}: {} Tell your user. Landing goes on by itself once that is mended.",
            self.refs().branch(),
            to_json(cause)
        );
        self.tell_master(step, Urgency::Wake, Event::DispatchLandingHeld.saying(text));
    }

    /// The task has not landed. If its group ended or its worker went meanwhile, that now counts.
    fn catch_up_with_worker(&mut self, step: &mut Step, Landing { task_id, worker, .. }: &Landing) {
        let Some(mut task) = self.table.get(task_id).cloned() else { return };
        if !task.status().is_held() {
            return;
        }
        if self.has_ended() {
            task.cancel();
            self.touch(step, task);
        } else if self.state.workers.get(worker).is_none_or(|worker| worker.is_offline) {
            let advice = self.free_tasks(step, worker).advice();
            let text =
                format!("The worker of task {task_id} has gone before it could land. {advice}");
            let notice =
                Notice { task_id: Some(task_id.clone()), ..Event::DispatchMemberLeft.saying(text) };
            self.tell_master(step, Urgency::Wake, notice);
        }
    }
}
