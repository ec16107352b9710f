//! The forms with which the person acts. Each does one thing, so that Enter in a field can do no other.

use maud::{Markup, html};
use waystation_protocol::{
    ids::{CollabId, SeatId, SessionCode, StationId, digest},
    task_status::TaskStatus,
    task_view::TaskView,
    to_json,
};

use crate::viewer::{
    Rights,
    control::{Control, TaskVerb},
    visit::Visit,
};

pub struct Form<'a> {
    control: Control,
    label: &'a str,
    is_main: bool,
    field: Option<(Field, &'a str)>,
    is_folded: bool,
    warning: Option<&'a str>,
}

#[derive(Clone, Copy)]
enum Field {
    /// One line, which may be left empty.
    Note,
    Line,
    Text,
}

impl<'a> Form<'a> {
    pub fn new(control: Control, label: &'a str) -> Self {
        Self { control, label, is_main: false, field: None, is_folded: false, warning: None }
    }

    /// Its button stands out.
    pub fn main(self) -> Self {
        Self { is_main: true, ..self }
    }

    pub fn with_note(self, prompt: &'a str) -> Self {
        Self { field: Some((Field::Note, prompt)), ..self }
    }

    pub fn with_line(self, prompt: &'a str) -> Self {
        Self { field: Some((Field::Line, prompt)), ..self }
    }

    pub fn with_text(self, prompt: &'a str) -> Self {
        Self { field: Some((Field::Text, prompt)), ..self }
    }

    /// Only its label shows until that is pressed.
    pub fn folded(self) -> Self {
        Self { is_folded: true, ..self }
    }

    /// It cannot be undone, so the first press only shows `warning` and a second button.
    pub fn confirmed(self, warning: &'a str) -> Self {
        Self { warning: Some(warning), ..self.folded() }
    }

    /// Empty for a browser that may only look.
    pub fn render(self, v: &Visit) -> Markup {
        if v.rights != Rights::Act {
            return html! {};
        }
        let control = to_json(&self.control);
        // The same form keeps its id in a live update, and with that what has been typed into it.
        let id = hex::encode(digest::<8>(&[control.as_bytes()]));
        let is_final = self.warning.is_some();
        let form = html! {
            form.control.typed[self.field.is_some()] #{"f-" (id)} method="post" action=(v.link("/act")) {
                input type="hidden" name="control" value=(control);
                @if let Some(warning) = self.warning { p { (warning) } }
                @match self.field {
                    Some((Field::Text, prompt)) => textarea #{"i-" (id)} name="text" rows="2" required placeholder=(prompt) aria-label=(prompt) {},
                    Some((field, prompt)) => input #{"i-" (id)} name="text" autocomplete="off" required[matches!(field, Field::Line)] placeholder=(prompt) aria-label=(prompt);,
                    None => {}
                }
                button.button.action[self.is_main && !is_final].final[is_final] { bdi { (self.label) } }
            }
        };
        html! { @if self.is_folded { details.control #{"d-" (id)} { summary.button { (self.label) "…" } (form) } } @else { (form) } }
    }
}

pub fn write_to(v: &Visit, station: StationId, session: SessionCode) -> Markup {
    let prompt = v.t("It wakes the session, as your own words", "会以你的名义唤醒该会话");
    Form::new(Control::Write(station, session), v.t("Write", "发消息"))
        .main()
        .with_text(prompt)
        .folded()
        .render(v)
}

pub fn post(v: &Visit, station: StationId, collab: CollabId) -> Markup {
    let prompt =
        v.t("Write into this collab, through a session of yours", "通过你的一个会话，向这里发言");
    Form::new(Control::Post(station, collab), v.t("Send", "发送"))
        .main()
        .with_text(prompt)
        .render(v)
}

pub fn release(v: &Visit, leader: StationId, group: CollabId, worker: &SeatId) -> Markup {
    let warning = v.t(
        "It leaves the group, and a spawned worker is stopped. Its tasks go to others.",
        "它会离开本组，自动启动的组员会被停止。它的任务会交给别人。",
    );
    Form::new(Control::Release(leader, group, worker.clone()), v.t("Release", "释放"))
        .confirmed(warning)
        .render(v)
}

pub fn retry_prompt(v: &Visit) -> &'static str {
    v.t("What must change (optional)", "需要改什么（可不填）")
}

pub fn cancel_warning(v: &Visit) -> &'static str {
    v.t(
        "Work on it stops, and tasks that depend on it cannot start.",
        "相关工作会停止，依赖它的任务将无法开始。",
    )
}

/// What can be done with a task in that status.
pub fn steer(v: &Visit, leader: StationId, group: CollabId, task: &TaskView) -> Markup {
    let status = task.status;
    let form =
        |verb, label| Form::new(Control::Task(leader, group, task.task_id.clone(), verb), label);
    let accepting = v.t(
        "It counts as done, and lands if its check passes.",
        "它会被视为完成；如果有检查，通过后会合入。",
    );
    html! {
        @if status.awaits_master() { (form(TaskVerb::Accept(task.updated_at), v.t("Accept", "验收")).confirmed(accepting).render(v)) }
        @if status.awaits_master() || status.is_abandoned() || status == TaskStatus::Unassigned {
            (form(TaskVerb::Retry, v.t("Retry", "重新派发")).main().with_note(retry_prompt(v)).folded().render(v))
        }
        @if status.is_open() { (form(TaskVerb::Cancel, v.t("Cancel the task", "取消任务")).confirmed(cancel_warning(v)).render(v)) }
    }
}
