//! Finds keys, tokens and passwords in text, and masks them.
//!
//! A value is judged by its shape, because the bare word "password" is mostly a false alarm.
//! A hook runs this in a new process at each prompt, so no part of it compiles a pattern.

mod commands;
mod issued;
mod labelled;
#[cfg(test)]
mod tests;
mod urls;

use std::ops::Range;

/// What stands in a secret's place.
pub(crate) const MASK: &str = "[masked]";

/// No value or URL is read further than this, which keeps the work linear.
const MAX_VALUE_BYTES: usize = 4_096;

/// How often a text is searched at most, which also keeps the work linear.
const MAX_PASSES: usize = 4;

/// Bytes of a text that are a secret.
type Span = Range<usize>;

/// Masks every secret in `text`. Says whether there was one.
pub fn mask(text: &mut String) -> bool {
    let has_secret = mask_once(text);
    // A mask ends a word, so a token that was joined to another secret may only now be recognised.
    if has_secret {
        for _ in 1..MAX_PASSES {
            if !mask_once(text) {
                break;
            }
        }
    }
    has_secret
}

fn mask_once(text: &mut String) -> bool {
    let mut spans = Vec::new();
    issued::find_tokens(text, &mut spans);
    issued::find_private_keys(text, &mut spans);
    urls::find(text, &mut spans);
    commands::find(text, &mut spans);
    labelled::find(text, &mut spans);
    if spans.is_empty() {
        return false;
    }

    spans.sort_by_key(|span| span.start);
    let mut masked = String::new();
    let mut copied = 0;
    for span in spans {
        // Spans that overlap get one mask.
        if span.start >= copied {
            masked += &text[copied..span.start];
            masked += MASK;
        }
        copied = copied.max(span.end);
    }
    *text = masked + &text[copied..];
    true
}

/// `text` without its secrets.
pub fn masked(text: impl Into<String>) -> String {
    let mut text = text.into();
    mask(&mut text);
    text
}

/// Masks each of `texts`. Says whether any had a secret.
pub fn mask_all<'a>(texts: impl IntoIterator<Item = &'a mut String>) -> bool {
    let mut has_secret = false;
    for text in texts {
        has_secret |= mask(text);
    }
    has_secret
}

fn within_reach(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_VALUE_BYTES)]
}

/// Whether `value` only stands for a secret, as `$TOKEN`, `<password>` and `***` do.
fn is_placeholder(value: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c));
    // It may have been cut at a space, so an open bracket is enough before a mere word.
    let is_bracketed = value.starts_with(['{', '<', '['])
        && (value.ends_with(['}', '>', ']']) || !value.contains(|c: char| c.is_ascii_digit()));
    value.is_empty()
        || value.contains(MASK)
        || is_bracketed
        || ["${", "$(", "{{"].iter().any(|opening| value.starts_with(opening))
        || value.strip_prefix('$').is_some_and(is_name)
        || (value.starts_with('%') && (value.ends_with('%') || value.len() == 2))
        || value.chars().all(|c| "*x.…".contains(c))
}

/// The longest start of `text` whose characters all `fit`.
fn leading(text: &str, fits: impl Fn(char) -> bool) -> &str {
    &text[..text.find(|c| !fits(c)).unwrap_or(text.len())]
}

/// The longest stretch of letters and digits in `value`.
fn longest_stretch(value: &str) -> &str {
    let stretches = value.split(|c: char| !c.is_ascii_alphanumeric());
    stretches.max_by_key(|stretch| stretch.len()).unwrap_or_default()
}

/// Whether `value` has at least `length` letters and digits in a row that do not look like words.
fn is_random(value: &str, length: usize) -> bool {
    let stretch = longest_stretch(value);
    let count = |is_meant: fn(&u8) -> bool| stretch.bytes().filter(is_meant).count();
    let digits = count(u8::is_ascii_digit);
    let upper = count(u8::is_ascii_uppercase);
    let lower = count(u8::is_ascii_lowercase);
    // A name in camel case has few capitals, and one digit at most.
    let has_mixed_case = upper.min(lower) * 4 >= stretch.len();
    stretch.len() >= length && (has_mixed_case || (digits >= 2 && digits < stretch.len()))
}
