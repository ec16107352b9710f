//! Which key an unknown one was meant to be.

/// Whether `written` is `known` misspelt, or without its unit.
pub(super) fn is_misspelling(written: &str, known: &str) -> bool {
    let written = letters(written);
    let known = letters(known);
    ["ms", "mb"].iter().any(|unit| known.strip_suffix(unit) == Some(&written))
        || strsim::osa_distance(&written, &known) <= 1 + known.len() / 10
}

/// A section's key at the top of the file, or the other way round.
pub(super) fn is_misplaced(written: &str, known: &str) -> bool {
    match (written.rsplit_once('.'), known.rsplit_once('.')) {
        (None, Some((_, name))) => letters(written) == letters(name),
        (Some((_, name)), None) => letters(name) == letters(known),
        _ => false,
    }
}

/// The file mixes `camelCase` and `snake_case`, so people do too.
fn letters(key: &str) -> String {
    key.replace(['_', '-'], "").to_lowercase()
}
