//! What the person does to tasks and workers. It needs no master, and the master is told of it.

use waystation_protocol::{
    delivery::Urgency,
    dispatch::LeaveReason,
    error::{Code, Failure},
    ids::MsgId,
    mail::MessageType,
    notice::Event,
    order::{GroupRows, Steering, TaskRow, WorkerRow},
    person::{ActedFrom, UserText},
    task::{TaskId, Work},
    task_view::TaskView,
    text::clip,
};

use super::{CallerRole, Group, Sent};
use crate::{
    arguments::{FROM_USER, MessageDraft},
    request::{Denial, Done, Query, Request},
    step::Step,
    task::Task,
    world::World,
};

/// With this many rows of tasks, a group's rows fit in a frame.
const MAX_ROWS: usize = 400;
const ROW_CHARS: usize = 60;

#[derive(Clone)]
pub struct Steer {
    pub steering: Steering,
    pub from: ActedFrom,
    /// For the message that it sends.
    pub msg_id: MsgId,
}

impl Request for Steer {
    type Target = Group;
    type Caller = ();
    type Reply = Done;

    fn run(self, group: &mut Group, step: &mut Step, (): &()) -> Result<Done, Denial> {
        let what = group.steer(step, self.steering, self.msg_id)?;
        group.tell_of_action(step, &self.from, &what);
        Ok(Done::Done)
    }
}

#[derive(Clone)]
pub struct ReadRows;

impl Query for ReadRows {
    type Target = Group;
    type Reply = GroupRows;

    fn run(self, group: &Group, world: &World) -> Result<GroupRows, Failure> {
        let task_row = |task: &Task| TaskRow {
            task_id: task.id.clone(),
            status: task.status(),
            workers: group.names_of(task.assignees().map(|share| &share.seat)),
            text: task.text.as_ref().map(|text| clip(text.as_str(), ROW_CHARS)).unwrap_or_default(),
        };
        let workers = group.state.workers.iter().map(|(seat, worker)| WorkerRow {
            who: worker.who.clone(),
            presence: world.presence(seat),
            spawned: worker.site.is_some(),
            trouble: worker.trouble.as_ref().map(|trouble| trouble.kind),
            tasks: group.table.held_by(seat).map(|task| task.id.clone()).collect(),
            cost_usd: worker.cost,
        });
        let tasks = group.table.open().chain(group.table.finished());
        Ok(GroupRows {
            tasks: tasks.take(MAX_ROWS).map(task_row).collect(),
            more: group.table.len().saturating_sub(MAX_ROWS),
            workers: workers.collect(),
        })
    }
}

#[derive(Clone)]
pub struct ReadTask(pub TaskId);

impl Query for ReadTask {
    type Target = Group;
    type Reply = TaskView;

    fn run(self, group: &Group, _: &World) -> Result<TaskView, Failure> {
        Ok(group.task_view(group.known_task(&self.0)?))
    }
}

impl Group {
    /// Sends `draft` from the master's seat, whether or not the master is there.
    pub(crate) fn send_for_person(
        &mut self,
        step: &mut Step,
        draft: MessageDraft,
    ) -> Result<Sent, Failure> {
        let master = self.as_leader(step.world)?.state.master.seat.clone();
        let sent = self.send_as(step, master, CallerRole::Master, draft);
        // The usual hints name the master's tools.
        sent.map_err(|failure| failure.hint("Nothing has changed."))
    }

    /// Returns what the person has done, as the end of a sentence for the master.
    pub(super) fn steer(
        &mut self,
        step: &mut Step,
        steering: Steering,
        msg_id: MsgId,
    ) -> Result<String, Failure> {
        let about = |kind, id: &TaskId| MessageDraft {
            kind: Some(kind),
            work: Work { task_id: Some(id.clone()), ..Work::default() },
            ..MessageDraft::new(msg_id)
        };
        let (draft, what) = match steering {
            Steering::Cancel(id) => {
                (about(MessageType::Cancel, &id), format!("cancelled task {id}"))
            }
            Steering::Accept(id, seen) => {
                if seen.is_some_and(|seen| {
                    self.table.get(&id).is_some_and(|task| task.updated_at != seen)
                }) {
                    return Err(Code::InvalidTaskId
                        .because(format!("Task {id} has changed meanwhile."))
                        .hint("Look at it again."));
                }
                (about(MessageType::Accept, &id), format!("accepted task {id}"))
            }
            Steering::Retry(id, note) => {
                let text = self.text_for_retry(&id, note.as_ref())?.try_into();
                let text = text
                    .map_err(|error| Code::MessageTooLong.because(format!("The task {error}.")))?;
                let what = match note {
                    Some(note) => {
                        format!("sent task {id} again, with the note {}", note.quoted_in_part())
                    }
                    None => format!("sent task {id} again"),
                };
                (MessageDraft { text: Some(text), ..about(MessageType::Task, &id) }, what)
            }
            Steering::Release(seat) => {
                let mut leader = self.as_leader(step.world)?;
                let gone = || {
                    Code::SessionNotInDispatch
                        .because("The group has no such worker.")
                        .hint("It may have left.")
                };
                let label = leader.state.workers.get(&seat).ok_or_else(gone)?.who.label();
                leader.unseat(step, &seat, LeaveReason::Released);
                return Ok(format!("released the worker {label}"));
            }
        };
        self.send_for_person(step, draft)?;
        Ok(what)
    }

    fn known_task(&self, id: &TaskId) -> Result<&Task, Failure> {
        self.table.get(id).ok_or_else(|| {
            Code::InvalidTaskId
                .because(format!("There is no task {id}."))
                .hint("`waystation task list` has the ids.")
        })
    }

    /// All that the task has said so far, and then the note.
    fn text_for_retry(&self, id: &TaskId, note: Option<&UserText>) -> Result<String, Failure> {
        let task = self.known_task(id)?;
        // A second click must not take the task from the worker that the first has given it to.
        if task.status().is_held() || task.waiting().is_some() {
            let problem = Code::InvalidTaskId
                .because(format!("Task {id} is {}, and has not ended.", task.status()));
            return Err(problem.hint("To start it afresh, cancel it first."));
        }
        let note = note.map(|note| format!("{FROM_USER}\n{}", note.as_str()));
        let parts: Vec<_> = task.wording().into_iter().chain(note).collect();
        if parts.is_empty() {
            let problem = Code::InvalidTaskId
                .because(format!("Task {id} has no text, because its worker began it."));
            return Err(problem.hint("Give a note that says what to do."));
        }
        Ok(parts.join("\n\n"))
    }

    pub(super) fn tell_of_action(&self, step: &mut Step, from: &ActedFrom, what: &str) {
        let text = format!(
            "From {from}, your user has {what}. That has taken effect, so do not repeat or undo it."
        );
        self.tell_master(step, Urgency::Wake, Event::UserAction.saying(text));
    }
}
