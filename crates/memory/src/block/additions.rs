//! What a hook adds between blocks. It stays in the model's context, so it is kept as short as
//! possible.

use rusqlite::Result;
use waystation_protocol::{memory::Kind, text::Body};

use super::{GUIDES, Layout, Reader, Section};
use crate::{
    context::Context,
    db::{Db, Entry, Origin, Stored},
    language::demands,
    recall,
};

const MAX_CHANGES: usize = 10;
const CHANGES_CHARS: usize = 3_000;
const MAX_MATCHES: usize = 3;
/// A hook also looks at this many earlier prompts that no hook answered.
const MISSED_PROMPTS: usize = 3;
/// The rules are repeated after this many prompts, because by then they are far back in the
/// context.
const RULES_EVERY: u32 = 20;
/// After this many file edits with no state written, the model is reminded to write one.
pub(crate) const EDITS_PER_STATE: u32 = 15;

const DEMAND: &str = "may state a standing demand. If it does, waystone_write keeps it as a rule, with criteria \
    and the user's exact words in source.quote.";
const STATE_DUE: &str = "Many files have been edited since a state was last recorded. A state in waystone_write, with where \
    the work stands and its next step, outlasts a compaction.";

impl Reader<'_> {
    /// Returns the text to add for one hook. `prompt` is what the user has just typed. `is_turn`
    /// says that a turn begins, which a push can also cause.
    pub(crate) fn additions(
        &self,
        db: &Db,
        context: &mut Context,
        (prompt, mail): (Option<&str>, &[Body]),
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
        if context.edits >= EDITS_PER_STATE && !context.is_reminded {
            context.is_reminded = layout.page.add_line(Section::Advice, STATE_DUE);
        }

        if is_turn {
            layout.changes(context)?;
        }
        let prompts = prompt.into_iter().chain(missed.iter().map(String::as_str));
        for text in prompts.chain(mail.iter().map(Body::as_str)) {
            layout.matches(context, text)?;
        }

        context.note_shown(&layout.page.shown);
        Ok(layout.page.render())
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

    fn matches(&mut self, context: &Context, prompt: &str) -> Result<()> {
        let is_new = |entry: Entry| {
            !context.shown.contains(&entry.seq()) && !self.page.shown.contains(&entry.seq())
        };
        let is_guide = |entry: Entry| entry.is(Kind::Guide) && is_new(entry);
        let is_lesson = |entry: Entry| {
            [Kind::Deadend, Kind::Conclusion, Kind::Fact].iter().any(|kind| entry.is(*kind))
                && is_new(entry)
        };

        let count = MAX_MATCHES.max(GUIDES);
        let found = recall::matching(self.db, self.place, prompt, count, &[&is_lesson, &is_guide])?;
        let mut no_budget = usize::MAX;
        for stored in found.concat() {
            self.mention(Section::Matches, &stored, &mut no_budget);
        }
        Ok(())
    }
}
