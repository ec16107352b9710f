//! One collab's actor: feeds its desk, commits each step, and only then tells anyone.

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
    log_index::{Excerpt, ExcerptRequest},
    machine::{AfterCommit, CollabMachine, Early, Output},
    request::RequestKind,
    timing::Due,
    world::World,
};
use waystation_sqlite::{Durability, StoreError};
use waystation_store::{calls, collabs, inbox, log, outbox, retention, role_mail};

use super::publish_workers;
use crate::{
    hub::{Changed, Hub},
    messages::{CollabCall, CollabMsg, CollabsMsg, Inbound, PeersMsg, Watcher},
    runtime::{Actor, Cx, Fault, Kind},
    store::CommitChain,
};

/// Progress gathers for this long before it is reported for good; a hint has gone ahead.
const REPORT_PAUSE: Duration = Duration::from_millis(100);
/// Keeps a full disk from being hammered.
const RESUME_PAUSE: Duration = Duration::from_secs(1);
/// Rows that one round of chores deals with.
const PROGRESS_ROWS: u32 = 256;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Mode(ModeTimer),
    ReportProgress,
    /// After a load: catch up with the world and the store.
    Resume,
}

pub struct CollabActor {
    hub: Hub,
    id: CollabId,
    machine: CollabMachine,
    commits: CommitChain,
    watchers: BTreeMap<MsgId, Watcher>,
    /// The term whose manager has been sent all the mail that follows the role.
    forwarded: Option<u32>,
}

impl Actor for CollabActor {
    const KIND: Kind = Kind::Collab;
    type Args = (Hub, CollabId);
    type Msg = CollabMsg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, (hub, id): Self::Args) -> Result<Self, Fault> {
        let mut collab = Self::load(cx, hub, id).await?;
        if collab.machine.is_vacant() {
            // What it was started for is in its mailbox, unless it has been restarted since.
            cx.arm(Timer::Resume, Due::In(RESUME_PAUSE));
        } else {
            collab.resume(cx).await?;
        }
        Ok(collab)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: CollabMsg) -> Result<(), Fault> {
        self.recover(cx).await?;
        #[cfg(test)]
        let msg = self.mishear(msg);
        if matches!(
            msg,
            CollabMsg::Call(CollabCall { kind: RequestKind::Send, .. })
                | CollabMsg::Inbound(..)
                | CollabMsg::Progress(..)
        ) {
            self.follow_role(cx).await?;
        }
        if self.may_give_rules(&msg) {
            self.hub.reload_worker_rules();
        }
        let excerpt = self.look_up(&msg).await?;
        let world = self.hub.world();
        match msg {
            CollabMsg::Call(request) => self.call(cx, request).await?,
            CollabMsg::Inbound(Inbound { from, data, permit, .. }, payload) => {
                #[cfg(test)]
                let again = payload.clone();
                let output = self.machine.receive(&world, from, &data, (payload, excerpt));
                #[cfg(test)]
                let output = self.sabotage(&world, from, &data, again, output);
                self.commit(cx, &world, output, |_| drop(permit));
            }
            CollabMsg::Hint(from, hint, permit) => {
                let output = self.machine.hint(&world, from, hint, excerpt);
                self.commit(cx, &world, output, |_| drop(permit));
            }
            CollabMsg::Query(from, query, reply) => {
                let (response, output) = self.machine.answer_peer(&world, from, &query);
                self.commit(cx, &world, output, |committed| {
                    reply.send(committed.ok().and(response))
                });
            }
            CollabMsg::Progress(sender, receipts) => {
                let output = self.machine.progress(&world, sender, receipts);
                self.commit(cx, &world, output, drop);
                cx.keep_armed(Timer::ReportProgress, Due::In(REPORT_PAUSE));
            }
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
                if self
                    .machine
                    .summary(self.hub.id)
                    .is_some_and(|summary| summary.state.has_ended())
                {
                    self.hub
                        .update(Durability::Synced, move |tx| retention::remove(tx, id, archived))
                        .await?;
                    *self = Self::load(cx, self.hub.clone(), id).await?;
                }
                reply.send(self.machine.is_vacant());
            }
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
        }
        self.finish_turn(cx).await
    }

    async fn stop(&mut self, cx: &mut Cx<Self>) {
        // Both are repeated at the next start. Waiting for the read waits for the writes before it.
        let _ = self.report_progress(cx).await;
        let _ = self.hub.read(|_| Ok(())).await;
    }
}

impl CollabActor {
    /// Reads behind any pending writes. Each load starts a new epoch.
    async fn load(cx: &Cx<Self>, hub: Hub, id: CollabId) -> Result<Self, StoreError> {
        let (stored, queued) = hub
            .read(move |tx| {
                tx.within(id, || Ok((collabs::load(tx, id)?, outbox::queued_mail(tx, id)?)))
            })
            .await?;
        // 48 bits, which every JSON reader keeps exactly.
        let mut machine =
            CollabMachine::new(id, Epoch(i64::from_le_bytes(hub.random()) >> 16), stored);
        machine.queued = queued;
        if let Some(summary) = machine.summary(hub.id) {
            publish_workers(&hub, &summary);
            hub.collabs.tell(CollabsMsg::Changed(summary));
        } else if hub.directory.group_workers.set(&id, None) {
            // The commit that was to create the group has failed, so its workers are free.
            hub.announce(Changed::Workers);
        }
        let me = cx.me.clone();
        let commits = CommitChain::new(id, move || me.tell(CollabMsg::CommitFailed));
        Ok(Self { hub, id, machine, commits, watchers: BTreeMap::new(), forwarded: None })
    }

    /// After a failed commit the desk is ahead of the store. Says whether it had to be reloaded.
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

    /// Whether the step for `msg` may give a worker its rules. Mail never does, and need not wait for the file.
    fn may_give_rules(&self, msg: &CollabMsg) -> bool {
        match msg {
            CollabMsg::Call(call) => {
                call.kind == RequestKind::OpenGroup
                    || (self.machine.is_group() && call.kind != RequestKind::Send)
            }
            CollabMsg::Observe => self.machine.is_group(),
            _ => false,
        }
    }

    /// Reads the log entries that a frame names, behind any pending writes.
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

    /// Sends a new manager what its predecessors never got, before anything can overtake or fail it.
    async fn follow_role(&mut self, cx: &mut Cx<Self>) -> Result<(), StoreError> {
        let id = self.id;
        let term = self.machine.term();
        #[cfg(test)]
        let term = term.filter(|_| self.may_forward());
        if let Some(term) = term.filter(|_| term != self.forwarded) {
            let letters = self.hub.read(move |tx| role_mail::overtaken(tx, id, term)).await?;
            let world = self.hub.world();
            // What becomes of them with the last manager no longer says how their sends went.
            letters.iter().for_each(|(letter, _)| _ = self.watchers.remove(&letter.message.msg_id));
            let output = self.machine.forward(&world, letters);
            self.commit_if_any(cx, &world, output);
        }
        self.forwarded = term;
        Ok(())
    }

    async fn finish_turn(&mut self, cx: &mut Cx<Self>) -> Result<(), Fault> {
        if !cx.is_armed(&Timer::Resume) {
            self.follow_role(cx).await?;
        }
        if self.machine.is_vacant() {
            // The commit that removed the collab may yet fail.
            self.hub.read(|_| Ok(())).await?;
            self.recover(cx).await?;
        }
        if self.machine.is_vacant() {
            self.hub.collabs.tell(CollabsMsg::Vacant(self.id));
            cx.finish();
        }
        Ok(())
    }

    async fn call(&mut self, cx: &mut Cx<Self>, request: CollabCall) -> Result<(), StoreError> {
        let CollabCall { repeats, watcher, work, .. } = request;
        let id = self.id;
        if let Some(call) = repeats
            && let Some(stored) = self.hub.read(move |tx| calls::outcome(tx, call)).await?
        {
            work.replay(&stored);
            return Ok(());
        }
        // The count only rises until it is read again, so that is needed only near the limit.
        let limit = self.hub.config().queue_max;
        if self.machine.queued.values().any(|queued| queued + MAX_SEATS as u32 > limit) {
            self.machine.queued = self.hub.read(move |tx| outbox::queued_mail(tx, id)).await?;
        }
        let world = self.hub.world();
        let (output, reply) = work.run(&mut self.machine, &world);
        if let Some((msg_id, watcher)) = watcher {
            self.watchers.retain(|_, watcher| !watcher.is_closed());
            self.watchers.insert(msg_id, watcher);
        }
        // Even a denial waits: it may rest on an earlier step that is about to fail.
        self.commit(cx, &world, output, |committed| match committed {
            Ok(()) => reply(Ok(())),
            // Unanswered, the call is repeated.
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
        if rows.len().max(bounces.len()) == PROGRESS_ROWS as usize {
            cx.me.tell(CollabMsg::ReportProgress);
        }
        let world = self.hub.world();
        let output = self.machine.report_progress(&world, rows, bounces);
        self.commit(cx, &world, output, drop);
        Ok(())
    }

    fn set_timers(&self, cx: &mut Cx<Self>, world: &World) {
        let wanted: BTreeMap<_, _> = self.machine.timers(world).into_iter().collect();
        cx.keep_timers(|timer| !matches!(timer, Timer::Mode(timer) if !wanted.contains_key(timer)));
        wanted.into_iter().for_each(|(timer, due)| cx.keep_armed(Timer::Mode(timer), due));
    }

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
                    hub.collabs.tell(CollabsMsg::Changed(summary));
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

    /// The receipts whose sends still wait, each with its send.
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
