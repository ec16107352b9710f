//! One collab's actor: feeds its desk, commits each step, and only then tells anyone.

#[cfg(test)]
mod sabotage;

use std::{collections::BTreeMap, time::Duration};

use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::{
    Caller, Command, Denial, Inbound, ModeTimer, Msg, Outcome,
    desk::{Desk, Output},
};
use crate::{
    hub::Hub,
    log::{Excerpt, Need},
    managed::MAX_SEATS,
    peer,
    protocol::{
        delivery::Receipt,
        error::Failure,
        ids::{CallId, CollabId, Epoch, MsgId, SessionId, StationId},
        log::Gossip,
        peer::{Hint, Payload, Refusal},
        query::{Query, Response},
    },
    runtime::{Actor, Cx, Due, Fault, Kind, Reply},
    store::{
        Durability, Lane, StoreError, Write, calls, collabs, inbox, log, outbox,
        retention::{self, Extent},
        role_mail,
    },
    world::World,
};

/// Progress gathers for this long before it is reported for good; a hint has gone ahead.
const REPORT_PAUSE: Duration = Duration::from_millis(100);
/// Keeps a full disk from being hammered.
const RESUME_PAUSE: Duration = Duration::from_secs(1);
/// Rows that one round of chores deals with.
const CHORES: u32 = 256;

/// Takes the receipts for one message, for as long as its send waits.
pub type Watcher = mpsc::UnboundedSender<(StationId, Receipt)>;

pub struct Request {
    pub caller: Caller,
    pub call: CallId,
    /// An earlier attempt may have been committed.
    pub repeat: bool,
    pub command: Command,
    pub watcher: Option<Watcher>,
    pub reply: Reply<Result<Outcome, Denial>>,
}

pub enum CollabMsg {
    Call(Request),
    Inbound(Inbound, Result<Payload, Refusal>),
    Hint(StationId, Hint, OwnedSemaphorePermit),
    Query(StationId, Query, Reply<Option<Response>>),
    /// Mail from that station has got further here.
    Progress(StationId, Vec<Receipt>),
    Chores,
    Observe,
    Heard(SessionId),
    /// If it has ended, it leaves the store, unless it has grown beyond what is archived.
    Retire(Option<Extent>, Reply<bool>),
    CommitFailed,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Mode(ModeTimer),
    Chores,
    /// After a load: catch up with the world and the store.
    Resume,
}

pub struct Collab {
    hub: Hub,
    id: CollabId,
    desk: Desk,
    lane: Lane,
    watchers: BTreeMap<MsgId, Watcher>,
    /// The term whose manager has been sent all the mail that follows the role.
    forwarded: Option<u32>,
}

impl Actor for Collab {
    const KIND: Kind = Kind::Collab;
    type Args = (Hub, CollabId);
    type Msg = CollabMsg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, (hub, id): Self::Args) -> Result<Self, Fault> {
        let mut collab = Self::load(cx, hub, id).await?;
        if collab.desk.is_vacant() {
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
            CollabMsg::Call(Request { command: Command::Send(_), .. })
                | CollabMsg::Inbound(..)
                | CollabMsg::Progress(..)
        ) {
            self.follow_role(cx).await?;
        }
        let excerpt = self.look_up(&msg).await?;
        let world = self.hub.world();
        match msg {
            CollabMsg::Call(request) => self.call(cx, request).await?,
            CollabMsg::Inbound(Inbound { from, data, permit, .. }, payload) => {
                #[cfg(test)]
                let again = payload.clone();
                let output = self.desk.receive(&world, from, &data, (payload, excerpt));
                #[cfg(test)]
                let output = self.sabotage(&world, from, &data, again, output);
                self.commit(cx, &world, output, |_| drop(permit));
            }
            CollabMsg::Hint(from, hint, permit) => {
                let output = self.desk.hint(&world, from, hint, excerpt);
                self.commit(cx, &world, output, |_| drop(permit));
            }
            CollabMsg::Query(from, query, reply) => {
                let (response, output) = self.desk.query(&world, from, &query);
                self.commit(cx, &world, output, |committed| {
                    reply.send(committed.ok().and(response))
                });
            }
            CollabMsg::Progress(sender, receipts) => {
                let output = self.desk.progress(&world, sender, receipts);
                self.commit(cx, &world, output, drop);
                cx.keep_armed(Timer::Chores, Due::In(REPORT_PAUSE));
            }
            CollabMsg::Chores | CollabMsg::Observe if cx.is_armed(&Timer::Resume) => return Ok(()),
            CollabMsg::Chores => self.chores(cx).await?,
            CollabMsg::Observe => self.observe(cx),
            CollabMsg::Heard(session) => {
                let output = self.desk.heard(&world, &session);
                self.commit_if_any(cx, &world, output);
            }
            CollabMsg::Retire(archived, reply) => {
                let id = self.id;
                if self.desk.summary(self.hub.id).is_some_and(|summary| summary.state.has_ended()) {
                    self.hub
                        .update(Durability::Synced, move |tx| retention::remove(tx, id, archived))
                        .await?;
                    *self = Self::load(cx, self.hub.clone(), id).await?;
                }
                reply.send(self.desk.is_vacant());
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
                let output = self.desk.timer(&world, timer);
                self.commit_if_any(cx, &world, output);
            }
            Timer::Chores => self.chores(cx).await?,
            Timer::Resume => self.resume(cx).await?,
        }
        self.finish_turn(cx).await
    }

    async fn stop(&mut self, cx: &mut Cx<Self>) {
        // Both are repeated at the next start. Waiting for the read waits for the writes before it.
        let _ = self.chores(cx).await;
        let _ = self.hub.read(|_| Ok(())).await;
    }
}

impl Collab {
    /// Reads behind any pending writes. Each load starts a new epoch.
    async fn load(cx: &Cx<Self>, hub: Hub, id: CollabId) -> Result<Self, StoreError> {
        let (stored, queued) = hub
            .read(move |tx| {
                tx.within(id, || Ok((collabs::load(tx, id)?, outbox::queued_mail(tx, id)?)))
            })
            .await?;
        // 48 bits, which every JSON reader keeps exactly.
        let mut desk = Desk::new(id, Epoch(i64::from_le_bytes(hub.random()) >> 16), stored);
        desk.queued = queued;
        if let Some(summary) = desk.summary(hub.id) {
            summary.list_crew(&hub);
            hub.collabs.tell(Msg::Changed(summary));
        } else if hub.directory.crews.set(&id, None) {
            // The commit that was to create the group has failed, so its workers are free.
            hub.collabs.tell(Msg::WorldChanged);
        }
        let me = cx.me.clone();
        let lane = Lane::new(id, move || me.tell(CollabMsg::CommitFailed));
        Ok(Self { hub, id, desk, lane, watchers: BTreeMap::new(), forwarded: None })
    }

    /// After a failed commit the desk is ahead of the store. Says whether it had to be reloaded.
    async fn recover(&mut self, cx: &mut Cx<Self>) -> Result<bool, StoreError> {
        let has_failed = self.lane.has_failed();
        if has_failed {
            *self = Self::load(cx, self.hub.clone(), self.id).await?;
            cx.keep_timers(|timer| *timer == Timer::Resume);
            cx.keep_armed(Timer::Resume, Due::In(RESUME_PAUSE));
        }
        Ok(has_failed)
    }

    async fn resume(&mut self, cx: &mut Cx<Self>) -> Result<(), StoreError> {
        self.observe(cx);
        self.chores(cx).await
    }

    /// Reads the log entries that a frame names, behind any pending writes.
    async fn look_up(&self, msg: &CollabMsg) -> Result<Excerpt, StoreError> {
        let id = self.id;
        let need = match msg {
            CollabMsg::Inbound(_, Ok(Payload::Entry { entry, .. })) => {
                Need::of_entries(id, [entry])
            }
            CollabMsg::Hint(from, Hint::Log(gossip), _)
                if self.desk.knows(*from) || !matches!(gossip, Gossip::Want { .. }) =>
            {
                Need::of_gossip(id, gossip)
            }
            _ => return Ok(Excerpt::default()),
        };
        self.hub.read(move |tx| log::excerpt(tx, id, &need)).await
    }

    /// Sends a new manager what its predecessors never got, before anything can overtake or fail it.
    async fn follow_role(&mut self, cx: &mut Cx<Self>) -> Result<(), StoreError> {
        let (id, term) = (self.id, self.desk.term());
        #[cfg(test)]
        let term = term.filter(|_| self.may_forward());
        if let Some(term) = term.filter(|_| term != self.forwarded) {
            let letters = self.hub.read(move |tx| role_mail::overtaken(tx, id, term)).await?;
            let world = self.hub.world();
            // What becomes of them with the last manager no longer says how their sends went.
            letters.iter().for_each(|(letter, _)| _ = self.watchers.remove(&letter.message.msg_id));
            let output = self.desk.forward(&world, letters);
            self.commit_if_any(cx, &world, output);
        }
        self.forwarded = term;
        Ok(())
    }

    async fn finish_turn(&mut self, cx: &mut Cx<Self>) -> Result<(), Fault> {
        if !cx.is_armed(&Timer::Resume) {
            self.follow_role(cx).await?;
        }
        if self.desk.is_vacant() {
            // The commit that removed the collab may yet fail.
            self.hub.read(|_| Ok(())).await?;
            self.recover(cx).await?;
        }
        if self.desk.is_vacant() {
            self.hub.collabs.tell(Msg::Vacant(self.id));
            cx.finish();
        }
        Ok(())
    }

    async fn call(&mut self, cx: &mut Cx<Self>, request: Request) -> Result<(), StoreError> {
        let (Request { caller, call, repeat, command, watcher, reply }, id) = (request, self.id);
        if repeat && let Some(outcome) = self.hub.read(move |tx| calls::outcome(tx, call)).await? {
            reply.send(Ok(outcome));
            return Ok(());
        }
        let limit = self.hub.config().queue_max;
        if self.desk.queued.values().any(|queued| queued + MAX_SEATS as u32 > limit) {
            self.desk.queued = self.hub.read(move |tx| outbox::queued_mail(tx, id)).await?;
        }
        let world = self.hub.world();
        let (outcome, mut output) = self.desk.command(&world, &caller, command);
        if let (Ok(outcome), false) = (&outcome, output.writes.is_empty()) {
            output.writes.push(Write::Call(call, outcome.clone()));
        }
        if let (Some((msg_id, _)), Some(watcher)) =
            (outcome.as_ref().ok().and_then(Outcome::sent), watcher)
        {
            self.watchers.retain(|_, watcher| !watcher.is_closed());
            self.watchers.insert(msg_id, watcher);
        }
        // Even a denial waits: it may rest on an earlier step that is about to fail.
        self.commit(cx, &world, output, |committed| match committed {
            Ok(()) => reply.send(outcome),
            // Unanswered, the call is repeated.
            Err(StoreError::Interrupted) => {}
            Err(error) => reply.send(Err(Failure::from(error).into())),
        });
        Ok(())
    }

    fn observe(&mut self, cx: &mut Cx<Self>) {
        let world = self.hub.world();
        let output = self.desk.observe(&world);
        self.commit_if_any(cx, &world, output);
    }

    fn commit_if_any(&self, cx: &mut Cx<Self>, world: &World, output: Output) {
        if output.is_empty() {
            self.set_timers(cx, world);
        } else {
            self.commit(cx, world, output, drop);
        }
    }

    async fn chores(&mut self, cx: &mut Cx<Self>) -> Result<(), StoreError> {
        self.follow_role(cx).await?;
        let id = self.id;
        let (rows, bounces) = self
            .hub
            .read(move |tx| {
                tx.within(id, || {
                    Ok((inbox::unreported(tx, id, CHORES)?, outbox::bounced(tx, id, CHORES)?))
                })
            })
            .await?;
        if rows.len().max(bounces.len()) == CHORES as usize {
            cx.me.tell(CollabMsg::Chores);
        }
        let world = self.hub.world();
        let output = self.desk.chores(&world, rows, bounces);
        self.commit(cx, &world, output, drop);
        Ok(())
    }

    fn set_timers(&self, cx: &mut Cx<Self>, world: &World) {
        let wanted: BTreeMap<_, _> = self.desk.timers(world).into_iter().collect();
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
        let Output { writes, frames, receipts, contacts, counts, summary } = output;
        self.set_timers(cx, world);
        // The crew alone is published before the commit, or another group could claim the same
        // worker meanwhile. If the commit fails, `load` lists the stored crew again.
        summary.iter().for_each(|summary| summary.list_crew(&self.hub));
        contacts
            .into_iter()
            .for_each(|contact| self.hub.peers.tell(peer::Msg::Introduced(contact)));
        counts.into_iter().for_each(|count| self.hub.counters.add(count));
        let watched = |news: (_, Receipt)| Some((self.watchers.get(&news.1.msg_id)?.clone(), news));
        let (failures, progress): (Vec<_>, Vec<_>) = receipts
            .into_iter()
            .filter_map(watched)
            .partition(|(_, (_, receipt))| receipt.stage.is_failure());
        // Progress has happened whether or not it is stored, so its send need not wait behind a sync.
        progress.into_iter().for_each(|(watcher, news)| _ = watcher.send(news));
        let hub = self.hub.clone();
        self.lane.commit(&self.hub, writes, move |committed| {
            if committed.is_ok() {
                if let Some(summary) = summary {
                    hub.collabs.tell(Msg::Changed(summary));
                }
                frames
                    .into_iter()
                    .for_each(|(to, frame)| hub.peers.tell(peer::Msg::Send(to, frame)));
                failures.into_iter().for_each(|(watcher, news)| _ = watcher.send(news));
            }
            then(committed);
        });
    }
}
