//! The queue: tasks that wait for others, for a free worker, or for paths that are in use.

use std::{collections::BTreeSet, sync::Arc};

use waystation_protocol::{
    delivery::Urgency,
    error::{Code, Failure},
    glob::Effort,
    ids::SeatId,
    mail::{Message, MessageType},
    notice::{Event, Notice},
    session::Presence,
    task::{Check, DependencyResult, List, TaskId, Work, items},
    task_status::TaskStatus,
    text::{Body, Name, clip},
};

use super::{Group, Sent, checking::NEEDS_WORKTREE, replication::Leader, timers::listed};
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

        // Nothing depends on a task that is new, so it closes no cycle.
        if work.task_id.as_ref().is_none_or(|id| self.table.get(id).is_none()) {
            return Ok(());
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
            let (branch, commit) = match task.checked().and_then(|it| it.verified.as_ref()) {
                Some(landed) => (Some(self.refs().branch()), Some(landed.commit.as_str())),
                None => {
                    let claimed = task.evidence.as_ref().and_then(|it| it.commit.as_ref());
                    (task.branch.clone(), claimed.map(Body::as_str))
                }
            };
            Some(DependencyResult {
                task_id: id.clone(),
                summary: task
                    .last_progress
                    .as_ref()
                    .map(|text| Body::fitted(&clip(text.as_str(), room))),
                branch,
                commit: commit.map(Name::fitted),
            })
        };
        ids.as_ref().map(|ids| ids.filter_map(prior))
    }

    /// The fields of the message that gives `task` to a worker.
    pub(super) fn work_of(&self, task: &Task) -> Work {
        Work {
            task_id: Some(task.id.clone()),
            acceptance: task.acceptance.clone(),
            require_ack: task.queue_entry().and_then(|entry| entry.require_ack),
            depends_on: task.depends_on.clone(),
            paths: task.paths.clone(),
            after: self.dependency_results(&task.depends_on),
            check: task.checked().map(|checked| Check::Run(checked.command.clone())),
            branch: task.own_branch().cloned(),
            ..Work::default()
        }
    }

    /// Whether a task that the master sends to these workers must go through the queue.
    pub(super) fn must_wait(&self, task: &Task, to: &[SeatId]) -> bool {
        let before = self.table.get(&task.id);
        let goes_on = |seat| before.is_some_and(|before| before.is_worked_on_by(seat));
        let has_its_branch = task.checked().is_none() || task.attempt().is_some();
        let is_in_trouble = to.iter().any(|seat| self.trouble_of(seat).is_some());
        if !self.are_done(&task.depends_on) {
            true
        } else if has_its_branch && to.iter().all(goes_on) {
            false
        } else {
            self.needs_branch(task, to)
                || self.could_land_with_another(task, to)
                || self.is_over_budget()
                || is_in_trouble
        }
    }

    /// The tasks under way whose paths overlap those of `task`.
    pub(super) fn overlapping(&self, task: &Task) -> Vec<TaskId> {
        let mut effort = Effort::full();
        let overlapping: BTreeSet<_> = self.table.overlapping(task, &mut effort).cloned().collect();
        overlapping.into_iter().collect()
    }

    /// Takes from a worker all the tasks that it holds, and returns what has become of them.
    pub(super) fn free_tasks(&mut self, step: &mut Step, seat: &SeatId) -> Freed {
        self.free_some_tasks(step, seat, |_| true)
    }

    pub(super) fn free_some_tasks(
        &mut self,
        step: &mut Step,
        seat: &SeatId,
        is_lost: impl Fn(&Task) -> bool,
    ) -> Freed {
        let mut freed = Freed::default();
        let lost =
            self.table.held_by(seat).filter(|task| is_lost(task) && !self.is_landing(&task.id));
        for mut task in lost.cloned().collect::<Vec<_>>() {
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
        let is_in_trouble = to.iter().any(|seat| self.trouble_of(seat).is_some());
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
        if task.checked().is_some() && !self.state.workers.keys().any(|seat| self.runs_checks(seat))
        {
            warnings.push(format!("It waits. {NEEDS_WORKTREE}"));
        }
        if is_in_trouble {
            warnings.push("It waits for a worker that can do no task. ws_status says why.".into());
        }
        if self.is_over_budget() {
            warnings.push("It waits, because the group's budget is spent.".into());
        }
        if task.checked().is_some()
            && let Some(branch) = &mut self.state.branch
            && !branch.has_plan
        {
            branch.has_plan = true;
            step.save();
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
        let waiting: Vec<_> = self.table.candidates().cloned().collect();
        self.watches.has_queue_left = false;
        let mut started = Vec::new();
        if waiting.is_empty() {
            return started;
        }
        let mut free = self.free_workers(step);
        let mut step_effort = Effort::full();
        for id in waiting {
            // The rest follows in another step, so that other collabs get their turn.
            if step_effort.is_spent() {
                self.watches.has_queue_left = true;
                break;
            }
            let Some(task) = self.table.get(&id) else { continue };
            let Some(queue_entry) = task.waiting() else { continue };
            let is_due = self.are_done(&task.depends_on);
            let is_checked = task.checked().is_some();
            let to = if queue_entry.to.is_empty() {
                let chosen = free.iter().find(|seat| !is_checked || self.runs_checks(seat));
                chosen.map(std::slice::from_ref).unwrap_or_default()
            } else {
                &queue_entry.to[..]
            };
            let can_take_it = |seat: &SeatId| {
                // A worktree is on one branch at a time.
                let has_worktree =
                    !self.needs_branch(task, to) || self.table.held_by(seat).next().is_none();
                has_worktree && step.has_room(seat.station, to.len()) && self.is_available(seat)
            };
            let can_start = is_due
                && !to.is_empty()
                && to.iter().all(can_take_it)
                && !self.could_land_with_another(task, to);

            let mut blocker = None;
            if can_start {
                let mut effort = Effort::full();
                blocker = self.table.overlapping(task, &mut effort).next().cloned();
                step_effort.charge(&effort);
            }

            if can_start && blocker.is_none() {
                started.push((id, self.start(step, task.clone(), to.to_vec())));
                free = self.free_workers(step);
                continue;
            }
            if task.status() != TaskStatus::queued(is_due) {
                let mut task = task.clone();
                task.keep_waiting(is_due);
                self.touch(step, task);
            }
            // This comes last, because a task that is stored becomes a candidate again.
            if let Some(blocker) = blocker {
                self.table.keep_back(&id, blocker);
            }
        }
        started
    }

    fn is_offline(&self, seat: &SeatId) -> bool {
        self.state.workers.get(seat).is_some_and(|worker| worker.is_offline)
    }

    fn is_available(&self, seat: &SeatId) -> bool {
        !self.is_over_budget()
            && !self.is_offline(seat)
            && self.trouble_of(seat).is_none()
            && !self.awaits_cost(seat)
    }

    /// The workers that hold no task, the best first. An idle one comes before one that its user
    /// keeps busy, and then the one that was bound first.
    fn free_workers(&self, step: &Step) -> Vec<SeatId> {
        let is_free = |seat: &SeatId| {
            self.table.held_by(seat).next().is_none()
                && !self.state.muted.contains(seat)
                && self.is_available(seat)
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
        ranked.collect::<BTreeSet<_>>().into_iter().map(|(.., seat)| seat.clone()).collect()
    }

    fn start(&mut self, step: &mut Step, mut task: Task, to: Vec<SeatId>) -> Vec<Addressed> {
        task.start(&to);
        if self.needs_branch(&task, &to) {
            self.prepare(step, task, &to[0]);
            return Vec::new();
        }
        self.send_task(step, task, to)
    }

    /// Stores a task that has left the queue, and sends it to its workers.
    pub(super) fn send_task(
        &mut self,
        step: &mut Step,
        task: Task,
        to: Vec<SeatId>,
    ) -> Vec<Addressed> {
        let Some(msg_id) = task.msg_id else { return Vec::new() };
        let Some(text) = task.text.clone() else { return Vec::new() };
        let work = self.work_of(&task);
        let message = Message {
            msg_id,
            kind: MessageType::Task,
            text,
            reply_to: None,
            hop: 0,
            files: task.files.clone(),
            work: Arc::new(work),
        };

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
