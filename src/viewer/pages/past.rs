//! The collabs that have ended, that this station has left, or that are archived.

use axum::{extract::Query, response::Response};
use maud::html;
use serde::Deserialize;
use waystation_protocol::ids::CollabId;

use super::{
    Page,
    bits::{empty, marks},
};
use crate::{collab_lookup::CollabLookup, viewer::visit::Visit};

const PAGE: usize = 50;

#[derive(Deserialize)]
pub struct Paging {
    #[serde(default)]
    page: u16,
}

pub(super) fn title(v: &Visit) -> &'static str {
    v.t("Ended, left or archived", "已结束、已离开或已归档")
}

pub async fn show(visit: Visit, Query(Paging { page }): Query<Paging>) -> Response {
    visit.render(move |v| listing(v, page)).await
}

/// Returns the ids of the past collabs, newest first. It may leave out those after the first `count`.
fn newest(lookup: &CollabLookup, count: usize) -> anyhow::Result<Vec<CollabId>> {
    let mut ids = Vec::new();
    for collab in lookup.reader.current_collabs()? {
        if collab.view.is_over_for(lookup.me) {
            ids.push(collab.view.id);
        }
    }
    ids.extend(lookup.reader.ended(count)?);
    if ids.len() < count {
        ids.extend(lookup.archives()?);
    }
    Ok(ids)
}

fn listing(v: &Visit, page: u16) -> anyhow::Result<Page> {
    let lookup = CollabLookup::open(&v.viewer.root)?;
    let skipped = usize::from(page) * PAGE;
    let ids = newest(&lookup, skipped + PAGE + 1)?;
    let has_more = ids.len() > skipped + PAGE;
    let ids: Vec<_> = ids.into_iter().skip(skipped).take(PAGE).collect();
    // A collab with no seats is only an invitation that nobody here has accepted.
    let shown: Vec<_> = lookup.views(ids).filter(|view| !view.seats.is_empty()).collect();

    let body = html! {
        h1 { (title(v)) }
        @if shown.is_empty() { (empty(v.t("There are none.", "还没有记录。"))) } @else {
            ul #past .rows { @for it in &shown {
                li #{"c-" (it.id)} {
                    a href=(v.collab_link(it.id)) { bdi { (it.name) } }
                    (marks(v, lookup.me, it))
                    span.dim { (it.topic.as_ref().map_or("", |topic| topic.as_str())) }
                }
            } }
        }
        p.more #leaves {
            @if page > 0 { a href={"?page=" (page - 1)} { "← " (v.t("Previous", "上一页")) } }
            @if has_more { a href={"?page=" (page.saturating_add(1))} { (v.t("Next", "下一页")) " →" } }
        }
    };
    Ok(Page { title: title(v).into(), body, is_still: true, ..Page::default() })
}
