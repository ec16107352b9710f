//! Takes a form, and has the core carry it out. The guard has checked its origin and its rights.

use anyhow::{Context, bail};
use axum::{
    Form,
    http::{
        HeaderMap, StatusCode,
        header::{ACCEPT, REFERER},
    },
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;
use waystation_memory::{copy, db::Db, ids::Place};
use waystation_protocol::{
    admin::{Admin, AdminAnswer, EraseTarget, MemoryCommand},
    ask::{Answer, AnswerKind},
    error::Code,
    memory::{Scope, Strength},
    memory_draft::RecordDraft,
    order::{Order, OrderReply, Steering},
    person::{Interface, UserText, Verb},
};

use super::{
    control::{Control, MemoryControl, TaskVerb},
    guard::header,
    pages,
    visit::Visit,
};
use crate::ipc;

#[derive(Deserialize)]
pub struct Submitted {
    control: String,
    #[serde(default)]
    text: String,
}

/// The script asks for a sentence, and stays on its page. A browser without it is sent back there.
pub async fn act(
    visit: Visit,
    headers: HeaderMap,
    Form(Submitted { control, text }): Form<Submitted>,
) -> Response {
    // A browser sends each line break as two characters.
    let text = text.replace("\r\n", "\n");
    let outcome = carry_out(&visit, &control, &text)
        .await
        .map_err(|error| format!("{}{}", visit.t("", "操作没有完成："), pages::cause(&error)));

    let wants_sentence = header(&headers, ACCEPT) == Some("text/plain");
    match outcome {
        Ok(done) if wants_sentence => done.into_response(),
        Err(cause) if wants_sentence => (StatusCode::CONFLICT, cause).into_response(),
        Ok(_) => {
            let home = visit.link("/");
            let back = header(&headers, REFERER).and_then(|page| Some(&page[page.find(&home)?..]));
            Redirect::to(back.unwrap_or(&home)).into_response()
        }
        Err(cause) => {
            let page =
                visit.unversioned().render(move |v| Ok(pages::refused(v, &cause, &text))).await;
            (StatusCode::CONFLICT, page).into_response()
        }
    }
}

/// Returns the sentence that says what was done.
async fn carry_out(v: &Visit, control: &str, typed: &str) -> anyhow::Result<String> {
    let control: Control =
        serde_json::from_str(control).context("the form is not one of this viewer's")?;
    let text = match typed.trim() {
        "" => None,
        text => Some(
            UserText::try_from(text.to_owned())
                .map_err(|error| anyhow::anyhow!("The text {error}."))?,
        ),
    };
    let required = || text.clone().context(v.t("The text is empty.", "还没有填写内容。"));
    ipc::start_core(&v.viewer.root).await?;

    let (station, order) = match control {
        Control::StartCore => {
            ipc::admin(&v.viewer.root, Admin::RefreshAsks).await?;
            return Ok(v.t("The core is running.", "核心已启动。").into());
        }
        Control::Memory(place, control) => {
            return change_memory(v, Place(place), control, text).await;
        }
        Control::Answer(home, ask, kind) => {
            let text = if kind == AnswerKind::Text { Some(required()?) } else { text };
            (Some(home), Order::Answer(ask, Answer { kind, text }))
        }
        Control::Choose(home, ask, option) => {
            let text = Some(option.to_string().try_into()?);
            (Some(home), Order::Answer(ask, Answer { kind: AnswerKind::Text, text }))
        }
        Control::Write(station, session) => (Some(station), Order::Write(session, required()?)),
        Control::Post(station, collab) => (Some(station), Order::Post(collab, required()?)),
        Control::Task(leader, group, task, verb) => {
            let steering = match verb {
                TaskVerb::Accept(seen) => Steering::Accept(task, Some(seen)),
                TaskVerb::Retry => Steering::Retry(task, text),
                TaskVerb::Cancel => Steering::Cancel(task),
            };
            (Some(leader), Order::Steer(group, steering))
        }
        Control::Release(leader, group, worker) => {
            (Some(leader), Order::Steer(group, Steering::Release(worker)))
        }
        Control::DismissFailures(collab, to) => (None, Order::DismissFailures(collab, to)),
    };
    let OrderReply::Done(action) = v.order(station, order).await? else {
        bail!("the core did not say what it has done")
    };
    Ok(format!("{} {}", v.ui_language.word(action.verb), action.object))
}

async fn change_memory(
    v: &Visit,
    place: Place,
    control: MemoryControl,
    text: Option<UserText>,
) -> anyhow::Result<String> {
    let text = text.map(|text| text.as_str().to_owned());
    let write =
        |draft| MemoryCommand::Write { drafts: vec![draft], collab: None, only_here: false };
    let gone = || {
        Code::InvalidArgument
            .because("That record or its workspace is gone.")
            .hint("Nothing has changed.")
    };

    let db = Db::read_only(&v.memory_dir())?;
    if place != Place::GLOBAL && db.name_of(place)?.is_none() {
        bail!(gone());
    }
    let project = db.project_for(place, &v.viewer.root.dir)?;
    let (verb, command) = match control {
        MemoryControl::Add(kind) => {
            let scope = if place == Place::GLOBAL { Some(Scope::Global) } else { None };
            let strength = Some(Strength::UserSaid);
            (
                Verb::Recorded,
                write(RecordDraft {
                    kind: Some(kind),
                    body: text,
                    scope,
                    strength,
                    ..RecordDraft::default()
                }),
            )
        }
        MemoryControl::Confirm(id) => {
            let stored = db.look_up(place, &id)?.or_problem(&id).map_err(|_| gone())?;
            (Verb::Recorded, write(copy::confirmation(&project, stored).ok_or_else(gone)?))
        }
        MemoryControl::Retract(id) => (
            Verb::Retracted,
            write(RecordDraft {
                retracts: vec![id.to_string()],
                reason: text,
                ..RecordDraft::default()
            }),
        ),
        MemoryControl::Erase(id) => {
            (Verb::Erased, MemoryCommand::Forget(EraseTarget::Ids(vec![id])))
        }
    };
    // Erasing cannot clear the files while they are being read.
    drop(db);

    let request = Admin::Memory {
        project: project.into(),
        order: command.into(),
        interface: Interface::Viewer,
    };
    let AdminAnswer::Written(written) = ipc::admin(&v.viewer.root, request).await? else {
        bail!("the core did not say what it wrote");
    };
    if let Some(rejected) = written.rejected.first() {
        bail!("{}", rejected.what.message);
    }
    let warnings = written.warnings.iter().map(|warning| format!(" {}", warning.what.message));
    Ok(format!("{}{}{}", v.ui_language.word(verb), v.t(".", "。"), warnings.collect::<String>()))
}
