//! Results that do not close their task, and tasks that are no longer done.

use waystation_protocol::{
    delivery::Urgency,
    error::{Code, Failure},
    notice::{Event, Notice},
    task::{TaskId, items},
    task_status::TaskStatus,
};

use super::{Group, replication::Leader, timers::listed};
use crate::{step::Step, task::Task};

impl Group {
    pub(super) fn task_to_accept(&self, id: Option<&TaskId>) -> Result<&Task, Failure> {
        let refuse = |why: String| {
            Code::InvalidTaskId.because(why).hint("ws_status has the tasks in review.")
        };
        let id = id.ok_or_else(|| refuse("An accept needs a taskId.".into()))?;
        let task = self.table.get(id).ok_or_else(|| refuse(format!("There is no task {id}.")))?;
        if !task.status().awaits_master() {
            return Err(refuse(format!("Task {id} is {}, and not in review.", task.status())));
        }
        Ok(task)
    }

    pub(super) fn accepted(&self, id: Option<&TaskId>) -> Result<Task, Failure> {
        let mut task = self.task_to_accept(id)?.clone();
        match task.checked() {
            Some(_) => task.accept_for_check(&self.checker_for(&task)?),
            None => task.accept(),
        }
        Ok(task)
    }

    /// Names the tasks that started on the result of `task`, if storing it would take that result
    /// back.
    pub(super) fn already_used(&self, task: &Task) -> Option<String> {
        let was_done = self.table.get(&task.id)?.status().has_succeeded();
        if !was_done || task.status().has_succeeded() {
            return None;
        }
        let mut users = Vec::new();
        for other in self.table.open().chain(self.table.finished()) {
            if items(&other.depends_on).contains(&task.id) && !other.shares().is_empty() {
                users.push(other.id.clone());
            }
        }
        if users.is_empty() {
            return None;
        }
        Some(format!(
            "These tasks have already used the earlier result of {}, and are not run again unless you send them: {}.",
            task.id,
            listed(&users)
        ))
    }
}

impl Leader<'_> {
    /// Wakes the master if a worker's report has put `task`, which is about to be stored, in
    /// review, or has taken back a result that other tasks have used.
    pub(super) fn tell_of_doubts(&self, step: &mut Step, task: &Task) {
        let id = &task.id;
        let status = task.status();
        if self.table.get(id).is_some_and(|before| before.status() == status) {
            return;
        }
        let used = self.already_used(task);
        let notice = match (status, used) {
            (TaskStatus::Review, used) => {
                let if_accepted = match task.checked() {
                    Some(_) => "let it land if its check passes",
                    None => "take it as done",
                };
                let mut text = format!(
                    "Task {id} is in review, because {}. Tasks that depend on it wait. \
                    Send type \"accept\" with its taskId to {if_accepted}, or type \"task\" with what must change.",
                    why_in_review(task)
                );
                if let Some(used) = used {
                    text += &format!(" {used}");
                }
                Event::DispatchTaskReview.saying(text)
            }
            (TaskStatus::Failed, Some(used)) => Event::DispatchDependencyFailed
                .saying(format!("Task {id} has failed after all. {used}")),
            (TaskStatus::Failed, None) => return,
            (
                TaskStatus::Blocked
                | TaskStatus::Unassigned
                | TaskStatus::Assigned
                | TaskStatus::Active
                | TaskStatus::Checking
                | TaskStatus::Done
                | TaskStatus::Cancelled,
                _,
            ) => return,
        };
        self.tell_master(step, Urgency::Wake, Notice { task_id: Some(id.clone()), ..notice });
    }
}

fn why_in_review(task: &Task) -> String {
    match task.checked().and_then(|checked| checked.doubt.as_ref()) {
        Some(doubt) if doubt.outside.count() == 0 => "it changes no file".into(),
        Some(doubt) => format!("it changes files outside its paths: {}", doubt.outside),
        None => match task.doubts().join(" and ") {
            // Of several workers' results, the task keeps only the last.
            doubts if doubts.is_empty() => "a result reports failing tests or blockers".into(),
            doubts => format!("a result reports {doubts}"),
        },
    }
}
