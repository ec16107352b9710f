//! Messages and posts.

use std::collections::BTreeMap;

use maud::{Markup, html};
use waystation_protocol::{
    delivery::Stage,
    files::ShownFile,
    glob::Glob,
    mail::MessageType,
    task::{Evidence, List, Work, items},
    text::Text,
};
use waystation_store::reader::{CollabReader, DeliveryRow, MessageRow};

use super::bits::{Tone, anchor, gist, prose, tag, time, who, words};
use crate::{describe::without_colours, viewer::visit::Visit};

/// In a forum, a reply stands under the post that began its thread, if that is among `all`.
pub fn list(v: &Visit, collab: &CollabReader, all: &[MessageRow]) -> anyhow::Result<Markup> {
    let mut threads = Vec::<Vec<&MessageRow>>::new();
    let mut thread_of = BTreeMap::new();
    for item in all {
        let is_forum = collab.view.mode.has_posts();
        let at = match item.message.reply_to {
            Some(answered) if is_forum && thread_of.contains_key(&answered) => thread_of[&answered],
            _ => {
                threads.push(Vec::new());
                threads.len() - 1
            }
        };
        threads[at].push(item);
        thread_of.insert(item.message.msg_id, at);
    }

    Ok(html! {
        @for thread in &threads {
            @for (at, item) in thread.iter().enumerate() {
                @let is_plain_reply = at > 0 && item.message.reply_to == Some(thread[0].message.msg_id);
                @let answered = match item.message.reply_to {
                    Some(id) if !is_plain_reply => collab.find(id)?,
                    _ => None,
                };
                (message(v, collab, item, at > 0, answered.as_ref()))
            }
        }
    })
}

fn message(
    v: &Visit,
    collab: &CollabReader,
    item: &MessageRow,
    is_nested: bool,
    answered: Option<&MessageRow>,
) -> Markup {
    let MessageRow { ts, from, message, delivery, .. } = item;
    let id = collab.view.id;
    let tone = match message.kind {
        MessageType::Task | MessageType::Topic => Tone::Busy,
        MessageType::Result if message.work.needs_review() => Tone::Warn,
        MessageType::Result | MessageType::Accept => Tone::Good,
        MessageType::Question | MessageType::Issue => Tone::Warn,
        MessageType::Error | MessageType::Stop | MessageType::Cancel => Tone::Bad,
        MessageType::Reply | MessageType::Progress => Tone::Plain,
    };
    html! {
        article.message.nested[is_nested] #{"m-" (message.msg_id)} {
            div.head {
                (who(from))
                @if message.kind != MessageType::Reply { (tag(tone, v.ui_language.word(message.kind))) }
                @if let Some(task) = &message.work.task_id { a.tag.plain href={"#" (anchor("t", task.0.as_str()))} { (task.0) } }
                a.when href=(v.message_link(id, message.msg_id)) title=(v.t("Link to this message", "这条消息的链接")) { (time(*ts)) }
            }
            @if let Some(MessageRow { from, message, .. }) = answered {
                a.answers href=(v.message_link(id, message.msg_id)) { "↳ " b { bdi { (from.name) } } " " (gist(words(from, message), 70)) }
            }
            (prose(v, words(from, message)))
            (work(v, &message.work, message.text.as_str()))
            (files(v, &message.shown_files(&v.viewer.root.dir, from)))
            @if !delivery.is_empty() { ul.stages { @for receiver in delivery { (stage(v, collab, receiver)) } } }
        }
    }
}

fn stage(v: &Visit, collab: &CollabReader, DeliveryRow { to, stage, why }: &DeliveryRow) -> Markup {
    let (tone, sign) = match stage {
        Stage::Stored | Stage::AtStation => (Tone::Warn, "○"),
        Stage::Failed | Stage::Unconfirmed => (Tone::Bad, "✕"),
        Stage::Pushed => (Tone::Plain, "✓"),
        Stage::Seen | Stage::Acked => (Tone::Good, "✓✓"),
    };
    let why = if *stage < Stage::Pushed { *why } else { None };
    html! { li.(tone) { (sign) " " bdi { (collab.name_of(to)) } ": " (v.ui_language.word(*stage)) @if let Some(why) = why { " · " (v.ui_language.word(why)) } } }
}

/// A term and its list, within a `dl`.
pub fn points<const MAX: usize>(term: &str, list: &Option<List<Text<MAX>>>) -> Markup {
    html! { @if !items(list).is_empty() { dt { (term) } dd { ul { @for item in items(list) { li { (without_colours(item.as_str())) } } } } } }
}

/// The rows for a result's evidence, within a `dl`.
pub fn evidence(v: &Visit, evidence: &Option<Evidence>) -> Markup {
    html! {
        @if let Some(Evidence { commit, tests, artifacts, gates }) = evidence {
            @if let Some(commit) = commit { dt { (v.t("Commit", "提交")) } dd { code { (commit.as_str()) } } }
            @if let Some(tests) = tests {
                dt { (v.t("Tests", "测试")) }
                dd {
                    (tag(if tests.fail == 0 { Tone::Good } else { Tone::Bad }, format!("{} {} · {} {}", tests.pass, v.t("pass", "通过"), tests.fail, v.t("fail", "失败"))))
                    @if let Some(command) = &tests.command { " " code { (command.as_str()) } }
                }
            }
            (points(v.t("Artifacts", "产物"), artifacts))
            (points(v.t("Gates", "门禁"), gates))
        }
    }
}

/// The row for a task's paths, within a `dl`.
pub fn paths(v: &Visit, paths: &Option<List<Glob>>) -> Markup {
    html! { @if !items(paths).is_empty() { dt { (v.t("Paths", "路径")) } dd { @for glob in items(paths) { code { (glob.0) } " " } } } }
}

/// Lists a message's files. They are never links, because a browser would run what they hold as this
/// page's own.
fn files(v: &Visit, files: &[ShownFile]) -> Markup {
    html! { @if !files.is_empty() { dl { dt { (v.t("Files", "文件")) } dd { ul { @for ShownFile { name, size, path } in files {
        li {
            b { bdi { (name) } } " " span.dim { (size) (v.t(" bytes", " 字节")) } " "
            @if let Some(path) = path { code { (path) } } @else { (tag(Tone::Warn, v.t("not on this station", "不在本驿站"))) }
        }
    } } } } } }
}

fn work(v: &Visit, work: &Work, text: &str) -> Markup {
    let fields = html! {
        (points(v.t("Acceptance", "验收"), &work.acceptance))
        (paths(v, &work.paths))
        @if let Some(summary) = work.summary() {
            @if !text.ends_with(summary.as_str()) { dt { (v.t("Summary", "摘要")) } dd { (without_colours(summary.as_str())) } }
        }
        @if let Some(report) = &work.report {
            (points(v.t("Done", "已完成"), &report.done))
            (points(v.t("Blockers", "阻碍"), &report.blockers))
            (points(v.t("Next", "下一步"), &report.next))
        }
        (evidence(v, &work.evidence))
    };
    html! { @if !fields.0.is_empty() { dl { (fields) } } }
}
