//! An ask in words, and as the JSON that other programs get.

use serde::Serialize;
use serde_json::Value;
use waystation_protocol::{
    ask::{AnswerKind, Ask, AskContent, Matter, NamedCollab, SendingStation, ToolUse},
    ids::{AskId, StationId},
    ledger::FreezeReason,
    text::{Name, Text},
    time::Timestamp,
};

use super::{Field, in_lines, tasks, visible};
use crate::words::UiLanguage;

pub fn label(language: UiLanguage, matter: &Matter) -> &'static str {
    let (english, chinese) = match matter {
        Matter::Question { .. } | Matter::WorkerQuestion { .. } => ("question", "提问"),
        Matter::Permission(_) => ("permission", "权限"),
        Matter::Invitation { .. } => ("invitation", "邀请"),
        Matter::JoinRequest { .. } => ("join request", "加入申请"),
        Matter::Claim { .. } => ("claim", "征调"),
        Matter::Handover { .. } => ("handover", "移交"),
        Matter::HeldSender { .. } => ("held sender", "待接受的发件方"),
        Matter::Rule { .. } => ("rule", "规则"),
        Matter::Review { .. } => ("review", "待验收"),
        Matter::FailedTask { .. } => ("failed task", "任务失败"),
        Matter::Budget { .. } => ("budget", "预算"),
        Matter::Freeze { .. } => ("frozen", "已冻结"),
        Matter::Other => ("other", "其他"),
    };
    language.pick(english, chinese)
}

/// One sentence that says who wants what. Every name in it is quoted, because a session chose it.
pub fn title(language: UiLanguage, content: &AskContent) -> String {
    let from = content.from.quoted();
    let collab = content.collab.as_ref().map(|collab| collab.name.quoted()).unwrap_or_default();
    let (english, chinese) = match &content.matter {
        Matter::Question { .. } => (format!("{from} asks you"), format!("{from} 问你")),
        Matter::Permission(ToolUse { tool, .. }) => {
            let tool = tool.quoted();
            (format!("{from} wants to use {tool}"), format!("{from} 想使用 {tool}"))
        }
        Matter::Invitation { session, .. } => {
            let session = session.quoted();
            (
                format!("{from} invites {session} to {collab}"),
                format!("{from} 邀请 {session} 加入 {collab}"),
            )
        }
        Matter::JoinRequest { .. } => {
            (format!("{from} asks to join {collab}"), format!("{from} 申请加入 {collab}"))
        }
        Matter::Claim { session, .. } => {
            let session = session.quoted();
            (format!("{from} wants {session} as a worker"), format!("{from} 想让 {session} 当组员"))
        }
        Matter::Handover { session } => {
            let session = session.quoted();
            (
                format!("{from} offers {session} the manager's role in {collab}"),
                format!("{from} 想把 {collab} 的站长移交给 {session}"),
            )
        }
        Matter::HeldSender { session, .. } => {
            let session = session.quoted();
            (
                format!("{from} writes to {session}, which can bypass permission prompts"),
                format!("{from} 给 {session} 发了消息，而后者可以跳过权限确认"),
            )
        }
        Matter::Rule { .. } => (
            format!("{from} has written a rule. Is it yours?"),
            format!("{from} 记下了一条规则，是你的意思吗？"),
        ),
        Matter::WorkerQuestion { .. } => (
            format!("{from} has a question that its master has not answered"),
            format!("{from} 的提问还没有得到调度长的回答"),
        ),
        Matter::Review { task } => {
            let id = &task.task_id;
            (
                format!("Task {id} of {collab} waits to be accepted"),
                format!("{collab} 的任务 {id} 等待验收"),
            )
        }
        Matter::FailedTask { task, holds_up } => {
            let id = &task.task_id;
            let others = tasks::ids(holds_up);
            (
                format!("Task {id} of {collab} has failed, and holds up {others}"),
                format!("{collab} 的任务 {id} 失败，挡住了 {others}"),
            )
        }
        Matter::Budget { spent_usd, budget_usd } => (
            format!("{collab} has spent {spent_usd} of {budget_usd}, and starts no more tasks"),
            format!("{collab} 已花费 {spent_usd}，预算是 {budget_usd}，不再开始新任务"),
        ),
        Matter::Freeze { session, reason: FreezeReason::ManagerOffline } => {
            let session = session.quoted();
            (
                format!("{collab} cannot reach its manager. {session} can take over"),
                format!("{collab} 联系不上站长，{session} 可以接管"),
            )
        }
        Matter::Freeze { reason: FreezeReason::ManagerFork, .. } => (
            format!("{collab} has two managers, and only one side can go on"),
            format!("{collab} 出现了两个站长，只能保留一方"),
        ),
        Matter::Other => (
            format!("{from} waits for you. Its own station can show why"),
            format!("{from} 在等你，请到它所在的驿站查看"),
        ),
    };
    language.pick(english, chinese)
}

/// What giving that kind of answer does, as a button says it.
pub fn answer_label(language: UiLanguage, matter: &Matter, kind: AnswerKind) -> &'static str {
    use AnswerKind::{Allow, Cancel, Deny, Retry, Text};
    let (english, chinese) = match (kind, matter) {
        (Text, Matter::Budget { .. }) => ("Raise the budget", "提高预算"),
        (Text, _) => ("Answer", "回答"),
        (Allow, Matter::Permission(_)) => ("Allow once", "允许一次"),
        (Allow, Matter::Rule { .. }) => ("Confirm", "确认"),
        (Allow, Matter::Freeze { .. }) => ("Take over", "接管"),
        (Allow, _) => ("Accept", "接受"),
        (Deny, Matter::Permission(_)) => ("Deny", "拒绝"),
        (Deny, matter) if matter.is_only_dismissed() => ("Dismiss", "忽略"),
        (Deny, _) => ("Decline", "拒绝"),
        (Retry, _) => ("Retry", "重新派发"),
        (Cancel, Matter::Freeze { .. }) => ("End this side", "终止本方"),
        (Cancel, Matter::FailedTask { .. }) => ("Cancel those that wait", "取消等它的任务"),
        (Cancel, _) => ("Cancel the task", "取消任务"),
    };
    language.pick(english, chinese)
}

pub fn fields(language: UiLanguage, content: &AskContent) -> Vec<Field> {
    let t = |english, chinese| language.pick(english, chinese);
    let mut fields = vec![Field::markdown("", &content.words)];
    match &content.matter {
        Matter::Permission(tool_use) => fields.extend(tool_fields(language, tool_use)),
        Matter::Invitation { topic, .. } => {
            fields.push(Field::words(t("Topic", "主题"), topic.as_str()))
        }
        Matter::HeldSender { .. } => {
            let scope = t(
                "This is its first message. Accepting lets in all that follow it too.",
                "这是它的第一条消息。接受后，它之后的所有消息也会放行。",
            );
            fields = vec![
                Field::exact("", content.words.as_ref().map_or("", Text::as_str)),
                Field::words(t("Note", "说明"), scope),
            ];
        }
        Matter::Rule { folder, criteria, quote } => {
            let folder = folder
                .as_ref()
                .map_or(t("Every project", "所有项目"), |folder| folder.as_str());
            fields = vec![
                Field::exact("", content.words.as_ref().map_or("", Text::as_str)),
                Field::exact(t("Criteria", "判据"), criteria.as_deref().unwrap_or_default()),
                Field::words(
                    t("It says that you said", "它说你的原话是"),
                    quote.as_deref().unwrap_or_default(),
                ),
                Field::words(t("It would hold in", "生效范围"), folder),
            ];
        }
        Matter::WorkerQuestion { task_id: Some(id) } => {
            fields.push(Field::words(t("Task", "任务"), id.0.as_str()))
        }
        Matter::Review { task } | Matter::FailedTask { task, .. } => {
            fields.extend(tasks::fields(language, task))
        }
        _ => {}
    }
    if let Some(SendingStation { instance_id, name, is_trusted }) = content.matter.sender() {
        let trust = if *is_trusted {
            t("trusted", "已信任")
        } else {
            t("a stranger, which chose its own name", "陌生驿站，名字是它自己起的")
        };
        let station = format!("{} · {} · {trust}", name.quoted(), instance_id.fingerprint());
        fields.push(Field::words(t("From the station", "来自驿站"), station));
    }
    fields.retain(|field| !field.value.is_empty());
    fields
}

/// The whole input, each argument apart. What a model says about its own call comes last.
fn tool_fields(language: UiLanguage, tool_use: &ToolUse) -> Vec<Field> {
    let t = |english, chinese| language.pick(english, chinese);
    let shown = |value: &Value| match value {
        Value::String(text) if !text.trim().is_empty() => text.clone(),
        other => format!("{other:#}"),
    };
    let mut fields = Vec::new();
    match &tool_use.input {
        Some(Value::Object(arguments)) => {
            let mut arguments: Vec<_> = arguments.iter().collect();
            arguments.sort_by_key(|(name, _)| *name == "description");
            // A name is quoted, so that an argument cannot pass for one of our own fields.
            let name = |name: &str| visible(&Value::from(name).to_string());
            fields.extend(
                arguments.into_iter().map(|(key, value)| Field::exact(&name(key), shown(value))),
            );
        }
        Some(other) => fields.push(Field::exact(t("Input", "输入"), shown(other))),
        None => fields.push(Field::words(
            "",
            t("Its input cannot be shown whole.", "它的输入无法完整显示。"),
        )),
    }
    fields.push(Field::words(
        t("In the folder", "所在目录"),
        tool_use.folder.as_ref().map_or("", |it| it.as_str()),
    ));
    if tool_use.needs_own_dialog {
        fields.push(Field::words(
            "",
            t("Answer it in that session's own dialog.", "请到该会话自己的对话框里答复。"),
        ));
    }
    fields
}

/// An ask as `waystation asks --json` and `notifyCommand` give it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Published<'a> {
    id: AskId,
    #[serde(flatten)]
    matter: &'a Matter,
    from: &'a Name,
    station: &'a Name,
    instance_id: StationId,
    since: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    collab: &'a Option<NamedCollab>,
    title: String,
    /// A question exactly as it was written. For any other ask, all that it shows.
    text: String,
    answers: &'static [AnswerKind],
}

impl<'a> Published<'a> {
    pub fn new(language: UiLanguage, ask: &'a Ask) -> Self {
        let content = &ask.content;
        let title = title(language, content);
        let text = match (&content.matter, &content.words) {
            (Matter::Question { .. } | Matter::WorkerQuestion { .. }, Some(words)) => {
                words.as_str().into()
            }
            _ => title.clone() + &in_lines(&fields(language, content)),
        };
        Self {
            id: ask.id,
            matter: &content.matter,
            from: &content.from,
            station: &ask.station,
            instance_id: ask.home,
            since: ask.since,
            collab: &content.collab,
            title,
            text,
            answers: content.matter.answers(),
        }
    }
}
