//! `ws_view_ledger`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Budget, Context, Tool,
    arguments::{Limit, limit_or_default},
    context::mismatch,
};
use crate::{
    collab::{Command, Outcome, Page},
    dispatch::{Answer, TaskPage},
    managed::LedgerView,
    protocol::{
        error::Failure,
        ids::{CollabId, SessionCode, SessionId},
        mail::Content,
        task::TaskId,
    },
    seat::Entry,
    store::{
        Tx,
        messages::{self, Kept},
    },
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ViewLedger {
    collab_id: CollabId,
    /// Board entries or messages to return. Default: 50.
    limit: Option<Limit>,
    /// A seq: return only the board entries or messages before it.
    before: Option<u32>,
    /// From an earlier result: return only the tasks after it.
    after_task: Option<TaskId>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum View {
    Managed(Box<LedgerView>),
    Dispatch {
        #[serde(flatten)]
        tasks: Box<TaskPage>,
        messages: Vec<Row>,
        /// Set if there are older messages.
        #[serde(skip_serializing_if = "Option::is_none")]
        before: Option<u32>,
        more: bool,
    },
}

#[derive(Serialize)]
pub struct Row {
    seq: u32,
    #[serde(flatten)]
    entry: Entry,
    to: Vec<SessionCode>,
}

impl Tool for ViewLedger {
    const NAME: &'static str = "ws_view_ledger";
    const ABOUT: &'static str = "A managed collab's topic, members with their presence, board of \
        progress messages, and history. A dispatch group's tasks, open ones first, and newest messages.";
    const READ_ONLY: bool = true;
    type Output = View;

    async fn run(self, cx: &mut Context) -> Result<View, Failure> {
        let Self { collab_id, limit, before, after_task } = self;
        let (limit, wants_messages) =
            (limit_or_default(limit), after_task.is_none() || before.is_some());
        let tasks =
            match cx.command(collab_id, Command::View(Page { limit, before, after_task })).await? {
                Outcome::Ledger(view) => return Ok(View::Managed(view)),
                Outcome::Dispatch(Answer::Tasks(tasks)) => tasks,
                _ => return Err(mismatch()),
            };
        let (party, room) = ((!tasks.sees_all).then(|| cx.session.clone()), Budget::beside(&tasks));
        let read = move |tx: &Tx| {
            let (mut rows, mut next, mut budget) = (Vec::new(), None, room);
            messages::history(
                tx,
                collab_id,
                party.as_ref(),
                before,
                |Kept { seq, ts, letter, to }| {
                    let entry =
                        Entry::new(letter.message.msg_id, collab_id, ts, Content::Letter(letter));
                    let row = Row { seq, entry, to: to.iter().map(SessionId::code).collect() };
                    next = (rows.len() == limit || !budget.admits(&row)).then_some(seq + 1);
                    rows.extend(next.is_none().then_some(row));
                    next.is_none()
                },
            )?;
            rows.reverse();
            Ok((rows, next))
        };
        let (messages, before) =
            if wants_messages { cx.hub.read(read).await? } else { Default::default() };
        Ok(View::Dispatch {
            more: before.is_some() || tasks.after_task.is_some(),
            tasks,
            messages,
            before,
        })
    }
}
