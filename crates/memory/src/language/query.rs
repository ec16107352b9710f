//! Turns a search or a prompt into the terms to look up, each with its weight.

use icu_segmenter::WordSegmenter;

use super::terms::{Chunk, chunks, is_stop_word, stem};

/// Each term costs a pass over the records that have it, so the rest of a longer text is ignored.
const MAX_TERMS: usize = 128;

/// What finding something says of a record.
#[derive(Clone, Copy, PartialEq)]
pub enum Evidence {
    /// It has a word of the question.
    Word,
    /// It has something like one, which is enough for a hit.
    Likeness,
    /// Only raises a record that is a hit anyway.
    Support,
}

#[derive(Clone, Copy)]
pub struct Worth {
    pub weight: f32,
    pub evidence: Evidence,
}

const WORD: Worth = Worth { weight: 1.0, evidence: Evidence::Word };
/// Two words that a record may write as one.
const COMPOUND: Worth = Worth { weight: 0.6, evidence: Evidence::Likeness };
/// Two words near each other.
pub(crate) const PHRASE: Worth = Worth { weight: 0.2, evidence: Evidence::Support };
/// A word that starts with the one that was asked for, or the other way round.
pub(crate) const RELATED_WORD: Worth = Worth { weight: 0.4, evidence: Evidence::Likeness };
/// One character of a longer Chinese word.
const CHARACTER: Worth = Worth { weight: 0.35, evidence: Evidence::Support };
/// Two characters of neighbouring words, which may be one that the dictionary lacks.
const ACROSS_WORDS: Worth = Worth { weight: 0.4, evidence: Evidence::Word };

pub struct Term {
    pub text: String,
    pub worth: Worth,
    /// Whether a [`RELATED_WORD`] counts too.
    pub finds_related: bool,
}

#[derive(Default)]
pub struct Query {
    pub terms: Vec<Term>,
    /// Neighbouring words, as indexes of `terms`.
    pub phrases: Vec<[usize; 2]>,
}

impl Query {
    /// Makes the query for a prompt. Stop words are left out, so it may have no terms.
    pub(crate) fn of_prompt(text: &str) -> Self {
        Self::new(text, is_stop_word)
    }

    /// Makes the query for a search. Stop words count if there is nothing else.
    pub(crate) fn of_search(text: &str) -> Self {
        let query = Self::of_prompt(text);
        if query.terms.is_empty() { Self::new(text, |_| false) } else { query }
    }

    fn new(text: &str, is_stop: fn(&str) -> bool) -> Self {
        let mut query = Self::default();
        let mut before = None;
        for chunk in chunks(text) {
            match chunk {
                Chunk::Words(parts) => query.add_words(&parts, is_stop, &mut before),
                Chunk::Run(run) => {
                    query.add_unspaced(&run, is_stop);
                    before = None;
                }
            }
        }
        query
    }

    /// Adds a term, or raises its weight. Returns its index, or `None` if there are too many terms.
    fn add(&mut self, text: String, worth: Worth, finds_related: bool) -> Option<usize> {
        if let Some(at) = self.terms.iter().position(|term| term.text == text) {
            if worth.weight > self.terms[at].worth.weight {
                self.terms[at] = Term { text, worth, finds_related };
            }
            return Some(at);
        }

        if self.terms.len() >= MAX_TERMS {
            return None;
        }
        self.terms.push(Term { text, worth, finds_related });
        Some(self.terms.len() - 1)
    }

    fn add_phrase(&mut self, first: Option<usize>, second: Option<usize>) {
        let (Some(first), Some(second)) = (first, second) else { return };
        let phrase = [first, second];
        if first != second && !self.phrases.contains(&phrase) && self.phrases.len() < MAX_TERMS {
            self.phrases.push(phrase);
        }
    }

    /// `before` is the last word, and the last term that was added for one.
    fn add_words(
        &mut self,
        parts: &[String],
        is_stop: fn(&str) -> bool,
        before: &mut Option<(String, Option<usize>)>,
    ) {
        for part in parts {
            let (last_word, last_term) = before.take().unwrap_or_default();
            let term = if is_stop(part) { None } else { self.add(stem(part), WORD, true) };
            self.add_phrase(last_term, term);
            if !last_word.is_empty() && !is_stop(&last_word) {
                self.add(stem(&(last_word + part)), COMPOUND, false);
            }
            *before = Some((part.clone(), term.or(last_term)));
        }
        if parts.len() > 1 {
            self.add(stem(&parts.concat()), WORD, false);
        }
    }

    /// Adds a stretch of a script that has no spaces, as its characters and pairs of characters.
    /// The dictionary only sets their weights, so a word that it splits wrongly hides no record.
    fn add_unspaced(&mut self, run: &str, is_stop: fn(&str) -> bool) {
        let bounds: Vec<_> =
            WordSegmenter::new_dictionary(Default::default()).segment_str(run).collect();
        let words: Vec<_> = bounds.windows(2).map(|bounds| &run[bounds[0]..bounds[1]]).collect();
        let is_filler = |word: &&str| {
            is_stop(word) || word.chars().all(|c| is_stop(c.encode_utf8(&mut [0; 4])))
        };

        // Half of a word that the dictionary lacks may look like filler, as in 从库.
        for pair in words.windows(2) {
            let joined = pair.concat();
            if joined.chars().count() == 2 && is_filler(&pair[0]) != is_filler(&pair[1]) {
                let worth = if words.len() == 2 { WORD } else { CHARACTER };
                self.add(joined, worth, false);
            }
        }

        for phrase in words.split(is_filler) {
            let mut last = None;
            for word in phrase {
                let length = word.chars().count();
                let alone = match (length, phrase.len()) {
                    (1, 1) => WORD,
                    (1, _) => Worth { weight: 2.0 * CHARACTER.weight, ..CHARACTER },
                    _ => CHARACTER,
                };
                let within = Worth { weight: if length > 2 { 0.5 } else { 0.8 }, ..WORD };
                for (at, c) in word.chars().enumerate() {
                    self.add(c.into(), alone, false);
                    if let Some(last) = last {
                        let worth = if at == 0 { ACROSS_WORDS } else { within };
                        self.add(String::from_iter([last, c]), worth, false);
                    }
                    last = Some(c);
                }
            }
        }
    }
}
