//! Stores what a hook reports about a session.

mod announcements;
mod offer;

pub use offer::{Audience, Offer};
use rusqlite::Result;
use waystation_protocol::{
    ids::{ReportId, SessionId},
    ipc::{Carries, HookEvent, HookReport, MemoryInput, PromptDigest},
    text::Body,
    time::Timestamp,
    workspace::Project,
};
use waystation_sqlite::Durability;

use crate::{context::Context, db::Db, ids::Place, meaning::Nearest, prompts, secrets};

/// One hook's report, for the session that it turned out to be from.
#[derive(Clone)]
pub struct HookCall {
    session: SessionId,
    /// The client's own id, which changes when the context is cleared.
    conversation: SessionId,
    /// Set if the report must not count twice.
    report: Option<ReportId>,
    event: HookEvent,
    pub carries: Carries,
    input: MemoryInput,
    /// The mail in a prompt, such as a task.
    pub mail: Vec<Body>,
    /// The records that are nearest to the typed prompt, if a model has said in time.
    pub nearest: Option<Nearest>,
    now: Timestamp,
}

/// A session's context once a hook's report is in it.
#[derive(Clone)]
pub struct Noted {
    context: Context,
    place: Place,
    /// The part of the prompt that is the user's.
    typed: Option<String>,
    pub is_stored: bool,
}

impl Noted {
    /// What to ask a model about the prompt, and in which workspace.
    pub fn gist(&self) -> Option<(Place, String)> {
        Some((self.place, prompts::gist(self.typed.as_ref()?)?))
    }
}

/// Returns `typed` up to the first prompt that the model has scheduled for itself. A client joins
/// queued prompts into one, and the model's own must not count as the user's words.
fn before_scheduled(typed: &str, scheduled: &[PromptDigest]) -> Option<String> {
    let is_users =
        |line: &&str| scheduled.is_empty() || !scheduled.contains(&PromptDigest::of(line));
    let own: String = typed.split_inclusive('\n').take_while(is_users).collect();
    if own.trim().is_empty() { None } else { Some(own) }
}

impl HookCall {
    /// `input` has the project and the role that the session is listed with, if it is listed.
    pub fn new(
        session: SessionId,
        report: &HookReport,
        input: MemoryInput,
        now: Timestamp,
    ) -> Self {
        Self {
            session,
            conversation: report.session.clone(),
            report: if report.is_vital() { Some(report.id) } else { None },
            event: report.event.clone(),
            carries: report.carries,
            input,
            mail: Vec::new(),
            nearest: None,
            now,
        }
    }

    pub fn session(&self) -> &SessionId {
        &self.session
    }

    pub fn event(&self) -> &HookEvent {
        &self.event
    }

    pub fn project(&self) -> &Project {
        &self.input.project
    }

    pub fn empties_context(&self) -> bool {
        matches!(self.event, HookEvent::Start { .. } | HookEvent::Compacted)
    }

    /// Commits `work`, and returns whether that succeeded. A failure is only logged, because what
    /// is stored already must still reach the model when the disk is full.
    fn keep(db: &Db, work: impl FnOnce() -> Result<()>) -> bool {
        let committed = db.transact(Durability::Lazy, work);
        if let Err(error) = &committed {
            tracing::error!("the memory cannot keep track of a session: {error}");
        }
        committed.is_ok()
    }

    /// Puts the report into the store, unless it is there already.
    pub fn note_in(&self, db: &Db) -> Result<Noted> {
        let place = db.visit(&self.input.project.workspace)?;
        let before = db.context(&self.session)?;
        let mut context = before.clone().unwrap_or_default();
        // The hook has masked it, but the store must not depend on which program reports. A long
        // prompt takes long to mask, so this must not move to `new`, which runs on the actors' thread.
        let masked = self.input.typed.as_deref().map(secrets::masked);
        let typed = masked.and_then(|typed| before_scheduled(&typed, &context.scheduled));
        if let Some(report) = self.report
            && db.has_report(&self.session, report)?
        {
            return Ok(Noted { context, place, typed, is_stored: true });
        }

        context.is_hookless = false;
        if self.empties_context() {
            context.holder = None;
        }
        context.unrecorded.note(&self.event, &self.input);
        context.prompts = context.prompts.saturating_add(typed.is_some().into());
        context.note_scheduled(&self.input.scheduled);
        match &self.event {
            HookEvent::Start { cleared: true } | HookEvent::Compacted => context.unanswered = 0,
            HookEvent::Subagent { agent, is_new: true } => context.note_subagent(agent.clone()),
            _ => {}
        }

        // A worker's prompts come from its master, so no rule may be quoted from them.
        let quotable = if self.input.is_worker { None } else { typed.as_ref() };
        if quotable.is_some() {
            context.unanswered += 1;
        }
        if before.as_ref() == Some(&context) {
            return Ok(Noted { context, place, typed, is_stored: true });
        }

        let is_stored = Self::keep(db, || {
            if let Some(typed) = quotable {
                db.keep_prompt(&self.session, typed)?;
            }
            if let Some(report) = self.report {
                db.keep_report(&self.session, report)?;
            }
            db.keep_context(&self.session, &context, self.now)
        });
        Ok(Noted { context, place, typed, is_stored })
    }
}
