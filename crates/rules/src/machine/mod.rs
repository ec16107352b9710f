//! Turns a mode's steps into writes and frames: numbering, deduplication, acks and receipts.

mod inbound;
mod output;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use output::{AfterCommit, Commit, Early, Output};
use waystation_protocol::{
    count::Count,
    delivery::{Receipt, Why},
    error::Failure,
    ids::{CollabId, Epoch, OutboxId, SeatId, SessionId, StationId},
    mail::Letter,
    peer::{Frame, Hint, Mail, Payload, Refusal},
    query::{PeerQuery, Response},
    time::Timestamp,
};

use crate::{
    collab::{Collab, ModeTimer, Saved, Target},
    log_index::Excerpt,
    mode::{Mode, Rows},
    notices,
    outline::Outline,
    request::{Denial, Query, Request, not_found},
    step::Step,
    stream::ReceiveCursor,
    summary::Summary,
    timing::Due,
    world::{LinkState, World},
    write::{Bounce, OutboxRow, Unreported, Write},
};

pub struct CollabMachine {
    id: CollabId,
    /// None until a request creates the collab or an invitation introduces it.
    collab: Option<Collab>,
    cursors: BTreeMap<(StationId, Epoch), ReceiveCursor>,
    /// Stations whose next payload has been put off.
    stalled: BTreeSet<StationId>,
    epoch: Epoch,
    /// The last number given to each station in this epoch.
    numbered: BTreeMap<StationId, u32>,
    /// For each station, an upper bound on the letters in the outbox. An ack does not lower it
    /// until the actor counts the outbox again.
    pub queued: BTreeMap<StationId, u32>,
    /// For each session here, an upper bound on its unread entries of this collab. Reading does not
    /// lower it until the actor counts them again.
    pub unread: BTreeMap<SessionId, u32>,
}

impl CollabMachine {
    pub fn new(id: CollabId, epoch: Epoch, stored: StoredCollabState) -> Self {
        let StoredCollabState { saved, rows, cursors } = stored;
        Self {
            id,
            collab: saved.map(|saved| Collab::load(saved, rows)),
            cursors,
            stalled: BTreeSet::new(),
            epoch,
            numbered: BTreeMap::new(),
            queued: BTreeMap::new(),
            unread: BTreeMap::new(),
        }
    }

    fn mode(&self) -> Option<&dyn Mode> {
        self.collab.as_ref().map(Collab::mode)
    }

    pub fn summary(&self, me: StationId) -> Option<Summary> {
        self.mode().map(|mode| mode.summary(me))
    }

    #[cfg(test)]
    pub fn saved(&self) -> Option<Saved> {
        self.collab.as_ref().map(Collab::saved)
    }

    pub fn is_group(&self) -> bool {
        self.collab.as_ref().is_some_and(|collab| collab.mode_name().has_tasks())
    }

    /// The collab's outline, if it has ended and nothing is left for an actor to do.
    pub fn outline_if_over(&self, world: &World) -> Option<Outline> {
        let summary = self.summary(world.me).filter(Summary::is_over)?;
        if self.timers(world).is_empty() { Some(summary.outline()) } else { None }
    }

    pub fn has_ended(&self) -> bool {
        self.collab.as_ref().is_some_and(Collab::has_ended)
    }

    pub fn is_vacant(&self) -> bool {
        self.collab.is_none()
    }

    pub fn timers(&self, world: &World) -> Vec<(ModeTimer, Due)> {
        self.collab.as_ref().map(|collab| collab.timers(world)).unwrap_or_default()
    }

    pub fn request<R: Request<Target: Target>>(
        &mut self,
        world: &World,
        caller: &R::Caller,
        request: R,
    ) -> (Result<R::Reply, Denial>, Output) {
        let was_vacant = self.is_vacant();
        if was_vacant {
            self.collab = request.open(self.id, world, caller).map(Target::into_collab);
        }
        let stepped = self.step(world, |collab, step| {
            collab.mode_mut().before_request(world);
            let reply = request.run(R::Target::select_mut(collab)?, step, caller)?;
            collab.mode_mut().after_request(step);
            Ok(reply)
        });
        let Some((reply, output)) = stepped else {
            return (Err(not_found(self.id).into()), Output::default());
        };
        // A denied request has changed nothing, so it has opened no collab either.
        if was_vacant && reply.is_err() {
            self.collab = None;
        }
        (reply, output)
    }

    pub fn query<Q: Query<Target: Target>>(
        &self,
        world: &World,
        query: Q,
    ) -> Result<Q::Reply, Failure> {
        let collab = self.collab.as_ref().ok_or_else(|| not_found(self.id))?;
        query.run(Q::Target::select(collab)?, world)
    }

    pub fn hint(&mut self, world: &World, from: StationId, hint: Hint, excerpt: Excerpt) -> Output {
        let id = self.id;
        let is_known = self.knows(from);
        let stepped = self.step(world, |collab, step| match hint {
            Hint::Receipts(receipts) if is_known => {
                step.write(Write::Receipts(id, from, receipts));
                Ok(())
            }
            hint => {
                step.excerpt = excerpt;
                collab.mode_mut().hint(step, from, hint)
            }
        });
        let (verdict, mut output) =
            stepped.unwrap_or((Err(Refusal::UnknownCollab), Output::default()));
        if verdict.is_err() {
            output.early.counts.push(Count::RefusedFrames);
        }
        output
    }

    /// Answers a station, which may be this one.
    pub fn answer_peer(
        &mut self,
        world: &World,
        from: StationId,
        query: &PeerQuery,
    ) -> (Option<Response>, Output) {
        self.step(world, |collab, step| collab.mode_mut().query(step, from, query))
            .unwrap_or_default()
    }

    pub fn knows(&self, station: StationId) -> bool {
        self.mode().is_some_and(|mode| mode.knows(station))
    }

    pub fn term(&self) -> Option<u32> {
        self.mode()?.term()
    }

    pub fn forward(&mut self, world: &World, letters: Vec<(Letter, Timestamp)>) -> Output {
        self.effects(world, |mode, step| mode.forward(step, letters))
    }

    /// Hints to `sender` how far its mail has got here. A hint may be lost, so
    /// [`Self::report_progress`] later sends the same through the outbox.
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
            // A hint can overtake the outbox. A failure must not overtake the ledger that makes the
            // sender forward the mail to a new manager, so failures go only through the outbox.
            receipts.retain(|receipt| !receipt.stage.is_failure());
            if !receipts.is_empty() {
                step.hint(sender, Hint::Receipts(receipts));
            }
        })
    }

    /// Reports progress to its senders, and deals with what has bounced.
    pub fn report_progress(
        &mut self,
        world: &World,
        rows: Vec<Unreported>,
        bounces: Vec<Bounce>,
    ) -> Output {
        let id = self.id;
        self.effects(world, |mode, step| {
            if !rows.is_empty() {
                let reported = rows.iter().map(|row| (row.cursor, row.receipt.stage)).collect();
                step.write(Write::Reported(reported));
            }

            let mut receipts = BTreeMap::<StationId, Vec<Receipt>>::new();
            for row in rows {
                receipts.entry(row.sender).or_default().push(row.receipt);
            }
            for (sender, mut receipts) in receipts {
                mark_terms(mode, world, &mut receipts);
                step.post(sender, Payload::Receipts { receipts });
            }

            let mut failures = BTreeMap::<StationId, Vec<Receipt>>::new();
            for bounced in bounces {
                step.write(Write::Discard(bounced.id));
                let station = bounced.station;
                let failed = bounce(mode, step, id, bounced);
                failures.entry(station).or_default().extend(failed);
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
        let stepped = self.step(world, |collab, step| collab.on_timer(step, timer));
        stepped.map(|((), output)| output).unwrap_or_default()
    }

    fn effects(&mut self, world: &World, rules: impl FnOnce(&mut dyn Mode, &mut Step)) -> Output {
        let stepped = self.step(world, |collab, step| rules(collab.mode_mut(), step));
        stepped.map(|((), output)| output).unwrap_or_default()
    }

    /// Runs `rules`, then whatever they posted to this very station. None if there is no collab.
    fn step<T>(
        &mut self,
        world: &World,
        rules: impl FnOnce(&mut Collab, &mut Step) -> T,
    ) -> Option<(T, Output)> {
        let id = self.id;
        let collab = self.collab.as_mut()?;
        let mut step = Step::new(world, id, &self.queued, &self.unread);
        let result = rules(collab, &mut step);
        let remote_posts = take_local_posts(collab.mode_mut(), &mut step, id);
        let effects = step.effects;

        let mut output = Output::default();
        output.commit.writes = effects.writes;
        for write in &output.commit.writes {
            if let Write::Deliver { to, .. } | Write::DeliverKept { to, .. } = write {
                *self.unread.entry(to.clone()).or_default() += 1;
            }
        }
        output.early.contacts = effects.contacts;
        output.early.counts = effects.counts;
        if effects.save {
            output.commit.state = Some(collab.saved());
        }
        if effects.save || effects.announce {
            output.after_commit.summary = Some(collab.mode().summary(world.me));
        }

        for post in remote_posts {
            output.commit.writes.push(Write::Post(self.number(world, post)));
        }
        if effects.reconsider {
            for station in &self.stalled {
                output.after_commit.frames.push((*station, Frame::Again { collab: id }));
            }
        }
        if effects.forget {
            self.collab = None;
            output.after_commit.summary = None;
            output.commit.writes.push(Write::Forget(id));
        }
        for (station, hint) in effects.hints {
            output.after_commit.frames.push((station, Frame::Hint { collab: id, hint }));
        }

        for write in &output.commit.writes {
            let Write::Receipts(_, station, receipts) = write else { continue };
            for receipt in receipts {
                if receipt.stage.is_failure() {
                    output.after_commit.failures.push((*station, receipt.clone()));
                } else {
                    output.early.progress.push((*station, receipt.clone()));
                }
            }
        }
        Some((result, output))
    }

    /// Gives a post the next number of its station's stream, and makes its outbox row.
    fn number(
        &mut self,
        world: &World,
        (station, payload, created): (StationId, Payload, Timestamp),
    ) -> OutboxRow {
        let seq = self.numbered.entry(station).or_default();
        *seq += 1;
        if payload.addressed().is_some() {
            *self.queued.entry(station).or_default() += 1;
        }

        let collab = self.id;
        let epoch = self.epoch;
        let seq = *seq;
        let transmitted = world.link(station) == LinkState::Up && !world.needs_upgrade(station);
        OutboxRow { station, collab, epoch, seq, created, transmitted, payload: payload.packed() }
    }
}

/// Gives `mode` what it has posted to this station, and returns the posts for other stations.
/// So a local seat is served by the same rules as a remote one, within the sender's own commit.
fn take_local_posts(
    mode: &mut dyn Mode,
    step: &mut Step,
    id: CollabId,
) -> Vec<(StationId, Payload, Timestamp)> {
    let world = step.world;
    let mut remote = Vec::new();
    while let Some((to, payload, created)) = step.effects.posts.pop_front() {
        step.age = world.now.since(created);
        if to != world.me {
            remote.push((to, payload, created));
        } else if let Payload::Receipts { receipts } = payload {
            step.write(Write::Receipts(id, to, receipts));
        } else if let Err(refusal) = receive(mode, step, to, payload.clone()) {
            let bounced = Bounce {
                id: OutboxId::default(),
                station: to,
                refusal,
                transmitted: true,
                payload,
            };
            let failed = bounce(mode, step, id, bounced);
            step.write(Write::Receipts(id, to, failed));
        }
    }
    remote
}

/// Gives `mode` a payload, unless it is a letter for a full inbox.
fn receive(
    mode: &mut dyn Mode,
    step: &mut Step,
    from: StationId,
    payload: Payload,
) -> Result<(), Refusal> {
    let to = match &payload {
        // A letter about a task moves that task on both stations, and one that is sent again may be in
        // the inbox already. A forum keeps every post in any case.
        Payload::Mail(mail) if mail.again || mail.message.work.task_id.is_some() => None,
        Payload::Mail(mail) => Some(&mail.to),
        Payload::Direct(mail) => Some(&mail.to),
        _ => None,
    };
    if to.is_some_and(|session| step.has_full_inbox(session)) {
        return Err(Refusal::InboxFull);
    }
    mode.receive(step, from, payload)
}

/// What the bounce of `payload` means for its delivery, if it carries a message.
fn failures(payload: &Payload, refusal: Refusal, transmitted: bool) -> Vec<Receipt> {
    let Some((msg_id, to)) = payload.addressed() else { return Vec::new() };
    // A forum post may have reached the station through another member, even if it never left here.
    let may_have_left = transmitted || matches!(payload, Payload::Entry { .. });
    let stage = notices::final_stage(refusal == Refusal::Expired && may_have_left);
    let receipt = |session| Receipt::new(msg_id, session, stage, Some(refusal.why()));
    to.iter().cloned().map(receipt).collect()
}

/// Tells `mode` of a bounce, and returns the receipts of the mail that has failed by it.
fn bounce(mode: &mut dyn Mode, step: &mut Step, id: CollabId, bounce: Bounce) -> Vec<Receipt> {
    let Bounce { station, refusal, transmitted, payload, .. } = bounce;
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

/// Adds to each receipt for a seat that has left the last term that the failure applies to. The
/// same session may be the manager of a later term, and be sent the same letter again.
fn mark_terms(mode: &dyn Mode, world: &World, receipts: &mut [Receipt]) {
    for receipt in receipts.iter_mut().filter(|receipt| receipt.why == Some(Why::SeatLeft)) {
        receipt.last_term = mode.last_term_over(&world.seat(&receipt.session));
    }
}

#[derive(Default)]
pub struct StoredCollabState {
    pub saved: Option<Saved>,
    pub rows: Rows,
    pub cursors: BTreeMap<(StationId, Epoch), ReceiveCursor>,
}
