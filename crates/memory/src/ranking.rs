//! Relevance: BM25 over weighted fields, with credit for words that stand together.

use std::cmp::Reverse;

use rusqlite::Result;

use crate::{
    db::{Db, Entry, Field, Occurrence},
    ids::Place,
    language::{
        query::{Evidence, PHRASE, Query, RELATED_WORD, Worth},
        terms::is_everyday,
    },
};

/// BM25's constants, at the values that are usual for short passages.
const K1: f32 = 0.9;
const B: f32 = 0.4;
/// How far apart the words of a phrase may be.
const WINDOW: u32 = 3;
/// The start of a word counts as related to that word only from this length on.
const MIN_PREFIX_LETTERS: usize = 4;
/// A term that only supports others is ignored if it occurs more often than this. It would cost the
/// most to read, and tell the least.
const MAX_SUPPORT: usize = 1_000;

/// What an everyday word counts for, as does one that many of the records have.
const EVERYDAY: f32 = 0.2;

#[derive(Clone, Copy)]
pub struct Ranked {
    pub entry: Entry,
    pub score: f32,
    /// How many of the question's words it has. An everyday word counts as a fraction of one.
    pub words: f32,
    /// The same as a part of all the question's words, from 0 to 1.
    pub share: f32,
    is_hit: bool,
}

struct Scores {
    records: f32,
    mean_length: f32,
    /// The question's words, counted as in [`Ranked::words`].
    words: f32,
    /// What each term gives each record that has it, one term after another.
    parts: Vec<Ranked>,
}

fn by_record(occurrences: &[Occurrence]) -> impl Iterator<Item = &[Occurrence]> {
    occurrences.chunk_by(|a, b| a.entry == b.entry)
}

impl Scores {
    /// Adds one term's score to each record that has it. The term's rarity is worked out as if at
    /// least `at_least` records had it.
    fn add(
        &mut self,
        occurrences: &[Occurrence],
        Worth { weight, evidence }: Worth,
        at_least: usize,
        is_everyday: bool,
    ) {
        let holders = by_record(occurrences).count().max(at_least) as f32;
        let rarity = (1.0 + ((self.records - holders).max(0.0) + 0.5) / (holders + 0.5)).ln();
        let word = match evidence {
            Evidence::Word if is_everyday || holders > (self.records / 20.0).max(8.0) => {
                weight * EVERYDAY
            }
            Evidence::Word => weight,
            Evidence::Likeness | Evidence::Support => 0.0,
        };
        self.words += word;
        for group in by_record(occurrences) {
            let entry = group[0].entry;
            let dilution = 1.0 - B + B * entry.length() as f32 / self.mean_length;
            let weights = group.iter().map(|occurrence| match occurrence.field {
                Field::Body => 1.0 / dilution,
                Field::Title => 0.7,
                Field::Rest => 0.3,
            });
            let frequency: f32 = weights.sum();
            let score = weight * rarity * frequency * (K1 + 1.0) / (frequency + K1);
            let is_hit = evidence != Evidence::Support;
            self.parts.push(Ranked { entry, score, words: word, share: 0.0, is_hit });
        }
    }

    /// Adds up the parts of each record, and returns the hits.
    fn into_hits(self) -> Vec<Ranked> {
        let mut found = self.parts;
        // The sort is stable, so all records add their parts in one order, and equal ones score the same.
        found.sort_by_key(|part| part.entry);
        found.dedup_by(|part, sum| {
            let is_same = part.entry == sum.entry;
            if is_same {
                sum.score += part.score;
                sum.words += part.words;
                sum.is_hit |= part.is_hit;
            }
            is_same
        });

        found.retain(|ranked| ranked.is_hit);
        for ranked in &mut found {
            ranked.share = ranked.words / self.words.max(1.0);
        }
        found
    }
}

/// The occurrences of one term that have another near them.
fn together(first: &[Occurrence], mut second: &[Occurrence]) -> Vec<Occurrence> {
    let has_partner = |one: &&Occurrence| {
        let from = one.offset.saturating_sub(WINDOW);
        let to = one.offset + WINDOW;
        let passed = second
            .iter()
            .take_while(|other| **other < Occurrence { offset: from, ..**one })
            .count();
        second = &second[passed..];
        second.first().is_some_and(|other| *other <= Occurrence { offset: to, ..**one })
    };
    first.iter().filter(has_partner).copied().collect()
}

/// The records that `query` finds from `place`, in no order.
pub fn search(db: &Db, place: Place, query: &Query, include_expired: bool) -> Result<Vec<Ranked>> {
    let mut tallies = db.tallies(place)?;
    tallies.retain(|tally| include_expired || tally.status.is_live());
    let mut places: Vec<_> = tallies.iter().map(|tally| tally.place).collect();
    places.dedup();
    let records: f32 = tallies.iter().map(|tally| tally.records as f32).sum();
    let mean_length =
        (tallies.iter().map(|tally| tally.terms as f32).sum::<f32>() / records).max(1.0);

    let gather = |read: &dyn Fn(Place) -> Result<Vec<Occurrence>>| -> Result<_> {
        let mut all = Vec::<Occurrence>::new();
        for place in &places {
            all.append(&mut read(*place)?);
        }
        all.retain(|occurrence| include_expired || occurrence.entry.is_live());
        all.sort();
        Ok(all)
    };

    let mut scores = Scores { records, mean_length, words: 0.0, parts: Vec::new() };
    let mut lists = Vec::new();
    for term in &query.terms {
        let text = &term.text;
        let most = if term.worth.evidence == Evidence::Support { Some(MAX_SUPPORT) } else { None };
        let exact = gather(&|place| db.occurrences(place, text, most))?;
        scores.add(&exact, term.worth, 0, is_everyday(text));

        let is_plain_word = text.is_ascii()
            && text.len() >= MIN_PREFIX_LETTERS
            && text.bytes().take(MIN_PREFIX_LETTERS).all(|c| c.is_ascii_lowercase());
        if term.finds_related && is_plain_word {
            // The related words are the longer ones that start with this one, and its own starts.
            let mut related = gather(&|place| {
                let mut related = db.continuations(place, text)?;
                for end in MIN_PREFIX_LETTERS..text.len() {
                    related.extend(db.occurrences(place, &text[..end], None)?);
                }
                Ok(related)
            })?;
            related
                .retain(|other| exact.binary_search_by_key(&other.entry, |own| own.entry).is_err());
            let holders = by_record(&exact).count() + by_record(&related).count();
            scores.add(&related, RELATED_WORD, holders, false);
        }
        lists.push(exact);
    }

    for phrase in &query.phrases {
        let [first, second] = phrase.map(|at| &lists[at]);

        // A phrase counts as no rarer than its rarer word, so that two common words gain little by
        // standing together.
        let at_least = by_record(first).count().min(by_record(second).count());
        scores.add(&together(first, second), PHRASE, at_least, false);
    }
    Ok(scores.into_hits())
}

/// Keeps the best `count`, in order: more relevant, then stronger, then newer.
pub(crate) fn keep_best(ranked: &mut Vec<Ranked>, count: usize) {
    // Scores are positive, so their bits sort as they do.
    let key =
        |ranked: &Ranked| Reverse((ranked.score.to_bits(), ranked.entry.strength(), ranked.entry));
    if ranked.len() > count {
        ranked.select_nth_unstable_by_key(count, key);
        ranked.truncate(count);
    }
    ranked.sort_by_key(key);
}
