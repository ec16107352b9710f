//! `ws_send_message`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::{
    collab::{Addressed, Command, Draft, Outcome},
    protocol::{
        error::{Code, Failure},
        ids::{CollabId, MsgId, SeatId},
        mail::{Message, MessageType, Stage, Why},
        text::{BadText, Body},
    },
    seat::SeatMsg,
    store::deliveries,
    tools::{Context, Tool, context::mismatch},
};

/// How long a send waits to learn what became of it.
const OUTCOME_WAIT: Duration = Duration::from_millis(190);
const DISPATCH_FIELDS: &[&str] = &[
    "toSessionIds",
    "taskId",
    "report",
    "evidence",
    "acceptance",
    "requireAck",
    "ackFor",
    "dependsOn",
    "paths",
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SendMessage {
    collab_id: CollabId,
    /// Up to 16,000 characters.
    text: String,
    /// Default: reply. progress also lands on the board; topic from the manager sets the topic.
    #[serde(default, rename = "type")]
    kind: MessageType,
    /// A station: its instanceId, name or address.
    to: Option<String>,
    /// A session: its code, id or unique name.
    to_session_id: Option<String>,
    /// The msgId that this answers.
    reply_to: Option<MsgId>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    msg_id: MsgId,
    delivery: Delivery,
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
    /// Of a send whose targets differ.
    Partial,
}

impl Tool for SendMessage {
    const NAME: &'static str = "ws_send_message";
    const ABOUT: &'static str = "Send a message in a collab: from a member to the manager, from \
        the manager to everyone unless `to` or `toSessionId` is given. ok means that it is stored \
        and will arrive once, or you get a notice; never resend a queued message.";
    const ALWAYS_LOADED: bool = true;
    type Output = Sent;

    fn code_for(argument: &str) -> Option<Code> {
        match argument {
            "text" => Some(Code::InvalidMessageText),
            "type" => Some(Code::InvalidMessageType),
            _ => DISPATCH_FIELDS.contains(&argument).then_some(Code::DispatchFieldRefused),
        }
    }

    async fn run(self, cx: &mut Context) -> Result<Sent, Failure> {
        let Self { collab_id, text, kind, to, to_session_id, reply_to } = self;
        let text = Body::try_from(text).map_err(|error| {
            let code = if error == BadText::Blank {
                Code::InvalidMessageText
            } else {
                Code::MessageTooLong
            };
            code.because(format!("text {error}."))
        })?;
        if let Some(earlier) = reply_to
            && !cx.hub.read(move |tx| deliveries::is_known(tx, collab_id, earlier)).await?
        {
            return Err(Code::InvalidArgument.because("replyTo is no message of this collab."));
        }
        let (msg_id, hop) = (MsgId(cx.hub.new_uuid()), cx.ask_seat(SeatMsg::Hop).await?);
        let message = Message { msg_id, kind, text, reply_to, hop };
        let command = Command::Send(Draft { message, station: to, session: to_session_id });
        let (watcher, mut receipts) = mpsc::unbounded_channel();
        let Outcome::Sent { msg_id, to } =
            cx.request(collab_id, command, None, Some(watcher)).await?
        else {
            return Err(mismatch());
        };

        let row = |Addressed { seat, held }| TargetRow {
            seat,
            status: Status::Queued,
            reason: held,
            msg_id,
        };
        let mut targets: Vec<_> = to.into_iter().map(row).collect();
        let is_unknown = |row: &TargetRow| row.status == Status::Queued && row.reason.is_none();
        let learn = async {
            while targets.iter().any(is_unknown)
                && let Some((station, receipt)) = receipts.recv().await
            {
                let seat = SeatId { station, session: receipt.session };
                for row in targets
                    .iter_mut()
                    .filter(|row| row.seat == seat && row.status == Status::Queued)
                {
                    (row.status, row.reason) = match receipt.stage {
                        Stage::Pushed | Stage::Seen => (Status::Delivered, None),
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
            row.reason = Some(world.why_unheard(row.seat.station));
        }
        Ok(Sent { msg_id, delivery: Delivery::of(targets) })
    }
}

impl Delivery {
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
