//! Keeps each checkpoint short, because every commit behind it waits.
//!
//! A checkpoint writes each page of the log once, so it takes time by the number of different pages.
//! SQLite counts only frames. That suits small commits, which write the same few pages again and again.
//! Nearly every further frame of a large commit is another page, so those frames are counted here.

use rusqlite::{Connection, Result};

/// The frames that a small commit writes, such as a few short messages with their indexes.
const FRAMES_PER_COMMIT: u32 = 16;
/// About as many pages as small commits have changed when SQLite starts a checkpoint by itself.
const MAX_FURTHER_FRAMES: u32 = 200;

const LOOK: &str = "PRAGMA wal_checkpoint(NOOP)";
const RUN: &str = "PRAGMA wal_checkpoint(PASSIVE)";

/// What one connection has written since its last checkpoint.
#[derive(Default)]
pub struct Checkpoints {
    /// The frames that waited for a checkpoint after the last synced commit.
    waiting: u32,
    /// The commits since then.
    commits: u32,
    /// How many of the waiting frames are beyond those of small commits.
    further: u32,
}

impl Checkpoints {
    pub fn count_commit(&mut self) {
        self.commits = self.commits.saturating_add(1);
    }

    /// A checkpoint syncs, so call this only after a synced commit, which waits for the disk anyway.
    pub fn run_if_due(&mut self, connection: &Connection) -> Result<()> {
        let waiting = checkpoint(connection, LOOK)?;
        let usual = self.commits.saturating_mul(FRAMES_PER_COMMIT);
        // If fewer frames wait than before, SQLite has run a checkpoint.
        let further = waiting
            .checked_sub(self.waiting)
            .map_or(0, |written| self.further + written.saturating_sub(usual));
        *self = Self { waiting, commits: 0, further };

        if further >= MAX_FURTHER_FRAMES {
            // A reader may keep some frames waiting. They are not counted again.
            self.further = 0;
            self.waiting = checkpoint(connection, RUN)?;
        }
        Ok(())
    }
}

/// Returns the frames that still wait afterwards. A database in memory has none.
fn checkpoint(connection: &Connection, pragma: &str) -> Result<u32> {
    let waiting = |row: &rusqlite::Row| Ok(row.get::<_, i64>(1)? - row.get::<_, i64>(2)?);
    let waiting = connection.query_row(pragma, [], waiting)?;
    Ok(waiting.try_into().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Durability;

    /// The most frames that wait after any of 300 commits, each of which stores `bytes`.
    fn most_waiting(bytes: usize) -> u32 {
        let folder = tempfile::tempdir().unwrap();
        let connection = Connection::open(folder.path().join("notes.db")).unwrap();
        Durability::Lazy.apply_to(&connection).unwrap();
        connection.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE note (text)").unwrap();

        let mut checkpoints = Checkpoints::default();
        let commit = |_| {
            connection.execute("INSERT INTO note VALUES (?)", ["x".repeat(bytes)]).unwrap();
            checkpoints.count_commit();
            checkpoints.run_if_due(&connection).unwrap();
            checkpoint(&connection, LOOK).unwrap()
        };
        (0..300).map(commit).max().unwrap()
    }

    #[test]
    fn large_commits_bring_the_checkpoint_forward_and_small_ones_do_not() {
        let large = most_waiting(200_000);
        assert!((MAX_FURTHER_FRAMES..2 * MAX_FURTHER_FRAMES).contains(&large), "{large}");
        let small = most_waiting(2_000);
        assert!(small > 2 * MAX_FURTHER_FRAMES, "{small}");
    }
}
