//! Search over tasks, messages, posts and working memory.

use std::cmp::Reverse;

use axum::{extract::Query, response::Response};
use maud::{Markup, html};
use serde::Deserialize;
use waystation_memory::{ids::Place, recall::Recall};
use waystation_protocol::{
    task_view::TaskView,
    text::{Search, Text},
};
use waystation_rules::view::CollabView;
use waystation_store::reader::{CollabReader, MessageRow};

use super::{
    Page, Section,
    bits::{empty, one_line, tag, time, who, words},
    memory::{open, projects},
    records,
    tasks::tone,
};
use crate::{
    collab_lookup::CollabLookup,
    describe::without_colours,
    viewer::{markdown, visit::Visit},
};

const MESSAGES: usize = 100;
const TASKS: usize = 30;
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
            Ok(text) => html! { (tasks_and_messages(v, &q, &text.into())?) (memory(v, &q)?) },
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

/// Reads the stored collabs and then the archived ones, one at a time.
fn all_collabs(v: &Visit) -> anyhow::Result<impl Iterator<Item = CollabReader>> {
    let lookup = CollabLookup::open(&v.viewer.root)?;
    let ids = lookup.reader.ids()?.into_iter().chain(lookup.archives()?);
    Ok(ids.filter_map(move |id| lookup.collab(id).ok()?))
}

/// A task that waits has no message yet, so tasks are searched by themselves.
fn task_hits(v: &Visit, it: &CollabView, query: &str, search: &Search) -> Vec<Markup> {
    let hit = |task: &TaskView| {
        let text = format!("{} {}", task.task_id.0, task.text.as_ref().map_or("", Text::as_str));
        if !search.finds(&text) {
            return None;
        }
        Some(html! {
            article.message {
                div.head { (tag(tone(task.status), v.ui_language.word(task.status))) a.tag.plain href=(v.collab_link(it.id)) { bdi { (it.name) } } }
                a.hit href=(v.task_link(it.id, &task.task_id, None)) { (marked(&text, query)) }
            }
        })
    };
    it.tasks.iter().filter_map(hit).collect()
}

fn tasks_and_messages(v: &Visit, query: &str, search: &Search) -> anyhow::Result<Markup> {
    let mut found = Vec::new();
    let mut tasks = Vec::new();
    for collab in all_collabs(v)? {
        tasks.extend(task_hits(v, &collab.view, query, search));
        tasks.truncate(TASKS);
        let it = &collab.view;
        for item in collab.search(search, MESSAGES + 1)? {
            found.push((it.id, it.name.clone(), item));
        }
        found.sort_by_key(|(.., item)| Reverse(item.ts));
        found.truncate(MESSAGES + 1);
    }
    Ok(html! {
        @if !tasks.is_empty() { section #tasks { h2 { (v.t("Tasks", "任务")) } @for task in tasks { (task) } } }
        section #messages {
            h2 { (v.t("Messages", "消息")) }
            @if found.is_empty() { (empty(v.t("No message has all of these words.", "没有包含全部这些词的消息。"))) }
            @for (id, name, MessageRow { ts, from, message, .. }) in found.iter().take(MESSAGES) {
                article.message {
                    div.head { (who(from)) a.tag.plain href=(v.collab_link(*id)) { bdi { (name) } } span.when { (time(*ts)) } }
                    a.hit href=(v.message_link(*id, message.msg_id)) { (marked(&message.work.below(words(from, message)), query)) }
                }
            }
            @if found.len() > MESSAGES { p.more.dim { (v.t("These are the newest 100. More words find fewer.", "只显示最新的 100 条。多加几个词可以缩小范围。")) } }
        }
    })
}

/// The part of `text` around the first word of `query` that it has, with each such word marked.
fn marked(text: &str, query: &str) -> Markup {
    let text = &markdown::plain(&without_colours(text));
    let any_word = query.split_whitespace().map(regex_lite::escape).collect::<Vec<_>>().join("|");
    let Ok(any_word) = regex_lite::RegexBuilder::new(&any_word).case_insensitive(true).build()
    else {
        return html! { (one_line(text, GIST_CHARS)) };
    };
    let first = any_word.find(text).map_or(0, |found| found.start());
    let start = text[..first].char_indices().nth_back(AROUND_CHARS).map_or(0, |(at, _)| at);
    let part = one_line(&text[start..], GIST_CHARS);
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
