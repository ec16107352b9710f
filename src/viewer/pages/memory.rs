//! The pages of working memory.

use std::cmp::Reverse;

use anyhow::Context;
use axum::{
    extract::{Path, Query},
    response::Response,
};
use maud::{Markup, html};
use serde::Deserialize;
use strum::IntoEnumIterator;
use waystation_memory::{
    db::{Db, FILE_NAME, Filter, Listed},
    ids::Place,
    project::project_at,
    recall::Recall,
    status::preview,
};
use waystation_protocol::{
    memory::{Kind, Status, ThreadId},
    workspace::Project,
};

use super::{
    Missing, Page, Section,
    bits::{aria_current, copyable, empty},
    records::{self, record},
};
use crate::viewer::visit::Visit;

const PAGE: usize = 100;

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
enum Tab {
    Threads,
    Rules,
    DeadEnds,
    Guides,
    Notes,
    Preview,
}

impl Tab {
    fn kinds(self) -> &'static [Kind] {
        match self {
            Self::Threads => &[Kind::State],
            Self::Rules => &[Kind::Rule],
            Self::DeadEnds => &[Kind::Deadend],
            Self::Guides => &[Kind::Guide],
            Self::Notes => &[Kind::Conclusion, Kind::Fact],
            Self::Preview => &[],
        }
    }

    fn name(self, v: &Visit) -> &'static str {
        match self {
            Self::Threads => v.t("Threads", "工作线"),
            Self::Rules => v.t("Rules", "规则"),
            Self::DeadEnds => v.t("Dead ends", "死路"),
            Self::Guides => v.t("Guides", "指引"),
            Self::Notes => v.t("Conclusions and facts", "结论和事实"),
            Self::Preview => v.t("What the model gets", "注入预览"),
        }
    }
}

#[derive(Deserialize)]
pub struct Paging {
    /// Whether to show records that have ended too.
    #[serde(default)]
    all: bool,
    #[serde(default)]
    page: u16,
}

pub(super) fn open(v: &Visit) -> anyhow::Result<Db> {
    Db::read_only(&v.memory_dir())
        .with_context(|| format!("{} cannot be used", v.memory_dir().join(FILE_NAME).display()))
}

/// The global rules, and then each workspace.
pub(super) fn projects(v: &Visit, db: &Db) -> anyhow::Result<Vec<(Place, Project)>> {
    let mut workspaces = db.workspaces()?;
    workspaces.sort_by_key(|listed| listed.workspace.root.clone());
    let mut projects = vec![(Place::GLOBAL, project_at(&v.viewer.root.dir))];
    for Listed { place, .. } in workspaces {
        projects.push((place, db.project_for(place, &v.viewer.root.dir)?));
    }
    Ok(projects)
}

pub(super) fn framed(title: &str, body: Markup) -> Page {
    Page { title: title.into(), section: Section::Memory, body, ..Page::default() }
}

fn tabs(v: &Visit, db: &Db, place: Place, current: Option<Tab>) -> anyhow::Result<Markup> {
    let mut tallies = db.tallies(place)?;
    tallies.retain(|tally| tally.place == place && tally.status.is_live());
    let count = |tab: Tab| {
        tallies
            .iter()
            .filter(|tally| tab.kinds().contains(&tally.kind))
            .map(|tally| tally.records)
            .sum::<u32>()
    };
    Ok(html! {
        nav.tabs {
            @for tab in Tab::iter().filter(|tab| place != Place::GLOBAL || *tab == Tab::Rules) {
                a href={(v.link("/memory/")) (place.0) "/" (tab)} aria-current=[aria_current(current == Some(tab))] {
                    (tab.name(v)) @if tab != Tab::Preview { " " span.dim { (count(tab)) } }
                }
            }
        }
    })
}

fn title(v: &Visit, place: Place, project: &Project) -> (String, String) {
    if place == Place::GLOBAL {
        let name = v.t("Global rules", "全局规则");
        let about = v.t("They hold in every workspace.", "在所有工作区都生效。");
        return (name.into(), about.into());
    }
    let root = &project.workspace.root;
    let name = root.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or(root);
    (name.into(), root.clone())
}

pub async fn overview(visit: Visit) -> Response {
    let page = |v: &Visit| {
        let db = open(v)?;
        let projects = projects(v, &db)?;
        let body = html! {
            div.title.spread { h1 { (v.t("Working memory", "工作记忆")) } a href=(v.link("/memory/diagnostics")) { (v.t("Diagnostics and import", "诊断和导入")) } }
            @if !v.config.memory.enabled { p #off .banner { (v.t("Working memory is switched off in config.json.", "工作记忆已在 config.json 中关闭。")) } }
            @for (place, project) in &projects {
                @let (name, about) = title(v, *place, project);
                article.card.wide #{"w-" (place.0)} { h3 { bdi { (name) } } p.dim { (about) } (tabs(v, &db, *place, None)?) }
            }
            @if projects.len() == 1 { (empty(v.t("No project has a memory yet. Its sessions record as they work.", "还没有项目留下记忆。会话在工作时会自己记录。"))) }
        };
        Ok(framed(v.t("Memory", "记忆"), body))
    };
    visit.render(page).await
}

/// A page within the workspace numbered `place`.
fn within(
    v: &Visit,
    place: &str,
    tab: Tab,
    content: impl FnOnce(&Db, Place, &Project) -> anyhow::Result<Markup>,
) -> anyhow::Result<Page> {
    let db = open(v)?;
    let place = Place(place.parse().map_err(|_| Missing)?);
    let project = if place == Place::GLOBAL {
        project_at(&v.viewer.root.dir)
    } else if db.name_of(place)?.is_some() {
        db.project_for(place, &v.viewer.root.dir)?
    } else {
        return Err(Missing.into());
    };
    let (name, about) = title(v, place, &project);
    let body = html! {
        div.title { h1 { bdi { (name) } } p.dim { (about) } }
        (tabs(v, &db, place, Some(tab))?)
        section #records { (content(&db, place, &project)?) }
    };
    Ok(framed(&format!("{} · {name}", tab.name(v)), body))
}

pub async fn tab(
    visit: Visit,
    Path((place, tab)): Path<(String, String)>,
    Query(paging): Query<Paging>,
) -> Response {
    let page = move |v: &Visit| {
        let tab = tab.parse().map_err(|_| Missing)?;
        within(v, &place, tab, |db, place, project| match tab {
            Tab::Preview => {
                let block = preview(
                    db,
                    (place, project),
                    &v.config.memory,
                    actors::memory::CONTRACT,
                    v.now,
                )?;
                let about = v.t(
                    "A new session here starts with this, and with its own seats and mail.",
                    "在这里新开的会话会先读到这段内容，外加它自己的席位和未读消息。",
                );
                Ok(
                    html! { p.dim { (about) " " (v.ui_language.counted(block.chars().count(), "character", "个字符")) } pre.card.raw { (block) } },
                )
            }
            _ => listing(v, db, (place, project), tab, &paging),
        })
    };
    visit.render(page).await
}

fn listing(
    v: &Visit,
    db: &Db,
    (place, project): (Place, &Project),
    tab: Tab,
    &Paging { all, page }: &Paging,
) -> anyhow::Result<Markup> {
    let skipped = usize::from(page) * PAGE;
    let mut found = Vec::new();
    for kind in tab.kinds() {
        let filter = Filter { kind: Some(*kind), scope: None, include_expired: all };
        // The global rules come with a workspace's own.
        let limit = if tab == Tab::Rules { usize::MAX } else { skipped + PAGE + 1 };
        let recall = Recall { filter, limit, with_pending: true, ..Recall::default() };
        let (records, _) = recall.run(db, place)?;
        found.extend(records);
    }
    found.retain(|stored| stored.place == place);
    found.sort_by_key(|stored| {
        Reverse((
            stored.status == Status::Pending,
            stored.record.strength,
            stored.record.ts,
            stored.seq,
        ))
    });
    let has_more = found.len() > skipped + PAGE;
    let is_empty = found.len() <= skipped;
    Ok(html! {
        // A state belongs to a thread, which only a session or the command line can name.
        div.controls #add { @for kind in tab.kinds() { @if *kind != Kind::State { (records::add(v, place, *kind)) } } }
        @if is_empty { (empty(v.t("There are none.", "还没有记录。"))) }
        @for stored in found.into_iter().skip(skipped).take(PAGE) { (record(v, project, stored)) }
        p.more #leaves {
            @if page > 0 { a href={"?all=" (all) "&page=" (page - 1)} { "← " (v.t("Previous", "上一页")) } }
            @if has_more { a href={"?all=" (all) "&page=" (page.saturating_add(1))} { (v.t("Next", "下一页")) " →" } }
            a href={"?all=" (!all)} { (if all { v.t("Show only those in force", "只看仍然有效的") } else { v.t("Show superseded and withdrawn ones too", "包括已取代和已撤回的") }) }
        }
    })
}

pub async fn thread(visit: Visit, Path((place, id)): Path<(String, String)>) -> Response {
    /// Of a longer thread, only this many of the newest records are shown.
    const MOST: usize = 500;

    let page = move |v: &Visit| {
        let id: ThreadId = id.parse().map_err(|_| Missing)?;
        within(v, &place, Tab::Threads, |db, place, project| {
            let thread = db.thread(place, &id)?.ok_or(Missing)?;
            let entries = db.entries_of(place, &id)?;
            let (states, attached): (Vec<_>, Vec<_>) =
                entries.into_iter().partition(|entry| entry.is(Kind::State));
            Ok(html! {
                h2.named { bdi { (thread.name) } " " (copyable(v, &id)) }
                div.steps #timeline { @for entry in states.into_iter().take(MOST) { (record(v, project, db.get(entry.seq())?)) } }
                @if !attached.is_empty() {
                    h2 { (v.t("Attached records", "相关记录")) }
                    div #attached { @for entry in attached.into_iter().take(MOST) { (record(v, project, db.get(entry.seq())?)) } }
                }
            })
        })
    };
    visit.render(page).await
}
