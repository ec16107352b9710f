//! One record of working memory. Its text is never Markdown: a rule must read exactly as it is stored.

use maud::{Markup, html};
use waystation_memory::{db::Stored, ids::Place, recall::Hit};
use waystation_protocol::{
    memory::{Anchor, Kind, RecordId, Status, Strength, ThreadId},
    workspace::Project,
};

use super::{
    bits::{Tone, copyable, tag, time, who},
    forms::Form,
};
use crate::viewer::{
    control::{Control, MemoryControl},
    markdown::is_safe_link,
    visit::Visit,
};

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
            div.controls.small { (controls(v, place, &hit)) }
        }
    }
}

fn controls(v: &Visit, place: Place, hit: &Hit) -> Markup {
    let form = |control: fn(RecordId) -> MemoryControl, label| {
        Form::new(Control::Memory(place.0, control(hit.id.clone())), label)
    };
    let is_current = hit.status.is_live() || hit.status == Status::Pending;
    let is_confirmable = matches!(hit.kind, Some(Kind::Rule | Kind::Fact))
        && (hit.outside || hit.strength != Strength::UserSaid);
    let retracting = v.t(
        "No session is given it any more. It stays in the history.",
        "会话不会再读到它，但它仍留在历史里。",
    );
    let erasing = v.t(
        "Its text is erased for good, with every record that repeats it, also where it was shared.",
        "它的内容会被永久抹除，重复这段内容的记录和已共享出去的副本也一样。",
    );
    html! {
        @if is_current && is_confirmable { (form(MemoryControl::Confirm, v.t("Confirm as mine", "确认是我的意思")).render(v)) }
        @if is_current {
            (form(MemoryControl::Retract, v.t("Retract", "撤回")).with_note(v.t("Why (optional)", "理由（可不填）")).confirmed(retracting).render(v))
        }
        @if hit.status != Status::Erased { (form(MemoryControl::Erase, v.t("Erase", "抹除")).confirmed(erasing).render(v)) }
    }
}

pub fn add(v: &Visit, place: Place, kind: Kind) -> Markup {
    let label = format!("{}{}", v.t("Add a ", "添加"), v.ui_language.word(kind));
    let form = Form::new(Control::Memory(place.0, MemoryControl::Add(kind)), &label);
    form.main()
        .with_line(v.t("One line, in your own words", "用你自己的话，写一行"))
        .folded()
        .render(v)
}
