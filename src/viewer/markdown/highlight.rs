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
    let language =
        match &*info.split([' ', ',']).next().filter(|name| !name.is_empty())?.to_lowercase() {
            "ts" | "typescript" | "tsx" | "jsx" | "jsonc" => "js".into(),
            "shell" | "console" => "sh".into(),
            "toml" | "ini" => "properties".into(),
            other => other.to_owned(),
        };
    let syntax = SYNTAXES
        .find_syntax_by_token(&language)
        .filter(|_| code.lines().all(|line| line.len() <= MAX_LINE_BYTES))?;
    let mut spans = ClassedHTMLGenerator::new_with_class_style(
        syntax,
        &SYNTAXES,
        ClassStyle::SpacedPrefixed { prefix: "hl-" },
    );
    LinesWithEndings::from(code)
        .try_for_each(|line| spans.parse_html_for_line_which_includes_newline(line))
        .ok()?;
    Some(PreEscaped(spans.finalize()))
}
