//! The full-text index. FTS5 keeps where each term occurs; the ranking is ours.

use std::fmt::Write;

use rusqlite::Result;
use serde::{Deserialize, Serialize};
use waystation_protocol::memory::{Anchor, Kind, Status, Strength};
use waystation_sqlite::sql::{Params, Sql};

use super::{Db, Stored};
use crate::{
    ids::{Place, Seq},
    language::terms::{Terms, is_stop_word},
};

/// A new record is compared with at most this many of the newest candidates.
const LOOKALIKES: usize = 16;
/// A candidate shares at least this many terms with the new record.
const TERMS_PER_GROUP: usize = 2;

/// A record's row in the index. The number holds all that ranking and filtering need, so that a search
/// reads only the records that it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Entry(pub i64);

impl Entry {
    // The bits, from the lowest: three flags, 2 for the strength, 3 for the kind, 9 for the length,
    // and the rest for the record's `Seq`. The numbers are stored, so this layout cannot change.
    const LIVE: i64 = 1;
    const SHARED: i64 = 2;
    const GLOBAL: i64 = 4;
    const STRENGTH_SHIFT: u32 = 3;
    const KIND_SHIFT: u32 = 5;
    const LENGTH_SHIFT: u32 = 8;
    const SEQ_SHIFT: u32 = 17;
    const MAX_LENGTH: u32 = 0x1ff;

    fn new(stored: &Stored, length: u32) -> Self {
        let Stored { seq, place, status, record } = stored;

        let kind = record.kind.map_or(0, |kind| kind as i64);
        let strength = record.strength as i64;
        let length = i64::from(length.min(Self::MAX_LENGTH));

        let mut bits = seq.0 << Self::SEQ_SHIFT
            | length << Self::LENGTH_SHIFT
            | kind << Self::KIND_SHIFT
            | strength << Self::STRENGTH_SHIFT;
        if status.is_live() {
            bits |= Self::LIVE;
        }
        if record.shared.is_some() {
            bits |= Self::SHARED;
        }
        if *place == Place::GLOBAL {
            bits |= Self::GLOBAL;
        }
        Self(bits)
    }

    pub fn seq(self) -> Seq {
        Seq(self.0 >> Self::SEQ_SHIFT)
    }

    /// The number of terms in the record's body.
    pub fn length(self) -> u32 {
        (self.0 >> Self::LENGTH_SHIFT) as u32 & Self::MAX_LENGTH
    }

    pub fn is(self, kind: Kind) -> bool {
        (self.0 >> Self::KIND_SHIFT) & 0b111 == kind as i64
    }

    pub fn strength(self) -> Strength {
        match (self.0 >> Self::STRENGTH_SHIFT) & 0b11 {
            0 => Strength::Inferred,
            1 => Strength::Measured,
            _ => Strength::UserSaid,
        }
    }

    pub(crate) fn is_global(self) -> bool {
        self.0 & Self::GLOBAL != 0
    }

    pub(crate) fn is_shared(self) -> bool {
        self.0 & Self::SHARED != 0
    }

    pub fn is_live(self) -> bool {
        self.0 & Self::LIVE != 0
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Body,
    /// The thread's name and the next step.
    Title,
    Rest,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occurrence {
    pub entry: Entry,
    pub field: Field,
    pub offset: u32,
}

/// Returns a term as it is indexed. The place comes first, so that a search reads nothing of other
/// workspaces.
fn token(Place(place): Place, term: &str) -> String {
    format!("{place}x{term}")
}

impl Db {
    pub(super) fn index(&self, stored: &Stored) -> Result<Entry> {
        if stored.status == Status::Erased {
            return Ok(Entry::new(stored, 0));
        }
        let record = &stored.record;
        let target = match &record.anchor {
            Anchor::Turn => None,
            Anchor::File { path: target, .. } | Anchor::Url { url: target } => {
                Some(target.as_str())
            }
        };
        let thread_name = record.thread.as_ref().map(|thread| thread.name.as_str());
        let terms_of = |texts: &[Option<&str>]| {
            let present: Vec<_> = texts.iter().flatten().copied().collect();
            Terms::of(&present.join(" "))
        };
        let body = Terms::of(&record.body);
        let title = terms_of(&[thread_name, record.next.as_deref()]);
        let rest = terms_of(&[
            record.criteria.as_deref(),
            record.quote(),
            record.reason.as_deref(),
            target,
        ]);

        let entry = Entry::new(stored, body.length);
        let tokens = |terms: Terms| -> String {
            terms.all.iter().map(|term| token(stored.place, term) + " ").collect()
        };
        self.execute(
            "INSERT INTO words (rowid, body, title, rest) VALUES (?, ?, ?, ?)",
            (entry, tokens(body), tokens(title), tokens(rest)),
        )?;
        Ok(entry)
    }

    /// Returns where `term` occurs, or nothing at all if it occurs more than `most` times.
    pub(crate) fn occurrences(
        &self,
        place: Place,
        term: &str,
        most: Option<usize>,
    ) -> Result<Vec<Occurrence>> {
        let limit = most.map_or(-1, |most| most as i64 + 1);
        let found = self.occurrences_where("term = ? LIMIT ?", (token(place, term), limit))?;
        Ok(if most.is_some_and(|most| found.len() > most) { Vec::new() } else { found })
    }

    /// Returns the occurrences of the longer terms that start with `term`.
    pub(crate) fn continuations(&self, place: Place, term: &str) -> Result<Vec<Occurrence>> {
        let token = token(place, term);
        self.occurrences_where(
            "term >= ? AND term <= ?",
            [format!("{token}0"), format!("{token}~")],
        )
    }

    fn occurrences_where(&self, condition: &str, params: impl Params) -> Result<Vec<Occurrence>> {
        self.all(
            &format!("SELECT doc, col, offset FROM occurrence WHERE {condition}"),
            params,
            |row| {
                let field = match row.text(1)?.as_bytes() {
                    b"body" => Field::Body,
                    b"title" => Field::Title,
                    _ => Field::Rest,
                };
                Ok(Occurrence { entry: row.get(0)?, field, offset: row.get(2)? })
            },
        )
    }

    /// The newest live records of `kind` whose bodies have all of `all`, and one of `any` unless that is empty.
    pub(crate) fn having(
        &self,
        place: Place,
        kind: Kind,
        all: &[String],
        any: &[String],
    ) -> Result<Vec<Entry>> {
        const MAX_FOUND: usize = 64;
        const MAX_TERMS: usize = 32;

        let joined = |terms: &[String], operator| {
            let quoted =
                terms.iter().take(MAX_TERMS).map(|term| format!("\"{}\"", token(place, term)));
            quoted.collect::<Vec<_>>().join(operator)
        };
        let condition = match (all, any) {
            ([], _) => return Ok(Vec::new()),
            _ if place == Place::NOWHERE => return Ok(Vec::new()),
            (_, []) => joined(all, " AND "),
            _ => format!("{} AND ({})", joined(all, " AND "), joined(any, " OR ")),
        };
        let is_wanted = |entry: &Entry| entry.is_live() && entry.is(kind);
        self.newest_matches(&format!("body: ({condition})"), is_wanted, MAX_FOUND)
    }

    /// The newest `most` of the wanted entries that an FTS5 query matches.
    fn newest_matches(
        &self,
        query: &str,
        is_wanted: impl Fn(&Entry) -> bool,
        most: usize,
    ) -> Result<Vec<Entry>> {
        let mut found = Vec::new();
        let sql = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid DESC";
        self.scan(sql, [query], |row| {
            found.extend(Some(row.get(0)?).filter(&is_wanted));
            Ok(found.len() < most)
        })?;
        Ok(found)
    }

    /// Live records of `kind` whose bodies say nearly the same as `body`, newest first.
    pub(crate) fn lookalikes(&self, place: Place, kind: Kind, body: &str) -> Result<Vec<Stored>> {
        let terms = Terms::of(body);
        let mut distinct: Vec<_> = terms.distinct().into_iter().collect();
        if distinct.is_empty() {
            return Ok(Vec::new());
        }

        // A lookalike lacks a quarter of the terms at most, so it has all of one of these groups.
        // That holds whichever terms they have. Those that most records have cost most to look up.
        let mut groups = vec![String::new(); distinct.len() / 4 + 1];
        let is_common = |term: &&str| is_stop_word(term) || term.chars().count() == 1;
        distinct.sort_by_key(is_common);
        let telling = distinct.partition_point(|term| !is_common(term));
        distinct.truncate(telling.max(groups.len() * TERMS_PER_GROUP));
        for (at, term) in distinct.iter().enumerate() {
            let group = at % groups.len();
            let _ = write!(groups[group], " \"{}\"", token(place, term));
        }

        let is_as_long = |entry: &Entry| {
            entry.length().abs_diff(terms.length.min(Entry::MAX_LENGTH)) <= terms.length / 3 + 1
        };
        let is_candidate = |entry: &Entry| entry.is_live() && entry.is(kind) && is_as_long(entry);
        let candidates = self.newest_matches(&groups.join(" OR "), is_candidate, LOOKALIKES)?;
        let mut found =
            candidates.iter().map(|entry| self.get(entry.seq())).collect::<Result<Vec<_>>>()?;
        found.retain(|stored| terms.resemble(&Terms::of(&stored.record.body)));
        Ok(found)
    }
}
