//! What a message may carry, by its type and its sender.

use waystation_protocol::{
    config::DispatchConfig,
    error::{Code, Failure},
    mail::MessageType,
    task::{Point, Work},
    text::check_length,
};

use super::CallerRole;
use crate::arguments::MessageDraft;

/// The type that `draft` has, if its fields go with that.
pub(super) fn kind_of(
    draft: &MessageDraft,
    caller_role: CallerRole,
) -> Result<MessageType, Failure> {
    use MessageType::{
        Accept, Cancel, Issue, Progress, Reply, Result as Finished, Stop, Task as Assignment,
        Topic as NewTopic,
    };
    let work = &draft.work;
    let is_master = caller_role == CallerRole::Master;
    if draft.station.is_some() {
        return Err(Code::DispatchTargetsRefused
            .because("`to` names a station, and a group addresses only sessions."));
    }
    if draft.ack_for.is_some() {
        let others = [
            work.any_field(),
            draft.kind.map(|_| "type"),
            draft.reply_to.map(|_| "replyTo"),
            draft.files.as_ref().map(|_| "files"),
            draft.sessions.iter().flatten().next().map(|_| "toSessionIds"),
            draft.session.as_ref().map(|_| "toSessionId"),
        ];
        let conflict =
            |field| Err(Code::AckForConflict.because(format!("ackFor cannot come with {field}.")));
        return others.into_iter().flatten().next().map_or(Ok(Reply), conflict);
    }
    let kind = draft.kind.unwrap_or(if is_master { Assignment } else { Finished });
    let not_on =
        |code: Code, field| Err(code.because(format!("A message of type {kind} has no {field}.")));
    match kind {
        NewTopic | Issue | Stop => Err(Code::InvalidMessageType
            .because(format!("A dispatch group has no type {kind}."))
            .hint("Use task, progress, result, error, question, reply, accept or cancel.")),
        Assignment | Accept | Cancel if !is_master => Err(Code::DispatchMasterRequired
            .because(format!("Only the master sends type {kind}."))
            .hint("Use progress, result, error, question or reply.")),
        _ if work.report.is_some() && !matches!(kind, Progress | Finished) => {
            not_on(Code::ReportNotAllowed, "report").map_err(|failure: Failure| match kind {
                MessageType::Error => failure.hint("Keep type error, and give the cause in text."),
                _ => failure,
            })
        }
        _ if work.evidence.is_some() && kind != Finished => {
            not_on(Code::EvidenceNotAllowed, "evidence")
        }
        _ if work.acceptance.is_some() && kind != Assignment => {
            not_on(Code::AcceptanceNotAllowed, "acceptance")
        }
        _ if work.require_ack == Some(true) && kind != Assignment => {
            not_on(Code::RequireAckNotAllowed, "requireAck")
        }
        _ if work.depends_on.is_some() && kind != Assignment => {
            not_on(Code::InvalidDependency, "dependsOn")
                .map_err(|failure: Failure| failure.hint("Only a task depends on others."))
        }
        _ if work.paths.is_some() && kind != Assignment => not_on(Code::InvalidArgument, "paths")
            .map_err(|failure: Failure| {
                failure.hint("Only a task has paths. To attach files, use files.")
            }),
        _ => Ok(kind),
    }
}

/// The text that was given, or that which stands in for it.
pub(super) fn text_of(draft: &MessageDraft, kind: MessageType) -> Result<&str, Failure> {
    match &draft.text {
        Some(text) => Ok(text.as_str()),
        None if draft.work.report.is_some() => {
            Ok(draft.work.summary().map_or("A report.", Point::as_str))
        }
        None if kind == MessageType::Cancel => Ok("This task is cancelled. Stop working on it."),
        None if kind == MessageType::Accept => Ok("Your result is accepted."),
        None => Err(draft.lacks_text()),
    }
}

/// Counts the text with all that is shown below it.
pub(super) fn check_size(
    config: &DispatchConfig,
    kind: MessageType,
    text: &str,
    work: &Work,
) -> Result<(), Failure> {
    let (key, limit) = match kind {
        MessageType::Progress => ("progress", config.progress_chars),
        MessageType::Result => ("result", config.result_chars),
        _ => ("text", config.text_chars),
    };
    check_length(&work.below(text), limit).map_err(|error| {
        let problem =
            format!("This {kind}, with its fields, {error} (dispatch.message_limits.{key}).");
        Code::MessageTooLong
            .because(problem)
            .hint("Put the long part in a file, and send a summary with its path.")
    })
}
