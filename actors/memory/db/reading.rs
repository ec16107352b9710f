//! Reading records by id, by thread and by the list.

use rusqlite::{Result, params};

use super::{Db, Entry, Origin, Place, Seq, Stored};
use crate::{
    protocol::memory::{Kind, Record, RecordId, Scope, Status, Thread, ThreadId},
    store::columns::json,
};

#[derive(Clone, Copy, Default)]
pub struct Filter {
    pub kind: Option<Kind>,
    pub scope: Option<Scope>,
    pub include_expired: bool,
}

impl Filter {
    pub fn admits(&self, entry: Entry) -> bool {
        let scope = match () {
            () if entry.is_shared() => Scope::Collab,
            () if entry.is_global() => Scope::Global,
            () => Scope::Workspace,
        };
        (self.include_expired || entry.is_live())
            && self.kind.is_none_or(|kind| entry.is(kind))
            && self.scope.is_none_or(|wanted| wanted == scope)
    }
}

/// How many records there are of one sort.
pub struct Tally {
    pub place: Place,
    pub kind: Kind,
    pub origin: Origin,
    pub status: Status,
    pub records: u32,
    /// In their bodies.
    pub terms: u32,
}

impl Db {
    pub fn get(&self, seq: Seq) -> Result<Stored> {
        let sql = format!("{} {} WHERE seq = ?", Stored::ROWS, Stored::JOIN);
        self.0.prepare_cached(&sql)?.query_one([seq], Stored::read)
    }

    pub fn has(&self, place: Place, id: &RecordId) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM record WHERE place = ? AND id = ?)", (place, id))
    }

    pub fn find(&self, place: Place, id: &RecordId) -> Result<Option<Stored>> {
        self.entry(place, id)?.map(|entry| self.get(entry.seq())).transpose()
    }

    /// In the workspace, or else among the global rules.
    pub fn find_visible(&self, place: Place, id: &RecordId) -> Result<Option<Stored>> {
        self.find(place, id)?.map_or_else(|| self.find(Place::GLOBAL, id), |found| Ok(Some(found)))
    }

    pub fn entry(&self, place: Place, id: &RecordId) -> Result<Option<Entry>> {
        let sql = "SELECT entry FROM record r CROSS JOIN standing USING (seq) WHERE r.place = ? AND id = ?";
        self.first(sql, (place, id), |row| row.get(0))
    }

    /// The state that stands for a thread.
    pub fn head(&self, place: Place, thread: &ThreadId) -> Result<Option<Stored>> {
        let clauses = "s.place = ? AND thread = ? AND step IS NOT NULL AND NOT is_ended ORDER BY step DESC, id DESC LIMIT 1";
        Ok(self.stored("by_thread", clauses, (place, thread))?.pop())
    }

    /// With the highest step that any of its states has.
    pub fn thread(&self, place: Place, id: &ThreadId) -> Result<Option<Thread>> {
        let sql = "SELECT thread_name, coalesce(step, 0) FROM standing INDEXED BY by_thread
                   WHERE place = ? AND thread = ? ORDER BY step DESC LIMIT 1";
        self.first(sql, (place, id), |row| {
            Ok(Thread { id: id.clone(), name: row.get(0)?, step: row.get(1)? })
        })
    }

    /// The one that was written to last, if others have shared one of the same name.
    pub fn thread_named(&self, place: Place, name: &str) -> Result<Option<Thread>> {
        let sql = "SELECT thread FROM standing INDEXED BY by_thread_name
                   WHERE place = ? AND thread_name = ? ORDER BY seq DESC LIMIT 1";
        let id = self.first(sql, (place, name), |row| row.get(0))?;
        Ok(id.map(|id| self.thread(place, &id)).transpose()?.flatten())
    }

    /// Its states from the last step back, then what is attached to it.
    pub fn entries_of(&self, place: Place, thread: &ThreadId) -> Result<Vec<Entry>> {
        let sql = "SELECT entry FROM standing INDEXED BY by_thread WHERE place = ? AND thread = ?
                   ORDER BY step DESC, ts DESC, seq DESC";
        self.all(sql, (place, thread), |row| row.get(0))
    }

    /// All that is visible from `place`: stronger first, then newer.
    pub fn entries(&self, place: Place) -> Result<Vec<Entry>> {
        let sql = "SELECT entry FROM standing WHERE place IN (0, ?) ORDER BY strength DESC, ts DESC, seq DESC";
        self.all(sql, [place], |row| row.get(0))
    }

    /// Of `place` and the global rules.
    pub fn tallies(&self, place: Place) -> Result<Vec<Tally>> {
        self.all("SELECT * FROM tally WHERE place IN (0, ?) AND records > 0", [place], |row| {
            let (place, kind, origin, status, records, terms) = row.try_into()?;
            Ok(Tally { place, kind, origin, status, records, terms })
        })
    }

    pub fn count_all(&self) -> Result<u32> {
        self.value("SELECT count(*) FROM record", [])
    }

    pub fn newest(&self) -> Result<Seq> {
        self.value("SELECT coalesce(max(seq), 0) FROM record", [])
    }

    /// Every record of `place`, in the order in which appending them gives the same memory.
    pub fn records(&self, place: Place) -> Result<Vec<Record>> {
        self.all("SELECT json FROM record WHERE place = ? ORDER BY seq", [place], |row| {
            json(row, 0)
        })
    }

    pub fn anchored(&self, place: Place) -> Result<Vec<Stored>> {
        self.stored("anchored", "s.place = ? AND has_file AND status = 'active'", [place])
    }

    /// The rules that are past `max`: the weakest and least recalled, and of those `new` last.
    pub fn surplus_rules(&self, place: Place, new: &RecordId, max: usize) -> Result<Vec<Stored>> {
        let clauses = "s.place = ? AND kind = 'rule' AND status = 'active' AND origin != 'outside'
                       ORDER BY strength DESC, id = ? DESC, recalled DESC, seq DESC LIMIT -1 OFFSET ?";
        self.stored("own", clauses, params![place, new, max as i64])
    }

    pub fn note_recalled(&self, seq: Seq) -> Result<()> {
        self.execute("UPDATE standing SET recalled = recalled + 1 WHERE seq = ?", [seq]).map(drop)
    }
}
