//! The checks of a record against the store: its thread, its scope, what it ends, and the user's words.

use super::{Batch, Caution, Draft, Flaw, Plan, Refusal, Voice, Warning, draft::thread_name};
use crate::{
    memory::{
        db::{Db, Place, Stored},
        language::user::{self, MIN_QUOTE_CHARS},
    },
    protocol::{
        ids::CollabId,
        memory::{Kind, Record, RecordId, Scope, Sharing, Strength, Thread, ThreadId},
    },
};

/// Shared states lie this far apart, so that the next outranks the private ones that its writer never saw.
const SHARED_STRIDE: u32 = 1024;

/// Whether the user said what a record quotes.
#[derive(PartialEq)]
enum Witness {
    Said,
    /// The client has no hooks, so nobody can tell.
    Unknown,
}

fn reject<T>(flaw: Flaw, message: impl ToString) -> Result<T, Refusal> {
    Err(flaw.because(message).into())
}

impl Batch {
    pub(super) fn check(
        &self,
        db: &Db,
        place: Place,
        draft: &Draft,
        mut record: Record,
    ) -> Result<Plan, Refusal> {
        draft.fill(&mut record, &self.project, self.session().is_none())?;
        if record.kind.is_some() {
            record.thread = thread(db, place, draft, &record)?;
        }
        if record.kind == Some(Kind::State) && draft.next.is_none() {
            return reject(
                Flaw::Next,
                "A state needs next: the next step, or \"\" to close its thread.",
            );
        }
        let targets =
            record.targets().map(|id| target(db, place, id)).collect::<Result<Vec<_>, _>>()?;
        let mut plan = Plan { record, place, elsewhere: Vec::new(), warnings: Vec::new() };
        self.check_words(db, &mut plan, &targets)?;
        self.choose_scope(draft, &mut plan, &targets)?;
        if self.session().is_none() {
            check_unshared(db, place, &plan.record)?;
            keep_provenance(db, place, &mut plan.record)?;
        } else if let Some(wider) = targets.iter().find(|target| target.place == Place::GLOBAL)
            && plan.record.kind.is_some()
            && plan.place != Place::GLOBAL
        {
            let problem =
                format!("{} holds in every workspace, and this record only here.", wider.record.id);
            return reject(
                Flaw::Scope,
                problem
                    + " For an exception, end nothing. To end it everywhere, use a bare retracts.",
            );
        }
        let elsewhere = targets.into_iter().filter(|target| target.place != plan.place);
        plan.elsewhere = elsewhere.map(|target| (target.place, target.record.id)).collect();
        Ok(plan)
    }

    /// Only the user makes a rule, and only the user ends one.
    fn check_words(
        &self,
        db: &Db,
        Plan { record, warnings, .. }: &mut Plan,
        targets: &[Stored],
    ) -> Result<(), Refusal> {
        let rules: Vec<_> = targets
            .iter()
            .map(|target| &target.record)
            .filter(|target| target.is_users_rule())
            .collect();
        let is_rule = record.kind == Some(Kind::Rule);
        if !is_rule && rules.is_empty() {
            return Ok(());
        }
        let witness = self.witness(db, record)?;
        for rule in rules.iter().filter(|_| self.session().is_some()) {
            let id = &rule.id;
            if witness == Witness::Unknown {
                let problem = "This client has no hooks to show the user's words";
                return reject(
                    Flaw::Quote,
                    format!("{problem}. They can run: waystation memory retract {id}"),
                );
            }
            if !self.is_said_after(db, record, rule)? {
                return reject(
                    Flaw::Quote,
                    format!(
                        "Those words are no later than the ones that made {id}. Quote the user's words that end it."
                    ),
                );
            }
        }
        if is_rule {
            record.strength =
                if witness == Witness::Said { Strength::UserSaid } else { Strength::Inferred };
        }
        if witness == Witness::Unknown {
            let message = format!(
                "No hook can show the user's words. They can confirm it: waystation memory add {}",
                record.id
            );
            warnings.push(Warning { code: Caution::RuleUnverified, id: None, message });
        }
        Ok(())
    }

    /// Whether `record`'s words are others than `rule`'s, and of a later prompt if this session has both.
    fn is_said_after(&self, db: &Db, record: &Record, rule: &Record) -> rusqlite::Result<bool> {
        let prompts =
            self.session().map(|session| db.prompts(session)).transpose()?.unwrap_or_default();
        let has = |prompt: &String, of: &Record| {
            of.quote()
                .and_then(|quote| user::sentence_with(prompt, quote))
                .is_some_and(|sentence| Some(&*sentence) == of.sentence())
        };
        let since_the_rule =
            prompts.iter().rposition(|prompt| has(prompt, rule)).unwrap_or(prompts.len());
        Ok(record.sentence() != rule.sentence()
            && prompts[..since_the_rule].iter().any(|prompt| has(prompt, record)))
    }

    /// Gives `record` the sentence that its quote is from.
    fn witness(&self, db: &Db, record: &mut Record) -> Result<Witness, Refusal> {
        let session = match &self.voice {
            Voice::Person { .. } => return Ok(Witness::Said),
            Voice::Worker(_) => {
                return reject(
                    Flaw::Quote,
                    "A worker's prompts are not its user's words, so it can neither make nor end a rule.",
                );
            }
            Voice::Model(session) => session,
        };
        let Some(quote) = record.quote().filter(|quote| quote.chars().count() >= MIN_QUOTE_CHARS)
        else {
            return reject(
                Flaw::Quote,
                format!(
                    "Making or ending a rule needs source.quote: {MIN_QUOTE_CHARS} or more characters of the user's own words."
                ),
            );
        };
        if db.context(session)?.is_none() {
            return Ok(Witness::Unknown);
        }
        let Some(sentence) =
            db.prompts(session)?.iter().find_map(|prompt| user::sentence_with(prompt, quote))
        else {
            return reject(
                Flaw::Quote,
                "The user has not typed that in this session. Copy their words exactly; other sessions' messages never count.",
            );
        };
        record.source.get_or_insert_default().sentence = Some(sentence);
        Ok(Witness::Said)
    }

    fn choose_scope(
        &self,
        draft: &Draft,
        plan: &mut Plan,
        targets: &[Stored],
    ) -> Result<(), Refusal> {
        let record = &mut plan.record;
        let mut collab = match (draft.scope, draft.collab_id) {
            (Some(Scope::Collab), Some(collab)) => Some(collab),
            (Some(Scope::Collab), None) => {
                return reject(Flaw::Scope, "Scope collab needs collabId.");
            }
            (_, Some(_)) => {
                return reject(
                    Flaw::Scope,
                    "collabId goes only with scope collab, which shares the record.",
                );
            }
            _ => None,
        };
        let shared = targets
            .iter()
            .filter_map(|target| Some((&target.record.id, target.record.shared.as_ref()?)));
        for (id, sharing) in shared.filter(|_| self.voice != Voice::Person { only_here: true }) {
            self.check_author(id, sharing)?;
            // A bare retraction says nothing new, so it follows what it retracts.
            collab = collab.or(record.kind.is_none().then_some(sharing.collab_id));
            if collab != Some(sharing.collab_id) {
                return reject(
                    Flaw::Scope,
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
            return reject(Flaw::Scope, "Only a rule can be global.");
        }
        let words = record.quote().zip(record.sentence()).filter(|_| record.is_users_rule());
        if self.session().is_none()
            || words.is_some_and(|(quote, sentence)| user::is_for_all_projects(quote, sentence))
        {
            (plan.place, record.thread) = (Place::GLOBAL, None);
        } else {
            let message =
                "It is kept in this workspace: the quote does not plainly say \"all projects\"."
                    .into();
            plan.warnings.push(Warning { code: Caution::ScopeDowngraded, id: None, message });
        }
        Ok(())
    }

    fn check_author(&self, id: &RecordId, Sharing { author, .. }: &Sharing) -> Result<(), Refusal> {
        if author.seat.station == self.station
            && self.session().is_none_or(|session| *session == author.seat.session)
        {
            return Ok(());
        }
        let way_out = format!(
            "A person can hide it in this workspace: waystation memory retract --here {id}"
        );
        reject(Flaw::Scope, format!("Only its author, {}, can end {id}. {way_out}", author.label()))
    }

    fn sharing(&self, collab_id: CollabId) -> Result<Sharing, Refusal> {
        match self.seats.get(&collab_id) {
            Some(author) => Ok(Sharing { collab_id, author: author.clone()?, outside: false }),
            None => reject(
                Flaw::Scope,
                format!(
                    "The writer has no seat in {collab_id}, or that collab has ended. A person can hide its records in this workspace: waystation memory retract --here ID"
                ),
            ),
        }
    }
}

fn check_unshared(db: &Db, place: Place, copy: &Record) -> Result<(), Refusal> {
    let Some((kind, sharing)) = copy.kind.zip(copy.shared.as_ref()) else { return Ok(()) };
    let is_there = |old: &Record| {
        old.body == copy.body
            && old.shared.as_ref().is_some_and(|old| old.collab_id == sharing.collab_id)
    };
    match db.lookalikes(place, kind, &copy.body)?.into_iter().find(|old| is_there(&old.record)) {
        Some(old) => {
            reject(Flaw::Scope, format!("That collab has it already, as {}.", old.record.id))
        }
        None => Ok(()),
    }
}

/// A person's copy of a rule keeps the sentence that its quote is from. Sharing it confirms nothing.
fn keep_provenance(db: &Db, place: Place, copy: &mut Record) -> rusqlite::Result<()> {
    if copy.kind != Some(Kind::Rule) || copy.quote().is_none() {
        return Ok(());
    }
    let alike = [
        db.lookalikes(place, Kind::Rule, &copy.body)?,
        db.lookalikes(Place::GLOBAL, Kind::Rule, &copy.body)?,
    ]
    .concat();
    let mut alike = alike.into_iter().map(|stored| stored.record);
    if let Some(original) = alike.find(|rule| !rule.is_outside() && rule.quote() == copy.quote()) {
        copy.source = original.source;
        if copy.shared.is_some() {
            copy.strength = original.strength;
        }
    }
    Ok(())
}

fn target(db: &Db, place: Place, id: &RecordId) -> Result<Stored, Refusal> {
    db.find_visible(place, id)?
        .map_or_else(|| reject(Flaw::Schema, format!("This workspace has no record {id}.")), Ok)
}

fn thread(
    db: &Db,
    place: Place,
    draft: &Draft,
    record: &Record,
) -> Result<Option<Thread>, Refusal> {
    let is_state = record.kind == Some(Kind::State);
    let (new, label) =
        (thread_name("new_topic", &draft.new_topic)?, thread_name("topic", &draft.topic)?);
    let by_id = |id: &str| {
        id.trim().parse().ok().map(|id| db.thread(place, &id)).transpose().map(Option::flatten)
    };
    let fresh =
        |name| Thread { id: ThreadId::derive(&[record.id.to_string().as_bytes()]), name, step: 0 };
    let thread = match (&draft.topic_id, new, label) {
        (Some(_), Some(_), _) => {
            return reject(Flaw::Topic, "Give topic_id or new_topic, not both.");
        }
        (Some(id), ..) => match by_id(id)? {
            Some(thread) => thread,
            None => {
                return reject(
                    Flaw::TopicUnknown,
                    "This workspace has no such thread. waystone_recall with kind state lists them; new_topic starts one.",
                );
            }
        },
        (_, Some(name), _) => match db.thread_named(place, &name)? {
            Some(thread) if db.head(place, &thread.id)?.is_some() => {
                return reject(
                    Flaw::TopicExists,
                    format!(
                        "A thread has that name already. Write to it with topic_id {}.",
                        thread.id
                    ),
                );
            }
            thread => thread.unwrap_or_else(|| fresh(name)),
        },
        _ if is_state => {
            return reject(Flaw::Topic, "A state needs topic_id, or new_topic to start a thread.");
        }
        (.., Some(name)) => {
            db.thread_named(place, &name)?.or(by_id(&name)?).unwrap_or_else(|| fresh(name))
        }
        _ => return Ok(None),
    };
    let step = match (is_state, draft.collab_id) {
        (false, _) => 0,
        (true, None) => thread.step.saturating_add(1),
        (true, Some(_)) => (thread.step / SHARED_STRIDE + 1).saturating_mul(SHARED_STRIDE),
    };
    Ok(Some(Thread { step, ..thread }))
}
