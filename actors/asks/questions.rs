//! Sessions' questions for the person, and how a session learns what has become of one.

use waystation_protocol::{
    ask::{Answer, AnswerKind, AskContent, Closing},
    error::{Code, Failure},
    ids::{AskId, MsgId, SessionId},
    notice::{Event, Notice},
    text::clip,
    time::spoken,
    to_json,
};
use waystation_rules::timing::Due;
use waystation_sqlite::Durability;
use waystation_store::{
    asks::{self, AskRow, Source},
    sessions,
};

use super::{Asks, Timer, sources::Found};
use crate::{
    hub::Hub,
    runtime::{Cx, Reply},
};

pub(super) const MAX_OPEN: usize = 100;
const MAX_OF_SESSION: usize = 10;
/// An answer repeats this much of its question, which the session may have lost in a compaction.
const QUOTED_CHARS: usize = 120;

impl Asks {
    fn open_questions(&self) -> impl Iterator<Item = (&AskRow, &SessionId)> {
        self.rows.values().filter_map(|row| match &row.source {
            Source::Question(session, _) if row.is_open() => Some((row, session)),
            _ => None,
        })
    }

    pub(super) async fn open_question(
        &mut self,
        session: SessionId,
        msg_id: MsgId,
        content: AskContent,
    ) -> Result<AskId, Failure> {
        let source = Source::Question(session.clone(), msg_id);
        if let Some(row) = self.rows.get(&source.key()) {
            return Ok(row.id);
        }
        let full = |problem: String| {
            Err(Code::LimitReached.because(problem).hint("Wait for your user to answer some."))
        };
        if self.open_questions().filter(|(_, asker)| **asker == session).count() >= MAX_OF_SESSION {
            return full(format!("This session has {MAX_OF_SESSION} open questions."));
        }
        if self.open_questions().count() >= MAX_OPEN {
            return full(format!("This station has {MAX_OPEN} open questions."));
        }

        let id = AskId(self.hub.random());
        let stored = self
            .hub
            .update(Durability::Synced, move |tx| asks::open(tx, &source, id, Some(&content)));
        let row = stored.await?;
        let id = row.id;
        self.rows.insert(row.source.key(), row);
        Ok(id)
    }

    /// If the store fails, the reply is dropped, and the send asks again.
    pub(super) async fn await_closing(&mut self, id: AskId, reply: Reply<Closing>) {
        match self.own_row(id).await {
            Ok(Some(AskRow { closing: Some(closing), .. })) => reply.send(closing),
            Ok(Some(_)) => self.waiters.push((id, reply)),
            Ok(None) => reply.send(Closing::Withdrawn),
            Err(_) => {}
        }
    }

    /// A question stays while its session is closed, because the answer waits for the resume.
    pub(super) async fn find_questions(&self, found: &mut Found) {
        for (row, session) in self.open_questions() {
            if let Some(content) = &row.question
                && !has_gone_for_good(&self.hub, session).await
            {
                self.add_source(found, row.source.clone(), || content.clone());
            }
        }
    }

    pub(super) async fn expire_questions(&mut self, cx: &mut Cx<Self>) -> Result<(), Failure> {
        let ttl = self.hub.config().message_ttl;
        loop {
            let oldest = self.open_questions().map(|(row, _)| row).min_by_key(|row| row.since);
            let Some(row) = oldest.cloned() else { return Ok(()) };
            let deadline = row.since + ttl;
            if deadline > cx.time().now() {
                let next = Timer::QuestionExpiry(deadline);
                cx.keep_timers(|timer| {
                    !matches!(timer, Timer::QuestionExpiry(_)) || *timer == next
                });
                cx.keep_armed(next, Due::At(deadline));
                return Ok(());
            }
            self.close(&row, Closing::Expired, None).await?;
        }
    }
}

/// Whether it was a worker, which nobody resumes. In doubt it was not.
async fn has_gone_for_good(hub: &Hub, session: &SessionId) -> bool {
    let directory = &hub.directory;
    if directory.sessions.get(session).is_some() || directory.closed_sessions.get(session).is_some()
    {
        return false;
    }
    let session = session.clone();
    hub.read(move |tx| sessions::has_gone_for_good(tx, &session)).await.unwrap_or(false)
}

/// What the session that has asked is told. None unless the ask is a question.
pub(super) fn notice(hub: &Hub, row: &AskRow, closing: &Closing) -> Option<(SessionId, Notice)> {
    let Source::Question(session, msg_id) = &row.source else { return None };
    let question = clip(row.question.as_ref()?.words.as_ref()?.as_str(), QUOTED_CHARS);
    let unanswered = |what: String| {
        let text = format!("Your question {} {what}. Take that as no consent.", to_json(&question));
        Event::QuestionUnanswered.saying(text)
    };
    let notice = match closing {
        Closing::Answered {
            answer: Answer { kind: AnswerKind::Text, text: Some(text) }, ..
        } => Notice { question: Some(question), ..Event::UserMessage.saying(text.as_str()) },
        Closing::Answered { answer: Answer { text: Some(reason), .. }, .. } => {
            unanswered(format!("was dismissed by your user, who says {}", to_json(reason)))
        }
        Closing::Answered { .. } => unanswered("was dismissed by your user".into()),
        Closing::Expired | Closing::Withdrawn => unanswered(format!(
            "has had no answer for {}, and is closed",
            spoken(hub.config().message_ttl)
        )),
    };
    Some((session.clone(), Notice { about_msg_id: Some(*msg_id), ..notice }))
}
