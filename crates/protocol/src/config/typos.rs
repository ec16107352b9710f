//! Recognises an unknown key as a typo for a known one.

/// Whether `written` is `known` misspelt, or without its unit.
pub(super) fn is_misspelling(written: &str, known: &str) -> bool {
    let written = letters(written);
    let known = letters(known);
    let lacks_unit = ["ms", "mb"].iter().any(|unit| known.strip_suffix(unit) == Some(&written));
    let max_edits = 1 + known.len() / 10;
    lacks_unit || strsim::osa_distance(&written, &known) <= max_edits
}

/// Whether `written` is a section's key at the top of the file, or a top-level key inside a
/// section.
pub(super) fn is_misplaced(written: &str, known: &str) -> bool {
    match (written.rsplit_once('.'), known.rsplit_once('.')) {
        (None, Some((_, name))) => letters(written) == letters(name),
        (Some((_, name)), None) => letters(name) == letters(known),
        _ => false,
    }
}

/// Returns `key` without case and separators. The file mixes `camelCase` and `snake_case`, so
/// people mix them up.
fn letters(key: &str) -> String {
    key.replace(['_', '-'], "").to_lowercase()
}
