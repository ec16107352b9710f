//! The bugs that the simulator can switch on in a collab, to show that its checkers notice them.

use waystation_protocol::{
    count::Count,
    delivery::Stage,
    error::{Code, Failure},
    ids::StationId,
    peer::{Data, Payload, Refusal},
    to_json,
};
use waystation_rules::{
    log_index::Excerpt,
    machine::{CollabMachine, Output},
    request::{RequestKind, StoredReply},
    world::World,
};

use super::CollabActor;
use crate::{
    messages::{CollabMsg, CollabWork, HeldReply, PeersMsg},
    runtime::faults::Bug,
};

/// Stands in for a message that is dropped. The actor may handle it at any time.
const HARMLESS: CollabMsg = CollabMsg::ReportProgress;

impl CollabActor {
    /// Changes a message before the actor handles it.
    pub(super) fn sabotage_message(&self, msg: CollabMsg) -> CollabMsg {
        let Some(bug) = self.hub.runtime.faults.bug() else { return msg };
        match (bug, msg) {
            (_, CollabMsg::Inbound(inbound, Ok(payload))) => {
                CollabMsg::Inbound(inbound, sabotage_payload(bug, payload))
            }
            (Bug::IgnoreTakeovers, CollabMsg::Hint(..)) => HARMLESS,
            (Bug::NoUnfreezing, CollabMsg::Observe) if self.is_frozen() => HARMLESS,
            (Bug::EarlyPushReceipt, CollabMsg::Progress(sender, mut receipts)) => {
                for receipt in &mut receipts {
                    if receipt.stage == Stage::AtStation {
                        receipt.stage = Stage::Pushed;
                    }
                }
                CollabMsg::Progress(sender, receipts)
            }
            (Bug::RefuseAfterCommit, CollabMsg::Call(mut call))
                if call.kind == RequestKind::Send =>
            {
                call.work = Box::new(RefusedAfterCommit(call.work));
                CollabMsg::Call(call)
            }
            (_, msg) => msg,
        }
    }

    /// Changes what has come of a data frame.
    pub(super) fn sabotage(
        &mut self,
        world: &World,
        from: StationId,
        data: &Data,
        payload: Result<Payload, Refusal>,
        mut output: Output,
    ) -> Output {
        let bug = self.hub.runtime.faults.bug();
        let is_taken_anyway = match bug {
            Some(Bug::NoDeduplication) => output.early.counts.contains(&Count::DuplicateFrames),
            // Only a frame that has come before its turn gets no ack.
            Some(Bug::NoOrdering) => output.is_empty(),
            _ => false,
        };
        if is_taken_anyway {
            let acks = output.after_commit.frames;
            (_, output) = self.machine.take(world, from, data, (payload, Excerpt::default()), 0);
            output.after_commit.frames = acks;
        }
        if bug == Some(Bug::AckBeforeCommit) {
            for (station, frame) in output.after_commit.frames.drain(..) {
                self.hub.peers.tell(PeersMsg::Send(station, frame));
            }
        }
        output
    }

    pub(super) fn may_forward(&self) -> bool {
        self.hub.runtime.faults.bug() != Some(Bug::NoForwarding)
    }

    fn is_frozen(&self) -> bool {
        let summary = self.machine.summary(self.hub.id);
        summary.is_some_and(|summary| summary.freeze().is_some())
    }
}

fn sabotage_payload(bug: Bug, payload: Payload) -> Result<Payload, Refusal> {
    let ignored = Payload::Receipts { receipts: Vec::new() };
    match (bug, &payload) {
        (Bug::RefuseMail, Payload::Mail(_)) => Err(Refusal::SeatLeft),
        (Bug::IgnoreBoard, Payload::Board { .. }) => Ok(ignored),
        (Bug::IgnoreTakeovers, Payload::Ledger(ledger)) if to_json(ledger).contains("forced") => {
            Ok(ignored)
        }
        _ => Ok(payload),
    }
}

/// A request that runs as usual, and whose caller is told that its commit has failed.
struct RefusedAfterCommit(Box<dyn CollabWork>);

impl CollabWork for RefusedAfterCommit {
    fn run(self: Box<Self>, machine: &mut CollabMachine, world: &World) -> (Output, HeldReply) {
        let (output, reply) = self.0.run(machine, world);
        let failure = Code::StoreFailed.because("The simulator says so.");
        (output, Box::new(|_| reply(Err(failure))))
    }

    fn replay(self: Box<Self>, stored: &StoredReply) {
        self.0.replay(stored);
    }

    fn refuse(self: Box<Self>, failure: Failure) {
        self.0.refuse(failure);
    }
}
