//! Wakes a client that can be told that it has mail, but cannot be relied on to take a push. The mail
//! stays unread until the model reads its inbox.

use std::time::Duration;

use tokio::time::Instant;
use waystation_protocol::{
    delivery::{Stage, Urgency},
    ids::Cursor,
    ipc::ToClient,
};
use waystation_rules::timing::Due;
use waystation_store::inbox;

use super::{SessionActor, actor::Timer, render::Bundle};
use crate::runtime::Cx;

/// Each wake signal costs the model a turn. While the mail of the last one is unread, new mail sends no
/// other for this long.
const WAKE_COOLDOWN: Duration = Duration::from_secs(60);

impl SessionActor {
    pub(super) async fn signal_wake(&mut self, cx: &mut Cx<Self>) {
        let id = self.id.clone();
        let in_transit = self.in_transit();
        let hub = self.hub.clone();
        let signalled = self.signalled;
        let is_cooling_down = cx.is_armed(&Timer::WakeCooldown);
        let due = self.hub.read(move |tx| {
            let Some(newest) = inbox::newest_waking(tx, &id, &in_transit)? else { return Ok(None) };
            if newest <= signalled {
                return Ok(None);
            }
            let oldest =
                inbox::backlog(tx, &id, (Stage::AtStation, Cursor::default()), &in_transit)?;
            let has_read_signalled = oldest
                .iter()
                .all(|(cursor, urgency)| *urgency != Urgency::Wake || *cursor > signalled);
            if is_cooling_down && !has_read_signalled {
                return Ok(None);
            }

            let bundle = Bundle::for_push(tx, &[(newest, Urgency::Wake)], usize::MAX, &hub)?;
            Ok(Some((newest, bundle.hop)))
        });

        let due = due.await;
        if let Some((newest, hop)) = self.or_retry(cx, due).flatten() {
            self.signalled = newest;
            self.chain = hop.map(|hop| (hop, Instant::now()));
            cx.arm(Timer::WakeCooldown, Due::In(WAKE_COOLDOWN));
            self.tell_bridge(ToClient::Bell);
        }
    }
}
