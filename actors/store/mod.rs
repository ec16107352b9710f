//! The one writer of the database. Whatever arrives during a commit shares the next one.
//!
//! The store itself tells the seats, peers and collabs of what it has committed for them, so a
//! writer that dies cannot leave anything unnoticed.

pub(crate) mod calls;
pub(crate) mod collabs;
pub(crate) mod columns;
pub(crate) mod deliveries;
pub(crate) mod erasures;
mod file;
mod file_state;
mod file_system;
pub(crate) mod inbox;
mod job;
mod lane;
pub(crate) mod log;
pub(crate) mod messages;
mod open;
pub(crate) mod outbox;
mod owner;
pub(crate) mod retention;
pub(crate) mod role_mail;
mod scratch;
pub(crate) mod sessions;
pub(crate) mod stations;
mod tasks;
#[cfg(all(test, unix))]
mod tests;
mod tx;
mod write;

pub use file::{DbFile, OpenError, STATION, Schema, log_of, old_logs_of, scrub};
pub use file_state::FileState;
pub use file_system::network_file_system;
use futures_util::future::BoxFuture;
use job::Job;
pub(crate) use job::contain_panic;
pub(crate) use lane::Lane;
pub use open::{Loss, OpenDb};
pub use owner::{check_owner, owner_file};
pub use retention::purge;
use rusqlite::Connection;
pub(crate) use scratch::Scratch;
use tx::Nudge;
pub(crate) use tx::Tx;
pub(crate) use write::Write;

use crate::{
    badge, collab, dispatch, files,
    hub::Hub,
    memory, peer,
    protocol::{
        error::{Code, Failure},
        ids::Cursor,
    },
    runtime::{Actor, Cx, Due, Fault, Kind, Reply},
    seat, supervisor,
};

/// Keeps one commit from holding up the callers behind it for long.
const MAX_BATCH: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    ReadOnly,
    /// Survives a crash of the core, but perhaps not a power cut before the next synced commit.
    /// Only for progress whose loss means that something is repeated.
    Lazy,
    Synced,
}

impl Durability {
    /// Sets a connection up for commits of this kind, outside any transaction.
    pub(crate) fn apply_to(self, connection: &Connection) -> rusqlite::Result<()> {
        connection.execute_batch(match self {
            Self::Synced => "PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 1000",
            // A checkpoint syncs, so it is left to a commit that may take its time.
            _ => "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 10000",
        })
    }
}

/// Where the database lives.
pub trait Disk: Send + Sync {
    fn open(&self) -> Result<OpenDb, OpenError>;
    /// Runs `work`, which blocks for as long as `durability` takes.
    fn run(&self, durability: Durability, work: Box<dyn FnOnce() + Send>)
    -> BoxFuture<'static, ()>;
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Failed(String),
    /// The store died with the work in its hands. It may have been committed.
    #[error("the store is restarting")]
    Interrupted,
}

impl From<Loss> for StoreError {
    fn from(loss: Loss) -> Self {
        Self::Failed(loss.to_string())
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Code::StoreFailed.because(format!("The store failed: {error}"))
    }
}

pub enum Msg {
    Run(Box<dyn Job>),
    /// Follows the jobs that were already waiting.
    Flush,
    /// Looks whether the database's files are still there, as each commit does.
    CheckFiles,
    /// Leaves nothing in the files of what has been deleted. All other work waits meanwhile.
    Scrub(Reply<Result<(), StoreError>>),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// Old calls can no longer be repeated.
    PruneCalls,
}

pub struct Store {
    hub: Hub,
    /// Away while a batch runs.
    db: Option<Db>,
    waiting: Vec<Box<dyn Job>>,
}

impl Actor for Store {
    const KIND: Kind = Kind::Store;
    type Args = Hub;
    type Msg = Msg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        let scratch = hub.scratch.as_ref().map(Scratch::open).transpose()?;
        let connection = hub.env.disk.open()?;
        let opened_at = inbox::newest(&connection)?;
        let db = Db { connection, scratch, mode: Durability::Synced, opened_at };
        // A predecessor may have died between a commit and its nudges.
        hub.peers.tell(peer::Msg::Recheck);
        hub.seats.tell(seat::Msg::Recheck);
        hub.collabs.tell(collab::Msg::Recheck);
        hub.files.tell(files::Msg::Recheck);
        hub.mirror.tell(dispatch::Outdated);
        hub.memory.tell(memory::Msg::Recheck);
        cx.arm(Timer::PruneCalls, Due::In(calls::FIRST_PRUNE));
        Ok(Self { hub, db: Some(db), waiting: Vec::new() })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: Msg) -> Result<(), Fault> {
        match msg {
            Msg::Run(job) => {
                if self.waiting.is_empty() {
                    cx.me.tell(Msg::Flush);
                }
                self.waiting.push(job);
                Ok(())
            }
            Msg::Flush => self.flush().await,
            Msg::CheckFiles => {
                if self.db.as_ref().is_some_and(|db| db.connection.check_files().is_err()) {
                    self.stop_core();
                }
                Ok(())
            }
            Msg::Scrub(reply) => self.scrub(reply).await,
        }
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, Timer::PruneCalls: Timer) -> Result<(), Fault> {
        self.hub.update_later(calls::prune);
        cx.arm(Timer::PruneCalls, Due::In(calls::KEPT_FOR));
        Ok(())
    }

    async fn stop(&mut self, _: &mut Cx<Self>) {
        if let Err(error) = self.flush().await {
            tracing::error!("the last commit failed: {error}");
        }
    }
}

impl Store {
    /// Every actor holds state that the files have lost. The next core starts from what is there.
    fn stop_core(&self) {
        self.hub.supervisor.tell(supervisor::Msg::Stop);
    }

    async fn flush(&mut self) -> Result<(), Fault> {
        while !self.waiting.is_empty() {
            // What is ahead of the first synced job need not wait for the disk.
            let is_synced = |job: &dyn Job| job.durability() == Durability::Synced;
            let quick = self.waiting.iter().take_while(|job| !is_synced(job.as_ref())).count();
            let size = if quick > 0 { quick } else { self.waiting.len() }.min(MAX_BATCH);
            let batch = self.waiting.drain(..size).collect();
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
        let (mut db, hub) = (self.db.take().ok_or("the database was lost")?, self.hub.clone());
        let durability = strongest(&jobs);
        let (reply, done) = Reply::channel();
        let work = move || {
            let nudges = db.run_batch(&hub, &mut jobs);
            reply.send((db, jobs, nudges));
        };
        self.hub.env.disk.run(durability, Box::new(work)).await;
        let (db, jobs, nudges) = done.await?;
        if db.connection.loss().is_some() {
            self.stop_core();
        }
        self.db = Some(db);
        nudges.into_iter().for_each(|nudge| nudge.send(&self.hub));
        jobs.into_iter().for_each(Job::finish);
        if durability != Durability::ReadOnly {
            self.hub.badges.tell(badge::Outdated);
        }
        Ok(())
    }
}

fn strongest(jobs: &[Box<dyn Job>]) -> Durability {
    jobs.iter().map(|job| job.durability()).max().unwrap_or(Durability::ReadOnly)
}

struct Db {
    connection: OpenDb,
    scratch: Option<Connection>,
    /// What `PRAGMA synchronous` is set for.
    mode: Durability,
    opened_at: Cursor,
}

impl Db {
    /// If the batch fails, each job gets a transaction of its own, so that only the guilty fail.
    fn run_batch(&mut self, hub: &Hub, jobs: &mut [Box<dyn Job>]) -> Vec<Nudge> {
        match (self.attempt(hub, jobs), jobs) {
            (Ok(nudges), _) => nudges,
            (Err(error), [job]) => {
                tracing::error!("the store failed: {error}");
                job.fail(error);
                Vec::new()
            }
            (Err(_), jobs) => jobs.chunks_mut(1).flat_map(|job| self.run_batch(hub, job)).collect(),
        }
    }

    fn attempt(&mut self, hub: &Hub, jobs: &mut [Box<dyn Job>]) -> Result<Vec<Nudge>, StoreError> {
        // The check comes first, so that a refused write leaves the remains of the store untouched.
        // A read makes no promise, so it is refused only after a loss that is known.
        if strongest(jobs) != Durability::ReadOnly || self.connection.loss().is_some() {
            self.connection.check_files()?;
        }
        contain_panic(|| self.transact(hub, jobs))?.map_err(|error| self.failed(&error))
    }

    fn scrub(&self) -> Result<(), StoreError> {
        self.connection.check_files()?;
        scrub(&self.connection).map_err(|error| self.failed(&error))
    }

    fn failed(&self, error: &rusqlite::Error) -> StoreError {
        self.connection.note_error(error);
        StoreError::Failed(error.to_string())
    }

    fn transact(&mut self, hub: &Hub, jobs: &mut [Box<dyn Job>]) -> rusqlite::Result<Vec<Nudge>> {
        let durability = strongest(jobs);
        if durability != Durability::ReadOnly && durability != self.mode {
            durability.apply_to(&self.connection)?;
            self.mode = durability;
        }
        let transaction = self.connection.transaction()?;
        let scratch = self.scratch.as_mut().map(Connection::transaction).transpose()?;
        let tx = Tx::new(&transaction, scratch.as_deref(), hub, self.opened_at);
        jobs.iter_mut().try_for_each(|job| job.run(&tx))?;
        let nudges = tx.into_nudges();
        // The one that can fail goes first.
        transaction.commit()?;
        scratch.map(rusqlite::Transaction::commit).transpose()?;
        Ok(nudges)
    }
}
