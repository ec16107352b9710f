//! Works out how a message changes its task.

use waystation_protocol::{
    delivery::Urgency,
    error::{Code, Failure},
    ids::SeatId,
    mail::{Message, MessageType},
    notice::{Event, Notice},
    task::{Check, Point, TaskId, items},
    task_status::TaskStatus,
};

use super::{CallerRole, Group, timers::listed};
use crate::{step::Step, task::Task, world::World};

/// The types of a worker's message that move its task.
#[derive(Clone, Copy)]
enum ReportKind {
    Progress,
    Result,
    Error,
}

impl Group {
    /// The task as it would be after `message`, if that changes one. Nothing is stored yet.
    pub(super) fn task_after(
        &self,
        world: &World,
        sender: &SeatId,
        caller_role: CallerRole,
        message: &Message,
        to: &[SeatId],
    ) -> Result<Option<Task>, Failure> {
        if matches!(message.kind, MessageType::Task | MessageType::Cancel)
            && let Some(id) = &message.work.task_id
            && self.is_landing(id)
        {
            let problem = Code::InvalidTaskId.because(format!("Task {id} is landing right now."));
            return Err(problem.hint("Look at ws_status again in a moment."));
        }
        let kind = match (message.kind, &message.work.task_id, caller_role) {
            (MessageType::Cancel, id, _) => {
                let mut task = self.task_to_cancel(id.as_ref())?.clone();
                task.cancel();
                return Ok(Some(task));
            }
            (MessageType::Accept, id, _) => return self.accepted(id.as_ref()).map(Some),
            (MessageType::Task, Some(id), _) => {
                return self.assigned(world, id, message, to).map(Some);
            }
            (MessageType::Progress, _, CallerRole::Worker) => ReportKind::Progress,
            (MessageType::Result, _, CallerRole::Worker) => ReportKind::Result,
            (MessageType::Error, _, CallerRole::Worker) => ReportKind::Error,
            _ => return Ok(None),
        };
        let Some(id) = &message.work.task_id else { return Ok(None) };
        self.reported(world, id, sender, message, kind).map(Some)
    }

    fn assigned(
        &self,
        world: &World,
        id: &TaskId,
        message: &Message,
        to: &[SeatId],
    ) -> Result<Task, Failure> {
        self.table.check_room(id, items(&message.work.depends_on))?;
        let mut task = Task::new(id.clone(), to, world.now);
        task.msg_id = Some(message.msg_id);
        task.text = Some(message.text.clone());
        task.acceptance.clone_from(&message.work.acceptance);
        task.depends_on.clone_from(&message.work.depends_on);
        task.paths.clone_from(&message.work.paths);
        task.files.clone_from(&message.files);
        if let Some(before) = self.table.get(id) {
            task.follow(before);
        }
        if let Some(Check::Run(command)) = &message.work.check {
            self.check_checkers(to)?;
            task.require_check(command.clone());
        }

        // If it goes again to workers that had it, the new text may only add to the first. That one
        // is kept, unless the new text repeats it.
        if let Some(before) = self.table.get(id)
            && !to.is_empty()
            && to.iter().all(|seat| before.share_of(seat).is_some())
            && let Some(first) = before.first_text.as_ref().or(before.text.as_ref())
            && !message.text.as_str().contains(first.as_str())
        {
            task.first_text = Some(first.clone());
        }
        Ok(task)
    }

    pub(super) fn task_to_cancel(&self, id: Option<&TaskId>) -> Result<&Task, Failure> {
        let refuse =
            |why: String| Code::InvalidTaskId.because(why).hint("ws_status has the open tasks.");
        let id = id.ok_or_else(|| refuse("A cancel needs a taskId.".into()))?;
        let task = self.table.get(id).ok_or_else(|| refuse(format!("There is no task {id}.")))?;
        if !task.status().is_open() {
            return Err(refuse(format!("Task {id} is {} already.", task.status())));
        }
        Ok(task)
    }

    fn reported(
        &self,
        world: &World,
        id: &TaskId,
        worker: &SeatId,
        message: &Message,
        kind: ReportKind,
    ) -> Result<Task, Failure> {
        self.table.check_room(id, &[])?;
        // A report on an unknown task opens one, which the worker has begun by itself.
        let own = || Task::new(id.clone(), std::slice::from_ref(worker), world.now);
        let mut task = self.table.get(id).cloned().unwrap_or_else(own);
        let before = task.share_of(worker).ok_or_else(|| {
            Code::TaskNotYours.because(format!("Task {id} is not with this session."))
        })?;
        // Once a checked task has left its worker, only its check and the master can move it on.
        // Its worker can still take it back with an error, unless it has landed or may have.
        // No task moves before it has been sent.
        let is_out_of_hand = !task.is_worked_on_by(worker)
            && (task.checked().is_some() || task.stage().job().is_some());
        let can_take_back =
            matches!(before, TaskStatus::Checking | TaskStatus::Review) && !self.is_landing(id);
        match kind {
            // Progress after an answer takes nothing back.
            ReportKind::Progress if !before.awaits_worker() => return Ok(task),
            ReportKind::Progress | ReportKind::Result if is_out_of_hand => return Ok(task),
            ReportKind::Error if is_out_of_hand && !can_take_back => return Ok(task),
            ReportKind::Progress => task.report_progress(worker, &message.work),
            ReportKind::Result => task.report_result(worker, &message.work),
            ReportKind::Error => task.report_error(worker),
        }

        let signature = format!("@{} ", self.state.workers[worker].who.name);
        let text = message
            .work
            .summary()
            .map(Point::as_str)
            .or(message.text.as_str().strip_prefix(&signature));
        task.last_progress = text.and_then(|text| text.to_owned().try_into().ok());
        if task.own_branch().is_none() {
            let site = self.state.workers[worker].site.as_ref();
            task.branch = site.and_then(|site| site.branch.clone());
        }
        Ok(task)
    }

    /// A warning for a worker whose result or error names no known task, and so ends none of its
    /// own.
    pub(super) fn reminder(&self, worker: &SeatId, message: &Message) -> Option<String> {
        let ends_a_task = matches!(message.kind, MessageType::Result | MessageType::Error);
        let is_known = message.work.task_id.as_ref().is_some_and(|id| self.table.get(id).is_some());
        if !ends_a_task || is_known {
            return None;
        }
        let held = self.table.held_by(worker).filter(|task| task.is_worked_on_by(worker));
        let held: Vec<_> = held.map(|task| task.id.clone()).collect();
        if held.is_empty() {
            return None;
        }
        Some(format!(
            "This names none of your tasks, so these stay open: {}. To end one, send it with that taskId.",
            listed(&held)
        ))
    }

    /// A warning for the master, if a task may have effects that it did not intend.
    pub(super) fn warning(&self, message: &Message, task: Option<&Task>) -> Option<String> {
        if message.kind != MessageType::Task {
            return None;
        }
        let Some(task) = task else {
            return Some("A task without a taskId is not in the table, so you will not hear if it is left undone.".into());
        };

        let overlapping = self.overlapping(task);
        let overlap = if overlapping.is_empty() {
            None
        } else {
            Some(format!(
                "Its paths overlap those of {}, which is under way.",
                listed(&overlapping)
            ))
        };
        [self.already_used(task), self.taken_from(task), overlap]
            .into_iter()
            .flatten()
            .reduce(|all, more| format!("{all} {more}"))
    }

    /// Names the workers that would lose `task` if it were stored.
    pub(super) fn taken_from(&self, task: &Task) -> Option<String> {
        let losers =
            self.table.get(&task.id)?.holders().filter(|seat| task.share_of(seat).is_none());
        let codes: Vec<_> = losers.map(|seat| seat.session.code().to_string()).collect();
        if codes.is_empty() {
            return None;
        }
        Some(format!("Task {} was taken from {}.", task.id, codes.join(", ")))
    }

    /// Stores the task, and tells whoever it was taken from. Says whether it has opened, closed,
    /// been answered or come to another worker.
    pub(super) fn apply(&mut self, step: &mut Step, task: Task, to: &[SeatId]) -> bool {
        let before = self.table.get(&task.id);
        let fate = match task.waiting() {
            Some(_) => "has been taken back. Unless it is sent to you again, stop",
            None => "has been given to another worker. Stop",
        };
        let text = format!("Task {} {fate} working on it, and send no report.", task.id);
        let me = step.world.me;
        let is_displaced = |seat: &&SeatId| {
            seat.station == me && task.share_of(seat).is_none() && !to.contains(seat)
        };
        for seat in before.into_iter().flat_map(Task::holders).filter(is_displaced) {
            let notice = Notice {
                task_id: Some(task.id.clone()),
                ..Event::DispatchTaskReassigned.saying(&text)
            };
            step.notify(&seat.session, Urgency::Wake, notice);
        }

        let has_moved = before.is_none_or(|before| {
            before.status().is_open() != task.status().is_open()
                || before.status().awaits_worker() != task.status().awaits_worker()
                || task.holders().any(|seat| before.share_of(seat).is_none())
        });
        self.touch(step, task);
        has_moved
    }
}
