//! How far a commit must have got before it counts.

use rusqlite::Connection;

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
    pub fn apply_to(self, connection: &Connection) -> rusqlite::Result<()> {
        connection.execute_batch(match self {
            Self::Synced => "PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 1000",
            // A checkpoint syncs, so it is left to a commit that may take its time.
            _ => "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 10000",
        })
    }
}
