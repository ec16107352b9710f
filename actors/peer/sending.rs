//! A peer's work on the outbox: send what is committed, and repeat it until it is acknowledged.

use std::time::Duration;

use waystation_protocol::{
    ids::CollabId,
    peer::{Ack, Data, Frame},
    time::millis,
};
use waystation_rules::{stream::Waiting, timing::Due};
use waystation_sqlite::{Durability, StoreError};
use waystation_store::outbox;

use super::actor::{ANSWER_LIMIT, Peer, PeerMsg, Timer};
use crate::{
    messages::SupervisorMsg,
    runtime::{Backoff, Cx},
};

/// The wait for an ack, which doubles with each retry. A link loses nothing while it lasts, so this
/// only covers frames that a restarting actor dropped.
const RESEND: Backoff =
    Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(16) };
/// The wait before trying again after the store has failed.
pub(super) const RETRY_PAUSE: Duration = Duration::from_secs(1);

impl Peer {
    /// Expires what is too old, and starts every stream again from what the store holds.
    pub(super) async fn reload(&mut self, cx: &mut Cx<Self>) {
        let station = self.station;
        let ttl = self.hub.config().message_ttl;
        let cutoff = cx.time().now() - ttl;
        let streams = self.hub.update(Durability::Synced, move |tx| {
            outbox::expire(tx, station, cutoff)?;
            outbox::streams(tx, station)
        });
        let Ok(streams) = streams.await else { return cx.arm(Timer::Retry, Due::In(RETRY_PAUSE)) };
        if let Some(oldest) = streams.values().min() {
            cx.arm(Timer::Expiry, Due::At(*oldest + ttl));
        }

        self.windows.clear();
        for collab in streams.into_keys() {
            self.posted(cx, collab);
        }
        self.load_erasures(cx).await;
        self.hub.supervisor.tell(SupervisorMsg::Reconsider);
    }

    pub(super) fn posted(&mut self, cx: &mut Cx<Self>, collab: CollabId) {
        self.windows.entry(collab).or_default().posted();
        cx.keep_armed(Timer::Expiry, Due::At(cx.time().now() + self.hub.config().message_ttl));
        self.schedule_pump(cx);
    }

    pub(super) fn resend(&mut self, cx: &mut Cx<Self>, collab: CollabId) {
        if let Some(window) = self.windows.get_mut(&collab) {
            window.retries = window.retries.saturating_add(1);
        }
        self.send_again(cx, collab);
    }

    pub(super) fn send_again(&mut self, cx: &mut Cx<Self>, collab: CollabId) {
        if let Some(window) = self.windows.get_mut(&collab) {
            window.rewind();
            self.schedule_pump(cx);
        }
    }

    pub(super) fn acked(&mut self, cx: &mut Cx<Self>, ack: &Ack) {
        let Some(window) = self.windows.get_mut(&ack.collab) else { return };
        let station = self.station;
        let collab = ack.collab;
        let rows = window.settle(ack);
        if rows.is_empty() {
            return;
        }

        // If this is lost, the rows are sent again and the receiver repeats its verdict.
        let settled = self.hub.update_later(move |tx| outbox::settle(tx, station, collab, &rows));
        let me = cx.me.clone();
        cx.spawn(async move {
            if !matches!(settled.await, Ok(Ok(()))) {
                me.tell(PeerMsg::Unsettled);
            }
        });
        cx.disarm(&Timer::Resend(collab));
        self.schedule_pump(cx);
    }

    pub(super) fn schedule_pump(&mut self, cx: &Cx<Self>) {
        if !self.pump_due {
            self.pump_due = true;
            cx.me.tell(PeerMsg::Pump);
        }
    }

    /// Sends as much of each stream as its window allows.
    pub(super) async fn pump(&mut self, cx: &mut Cx<Self>) {
        self.pump_due = false;
        if self.lines.current().is_none() {
            return;
        }
        if !self.windows.is_empty() && !self.is_compatible() {
            return;
        }

        for collab in self.windows.keys().copied().collect::<Vec<_>>() {
            if self.pump_stream(cx, collab).await.is_err() {
                cx.keep_armed(Timer::Retry, Due::In(RETRY_PAUSE));
            }
        }

        self.windows.retain(|_, window| !window.is_done());
        if self.windows.is_empty() {
            self.clear_mismatch();
            self.hub.supervisor.tell(SupervisorMsg::Reconsider);
        }
    }

    async fn pump_stream(&mut self, cx: &mut Cx<Self>, collab: CollabId) -> Result<(), StoreError> {
        let hub = &self.hub;
        let station = self.station;
        let Some(window) = self.windows.get_mut(&collab) else { return Ok(()) };
        if let Some((after, room)) = window.wants() {
            let limit = room as u32;
            let rows =
                hub.read(move |tx| outbox::waiting(tx, station, collab, after, limit)).await?;

            // Rows are marked as transmitted, with a sync, before they are sent. An expired row without
            // the mark is reported as certainly undelivered, which would be false if it had left.
            let fresh: Vec<_> =
                rows.iter().filter(|row| !row.transmitted).map(|row| row.id).collect();
            if !fresh.is_empty() {
                hub.update(Durability::Synced, move |tx| outbox::mark_transmitted(tx, &fresh))
                    .await?;
            }

            let (rows, floor) = window.admit(rows, room);
            for Waiting { epoch, seq, created, payload, .. } in rows {
                let age_ms = millis(cx.time().now().since(created));
                let serial = Some(hub.next_frame_serial());
                let data = Data { collab, epoch, seq, floor, age_ms, serial, payload };
                self.lines.send(hub, &Frame::Data(data));
                cx.keep_armed(Timer::Unanswered, Due::In(ANSWER_LIMIT));
            }
        }

        if window.is_waiting() {
            let patience = RESEND.pause(window.retries);
            cx.keep_armed(Timer::Resend(collab), Due::In(patience));
        }
        Ok(())
    }
}
