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
    /// Returns as many as fit of the rules that a subagent lacks, and whether it then has them all.
    pub(crate) fn rules_only(&self, db: &Db, given: &mut BTreeSet<Seq>) -> Result<(String, bool)> {
        let mut layout = self.layout(db)?;
        let rules_left = layout.rules(given)?;
        layout.page.is_continued = rules_left > 0;
        Ok((layout.page.render(), rules_left == 0))
    }
}

impl Layout<'_> {
    /// Shows the active rules that are not in `given`, oldest first, and adds them to `given`.
    /// Returns how many did not fit.
    pub(super) fn rules(&mut self, given: &mut BTreeSet<Seq>) -> Result<usize> {
        let mut left = 0;
        let mut no_budget = usize::MAX;
        for seq in &self.db.rules(self.place)? - given {
            let rule = self.db.get(seq)?;
            let section =
                if rule.place == Place::GLOBAL { Section::GlobalRules } else { Section::Rules };
            let line = self.format.record(&rule.record);
            if self.page.show(section, &rule, &line, &mut no_budget) {
                given.insert(seq);
            } else {
                left += 1;
            }
        }
        Ok(left)
    }

    /// Names the rules in `given` that are no longer in force, and removes them from `given`. One
    /// that does not fit stays there, so that a later hook names it.
    pub(super) fn ended_rules(&mut self, given: &mut BTreeSet<Seq>) -> Result<()> {
        for seq in &*given - &self.db.rules(self.place)? {
            let line = self.format.labelled(&self.db.get(seq)?);
            if self.page.add_line(Section::Changes, &line) {
                given.remove(&seq);
            }
        }
        Ok(())
    }

    /// Counts the rules that wait for confirmation.
    ///
    /// A session without hooks is also shown the pending rules that it wrote itself. It has no way
    /// to prove what its user typed, and reading its own words back gives it no new authority.
    pub(super) fn pending_rules(&mut self) -> Result<()> {
        let pending = self.db.pending_rules(self.place)?;
        for record in pending.iter().map(|rule| &rule.record) {
            let is_own = record.session.as_ref() == Some(self.reader.session);
            if is_own && record.doubt == Some(Doubt::Unwitnessed) {
                self.page.add_line(Section::Rules, &self.format.record(record));
            }
        }
        if !pending.is_empty() {
            let line = format!(
                "Rules that wait for their confirmation: {}. They can see them with: waystation memory list",
                pending.len()
            );
            self.page.add_up_to(Section::ForUser, &line, WHOLE);
        }
        Ok(())
    }
}
