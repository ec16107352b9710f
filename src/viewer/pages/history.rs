//! What the person has done with no seat, and from where.

use axum::response::Response;
use maud::html;
use waystation_protocol::person::Action;

use super::{
    Page,
    bits::{empty, time},
};
use crate::{collab_lookup::CollabLookup, viewer::visit::Visit};

const SHOWN: u32 = 200;

pub async fn show(visit: Visit) -> Response {
    let page = |v: &Visit| {
        let actions = CollabLookup::open(&v.viewer.root)?.reader.actions(SHOWN)?;
        let title = v.t("What you have done", "操作记录");
        let body = html! {
            h1 { (title) }
            @if actions.is_empty() { (empty(v.t("Nothing yet.", "还没有记录。"))) } @else {
                table.list {
                    thead { tr { th { (v.t("What", "操作")) } th { (v.t("From", "来自")) } th { (v.t("When", "时间")) } } }
                    tbody { @for Action { ts, from, verb, object } in &actions { tr {
                        td { b { (v.ui_language.word(*verb)) } " " bdi { (object) } }
                        td title=(from.instance_id.fingerprint()) { (v.ui_language.word(from.interface)) " " span.dim { "@" bdi { (from.station) } } }
                        td { (time(*ts)) }
                    } } }
                }
            }
        };
        Ok(Page { title: title.into(), body, ..Page::default() })
    };
    visit.render(page).await
}
