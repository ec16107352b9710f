//! A dispatch group as the viewer shows it.

use waystation_protocol::{
    dispatch::GroupStatus,
    ids::SeatId,
    ledger::SeatState,
    session::Role,
    task::{TaskId, items},
    task_status::TaskStatus,
    task_view::{TaskView, WaitsFor},
    text::Name,
};

use super::Group;
use crate::{
    task::Task,
    view::{Attention, CollabView, PlanView, SeatView},
};

impl Group {
    pub(super) fn describe_in(&self, view: &mut CollabView) {
        let state = &self.state;
        view.topic = state.topic.clone();
        view.plan = self.plan_view();
        view.seats.push(SeatView::new(&state.master, Role::Master, SeatState::Member));
        for worker in state.workers.values() {
            let seat = SeatView::new(&worker.who, Role::Slave, SeatState::Member);
            view.seats.push(SeatView { is_spawned: worker.site.is_some(), ..seat });
        }

        // A replica keeps the tasks that were taken from its workers only to refuse their reports.
        let is_shown = |task: &&Task| !task.shares().is_empty() || task.queue_entry().is_some();
        view.tasks = self
            .table
            .open()
            .chain(self.table.finished())
            .filter(is_shown)
            .map(|task| self.task_view(task))
            .collect();

        for worker in state.workers.values().filter(|worker| worker.is_blocked) {
            view.needs.push(Attention::Blocked(worker.who.clone()));
        }
        for worker in state.workers.values() {
            if let Some(trouble) = &worker.trouble {
                view.needs.push(Attention::Trouble(worker.who.clone(), trouble.kind));
            }
        }
        let asked_about = self.failures_that_hold_up();
        let failed = view.tasks.iter().filter(|task| task.status == TaskStatus::Failed);
        let failed: Vec<_> = failed
            .map(|task| task.task_id.clone())
            .filter(|id| !asked_about.contains(id))
            .collect();
        if !failed.is_empty() {
            view.needs.push(Attention::Failed(failed));
        }
        view.needs.extend(view.plan.landing_held.clone().map(Attention::LandingHeld));
        for task in &view.tasks {
            if let Some(blocker) = items(&task.blockers).first() {
                view.needs.push(Attention::Stuck(task.task_id.clone(), blocker.clone()));
            }
        }
        view.needs.extend(self.table.open().filter_map(|task| self.attention_for(task)));

        // A master that only waits for its workers falls silent too. So its silence needs a person
        // only if a task is with nobody.
        let has_unassigned = view.needs.iter().any(|need| matches!(need, Attention::Unassigned(_)));
        if state.status == GroupStatus::PendingTakeover && has_unassigned {
            view.needs.push(Attention::NoMaster);
        }
    }

    pub(super) fn plan_view(&self) -> PlanView {
        let branch = self.state.branch.as_ref();
        PlanView {
            branch: branch.map(|_| self.refs().branch()),
            check: self.state.check.clone(),
            landed: branch.map(|branch| branch.landed),
            diffstat: branch.and_then(|branch| branch.diffstat.clone()),
            landing_held: branch.and_then(|branch| branch.obstacle.clone()),
            cost_usd: self.state.spent,
            budget_usd: self.state.budget,
        }
    }

    /// Why an open task needs a person, if it does.
    fn attention_for(&self, task: &Task) -> Option<Attention> {
        match task.status() {
            TaskStatus::Unassigned if task.waiting().is_none() => {
                Some(Attention::Unassigned(task.id.clone()))
            }
            TaskStatus::Blocked => {
                // A dependency that has failed makes an ask.
                let is_cancelled =
                    |id: &&TaskId| self.table.get(id).is_some_and(Task::is_cancelled);
                let lost = self.lost_dependencies(task).find(is_cancelled)?;
                Some(Attention::Halted(task.id.clone(), lost.clone()))
            }
            _ if task.is_stale => Some(Attention::Stale(task.id.clone())),
            _ => None,
        }
    }

    pub(super) fn names_of<'a>(&self, seats: impl Iterator<Item = &'a SeatId>) -> Vec<Name> {
        seats.filter_map(|seat| Some(self.state.workers.get(seat)?.who.name.clone())).collect()
    }

    pub(super) fn task_view(&self, task: &Task) -> TaskView {
        let workers: Vec<_> = task.assignees().map(|share| share.seat.clone()).collect();
        let doubt = task.checked().and_then(|checked| checked.doubt.as_ref());
        let files = task.files.iter().flat_map(|attachments| attachments.files());
        TaskView {
            task_id: task.id.clone(),
            status: task.status(),
            text: task.text.clone(),
            msg_id: task.msg_id,
            worker_names: self.names_of(workers.iter()),
            workers,
            waits_for: self.waits_for(task),
            acceptance: task.acceptance.clone(),
            progress: task.last_progress.clone(),
            blockers: task.open_blockers(),
            evidence: task.evidence.clone(),
            stale: task.is_stale && task.status().is_held(),
            updated_at: task.updated_at,
            depends_on: task.depends_on.clone(),
            paths: task.paths.clone(),
            branch: task.branch.clone(),
            diff: doubt.and_then(|doubt| doubt.diff.clone()),
            check: task.check_view(),
            cost_usd: task.cost,
            files: files.map(|file| file.name.clone()).collect(),
        }
    }

    fn waits_for(&self, task: &Task) -> Option<WaitsFor> {
        let Some(queue_entry) = task.waiting() else {
            return if task.status() == TaskStatus::Unassigned {
                Some(WaitsFor::Resend)
            } else {
                None
            };
        };
        let is_undone =
            |id: &&TaskId| self.table.get(id).is_none_or(|it| !it.status().has_succeeded());
        let undone: Vec<_> = items(&task.depends_on).iter().filter(is_undone).cloned().collect();
        if !undone.is_empty() {
            return Some(WaitsFor::Tasks(undone, self.names_of(queue_entry.to.iter())));
        }
        let overlapping = self.overlapping(task);
        Some(if self.is_over_budget() {
            WaitsFor::Budget
        } else if !overlapping.is_empty() {
            WaitsFor::Overlap(overlapping)
        } else if !queue_entry.to.is_empty() {
            WaitsFor::Workers(self.names_of(queue_entry.to.iter()))
        } else if task.checked().is_some() {
            WaitsFor::WorkerWithWorktree
        } else {
            WaitsFor::AnyWorker
        })
    }
}
