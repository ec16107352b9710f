//! What a send does for `to: "user"`: it makes an ask, and can wait for the person's answer.

use std::time::Duration;

use serde::Serialize;
use waystation_protocol::{
    ask::{Answer, AnswerKind, AnswerOption, AskContent, Closing, Matter, NamedCollab, USER},
    error::{Code, Failure},
    ids::{AskId, CollabId, MsgId},
    person::UserText,
    text::{Body, MAX_MESSAGE_CHARS, check_length},
};

use crate::{messages::AsksMsg, tools::Context};

const MAX_OPTIONS: usize = 8;
const WILL_COME: &str = "Your user's answer will come as mail, so do not ask again.";
const OWN_WORDS: &str = "The reply is your user's own words.";
const UNANSWERED: &str = "The question is closed with no answer. Take that as no consent.";

pub struct Question {
    pub text: Option<Body>,
    pub options: Vec<AnswerOption>,
    pub collab: Option<CollabId>,
    pub wait: Duration,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Asked {
    msg_id: MsgId,
    to: &'static str,
    ask_id: AskId,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply: Option<UsersReply>,
    /// The person has dismissed it, or it has expired.
    #[serde(skip_serializing_if = "Option::is_none")]
    unanswered: Option<Unanswered>,
    note: &'static str,
}

#[derive(Serialize)]
struct UsersReply {
    from: &'static str,
    text: UserText,
}

#[derive(Serialize)]
struct Unanswered {
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<UserText>,
}

/// With a collab, `to` names a station. One that is called "user" keeps its mail.
pub fn is_for_user(cx: &Context, to: Option<&str>, collab: Option<CollabId>) -> bool {
    let world = cx.hub.world();
    let mut names =
        world.stations.values().map(|known| &known.name).chain([&world.config.identity_name]);
    let is_station = collab.is_some() && names.any(|name| Some(name.as_str()) == to);
    to.is_some_and(|to| to.trim_start_matches('@').eq_ignore_ascii_case(USER)) && !is_station
}

impl Question {
    pub async fn ask(self, cx: &mut Context) -> Result<Asked, Failure> {
        let Self { text, options, collab, wait } = self;
        let text =
            text.ok_or_else(|| Code::InvalidMessageText.because("A question needs text."))?;
        check_length(text.as_str(), MAX_MESSAGE_CHARS)
            .map_err(|error| Code::MessageTooLong.because(format!("text {error}.")))?;
        if options.len() > MAX_OPTIONS {
            return Err(Code::InvalidArgument
                .because(format!("options has more than {MAX_OPTIONS} items.")));
        }

        let world = cx.hub.world();
        let own_group = world.group_of(&cx.session);
        let summary = match collab.or(own_group) {
            Some(id) => cx
                .summary(id)
                .await?
                .filter(|it| it.seats.contains_key(&cx.session) || own_group == Some(id)),
            None => None,
        };
        let content = AskContent {
            from: world.name_of(&cx.session),
            collab: summary
                .map(|summary| NamedCollab { id: summary.id, name: summary.name.clone() }),
            words: Some(text),
            matter: Matter::Question { options },
        };

        // A repeat of the call has the same id, and so makes no second ask.
        let msg_id = cx.origin.question.unwrap_or(MsgId(cx.call.0));
        // The cover begins before the ask does, or a quick answer would be pushed as well.
        let cover =
            cx.cover(CollabId::NONE, move |notice| notice.about_msg_id == Some(msg_id)).await?;
        let hub = cx.hub.clone();
        let open =
            |reply| AsksMsg::Question(cx.session.clone(), msg_id, content.clone().into(), reply);
        let ask_id = hub.asks.ask_with_retry(hub.time(), open).await??;

        let mut asked =
            Asked { msg_id, to: USER, ask_id, reply: None, unanswered: None, note: WILL_COME };
        if wait.is_zero() {
            return Ok(asked);
        }
        let closing = hub.asks.ask_with_retry(hub.time(), |reply| AsksMsg::Await(ask_id, reply));
        let closing = hub.time().within(wait, cx.stopping.run_until_cancelled(closing)).await;
        let Some(Some(Ok(closing))) = closing else { return Ok(asked) };

        asked.note = UNANSWERED;
        match closing {
            Closing::Answered {
                answer: Answer { kind: AnswerKind::Text, text: Some(text) },
                ..
            } => {
                asked.reply = Some(UsersReply { from: USER, text });
                asked.note = OWN_WORDS;
            }
            Closing::Answered { answer, .. } => {
                asked.unanswered = Some(Unanswered { reason: answer.text })
            }
            Closing::Expired | Closing::Withdrawn => {
                asked.unanswered = Some(Unanswered { reason: None })
            }
        }
        cx.lease = Some(cover);
        Ok(asked)
    }
}
