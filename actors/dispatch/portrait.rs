//! A dispatch group as the viewer shows it.

use super::{Group, GroupStatus, Task};
use crate::{
    protocol::{
        ledger::{Role, SeatState},
        task::{TaskStatus, items},
    },
    sight::{Need, Portrait, Seat, TaskCard},
};

impl Group {
    pub(super) fn sit_for(&self, it: &mut Portrait) {
        let (state, workers) = (&self.state, self.state.workers.values());
        it.topic = state.topic.clone();
        it.seats.push(Seat::new(&state.master, Role::Master, SeatState::Member));
        it.seats.extend(
            workers.clone().map(|worker| Seat::new(&worker.who, Role::Slave, SeatState::Member)),
        );
        // A branch keeps the tasks that were taken from its workers only to refuse their reports.
        let is_shown = |task: &&Task| !task.shares.is_empty() || task.booking.is_some();
        it.tasks =
            self.table.open().chain(self.table.finished()).filter(is_shown).map(card).collect();

        it.needs.extend(self.open_claims().map(|(session, _)| Need::Claim(session.clone())));
        it.needs.extend(
            workers
                .filter(|worker| worker.is_blocked)
                .map(|worker| Need::Blocked(worker.who.clone())),
        );
        let stuck = |task: &TaskCard| {
            Some(Need::Stuck(task.task_id.clone(), items(&task.blockers).first()?.clone()))
        };
        it.needs.extend(it.tasks.iter().filter_map(stuck));
        it.needs.extend(self.table.open().filter_map(|task| match task.status() {
            TaskStatus::Unassigned if task.waiting().is_none() => {
                Some(Need::Unassigned(task.id.clone()))
            }
            TaskStatus::Blocked => {
                Some(Need::Halted(task.id.clone(), self.lost_dependencies(task).next()?.clone()))
            }
            _ => task.is_stale.then(|| Need::Stale(task.id.clone())),
        }));
        // A master that only waits for its workers falls silent too.
        let is_stranded = state.status == GroupStatus::PendingTakeover
            && it.needs.iter().any(|need| matches!(need, Need::Unassigned(_)));
        it.needs.extend(is_stranded.then_some(Need::NoMaster));
    }
}

fn card(task: &Task) -> TaskCard {
    TaskCard {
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
            .flat_map(|parcel| parcel.files())
            .map(|file| file.name.clone())
            .collect(),
    }
}
