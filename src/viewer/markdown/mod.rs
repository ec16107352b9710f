//! Other sessions' Markdown as HTML. Only the tags that Markdown itself makes get through, and they load
//! nothing. No word loses a character: where a mark could be part of one, it is shown.

mod highlight;
mod masking;
mod render;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use maud::Markup;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use render::render;

/// How many texts with code are cached. A live page would otherwise highlight them every second.
const CACHED: usize = 1_000;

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

/// The words of a text, without the marks that `render` would turn into layout.
pub fn plain(text: &str) -> String {
    let Some(source) = masking::mask(text) else { return text.into() };
    let mut words = String::new();
    for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
        match event {
            Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => {
                words += &text
            }
            // As in `src/*/mod.rs`.
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => words.push('*'),
            Event::Start(Tag::Strong | Tag::Link { .. })
            | Event::End(TagEnd::Strong | TagEnd::Link) => {}
            _ => words.push(' '),
        }
    }
    masking::unmask(&words)
}

pub fn is_safe_link(url: &str) -> bool {
    ["http://", "https://", "mailto:"].iter().any(|scheme| url.starts_with(scheme))
}
