//! The records that a block or a prompt's additions are made from. Each comes off an index.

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
    /// Those that no block has had for longest come first.
    DeadEndsInTurn,
}

/// What the block would show differently. Other guides and conclusions come up when they match, and
/// the user's rules are tracked one by one.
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
        Ok(self.all(sql, [place], |row| row.get(0))?.into_iter().collect())
    }

    /// The rules of `place` that wait for their user's confirmation.
    pub fn pending_rules(&self, place: Place) -> Result<Vec<Stored>> {
        self.stored("pending", "s.place = ? AND status = 'pending' ORDER BY seq", [place])
    }

    /// The private facts that have been recalled or confirmed, most often first. One that was measured
    /// counts as confirmed once, and one that the user stated as confirmed twice.
    pub fn proven_facts(&self, place: Place, limit: usize) -> Result<Vec<Stored>> {
        let clauses = "s.place = ? AND status = 'active' AND kind = 'fact' AND origin = 'private'
                       AND recalled + strength > 0 ORDER BY recalled + strength DESC, ts DESC, seq DESC LIMIT ?";
        self.stored("profile", clauses, (place, limit as i64))
    }

    /// Sends dead ends to the back of the rotation.
    pub fn note_shown(&self, place: Place, dead_ends: &[Seq]) -> Result<()> {
        let sql = "UPDATE standing SET shown = 1 + (SELECT coalesce(max(shown), 0) FROM standing INDEXED BY rotation
                       WHERE place = ? AND status = 'active' AND kind = 'deadend' AND origin = 'private')
                   WHERE seq = ?";
        dead_ends.iter().try_for_each(|seq| self.execute(sql, (place, seq)).map(drop))
    }

    /// What others have changed after `seen`, the newest first, and how much it is in all.
    pub fn changes(
        &self,
        place: Place,
        seen: Seq,
        session: &SessionId,
        limit: usize,
    ) -> Result<(Vec<Stored>, u32)> {
        let sql = format!("SELECT count(*) FROM standing s INDEXED BY by_change WHERE {CHANGES}");
        let clauses = format!("{CHANGES} ORDER BY changed DESC LIMIT ?4");
        Ok(match self.value(&sql, (place, seen, session))? {
            0 => (Vec::new(), 0),
            all => (self.stored("by_change", &clauses, (place, seen, session, limit as i64))?, all),
        })
    }

    pub fn tidier(&self, place: Place) -> Result<Option<SessionId>> {
        Ok(self
            .first("SELECT tidier FROM workspace WHERE place = ?", [place], |row| row.get(0))?
            .flatten())
    }

    pub fn set_tidier(&self, place: Place, session: &SessionId) -> Result<()> {
        self.execute("UPDATE workspace SET tidier = ? WHERE place = ?", (session, place)).map(drop)
    }
}
