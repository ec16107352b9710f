//! Joining two workspaces, splitting one, and dropping those that are of no more use.

use std::collections::BTreeSet;

use rusqlite::Result;
use waystation_protocol::{
    memory::{Record, RecordId},
    workspace::Workspace,
};
use waystation_sqlite::sql::Sql;

use super::{Db, News};
use crate::{
    ids::{Place, Seq},
    project::{evidence::Checkout, workspace_key},
};

impl Db {
    /// Notes that the records of `place` since `after` were written in the folder of `workspace`.
    pub fn note_written_in(&self, workspace: &Workspace, place: Place, after: Seq) -> Result<()> {
        let Some(stamp) = workspace.site.as_ref().and_then(|site| site.git) else { return Ok(()) };
        let sql = "INSERT OR IGNORE INTO written_in
                   SELECT ?, id FROM record NOT INDEXED WHERE seq > ? AND place = ?";
        self.execute(sql, (stamp, after, place))?;
        Ok(())
    }

    /// Moves the records, folders and seats of `from` to `to`, and deletes `from`. A record whose
    /// id `to` has already is dropped, so the caller must have compared such records.
    pub fn merge(&self, from: Place, to: Place) -> Result<()> {
        self.copy_records(from, |_| to)?;
        self.hand_over(from, to)?;
        for (place, checkout) in self.checkouts()? {
            if place == to {
                self.update_root(to, &checkout)?;
            }
        }
        Ok(())
    }

    pub(super) fn have_a_record_in_common(&self, one: Place, other: Place) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM record AS one JOIN record AS other USING (id)
                                  WHERE one.place = ? AND other.place = ?)";
        self.value(sql, (one, other))
    }

    /// Gives `leavers` a workspace of their own, with the records that were written in them.
    pub(super) fn split(&self, place: Place, leavers: &[Checkout]) -> Result<()> {
        let Some(first) = leavers.first() else { return Ok(()) };
        let root = first.root.display().to_string();
        let new = self.create(&workspace_key(&root, &root), &root)?;
        self.pass_on_mark(place, new)?;

        let mut theirs = BTreeSet::<RecordId>::new();
        for leaver in leavers {
            let stamp = leaver.site.stamp();
            self.execute("UPDATE checkout SET place = ? WHERE stamp = ?", (new, stamp))?;
            let sql =
                "SELECT id FROM written_in JOIN record USING (id) WHERE stamp = ? AND place = ?";
            theirs.extend(self.all::<RecordId>(sql, (stamp, place), |row| row.get(0))?);
        }

        let Some((key, root)) = self.name_of(place)? else { return Ok(()) };
        if theirs.is_empty() {
            return Ok(());
        }

        // The others' records are copied too, because their statuses may follow from those that leave.
        let rest = self.create(&key, &root)?;
        self.copy_records(place, |record| if theirs.contains(&record.id) { new } else { rest })?;
        // Otherwise the records that leave would be fetched again from paired stations.
        self.execute("UPDATE fetched SET place = ? WHERE place = ?", (rest, place))?;
        self.hand_over(place, rest)?;
        self.execute("UPDATE workspace SET key = ? WHERE place = ?", (key, rest))?;
        Ok(())
    }

    /// Appends each record of `from` to its `destination`.
    ///
    /// This must come before `hand_over` deletes the originals. Otherwise a later record could get
    /// the number of a deleted one.
    fn copy_records(&self, from: Place, destination: impl Fn(&Record) -> Place) -> Result<()> {
        let sql = "SELECT seq, json FROM record WHERE place = ? ORDER BY seq";
        let records: Vec<(Seq, Record)> =
            self.all(sql, [from], |row| Ok((row.get(0)?, row.json(1)?)))?;
        for (seq, record) in &records {
            let to = destination(record);
            if self.append(to, record)? {
                let sql =
                    "UPDATE standing SET recalled = (SELECT recalled FROM standing WHERE seq = ?)
                           WHERE seq = (SELECT seq FROM record WHERE place = ? AND id = ?)";
                self.execute(sql, (seq, to, &record.id))?;
            }
        }
        Ok(())
    }

    /// Moves the folders and seats of `from` to `to`, and deletes `from` with its records.
    fn hand_over(&self, from: Place, to: Place) -> Result<()> {
        for table in ["checkout", "binding"] {
            self.execute(
                &format!("UPDATE OR REPLACE {table} SET place = ? WHERE place = ?"),
                (to, from),
            )?;
        }
        let sql = "DELETE FROM words WHERE rowid IN (SELECT entry FROM standing WHERE place = ?)";
        self.execute(sql, [from])?;
        let sql = "DELETE FROM vector WHERE seq IN (SELECT seq FROM standing WHERE place = ?)";
        self.execute(sql, [from])?;
        self.pass_on_mark(from, to)?;
        self.delete(from)
    }

    /// Records that were kept at home stay there, whichever workspace they move to.
    fn pass_on_mark(&self, from: Place, to: Place) -> Result<()> {
        if self.stays_home(from)? { self.keep_home(to, true) } else { Ok(()) }
    }

    /// A later workspace may get the number of `place`, so nothing may stay under it.
    fn delete(&self, place: Place) -> Result<()> {
        let tables =
            ["checkout", "standing", "tally", "record", "erasure", "fetched", "taken", "workspace"];
        for table in tables {
            self.execute(&format!("DELETE FROM {table} WHERE place = ?"), [place])?;
        }
        self.note_news(News::Workspaces);
        Ok(())
    }

    /// Drops each workspace but `kept` that has no record, no seat and no folder that still exists.
    /// They would pile up, because every folder that a session starts in gets one.
    pub(super) fn prune(&self, kept: Place) -> Result<()> {
        let sql = "SELECT DISTINCT place FROM checkout
                   WHERE place != ? AND place NOT IN (SELECT place FROM binding)
                     AND NOT EXISTS (SELECT 1 FROM record WHERE record.place = checkout.place)";
        let known = self.checkouts()?;
        for place in self.all::<Place>(sql, [kept], |row| row.get(0))? {
            if !known.iter().any(|(of, checkout)| *of == place && checkout.is_there()) {
                self.delete(place)?;
            }
        }
        Ok(())
    }
}
