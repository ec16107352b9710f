//! Search over messages, posts and working memory.

use std::cmp::Reverse;

use axum::{extract::Query, response::Response};
use maud::{Markup, html};
use serde::Deserialize;
use waystation_memory::{ids::Place, recall::Recall};
use waystation_protocol::text::{Search, Text};
use waystation_store::reader::MessageRow;

use super::{
    Page, Section,
    bits::{empty, gist, time, who},
    memory::{open, projects},
    records,
};
use crate::{collab_lookup::CollabLookup, viewer::visit::Visit};

const MESSAGES: usize = 100;
const RECORDS: usize = 10;
const AROUND_CHARS: usize = 60;
const GIST_CHARS: usize = 260;

#[derive(Deserialize)]
pub struct Words {
    #[serde(default)]
    q: String,
}

pub async fn show(visit: Visit, Query(Words { q }): Query<Words>) -> Response {
    let page = move |v: &Visit| {
        let body = match Text::<200>::try_from(q.clone()) {
            Ok(text) => html! { (messages(v, &q, &text.into())?) (memory(v, &q)?) },
            Err(_) => empty(v.t(
                "Type up to 200 characters, in English or Chinese.",
                "请输入中文或英文，最多 200 个字符。",
            )),
        };
        let body = html! { h1 { (v.t("Search", "搜索")) } (body) };
        Ok(Page {
            title: v.t("Search", "搜索").into(),
            section: Section::Other,
            body,
            is_still: true,
            query: q,
        })
    };
    visit.render(page).await
}

fn messages(v: &Visit, query: &str, search: &Search) -> anyhow::Result<Markup> {
    let lookup = CollabLookup::open(&v.viewer.root)?;
    let mut found = Vec::new();
    let archived = lookup
        .archives()
        .into_iter()
        .filter_map(|id| lookup.collab(id).ok()?)
        .filter(|collab| collab.view.archived_at.is_some());
    for collab in lookup.reader.collabs()?.into_iter().chain(archived) {
        let it = &collab.view;
        for item in collab.search(search, MESSAGES + 1)? {
            found.push((it.id, it.name.clone(), item));
        }
    }
    found.sort_by_key(|(.., item)| Reverse(item.ts));
    Ok(html! {
        section #messages {
            h2 { (v.t("Messages", "消息")) }
            @if found.is_empty() { (empty(v.t("No message has all of these words.", "没有包含全部这些词的消息。"))) }
            @for (id, name, MessageRow { ts, from, message, .. }) in found.iter().take(MESSAGES) {
                article.message {
                    div.head { (who(from)) a.tag.plain href=(v.collab_link(*id)) { bdi { (name) } } span.when { (time(*ts)) } }
                    a.hit href=(v.message_link(*id, message.msg_id)) { (marked(&message.in_full(), query)) }
                }
            }
            @if found.len() > MESSAGES { p.more.dim { (v.t("These are the newest 100. More words find fewer.", "只显示最新的 100 条。多加几个词可以缩小范围。")) } }
        }
    })
}

/// The part of `text` around the first word of `query` that it has, with each such word marked.
fn marked(text: &str, query: &str) -> Markup {
    let any_word = query.split_whitespace().map(regex_lite::escape).collect::<Vec<_>>().join("|");
    let Ok(any_word) = regex_lite::RegexBuilder::new(&any_word).case_insensitive(true).build()
    else {
        return html! { (gist(text, GIST_CHARS)) };
    };
    let first = any_word.find(text).map_or(0, |found| found.start());
    let start = text[..first].char_indices().nth_back(AROUND_CHARS).map_or(0, |(at, _)| at);
    let part = gist(&text[start..], GIST_CHARS);
    let mut words = any_word.find_iter(&part);
    html! { @if start > 0 { "…" } @for between in any_word.split(&part) { (between) @if let Some(word) = words.next() { mark { (word.as_str()) } } } }
}

fn memory(v: &Visit, query: &str) -> anyhow::Result<Markup> {
    let db = open(v)?;
    let recall = Recall { query: query.into(), limit: RECORDS, ..Recall::default() };
    let mut sections = Vec::new();
    for (place, project) in projects(v, &db)? {
        let (mut found, _) = recall.run(&db, place)?;
        found.retain(|stored| stored.place == place);
        let name = if place == Place::GLOBAL {
            v.t("Global rules", "全局规则").into()
        } else {
            project.workspace.root.clone()
        };
        if !found.is_empty() {
            sections.push(html! { h3 { (name) } @for stored in found { (records::record(v, &project, stored)) } });
        }
    }
    Ok(html! {
        section #records {
            h2 { (v.t("Memory", "记忆")) }
            @if sections.is_empty() { (empty(v.t("No record matches.", "没有匹配的记录。"))) }
            @for section in sections { (section) }
        }
    })
}
