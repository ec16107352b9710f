//! How far a message has got by the time its send returns.

use std::time::Duration;

use serde::Serialize;
use tokio::sync::mpsc;
use waystation_protocol::{
    delivery::{Receipt, Stage, Why},
    ids::{MsgId, SeatId, StationId},
};
use waystation_rules::arguments::Addressed;
use waystation_store::deliveries;

use crate::tools::Context;

/// How long a send waits to learn what became of it.
const OUTCOME_WAIT: Duration = Duration::from_millis(190);

#[derive(Serialize)]
pub struct Delivery {
    state: Status,
    delivered: usize,
    queued: usize,
    failed: usize,
    /// None for direct mail that was delivered.
    #[serde(skip_serializing_if = "Option::is_none")]
    targets: Option<Vec<TargetRow>>,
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

impl TargetRow {
    fn reach(&mut self, stage: Stage, why: Option<Why>) {
        (self.status, self.reason) = match stage {
            Stage::Pushed | Stage::Seen | Stage::Acked => (Status::Delivered, None),
            Stage::Failed => (Status::Failed, why),
            Stage::Stored | Stage::AtStation => (Status::Queued, why),
            Stage::Unconfirmed => (Status::Queued, Some(Why::InFlight)),
        };
    }
}

impl Delivery {
    /// Waits up to `OUTCOME_WAIT` for a receipt from each target.
    pub async fn learn(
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
                    row.reach(receipt.stage, receipt.why);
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

    /// The delivery of a message that an earlier call has sent.
    pub async fn of_earlier(cx: &Context, msg_id: MsgId, seat: SeatId) -> Self {
        let mut delivery =
            Self::of(vec![TargetRow { seat, status: Status::Queued, reason: None, msg_id }]);
        delivery.update(cx).await;
        delivery
    }

    /// Brings the delivery to one receiver up to date, after the send has waited for an answer.
    pub async fn update(&mut self, cx: &Context) {
        let Some([row]) = self.targets.as_deref_mut() else { return };
        let sender = cx.session.clone();
        let msg_id = Some(row.msg_id);
        let stored =
            cx.hub.read(move |tx| deliveries::of_sender(tx, &sender, msg_id, None, 1)).await;
        if row.status == Status::Queued
            && let Some(now) = stored.unwrap_or_default().pop()
        {
            row.reach(now.stage, now.why.or(row.reason));
            *self = Self::of(self.targets.take().unwrap_or_default());
        }
    }

    pub fn has_failed(&self) -> bool {
        self.state == Status::Failed
    }

    pub fn waits_for(&self, why: Why) -> bool {
        self.targets.iter().flatten().any(|row| row.reason == Some(why))
    }

    /// Drops the list of targets if it would only repeat that the message was delivered.
    pub fn shorten(&mut self) {
        if self.state == Status::Delivered {
            self.targets = None;
        }
    }

    fn of(targets: Vec<TargetRow>) -> Self {
        let count = |status| targets.iter().filter(|row| row.status == status).count();
        let first = targets.first().map_or(Status::Queued, |row| row.status);
        Self {
            state: if count(first) == targets.len() { first } else { Status::Partial },
            delivered: count(Status::Delivered),
            queued: count(Status::Queued),
            failed: count(Status::Failed),
            targets: Some(targets),
        }
    }
}
