//! A task in words.

use waystation_protocol::{
    landing::Rejection,
    task::{Evidence, List, TaskId, items},
    task_view::{CheckView, TaskView, WaitsFor},
    text::{Name, Text},
};

use super::{Field, Style, joined};
use crate::words::UiLanguage;

/// The first few of a list that may be long.
pub fn ids(tasks: &[TaskId]) -> String {
    const NAMED: usize = 20;
    let rest =
        if tasks.len() > NAMED { format!(" +{}", tasks.len() - NAMED) } else { String::new() };
    joined(tasks.iter().take(NAMED), ", ") + &rest
}

pub fn waits_for(language: UiLanguage, reason: &WaitsFor) -> String {
    let (english, chinese) = match reason {
        WaitsFor::Tasks(tasks, workers) => {
            let tasks = ids(tasks);
            let then = if workers.is_empty() {
                WaitsFor::AnyWorker
            } else {
                WaitsFor::Workers(workers.clone())
            };
            let then = waits_for(language, &then);
            (
                format!("{tasks} to be done, and then for {then}"),
                format!("{tasks} 完成，然后等 {then}"),
            )
        }
        WaitsFor::Overlap(tasks) => (
            format!("{}, which may change the same files", ids(tasks)),
            format!("{}，它可能改动相同的文件", ids(tasks)),
        ),
        WaitsFor::Budget => ("a higher budget".into(), "提高预算".into()),
        WaitsFor::Workers(names) => {
            let names = joined(names.iter().map(Name::quoted), ", ");
            (format!("{names} to be free"), format!("{names} 空闲"))
        }
        WaitsFor::AnyWorker => ("any free worker".into(), "任意空闲的组员".into()),
        WaitsFor::WorkerWithWorktree => {
            ("a free worker with a worktree".into(), "有工作树的空闲组员".into())
        }
        WaitsFor::Resend => (
            "being sent again, because its worker has gone".into(),
            "重新派发，因为它的组员已离开".into(),
        ),
    };
    language.pick(english, chinese)
}

/// Why work could not land. The check's output is not part of it.
pub fn rejection(language: UiLanguage, rejection: &Rejection) -> String {
    let chinese = match rejection {
        Rejection::Failed { ending, .. } => {
            return format!(
                "{}{}",
                language.pick("Its check did not pass. ", "检查没有通过。"),
                ending.as_str()
            );
        }
        Rejection::OffBranch => "工作树不在该任务的分支上。".into(),
        Rejection::Uncommitted(files) => format!("这些文件没有提交：{files}。"),
        Rejection::Conflict(files, commit) => format!("与本组的提交 {commit} 冲突：{files}。"),
        Rejection::Changed(files) => format!("检查期间分支或文件有变动。{files}"),
        Rejection::Obstacle(cause) => format!("无法检查：{}", cause.as_str()),
    };
    language.pick(rejection.to_string(), chinese)
}

fn bullets<const MAX: usize>(list: &Option<List<Text<MAX>>>) -> String {
    in_rows(items(list).iter().map(|item| format!("• {}", item.as_str())))
}

fn in_rows<T: ToString>(all: impl IntoIterator<Item = T>) -> String {
    joined(all, "\n")
}

/// All that is known of a task, with nothing cut.
pub fn fields(language: UiLanguage, task: &TaskView) -> Vec<Field> {
    let t = |english, chinese| language.pick(english, chinese);
    let waiting = task.waits_for.as_ref().map(|reason| waits_for(language, reason));
    let mut fields = vec![
        Field::markdown(t("Task", "任务"), &task.text),
        Field::words(t("Waits for", "在等"), waiting.unwrap_or_default()),
        Field::words(t("Workers", "组员"), in_rows(&task.worker_names)),
        Field::words(t("Acceptance", "验收"), bullets(&task.acceptance)),
        Field::words(t("After", "前置任务"), ids(items(&task.depends_on))),
        Field::exact(t("Paths", "路径"), in_rows(items(&task.paths).iter().map(|glob| &glob.0))),
        Field::exact(t("Files", "文件"), in_rows(&task.files)),
        Field::words(t("Branch", "分支"), in_rows(&task.branch)),
        Field::markdown(t("Last report", "最新汇报"), &task.progress),
        Field::words(t("Blockers", "阻碍"), bullets(&task.blockers)),
    ];
    if let Some(Evidence { commit, tests, artifacts, gates }) = &task.evidence {
        fields.push(Field::words(t("Commit", "提交"), commit.as_ref().map_or("", Text::as_str)));
        if let Some(tests) = tests {
            let command = tests.command.as_ref().map_or("", Text::as_str);
            let counts = format!(
                "{} {} · {} {}  {command}",
                tests.pass,
                t("pass", "通过"),
                tests.fail,
                t("fail", "失败")
            );
            fields.push(Field::words(t("Tests", "测试"), counts.trim_end()));
        }
        fields.push(Field::words(t("Artifacts", "产物"), bullets(artifacts)));
        fields.push(Field::words(t("Gates", "门禁"), bullets(gates)));
    }
    if let Some(check) = &task.check {
        fields.extend(check_fields(language, check));
    }
    if let Some(diff) = &task.diff {
        fields.push(Field {
            style: Style::Diff,
            ..Field::exact(t("Diff", "改动内容"), diff.as_str())
        });
    }
    if !task.cost_usd.is_zero() {
        fields.push(Field::words(t("Cost", "花费"), task.cost_usd.to_string()));
    }
    fields.retain(|field| !field.value.is_empty());
    fields
}

fn check_fields(language: UiLanguage, check: &CheckView) -> Vec<Field> {
    let t = |english, chinese| language.pick(english, chinese);
    let mut fields = vec![
        Field::exact(t("Check", "检查"), check.check.as_str()),
        Field::exact(t("Outside its paths", "超出路径"), in_rows(&check.outside_paths)),
    ];
    let mut output = None;
    if let Some(why) = &check.rejection {
        fields.push(Field::words(
            t("Returned", "已退回"),
            format!("×{} {}", check.returns, rejection(language, why)),
        ));
        if let Rejection::Failed { output: Some(text), .. } = why {
            output = Some(text.as_str());
        }
    }
    if let Some(verified) = &check.verified {
        fields.push(Field::words(t("Landed", "已合入"), verified.commit.as_str()));
        fields.push(Field::words(t("Changes", "改动"), verified.changed.to_string()));
        output = verified.output.as_ref().map(Text::as_str);
    }
    fields.push(Field::exact(
        t("The end of the check's output", "检查输出的末尾"),
        output.unwrap_or_default(),
    ));
    fields
}
