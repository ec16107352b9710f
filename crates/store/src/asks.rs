//! The ids of asks, and how each has ended. Only a question's content is stored here. Any other
//! ask's is read from what it is about.

use std::{path::PathBuf, time::Duration};

use rusqlite::Result;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ask::{AskContent, Closing},
    delivery::Urgency,
    ids::{AskId, CollabId, MsgId, Nonce, SessionId, StationId},
    memory::RecordId,
    notice::Notice,
    time::Timestamp,
    to_json,
};
use waystation_rules::asks::Subject;
use waystation_sqlite::{
    columns::Json,
    sql::{Row, Sql},
};

use crate::{inbox, tx::Tx};

/// How long it can be told who has answered an ask, and how long the person's words stay in an inbox.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const ROWS: &str = "SELECT id, source, since, question, closing, is_announced FROM ask";

/// What an ask is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Question(SessionId, MsgId),
    /// The request of a hook that waits.
    Permission(Nonce),
    Collab(CollabId, Subject),
    /// A pending rule of the memory in that folder.
    Rule(PathBuf, RecordId),
    /// An ask of a paired station.
    Copy(StationId, AskId),
}

impl Source {
    /// Whether it can come again after it has gone, as a freeze can. It is then a new ask, so that a
    /// late answer to the first does not count for the second.
    fn can_recur(&self) -> bool {
        matches!(self, Self::Collab(..) | Self::Rule(..))
    }

    /// Equal sources have equal keys.
    pub fn key(&self) -> String {
        to_json(self)
    }
}

#[derive(Clone)]
pub struct AskRow {
    pub id: AskId,
    pub source: Source,
    pub since: Timestamp,
    pub question: Option<AskContent>,
    pub closing: Option<Closing>,
    pub is_announced: bool,
}

impl AskRow {
    pub fn is_open(&self) -> bool {
        self.closing.is_none()
    }
}

fn read(row: &Row) -> Result<AskRow> {
    let question: Option<Json<AskContent>> = row.get(3)?;
    let closing: Option<Json<Closing>> = row.get(4)?;
    Ok(AskRow {
        id: row.get(0)?,
        source: row.json(1)?,
        since: row.get(2)?,
        question: question.map(|Json(question)| question),
        closing: closing.map(|Json(closing)| closing),
        is_announced: row.get(5)?,
    })
}

/// The asks whose sources were there when last seen.
pub fn current(tx: &Tx) -> Result<Vec<AskRow>> {
    tx.all(&format!("{ROWS} WHERE is_current = 1"), (), read)
}

pub fn find(tx: &Tx, id: AskId) -> Result<Option<AskRow>> {
    tx.first(&format!("{ROWS} WHERE id = ? ORDER BY is_current DESC, since DESC"), [id], read)
}

/// The ask about `source`. It is made if there is none, and opened again if it had only been
/// withdrawn, as when a hook connects to the next core.
pub fn open(
    tx: &Tx,
    source: &Source,
    new_id: AskId,
    question: Option<&AskContent>,
) -> Result<AskRow> {
    let key = source.key();
    let sql = format!("{ROWS} WHERE source = ? AND (is_current OR NOT ?)");
    if let Some(mut row) = tx.first(&sql, (&key, source.can_recur()), read)? {
        if row.closing == Some(Closing::Withdrawn) {
            tx.execute(
                "UPDATE ask SET closing = NULL, is_current = 1 WHERE id = ? AND source = ?",
                (row.id, &key),
            )?;
            row.closing = None;
        }
        return Ok(row);
    }

    let mut id = new_id;
    if let Source::Copy(_, original) = source {
        id = *original;
    } else {
        while find(tx, id)?.is_some() {
            id = AskId(u32::from_be_bytes(id.0).wrapping_add(1).to_be_bytes());
        }
    }
    let since = tx.now();
    let sql = "INSERT INTO ask (id, source, since, question) VALUES (?, ?, ?, ?)";
    tx.execute(sql, (id, &key, since, question.map(Json)))?;
    Ok(AskRow {
        id,
        source: source.clone(),
        since,
        question: question.cloned(),
        closing: None,
        is_announced: false,
    })
}

/// Ends an ask, unless it has ended before. Says whether it has ended now.
pub fn close(tx: &Tx, row: &AskRow, closing: &Closing) -> Result<bool> {
    let sql = "UPDATE ask SET closing = ?, question = NULL WHERE id = ? AND source = ? AND closing IS NULL";
    Ok(tx.execute(sql, (Json(closing), row.id, row.source.key()))? > 0)
}

/// Notes that the ask's source has gone.
pub fn retire(tx: &Tx, row: &AskRow) -> Result<()> {
    close(tx, row, &Closing::Withdrawn)?;
    tx.execute(
        "UPDATE ask SET is_current = 0 WHERE id = ? AND source = ?",
        (row.id, row.source.key()),
    )?;
    Ok(())
}

pub fn mark_announced(tx: &Tx, id: AskId) -> Result<()> {
    tx.execute("UPDATE ask SET is_announced = 1 WHERE id = ?", [id])?;
    Ok(())
}

/// Removes old asks that have ended, and old words of the person's, which no collab's end removes.
/// Returns how many it has removed. It may read every inbox, so it must not run on the actors' thread.
pub fn prune(tx: &Tx) -> Result<usize> {
    let cutoff = tx.now() - KEPT_FOR;
    let asks = tx.execute("DELETE FROM ask WHERE is_current = 0 AND since < ?", [cutoff])?;
    let sql = "DELETE FROM message WHERE collab = ? AND ts < ?";
    let messages = tx.execute(sql, (CollabId::NONE, cutoff))?;
    if messages > 0 {
        let sql = "DELETE FROM inbox WHERE collab = ?1 AND message NOT IN (SELECT id FROM message WHERE collab = ?1)";
        tx.execute(sql, [CollabId::NONE])?;
    }
    Ok(asks + messages)
}

/// Puts a notice that belongs to no collab into a session's inbox, and wakes it.
pub fn tell(tx: &Tx, session: &SessionId, notice: &Notice) -> Result<()> {
    inbox::notify(tx, CollabId::NONE, notice, session, Urgency::Wake)
}
