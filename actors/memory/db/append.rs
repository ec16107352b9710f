//! Adding a record, and all that follows for the status of others.

use rusqlite::{Result, params};

use super::{Db, Entry, Origin, Place, Seq, Stored};
use crate::{
    protocol::memory::{Anchor, Kind, Record, Status, ThreadId},
    store::columns::Json,
};

/// The record that changes another's status.
type Cause<'a> = (Seq, &'a Record);

fn status_when_standing(record: &Record) -> Status {
    if record.kind == Some(Kind::State) && record.next.is_none() {
        Status::Closed
    } else {
        Status::Active
    }
}

fn thread_of_state(record: &Record) -> Option<&ThreadId> {
    record.thread.as_ref().filter(|_| record.kind == Some(Kind::State)).map(|thread| &thread.id)
}

/// A record from outside can end only what its own station has shared.
fn may_end(record: &Record, target: &Record) -> bool {
    let station = |record: &Record| record.shared.as_ref().map(|shared| shared.author.seat.station);
    record.id != target.id && (!record.is_outside() || station(record) == station(target))
}

impl Db {
    /// Says whether `record` was new to `place`.
    pub fn append(&self, place: Place, record: &Record) -> Result<bool> {
        let sql = "INSERT OR IGNORE INTO record (place, id, json) VALUES (?, ?, ?)";
        if self.execute(sql, (place, &record.id, Json(record)))? == 0 {
            return Ok(false);
        }
        let cause = (Seq(self.0.last_insert_rowid()), record);
        if let Some(kind) = record.kind {
            self.keeping_thread(place, record, cause, || self.enter(place, kind, cause))?;
        }
        for id in record.targets() {
            let Some(target) =
                self.find(place, id)?.filter(|target| may_end(record, &target.record))
            else {
                continue;
            };
            let is_superseded = record.supersedes.as_ref() == Some(id);
            // It is replaced anyway, and must be able to stand again.
            if is_superseded
                && thread_of_state(record)
                    .is_some_and(|ours| thread_of_state(&target.record) == Some(ours))
            {
                continue;
            }
            let status = if is_superseded || record.kind.is_some() {
                Status::Superseded
            } else {
                Status::Expired
            };
            self.keeping_thread(place, &target.record, cause, || {
                let sql = "UPDATE standing SET is_ended = 1 WHERE seq = ? AND NOT is_ended";
                if self.execute(sql, [target.seq])? > 0 {
                    self.set_status(&target, status, cause)?;
                }
                // Only a retraction brings an earlier state back.
                if let Some(thread) = target.record.thread.as_ref().filter(|_| is_superseded && target.status.is_live()) {
                    let sql = "UPDATE standing INDEXED BY by_thread SET is_ended = 1 WHERE place = ? AND thread = ? AND step <= ?";
                    thread_of_state(&target.record).map(|id| self.execute(sql, (place, id, thread.step))).transpose()?;
                }
                Ok(())
            })?;
        }
        Ok(true)
    }

    fn enter(&self, place: Place, kind: Kind, (seq, record): Cause) -> Result<()> {
        let thread = record.thread.as_ref();
        let step = thread.filter(|_| kind == Kind::State).map(|thread| thread.step);
        let is_overtaken = match thread_of_state(record) {
            Some(id) => self.head(place, id)?.is_some_and(|Stored { record: head, .. }| {
                (head.thread.map(|thread| thread.step), &head.id) > (step, &record.id)
            }),
            None => false,
        };
        let status = if is_overtaken { Status::Superseded } else { status_when_standing(record) };
        let stored = Stored { seq, place, status, record: record.clone() };
        let entry = self.index(&stored)?;
        self.execute(
            "INSERT INTO standing (seq, place, kind, origin, strength, ts, session, branch, thread,
                 thread_name, step, has_file, status, changed, changed_by, entry)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?1, ?7, ?14)",
            params![
                seq,
                place,
                kind,
                Origin::of(record),
                record.strength as u8,
                record.ts,
                record.session,
                record.branch,
                thread.map(|thread| &thread.id),
                thread.map(|thread| &thread.name),
                step,
                matches!(record.anchor, Anchor::File { .. }),
                status,
                entry,
            ],
        )?;
        self.count(&stored, entry, 1)
    }

    /// Makes `change`, after which only the newest state of `record`'s thread stands.
    fn keeping_thread(
        &self,
        place: Place,
        record: &Record,
        cause: Cause,
        change: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(thread) = thread_of_state(record) else { return change() };
        let before = self.head(place, thread)?.map(|head| head.seq);
        change()?;
        let after = self.head(place, thread)?;
        let replaced =
            before.filter(|before| after.as_ref().is_none_or(|after| after.seq != *before));
        if let Some(old) =
            replaced.map(|seq| self.get(seq)).transpose()?.filter(|old| old.status.is_live())
        {
            self.set_status(&old, Status::Superseded, cause)?;
        }
        after
            .iter()
            .try_for_each(|head| self.set_status(head, status_when_standing(&head.record), cause))
    }

    fn set_status(&self, stored: &Stored, status: Status, (seq, by): Cause) -> Result<()> {
        if stored.status == status {
            return Ok(());
        }
        let mut entry = self.value("SELECT entry FROM standing WHERE seq = ?", [stored.seq])?;
        let changed = Stored { status, ..stored.clone() };
        self.count(stored, entry, -1)?;
        self.count(&changed, entry, 1)?;
        if stored.status.is_live() != status.is_live() {
            self.execute("DELETE FROM words WHERE rowid = ?", [entry])?;
            entry = self.index(&changed)?;
        }
        let sql =
            "UPDATE standing SET status = ?, entry = ?, changed = ?, changed_by = ? WHERE seq = ?";
        self.execute(sql, (status, entry, seq, &by.session, stored.seq)).map(drop)
    }

    fn count(
        &self,
        Stored { place, status, record, .. }: &Stored,
        entry: Entry,
        change: i64,
    ) -> Result<()> {
        let sql = "INSERT INTO tally VALUES (?1, ?2, ?3, ?4, ?5, ?5 * ?6)
                   ON CONFLICT DO UPDATE SET records = records + ?5, terms = terms + ?5 * ?6";
        self.execute(sql, (place, record.kind, Origin::of(record), status, change, entry.length()))
            .map(drop)
    }
}
