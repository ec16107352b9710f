//! Finding records by id, thread, words or meaning.

use std::collections::HashSet;

use rusqlite::{OptionalExtension, Result};
use serde::Serialize;
use waystation_protocol::{
    ids::{CollabId, SessionId},
    is_false,
    mail::Author,
    memory::{Anchor, Kind, RecordId, Scope, Status, Strength, Suspect, ThreadId},
    text::clip,
    time::Timestamp,
    workspace::Project,
};
use waystation_sqlite::Durability;

use crate::{
    context::Context,
    db::{Db, Entry, Filter, Lookup, Stored},
    ids::{Place, Seq},
    language::query::Query,
    meaning::{CANDIDATES, Nearest},
    project::follow_anchor,
    ranking::{self, Ranked},
};

#[derive(Clone, Default)]
pub struct Recall {
    /// Words and ids. With neither, every record is found.
    pub query: String,
    pub filter: Filter,
    /// A thread's id or name.
    pub topic: Option<String>,
    pub limit: usize,
    /// For a person: a list starts with the rules that wait for their confirmation.
    pub with_pending: bool,
}

/// What a query finds by ids and words.
#[derive(Clone)]
pub struct Shortlist {
    named: Vec<Entry>,
    /// The best of `with_words`, in order.
    ranked: Vec<Ranked>,
    with_words: Vec<Entry>,
    /// The records of the thread that was asked for.
    within: Option<HashSet<Entry>>,
    total: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hit {
    pub id: RecordId,
    pub kind: Option<Kind>,
    pub scope: Scope,
    pub body: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub criteria: Option<String>,
    /// Empty in a state that closes its thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    pub status: Status,
    pub strength: Strength,
    pub anchor: Anchor,
    #[serde(skip_serializing_if = "is_false")]
    pub stale: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suspect: Vec<Suspect>,
    pub updated_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic_id: Option<ThreadId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collab_id: Option<CollabId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
    #[serde(skip_serializing_if = "is_false")]
    pub outside: bool,
}

impl Hit {
    /// A rule that the user is not known to have said.
    pub fn is_unverified(&self) -> bool {
        self.kind == Some(Kind::Rule) && self.strength != Strength::UserSaid && !self.outside
    }

    pub fn new(stored: Stored, project: &Project) -> Self {
        let scope = stored.scope();
        let Stored { status, record, .. } = stored;
        let outside = record.is_outside();
        let quote = record.clause().map(Into::into);
        let anchor = follow_anchor(project, &record.anchor);
        let (topic_id, topic_name) = record.thread.map(|thread| (thread.id, thread.name)).unzip();
        let (collab_id, author) =
            record.shared.map(|shared| (shared.collab_id, shared.author)).unzip();
        let next = match record.next {
            None if record.kind == Some(Kind::State) => Some(String::new()),
            next => next,
        };
        Self {
            id: record.id,
            kind: record.kind,
            scope,
            body: record.body,
            criteria: record.criteria,
            next,
            status,
            strength: record.strength,
            stale: anchor.is_none(),
            anchor: anchor.unwrap_or(record.anchor),
            quote,
            suspect: record.suspect,
            updated_at: record.ts,
            topic_id,
            topic_name,
            collab_id,
            author,
            outside,
        }
    }

    /// Cuts its texts, because an imported record may be longer than a whole result.
    pub fn shortened(mut self) -> Self {
        const MAX_CHARS: usize = 4_000;

        self.body = clip(&self.body, MAX_CHARS);
        let optional = [&mut self.criteria, &mut self.next, &mut self.quote, &mut self.topic_name];
        for text in optional.into_iter().flatten() {
            *text = clip(text, MAX_CHARS);
        }
        self
    }
}

impl Recall {
    /// The best records by their words, and how many were found in all.
    pub fn run(&self, db: &Db, place: Place) -> Result<(Vec<Stored>, usize)> {
        self.finish(db, self.by_words(db, place)?, None)
    }

    /// Whether the query says anything beside ids.
    pub fn has_meaning(&self) -> bool {
        let is_id =
            |word: &str| word.parse::<RecordId>().is_ok() || word.parse::<ThreadId>().is_ok();
        let mut words = self.query.split(|c: char| !c.is_alphanumeric() && c != '_');
        words.any(|word| !word.is_empty() && !is_id(word))
    }

    /// The first step of a recall, which can run while a model finds the nearest records.
    pub fn by_words(&self, db: &Db, place: Place) -> Result<Shortlist> {
        let in_thread = self.topic.as_deref().map(|topic| members(db, place, topic)).transpose()?;
        if self.query.trim().is_empty() {
            let (named, total) = self.list(db, place, in_thread)?;
            let ranked = Vec::new();
            return Ok(Shortlist { named, ranked, with_words: Vec::new(), within: None, total });
        }

        let within: Option<HashSet<Entry>> = in_thread.map(HashSet::from_iter);
        let admits = |entry: &Entry| {
            self.filter.admits(*entry)
                && within.as_ref().is_none_or(|within| within.contains(entry))
        };

        let (mut named, words) = self.named(db, place)?;
        let mut taken = HashSet::new();
        named.retain(|entry| admits(entry) && taken.insert(*entry));

        let mut ranked =
            ranking::search(db, place, &Query::of_search(&words), self.filter.include_expired)?;
        ranked.retain(|ranked| admits(&ranked.entry) && !taken.contains(&ranked.entry));
        let total = named.len() + ranked.len();
        let with_words = ranked.iter().map(|ranked| ranked.entry).collect();
        ranking::keep_best(&mut ranked, self.limit.max(CANDIDATES));
        Ok(Shortlist { named, ranked, with_words, within, total })
    }

    /// What is found with no query: at least the first `limit` records, and how many there are in all.
    fn list(
        &self,
        db: &Db,
        place: Place,
        in_thread: Option<Vec<Entry>>,
    ) -> Result<(Vec<Entry>, usize)> {
        if let Some(mut entries) = in_thread {
            entries.retain(|entry| self.filter.admits(*entry));
            let total = entries.len();
            return Ok((entries, total));
        }

        let (mut entries, mut total) = db.list(place, self.filter, self.limit)?;
        // A list that includes the ended records has the pending rules already.
        if self.with_pending && !self.filter.include_expired {
            let even_ended = Filter { include_expired: true, ..self.filter };
            for rule in db.pending_rules(place)? {
                let entry = db.entry(rule.seq)?;
                if even_ended.admits(entry) {
                    entries.insert(0, entry);
                    total += 1;
                }
            }
        }
        Ok((entries, total))
    }

    /// The best records, and how many were found in all.
    pub fn finish(
        &self,
        db: &Db,
        list: Shortlist,
        nearest: Option<Nearest>,
    ) -> Result<(Vec<Stored>, usize)> {
        let Shortlist { named, ranked, with_words, within, mut total } = list;
        let mut best: Vec<_> = ranked.iter().map(|ranked| ranked.entry).collect();
        if let Some(mut nearest) = nearest {
            nearest.found.retain(|(entry, _)| {
                self.filter.admits(*entry)
                    && within.as_ref().is_none_or(|within| within.contains(entry))
                    && !named.contains(entry)
            });
            best = nearest.fuse(&ranked).into_iter().map(|(entry, _)| entry).collect();
            let added = best.iter().filter(|entry| ranked.iter().all(|it| it.entry != **entry));
            total += added.filter(|entry| !with_words.contains(entry)).count();
        }

        let mut found = Vec::new();
        for entry in named.into_iter().chain(best).take(self.limit) {
            // It may have been erased or moved since the first step.
            found.extend(db.get(entry.seq()).optional()?.filter(|it| it.status != Status::Erased));
        }
        Ok((found, total))
    }

    /// What else to try when this has found nothing. `by_meaning` says that a model has taken part.
    pub fn advice(&self, db: &Db, place: Place, by_meaning: bool) -> Result<String> {
        if db.tallies(place)?.is_empty() {
            return Ok("This project has no records yet.".into());
        }
        let count = |recall: Self| recall.by_words(db, place).map(|found| found.total);
        let include_expired = self.filter.include_expired;
        let unfiltered = Filter { include_expired, ..Filter::default() };
        let even_ended = Filter { include_expired: true, ..self.filter };

        let mut advice = Vec::new();
        if let found @ 1.. = count(Self { filter: unfiltered, topic: None, ..self.clone() })? {
            advice.push(format!("leave out kind, scope and topic (finds {found})"));
        }
        if let found @ 1.. = count(Self { filter: even_ended, ..self.clone() })? {
            advice.push(format!("include_expired (finds {found})"));
        }
        if !self.query.trim().is_empty() {
            if !by_meaning {
                advice.push(
                    "words that the record itself would use, or the other of English and Chinese"
                        .into(),
                );
            }
            advice.push("a file's name or an error's text".into());
        }
        advice.push("no query, which lists the records".into());
        Ok(format!("Nothing was found. Try: {}.", advice.join("; ")))
    }

    /// The records that the query names by their own or their thread's id, and the rest of it.
    fn named(&self, db: &Db, place: Place) -> Result<(Vec<Entry>, String)> {
        let mut records = Vec::new();
        let mut threads = Vec::new();
        let mut words = String::new();
        let is_between = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        for piece in self.query.split_inclusive(is_between) {
            let word = piece.trim_end_matches(is_between);
            let before = records.len() + threads.len();
            if let Ok(id) = word.parse::<RecordId>() {
                if let Lookup::Found(stored) = db.look_up(place, &id)? {
                    records.push(db.entry(stored.seq)?);
                }
            } else if word.parse::<ThreadId>().is_ok()
                && let Some(thread) = db.thread_by_id(place, word)?
            {
                threads.extend(db.entries_of(place, &thread.id)?);
            }

            // `as_str` is a word, but an id that names nothing must not find every other "as".
            let digits = word.strip_prefix("as_").or(word.strip_prefix("tp_"));
            let looks_like_id = digits.is_some_and(|digits| {
                digits.len() >= 6 && digits.bytes().all(|c| c.is_ascii_hexdigit())
            });
            let has_named_records = records.len() + threads.len() > before;
            if looks_like_id || has_named_records {
                words += &piece[word.len()..];
            } else {
                words += piece;
            }
        }
        records.append(&mut threads);
        Ok((records, words))
    }
}

/// Notes what `session` has been given: the states that it has now seen, and the facts that were of use.
pub fn note_given(
    db: &Db,
    recall: &Recall,
    given: &[(Seq, Option<Kind>)],
    (session, now): (&SessionId, Timestamp),
) -> Result<()> {
    /// A fact counts as useful only among this many best hits. Further down, or in a list with no
    /// query, it is not what was asked for.
    const BEST: usize = 3;

    let of_kind = |given: &[(Seq, Option<Kind>)], kind| {
        given.iter().filter(|(_, own)| *own == Some(kind)).map(|(seq, _)| *seq).collect::<Vec<_>>()
    };
    let best = if recall.query.trim().is_empty() { 0 } else { BEST.min(given.len()) };
    let facts = of_kind(&given[..best], Kind::Fact);
    let states = of_kind(given, Kind::State);
    if facts.is_empty() && states.is_empty() {
        return Ok(());
    }
    db.transact(Durability::Lazy, || {
        for fact in &facts {
            db.note_used(*fact, 1)?;
        }
        let mut context = db.context(session)?.unwrap_or_else(Context::hookless);
        context.note_shown(&states);
        db.keep_context(session, &context, now)
    })
}

/// Lists the records of the thread that `topic` names.
fn members(db: &Db, place: Place, topic: &str) -> Result<Vec<Entry>> {
    let Some(thread) = db.thread_called(place, topic)? else { return Ok(Vec::new()) };
    db.list_thread(place, &thread.id)
}
