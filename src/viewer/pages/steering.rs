//! The pages from which work is steered: one task, a worker's log, and a paired station's sessions and groups.

use axum::{
    extract::{Path, Query},
    response::Response,
};
use maud::{Markup, html};
use serde::Deserialize;
use waystation_protocol::{
    ask::NamedCollab,
    error::Failure,
    ids::{CollabId, SessionCode, StationId},
    order::{GroupRows, Order, OrderReply},
    task::TaskId,
    task_view::TaskView,
    text::Name,
};

use super::{
    Missing, Page,
    bits::{Tone, empty, fields, gist, presence, tag, time, who},
    forms,
    tasks::{leader_of, tone},
};
use crate::{collab_lookup::CollabLookup, describe, viewer::visit::Visit};

#[derive(Deserialize)]
pub struct WantedTask {
    /// In hex, because a task's id may have any character.
    id: String,
    /// The paired station to ask for it. Without one, it is read from the store.
    station: Option<StationId>,
}

pub async fn task(
    visit: Visit,
    Path(group): Path<CollabId>,
    Query(wanted): Query<WantedTask>,
) -> Response {
    let name =
        hex::decode(wanted.id).ok().and_then(|bytes| String::from_utf8(bytes).ok()?.parse().ok());
    let Some(id) = name.map(TaskId) else { return super::not_found(visit).await };
    let Some(leader) = wanted.station else {
        return visit.render(move |v| stored_task(v, group, &id)).await;
    };

    let reply = visit.order(Some(leader), Order::Task(group, id)).await;
    let page = move |v: &Visit| {
        let OrderReply::Task(task) = reply? else { return Err(Missing.into()) };
        let links = html! { a href=(v.link(&format!("/station/{leader}"))) { "← " (v.t("Its station", "所在驿站")) } };
        Ok(task_page(v, &task, links, forms::steer(v, leader, group, &task)))
    };
    visit.unversioned().render(page).await
}

fn stored_task(v: &Visit, group: CollabId, id: &TaskId) -> anyhow::Result<Page> {
    let lookup = CollabLookup::open(&v.viewer.root)?;
    let it = lookup.collab(group)?.ok_or(Missing)?.view;
    let task = it.tasks.iter().find(|task| task.task_id == *id).ok_or(Missing)?;
    let links = html! {
        a href=(v.collab_link(group)) { "← " bdi { (it.name) } }
        @if let Some(message) = task.msg_id { " · " a href=(v.message_link(group, message)) { (v.t("Its message", "派发它的消息")) } }
    };
    let controls = html! { @if let Some(leader) = leader_of(v, lookup.me, &it) { (forms::steer(v, leader, group, task)) } };
    Ok(task_page(v, task, links, controls))
}

fn task_page(v: &Visit, task: &TaskView, links: Markup, controls: Markup) -> Page {
    let body = html! {
        div.title #title {
            h1 { bdi { (task.task_id.0) } (tag(tone(task.status), v.ui_language.word(task.status))) }
            p { (links) " · " (time(task.updated_at)) }
        }
        article.message #task { (fields(v, &describe::tasks::fields(v.ui_language, task))) div.controls { (controls) } }
    };
    Page { title: task.task_id.0.to_string(), body, ..Page::default() }
}

pub async fn log(
    visit: Visit,
    Path((station, worker)): Path<(StationId, SessionCode)>,
) -> Response {
    let reply = visit.order(Some(station), Order::Log(Name::fitted(&worker.to_string()))).await;
    let page = move |v: &Visit| {
        let OrderReply::Log(log) = reply? else { return Err(Missing.into()) };
        let title = format!("{} {worker}", v.t("Log of", "日志"));
        let body = html! {
            div.title #title { h1 { (title) } p.dim { code { (log.path) } } }
            pre.card.raw #log data-end { (log.text) }
        };
        Ok(Page { title, body, ..Page::default() })
    };
    visit.unversioned().render(page).await
}

async fn groups(v: &Visit, station: StationId) -> Result<Vec<(NamedCollab, GroupRows)>, Failure> {
    let mut all = Vec::new();
    if let OrderReply::Groups(groups) = v.order(Some(station), Order::Groups).await? {
        for group in groups {
            if let OrderReply::Group(rows) = v.order(Some(station), Order::Group(group.id)).await? {
                all.push((group, rows));
            }
        }
    }
    Ok(all)
}

pub async fn station(visit: Visit, Path(id): Path<StationId>) -> Response {
    let groups = groups(&visit, id).await;
    let page = move |v: &Visit| {
        let groups = groups?;
        let me = CollabLookup::open(&v.viewer.root)?.me;
        let name =
            &v.console.paired.iter().find(|paired| paired.instance_id == id).ok_or(Missing)?.name;
        let sessions = v.sessions_at(id).map_or(&[][..], |listed| &listed.sessions);
        let body = html! {
            h1 { bdi { (name) } }
            section #sessions {
                h2 { (v.t("Sessions", "会话")) }
                @if sessions.is_empty() { (empty(v.t("No session is open.", "没有打开的会话。"))) } @else {
                    ul.rows { @for card in sessions { li #{"s-" (card.session_code)} {
                        span.grow { @if let Some(name) = &card.name { b { bdi { (name) } } " " } code.dim { (card.session_code) } }
                        (presence(v, card.presence))
                        (forms::write_to(v, id, card.session_code))
                    } } }
                }
            }
            @for (collab, rows) in &groups { (group(v, me, id, collab, rows)) }
        };
        Ok(Page { title: name.to_string(), body, ..Page::default() })
    };
    visit.unversioned().render(page).await
}

fn group(
    v: &Visit,
    me: StationId,
    leader: StationId,
    collab: &NamedCollab,
    rows: &GroupRows,
) -> Markup {
    html! {
        section.stack #{"g-" (collab.id)} {
            h2.named { bdi { (collab.name) } }
            @if !rows.workers.is_empty() { ul.rows { @for worker in &rows.workers {
                @let seat = &worker.who.seat;
                li #{"w-" (seat.session.code())} {
                    span.grow { (who(&worker.who)) @for task in &worker.tasks { " " (tag(Tone::Busy, task.0.as_str())) } }
                    (presence(v, Some(worker.presence)))
                    @if worker.spawned && v.can_act_on(me, seat.station) { a.button href=(v.log_link(seat)) { (v.t("Log", "日志")) } }
                    (forms::release(v, leader, collab.id, seat))
                }
            } } }
            @if rows.tasks.is_empty() { (empty(v.t("The task table is empty.", "任务表是空的。"))) } @else {
                ul.rows { @for task in &rows.tasks { li {
                    a href=(v.task_link(collab.id, &task.task_id, Some(leader))) { b { bdi { (task.task_id.0) } } }
                    (tag(tone(task.status), v.ui_language.word(task.status)))
                    span.dim.grow { (gist(&task.text, 80)) }
                } } }
            }
            @if rows.more > 0 { p.dim { "+" (rows.more) } }
            (forms::post(v, leader, collab.id))
        }
    }
}
