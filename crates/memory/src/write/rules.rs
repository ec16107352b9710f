//! Checks a new rule against the others: those that it repeats or contradicts, and the limit on
//! their number.

use waystation_protocol::{
    memory::Kind,
    memory_write::{RejectionCode, WarningCode},
    text::clip,
};

use super::{Batch, Plan, Refusal, reject};
use crate::{
    db::{Db, Origin, Stored},
    ids::Place,
    language::{quotes, stance::Stance},
};

/// Of the rules that a new one seems to contradict, this many are named.
const MAX_CONTRADICTED: usize = 3;

impl Batch {
    pub(super) fn check_among_rules(
        &self,
        db: &Db,
        workspace: Place,
        plan: &mut Plan,
    ) -> Result<(), Refusal> {
        plan.repeated = self.repeated_rules(db, workspace, plan)?;
        let is_ended = |rule: &Stored| {
            plan.targets.iter().chain(&plan.repeated).any(|ended| ended.seq == rule.seq)
        };
        let max = self.rules_max;
        if plan.record.doubt.is_some() {
            let pending = db.pending_rules(workspace)?;
            if pending.iter().filter(|rule| !is_ended(rule)).count() >= max {
                let problem = format!(
                    "{max} rules wait for confirmation already. Your user can see them with: waystation memory list"
                );
                return reject(RejectionCode::RulesFull, problem);
            }
            return Ok(());
        }

        let mut kept = Vec::new();
        let mut replaces_one = false;
        for seq in db.rules(workspace)? {
            let rule = db.get(seq)?;
            if !is_ended(&rule) {
                kept.push(rule);
            } else if rule.place == plan.place {
                replaces_one = true;
            }
        }
        // A rule that takes another's place always has room, even if an import has passed the
        // limit.
        let is_full = kept.iter().filter(|rule| rule.place == plan.place).count() >= max;
        if is_full && !replaces_one {
            return reject(RejectionCode::RulesFull, self.way_to_make_room(plan.place));
        }

        let stance = Stance::of(&plan.record.body);
        let contradicted =
            kept.iter().filter(|old| stance.contradicts(&Stance::of(&old.record.body)));
        for Stored { record: old, .. } in contradicted.take(MAX_CONTRADICTED) {
            let message = format!(
                "It seems to contradict {}, which still holds: {}",
                old.id,
                clip(&old.body, 200)
            );
            plan.warn(WarningCode::RuleConflict, Some(&old.id), message);
        }
        Ok(())
    }

    fn way_to_make_room(&self, place: Place) -> String {
        let full = match place {
            Place::GLOBAL => format!("There are {} rules for all projects", self.rules_max),
            _ => format!("This workspace has {} rules", self.rules_max),
        };
        let by_tool = match self.session() {
            Some(_) => {
                " Ask your user which to merge or end. A merge is one rule that retracts the others. In a shell:"
            }
            None => "",
        };
        format!(
            "{full}, which is memory.rulesMax, and none ever expires.{by_tool} `waystation memory add TEXT --supersedes ID \
             --supersedes ID` merges, and `waystation memory retract ID` ends one."
        )
    }

    /// The rules that say what the new one says, and that it replaces.
    fn repeated_rules(
        &self,
        db: &Db,
        workspace: Place,
        plan: &Plan,
    ) -> rusqlite::Result<Vec<Stored>> {
        let new = &plan.record;
        let mut repeated = db.pending_rules(workspace)?;
        repeated.retain(|old| quotes::is_same(&old.record.body, &new.body));
        if new.doubt.is_none() {
            let mut alike = db.lookalikes(workspace, Kind::Rule, &new.body)?;
            alike.append(&mut db.lookalikes(Place::GLOBAL, Kind::Rule, &new.body)?);
            let stance = Stance::of(&new.body);
            // One sentence can make two rules, each with a subject that the other lacks.
            let is_rewritten = |old: &Stored| {
                let both = old.record.quote().zip(new.quote());
                both.is_some_and(|(old, new)| quotes::is_same(old, new))
                    && Stance::of(&old.record.body).is_within(&stance)
            };
            repeated.extend(alike.into_iter().filter(|old| {
                Origin::of(&old.record) == Origin::Private
                    && old.place >= plan.place
                    && new.strength >= old.record.strength
                    && (is_rewritten(old) || quotes::is_same(&old.record.body, &new.body))
            }));
        }
        repeated.retain(|old| plan.targets.iter().all(|target| target.seq != old.seq));
        Ok(repeated)
    }
}
