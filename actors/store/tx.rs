//! An open transaction, and the news that its commit will release.

use rusqlite::{Connection, OptionalExtension, Params, Result, Row};

use super::inbox::Arrival;
use crate::{
    collab, dispatch, files,
    hub::Hub,
    memory, peer,
    protocol::{
        delivery::Receipt,
        ids::{CollabId, Cursor, SessionId, StationId},
    },
    seat, supervisor,
};
use std::cell::{Cell, RefCell};

pub enum Nudge {
    Arrived(SessionId, Arrival),
    Posted(StationId, CollabId),
    /// Mail from that station has got further.
    Progressed(CollabId, StationId, Vec<Receipt>),
    /// It has bounces to deal with, or progress to report.
    Unsettled(CollabId),
    /// A letter waits for its files.
    Held,
    /// Another station needs files from here no longer.
    Transferred,
    TrustChanged,
    GroupChanged,
    /// Its log has new records of memory.
    Shared(CollabId),
    /// Shared records have been erased in the logs, and are still in the memory.
    Erased,
    /// Other stations are owed a notice of erasure.
    ErasureNoticed,
}

impl Nudge {
    pub(super) fn send(self, hub: &Hub) {
        match self {
            Self::Arrived(session, arrival) => {
                hub.seats.tell(seat::Msg::To(session, seat::SeatMsg::Arrived(arrival)));
            }
            Self::Posted(station, collab) => hub.peers.tell(peer::Msg::Posted(station, collab)),
            Self::Progressed(id, sender, receipts) => {
                hub.collabs
                    .tell(collab::Msg::To(id, collab::CollabMsg::Progress(sender, receipts)));
            }
            Self::Unsettled(id) => hub.collabs.tell(collab::Msg::To(id, collab::CollabMsg::Chores)),
            Self::Shared(id) => hub.memory.tell(memory::Msg::Follow(id)),
            Self::Erased => hub.memory.tell(memory::Msg::Erased),
            Self::ErasureNoticed => hub.peers.tell(peer::Msg::Erasures),
            Self::Held => hub.files.tell(files::Msg::Recheck),
            Self::Transferred => hub.supervisor.tell(supervisor::Msg::Reconsider),
            Self::TrustChanged => hub.peers.tell(peer::Msg::Recheck),
            Self::GroupChanged => hub.mirror.tell(dispatch::Outdated),
        }
    }
}

/// Which database. All rows of one collab are in the same.
#[derive(Clone, Copy)]
pub(super) enum Shelf {
    Disk,
    Scratch,
}

pub struct Tx<'a> {
    /// The one that statements go to.
    connection: Cell<&'a Connection>,
    disk: &'a Connection,
    scratch: Option<&'a Connection>,
    pub(super) hub: &'a Hub,
    /// The newest inbox entry when the store was opened. Those up to it may have got further than
    /// their rows say, because a power cut loses lazy commits.
    pub(super) opened_at: Cursor,
    nudges: RefCell<Vec<Nudge>>,
}

impl<'a> Tx<'a> {
    pub(super) fn new(
        disk: &'a Connection,
        scratch: Option<&'a Connection>,
        hub: &'a Hub,
        opened_at: Cursor,
    ) -> Self {
        Self { connection: disk.into(), disk, scratch, hub, opened_at, nudges: RefCell::default() }
    }

    pub fn data_dir(&self) -> &std::path::Path {
        self.hub.data_dir()
    }

    pub(super) fn has_scratch(&self) -> bool {
        self.scratch.is_some()
    }

    /// Runs `work` against `shelf`, or against the disk if there is no other.
    pub(super) fn on<T>(&self, shelf: Shelf, work: impl FnOnce() -> T) -> T {
        let scratch = self.scratch.filter(|_| matches!(shelf, Shelf::Scratch));
        let before = self.connection.replace(scratch.unwrap_or(self.disk));
        let output = work();
        self.connection.set(before);
        output
    }

    /// Runs `work` against each database, for rows that may be in either.
    pub(super) fn everywhere<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
        let shelves = [Some(Shelf::Disk), self.scratch.map(|_| Shelf::Scratch)];
        shelves.into_iter().flatten().map(|shelf| self.on(shelf, &mut work)).collect()
    }

    /// As `all`, from each database in turn.
    pub(super) fn gather<T>(
        &self,
        sql: &str,
        params: impl Params + Copy,
        mut read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.everywhere(|| self.all::<T, Vec<T>>(sql, params, &mut read))?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// Runs `work` against the database that has `collab`.
    pub fn within<T>(&self, collab: CollabId, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.on(self.shelf_of(collab)?.unwrap_or(Shelf::Disk), work)
    }

    /// None for a collab that is in neither database, if there are two.
    pub(super) fn shelf_of(&self, collab: CollabId) -> Result<Option<Shelf>> {
        if !self.has_scratch() {
            return Ok(Some(Shelf::Disk));
        }
        let is_here = || self.value("SELECT EXISTS (SELECT 1 FROM collab WHERE id = ?)", [collab]);
        let mut shelves = [Shelf::Disk, Shelf::Scratch].into_iter().zip(self.everywhere(is_here)?);
        Ok(shelves.find_map(|(shelf, is_here): (_, bool)| is_here.then_some(shelf)))
    }

    pub(super) fn nudge(&self, nudge: Nudge) {
        self.nudges.borrow_mut().push(nudge);
    }

    pub(super) fn into_nudges(self) -> Vec<Nudge> {
        self.nudges.into_inner()
    }

    /// The number of rows changed.
    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.connection.get().prepare_cached(sql)?.execute(params)
    }

    /// The new row's id.
    pub(super) fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        self.connection.get().prepare_cached(sql)?.insert(params)
    }

    /// The first column of a query that always has one row.
    pub(super) fn value<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<T> {
        self.connection.get().prepare_cached(sql)?.query_row(params, |row| row.get(0))
    }

    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.connection.get().prepare_cached(sql)?.query_row(params, read).optional()
    }

    pub(super) fn all<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<C> {
        self.connection.get().prepare_cached(sql)?.query_map(params, read)?.collect()
    }

    /// Gives `visit` one row after another, for as long as it returns true.
    pub(super) fn scan(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.connection.get().prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while rows.next()?.map_or(Ok(false), &mut visit)? {}
        Ok(())
    }
}
