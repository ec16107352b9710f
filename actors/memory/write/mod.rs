//! Writing records. Each stands alone: one that is rejected changes nothing.

mod checks;
pub(super) mod draft;

use std::collections::BTreeMap;

pub use draft::{Draft, Submitted};
use serde::{Deserialize, Serialize};

use super::{
    db::{Db, Origin, Place},
    language::terms::Terms,
};
use crate::protocol::{
    ids::{CallId, CollabId, Nonce, SessionId, StationId, digest},
    mail::Author,
    memory::{Kind, Packed, Project, Record, RecordId, ThreadId},
    time::Timestamp,
};

/// Why a record was rejected.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Flaw {
    #[serde(rename = "E_SCHEMA")]
    Schema,
    #[serde(rename = "E_BODY")]
    Body,
    #[serde(rename = "E_SCOPE")]
    Scope,
    #[serde(rename = "E_TOPIC")]
    Topic,
    #[serde(rename = "E_TOPIC_UNKNOWN")]
    TopicUnknown,
    #[serde(rename = "E_TOPIC_EXISTS")]
    TopicExists,
    #[serde(rename = "E_NEXT")]
    Next,
    #[serde(rename = "E_ANCHOR_BAD")]
    AnchorBad,
    #[serde(rename = "E_QUOTE")]
    Quote,
    #[serde(rename = "E_FACT_GATE")]
    FactGate,
    #[serde(rename = "E_STORE")]
    Store,
}

impl Flaw {
    pub fn because(self, message: impl ToString) -> Rejection {
        Rejection { code: self, message: message.to_string() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejection {
    pub code: Flaw,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caution {
    ScopeDowngraded,
    RuleUnverified,
    RuleReplaced,
    RuleExpired,
    NearDuplicate,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Warning {
    pub code: Caution,
    /// The other record that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<RecordId>,
    pub message: String,
}

/// Something about the record at `index` of a call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct At<T> {
    pub index: usize,
    #[serde(flatten)]
    pub what: T,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Written {
    pub accepted: Vec<RecordId>,
    pub rejected: Vec<At<Rejection>>,
    pub warnings: Vec<At<Warning>>,
    pub topics: BTreeMap<ThreadId, String>,
    /// What the collabs' logs must have before any of this is committed.
    #[serde(skip)]
    pub(super) to_share: BTreeMap<CollabId, Vec<Packed>>,
}

#[derive(Clone, PartialEq)]
pub enum Voice {
    Model(SessionId),
    /// Its prompts are a master's, so it has no user to quote.
    Worker(SessionId),
    /// On the command line. With `only_here`, a shared record is retracted in this workspace alone.
    Person {
        only_here: bool,
    },
}

/// One call's records, and all that they are judged by.
#[derive(Clone)]
pub struct Batch {
    pub drafts: Vec<Submitted>,
    pub voice: Voice,
    pub project: Project,
    /// The records' ids follow from it, so a call that is repeated writes nothing twice.
    pub call: CallId,
    pub station: StationId,
    pub now: Timestamp,
    pub rules_max: usize,
    /// The collabs that the writer has a seat in, and as whom, or why one took nothing.
    pub seats: BTreeMap<CollabId, Result<Author, Rejection>>,
}

/// A record that has passed its checks.
struct Plan {
    record: Record,
    place: Place,
    /// Its targets that are in the other place.
    elsewhere: Vec<(Place, RecordId)>,
    warnings: Vec<Warning>,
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
    pub(super) fn session(&self) -> Option<&SessionId> {
        match &self.voice {
            Voice::Model(session) | Voice::Worker(session) => Some(session),
            Voice::Person { .. } => None,
        }
    }

    /// Whether a record may have to go to a collab.
    pub(super) fn may_share(&self) -> bool {
        let may_share = |draft: &Draft| draft.collab_id.is_some() || !draft.retracts.is_empty();
        !self.seats.is_empty() && self.drafts.iter().flat_map(|draft| &draft.0).any(may_share)
    }

    /// The outcome if the store has failed.
    pub(super) fn all_rejected(&self, rejection: &Rejection) -> Written {
        let rejected = self.drafts.iter().enumerate().map(|(index, Submitted(draft))| At {
            index,
            what: draft.as_ref().err().unwrap_or(rejection).clone(),
        });
        Written { rejected: rejected.collect(), ..Written::default() }
    }

    pub(super) fn write(&self, db: &Db) -> rusqlite::Result<Written> {
        let (place, mut written) = (db.settle(&self.project.workspace)?, Written::default());
        let branch = self.project.branch();
        for (index, Submitted(draft)) in self.drafts.iter().enumerate() {
            let salt = Nonce(digest(&[self.call.0.as_bytes(), &(index as u64).to_be_bytes()]));
            let id = RecordId::salted(self.station, salt);
            if !db.has(place, &id)? && !db.has(Place::GLOBAL, &id)? {
                let blank = Record {
                    session: self.session().cloned(),
                    branch: branch.clone(),
                    ..Record::blank(id.clone(), self.now)
                };
                let checked = draft.as_ref().map_err(|flawed| flawed.clone().into());
                let mut plan = match checked.and_then(|draft| self.check(db, place, draft, blank)) {
                    Ok(plan) => plan,
                    Err(Refusal::Store(error)) => return Err(error),
                    Err(Refusal::Rejected(what)) => {
                        written.rejected.push(At { index, what });
                        continue;
                    }
                };
                self.carry_out(db, place, &mut plan)?;
                written.warnings.extend(plan.warnings.into_iter().map(|what| At { index, what }));
                if let Some(shared) = &plan.record.shared {
                    written
                        .to_share
                        .entry(shared.collab_id)
                        .or_default()
                        .push(Packed::new(salt, &plan.record));
                }
            }
            let thread = db.find(place, &id)?.and_then(|stored| stored.record.thread);
            written.topics.extend(thread.map(|thread| (thread.id, thread.name)));
            written.accepted.push(id);
        }
        Ok(written)
    }

    fn carry_out(&self, db: &Db, workspace: Place, plan: &mut Plan) -> rusqlite::Result<()> {
        let Plan { record, place, elsewhere, warnings } = plan;
        // Each place has all that its statuses follow from, so it can be exported alone.
        let end = |place, target: &RecordId, is_replaced: bool| {
            let id = RecordId::derive(&[
                record.id.to_string().as_bytes(),
                target.to_string().as_bytes(),
            ]);
            let (supersedes, retracts) =
                (is_replaced.then(|| target.clone()), (!is_replaced).then(|| target.clone()));
            let (session, reason) = (record.session.clone(), record.reason.clone());
            let retracts = retracts.into_iter().collect();
            db.append(
                place,
                &Record { supersedes, retracts, session, reason, ..Record::blank(id, self.now) },
            )
        };
        let mut warn = |code, id: &RecordId, message| {
            warnings.push(Warning { code, id: Some(id.clone()), message })
        };
        let mut alike = Vec::new();
        if let Some(kind) = record.kind.filter(|kind| *kind != Kind::State) {
            alike = db.lookalikes(workspace, kind, &record.body)?;
            if kind == Kind::Rule {
                alike.append(&mut db.lookalikes(Place::GLOBAL, kind, &record.body)?);
            }
            alike.retain(|old| record.targets().all(|target| *target != old.record.id));
        }
        db.append(*place, record)?;
        for (place, target) in elsewhere {
            end(*place, target, record.kind.is_some())?;
        }
        let (replaced, alike): (Vec<_>, Vec<_>) = alike.into_iter().partition(|old| {
            let is_repeated = self.session().is_none()
                && Terms::of(&old.record.body).all == Terms::of(&record.body).all;
            record.kind == Some(Kind::Rule)
                && Origin::of(&old.record) == Origin::Private
                && old.place >= *place
                && record.strength >= old.record.strength
                && (record.quote().is_some_and(|quote| old.record.quote() == Some(quote))
                    || is_repeated)
        });
        for old in replaced {
            end(old.place, &old.record.id, true)?;
            warn(Caution::RuleReplaced, &old.record.id, format!("It replaces {}.", old.record.id));
        }
        if let Some(id) = alike.first().map(|old| &old.record.id) {
            warn(
                Caution::NearDuplicate,
                id,
                format!("{id} says nearly the same. Retract one if they are."),
            );
        }
        if record.kind == Some(Kind::Rule) {
            for old in db.surplus_rules(*place, &record.id, self.rules_max)? {
                let Record { id, body, .. } = &old.record;
                end(*place, id, false)?;
                let max = self.rules_max;
                warn(
                    Caution::RuleExpired,
                    id,
                    format!("rulesMax is {max}, so {id} has expired: {body:.200}"),
                );
            }
        }
        Ok(())
    }
}
