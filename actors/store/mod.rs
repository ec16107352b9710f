//! The one writer of the database. Whatever arrives during a commit shares the next one.
//!
//! The store itself tells the sessions, peers and collabs what it has committed for them. If the
//! writer did that, and died just after its commit, stored mail would lie there unnoticed.

mod commit_chain;
mod job;

use std::time::Duration;

pub(crate) use commit_chain::CommitChain;
use waystation_rules::timing::Due;
use waystation_sqlite::{Durability, StoreError};
use waystation_store::{
    batch::{Job, Writer, strongest},
    calls,
    committed::Committed,
    deferred,
};

use crate::{
    hub::{Changed, Hub},
    messages::{
        AsksMsg, CollabMsg, CollabsMsg, FilesMsg, MemoryMsg, Outdated, PeersMsg, SessionMsg,
        SessionsMsg, StoreMsg, SupervisorMsg,
    },
    runtime::{Actor, Cx, Fault, Kind, Reply},
};

/// Keeps one commit from holding up the callers behind it for long.
const MAX_BATCH: usize = 256;
/// The longest that a job which can wait is put off.
const LONGEST_WAIT: Duration = Duration::from_millis(20);
/// The time between two commits of deferred work, which other sessions have to themselves.
/// It is about ten times as long as such a commit, so that few sends meet one or its checkpoint.
const DEFERRED_PAUSE: Duration = Duration::from_millis(25);
/// The same after such a commit has failed, as on a full disk.
const DEFERRED_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// Old calls can no longer be repeated.
    PruneCalls,
    /// The waiting jobs have found no other to share a commit with.
    Flush,
    /// The next part of the deferred work is due.
    Resume,
}

pub struct Store {
    hub: Hub,
    /// None while a batch has the connection.
    db: Option<Writer>,
    waiting: Vec<Box<dyn Job>>,
    /// Whether a `Flush` is in the mailbox.
    is_flush_due: bool,
}

impl Actor for Store {
    const KIND: Kind = Kind::Store;
    type Args = Hub;
    type Msg = StoreMsg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        let db = Writer::new(hub.env.disk.open()?, hub.scratch.as_ref())?;
        hub.announce(Changed::Store);
        cx.arm(Timer::PruneCalls, Due::In(calls::FIRST_PRUNE));
        // The last core may have left some.
        cx.arm(Timer::Resume, Due::In(DEFERRED_PAUSE));
        Ok(Self { hub, db: Some(db), waiting: Vec::new(), is_flush_due: false })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: StoreMsg) -> Result<(), Fault> {
        match msg {
            StoreMsg::Run(job) => {
                if job.can_wait() {
                    cx.keep_armed(Timer::Flush, Due::In(LONGEST_WAIT));
                } else if !std::mem::replace(&mut self.is_flush_due, true) {
                    // It queues behind the jobs that are already in the mailbox, so they share a commit.
                    cx.me.tell(StoreMsg::Flush);
                }
                self.waiting.push(job);
                Ok(())
            }
            StoreMsg::Flush => {
                self.is_flush_due = false;
                self.flush().await
            }
            StoreMsg::ResumeIn(pause) => {
                cx.keep_armed(Timer::Resume, Due::In(pause));
                Ok(())
            }
            StoreMsg::CheckFiles => {
                if self.db.as_ref().is_some_and(|db| db.check_files().is_err()) {
                    self.stop_core();
                }
                Ok(())
            }
            StoreMsg::Scrub(reply) => self.scrub(reply).await,
        }
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, timer: Timer) -> Result<(), Fault> {
        match timer {
            Timer::Flush => self.flush().await?,
            Timer::Resume => {
                let hub = self.hub.clone();
                cx.spawn(async move {
                    if hub.update(Durability::Synced, deferred::resume).await.is_err() {
                        hub.store.tell(StoreMsg::ResumeIn(DEFERRED_RETRY));
                    }
                });
            }
            Timer::PruneCalls => {
                let hub = self.hub.clone();
                cx.spawn(async move {
                    while let Ok(true) = hub.update(Durability::Lazy, calls::prune).await {}
                });
                cx.arm(Timer::PruneCalls, Due::In(calls::KEPT_FOR));
            }
        }
        Ok(())
    }

    async fn stop(&mut self, _: &mut Cx<Self>) {
        if let Err(error) = self.flush().await {
            tracing::error!("the last commit failed: {error}");
        }
    }
}

impl Store {
    /// Stops the core when the database's files have gone. Every actor holds state that is no longer
    /// on disk, so only a new core can start from what is there.
    fn stop_core(&self) {
        self.hub.supervisor.tell(SupervisorMsg::Stop);
    }

    async fn flush(&mut self) -> Result<(), Fault> {
        while !self.waiting.is_empty() {
            // Jobs ahead of the first synced one get their own batch, so that they do not wait for the
            // disk. Jobs are never reordered, because a read must see every write queued before it.
            let is_synced = |job: &dyn Job| job.durability() == Durability::Synced;
            let unsynced = self.waiting.iter().take_while(|job| !is_synced(job.as_ref())).count();
            let is_awaited = self.waiting[..unsynced].iter().any(|job| !job.can_wait());
            let size = if is_awaited { unsynced } else { self.waiting.len() };
            let batch = self.waiting.drain(..size.min(MAX_BATCH)).collect();
            self.commit(batch).await?;
        }
        Ok(())
    }

    async fn scrub(&mut self, answer: Reply<Result<(), StoreError>>) -> Result<(), Fault> {
        let db = self.db.take().ok_or("the database was lost")?;
        let (reply, done) = Reply::channel();
        let work = move || {
            answer.send(db.scrub());
            reply.send(db);
        };
        self.hub.env.disk.run(Durability::Synced, Box::new(work)).await;
        self.db = Some(done.await?);
        Ok(())
    }

    async fn commit(&mut self, mut jobs: Vec<Box<dyn Job>>) -> Result<(), Fault> {
        let mut db = self.db.take().ok_or("the database was lost")?;
        let hub = self.hub.clone();
        let durability = strongest(&jobs);
        let (reply, done) = Reply::channel();
        let work = move || {
            let events = db.run_batch(&hub, &mut jobs);
            reply.send((db, jobs, events));
        };
        self.hub.env.disk.commit(durability, Box::new(work)).await;
        let (db, jobs, events) = done.await?;
        if db.has_lost_its_files() {
            self.stop_core();
        }
        self.db = Some(db);

        // The events go first, so that whoever is told that a job is done finds them delivered.
        for event in events {
            route(&self.hub, event);
        }
        for job in jobs {
            job.finish();
        }
        if durability != Durability::ReadOnly {
            self.hub.status_files.tell(Outdated);
        }
        Ok(())
    }
}

/// Tells the actor that a commit concerns.
fn route(hub: &Hub, event: Committed) {
    match event {
        Committed::Arrived(session, arrival) => {
            hub.sessions.tell(SessionsMsg::To(session, SessionMsg::Arrived(arrival)));
        }
        Committed::Posted(station, collab) => hub.peers.tell(PeersMsg::Posted(station, collab)),
        Committed::Progressed(id, sender, receipts) => {
            hub.collabs.tell(CollabsMsg::To(id, CollabMsg::Progress(sender, receipts)));
        }
        Committed::Unsettled(id) => hub.collabs.tell(CollabsMsg::To(id, CollabMsg::ReportProgress)),
        Committed::Shared(id) => hub.memory.tell(MemoryMsg::Follow(id)),
        Committed::Erased => hub.memory.tell(MemoryMsg::Erased),
        Committed::ErasureNoticed => hub.peers.tell(PeersMsg::Erasures),
        Committed::Deferred => hub.store.tell(StoreMsg::ResumeIn(DEFERRED_PAUSE)),
        Committed::Swept(session) => {
            hub.sessions.tell(SessionsMsg::To(session, SessionMsg::Recheck))
        }
        Committed::Held => hub.files.tell(FilesMsg::Recheck),
        Committed::Transferred => hub.supervisor.tell(SupervisorMsg::Reconsider),
        Committed::TrustChanged => hub.peers.tell(PeersMsg::Recheck),
        Committed::GroupChanged => {
            hub.mirror.tell(Outdated);
            hub.asks.tell(AsksMsg::Outdated);
        }
    }
}
