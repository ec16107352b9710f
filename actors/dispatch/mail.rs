//! Messages between the master and its workers, and what they do to the task table.

use std::{collections::BTreeSet, sync::Arc};

use super::{Answer, Group, Standing, Task, draft};
use crate::{
    collab::{Addressed, Draft, Step},
    directory::World,
    protocol::{
        error::{Code, Failure},
        ids::{SeatId, SessionId, StationId},
        ledger::Role,
        mail::{Event, Letter, Message, MessageType, Notice, Stage, Urgency, Why},
        peer::{Mail, Payload, Refusal},
        task::{Point, TaskId, TaskStatus},
        text::check_escapes,
    },
};

impl Group {
    /// All that can refuse a message comes before all that it changes.
    pub(super) fn send(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        draft: Draft,
    ) -> Result<Answer, Failure> {
        let (world, sender) = (step.world, step.world.seat(session));
        let standing = self.standing(world, session)?;
        let kind = draft::kind_of(&draft, standing)?;
        let ack = draft.ack_for.map(|msg_id| (msg_id, sender.clone()));
        ack.iter().try_for_each(|key| self.check_ack(key))?;
        let (mut sent, mut warning) = (None, None);
        if ack.is_none() || draft.text.is_some() {
            let to = self.recipients(&draft, kind, standing)?;
            let mut message = self.compose(world, &sender, &draft, kind)?;
            let task = self.task_after(world, &sender, standing, &message, &to)?;
            if message.work.require_ack == Some(true) {
                self.check_ack_room(to.len())?;
                to.iter().for_each(|seat| self.await_ack(step, &message, seat));
            }
            warning = self.warning(&message, task.as_ref());
            if task.is_some_and(|task| self.apply(step, task, &to)) {
                message.hop = 0;
            }
            sent = Some((message.msg_id, self.post(step, &sender, message, to)));
        }
        if standing == Standing::Worker {
            self.unblock(step, &sender);
            self.watch_worker(step, &sender);
        }
        Ok(match (ack, sent) {
            (None, Some((msg_id, to))) => Answer::Sent(msg_id, to, warning),
            (ack, sent) => {
                ack.into_iter().for_each(|key| self.take_ack(step, key));
                Answer::Acked(sent)
            }
        })
    }

    fn recipients(
        &self,
        draft: &Draft,
        kind: MessageType,
        standing: Standing,
    ) -> Result<Vec<SeatId>, Failure> {
        let named = draft.sessions.iter().flatten().chain(&draft.session);
        let master = &self.state.master;
        if standing == Standing::Worker {
            let is_master =
                |wanted: &String| crate::protocol::session::pick(wanted, &[master]).is_ok();
            return match named.into_iter().all(is_master) {
                true => Ok(vec![master.seat.clone()]),
                false => {
                    Err(Code::SlaveTargetRefused.because("A worker writes only to the master."))
                }
            };
        }
        let found = named.map(|wanted| self.find_worker(wanted, Code::TargetNotInDispatch));
        let mut to = found.collect::<Result<BTreeSet<_>, _>>()?;
        if kind == MessageType::Cancel {
            let holders: BTreeSet<_> =
                self.task_to_cancel(draft.work.task_id.as_ref())?.holders().cloned().collect();
            if !to.is_empty() && to != holders {
                let problem = Code::InvalidTargets
                    .because("A cancel goes to all who hold the task, and to nobody else.");
                return Err(problem.hint("Leave the target out. To take the task from only some, send it again to the others."));
            }
            to = holders;
        } else if self.state.workers.is_empty() {
            return Err(Code::DispatchEmpty.because("The group has no worker."));
        } else if to.is_empty() {
            to.extend(self.state.workers.keys().cloned());
        }
        Ok(to.into_iter().collect())
    }

    fn compose(
        &self,
        world: &World,
        sender: &SeatId,
        draft: &Draft,
        kind: MessageType,
    ) -> Result<Message, Failure> {
        let (mut work, is_task) = (draft.work.clone(), kind == MessageType::Task);
        // A task that is sent again keeps its text and its criteria, unless there are new ones.
        let known = work.task_id.as_ref().and_then(|id| self.table.get(id)).filter(|_| is_task);
        let wording = known.filter(|_| draft.text.is_none()).and_then(Task::wording);
        let text = wording.as_deref().map_or_else(|| draft::text_of(draft, kind), Ok)?;
        let wants_ack =
            is_task && work.require_ack.unwrap_or(world.config.dispatch.require_ack_default);
        work.require_ack = wants_ack.then_some(true);
        work.acceptance = work.acceptance.or_else(|| known?.acceptance.clone());
        draft::check_size(&world.config.dispatch, kind, text, &work)?;
        let signed = match self.state.workers.get(sender) {
            Some(worker) => format!("@{} {text}", worker.who.name),
            None => text.into(),
        };
        let text = check_escapes(&(&signed, &work)).and_then(|()| signed.try_into());
        let text =
            text.map_err(|error| Code::MessageTooLong.because(format!("The message {error}.")))?;
        let reply_to = draft.reply_to.or(draft.ack_for);
        Ok(Message {
            msg_id: draft.msg_id,
            kind,
            text,
            reply_to,
            hop: draft.hop,
            work: Arc::new(work),
        })
    }

    /// What `message` makes of its task, if it changes one.
    fn task_after(
        &self,
        world: &World,
        sender: &SeatId,
        standing: Standing,
        message: &Message,
        to: &[SeatId],
    ) -> Result<Option<Task>, Failure> {
        let status = match (message.kind, &message.work.task_id, standing) {
            (MessageType::Cancel, id, _) => {
                let mut task = self.task_to_cancel(id.as_ref())?.clone();
                task.is_cancelled = true;
                return Ok(Some(task));
            }
            (MessageType::Task, Some(id), _) => {
                return self.assigned(world, id, message, to).map(Some);
            }
            (MessageType::Progress, _, Standing::Worker) => TaskStatus::Active,
            (MessageType::Result, _, Standing::Worker) => TaskStatus::Done,
            (MessageType::Error, _, Standing::Worker) => TaskStatus::Failed,
            _ => return Ok(None),
        };
        message
            .work
            .task_id
            .as_ref()
            .map(|id| self.reported(world, id, sender, message, status))
            .transpose()
    }

    fn assigned(
        &self,
        world: &World,
        id: &TaskId,
        message: &Message,
        to: &[SeatId],
    ) -> Result<Task, Failure> {
        self.table.check_room(id)?;
        let mut task = Task::new(id.clone(), to, world.now);
        (task.msg_id, task.text) = (Some(message.msg_id), Some(message.text.clone()));
        task.acceptance.clone_from(&message.work.acceptance);
        let before = self
            .table
            .get(id)
            .filter(|before| to.iter().all(|seat| before.share_of(seat).is_some()));
        let first = before.and_then(|before| before.first_text.clone().or(before.text.clone()));
        task.first_text = first.filter(|first| !message.text.as_str().contains(first.as_str()));
        Ok(task)
    }

    fn task_to_cancel(&self, id: Option<&TaskId>) -> Result<&Task, Failure> {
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
        status: TaskStatus,
    ) -> Result<Task, Failure> {
        self.table.check_room(id)?;
        let own = || Task::new(id.clone(), std::slice::from_ref(worker), world.now);
        let mut task = self.table.get(id).cloned().unwrap_or_else(own);
        let before = task.share_of(worker).ok_or_else(|| {
            Code::TaskNotYours.because(format!("Task {id} is not with this session."))
        })?;
        if status.is_held() && !before.is_held() {
            // Progress after an answer takes nothing back.
            return Ok(task);
        }
        task.set_share(worker, status);
        task.evidence.take_if(|_| before == TaskStatus::Done && status == TaskStatus::Failed);
        let signature = format!("@{} ", self.state.workers[worker].who.name);
        let text = message
            .work
            .summary()
            .map(Point::as_str)
            .or(message.text.as_str().strip_prefix(&signature));
        task.last_progress = text.and_then(|text| text.to_owned().try_into().ok());
        task.blockers = message.work.report.as_ref().and_then(|report| report.blockers.clone());
        task.evidence = message.work.evidence.clone().or(task.evidence);
        Ok(task)
    }

    /// What the master may not have meant by a task.
    fn warning(&self, message: &Message, task: Option<&Task>) -> Option<String> {
        if message.kind != MessageType::Task {
            return None;
        }
        let Some(task) = task else {
            return Some("A task without a taskId is not in the table, so you will not hear if it is left undone.".into());
        };
        let losers =
            self.table.get(&task.id)?.holders().filter(|seat| task.share_of(seat).is_none());
        let codes: Vec<_> = losers.map(|seat| seat.session.code().to_string()).collect();
        (!codes.is_empty())
            .then(|| format!("Task {} was taken from {}.", task.id, codes.join(", ")))
    }

    /// Stores the task, and tells whoever it was taken from. Says whether it has opened, closed or
    /// come to another worker.
    fn apply(&mut self, step: &mut Step, task: Task, to: &[SeatId]) -> bool {
        let before = self.table.get(&task.id);
        let text = format!(
            "Task {} has been given to another worker. Stop working on it, and send no report.",
            task.id
        );
        let is_displaced = |seat: &&SeatId| task.share_of(seat).is_none() && !to.contains(seat);
        for seat in before.into_iter().flat_map(Task::holders).filter(is_displaced) {
            let notice = Notice {
                task_id: Some(task.id.clone()),
                ..Event::DispatchTaskReassigned.saying(&text)
            };
            step.notify(&seat.session, Urgency::Wake, notice);
        }
        let has_turned = before.is_none_or(|before| {
            before.status().is_open() != task.status().is_open()
                || task.holders().any(|seat| before.share_of(seat).is_none())
        });
        self.touch(step, task);
        has_turned
    }

    fn post(
        &self,
        step: &mut Step,
        sender: &SeatId,
        message: Message,
        to: Vec<SeatId>,
    ) -> Vec<Addressed> {
        let Some(letter) = self.letter(sender, message.clone()) else { return Vec::new() };
        step.sent(letter, to.clone());
        let past_chain_limit = step.world.config.is_past_chain_limit(message.hop);
        let address = |seat: SeatId| {
            let mail = Mail {
                term: None,
                again: false,
                from: sender.session.clone(),
                to: seat.session.clone(),
                message: message.clone(),
                past_chain_limit,
            };
            step.post(seat.station, Payload::Mail(mail));
            // A master that is gone has no seat actor to say why its mail waits.
            let is_gone = !step.world.sessions.contains_key(&seat.session);
            if is_gone {
                step.receipt(message.msg_id, &seat, Stage::AtStation, Some(Why::SeatAway));
            }
            Addressed { seat, held: is_gone.then_some(Why::SeatAway) }
        };
        to.into_iter().map(address).collect()
    }

    /// None unless `sender` has a seat.
    fn letter(&self, sender: &SeatId, message: Message) -> Option<Letter> {
        let (from, role) = match self.state.workers.get(sender) {
            Some(worker) => (&worker.who, Role::Slave),
            None => {
                (Some(&self.state.master).filter(|master| master.seat == *sender)?, Role::Master)
            }
        };
        Some(Letter {
            message,
            from: from.clone(),
            collab_name: self.state.name.clone(),
            role,
            is_post: false,
        })
    }

    pub(super) fn on_mail(
        &self,
        step: &mut Step,
        station: StationId,
        mail: Mail,
    ) -> Result<(), Refusal> {
        let letter = self
            .letter(&SeatId { station, session: mail.from }, mail.message)
            .ok_or(Refusal::NotEntitled)?;
        let Message { kind, work, .. } = &letter.message;
        let is_routine =
            letter.role == Role::Slave && *kind == MessageType::Progress && !work.has_blockers();
        let urgency = match () {
            () if self.state.muted.contains(&step.world.seat(&mail.to)) => Urgency::Muted,
            () if mail.past_chain_limit => Urgency::Ride,
            () if is_routine && !step.world.config.dispatch.wake_on_progress => Urgency::Quiet,
            () => Urgency::Wake,
        };
        step.deliver(letter, mail.to, urgency);
        Ok(())
    }
}
