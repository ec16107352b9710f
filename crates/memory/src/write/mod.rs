//! Writes the records of one call. Each is checked by itself, and one that is rejected changes
//! nothing.

mod checks;
pub(super) mod draft;
mod rules;
mod scope;
mod threads;
mod words;

use std::collections::BTreeMap;

use waystation_protocol::{
    ids::{CallId, CollabId, Nonce, SessionId, StationId, digest},
    mail::Author,
    memory::{Kind, Record, RecordId, Status},
    memory_draft::{RecordDraft, Submitted},
    memory_write::{At, Rejection, RejectionCode, Warning, WarningCode, Written},
    sharing::Outgoing,
    time::Timestamp,
    workspace::Project,
};
use words::Prompts;

use crate::{
    context::{Context, RuleChange},
    db::{Db, Stored},
    ids::Place,
    project::current_branch,
};

#[derive(Clone, PartialEq)]
pub enum Writer {
    Model(SessionId),
    /// A dispatch worker. Its prompts come from a master, so it has no user to quote.
    Worker(SessionId),
    /// On the command line. With `only_here`, a shared record is retracted in this workspace alone.
    Person {
        only_here: bool,
    },
}

/// The person's answer to whatever in a call needs their confirmation.
#[derive(Clone, Copy, PartialEq)]
pub enum Confirmation {
    /// Nobody can be asked, or nobody has answered.
    Absent,
    /// The client can show a dialog.
    Obtainable,
    /// The person has said yes to the question that has this digest.
    Accepted(Nonce),
    Declined,
}

/// One call's records, and all that they are judged by.
#[derive(Clone)]
pub struct Batch {
    pub drafts: Vec<Submitted>,
    pub written_by: Writer,
    pub answer: Confirmation,
    pub project: Project,
    /// The records' ids follow from it, so a call that is repeated writes nothing twice.
    pub call: CallId,
    /// A random value. The values that hide shared records' texts behind their hashes are derived
    /// from it.
    pub blinding: Nonce,
    pub station: StationId,
    pub now: Timestamp,
    pub rules_max: usize,
    /// The collabs that the writer has a seat in. Each has the writer's names there, or the reason
    /// why the collab took no records.
    pub seats: BTreeMap<CollabId, Result<Author, Rejection>>,
}

/// A record on its way through its checks.
struct Plan {
    record: Record,
    place: Place,
    /// The records that it ends.
    targets: Vec<Stored>,
    /// The rules that it replaces by saying the same.
    repeated: Vec<Stored>,
    /// The user has said, or confirmed, that it is for all projects.
    may_be_global: bool,
    /// What the person must have said yes to.
    question: Option<String>,
    warnings: Vec<Warning>,
}

impl Plan {
    fn new(record: Record, place: Place) -> Self {
        Self {
            record,
            place,
            targets: Vec::new(),
            repeated: Vec::new(),
            may_be_global: false,
            question: None,
            warnings: Vec::new(),
        }
    }

    fn warn(&mut self, code: WarningCode, id: Option<&RecordId>, message: impl Into<String>) {
        self.warnings.push(Warning { code, id: id.cloned(), message: message.into() });
    }

    /// Those of its targets that are the user's rules, and in force.
    fn ended_rules(&self) -> impl Iterator<Item = &Stored> {
        self.targets
            .iter()
            .filter(|target| target.record.is_users_rule() && target.status == Status::Active)
    }
}

fn reject<T>(code: RejectionCode, message: impl ToString) -> Result<T, Refusal> {
    Err(code.because(message).into())
}

enum Refusal {
    Rejected(Rejection),
    Store(rusqlite::Error),
}

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(rejection)
    }
}

impl From<rusqlite::Error> for Refusal {
    fn from(error: rusqlite::Error) -> Self {
        Self::Store(error)
    }
}

impl Batch {
    pub fn session(&self) -> Option<&SessionId> {
        match &self.written_by {
            Writer::Model(session) | Writer::Worker(session) => Some(session),
            Writer::Person { .. } => None,
        }
    }

    /// Whether a record may have to go to a collab.
    pub fn may_share(&self) -> bool {
        let may_share =
            |draft: &RecordDraft| draft.collab_id.is_some() || !draft.retracts.is_empty();
        !self.seats.is_empty() && self.drafts.iter().flat_map(|draft| &draft.0).any(may_share)
    }

    /// Whether a record may make or end a rule.
    pub fn may_change_rules(&self) -> bool {
        let may_change = |draft: &RecordDraft| {
            draft.kind == Some(Kind::Rule)
                || draft.supersedes.is_some()
                || !draft.retracts.is_empty()
        };
        self.drafts.iter().flat_map(|draft| &draft.0).any(may_change)
    }

    /// The outcome if the store has failed.
    pub fn all_rejected(&self, rejection: &Rejection) -> Written {
        let rejected = self.drafts.iter().enumerate().map(|(index, Submitted(draft))| At {
            index,
            what: draft.as_ref().err().unwrap_or(rejection).clone(),
        });
        Written { rejected: rejected.collect(), ..Written::default() }
    }

    pub fn write(&self, db: &Db) -> rusqlite::Result<Written> {
        let place = db.settle(&self.project.workspace)?;
        let last_seq = db.newest()?;
        let branch = current_branch(&self.project);
        let prompts = Prompts::default();
        let mut written = Written::default();
        // What this call tells the writer counts as seen only in its next call.
        let mut told = Vec::new();
        let stored = match self.session() {
            Some(session) => db.context(session)?,
            None => None,
        };
        let before = stored.unwrap_or_else(Context::hookless);
        let mut context = before.clone();

        for (index, Submitted(draft)) in self.drafts.iter().enumerate() {
            let derive = |seed: &[u8]| Nonce(digest(&[seed, &(index as u64).to_be_bytes()]));
            let salt = derive(self.call.0.as_bytes());
            let id = RecordId::salted(self.station, salt);

            // If the call is a repeat, the record is there already, and only the answer is made
            // again.
            let is_stored = db.has(place, &id)? || db.has(Place::GLOBAL, &id)?;
            if !is_stored {
                let blank = Record {
                    session: self.session().cloned(),
                    branch: branch.clone(),
                    ..Record::blank(id.clone(), self.now)
                };
                let checked = match draft.clone() {
                    Ok(draft) => self.check(db, place, &prompts, draft, blank),
                    Err(rejection) => Err(Refusal::Rejected(rejection)),
                };
                let mut plan = match checked {
                    Ok(plan) => plan,
                    Err(Refusal::Store(error)) => return Err(error),
                    Err(Refusal::Rejected(what)) => {
                        written.rejected.push(At { index, what });
                        continue;
                    }
                };

                self.carry_out(db, place, &mut plan)?;
                note_rule_changes(db, &plan, &mut context)?;
                if let Some(question) = plan.question {
                    written.questions.push(question);
                }
                written.warnings.extend(plan.warnings.into_iter().map(|what| At { index, what }));
                if let Some(shared) = &plan.record.shared {
                    let outgoing = Outgoing::new(salt, derive(&self.blinding.0), &plan.record);
                    written.to_share.entry(shared.collab_id).or_default().push(outgoing);
                }
            }

            if let Some(stored) = db.find(place, &id)? {
                let conflicts = threads::conflicts(db, &stored, &mut told)?;
                written.warnings.extend(conflicts.into_iter().map(|what| At { index, what }));
                if stored.record.kind == Some(Kind::State) {
                    context.unrecorded.note_state();
                }
                if let Some(thread) = stored.record.thread {
                    written.topics.insert(thread.id, thread.name);
                }
            }
            written.accepted.push(id);
        }

        db.note_written_in(&self.project.workspace, place, last_seq)?;
        context.note_shown(&told);
        if let Some(session) = self.session()
            && context != before
        {
            db.keep_context(session, &context, self.now)?;
        }
        Ok(written)
    }

    /// Stores a record that has passed its checks, and ends the records that it replaces.
    fn carry_out(&self, db: &Db, workspace: Place, plan: &mut Plan) -> rusqlite::Result<()> {
        let lookalike = lookalike(db, workspace, plan)?;
        db.append(plan.place, &plan.record)?;
        for target in plan.targets.iter().filter(|target| target.place != plan.place) {
            self.end_for(db, &plan.record, target)?;
        }
        for old in plan.repeated.clone() {
            self.end_for(db, &plan.record, &old)?;
            let id = &old.record.id;
            plan.warn(WarningCode::RuleReplaced, Some(id), format!("It replaces {id}."));
        }
        if plan.record.kind == Some(Kind::Fact) {
            credit_fact(db, plan, lookalike.as_ref())?;
        }
        if let Some(Stored { record: Record { id, .. }, .. }) = &lookalike {
            let message = format!("{id} says nearly the same. Retract one if they mean the same.");
            plan.warn(WarningCode::NearDuplicate, Some(id), message);
        }
        Ok(())
    }

    /// Ends `target` by a record in the target's own place. Each place then has all that its
    /// statuses follow from, and can be exported alone.
    fn end_for(&self, db: &Db, record: &Record, target: &Stored) -> rusqlite::Result<()> {
        let target_id = target.record.id.clone();
        let id =
            RecordId::derive(&[record.id.to_string().as_bytes(), target_id.to_string().as_bytes()]);
        let mut ending = Record::blank(id, self.now);
        ending.session.clone_from(&record.session);
        ending.reason.clone_from(&record.reason);
        match record.kind {
            Some(_) => ending.supersedes = Some(target_id),
            None => ending.retracts.push(target_id),
        }
        db.append(target.place, &ending)?;
        Ok(())
    }
}

/// The newest record that says nearly the same as the new one, and will stand beside it.
fn lookalike(db: &Db, workspace: Place, plan: &Plan) -> rusqlite::Result<Option<Stored>> {
    let Some(kind) = plan.record.kind.filter(|kind| *kind != Kind::State) else { return Ok(None) };
    let mut alike = db.lookalikes(workspace, kind, &plan.record.body)?;
    if kind == Kind::Rule {
        alike.append(&mut db.lookalikes(Place::GLOBAL, kind, &plan.record.body)?);
    }
    let is_dealt_with = |old: &Stored| {
        plan.targets.iter().chain(&plan.repeated).any(|ended| ended.seq == old.seq)
            || plan.warnings.iter().any(|warning| warning.id.as_ref() == Some(&old.record.id))
    };
    Ok(alike.into_iter().find(|old| !is_dealt_with(old)))
}

/// Counts a fact that is written again as confirmed. A fact that replaces others inherits their
/// counts.
fn credit_fact(db: &Db, plan: &Plan, lookalike: Option<&Stored>) -> rusqlite::Result<()> {
    if let Some(old) = lookalike {
        db.note_used(old.seq, 1)?;
    }
    let Some(new) = db.find(plan.place, &plan.record.id)? else { return Ok(()) };
    for old in &plan.targets {
        db.note_used(new.seq, db.times_used(old.seq)?)?;
    }
    Ok(())
}

fn note_rule_changes(db: &Db, plan: &Plan, context: &mut Context) -> rusqlite::Result<()> {
    for rule in plan.ended_rules() {
        context.note_rule_change(RuleChange::Ended, rule.seq);
    }
    // The new rule says all that these said, so nobody is told that they have ended.
    for rule in &plan.repeated {
        context.rules.remove(&rule.seq);
    }
    if plan.record.kind == Some(Kind::Rule)
        && let Some(rule) = db.find(plan.place, &plan.record.id)?
    {
        let change =
            if rule.status == Status::Pending { RuleChange::Proposed } else { RuleChange::Made };
        context.note_rule_change(change, rule.seq);
    }
    Ok(())
}
