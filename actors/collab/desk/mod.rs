//! Turns a mode's steps into writes and frames: numbering, deduplication, acks and receipts.

mod inbound;

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Caller, Command, Denial, Mode, ModeName, ModeTimer, Outcome, ReceiveCursor, Step, Summary,
    command,
};
use crate::{
    directory::LinkState,
    dispatch::{Group, Order},
    forum::Forum,
    log::Excerpt,
    managed::{Managed, Motion},
    net::Count,
    protocol::{
        delivery::{Receipt, Stage, Why},
        ids::{CollabId, Epoch, SeatId, SessionId, StationId},
        ledger::Birth,
        mail::Letter,
        peer::{Contact, Frame, Hint, Mail, Payload, Refusal},
        query::{Query, Response},
        time::Timestamp,
    },
    runtime::Due,
    store::{Write, collabs::Stored, inbox::Unreported, outbox},
    world::World,
};

/// What to commit, and what to do once it is committed.
#[derive(Default)]
pub struct Output {
    pub writes: Vec<Write>,
    pub frames: Vec<(StationId, Frame)>,
    /// News for sends that are still waiting.
    pub receipts: Vec<(StationId, Receipt)>,
    pub contacts: Vec<Contact>,
    pub counts: Vec<Count>,
    /// Set if it may have changed.
    pub summary: Option<Summary>,
}

impl Output {
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
            && self.frames.is_empty()
            && self.contacts.is_empty()
            && self.counts.is_empty()
            && self.summary.is_none()
    }
}

pub struct Desk {
    id: CollabId,
    /// None until a command creates the collab or an invitation introduces it.
    mode: Option<Box<dyn Mode>>,
    cursors: BTreeMap<(StationId, Epoch), ReceiveCursor>,
    /// Stations whose next payload has been put off.
    stalled: BTreeSet<StationId>,
    epoch: Epoch,
    /// The last number given to each station in this epoch.
    numbered: BTreeMap<StationId, u32>,
    /// At least the letters in the outbox, by station. Acks lower it only through a recount.
    pub queued: BTreeMap<StationId, u32>,
}

impl Desk {
    pub fn new(id: CollabId, epoch: Epoch, Stored { saved, rows, cursors }: Stored) -> Self {
        let mode = saved.map(|saved| saved.revive(rows));
        let (stalled, numbered, queued) = Default::default();
        Self { id, mode, cursors, stalled, epoch, numbered, queued }
    }

    pub fn summary(&self, me: StationId) -> Option<Summary> {
        self.mode.as_ref().map(|mode| mode.summary(me))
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
            (true, Command::Create(founding)) => {
                let (name, topic) = (founding.name.clone(), founding.topic.clone());
                let birth = Birth { origin: world.me, nonce: founding.nonce };
                self.mode = Some(match founding.mode {
                    ModeName::Forum => Box::new(Forum::new(birth, name, topic)),
                    _ => Box::new(Managed::new(birth, name, topic)),
                });
            }
            (true, Command::Govern(Motion::Join { home, name, .. })) => {
                self.mode = Some(Box::new(Managed::heard_of(self.id, *home, name.clone())));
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

    pub fn hint(&mut self, world: &World, from: StationId, hint: Hint, excerpt: Excerpt) -> Output {
        let (id, is_known) = (self.id, self.knows(from));
        let stepped = self.step(world, |mode, step| match hint {
            Hint::Receipts(receipts) if is_known => {
                step.write(Write::Receipts(id, from, receipts));
                Ok(())
            }
            hint => {
                step.excerpt = excerpt;
                mode.hint(step, from, hint)
            }
        });
        let (verdict, mut output) =
            stepped.unwrap_or((Err(Refusal::UnknownCollab), Output::default()));
        output.counts.extend(verdict.is_err().then_some(Count::RefusedFrames));
        output
    }

    pub fn query(
        &mut self,
        world: &World,
        from: StationId,
        query: &Query,
    ) -> (Option<Response>, Output) {
        self.step(world, |mode, step| mode.query(step, from, query)).unwrap_or_default()
    }

    pub fn knows(&self, station: StationId) -> bool {
        self.mode.as_ref().is_some_and(|mode| mode.knows(station))
    }

    pub fn term(&self) -> Option<u32> {
        self.mode.as_ref()?.term()
    }

    pub fn forward(&mut self, world: &World, letters: Vec<(Letter, Timestamp)>) -> Output {
        self.effects(world, |mode, step| mode.forward(step, letters))
    }

    /// Gives `sender` early word of its mail's progress here. [`Self::chores`] makes sure of it.
    pub fn progress(
        &mut self,
        world: &World,
        sender: StationId,
        mut receipts: Vec<Receipt>,
    ) -> Output {
        let id = self.id;
        self.effects(world, |mode, step| {
            mark_terms(mode, world, &mut receipts);
            if sender == world.me {
                return step.write(Write::Receipts(id, sender, receipts));
            }
            mode.report_through_others(step, sender, &receipts);
            // A failure must not overtake the ledger that sends the mail on to a new manager.
            receipts.retain(|receipt| !receipt.stage.is_failure());
            if !receipts.is_empty() {
                step.hint(sender, Hint::Receipts(receipts));
            }
        })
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
            for (sender, mut receipts) in receipts {
                mark_terms(mode, world, &mut receipts);
                step.post(sender, Payload::Receipts { receipts });
            }
            let mut failures = BTreeMap::<StationId, Vec<Receipt>>::new();
            for bounced in bounces {
                step.write(Write::Discard(bounced.id));
                failures
                    .entry(bounced.station)
                    .or_default()
                    .extend(bounce(mode, step, id, bounced));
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
        while let Some((to, payload, created)) = step.effects.posts.pop_front() {
            step.age = world.now.since(created);
            match payload {
                payload if to != world.me => remote.push((to, payload, created)),
                Payload::Receipts { receipts } => step.write(Write::Receipts(id, to, receipts)),
                payload => {
                    if let Err(refusal) = mode.receive(&mut step, to, payload.clone()) {
                        let (row, transmitted) = (Default::default(), true);
                        let bounced =
                            outbox::Bounce { id: row, station: to, refusal, transmitted, payload };
                        let failed = bounce(mode, &mut step, id, bounced);
                        step.write(Write::Receipts(id, to, failed));
                    }
                }
            }
        }
        let effects = step.effects;
        let (writes, contacts, counts) = (effects.writes, effects.contacts, effects.counts);
        let mut output = Output { writes, contacts, counts, ..Output::default() };
        if effects.save {
            output.writes.push(Write::State(id, mode.saved()));
        }
        output.summary = (effects.save || effects.announce).then(|| mode.summary(world.me));
        output.writes.extend(remote.into_iter().map(|post| Write::Post(self.number(world, post))));
        if effects.reconsider {
            output.frames.extend(self.stalled.iter().map(|to| (*to, Frame::Again { collab: id })));
        }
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

    fn number(
        &mut self,
        world: &World,
        (station, payload, created): (StationId, Payload, Timestamp),
    ) -> outbox::Draft {
        let seq = self.numbered.entry(station).or_default();
        *seq += 1;
        if payload.addressed().is_some() {
            *self.queued.entry(station).or_default() += 1;
        }
        let (collab, epoch, seq) = (self.id, self.epoch, *seq);
        let transmitted = world.link(station) == LinkState::Up;
        outbox::Draft {
            station,
            collab,
            epoch,
            seq,
            created,
            transmitted,
            payload: payload.packed(),
        }
    }
}

/// What the bounce of `payload` means for its delivery, if it carries a message.
fn failures(payload: &Payload, refusal: Refusal, transmitted: bool) -> Vec<Receipt> {
    let Some((msg_id, to)) = payload.addressed() else { return Vec::new() };
    // Any member may have passed a post on.
    let may_have_left = transmitted || matches!(payload, Payload::Entry { .. });
    let stage = if refusal == Refusal::Expired && may_have_left {
        Stage::Unconfirmed
    } else {
        Stage::Failed
    };
    let receipt = |session| Receipt::new(msg_id, session, stage, Some(refusal.why()));
    to.iter().cloned().map(receipt).collect()
}

/// Tells `mode` of a bounce, and returns the receipts of the mail that has failed by it.
fn bounce(
    mode: &mut dyn Mode,
    step: &mut Step,
    id: CollabId,
    bounce: outbox::Bounce,
) -> Vec<Receipt> {
    let outbox::Bounce { station, refusal, transmitted, payload, .. } = bounce;
    let payload = payload.unpacked();
    let failed = match (&payload, refusal) {
        (Payload::Mail(Mail { to, message, term: Some(term), .. }), Refusal::ManagerChanged) => {
            let manager = SeatId { station, session: to.clone() };
            step.write(Write::Returned(id, message.msg_id, manager, *term));
            Vec::new()
        }
        _ => failures(&payload, refusal, transmitted),
    };
    mode.bounced(step, station, payload, refusal);
    failed
}

/// Says of each letter that a seat has given up which terms that holds for.
fn mark_terms(mode: &dyn Mode, world: &World, receipts: &mut [Receipt]) {
    for receipt in receipts.iter_mut().filter(|receipt| receipt.why == Some(Why::SeatLeft)) {
        receipt.last_term = mode.last_term_over(&world.seat(&receipt.session));
    }
}
