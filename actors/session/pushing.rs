//! Pushes what should wake the session, and tells senders at once why their mail waits.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;
use waystation_protocol::{
    delivery::{Receipt, Stage, Urgency, Why},
    ids::Cursor,
    ipc::ToClient,
    session::Wake,
};
use waystation_rules::timing::Due;
use waystation_sqlite::Durability;
use waystation_store::{
    committed::{EntryKind, NewInboxEntry},
    inbox,
};

use super::{SessionActor, actor::Timer, reading::Waiter, render::Bundle};
use crate::{
    messages::{CollabMsg, CollabsMsg, SessionMsg},
    runtime::Cx,
};

/// With the client's own wrapping, a push stays within 20,000 characters.
const PUSH_CHARS: usize = 19_500;
/// After this long, senders are told that a push is still in flight, because its bridge may be frozen.
const PUSH_OVERDUE: Duration = Duration::from_millis(150);

/// Whether the bridge can take a push.
pub(super) enum PushGate {
    Open,
    /// The client's rate limit is used up; the bridge will say when it is ready.
    Paced,
    Pushing {
        cursors: Vec<Cursor>,
        /// The entries that no hook or reply has offered. Only these are certainly unseen if the
        /// push fails.
        only_here: Vec<Cursor>,
        hop: Option<u32>,
        overdue: bool,
    },
}

impl PushGate {
    pub fn carrying(&self) -> &[Cursor] {
        match self {
            Self::Pushing { cursors, .. } => cursors,
            Self::Open | Self::Paced => &[],
        }
    }

    pub fn note_other_offer(&mut self, cursors: &[Cursor]) {
        if let Self::Pushing { only_here, .. } = self {
            only_here.retain(|cursor| !cursors.contains(cursor));
        }
    }
}

impl SessionActor {
    pub(super) fn arrived(&mut self, cx: &Cx<Self>, arrival: NewInboxEntry) {
        if self.leases.take_if_covered(&arrival) {
            return;
        }
        if arrival.urgency == Urgency::Wake {
            self.may_wake = true;
        }
        self.arrivals.push(arrival);
        self.schedule_pump(cx);
    }

    pub(super) fn look_again(&mut self, cx: &Cx<Self>) {
        self.may_wake = true;
        self.schedule_pump(cx);
    }

    fn schedule_pump(&mut self, cx: &Cx<Self>) {
        if !self.pump_due {
            self.pump_due = true;
            cx.me.tell(SessionMsg::Pump);
        }
    }

    /// Moves the session's mail on. Waiting calls are served before pushes, because a call leases its
    /// entries. In the other order, the model would get an entry in a push and again in the call.
    pub(super) async fn pump(&mut self, cx: &mut Cx<Self>) {
        self.pump_due = false;
        self.answer_askers(cx).await;
        for Waiter { query, searched, reply } in std::mem::take(&mut self.waiters) {
            if !reply.is_abandoned() {
                self.answer_read(cx, query, searched, reply).await;
            }
        }

        if self.may_wake && self.hold_reason().is_none() && self.is_open() {
            self.push(cx).await;
        }
        if self.may_wake && self.bridge.is_some() {
            match self.profile.wake {
                Wake::Bell => self.signal_wake(cx).await,
                _ => self.answer_wait_hook(cx).await,
            }
        }

        self.tell_senders();
    }

    fn is_open(&self) -> bool {
        self.bridge.as_ref().is_some_and(|bridge| matches!(bridge.gate, PushGate::Open))
    }

    /// Why mail that should wake the session cannot be pushed for now.
    fn hold_reason(&self) -> Option<Why> {
        match self.bridge.as_ref().map(|bridge| &bridge.gate) {
            None if !self.is_command_line() => Some(Why::SeatAway),
            None => Some(Why::InboxOnly),
            Some(_) if self.profile.wake != Wake::Push => Some(Why::InboxOnly),
            Some(PushGate::Paced) => Some(Why::Paced),
            Some(PushGate::Pushing { overdue: true, .. }) => Some(Why::InFlight),
            Some(PushGate::Open | PushGate::Pushing { .. }) => None,
        }
    }

    async fn push(&mut self, cx: &mut Cx<Self>) {
        let id = self.id.clone();
        let in_transit = self.in_transit();
        let questions = self.open_questions();
        let hub = self.hub.clone();
        let bundled = self.hub.update(Durability::Lazy, move |tx| {
            // An answer may have been stored since the waiting sends were served. Its arrival starts
            // another pump, which gives it to its send.
            let mut left_out = in_transit.clone();
            for (conversation, question) in &questions {
                left_out.extend(inbox::answers(tx, &id, *conversation, *question)?);
            }
            let waiting =
                inbox::backlog(tx, &id, (Stage::AtStation, Cursor::default()), &left_out)?;
            if waiting.iter().all(|(_, urgency)| *urgency != Urgency::Wake) {
                return Ok(None);
            }
            let bundle = Bundle::for_push(tx, &waiting, PUSH_CHARS, &hub)?;
            // The arrival of the notice that stands for an entry starts another pump.
            for (cursor, urgency) in
                waiting.iter().filter(|(cursor, _)| bundle.too_long.contains(cursor))
            {
                if let Some(item) = inbox::item(tx, *cursor)? {
                    inbox::point_to(tx, &id, &item, *urgency)?;
                }
            }
            // The entries are marked as offered before the push leaves. From then on the model may
            // have seen them, so they can no longer be reported as certainly undelivered.
            let only_here = inbox::offer(tx, &bundle.cursors)?;
            Ok(Some((bundle, only_here)))
        });
        let bundled = bundled.await;
        let bundled = self.or_retry(cx, bundled).flatten();
        self.may_wake = bundled.as_ref().is_some_and(|(bundle, _)| bundle.left_over > 0);

        let Some((bundle, only_here)) = bundled else { return };
        // The store has told the senders of these.
        self.arrivals.retain(|arrival| !bundle.too_long.contains(&arrival.cursor));
        if bundle.cursors.is_empty() {
            return;
        }
        let Some(bridge) = &mut self.bridge else { return };
        let cursors = bundle.cursors.clone();
        bridge.gate = PushGate::Pushing { cursors, only_here, hop: bundle.hop, overdue: false };
        cx.arm(Timer::PushOverdue, Due::In(PUSH_OVERDUE));
        self.tell_bridge(ToClient::Push(bundle.into_push()));
    }

    /// Takes the bridge's report on a push: whether it was written, and whether another may follow.
    pub(super) async fn pushed(&mut self, cx: &mut Cx<Self>, written: bool, ready: bool) {
        let Some(bridge) = &mut self.bridge else { return };
        let next_gate = if ready { PushGate::Open } else { PushGate::Paced };
        let gate = std::mem::replace(&mut bridge.gate, next_gate);
        cx.disarm(&Timer::PushOverdue);

        match gate {
            PushGate::Pushing { cursors, hop, .. } if written => {
                self.chain = hop.map(|hop| (hop, Instant::now()));
                cx.disarm(&Timer::TurnOver);
                self.note_written(cx, cursors).await;
            }
            PushGate::Pushing { only_here, .. } => {
                self.hub.update_later(move |tx| inbox::withdraw_offer(tx, &only_here));
                self.may_wake = true;
            }
            PushGate::Open | PushGate::Paced => {}
        }
        self.schedule_pump(cx);
    }

    pub(super) async fn note_written(&mut self, cx: &mut Cx<Self>, cursors: Vec<Cursor>) {
        self.arrivals.retain(|arrival| !cursors.contains(&arrival.cursor));
        self.unreceipted.pushed(&cursors, self.profile.presence);
        self.record(cx, cursors, Stage::Pushed).await;
    }

    pub(super) fn ready(&mut self, cx: &Cx<Self>) {
        if let Some(bridge) = &mut self.bridge
            && matches!(bridge.gate, PushGate::Paced)
        {
            bridge.gate = PushGate::Open;
        }
        self.schedule_pump(cx);
    }

    pub(super) fn push_overdue(&mut self, cx: &Cx<Self>) {
        if let Some(bridge) = &mut self.bridge
            && let PushGate::Pushing { overdue, .. } = &mut bridge.gate
        {
            *overdue = true;
        }
        self.schedule_pump(cx);
    }

    /// Tells the sender of each new entry why it is not being pushed.
    ///
    /// An entry that is in a push, or waiting behind one, stays in `arrivals` until the push ends. One
    /// that is in transit another way is dropped, because its sender will get a receipt.
    fn tell_senders(&mut self) {
        let in_transit = self.in_transit();
        let hold = self.hold_reason();
        let is_pushing = !self.is_open();
        let pushing = self.bridge.as_ref().map(|bridge| bridge.gate.carrying()).unwrap_or_default();

        let mut news = BTreeMap::<_, Vec<_>>::new();
        self.arrivals.retain(|arrival| {
            let EntryKind::Letter(sender, msg_id) = arrival.kind else { return false };
            let why = match arrival.urgency {
                _ if pushing.contains(&arrival.cursor) => return true,
                _ if in_transit.contains(&arrival.cursor) => return false,
                Urgency::Wake if hold.is_none() => return is_pushing,
                Urgency::Wake => hold,
                Urgency::Ride => Some(Why::ReplyChainLimit),
                Urgency::Quiet => Some(Why::Paced),
                Urgency::Muted | Urgency::Missed => Some(Why::Muted),
                Urgency::Summarised => Some(Why::InboxOnly),
            };
            let receipt = Receipt::new(msg_id, self.id.clone(), Stage::AtStation, why);
            news.entry((arrival.collab, sender)).or_default().push(receipt);
            false
        });

        for ((collab, sender), receipts) in news {
            self.hub.collabs.tell(CollabsMsg::To(collab, CollabMsg::Progress(sender, receipts)));
        }
    }
}
