//! Colours for a block of code.

use std::sync::LazyLock;

use maud::{Markup, PreEscaped};
use syntect::{
    html::{ClassStyle, ClassedHTMLGenerator},
    parsing::SyntaxSet,
    util::LinesWithEndings,
};

/// Some grammars take very long over a long line.
const MAX_LINE_BYTES: usize = 400;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);

/// None if `info`, the text after the opening fence, names no language that is known.
pub fn highlighted(code: &str, info: &str) -> Option<Markup> {
    let name = info.split([' ', ',']).next()?.to_lowercase();
    let language = match name.as_str() {
        "" => return None,
        "ts" | "typescript" | "tsx" | "jsx" | "jsonc" => "js",
        "shell" | "console" => "sh",
        "toml" | "ini" => "properties",
        other => other,
    };
    let syntax = SYNTAXES.find_syntax_by_token(language)?;
    if code.lines().any(|line| line.len() > MAX_LINE_BYTES) {
        return None;
    }

    let mut spans = ClassedHTMLGenerator::new_with_class_style(
        syntax,
        &SYNTAXES,
        ClassStyle::SpacedPrefixed { prefix: "hl-" },
    );
    for line in LinesWithEndings::from(code) {
        spans.parse_html_for_line_which_includes_newline(line).ok()?;
    }
    Some(PreEscaped(spans.finalize()))
}
