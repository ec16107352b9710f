//! A collab's page: its conversation beside its roster, and whatever else its mode has.

use std::sync::Arc;

use axum::{
    extract::{Path, Query},
    http::Uri,
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;
use waystation_protocol::{
    ask::Ask,
    ids::{CollabId, MsgId, StationId},
    ledger::SeatState,
    mode::ModeName,
    session::{Presence, Role},
};
use waystation_rules::view::{CollabView, SeatView};
use waystation_store::reader::{CollabReader, Window};

use super::{
    Missing, Page, asks,
    bits::{Tone, copyable, empty, marks, presence, prose, tag, time, who},
    forms, messages, needs, not_found, tasks,
};
use crate::{collab_lookup::CollabLookup, viewer::visit::Visit};

const PAGE: usize = 100;
/// A page that is being read grows to this many messages, so that none vanishes under its reader.
/// From then on the script moves its start along.
const LONGEST_PAGE: usize = 300;
/// How many messages are shown before one that is linked to.
const CONTEXT: usize = 10;
const BOARD_SHOWN: usize = 20;

#[derive(Default, Deserialize)]
pub struct Place {
    at: Option<MsgId>,
    before: Option<MsgId>,
    from: Option<MsgId>,
}

pub async fn find_message(visit: Visit, Path(id): Path<String>) -> Response {
    let find = |id| {
        let lookup = CollabLookup::open(&visit.viewer.root).ok()?;
        let collab = lookup.reader.collab_of(id).ok()??;
        Some(visit.message_link(collab, id))
    };
    match id.parse().ok().and_then(find) {
        Some(path) => Redirect::to(&path).into_response(),
        None => not_found(visit).await,
    }
}

pub async fn show(visit: Visit, Path(id): Path<String>, uri: Uri) -> Response {
    let id = id.parse().ok();
    let place = Query::try_from_uri(&uri).ok();
    visit.render(move |v| page(v, id.ok_or(Missing)?, &place.ok_or(Missing)?.0)).await
}

fn page(v: &Visit, id: CollabId, place: &Place) -> anyhow::Result<Page> {
    let lookup = CollabLookup::open(&v.viewer.root)?;
    let collab = lookup.collab(id)?.ok_or(Missing)?;
    let it = &collab.view;
    let needs = needs::of_collab(v, &collab);
    let is_its_own = |ask: &&Arc<Ask>| ask.content.collab.as_ref().is_some_and(|of| of.id == id);
    let is_over = it.is_over_for(lookup.me);
    let leader = tasks::leader_of(v, lookup.me, it);
    // Direct mail has two sessions and no seat to speak through.
    let poster = if it.mode.has_tasks() || it.mode == ModeName::Direct || is_over {
        leader
    } else {
        Some(lookup.me)
    };
    let muted: Vec<_> = it
        .members()
        .filter(|seat| seat.muted && it.is_muted())
        .map(|seat| seat.who.name.quoted())
        .collect();

    let body = html! {
        div.title #title {
            h1 { bdi { (it.name) } (marks(v, lookup.me, it)) }
            @if let Some(topic) = &it.topic { p { (topic) } }
        }
        @if !muted.is_empty() {
            p #muted .banner { "🔇 " (muted.join(", ")) (v.t(" has muted this. Its mail is kept, and wakes nobody.", " 已将它静音。消息照常保存，但不会唤醒该会话。")) }
        }
        @for ask in v.console.asks.iter().filter(is_its_own) { (asks::card(v, ask)) }
        @if !needs.is_empty() { ul #needs .rows.urgent { @for need in &needs { (need) } } }
        @if it.mode.has_tasks() { (tasks::board(v, &collab)) (tasks::timeline(v, &collab)?) }
        div.split #split { (conversation(v, &collab, place, poster)?) (aside(v, lookup.me, it, leader)) }
    };
    Ok(Page {
        title: it.name.to_string(),
        body,
        is_still: it.archived_at.is_some(),
        ..Page::default()
    })
}

/// `poster` is the station through which the person can write into it.
fn conversation(
    v: &Visit,
    collab: &CollabReader,
    place: &Place,
    poster: Option<StationId>,
) -> anyhow::Result<Markup> {
    let it = &collab.view;
    let path = v.collab_link(collab.view.id);
    if let Some(id) = place.at.or(place.before).or(place.from) {
        collab.find(id)?.ok_or(Missing)?;
    }

    let window = match *place {
        Place { at: Some(id), .. } => {
            let before = collab.take(Window::Before(id), CONTEXT)?;
            Window::From(before.first().map_or(id, |item| item.message.msg_id))
        }
        Place { before: Some(id), .. } => Window::Before(id),
        Place { from: Some(id), .. } => Window::From(id),
        _ => Window::Newest,
    };
    let size = if matches!(window, Window::From(_)) { LONGEST_PAGE } else { PAGE };
    let page = collab.page(window, size)?;

    let first = page.messages.first().map(|item| item.message.msg_id);
    let is_pinned = !matches!(window, Window::Before(_));
    let pinned = if is_pinned { first } else { None };
    let last = collab.take(Window::Newest, 1)?.pop().map(|item| item.message.msg_id);
    let older_than = if page.has_older { first } else { None };
    let starts_at_end =
        !it.mode.has_tasks() && matches!(window, Window::Newest | Window::Before(_));
    Ok(html! {
        section #conversation data-first=[pinned] data-last=[last] data-cut[page.next.is_some()] data-end[starts_at_end] {
            h2 { (if it.mode.has_posts() { v.t("Posts", "帖子") } else { v.t("Conversation", "对话") }) }
            @if let Some(first) = older_than { p #older .more { a href={(path) "?before=" (first)} { "↑ " (v.t("Older", "更早")) } } }
            @if page.messages.is_empty() { (empty(v.t("Nothing has been said yet.", "还没有消息。"))) }
            (messages::list(v, collab, &page.messages)?)
            @if let Some(next) = page.next {
                p #newer .more { a href={(path) "?from=" (next)} { "↓ " (v.t("Newer", "更新")) } " " a href=(path) { (v.t("Newest", "最新")) } }
            }
            @if let Some(station) = poster { (forms::post(v, station, it.id)) }
        }
    })
}

fn aside(v: &Visit, me: StationId, it: &CollabView, leader: Option<StationId>) -> Markup {
    let is_over = it.is_over_for(me);
    html! {
        aside #aside tabindex="0" aria-label=(v.t("About it", "概况")) {
            @if !it.seats.is_empty() {
                section #roster {
                    h2 { (v.t("Members", "成员")) }
                    ul.plain {
                        @for seat in &it.seats {
                            li.spread #{"r-" (seat.who.seat.station) (seat.who.seat.session.code())} {
                                span { (who(&seat.who)) " " span.dim { "· " (v.ui_language.word(seat.role)) } @if seat.muted { " 🔇" } }
                                @if seat.state != SeatState::Member { (tag(Tone::Plain, v.ui_language.word(seat.state))) }
                                @else if !is_over { (presence(v, if seat.dormant { Some(Presence::Dormant) } else { v.presence(&seat.who.seat) })) }
                                (seat_controls(v, me, it.id, seat, leader))
                            }
                        }
                    }
                }
            }
            @if it.mode.has_manager() { (board(v, it)) (history(v, it)) }
            section #identity { h2 { "ID" } (copyable(v, it.id)) }
        }
    }
}

fn seat_controls(
    v: &Visit,
    me: StationId,
    collab: CollabId,
    seat: &SeatView,
    leader: Option<StationId>,
) -> Markup {
    let id = &seat.who.seat;
    let is_own = v.can_act_on(me, id.station);
    let is_present = !matches!(v.presence(id), None | Some(Presence::Away));
    let is_worker = seat.role == Role::Slave;
    html! {
        div.controls.small {
            @if is_own && is_present { (forms::write_to(v, id.station, id.session.code())) }
            @if is_own && seat.is_spawned { a.button href=(v.log_link(id)) { (v.t("Log", "日志")) } }
            @if let Some(leader) = leader { @if is_worker && seat.state == SeatState::Member { (forms::release(v, leader, collab, id)) } }
        }
    }
}

fn board(v: &Visit, it: &CollabView) -> Markup {
    html! {
        section #board {
            h2 { (v.t("Board", "进度板")) }
            @if it.board.is_empty() { p.dim { (v.t("No progress has been reported.", "还没有人汇报进度。")) } }
            ul.plain {
                @for entry in it.board.iter().rev().take(BOARD_SHOWN) {
                    li #{"b-" (entry.seq)} { p.spread { (who(&entry.from)) (time(entry.ts)) } (prose(v, entry.text.as_str())) }
                }
            }
            @if it.board.len() > BOARD_SHOWN { p.dim { (v.t("waystation export has the rest.", "更早的可以用 waystation export 导出。")) } }
        }
    }
}

fn history(v: &Visit, it: &CollabView) -> Markup {
    html! {
        @if !it.terms.is_empty() {
            section #terms {
                h2 { (v.t("Managers", "历任站长")) }
                ul.plain {
                    @for term in it.terms.iter().rev() {
                        li.spread #{"term-" (term.number)} {
                            span {
                                span.dim { (term.number) ". " } b { bdi { (term.manager.as_ref().map_or("?", |name| name.as_str())) } }
                                " " span.dim { (term.via.map_or(v.t("created it", "创建"), |via| v.ui_language.word(via))) }
                            }
                            @if let Some(since) = term.since { (time(since)) }
                        }
                    }
                }
                details #events {
                    summary { (v.t("All events", "全部事件")) }
                    ul.plain { @for event in it.events.iter().rev() { li.spread { span { b { bdi { (event.name) } } " " (v.ui_language.word(event.event)) } (time(event.ts)) } } }
                }
            }
        }
    }
}
