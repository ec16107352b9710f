//! The queue: tasks that wait for others, for a free worker, or for paths that are in use.

use std::{collections::BTreeSet, sync::Arc};

use waystation_protocol::{
    delivery::Urgency,
    error::{Code, Failure},
    ids::SeatId,
    mail::{Message, MessageType},
    notice::{Event, Notice},
    session::Presence,
    task::{DependencyResult, List, TaskId, Work, items},
    task_status::TaskStatus,
    text::{Body, Name, clip},
};

use super::{Group, Sent, replication::Leader, timers::listed};
use crate::{
    arguments::Addressed,
    step::Step,
    task::{AfterLoss, Task},
};

/// The room that the summaries of a task's dependencies share in its message. The ledger has them
/// whole.
const SUMMARY_CHARS: usize = 4_000;

impl Group {
    pub(super) fn check_dependencies(&self, work: &Work) -> Result<(), Failure> {
        let wanted = items(&work.depends_on);
        let refuse = |why| Err(Code::InvalidDependency.because(why));
        if let Some(unknown) = wanted.iter().find(|id| self.table.get(id).is_none()) {
            return refuse(format!("dependsOn: there is no task {unknown}."));
        }

        let mut seen = BTreeSet::new();
        let mut open = Vec::from_iter(wanted);
        while let Some(id) = open.pop() {
            if Some(id) == work.task_id.as_ref() {
                return refuse(format!("dependsOn: task {id} would come to depend on itself."));
            }
            if let Some(task) = self.table.get(id)
                && seen.insert(id)
            {
                open.extend(items(&task.depends_on));
            }
        }
        Ok(())
    }

    /// Whether all of these are done.
    pub(super) fn are_done(&self, ids: &Option<List<TaskId>>) -> bool {
        items(ids)
            .iter()
            .all(|id| self.table.get(id).is_some_and(|task| task.status().has_succeeded()))
    }

    /// The dependencies of `task` that have failed or were cancelled.
    pub(super) fn lost_dependencies<'a>(
        &'a self,
        task: &'a Task,
    ) -> impl Iterator<Item = &'a TaskId> {
        items(&task.depends_on)
            .iter()
            .filter(|id| self.table.get(id).is_some_and(|task| task.status().is_abandoned()))
    }

    pub(super) fn dependency_results(
        &self,
        ids: &Option<List<TaskId>>,
    ) -> Option<List<DependencyResult>> {
        let room = SUMMARY_CHARS / items(ids).len().max(1);
        let prior = |id: &TaskId| {
            let task = self.table.get(id)?;
            let commit = task.evidence.as_ref().and_then(|evidence| evidence.commit.as_ref());
            Some(DependencyResult {
                task_id: id.clone(),
                summary: task
                    .last_progress
                    .as_ref()
                    .map(|text| Body::fitted(&clip(text.as_str(), room))),
                branch: task.branch.clone(),
                commit: commit.map(|commit| Name::fitted(commit.as_str())),
            })
        };
        ids.as_ref().map(|ids| ids.filter_map(prior))
    }

    /// The tasks under way whose paths overlap those of `task`.
    pub(super) fn overlapping<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        // `take_while` spares a task without paths the scan of the table.
        self.table.held().take_while(|_| task.paths.is_some()).filter(|other| task.overlaps(other))
    }

    /// Takes from a worker all the tasks that it holds, and returns what has become of them.
    pub(super) fn free_tasks(&mut self, step: &mut Step, seat: &SeatId) -> Freed {
        let mut freed = Freed::default();
        for mut task in self.table.held_by(seat).cloned().collect::<Vec<_>>() {
            match task.lose_worker(seat) {
                AfterLoss::Requeued => freed.returned.push(task.id.clone()),
                AfterLoss::Stranded => freed.stranded.push(task.id.clone()),
            }
            task.updated_at = step.world.now;
            // Only the leader keeps the share of a worker that has lost the task.
            if !self.is_leader(step.world) {
                task.forget_worker(seat);
            }
            if task.holders().next().is_some() {
                freed.shared.push(task.id.clone());
            }
            self.store(step, task);
        }
        freed
    }

    /// Removes a worker that has gone from the queued tasks that were to be sent to it.
    pub(super) fn remove_from_queue(&mut self, step: &mut Step, seat: &SeatId, freed: &mut Freed) {
        let is_its =
            |task: &&Task| task.waiting().is_some_and(|queue_entry| queue_entry.to.contains(seat));
        for mut task in self.table.waiting().filter(is_its).cloned().collect::<Vec<_>>() {
            if task.lose_target(seat) {
                freed.stranded.push(task.id.clone());
            }
            self.touch(step, task);
        }
    }
}

/// The tasks that a worker has lost.
#[derive(Default)]
pub(super) struct Freed {
    /// The master must send these again.
    stranded: Vec<TaskId>,
    /// These are in the queue again.
    returned: Vec<TaskId>,
    /// Other workers still hold these.
    shared: Vec<TaskId>,
}

impl Freed {
    pub fn first(&self) -> Option<TaskId> {
        self.stranded.iter().chain(&self.returned).next().cloned()
    }

    pub fn urgency(&self) -> Urgency {
        if self.first().is_some() { Urgency::Wake } else { Urgency::Ride }
    }

    pub fn advice(&self) -> String {
        let mut said = Vec::new();
        if !self.stranded.is_empty() {
            said.push(format!(
                "Send these tasks again, which needs a target and no text, or cancel them: {}.",
                listed(&self.stranded)
            ));
        }
        if !self.shared.is_empty() {
            said.push(format!(
                "Other workers are still on {}, and lose it unless you send it to them too.",
                listed(&self.shared)
            ));
        }
        if !self.returned.is_empty() {
            said.push(format!(
                "These go to the next free worker by themselves: {}.",
                listed(&self.returned)
            ));
        }
        if said.is_empty() { "It had no open task.".into() } else { said.join(" ") }
    }
}

impl Leader<'_> {
    /// Puts `task` in the queue, which may send it at once. `to` is empty for any free worker.
    pub(super) fn enqueue(
        &mut self,
        step: &mut Step,
        mut task: Task,
        message: &Message,
        to: Vec<SeatId>,
    ) -> Sent {
        let id = task.id.clone();
        let is_for_any = to.is_empty();
        let is_offline = to.iter().any(|seat| self.is_offline(seat));
        task.enqueue(to, message.work.require_ack);

        let lost: Vec<_> = self.lost_dependencies(&task).cloned().collect();
        let mut warnings = Vec::new();
        if let Some(warning) = self.already_used(&task) {
            warnings.push(warning);
        }
        if let Some(warning) = self.taken_from(&task) {
            warnings.push(warning);
        }
        if !lost.is_empty() {
            warnings.push(format!(
                "It stays blocked until you send these again, and they are done: {}. To go on without them, cancel it and send it under a new taskId.",
                listed(&lost)
            ));
        }
        if is_offline {
            warnings.push("It waits for a worker that is offline.".into());
        }
        if is_for_any && self.state.workers.is_empty() {
            warnings.push("The group has no worker yet.".into());
        }

        self.apply(step, task, &[]);
        let sent = self.run_queue(step).into_iter().find(|(started, _)| *started == id);
        Sent::Task {
            msg_id: message.msg_id,
            to: sent.map(|(_, to)| to).unwrap_or_default(),
            status: self.table.get(&id).map_or(TaskStatus::Blocked, Task::status),
            warnings,
        }
    }

    /// Sends each task that can start now, oldest first.
    pub(super) fn run_queue(&mut self, step: &mut Step) -> Vec<(TaskId, Vec<Addressed>)> {
        let waiting: Vec<_> = self.table.waiting().map(|task| task.id.clone()).collect();
        let mut started = Vec::new();
        let mut free = if waiting.is_empty() { None } else { self.free_worker(step) };
        for id in waiting {
            let Some(task) = self.table.get(&id) else { continue };
            let Some(queue_entry) = task.waiting() else { continue };
            let is_due = self.are_done(&task.depends_on);
            let to = if queue_entry.to.is_empty() { free.as_slice() } else { &queue_entry.to[..] };
            let has_room = to
                .iter()
                .all(|seat| step.has_room(seat.station, to.len()) && !self.is_offline(seat));

            if is_due && !to.is_empty() && has_room && self.overlapping(task).next().is_none() {
                started.push((id, self.start(step, task.clone(), to.to_vec())));
                free = self.free_worker(step);
            } else if task.status() != TaskStatus::queued(is_due) {
                let mut task = task.clone();
                task.keep_waiting(is_due);
                self.touch(step, task);
            }
        }
        started
    }

    fn is_offline(&self, seat: &SeatId) -> bool {
        self.state.workers.get(seat).is_some_and(|worker| worker.is_offline)
    }

    /// Chooses among the workers that hold no task. An idle one comes before one that its user
    /// keeps busy, and then the one that was bound first.
    fn free_worker(&self, step: &Step) -> Option<SeatId> {
        let is_free = |seat: &SeatId| {
            self.table.held_by(seat).next().is_none() && !self.state.muted.contains(seat)
        };
        let rank = |seat: &SeatId| match step.world.presence(seat) {
            Presence::Idle | Presence::Online => Some(0),
            Presence::Busy => Some(1),
            Presence::Waiting => Some(2),
            Presence::Away | Presence::Dormant | Presence::Offline => None,
        };
        let ranked = self
            .state
            .workers
            .iter()
            .filter(|(seat, _)| is_free(seat))
            .filter_map(|(seat, worker)| Some((rank(seat)?, worker.bound_at, seat)));
        ranked.min().map(|(.., seat)| seat.clone())
    }

    fn start(&mut self, step: &mut Step, mut task: Task, to: Vec<SeatId>) -> Vec<Addressed> {
        let Some(msg_id) = task.msg_id else { return Vec::new() };
        let Some(text) = task.text.clone() else { return Vec::new() };
        let Some(queue_entry) = task.queue_entry() else { return Vec::new() };

        let work = Work {
            task_id: Some(task.id.clone()),
            acceptance: task.acceptance.clone(),
            require_ack: queue_entry.require_ack,
            depends_on: task.depends_on.clone(),
            paths: task.paths.clone(),
            after: self.dependency_results(&task.depends_on),
            ..Work::default()
        };
        let message = Message {
            msg_id,
            kind: MessageType::Task,
            text,
            reply_to: None,
            hop: 0,
            files: task.files.clone(),
            work: Arc::new(work),
        };

        task.start(&to);
        self.touch(step, task);
        let master = self.state.master.seat.clone();
        self.post(step, &master, message, to)
    }

    /// Tells the master if `task`, which is about to be stored, leaves others waiting in vain.
    pub(super) fn warn_of_dependents(&self, step: &mut Step, task: &Task) {
        let was_abandoned =
            self.table.get(&task.id).is_some_and(|stored| stored.status().is_abandoned());
        if was_abandoned || !task.status().is_abandoned() {
            return;
        }

        let blocked = self.table.dependents(&task.id).filter(|other| other.waiting().is_some());
        let blocked: Vec<_> = blocked.map(|other| other.id.clone()).collect();
        if !blocked.is_empty() {
            let id = &task.id;
            let status = task.status();
            let blocked = listed(&blocked);
            let text = format!(
                "Task {id} is {status}, so these stay blocked: {blocked}. Send {id} again, or cancel them. One that can do without {id} needs a new taskId."
            );
            let notice = Notice {
                task_id: Some(id.clone()),
                ..Event::DispatchDependencyFailed.saying(text)
            };
            self.tell_master(step, Urgency::Wake, notice);
        }
    }
}
