//! The tool `ws_send_message`, which sends a message in any mode and reports how far it has got.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use waystation_protocol::{
    ask::AnswerOption,
    error::{Code, Failure},
    glob::Glob,
    ids::{CollabId, ConfirmToken, EntryId, MsgId},
    is_false,
    mail::{Author, MessageType},
    notice::Event,
    session::Toolset,
    task::{Check, Evidence, List, Report, TaskId, Work},
    task_status::TaskStatus,
    text::{BadText, Body},
};
use waystation_rules::{arguments::MessageDraft, collab, dispatch, request::Denial};
use waystation_store::deliveries;

use super::{
    attaching,
    direct::{self, Addressing, Route},
    outcome::Delivery,
    question::{self, Asked, Question},
};
use crate::{
    messages::SessionMsg,
    tools::{Context, Tool, arguments::Bounded, branches},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SendMessage {
    /// A session's name or code, NAME@STATION, or "user". In a managed collab: a station.
    to: Option<String>,
    /// Up to 16,000 characters. In dispatch: progress 800, result 3,000, others 4,000.
    text: Option<String>,
    /// With no collabId: wait this long for the answer, as reply.
    wait_ms: Option<Bounded<0, 110_000>>,
    /// Direct mail: you are told when the receiver's turn has ended.
    #[serde(default)]
    when_idle: bool,
    /// For "user": up to 8 likely answers.
    #[schemars(with = "Option<Vec<String>>")]
    options: Option<Vec<AnswerOption>>,
    collab_id: Option<CollabId>,
    /// Default: reply. Managed: progress also lands on the board, and topic sets it. Only in dispatch: result, error, cancel, accept.
    #[serde(rename = "type")]
    kind: Option<MessageType>,
    /// In a collab: one session's code, id or unique name.
    to_session_id: Option<String>,
    /// The msgId that this answers.
    reply_to: Option<MsgId>,
    /// Paths in this session's project folder: up to 16 files, 256 MiB in all.
    files: Option<Vec<String>>,
    /// For hidden files, once your user has agreed.
    confirm_token: Option<ConfirmToken>,
    /// Dispatch, as are all below: workers by code, ["all"], or ["any"] for the next free one, as for a new taskId with no target.
    #[schemars(extend("x-keeps-blank" = true))]
    to_session_ids: Option<Vec<String>>,
    /// 1-64 characters. Sending an open task to another worker reassigns it; text is then optional.
    task_id: Option<TaskId>,
    /// For a task: what makes it done.
    acceptance: Option<List<Body>>,
    /// For a task: it is sent once these tasks are done.
    depends_on: Option<List<TaskId>>,
    /// For a task: globs that it will change. Queued tasks that overlap take turns.
    paths: Option<List<Glob>>,
    /// For a task: a shell command in place of the group's check, or "none".
    #[schemars(with = "Option<String>")]
    check: Option<Check>,
    /// For a task: you are told if no ack comes.
    require_ack: Option<bool>,
    /// A task's msgId. Alone, or with text.
    ack_for: Option<MsgId>,
    /// For progress or a result; text is then optional.
    report: Option<Report>,
    /// For a result.
    evidence: Option<Evidence>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    /// None for an ack without text.
    #[serde(flatten)]
    message: Option<Posted>,
    #[serde(flatten)]
    direct: Option<direct::Outcome>,
    #[serde(flatten)]
    question: Option<Asked>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dispatch_id: Option<CollabId>,
    #[serde(flatten)]
    post: Option<Place>,
    /// Set if the board has it, or it was accepted or is being checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<Booked>,
    #[serde(skip_serializing_if = "is_false")]
    acked: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Posted {
    msg_id: MsgId,
    delivery: Delivery,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Booked {
    task_id: Option<TaskId>,
    status: TaskStatus,
}

/// Where a post stands in its forum.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Place {
    post_id: EntryId,
    seq: u32,
}

impl Tool for SendMessage {
    const NAME: &'static str = "ws_send_message";
    const ABOUT: &'static str = "Write to your user or another of their sessions: to and text, with waitMs to get its answer. \
        Or, with collabId, to the manager or master, and from them to everyone unless a target is given. ok means that it \
        will arrive once, or you get a notice; never resend a queued message.";
    const ALWAYS_LOADED: bool = true;
    type Output = Sent;

    fn unused_arguments(toolset: Toolset) -> &'static [&'static str] {
        match toolset {
            Toolset::Plain => &[
                "toSessionIds",
                "taskId",
                "acceptance",
                "dependsOn",
                "paths",
                "check",
                "requireAck",
                "ackFor",
                "report",
                "evidence",
            ],
            Toolset::Worker => {
                &["toSessionIds", "acceptance", "dependsOn", "paths", "check", "requireAck"]
            }
            Toolset::Master => &[],
        }
    }

    fn code_for(argument: &str) -> Option<Code> {
        Some(match argument {
            "text" => Code::InvalidMessageText,
            "type" => Code::InvalidMessageType,
            "toSessionIds" => Code::InvalidSessionIds,
            "taskId" => Code::InvalidTaskId,
            "acceptance" => Code::InvalidAcceptance,
            "dependsOn" => Code::InvalidDependency,
            "files" => Code::FileRefused,
            "requireAck" => Code::InvalidRequireAck,
            "ackFor" => Code::InvalidAckFor,
            "report" => Code::InvalidReport,
            "evidence" => Code::InvalidEvidence,
            _ => return None,
        })
    }

    async fn run(mut self, cx: &mut Context) -> Result<Sent, Failure> {
        let wait = Duration::from_millis(self.wait_ms.map_or(0, |Bounded(ms)| ms.into()));
        if question::is_for_user(cx, self.to.as_deref(), self.collab_id) {
            let asked = self.into_question(wait)?.ask(cx).await?;
            return Ok(Sent { question: Some(asked), ..Sent::default() });
        }
        if self.options.is_some() {
            return Err(Code::InvalidArgument.because(r#"options is only for to: "user"."#));
        }
        let needs_conversation = !wait.is_zero() || self.when_idle;
        let addressing = match self.collab_id {
            None => Addressing::Session(self.to.take(), self.to_session_id.take()),
            Some(id) => {
                Addressing::Collab { id, needs_conversation, needs_receiver: self.files.is_some() }
            }
        };
        let Route { collab: id, msg_id, receiver } = direct::route(cx, addressing).await?;
        if !wait.is_zero() {
            self.kind.get_or_insert(MessageType::Question);
        }

        // The wait begins before the message leaves, or a quick answer would be pushed.
        let answer =
            if wait.is_zero() { None } else { Some(direct::Answer::expect(cx, id, msg_id)) };
        let when_idle = self.when_idle;
        let mut sent = match receiver {
            Some(receiver) if cx.origin.question.is_some() => {
                let delivery = Delivery::of_earlier(cx, msg_id, receiver.seat.clone()).await;
                let direct = Some(direct::Outcome::new(id, receiver));
                Sent { message: Some(Posted { msg_id, delivery }), direct, ..Sent::default() }
            }
            receiver => self.send(cx, id, msg_id, receiver).await?,
        };
        if let Some(outcome) = &mut sent.direct
            && let Some(Posted { delivery, .. }) = &mut sent.message
        {
            if when_idle {
                sent.warnings.extend(outcome.idle_warning(cx));
            }
            if let Some(answer) = answer {
                outcome.wait_for(cx, answer, delivery, wait).await;
            }
            delivery.shorten();
        }
        Ok(sent)
    }
}

impl Sent {
    fn new(
        id: CollabId,
        outcome: collab::Sent,
        message: Option<Posted>,
        task_id: Option<TaskId>,
        acked: bool,
    ) -> Self {
        let mut sent = Self { message, acked, ..Self::default() };
        match outcome {
            collab::Sent::Managed(_) => {}
            collab::Sent::Direct(direct) => {
                sent.direct = Some(direct::Outcome::new(id, direct.receiver))
            }
            collab::Sent::Forum(posted) => {
                sent.post = Some(Place { post_id: posted.post, seq: posted.seq })
            }
            collab::Sent::Dispatch(outcome) => {
                sent.dispatch_id = Some(id);
                match outcome {
                    dispatch::Sent::Message(.., warning) => sent.warnings.extend(warning),
                    dispatch::Sent::Task { status, warnings, .. } => {
                        sent.task = Some(Booked { task_id, status });
                        sent.warnings = warnings;
                    }
                    dispatch::Sent::Acked(_) => {}
                }
            }
        }
        sent
    }
}

impl SendMessage {
    /// Sends the message in the collab `id`. For direct mail, `receiver` is the other session.
    async fn send(
        mut self,
        cx: &mut Context,
        id: CollabId,
        msg_id: MsgId,
        receiver: Option<Author>,
    ) -> Result<Sent, Failure> {
        let task_id = self.task_id.clone();
        let token = self.confirm_token;
        let files = self.files.take();
        let hop = cx.ask_session(SessionMsg::Hop).await?;
        let mut draft = self.into_draft(msg_id, hop)?;
        if let Some(earlier) = draft.reply_to
            && !cx.hub.read(move |tx| deliveries::is_known(tx, id, earlier)).await?
        {
            return Err(Code::InvalidArgument
                .because("replyTo is no message of this collab or conversation."));
        }
        let warnings = branches::before_send(cx, id, &draft).await?;
        if let Some(files) = files
            && !cx.has_taken_effect().await?
        {
            attaching::attach(cx, (id, receiver.as_ref()), &mut draft, files, token).await?;
        }

        let attachments = draft.files.clone();
        let acked = draft.ack_for.is_some();
        let (watcher, receipts) = mpsc::unbounded_channel();
        let watcher = Some((msg_id, watcher));
        let cover = cx.cover(id, move |notice| {
            notice.event == Event::DeliveryFailed && notice.about_msg_id == Some(msg_id)
        });
        let cover = cover.await?;
        let outcome = match receiver {
            Some(to) => cx.request(id, collab::SendDirect { to, draft }, None, watcher).await,
            None => cx.request(id, collab::SendMessage(draft), None, watcher).await,
        };
        let outcome = match outcome {
            Ok(outcome) => outcome.map_err(Denial::into_failure),
            Err(gone) => Err(gone.into()),
        };
        // After a timeout or a store failure the message may still have been stored, so its files stay.
        if let Some(attachments) = &attachments
            && let Err(failure) = &outcome
            && !matches!(failure.code, Code::ToolTimeout | Code::StoreFailed)
        {
            attaching::discard(cx, attachments).await;
        }
        let outcome = outcome?;
        let has_files = attachments.is_some();
        if has_files {
            cx.spend(token);
        }

        let mut message = None;
        if let Some((msg_id, to)) = outcome.message() {
            let delivery = Delivery::learn(cx, msg_id, to, has_files, receipts).await;
            if delivery.has_failed() {
                cx.lease = Some(cover);
            }
            message = Some(Posted { msg_id, delivery });
        }
        let mut sent = Sent::new(id, outcome, message, task_id, acked);
        sent.warnings.extend(warnings);
        Ok(sent)
    }

    fn into_question(self, wait: Duration) -> Result<Question, Failure> {
        // The person would never see these, so a send that has one is refused.
        let unshown = [
            ("files", self.files.is_some()),
            ("whenIdle", self.when_idle),
            ("toSessionId", self.to_session_id.is_some()),
            ("toSessionIds", self.to_session_ids.is_some()),
            ("ackFor", self.ack_for.is_some()),
            ("report", self.report.is_some()),
            ("evidence", self.evidence.is_some()),
            ("type", !matches!(self.kind, None | Some(MessageType::Question | MessageType::Reply))),
        ];
        if let Some((argument, _)) = unshown.iter().find(|(_, is_given)| *is_given) {
            let problem = Code::InvalidArgument
                .because(format!("A question for your user takes no such {argument}."));
            return Err(problem.hint("Give only to, text, options and waitMs."));
        }
        let options = self.options.unwrap_or_default();
        Ok(Question { text: body(self.text)?, options, collab: self.collab_id, wait })
    }

    fn into_draft(self, msg_id: MsgId, hop: u32) -> Result<MessageDraft, Failure> {
        let Self {
            kind,
            reply_to,
            ack_for,
            task_id,
            acceptance,
            report,
            evidence,
            require_ack,
            depends_on,
            paths,
            check,
            when_idle,
            ..
        } = self;
        let text = body(self.text)?;
        let work = Work {
            task_id,
            acceptance,
            report,
            evidence,
            require_ack,
            depends_on,
            paths,
            after: None,
            check,
            branch: None,
        };
        let station = self.to;
        let session = self.to_session_id;
        let sessions = self.to_session_ids;
        Ok(MessageDraft {
            msg_id,
            hop,
            kind,
            text,
            reply_to,
            work,
            files: None,
            ack_for,
            when_idle,
            is_from_user: false,
            station,
            session,
            sessions,
        })
    }
}

fn body(text: Option<String>) -> Result<Option<Body>, Failure> {
    match text.map(Body::try_from) {
        None | Some(Err(BadText::Blank)) => Ok(None),
        Some(Ok(text)) => Ok(Some(text)),
        Some(Err(BadText::TooLong { length, .. })) => Err(Code::MessageTooLong
            .because(format!("text has {length} characters, more than any mode takes."))),
        Some(Err(error)) => Err(Code::MessageTooLong.because(format!("text {error}."))),
    }
}
