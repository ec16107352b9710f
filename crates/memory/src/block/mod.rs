//! The block that a session gets at its start and after a compaction. Every rule is shown, in as many
//! hooks as that takes. Every other active record is either shown or counted.

pub(super) mod additions;
mod hand_off;
mod lines;
mod page;
mod rules;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::BTreeSet};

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
    recall,
};
use lines::{Pen, WHOLE};
pub(super) use page::{Page, Section};

/// Leaves mail enough of a hook's 10,000 characters to point to itself.
pub const MAX_CHARS: usize = 9_000;

const DEAD_ENDS: usize = 3;
const GUIDES: usize = 3;
const FACTS: usize = 20;
const SHARED_OF_A_KIND: usize = 12;
const PROFILE_CHARS: usize = 1_500;
/// Of the profile, for the facts that have proved useful. The newest get the rest, and so their chance.
const PROVEN_CHARS: usize = 1_000;
const SHARED_CHARS: usize = 2_400;
const BEARINGS_CHARS: usize = 900;
const TIDY_CHARS: usize = 1_700;

/// Who a block is for.
pub struct Reader<'a> {
    pub session: &'a SessionId,
    pub project: &'a Project,
    pub place: Place,
    pub config: &'a MemoryConfig,
    /// The text that opens a block, and tells the model how to use the memory.
    pub contract: &'a str,
    pub now: Timestamp,
    pub room: usize,
}

/// What only the rest of the core knows.
#[derive(Clone, Default)]
pub struct Surroundings {
    /// The session's unread count, open tasks and seats, a line each.
    pub bearings: Vec<String>,
    /// Keys of the config that have bad values.
    pub bad_keys: Vec<String>,
    /// The live sessions that have a person and are no workers.
    pub tidiers: Vec<SessionId>,
}

pub struct Block {
    pub text: String,
    pub shown: Vec<Seq>,
    pub dead_ends: Vec<Seq>,
    pub asks_for_merge: bool,
    /// If not, it has only rules, and the next hook must go on with it.
    pub is_finished: bool,
}

/// A page in the making.
struct Layout<'a> {
    db: &'a Db,
    place: Place,
    reader: &'a Reader<'a>,
    pen: Pen<'a>,
    tallies: Vec<Tally>,
    page: Page,
}

impl Reader<'_> {
    fn layout<'a>(&'a self, db: &'a Db) -> Result<Layout<'a>> {
        let place = self.place;
        let mut tallies = db.tallies(place)?;
        tallies.retain(|tally| tally.status == Status::Active);
        let pen = Pen { project: self.project, now: self.now };
        Ok(Layout { db, place, reader: self, pen, tallies, page: Page::new(self.room) })
    }

    /// The block, or its next part. `given` are the rules that the model has, and gains those shown here.
    pub fn block(
        &self,
        db: &Db,
        around: &Surroundings,
        given: &mut BTreeSet<Seq>,
    ) -> Result<Block> {
        let mut it = self.layout(db)?;
        let room = it.page.room();
        let rules_left = it.rules(given)?;
        let left = it.page.room();
        if rules_left > 0 {
            return Ok(it.unfinished());
        }
        // Where the rules have left too little for a useful hand-off, that gets a hook of its own.
        if left < room * 3 / 5 {
            let mut trial = self.layout(db)?;
            trial.page = it.page.with_room(room);
            let block = trial.finished(around)?;
            let fits = room - trial.page.room() <= left;
            return Ok(if fits { block } else { it.unfinished() });
        }
        it.finished(around)
    }

    /// All of the block that fits in one text, for a reader that no hook follows.
    pub fn whole_block(&self, db: &Db, around: &Surroundings) -> Result<Block> {
        let mut it = self.layout(db)?;
        let rules_left = it.rules(&mut BTreeSet::new())?;
        it.page.count("rules", rules_left as u32, 0);
        it.page = it.page.with_room(it.page.room().min(MAX_CHARS));
        it.finished(around)
    }
}

/// Rules and threads that were written here have their own sections, shared or not.
fn is_quoted(kind: Kind, origin: Origin) -> bool {
    origin == Origin::Outside
        || (origin == Origin::Published && !matches!(kind, Kind::Rule | Kind::State))
}

impl Layout<'_> {
    fn total(&self, is_meant: impl Fn(&Tally) -> bool) -> u32 {
        self.tallies.iter().filter(|tally| is_meant(tally)).map(|tally| tally.records).sum()
    }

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

    /// Adds all that follows the rules.
    fn finished(&mut self, around: &Surroundings) -> Result<Block> {
        self.page.preface(self.reader.contract);
        for key in &around.bad_keys {
            let problem = format!(
                "E_CONFIG config.{key}: its default applies. waystone_status has the cause."
            );
            self.page.add(Section::Problems, &problem, &mut { WHOLE });
        }
        let mut budget = BEARINGS_CHARS.min(self.page.room() / 5);
        let lines = around.bearings.iter();
        let shown =
            lines.take_while(|line| self.page.add(Section::Bearings, line, &mut budget)).count();
        self.page.count("lines of ws_status", around.bearings.len() as u32, shown);
        self.hand_off()?;
        self.pending_rules()?;
        self.other_workspaces()?;
        self.shared()?;
        let dead_ends = self.dead_ends()?;
        self.guides()?;
        self.profile()?;
        self.page.count("conclusions", self.private(Kind::Conclusion), 0);
        let asks_for_merge = self.tidying(&around.tidiers)?;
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
            self.page.add(Section::ForUser, &line, &mut { WHOLE });
        }
        Ok(())
    }

    /// The newest of each kind in turn, so that many of one kind hide no other.
    fn shared(&mut self) -> Result<()> {
        let all = self.total(|tally| is_quoted(tally.kind, tally.origin));
        let mut records = Vec::new();
        for kind in
            [Kind::Deadend, Kind::State, Kind::Conclusion, Kind::Fact, Kind::Rule, Kind::Guide]
        {
            let wanted = if all > 0 { SHARED_OF_A_KIND } else { break };
            let newest = self.db.select(self.place, Selection::Shared(kind), wanted)?.into_iter();
            records.extend(
                newest.filter(|stored| is_quoted(kind, Origin::of(&stored.record))).enumerate(),
            );
        }
        records.sort_by_key(|(turn, _)| *turn);
        let mut budget = SHARED_CHARS.min(self.page.room() * 2 / 3);
        records.retain(|(_, stored)| {
            self.page.show(Section::Shared, stored, &self.pen.labelled(stored), &mut budget)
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
                self.pen.title(&stored.record)
            } else {
                self.pen.record(&stored.record)
            };
            self.page.show(section, stored, &line, &mut budget)
        });
        self.page.count(what, self.private(kind), records.len());
        records.iter().map(|stored| stored.seq).collect()
    }

    /// Returns those whose turn it was, whether or not they fitted.
    fn dead_ends(&mut self) -> Result<Vec<Seq>> {
        let records = self.db.select(self.place, Selection::DeadEndsInTurn, DEAD_ENDS)?;
        let turn = records.iter().map(|stored| stored.seq).collect();
        self.list(Section::DeadEnds, (Kind::Deadend, "dead ends"), records, usize::MAX);
        Ok(turn)
    }

    /// After a compaction, the last prompt is still what the session works on.
    fn guides(&mut self) -> Result<()> {
        let prompt =
            self.db.last_prompt(self.reader.session)?.filter(|_| self.private(Kind::Guide) > 0);
        let is_guide = |entry: super::db::Entry| entry.is(Kind::Guide) && !entry.is_shared();
        let found = prompt
            .map(|prompt| recall::matching(self.db, self.place, &prompt, GUIDES, &[&is_guide]))
            .transpose()?;
        self.list(
            Section::Guides,
            (Kind::Guide, "guides"),
            found.unwrap_or_default().concat(),
            usize::MAX,
        );
        Ok(())
    }

    fn profile(&mut self) -> Result<()> {
        let mut facts = self.db.proven_facts(self.place, FACTS)?;
        let mut chars = 0;
        let has_room = |fact: &&Stored| {
            chars += client_len(&self.pen.record(&fact.record));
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

    /// Says whether this session is the one that is asked for a merge.
    fn tidying(&mut self, tidiers: &[SessionId]) -> Result<bool> {
        let Reader { session, config, .. } = self.reader;
        let pool = self.private(Kind::Conclusion) + self.private(Kind::Fact);
        if (pool as usize) < config.pool_max
            || !tidiers.contains(session)
            || self
                .db
                .tidier(self.place)?
                .is_some_and(|other| other != **session && tidiers.contains(&other))
        {
            return Ok(false);
        }
        let mut newest =
            self.db.select(self.place, Selection::Private(Kind::Conclusion), config.batch)?;
        newest.append(&mut self.db.select(
            self.place,
            Selection::Private(Kind::Fact),
            config.batch,
        )?);
        newest.sort_by_key(|stored| Reverse((stored.record.ts, stored.seq)));
        newest.truncate(config.batch);
        let (ids, mut budget): (Vec<_>, _) = (
            newest.iter().map(|stored| stored.record.id.to_string()).collect(),
            TIDY_CHARS.min(self.page.room()),
        );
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
    page.add(
        Section::Problems,
        &format!("E_STORE: working memory is unavailable. {:.800}", failure.message),
        &mut { ROOM },
    );
    page.render()
}
