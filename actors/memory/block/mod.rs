//! The block that a session gets at its start and after a compaction. Every active record is either
//! shown in it or counted.

pub(super) mod additions;
mod lines;
mod page;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use lines::{Pen, WHOLE};
pub(super) use page::{Page, Section};
use rusqlite::Result;

use super::{
    db::{Db, Origin, Place, Selection, Seq, Stored, Tally},
    recall,
};
use crate::{
    config::MemoryConfig,
    protocol::{
        ids::SessionId,
        memory::{Kind, Project, Status},
        text::client_len,
        time::Timestamp,
    },
};

/// Leaves mail enough of a hook's 10,000 characters to point to itself.
pub const MAX_CHARS: usize = 9_000;

const CONTRACT: &str = include_str!("../../../templates/memory-contract.md");
const FULL_THREADS: usize = 3;
const BRIEF_THREADS: usize = 6;
const DEAD_ENDS: usize = 3;
const GUIDES: usize = 3;
/// Twice the highest `rulesMax`, as an import may pass it. More cannot fit.
const MAX_RULES: usize = 400;
const FACTS: usize = 20;
const SHARED_OF_A_KIND: usize = 12;
const PROFILE_CHARS: usize = 1_500;
const SHARED_CHARS: usize = 2_400;
const BEARINGS_CHARS: usize = 900;
const TIDY_CHARS: usize = 1_700;

/// Who a block is for.
pub struct Reader<'a> {
    pub session: &'a SessionId,
    pub project: &'a Project,
    pub config: &'a MemoryConfig,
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
        let place = db.place(&self.project.workspace.key)?;
        let mut tallies = db.tallies(place)?;
        tallies.retain(|tally| tally.status == Status::Active);
        let pen = Pen { project: self.project, now: self.now };
        Ok(Layout {
            db,
            place,
            reader: self,
            pen,
            tallies,
            page: Page::new(self.room.min(MAX_CHARS)),
        })
    }

    pub fn block(&self, db: &Db, surroundings: &Surroundings) -> Result<Block> {
        let mut it = self.layout(db)?;
        it.page.preface(CONTRACT);
        for key in &surroundings.bad_keys {
            let problem = format!(
                "E_CONFIG config.{key}: its default applies. waystone_status has the cause."
            );
            it.page.add(Section::Problems, &problem, &mut { WHOLE });
        }
        let mut budget = BEARINGS_CHARS.min(it.page.room() / 5);
        let lines = surroundings.bearings.iter();
        let shown =
            lines.take_while(|line| it.page.add(Section::Bearings, line, &mut budget)).count();
        it.page.count("lines of ws_status", surroundings.bearings.len() as u32, shown);
        it.hand_off()?;
        it.rules()?;
        it.shared()?;
        let dead_ends = it.dead_ends()?;
        it.guides()?;
        it.profile()?;
        it.page.count("conclusions", it.private(Kind::Conclusion), 0);
        let asks_for_merge = it.tidying(&surroundings.tidiers)?;
        Ok(Block { text: it.page.render(), shown: it.page.shown, dead_ends, asks_for_merge })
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

    fn rules(&mut self) -> Result<()> {
        let mut rules = self.db.select(Place::GLOBAL, Selection::Own(Kind::Rule), MAX_RULES)?;
        rules.append(&mut self.db.select(self.place, Selection::Own(Kind::Rule), MAX_RULES)?);
        rules.sort_by_key(|rule| Reverse(rule.record.strength));
        let mut budget = self.reader.config.rules_chars();
        rules.retain(|rule| {
            let section =
                if rule.place == Place::GLOBAL { Section::GlobalRules } else { Section::Rules };
            self.page.show(section, rule, &self.pen.record(&rule.record), &mut budget)
        });
        self.page.count("rules", self.private(Kind::Rule), rules.len());
        Ok(())
    }

    /// This session's threads, then this branch's, then the others.
    fn open_threads(&self) -> Result<Vec<Stored>> {
        let (branch, mut threads) = (self.reader.project.branch(), Vec::<Stored>::new());
        let of_branch = branch.as_deref().map(Selection::ThreadsOnBranch);
        for selection in [
            Some(Selection::ThreadsOfSession(self.reader.session)),
            of_branch,
            Some(Selection::Own(Kind::State)),
        ] {
            let Some(selection) =
                selection.filter(|_| threads.len() < FULL_THREADS + BRIEF_THREADS)
            else {
                continue;
            };
            let mut more = self.db.select(self.place, selection, FULL_THREADS + BRIEF_THREADS)?;
            more.retain(|new| threads.iter().all(|thread| thread.seq != new.seq));
            threads.append(&mut more);
        }
        threads.truncate(FULL_THREADS + BRIEF_THREADS);
        Ok(threads)
    }

    /// Where the budget is short, texts are cut before threads are left out, and next steps last.
    fn hand_off(&mut self) -> Result<()> {
        /// Characters of a full thread's body and next step, and of a brief one's next step.
        const CUTS: [[usize; 3]; 6] = [
            [WHOLE; 3],
            [WHOLE, WHOLE, 120],
            [400, 400, 80],
            [300, 300, 80],
            [200, 200, 60],
            [120, 120, 60],
        ];

        let (threads, mut budget) =
            (self.open_threads()?, self.reader.config.hand_off_chars().min(self.page.room() / 2));
        let cut = |[body, next, brief_next]: [usize; 3]| {
            let line = |(at, thread): (usize, &Stored)| match at < FULL_THREADS {
                true => self.pen.thread(&thread.record, body, next),
                false => self.pen.thread(&thread.record, 0, brief_next),
            };
            threads.iter().enumerate().map(line).collect::<Vec<_>>()
        };
        let fits = |lines: &Vec<String>| {
            lines.iter().map(|line| client_len(&lines::marked("-", line))).sum::<usize>() <= budget
        };
        let lines =
            CUTS.into_iter().map(cut).find(fits).unwrap_or_else(|| cut(CUTS[CUTS.len() - 1]));
        let shown = threads.iter().zip(lines);
        let shown = shown
            .take_while(|(thread, line)| {
                self.page.show(Section::HandOff, thread, line, &mut budget)
            })
            .count();
        self.page.count("open threads", self.private(Kind::State), shown);
        Ok(())
    }

    /// The newest of each kind in turn, so that many of one kind hide no other.
    fn shared(&mut self) -> Result<()> {
        let (all, mut records) =
            (self.total(|tally| is_quoted(tally.kind, tally.origin)), Vec::new());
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
        let mut facts = self.db.select(self.place, Selection::Private(Kind::Fact), FACTS)?;
        facts.sort_by_key(|fact| Reverse(fact.record.strength));
        self.list(Section::Profile, (Kind::Fact, "facts"), facts, PROFILE_CHARS);
        Ok(())
    }

    /// Says whether this session is the one that is asked for a merge.
    fn tidying(&mut self, tidiers: &[SessionId]) -> Result<bool> {
        let (Reader { session, config, .. }, pool) =
            (self.reader, self.private(Kind::Conclusion) + self.private(Kind::Fact));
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
