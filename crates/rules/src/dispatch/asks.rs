//! What a dispatch group asks of the person, and what follows from each answer.

use std::collections::BTreeSet;

use waystation_protocol::{
    ask::{Answer, AnswerKind, Matter},
    error::{Code, Failure},
    ids::{MsgId, Nonce, SeatId, digest},
    mail::MessageType,
    order::Steering,
    person::{ActedFrom, UserText},
    spending::Usd,
    task::TaskId,
    task_status::TaskStatus,
};

use super::{Group, timers::listed};
use crate::{
    arguments::MessageDraft,
    asks::{GroupSubject, OpenAsk, Subject},
    step::Step,
    task::Task,
    world::World,
};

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
        for task in self.table.open().filter(|task| task.status().awaits_master()) {
            let (from, view) = shown(task);
            add(
                GroupSubject::Review(task.id.clone(), task.updated_at),
                from,
                Matter::Review { task: view },
            );
        }
        for id in self.failures_that_hold_up() {
            let Some(task) = self.table.get(id) else { continue };
            let (from, view) = shown(task);
            let holds_up = self.waiting_for(id);
            let names: Vec<_> = holds_up.iter().map(|id| id.0.as_str()).collect();
            let subject = GroupSubject::Failed(
                id.clone(),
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

    /// The failed tasks that others wait for.
    pub(super) fn failures_that_hold_up(&self) -> BTreeSet<&TaskId> {
        let has_failed =
            |id: &&TaskId| self.table.get(id).is_some_and(|it| it.status() == TaskStatus::Failed);
        self.table
            .waiting()
            .flat_map(|task| self.lost_dependencies(task))
            .filter(has_failed)
            .collect()
    }

    /// All tasks that wait for `failed`, directly or through others, nearest first.
    fn waiting_for(&self, failed: &TaskId) -> Vec<TaskId> {
        let mut found = vec![failed];
        let mut known = BTreeSet::from([failed]);
        let mut next = 0;
        while let Some(&id) = found.get(next) {
            let waiting = self.table.dependents(id).filter(|task| task.waiting().is_some());
            found.extend(waiting.map(|task| &task.id).filter(|id| known.insert(id)));
            next += 1;
        }
        found.into_iter().skip(1).cloned().collect()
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
        let cancelled = &self.waiting_for(failed);
        // The last go first, so that the master is not warned of tasks that are about to go too.
        for id in cancelled.iter().rev() {
            if let Some(mut task) = self.table.get(id).cloned() {
                task.cancel();
                self.touch(step, task);
            }
        }
        format!(
            "given task {failed} up, and cancelled those that waited for it: {}",
            listed(cancelled)
        )
    }
}
