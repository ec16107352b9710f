//! An open transaction, and the news that its commit will release.

use std::cell::{Cell, RefCell};

use rusqlite::{Connection, Result};
use uuid::Uuid;
use waystation_protocol::{
    ids::{CollabId, Cursor, StationId},
    time::Timestamp,
};
use waystation_sqlite::sql::{Params, Row, Sql};

use crate::committed::Committed;

/// All that a transaction knows of the core that runs it.
pub trait OwnStation {
    fn id(&self) -> StationId;
    fn now(&self) -> Timestamp;
    fn new_uuid(&self) -> Uuid;
}

/// Which database. All rows of one collab are in the same.
#[derive(Clone, Copy)]
pub enum Database {
    Disk,
    Scratch,
}

pub struct Tx<'a> {
    /// The one that statements go to.
    connection: Cell<&'a Connection>,
    disk: &'a Connection,
    scratch: Option<&'a Connection>,
    station: &'a dyn OwnStation,
    /// The newest inbox entry when the store was opened. Those up to it may have got further than
    /// their rows say, because a power cut loses lazy commits.
    pub(super) opened_at: Cursor,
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

    /// Runs `work` against `database`, or against the disk if there is no other.
    pub(super) fn on<T>(&self, database: Database, work: impl FnOnce() -> T) -> T {
        let scratch = self.scratch.filter(|_| matches!(database, Database::Scratch));
        let before = self.connection.replace(scratch.unwrap_or(self.disk));
        let output = work();
        self.connection.set(before);
        output
    }

    /// Runs `work` against each database, for rows that may be in either.
    pub(super) fn everywhere<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
        let databases = [Some(Database::Disk), self.scratch.map(|_| Database::Scratch)];
        databases.into_iter().flatten().map(|database| self.on(database, &mut work)).collect()
    }

    /// As `all`, from each database in turn.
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

    /// None for a collab that is in neither database, if there are two.
    pub(super) fn database_of(&self, collab: CollabId) -> Result<Option<Database>> {
        if !self.has_scratch() {
            return Ok(Some(Database::Disk));
        }
        let is_here = || self.value("SELECT EXISTS (SELECT 1 FROM collab WHERE id = ?)", [collab]);
        let mut databases =
            [Database::Disk, Database::Scratch].into_iter().zip(self.everywhere(is_here)?);
        Ok(databases.find_map(|(database, is_here): (_, bool)| is_here.then_some(database)))
    }

    /// The event leaves only if the transaction commits.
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
