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

/// Shared by the summaries that a task arrives with. The ledger has them whole.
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
            let next = self.table.get(id).filter(|_| seen.insert(id));
            open.extend(next.into_iter().flat_map(|task| items(&task.depends_on)));
        }
        Ok(())
    }

    /// Whether all of these are done.
    pub(super) fn are_done(&self, ids: &Option<List<TaskId>>) -> bool {
        items(ids)
            .iter()
            .all(|id| self.table.get(id).is_some_and(|task| task.status() == TaskStatus::Done))
    }

    /// Those that have failed or were cancelled.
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
        self.table.held().take_while(|_| task.paths.is_some()).filter(|other| task.overlaps(other))
    }

    /// Takes from a worker all that it holds. Says what has become of that, for the master.
    pub(super) fn free_tasks(&mut self, step: &mut Step, seat: &SeatId) -> Freed {
        let mut freed = Freed::default();
        for mut task in self.table.held_by(seat).cloned().collect::<Vec<_>>() {
            match task.lose_worker(seat) {
                AfterLoss::Requeued => freed.returned.push(task.id.clone()),
                AfterLoss::Stranded => freed.stranded.push(task.id.clone()),
            }
            task.updated_at = step.world.now;
            // Only the master's station keeps what is with nobody.
            if !self.is_leader(step.world) {
                task.forget_worker(seat);
            }
            freed.shared.extend(task.holders().next().map(|_| task.id.clone()));
            self.store(step, task);
        }
        freed
    }

    /// Strikes a worker that has gone from the tasks that were to be sent to it.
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

/// What a worker has lost.
#[derive(Default)]
pub(super) struct Freed {
    /// For the master to send again.
    stranded: Vec<TaskId>,
    /// On the board again.
    returned: Vec<TaskId>,
    /// Still with others too.
    shared: Vec<TaskId>,
}

impl Freed {
    pub fn first(&self) -> Option<TaskId> {
        self.stranded.iter().chain(&self.returned).next().cloned()
    }

    pub fn urgency(&self) -> Urgency {
        self.first().map_or(Urgency::Ride, |_| Urgency::Wake)
    }

    pub fn advice(&self) -> String {
        let lines = [
            (
                &self.stranded,
                "Send these tasks again, which needs a target and no text, or cancel them: ",
                ".",
            ),
            (
                &self.shared,
                "Other workers are still on ",
                ", and lose it unless you send it to them too.",
            ),
            (&self.returned, "These go to the next free worker by themselves: ", "."),
        ];
        let said = lines.into_iter().filter(|(ids, ..)| !ids.is_empty());
        let said: Vec<_> =
            said.map(|(ids, before, after)| format!("{before}{}{after}", listed(ids))).collect();
        if said.is_empty() { "It had no open task.".into() } else { said.join(" ") }
    }
}

impl Leader<'_> {
    /// Puts `task` on the board. `to` is empty for any free worker.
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
        let warnings = [
            self.already_used(&task),
            self.taken_from(&task),
            (!lost.is_empty()).then(|| {
                format!(
                    "It stays blocked until you send these again, and they are done: {}. To go on without them, cancel it and send it under a new taskId.",
                    listed(&lost)
                )
            }),
            is_offline.then(|| "It waits for a worker that is offline.".into()),
            (is_for_any && self.state.workers.is_empty())
                .then(|| "The group has no worker yet.".into()),
        ];
        self.apply(step, task, &[]);
        let sent = self.run_queue(step).into_iter().find(|(started, _)| *started == id);
        Sent::Task {
            msg_id: message.msg_id,
            to: sent.map(|(_, to)| to).unwrap_or_default(),
            status: self.table.get(&id).map_or(TaskStatus::Blocked, Task::status),
            warnings: warnings.into_iter().flatten().collect(),
        }
    }

    /// Sends each task that can start now, oldest first.
    pub(super) fn run_queue(&mut self, step: &mut Step) -> Vec<(TaskId, Vec<Addressed>)> {
        let (waiting, mut started): (Vec<_>, _) =
            (self.table.waiting().map(|task| task.id.clone()).collect(), Vec::new());
        let mut free = if waiting.is_empty() { None } else { self.free_worker(step) };
        for id in waiting {
            let Some((task, queue_entry)) =
                self.table.get(&id).and_then(|task| Some((task, task.waiting()?)))
            else {
                continue;
            };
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

    /// Of those with no open task, an idle one before one that its user keeps busy.
    fn free_worker(&self, step: &Step) -> Option<SeatId> {
        let rank = |seat: &SeatId| match step.world.presence(seat) {
            _ if self.table.held_by(seat).next().is_some() || self.state.muted.contains(seat) => {
                None
            }
            Presence::Idle | Presence::Online => Some(0),
            Presence::Busy => Some(1),
            Presence::Waiting => Some(2),
            Presence::Away | Presence::Dormant | Presence::Offline => None,
        };
        let ranked = self
            .state
            .workers
            .iter()
            .filter_map(|(seat, worker)| Some((rank(seat)?, worker.bound_at, seat)));
        ranked.min().map(|(.., seat)| seat.clone())
    }

    fn start(&mut self, step: &mut Step, mut task: Task, to: Vec<SeatId>) -> Vec<Addressed> {
        let (Some(msg_id), Some(text), Some(queue_entry)) =
            (task.msg_id, task.text.clone(), task.queue_entry())
        else {
            return Vec::new();
        };
        let work = Work {
            task_id: Some(task.id.clone()),
            acceptance: task.acceptance.clone(),
            require_ack: queue_entry.require_ack,
            depends_on: task.depends_on.clone(),
            paths: task.paths.clone(),
            after: self.dependency_results(&task.depends_on),
            ..Work::default()
        };
        let kind = MessageType::Task;
        let files = task.files.clone();
        let work = Arc::new(work);
        let message = Message { msg_id, kind, text, reply_to: None, hop: 0, files, work };
        task.start(&to);
        self.touch(step, task);
        let master = self.state.master.seat.clone();
        self.post(step, &master, message, to)
    }

    /// Tells the master if `task`, which is about to be stored, leaves others waiting in vain.
    pub(super) fn warn_of_dependents(&self, step: &mut Step, task: &Task) {
        let is_news = task.status().is_abandoned()
            && !self.table.get(&task.id).is_some_and(|task| task.status().is_abandoned());
        let blocked =
            self.table.dependents(&task.id).filter(|other| is_news && other.waiting().is_some());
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
