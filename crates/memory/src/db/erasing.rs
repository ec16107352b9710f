//! Erasing records, so that no byte of their text stays in the store's files.

use rusqlite::Result;
use waystation_protocol::{
    ids::SessionId,
    memory::{Record, RecordId, Status},
};
use waystation_sqlite::{
    Durability,
    columns::Json,
    sql::{Row, Sql},
};

use super::{Db, News};
use crate::ids::{Place, Seq};

impl Db {
    /// Visits every record that is not erased, as it is stored: with any secret that it has.
    pub(crate) fn each_record(&self, mut visit: impl FnMut(Seq, Place, Record)) -> Result<()> {
        self.scan("SELECT seq, place, json FROM record ORDER BY seq", (), |row| {
            let record: Record = row.json(2)?;
            if !record.is_erased {
                visit(row.get(0)?, row.get(1)?, record);
            }
            Ok(true)
        })
    }

    /// The records that have this id in any workspace, as they are stored.
    pub fn copies(&self, id: &RecordId) -> Result<Vec<(Seq, Place, Record)>> {
        let sql = "SELECT seq, place, json FROM record WHERE place IN (SELECT place FROM workspace) AND id = ?";
        self.all(sql, [id], |row| Ok((row.get(0)?, row.get(1)?, row.json(2)?)))
    }

    /// The record that has this id in `place`, as it is stored.
    pub(crate) fn copy_in(&self, place: Place, id: &RecordId) -> Result<Option<(Seq, Record)>> {
        let sql = "SELECT seq, json FROM record WHERE place = ? AND id = ?";
        self.first(sql, (place, id), |row| Ok((row.get(0)?, row.json(1)?)))
    }

    /// Leaves only the outline of `record`. Until `scrub`, the files still have its text.
    pub fn erase(&self, seq: Seq, record: &Record) -> Result<()> {
        let outline = record.outline();
        if record.kind.is_some() {
            self.set_status(&self.get(seq)?, Status::Erased, (seq, &outline))?;
            let sql =
                "UPDATE standing SET thread_name = NULL, branch = NULL, has_file = 0 WHERE seq = ?";
            self.execute(sql, [seq])?;
        }
        self.execute("UPDATE record SET json = ? WHERE seq = ?", (Json(&outline), seq))?;
        self.execute(
            "INSERT INTO erasure (place, id) SELECT place, id FROM record WHERE seq = ?",
            [seq],
        )?;
        self.note_news(News::Records);
        self.demand_scrub()
    }

    /// Deletes every stored block, and the stored prompts that may have an erased text.
    /// `may_have_it` judges a prompt by its session and its text.
    pub(crate) fn erase_copies(
        &self,
        may_have_it: impl Fn(&SessionId, &str) -> bool,
    ) -> Result<()> {
        let read = |row: &Row| Ok((row.get(0)?, may_have_it(&row.get(1)?, row.text(2)?)));
        let prompts: Vec<(i64, bool)> =
            self.all("SELECT number, session, text FROM prompt", (), read)?;
        for (number, has_it) in prompts {
            if has_it {
                self.execute("DELETE FROM prompt WHERE number = ?", [number])?;
            }
        }
        self.execute("DELETE FROM injected", ())?;
        self.demand_scrub()
    }

    /// Notes that a scrub is due. The note commits together with the erasing, so a crash before the
    /// scrub cannot leave the text in the files for good.
    fn demand_scrub(&self) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO scrub_due VALUES (1)", ())?;
        Ok(())
    }

    pub fn is_scrub_due(&self) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM scrub_due)", ())
    }

    /// Clears the files of whatever has been erased. It runs outside any transaction.
    pub fn scrub(&self) -> Result<()> {
        if !self.is_scrub_due()? {
            return Ok(());
        }

        // The index keeps a deleted row's terms until its segments are merged.
        let merge = "INSERT INTO words (words) VALUES ('optimize')";
        self.transact(Durability::Synced, || self.execute(merge, ()))?;
        waystation_sqlite::scrub(&self.file)?;

        // The note goes last, so that a scrub which was interrupted is done again.
        self.transact(Durability::Lazy, || self.execute("DELETE FROM scrub_due", ()))?;
        Ok(())
    }
}
