//! Checks that the user's words support making or ending a rule.
//!
//! Only the user makes a rule, and only the user ends one: either by typing words that are about
//! it, or by confirming it.

use std::cell::OnceCell;

use waystation_protocol::{
    ids::SessionId,
    memory::{Doubt, Kind, Record, RecordId, Scope, Strength},
    memory_draft::RecordDraft,
    memory_write::{RejectionCode, WarningCode},
    to_json,
};

use super::{Batch, Confirmation, Plan, Refusal, Writer, draft::BODY_CHARS, reject};
use crate::{
    db::Db,
    ids::Place,
    language::{
        demands,
        passages::Authorship,
        quotes::{self, Occurrence, Prompt},
        stance::Stance,
    },
};

/// The session's prompts, newest first. They are read once for a call, and only if it needs them.
#[derive(Default)]
pub(super) struct Prompts(OnceCell<Vec<Prompt>>);

impl Prompts {
    fn get(&self, db: &Db, session: &SessionId) -> rusqlite::Result<&[Prompt]> {
        if let Some(prompts) = self.0.get() {
            return Ok(prompts);
        }
        let prompts = db.prompts(session)?.into_iter().map(Prompt::new).collect();
        Ok(self.0.get_or_init(|| prompts))
    }
}

/// A place where the user typed a record's quote as their own words.
struct Said {
    /// How many prompts ago.
    age: usize,
    occurrence: Occurrence,
    stance: Stance,
}

/// What the user's words fail to show of a record.
struct Unproven {
    /// The record is a new rule that the words do not support.
    is_made: bool,
    /// The rules that it would end, and that the words do not end.
    endings: Vec<RecordId>,
    doubt: Doubt,
}

impl Batch {
    pub(super) fn check_words(
        &self,
        db: &Db,
        prompts: &Prompts,
        draft: &RecordDraft,
        plan: &mut Plan,
    ) -> Result<(), Refusal> {
        let is_rule = plan.record.kind == Some(Kind::Rule);
        if !is_rule && plan.ended_rules().next().is_none() {
            return Ok(());
        }
        if is_rule {
            plan.record.strength = Strength::UserSaid;
        }

        let session = match &self.written_by {
            Writer::Person { .. } => {
                plan.may_be_global = true;
                return Ok(());
            }
            Writer::Worker(_) => {
                return reject(
                    RejectionCode::Quote,
                    "A worker's prompts are not its user's words, so it can neither make nor end a rule.",
                );
            }
            Writer::Model(session) => session,
        };
        let Some(quote) = plan.record.quote().map(String::from) else {
            return reject(
                RejectionCode::Quote,
                "Making or ending a rule needs source.quote: the user's own words.",
            );
        };

        let unproven = if db.context(session)?.is_none_or(|context| context.is_hookless) {
            let endings = plan.ended_rules().map(|rule| rule.record.id.clone()).collect();
            Unproven { is_made: is_rule, endings, doubt: Doubt::Unwitnessed }
        } else {
            let prompts = prompts.get(db, session)?;
            let said = find(prompts, &quote)?;
            check_against_words(prompts, &said, &quote, plan)
        };
        if !unproven.is_made && unproven.endings.is_empty() {
            return Ok(());
        }

        match self.answer {
            Confirmation::Accepted(_) => {
                // The question names the scope, so the answer covers it.
                plan.may_be_global = true;
                plan.question = Some(question(draft, plan));
                if unproven.is_made {
                    plan.record.source = None;
                }
                Ok(())
            }
            Confirmation::Declined => reject(
                RejectionCode::Quote,
                "Your user declined this. Do not ask again unless they want that.",
            ),
            Confirmation::Absent | Confirmation::Obtainable => go_on_unconfirmed(plan, unproven),
        }
    }
}

/// Returns the places where the user typed `quote` as their own words. The list is empty if they
/// typed it only in a question or a document. A quote that was never typed, or only pasted, is
/// rejected.
fn find(prompts: &[Prompt], quote: &str) -> Result<Vec<Said>, Refusal> {
    /// Bounds the work for a quote that every prompt has many times.
    const MAX_PLACES: usize = 32;

    let found = prompts.iter().enumerate().flat_map(|(age, prompt)| {
        prompt.find(quote).into_iter().map(move |occurrence| (age, occurrence))
    });
    let found: Vec<_> = found.take(MAX_PLACES).collect();
    match found.iter().map(|(_, occurrence)| occurrence.authorship).min() {
        None => reject(
            RejectionCode::Quote,
            "The user has not typed that in this session. Copy their words exactly; other sessions' messages and scheduled prompts never count.",
        ),
        Some(Authorship::Pasted) => reject(
            RejectionCode::Quote,
            "That is fenced or quoted text, and not the user's own words. If they asked for it as a rule, quote that request, and they will be asked to confirm.",
        ),
        Some(_) => {
            let own = found
                .into_iter()
                .filter(|(_, occurrence)| occurrence.authorship == Authorship::Own);
            let said = |(age, occurrence): (_, Occurrence)| Said {
                age,
                stance: Stance::of(&occurrence.clause),
                occurrence,
            };
            Ok(own.map(said).collect())
        }
    }
}

/// Compares the record with what the user `said`, and returns what those words do not support.
fn check_against_words(
    prompts: &[Prompt],
    said: &[Said],
    quote: &str,
    plan: &mut Plan,
) -> Unproven {
    let is_rule = plan.record.kind == Some(Kind::Rule);
    let is_proven = is_rule && prove_rule(said, quote, plan);
    let unended = plan.ended_rules().filter(|rule| !ends(prompts, said, &rule.record, is_proven));
    let endings = unended.map(|rule| rule.record.id.clone()).collect();
    Unproven { is_made: is_rule && !is_proven, endings, doubt: Doubt::Unsupported }
}

/// Returns whether the rule of `plan` follows from what was `said`. If so, the rule gets the user's
/// clause as its source, and perhaps as its body too.
fn prove_rule(said: &[Said], quote: &str, plan: &mut Plan) -> bool {
    let body = plan.record.body.clone();
    let rule = Stance::of(&body);

    // If the writer's body says more, less or the opposite, the user's own demand can safely
    // replace it.
    let can_stand_in = |said: &&Said| {
        let clause = &said.occurrence.clause;
        let lacks_denial = quotes::has(clause, &body) && rule.opposes(&said.stance);
        let is_paraphrase = said.stance.is_demand() && rule.is_about(&said.stance);
        (lacks_denial || is_paraphrase) && clause.chars().count() <= BODY_CHARS
    };
    let occurrence = if let Some(said) = said.iter().find(|said| rule.follows_from(&said.stance)) {
        &said.occurrence
    } else if let Some(said) = said.iter().find(can_stand_in) {
        plan.record.body.clone_from(&said.occurrence.clause);
        plan.record.criteria = None;
        let message = format!(
            "The body did not plainly say what the user did, so their words are the rule: {}",
            plan.record.body
        );
        plan.warn(WarningCode::RuleReworded, None, message);
        &said.occurrence
    } else {
        return false;
    };
    plan.may_be_global = demands::is_for_all_projects(quote, &occurrence.sentence);
    plan.record.source.get_or_insert_default().clause = Some(occurrence.clause.clone());
    true
}

/// Whether what was `said` ends `rule`. With `is_replaced`, those words have made a rule in its place.
fn ends(prompts: &[Prompt], said: &[Said], rule: &Record, is_replaced: bool) -> bool {
    // Only later words count. A rule from another session is older than any prompt of this one.
    let made = rule.source.as_ref().and_then(|source| source.clause.as_ref()).zip(rule.quote());
    let age = made.and_then(|(clause, quote)| {
        prompts
            .iter()
            .rposition(|prompt| prompt.find(quote).iter().any(|found| found.clause == *clause))
    });
    let later = said.iter().filter(|said| age.is_none_or(|age| said.age < age));
    let readings: Vec<_> =
        [Some(&*rule.body), rule.clause()].into_iter().flatten().map(Stance::of).collect();

    for Said { stance: words, .. } in later {
        let is_ended = |rule: &Stance| {
            if is_replaced { rule.is_replaced_by(words) } else { rule.is_ended_by(words) }
        };
        if readings.iter().any(is_ended) {
            return true;
        }
    }
    false
}

/// Returns what the person is asked. It has every text that sessions would be given. It has no ids,
/// because a repeated call would change those, and the answer would no longer match.
fn question(draft: &RecordDraft, plan: &Plan) -> String {
    let mut lines = Vec::new();
    if plan.record.kind == Some(Kind::Rule) {
        let scope = match draft.scope {
            Some(Scope::Global) => "all projects",
            Some(Scope::Collab) => "this project, and share it",
            _ => "this project",
        };
        let criteria = plan.record.criteria.as_deref().unwrap_or_default();
        lines.push(format!(
            "Keep as your rule for {scope}: {} (criteria: {})",
            to_json(&plan.record.body),
            to_json(&criteria)
        ));
    }
    for rule in plan.ended_rules() {
        let scope = if rule.place == Place::GLOBAL { " for all projects" } else { "" };
        lines.push(format!("End your rule{scope}: {}", to_json(&rule.record.body)));
    }
    lines.join("\n")
}

/// Goes on when nobody can be asked now. A new rule waits for confirmation, and an old one stays.
fn go_on_unconfirmed(plan: &mut Plan, unproven: Unproven) -> Result<(), Refusal> {
    let cause = match unproven.doubt {
        Doubt::Unwitnessed => "This client has no hooks to show the user's words",
        Doubt::Unsupported => "The quoted words do not plainly say so",
    };
    let stays = |id: &RecordId| {
        format!("{id} stays. {cause}. Your user can run: waystation memory retract {id}")
    };
    if unproven.is_made {
        let record = &mut plan.record;
        record.doubt = Some(unproven.doubt);
        record.strength = Strength::Inferred;

        // A quote that does not support the rule is not kept with it.
        if unproven.doubt == Doubt::Unsupported {
            record.source = None;
        }

        // The person confirms only what they are shown. So the pending rule ends nothing, and the
        // command that confirms it names the endings.
        let endings = record.targets().map(|id| format!(" --supersedes {id}")).collect::<String>();
        record.supersedes = None;
        record.retracts = Vec::new();
        let message = format!(
            "The rule is not in force yet. {cause}. Tell your user that they can confirm it: waystation memory add {}{endings}",
            record.id
        );
        plan.warn(WarningCode::RuleUnverified, None, message);
        plan.targets.clear();
        return Ok(());
    }

    for id in unproven.endings {
        if plan.record.kind != Some(Kind::Rule) {
            return reject(RejectionCode::Quote, stays(&id));
        }
        plan.warn(WarningCode::RuleKept, Some(&id), stays(&id));
        plan.targets.retain(|target| target.record.id != id);
        plan.record.retracts.retain(|target| *target != id);
        plan.record.supersedes.take_if(|target| *target == id);
    }
    Ok(())
}
