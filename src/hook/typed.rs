//! Which part of a prompt its user has typed. Only that can bear a rule out.

use serde::Deserialize;
use waystation_memory::{language::passages::without_pasted, secrets};

use crate::bridge::NOT_YOUR_USER;

/// Of a longer prompt, this much is kept at each end. Between them is a pasted file.
const TYPED_BYTES: usize = 32 * 1024;
/// What follows one of these in a prompt may be anyone's.
const NOT_TYPED: [&str; 7] = [
    "<cross-session-message",
    "<task-notification",
    "<system-reminder",
    "<waystation-",
    "waystation has messages that are too long",
    NOT_YOUR_USER,
    // Gemini CLI puts the files that a prompt names with `@` below this.
    "--- Content from referenced files ---",
];

/// Text that may have half a surrogate pair, as when a paste was cut within an emoji.
#[derive(Default, Deserialize)]
#[serde(from = "serde_bytes::ByteBuf")]
pub struct LossyText(pub String);

impl From<serde_bytes::ByteBuf> for LossyText {
    fn from(bytes: serde_bytes::ByteBuf) -> Self {
        Self(String::from_utf8_lossy(&bytes).into())
    }
}

/// The part of a prompt that the user typed. Secrets are masked here, because a report that finds no
/// core is written to a file.
pub fn users_words(prompt: &str) -> Option<String> {
    let end = NOT_TYPED.iter().filter_map(|tag| prompt.find(tag)).min();
    match prompt[..end.unwrap_or(prompt.len())].trim() {
        "" => None,
        typed if typed.len() <= 2 * TYPED_BYTES => Some(secrets::masked(typed)),
        // The pasted parts go first, because a cut through a fence would make the rest look typed.
        typed => Some(secrets::masked(both_ends(&without_pasted(typed)))),
    }
}

/// Keeps the start and the end of a long text. The cuts fall between words, because masking would not
/// recognise half of a key.
fn both_ends(text: &str) -> String {
    if text.len() <= 2 * TYPED_BYTES {
        return text.into();
    }
    let in_word = |c: char| c.is_ascii_graphic();
    let head = text[..text.floor_char_boundary(TYPED_BYTES)].trim_end_matches(in_word);
    let tail =
        text[text.floor_char_boundary(text.len() - TYPED_BYTES)..].trim_start_matches(in_word);
    format!("{head}\n…\n{tail}")
}
