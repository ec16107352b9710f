//! The user's rules. They get room before anything else, and none is ever left out for good.

use std::collections::BTreeSet;

use rusqlite::Result;
use waystation_protocol::memory::Doubt;

use super::{Layout, Reader, Section, lines::WHOLE};
use crate::{
    db::Db,
    ids::{Place, Seq},
};

impl Reader<'_> {
    /// The rules that a subagent lacks, as far as they fit, and whether it then has all.
    pub fn rules_only(&self, db: &Db, given: &mut BTreeSet<Seq>) -> Result<(String, bool)> {
        let mut it = self.layout(db)?;
        it.page.is_continued = it.rules(given)? > 0;
        Ok((it.page.render(), !it.page.is_continued))
    }
}

impl Layout<'_> {
    /// Shows the active rules that are not among the `given`, oldest first, and adds them to those.
    /// Says how many had no room.
    pub(super) fn rules(&mut self, given: &mut BTreeSet<Seq>) -> Result<usize> {
        let mut left = 0;
        for seq in &self.db.rules(self.place)? - given {
            let rule = self.db.get(seq)?;
            let section =
                if rule.place == Place::GLOBAL { Section::GlobalRules } else { Section::Rules };
            if self.page.show(section, &rule, &self.pen.record(&rule.record), &mut { usize::MAX }) {
                given.insert(seq);
            } else {
                left += 1;
            }
        }
        Ok(left)
    }

    /// Names those of the `given` rules that are no longer in force, and takes them out of those.
    pub(super) fn ended_rules(&mut self, given: &mut BTreeSet<Seq>) -> Result<()> {
        for seq in &*given - &self.db.rules(self.place)? {
            let line = self.pen.labelled(&self.db.get(seq)?);
            if self.page.add(Section::Changes, &line, &mut { usize::MAX }) {
                given.remove(&seq);
            }
        }
        Ok(())
    }

    /// Counts the rules that wait for confirmation. A session without hooks gets its own back,
    /// because it cannot show what its user typed, and gains nothing by reading what it wrote.
    pub(super) fn pending_rules(&mut self) -> Result<()> {
        let pending = self.db.pending_rules(self.place)?;
        for record in pending.iter().map(|rule| &rule.record) {
            let is_own = record.session.as_ref() == Some(self.reader.session);
            if is_own && record.doubt == Some(Doubt::Unwitnessed) {
                self.page.add(Section::Rules, &self.pen.record(record), &mut { usize::MAX });
            }
        }
        if !pending.is_empty() {
            let line = format!(
                "Rules that wait for their confirmation: {}. They can see them with: waystation memory list",
                pending.len()
            );
            self.page.add(Section::ForUser, &line, &mut { WHOLE });
        }
        Ok(())
    }
}
