//! How far a commit must have got before it counts.

use rusqlite::Connection;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    ReadOnly,
    /// Survives a crash of the core, but perhaps not a power cut before the next synced commit. Use
    /// it only for progress whose loss does no more than make something happen again.
    Lazy,
    Synced,
}

impl Durability {
    /// Sets a connection up for commits of this kind, outside any transaction.
    pub fn apply_to(self, connection: &Connection) -> rusqlite::Result<()> {
        connection.execute_batch(match self {
            // With SQLite's default of 1,000 pages, more than one send in a hundred waits for a checkpoint.
            Self::Synced => "PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 3000",
            // A checkpoint syncs, so it is put off until a synced commit, which waits for the disk
            // anyway.
            _ => "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 10000",
        })
    }
}
