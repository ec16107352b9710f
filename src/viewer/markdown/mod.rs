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

pub fn is_safe_link(url: &str) -> bool {
    ["http://", "https://", "mailto:"].iter().any(|scheme| url.starts_with(scheme))
}
