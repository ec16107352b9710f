//! The full-text index. FTS5 keeps where each term occurs; the ranking is ours.

use std::fmt::Write;

use rusqlite::Result;
use waystation_protocol::memory::{Anchor, Kind, Status, Strength};
use waystation_sqlite::sql::{Params, Sql};

use super::{Db, Stored};
use crate::{
    ids::{Place, Seq},
    language::terms::Terms,
};

/// The newest records that are compared with a new one.
const LOOKALIKES: usize = 16;

/// A record's row in the index. The number holds all that ranking and filtering need, so that a search
/// reads only the records that it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Entry(pub i64);

impl Entry {
    const MAX_LENGTH: u32 = 0x1ff;

    fn new(stored: &Stored, length: u32) -> Self {
        let Stored { seq, place, status, record } = stored;
        let flags =
            [status.is_live(), record.shared.is_some(), *place == Place::GLOBAL].map(i64::from);
        let kind = record.kind.map_or(0, |kind| kind as i64);
        let strength = record.strength as i64;
        let length = i64::from(length.min(Self::MAX_LENGTH));
        Self(
            seq.0 << 17
                | length << 8
                | kind << 5
                | strength << 3
                | flags[2] << 2
                | flags[1] << 1
                | flags[0],
        )
    }

    pub fn seq(self) -> Seq {
        Seq(self.0 >> 17)
    }

    /// Of its body, in terms.
    pub fn length(self) -> u32 {
        (self.0 >> 8) as u32 & Self::MAX_LENGTH
    }

    pub fn is(self, kind: Kind) -> bool {
        self.0 >> 5 & 7 == kind as i64
    }

    pub fn strength(self) -> Strength {
        match self.0 >> 3 & 3 {
            0 => Strength::Inferred,
            1 => Strength::Measured,
            _ => Strength::UserSaid,
        }
    }

    pub fn is_global(self) -> bool {
        self.0 & 4 != 0
    }

    pub fn is_shared(self) -> bool {
        self.0 & 2 != 0
    }

    pub fn is_live(self) -> bool {
        self.0 & 1 != 0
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

/// Behind its place, so that a search reads nothing of other workspaces.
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
        let title =
            [record.thread.as_ref().map(|thread| thread.name.as_str()), record.next.as_deref()];
        let rest = [record.criteria.as_deref(), record.quote(), record.reason.as_deref(), target];
        let fields = [&[Some(record.body.as_str())][..], &title, &rest]
            .map(|texts| Terms::of(&texts.iter().flatten().copied().collect::<Vec<_>>().join(" ")));
        let entry = Entry::new(stored, fields[0].length);
        let [body, title, rest] = fields.map(|terms| {
            terms
                .all
                .iter()
                .fold(String::new(), |text, term| text + &token(stored.place, term) + " ")
        });
        self.execute(
            "INSERT INTO words (rowid, body, title, rest) VALUES (?, ?, ?, ?)",
            (entry, body, title, rest),
        )?;
        Ok(entry)
    }

    /// None at all, if there are more than `most`.
    pub fn occurrences(
        &self,
        place: Place,
        term: &str,
        most: Option<usize>,
    ) -> Result<Vec<Occurrence>> {
        let limit = most.map_or(-1, |most| most as i64 + 1);
        let found = self.occurrences_where("term = ? LIMIT ?", (token(place, term), limit))?;
        Ok(if most.is_some_and(|most| found.len() > most) { Vec::new() } else { found })
    }

    /// Of the longer terms that start with `term`.
    pub fn continuations(&self, place: Place, term: &str) -> Result<Vec<Occurrence>> {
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

    /// Live records of `kind` whose bodies say nearly the same as `body`, newest first.
    pub fn lookalikes(&self, place: Place, kind: Kind, body: &str) -> Result<Vec<Stored>> {
        let terms = Terms::of(body);
        let distinct: Vec<_> = terms.distinct().into_iter().collect();
        if distinct.is_empty() {
            return Ok(Vec::new());
        }
        // A lookalike lacks a quarter of the terms at most, so it has all of one of these groups.
        let mut groups = vec![String::new(); distinct.len() / 4 + 1];
        for (term, group) in distinct.iter().zip((0..groups.len()).cycle()) {
            let _ = write!(groups[group], " \"{}\"", token(place, term));
        }
        let sql = format!(
            "SELECT rowid FROM words WHERE words MATCH ? AND rowid & 1 ORDER BY rowid DESC LIMIT {LOOKALIKES}"
        );
        let entries: Vec<Entry> = self.all(&sql, [groups.join(" OR ")], |row| row.get(0))?;
        let is_as_long = |entry: &Entry| {
            entry.length().abs_diff(terms.length.min(Entry::MAX_LENGTH)) <= terms.length / 3 + 1
        };
        let candidates = entries.into_iter().filter(|entry| entry.is(kind) && is_as_long(entry));
        let mut found =
            candidates.map(|entry| self.get(entry.seq())).collect::<Result<Vec<_>>>()?;
        found.retain(|stored| terms.resemble(&Terms::of(&stored.record.body)));
        Ok(found)
    }
}
