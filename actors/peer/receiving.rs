//! Reads another station's frames, and passes each on to the actor that it is for.

use std::net::IpAddr;

use tokio::sync::OwnedSemaphorePermit;
use waystation_protocol::{
    ask,
    count::Count,
    pairing::MAX_ADDRESSES,
    peer::{About, Frame, KeyConflict},
};
use waystation_rules::{timing::Due, world::LinkState};

use super::{
    about::MAX_CARDS,
    actor::{ANSWER_LIMIT, Peer, PeerMsg, Timer},
};
use super::{
    lines::LineId,
    releases::UNREAD_PAYLOAD,
    runs::{Conflict, RunKey},
};
use crate::{
    messages::{CollabMsg, CollabsMsg, Inbound, KeyFinding, OwnKeyEvidence, PeersMsg, QuerySource},
    runtime::Cx,
};

impl Peer {
    pub(super) fn receive(
        &mut self,
        cx: &mut Cx<Self>,
        line: LineId,
        bytes: &[u8],
        permit: OwnedSemaphorePermit,
    ) {
        let Some(ip) = self.lines.heard(line) else { return };
        if self.is_blocked() {
            return;
        }

        let hub = self.hub.clone();
        let from = self.station;
        hub.counters.add(Count::FramesIn);
        let frame = Frame::decode(bytes);
        if let Ok(Frame::About(about)) = &frame {
            self.identify(cx, line, about, ip);
        }
        if self.lines.is_of_current_run(line) {
            self.info.state = LinkState::Up;
            self.failed_dials = 0;
            cx.disarm(&Timer::Unanswered);
        } else if !matches!(frame, Ok(Frame::Ask(_) | Frame::Bye {})) {
            // A copy has the original's seats and outbox. It would acknowledge the original's mail,
            // and give up the seats of the sessions that it does not have.
            return;
        }

        match frame {
            Ok(Frame::Ask(answers)) => {
                self.lines.send_on(&hub, line, &Frame::About(About { answers, ..self.about() }));
            }
            Ok(Frame::About(mut about)) => {
                self.learn_release(cx, &about);
                about.sessions.truncate(MAX_CARDS);
                if let Some(paired) = &mut about.paired {
                    paired.addresses.truncate(MAX_ADDRESSES);
                }
                self.info.sessions.clone_from(&about.sessions);
                about.asks.truncate(ask::MAX_OPEN);
                self.info.asks = Some(about.asks.clone());
                self.info.memory = about.memory;
                hub.peers.tell(PeersMsg::Learned(from, about.clone(), ip));
                for (_, reply) in self.meetings.extract_if(.., |(ask, _)| *ask <= about.answers) {
                    reply.send(Some(about.clone()));
                }
            }
            // The frame gets no ack, so its sender keeps it and sends it again after an upgrade.
            Ok(Frame::Data(_)) if !self.is_compatible() => {}
            Ok(Frame::Data(data)) if !self.lines.keeps_order(line, data.serial) => {}
            Ok(Frame::Data(data)) => {
                let is_from_newer = self.is_newer();
                hub.collabs.tell(CollabsMsg::Inbound(Inbound {
                    from,
                    ip,
                    data,
                    is_from_newer,
                    permit,
                }));
            }
            Ok(Frame::Ack(ack)) => self.acked(cx, &ack),
            Ok(Frame::Hint { collab, hint }) => {
                hub.collabs.tell(CollabsMsg::To(collab, CollabMsg::Hint(from, hint, permit)));
            }
            Ok(Frame::Again { collab }) => self.send_again(cx, collab),
            Ok(Frame::Query { serial, query }) => {
                self.answer(cx, QuerySource { from, ip, serial, permit }, query);
            }
            Ok(Frame::Response { serial, response }) => self.queries.answer(serial, response),
            Ok(Frame::Erasures(erasures)) => self.take_erasures(cx, erasures, permit),
            Ok(Frame::Erased(through)) => cx.me.tell(PeerMsg::ErasuresAcked(through)),
            Ok(Frame::Unsupported { kind }) if kind.as_str() == "erasures" => {
                if let Some(owed) = &mut self.erasures {
                    owed.is_unsupported = true;
                }
            }
            Ok(Frame::Unsupported { kind }) if kind.as_str() == UNREAD_PAYLOAD => {
                self.report_mismatch()
            }
            Ok(Frame::Unsupported { kind }) => {
                tracing::debug!("{from} cannot read frames of kind {}", kind.quoted());
            }
            Ok(Frame::KeyConflict(conflict)) => {
                hub.peers.tell(PeersMsg::OwnKeyCopied(OwnKeyEvidence::Reported(from, conflict)));
            }
            Ok(Frame::Bye {}) => self.lines.close_run(line),
            Err(kind) => {
                hub.counters.add(Count::MalformedFrames);
                self.lines.send_on(&hub, line, &Frame::Unsupported { kind });
            }
        }
    }

    /// Notes which run of the station's core is on `line`, and warns if another run is alive too.
    fn identify(&mut self, cx: &mut Cx<Self>, line: LineId, about: &About, ip: IpAddr) {
        let run = RunKey(about.run);
        self.lines.identify(line, run);
        if !self.lines.runs.knows(run) {
            self.asks += 1;
            let open = self.lines.open_runs();
            let has_other_runs =
                self.lines.runs.add(about, ip, self.asks, |run| open.contains(&run));
            if has_other_runs {
                self.lines.send(&self.hub, &Frame::Ask(self.asks));
                self.watch_other_runs();
                cx.arm(Timer::EarlierRuns, Due::In(ANSWER_LIMIT));
            }
        }

        let Some(known) = self.hub.directory.stations.get(&self.station) else { return };
        for conflict in self.lines.runs.heard(about, ip, &known.key_files) {
            self.tell_both(conflict);
            let finding =
                KeyFinding::Together { original: conflict.original.1, copy: conflict.copy.1 };
            self.hub.peers.tell(PeersMsg::Copied(self.station, finding));
        }
    }

    /// Asks the runs that get no mail whether they are alive, and repeats the warning about any copy
    /// that is still connected.
    pub(super) fn watch_other_runs(&self) {
        for line in self.lines.of_other_runs() {
            self.lines.send_on(&self.hub, line, &Frame::Ask(self.asks));
        }
        for conflict in self.lines.runs.conflicts() {
            if self.lines.of_run(conflict.copy.0).is_some() {
                self.tell_both(conflict);
            }
        }
    }

    fn tell_both(&self, Conflict { original, copy }: Conflict) {
        for (run, other, gets_mail) in [(original.0, copy.1, true), (copy.0, original.1, false)] {
            if let Some(line) = self.lines.of_run(run) {
                let conflict = KeyConflict { other: Some(other), gets_mail };
                self.lines.send_on(&self.hub, line, &Frame::KeyConflict(conflict));
            }
        }
    }
}
