//! A dispatch group's tasks, and who worked on them when.

use maud::{Markup, html};
use strum::VariantArray;
use waystation_protocol::{
    ids::StationId,
    session::Role,
    task::{TaskId, items},
    task_status::TaskStatus,
    task_view::TaskView,
    time::Timestamp,
};
use waystation_rules::view::CollabView;
use waystation_store::reader::{CollabReader, WorkSpan};

use super::{
    bits::{Tone, anchor, empty, gist, tag, time, who},
    checks,
    messages::{evidence, paths, points},
};
use crate::{describe, viewer::visit::Visit};

/// The most cards that a column shows. The rest are counted.
const CARDS: usize = 50;
const GIST_CHARS: usize = 240;

pub fn tone(status: TaskStatus) -> Tone {
    match status {
        TaskStatus::Unassigned | TaskStatus::Review => Tone::Warn,
        TaskStatus::Blocked | TaskStatus::Assigned | TaskStatus::Cancelled => Tone::Plain,
        TaskStatus::Active | TaskStatus::Checking => Tone::Busy,
        TaskStatus::Done => Tone::Good,
        TaskStatus::Failed => Tone::Bad,
    }
}

/// The station on which the person can steer the group. None if it has ended, or is someone else's.
pub fn leader_of(v: &Visit, me: StationId, it: &CollabView) -> Option<StationId> {
    let leader = it.seats.iter().find(|seat| seat.role == Role::Master)?.who.seat.station;
    if it.is_over_for(me) || !v.can_act_on(me, leader) { None } else { Some(leader) }
}

/// Every status, with the tasks that have it.
fn columns(it: &CollabView) -> impl Iterator<Item = (TaskStatus, Vec<&TaskView>)> {
    TaskStatus::VARIANTS.iter().map(|&status| {
        let tasks = it.tasks.iter().filter(|task| task.status == status);
        (status, tasks.collect())
    })
}

pub fn tally(v: &Visit, it: &CollabView) -> Markup {
    let counts = columns(it).map(|(status, tasks)| (status, tasks.len()));
    html! { p.marks { @for (status, count) in counts { @if count > 0 { (tag(tone(status), format!("{count} {}", v.ui_language.word(status)))) } } } }
}

pub fn board(v: &Visit, collab: &CollabReader) -> Markup {
    let it = &collab.view;
    html! {
        section #tasks {
            div.spread { h2 { (v.t("Tasks", "任务")) } a.jump href="#conversation" { (v.t("Conversation", "对话")) " ↓" } }
            (checks::plan(v, &it.plan))
            @if it.tasks.is_empty() { (empty(v.t("The task table is empty.", "任务表是空的。"))) } @else {
                div.columns {
                    @for (status, tasks) in columns(it) {
                        @if !tasks.is_empty() || matches!(status, TaskStatus::Assigned | TaskStatus::Active | TaskStatus::Done) {
                            div.column #{"column-" (status)} {
                                h3 { (tag(tone(status), v.ui_language.word(status))) " " span.dim { (tasks.len()) } }
                                @for task in tasks.iter().take(CARDS) { (card(v, collab, task)) }
                                @if tasks.len() > CARDS { p.dim { "+" (tasks.len() - CARDS) (v.t(" in waystation export", "，见 waystation export")) } }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn card(v: &Visit, collab: &CollabReader, task: &TaskView) -> Markup {
    let status_of = |id: &TaskId| {
        collab.view.tasks.iter().find(|other| other.task_id == *id).map(|other| other.status)
    };
    html! {
        article.card #(anchor("t", task.task_id.0.as_str())) {
            h4 {
                a href=(v.task_link(collab.view.id, &task.task_id, None)) { bdi { (task.task_id.0) } }
                @if !items(&task.blockers).is_empty() { " " (tag(Tone::Bad, v.t("stuck", "卡住"))) }
                @if task.stale { " " (tag(Tone::Warn, v.t("silent", "无音讯"))) }
            }
            @if let Some(text) = &task.text { p { (gist(text.as_str(), GIST_CHARS)) } }
            dl {
                @if let Some(reason) = &task.waits_for { dt { (v.t("Waits for", "在等")) } dd { (describe::tasks::waits_for(v.ui_language, reason)) } }
                (points(v.t("Acceptance", "验收"), &task.acceptance))
                @if !items(&task.depends_on).is_empty() {
                    dt { (v.t("After", "前置任务")) }
                    dd { @for id in items(&task.depends_on) {
                        a href={"#" (anchor("t", id.0.as_str()))} { (tag(status_of(id).map_or(Tone::Plain, tone), id.0.as_str())) } " "
                    } }
                }
                (paths(v, &task.paths))
                @if !task.files.is_empty() { dt { (v.t("Files", "文件")) } dd { @for name in &task.files { code { bdi { (name) } } " " } } }
                @if let Some(branch) = &task.branch { dt { (v.t("Branch", "分支")) } dd { code { (branch) } } }
                @if let Some(progress) = &task.progress { dt { (v.t("Last report", "最新汇报")) } dd { (gist(progress.as_str(), GIST_CHARS)) } }
                (points(v.t("Blockers", "阻碍"), &task.blockers))
                (evidence(v, &task.evidence))
                @if let Some(check) = &task.check { (checks::rows(v, check)) }
                @if !task.cost_usd.is_zero() { dt { (v.t("Cost", "花费")) } dd { (task.cost_usd) } }
            }
            p.spread.last { span { @for worker in &task.workers {
                @if let Some(seat) = collab.view.seat(worker) { (who(&seat.who)) } @else { b { bdi { (collab.name_of(worker)) } } } " "
            } } (time(task.updated_at)) }
        }
    }
}

pub fn timeline(v: &Visit, collab: &CollabReader) -> anyhow::Result<Markup> {
    const ROW_HEIGHT: usize = 26;

    let work_spans = collab.work_spans()?;
    let end = |shift: &WorkSpan| shift.ended.unwrap_or(v.now);
    let Some(from) = work_spans.iter().map(|shift| shift.began).min() else { return Ok(html! {}) };
    let to = work_spans.iter().map(end).max().unwrap_or(from);
    let percent = |ts: Timestamp| {
        100.0 * ts.since(from).as_secs_f64() / to.since(from).as_secs_f64().max(0.001)
    };

    // Each worker gets as many rows as it needs for its bars not to overlap.
    let mut workers = Vec::new();
    let mut rows = Vec::<Vec<Vec<&WorkSpan>>>::new();
    for shift in &work_spans {
        let at =
            workers.iter().position(|worker| *worker == &shift.worker).unwrap_or(workers.len());
        if at == workers.len() {
            workers.push(&shift.worker);
            rows.push(Vec::new());
        }
        let has_room =
            |row: &&mut Vec<&WorkSpan>| row.last().is_some_and(|last| end(last) <= shift.began);
        match rows[at].iter_mut().find(has_room) {
            Some(row) => row.push(shift),
            None => rows[at].push(vec![shift]),
        }
    }

    let bar = |row: usize, shift: &WorkSpan| {
        let left = percent(shift.began).min(99.4);
        let right = percent(end(shift));
        let outcome = if shift.outcome == TaskStatus::Unassigned {
            v.t("not finished", "未完成")
        } else {
            v.ui_language.word(shift.outcome)
        };
        let label = format!(
            "{} · {outcome} · {}",
            shift.task.0,
            v.ui_language.duration(end(shift).since(shift.began))
        );
        html! {
            a href=(v.message_link(collab.view.id, shift.assigned_by)) {
                title { (label) }
                svg.(tone(shift.outcome)) x=(format!("{left:.2}%")) y=(row * ROW_HEIGHT) width=(format!("{:.2}%", (right - left).max(0.6))) height=(ROW_HEIGHT - 4) {
                    rect width="100%" height="100%" rx="4" {}
                    @if right - left > 8.0 { text x="7" y="15" { (label) } }
                }
            }
        }
    };
    Ok(html! {
        section #timeline {
            h2 { (v.t("Who worked when", "工作时间线")) }
            div.card.timeline {
                @for (worker, rows) in workers.iter().zip(&rows) {
                    b { bdi { (collab.name_of(worker)) } }
                    svg width="100%" height=(rows.len() * ROW_HEIGHT - 4) { @for (at, row) in rows.iter().enumerate() { @for shift in row { (bar(at, shift)) } } }
                }
                span {}
                p.spread { (time(from)) (time(to)) }
            }
        }
    })
}
