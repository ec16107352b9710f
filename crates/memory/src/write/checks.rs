//! The checks of a record against the store, in order.

use waystation_protocol::{
    memory::{Kind, Record},
    memory_draft::RecordDraft,
    memory_write::{RejectionCode, WarningCode},
};

use super::{Batch, Plan, Refusal, draft, reject, words::Prompts};
use crate::{
    db::{Db, Stored},
    ids::Place,
    secrets::MASK,
};

impl Batch {
    pub(super) fn check(
        &self,
        db: &Db,
        place: Place,
        prompts: &Prompts,
        mut draft: RecordDraft,
        record: Record,
    ) -> Result<Plan, Refusal> {
        let mut plan = Plan::new(record, place);
        // This comes first, so that no later step can keep a secret or show one.
        if draft::mask_secrets(&mut draft) {
            let message = format!(
                "A secret in it was replaced by {MASK}. Record where a secret is kept, never its value."
            );
            plan.warn(WarningCode::SecretMasked, None, message);
        }

        draft::fill(&draft, &mut plan.record, &self.project, self.session().is_none())?;
        if plan.record.kind.is_some() {
            plan.record.thread = self.thread(db, place, &draft, &plan.record)?;
        }
        if plan.record.kind == Some(Kind::State) && draft.next.is_none() {
            return reject(
                RejectionCode::Next,
                "A state needs next: the next step, or \"\" to close its thread.",
            );
        }

        plan.targets = find_targets(db, place, &mut plan.record)?;
        self.check_words(db, prompts, &draft, &mut plan)?;
        self.choose_scope(&draft, &mut plan)?;
        if self.session().is_none() {
            check_unshared(db, place, &plan.record)?;
            keep_provenance(db, place, &mut plan.record)?;
        } else if let Some(wider) = plan.targets.iter().find(|target| target.place == Place::GLOBAL)
            && plan.record.kind.is_some()
            && plan.place != Place::GLOBAL
        {
            let problem =
                format!("{} holds in every workspace, and this record only here.", wider.record.id);
            return reject(
                RejectionCode::Scope,
                problem
                    + " For an exception, end nothing. To end it everywhere, use a bare retracts.",
            );
        }
        if plan.record.kind == Some(Kind::Rule) {
            self.check_among_rules(db, place, &mut plan)?;
        }
        Ok(plan)
    }
}

/// Rejects a person's copy of a record if its collab has the same record already.
fn check_unshared(db: &Db, place: Place, copy: &Record) -> Result<(), Refusal> {
    let (Some(kind), Some(sharing)) = (copy.kind, &copy.shared) else { return Ok(()) };
    let is_there = |old: &Record| {
        old.body == copy.body
            && old.shared.as_ref().is_some_and(|old| old.collab_id == sharing.collab_id)
    };
    match db.lookalikes(place, kind, &copy.body)?.into_iter().find(|old| is_there(&old.record)) {
        Some(old) => reject(
            RejectionCode::Scope,
            format!("That collab has it already, as {}.", old.record.id),
        ),
        None => Ok(()),
    }
}

/// A person's copy of a rule keeps the clause that its quote is from. Sharing it confirms nothing.
fn keep_provenance(db: &Db, place: Place, copy: &mut Record) -> rusqlite::Result<()> {
    if copy.kind != Some(Kind::Rule) || copy.quote().is_none() {
        return Ok(());
    }

    let mut alike = db.lookalikes(place, Kind::Rule, &copy.body)?;
    alike.extend(db.lookalikes(Place::GLOBAL, Kind::Rule, &copy.body)?);
    let mut alike = alike.into_iter().map(|stored| stored.record);
    if let Some(original) = alike.find(|rule| !rule.is_outside() && rule.quote() == copy.quote()) {
        copy.source = original.source;
        if copy.shared.is_some() {
            copy.strength = original.strength;
        }
    }
    Ok(())
}

/// Finds the records that `record` ends, and replaces each shortened id in `record` by the whole
/// one.
fn find_targets(db: &Db, place: Place, record: &mut Record) -> Result<Vec<Stored>, Refusal> {
    let mut targets = Vec::<Stored>::new();
    for id in record.supersedes.iter_mut().chain(&mut record.retracts) {
        let target = db
            .look_up(place, id)?
            .or_problem(id)
            .or_else(|problem| reject(RejectionCode::Schema, problem))?;
        id.clone_from(&target.record.id);
        if targets.iter().all(|other| other.seq != target.seq) {
            targets.push(target);
        }
    }
    Ok(targets)
}
