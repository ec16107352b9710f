//! A dispatch group as the viewer shows view.

use waystation_protocol::{
    dispatch::GroupStatus, ledger::SeatState, session::Role, task::items, task_status::TaskStatus,
};

use super::Group;
use crate::{
    task::Task,
    view::{Attention, CollabView, SeatView, TaskView},
};

impl Group {
    pub(super) fn describe_in(&self, view: &mut CollabView) {
        let state = &self.state;
        let workers = self.state.workers.values();
        view.topic = state.topic.clone();
        view.seats.push(SeatView::new(&state.master, Role::Master, SeatState::Member));
        view.seats.extend(
            workers
                .clone()
                .map(|worker| SeatView::new(&worker.who, Role::Slave, SeatState::Member)),
        );
        // A branch keeps the tasks that were taken from its workers only to refuse their reports.
        let is_shown = |task: &&Task| !task.shares().is_empty() || task.queue_entry().is_some();
        view.tasks =
            self.table.open().chain(self.table.finished()).filter(is_shown).map(card).collect();

        view.needs.extend(self.open_claims().map(|(session, _)| Attention::Claim(session.clone())));
        view.needs.extend(
            workers
                .filter(|worker| worker.is_blocked)
                .map(|worker| Attention::Blocked(worker.who.clone())),
        );
        let stuck = |task: &TaskView| {
            Some(Attention::Stuck(task.task_id.clone(), items(&task.blockers).first()?.clone()))
        };
        view.needs.extend(view.tasks.iter().filter_map(stuck));
        view.needs.extend(self.table.open().filter_map(|task| match task.status() {
            TaskStatus::Unassigned if task.waiting().is_none() => {
                Some(Attention::Unassigned(task.id.clone()))
            }
            TaskStatus::Blocked => Some(Attention::Halted(
                task.id.clone(),
                self.lost_dependencies(task).next()?.clone(),
            )),
            _ => task.is_stale.then(|| Attention::Stale(task.id.clone())),
        }));
        // A master that only waits for its workers falls silent too.
        let is_stranded = state.status == GroupStatus::PendingTakeover
            && view.needs.iter().any(|need| matches!(need, Attention::Unassigned(_)));
        view.needs.extend(is_stranded.then_some(Attention::NoMaster));
    }
}

fn card(task: &Task) -> TaskView {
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
        files: task
            .files
            .iter()
            .flat_map(|attachments| attachments.files())
            .map(|file| file.name.clone())
            .collect(),
    }
}
