//! Breaks the promises on the simulator's orders, to show that its checkers notice.

use std::sync::atomic::Ordering::Relaxed;

use waystation_protocol::{
    count::Count,
    ids::StationId,
    peer::{Data, Payload, Refusal},
};
use waystation_rules::{log_index::Excerpt, machine::Output, world::World};

use super::CollabActor;
use crate::messages::{CollabMsg, PeersMsg};

impl CollabActor {
    pub(super) fn mishear(&self, msg: CollabMsg) -> CollabMsg {
        let faults = &self.hub.runtime.faults;
        let is_frozen =
            || self.machine.summary(self.hub.id).is_some_and(|summary| summary.freeze().is_some());
        match (msg, *faults.swallow.lock().unwrap()) {
            (CollabMsg::Inbound(inbound, Ok(payload)), Some(is_meant)) if is_meant(&payload) => {
                CollabMsg::Inbound(inbound, Ok(Payload::Receipts { receipts: Vec::new() }))
            }
            (CollabMsg::Hint(..), Some(_)) => CollabMsg::ReportProgress,
            (CollabMsg::Observe, _) if faults.no_good_news.load(Relaxed) && is_frozen() => {
                CollabMsg::ReportProgress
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
        if faults.no_deduplication.load(Relaxed)
            && output.early.counts.contains(&Count::DuplicateFrames)
        {
            let (_, again) = self.machine.take(world, from, data, (payload, Excerpt::default()), 0);
            let frames = output.after_commit.frames;
            output = again;
            output.after_commit.frames = frames;
        }
        if faults.ack_before_commit.load(Relaxed) {
            output
                .after_commit
                .frames
                .drain(..)
                .for_each(|(to, f)| self.hub.peers.tell(PeersMsg::Send(to, f)));
        }
        output
    }
}
