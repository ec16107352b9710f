//! The actor of one collab. It steps the collab's machine, commits each step, and only then tells
//! anyone about it.
//!
//! The actor does not wait for a commit, so the machine in memory runs ahead of the store. That is
//! safe only because every reply, ack and receipt waits for the commit of its step. If one left
//! earlier and the commit failed, a sender would forget a message that nobody has stored.

#[cfg(test)]
mod sabotage;

use std::{collections::BTreeMap, time::Duration};

use waystation_protocol::{
    delivery::Receipt,
    ids::{CollabId, Epoch, MsgId, StationId},
    ledger::MAX_SEATS,
    log::Gossip,
    peer::{Hint, Payload},
};
use waystation_rules::{
    collab::ModeTimer,
    dispatch::MAX_WORKERS,
    log_index::{Excerpt, ExcerptRequest},
    machine::{AfterCommit, CollabMachine, Early, Output},
    outline::Standing,
    request::RequestKind,
    timing::Due,
    world::World,
};
use waystation_sqlite::{Durability, StoreError};
use waystation_store::{calls, collabs, ended, inbox, log, outbox, retention, role_mail};

use super::publish_workers;
use crate::{
    hub::{Changed, Hub},
    messages::{CollabCall, CollabMsg, CollabsMsg, Inbound, PeersMsg, Watcher},
    runtime::{Actor, Cx, Fault, Kind},
    store::CommitChain,
};

/// How long changes in delivery status are collected before they go through the outbox. Senders do
/// not wait for this, because a hint has already told them.
const REPORT_PAUSE: Duration = Duration::from_millis(100);
/// The wait before work resumes after a failed commit. It keeps a full disk from being hammered.
const RESUME_PAUSE: Duration = Duration::from_secs(1);
/// The most rows of each kind that one progress report reads. A full batch is followed by another.
const PROGRESS_ROWS: u32 = 256;
/// How long the actor of a collab that is over stays after its last message.
const STOP_PAUSE: Duration = Duration::from_millis(250);
/// How often a group whose outbox is full looks whether it has room again.
const RECOUNT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Mode(ModeTimer),
    /// Changes in delivery status have been collected for `REPORT_PAUSE`.
    ReportProgress,
    /// The machine has been loaded, and must catch up with the world and the store.
    Resume,
    /// The outbox was full or nearly so a while ago. Tasks may be waiting for room in it.
    Recount,
    /// The collab is over, and has had no message for `STOP_PAUSE`.
    Stop,
}

pub struct CollabActor {
    hub: Hub,
    id: CollabId,
    machine: CollabMachine,
    commits: CommitChain,
    /// The sends that are waiting to hear how far their message has got.
    watchers: BTreeMap<MsgId, Watcher>,
    /// The last term whose manager has been sent the mail that earlier managers never got.
    forwarded: Option<u32>,
    /// Whether the parent has been told that this actor has stopped.
    has_stopped: bool,
}

impl Actor for CollabActor {
    const KIND: Kind = Kind::Collab;
    type Args = (Hub, CollabId);
    type Msg = CollabMsg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, (hub, id): Self::Args) -> Result<Self, Fault> {
        let mut collab = Self::load(cx, hub, id).await?;
        if collab.machine.is_vacant() {
            // The message that creates the collab is normally in the mailbox already. After a restart
            // it is lost, and this timer lets the actor end.
            cx.arm(Timer::Resume, Due::In(RESUME_PAUSE));
        } else {
            collab.resume(cx).await?;
            collab.plan_timers(cx);
        }
        Ok(collab)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: CollabMsg) -> Result<(), Fault> {
        self.recover(cx).await?;
        #[cfg(test)]
        let msg = self.sabotage_message(msg);

        let may_move_mail = matches!(
            msg,
            CollabMsg::Call(CollabCall { kind: RequestKind::Send, .. })
                | CollabMsg::Inbound(..)
                | CollabMsg::Progress(..)
        );
        if may_move_mail {
            self.follow_role(cx).await?;
            self.recount_unread().await?;
        }
        if self.may_give_rules(&msg) {
            self.hub.reload_worker_rules();
        }
        let excerpt = self.look_up(&msg).await?;

        let world = self.hub.world();
        match msg {
            CollabMsg::Call(request) => self.call(cx, request).await?,
            CollabMsg::Inbound(Inbound { from, data, permit, .. }, payload) => {
                while let Ok(payload) = &payload
                    && let Some(output) = self.machine.give_way(&world, from, payload)
                {
                    self.commit(cx, &world, output, drop);
                }
                #[cfg(test)]
                let again = payload.clone();
                let output = self.machine.receive(&world, from, &data, (payload, excerpt));
                #[cfg(test)]
                let output = self.sabotage(&world, from, &data, again, output);
                // The permit is held until the commit, so that a link cannot fill memory with frames
                // faster than the disk takes them.
                self.commit(cx, &world, output, |_| drop(permit));
            }
            CollabMsg::Hint(from, hint, permit) => {
                let output = self.machine.hint(&world, from, hint, excerpt);
                self.commit(cx, &world, output, |_| drop(permit));
            }
            CollabMsg::Query(from, query, reply) => {
                let (response, output) = self.machine.answer_peer(&world, from, &query);
                self.commit(cx, &world, output, |committed| match committed {
                    Ok(()) => reply.send(response),
                    Err(_) => reply.send(None),
                });
            }
            CollabMsg::Progress(sender, receipts) => {
                let output = self.machine.progress(&world, sender, receipts);
                if output.after_commit.is_empty() {
                    self.set_timers(cx, &world);
                    self.release_early(output.early);
                    self.commits.commit_later(&self.hub, output.commit);
                } else {
                    self.commit(cx, &world, output, drop);
                }
                cx.keep_armed(Timer::ReportProgress, Due::In(REPORT_PAUSE));
            }
            // `resume` will do both of these.
            CollabMsg::ReportProgress | CollabMsg::Observe if cx.is_armed(&Timer::Resume) => {
                return Ok(());
            }
            CollabMsg::ReportProgress => self.report_progress(cx).await?,
            CollabMsg::Observe => self.observe(cx),
            CollabMsg::Heard(session) => {
                let output = self.machine.heard(&world, &session);
                self.commit_if_any(cx, &world, output);
            }
            CollabMsg::Retire(archived, reply) => {
                let id = self.id;
                let summary = self.machine.summary(self.hub.id);
                if summary.is_some_and(|summary| summary.state.has_ended()) {
                    self.hub
                        .update(Durability::Synced, move |tx| retention::remove(tx, id, archived))
                        .await?;
                    *self = Self::load(cx, self.hub.clone(), id).await?;
                }
                reply.send(self.machine.is_vacant());
            }
            // This only wakes the actor. `recover` has done the work above.
            CollabMsg::CommitFailed => {}
        }
        self.finish_turn(cx).await
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, timer: Timer) -> Result<(), Fault> {
        if self.recover(cx).await? {
            return Ok(());
        }
        match timer {
            Timer::Mode(timer) => {
                let world = self.hub.world();
                let output = self.machine.timer(&world, timer);
                self.commit_if_any(cx, &world, output);
            }
            Timer::ReportProgress => self.report_progress(cx).await?,
            Timer::Resume => self.resume(cx).await?,
            Timer::Recount => {
                self.recount_queued().await?;
                self.observe(cx);
            }
            // A collab that is not over yet has a timer or a message to come, which arms this again.
            Timer::Stop => {
                self.stop_if_over(cx).await;
                return Ok(());
            }
        }
        self.finish_turn(cx).await
    }

    async fn stop(&mut self, cx: &mut Cx<Self>) {
        // Another actor may have the collab by now.
        if self.has_stopped {
            return;
        }

        // A failure is harmless, because the next start reports the same progress again. The empty
        // read returns only when all earlier writes have finished.
        let _ = self.report_progress(cx).await;
        let _ = self.hub.read(|_| Ok(())).await;
    }
}

impl CollabActor {
    /// Builds the machine from the store, after any pending writes have finished.
    ///
    /// Each load draws a new epoch for the collab's outgoing streams. If it reused one, new mail sent
    /// after a backup was restored would get old numbers, and be dropped as a duplicate.
    async fn load(cx: &Cx<Self>, hub: Hub, id: CollabId) -> Result<Self, StoreError> {
        let read = hub.read(move |tx| {
            tx.within(id, || {
                Ok((
                    collabs::load(tx, id)?,
                    outbox::queued_mail(tx, id)?,
                    inbox::unread_in(tx, id)?,
                ))
            })
        });
        let (stored, queued, unread) = read.await?;
        // The epoch has 48 bits, which every JSON reader keeps exactly.
        let epoch = Epoch(i64::from_le_bytes(hub.random()) >> 16);
        let mut machine = CollabMachine::new(id, epoch, stored);
        machine.queued = queued;
        machine.unread = unread;

        if let Some(summary) = machine.summary(hub.id) {
            publish_workers(&hub, &summary);
            hub.collabs.tell(CollabsMsg::Changed(summary.into()));
        } else if hub.directory.group_workers.set(&id, None)
            | hub.directory.led_groups.set(&id, None)
        {
            // The commit that was to create the group has failed, so its workers are free.
            hub.announce(Changed::Workers);
        }

        let me = cx.me.clone();
        let commits = CommitChain::new(id, move || me.tell(CollabMsg::CommitFailed));
        Ok(Self {
            hub,
            id,
            machine,
            commits,
            watchers: BTreeMap::new(),
            forwarded: None,
            has_stopped: false,
        })
    }

    /// Reloads the machine if a commit has failed, and returns whether it did.
    ///
    /// After a failed commit the machine holds changes that the store does not. Every turn calls this
    /// first, so that no step builds on them.
    async fn recover(&mut self, cx: &mut Cx<Self>) -> Result<bool, StoreError> {
        let has_failed = self.commits.has_failed();
        if has_failed {
            *self = Self::load(cx, self.hub.clone(), self.id).await?;
            cx.keep_timers(|timer| *timer == Timer::Resume);
            cx.keep_armed(Timer::Resume, Due::In(RESUME_PAUSE));
        }
        Ok(has_failed)
    }

    async fn resume(&mut self, cx: &mut Cx<Self>) -> Result<(), StoreError> {
        if self.machine.is_group() {
            self.hub.reload_worker_rules();
        }
        self.observe(cx);
        self.report_progress(cx).await
    }

    /// Whether the step for `msg` may give a worker its rules. Mail and queries never do, so they
    /// need not wait for the rules file to be read.
    fn may_give_rules(&self, msg: &CollabMsg) -> bool {
        match msg {
            CollabMsg::Call(call) => match call.kind {
                RequestKind::OpenGroup => true,
                RequestKind::Ordinary => self.machine.is_group(),
                RequestKind::Open | RequestKind::Send | RequestKind::Query => false,
            },
            CollabMsg::Observe => self.machine.is_group(),
            _ => false,
        }
    }

    /// Reads the log entries that a frame names, after any pending writes have finished.
    async fn look_up(&self, msg: &CollabMsg) -> Result<Excerpt, StoreError> {
        let id = self.id;
        let need = match msg {
            CollabMsg::Inbound(_, Ok(Payload::Entry { entry, .. })) => {
                ExcerptRequest::of_entries(id, [entry])
            }
            CollabMsg::Hint(from, Hint::Log(gossip), _)
                if self.machine.knows(*from) || !matches!(gossip, Gossip::Want { .. }) =>
            {
                ExcerptRequest::of_gossip(id, gossip)
            }
            _ => return Ok(Excerpt::default()),
        };
        self.hub.read(move |tx| log::excerpt(tx, id, &need)).await
    }

    /// Forwards to a new manager the mail that earlier managers never got.
    ///
    /// This must run before any step that sends or settles mail. Otherwise a newer message could
    /// overtake the forwarded ones, or one of them could be reported as failed.
    async fn follow_role(&mut self, cx: &mut Cx<Self>) -> Result<(), StoreError> {
        let id = self.id;
        let term = self.machine.term();
        #[cfg(test)]
        let term = term.filter(|_| self.may_forward());
        if term != self.forwarded
            && let Some(term) = term
        {
            let letters = self.hub.read(move |tx| role_mail::overtaken(tx, id, term)).await?;
            let world = self.hub.world();
            // The old manager's receipts no longer say how these sends went.
            for (letter, _) in &letters {
                self.watchers.remove(&letter.message.msg_id);
            }
            let output = self.machine.forward(&world, letters);
            self.commit_if_any(cx, &world, output);
        }
        self.forwarded = term;
        Ok(())
    }

    /// Runs after each message and timer. It ends the actor if its collab no longer exists.
    async fn finish_turn(&mut self, cx: &mut Cx<Self>) -> Result<(), Fault> {
        if !cx.is_armed(&Timer::Resume) {
            self.follow_role(cx).await?;
        }
        if self.machine.is_vacant() {
            // The commit that removed the collab may still fail, so wait for it and check again.
            self.hub.read(|_| Ok(())).await?;
            self.recover(cx).await?;
        }
        if self.machine.is_vacant() {
            self.finish(cx, None);
        }
        self.plan_timers(cx);
        Ok(())
    }

    fn plan_timers(&self, cx: &mut Cx<Self>) {
        if self.machine.is_group() && self.may_fill_outbox() {
            cx.keep_armed(Timer::Recount, Due::In(RECOUNT_PAUSE));
        }
        if self.machine.has_ended() {
            cx.arm(Timer::Stop, Due::In(STOP_PAUSE));
        }
    }

    /// Stops the actor if its collab is over. The next message for the collab starts another.
    async fn stop_if_over(&mut self, cx: &mut Cx<Self>) {
        let Some(outline) = self.machine.outline_if_over(&self.hub.world()) else { return };
        // The commit that ended the collab may still fail. An outline would then hide an open collab
        // from the next core, so wait for that commit first.
        if self.hub.read(|_| Ok(())).await.is_err() || self.commits.has_failed() {
            return;
        }

        let standing = outline.standing();
        let stored = self.hub.update(Durability::Lazy, move |tx| ended::add(tx, &outline)).await;
        if stored.is_ok() {
            self.finish(cx, Some(standing));
        }
    }

    fn finish(&mut self, cx: &Cx<Self>, standing: Option<Standing>) {
        self.has_stopped = true;
        self.hub.collabs.tell(CollabsMsg::Stopped(self.id, standing));
        cx.finish();
    }

    /// Whether one more step, with a copy for every seat, could pass the outbox's limit.
    fn may_fill_outbox(&self) -> bool {
        let limit = self.hub.config().queue_max as usize;
        self.machine
            .queued
            .values()
            .any(|queued| *queued as usize + MAX_SEATS.max(MAX_WORKERS) > limit)
    }

    /// The counts in memory only rise, so they are read again when they get near their limits.
    async fn recount_queued(&mut self) -> Result<(), StoreError> {
        let id = self.id;
        if self.may_fill_outbox() {
            self.machine.queued = self.hub.read(move |tx| outbox::queued_mail(tx, id)).await?;
        }
        Ok(())
    }

    async fn recount_unread(&mut self) -> Result<(), StoreError> {
        let id = self.id;
        let limit = self.hub.config().inbox_max;
        if self.machine.unread.values().any(|unread| *unread >= limit) {
            let read = self.hub.read(move |tx| tx.within(id, || inbox::unread_in(tx, id)));
            self.machine.unread = read.await?;
        }
        Ok(())
    }

    async fn call(&mut self, cx: &mut Cx<Self>, request: CollabCall) -> Result<(), StoreError> {
        let CollabCall { repeats, watcher, work, .. } = request;

        // A call's outcome commits together with its step. If a repeated call finds one, the step has
        // been taken, and taking it again would send the message twice.
        if let Some(call) = repeats
            && let Some(stored) = self.hub.read(move |tx| calls::outcome(tx, call)).await?
        {
            work.replay(&stored);
            return Ok(());
        }

        self.recount_queued().await?;

        let world = self.hub.world();
        let (output, reply) = work.run(&mut self.machine, &world);
        if let Some((msg_id, watcher)) = watcher {
            self.watchers.retain(|_, watcher| !watcher.is_closed());
            self.watchers.insert(msg_id, watcher);
        }

        // Even a denial waits for the commit, because it may rest on an earlier step that will fail.
        self.commit(cx, &world, output, |committed| match committed {
            Ok(()) => reply(Ok(())),
            // The step may or may not be stored. Without an answer, the caller repeats the call.
            Err(StoreError::Interrupted) => {}
            Err(error) => reply(Err(error.into())),
        });
        Ok(())
    }

    fn observe(&mut self, cx: &mut Cx<Self>) {
        let world = self.hub.world();
        let output = self.machine.observe(&world);
        self.commit_if_any(cx, &world, output);
    }

    fn commit_if_any(&self, cx: &mut Cx<Self>, world: &World, output: Output) {
        if output.is_empty() {
            self.set_timers(cx, world);
        } else {
            self.commit(cx, world, output, drop);
        }
    }

    /// Tells senders how far their messages have got, and which ones could not be delivered.
    async fn report_progress(&mut self, cx: &mut Cx<Self>) -> Result<(), StoreError> {
        self.follow_role(cx).await?;
        let id = self.id;
        let (rows, bounces) = self
            .hub
            .read(move |tx| {
                tx.within(id, || {
                    Ok((
                        inbox::unreported(tx, id, PROGRESS_ROWS)?,
                        outbox::bounced(tx, id, PROGRESS_ROWS)?,
                    ))
                })
            })
            .await?;
        let may_have_more = rows.len().max(bounces.len()) == PROGRESS_ROWS as usize;
        if may_have_more {
            cx.me.tell(CollabMsg::ReportProgress);
        }

        let world = self.hub.world();
        let output = self.machine.report_progress(&world, rows, bounces);
        self.commit(cx, &world, output, drop);
        Ok(())
    }

    fn set_timers(&self, cx: &mut Cx<Self>, world: &World) {
        let wanted: BTreeMap<_, _> = self.machine.timers(world).into_iter().collect();
        cx.keep_timers(|timer| match timer {
            Timer::Mode(timer) => wanted.contains_key(timer),
            Timer::ReportProgress | Timer::Resume | Timer::Recount | Timer::Stop => true,
        });
        for (timer, due) in wanted {
            cx.keep_armed(Timer::Mode(timer), due);
        }
    }

    /// Queues a step's writes and returns at once. When they are committed, the step's frames go out.
    /// `then` gets the outcome, whether or not the commit succeeded.
    fn commit(
        &self,
        cx: &mut Cx<Self>,
        world: &World,
        output: Output,
        then: impl FnOnce(Result<(), StoreError>) + Send + 'static,
    ) {
        let Output { commit, early, after_commit } = output;
        self.set_timers(cx, world);
        // A group's workers alone are published before the commit, or another group could claim the same
        // session meanwhile. If the commit fails, `load` publishes the stored ones again.
        if let Some(summary) = &after_commit.summary {
            publish_workers(&self.hub, summary);
        }
        self.release_early(early);

        let AfterCommit { frames, failures, summary } = after_commit;
        let failures = self.with_watchers(failures);
        let hub = self.hub.clone();
        self.commits.commit(&self.hub, commit, move |committed| {
            if committed.is_ok() {
                // The summary goes before the reply, so that a caller finds the change that it has made.
                if let Some(summary) = summary {
                    hub.collabs.tell(CollabsMsg::Changed(summary.into()));
                }
                for (station, frame) in frames {
                    hub.peers.tell(PeersMsg::Send(station, frame));
                }
                for (watcher, receipt) in failures {
                    let _ = watcher.send(receipt);
                }
            }
            then(committed);
        });
    }

    /// Passes on the part of a step's output that does not wait for its commit.
    fn release_early(&self, Early { contacts, counts, progress }: Early) {
        for contact in contacts {
            self.hub.peers.tell(PeersMsg::Introduced(contact));
        }
        for count in counts {
            self.hub.counters.add(count);
        }
        for (watcher, receipt) in self.with_watchers(progress) {
            let _ = watcher.send(receipt);
        }
    }

    /// Pairs each receipt with the send that is waiting for it, and drops the other receipts.
    fn with_watchers(
        &self,
        receipts: Vec<(StationId, Receipt)>,
    ) -> Vec<(Watcher, (StationId, Receipt))> {
        let mut watched = Vec::new();
        for (station, receipt) in receipts {
            if let Some(watcher) = self.watchers.get(&receipt.msg_id) {
                watched.push((watcher.clone(), (station, receipt)));
            }
        }
        watched
    }
}
