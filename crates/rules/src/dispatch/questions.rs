//! Workers' questions. One that the master leaves unanswered for `blocked_ms` goes to the person.

use waystation_protocol::{
    ids::{MsgId, SeatId},
    mail::{Message, MessageType},
};

use super::{Group, state::OpenQuestion};
use crate::step::Step;

/// The most open questions of one worker. A new one replaces the oldest, which stays in the master's inbox.
const MAX_QUESTIONS: usize = 4;

impl Group {
    /// Takes a worker's message to the master. The end of a task ends the questions about it.
    pub(super) fn note_question(&mut self, step: &mut Step, seat: &SeatId, message: &Message) {
        let task_id = &message.work.task_id;
        if matches!(message.kind, MessageType::Result | MessageType::Error) {
            self.close_questions(step, seat, |it| it.task_id.is_none() || it.task_id == *task_id);
        }
        if message.kind != MessageType::Question || !self.is_leader(step.world) {
            return;
        }
        let Some(worker) = self.state.workers.get_mut(seat) else { return };
        if worker.questions.len() >= MAX_QUESTIONS {
            worker.questions.remove(0);
        }
        let msg_id = message.msg_id;
        worker.questions.push(OpenQuestion { msg_id, task_id: task_id.clone(), is_overdue: false });
        self.watches.questions.start(&msg_id, step.world.uptime);
        step.save();
    }

    /// Takes the master's message to a worker. Unless it names the one question that it answers, it
    /// answers all. A task, or a message about one, answers only the questions about that task.
    pub(super) fn note_reply(&mut self, step: &mut Step, seat: &SeatId, message: &Message) {
        let is_talk = matches!(message.kind, MessageType::Reply | MessageType::Question);
        let task_id = &message.work.task_id;
        self.close_questions(step, seat, |question| match message.reply_to {
            Some(answered) if answered == question.msg_id => true,
            _ if task_id.is_some() && *task_id == question.task_id => true,
            Some(_) => false,
            None => task_id.is_none() || (is_talk && question.task_id.is_none()),
        });
    }

    fn close_questions(
        &mut self,
        step: &mut Step,
        seat: &SeatId,
        is_closed: impl Fn(&OpenQuestion) -> bool,
    ) {
        let Some(worker) = self.state.workers.get_mut(seat) else { return };
        for closed in worker.questions.extract_if(.., |question| is_closed(question)) {
            self.watches.questions.stop(&closed.msg_id);
            step.save();
        }
    }

    pub(super) fn on_question_overdue(&mut self, step: &mut Step, msg_id: MsgId) {
        let mut questions =
            self.state.workers.values_mut().flat_map(|worker| &mut worker.questions);
        if let Some(question) = questions.find(|question| question.msg_id == msg_id) {
            question.is_overdue = true;
            step.save();
        }
    }
}
