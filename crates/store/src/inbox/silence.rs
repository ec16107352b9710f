//! Keeps waiting mail from being pushed, because its session has muted it or has lost its task.

use rusqlite::Result;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    delivery::{Urgency, Why},
    ids::{CollabId, Cursor, SessionId},
    task::TaskId,
};
use waystation_rules::notices;
use waystation_sqlite::sql::Sql;

use super::{
    notify,
    sweep::{self, Change},
};
use crate::tx::Tx;

/// Silences the letters that still wait for a push.
pub fn mute(tx: &Tx, collab: CollabId, session: &SessionId) -> Result<()> {
    let sql = "UPDATE held SET urgency = ? WHERE session = ? AND collab = ? AND urgency < 3";
    tx.execute(sql, (Urgency::Muted, session, collab))?;
    sweep::start(tx, collab, session, Change::Mute)
}

pub(super) fn mute_entries(tx: &Tx, cursors: &[Cursor]) -> Result<()> {
    let sql = "UPDATE inbox SET urgency = ?
               WHERE cursor = ? AND (SELECT from_station FROM message WHERE id = message) IS NOT NULL";
    for cursor in cursors {
        tx.execute(sql, (Urgency::Muted, cursor))?;
    }
    Ok(())
}

/// Tells the session how many letters it has missed, if any.
pub fn unmute(tx: &Tx, collab: CollabId, session: &SessionId) -> Result<()> {
    let sql = "UPDATE held SET urgency = ? WHERE session = ? AND collab = ? AND urgency = ?";
    tx.execute(sql, (Urgency::Wake, session, collab, Urgency::Muted))?;
    sweep::start(tx, collab, session, Change::Unmute(Unmuting { missed: 0 }))
}

#[derive(Serialize, Deserialize)]
pub(super) struct Unmuting {
    missed: usize,
}

impl Unmuting {
    pub fn apply(&mut self, tx: &Tx, cursors: &[Cursor]) -> Result<()> {
        for cursor in cursors {
            tx.execute("UPDATE inbox SET urgency = ? WHERE cursor = ?", (Urgency::Missed, cursor))?;
        }
        self.missed += cursors.len();
        Ok(())
    }

    pub fn announce(&self, tx: &Tx, collab: CollabId, session: &SessionId) -> Result<()> {
        if self.missed == 0 {
            return Ok(());
        }
        notify(tx, collab, &notices::unmuted(collab, self.missed), session, Urgency::Wake)
    }
}

/// Marks the unseen entries that give `session` a task, or return it, once it has lost that task.
/// They are never pushed, and a reader is told why.
pub fn outdate(tx: &Tx, collab: CollabId, session: &SessionId, task: &TaskId) -> Result<()> {
    sweep::start(tx, collab, session, Change::Outdate(task.clone()))
}

pub(super) fn outdate_entries(tx: &Tx, cursors: &[Cursor], task: &TaskId) -> Result<()> {
    let sql = "UPDATE inbox SET urgency = ?3, why = ?4 WHERE cursor = ?1 AND (
                   SELECT (content ->> '$.letter.type' = 'task' AND content ->> '$.letter.taskId' = ?2)
                       OR (content ->> '$.notice.event' = 'dispatch-task-returned' AND content ->> '$.notice.taskId' = ?2)
                   FROM message WHERE id = message)";
    for cursor in cursors {
        tx.execute(sql, (cursor, task.0.as_str(), Urgency::Missed, Why::TaskNotYours))?;
    }
    Ok(())
}
