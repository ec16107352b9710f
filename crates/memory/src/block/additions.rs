//! What a hook adds between blocks. It piles up in the client, so it is as little as can be.

use rusqlite::Result;
use waystation_protocol::{memory::Kind, text::Body};

use super::{GUIDES, Layout, Reader, Section};
use crate::{
    context::Context,
    db::{Db, Entry, Origin, Stored},
    language::demands,
    recall,
};

const CHANGES: usize = 10;
const CHANGES_CHARS: usize = 3_000;
const MATCHES: usize = 3;
/// Of the prompts that no hook answered, the next hook makes up for this many.
const MISSED_PROMPTS: usize = 3;
/// Prompts after which the rules have sunk too far back in the context.
const RULES_EVERY: u32 = 20;
/// File edits with no state written, after which one is due.
pub const EDITS_PER_STATE: u32 = 15;

const DEMAND: &str = "may state a standing demand. If it does, waystone_write keeps it as a rule, with criteria \
    and the user's exact words in source.quote.";
const STATE_DUE: &str = "Many files have been edited since a state was last recorded. A state in waystone_write, with where \
    the work stands and its next step, outlasts a compaction.";

impl Reader<'_> {
    /// `prompt` is what the user has just typed. `is_turn`: a turn begins, perhaps with a push.
    pub fn additions(
        &self,
        db: &Db,
        context: &mut Context,
        (prompt, mail): (Option<&str>, &[Body]),
        is_turn: bool,
        may_make_rules: bool,
    ) -> Result<String> {
        let mut it = self.layout(db)?;
        let mut budget = usize::MAX;
        it.ended_rules(&mut context.rules)?;
        if is_turn && context.prompts >= RULES_EVERY {
            context.rules.clear();
            context.prompts = 0;
        }
        it.page.is_continued = it.rules(&mut context.rules)? > 0;
        let missed = self.take_missed(db, context, prompt.is_some())?;
        if prompt.is_some_and(|prompt| may_make_rules && demands::states_demand(prompt)) {
            it.page.add(Section::Advice, &format!("This prompt {DEMAND}"), &mut budget);
        }
        if missed.iter().any(|prompt| demands::states_demand(prompt)) {
            it.page.add(Section::Advice, &format!("An earlier prompt {DEMAND}"), &mut budget);
        }
        if context.edits >= EDITS_PER_STATE && !context.is_reminded {
            context.is_reminded = it.page.add(Section::Advice, STATE_DUE, &mut budget);
        }
        if is_turn {
            it.changes(context)?;
        }
        let prompts = prompt.into_iter().chain(missed.iter().map(String::as_str));
        for text in prompts.chain(mail.iter().map(Body::as_str)) {
            it.matches(context, text)?;
        }
        context.note_shown(&it.page.shown);
        Ok(it.page.render())
    }

    /// The unanswered prompts, newest first, without the one that this hook brings if it `has_prompt`.
    fn take_missed(&self, db: &Db, context: &mut Context, has_prompt: bool) -> Result<Vec<String>> {
        let own = usize::from(has_prompt);
        Ok(match std::mem::take(&mut context.unanswered).saturating_sub(own).min(MISSED_PROMPTS) {
            0 => Vec::new(),
            missed => db.prompts(self.session)?.into_iter().skip(own).take(missed).collect(),
        })
    }
}

impl Layout<'_> {
    fn mention(&mut self, section: Section, stored: &Stored, budget: &mut usize) -> bool {
        let is_quoted = stored
            .record
            .kind
            .is_some_and(|kind| super::is_quoted(kind, Origin::of(&stored.record)));
        let section = if is_quoted { Section::Shared } else { section };
        self.page.shown.contains(&stored.seq)
            || self.page.show(section, stored, &self.pen.labelled(stored), budget)
    }

    fn changes(&mut self, context: &mut Context) -> Result<()> {
        let (mut changes, all) =
            self.db.changes(self.place, context.seen, self.reader.session, CHANGES)?;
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
        for stored in recall::matching(
            self.db,
            self.place,
            prompt,
            MATCHES.max(GUIDES),
            &[&is_lesson, &is_guide],
        )?
        .concat()
        {
            self.mention(Section::Matches, &stored, &mut { usize::MAX });
        }
        Ok(())
    }
}
