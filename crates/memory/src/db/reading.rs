//! Reads records, by id or as lists.

use rusqlite::Result;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    memory::{Kind, Record, RecordId, Scope, Status},
    time::Timestamp,
};
use waystation_sqlite::sql::Sql;

use super::{Db, Entry, Origin, Stored};
use crate::ids::{Place, Seq};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Filter {
    pub kind: Option<Kind>,
    pub scope: Option<Scope>,
    pub include_expired: bool,
}

impl Filter {
    pub fn admits(&self, entry: Entry) -> bool {
        (self.include_expired || entry.is_live())
            && self.kind.is_none_or(|kind| entry.is(kind))
            && self.admits_scope(entry.is_shared(), entry.is_global())
    }

    fn admits_tally(&self, tally: &Tally) -> bool {
        (self.include_expired || tally.status.is_live())
            && self.kind.is_none_or(|kind| tally.kind == kind)
            && self.admits_scope(tally.origin != Origin::Private, tally.place == Place::GLOBAL)
    }

    fn admits_scope(&self, is_shared: bool, is_global: bool) -> bool {
        let scope = if is_shared {
            Scope::Collab
        } else if is_global {
            Scope::Global
        } else {
            Scope::Workspace
        };
        self.scope.is_none_or(|wanted| wanted == scope)
    }
}

/// How many records there are of one sort.
pub struct Tally {
    pub place: Place,
    pub kind: Kind,
    pub origin: Origin,
    pub status: Status,
    pub records: u32,
    /// How many terms their bodies have in all.
    pub terms: u32,
}

/// What an id, or the start of one, names.
pub enum Lookup {
    Found(Box<Stored>),
    Missing,
    /// Some of the ids that start with it.
    Ambiguous(Vec<RecordId>),
}

impl Lookup {
    /// The record, or what is wrong with the id `given`.
    pub fn or_problem(self, given: &RecordId) -> std::result::Result<Stored, String> {
        match self {
            Self::Found(stored) => Ok(*stored),
            Self::Missing => Err(format!("This workspace has no record {given}.")),
            Self::Ambiguous(ids) => {
                let ids: Vec<_> = ids.iter().map(ToString::to_string).collect();
                Err(format!("{given} is the start of several ids: {}.", ids.join(", ")))
            }
        }
    }
}

impl Db {
    pub fn get(&self, seq: Seq) -> Result<Stored> {
        let sql = format!("{} {} WHERE seq = ?", Stored::ROWS, Stored::JOIN);
        self.first(&sql, [seq], Stored::read)?.ok_or(rusqlite::Error::QueryReturnedNoRows)
    }

    pub fn has(&self, place: Place, id: &RecordId) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM record WHERE place = ? AND id = ?)", (place, id))
    }

    /// Returns the record with exactly this id, even if it is erased.
    pub fn find(&self, place: Place, id: &RecordId) -> Result<Option<Stored>> {
        let sql = format!(
            "{} {} WHERE r.place = ? AND id = ?",
            Stored::ROWS,
            "JOIN record r USING (seq)"
        );
        self.first(&sql, (place, id), Stored::read)
    }

    /// The record with that id in the workspace or among the global rules, or else the only one
    /// whose id starts with it. An erased record is not found.
    pub fn look_up(&self, place: Place, id: &RecordId) -> Result<Lookup> {
        let sql = "SELECT seq, id FROM record r CROSS JOIN standing USING (seq)
                   WHERE r.place IN (0, ?1) AND id >= ?2 AND id < ?2 || '~' AND status != 'erased'
                   ORDER BY id, r.place DESC LIMIT 5";
        let found: Vec<(Seq, RecordId)> = self.all(sql, (place, id), |row| row.tuple())?;
        Ok(match &found[..] {
            [(seq, first), ..] if first == id => Lookup::Found(self.get(*seq)?.into()),
            _ if found.is_empty() || !id.can_be_prefix() => Lookup::Missing,
            [(seq, _)] => Lookup::Found(self.get(*seq)?.into()),
            _ => Lookup::Ambiguous(found.into_iter().map(|(_, id)| id).collect()),
        })
    }

    pub fn entry(&self, seq: Seq) -> Result<Entry> {
        self.value("SELECT entry FROM standing WHERE seq = ?", [seq])
    }

    /// Lists the records that are visible from `place` and that `filter` admits: stronger first, then
    /// newer. Returns the first `limit`, and how many there are in all. It reads no more of a large
    /// store than of a small one.
    pub(crate) fn list(
        &self,
        place: Place,
        filter: Filter,
        limit: usize,
    ) -> Result<(Vec<Entry>, usize)> {
        let sql = "SELECT strength, ts, entry FROM standing INDEXED BY listed
                   WHERE place = ? AND kind = ? AND origin = ? AND status = ?
                   ORDER BY strength DESC, ts DESC, seq DESC LIMIT ?";
        let most = i64::try_from(limit).unwrap_or(i64::MAX);
        let mut rows: Vec<(i64, Timestamp, Entry)> = Vec::new();
        let mut total = 0;
        for tally in self.tallies(place)? {
            if filter.admits_tally(&tally) {
                let params = (tally.place, tally.kind, tally.origin, tally.status, most);
                rows.append(&mut self.all(sql, params, |row| row.tuple())?);
                total += tally.records as usize;
            }
        }
        // Entries sort as their records' numbers do.
        rows.sort_unstable();
        Ok((rows.into_iter().rev().take(limit).map(|(.., entry)| entry).collect(), total))
    }

    /// Returns the counts of the records in `place` and of the global rules.
    pub fn tallies(&self, place: Place) -> Result<Vec<Tally>> {
        self.all("SELECT * FROM tally WHERE place IN (0, ?) AND records > 0", [place], |row| {
            let (place, kind, origin, status, records, terms) = row.tuple()?;
            Ok(Tally { place, kind, origin, status, records, terms })
        })
    }

    pub fn count_all(&self) -> Result<u32> {
        self.value("SELECT count(*) FROM record", ())
    }

    pub fn newest(&self) -> Result<Seq> {
        self.value("SELECT coalesce(max(seq), 0) FROM record", ())
    }

    /// Every record of `place` as it is stored, in the order in which appending them gives the same memory.
    pub fn records(&self, place: Place) -> Result<Vec<Record>> {
        self.all("SELECT json FROM record WHERE place = ? ORDER BY seq", [place], |row| row.json(0))
    }

    /// Up to `limit` of the active records with a file anchor that were stored after `after`, oldest first.
    pub fn anchored(&self, place: Place, after: Option<Seq>, limit: u32) -> Result<Vec<Stored>> {
        let clauses = "s.place = ? AND has_file AND status = 'active' AND s.seq > coalesce(?, 0)
                       ORDER BY s.seq LIMIT ?";
        self.stored("anchored", clauses, (place, after, limit))
    }

    /// Notes that a record has been recalled or confirmed `times` more times.
    pub(crate) fn note_used(&self, seq: Seq, times: u32) -> Result<()> {
        self.execute("UPDATE standing SET recalled = recalled + ? WHERE seq = ?", (times, seq))?;
        Ok(())
    }

    pub(crate) fn times_used(&self, seq: Seq) -> Result<u32> {
        self.value("SELECT recalled FROM standing WHERE seq = ?", [seq])
    }
}
