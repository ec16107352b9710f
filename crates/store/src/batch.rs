//! Runs a batch of jobs in one transaction.

use rusqlite::Connection;
use waystation_protocol::ids::Cursor;
use waystation_sqlite::{Durability, Loss, OpenDb, OpenError, StoreError, contain_panic, scrub};

use crate::{
    committed::Committed,
    inbox,
    scratch::Scratch,
    tx::{OwnStation, Tx},
};

/// The connections through which all writes go. A station has one writer.
pub struct Writer {
    connection: OpenDb,
    scratch: Option<Connection>,
    /// The durability that `PRAGMA synchronous` is currently set for.
    mode: Durability,
    /// The newest inbox entry when the store was opened.
    opened_at: Cursor,
}

impl Writer {
    pub fn new(connection: OpenDb, scratch: Option<&Scratch>) -> Result<Self, OpenError> {
        let scratch = scratch.map(Scratch::open).transpose()?;
        let opened_at = inbox::newest(&connection)?;
        Ok(Self { connection, scratch, mode: Durability::Synced, opened_at })
    }

    /// Checks that the database's files are still there. Each commit does this too.
    pub fn check_files(&self) -> Result<(), Loss> {
        self.connection.check_files()
    }

    /// Whether an earlier check has found the database's files gone or damaged.
    pub fn has_lost_its_files(&self) -> bool {
        self.connection.loss().is_some()
    }

    /// Runs `jobs` in one transaction, and returns the events that they have committed.
    ///
    /// If the batch fails, each job is run again in a transaction of its own, so that one bad job
    /// does not fail the others.
    pub fn run_batch(
        &mut self,
        station: &dyn OwnStation,
        jobs: &mut [Box<dyn Job>],
    ) -> Vec<Committed> {
        match (self.attempt(station, jobs), jobs) {
            (Ok(events), _) => events,
            (Err(error), [job]) => {
                tracing::error!("the store failed: {error}");
                job.fail(error);
                Vec::new()
            }
            (Err(_), jobs) => {
                jobs.chunks_mut(1).flat_map(|job| self.run_batch(station, job)).collect()
            }
        }
    }

    fn attempt(
        &mut self,
        station: &dyn OwnStation,
        jobs: &mut [Box<dyn Job>],
    ) -> Result<Vec<Committed>, StoreError> {
        // The check comes first, so that a refused write leaves the remains of the store untouched.
        // A read makes no promise, so it is refused only after a loss that is known.
        if strongest(jobs) != Durability::ReadOnly || self.connection.loss().is_some() {
            self.connection.check_files()?;
        }

        let outcome = contain_panic(|| self.transact(station, jobs))?;
        outcome.map_err(|error| self.failed(&error))
    }

    /// Rewrites the database, so that no deleted byte stays in its files.
    pub fn scrub(&self) -> Result<(), StoreError> {
        self.connection.check_files()?;
        scrub(&self.connection).map_err(|error| self.failed(&error))
    }

    fn failed(&self, error: &rusqlite::Error) -> StoreError {
        self.connection.note_error(error);
        StoreError::Failed(error.to_string())
    }

    fn transact(
        &mut self,
        station: &dyn OwnStation,
        jobs: &mut [Box<dyn Job>],
    ) -> rusqlite::Result<Vec<Committed>> {
        let durability = strongest(jobs);
        if durability != Durability::ReadOnly && durability != self.mode {
            durability.apply_to(&self.connection)?;
            self.mode = durability;
        }

        let transaction = self.connection.transaction()?;
        let scratch = self.scratch.as_mut().map(Connection::transaction).transpose()?;
        let tx = Tx::new(&transaction, scratch.as_deref(), station, self.opened_at);
        for job in jobs {
            job.run(&tx)?;
        }
        let events = tx.into_events();

        // The disk commits first, because that commit can fail. The scratch database then rolls
        // back too, and a job that is run again does not find half of its work done.
        transaction.commit()?;
        if let Some(scratch) = scratch {
            scratch.commit()?;
        }
        Ok(events)
    }
}

/// Returns the highest durability that any of `jobs` needs.
pub fn strongest(jobs: &[Box<dyn Job>]) -> Durability {
    jobs.iter().map(|job| job.durability()).max().unwrap_or(Durability::ReadOnly)
}

/// One part of a batch. It may be run a second time, after the first was rolled back.
pub trait Job: Send {
    fn durability(&self) -> Durability;

    /// Nothing waits for it, so it may be put off until it can share another job's commit.
    fn can_wait(&self) -> bool {
        false
    }

    fn run(&mut self, tx: &Tx) -> rusqlite::Result<()>;
    fn fail(&mut self, error: StoreError);
    /// Called once the batch is committed or given up.
    fn finish(self: Box<Self>);
}

/// Runs a read on connections of its own, beside the writer. It sees the database on disk as that
/// was when the read began.
pub fn read_apart<T>(
    disk: &Connection,
    scratch: Option<&Scratch>,
    station: &dyn OwnStation,
    work: impl FnOnce(&Tx) -> rusqlite::Result<T>,
) -> Result<T, StoreError> {
    let read = || -> Result<T, OpenError> {
        let snapshot = disk.unchecked_transaction()?;

        // The scratch database has no write-ahead log, so a read blocks its writer. Making a copy
        // takes much less time than a search does.
        let scratch = scratch.map(Scratch::copy).transpose()?;
        Ok(work(&Tx::new(&snapshot, scratch.as_ref(), station, Cursor::default()))?)
    };
    contain_panic(read)?.map_err(|error| StoreError::Failed(error.to_string()))
}
