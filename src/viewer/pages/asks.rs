//! An ask, with all that it takes to decide and then its controls.

use maud::{Markup, html};
use waystation_protocol::{
    ask::{AnswerKind, Ask, Matter},
    ledger::FreezeReason,
};

use super::{
    bits::{Tone, fields, tag, time},
    forms::{self, Form},
};
use crate::{
    describe::{asks, visible},
    viewer::{Rights, control::Control, visit::Visit},
};

pub fn card(v: &Visit, ask: &Ask) -> Markup {
    let language = v.ui_language;
    let content = &ask.content;
    let matter = &content.matter;
    let tone = match matter {
        Matter::FailedTask { .. } | Matter::Freeze { .. } | Matter::Budget { .. } => Tone::Bad,
        _ => Tone::Warn,
    };
    html! {
        article.message.ask #{"a-" (ask.id)} tabindex="-1" aria-labelledby={"a-" (ask.id) "-title"} {
            div.head {
                (tag(tone, asks::label(language, matter)))
                span.dim { "@" bdi { (ask.station) } @if let Some(collab) = &content.collab { " · " bdi { (collab.name) } } }
                span.when { (time(ask.since)) }
            }
            h3 #{"a-" (ask.id) "-title"} { (asks::title(language, content)) }
            // A session may have opened this page, and another's command can hold a secret.
            @if v.rights == Rights::Act { (fields(v, &asks::fields(language, content))) }
            // These come last, and nothing above scrolls by itself, so all has been on the screen before them.
            @if let Matter::Question { options } = matter {
                // A session wrote these labels, so they do not look like the page's own buttons.
                div.controls.options {
                    @for option in options { (Form::new(Control::Choose(ask.home, ask.id, option.clone()), &visible(option.as_str())).render(v)) }
                }
            }
            div.controls {
                @for kind in matter.answers() { (answer(v, ask, *kind)) }
            }
        }
    }
}

fn answer(v: &Visit, ask: &Ask, kind: AnswerKind) -> Markup {
    use AnswerKind::{Allow, Cancel, Deny, Retry, Text};
    let matter = &ask.content.matter;
    let form = Form::new(
        Control::Answer(ask.home, ask.id, kind),
        asks::answer_label(v.ui_language, matter, kind),
    );
    let form = match (kind, matter) {
        (Text, Matter::Budget { .. }) => {
            form.main().with_line(v.t("The new budget, in dollars", "新的预算，单位是美元"))
        }
        (Text, _) => form.main().with_text(v.t("Your answer", "你的回答")),
        (Allow, Matter::Freeze { .. }) => form.confirmed(v.t(
            "The old manager becomes a member when it returns.",
            "原站长回来后会成为普通成员。",
        )),
        (Allow, _) => form.main(),
        (Deny, Matter::Permission(_)) => {
            form.with_note(v.t("A reason to deny it (optional)", "拒绝的理由（可不填）"))
        }
        (Deny, _) => form,
        (Retry, _) => form.main().with_note(forms::retry_prompt(v)).folded(),
        (Cancel, Matter::Freeze { reason: FreezeReason::ManagerFork, .. }) => form.confirmed(
            v.t("The collab ends for good on this station.", "本驿站上的这个协作会永久结束。"),
        ),
        (Cancel, _) => form.confirmed(forms::cancel_warning(v)),
    };
    form.render(v)
}
