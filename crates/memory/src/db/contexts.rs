//! What is kept of a session for as long as it lives: its prompts, and what it has been given.

use rusqlite::Result;
use waystation_protocol::{
    ids::{ReportId, SessionId},
    time::Timestamp,
};
use waystation_sqlite::{columns::Json, sql::Sql};

use super::Db;
use crate::{context::Context, secrets};

/// How many of a session's prompts are kept. A rule can be quoted only from these.
const KEPT_PROMPTS: u32 = 60;

impl Db {
    /// None if the session has been given nothing, and no hook of it has reported.
    pub fn context(&self, session: &SessionId) -> Result<Option<Context>> {
        self.first("SELECT json FROM context WHERE session = ?", [session], |row| row.json(0))
    }

    pub fn keep_context(
        &self,
        session: &SessionId,
        context: &Context,
        now: Timestamp,
    ) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO context VALUES (?, ?, ?)",
            (session, now, Json(context)),
        )?;
        Ok(())
    }

    pub(crate) fn last_block(&self, session: &SessionId) -> Result<Option<String>> {
        self.first("SELECT block FROM injected WHERE session = ?", [session], |row| row.get(0))
    }

    /// Stores the session's last block. `None` removes it, for a block that took more than one
    /// hook.
    pub(crate) fn keep_block(&self, session: &SessionId, block: Option<&str>) -> Result<()> {
        match block {
            Some(block) => {
                self.execute("INSERT OR REPLACE INTO injected VALUES (?, ?)", (session, block))?;
            }
            None => {
                self.execute("DELETE FROM injected WHERE session = ?", [session])?;
            }
        }
        Ok(())
    }

    pub(crate) fn has_report(&self, session: &SessionId, id: ReportId) -> Result<bool> {
        self.value(
            "SELECT EXISTS (SELECT 1 FROM report WHERE session = ? AND id = ?)",
            (session, id),
        )
    }

    pub(crate) fn keep_report(&self, session: &SessionId, id: ReportId) -> Result<()> {
        self.execute("INSERT INTO report VALUES (?, ?)", (session, id))?;
        Ok(())
    }

    /// Newest first. They are masked again, because release 0.2 kept them as they were typed.
    pub fn prompts(&self, session: &SessionId) -> Result<Vec<String>> {
        self.all(
            "SELECT text FROM prompt WHERE session = ? ORDER BY number DESC",
            [session],
            |row| Ok(secrets::masked(row.get::<String>(0)?)),
        )
    }

    pub(crate) fn last_prompt(&self, session: &SessionId) -> Result<Option<String>> {
        self.first(
            "SELECT text FROM prompt WHERE session = ? ORDER BY number DESC",
            [session],
            |row| row.get(0),
        )
    }

    pub(crate) fn keep_prompt(&self, session: &SessionId, text: &str) -> Result<()> {
        self.execute("INSERT INTO prompt (session, text) VALUES (?, ?)", (session, text))?;
        let sql = "DELETE FROM prompt WHERE session = ?1 AND number <=
                   (SELECT number FROM prompt WHERE session = ?1 ORDER BY number DESC LIMIT 1 OFFSET ?2)";
        self.execute(sql, (session, KEPT_PROMPTS))?;
        Ok(())
    }

    pub fn sessions_idle_since(&self, time: Timestamp) -> Result<Vec<SessionId>> {
        self.all("SELECT session FROM context WHERE touched < ?", [time], |row| row.get(0))
    }

    pub fn forget_session(&self, session: &SessionId) -> Result<()> {
        for table in ["context", "injected", "prompt", "report"] {
            self.execute(&format!("DELETE FROM {table} WHERE session = ?"), [session])?;
        }
        Ok(())
    }

    /// Empties the write-ahead log, which still has what was deleted.
    pub fn truncate_log(&self) -> Result<()> {
        self.file.pragma_update(None, "wal_checkpoint", "TRUNCATE")
    }
}
