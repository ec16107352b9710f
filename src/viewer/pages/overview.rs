//! The first page: what waits for a person, then collabs, sessions and stations.

use std::time::Duration;

use axum::response::Response;
use maud::{Markup, html};
use waystation_protocol::{
    ask::Matter,
    dispatch::Trust,
    ids::{SeatId, StationId},
    mode::ModeName,
    session::Presence,
    text::Name,
};
use waystation_rules::{view::CollabView, world::Station};
use waystation_store::reader::{CollabReader, MessageRow, Window};

use super::{
    Page, asks,
    bits::{Tone, empty, gist, marks, presence, tag, time, words},
    forms, needs, past, tasks,
};
use crate::{
    collab_lookup::CollabLookup,
    viewer::visit::{CoreState, Visit},
};

/// How long a failed message is listed, unless it is dismissed.
const FAILURES_FOR: Duration = Duration::from_secs(24 * 60 * 60);

pub async fn show(visit: Visit) -> Response {
    visit.render(page).await
}

fn page(v: &Visit) -> anyhow::Result<Page> {
    let lookup = CollabLookup::open(&v.viewer.root)?;
    let with_last =
        |collab: CollabReader| anyhow::Ok((collab.take(Window::Newest, 1)?.pop(), collab));
    let current = lookup.reader.current_collabs()?;
    let mut all = current.into_iter().map(with_last).collect::<Result<Vec<_>, _>>()?;
    // By name, so that no card moves under the pointer.
    all.sort_by_key(|(_, collab)| (collab.view.name.clone(), collab.view.id));

    let known = lookup.reader.stations()?;
    let mut needs: Vec<_> =
        all.iter().flat_map(|(_, collab)| needs::of_collab(v, collab)).collect();
    for failed in lookup.reader.failed_mail(v.now - FAILURES_FOR)? {
        let collab = all.iter().find(|(_, collab)| collab.view.id == failed.collab);
        if let Some((_, collab)) = collab {
            needs.push(needs::failed_mail(v, collab, &failed));
        } else if let Ok(Some(ended)) = lookup.reader.collab(failed.collab) {
            needs.push(needs::failed_mail(v, &ended, &failed));
        }
    }

    all.retain(|(_, collab)| !collab.view.seats.is_empty() && !collab.view.is_over_for(lookup.me));
    let (direct, open): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|(_, collab)| collab.view.mode == ModeName::Direct);
    let seated: Vec<_> = open.iter().map(|(_, collab)| &collab.view).collect();

    let body = html! {
        h1.unseen { (v.t("Team", "团队")) }
        (needs_you(v, &lookup, &needs)?)
        @if !direct.is_empty() {
            section #direct {
                h2 { (v.t("Direct mail", "私信")) }
                div.cards { @for (last, collab) in &direct { (card(v, lookup.me, &collab.view, last.as_ref())) } }
            }
        }
        section #collabs {
            div.spread { h2 { (v.t("Collabs", "协作")) } a href=(v.link("/past")) { (past::title(v)) } }
            @if open.is_empty() {
                (empty(v.t("No session here is in a collab. Start one with /ws-collab or /ws-discuss.", "本机还没有会话参加协作。可以用 /ws-collab 或 /ws-discuss 发起。")))
            } @else {
                div.cards { @for (last, collab) in &open { (card(v, lookup.me, &collab.view, last.as_ref())) } }
            }
        }
        section #sessions { h2 { (v.t("Sessions", "会话")) } (sessions(v, &lookup, &seated)?) }
        section #stations { h2 { (v.t("Stations", "驿站")) } (stations(v, &lookup, known)) }
    };
    Ok(Page { title: v.t("Team", "团队").into(), body, ..Page::default() })
}

fn needs_you(v: &Visit, lookup: &CollabLookup, needs: &[Markup]) -> anyhow::Result<Markup> {
    let mut asks = v.console.asks.clone();
    // These hold a session up, and a worker's runs out.
    asks.sort_by_key(|ask| !matches!(ask.content.matter, Matter::Permission(_)));
    let unlisted = if v.core == CoreState::Stopped { lookup.reader.open_asks()? } else { 0 };
    let unreachable = v.console.paired.iter().filter(|paired| !paired.is_linked);
    let unreachable: Vec<_> = unreachable.map(|paired| paired.name.quoted()).collect();
    Ok(html! {
        section #needs tabindex="-1" {
            div.spread { h2 { (v.t("Needs you", "等你处理")) } a href=(v.link("/history")) { (v.t("What you have done", "操作记录")) } }
            @for ask in &asks { (asks::card(v, ask)) }
            @if !needs.is_empty() { ul #other-needs .rows.urgent { @for need in needs { (need) } } }
            @if unlisted > 0 {
                p #unlisted .empty { (v.ui_language.counted(unlisted as usize, "ask", "件事")) (v.t(" waited when the core stopped. Start it to see them.", "在核心停止时还在等你。启动核心即可查看。")) }
            } @else if asks.is_empty() && needs.is_empty() { (empty(v.t("Nothing waits for you.", "没有需要你处理的事。"))) }
            @if !unreachable.is_empty() {
                p #unreachable .dim { (v.t("There may be more on paired stations that do not answer: ", "这些已配对的驿站没有响应，上面可能还有别的事：")) (unreachable.join(", ")) }
            }
        }
    })
}

fn card(v: &Visit, me: StationId, it: &CollabView, last: Option<&MessageRow>) -> Markup {
    html! {
        article.card #{"c-" (it.id)} {
            h3 { a.cover href=(v.collab_link(it.id)) { bdi { (it.name) } } (marks(v, me, it)) }
            @if let Some(topic) = &it.topic { p { (topic) } }
            p.dim { (it.members().map(|seat| seat.who.name.as_str()).collect::<Vec<_>>().join(", ")) }
            @if it.mode.has_tasks() { (tasks::tally(v, it)) }
            @if let Some(MessageRow { ts, from, message, .. }) = last {
                p.last { (time(*ts)) " " b { bdi { (from.name) } } " " (gist(words(from, message), 90)) }
            }
        }
    }
}

/// The table of this station's sessions, and of those that share a collab with one.
fn sessions(v: &Visit, lookup: &CollabLookup, collabs: &[&CollabView]) -> anyhow::Result<Markup> {
    let own = lookup.reader.sessions()?;
    let mut all: Vec<(SeatId, Name, Name)> = Vec::new();
    // With no core running, no session here is open.
    if v.has_core() {
        for (session, name) in own {
            all.push((
                SeatId { station: lookup.me, session },
                name,
                v.config.identity_name.clone(),
            ));
        }
    }
    for who in collabs.iter().flat_map(|it| it.members()).map(|seat| &seat.who) {
        if all.iter().all(|(seat, ..)| *seat != who.seat) {
            all.push((who.seat.clone(), who.name.clone(), who.identity_name.clone()));
        }
    }

    let seats = |seat: &SeatId| {
        html! {
            @for it in collabs {
                @if let Some(own) = it.members().find(|member| member.who.seat == *seat) {
                    span.item { a href=(v.collab_link(it.id)) { bdi { (it.name) } } " " span.dim { (v.ui_language.word(own.role)) } }
                    @for task in it.tasks.iter().filter(|task| task.status.is_held() && task.workers.contains(seat)) {
                        a.tag.busy href=(v.task_link(it.id, &task.task_id, None)) { (task.task_id.0) }
                    }
                }
            }
        }
    };
    Ok(html! {
        @if all.is_empty() { (empty(v.t("No session is open.", "没有打开的会话。"))) } @else {
            table.list {
                thead { tr { th { (v.t("Session", "会话")) } th { (v.t("Presence", "状态")) } th { (v.t("Seats and tasks", "席位和任务")) } th { span.unseen { (v.t("Actions", "操作")) } } } }
                tbody {
                    @for (seat, name, station) in &all {
                        @let is_dormant = collabs.iter().any(|it| it.seat(seat).is_some_and(|seat| seat.dormant));
                        tr #{"s-" (seat.station) (seat.session.code())} {
                            td { b { bdi { (name) } } " " span.dim { "@" bdi { (station) } " " code { (seat.session.code()) } } }
                            td { (presence(v, if is_dormant { Some(Presence::Dormant) } else { v.presence(seat) })) }
                            td.items { (seats(seat)) }
                            td.small { @if v.can_act_on(lookup.me, seat.station) && !matches!(v.presence(seat), None | Some(Presence::Away)) { (forms::write_to(v, seat.station, seat.session.code())) } }
                        }
                    }
                }
            }
        }
    })
}

fn stations(v: &Visit, lookup: &CollabLookup, mut all: Vec<Station>) -> Markup {
    all.sort_by_key(|station| (station.trust != Trust::Trusted, station.name.clone()));
    let other = |Station { key, name, address, trust, grants, last_seen, paired, .. }: &Station| {
        let tone = match trust {
            Trust::Trusted => Tone::Good,
            Trust::Stranger => Tone::Plain,
            Trust::Blocked => Tone::Bad,
        };
        html! {
            tr #{"h-" (key.id())} {
                @let page = if paired.is_some() { Some(v.link(&format!("/station/{}", key.id()))) } else { None };
                td { a href=[page] { b { bdi { (name) } } } " " span.dim { (address.ip()) } }
                td { (tag(tone, if paired.is_some() { v.t("paired", "已配对") } else { v.ui_language.word(*trust) })) @for grant in grants { " " (tag(Tone::Warn, v.ui_language.word(*grant))) } }
                td { code { (key.id().fingerprint()) } }
                td { @if v.sessions_at(key.id()).is_some() { span.presence.good { (v.t("linked", "已连接")) } } @else { span.dim { (v.t("last seen ", "上次出现 ")) (time(*last_seen)) } } }
            }
        }
    };
    html! {
        table.list {
            thead { tr { th { (v.t("Station", "驿站")) } th { (v.t("Trust", "信任")) } th { (v.t("Fingerprint", "指纹")) } th { (v.t("Link", "连接")) } } }
            tbody {
                tr #here {
                    td { b { bdi { (v.config.identity_name) } } }
                    td { (tag(Tone::Plain, v.t("this station", "本机"))) }
                    td { @if v.viewer.root.store_file().exists() { code { (lookup.me.fingerprint()) } } }
                    td {}
                }
                @for station in &all { (other(station)) }
            }
        }
    }
}
