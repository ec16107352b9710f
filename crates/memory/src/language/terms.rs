//! Text as the terms that are indexed. A change here needs a migration that rebuilds the index.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::LazyLock,
};

use heck::ToSnakeCase;
use regex_lite::Captures;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::canonical_combining_class};

use super::pattern;

/// A longer word, such as a hash, is known by its start.
const MAX_WORD_CHARS: usize = 40;

static STOP_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("stop-words.txt").split_whitespace().collect());

/// Words that come up in any programming talk, whatever it is about.
static EVERYDAY_TERMS: LazyLock<HashSet<String>> =
    LazyLock::new(|| include_str!("everyday-words.txt").split_whitespace().map(stem).collect());

/// Each line has a word, and then its forms that no stemmer finds.
static BASE_FORMS: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let lines = include_str!("irregular-forms.txt").lines().filter_map(|line| line.split_once(' '));
    lines.flat_map(|(base, forms)| forms.split(' ').map(move |form| (form, base))).collect()
});

pub enum Chunk {
    /// One word in lower case, or the parts of an identifier.
    Words(Vec<String>),
    /// A stretch of a script that has no spaces.
    Run(String),
}

/// Chinese, Japanese and Korean.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{3ffff}')
        && c.is_alphabetic()
}

pub(crate) fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.contains(word)
}

/// Whether sharing `term` says little of what two texts are about.
pub(crate) fn is_everyday(term: &str) -> bool {
    let is_one_character = term.chars().count() == 1 && !term.is_ascii();
    is_one_character || EVERYDAY_TERMS.contains(term)
}

pub fn stem(word: &str) -> String {
    let base = BASE_FORMS.get(word).unwrap_or(&word);
    Stemmer::create(Algorithm::English).stem(base).chars().take(MAX_WORD_CHARS).collect()
}

/// Splits a text into words and unspaced runs. Width, case and accents make no difference, but C++
/// and C# stay distinct from C.
pub fn chunks(text: &str) -> Vec<Chunk> {
    const ABOVE_OR_BELOW: u8 = 200;

    let plain = text.nfkd().filter(|c| canonical_combining_class(*c) < ABOVE_OR_BELOW);
    let mut plain: String = plain.nfc().collect();
    let spelt = |name: &Captures| {
        format!("{}{}", &name[1], if &name[2] == "#" { "sharp" } else { "pp" }).to_lowercase()
    };
    if plain.contains(['#', '+']) {
        plain = pattern!(r"\b([cf])(#|\+\+)").replace_all(&plain, spelt).into_owned();
    }

    let plain: Vec<char> = plain.chars().collect();
    let is_in_word = |c: char| !is_unspaced(c) && (c.is_alphanumeric() || "_-'’".contains(c));
    let is_alike =
        |a: &char, b: &char| (is_unspaced(*a), is_in_word(*a)) == (is_unspaced(*b), is_in_word(*b));
    let chunk = |chars: &[char]| {
        let text: String = chars.iter().collect();
        if is_unspaced(chars[0]) {
            return Some(Chunk::Run(text));
        }
        let words = without_clitic(&text).to_snake_case();
        if words.is_empty() {
            return None;
        }
        Some(Chunk::Words(words.split('_').map(Into::into).collect()))
    };
    plain.chunk_by(is_alike).filter_map(chunk).collect()
}

/// "Ann's" is Ann, and all that "won't" says is "not".
fn without_clitic(word: &str) -> &str {
    match word.trim_matches(['\'', '’']).rsplit_once(['\'', '’']) {
        Some((_, "t" | "T")) => "not",
        Some((word, "s" | "d" | "m" | "ll" | "re" | "ve")) => word,
        _ => word,
    }
}

/// The terms of a text.
#[derive(Default)]
pub struct Terms {
    /// An unspaced run gives each character and each two neighbours, so that any word in it is found.
    pub all: Vec<String>,
    /// How many of its words are not stop words. Two unspaced characters count as one word.
    pub length: u32,
}

impl Terms {
    pub fn of(text: &str) -> Self {
        let mut terms = Self::default();
        for chunk in chunks(text) {
            match chunk {
                Chunk::Words(parts) => {
                    terms.length += parts.iter().filter(|part| !is_stop_word(part)).count() as u32;
                    terms.all.extend(parts.iter().map(|part| stem(part)));
                    if parts.len() > 1 {
                        terms.all.push(stem(&parts.concat()));
                    }
                }
                Chunk::Run(run) => {
                    let chars: Vec<_> = run.chars().collect();
                    terms.length += (chars.len() as u32).div_ceil(2);
                    terms.all.extend(chars.iter().map(char::to_string));
                    terms.all.extend(chars.windows(2).map(String::from_iter));
                }
            }
        }
        terms
    }

    pub(crate) fn distinct(&self) -> BTreeSet<&str> {
        self.all.iter().map(String::as_str).collect()
    }

    /// Whether two texts say nearly the same: three in four of their terms are in both.
    pub(crate) fn resemble(&self, other: &Self) -> bool {
        let ours = self.distinct();
        let theirs = other.distinct();
        !ours.is_empty()
            && ours.intersection(&theirs).count() * 4 >= ours.union(&theirs).count() * 3
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forms_of_a_word_or_an_identifier_have_the_same_terms() {
        for (one, other) in [
            ("parse_frame", "parseFrame"),
            ("PARSE-FRAME", "ParseFrames"),
            ("ran the tests", "Running the test"),
            ("Ｃａｆé", "cafe"),
            ("Ann’s 'children'", "ann child"),
            ("用cargo构建", "用 cargo，构建。"),
        ] {
            assert_eq!(Terms::of(one).all, Terms::of(other).all);
        }
        assert_eq!(
            Terms::of("HTTPServer 迁移").all,
            ["http", "server", "httpserver", "迁", "移", "迁移"]
        );
    }
}
