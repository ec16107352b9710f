//! Wakes a client that can be told of mail, but not trusted to take it. The mail stays unread.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    actor::{Seat, Timer},
    render::Bundle,
};
use crate::{
    protocol::{
        delivery::{Stage, Urgency},
        ipc::ToClient,
    },
    runtime::{Cx, Due},
    store::inbox,
};

/// Each bell costs a turn, so new mail rings no other for this long while the last is unanswered.
const ECHO: Duration = Duration::from_secs(60);

impl Seat {
    pub(super) async fn ring(&mut self, cx: &mut Cx<Self>) {
        let (id, in_transit, now) = (self.id.clone(), self.in_transit(), cx.time().now());
        let (rung, is_echoing) = (self.rung, cx.is_armed(&Timer::Echo));
        let due = self.hub.read(move |tx| {
            let mut waking = inbox::backlog(tx, &id, Stage::AtStation)?;
            waking.retain(|(cursor, urgency)| {
                *urgency == Urgency::Wake && !in_transit.contains(cursor)
            });
            let is_answered = waking.iter().all(|(cursor, _)| *cursor > rung);
            let newest =
                waking.last().filter(|(cursor, _)| *cursor > rung && (is_answered || !is_echoing));
            newest
                .map(|newest| {
                    Ok((newest.0, Bundle::for_push(tx, &[*newest], usize::MAX, now)?.hop))
                })
                .transpose()
        });
        let due = due.await;
        if let Some((newest, hop)) = self.or_retry(cx, due).flatten() {
            (self.rung, self.chain) = (newest, Some((hop, Instant::now())));
            cx.arm(Timer::Echo, Due::In(ECHO));
            self.tell_bridge(ToClient::Bell);
        }
    }
}
