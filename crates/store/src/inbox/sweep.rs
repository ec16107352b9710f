//! Changes to all of a session's waiting mail in one collab, as [deferred](crate::deferred) work.
//!
//! A sweep covers the entries that were there when it began, and goes through them from the oldest.
//! Until it is over, its session gets no push of that collab, or an entry could be pushed after it was muted.

use rusqlite::Result;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ids::{CollabId, Cursor, SessionId},
    session::Role,
    task::TaskId,
};
use waystation_sqlite::{columns::Json, sql::Sql};

use super::{
    inheritance::Inheritance,
    progress::abandon_entries,
    reading::ANY_URGENCY,
    silence::{self, Unmuting},
};
use crate::{committed::Committed, scratch, tx::Tx};

const NO_BOUND: Cursor = Cursor(i64::MAX);
/// Puts a sweep behind all others.
const LAST_TURN: &str = "(SELECT coalesce(max(turn), 0) + 1 FROM sweep)";

/// What a sweep does, with what it has counted so far. The schema reads the fields of `Inherit`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Change {
    Mute,
    Unmute(Unmuting),
    Outdate(TaskId),
    /// With a role, it covers only the letters from senders of that role.
    Abandon(Option<Role>),
    Inherit(Inheritance),
}

impl Change {
    /// The stages and the urgencies of the entries that it may change.
    fn covers(&self) -> (&'static str, &'static str) {
        match self {
            Self::Mute => ("1", "0, 1, 2"),
            Self::Unmute(_) => ("1", "3"),
            Self::Outdate(_) => ("1, 4", ANY_URGENCY),
            Self::Abandon(_) => ("1", ANY_URGENCY),
            Self::Inherit(_) => ("1, 2, 3, 4", ANY_URGENCY),
        }
    }
}

struct Sweep {
    collab: CollabId,
    session: SessionId,
    change: Change,
    reached: Cursor,
    through: Cursor,
}

impl Sweep {
    /// Changes as many entries as this commit may. Returns whether the sweep is over.
    fn step(&mut self, tx: &Tx) -> Result<bool> {
        let Self { collab, ref session, reached, through, .. } = *self;
        let (stages, urgencies) = self.change.covers();
        let sql = format!(
            "SELECT cursor FROM inbox INDEXED BY inbox_by_collab
             WHERE collab = ? AND session = ? AND stage IN ({stages}) AND urgency IN ({urgencies})
               AND cursor > ? AND cursor <= ? ORDER BY cursor LIMIT ?"
        );
        let (cursors, is_last) = tx.take_rows(|limit| {
            tx.all(&sql, (collab, session, reached, through, limit), |row| row.get(0))
        })?;
        self.reached = cursors.last().copied().unwrap_or(reached);

        match &mut self.change {
            Change::Mute => silence::mute_entries(tx, &cursors)?,
            Change::Unmute(unmuting) => unmuting.apply(tx, &cursors)?,
            Change::Outdate(task) => silence::outdate_entries(tx, &cursors, task)?,
            Change::Abandon(from) => abandon_entries(tx, &cursors, *from)?,
            Change::Inherit(inheritance) => inheritance.apply(tx, collab, session, &cursors)?,
        }
        match &self.change {
            Change::Unmute(unmuting) if is_last => unmuting.announce(tx, collab, session)?,
            Change::Inherit(inheritance) if is_last => inheritance.announce(tx, collab)?,
            _ => {}
        }
        Ok(is_last)
    }
}

/// Begins a sweep. A short one is over at once, unless it must wait for an earlier one.
pub(super) fn start(tx: &Tx, collab: CollabId, session: &SessionId, change: Change) -> Result<()> {
    let through = scratch::last_cursor(tx)?;
    let mut sweep =
        Sweep { collab, session: session.clone(), change, reached: Cursor::default(), through };
    if !is_under_way(tx, collab, session)? && sweep.step(tx)? {
        return Ok(());
    }

    let change = Json(&sweep.change);
    // It covers all that an earlier one of its kind does. Toggling a mute thus piles up no sweeps.
    if matches!(sweep.change, Change::Mute | Change::Unmute(_)) {
        let sql =
            "DELETE FROM sweep WHERE session = ? AND collab = ? AND change = ? AND reached = 0";
        tx.execute(sql, (session, collab, &change))?;
    }
    let sql = format!(
        "INSERT INTO sweep (collab, session, change, reached, through, turn) VALUES (?, ?, ?, ?, ?, {LAST_TURN})"
    );
    tx.execute(&sql, (collab, session, &change, sweep.reached, through))?;
    tx.emit(Committed::Deferred);
    Ok(())
}

/// Goes on with the sweep whose turn it is, so that a long one does not hold up another session's.
pub(crate) fn resume(tx: &Tx) -> Result<()> {
    resume_in(tx, None)
}

fn resume_in(tx: &Tx, collab: Option<CollabId>) -> Result<()> {
    // The sweeps of one inbox must run in order, as an unmute after its mute.
    let sql = "SELECT id, heir, collab, session, change, reached, through FROM sweep AS own
               WHERE id IN (SELECT min(id) FROM sweep GROUP BY session, collab)
                 AND NOT EXISTS (SELECT 1 FROM sweep WHERE heir = own.session AND collab = own.collab AND id < own.id)
                 AND coalesce(collab = ?, true)
               ORDER BY turn LIMIT 1";
    let next = tx.first(sql, [collab], |row| {
        let (id, heir, collab, session, Json(change), reached, through) = row.tuple()?;
        Ok((id, heir, Sweep { collab, session, change, reached, through }))
    })?;
    let Some::<(i64, Option<SessionId>, _)>((id, heir, mut sweep)) = next else { return Ok(()) };

    if !sweep.step(tx)? {
        let sql =
            format!("UPDATE sweep SET change = ?, reached = ?, turn = {LAST_TURN} WHERE id = ?");
        tx.execute(&sql, (Json(&sweep.change), sweep.reached, id))?;
        return Ok(());
    }
    tx.execute("DELETE FROM sweep WHERE id = ?", [id])?;
    for session in [sweep.session].into_iter().chain(heir) {
        tx.emit(Committed::Swept(session));
    }
    Ok(())
}

/// Runs the sweeps of this inbox to their end, for a write that depends on their outcome.
pub(super) fn finish(tx: &Tx, collab: CollabId, session: &SessionId) -> Result<()> {
    while is_under_way(tx, collab, session)? {
        tx.without_row_limit(|| resume_in(tx, Some(collab)))?;
    }
    Ok(())
}

fn is_under_way(tx: &Tx, collab: CollabId, session: &SessionId) -> Result<bool> {
    let sql =
        "SELECT EXISTS (SELECT 1 FROM sweep WHERE collab = ?1 AND (session = ?2 OR heir = ?2))";
    tx.value(sql, (collab, session))
}

/// The first cursor that the session may not read yet.
///
/// Only a takeover sets a bound. An heir that had paged past the cursors which are still to be filled
/// would miss their mail, and the session before it must not take what is the heir's.
pub(super) fn bound(tx: &Tx, session: &SessionId) -> Result<Cursor> {
    Ok(bounds(tx, session)?.into_iter().min().unwrap_or(NO_BOUND))
}

/// One bound for each sweep that concerns the session.
fn bounds(tx: &Tx, session: &SessionId) -> Result<Vec<Cursor>> {
    let sql =
        "SELECT CASE WHEN heir IS NULL THEN ?2 WHEN heir = ?1 THEN next_cursor ELSE reached + 1 END
               FROM sweep WHERE session = ?1 OR heir = ?1";
    tx.gather(sql, (session, NO_BOUND), |row| row.get(0))
}

/// The part of a query after `FROM` that has the entries which may be pushed, and the value for its
/// parameter ?2. It takes the session as ?1.
pub(super) fn pushable(tx: &Tx, session: &SessionId) -> Result<(&'static str, Cursor)> {
    let all = "inbox INDEXED BY inbox_by_session WHERE session = ?1 AND cursor < ?2";
    let unswept =
        "inbox INDEXED BY inbox_by_collab WHERE session = ?1 AND cursor < ?2 AND collab IN (
                       SELECT collab FROM inbox_count WHERE session = ?1 AND unread
                       EXCEPT SELECT collab FROM sweep WHERE session = ?1 OR heir = ?1)";
    Ok(match bounds(tx, session)?.into_iter().min() {
        Some(bound) => (unswept, bound),
        None => (all, NO_BOUND),
    })
}
