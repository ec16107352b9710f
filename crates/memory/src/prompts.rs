//! The records that a prompt or a shell command brings unasked.
//!
//! Unlike a search, neither asks for records, so sharing an everyday word with one is not enough.

use rusqlite::Result;
use waystation_protocol::memory::Kind;

use crate::{
    db::{Db, Entry, Stored},
    ids::Place,
    language::{
        commands::Command,
        query::{Evidence, Query},
        terms::is_everyday,
    },
    meaning::{CANDIDATES, Nearest},
    ranking::{self, Ranked},
};

const READ_CHARS: usize = 2_000;
/// The model reads only this much of a prompt, so that it is done while the hook waits.
const EMBEDDED_CHARS: usize = 240;
/// One word that is no everyday one. A Chinese word of two characters counts as this much.
const LEAST_WORDS: f32 = 0.8;
/// With that word, a record must have this share of the prompt's words, or else `ENOUGH_WORDS`.
const LEAST_SHARE: f32 = 0.4;
const ENOUGH_WORDS: f32 = 2.0;
/// With this share, a record is brought whatever the model makes of it.
const PLAIN_SHARE: f32 = 0.5;
/// A longer prompt shares more words by chance, so it needs one more for each this many of its own.
const WORDS_PER_EXTRA: f32 = 25.0;
/// A record whose fused score is this far below the best one's is left out.
const MAX_BEHIND: f32 = 0.05;

/// What the model is asked about `prompt`. None if it has only everyday words, and so brings nothing.
pub fn gist(prompt: &str) -> Option<String> {
    let start: String = prompt.chars().take(EMBEDDED_CHARS).collect();
    let terms = Query::of_prompt(&start).terms;
    let has_subject =
        terms.iter().any(|term| term.worth.evidence == Evidence::Word && !is_everyday(&term.text));
    has_subject.then_some(start)
}

fn has_its_words(Ranked { words, share, .. }: &Ranked) -> bool {
    let enough = ENOUGH_WORDS + (words / share / WORDS_PER_EXTRA).floor();
    *words >= LEAST_WORDS && (*share >= LEAST_SHARE || *words >= enough)
}

/// The live records that bear on a prompt, best first.
pub(crate) fn bearing_on(
    db: &Db,
    place: Place,
    prompt: &str,
    nearest: Option<&Nearest>,
) -> Result<Vec<Entry>> {
    let query = Query::of_prompt(&prompt.chars().take(READ_CHARS).collect::<String>());
    let mut by_words = ranking::search(db, place, &query, false)?;
    by_words.retain(|ranked| ranked.words >= LEAST_WORDS);
    ranking::keep_best(&mut by_words, CANDIDATES);

    let mut found = Vec::new();
    if let Some(nearest) = nearest
        && let Some(threshold) = nearest.tuning.bears_on_prompt
    {
        let fused = nearest.fuse(&by_words);
        let least = fused.first().map_or(threshold, |(_, best)| threshold.max(best - MAX_BEHIND));
        found.extend(fused.iter().filter(|(_, score)| *score >= least).map(|(entry, _)| *entry));
        // The model has judged the records that it found near. It may not have seen the others, or
        // the part of the prompt that has their words.
        let has_read_all = prompt.chars().count() <= EMBEDDED_CHARS;
        let is_judged =
            |entry| has_read_all && nearest.found.iter().any(|(near, _)| *near == entry);
        by_words.retain(|ranked| !found.contains(&ranked.entry));
        by_words.retain(|ranked| !is_judged(ranked.entry) || ranked.share >= PLAIN_SHARE);
    }

    by_words.retain(has_its_words);
    let least = by_words.first().map_or(0.0, |best| best.score / 2.0);
    found.extend(by_words.iter().filter(|ranked| ranked.score >= least).map(|ranked| ranked.entry));
    Ok(found)
}

/// The live dead ends that name one of the commands in `line`, newest first.
pub(crate) fn dead_ends_naming(db: &Db, place: Place, line: &str) -> Result<Vec<Stored>> {
    let mut named: Vec<Stored> = Vec::new();
    for command in Command::all_in(line) {
        let (program, arguments) = command.terms();
        for entry in db.having(place, Kind::Deadend, &program, &arguments)? {
            let stored = db.get(entry.seq())?;
            if command.is_named_in(&stored.record.body)
                && named.iter().all(|it| it.seq != stored.seq)
            {
                named.push(stored);
            }
        }
    }
    Ok(named)
}
