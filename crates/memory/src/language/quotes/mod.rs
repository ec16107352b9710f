//! Finding a quote in what the user typed.

use unicode_normalization::UnicodeNormalization;
use unicode_width::UnicodeWidthChar;

use super::{
    clauses::{self, Span, quotations, sentences, tidy},
    demands::{is_description, is_for_once, is_inquiry, is_standing},
    passages::{self, Authorship},
    pattern,
};

/// If a prompt has a quote many times, only this many places are looked at.
const MAX_PLACES: usize = 8;
/// A quotation with more words may be someone else's sentence, and not a name or a command.
const NAME_WORDS: usize = 4;

/// A place where a prompt has a quote.
#[derive(Clone, Debug)]
pub struct Occurrence {
    pub authorship: Authorship,
    /// All of the prompt that a rule may keep.
    pub clause: String,
    /// Only for judging the rule. It is never stored.
    pub sentence: String,
}

/// Whether `c` is spacing, prose punctuation, a quotation mark or a broken character.
fn is_ignored(c: char) -> bool {
    c.is_whitespace()
        || c.width().is_none_or(|width| width == 0)
        || ".,;:!?。、*-‐‑–—'\"`´‘’‚‛“”„‟«»‹›「」『』ʼ′″\u{fffd}".contains(c)
}

/// The characters of `text` that say something, in one width and case, each with the bytes that it
/// came from.
fn fold(text: &str) -> impl Iterator<Item = (char, Span)> {
    text.char_indices().flat_map(|(at, typed)| {
        let plain = typed.nfkd().flat_map(char::to_lowercase).filter(|c| !is_ignored(*c));
        plain.map(move |c| (c, at..at + typed.len_utf8()))
    })
}

fn folded(text: &str) -> String {
    fold(text).map(|(c, _)| c).collect()
}

/// Whether two texts are the same words.
pub fn is_same(one: &str, other: &str) -> bool {
    folded(one) == folded(other)
}

/// Whether `text` has the words of `quote`.
pub fn has(text: &str, quote: &str) -> bool {
    !spans(text, quote).is_empty()
}

/// Where `text` has the whole words of `quote`.
fn spans(text: &str, quote: &str) -> Vec<Span> {
    let wanted = folded(quote);
    let mut plain = String::new();
    // For each byte of `plain`.
    let mut origins = Vec::new();
    for (c, origin) in fold(text) {
        plain.push(c);
        origins.resize(plain.len(), origin);
    }

    // Chinese has no word boundaries to keep.
    let is_spelt = |c: char| c.nfkd().next().is_some_and(|c| c.is_alphanumeric() && c < '\u{2e80}');
    let splits_a_word =
        |at: usize| text[..at].ends_with(is_spelt) && text[at..].starts_with(is_spelt);

    let mut spans = Vec::new();
    let mut from = 0;
    while let Some(first) = wanted.chars().next()
        && let Some(found) = plain[from..].find(&wanted)
        && spans.len() < MAX_PLACES
    {
        let at = from + found;
        let span = origins[at].start..origins[at + wanted.len() - 1].end;
        if !splits_a_word(span.start) && !splits_a_word(span.end) {
            spans.push(span);
        }
        from = at + first.len_utf8();
    }
    spans
}

/// A prompt that quotes are looked for in.
pub struct Prompt {
    text: String,
    /// The text as `fold` gives it. One search in it rules out most prompts, however many quotes a
    /// call has.
    folded: String,
}

impl Prompt {
    pub fn new(text: String) -> Self {
        Self { folded: folded(&text), text }
    }

    /// The places where it has `quote`.
    pub fn find(&self, quote: &str) -> Vec<Occurrence> {
        let mut found = Vec::new();
        if !self.folded.contains(&folded(quote)) || !has(&self.text, quote) {
            return found;
        }
        for (authorship, passage) in passages::split(&self.text) {
            let text = tidy(&passage);
            found.extend(spans(&text, quote).iter().map(|span| judge(&text, span, authorship)));
        }
        if found.is_empty() {
            // It runs from one passage into another.
            let authorship = Authorship::Doubtful;
            found.push(Occurrence { authorship, clause: quote.into(), sentence: quote.into() });
        }
        found
    }
}

/// The clause of `sentence` that a rule may keep of `quote`.
pub(crate) fn clause_of(sentence: &str, quote: &str) -> Option<String> {
    let text = tidy(sentence);
    spans(&text, quote).first().map(|span| clauses::around(&text, span))
}

/// Works out whose words the `quote` in `text` is. They are never more the user's own than their
/// passage is.
fn judge(text: &str, quote: &Span, of_passage: Authorship) -> Occurrence {
    let mut touched = sentences(text);
    touched.retain(|sentence| sentence.start < quote.end && quote.start < sentence.end);
    let sentence = touched[0].start..touched[touched.len() - 1].end;
    let clause = clauses::around(text, quote);

    let is_quoted = quotations(text)
        .iter()
        .any(|quoted| quoted.start <= quote.start && quote.end <= quoted.end);
    let before = &text[sentence.start..quote.start];
    let is_doubtful = || {
        is_reported(before, &clause)
            || is_inquiry(&clause)
            || is_description(&clause)
            || is_for_once(&clause)
            || borrows_its_demand(&clause)
    };
    let authorship = if is_quoted {
        Authorship::Pasted
    } else if is_doubtful() {
        Authorship::Doubtful
    } else {
        Authorship::Own
    };

    let sentence = text[sentence].replace(['\n', '\t'], " ").trim().into();
    Occurrence { authorship: authorship.max(of_passage), clause, sentence }
}

/// Whether the user tells what someone else demands.
fn is_reported(before: &str, clause: &str) -> bool {
    let reporting = pattern!(
        r"\b(says|said|reads|wrote|claims|suggests|suggested|recommends|insists|tells|told|according to)\b|",
        r"(它|他|她|们|里|上|中|文档|同事|[a-z] ?)说|写着|写道|里写",
    );
    let own = pattern!(r"\b(i|we)( have| just| already|['’]ve)? (said|told|wrote)\b|我们?说");
    // "Never trust what the log says" reports nothing.
    let opening = pattern!(r"\b(always|never|do not|don['’]t|must)\b|不要|必须|以后").find(clause);
    let before_demand = &clause[..opening.map_or(0, |opening| opening.start())];
    [before, before_demand].iter().any(|text| reporting.is_match(&own.replace_all(text, "")))
}

/// Whether `clause` quotes a whole sentence, and demands nothing outside it.
fn borrows_its_demand(clause: &str) -> bool {
    let is_sentence = |quoted: &Span| {
        let quoted = &clause[quoted.clone()];
        let words = quoted.split(' ').count().max(quoted.matches(|c| c >= '\u{2e80}').count() / 2);
        !quoted.starts_with('`') && words > NAME_WORDS
    };
    let Some(quoted) = quotations(clause).into_iter().find(is_sentence) else { return false };
    !is_standing(&format!("{}{}", &clause[..quoted.start], &clause[quoted.end..]))
}

#[cfg(test)]
mod tests;
