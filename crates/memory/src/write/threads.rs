//! The thread that a record belongs to, and the states that a new one replaces.

use waystation_protocol::{
    memory::{Kind, Record, Thread, ThreadId},
    memory_draft::RecordDraft,
    memory_write::{RejectionCode, Warning, WarningCode},
    text::clip,
};

use super::{Batch, Refusal, draft::thread_name, reject};
use crate::{
    db::{Db, Stored},
    ids::{Place, Seq},
};

/// A shared state's step is rounded up to a multiple of this, so that it outranks the private
/// states on other stations, which its writer never saw.
const SHARED_STRIDE: u32 = 1024;
/// A writer is shown at most this many states that it has not seen, each cut to `CONFLICT_CHARS`,
/// so that the result stays within its size.
const CONFLICTS_SHOWN: usize = 3;
const CONFLICT_CHARS: usize = 800;

impl Batch {
    pub(super) fn thread(
        &self,
        db: &Db,
        place: Place,
        draft: &RecordDraft,
        record: &Record,
    ) -> Result<Option<Thread>, Refusal> {
        let Some(thread) = named_thread(db, place, draft, record)? else { return Ok(None) };
        if record.kind != Some(Kind::State) {
            return Ok(Some(Thread { step: 0, ..thread }));
        }

        let mut seen = db.live_states(place, &thread.id)?;

        // A session's state replaces only those that it has seen. A person's replaces them all.
        if let Some(session) = self.session() {
            let shown = db.context(session)?.unwrap_or_default().shown;
            seen.retain(|state| {
                state.record.session.as_ref() == Some(session) || shown.contains(&state.seq)
            });
        }

        let mut follows: Vec<_> = seen.into_iter().map(|state| state.record.id).collect();
        let mut step = thread.step.saturating_add(1);
        if draft.collab_id.is_some() {
            step = (thread.step / SHARED_STRIDE + 1).saturating_mul(SHARED_STRIDE);
            follows.append(&mut db.replaced_shared_states(place, &thread.id)?);
        }
        Ok(Some(Thread { step, follows: Some(follows), ..thread }))
    }
}

fn named_thread(
    db: &Db,
    place: Place,
    draft: &RecordDraft,
    record: &Record,
) -> Result<Option<Thread>, Refusal> {
    let new = thread_name("new_topic", &draft.new_topic)?;
    let label = thread_name("topic", &draft.topic)?;
    let fresh = |name| {
        let id = ThreadId::derive(&[record.id.to_string().as_bytes()]);
        Thread { id, name, step: 0, follows: None }
    };
    Ok(Some(match (&draft.topic_id, new, label) {
        (Some(_), Some(_), _) => {
            return reject(RejectionCode::Topic, "Give topic_id or new_topic, not both.");
        }
        (Some(id), ..) => match db.thread_by_id(place, id)? {
            Some(thread) => thread,
            None => {
                return reject(
                    RejectionCode::TopicUnknown,
                    "This workspace has no such thread. waystone_recall with kind state lists them; topic takes a name.",
                );
            }
        },
        (_, Some(name), _) => match db.thread_named(place, &name)? {
            Some(thread) if !db.live_states(place, &thread.id)?.is_empty() => {
                let id = thread.id;
                let problem =
                    format!("A thread has that name already. Write to it with topic_id {id}.");
                return reject(RejectionCode::TopicExists, problem);
            }
            thread => thread.unwrap_or_else(|| fresh(name)),
        },
        (.., Some(name)) => db.thread_called(place, &name)?.unwrap_or_else(|| fresh(name)),
        _ if record.kind == Some(Kind::State) => {
            return reject(
                RejectionCode::Topic,
                "A state needs its thread: topic with a name, or topic_id.",
            );
        }
        _ => return Ok(None),
    }))
}

/// Returns a warning for each other live state of the new `state`'s thread, except those that the
/// writer has been `told` of.
pub(super) fn conflicts(
    db: &Db,
    state: &Stored,
    told: &mut Vec<Seq>,
) -> rusqlite::Result<Vec<Warning>> {
    let Some(thread) = state.record.thread_of_state() else { return Ok(Vec::new()) };
    let mut others = db.live_states(state.place, &thread.id)?;
    others.retain(|other| other.seq != state.seq && !told.contains(&other.seq));
    others.truncate(CONFLICTS_SHOWN);
    told.extend(others.iter().map(|other| other.seq));
    let warn = |Stored { record, .. }: Stored| {
        let from = match &record.shared {
            Some(shared) if shared.outside => {
                format!(" (outside data, from {})", shared.author.label())
            }
            _ => String::new(),
        };
        let next = match &record.next {
            Some(next) => format!("Next: {}", clip(next, CONFLICT_CHARS)),
            None => "Closed.".into(),
        };
        let message = format!(
            "The thread has a state that you had not seen{from}: {} {next} Both stand until you write one that covers both.",
            clip(&record.body, CONFLICT_CHARS)
        );
        Warning { code: WarningCode::StateConflict, id: Some(record.id), message }
    };
    Ok(others.into_iter().map(warn).collect())
}
