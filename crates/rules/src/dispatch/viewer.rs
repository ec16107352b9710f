//! A dispatch group as the viewer shows it.

use waystation_protocol::{
    dispatch::GroupStatus, ledger::SeatState, session::Role, task::items, task_status::TaskStatus,
};

use super::Group;
use crate::{
    task::Task,
    view::{Attention, CheckView, CollabView, PlanView, SeatView, TaskView},
};

impl Group {
    pub(super) fn describe_in(&self, view: &mut CollabView) {
        let state = &self.state;
        view.topic = state.topic.clone();
        view.plan = self.plan_view();
        view.seats.push(SeatView::new(&state.master, Role::Master, SeatState::Member));
        for worker in state.workers.values() {
            view.seats.push(SeatView::new(&worker.who, Role::Slave, SeatState::Member));
        }

        // A replica keeps the tasks that were taken from its workers only to refuse their reports.
        let is_shown = |task: &&Task| !task.shares().is_empty() || task.queue_entry().is_some();
        view.tasks = self
            .table
            .open()
            .chain(self.table.finished())
            .filter(is_shown)
            .map(task_view)
            .collect();

        view.needs.extend(self.open_claims().map(|(session, _)| Attention::Claim(session.clone())));
        for worker in state.workers.values().filter(|worker| worker.is_blocked) {
            view.needs.push(Attention::Blocked(worker.who.clone()));
        }
        for worker in state.workers.values() {
            if let Some(trouble) = &worker.trouble {
                view.needs.push(Attention::Trouble(worker.who.clone(), trouble.kind));
            }
        }
        if self.is_over_budget() && self.table.waiting().next().is_some() {
            view.needs.push(Attention::BudgetSpent);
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
                let lost = self.lost_dependencies(task).next()?;
                Some(Attention::Halted(task.id.clone(), lost.clone()))
            }
            _ if task.is_stale => Some(Attention::Stale(task.id.clone())),
            _ => None,
        }
    }
}

fn task_view(task: &Task) -> TaskView {
    TaskView {
        task_id: task.id.clone(),
        status: task.status(),
        text: task.text.clone(),
        msg_id: task.msg_id,
        workers: task.assignees().map(|share| share.seat.clone()).collect(),
        acceptance: task.acceptance.clone(),
        progress: task.last_progress.clone(),
        blockers: task.open_blockers(),
        evidence: task.evidence.clone(),
        stale: task.is_stale && task.status().is_held(),
        updated_at: task.updated_at,
        depends_on: task.depends_on.clone(),
        paths: task.paths.clone(),
        branch: task.branch.clone(),
        check: CheckView::of(task),
        cost_usd: task.cost,
        files: task
            .files
            .iter()
            .flat_map(|attachments| attachments.files())
            .map(|file| file.name.clone())
            .collect(),
    }
}
