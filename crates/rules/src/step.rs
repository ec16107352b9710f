//! One step of a mode's rules: the world that they see, and the effects that they ask for.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use waystation_protocol::{
    contact::Contact,
    count::Count,
    delivery::{Receipt, Stage, Urgency, Why},
    ids::{CollabId, MsgId, SeatId, SessionId, StationId},
    ledger::BoardEntry,
    mail::Letter,
    notice::Notice,
    peer::{Hint, Mail, Payload},
    task::TaskId,
    time::Timestamp,
};

use crate::{
    log_index::{Appended, Excerpt},
    task::{AckKey, PendingAck, Task},
    world::World,
    write::Write,
};

/// All of a step's effects are committed together, and none is seen before that.
pub struct Step<'a> {
    pub world: &'a World,
    /// How long the payload that is being handled waited before it arrived.
    pub age: Duration,
    /// What the store has of the log entries that the current frame names.
    pub excerpt: Excerpt,
    collab: CollabId,
    queued: &'a BTreeMap<StationId, u32>,
    unread: &'a BTreeMap<SessionId, u32>,
    pub(crate) effects: Effects,
}

#[derive(Default)]
pub(crate) struct Effects {
    pub writes: Vec<Write>,
    /// Payloads to send, each with the time when it was first sent.
    pub posts: VecDeque<(StationId, Payload, Timestamp)>,
    pub hints: Vec<(StationId, Hint)>,
    pub contacts: Vec<Contact>,
    pub counts: Vec<Count>,
    pub reconsider: bool,
    pub save: bool,
    pub announce: bool,
    pub forget: bool,
}

impl<'a> Step<'a> {
    pub(crate) fn new(
        world: &'a World,
        collab: CollabId,
        queued: &'a BTreeMap<StationId, u32>,
        unread: &'a BTreeMap<SessionId, u32>,
    ) -> Self {
        Self {
            world,
            age: Duration::ZERO,
            excerpt: Excerpt::default(),
            collab,
            queued,
            unread,
            effects: Effects::default(),
        }
    }

    /// Notes that the mode's state has changed, so that it is stored with this step.
    pub fn save(&mut self) {
        self.effects.save = true;
    }

    /// Notes that the mode's summary has changed, even if its state has not.
    pub fn announce(&mut self) {
        self.effects.announce = true;
    }

    pub fn has_changed(&self) -> bool {
        self.effects.save || !self.effects.writes.is_empty()
    }

    /// Removes the collab from this station.
    pub fn forget(&mut self) {
        self.effects.forget = true;
    }

    /// Sends `payload` exactly once and in order. `to` may be this station.
    pub fn post(&mut self, to: StationId, payload: Payload) {
        self.effects.posts.push_back((to, payload, self.world.now));
    }

    /// Sends `hint` once, without storing it. It may be lost, or overtake a posted payload.
    pub fn hint(&mut self, to: StationId, hint: Hint) {
        self.effects.hints.push((to, hint));
    }

    /// Asks the stations whose payloads were put off with `NotYet` to send them again.
    pub(crate) fn reconsider(&mut self) {
        self.effects.reconsider = true;
    }

    /// Stores the address of another member's station, so that this one can dial it.
    pub fn introduce(&mut self, contact: Contact) {
        self.effects.contacts.push(contact);
    }

    pub fn count(&mut self, count: Count) {
        self.effects.counts.push(count);
    }

    /// Whether `count` more letters may wait for `station`.
    pub fn has_room(&self, station: StationId, count: usize) -> bool {
        let queued = self.queued.get(&station).copied().unwrap_or(0) as usize;
        station == self.world.me || queued + count <= self.world.config.queue_max as usize
    }

    pub(crate) fn has_full_inbox(&self, session: &SessionId) -> bool {
        self.unread.get(session).is_some_and(|unread| *unread >= self.world.config.inbox_max)
    }

    /// Keeps a letter that a session here wrote, and starts to track its delivery.
    pub fn sent(&mut self, letter: Letter, to: Vec<SeatId>) {
        self.write(Write::Sent { collab: self.collab, letter, ts: self.world.now, to, term: None });
    }

    /// As `sent`, for the manager of `term`. Until it is delivered, each later manager gets it too.
    pub(crate) fn sent_to_role(&mut self, letter: Letter, manager: SeatId, term: u32) {
        let collab = self.collab;
        let ts = self.world.now;
        self.write(Write::Sent { collab, letter, ts, to: vec![manager], term: Some(term) });
    }

    /// Sends mail from `sent_to_role`, which was written at `ts`, to the manager of a later term.
    ///
    /// After a forced takeover (`is_forced`), the last manager may not know that it was replaced.
    /// The copy that waits for it is then taken out of the outbox, or both managers could act on
    /// it.
    pub fn forward(
        &mut self,
        manager: &SeatId,
        term: u32,
        is_forced: bool,
        mail: Mail,
        ts: Timestamp,
    ) {
        if is_forced {
            self.write(Write::Unsend(self.collab, mail.message.msg_id));
        }
        self.write(Write::Readdress(self.collab, mail.message.msg_id, manager.clone(), term));
        self.effects.posts.push_back((manager.station, Payload::Mail(mail), ts));
    }

    /// Stops forwarding `session`'s undelivered mail to each new manager.
    pub fn release(&mut self, session: &SessionId, why: Why) {
        self.write(Write::Release(self.collab, session.clone(), why));
    }

    /// Takes a post out of the outbox, because it has reached `station` through another station.
    pub fn recall(&mut self, station: StationId, msg_id: MsgId) {
        self.write(Write::Recall(self.collab, station, msg_id));
    }

    pub fn append(&mut self, appended: Appended) {
        self.write(Write::Append(self.collab, Box::new(appended)));
    }

    pub fn deliver(&mut self, letter: Letter, to: SessionId, urgency: Urgency) {
        let collab = self.collab;
        let ts = self.world.now - self.age;
        self.write(Write::Deliver { collab, letter, ts, to, urgency, is_repeat: false });
    }

    /// As `deliver`, unless the session has the letter already.
    pub(crate) fn deliver_once(&mut self, letter: Letter, to: SessionId, urgency: Urgency) {
        let collab = self.collab;
        let ts = self.world.now - self.age;
        self.write(Write::Deliver { collab, letter, ts, to, urgency, is_repeat: true });
    }

    /// Stores a letter without putting it into any inbox.
    pub(crate) fn keep(&mut self, letter: Letter) {
        self.write(Write::Keep(self.collab, letter, self.world.now - self.age));
    }

    /// Delivers a letter that `keep` has stored.
    pub(crate) fn deliver_kept(
        &mut self,
        from: SeatId,
        msg_id: MsgId,
        to: SessionId,
        urgency: Urgency,
    ) {
        self.write(Write::DeliverKept { collab: self.collab, from, msg_id, to, urgency });
    }

    /// Stops tracking a letter's delivery to `seat`.
    pub(crate) fn unaddress(&mut self, msg_id: MsgId, seat: SeatId) {
        self.write(Write::Unaddress(self.collab, msg_id, seat));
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

    /// Fails the members' mail that a past manager was never shown. Its senders give it to the
    /// next.
    pub(crate) fn abandon_role(&mut self, session: &SessionId) {
        self.write(Write::AbandonRole(self.collab, session.clone()));
    }

    pub fn add_to_board(&mut self, entry: BoardEntry) {
        self.write(Write::Board(self.collab, entry));
    }

    pub fn clear_board(&mut self) {
        self.write(Write::ClearBoard(self.collab));
    }

    /// Stores a task, or removes it if `task` is `None`.
    pub(crate) fn keep_task(&mut self, id: TaskId, task: Option<Task>) {
        self.write(Write::Task(self.collab, id, task.map(Box::new)));
    }

    /// Stores an awaited ack, or removes it if `ack` is `None`.
    pub(crate) fn keep_ack(&mut self, key: AckKey, ack: Option<PendingAck>) {
        self.write(Write::Ack(self.collab, key, ack));
    }

    /// Notes how far a letter from this station has got.
    pub fn receipt(&mut self, msg_id: MsgId, to: &SeatId, stage: Stage, why: Option<Why>) {
        let receipt = Receipt::new(msg_id, to.session.clone(), stage, why);
        self.write(Write::Receipts(self.collab, to.station, vec![receipt]));
    }

    /// Gives `heir` the mail that `from` has not seen.
    pub fn inherit(&mut self, from: &SessionId, heir: &SessionId) {
        self.write(Write::Inherit(self.collab, from.clone(), heir.clone()));
    }

    /// Readdresses this station's mail for the master `from` to `heir`, who is on the same station.
    pub fn redirect(&mut self, from: &SeatId, heir: &SessionId) {
        self.write(Write::Redirect(self.collab, from.clone(), heir.clone()));
    }

    /// Drops the letter of a task that `session` has lost, if it still waits for its files.
    /// Otherwise the task would arrive after it was taken away.
    pub fn withdraw(&mut self, session: &SessionId, task: &TaskId) {
        self.write(Write::Withdraw(self.collab, session.clone(), task.clone()));
    }

    /// Makes a letter unread again, if `session` has been shown it.
    pub(crate) fn show_again(&mut self, session: &SessionId, msg_id: MsgId) {
        self.write(Write::ShowAgain(self.collab, session.clone(), msg_id));
    }

    pub fn trust(&mut self, station: StationId) {
        self.write(Write::Trust(station));
    }

    pub(crate) fn write(&mut self, write: Write) {
        self.effects.writes.push(write);
    }
}
