//! What a hook adds between blocks. It stays in the model's context, so it is kept as short as
//! possible.

use rusqlite::{OptionalExtension, Result};
use waystation_protocol::{ipc::AgentId, memory::Kind, text::Body};

use super::{GUIDES, Layout, Page, Reader, Section};
use crate::{
    context::Context,
    db::{Db, Entry, Origin, Stored},
    language::demands,
    meaning::Nearest,
    prompts,
};

const MAX_CHANGES: usize = 10;
const CHANGES_CHARS: usize = 3_000;
const MAX_MATCHES: usize = 3;
/// A hook also looks at this many earlier prompts that no hook answered.
const MISSED_PROMPTS: usize = 3;
/// The rules are repeated after this many prompts, because by then they are far back in the
/// context.
const RULES_EVERY: u32 = 20;

const DEMAND: &str = "may state a standing demand. If it does, waystone_write keeps it as a rule, with criteria \
    and the user's exact words in source.quote.";

/// What has come with a hook for the model to act on.
pub(crate) struct Prompt<'a> {
    /// What the user has just typed.
    pub typed: Option<&'a str>,
    pub nearest: Option<&'a Nearest>,
    pub mail: &'a [Body],
}

impl Reader<'_> {
    /// Returns the text to add for one hook. `is_turn` says that a turn begins, which a push can also cause.
    pub(crate) fn additions(
        &self,
        db: &Db,
        context: &mut Context,
        Prompt { typed: prompt, nearest, mail }: Prompt,
        is_turn: bool,
        may_make_rules: bool,
    ) -> Result<String> {
        let mut layout = self.layout(db)?;
        layout.ended_rules(&mut context.rules)?;
        if is_turn && context.prompts >= RULES_EVERY {
            context.rules.clear();
            context.prompts = 0;
        }
        let rules_left = layout.rules(&mut context.rules)?;
        layout.page.is_continued = rules_left > 0;

        let missed = self.take_missed(db, context, prompt.is_some())?;
        if may_make_rules && prompt.is_some_and(demands::states_demand) {
            layout.page.add_line(Section::Advice, &format!("This prompt {DEMAND}"));
        }
        if missed.iter().any(|prompt| demands::states_demand(prompt)) {
            layout.page.add_line(Section::Advice, &format!("An earlier prompt {DEMAND}"));
        }
        let mut unrecorded = context.unrecorded.clone();
        if let Some(reminder) = unrecorded.take_reminder()
            && layout.page.add_line(Section::Advice, &reminder)
        {
            context.unrecorded = unrecorded;
        }

        if is_turn {
            layout.changes(context)?;
        }
        if let Some(prompt) = prompt {
            layout.matches(context, prompt, nearest)?;
        }
        for text in missed.iter().map(String::as_str).chain(mail.iter().map(Body::as_str)) {
            layout.matches(context, text, None)?;
        }

        context.note_shown(&layout.page.shown);
        Ok(layout.page.render())
    }

    /// The dead ends that name `command`, except those that `agent` has been shown for a command before.
    pub(crate) fn warnings(
        &self,
        db: &Db,
        context: &mut Context,
        command: Option<&str>,
        agent: Option<&AgentId>,
    ) -> Result<String> {
        let Some(command) = command else { return Ok(String::new()) };
        let mut named = prompts::dead_ends_naming(db, self.place, command)?;
        named.retain(|stored| !context.warnings.contains(&(agent.cloned(), stored.seq)));

        let mut layout = self.layout(db)?;
        let mut no_budget = usize::MAX;
        for stored in named.iter().take(MAX_MATCHES) {
            if layout.mention(Section::Warnings, stored, &mut no_budget) {
                context.note_warning((agent.cloned(), stored.seq));
            }
        }
        Ok(layout.page.render())
    }

    /// Asks for a state at the end of a long turn.
    pub(crate) fn last_reminder(&self, context: &mut Context) -> String {
        let mut page = Page::new(self.room);
        if let Some(reminder) = context.unrecorded.take_last_reminder() {
            page.add_line(Section::Advice, &reminder);
        }
        page.render()
    }

    /// Returns the prompts that no hook has answered, newest first, and marks them as answered. If
    /// this hook `has_prompt`, that prompt is left out.
    fn take_missed(&self, db: &Db, context: &mut Context, has_prompt: bool) -> Result<Vec<String>> {
        let own = usize::from(has_prompt);
        let unanswered = std::mem::take(&mut context.unanswered);
        let missed = unanswered.saturating_sub(own).min(MISSED_PROMPTS);
        if missed == 0 {
            return Ok(Vec::new());
        }
        Ok(db.prompts(self.session)?.into_iter().skip(own).take(missed).collect())
    }
}

impl Layout<'_> {
    /// Shows a record unless the page has it already. Returns whether the page has it now.
    fn mention(&mut self, section: Section, stored: &Stored, budget: &mut usize) -> bool {
        if self.page.shown.contains(&stored.seq) {
            return true;
        }

        let record = &stored.record;
        let is_quoted = record.kind.is_some_and(|kind| super::is_quoted(kind, Origin::of(record)));
        if is_quoted && !self.reader.shows_outside_text {
            return false;
        }
        let section = if is_quoted { Section::Shared } else { section };
        self.page.show(section, stored, &self.format.labelled(stored), budget)
    }

    fn changes(&mut self, context: &mut Context) -> Result<()> {
        let (mut changes, all) =
            self.db.changes(self.place, context.seen, self.reader.session, MAX_CHANGES)?;
        let mut budget = CHANGES_CHARS;
        changes.retain(|stored| self.mention(Section::Changes, stored, &mut budget));
        self.page.count("changes by others", all, changes.len());
        context.seen = self.db.newest()?;
        Ok(())
    }

    fn matches(
        &mut self,
        context: &Context,
        prompt: &str,
        nearest: Option<&Nearest>,
    ) -> Result<()> {
        let is_new = |entry: Entry| {
            !context.shown.contains(&entry.seq()) && !self.page.shown.contains(&entry.seq())
        };
        let is_guide = |entry: Entry| entry.is(Kind::Guide) && is_new(entry);
        let is_lesson = |entry: Entry| {
            [Kind::Deadend, Kind::Conclusion, Kind::Fact].iter().any(|kind| entry.is(*kind))
                && is_new(entry)
        };

        let found = prompts::bearing_on(self.db, self.place, prompt, nearest)?;
        let lessons = found.iter().filter(|entry| is_lesson(**entry)).take(MAX_MATCHES);
        let guides = found.iter().filter(|entry| is_guide(**entry)).take(GUIDES);
        let chosen: Vec<_> = lessons.chain(guides).collect();

        let mut no_budget = usize::MAX;
        for entry in chosen {
            // The model's answer may be older than the last change.
            if let Some(stored) =
                self.db.get(entry.seq()).optional()?.filter(|it| it.status.is_live())
            {
                self.mention(Section::Matches, &stored, &mut no_budget);
            }
        }
        Ok(())
    }
}
