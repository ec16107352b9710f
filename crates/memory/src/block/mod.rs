//! The block: the text that a session gets from the memory at its start and after a compaction.
//!
//! Every rule is shown, in as many hooks as that takes. Every other active record is either shown
//! or counted.

pub(super) mod additions;
mod hand_off;
mod lines;
mod page;
mod rules;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::BTreeSet};

pub(crate) use additions::Prompt;
use lines::{LineFormat, WHOLE};
pub(super) use page::{Page, Section};
use rusqlite::Result;
use waystation_protocol::{
    config::MemoryConfig,
    error::Failure,
    ids::SessionId,
    memory::{Kind, Status},
    text::client_len,
    time::Timestamp,
    workspace::Project,
};

use crate::{
    db::{Db, Origin, Selection, Stored, Tally},
    ids::{Place, Seq},
    prompts,
};

/// A hook's output may have 10,000 characters. This leaves enough of them to say that there is
/// mail.
pub const MAX_CHARS: usize = 9_000;

const DEAD_ENDS: usize = 3;
const GUIDES: usize = 3;
const FACTS: usize = 20;
const SHARED_OF_A_KIND: usize = 12;
const PROFILE_CHARS: usize = 1_500;
/// The part of the profile that is for facts which have proved useful. The newest facts get the
/// rest, so that they have a chance to prove useful too.
const PROVEN_CHARS: usize = 1_000;
const _: () = assert!(PROVEN_CHARS < PROFILE_CHARS);
const SHARED_CHARS: usize = 2_400;
const STATUS_CHARS: usize = 900;
const MERGE_REQUEST_CHARS: usize = 1_700;

/// Who a block is for.
pub struct Reader<'a> {
    pub session: &'a SessionId,
    pub project: &'a Project,
    pub place: Place,
    pub config: &'a MemoryConfig,
    /// The text that opens a block, and tells the model how to use the memory.
    pub contract: &'a str,
    pub now: Timestamp,
    /// How many characters the block may have.
    pub room: usize,
    /// If not, what others have shared or named is only counted.
    pub shows_outside_text: bool,
}

/// What only the rest of the core knows.
#[derive(Clone, Default)]
pub struct Surroundings {
    /// The session's unread count, open tasks and seats, a line each.
    pub session_status: Vec<String>,
    /// Keys of the config that have bad values.
    pub bad_keys: Vec<String>,
    /// The sessions that may be asked to merge records: the live ones that have a person and are
    /// not workers.
    pub may_merge: Vec<SessionId>,
}

pub struct Block {
    pub text: String,
    pub shown: Vec<Seq>,
    pub dead_ends: Vec<Seq>,
    pub asks_for_merge: bool,
    /// False if it has only rules, and the next hook must continue it.
    pub is_finished: bool,
}

/// Fills a page with records.
struct Layout<'a> {
    db: &'a Db,
    place: Place,
    reader: &'a Reader<'a>,
    format: LineFormat<'a>,
    tallies: Vec<Tally>,
    page: Page,
}

impl Reader<'_> {
    fn layout<'a>(&'a self, db: &'a Db) -> Result<Layout<'a>> {
        let place = self.place;
        let mut tallies = db.tallies(place)?;
        tallies.retain(|tally| tally.status == Status::Active);
        let format = LineFormat { project: self.project, now: self.now };
        Ok(Layout { db, place, reader: self, format, tallies, page: Page::new(self.room) })
    }

    /// Returns the block, or its next part. `given` has the rules that the model has already, and
    /// those shown here are added to it.
    pub fn block(
        &self,
        db: &Db,
        around: &Surroundings,
        given: &mut BTreeSet<Seq>,
    ) -> Result<Block> {
        let mut layout = self.layout(db)?;
        let whole_room = layout.page.room();
        let rules_left = layout.rules(given)?;
        if rules_left > 0 {
            return Ok(layout.unfinished());
        }

        let room_left = layout.page.room();
        if room_left >= whole_room * 3 / 5 {
            return layout.finished(around);
        }

        // The rules have taken much of the room. So that the hand-off is not cut short, the rest is
        // laid out as if it had a hook of its own, and it gets one unless it fits here as it is.
        let mut trial = self.layout(db)?;
        trial.page = layout.page.with_room(whole_room);
        let block = trial.finished(around)?;
        let room_needed = whole_room - trial.page.room();
        Ok(if room_needed <= room_left { block } else { layout.unfinished() })
    }

    /// Returns as much of the block as fits in one text, for a reader that gets no further hook.
    pub(crate) fn whole_block(&self, db: &Db, around: &Surroundings) -> Result<Block> {
        let mut layout = self.layout(db)?;
        let rules_left = layout.rules(&mut BTreeSet::new())?;
        layout.page.count("rules", rules_left as u32, 0);
        layout.page = layout.page.with_room(layout.page.room().min(MAX_CHARS));
        layout.finished(around)
    }
}

/// Whether such a record is shown in the section of shared records. Rules and threads that were
/// written here have their own sections, even if they are shared.
fn is_quoted(kind: Kind, origin: Origin) -> bool {
    origin == Origin::Outside
        || (origin == Origin::Published && !matches!(kind, Kind::Rule | Kind::State))
}

impl Layout<'_> {
    fn total(&self, is_meant: impl Fn(&Tally) -> bool) -> u32 {
        self.tallies.iter().filter(|tally| is_meant(tally)).map(|tally| tally.records).sum()
    }

    /// Counts the active records of `kind` that are not shown as shared ones.
    fn private(&self, kind: Kind) -> u32 {
        self.total(|tally| tally.kind == kind && !is_quoted(kind, tally.origin))
    }

    fn unfinished(mut self) -> Block {
        self.page.is_continued = true;
        let text = self.page.render();
        Block {
            text,
            shown: self.page.shown,
            dead_ends: Vec::new(),
            asks_for_merge: false,
            is_finished: false,
        }
    }

    /// Adds all that follows the rules. The sections get room in the order in which they are added
    /// here.
    fn finished(&mut self, around: &Surroundings) -> Result<Block> {
        self.page.preface(self.reader.contract);
        for key in &around.bad_keys {
            let problem = format!(
                "E_CONFIG config.{key}: its default applies. waystone_status has the cause."
            );
            self.page.add_up_to(Section::Problems, &problem, WHOLE);
        }

        let mut budget = STATUS_CHARS.min(self.page.room() / 5);
        let mut shown = 0;
        // These lines have the names of collabs and tasks.
        for line in &around.session_status {
            if !self.reader.shows_outside_text
                || !self.page.add(Section::SessionStatus, line, &mut budget)
            {
                break;
            }
            shown += 1;
        }
        self.page.count("lines of ws_status", around.session_status.len() as u32, shown);

        self.hand_off()?;
        self.pending_rules()?;
        self.other_workspaces()?;
        self.shared()?;
        let dead_ends = self.dead_ends()?;
        self.guides()?;
        self.profile()?;
        self.page.count("conclusions", self.private(Kind::Conclusion), 0);
        let asks_for_merge = self.ask_for_merge(&around.may_merge)?;

        let shown = self.page.shown.clone();
        Ok(Block { text: self.page.render(), shown, dead_ends, asks_for_merge, is_finished: true })
    }

    fn other_workspaces(&mut self) -> Result<()> {
        for (key, root) in self.db.suggestions(self.place, &self.reader.project.workspace)? {
            let line = format!(
                "This folder's memory is empty. If it is the project that was used in {root:.300}, \
                 your user can run: waystation memory move {}",
                shlex::try_quote(key.as_str()).unwrap_or_default()
            );
            self.page.add_up_to(Section::ForUser, &line, WHOLE);
        }
        Ok(())
    }

    /// Shows shared records. The kinds take turns, newest first, so that many records of one kind
    /// do not hide the others.
    fn shared(&mut self) -> Result<()> {
        let all = self.total(|tally| is_quoted(tally.kind, tally.origin));
        if all == 0 || !self.reader.shows_outside_text {
            self.page.count("shared records", all, 0);
            return Ok(());
        }

        let mut records = Vec::new();
        for kind in
            [Kind::Deadend, Kind::State, Kind::Conclusion, Kind::Fact, Kind::Rule, Kind::Guide]
        {
            let mut newest =
                self.db.select(self.place, Selection::Shared(kind), SHARED_OF_A_KIND)?;
            newest.retain(|stored| is_quoted(kind, Origin::of(&stored.record)));
            records.extend(newest.into_iter().enumerate());
        }
        records.sort_by_key(|(turn, _)| *turn);

        let mut budget = SHARED_CHARS.min(self.page.room() * 2 / 3);
        records.retain(|(_, stored)| {
            self.page.show(Section::Shared, stored, &self.format.labelled(stored), &mut budget)
        });
        self.page.count("shared records", all, records.len());
        Ok(())
    }

    /// Shows as many of `records` as fit, and counts the rest of their kind.
    fn list(
        &mut self,
        section: Section,
        (kind, what): (Kind, &'static str),
        mut records: Vec<Stored>,
        mut budget: usize,
    ) -> Vec<Seq> {
        records.retain(|stored| {
            let line = if kind == Kind::Guide {
                self.format.title(&stored.record)
            } else {
                self.format.record(&stored.record)
            };
            self.page.show(section, stored, &line, &mut budget)
        });
        self.page.count(what, self.private(kind), records.len());
        records.iter().map(|stored| stored.seq).collect()
    }

    /// Shows the dead ends whose turn it is. Returns them all, whether or not they fitted.
    fn dead_ends(&mut self) -> Result<Vec<Seq>> {
        let records = self.db.select(self.place, Selection::DeadEndsInTurn, DEAD_ENDS)?;
        let turn = records.iter().map(|stored| stored.seq).collect();
        self.list(Section::DeadEnds, (Kind::Deadend, "dead ends"), records, usize::MAX);
        Ok(turn)
    }

    /// Shows the guides that match the last prompt, which the session still works on after a
    /// compaction.
    fn guides(&mut self) -> Result<()> {
        let mut guides = Vec::new();
        if let Some(prompt) = self.db.last_prompt(self.reader.session)?
            && self.private(Kind::Guide) > 0
        {
            let found = prompts::bearing_on(self.db, self.place, &prompt, None)?.into_iter();
            for entry in
                found.filter(|entry| entry.is(Kind::Guide) && !entry.is_shared()).take(GUIDES)
            {
                guides.push(self.db.get(entry.seq())?);
            }
        }
        self.list(Section::Guides, (Kind::Guide, "guides"), guides, usize::MAX);
        Ok(())
    }

    /// Shows facts: first the most proven, then the newest, then the other proven ones.
    fn profile(&mut self) -> Result<()> {
        let mut facts = self.db.proven_facts(self.place, FACTS)?;
        let mut chars = 0;
        let has_room = |fact: &&Stored| {
            chars += client_len(&self.format.record(&fact.record));
            chars <= PROVEN_CHARS
        };
        let less_proven = facts.split_off(facts.iter().take_while(has_room).count());

        let newest = self.db.select(self.place, Selection::Private(Kind::Fact), FACTS)?;
        for fact in newest.into_iter().chain(less_proven) {
            if facts.iter().all(|other| other.seq != fact.seq) {
                facts.push(fact);
            }
        }
        self.list(Section::Profile, (Kind::Fact, "facts"), facts, PROFILE_CHARS);
        Ok(())
    }

    /// Asks this session to merge records, if a merge is due and no other live session has been
    /// asked. Returns whether it was asked.
    fn ask_for_merge(&mut self, may_merge: &[SessionId]) -> Result<bool> {
        let Reader { session, config, .. } = self.reader;
        let pool = self.private(Kind::Conclusion) + self.private(Kind::Fact);
        if (pool as usize) < config.pool_max || !may_merge.contains(session) {
            return Ok(false);
        }
        if let Some(asked) = self.db.tidier(self.place)?
            && asked != **session
            && may_merge.contains(&asked)
        {
            return Ok(false);
        }

        let newest_of = |kind| self.db.select(self.place, Selection::Private(kind), config.batch);
        let mut newest = newest_of(Kind::Conclusion)?;
        newest.extend(newest_of(Kind::Fact)?);
        newest.sort_by_key(|stored| Reverse((stored.record.ts, stored.seq)));
        newest.truncate(config.batch);
        let ids: Vec<_> = newest.iter().map(|stored| stored.record.id.to_string()).collect();

        // The request names as many of the ids as fit.
        let mut budget = MERGE_REQUEST_CHARS.min(self.page.room());
        let request = |count: usize| {
            format!(
                "This project has {pool} conclusions and facts, so a merge of the newest {count} is due, at a pause in the work. \
                 A merge is one record of up to 800 characters that retracts those that it sums up; they stay readable. \
                 waystone_recall takes a list of ids. From the newest: {}",
                ids[..count].join(" ")
            )
        };
        let fits =
            |request: &String| client_len(request) + "\n##  Worth recording\n- \n".len() <= budget;
        let Some(request) = (2..=ids.len()).rev().map(request).find(fits) else { return Ok(false) };
        Ok(self.page.add(Section::Advice, &request, &mut budget))
    }
}

/// Stands in for a block, so that nobody takes a broken memory for an empty one.
pub fn unavailable(failure: &Failure) -> String {
    const ROOM: usize = 2_000;

    let mut page = Page::new(ROOM);
    let problem = format!("E_STORE: working memory is unavailable. {:.800}", failure.message);
    page.add_up_to(Section::Problems, &problem, ROOM);
    page.render()
}
