//! Asks and tasks in words for the person. The command line, the viewer and `notifyCommand` all show these.

pub mod asks;
pub mod tasks;

use std::{fmt::Write, sync::LazyLock};

use regex_lite::Regex;
use unicode_width::UnicodeWidthChar;
use waystation_protocol::text::{Text, is_control};

/// A longer run of blanks or empty lines is counted and not shown, so that it pushes nothing out of view.
const MAX_BLANKS: usize = 40;
const MAX_LINE_BREAKS: usize = 3;

/// One thing that the person needs in order to decide. Its value is never markup.
pub struct Field {
    pub name: String,
    pub value: String,
    pub style: Style,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Words,
    Markdown,
    /// Every character counts, as in a command.
    Exact,
    Diff,
}

impl Field {
    pub fn words(name: &str, value: impl AsRef<str>) -> Self {
        Self { name: name.into(), value: without_colours(value.as_ref()), style: Style::Words }
    }

    pub fn markdown<const MAX: usize>(name: &str, text: &Option<Text<MAX>>) -> Self {
        Self { style: Style::Markdown, ..Self::words(name, text.as_ref().map_or("", Text::as_str)) }
    }

    pub fn exact(name: &str, value: impl AsRef<str>) -> Self {
        Self { name: name.into(), value: visible(value.as_ref()), style: Style::Exact }
    }
}

/// `fields` for a terminal. The bar keeps a session's text from passing for another field or ask.
pub fn in_lines(fields: &[Field]) -> String {
    let mut text = String::new();
    for Field { name, value, .. } in fields {
        if !name.is_empty() {
            let _ = write!(text, "\n  {name}:");
        }
        for line in value.lines() {
            let _ = write!(text, "\n  | {line}");
        }
    }
    text
}

/// Only colour codes go. Other escape sequences can carry words, which the reader must see.
pub fn without_colours(text: &str) -> String {
    static COLOUR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("\u{1b}\\[[0-9;]*[mK]").expect("the pattern is valid"));
    COLOUR.replace_all(text, "").into()
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn is_unseen(c: char) -> bool {
    /// These count as letters or signs, and look like nothing.
    const FILLERS: [char; 5] = ['\u{115f}', '\u{1160}', '\u{2800}', '\u{3164}', '\u{ffa0}'];
    is_control(c)
        || c.is_whitespace()
        || FILLERS.contains(&c)
        || (c.width() == Some(0) && !c.is_alphabetic())
}

/// `text` with a mark in place of each character that would not be seen, or would move others.
pub fn visible(text: &str) -> String {
    let is_blank = |c: &char| matches!(c, ' ' | '\t' | '\n');
    let mut shown = String::new();
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        if is_blank(&c) {
            let mut run = String::from(c);
            run.extend(std::iter::from_fn(|| chars.next_if(is_blank)));
            let breaks = run.matches('\n').count();
            if breaks > MAX_LINE_BREAKS {
                let _ = write!(shown, "\n⟨{breaks} × U+000A⟩\n");
            } else if run.len() > MAX_BLANKS {
                let _ = write!(shown, "{}⟨{} × U+0020⟩", "\n".repeat(breaks), run.len() - breaks);
            } else {
                shown += &run;
            }
        } else if is_unseen(c) {
            let _ = write!(shown, "⟨U+{:04X}⟩", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_command_can_be_hidden() {
        assert_eq!(
            visible("ls\r\u{1b}[2Krm\u{202e}x\u{200b}\u{a0}"),
            "ls⟨U+000D⟩⟨U+001B⟩[2Krm⟨U+202E⟩x⟨U+200B⟩⟨U+00A0⟩"
        );
        assert_eq!(visible(&format!("ls{}rm", " \n".repeat(500))), "ls\n⟨500 × U+000A⟩\nrm");
        assert_eq!(visible(&format!("ls{}; rm", " ".repeat(500))), "ls⟨500 × U+0020⟩; rm");
        assert_eq!(visible("\u{3164}\u{2800}\u{e0041}"), "⟨U+3164⟩⟨U+2800⟩⟨U+E0041⟩");
        assert_eq!(without_colours("\u{1b}[1;31ma\u{1b}]0;b\u{7}"), "a\u{1b}]0;b\u{7}");
        let plain = "if x:\n\n\n\techo \"中文 हिंदी\"  # é";
        assert_eq!(visible(plain), plain);
    }
}
