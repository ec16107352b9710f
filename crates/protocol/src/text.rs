//! Text that has been checked against its limits. Lengths count characters.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

/// The longest message outside dispatch, which has limits of its own.
pub const MAX_MESSAGE_CHARS: usize = 16_000;
/// The longest message once JSON has escaped it, so that any message fits in one tool result.
const MAX_ESCAPED_CHARS: usize = 36_000;
const _: () = assert!(MAX_ESCAPED_CHARS < crate::budget::MAX_RESULT - crate::budget::ENVELOPE);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadText {
    #[error("must not be blank")]
    Blank,
    #[error("has {length} characters; the limit is {limit}")]
    TooLong { length: usize, limit: usize },
    #[error("has too many control characters to fit in a result")]
    TooManyEscapes,
    #[error("must be one line without control characters")]
    NotOneLine,
}

pub fn check_length(text: &str, limit: usize) -> Result<(), BadText> {
    let length = text.chars().count();
    if length > limit {
        return Err(BadText::TooLong { length, limit });
    }
    if text.trim().is_empty() {
        return Err(BadText::Blank);
    }
    Ok(())
}

pub fn check_escapes(message: &impl Serialize) -> Result<(), BadText> {
    if super::to_json(message).chars().count() > MAX_ESCAPED_CHARS {
        return Err(BadText::TooManyEscapes);
    }
    Ok(())
}

/// Returns the length in UTF-16 units, which is how clients measure a hook's output.
pub fn client_len(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Whether `c` moves the cursor, breaks the line or reorders the text around it.
pub fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Cuts `text` to `limit` characters, and adds `…` if there were more.
pub fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// One non-blank line of at most `MAX` characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Line<const MAX: usize>(Arc<str>);

/// The name of a station, a session or a collab.
pub type Name = Line<64>;
pub type Topic = Line<200>;
pub type Reason = Line<200>;

impl<const MAX: usize> Line<MAX> {
    pub const MAX_CHARS: usize = MAX;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Makes a valid line from a label that cannot be refused, such as a host name or a client's
    /// session title.
    pub fn fitted(label: &str) -> Self {
        let line: String = label.trim().chars().filter(|c| !is_control(*c)).take(MAX).collect();
        line.parse().unwrap_or_else(|_| Self("unnamed".into()))
    }

    /// The line in quotes, for use inside one of our own sentences.
    pub fn quoted(&self) -> String {
        super::to_json(self)
    }
}

impl<const MAX: usize> FromStr for Line<MAX> {
    type Err = BadText;

    fn from_str(text: &str) -> Result<Self, BadText> {
        check_length(text, MAX)?;
        if text.contains(is_control) {
            return Err(BadText::NotOneLine);
        }
        Ok(Self(text.into()))
    }
}

impl<const MAX: usize> TryFrom<String> for Line<MAX> {
    type Error = BadText;

    fn try_from(text: String) -> Result<Self, BadText> {
        text.parse()
    }
}

impl<const MAX: usize> fmt::Display for Line<MAX> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Text of at most `MAX` characters that is not blank, kept exactly as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Text<const MAX: usize>(Arc<str>);

/// A message's text. It has room for the highest limit that dispatch can be given, after a worker's
/// name.
pub type Body = Text<20_100>;

/// Why something could not be done, often in git's words.
pub type Cause = Text<1_000>;

impl<const MAX: usize> Text<MAX> {
    /// Makes a valid text from a program's output. It keeps the end, without the characters that a
    /// terminal would obey.
    pub fn fitted(output: &str) -> Self {
        let kept: Vec<_> =
            output.trim().chars().filter(|c| *c == '\n' || !is_control(*c)).collect();
        let end: String = kept[kept.len().saturating_sub(MAX)..].iter().collect();
        end.try_into().unwrap_or_else(|_| Self("-".into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// As much of it as a notice repeats, as a JSON string.
    pub fn quoted_in_part(&self) -> String {
        crate::to_json(&clip(&self.0, 1_000))
    }
}

impl<const MAX: usize> TryFrom<String> for Text<MAX> {
    type Error = BadText;

    fn try_from(text: String) -> Result<Self, BadText> {
        check_length(&text, MAX)?;
        check_escapes(&text)?;
        Ok(Self(text.into()))
    }
}

/// Words that a text must all contain, in any case. They are matched as they stand, so that Chinese,
/// which has no spaces, and parts of identifiers are found too.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Text<200>")]
pub struct Search(Arc<[String]>);

impl From<Text<200>> for Search {
    fn from(query: Text<200>) -> Self {
        Self(query.0.split_whitespace().map(str::to_lowercase).collect())
    }
}

impl Search {
    /// It has no words, so it finds everything.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn finds(&self, text: &str) -> bool {
        if self.is_empty() {
            return true;
        }
        let text = text.to_lowercase();
        self.0.iter().all(|word| text.contains(word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_count_characters() {
        assert!(Text::<200>::try_from("字".repeat(200)).is_ok());
        let too_long = BadText::TooLong { length: 201, limit: 200 };
        assert_eq!(Text::<200>::try_from("字".repeat(201)), Err(too_long));
        assert_eq!(Body::try_from("\u{1}".repeat(7_000)), Err(BadText::TooManyEscapes));
    }

    #[test]
    fn a_name_is_one_plain_line() {
        for bad in ["a\nb", "a\u{1b}[2J", "a\u{2028}b", "a\u{202e}b"] {
            assert_eq!(bad.parse::<Name>(), Err(BadText::NotOneLine));
        }
        assert_eq!(Name::fitted(" a\nb ").as_str(), "ab");
    }
}
