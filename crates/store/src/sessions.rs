//! Local sessions and their other ids.

use rusqlite::Result;
use waystation_protocol::{ids::SessionId, session::SessionKind, text::Name, time::Timestamp};
use waystation_rules::world::ClosedSession;
use waystation_sqlite::sql::Sql;

use crate::{inbox, tx::Tx};

/// Returns the sessions that are open, or closed but still within their grace period.
pub fn present(tx: &Tx) -> Result<Vec<(SessionId, SessionKind, Name)>> {
    tx.all("SELECT id, kind, name FROM session WHERE NOT gone", (), |row| row.tuple())
}

/// Returns the session that `id` stands for. An alias wins over a session's own id: a session keeps
/// the id of its first conversation, even after that conversation has become another session.
pub fn find(tx: &Tx, id: &SessionId) -> Result<Option<SessionId>> {
    let sql = "SELECT coalesce((SELECT session FROM session_alias WHERE alias = ?1),
                               (SELECT id FROM session WHERE id = ?1))";
    tx.value(sql, [id])
}

/// The ids that reach `session`.
pub fn ids(tx: &Tx, session: &SessionId) -> Result<Vec<SessionId>> {
    let sql = "SELECT alias FROM session_alias WHERE session = ?1
               UNION SELECT ?1 WHERE ?1 NOT IN (SELECT alias FROM session_alias)";
    tx.all(sql, [session], |row| row.get(0))
}

/// Adds or updates a session. It writes nothing if nothing has changed, so that a known session can
/// return even when the disk is full.
pub fn register(tx: &Tx, id: &SessionId, kind: SessionKind, name: &Name) -> Result<()> {
    let sql = "INSERT INTO session (id, kind, name, gone) VALUES (?1, ?2, ?3, 0) ON CONFLICT
               DO UPDATE SET kind = ?2, name = ?3, gone = 0, closed = NULL
               WHERE gone OR kind != ?2 OR name != ?3";
    tx.execute(sql, (id, kind, name))?;
    Ok(())
}

pub fn rename(tx: &Tx, id: &SessionId, name: &Name) -> Result<()> {
    tx.execute("UPDATE session SET name = ? WHERE id = ?", (name, id))?;
    Ok(())
}

/// Lets `alias` reach `session`, unless it reaches one already.
pub fn add_alias(tx: &Tx, alias: &SessionId, session: &SessionId) -> Result<()> {
    if find(tx, alias)?.is_none() {
        set_alias(tx, alias, session)?;
    }
    Ok(())
}

pub fn set_alias(tx: &Tx, alias: &SessionId, session: &SessionId) -> Result<()> {
    tx.execute("INSERT OR REPLACE INTO session_alias VALUES (?, ?)", (alias, session))?;
    Ok(())
}

/// Direct mail can be sent to a closed session only if it `is_resumable`.
pub fn close(tx: &Tx, id: &SessionId, is_resumable: bool) -> Result<()> {
    let closed = if is_resumable { Some(tx.now()) } else { None };
    let sql = "UPDATE session SET gone = 1, gone_at = ?, closed = ? WHERE id = ?";
    tx.execute(sql, (tx.now(), closed, id))?;
    inbox::abandon(tx, id, None, None)
}

/// The sessions that were gone by `until`, and of which no mail and no setting is left.
pub fn unused(tx: &Tx, until: Timestamp) -> Result<Vec<SessionId>> {
    let sql = "SELECT id FROM session WHERE gone AND gone_at <= ? AND NOT mutes_direct
                 AND NOT EXISTS (SELECT 1 FROM inbox_count WHERE session = session.id)
                 AND NOT EXISTS (SELECT 1 FROM message WHERE from_session = session.id)";
    tx.all(sql, [until], |row| row.get(0))
}

/// Removes a session and its aliases, unless it has returned since `until`.
pub fn forget(tx: &Tx, id: &SessionId, until: Timestamp) -> Result<()> {
    if tx.execute("DELETE FROM session WHERE id = ? AND gone AND gone_at <= ?", (id, until))? > 0 {
        tx.execute("DELETE FROM session_alias WHERE session = ?", [id])?;
    }
    Ok(())
}

pub fn has_gone_for_good(tx: &Tx, id: &SessionId) -> Result<bool> {
    tx.value("SELECT EXISTS (SELECT 1 FROM session WHERE id = ? AND gone AND closed IS NULL)", [id])
}

/// Returns the `limit` resumable sessions that have closed last.
pub fn closed(tx: &Tx, limit: u32) -> Result<Vec<(SessionId, ClosedSession)>> {
    let sql = "SELECT id, kind, name, closed FROM session WHERE closed IS NOT NULL
               ORDER BY closed DESC LIMIT ?";
    tx.all(sql, [limit], |row| {
        let (id, kind, name, since) = row.tuple()?;
        Ok((id, ClosedSession { kind, name, since }))
    })
}

/// Returns the sessions that have muted all direct mail.
pub fn muting_direct(tx: &Tx) -> Result<Vec<SessionId>> {
    tx.all("SELECT id FROM session WHERE mutes_direct", (), |row| row.get(0))
}

pub fn mute_direct(tx: &Tx, id: &SessionId, muted: bool) -> Result<()> {
    tx.execute("UPDATE session SET mutes_direct = ? WHERE id = ?", (muted, id))?;
    Ok(())
}
