//! Where a record holds: in its workspace, in all of them, or in a collab.

use waystation_protocol::{
    ids::CollabId,
    memory::{Kind, RecordId, Scope, Sharing},
    memory_draft::RecordDraft,
    memory_write::{RejectionCode, WarningCode},
};

use super::{Batch, Plan, Refusal, Writer, reject};
use crate::ids::Place;

impl Batch {
    pub(super) fn choose_scope(&self, draft: &RecordDraft, plan: &mut Plan) -> Result<(), Refusal> {
        if plan.record.doubt.is_some() {
            if draft.scope.is_some_and(|scope| scope != Scope::Workspace) {
                let message = "It is kept in this workspace while it waits for confirmation.";
                plan.warn(WarningCode::ScopeDowngraded, None, message);
            }
            return Ok(());
        }

        let record = &mut plan.record;
        let mut collab = match (draft.scope, draft.collab_id) {
            (Some(Scope::Collab), Some(collab)) => Some(collab),
            (Some(Scope::Collab), None) => {
                return reject(RejectionCode::Scope, "Scope collab needs collabId.");
            }
            (_, Some(_)) => {
                return reject(
                    RejectionCode::Scope,
                    "collabId goes only with scope collab, which shares the record.",
                );
            }
            _ => None,
        };

        let is_only_here = self.written_by == Writer::Person { only_here: true };
        for target in &plan.targets {
            let Some(sharing) = &target.record.shared else { continue };
            if is_only_here {
                continue;
            }
            let id = &target.record.id;
            self.check_author(id, sharing)?;

            // A bare retraction says nothing new, so it goes to the collab of what it retracts.
            if collab.is_none() && record.kind.is_none() {
                collab = Some(sharing.collab_id);
            }
            if collab != Some(sharing.collab_id) {
                return reject(
                    RejectionCode::Scope,
                    format!(
                        "{id} is shared, so this needs scope collab and collabId {}.",
                        sharing.collab_id
                    ),
                );
            }
        }
        record.shared = collab.map(|collab| self.sharing(collab)).transpose()?;

        if draft.scope != Some(Scope::Global) || record.kind.is_none() {
            return Ok(());
        }
        if record.kind != Some(Kind::Rule) {
            return reject(RejectionCode::Scope, "Only a rule can be global.");
        }
        if plan.may_be_global {
            plan.place = Place::GLOBAL;
            record.thread = None;
        } else {
            let message =
                "It is kept in this workspace: the quote does not plainly say \"all projects\".";
            plan.warn(WarningCode::ScopeDowngraded, None, message);
        }
        Ok(())
    }

    fn check_author(&self, id: &RecordId, Sharing { author, .. }: &Sharing) -> Result<(), Refusal> {
        let is_this_session = self.session().is_none_or(|session| *session == author.seat.session);
        if author.seat.station == self.station && is_this_session {
            return Ok(());
        }
        let way_out = format!(
            "A person can hide it in this workspace: waystation memory retract --here {id}"
        );
        reject(
            RejectionCode::Scope,
            format!("Only its author, {}, can end {id}. {way_out}", author.label()),
        )
    }

    fn sharing(&self, collab_id: CollabId) -> Result<Sharing, Refusal> {
        match self.seats.get(&collab_id) {
            Some(author) => Ok(Sharing { collab_id, author: author.clone()?, outside: false }),
            None => reject(
                RejectionCode::Scope,
                format!(
                    "The writer has no seat in {collab_id}, or that collab has ended. A person can hide its records in this workspace: waystation memory retract --here ID"
                ),
            ),
        }
    }
}
