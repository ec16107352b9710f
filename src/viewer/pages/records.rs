//! One record of working memory. Its text is never Markdown: a rule must read exactly as it is stored.

use maud::{Markup, html};
use waystation_memory::{db::Stored, ids::Place, recall::Hit};
use waystation_protocol::{
    memory::{Anchor, Kind, Status, Strength, ThreadId},
    workspace::Project,
};

use super::bits::{Tone, copyable, tag, time, who};
use crate::viewer::{markdown::is_safe_link, visit::Visit};

pub fn thread_path(place: Place, thread: &ThreadId) -> String {
    format!("/memory/{}/threads/{thread}", place.0)
}

pub fn record(v: &Visit, project: &Project, stored: Stored) -> Markup {
    let place = stored.place;
    let hit = Hit::new(stored, project).shortened();
    html! {
        article.message.past[!hit.status.is_live()] #(hit.id) {
            div.head {
                @if let Some(kind) = hit.kind { (tag(Tone::Plain, v.ui_language.word(kind))) }
                @if let Some((id, name)) = hit.topic_id.as_ref().zip(hit.topic_name.as_ref()) {
                    a href=(v.link(&thread_path(place, id))) { b { bdi { (name) } } }
                    @if hit.kind == Some(Kind::State) { (copyable(v, id)) }
                }
                @if hit.status != Status::Active { (tag(Tone::Plain, v.ui_language.word(hit.status))) }
                @if hit.is_unverified() { (tag(Tone::Warn, v.t("unverified", "未核实"))) }
                @else if hit.strength != Strength::Inferred { (tag(Tone::Good, v.ui_language.word(hit.strength))) }
                @if hit.stale { (tag(Tone::Warn, v.t("stale", "锚点已失效"))) }
                @if let Some(author) = &hit.author {
                    (tag(Tone::Busy, if hit.outside { v.t("from outside", "来自他人") } else { v.t("shared", "已共享") })) (who(author))
                }
                span.when { (time(hit.updated_at)) }
            }
            p.raw { (hit.body) }
            dl {
                @if let Some(next) = &hit.next { @if !next.is_empty() { dt { (v.t("Next", "下一步")) } dd { (next) } } }
                @if let Some(criteria) = &hit.criteria { dt { (v.t("Criteria", "判据")) } dd { (criteria) } }
                @if let Some(quote) = &hit.quote { dt { (v.t("Quote", "原话")) } dd { q { (quote) } } }
                @match &hit.anchor {
                    Anchor::Turn => {}
                    Anchor::File { .. } => { dt { (v.t("Anchor", "锚点")) } dd { code { (hit.anchor.target().unwrap_or_default()) } } }
                    Anchor::Url { url } => {
                        @let href = if is_safe_link(url) { Some(url) } else { None };
                        dt { (v.t("Anchor", "锚点")) } dd { a href=[href] rel="noreferrer" target="_blank" { (url) } }
                    }
                }
                dt { "ID" } dd { (copyable(v, &hit.id)) }
            }
        }
    }
}
