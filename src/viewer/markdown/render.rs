//! Turns the parser's events into those that are safe to show, and checks that they leave nothing out.

use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, HeadingLevel, LinkType, OffsetIter, Options, Parser, Tag,
    TagEnd, html::push_html,
};

use super::{
    highlight::highlighted,
    is_safe_link,
    masking::{mask, unmask, unmask_char},
};

/// A short text can make a table of 100,000 cells, which stalls a browser.
const MAX_EVENTS: usize = 10_000;
/// What headings, quotations, lists, rules, tables and bold text are written with.
const LAYOUT_MARKS: &str = "#>-*=|:~";

/// A text that cannot be rendered whole is shown as it was written.
pub fn render(text: &str) -> Markup {
    let rendered = mask(text).and_then(|source| Renderer::new(&source).run());
    rendered.unwrap_or_else(|| html! { p.raw { (text) } })
}

struct Renderer<'a> {
    /// The masked text.
    source: &'a str,
    parser: OffsetIter<'a>,
    events: Vec<Event<'a>>,
    /// The HTML that closes each span that is open.
    span_ends: Vec<String>,
    /// All of the source up to here is shown, or is layout.
    shown_until: usize,
}

impl<'a> Renderer<'a> {
    fn new(source: &'a str) -> Self {
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
        let parser = Parser::new_ext(source, options).into_offset_iter();
        Self { source, parser, events: Vec::new(), span_ends: Vec::new(), shown_until: 0 }
    }

    fn run(mut self) -> Option<Markup> {
        while let Some((event, range)) = self.parser.next() {
            if self.events.len() >= MAX_EVENTS {
                return None;
            }
            self.handle(event, range)?;
        }
        self.show(self.source.len()..self.source.len())?;
        let mut rendered = String::new();
        push_html(&mut rendered, self.events.into_iter());
        Some(PreEscaped(rendered))
    }

    /// Notes that `range` is shown. It fails if the parser has skipped text before it, as it does
    /// with the cells of a row that has more than its table's head.
    fn show(&mut self, range: Range<usize>) -> Option<()> {
        let skipped = self.source.get(self.shown_until..range.start).unwrap_or_default();
        if !skipped.chars().all(|c| c.is_whitespace() || LAYOUT_MARKS.contains(c)) {
            return None;
        }
        self.shown_until = self.shown_until.max(range.end);
        Some(())
    }

    fn push_html(&mut self, html: impl Into<String>) {
        self.events.push(Event::InlineHtml(html.into().into()));
    }

    fn push_text(&mut self, masked: &str) {
        self.events.push(Event::Text(unmask(masked).into()));
    }

    fn open_span(&mut self, start: impl Into<String>, end: impl Into<String>) {
        self.push_html(start);
        self.span_ends.push(end.into());
    }

    fn handle(&mut self, event: Event<'a>, range: Range<usize>) -> Option<()> {
        match event {
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.show(range)?;
                self.push_text(&text);
            }
            Event::Code(code) => {
                self.show(range)?;
                self.events.push(Event::Code(unmask(&code).into()));
            }
            Event::SoftBreak => self.events.push(Event::HardBreak),
            Event::Start(tag) => self.start(tag, range)?,
            Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough) => {
                let end = self.span_ends.pop()?;
                self.push_html(end);
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                // The rest is its address, which the link shows when it is pointed at.
                self.shown_until = range.end;
                let end = self.span_ends.pop()?;
                self.push_html(end);
            }
            Event::End(TagEnd::HtmlBlock) => self.push_html("</p>"),
            Event::End(TagEnd::Heading(level)) => {
                self.events.push(Event::End(TagEnd::Heading(lowered(level))));
            }
            event => self.events.push(event),
        }
        Some(())
    }

    fn start(&mut self, tag: Tag<'a>, range: Range<usize>) -> Option<()> {
        match tag {
            // Nothing tells `*this*` from a glob, so its asterisks always stay.
            Tag::Emphasis if self.stands_alone(&range, 1) => self.open_span("*<em>", "</em>*"),
            Tag::Emphasis => self.open_span("*", "*"),
            Tag::Strong if self.stands_alone(&range, 2) => self.open_span("<strong>", "</strong>"),
            Tag::Strong => self.open_span("**", "**"),
            Tag::Strikethrough if !self.source[range.clone()].starts_with("~~") => {
                self.open_span("~", "~");
            }
            Tag::Strikethrough if self.stands_alone(&range, 2) => self.open_span("<del>", "</del>"),
            Tag::Strikethrough => self.open_span("~~", "~~"),
            // An image is a link to it.
            Tag::Link { link_type, dest_url, title, .. }
            | Tag::Image { link_type, dest_url, title, .. } => {
                let scheme = if link_type == LinkType::Email { "mailto:" } else { "" };
                self.link(&format!("{scheme}{}", unmask(&dest_url)), !title.is_empty(), range)?;
            }
            Tag::CodeBlock(kind) => self.code_block(&kind, range)?,
            Tag::Item => self.item(range)?,
            Tag::HtmlBlock => self.push_html("<p class=\"raw\">"),
            // Alignment would be an inline style, which the page's policy forbids.
            Tag::Table(columns) => {
                self.events.push(Event::Start(Tag::Table(vec![Alignment::None; columns.len()])));
            }
            Tag::Heading { level, id, classes, attrs } => {
                let level = lowered(level);
                self.events.push(Event::Start(Tag::Heading { level, id, classes, attrs }));
            }
            tag => self.events.push(Event::Start(tag)),
        }
        Some(())
    }

    /// Whether the `width` marks at each end of `span` enclose whole words. In `**/src/**` and in
    /// `2**8 + 2**4` they are parts of words. Chinese has no blanks, so its characters join nothing.
    fn stands_alone(&self, span: &Range<usize>, width: usize) -> bool {
        let joins = |c: char| c.is_ascii_alphanumeric() || "/\\_$%@^=".contains(c);
        let before = self.source[..span.start].trim_end_matches('*').chars().next_back();
        let is_joined_before =
            before.map(unmask_char).is_some_and(|c| joins(c) || ".)]}".contains(c));
        let mut after = self.source[span.end..].trim_start_matches('*').chars().map(unmask_char);
        let is_joined_after = match after.next() {
            Some('.') => after.next().is_some_and(|c| joins(c) || c == '{'),
            next => next.is_some_and(|c| joins(c) || "([{".contains(c)),
        };
        let inner = unmask(&self.source[span.start + width..span.end - width]);
        let is_path = inner.starts_with(['/', '\\', '.']) || inner.ends_with(['/', '\\']);
        !is_joined_before && !is_joined_after && !is_path
    }

    fn link(&mut self, url: &str, has_title: bool, range: Range<usize>) -> Option<()> {
        let written = &self.source[range.clone()];
        let is_autolink = written.starts_with('<');
        let label_at = if written.starts_with('!') { 2 } else { 1 };
        let has_label = !written[label_at..].trim_start().starts_with(']');
        let label = unmask(written[label_at..].split("](").next()?);
        let shows_other_address =
            !is_autolink && label != url && (label.contains("://") || label.contains("www."));
        if !is_safe_link(url) || has_title || !has_label || shows_other_address {
            // Such as `handlers[0](event)`.
            self.skip_to_end()?;
            self.push_text(written);
            return self.show(range);
        }
        let anchor = html! { a href=(url) title=(url) rel="noreferrer" target="_blank" {} };
        let anchor = anchor.0.replace("</a>", "");
        if is_autolink {
            self.open_span(format!("&lt;{anchor}"), "</a>&gt;");
        } else {
            self.open_span(anchor, "</a>");
        }
        self.show(range.start..range.start + label_at)
    }

    /// Passes over the rest of the tag that has just started, and returns the text within it.
    fn skip_to_end(&mut self) -> Option<String> {
        let mut text = String::new();
        let mut depth = 1;
        while depth > 0 {
            match self.parser.next()?.0 {
                Event::Start(_) => depth += 1,
                Event::End(_) => depth -= 1,
                Event::Text(part) => text.push_str(&part),
                _ => {}
            }
        }
        Some(text)
    }

    fn code_block(&mut self, kind: &CodeBlockKind, range: Range<usize>) -> Option<()> {
        let code = unmask(&self.skip_to_end()?);
        let info = match kind {
            CodeBlockKind::Fenced(info) => unmask(info),
            CodeBlockKind::Indented => String::new(),
        };
        let block = html! {
            @if !info.is_empty() { p.info { (info) } }
            pre tabindex="0" { code { (highlighted(&code, &info).unwrap_or_else(|| html! { (code) })) } }
        };
        self.push_html(block);
        self.show(range)
    }

    /// An item of a numbered list keeps its own number. A browser would count on from the first.
    fn item(&mut self, range: Range<usize>) -> Option<()> {
        let written = self.source[range.clone()].trim_start();
        let digits = written.split(|c: char| !c.is_ascii_digit()).next()?;
        if digits.is_empty() {
            self.events.push(Event::Start(Tag::Item));
            return Some(());
        }
        if digits.len() > 1 && digits.starts_with('0') {
            return None;
        }
        self.push_html(format!("<li value=\"{digits}\">"));
        let start = range.end - written.len();
        self.show(start..start + digits.len() + ".".len())
    }
}

/// Moves a heading below the page's own headings.
fn lowered(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 3).unwrap_or(HeadingLevel::H6)
}
