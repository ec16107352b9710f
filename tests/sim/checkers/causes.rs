//! Why a message may fail, judging only by what the sessions and the nemesis did.
//!
//! A crash, a panic, a full disk or a partition is never a cause: mail must outlast those.

use serde_json::Value;
use waystation_protocol::delivery::Why;

use super::{direct, frames_can_expire};
use crate::sim::{client::Client, cluster::Cluster, nemesis::Fault, trace::Call};

/// The reasons that a notice may give for the failure of `send` to `receiver`.
pub fn possible(cluster: &Cluster, send: &Call, receiver: &Client) -> Vec<Why> {
    let sender = &cluster.agent(&send.caller.as_str().into()).unwrap().client;
    let history = CollabHistory { cluster, collab: send.collab() };
    let mut causes = Vec::new();

    if send.collab().is_null() {
        if frames_can_expire(cluster) {
            // A session that has been closed for longer than that is no longer known.
            causes.extend([Why::Expired, Why::SeatLeft]);
        }
        if direct::may_have_answered(cluster, receiver, sender, false) {
            causes.push(Why::Declined);
        }
        return causes;
    }
    if send.result.iter().any(|result| result.to_string().contains("invitee:")) {
        causes.push(Why::NeverJoined);
    }

    let can_expire = frames_can_expire(cluster) && sender.station.id != receiver.station.id;
    if can_expire {
        causes.push(Why::Expired);
    }
    // A station whose frames expire loses its seats, and a takeover unseats the manager.
    let may_lack_a_seat = history.may_have_left(receiver)
        || history.may_have_left(sender)
        || history.has_call("ws_take_over", |_| true)
        || can_expire;
    if may_lack_a_seat {
        causes.extend([Why::SeatLeft, Why::Refused]);
    }
    // A collab also ends when its last seat leaves.
    let may_have_ended = history.has_call("ws_end_collab", |_| true)
        || history.has_call("ws_decide", |_| true)
        || may_lack_a_seat;
    if may_have_ended {
        causes.push(Why::CollabEnded);
    }
    causes
}

struct CollabHistory<'a> {
    cluster: &'a Cluster,
    collab: &'a Value,
}

impl CollabHistory<'_> {
    /// Whether such a call in this collab may have had an effect.
    fn has_call(&self, tool: &str, is_meant: impl Fn(&Call) -> bool) -> bool {
        let calls = self.cluster.trace.calls();
        let mut here = calls.iter().filter(|call| call.collab() == self.collab);
        here.any(|call| call.tool == tool && !call.is_refused() && is_meant(call))
    }

    /// Whether the session has left, has been removed, or has been closed for longer than its grace.
    fn may_have_left(&self, client: &Client) -> bool {
        let unseats_it = |call: &Call| match call.arguments["sessionId"].as_str() {
            Some(removed) => removed == client.id.as_str(),
            None => call.caller == client.id,
        };
        let grace = client.station.running().config().seat_grace;
        let has_lapsed = self.cluster.trace.faults().iter().any(|injected| {
            injected.fault == Fault::ClientClosed
                && injected.session.as_ref() == Some(&client.id)
                && injected.ended - injected.began >= grace
        });
        has_lapsed || self.has_call("ws_leave_collab", unseats_it)
    }
}
