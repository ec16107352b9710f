//! The calls that answer a letter, written out so that a model picks our tool and fills it in right.

use serde::Serialize;
use waystation_protocol::{
    ids::{CollabId, MsgId, SessionCode},
    mail::{Author, Letter, Message, MessageType},
    session::Role,
    task::TaskId,
    to_json,
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Arguments<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    collab_id: Option<CollabId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to_session_id: Option<SessionCode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to_session_ids: Option<[SessionCode; 1]>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<MessageType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<&'a TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ack_for: Option<MsgId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_to: Option<MsgId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'static str>,
}

fn written_out(arguments: &Arguments) -> String {
    format!("use the waystation tool ws_send_message {}", to_json(arguments))
}

/// The call that sends direct mail to `receiver`. A name may be shared or change, so it gives the code.
pub(super) fn direct_call(receiver: &Author, reply_to: Option<MsgId>) -> String {
    let to = format!("{}@{}", receiver.seat.session.code(), receiver.identity_name);
    written_out(&Arguments { to: Some(to), reply_to, text: Some("..."), ..Default::default() })
}

pub(super) fn lines(collab: CollabId, letter: &Letter) -> String {
    let call = |arguments| written_out(&Arguments { collab_id: Some(collab), ..arguments });
    let Message { msg_id, work, .. } = &letter.message;
    let sender = letter.from.seat.session.code();
    let text = Arguments { text: Some("..."), ..Default::default() };
    let reply = Some(MessageType::Reply);

    if letter.is_delegated() {
        let ack = if work.require_ack.is_some() {
            let ack = call(Arguments { ack_for: Some(*msg_id), ..Default::default() });
            format!("First confirm that you have it: {ack}\n")
        } else {
            String::new()
        };
        let result = call(Arguments {
            kind: Some(MessageType::Result),
            task_id: work.task_id.as_ref(),
            ..text
        });
        return format!(
            "{ack}When it is done, {result}, with report and evidence. If it cannot be done, send type error.\n"
        );
    }

    // Without a name, a manager's or a master's answer would go to everyone.
    let answer = match letter.role {
        Role::Manager | Role::Originator => call(text),
        Role::Member if letter.is_post => call(text),
        Role::Member => call(Arguments { to_session_id: Some(sender), ..text }),
        Role::Master => call(Arguments { kind: reply, ..text }),
        Role::Slave => call(Arguments { to_session_ids: Some([sender]), kind: reply, ..text }),
        // Many shells share one session, so an answer must say which of them it is for.
        Role::Peer if letter.from.seat.session.is_command_line() => {
            direct_call(&letter.from, Some(*msg_id))
        }
        Role::Peer => direct_call(&letter.from, None),
    };
    match letter.message.kind {
        MessageType::Question => format!("To answer, {answer}\n"),
        _ => format!("If an answer is needed, {answer}\n"),
    }
}
