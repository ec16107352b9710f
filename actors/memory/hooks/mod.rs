//! What a hook tells the memory.

mod announcements;
mod offer;

pub use offer::{Audience, Offer};
use rusqlite::Result;

use super::{
    context::Context,
    db::{Db, Place},
    secrets,
};
use crate::{
    hub::Hub,
    protocol::{
        error::Failure,
        ids::{ReportId, SessionId},
        ipc::{Cue, HookEvent, HookReport, PromptDigest},
        session::Duty,
        text::Body,
        time::Timestamp,
    },
    store::Durability,
};

/// One hook's report, for the session that it turned out to be from.
#[derive(Clone)]
pub struct Visit {
    session: SessionId,
    /// The client's own id, which changes when the context is cleared.
    conversation: SessionId,
    /// Set if the report must not count twice.
    report: Option<ReportId>,
    event: HookEvent,
    cue: Cue,
    /// The mail in a prompt, such as a task.
    mail: Vec<Body>,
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

/// `typed` up to the first prompt that the model has scheduled. A client joins queued prompts into one.
fn before_scheduled(typed: &str, scheduled: &[PromptDigest]) -> Option<String> {
    let is_users =
        |line: &&str| scheduled.is_empty() || !scheduled.contains(&PromptDigest::of(line));
    let own: String = typed.split_inclusive('\n').take_while(is_users).collect();
    (!own.trim().is_empty()).then_some(own)
}

impl Visit {
    /// None if the memory has no part in the hook. The start-up hook may come before its session is `known`.
    pub fn new(hub: &Hub, known: Option<&SessionId>, report: &HookReport) -> Option<Self> {
        let (mut cue, event) = (report.memory.clone()?, report.event.clone());
        if matches!(
            event,
            HookEvent::Start { .. } | HookEvent::Compacted | HookEvent::Prompt { .. }
        ) {
            hub.reload_config();
        }
        if (event == HookEvent::TurnEnded && !report.is_vital()) || !hub.config().memory.enabled {
            return None;
        }
        let session = known.unwrap_or(&report.session).clone();
        if let Some(listed) = hub.directory.sessions.get(&session) {
            // A hook's folder follows the session's shell, and its tools must find the same workspace.
            cue.project = listed.profile.project.as_deref().cloned().unwrap_or(cue.project);
            cue.is_worker |= matches!(listed.profile.duty, Some(Duty::Worker(_)));
        }
        // The hook has masked it, but the store must not depend on which program reports.
        cue.typed = cue.typed.map(secrets::masked);
        Some(Self {
            session,
            conversation: report.session.clone(),
            report: report.is_vital().then_some(report.id),
            event,
            cue,
            mail: Vec::new(),
            now: hub.time().now(),
        })
    }

    /// Puts the report into the store, unless it is there already.
    pub async fn note(&self, hub: &Hub) -> std::result::Result<Noted, Failure> {
        let visit = self.clone();
        hub.with_memory(&self.cue.project, move |db| visit.note_in(db)).await
    }

    fn empties_context(&self) -> bool {
        matches!(self.event, HookEvent::Start { .. } | HookEvent::Compacted)
    }

    /// Says whether it was kept. A full disk keeps nothing, but what is stored already must still reach the model.
    fn keep(db: &Db, work: impl FnOnce() -> Result<()>) -> bool {
        db.transact(Durability::Lazy, work)
            .inspect_err(|error| {
                tracing::error!("the memory cannot keep track of a session: {error}")
            })
            .is_ok()
    }

    fn note_in(&self, db: &Db) -> Result<Noted> {
        let place = db.visit(&self.cue.project.workspace)?;
        let before = db.context(&self.session)?;
        let mut context = before.clone().unwrap_or_default();
        let typed =
            self.cue.typed.as_ref().and_then(|typed| before_scheduled(typed, &context.scheduled));
        if let Some(report) = self.report
            && db.has_report(&self.session, report)?
        {
            return Ok(Noted { context, place, typed, is_stored: true });
        }
        context.is_hookless = false;
        context.holder.take_if(|_| self.empties_context());
        context.edits = context.edits.saturating_add(self.cue.edited.into());
        context.prompts = context.prompts.saturating_add(typed.is_some().into());
        context.note_scheduled(&self.cue.scheduled);
        match &self.event {
            HookEvent::Start { cleared: true } | HookEvent::Compacted => context.unanswered = 0,
            HookEvent::Subagent { agent, is_new: true } => context.note_subagent(agent.clone()),
            _ => {}
        }
        let quotable = typed.as_ref().filter(|_| !self.cue.is_worker);
        context.unanswered += usize::from(quotable.is_some());
        let is_stored = before.as_ref() == Some(&context)
            || Self::keep(db, || {
                quotable.map(|typed| db.keep_prompt(&self.session, typed)).transpose()?;
                self.report.map(|report| db.keep_report(&self.session, report)).transpose()?;
                db.keep_context(&self.session, &context, self.now)
            });
        Ok(Noted { context, place, typed, is_stored })
    }
}
