//! Hides from the parser the characters that Markdown would swallow, and that in a programmer's text
//! nearly always mean themselves.
//!
//! Each is swapped for a Unicode noncharacter, and swapped back in whatever the parser yields. Unlike
//! a backslash, that also works within code, so nothing here needs to know where code is.

const MASKED: [char; 7] = ['\\', '_', '&', '|', ':', '>', '+'];
const MASKS: [char; 7] =
    ['\u{fdd0}', '\u{fdd1}', '\u{fdd2}', '\u{fdd3}', '\u{fdd4}', '\u{fdd5}', '\u{fdd6}'];

/// None if `text` has a mask of its own, which would be read back as another character.
pub fn mask(text: &str) -> Option<String> {
    if text.contains(MASKS) {
        return None;
    }
    let mut masked = String::with_capacity(text.len());
    let mut previous = None;
    // Nothing but indentation and the marks of quotations and lists has come on this line so far.
    let mut is_line_start = true;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let is_literal = match c {
            // As in `C:\Users\me\.config`, `__init__.py` and `?a=1&copy;`.
            '\\' | '_' | '&' => true,
            '|' => previous == Some('\\'),
            // `[error]: timeout` would define a link, and show nothing.
            ':' => previous == Some(']'),
            // `>= 5` and `>>> print()` are no quotations.
            '>' => is_line_start && chars.peek().is_some_and(|next| !next.is_whitespace()),
            // The added line of a diff would get the same bullet as the removed one.
            '+' => is_line_start,
            _ => false,
        };
        masked.push(if is_literal { swap(c, MASKED, MASKS) } else { c });
        let is_block_mark = !is_literal && (c.is_ascii_digit() || " \t>-*.)".contains(c));
        is_line_start = matches!(c, '\n' | '\r') || (is_line_start && is_block_mark);
        previous = Some(c);
    }
    Some(masked)
}

pub fn unmask(text: &str) -> String {
    text.chars().map(unmask_char).collect()
}

pub fn unmask_char(c: char) -> char {
    swap(c, MASKS, MASKED)
}

fn swap<const N: usize>(c: char, from: [char; N], to: [char; N]) -> char {
    from.iter().position(|other| *other == c).map_or(c, |at| to[at])
}
