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

/// The type of `draft`. Fails if its sender may not use that type, or if a field does not go with
/// it.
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
        return match field_beside_ack(draft) {
            Some(field) => {
                Err(Code::AckForConflict.because(format!("ackFor cannot come with {field}.")))
            }
            None => Ok(Reply),
        };
    }

    let kind = draft.kind.unwrap_or(if is_master { Assignment } else { Finished });
    if matches!(kind, NewTopic | Issue | Stop) {
        return Err(Code::InvalidMessageType
            .because(format!("A dispatch group has no type {kind}."))
            .hint("Use task, progress, result, error, question, reply, accept or cancel."));
    }
    if matches!(kind, Assignment | Accept | Cancel) && !is_master {
        return Err(Code::DispatchMasterRequired
            .because(format!("Only the master sends type {kind}."))
            .hint("Use progress, result, error, question or reply."));
    }

    let has_no =
        |code: Code, field| code.because(format!("A message of type {kind} has no {field}."));
    if work.report.is_some() && !matches!(kind, Progress | Finished) {
        let failure = has_no(Code::ReportNotAllowed, "report");
        return Err(match kind {
            MessageType::Error => failure.hint("Keep type error, and give the cause in text."),
            _ => failure,
        });
    }
    if work.evidence.is_some() && kind != Finished {
        return Err(has_no(Code::EvidenceNotAllowed, "evidence"));
    }
    if kind != Assignment {
        if work.acceptance.is_some() {
            return Err(has_no(Code::AcceptanceNotAllowed, "acceptance"));
        }
        if work.require_ack == Some(true) {
            return Err(has_no(Code::RequireAckNotAllowed, "requireAck"));
        }
        if work.depends_on.is_some() {
            return Err(
                has_no(Code::InvalidDependency, "dependsOn").hint("Only a task depends on others.")
            );
        }
        if work.check.is_some() || work.branch.is_some() {
            return Err(has_no(Code::InvalidArgument, "check").hint("Only a task has a check."));
        }
        if work.paths.is_some() {
            return Err(has_no(Code::InvalidArgument, "paths")
                .hint("Only a task has paths. To attach files, use files."));
        }
    }
    Ok(kind)
}

/// The name of the first field that is set although it cannot come with `ackFor`.
fn field_beside_ack(draft: &MessageDraft) -> Option<&'static str> {
    if let Some(field) = draft.work.any_field() {
        return Some(field);
    }
    let fields = [
        ("type", draft.kind.is_some()),
        ("replyTo", draft.reply_to.is_some()),
        ("files", draft.files.is_some()),
        ("toSessionIds", draft.has_session_list()),
        ("toSessionId", draft.session.is_some()),
    ];
    fields.into_iter().find(|(_, is_set)| *is_set).map(|(field, _)| field)
}

/// The text that was given, or a default for a message that needs none.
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

/// Checks the length of the text together with all the fields that are shown below it.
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
