//! Works out who gets a message, from its type, its task and the targets that it names.

use std::collections::BTreeSet;

use waystation_protocol::{
    error::{Code, Failure},
    ids::SeatId,
    mail::MessageType,
    session,
    task_status::TaskStatus,
};

use super::{CallerRole, Group, candidates::MAX_WORKERS};
use crate::{arguments::MessageDraft, task::Task};

pub(super) enum Receivers {
    /// The queue chooses a free worker.
    Any,
    These(Vec<SeatId>),
}

/// What the master's `toSessionIds` and `toSessionId` say.
enum Targets {
    Nobody,
    Any,
    All,
    Workers(BTreeSet<SeatId>),
}

impl Group {
    pub(super) fn receivers(
        &self,
        draft: &MessageDraft,
        kind: MessageType,
        caller_role: CallerRole,
    ) -> Result<Receivers, Failure> {
        // Each name is compared with every worker's, so a long list would hold up the core.
        if draft.sessions.as_ref().is_some_and(|sessions| sessions.len() > MAX_WORKERS) {
            return Err(Code::InvalidSessionIds
                .because(format!("toSessionIds takes at most {MAX_WORKERS} entries.")));
        }

        let task_id = draft.work.task_id.as_ref();
        let known = task_id.and_then(|id| self.table.get(id));
        if caller_role == CallerRole::Worker {
            let master = self.the_master(draft)?;
            check_it_is_typed(draft, known)?;
            return Ok(master);
        }

        let named = self.named(draft, kind)?;
        if draft.kind.is_none()
            && let Some(task) = known
        {
            check_it_moves(task, &named)?;
        }

        let mut its_workers: Vec<_> =
            known.into_iter().flat_map(Task::assignees).map(|share| share.seat.clone()).collect();
        its_workers.retain(|seat| self.state.workers.contains_key(seat));
        match (kind, named) {
            (MessageType::Cancel, named) => {
                exactly(self.task_to_cancel(task_id)?.holders(), named).ok_or_else(|| {
                    Code::InvalidTargets
                        .because("A cancel goes to all who hold the task, and to nobody else.")
                        .hint("Leave the target out. To take the task from only some, send it again to the others.")
                })
            }
            (MessageType::Accept, named) => {
                let authors = self.task_to_accept(task_id)?.in_review();
                let seated = authors.filter(|seat| self.state.workers.contains_key(seat));
                exactly(seated, named).ok_or_else(|| {
                    Code::InvalidTargets
                        .because("An accept goes to all whose results are in review, and to nobody else.")
                        .hint("Leave the target out.")
                })
            }
            (_, Targets::Any) => Ok(Receivers::Any),
            (_, Targets::Workers(seats)) => Ok(Receivers::These(seats.into_iter().collect())),
            // A task runs once unless the master says "all".
            (MessageType::Task, Targets::Nobody) if task_id.is_some() => {
                Ok(known.map_or(Receivers::Any, |task| self.as_before(task)))
            }
            (_, Targets::Nobody) if !its_workers.is_empty() => Ok(Receivers::These(its_workers)),
            (_, Targets::Nobody | Targets::All) if self.state.workers.is_empty() => {
                Err(Code::DispatchEmpty.because("The group has no worker."))
            }
            (_, Targets::Nobody | Targets::All) => {
                Ok(Receivers::These(self.state.workers.keys().cloned().collect()))
            }
        }
    }

    fn the_master(&self, draft: &MessageDraft) -> Result<Receivers, Failure> {
        let master = &self.state.master;
        if draft.named_sessions().any(|wanted| session::pick(wanted, &[master]).is_err()) {
            return Err(Code::SlaveTargetRefused.because("A worker writes only to the master."));
        }
        Ok(Receivers::These(vec![master.seat.clone()]))
    }

    fn named(&self, draft: &MessageDraft, kind: MessageType) -> Result<Targets, Failure> {
        let names: Vec<_> = draft.named_sessions().collect();
        if names.is_empty() {
            let has_one_reading = matches!(kind, MessageType::Cancel | MessageType::Accept);
            // An empty list may come from a search for workers that found none, so it must not mean
            // all.
            if draft.sessions.is_some() && !has_one_reading {
                return Err(Code::InvalidSessionIds
                    .because("toSessionIds is empty.")
                    .hint(r#"Name workers, or give ["any"] or ["all"]."#));
            }
            return Ok(Targets::Nobody);
        }

        // A worker that is called "any" or "all" keeps its name.
        let says = |word: &str| {
            names.iter().all(|name| *name == word)
                && self.find_worker(word, Code::InvalidTargets).is_err()
        };
        if kind == MessageType::Task && says("any") {
            return Ok(Targets::Any);
        }
        if says("all") {
            return Ok(Targets::All);
        }
        let found = names.iter().map(|name| self.find_worker(name, Code::TargetNotInDispatch));
        found.collect::<Result<_, _>>().map(Targets::Workers)
    }

    /// The receivers of a task that is sent again with no target.
    fn as_before(&self, task: &Task) -> Receivers {
        let mut seats: BTreeSet<_> = match task.queue_entry() {
            Some(queue_entry) => {
                queue_entry.to.iter().chain(task.holders()).chain(task.in_review()).collect()
            }
            None => task.assignees().map(|share| &share.seat).collect(),
        };
        seats.retain(|seat| self.state.workers.contains_key(seat));
        if seats.is_empty() {
            return Receivers::Any;
        }
        Receivers::These(seats.into_iter().cloned().collect())
    }
}

/// Returns `seats` as the receivers, or `None` if the master has named a different set of workers.
fn exactly<'a>(seats: impl Iterator<Item = &'a SeatId>, named: Targets) -> Option<Receivers> {
    let seats: BTreeSet<_> = seats.cloned().collect();
    match named {
        Targets::Workers(named) if named != seats => None,
        _ => Some(Receivers::These(seats.into_iter().collect())),
    }
}

/// Refuses a worker's message that names a task and has no type. It would count as a result, so a
/// question would close the task. A report or evidence shows that a result is meant, unless the
/// task has failed.
fn check_it_is_typed(
    MessageDraft { kind, work, .. }: &MessageDraft,
    known: Option<&Task>,
) -> Result<(), Failure> {
    let has_failed = known.is_some_and(|task| task.status() == TaskStatus::Failed);
    let reports = work.report.is_some() || work.evidence.is_some();
    let is_clear = kind.is_some() || (reports && !has_failed);
    if work.task_id.is_none() || is_clear {
        return Ok(());
    }
    Err(Code::InvalidMessageType
        .because("A message about a task needs a type.")
        .hint("Use question, progress or reply. Use result or error only to end the task."))
}

/// Refuses a master's message about a known task that has no type, unless it moves the task to
/// another worker. Anything else may be thanks or an answer, and must not send the task again.
fn check_it_moves(task: &Task, named: &Targets) -> Result<(), Failure> {
    let queued_for = task.waiting().map(|queue_entry| queue_entry.to.as_slice());
    let is_new =
        |seat| task.share_of(seat).is_none() && !queued_for.unwrap_or_default().contains(seat);
    let moves = match named {
        _ if task.status().is_settled() => false,
        Targets::Nobody | Targets::All => false,
        Targets::Any => !queued_for.is_some_and(<[SeatId]>::is_empty),
        Targets::Workers(seats) => seats.iter().any(is_new),
    };
    if moves {
        return Ok(());
    }
    let problem =
        format!("Task {} is {}, and a message about it needs a type.", task.id, task.status());
    Err(Code::InvalidMessageType
        .because(problem)
        .hint("Use task to send it again, reply or question to talk, accept, or cancel."))
}
