//! Where the memory is and what is wrong with it, and the import of an old data root.

use std::process::{Command, Stdio};

use axum::{Form, extract::Query, response::Response};
use maud::html;
use serde::Deserialize;
use waystation_memory::{
    project::is_stale,
    status::{LegacyDir, legacy_dirs},
};

use super::{
    Missing, Page,
    bits::empty,
    memory::{framed, open, projects},
    records::record,
};
use crate::viewer::{Rights, visit::Visit};

const STALE_SHOWN: usize = 50;

#[derive(Deserialize)]
pub struct Source {
    from: String,
}

fn old_roots(v: &Visit) -> Vec<LegacyDir> {
    legacy_dirs(
        std::env::home_dir().as_deref(),
        &v.viewer.root.dir,
        &v.config.memory,
        &v.memory_dir(),
    )
}

pub async fn show(visit: Visit) -> Response {
    let page = |v: &Visit| {
        let db = open(v)?;
        let old = old_roots(v);
        let mut stale = Vec::new();
        for (place, project) in projects(v, &db)? {
            let drifted = db
                .anchored(place, None, u32::MAX)?
                .into_iter()
                .filter(|stored| is_stale(&project, &stored.record.anchor));
            stale.extend(drifted.map(|stored| record(v, &project, stored)));
        }
        let body = html! {
            @let records = db.count_all()?;
            h1 { (v.t("Diagnostics", "诊断")) }
            dl.card {
                dt { (v.t("Folder", "目录")) } dd { code { (v.memory_dir().display()) } }
                dt { (v.t("Records", "记录")) } dd { (records) @if records > 0 { " · " (db.size_bytes()? / 1024) " KiB" } }
                dt { (v.t("Config", "配置")) }
                dd {
                    @for (key, cause) in v.config.memory_problems() { p.bad { "E_CONFIG config." (key) ": " (cause) } }
                    @if v.config_problem.is_some() { (v.t("It cannot be read", "无法读取")) }
                    @else if v.config.memory_problems().next().is_none() { (v.t("No problem", "没有问题")) }
                }
            }
            section #old {
                h2 { (v.t("Old data roots", "旧数据根")) }
                @if old.is_empty() { (empty(v.t("None was found.", "没有发现。"))) }
                @for LegacyDir { path, records } in &old {
                    form.card.spread action=(v.link("/memory/import")) {
                        span { code { (path) } " " span.dim { (v.ui_language.counted(*records, "record", "条记录")) } }
                        button.action name="from" value=(path) { (v.t("Import…", "导入…")) }
                    }
                }
            }
            section #stale {
                h2 { (v.t("Stale anchors", "失效的锚点")) " " span.dim { (stale.len()) } }
                @if stale.is_empty() { (empty(v.t("Every anchored line is as it was.", "所有锚点指向的行都没有变。"))) }
                @for record in stale.iter().take(STALE_SHOWN) { (record) }
            }
        };
        Ok(Page { is_still: true, ..framed(v.t("Diagnostics", "诊断"), body) })
    };
    visit.render(page).await
}

struct Imported {
    is_whole: bool,
    /// It has a report, so it got as far as reading the source.
    has_begun: bool,
    output: String,
}

/// Runs `waystation memory import`. It neither merges nor prunes, so it fills only an empty workspace and
/// leaves its source alone.
fn run_import(v: &Visit, from: &str, flags: &[&str]) -> anyhow::Result<Imported> {
    if !old_roots(v).iter().any(|old| old.path == from) {
        return Err(Missing.into());
    }
    let mut command = Command::new(std::env::current_exe()?);
    let done = command
        .args(["memory", "import", "--from", from])
        .args(flags)
        .args(v.ui_language.pick(None, Some("--chinese")))
        .stdin(Stdio::null())
        .output()?;
    Ok(Imported {
        is_whole: done.status.success(),
        has_begun: !done.stdout.is_empty(),
        output: String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into(),
    })
}

pub async fn confirm_import(visit: Visit, Query(Source { from }): Query<Source>) -> Response {
    let page = move |v: &Visit| {
        let Imported { is_whole, has_begun, output } = run_import(v, &from, &["--dry-run"])?;
        let body = html! {
            h1 { (v.t("Import this?", "确认导入？")) }
            p { code { (from) } }
            pre.card.raw { (output) }
            @if !is_whole { p.banner { (v.t("What is left out needs waystation memory import, in a terminal.", "没能导入的部分，请在终端里用 waystation memory import 处理。")) } }
            form.more method="post" action=(v.link("/memory/import")) {
                @if has_begun && v.rights == Rights::Act { button.action name="from" value=(from) { (v.t("Import", "导入")) } }
                a href=(v.link("/memory/diagnostics")) { (v.t("Cancel", "取消")) }
            }
        };
        Ok(Page { is_still: true, ..framed(v.t("Import", "导入"), body) })
    };
    visit.render(page).await
}

pub async fn import(visit: Visit, Form(Source { from }): Form<Source>) -> Response {
    let page = move |v: &Visit| {
        let Imported { is_whole, output, .. } = run_import(v, &from, &[])?;
        let title = if is_whole {
            v.t("Imported", "已导入")
        } else {
            v.t("Not all was imported", "没有全部导入")
        };
        let body = html! { h1 { (title) } pre.card.raw { (output) } p.more { a href=(v.link("/memory")) { (v.t("Working memory", "工作记忆")) } } };
        Ok(Page { is_still: true, ..framed(title, body) })
    };
    visit.render(page).await
}
