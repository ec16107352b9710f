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
///
/// Both databases take their cursors from one counter, which is in the scratch database. At first
/// use, the counter on disk is set past all that this run can give out. Otherwise a later run would
/// reuse cursors, and a client that had paged past them would miss the new entries.
pub(super) fn next_cursor(tx: &Tx) -> Result<Option<Cursor>> {
    if !tx.has_scratch() {
        return Ok(None);
    }

    let count =
        || tx.first("SELECT seq FROM sqlite_sequence WHERE name = 'inbox'", (), |row| row.get(0));
    let set_count = |count: i64| {
        tx.execute("DELETE FROM sqlite_sequence WHERE name = 'inbox'", ())?;
        tx.execute("INSERT INTO sqlite_sequence VALUES ('inbox', ?)", [count])
    };

    let last: i64 = match tx.on(Database::Scratch, count)? {
        Some(last) => last,
        None => tx.on(Database::Disk, || -> Result<i64> {
            let last = count()?.unwrap_or(0);
            set_count(last + CURSORS_PER_RUN)?;
            Ok(last)
        })?,
    };
    tx.on(Database::Scratch, || set_count(last + 1))?;
    Ok(Some(Cursor(last + 1)))
}
