//! Other sessions' Markdown as HTML. Only the tags that Markdown itself makes get through, and they load nothing.

use std::{
    collections::HashMap,
    sync::{LazyLock, Mutex, PoisonError},
};

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd, html::push_html,
};
use syntect::{
    html::{ClassStyle, ClassedHTMLGenerator},
    parsing::SyntaxSet,
    util::LinesWithEndings,
};

/// Texts with code, which a live page would otherwise highlight every second.
const CACHED: usize = 1_000;
/// Some grammars take very long over a long line.
const MAX_LINE_BYTES: usize = 400;
/// A short text can make a table of 100,000 cells, which stalls a browser.
const MAX_EVENTS: usize = 10_000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);

#[derive(Default)]
pub struct Markdown(Mutex<HashMap<String, Markup>>);

impl Markdown {
    pub fn render(&self, text: &str) -> Markup {
        if !text.contains("```") && !text.contains("~~~") {
            return render(text);
        }
        let mut cache = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if cache.len() >= CACHED {
            cache.clear();
        }
        cache.entry(text.into()).or_insert_with(|| render(text)).clone()
    }
}

pub fn is_safe_link(url: &str) -> bool {
    ["http://", "https://", "mailto:"].iter().any(|scheme| url.starts_with(scheme))
}

fn render(text: &str) -> Markup {
    let mut parser = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let (mut events, mut link_ends) = (Vec::new(), Vec::new());
    let ours = |markup: String| Event::InlineHtml(markup.into());
    while let Some(event) = parser.next() {
        if events.len() == MAX_EVENTS {
            return html! { p.raw { (text) } };
        }
        events.push(match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::HtmlBlock) => ours("<p class=\"raw\">".into()),
            Event::End(TagEnd::HtmlBlock) => ours("</p>".into()),
            Event::SoftBreak => Event::HardBreak,
            // An image is a link to it.
            Event::Start(Tag::Link { dest_url, link_type, .. } | Tag::Image { dest_url, link_type, .. }) => {
                let url = if link_type == pulldown_cmark::LinkType::Email { format!("mailto:{dest_url}") } else { dest_url.to_string() };
                let (link, address) = (html! { a href=(url) title=(url) rel="noreferrer" target="_blank" {} }.0, html! { " (" (url) ")" }.0);
                let (start, end) = if is_safe_link(&url) { (link.replace("</a>", ""), "</a>".into()) } else { (String::new(), address) };
                link_ends.push(end);
                ours(start)
            }
            Event::End(TagEnd::Link | TagEnd::Image) => ours(link_ends.pop().unwrap_or_default()),
            // Alignment would be an inline style, which the page's policy forbids.
            Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
            Event::Start(Tag::Heading { level, .. }) => Event::Start(Tag::Heading { level: lowered(level), id: None, classes: Vec::new(), attrs: Vec::new() }),
            Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(lowered(level))),
            Event::Start(Tag::CodeBlock(kind)) => {
                let lines = parser.by_ref().map_while(|event| if let Event::Text(text) = event { Some(text.into_string()) } else { None });
                let (code, language): (String, _) = (lines.collect(), if let CodeBlockKind::Fenced(info) = &kind { info } else { "" });
                ours(html! { pre tabindex="0" { code { (highlighted(&code, language).unwrap_or_else(|| html! { (code) })) } } }.0)
            }
            event => event,
        });
    }
    let mut rendered = String::new();
    push_html(&mut rendered, events.into_iter());
    PreEscaped(rendered)
}

/// Below the page's own headings.
fn lowered(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 3).unwrap_or(HeadingLevel::H6)
}

fn highlighted(code: &str, info: &str) -> Option<Markup> {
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

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};

    use super::*;

    #[test]
    fn tables_code_and_links_are_rendered() {
        let page = render("|a|\n|-:|\n|1|\n\n```rust\nfn f() {}\n```\n[x](https://a.example) ![y](https://b.example/i.png) [z](/memory)").0;
        for part in
            ["<td>1</td>", "hl-function", "href=\"https://a.example\"", ">y</a>", "z (/memory)"]
        {
            assert!(page.contains(part), "{part}: {page}");
        }
    }

    #[test]
    fn a_vast_table_stays_text() {
        let text =
            format!("{}\n{}\n{}", "|a".repeat(2_000), "|-".repeat(2_000), "b\n".repeat(4_000));
        assert_eq!(render(&text).0, format!("<p class=\"raw\">{text}</p>"));
    }

    proptest! {
        #[test]
        fn no_text_makes_a_tag_or_an_attribute_of_its_own(parts in prop::collection::vec(select(&[
            "<script>", "</code>", "<img src=x onerror=1>", "<!--", "\"", "'", " ", "\n", "\n\n", "```", "```html\n", "`", "[a](", "![a](", ")",
            "javascript:1", "https://a.example/", "&#106;avascript:", "<", ">", "|a|\n|:-|\n", "# ", "{#id}", "[a]: ", "[a]", "a@b.example",
        ][..]), 0..24)) {
            let allowed = regex_lite::Regex::new(concat!(
                r#"</?(p|a|h[456]|br /|hr /|em|strong|del|code|pre|span|blockquote|[ou]l|li|table|thead|tbody|t[rhd])>|<p class="raw">|"#,
                r#"<pre tabindex="0">|<span class="[^"<>]*">|<a href="(https?|mailto):[^"<>]*" title="[^"<>]*" rel="noreferrer" target="_blank">"#,
            )).unwrap();
            let page = render(&parts.concat()).0;
            prop_assert!(!allowed.replace_all(&page, "").contains('<'), "{}", page);
        }
    }
}
