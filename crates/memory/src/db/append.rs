//! Adds a record, and updates the statuses of the records that it replaces or ends.

use rusqlite::Result;
use waystation_protocol::memory::{Anchor, Kind, Record, Status};
use waystation_sqlite::{columns::Json, sql::Sql};

use super::{Db, Entry, News, Origin, Stored};
use crate::ids::{Place, Seq};

/// The record that changes another's status.
pub(super) type Cause<'a> = (Seq, &'a Record);

/// How another record has named one. The numbers are stored in `is_ended`, where 0 is neither.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    Retracted = 1,
    Superseded = 2,
}

/// The status of `record` while no other has replaced or ended it.
pub(super) fn own_status(record: &Record) -> Status {
    if record.is_erased {
        Status::Erased
    } else if record.doubt.is_some() {
        Status::Pending
    } else if record.kind == Some(Kind::State) && record.next.is_none() {
        Status::Closed
    } else {
        Status::Active
    }
}

/// A record from outside can end only what its own station has shared.
fn may_end(record: &Record, target: &Record) -> bool {
    if record.id == target.id {
        return false;
    }
    let station = |record: &Record| record.shared.as_ref().map(|shared| shared.author.seat.station);
    !record.is_outside() || station(record) == station(target)
}

impl Db {
    /// Adds `record` to `place`. Returns false, and changes nothing, if `place` has it already.
    pub fn append(&self, place: Place, record: &Record) -> Result<bool> {
        let sql = "INSERT OR IGNORE INTO record (place, id, json) VALUES (?, ?, ?)";
        if self.execute(sql, (place, &record.id, Json(record)))? == 0 {
            return Ok(false);
        }

        self.note_news(News::Records);
        let cause = (Seq(self.file.last_insert_rowid()), record);
        if let Some(kind) = record.kind {
            self.insert_standing(place, kind, cause)?;
            self.advance_thread(place, cause)?;
        }

        self.end_targets(place, cause)?;
        Ok(true)
    }

    fn end_targets(&self, place: Place, cause: Cause) -> Result<()> {
        let (_, record) = cause;
        // A rule that waits for confirmation ends nothing yet.
        if record.doubt.is_some() {
            return Ok(());
        }
        for id in record.targets() {
            if let Some(target) = self.find(place, id)?
                && may_end(record, &target.record)
            {
                self.end(&target, cause)?;
            }
        }
        Ok(())
    }

    /// Puts the person's `own` record in the place of the copy `seq`, which a collab has brought first.
    pub(crate) fn replace_outside_copy(&self, place: Place, seq: Seq, own: &Record) -> Result<()> {
        if own.kind.is_some() {
            let old = self.get(seq)?;
            let entry = self.entry(seq)?;
            self.count(&old, entry, -1)?;
            self.execute("DELETE FROM words WHERE rowid = ?", [entry])?;

            let new = Stored { record: own.clone(), ..old };
            let entry = self.index(&new)?;
            self.count(&new, entry, 1)?;
            let sql = "UPDATE standing SET origin = ?, strength = ?, entry = ? WHERE seq = ?";
            self.execute(sql, (Origin::of(own), own.strength as u8, entry, seq))?;
        }
        self.execute("UPDATE record SET json = ? WHERE seq = ?", (Json(own), seq))?;
        self.end_targets(place, (seq, own))
    }

    /// Ends `target`, which the record in `cause` supersedes or retracts.
    ///
    /// Stations get the records that end one in any order, and must reach the same statuses. So a
    /// successor always outranks a retraction.
    fn end(&self, target: &Stored, cause: Cause) -> Result<()> {
        let (_, record) = cause;
        let is_superseded = record.supersedes.as_ref() == Some(&target.record.id);
        let thread = target.record.thread_of_state();
        let is_later_state = thread
            .zip(record.thread_of_state())
            .is_some_and(|(a, b)| a.id == b.id && a.step < b.step);

        // A later state of the thread only follows it, so that it is live again if that one is retracted.
        if !(is_superseded && is_later_state) {
            let status = match target.status {
                Status::Erased => Status::Erased,
                _ if is_superseded || record.kind.is_some() => Status::Superseded,
                _ => Status::Expired,
            };
            let ending = if is_superseded { Ending::Superseded } else { Ending::Retracted };
            let sql = "UPDATE standing SET is_ended = ?1 WHERE seq = ?2 AND is_ended < ?1";
            let is_news = self.execute(sql, (ending as u8, target.seq))? > 0;
            if is_news || (target.status, status) == (Status::Expired, Status::Superseded) {
                self.set_status(target, status, cause)?;
            }
        } else if !target.status.is_live() {
            return Ok(());
        }
        thread.map_or(Ok(()), |thread| self.settle_thread(target.place, &thread.id, cause))
    }

    /// Adds the new record's row in `standing`, and enters it in the index and the counts.
    fn insert_standing(&self, place: Place, kind: Kind, (seq, record): Cause) -> Result<()> {
        let thread = record.thread.as_ref();
        let step = record.thread_of_state().map(|thread| thread.step);
        let thread_name = if record.is_erased { None } else { thread.map(|thread| &thread.name) };
        let status = own_status(record);
        let stored = Stored { seq, place, status, record: record.clone() };
        let entry = self.index(&stored)?;
        self.execute(
            "INSERT INTO standing (seq, place, kind, origin, strength, ts, session, branch, thread,
                 thread_name, step, has_file, status, changed, changed_by, entry)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?1, ?7, ?14)",
            (
                seq,
                place,
                kind,
                Origin::of(record),
                record.strength as u8,
                record.ts,
                &record.session,
                &record.branch,
                thread.map(|thread| &thread.id),
                thread_name,
                step,
                matches!(record.anchor, Anchor::File { .. }),
                status,
                entry,
            ),
        )?;
        self.count(&stored, entry, 1)
    }

    pub(super) fn set_status(
        &self,
        stored: &Stored,
        status: Status,
        (seq, by): Cause,
    ) -> Result<()> {
        if stored.status == status {
            return Ok(());
        }

        let mut entry = self.entry(stored.seq)?;
        let changed = Stored { status, ..stored.clone() };
        self.count(stored, entry, -1)?;
        self.count(&changed, entry, 1)?;

        // An entry's number says whether its record is live, so such a change needs a new entry.
        if stored.status.is_live() != status.is_live() || status == Status::Erased {
            self.execute("DELETE FROM words WHERE rowid = ?", [entry])?;
            entry = self.index(&changed)?;
            self.drop_vector(stored.seq)?;
        }
        let sql =
            "UPDATE standing SET status = ?, entry = ?, changed = ?, changed_by = ? WHERE seq = ?";
        self.execute(sql, (status, entry, seq, &by.session, stored.seq))?;
        Ok(())
    }

    /// Adds `change` to the count of records like this one.
    fn count(
        &self,
        Stored { place, status, record, .. }: &Stored,
        entry: Entry,
        change: i64,
    ) -> Result<()> {
        if *status == Status::Erased {
            return Ok(());
        }
        let sql = "INSERT INTO tally VALUES (?1, ?2, ?3, ?4, ?5, ?5 * ?6)
                   ON CONFLICT DO UPDATE SET records = records + ?5, terms = terms + ?5 * ?6";
        self.execute(
            sql,
            (place, record.kind, Origin::of(record), status, change, entry.length()),
        )?;
        Ok(())
    }
}
