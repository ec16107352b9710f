//! One collab's machine on one station, with no actor or store. It checks the output of every step.

use std::{collections::BTreeSet, ffi::OsStr, path::Path, time::Duration};

use serde_json::value::to_raw_value;
use uuid::Uuid;
use waystation_protocol::{
    ids::{CollabId, Epoch, MsgId, SessionId, StationId},
    log::AgedEntry,
    mail::{Letter, MessageType},
    peer::{Data, Frame, Hint, MAX_FRAME_BYTES, Payload, Refusal},
    text::Body,
};
use waystation_rules::{
    arguments::{LedgerPage, MessageDraft},
    collab::{ModeTimer, ReadAsks, ReadLedger, SendMessage, SessionRequest},
    dispatch::{ReadMirror, ReadOverview},
    log_index::{Appended, Excerpt, ExcerptRequest},
    machine::{CollabMachine, Output, StoredCollabState},
    request::{Caller, Denial},
    world::World,
    write::Write,
};

use super::{round_trip::assert_readable, side::Side};

/// The most timers that fire after an input. A timer may start another.
const MAX_TIMERS: usize = 8;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Station {
    pub side: Side,
    pub collab: CollabId,
    /// The entries of the collab's log, in the order of their arrival.
    pub log: Vec<Appended>,
    /// The frames for other stations.
    pub sent: Vec<Frame>,
    pub has_mail: bool,
    /// The session that makes the requests.
    session: SessionId,
    world: World,
    machine: CollabMachine,
}

/// A frame that its receiver takes even if it has missed those before it.
pub fn numbered(collab: CollabId, epoch: Epoch, seq: u32, payload: &Payload) -> Data {
    let payload = to_raw_value(payload).expect("a payload is JSON");
    Data { collab, epoch, seq, floor: seq, age_ms: 0, serial: None, payload }
}

pub fn draft(number: u128) -> MessageDraft {
    MessageDraft {
        kind: Some(MessageType::Reply),
        text: Some(Body::fitted("Hello.")),
        ..MessageDraft::new(MsgId(Uuid::from_u128(number)))
    }
}

impl Station {
    pub fn new(side: Side, collab: CollabId, session: SessionId) -> Self {
        Self {
            side,
            collab,
            log: Vec::new(),
            sent: Vec::new(),
            has_mail: false,
            session,
            world: side.world().clone(),
            machine: CollabMachine::new(collab, Epoch(1), StoredCollabState::default()),
        }
    }

    pub fn request<R: SessionRequest>(&mut self, request: R) -> Result<(), Denial> {
        let caller = Caller { session: self.session.clone(), consent: None };
        let (reply, output) = self.machine.request(&self.world, &caller, request);
        self.commit(output);
        reply.map(drop)
    }

    /// Takes a frame from the other side. Whichever collab it names, it goes to this one.
    pub fn receive(&mut self, frame: Frame) {
        let from = self.sender();
        match frame {
            Frame::Data(data) => {
                self.receive_data(&data);
            }
            Frame::Hint { hint, .. } => {
                let request = match &hint {
                    Hint::Log(gossip) => ExcerptRequest::of_gossip(self.collab, gossip),
                    _ => ExcerptRequest::default(),
                };
                let excerpt = self.excerpt(&request);
                let output = self.machine.hint(&self.world, from, hint, excerpt);
                self.commit(output);
            }
            Frame::Query { serial, query } => {
                let (response, output) = self.machine.answer_peer(&self.world, from, &query);
                self.commit(output);
                if let Some(response) = response {
                    self.send(Frame::Response { serial, response });
                }
            }
            _ => {}
        }
    }

    /// Returns whether the payload has taken effect.
    pub fn receive_data(&mut self, data: &Data) -> bool {
        let output = self.step_for(data);
        let moves_cursor = |write: &Write| matches!(write, Write::Cursor(.., Some(_)));
        let is_used_up = output.commit.writes.iter().any(moves_cursor);
        let mut is_refused = false;
        for (_, frame) in &output.after_commit.frames {
            let Frame::Ack(ack) = frame else { continue };
            assert!(ack.through <= data.seq, "an ack covers a later frame");
            is_refused |= ack.refused.iter().any(|run| run.seqs.contains(&data.seq));
        }
        self.commit(output);

        if is_used_up && !self.machine.is_vacant() {
            assert!(self.step_for(data).commit.is_empty(), "a repeated frame takes effect twice");
        }
        is_used_up && !is_refused
    }

    /// Uses the state that the input has led to: reads it, sends a message, and lets a day pass.
    pub fn go_on(mut self) {
        let reader = self.session.clone();
        let page = LedgerPage { limit: 50, ..LedgerPage::default() };
        // Each of these is refused in some modes and states.
        let _ = self.machine.query(&self.world, ReadLedger { reader: reader.clone(), page });
        let _ = self.machine.query(&self.world, ReadOverview { reader, room: 10_000 });
        let _ = self.machine.query(&self.world, ReadMirror);
        let _ = self.machine.query(&self.world, ReadAsks);
        let _ = self.request(SendMessage(draft(u128::MAX)));

        self.world.now = self.world.now + DAY;
        self.world.uptime.now += DAY;
        let output = self.machine.observe(&self.world);
        self.commit(output);

        let mut fired = BTreeSet::<ModeTimer>::new();
        while fired.len() < MAX_TIMERS {
            let mut timers = self.machine.timers(&self.world).into_iter().map(|(timer, _)| timer);
            let Some(timer) = timers.find(|timer| !fired.contains(timer)) else { break };
            fired.insert(timer.clone());
            let output = self.machine.timer(&self.world, timer);
            self.commit(output);
        }
    }

    fn sender(&self) -> StationId {
        self.side.other().world().me
    }

    fn step_for(&mut self, data: &Data) -> Output {
        let from = self.sender();
        let payload: Result<Payload, Refusal> =
            serde_json::from_str(data.payload.get()).map_err(|_| Refusal::Unsupported);
        let request = match &payload {
            Ok(Payload::Entry { entry, .. }) => ExcerptRequest::of_entries(self.collab, [entry]),
            _ => ExcerptRequest::default(),
        };
        let excerpt = self.excerpt(&request);
        self.machine.receive(&self.world, from, data, (payload, excerpt))
    }

    /// Answers as the store would, except that a page has no limit.
    fn excerpt(&self, request: &ExcerptRequest) -> Excerpt {
        let mut excerpt = Excerpt::default();
        for Appended { id, node, signed, .. } in &self.log {
            if request.nodes.contains(id) {
                excerpt.nodes.insert(*id, node.clone());
            }
            if request.page_after.is_some_and(|after| node.arrival > after) {
                excerpt.page.entries.push(AgedEntry { entry: signed.clone(), age_ms: 0 });
            }
        }
        excerpt
    }

    /// Checks that a restart could load what a step stores, and that a peer could read what it sends.
    fn commit(&mut self, Output { commit, after_commit, .. }: Output) {
        if let Some(state) = &commit.state {
            assert_readable(state);
        }
        for write in commit.writes {
            match write {
                Write::Post(row) => {
                    assert_readable(&row.payload);
                    self.send(Frame::Data(numbered(row.collab, row.epoch, row.seq, &row.payload)));
                }
                Write::Append(_, new) => {
                    assert!(self.log.iter().all(|old| old.id != new.id), "an entry is doubled");
                    self.log.push(*new);
                }
                Write::Deliver { letter, .. } => {
                    check_letter(&letter);
                    self.has_mail = true;
                }
                Write::Keep(_, letter, _) => check_letter(&letter),
                Write::Notify { notice, .. } => assert_readable(&notice),
                Write::Task(_, _, task) => assert_readable(&task),
                Write::Forget(_) => self.log.clear(),
                _ => {}
            }
        }
        for (_, frame) in after_commit.frames {
            self.send(frame);
        }
    }

    fn send(&mut self, frame: Frame) {
        let bytes = frame.encode();
        assert!(bytes.len() <= MAX_FRAME_BYTES, "a frame has {} bytes", bytes.len());
        assert!(Frame::decode(&bytes).is_ok(), "{frame:?} cannot be read");
        self.sent.push(frame);
    }
}

fn check_letter(letter: &Letter) {
    assert_readable(letter);
    letter.message.in_full();
    let Some(files) = &letter.message.files else { return };
    for name in files.names() {
        assert_eq!(Path::new(&name).file_name(), Some(OsStr::new(&name)), "it is no plain name");
    }
}
