//! What a hook tells the memory, and what it gets for the model.

use rusqlite::Result;

use super::{
    Msg,
    block::{Reader, Surroundings},
    context::Context,
    db::Db,
    language::user,
    surroundings,
};
use crate::{
    hub::Hub,
    protocol::{
        ids::SessionId,
        ipc::{HookEvent, HookReport},
        memory::Cue,
        session::Duty,
        text::{Body, client_len},
        time::Timestamp,
    },
    store::{Durability, messages},
};

/// The newest of a push, each of which is matched against the records as a prompt is.
const MATCHED_LETTERS: usize = 3;

/// Text on its way to the model. If a block is dropped unwritten, the next hook gives another.
pub struct Offer {
    pub text: String,
    owed_to: Option<(Hub, SessionId)>,
}

impl Offer {
    pub fn written(mut self) {
        self.owed_to = None;
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        if let Some((hub, session)) = self.owed_to.take() {
            hub.memory.tell(Msg::Unwritten(session));
        }
    }
}

/// One hook's report, for the session that it turned out to be from.
#[derive(Clone)]
pub struct Visit {
    session: SessionId,
    /// The client's own id, which changes when the context is cleared.
    conversation: SessionId,
    event: HookEvent,
    cue: Cue,
    /// The mail in a prompt, such as a task.
    mail: Vec<Body>,
    now: Timestamp,
}

/// A session's context once a hook's report is in it.
#[derive(Clone)]
struct Noted {
    context: Context,
    is_stored: bool,
}

impl Noted {
    /// Hooks of parallel tool calls run at once, so another may have answered since.
    fn latest(&self, db: &Db, session: &SessionId) -> Result<Context> {
        let stored = if self.is_stored { db.context(session)? } else { None };
        Ok(stored.unwrap_or_else(|| self.context.clone()))
    }
}

impl Visit {
    /// None if the memory has no part in the hook. The start-up hook may come before its session is `known`.
    pub fn new(hub: &Hub, known: Option<&SessionId>, report: &HookReport) -> Option<Self> {
        let (mut cue, event) = (report.memory.clone()?, report.event.clone());
        if !matches!(event, HookEvent::ToolUsed | HookEvent::TurnEnded) {
            hub.reload_config();
        }
        // Context at the end of a turn would prolong it.
        if event == HookEvent::TurnEnded || !hub.config().memory.enabled {
            return None;
        }
        let session = known.unwrap_or(&report.session).clone();
        if let Some(listed) = hub.directory.sessions.get(&session) {
            // A hook's folder follows the session's shell, and its tools must find the same workspace.
            cue.project = listed.profile.project.as_deref().cloned().unwrap_or(cue.project);
            cue.is_worker |= matches!(listed.profile.duty, Some(Duty::Worker(_)));
        }
        cue.typed = cue.typed.map(|typed| user::tidy(&typed)).filter(|typed| !typed.is_empty());
        Some(Self {
            session,
            conversation: report.session.clone(),
            event,
            cue,
            mail: Vec::new(),
            now: hub.time().now(),
        })
    }

    /// For a hook that found no core. The next one says what this one would have.
    pub async fn replay(self, hub: &Hub) {
        let project = self.cue.project.clone();
        let _ = hub.with_memory(&project, move |db| self.note(db)).await;
    }

    /// Up to `room` characters for the model.
    pub async fn answer(mut self, hub: &Hub, room: usize) -> Option<Offer> {
        if let HookEvent::Prompt { pushed, .. } = &self.event
            && !pushed.is_empty()
        {
            let ids: Vec<_> = pushed.iter().rev().take(MATCHED_LETTERS).copied().collect();
            self.mail = hub.read(move |tx| messages::texts(tx, &ids)).await.unwrap_or_default();
        }
        let (project, visit) = (self.cue.project.clone(), self.clone());
        let offer = async {
            let noted = hub.with_memory(&project, move |db| visit.note(db)).await?;
            let is_owed = self.is_owed_block(&noted.context);
            let around =
                if is_owed { Some(surroundings::of(hub, &self.session).await) } else { None };
            let (visit, core) = (self.clone(), hub.clone());
            hub.with_memory(&project, move |db| {
                let context = noted.latest(db, &visit.session)?;
                let around = around.as_ref().filter(|_| visit.is_owed_block(&context));
                visit.offer(&core, db, context, around, room)
            })
            .await
        };
        match offer.await {
            Ok(offer) => Some(offer),
            Err(failure) => self
                .empties_context()
                .then(|| Offer { text: surroundings::unavailable(&failure), owed_to: None }),
        }
    }

    fn empties_context(&self) -> bool {
        matches!(self.event, HookEvent::Start { .. } | HookEvent::Compacted)
    }

    fn is_owed_block(&self, context: &Context) -> bool {
        context.holder.as_ref() != Some(&self.conversation)
    }

    /// Says whether it was kept. A full disk keeps nothing, but what is stored already must still reach the model.
    fn keep(db: &Db, work: impl FnOnce() -> Result<()>) -> bool {
        db.transact(Durability::Lazy, work)
            .inspect_err(|error| {
                tracing::error!("the memory cannot keep track of a session: {error}")
            })
            .is_ok()
    }

    fn note(&self, db: &Db) -> Result<Noted> {
        let before = db.context(&self.session)?;
        let mut context = before.clone().unwrap_or_default();
        context.holder.take_if(|_| self.empties_context());
        context.edits = context.edits.saturating_add(self.cue.edited.into());
        context.prompts = context.prompts.saturating_add(self.cue.typed.is_some().into());
        if matches!(self.event, HookEvent::Start { cleared: true } | HookEvent::Compacted) {
            context.unanswered = 0;
        }
        let typed = self.cue.typed.as_ref().filter(|_| !self.cue.is_worker);
        context.unanswered += usize::from(typed.is_some());
        let is_stored = before.as_ref() == Some(&context)
            || Self::keep(db, || {
                typed.map(|typed| db.keep_prompt(&self.session, typed)).transpose()?;
                db.keep_context(&self.session, &context, self.now)
            });
        Ok(Noted { context, is_stored })
    }

    /// With `around`, a whole block comes first.
    fn offer(
        &self,
        hub: &Hub,
        db: &Db,
        before: Context,
        around: Option<&Surroundings>,
        room: usize,
    ) -> Result<Offer> {
        let (Self { session, cue, now, .. }, config, mut context) =
            (self, hub.config(), before.clone());
        let mut reader =
            Reader { session, project: &cue.project, config: &config.memory, now: *now, room };
        let (block, additions) = db.view(|| {
            let block = around.map(|around| reader.block(db, around)).transpose()?;
            if let Some(block) = &block {
                context.note_block(self.conversation.clone(), &block.text, db.newest()?, block.shown.clone());
                reader.room = room.saturating_sub(client_len(&block.text));
            }
            let is_turn = matches!(self.event, HookEvent::Prompt { only_pushes, .. } if !only_pushes || cue.is_worker);
            Ok((block, reader.additions(db, &mut context, (cue.typed.as_deref(), &self.mail), is_turn, !cue.is_worker)?))
        })?;
        if context != before {
            Self::keep(db, || {
                if let Some(block) = &block {
                    let place = db.settle(&cue.project.workspace)?;
                    db.keep_block(session, &block.text)?;
                    db.note_shown(place, &block.dead_ends)?;
                    block.asks_for_merge.then(|| db.set_tidier(place, session)).transpose()?;
                }
                db.keep_context(session, &context, *now)
            });
        }
        let owed_to = block.is_some().then(|| (hub.clone(), session.clone()));
        Ok(Offer { text: block.map(|block| block.text).unwrap_or_default() + &additions, owed_to })
    }
}
