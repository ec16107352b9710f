//! Turns a mode's steps into writes and frames: numbering, deduplication, acks and receipts.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Caller, Command, Denial, Mode, ModeTimer, Outcome, ReceiveCursor, Step, Summary, command,
    receive_cursor::Place,
};
use crate::{
    directory::{LinkState, World},
    dispatch::{Group, Order},
    managed::Managed,
    net::Count,
    protocol::{
        ids::{CollabId, Epoch, SessionId, StationId},
        mail::{Receipt, Stage},
        peer::{Ack, Data, Frame, Hint, Payload, Refusal},
    },
    runtime::Due,
    store::{Write, collabs::Stored, inbox::Unreported, outbox},
};

/// Epochs of one station whose cursors are kept. A backup from more restarts ago than this may
/// repeat what was unacknowledged when it was taken.
const MAX_EPOCHS: usize = 256;

/// What to commit, and what to do once it is committed.
#[derive(Default)]
pub struct Output {
    pub writes: Vec<Write>,
    pub frames: Vec<(StationId, Frame)>,
    /// News for sends that are still waiting.
    pub receipts: Vec<(StationId, Receipt)>,
    pub counts: Vec<Count>,
    /// Set if it may have changed.
    pub summary: Option<Summary>,
}

pub struct Desk {
    id: CollabId,
    /// None until a command creates the collab or an invitation introduces it.
    mode: Option<Box<dyn Mode>>,
    cursors: BTreeMap<(StationId, Epoch), ReceiveCursor>,
    epoch: Epoch,
    /// The last number given to each station in this epoch.
    numbered: BTreeMap<StationId, u32>,
    /// At least the letters in the outbox, by station. Acks lower it only through a recount.
    pub queued: BTreeMap<StationId, u32>,
}

impl Desk {
    pub fn new(id: CollabId, epoch: Epoch, Stored { saved, rows, cursors }: Stored) -> Self {
        let mode = saved.map(|saved| saved.revive(rows));
        Self { id, mode, cursors, epoch, numbered: BTreeMap::new(), queued: BTreeMap::new() }
    }

    pub fn summary(&self) -> Option<Summary> {
        self.mode.as_ref().map(|mode| mode.summary())
    }

    #[cfg(test)]
    pub fn saved(&self) -> Option<super::Saved> {
        self.mode.as_ref().map(|mode| mode.saved())
    }

    pub fn is_vacant(&self) -> bool {
        self.mode.is_none()
    }

    pub fn timers(&self, world: &World) -> Vec<(ModeTimer, Due)> {
        self.mode.as_ref().map(|mode| mode.timers(world)).unwrap_or_default()
    }

    pub fn command(
        &mut self,
        world: &World,
        caller: &Caller,
        command: Command,
    ) -> (Result<Outcome, Denial>, Output) {
        let was_vacant = self.is_vacant();
        match (was_vacant, &command) {
            (true, Command::Create { nonce, name, topic, .. }) => {
                self.mode =
                    Some(Box::new(Managed::new(world.me, *nonce, name.clone(), topic.clone())));
            }
            (true, Command::Dispatch(Order::Create { name, .. })) => {
                let group = world
                    .author(&caller.session)
                    .map(|master| Group::new(self.id, name.clone(), master));
                self.mode = group.map(|group| Box::new(group) as _);
            }
            _ => {}
        }
        let stepped = self.step(world, |mode, step| mode.command(step, caller, command));
        let (outcome, output) =
            stepped.unwrap_or_else(|| (Err(command::not_found(self.id).into()), Output::default()));
        if was_vacant && outcome.is_err() {
            self.mode = None;
        }
        (outcome, output)
    }

    /// `payload` is what `data` carries, or why it may not be looked at.
    pub fn receive(
        &mut self,
        world: &World,
        from: StationId,
        data: &Data,
        payload: Result<Payload, Refusal>,
    ) -> Output {
        let was_vacant = self.is_vacant();
        if let (true, Ok(Payload::Invite(invite))) = (was_vacant, &payload)
            && CollabId::derive(from, invite.nonce) == self.id
        {
            let (name, topic) = (invite.name.clone(), invite.topic.clone());
            self.mode = Some(Box::new(Managed::new(from, invite.nonce, name, topic)));
        }
        if !self.mode.as_ref().is_some_and(|mode| mode.knows(from)) {
            return turn_away(from, data, payload.err().unwrap_or(Refusal::UnknownCollab));
        }
        let key = (from, data.epoch);
        let mut cursor = self.cursors.get(&key).cloned().unwrap_or_else(|| {
            ReceiveCursor::opened_as(self.epochs_of(from).map(|(n, _)| n + 1).max().unwrap_or(0))
        });
        let mut output = match cursor.place(data) {
            Place::Early => return Output::default(),
            Place::Duplicate => {
                Output { counts: vec![Count::DuplicateFrames], ..Output::default() }
            }
            Place::Next { missed } => {
                let (verdict, mut output) = self.take(world, from, data, payload, missed);
                if let (true, Err(refusal)) = (was_vacant, verdict) {
                    self.mode = None;
                    return turn_away(from, data, refusal);
                }
                cursor.advance(data.seq, verdict);
                self.keep_cursor(key, cursor.clone(), &mut output);
                output
            }
        };
        output.frames.push((from, Frame::Ack(cursor.ack(data))));
        output
    }

    /// Acts on a payload whose turn it is.
    pub(crate) fn take(
        &mut self,
        world: &World,
        from: StationId,
        data: &Data,
        payload: Result<Payload, Refusal>,
        missed: u32,
    ) -> (Result<(), Refusal>, Output) {
        let id = self.id;
        let stepped = self.step(world, |mode, step| {
            if missed > 0 {
                mode.missed(step, from, missed);
            }
            step.age = Duration::from_millis(data.age_ms);
            let verdict = match payload? {
                Payload::Receipts { receipts } => {
                    step.write(Write::Receipts(id, from, receipts));
                    Ok(())
                }
                payload => mode.receive(step, from, payload),
            };
            step.age = Duration::ZERO;
            verdict
        });
        let (verdict, mut output) =
            stepped.unwrap_or((Err(Refusal::UnknownCollab), Output::default()));
        output.counts.extend((missed > 0).then_some(Count::Gaps));
        output.counts.extend(verdict.is_err().then_some(Count::RefusedFrames));
        (verdict, output)
    }

    pub fn hint(&mut self, world: &World, from: StationId, hint: Hint) -> Output {
        let Some(mode) = self.mode.as_mut().filter(|mode| mode.knows(from)) else {
            return Output { counts: vec![Count::RefusedFrames], ..Output::default() };
        };
        match hint {
            Hint::Receipts(receipts) => return self.apply_receipts(world, from, receipts),
            Hint::Presence(seats) => mode.hear_presence(from, seats),
        }
        Output::default()
    }

    /// Gives `sender` early word of its mail's progress here. [`Self::chores`] makes sure of it.
    pub fn progress(&mut self, world: &World, sender: StationId, receipts: Vec<Receipt>) -> Output {
        if sender == world.me {
            return self.apply_receipts(world, sender, receipts);
        }
        let hint = Frame::Hint { collab: self.id, hint: Hint::Receipts(receipts) };
        Output { frames: vec![(sender, hint)], ..Output::default() }
    }

    /// Reports progress to its senders, and deals with what has bounced.
    pub fn chores(
        &mut self,
        world: &World,
        rows: Vec<Unreported>,
        bounces: Vec<outbox::Bounce>,
    ) -> Output {
        let id = self.id;
        self.effects(world, |mode, step| {
            let mut receipts = BTreeMap::<StationId, Vec<Receipt>>::new();
            if !rows.is_empty() {
                step.write(Write::Reported(
                    rows.iter().map(|r| (r.cursor, r.receipt.stage)).collect(),
                ));
            }
            rows.into_iter()
                .for_each(|row| receipts.entry(row.sender).or_default().push(row.receipt));
            for (sender, receipts) in receipts {
                step.post(sender, Payload::Receipts { receipts });
            }
            let mut failures = BTreeMap::<StationId, Vec<Receipt>>::new();
            for outbox::Bounce { id: row, station, refusal, transmitted, payload } in bounces {
                step.write(Write::Discard(row));
                failures.entry(station).or_default().extend(failure(
                    &payload,
                    refusal,
                    transmitted,
                ));
                mode.bounced(step, station, payload, refusal);
            }
            for (station, receipts) in failures {
                step.write(Write::Receipts(id, station, receipts));
            }
        })
    }

    pub fn heard(&mut self, world: &World, session: &SessionId) -> Output {
        self.effects(world, |mode, step| mode.heard(step, session))
    }

    pub fn observe(&mut self, world: &World) -> Output {
        self.effects(world, |mode, step| mode.observe(step))
    }

    pub fn timer(&mut self, world: &World, timer: ModeTimer) -> Output {
        self.effects(world, |mode, step| mode.timer(step, timer))
    }

    fn apply_receipts(&mut self, world: &World, from: StationId, receipts: Vec<Receipt>) -> Output {
        let write = Write::Receipts(self.id, from, receipts);
        self.effects(world, |_, step| step.write(write))
    }

    fn epochs_of(&self, station: StationId) -> impl Iterator<Item = (u64, Epoch)> {
        let epochs = self.cursors.range((station, Epoch(i64::MIN))..=(station, Epoch(i64::MAX)));
        epochs.map(|((_, epoch), cursor)| (cursor.opened, *epoch))
    }

    fn keep_cursor(
        &mut self,
        (from, epoch): (StationId, Epoch),
        cursor: ReceiveCursor,
        out: &mut Output,
    ) {
        out.writes.push(Write::Cursor(self.id, from, epoch, Some(cursor.clone())));
        if self.cursors.insert((from, epoch), cursor).is_none()
            && self.epochs_of(from).count() > MAX_EPOCHS
            && let Some((_, oldest)) = self.epochs_of(from).min()
        {
            self.cursors.remove(&(from, oldest));
            out.writes.push(Write::Cursor(self.id, from, oldest, None));
        }
    }

    fn effects(&mut self, world: &World, rules: impl FnOnce(&mut dyn Mode, &mut Step)) -> Output {
        self.step(world, rules).map(|((), output)| output).unwrap_or_default()
    }

    /// Runs `rules`, then whatever they posted to this very station. None if there is no collab.
    fn step<T>(
        &mut self,
        world: &World,
        rules: impl FnOnce(&mut dyn Mode, &mut Step) -> T,
    ) -> Option<(T, Output)> {
        let (id, mode) = (self.id, self.mode.as_deref_mut()?);
        let mut step = Step::new(world, id, &self.queued);
        let result = rules(mode, &mut step);
        let mut remote = Vec::new();
        while let Some((to, payload)) = step.effects.posts.pop_front() {
            match payload {
                payload if to != world.me => remote.push((to, payload)),
                Payload::Receipts { receipts } => step.write(Write::Receipts(id, to, receipts)),
                payload => {
                    if let Err(refusal) = mode.receive(&mut step, to, payload.clone()) {
                        let failed = failure(&payload, refusal, true);
                        step.write(Write::Receipts(id, to, failed.into_iter().collect()));
                        mode.bounced(&mut step, to, payload, refusal);
                    }
                }
            }
        }
        let effects = step.effects;
        let mut output = Output { writes: effects.writes, ..Output::default() };
        if effects.save {
            output.writes.push(Write::State(id, mode.saved()));
        }
        output.summary = (effects.save || effects.announce).then(|| mode.summary());
        remote.into_iter().for_each(|(to, payload)| self.number(world, to, payload, &mut output));
        if effects.forget {
            (self.mode, output.summary) = (None, None);
            output.writes.push(Write::Forget(id));
        }
        let hints = effects.hints.into_iter();
        output.frames.extend(hints.map(|(to, hint)| (to, Frame::Hint { collab: id, hint })));
        for write in &output.writes {
            if let Write::Receipts(_, station, receipts) = write {
                output.receipts.extend(receipts.iter().map(|receipt| (*station, receipt.clone())));
            }
        }
        Some((result, output))
    }

    fn number(&mut self, world: &World, station: StationId, payload: Payload, output: &mut Output) {
        let seq = self.numbered.entry(station).or_default();
        *seq += 1;
        if matches!(payload, Payload::Mail(_)) {
            *self.queued.entry(station).or_default() += 1;
        }
        let (collab, epoch, seq) = (self.id, self.epoch, *seq);
        let transmitted = world.link(station) == LinkState::Up;
        output.writes.push(Write::Post(outbox::Draft {
            station,
            collab,
            epoch,
            seq,
            transmitted,
            payload,
        }));
    }
}

fn turn_away(from: StationId, data: &Data, refusal: Refusal) -> Output {
    let frames = Ack::turn_away(data, refusal).map(|ack| (from, Frame::Ack(ack)));
    Output {
        frames: frames.into_iter().collect(),
        counts: vec![Count::RefusedFrames],
        ..Output::default()
    }
}

/// What the bounce of `payload` means for its delivery, if it is mail.
fn failure(payload: &Payload, refusal: Refusal, transmitted: bool) -> Option<Receipt> {
    let Payload::Mail(mail) = payload else { return None };
    let may_have_arrived = refusal == Refusal::Expired && transmitted;
    Some(Receipt {
        msg_id: mail.message.msg_id,
        session: mail.to.clone(),
        stage: if may_have_arrived { Stage::Unconfirmed } else { Stage::Failed },
        why: Some(refusal.why()),
    })
}
