//! The tool `ws_send_message`, which sends a message in any mode and reports how far it has got.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use waystation_protocol::{
    delivery::{Receipt, Stage, Why},
    error::{Code, Failure},
    glob::Glob,
    ids::{CollabId, ConfirmToken, EntryId, MsgId, SeatId, StationId},
    is_false,
    mail::MessageType,
    task::{Evidence, List, Report, TaskId, Work},
    task_status::TaskStatus,
    text::{BadText, Body},
};
use waystation_rules::{
    arguments::{Addressed, MessageDraft},
    collab, dispatch,
    request::Denial,
};
use waystation_store::deliveries;

use super::attaching;
use crate::{
    messages::SessionMsg,
    tools::{Context, Tool},
};

/// How long a send waits to learn what became of it.
const OUTCOME_WAIT: Duration = Duration::from_millis(190);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SendMessage {
    collab_id: CollabId,
    /// Up to 16,000 characters. In dispatch, with its fields: progress 800, result 3,000, others 4,000.
    text: Option<String>,
    /// reply (default), task, issue, stop, progress, topic. Managed: progress also lands on the board, and topic sets it.
    /// Dispatch: task, accept, cancel, result, progress, error, question, reply.
    #[serde(rename = "type")]
    kind: Option<MessageType>,
    /// Managed: a station, by instanceId, name or address.
    to: Option<String>,
    /// A session: its code, id or unique name.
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
    /// For a task: you are told if no ack comes.
    require_ack: Option<bool>,
    /// A task's msgId. Alone, or with text.
    ack_for: Option<MsgId>,
    /// For progress or a result; text is then optional.
    report: Option<Report>,
    /// For a result.
    evidence: Option<Evidence>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    /// None for an ack without text.
    #[serde(flatten)]
    message: Option<Posted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dispatch_id: Option<CollabId>,
    #[serde(flatten)]
    post: Option<Place>,
    /// Set if the board has it, or it was accepted.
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

#[derive(Serialize)]
struct Delivery {
    state: Status,
    delivered: usize,
    queued: usize,
    failed: usize,
    targets: Vec<TargetRow>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TargetRow {
    #[serde(flatten)]
    seat: SeatId,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Why>,
    msg_id: MsgId,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Status {
    Delivered,
    Queued,
    Failed,
    /// The targets of the send differ in their status.
    Partial,
}

impl Tool for SendMessage {
    const NAME: &'static str = "ws_send_message";
    const ABOUT: &'static str = "Send a message in a collab: from a member or worker to the manager \
        or master, and from them to everyone unless a target is given. In a forum it goes to all. ok means that it is stored \
        and will arrive once, or you get a notice; never resend a queued message.";
    const ALWAYS_LOADED: bool = true;
    type Output = Sent;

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
        let id = self.collab_id;
        let task_id = self.task_id.clone();
        let token = self.confirm_token;
        let files = self.files.take();
        let msg_id = MsgId(cx.hub.new_uuid());
        let hop = cx.ask_session(SessionMsg::Hop).await?;
        let mut draft = self.into_draft(msg_id, hop)?;
        if let Some(earlier) = draft.reply_to
            && !cx.hub.read(move |tx| deliveries::is_known(tx, id, earlier)).await?
        {
            return Err(Code::InvalidArgument.because("replyTo is no message of this collab."));
        }
        if let Some(files) = files
            && !cx.has_taken_effect().await?
        {
            attaching::attach(cx, id, &mut draft, files, token).await?;
        }

        let attachments = draft.files.clone();
        let (watcher, receipts) = mpsc::unbounded_channel();
        let acked = draft.ack_for.is_some();
        let watcher = Some((draft.msg_id, watcher));
        let outcome = match cx.request(id, collab::SendMessage(draft), None, watcher).await {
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

        let message = match outcome.message() {
            Some((msg_id, to)) => Some(Posted {
                msg_id,
                delivery: Delivery::learn(cx, msg_id, to, has_files, receipts).await,
            }),
            None => None,
        };
        let mut sent = Sent {
            message,
            dispatch_id: None,
            post: None,
            task: None,
            acked,
            warnings: Vec::new(),
        };
        match outcome {
            collab::Sent::Managed(_) => {}
            collab::Sent::Forum(posted) => {
                sent.post = Some(Place { post_id: posted.post, seq: posted.seq })
            }
            collab::Sent::Dispatch(outcome) => {
                sent.dispatch_id = Some(id);
                match outcome {
                    dispatch::Sent::Message(.., warning) => {
                        if let Some(warning) = warning {
                            sent.warnings.push(warning);
                        }
                    }
                    dispatch::Sent::Task { status, warnings, .. } => {
                        sent.task = Some(Booked { task_id, status });
                        sent.warnings = warnings;
                    }
                    dispatch::Sent::Acked(_) => {}
                }
            }
        }
        Ok(sent)
    }
}

impl SendMessage {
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
            ..
        } = self;
        let text = match self.text.map(Body::try_from) {
            None | Some(Err(BadText::Blank)) => None,
            Some(Ok(text)) => Some(text),
            Some(Err(BadText::TooLong { length, .. })) => {
                return Err(Code::MessageTooLong
                    .because(format!("text has {length} characters, more than any mode takes.")));
            }
            Some(Err(error)) => return Err(Code::MessageTooLong.because(format!("text {error}."))),
        };
        let work = Work {
            task_id,
            acceptance,
            report,
            evidence,
            require_ack,
            depends_on,
            paths,
            after: None,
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
            station,
            session,
            sessions,
        })
    }
}

impl Delivery {
    /// Waits up to `OUTCOME_WAIT` for a receipt from each target.
    async fn learn(
        cx: &Context,
        msg_id: MsgId,
        to: &[Addressed],
        has_files: bool,
        mut receipts: mpsc::UnboundedReceiver<(StationId, Receipt)>,
    ) -> Self {
        let row = |Addressed { seat, held }| TargetRow {
            seat,
            status: Status::Queued,
            reason: held,
            msg_id,
        };
        let mut targets: Vec<_> = to.iter().cloned().map(row).collect();
        let is_unknown = |row: &TargetRow| row.status == Status::Queued && row.reason.is_none();
        let learn = async {
            while targets.iter().any(is_unknown)
                && let Some((station, receipt)) = receipts.recv().await
            {
                let seat = SeatId { station, session: receipt.session };
                for row in &mut targets {
                    if row.seat != seat || row.status != Status::Queued {
                        continue;
                    }
                    (row.status, row.reason) = match receipt.stage {
                        Stage::Pushed | Stage::Seen | Stage::Acked => (Status::Delivered, None),
                        Stage::Failed => (Status::Failed, receipt.why),
                        Stage::Stored | Stage::AtStation => (Status::Queued, receipt.why),
                        Stage::Unconfirmed => (Status::Queued, Some(Why::InFlight)),
                    };
                }
            }
        };
        cx.hub.time().within(OUTCOME_WAIT, learn).await;

        let world = cx.hub.world();
        for row in targets.iter_mut().filter(|row| is_unknown(row)) {
            row.reason = Some(match world.why_unheard(row.seat.station) {
                Why::InFlight if has_files && row.seat.station != world.me => Why::Transferring,
                why => why,
            });
        }
        Self::of(targets)
    }

    fn of(targets: Vec<TargetRow>) -> Self {
        let count = |status| targets.iter().filter(|row| row.status == status).count();
        let first = targets.first().map_or(Status::Queued, |row| row.status);
        Self {
            state: if count(first) == targets.len() { first } else { Status::Partial },
            delivered: count(Status::Delivered),
            queued: count(Status::Queued),
            failed: count(Status::Failed),
            targets,
        }
    }
}
