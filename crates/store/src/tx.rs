//! An open transaction, and the events that are announced once it commits.

use std::cell::{Cell, RefCell};

use rusqlite::{Connection, Result};
use uuid::Uuid;
use waystation_protocol::{
    ids::{CollabId, Cursor, StationId},
    time::Timestamp,
};
use waystation_sqlite::sql::{Params, Row, Sql};

use crate::committed::Committed;

/// The most rows of deferred work in one commit. They take about as long as a send or two.
pub const ROWS_PER_COMMIT: u32 = 50;

/// All that a transaction knows of the core that runs it.
pub trait OwnStation {
    fn id(&self) -> StationId;
    fn now(&self) -> Timestamp;
    fn new_uuid(&self) -> Uuid;
}

/// One of the two databases. All rows of a collab are in the same one.
#[derive(Clone, Copy)]
pub enum Database {
    Disk,
    Scratch,
}

pub struct Tx<'a> {
    /// The database that statements currently go to.
    connection: Cell<&'a Connection>,
    disk: &'a Connection,
    scratch: Option<&'a Connection>,
    station: &'a dyn OwnStation,
    /// The newest inbox entry when the store was opened. Entries up to this one may have got
    /// further than their rows say, because a power cut loses lazy commits.
    pub(super) opened_at: Cursor,
    /// How many more rows of deferred work this transaction may change.
    rows_left: Cell<u32>,
    events: RefCell<Vec<Committed>>,
}

impl<'a> Tx<'a> {
    pub(super) fn new(
        disk: &'a Connection,
        scratch: Option<&'a Connection>,
        station: &'a dyn OwnStation,
        opened_at: Cursor,
    ) -> Self {
        Self {
            connection: disk.into(),
            disk,
            scratch,
            station,
            opened_at,
            rows_left: ROWS_PER_COMMIT.into(),
            events: RefCell::default(),
        }
    }

    pub(super) fn me(&self) -> StationId {
        self.station.id()
    }

    pub(super) fn now(&self) -> Timestamp {
        self.station.now()
    }

    pub(super) fn new_uuid(&self) -> Uuid {
        self.station.new_uuid()
    }

    pub(super) fn has_scratch(&self) -> bool {
        self.scratch.is_some()
    }

    /// Runs `work` against `database`. Without a scratch database, it always runs against the disk.
    pub(super) fn on<T>(&self, database: Database, work: impl FnOnce() -> T) -> T {
        let connection = match (database, self.scratch) {
            (Database::Scratch, Some(scratch)) => scratch,
            _ => self.disk,
        };

        let before = self.connection.replace(connection);
        let output = work();
        self.connection.set(before);
        output
    }

    /// Runs `work` against each database, for rows that may be in either.
    pub(super) fn everywhere<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
        let mut outputs = vec![self.on(Database::Disk, &mut work)?];
        if self.has_scratch() {
            outputs.push(self.on(Database::Scratch, &mut work)?);
        }
        Ok(outputs)
    }

    /// Runs a query against each database in turn, and returns all the rows.
    pub(super) fn gather<T>(
        &self,
        sql: &str,
        params: impl Params + Copy,
        mut read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.everywhere(|| self.all(sql, params, &mut read))?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// Runs `work` against the database that has `collab`.
    pub fn within<T>(&self, collab: CollabId, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.on(self.database_of(collab)?.unwrap_or(Database::Disk), work)
    }

    /// Returns the database that has `collab`, or `None` if there are two and it is in neither.
    pub(super) fn database_of(&self, collab: CollabId) -> Result<Option<Database>> {
        if !self.has_scratch() {
            return Ok(Some(Database::Disk));
        }

        let is_here = || self.value("SELECT EXISTS (SELECT 1 FROM collab WHERE id = ?)", [collab]);
        let found_in: Vec<bool> = self.everywhere(is_here)?;
        Ok(match found_in[..] {
            [true, _] => Some(Database::Disk),
            [_, true] => Some(Database::Scratch),
            _ => None,
        })
    }

    /// Takes as many rows for deferred work as this transaction may still change, and says whether
    /// those are all. `select` is given the limit for its query.
    pub(super) fn take_rows<T>(
        &self,
        select: impl FnOnce(i64) -> Result<Vec<T>>,
    ) -> Result<(Vec<T>, bool)> {
        let allowed = self.rows_left.get();
        let mut rows = select(i64::from(allowed) + 1)?;
        let is_all = rows.len() <= allowed as usize;
        rows.truncate(allowed as usize);
        self.rows_left.set(allowed - rows.len() as u32);
        Ok((rows, is_all))
    }

    /// Runs deferred work that cannot wait, however many rows it has.
    pub(super) fn without_row_limit<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.rows_left.replace(u32::MAX);
        let output = work();
        self.rows_left.set(before);
        output
    }

    /// Queues an event. It is announced only if the transaction commits.
    pub(super) fn emit(&self, event: Committed) {
        self.events.borrow_mut().push(event);
    }

    pub(super) fn into_events(self) -> Vec<Committed> {
        self.events.into_inner()
    }
}

impl Sql for Tx<'_> {
    fn connection(&self) -> &Connection {
        self.connection.get()
    }
}
