//! Messages between the master and its workers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    delivery::{Stage, Urgency, Why},
    error::{Code, Failure},
    ids::{MsgId, SeatId, SessionId, StationId},
    mail::{Author, Letter, Message, MessageType},
    peer::{Mail, Payload, Refusal},
    session::Role,
    task::{Check, Work},
    task_status::TaskStatus,
    text::check_escapes,
};

use super::{CallerRole, Group, draft, targets::Receivers};
use crate::{
    arguments::{Addressed, MessageDraft},
    membership::check_room,
    step::Step,
    task::Task,
    world::World,
};

const LEAVE_WORKTREE: &str = "Its check now runs in your worktree. Change nothing there, and end \
    your turn. You are woken if the task comes back.";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Sent {
    /// With a warning, if there is cause.
    #[serde(rename = "sent")]
    Message(MsgId, Vec<Addressed>, Option<String>),
    /// The queue has the task, or it was accepted or is being checked. `to` is empty while the task waits.
    #[serde(rename = "booked")]
    Task { msg_id: MsgId, to: Vec<Addressed>, status: TaskStatus, warnings: Vec<String> },
    /// With the reply that carries the ack's text, if it had any.
    #[serde(rename = "acked")]
    Acked(Option<(MsgId, Vec<Addressed>)>),
}

impl Sent {
    pub(crate) fn message(&self) -> Option<(MsgId, &[Addressed])> {
        match self {
            Self::Message(msg_id, to, _)
            | Self::Task { msg_id, to, .. }
            | Self::Acked(Some((msg_id, to))) => Some((*msg_id, to)),
            Self::Acked(None) => None,
        }
    }
}

impl Group {
    pub(crate) fn send(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        draft: MessageDraft,
    ) -> Result<Sent, Failure> {
        let caller_role = self.caller_role(step.world, session)?;
        self.send_as(step, step.world.seat(session), caller_role, draft)
    }

    /// Sends a message, gives an ack, or both.
    ///
    /// Every check comes before the first change, because a refused request must have changed
    /// nothing.
    pub(super) fn send_as(
        &mut self,
        step: &mut Step,
        sender: SeatId,
        caller_role: CallerRole,
        draft: MessageDraft,
    ) -> Result<Sent, Failure> {
        let world = step.world;
        let kind = draft::kind_of(&draft, caller_role)?;
        let ack = draft.ack_for.map(|msg_id| (msg_id, sender.clone()));
        if let Some(key) = &ack {
            self.check_ack(key)?;
        }

        let mut sent = None;
        let mut warning = None;
        let mut status = None;
        if ack.is_none() || draft.text.is_some() {
            self.check_dependencies(&draft.work)?;
            let (to, is_for_any) = match self.receivers(&draft, kind, caller_role)? {
                Receivers::Any => (Vec::new(), true),
                Receivers::These(seats) => (seats, false),
            };
            let mut message = self.compose(world, &sender, &draft, kind)?;
            let mut task = self.task_after(world, &sender, caller_role, &message, &to)?;
            if let Some(task) = &mut task {
                task.has_own_check |= draft.work.check.is_some();
            }
            if message.work.require_ack == Some(true) {
                self.check_ack_room(to.len())?;
            }

            let Work { depends_on, paths, check, .. } = &*message.work;
            let needs_task_id =
                is_for_any || depends_on.is_some() || paths.is_some() || check.is_some();
            let task = match task {
                None if needs_task_id => {
                    return Err(Code::InvalidTaskId.because(
                        "A task needs a taskId to have dependsOn, paths or a check, or to go to any worker.",
                    ));
                }
                None if kind == MessageType::Task => {
                    self.check_nameless_task(&to)?;
                    None
                }
                Some(task)
                    if kind == MessageType::Task && (is_for_any || self.must_wait(&task, &to)) =>
                {
                    return Ok(self.as_leader(world)?.enqueue(step, task, &message, to));
                }
                task => task,
            };
            let receivers: Vec<_> =
                to.iter().filter_map(|seat| self.seated(seat)).map(|(who, _)| who).collect();
            check_room(step, &receivers, |seats| seats)?;

            warning = match caller_role {
                CallerRole::Master => self.warning(&message, task.as_ref()),
                CallerRole::Worker => self.reminder(&sender, &message),
            };
            if let Some(task) = task {
                let is_checked = task.checked().is_some();
                if kind == MessageType::Accept || (is_checked && kind == MessageType::Result) {
                    status = Some(task.status());
                }
                if kind == MessageType::Task && task.own_branch().is_some() {
                    Arc::make_mut(&mut message.work).branch.clone_from(&task.branch);
                }
                if matches!(kind, MessageType::Result | MessageType::Error) {
                    self.note_answer(step, &sender, &task.id);
                }
                // A message that moves its task on is real work, so the count of the reply chain
                // restarts.
                let has_moved = self.apply(step, task, &to);
                if has_moved {
                    message.hop = 0;
                }
            }
            // An announcement answers nobody's question.
            let is_about_one_thing = message.reply_to.is_some() || message.work.task_id.is_some();
            let is_announcement = !is_about_one_thing && (draft.is_from_user || to.len() > 1);
            if caller_role == CallerRole::Master && !is_announcement {
                for worker in &to {
                    self.note_reply(step, worker, &message);
                }
            }
            sent = Some((message.msg_id, self.post(step, &sender, message, to)));
        }

        if caller_role == CallerRole::Worker {
            self.unblock(step, &sender);
            self.watch_worker(step, &sender);
        }
        Ok(match (ack, sent) {
            (None, Some((msg_id, to))) => match status {
                Some(status) => {
                    let is_submitted =
                        status == TaskStatus::Checking && kind == MessageType::Result;
                    let warnings =
                        if is_submitted { vec![LEAVE_WORKTREE.into()] } else { Vec::new() };
                    Sent::Task { msg_id, to, status, warnings }
                }
                None => Sent::Message(msg_id, to, warning),
            },
            (ack, sent) => {
                if let Some(key) = ack {
                    self.take_ack(step, key);
                }
                Sent::Acked(sent)
            }
        })
    }

    fn compose(
        &self,
        world: &World,
        sender: &SeatId,
        draft: &MessageDraft,
        kind: MessageType,
    ) -> Result<Message, Failure> {
        let mut work = draft.work.clone();
        let is_task = kind == MessageType::Task;
        // A task that is sent again keeps its text and its criteria, unless there are new ones.
        let known = match &work.task_id {
            Some(id) if is_task => self.table.get(id),
            _ => None,
        };
        let mut files = draft.files.clone();
        let mut wording = None;
        if let Some(known) = known {
            work.acceptance = work.acceptance.or_else(|| known.acceptance.clone());
            work.depends_on = work.depends_on.or_else(|| known.depends_on.clone());
            work.paths = work.paths.or_else(|| known.paths.clone());
            if draft.text.is_none() {
                wording = known.wording();
                files = files.or_else(|| known.files.clone());
            }
        }
        let text = match &wording {
            Some(wording) => wording.as_str(),
            None => draft::text_of(draft, kind)?,
        };

        let wants_ack =
            is_task && work.require_ack.unwrap_or(world.config.dispatch.require_ack_default);
        work.require_ack = if wants_ack { Some(true) } else { None };
        // A dependency that was done long ago may have left the table, and is dropped.
        work.depends_on =
            work.depends_on.map(|ids| ids.filter_map(|id| self.table.get(id).map(|_| id.clone())));

        draft::check_size(&world.config.dispatch, kind, text, &work)?;
        work.after = self.dependency_results(&work.depends_on);
        let command = match (work.check, known) {
            (Some(own), _) => own.command(),
            (None, Some(known)) if known.has_own_check => {
                known.checked().map(|checked| checked.command.clone())
            }
            (None, _) if is_task && work.task_id.is_some() => self.state.check.clone(),
            (None, _) => None,
        };
        if command.is_some() && self.state.branch.is_none() {
            return Err(Code::InvalidArgument.because("check: the group has no branch."));
        }
        work.check = command.map(Check::Run);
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
            files,
            work: Arc::new(work),
        })
    }

    pub(super) fn post(
        &mut self,
        step: &mut Step,
        sender: &SeatId,
        message: Message,
        to: Vec<SeatId>,
    ) -> Vec<Addressed> {
        let Some(letter) = self.letter(sender, message.clone()) else { return Vec::new() };
        step.sent(letter, to.clone());
        if message.work.require_ack == Some(true) {
            for seat in &to {
                self.await_ack(step, &message, seat);
            }
        }

        let past_chain_limit = step.world.config.is_past_chain_limit(message.hop);
        let mut addressed = Vec::new();
        for seat in to {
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
            let is_gone =
                seat.station == step.world.me && !step.world.sessions.contains_key(&seat.session);
            let held = if is_gone {
                step.receipt(message.msg_id, &seat, Stage::AtStation, Some(Why::SeatAway));
                Some(Why::SeatAway)
            } else if step.world.is_unreachable(seat.station) {
                Some(Why::StationOffline)
            } else {
                None
            };
            addressed.push(Addressed { seat, held });
        }
        addressed
    }

    fn seated(&self, seat: &SeatId) -> Option<(&Author, Role)> {
        if let Some(worker) = self.state.workers.get(seat) {
            Some((&worker.who, Role::Slave))
        } else if self.state.master.seat == *seat {
            Some((&self.state.master, Role::Master))
        } else {
            None
        }
    }

    /// None unless `sender` has a seat.
    fn letter(&self, sender: &SeatId, message: Message) -> Option<Letter> {
        let (from, role) = self.seated(sender)?;
        Some(Letter {
            message,
            from: from.clone(),
            collab_name: self.state.name.clone(),
            role,
            is_post: false,
        })
    }

    pub(super) fn on_mail(
        &mut self,
        step: &mut Step,
        station: StationId,
        mut mail: Mail,
    ) -> Result<(), Refusal> {
        let letter = self
            .letter(&SeatId { station, session: mail.from }, mail.message)
            .ok_or(Refusal::SeatLeft)?;
        if letter.role == Role::Slave {
            // Its sender may not have heard of a takeover yet.
            mail.to = self.state.master.seat.session.clone();
        }
        if station != step.world.me {
            self.follow_letter(step, &letter, &step.world.seat(&mail.to))?;
        }

        if letter.role == Role::Slave {
            self.note_question(step, &letter.from.seat, &letter.message);
        }

        let Message { kind, work, .. } = &letter.message;
        let is_routine =
            letter.role == Role::Slave && *kind == MessageType::Progress && !work.has_blockers();
        // What matters about a checked task comes in a notice, once its check has run.
        let task = work.task_id.as_ref().and_then(|id| self.table.get(id));
        let is_checked = task.map_or(self.state.check.is_some(), |task| task.checked().is_some());
        let awaits_check = *kind == MessageType::Result && task.and_then(Task::checked).is_some();
        let is_quiet = *kind == MessageType::Accept
            || (awaits_check && letter.role == Role::Slave)
            || (is_routine && (is_checked || !step.world.config.dispatch.wake_on_progress));
        let urgency = if self.state.muted.contains(&step.world.seat(&mail.to)) {
            Urgency::Muted
        } else if mail.past_chain_limit {
            Urgency::Ride
        } else if is_quiet {
            Urgency::Quiet
        } else {
            Urgency::Wake
        };
        step.deliver(letter, mail.to, urgency);
        Ok(())
    }

    /// Repeats here what `send` has done on the sender's station. The leader decides about a task,
    /// so it may refuse a report that a replica has let through.
    fn follow_letter(
        &mut self,
        step: &mut Step,
        letter: &Letter,
        to: &SeatId,
    ) -> Result<(), Refusal> {
        let sender = &letter.from.seat;
        let message = &letter.message;
        let caller_role =
            if letter.role == Role::Slave { CallerRole::Worker } else { CallerRole::Master };
        let draft = MessageDraft {
            kind: Some(message.kind),
            work: Work::clone(&message.work),
            ..MessageDraft::new(message.msg_id)
        };
        draft::kind_of(&draft, caller_role).map_err(|_| Refusal::NotEntitled)?;

        if caller_role == CallerRole::Master {
            if !self.state.workers.contains_key(to) {
                return Err(Refusal::SeatLeft);
            }
            if message.work.require_ack == Some(true) && self.check_ack_room(1).is_ok() {
                self.await_ack(step, message, to);
            }
            return Ok(());
        }

        let refusal = |failure: Failure| {
            if failure.code == Code::TaskNotYours {
                Refusal::TaskNotYours
            } else {
                Refusal::CollabFull
            }
        };
        let task =
            self.task_after(step.world, sender, caller_role, message, &[]).map_err(refusal)?;
        if let Some(task) = task {
            if matches!(message.kind, MessageType::Result | MessageType::Error) {
                self.note_answer(step, sender, &task.id);
            }
            self.apply(step, task, &[]);
        }
        self.unblock(step, sender);
        self.watch_worker(step, sender);
        Ok(())
    }
}
