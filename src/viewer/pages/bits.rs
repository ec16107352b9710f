//! Small things that several pages show.

use maud::{Markup, Render, html};
use waystation_protocol::{
    ids::StationId,
    ledger::CollabState,
    mail::{Author, Message},
    session::Presence,
    text::clip,
    time::Timestamp,
};
use waystation_rules::view::CollabView;

use crate::{
    describe::{Field, Style, without_colours},
    viewer::{markdown, visit::Visit},
};

/// What a colour means. It always comes with words or a sign that mean the same.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Tone {
    Plain,
    Good,
    Busy,
    Warn,
    Bad,
}

pub fn tag(tone: Tone, text: impl Render) -> Markup {
    html! { span.tag.(tone) { (text) } }
}

/// The script puts it in the reader's own zone.
pub fn time(ts: Timestamp) -> Markup {
    html! { time datetime=(ts) { (ts.to_string()[..16].replace('T', " ")) " UTC" } }
}

pub fn who(author: &Author) -> Markup {
    let known_by =
        format!("{} · {}", author.seat.session.code(), author.seat.station.fingerprint());
    html! { span.who title=(known_by) { b { bdi { (author.name) } } " " span.dim { "@" bdi { (author.identity_name) } } } }
}

pub fn presence(v: &Visit, presence: Option<Presence>) -> Markup {
    let tone = match presence {
        Some(Presence::Idle | Presence::Online) => Tone::Good,
        Some(Presence::Busy) => Tone::Busy,
        Some(Presence::Waiting) => Tone::Warn,
        _ => Tone::Plain,
    };
    html! {
        @if let Some(presence) = presence { span.presence.(tone) { (v.ui_language.word(presence)) } }
        @else if v.has_core() { span.dim { (v.t("no link", "未连接")) } }
    }
}

/// Tags for a collab's mode, and for whatever is unusual about it.
pub fn marks(v: &Visit, me: StationId, it: &CollabView) -> Markup {
    let tone = if it.state == CollabState::Frozen { Tone::Bad } else { Tone::Plain };
    html! {
        span.marks {
            (tag(Tone::Plain, v.ui_language.word(it.mode)))
            @if it.state != CollabState::Active { (tag(tone, v.ui_language.word(it.state))) }
            @if !it.state.has_ended() && it.is_over_for(me) { (tag(Tone::Plain, v.t("left", "已离开"))) }
            @if it.archived_at.is_some() { (tag(Tone::Plain, v.t("archived", "已归档"))) }
            @if it.lasting && !it.state.has_ended() { (tag(Tone::Plain, v.t("lasting", "长期"))) }
            @if it.is_muted() { (tag(Tone::Warn, v.t("🔇 muted", "🔇 已静音"))) }
        }
    }
}

/// The value of `aria-current`, which only the current tab has.
pub fn aria_current(is_current: bool) -> Option<&'static str> {
    if is_current { Some("true") } else { None }
}

/// A text as Markdown, and on request as it was written.
pub fn prose(v: &Visit, text: &str) -> Markup {
    html! {
        details.source {
            summary title=(v.t("Show the text as it was written", "显示原始文本")) { (v.t("Raw", "原文")) }
            div.raw { (text.replace('\u{1b}', "␛")) }
        }
        div.text { (v.viewer.markdown.render(&without_colours(text))) }
    }
}

/// The start of a text, on one line and without its Markdown.
pub fn gist(text: &str, chars: usize) -> String {
    // Marks take up room too, so more is read than is shown.
    let start = without_colours(&clip(text, 4 * chars));
    one_line(&markdown::plain(&start), chars)
}

pub fn one_line(text: &str, chars: usize) -> String {
    clip(&text.split_whitespace().collect::<Vec<_>>().join(" "), chars)
}

/// A message's text. A worker's starts with its name, which a page shows already.
pub fn words<'a>(from: &Author, message: &'a Message) -> &'a str {
    let text = message.text.as_str();
    text.strip_prefix(&format!("@{} ", from.name)).unwrap_or(text)
}

pub fn fields(v: &Visit, fields: &[Field]) -> Markup {
    let tone = |line: &str| match line.as_bytes() {
        [b'+', ..] => "hl-inserted",
        [b'-', ..] => "hl-deleted",
        [b'@', b'@', ..] => "hl-entity",
        _ => "",
    };
    html! { @for Field { name, value, style } in fields {
        div.field {
            @if !name.is_empty() { span.dim { (name) } }
            @match style {
                Style::Markdown => div { (prose(v, value)) },
                Style::Words => p.raw { (value) },
                Style::Exact => pre.exact { code { (value) } },
                Style::Diff => pre.exact { code { @for line in value.split_inclusive('\n') { span class=(tone(line)) { (line) } } } },
            }
        }
    } }
}

/// An element's id for something that a session has named.
pub fn anchor(kind: &str, name: impl AsRef<[u8]>) -> String {
    format!("{kind}-{}", hex::encode(name))
}

pub fn copyable(v: &Visit, text: impl ToString) -> Markup {
    let text = text.to_string();
    html! { button.copy type="button" value=(text) title=(v.t("Copy", "复制")) data-done=(v.t("copied", "已复制")) { code { (text) } } }
}

pub fn empty(text: &str) -> Markup {
    html! { p.empty { (text) } }
}
