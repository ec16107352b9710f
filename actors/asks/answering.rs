//! Takes the person's answer to an ask of this station.

use waystation_protocol::{
    ask::{Answer, AnswerKind, Ask, Closing, Matter},
    error::{Code, Failure},
    ids::{CallId, CollabId, MsgId},
    person::{Action, Verb},
    text::clip,
    to_json,
};
use waystation_rules::{
    asks::Subject,
    collab::AnswerAsk,
    managed::{FinishTakeover, TakeOverOutcome},
    request::Caller,
};
use waystation_sqlite::Durability;
use waystation_store::{
    actions,
    asks::{self, AskRow, Source},
    calls,
};

use super::{Asks, orders, questions, rules};
use crate::{collab, hub::Hub, messages::GivenAnswer, peer};

impl Asks {
    pub(super) async fn answer(&mut self, given: GivenAnswer) -> Result<Action, Failure> {
        let hub = self.hub.clone();
        let GivenAnswer { ask: id, answer, from, call } = given.clone();
        let row = self
            .own_row(id)
            .await?
            .ok_or_else(|| Code::AskNotFound.because(format!("There is no ask {id}.")))?;
        let action = |verb, object: &str| Action::new(hub.time().now(), &from, verb, object);

        if let Some(closing) = &row.closing {
            // This very answer may have taken effect already, and its reply been lost.
            let is_repeat = match closing {
                Closing::Answered { call: first, .. } => *first == call,
                Closing::Withdrawn => hub.read(move |tx| calls::outcome(tx, call)).await?.is_some(),
                Closing::Expired => false,
            };
            return if is_repeat {
                Ok(action(Verb::Answered, &id.to_string()))
            } else {
                Err(closed(&row, closing))
            };
        }

        let unready = || Code::ToolTimeout.because("What the ask is about does not answer.");
        let ask = self.listed.get(&row.source.key()).cloned().ok_or_else(unready)?;
        check(&ask, &answer)?;
        // The effect comes first. If it is refused, the ask stays open for a better answer.
        match &row.source {
            Source::Collab(collab, subject) => answer_collab(&hub, *collab, subject, given).await?,
            Source::Rule(dir, record) => rules::answer(&hub, call, dir, record, &answer).await?,
            Source::Permission(_) => {
                orders::check_granted(&hub, &from, "answer a permission request")?
            }
            Source::Question(..) | Source::Copy(..) => {}
        }

        let action = action(verb(answer.kind, &ask.content.matter), &object(&ask));
        let closing = Closing::Answered { answer, from, at: action.ts, call };
        self.close(&row, closing, Some((call, action.clone()))).await?;
        Ok(action)
    }

    /// Ends an ask. The answer to a question enters its session's inbox in the same commit.
    pub(super) async fn close(
        &mut self,
        row: &AskRow,
        closing: Closing,
        action: Option<(CallId, Action)>,
    ) -> Result<(), Failure> {
        let notice = questions::notice(&self.hub, row, &closing);
        let stored_row = row.clone();
        let stored_closing = closing.clone();
        let stored = self.hub.update(Durability::Synced, move |tx| {
            if !asks::close(tx, &stored_row, &stored_closing)? {
                return Ok(());
            }
            if let Some((session, notice)) = &notice {
                asks::tell(tx, session, notice)?;
            }
            if let Some((call, action)) = &action {
                actions::record(tx, *call, action)?;
            }
            Ok(())
        });
        stored.await?;
        self.note_closing(row, closing);
        Ok(())
    }
}

fn verb(kind: AnswerKind, matter: &Matter) -> Verb {
    match kind {
        AnswerKind::Text => Verb::Answered,
        AnswerKind::Allow if matches!(matter, Matter::Permission(_)) => Verb::Allowed,
        AnswerKind::Allow => Verb::Accepted,
        AnswerKind::Deny if matter.is_only_dismissed() => Verb::Dismissed,
        AnswerKind::Deny => Verb::Denied,
        AnswerKind::Retry => Verb::Retried,
        AnswerKind::Cancel => Verb::Cancelled,
    }
}

/// Names an ask in the record of actions.
fn object(Ask { id, content, .. }: &Ask) -> String {
    let detail = match &content.matter {
        Matter::Permission(tool_use) => format!(" {}", tool_use.tool),
        Matter::Review { task } | Matter::FailedTask { task, .. } => format!(" {}", task.task_id.0),
        _ => String::new(),
    };
    format!("{id} {}{detail} · {}", content.matter, content.from)
}

fn check(ask: &Ask, answer: &Answer) -> Result<(), Failure> {
    let taken = ask.content.matter.answers();
    if taken.is_empty() {
        let problem =
            Code::InvalidArgument.because("This can be answered only in its session's own dialog.");
        return Err(problem.hint(format!("Go to the session {}.", ask.content.from.quoted())));
    }
    let has_text = answer.text.is_some();
    // Nobody is told when a freeze is dismissed.
    let takes_reason = !matches!(ask.content.matter, Matter::Freeze { .. });
    let fits = match answer.kind {
        AnswerKind::Text => has_text,
        AnswerKind::Allow | AnswerKind::Cancel => !has_text,
        AnswerKind::Deny => !has_text || takes_reason,
        AnswerKind::Retry => true,
    };
    if !taken.contains(&answer.kind) || !fits {
        let flag = |kind: &AnswerKind| match kind {
            AnswerKind::Text => "a text".into(),
            AnswerKind::Allow | AnswerKind::Cancel => format!("--{kind} with no text"),
            AnswerKind::Deny if !takes_reason => format!("--{kind} with no text"),
            AnswerKind::Deny | AnswerKind::Retry => format!("--{kind}"),
        };
        let flags: Vec<_> = taken.iter().map(flag).collect();
        let problem =
            format!("An ask of the kind {} does not take that answer.", ask.content.matter);
        return Err(Code::InvalidArgument
            .because(problem)
            .hint(format!("Give {}.", flags.join(", or "))));
    }
    Ok(())
}

fn closed(AskRow { id, .. }: &AskRow, closing: &Closing) -> Failure {
    Code::AskClosed.because(match closing {
        Closing::Answered { answer: Answer { kind, text }, from, at, .. } => {
            let answer = match (kind, text) {
                (AnswerKind::Text, Some(text)) => to_json(&clip(text.as_str(), 200)),
                _ => kind.to_string(),
            };
            format!("Ask {id} was answered from {from} at {at}: {answer}.")
        }
        Closing::Expired => format!("Ask {id} has expired with no answer."),
        Closing::Withdrawn => format!(
            "Ask {id} is gone: it was settled in a session, or what it was about has ended."
        ),
    })
}

async fn answer_collab(
    hub: &Hub,
    collab: CollabId,
    subject: &Subject,
    GivenAnswer { answer, from, call, .. }: GivenAnswer,
) -> Result<(), Failure> {
    let request =
        AnswerAsk { collab, subject: subject.clone(), answer, from, msg_id: MsgId(call.0) };
    let outcome = collab::request_as(hub, call, collab, (), request).await?;
    if let Some(TakeOverOutcome::CollectVotes { term, stations }) = outcome
        && let Subject::Freeze { session, .. } = subject
    {
        let votes = peer::takeover_votes(hub, collab, stations).await;
        let caller = Caller { session: session.clone(), consent: None };
        collab::request(hub, collab, caller, FinishTakeover { term, votes }).await?;
    }
    Ok(())
}
