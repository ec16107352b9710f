//! What waits for a person, and what they can do about it.

use maud::{Markup, html};
use waystation_protocol::{
    ids::{SeatId, SessionId, StationId},
    ledger::FreezeReason,
    session::Presence,
    spending::TroubleKind,
};
use waystation_rules::{view::Attention, world::Station};
use waystation_store::reader::{CollabReader, FailedMail};

use super::bits::{Tone, gist, tag, time};
use crate::viewer::visit::Visit;

fn row(label: Markup, link: &str, collab: &CollabReader, what: Markup) -> Markup {
    html! { li.need { (label) div { a href=(link) { bdi { (collab.view.name) } } " " (what) } } }
}

pub fn of_collab(
    v: &Visit,
    me: StationId,
    stations: &[Station],
    collab: &CollabReader,
) -> Vec<Markup> {
    let name = |session: &SessionId| {
        collab.name_of(&SeatId { station: me, session: session.clone() }).quoted()
    };
    let show = |need: &Attention| {
        let (tone, label, english, chinese) = match need {
            Attention::Invitation { to, from } => {
                let station = |id: &StationId| {
                    let known = stations.iter().find(|station| station.key.id() == *id);
                    let name = match known {
                        Some(station) => station.name.quoted() + " ",
                        None if *id == me => v.config.identity_name.quoted() + " ",
                        None => String::new(),
                    };
                    format!("{name}({})", id.fingerprint())
                };
                let name = name(to);
                let from = from.iter().map(station).collect::<Vec<_>>().join(", ");
                (
                    Tone::Warn,
                    v.t("invitation", "邀请"),
                    format!("invites {name}, from {from}. Answer in that session."),
                    format!("邀请了 {name}，来自 {from}，请到该会话里答复。"),
                )
            }
            Attention::JoinRequest(who) => {
                let who = format!(
                    "{} @{} ({})",
                    who.name.quoted(),
                    who.identity_name.quoted(),
                    who.seat.station.fingerprint()
                );
                (
                    Tone::Warn,
                    v.t("join request", "加入申请"),
                    format!("has a request from {who}. Answer in the manager's session."),
                    format!("收到 {who} 的申请，请到站长的会话里答复。"),
                )
            }
            Attention::Handover(session) => {
                let name = name(session);
                (
                    Tone::Warn,
                    v.t("handover", "移交"),
                    format!("offers {name} the manager's role. Answer in that session."),
                    format!("想把站长移交给 {name}，请到该会话里答复。"),
                )
            }
            Attention::HeldSender(session) => {
                let name = name(session);
                (
                    Tone::Warn,
                    v.t("held sender", "待接受的发件方"),
                    format!(
                        "has mail for {name}, which can bypass permission prompts. Answer in that session."
                    ),
                    format!("有发给 {name} 的消息，而它可以跳过权限确认，请到该会话里答复。"),
                )
            }
            Attention::Claim(session) => {
                let name = name(session);
                (
                    Tone::Warn,
                    v.t("claim", "征调"),
                    format!("wants {name} as a worker. Answer in that session."),
                    format!("想让 {name} 当组员，请到该会话里答复。"),
                )
            }
            Attention::Frozen(FreezeReason::ManagerOffline) => (
                Tone::Bad,
                v.t("frozen", "已冻结"),
                "cannot reach its manager. Wait, or have a member take over.".into(),
                "联系不上站长。可以等它回来，或让成员接管。".into(),
            ),
            Attention::Frozen(FreezeReason::ManagerFork) => (
                Tone::Bad,
                v.t("frozen", "已冻结"),
                "has two managers. A member can end this side with ws_decide.".into(),
                "出现了两个站长。成员可以用 ws_decide 终止本方。".into(),
            ),
            Attention::Blocked(who) => {
                let name = who.name.quoted();
                match v.presence(&who.seat) {
                    Some(Presence::Waiting) => (
                        Tone::Bad,
                        v.t("blocked", "受阻"),
                        format!(
                            "waits for {name}, which waits for you, as at a permission prompt."
                        ),
                        format!("的组员 {name} 在等你操作，比如权限确认。"),
                    ),
                    _ => (
                        Tone::Bad,
                        v.t("blocked", "受阻"),
                        format!("waits for {name}, which has a task and is not working."),
                        format!("的组员 {name} 有任务在身，却没有在做。"),
                    ),
                }
            }
            Attention::Stuck(task, blocker) => (
                Tone::Bad,
                v.t("stuck", "卡住"),
                format!("has a blocker in task {task}: {}", blocker.as_str()),
                format!("的任务 {task} 遇到阻碍：{}", blocker.as_str()),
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
            Attention::Trouble(who, kind) => {
                let name = who.name.quoted();
                let (english, chinese) = match kind {
                    TroubleKind::OutOfBudget => ("is out of budget", "的预算已用完"),
                    TroubleKind::ApiError => ("was hit by an API error", "遇到了 API 错误"),
                    TroubleKind::WorktreeFailed => {
                        ("cannot use its worktree", "无法使用它的工作树")
                    }
                };
                (
                    Tone::Bad,
                    v.t("stopped", "已停工"),
                    format!("gives no tasks to {name}, which {english}."),
                    format!("的组员 {name} {chinese}，不再接任务。"),
                )
            }
            Attention::BudgetSpent => (
                Tone::Bad,
                v.t("budget", "预算"),
                "has spent its budget, and starts no more tasks. Its master can raise it.".into(),
                "的预算已用完，不再开始新任务。可以让调度长提高预算。".into(),
            ),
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
        };
        row(
            tag(tone, label),
            &v.collab_link(collab.view.id),
            collab,
            html! { (v.ui_language.pick(english, chinese)) },
        )
    };
    collab.view.needs.iter().map(show).collect()
}

pub fn failed_mail(
    v: &Visit,
    collab: &CollabReader,
    FailedMail { ts, letter, delivery, .. }: &FailedMail,
) -> Markup {
    let what = html! {
        bdi { (letter.from.name) } " → " bdi { (collab.name_of(&delivery.to)) } ": " (v.ui_language.word(delivery.stage))
        @if let Some(why) = delivery.why { " · " (v.ui_language.word(why)) }
        " " span.dim { (time(*ts)) " · " (gist(letter.message.text.as_str(), 80)) }
    };
    row(
        tag(Tone::Bad, v.t("failed mail", "未送达")),
        &v.message_link(collab.view.id, letter.message.msg_id),
        collab,
        what,
    )
}
