//! What a person should know of, besides the asks.

use maud::{Markup, html};
use waystation_protocol::{session::Presence, task::TaskId};
use waystation_rules::view::Attention;
use waystation_store::reader::{CollabReader, FailedMail};

use super::{
    bits::{Tone, gist, tag, time},
    forms::Form,
};
use crate::{
    describe::tasks::ids,
    viewer::{control::Control, visit::Visit},
};

fn row(label: Markup, link: &str, collab: &CollabReader, what: Markup, controls: Markup) -> Markup {
    html! { li.need { (label) div { a href=(link) { bdi { (collab.view.name) } } " " (what) } (controls) } }
}

pub fn of_collab(v: &Visit, collab: &CollabReader) -> Vec<Markup> {
    let id = collab.view.id;
    let show = |need: &Attention| {
        let (tone, label, english, chinese) = describe(v, need);
        let tasks: &[TaskId] = match need {
            Attention::Stuck(task, _)
            | Attention::Stale(task)
            | Attention::Unassigned(task)
            | Attention::Halted(_, task) => std::slice::from_ref(task),
            Attention::Failed(tasks) => tasks,
            Attention::Blocked(_)
            | Attention::Trouble(..)
            | Attention::LandingHeld(_)
            | Attention::NoMaster => &[],
        };
        let links = html! { @for task in tasks { a.button href=(v.task_link(id, task, None)) { bdi { (task.0) } } } };
        row(
            tag(tone, label),
            &v.collab_link(id),
            collab,
            html! { (v.ui_language.pick(english, chinese)) },
            links,
        )
    };
    collab.view.needs.iter().map(show).collect()
}

/// The tone, the label, and what follows the collab's name in English and in Chinese.
fn describe(v: &Visit, need: &Attention) -> (Tone, &'static str, String, String) {
    match need {
        Attention::Blocked(who) => {
            let name = who.name.quoted();
            let (english, chinese) = match v.presence(&who.seat) {
                Some(Presence::Waiting) => {
                    ("waits for you, as at a permission prompt", "在等你操作，比如权限确认")
                }
                _ => ("has a task and is not working", "有任务在身，却没有在做"),
            };
            (
                Tone::Bad,
                v.t("blocked", "受阻"),
                format!("waits for {name}, which {english}."),
                format!("的组员 {name} {chinese}。"),
            )
        }
        Attention::Stuck(task, blocker) => (
            Tone::Bad,
            v.t("stuck", "卡住"),
            format!("has a blocker in task {task}: {}", gist(blocker.as_str(), 500)),
            format!("的任务 {task} 遇到阻碍：{}", gist(blocker.as_str(), 500)),
        ),
        Attention::Stale(task) => (
            Tone::Warn,
            v.t("silent", "无音讯"),
            format!("has had no report on task {task}."),
            format!("的任务 {task} 很久没有汇报。"),
        ),
        Attention::Unassigned(task) => (
            Tone::Warn,
            v.t("unassigned", "无人负责"),
            format!("has nobody for task {task}."),
            format!("的任务 {task} 没有人负责。"),
        ),
        Attention::Halted(task, on) => (
            Tone::Bad,
            v.t("halted", "停滞"),
            format!("cannot start task {task} until {on} is sent again."),
            format!("的任务 {task} 无法开始，需要重新派发 {on}。"),
        ),
        Attention::Failed(tasks) => (
            Tone::Bad,
            v.t("failed", "失败"),
            format!("has failed at {}.", ids(tasks)),
            format!("的任务 {} 失败了。", ids(tasks)),
        ),
        Attention::Trouble(who, kind) => {
            let name = who.name.quoted();
            let trouble = v.ui_language.word(*kind);
            (
                Tone::Bad,
                v.t("stopped", "已停工"),
                format!("gives no tasks to {name}, which {trouble}."),
                format!("的组员 {name} {trouble}，不再接任务。"),
            )
        }
        Attention::LandingHeld(cause) => (
            Tone::Bad,
            v.t("landing held", "无法合入"),
            format!("cannot move its branch: {}", cause.as_str()),
            format!("无法移动它的分支：{}", cause.as_str()),
        ),
        Attention::NoMaster => (
            Tone::Bad,
            v.t("no master", "无调度长"),
            "has heard nothing from its master. Resume it, or start another.".into(),
            "的调度长没有动静。请恢复它，或另开一个。".into(),
        ),
    }
}

/// One row for all the failed mail to one receiver. It shows the newest.
pub fn failed_mail(
    v: &Visit,
    collab: &CollabReader,
    FailedMail { ts, letter, delivery, count, .. }: &FailedMail,
) -> Markup {
    let id = collab.view.id;
    let what = html! {
        (v.ui_language.counted(*count as usize, "message", "条消息")) " → " bdi { (collab.name_of(&delivery.to)) } ": "
        (v.ui_language.word(delivery.stage))
        @if let Some(why) = delivery.why { " · " (v.ui_language.word(why)) }
        " " span.dim { (time(*ts)) " · " bdi { (letter.from.name) } ": " (gist(letter.message.text.as_str(), 80)) }
    };
    let dismiss =
        Form::new(Control::DismissFailures(id, delivery.to.clone()), v.t("Dismiss", "忽略"))
            .render(v);
    row(
        tag(Tone::Bad, v.t("failed mail", "未送达")),
        &v.message_link(id, letter.message.msg_id),
        collab,
        what,
        dismiss,
    )
}
