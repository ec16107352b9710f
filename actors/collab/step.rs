//! One step of a mode's rules: the world that they see, and the effects that they ask for.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use crate::{
    directory::World,
    dispatch::{AckKey, PendingAck, Task},
    protocol::{
        ids::{CollabId, MsgId, SeatId, SessionId, StationId},
        ledger::BoardEntry,
        mail::{Letter, Notice, Receipt, Stage, Urgency, Why},
        peer::{Hint, Payload},
        task::TaskId,
    },
    store::Write,
};

/// All of a step's effects are committed together, and none is seen before that.
pub struct Step<'a> {
    pub world: &'a World,
    /// How long the payload in hand waited before it came.
    pub age: Duration,
    collab: CollabId,
    queued: &'a BTreeMap<StationId, u32>,
    pub(super) effects: Effects,
}

#[derive(Default)]
pub(super) struct Effects {
    pub writes: Vec<Write>,
    pub posts: VecDeque<(StationId, Payload)>,
    pub hints: Vec<(StationId, Hint)>,
    pub save: bool,
    pub announce: bool,
    pub forget: bool,
}

impl<'a> Step<'a> {
    pub(super) fn new(
        world: &'a World,
        collab: CollabId,
        queued: &'a BTreeMap<StationId, u32>,
    ) -> Self {
        Self { world, age: Duration::ZERO, collab, queued, effects: Effects::default() }
    }

    /// The mode's state has changed.
    pub fn save(&mut self) {
        self.effects.save = true;
    }

    /// The mode's summary has changed, though its state may not have.
    pub fn announce(&mut self) {
        self.effects.announce = true;
    }

    /// Removes the collab from this station.
    pub fn forget(&mut self) {
        self.effects.forget = true;
    }

    /// Sends `payload` exactly once and in order. `to` may be this station.
    pub fn post(&mut self, to: StationId, payload: Payload) {
        self.effects.posts.push_back((to, payload));
    }

    pub fn hint(&mut self, to: StationId, hint: Hint) {
        self.effects.hints.push((to, hint));
    }

    /// Whether `count` more letters may wait for `station`.
    pub fn has_room(&self, station: StationId, count: usize) -> bool {
        let queued = self.queued.get(&station).copied().unwrap_or(0) as usize;
        station == self.world.me || queued + count <= self.world.config.queue_max as usize
    }

    /// Keeps a letter that a session here wrote, and starts to track its delivery.
    pub fn sent(&mut self, letter: Letter, to: Vec<SeatId>) {
        self.write(Write::Sent { collab: self.collab, letter, ts: self.world.now, to });
    }

    pub fn deliver(&mut self, letter: Letter, to: SessionId, urgency: Urgency) {
        let ts = self.world.now - self.age;
        self.write(Write::Deliver { collab: self.collab, letter, ts, to, urgency });
    }

    pub fn notify(&mut self, to: &SessionId, urgency: Urgency, notice: Notice) {
        self.write(Write::Notify { collab: self.collab, notice, to: to.clone(), urgency });
    }

    pub fn mute(&mut self, session: &SessionId) {
        self.write(Write::Mute(self.collab, session.clone()));
    }

    pub fn unmute(&mut self, session: &SessionId) {
        self.write(Write::Unmute(self.collab, session.clone()));
    }

    /// Fails the mail that a departed seat was never shown.
    pub fn abandon(&mut self, session: &SessionId) {
        self.write(Write::Abandon(self.collab, session.clone()));
    }

    pub fn add_to_board(&mut self, entry: BoardEntry) {
        self.write(Write::Board(self.collab, entry));
    }

    /// None removes it.
    pub fn keep_task(&mut self, id: TaskId, task: Option<Task>) {
        self.write(Write::Task(self.collab, id, task.map(Box::new)));
    }

    /// None removes it.
    pub fn keep_ack(&mut self, key: AckKey, ack: Option<PendingAck>) {
        self.write(Write::Ack(self.collab, key, ack));
    }

    /// Notes how far a letter from this station has got.
    pub fn receipt(&mut self, msg_id: MsgId, to: &SeatId, stage: Stage, why: Option<Why>) {
        let receipt = Receipt { msg_id, session: to.session.clone(), stage, why };
        self.write(Write::Receipts(self.collab, to.station, vec![receipt]));
    }

    /// Gives `heir` the mail that `from` has not seen.
    pub fn inherit(&mut self, from: &SessionId, heir: &SessionId) {
        self.write(Write::Inherit(self.collab, from.clone(), heir.clone()));
    }

    pub fn trust(&mut self, station: StationId) {
        self.write(Write::Trust(station));
    }

    pub(super) fn write(&mut self, write: Write) {
        self.effects.writes.push(write);
    }
}
