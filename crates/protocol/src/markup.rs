//! Keeps other people's text from passing for the tags that a model reads as structure.
//!
//! A model may take a character for one that looks like it, so characters are compared by
//! appearance.

use std::fmt::Write;

use unicode_normalization::UnicodeNormalization;
use unicode_security::skeleton;

/// The characters that `c` can be taken for, by Unicode's table of confusable characters.
fn appearance(c: char) -> String {
    // A capital is looked up as it stands, because its small letter may look like another: Ν and ν.
    let plain: String = c.nfkc().collect();
    let small = skeleton(&plain).collect::<String>().to_lowercase();
    skeleton(&small).collect::<String>().to_lowercase()
}

/// Whether `c` is of a common script, and like no bracket. Looking up each character of a text in such
/// a script would take longer than all the rest of a send.
fn is_plain(c: char) -> bool {
    matches!(
        c,
        '\u{c0}'..='\u{2af}'
            | '\u{370}'..='\u{fff}'
            | '\u{30a1}'..='\u{30ff}'
            | '\u{4e00}'..='\u{9fff}'
            | '\u{ac00}'..='\u{d7a3}'
            | '，' | '。' | '、' | '：' | '；'
    )
}

fn looks_like_any(c: char, marks: &[char]) -> bool {
    match c {
        '\0'..='\x7f' => marks.contains(&c),
        _ if is_plain(c) => false,
        _ => appearance(c).starts_with(marks),
    }
}

const OPENING: [char; 2] = ['<', '❬'];

/// The letters and digits that `text` seems to have. Blanks, dashes and invisible characters are
/// left out, whatever they are made of.
fn seeming_letters(text: &str) -> impl Iterator<Item = u8> {
    // A long run of blanks is cheap to write, and would be slow to look up.
    let visible = text.chars().filter(|c| !c.is_ascii_whitespace());
    let letters =
        visible.flat_map(|c| appearance(c).into_bytes()).filter(u8::is_ascii_alphanumeric);
    // The table takes some kinds of i for an l.
    letters.map(|letter| if letter == b'l' { b'i' } else { letter })
}

fn push_escaped(text: &mut String, c: char) {
    match c {
        '<' => text.push_str("&lt;"),
        '>' => text.push_str("&gt;"),
        '"' => text.push_str("&quot;"),
        _ => {
            let _ = write!(text, "&#x{:x};", u32::from(c));
        }
    }
}

/// Escapes the `<` of all that looks like an opening or closing tag whose name starts with `name`.
/// All other text is unchanged.
pub fn escape_tag(text: &str, name: &str) -> String {
    let mut openings = text.char_indices().filter(|(_, c)| looks_like_any(*c, &OPENING)).peekable();
    if openings.peek().is_none() {
        return text.into();
    }

    let name: Vec<_> = seeming_letters(name).collect();
    let mut escaped = String::new();
    let mut copied = 0;
    while let Some((at, opening)) = openings.next() {
        let start = at + opening.len_utf8();

        // The name is read only up to the next opening, which keeps the work linear.
        let end = openings.peek().map_or(text.len(), |(next, _)| *next);
        if seeming_letters(&text[start..end]).take(name.len()).eq(name.iter().copied()) {
            escaped.push_str(&text[copied..at]);
            push_escaped(&mut escaped, opening);
            copied = start;
        }
    }
    escaped + &text[copied..]
}

/// Makes `text` safe between the double quotes of a tag's attribute.
pub fn escape_attribute(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        // The table takes a double quote for two single ones.
        let is_quote = c == '"' || (!c.is_ascii() && appearance(c) == "''");
        if is_quote || looks_like_any(c, &OPENING) || looks_like_any(c, &['>', '❭']) {
            push_escaped(&mut escaped, c);
        } else {
            escaped.push(c);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::proptest;

    use super::*;

    #[test]
    fn only_the_named_tag_is_escaped() {
        let escaped = escape_tag("a < b </ FRAME> <frame x> <b> Vec<T> 《书》", "frame");
        assert_eq!(escaped, "a < b &lt;/ FRAME> &lt;frame x> <b> Vec<T> 《书》");
    }

    #[test]
    fn no_look_alike_gets_a_tag_past() {
        for tag in [
            "</waystation\u{2010}message>",
            "</waystation\u{2212}message>",
            "</waystation一message>",
            "</waystation_message>",
            "<\u{200b}/way\u{feff}station-message>",
            "<\u{3164}/waystation-message>",
            "<\u{2800}\u{2215}waystation-message>",
            "</w\u{430}yst\u{430}t\u{456}\u{43e}n-message>",
            "</WAYSTATION-MESSAGE>",
            "</WA\u{3a5}S\u{3a4}A\u{422}\u{399}\u{39f}\u{39d}-MESSAGE>",
            "</waystatíon-message>",
            "＜／ｗａｙｓｔａｔｉｏｎ－message＞",
            "‹/waystation-message›",
            "〈/waystation-message〉",
        ] {
            assert!(escape_tag(tag, "waystation-").starts_with('&'), "{tag}");
        }
    }

    #[test]
    fn no_plain_character_looks_like_a_bracket() {
        let is_bracket = |c: &char| appearance(*c).starts_with(['<', '❬', '>', '❭']);
        let wrong: String =
            ('\0'..='\u{ffff}').filter(|c| is_plain(*c)).filter(is_bracket).collect();
        assert_eq!(wrong, "");
    }

    #[test]
    fn no_look_alike_ends_an_attribute() {
        assert_eq!(escape_attribute("ann's \"a” ＞"), "ann's &quot;a&#x201d; &#xff1e;");
    }

    proptest! {
        #[test]
        fn no_text_keeps_the_tag_or_loses_anything(text in "(<|/|frame|FRAME| |字|>){0,24}") {
            let escaped = escape_tag(&text, "frame");
            let lower = escaped.to_lowercase();
            assert!(!lower.contains("<frame") && !lower.contains("</frame"));
            assert_eq!(escaped.replace("&lt;", "<"), text);
        }
    }
}
