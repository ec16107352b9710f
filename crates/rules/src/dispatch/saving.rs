//! Stores a task that has changed, and tells whoever must know.

use waystation_protocol::{ids::SeatId, task::TaskId};

use super::{
    Group,
    replication::{Leader, Replica, Side},
};
use crate::{step::Step, task::Task};

impl Group {
    /// Stores a task that has just been assigned, reported on or closed, and restarts its stale
    /// timer.
    pub(super) fn touch(&mut self, step: &mut Step, mut task: Task) {
        task.is_stale = false;
        task.updated_at = step.world.now;
        self.watches.tasks.stop(&task.id);
        self.store(step, task);
    }

    pub(super) fn store(&mut self, step: &mut Step, task: Task) {
        self.interrupt_losers(step, &task);
        self.drop_lost_jobs(step, &task);
        match self.side(step.world) {
            Side::Leader(mut leader) => leader.store_and_tell(step, task),
            Side::Replica(mut replica) => replica.store_copy(step, task),
        }
    }

    /// The workers that hold the task as the table has it.
    fn holders_of(&self, id: &TaskId) -> impl Iterator<Item = &SeatId> + use<'_> {
        self.table.get(id).into_iter().flat_map(Task::holders)
    }
}

impl Leader<'_> {
    fn store_and_tell(&mut self, step: &mut Step, task: Task) {
        // These compare the task with the one in the table, so they come before it is replaced.
        if !self.has_ended() {
            self.warn_of_dependents(step, &task);
            self.tell_of_doubts(step, &task);
            self.tell_replicas_of(step, &task);
        }

        if task.status().is_held() && !task.is_stale {
            self.watches.tasks.start(&task.id, step.world.uptime);
        } else {
            self.watches.tasks.stop(&task.id);
        }

        let concerned: Vec<_> = self.holders_of(&task.id).chain(task.holders()).cloned().collect();
        self.table.put(step, task);
        for seat in &concerned {
            self.watch_worker(step, seat);
        }
    }
}

impl Replica<'_> {
    fn store_copy(&mut self, step: &mut Step, task: Task) {
        // A task that waits for its files must not reach a worker that has lost it meanwhile.
        for seat in self.holders_of(&task.id) {
            if task.is_cancelled() || task.share_of(seat).is_none() {
                step.withdraw(&seat.session, &task.id);
            }
        }
        self.table.put(step, task);
    }
}
