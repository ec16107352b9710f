//! The tool `ws_delivery_status`, which shows how far a session's messages have got.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    budget::Budget,
    delivery::{Stage, Why},
    error::Failure,
    ids::{CollabId, MsgId, SessionId, StationId},
    is_false,
    mail::MessageType,
    time::Timestamp,
};
use waystation_store::{
    deliveries::{self, Delivery},
    tx::Tx,
};

use crate::tools::{Context, Tool};

const MAX_ROWS: u32 = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct DeliveryStatus {
    /// Absent: the newest 100 rows.
    msg_id: Option<MsgId>,
    collab_id: Option<CollabId>,
}

#[derive(Serialize)]
pub struct Rows {
    rows: Vec<Row>,
    #[serde(skip_serializing_if = "is_false")]
    more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    msg_id: MsgId,
    collab_id: CollabId,
    #[serde(rename = "type")]
    kind: MessageType,
    to_instance_id: StationId,
    to_session_id: SessionId,
    stage: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Why>,
    tier: Tier,
    created_at: Timestamp,
}

/// How far the message is known to have got, in three steps.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
enum Tier {
    Queued,
    AtPeer,
    Session,
}

impl Tool for DeliveryStatus {
    const NAME: &'static str = "ws_delivery_status";
    const ABOUT: &'static str = "How far this session's messages have got with each receiver, \
        newest first: stored, at-station, pushed, seen, acked, or else failed or unconfirmed.";
    const READ_ONLY: bool = true;
    type Output = Rows;

    async fn run(self, cx: &mut Context) -> Result<Rows, Failure> {
        let Self { msg_id, collab_id } = self;
        let sender = cx.session.clone();
        let read =
            move |tx: &Tx| deliveries::of_sender(tx, &sender, msg_id, collab_id, MAX_ROWS + 1);
        // To find those of one collab, it may pass over all that the session has sent in others.
        let mut deliveries = match (msg_id, collab_id) {
            (None, Some(_)) => cx.hub.read_long(read).await?,
            _ => cx.hub.read(read).await?,
        };
        let world = cx.hub.world();
        let has_older = deliveries.len() > MAX_ROWS as usize;

        // A post gets one row for each station, which shows the seat that it has got least far with.
        deliveries.dedup_by(|next, kept| {
            let is_same =
                kept.is_post && (kept.msg_id, kept.to.station) == (next.msg_id, next.to.station);
            if is_same && next.stage < kept.stage {
                std::mem::swap(next, kept);
            }
            is_same
        });
        let reason = |why: Option<Why>, stage: Stage, station: StationId| {
            let is_stale = why == Some(Why::Transferring) && world.is_unreachable(station);
            if why.is_some() && !is_stale {
                why
            } else if stage == Stage::Stored {
                Some(world.why_unheard(station))
            } else {
                None
            }
        };
        let row = |Delivery { msg_id, collab, kind, to, stage, why, created, .. }| Row {
            msg_id,
            collab_id: collab,
            kind,
            stage,
            reason: reason(why, stage, to.station),
            tier: match stage {
                Stage::Stored | Stage::Failed | Stage::Unconfirmed => Tier::Queued,
                Stage::AtStation => Tier::AtPeer,
                Stage::Pushed | Stage::Seen | Stage::Acked => Tier::Session,
            },
            to_instance_id: to.station,
            to_session_id: to.session,
            created_at: created,
        };

        let rows = deliveries.into_iter().take(MAX_ROWS as usize).map(row).collect();
        let (rows, was_cut) = Budget::beside(&()).fit(rows);
        let note =
            if rows.is_empty() { Some("This session has sent no such message.") } else { None };
        Ok(Rows { rows, more: has_older || was_cut, note })
    }
}
