//! A second database with the same schema, in memory, for a dispatch group that must not touch the
//! disk. It ends with its core.

use std::time::Duration;

use rusqlite::{Connection, Result, backup::Backup};
use waystation_protocol::ids::Cursor;
use waystation_sqlite::{OpenError, sql::Sql};

use crate::{
    schema::STATION,
    tx::{Database, Tx},
};

/// The cursors that one run of a core may give out.
const CURSORS_PER_RUN: i64 = 1_000_000_000;

/// The name of a scratch database. The database lasts for as long as a connection to it is open.
pub struct Scratch(String);

impl Scratch {
    pub fn unique() -> Self {
        Self(format!("file:/{}?vfs=memdb", uuid::Uuid::new_v4()))
    }

    /// Returns a private copy of the database as it is now.
    pub(crate) fn copy(&self) -> Result<Connection> {
        let original = Connection::open(&self.0)?;
        let mut copy = Connection::open_in_memory()?;
        // All pages are copied in one step. A write between two steps would make it start again.
        Backup::new(&original, &mut copy)?.run_to_completion(i32::MAX, Duration::ZERO, None)?;
        Ok(copy)
    }

    pub fn open(&self) -> Result<Connection, OpenError> {
        STATION.prepare(Connection::open(&self.0)?)
    }
}

/// Returns the next inbox cursor, or `None` if there is only one database and SQLite can choose it.
pub(super) fn next_cursor(tx: &Tx) -> Result<Option<Cursor>> {
    tx.has_scratch().then(|| reserve_cursors(tx, 1)).transpose()
}

/// Sets aside the next `count` inbox cursors, and returns the first.
///
/// Both databases take their cursors from one counter, which is in the scratch database. At first
/// use, the counter on disk is set past all that this run can give out. Otherwise a later run would
/// reuse cursors, and a client that had paged past them would miss the new entries.
pub(super) fn reserve_cursors(tx: &Tx, count: u32) -> Result<Cursor> {
    let Cursor(last) = last_cursor(tx)?;
    if tx.has_scratch() && counter(tx, Database::Scratch)?.is_none() {
        set_counter(tx, Database::Disk, last + CURSORS_PER_RUN)?;
    }
    set_counter(tx, Database::Scratch, last + i64::from(count))?;
    Ok(Cursor(last + 1))
}

/// The last inbox cursor that has been given out or set aside.
pub(super) fn last_cursor(tx: &Tx) -> Result<Cursor> {
    match counter(tx, Database::Scratch)? {
        Some(last) => Ok(last),
        None => Ok(counter(tx, Database::Disk)?.unwrap_or_default()),
    }
}

fn counter(tx: &Tx, database: Database) -> Result<Option<Cursor>> {
    let sql = "SELECT seq FROM sqlite_sequence WHERE name = 'inbox'";
    tx.on(database, || tx.first(sql, (), |row| row.get(0)))
}

fn set_counter(tx: &Tx, database: Database, last: i64) -> Result<()> {
    tx.on(database, || {
        tx.execute("DELETE FROM sqlite_sequence WHERE name = 'inbox'", ())?;
        tx.execute("INSERT INTO sqlite_sequence VALUES ('inbox', ?)", [last])?;
        Ok(())
    })
}
