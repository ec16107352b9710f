//! What a dispatch group asks of the person, and what follows from each answer.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet, VecDeque},
};

use waystation_protocol::{
    ask::{Answer, AnswerKind, Matter},
    error::{Code, Failure},
    ids::{MsgId, Nonce, SeatId, digest},
    mail::MessageType,
    order::Steering,
    person::{ActedFrom, UserText},
    spending::Usd,
    task::{TaskId, items},
    task_status::TaskStatus,
};

use super::{Group, table::Table, timers::listed};
use crate::{
    arguments::MessageDraft,
    asks::{GroupSubject, OpenAsk, Subject},
    step::Step,
    task::Task,
    world::World,
};

/// The most tasks in review that a group asks about, and the most failed ones. Asks are made anew
/// after each change, and a station lists no more than this for all of its collabs.
const MAX_TASK_ASKS: usize = 100;

impl Group {
    pub(super) fn open_asks(&self, world: &World) -> Vec<OpenAsk> {
        let mut asks = Vec::new();
        if self.has_ended() {
            return asks;
        }
        let master = &self.state.master;
        for (session, claim) in self.open_claims() {
            asks.push(OpenAsk {
                subject: Subject::Claim { session: session.clone(), claim },
                from: master.name.clone(),
                matter: Matter::Claim {
                    session: world.name_of(session),
                    sender: world.sending_station(master.seat.station, &master.identity_name),
                },
            });
        }
        if !self.is_leader(world) {
            return asks;
        }

        let mut add = |subject, from, matter| {
            asks.push(OpenAsk { subject: Subject::Group(subject), from, matter })
        };
        for (seat, worker) in &self.state.workers {
            for question in worker.questions.iter().filter(|question| question.is_overdue) {
                let subject =
                    GroupSubject::Question { worker: seat.clone(), question: question.msg_id };
                add(
                    subject,
                    worker.who.name.clone(),
                    Matter::WorkerQuestion { task_id: question.task_id.clone() },
                );
            }
        }
        let shown = |task: &Task| {
            let view = Box::new(self.task_view(task));
            (view.worker_names.first().unwrap_or(&self.state.name).clone(), view)
        };
        let mut in_review: Vec<_> =
            self.table.open().filter(|task| task.status().awaits_master()).collect();
        // The earliest results come first, so that a new one takes no listed ask away.
        in_review.sort_by_key(|task| task.updated_at);
        for task in in_review.into_iter().take(MAX_TASK_ASKS) {
            let (from, view) = shown(task);
            add(
                GroupSubject::Review(task.id.clone(), task.updated_at),
                from,
                Matter::Review { task: view },
            );
        }
        // The newest failures come first, because one that the person has dismissed keeps its place.
        let dependents = LazyCell::new(|| Dependents::new(&self.table));
        for task in self.failed_dependencies().take(MAX_TASK_ASKS) {
            let (from, view) = shown(task);
            let holds_up = dependents.all_of(&task.id);
            let names: Vec<_> = holds_up.iter().map(|id| id.0.as_str()).collect();
            let subject = GroupSubject::Failed(
                task.id.clone(),
                task.updated_at,
                Nonce(digest(&[names.join("\n").as_bytes()])),
            );
            add(subject, from, Matter::FailedTask { task: view, holds_up });
        }
        if let Some(budget_usd) = self.state.budget
            && self.is_over_budget()
            && self.table.waiting().next().is_some()
        {
            let matter = Matter::Budget { spent_usd: self.state.spent, budget_usd };
            add(GroupSubject::Budget(budget_usd), self.state.name.clone(), matter);
        }
        asks
    }

    /// The failed tasks that others wait for, newest first.
    fn failed_dependencies(&self) -> impl Iterator<Item = &Task> {
        self.table.finished().filter(|task| {
            task.status() == TaskStatus::Failed
                && self.table.dependents(&task.id).any(|other| other.waiting().is_some())
        })
    }

    /// The ids of the failed tasks that others wait for.
    pub(super) fn failures_that_hold_up(&self) -> BTreeSet<&TaskId> {
        self.failed_dependencies().map(|task| &task.id).collect()
    }

    /// The caller has checked that the ask is open, and that it takes this kind of answer.
    pub(crate) fn answer_ask(
        &mut self,
        step: &mut Step,
        subject: GroupSubject,
        Answer { kind, text }: Answer,
        from: &ActedFrom,
        msg_id: MsgId,
    ) -> Result<(), Failure> {
        let what = match (subject, kind, text) {
            (_, AnswerKind::Deny, None) => return Ok(()),
            (subject, AnswerKind::Deny, Some(reason)) => {
                let matter = match subject {
                    GroupSubject::Question { question, .. } => {
                        format!("a worker's question (msgId {question})")
                    }
                    GroupSubject::Review(id, _) | GroupSubject::Failed(id, ..) => {
                        format!("task {id}")
                    }
                    GroupSubject::Budget(_) => "the spent budget".into(),
                };
                format!("left {matter} to you, saying {}", reason.quoted_in_part())
            }
            (GroupSubject::Question { worker, question }, _, Some(text)) => {
                self.answer_worker(step, &worker, question, &text, msg_id)?
            }
            (GroupSubject::Budget(_), _, Some(text)) => self.raise_budget(step, &text)?,
            (
                GroupSubject::Review(id, _) | GroupSubject::Failed(id, ..),
                AnswerKind::Retry,
                note,
            ) => self.steer(step, Steering::Retry(id, note), msg_id)?,
            (GroupSubject::Review(id, _), AnswerKind::Allow, _) => {
                self.steer(step, Steering::Accept(id, None), msg_id)?
            }
            (GroupSubject::Review(id, _), _, _) => {
                self.steer(step, Steering::Cancel(id), msg_id)?
            }
            (GroupSubject::Failed(id, ..), _, _) => self.cancel_dependents(step, &id),
            (GroupSubject::Question { .. } | GroupSubject::Budget(_), _, None) => {
                return Err(Code::InvalidArgument.because("The answer has no text."));
            }
        };
        self.tell_of_action(step, from, &what);
        Ok(())
    }

    fn answer_worker(
        &mut self,
        step: &mut Step,
        worker: &SeatId,
        question: MsgId,
        text: &UserText,
        msg_id: MsgId,
    ) -> Result<String, Failure> {
        let draft = MessageDraft {
            reply_to: Some(question),
            session: Some(worker.session.to_string()),
            ..MessageDraft::from_user(msg_id, MessageType::Reply, text)?
        };
        self.send_for_person(step, draft)?;
        let answer = text.quoted_in_part();
        Ok(format!(
            "answered the question of {} (msgId {question}) with {answer}",
            worker.session.described()
        ))
    }

    fn raise_budget(&mut self, step: &mut Step, amount: &UserText) -> Result<String, Failure> {
        let refused = |why: String| {
            Code::InvalidArgument.because(why).hint("Give the new budget in dollars.")
        };
        let budget: Usd =
            amount.as_str().parse().map_err(|why| refused(format!("The budget: {why}.")))?;
        if budget <= self.state.spent {
            return Err(refused(format!("The group has spent {} already.", self.state.spent)));
        }
        self.state.budget = Some(budget);
        step.save();
        Ok(format!("raised the budget to {budget}"))
    }

    fn cancel_dependents(&mut self, step: &mut Step, failed: &TaskId) -> String {
        let cancelled = Dependents::new(&self.table).all_of(failed);
        // The last go first, so that the master is not warned of tasks that are about to go too.
        for id in cancelled.iter().rev() {
            if let Some(mut task) = self.table.get(id).cloned() {
                task.cancel();
                self.touch(step, task);
            }
        }
        format!(
            "given task {failed} up, and cancelled those that waited for it: {}",
            listed(&cancelled)
        )
    }
}

/// The tasks in the queue, by what they depend on. Many failures may hold up the same tasks, so a
/// search follows their places in the queue, and looks up no id.
struct Dependents<'a> {
    queue: Vec<&'a TaskId>,
    /// For each place in the queue, the places of the tasks that depend on the task there.
    of_queued: Vec<Vec<usize>>,
    /// The same for each task that is not in the queue.
    of_others: BTreeMap<&'a TaskId, Vec<usize>>,
}

impl<'a> Dependents<'a> {
    fn new(table: &'a Table) -> Self {
        let mut queue = Vec::new();
        let mut by_id = BTreeMap::<&TaskId, Vec<usize>>::new();
        for (place, task) in table.waiting().enumerate() {
            queue.push(&task.id);
            for id in items(&task.depends_on) {
                by_id.entry(id).or_default().push(place);
            }
        }
        let of_queued = queue.iter().map(|id| by_id.remove(id).unwrap_or_default()).collect();
        Self { queue, of_queued, of_others: by_id }
    }

    /// All tasks that wait for `failed`, directly or through others, nearest first.
    fn all_of(&self, failed: &TaskId) -> Vec<TaskId> {
        let mut found = Vec::new();
        let mut is_found = vec![false; self.queue.len()];
        let mut open = VecDeque::from_iter(self.of_others.get(failed));
        while let Some(places) = open.pop_front() {
            for &place in places {
                if !is_found[place] {
                    is_found[place] = true;
                    found.push(self.queue[place].clone());
                    open.push_back(&self.of_queued[place]);
                }
            }
        }
        found
    }
}
