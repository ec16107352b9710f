//! One collab's actor: feeds its desk, commits each step, and only then tells anyone.

use std::{collections::BTreeMap, time::Duration};

use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::{
    Caller, Command, Denial, Inbound, ModeTimer, Msg, Outcome,
    desk::{Desk, Output},
};
use crate::{
    directory::World,
    hub::Hub,
    managed::MAX_SEATS,
    peer,
    protocol::{
        error::Failure,
        ids::{CallId, CollabId, Epoch, MsgId, SessionId, StationId},
        mail::Receipt,
        peer::{Hint, Payload, Refusal},
    },
    runtime::{Actor, Cx, Due, Fault, Kind, Reply},
    store::{Lane, StoreError, Write, calls, collabs, inbox, outbox},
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
    /// Mail from that station has got further here.
    Progress(StationId, Vec<Receipt>),
    Chores,
    Observe,
    Heard(SessionId),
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
        let world = self.hub.world();
        match msg {
            CollabMsg::Call(request) => self.call(cx, request).await?,
            CollabMsg::Inbound(Inbound { from, data, permit, .. }, payload) => {
                #[cfg(test)]
                let again = payload.clone();
                let output = self.desk.receive(&world, from, &data, payload);
                #[cfg(test)]
                let output = self.sabotage(&world, from, &data, again, output);
                self.commit(cx, &world, output, |_| drop(permit));
            }
            CollabMsg::Hint(from, hint, permit) => {
                let output = self.desk.hint(&world, from, hint);
                self.commit(cx, &world, output, |_| drop(permit));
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
            CollabMsg::CommitFailed => {}
        }
        self.retire_if_vacant(cx).await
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
        self.retire_if_vacant(cx).await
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
        if let Some(summary) = desk.summary() {
            hub.collabs.tell(Msg::Changed(summary));
        }
        let me = cx.me.clone();
        let lane = Lane::new(id, move || me.tell(CollabMsg::CommitFailed));
        Ok(Self { hub, id, desk, lane, watchers: BTreeMap::new() })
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

    async fn retire_if_vacant(&mut self, cx: &mut Cx<Self>) -> Result<(), Fault> {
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
        if output.writes.is_empty() && output.frames.is_empty() {
            self.set_timers(cx, world);
        } else {
            self.commit(cx, world, output, drop);
        }
    }

    async fn chores(&mut self, cx: &mut Cx<Self>) -> Result<(), StoreError> {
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
        let Output { writes, frames, receipts, counts, summary } = output;
        self.set_timers(cx, world);
        counts.into_iter().for_each(|count| self.hub.counters.add(count));
        let watched = |news: (_, Receipt)| Some((self.watchers.get(&news.1.msg_id)?.clone(), news));
        let news: Vec<_> = receipts.into_iter().filter_map(watched).collect();
        let hub = self.hub.clone();
        self.lane.commit(&self.hub, writes, move |committed| {
            if committed.is_ok() {
                if let Some(summary) = summary {
                    hub.collabs.tell(Msg::Changed(summary));
                }
                frames
                    .into_iter()
                    .for_each(|(to, frame)| hub.peers.tell(peer::Msg::Send(to, frame)));
                news.into_iter().for_each(|(watcher, news)| _ = watcher.send(news));
            }
            then(committed);
        });
    }

    /// Breaks the delivery promise on the simulator's orders, to show that its checkers notice.
    #[cfg(test)]
    fn sabotage(
        &mut self,
        world: &World,
        from: StationId,
        data: &crate::protocol::peer::Data,
        payload: Result<Payload, Refusal>,
        mut output: Output,
    ) -> Output {
        use std::sync::atomic::Ordering::Relaxed;

        let faults = &self.hub.runtime.faults;
        let is_duplicate = output.counts.contains(&crate::net::Count::DuplicateFrames);
        if faults.no_deduplication.load(Relaxed) && is_duplicate {
            output =
                Output { frames: output.frames, ..self.desk.take(world, from, data, payload, 0).1 };
        }
        if faults.ack_before_commit.load(Relaxed) {
            output.frames.drain(..).for_each(|(to, f)| self.hub.peers.tell(peer::Msg::Send(to, f)));
        }
        output
    }
}
