//! Wakes a client that can be told of mail, but not trusted to take it. The mail stays unread.

use std::time::Duration;

use tokio::time::Instant;
use waystation_protocol::{
    delivery::{Stage, Urgency},
    ipc::ToClient,
};
use waystation_rules::timing::Due;
use waystation_store::inbox;

use super::{SessionActor, actor::Timer, render::Bundle};
use crate::runtime::Cx;

/// Each bell costs a turn, so new mail rings no other for this long while the last is unanswered.
const WAKE_COOLDOWN: Duration = Duration::from_secs(60);

impl SessionActor {
    pub(super) async fn signal_wake(&mut self, cx: &mut Cx<Self>) {
        let id = self.id.clone();
        let in_transit = self.in_transit();
        let hub = self.hub.clone();
        let signalled = self.signalled;
        let is_cooling_down = cx.is_armed(&Timer::WakeCooldown);
        let due = self.hub.read(move |tx| {
            let mut waking = inbox::backlog(tx, &id, Stage::AtStation)?;
            waking.retain(|(cursor, urgency)| {
                *urgency == Urgency::Wake && !in_transit.contains(cursor)
            });
            let is_answered = waking.iter().all(|(cursor, _)| *cursor > signalled);
            let newest = waking
                .last()
                .filter(|(cursor, _)| *cursor > signalled && (is_answered || !is_cooling_down));
            newest
                .map(|newest| {
                    Ok((newest.0, Bundle::for_push(tx, &[*newest], usize::MAX, &hub)?.hop))
                })
                .transpose()
        });
        let due = due.await;
        if let Some((newest, hop)) = self.or_retry(cx, due).flatten() {
            self.signalled = newest;
            self.chain = Some((hop, Instant::now()));
            cx.arm(Timer::WakeCooldown, Due::In(WAKE_COOLDOWN));
            self.tell_bridge(ToClient::Bell);
        }
    }
}
