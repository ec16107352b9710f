//! Breaks the promises on the simulator's orders, to show that its checkers notice.

use std::sync::atomic::Ordering::Relaxed;

use super::{Collab, CollabMsg, Output};
use crate::{
    log::Excerpt,
    net::Count,
    peer,
    protocol::{
        ids::StationId,
        peer::{Data, Payload, Refusal},
    },
    world::World,
};

impl Collab {
    pub(super) fn mishear(&self, msg: CollabMsg) -> CollabMsg {
        let faults = &self.hub.runtime.faults;
        let is_frozen =
            || self.desk.summary(self.hub.id).is_some_and(|summary| summary.freeze().is_some());
        match (msg, *faults.swallow.lock().unwrap()) {
            (CollabMsg::Inbound(inbound, Ok(payload)), Some(is_meant)) if is_meant(&payload) => {
                CollabMsg::Inbound(inbound, Ok(Payload::Receipts { receipts: Vec::new() }))
            }
            (CollabMsg::Hint(..), Some(_)) => CollabMsg::Chores,
            (CollabMsg::Observe, _) if faults.no_good_news.load(Relaxed) && is_frozen() => {
                CollabMsg::Chores
            }
            (msg, _) => msg,
        }
    }

    pub(super) fn may_forward(&self) -> bool {
        !self.hub.runtime.faults.no_forwarding.load(Relaxed)
    }

    pub(super) fn sabotage(
        &mut self,
        world: &World,
        from: StationId,
        data: &Data,
        payload: Result<Payload, Refusal>,
        mut output: Output,
    ) -> Output {
        let faults = &self.hub.runtime.faults;
        if faults.no_deduplication.load(Relaxed) && output.counts.contains(&Count::DuplicateFrames)
        {
            let (_, again) = self.desk.take(world, from, data, (payload, Excerpt::default()), 0);
            output = Output { frames: output.frames, ..again };
        }
        if faults.ack_before_commit.load(Relaxed) {
            output.frames.drain(..).for_each(|(to, f)| self.hub.peers.tell(peer::Msg::Send(to, f)));
        }
        output
    }
}
