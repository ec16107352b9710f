//! Makes the text that a hook gives to the model.

use rusqlite::Result;
use waystation_protocol::{
    config::MemoryConfig,
    ids::SessionId,
    ipc::{AgentId, HookEvent},
    text::client_len,
};

use super::{HookCall, Noted, announcements::announce};
use crate::{
    block::{Prompt, Reader, Surroundings},
    context::Context,
    db::Db,
    ids::Place,
};

/// Whose context a text is for.
#[derive(Clone)]
pub struct Audience {
    pub session: SessionId,
    pub subagent: Option<AgentId>,
}

/// Text on its way to the model.
#[derive(Default)]
pub struct Offer {
    pub text: String,
    /// For the person.
    pub notice: Option<String>,
    /// Set if it has a block or a rule, which must be given again unless it reaches the client.
    pub owed_to: Option<Audience>,
}

impl Noted {
    /// Returns the session's context as it is now. The hooks of parallel tool calls run at once, so
    /// another may have changed it since this report was noted.
    fn latest(&self, db: &Db, session: &SessionId) -> Result<Context> {
        let stored = if self.is_stored { db.context(session)? } else { None };
        Ok(stored.unwrap_or_else(|| self.context.clone()))
    }
}

impl HookCall {
    fn subagent(&self) -> Option<&AgentId> {
        match &self.event {
            HookEvent::Subagent { agent, .. } => Some(agent),
            _ => None,
        }
    }

    fn needs_new_block(&self, context: &Context, place: Place) -> bool {
        // A folder without a workspace gets one with its first record, and needs no second block for that.
        let has_moved = context.place.is_none_or(|then| then != place && then != Place::NOWHERE);
        context.holder.as_ref() != Some(&self.conversation) || has_moved
    }

    /// Whether [`Self::offer`] will need the session's surroundings.
    pub fn needs_surroundings(&self, noted: &Noted) -> bool {
        self.is_owed_block(&noted.context, noted.place)
    }

    fn is_owed_block(&self, context: &Context, place: Place) -> bool {
        self.subagent().is_none()
            && !matches!(self.event, HookEvent::BeforeCommand { .. } | HookEvent::TurnEnded)
            && (context.is_block_unfinished || self.needs_new_block(context, place))
    }

    /// Makes the text for this hook, in at most `room` characters. `around` is given if a block was
    /// due when the report was noted.
    pub fn offer(
        &self,
        db: &Db,
        config: &MemoryConfig,
        contract: &str,
        noted: &Noted,
        around: Option<&Surroundings>,
        room: usize,
    ) -> Result<Offer> {
        let Self { session, input, now, .. } = self;
        let place = noted.place;

        let before = noted.latest(db, session)?;
        let mut context = before.clone();
        let mut reader = Reader {
            session,
            project: &input.project,
            place,
            config,
            contract,
            now: *now,
            room,
            shows_outside_text: self.carries.outside_text(),
        };
        let mut offer = Offer::default();
        let mut block = None;
        let is_new_block = self.needs_new_block(&context, place);

        db.view(|| {
            let command = input.command.as_deref();
            match &self.event {
                HookEvent::BeforeCommand { agent } => {
                    offer.text = reader.warnings(db, &mut context, command, agent.as_ref())?;
                    return Ok(());
                }
                HookEvent::Subagent { agent, .. } => {
                    offer.text = rules_for(agent, &reader, db, &mut context)?;
                    reader.room = room.saturating_sub(client_len(&offer.text));
                    offer.text += &reader.warnings(db, &mut context, command, Some(agent))?;
                    return Ok(());
                }
                // Any text here prolongs the turn, so nothing else is given.
                HookEvent::TurnEnded => {
                    offer.text = reader.last_reminder(&mut context);
                    return Ok(());
                }
                _ => {}
            }

            offer.notice = announce(db, &mut context)?;
            if self.is_owed_block(&context, place) {
                // If `around` is missing, the block became due after the report was noted. The next
                // hook gives it.
                let Some(around) = around else { return Ok(()) };
                if is_new_block {
                    context.begin_block(self.conversation.clone(), place);
                }
                let part = block.insert(reader.block(db, around, &mut context.rules)?);
                context.note_injected(&part.text);
                context.note_shown(&part.shown);
                context.is_block_unfinished = !part.is_finished;
                context.seen = db.newest()?;
                offer.text.clone_from(&part.text);
                reader.room = room.saturating_sub(client_len(&part.text));
            }

            if !context.is_block_unfinished {
                let is_turn = match self.event {
                    HookEvent::Prompt { only_pushes, .. } => !only_pushes || input.is_worker,
                    _ => false,
                };
                let prompt = Prompt {
                    typed: noted.typed.as_deref(),
                    nearest: self.nearest.as_ref(),
                    mail: &self.mail,
                };
                let may_make_rules = !input.is_worker;
                context.place = Some(place);
                offer.text +=
                    &reader.additions(db, &mut context, prompt, is_turn, may_make_rules)?;
                reader.room = room.saturating_sub(client_len(&offer.text));
                offer.text += &reader.warnings(db, &mut context, command, None)?;
            }
            Ok(())
        })?;

        if context != before {
            Self::keep(db, || {
                if let Some(block) = &block {
                    let is_whole = is_new_block && block.is_finished;
                    let whole_text = if is_whole { Some(block.text.as_str()) } else { None };
                    db.keep_block(session, whole_text)?;
                    db.note_shown(place, &block.dead_ends)?;
                    if block.asks_for_merge {
                        db.set_tidier(place, session)?;
                    }
                }
                db.keep_context(session, &context, *now)
            });
        }

        let has_rules = context.rules != before.rules || self.subagent().is_some();
        if !offer.text.is_empty() && (block.is_some() || has_rules) {
            let audience =
                Audience { session: session.clone(), subagent: self.subagent().cloned() };
            offer.owed_to = Some(audience);
        }
        Ok(offer)
    }
}

/// The next of the rules that `agent` lacks.
fn rules_for(agent: &AgentId, reader: &Reader, db: &Db, context: &mut Context) -> Result<String> {
    let Some(at) = context.subagents.iter().position(|(other, _)| other == agent) else {
        return Ok(String::new());
    };
    let (text, has_all) = reader.rules_only(db, &mut context.subagents[at].1)?;
    if has_all {
        context.subagents.remove(at);
    }
    Ok(text)
}
