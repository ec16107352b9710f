//! Selects the records that a block or a prompt's additions are made from. Each query uses an
//! index.

use std::collections::BTreeSet;

use rusqlite::Result;
use waystation_protocol::{ids::SessionId, memory::Kind};
use waystation_sqlite::sql::Sql;

use super::{Db, Stored};
use crate::ids::{Place, Seq};

/// Active records, newest first.
pub enum Selection<'a> {
    /// Written in this workspace, whether shared or not.
    Own(Kind),
    Private(Kind),
    Shared(Kind),
    ThreadsOfSession(&'a SessionId),
    ThreadsOnBranch(&'a str),
    /// Dead ends, starting with those that have not been in a block for longest.
    DeadEndsInTurn,
}

/// Selects the changes that would alter the block. Private guides and conclusions are left out,
/// because they are shown when they match a prompt. So are the user's rules, which are tracked one
/// by one.
const CHANGES: &str = "s.place IN (0, ?1) AND changed > ?2 AND changed_by IS NOT ?3
    AND (status IN ('active', 'closed') OR (is_ended AND seq <= ?2 AND status != 'erased'))
    AND (kind != 'rule' OR origin = 'outside')
    AND (origin != 'private' OR kind NOT IN ('guide', 'conclusion'))";

impl Db {
    pub fn select(&self, place: Place, selection: Selection, limit: usize) -> Result<Vec<Stored>> {
        let (index, condition, value) = match selection {
            Selection::Own(kind) => ("own", "origin != 'outside' AND kind = ?2", kind.to_string()),
            Selection::Private(kind) => (
                "own",
                "origin != 'outside' AND origin = 'private' AND kind = ?2",
                kind.to_string(),
            ),
            Selection::Shared(kind) => {
                ("shared", "origin != 'private' AND kind = ?2", kind.to_string())
            }
            Selection::ThreadsOfSession(id) => (
                "open_by_session",
                "kind = 'state' AND origin != 'outside' AND session = ?2",
                id.to_string(),
            ),
            Selection::ThreadsOnBranch(name) => (
                "open_by_branch",
                "kind = 'state' AND origin != 'outside' AND branch = ?2",
                name.into(),
            ),
            Selection::DeadEndsInTurn => {
                ("rotation", "kind = 'deadend' AND origin = 'private'", String::new())
            }
        };
        let turn = if matches!(selection, Selection::DeadEndsInTurn) { "shown," } else { "" };
        let clauses = format!(
            "s.place = ?1 AND status = 'active' AND {condition} ORDER BY {turn} ts DESC, seq DESC LIMIT ?3"
        );
        self.stored(index, &clauses, (place, value, limit as i64))
    }

    /// The user's active rules for `place` and for all projects.
    pub fn rules(&self, place: Place) -> Result<BTreeSet<Seq>> {
        let sql = "SELECT seq FROM standing INDEXED BY own
                   WHERE place IN (0, ?) AND status = 'active' AND origin != 'outside' AND kind = 'rule'";
        self.collect(sql, [place], |row| row.get(0))
    }

    /// The newest rules of any place that wait for their user's confirmation.
    pub fn newest_pending_rules(&self, limit: u32) -> Result<Vec<Stored>> {
        self.stored("pending", "status = 'pending' ORDER BY seq DESC LIMIT ?", [limit])
    }

    /// The rules of `place` that wait for their user's confirmation.
    pub(crate) fn pending_rules(&self, place: Place) -> Result<Vec<Stored>> {
        self.stored("pending", "s.place = ? AND status = 'pending' ORDER BY seq", [place])
    }

    /// The private facts that have been recalled or confirmed, most often first. One that was measured
    /// counts as confirmed once, and one that the user stated as confirmed twice.
    pub(crate) fn proven_facts(&self, place: Place, limit: usize) -> Result<Vec<Stored>> {
        let clauses = "s.place = ? AND status = 'active' AND kind = 'fact' AND origin = 'private'
                       AND recalled + strength > 0 ORDER BY recalled + strength DESC, ts DESC, seq DESC LIMIT ?";
        self.stored("profile", clauses, (place, limit as i64))
    }

    /// Sends dead ends to the back of the rotation.
    pub(crate) fn note_shown(&self, place: Place, dead_ends: &[Seq]) -> Result<()> {
        let sql = "UPDATE standing SET shown = 1 + (SELECT coalesce(max(shown), 0) FROM standing INDEXED BY rotation
                       WHERE place = ? AND status = 'active' AND kind = 'deadend' AND origin = 'private')
                   WHERE seq = ?";
        for seq in dead_ends {
            self.execute(sql, (place, seq))?;
        }
        Ok(())
    }

    /// Returns the newest `limit` records that others have changed after `seen`, and how many there
    /// are in all.
    pub fn changes(
        &self,
        place: Place,
        seen: Seq,
        session: &SessionId,
        limit: usize,
    ) -> Result<(Vec<Stored>, u32)> {
        let sql = format!("SELECT count(*) FROM standing s INDEXED BY by_change WHERE {CHANGES}");
        let count = self.value(&sql, (place, seen, session))?;
        if count == 0 {
            return Ok((Vec::new(), 0));
        }

        let clauses = format!("{CHANGES} ORDER BY changed DESC LIMIT ?4");
        let newest = self.stored("by_change", &clauses, (place, seen, session, limit as i64))?;
        Ok((newest, count))
    }

    /// Returns the session that was last asked to merge the workspace's records.
    pub(crate) fn tidier(&self, place: Place) -> Result<Option<SessionId>> {
        let sql = "SELECT tidier FROM workspace WHERE place = ?";
        Ok(self.first(sql, [place], |row| row.get(0))?.flatten())
    }

    pub(crate) fn set_tidier(&self, place: Place, session: &SessionId) -> Result<()> {
        self.execute("UPDATE workspace SET tidier = ? WHERE place = ?", (session, place))?;
        Ok(())
    }
}
