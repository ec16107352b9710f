//! The task table. It is indexed so that no change costs more when it is full.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    collab::Step,
    protocol::{
        error::{Code, Failure},
        ids::{MsgId, SeatId},
        task::{Evidence, List, Point, TaskId, TaskStatus},
        text::Body,
        time::Timestamp,
    },
};

pub const MAX_TASKS: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub(super) id: TaskId,
    /// Orders tasks by when they were last opened or closed.
    serial: u64,
    /// One for each worker that it was last sent to.
    pub(super) shares: Vec<Share>,
    pub(super) is_cancelled: bool,
    /// The message that last assigned it.
    pub(super) msg_id: Option<MsgId>,
    pub(super) text: Option<Body>,
    /// What its workers were first sent, if `text` came later and may only add to that.
    pub(super) first_text: Option<Body>,
    pub(super) acceptance: Option<List<Body>>,
    pub(super) last_progress: Option<Body>,
    /// Those of the last report.
    pub(super) blockers: Option<List<Point>>,
    pub(super) evidence: Option<Evidence>,
    /// The master has been told of its silence.
    pub(super) is_stale: bool,
    pub(super) updated_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Share {
    #[serde(flatten)]
    pub seat: SeatId,
    /// Never `cancelled`.
    pub status: TaskStatus,
}

impl Task {
    pub(super) fn new(id: TaskId, seats: &[SeatId], now: Timestamp) -> Self {
        let share = |seat: &SeatId| Share { seat: seat.clone(), status: TaskStatus::Assigned };
        Self {
            id,
            serial: 0,
            shares: seats.iter().map(share).collect(),
            is_cancelled: false,
            msg_id: None,
            text: None,
            first_text: None,
            acceptance: None,
            last_progress: None,
            blockers: None,
            evidence: None,
            is_stale: false,
            updated_at: now,
        }
    }

    /// It is done only when every worker that it was sent to has said so.
    pub(super) fn status(&self) -> TaskStatus {
        use TaskStatus::{Active, Assigned, Cancelled, Done, Failed, Unassigned};
        let any = |status| self.shares.iter().any(|share| share.status == status);
        match () {
            () if self.is_cancelled => Cancelled,
            () if any(Active) || (any(Assigned) && (any(Done) || any(Failed))) => Active,
            () => [Assigned, Unassigned, Failed]
                .into_iter()
                .find(|status| any(*status))
                .unwrap_or(Done),
        }
    }

    /// All that the master has asked for. None if a worker began it unasked.
    pub(super) fn wording(&self) -> Option<String> {
        let first =
            self.first_text.as_ref().map(|first| format!("{}\n\nSent again as:\n", first.as_str()));
        Some(first.unwrap_or_default() + self.text.as_ref()?.as_str())
    }

    /// The workers that owe an answer.
    pub(super) fn holders(&self) -> impl Iterator<Item = &SeatId> {
        let held = self.shares.iter().filter(|share| share.status.is_held() && !self.is_cancelled);
        held.map(|share| &share.seat)
    }

    /// The workers that it is or was with, without those that left it unanswered.
    pub(super) fn assignees(&self) -> impl Iterator<Item = &Share> {
        self.shares.iter().filter(|share| share.status != TaskStatus::Unassigned)
    }

    pub(super) fn share_of(&self, seat: &SeatId) -> Option<TaskStatus> {
        self.assignees().find(|share| share.seat == *seat).map(|share| share.status)
    }

    pub(super) fn set_share(&mut self, seat: &SeatId, status: TaskStatus) {
        self.shares
            .iter_mut()
            .filter(|share| share.seat == *seat)
            .for_each(|share| share.status = status);
    }
}

#[derive(Default)]
pub(super) struct Table {
    tasks: BTreeMap<TaskId, Task>,
    open: BTreeMap<u64, TaskId>,
    finished: BTreeMap<u64, TaskId>,
    held: BTreeMap<SeatId, BTreeMap<u64, TaskId>>,
}

impl Table {
    pub fn new(tasks: Vec<Task>) -> Self {
        let mut table = Self::default();
        tasks.into_iter().for_each(|task| table.index(task));
        table
    }

    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    pub fn get(&self, id: &TaskId) -> Option<&Task> {
        self.tasks.get(id)
    }

    /// Oldest first.
    pub fn open(&self) -> impl Iterator<Item = &Task> {
        self.open.values().map(|id| &self.tasks[id])
    }

    /// Newest first.
    pub fn finished(&self) -> impl Iterator<Item = &Task> {
        self.finished.values().rev().map(|id| &self.tasks[id])
    }

    /// Oldest first.
    pub fn held_by(&self, seat: &SeatId) -> impl Iterator<Item = &Task> + use<'_> {
        self.held.get(seat).into_iter().flat_map(BTreeMap::values).map(|id| &self.tasks[id])
    }

    pub fn check_room(&self, id: &TaskId) -> Result<(), Failure> {
        if self.open.len() >= MAX_TASKS && self.get(id).is_none() {
            return Err(
                Code::TaskTableFull.because(format!("The table holds {MAX_TASKS} open tasks."))
            );
        }
        Ok(())
    }

    /// Adds or replaces a task. In a full table it takes the place of the one that finished first.
    pub fn put(&mut self, step: &mut Step, mut task: Task) {
        let (before, is_open) = (self.remove(&task.id), task.status().is_open());
        if self.len() >= MAX_TASKS
            && let Some(oldest) = self.finished.values().next().cloned()
        {
            self.remove(&oldest);
            step.keep_task(oldest, None);
        } else if before.is_none() {
            step.announce();
        }
        let last =
            [&self.open, &self.finished].map(|index| index.last_key_value().map_or(0, |(n, _)| *n));
        task.serial = match before {
            Some(before) if before.status().is_open() == is_open => before.serial,
            _ => last[0].max(last[1]) + 1,
        };

        step.keep_task(task.id.clone(), Some(task.clone()));
        self.index(task);
    }

    /// Removes the tasks that had finished by `until`, and counts them.
    pub fn tidy(&mut self, step: &mut Step, until: Timestamp, dry_run: bool) -> usize {
        let old = self.finished().filter(|task| task.updated_at <= until);
        let old: Vec<_> = old.map(|task| task.id.clone()).collect();
        for id in old.iter().filter(|_| !dry_run) {
            self.remove(id);
            step.keep_task(id.clone(), None);
            step.announce();
        }
        old.len()
    }

    fn index(&mut self, task: Task) {
        let index = if task.status().is_open() { &mut self.open } else { &mut self.finished };
        index.insert(task.serial, task.id.clone());
        for seat in task.holders() {
            self.held.entry(seat.clone()).or_default().insert(task.serial, task.id.clone());
        }
        self.tasks.insert(task.id.clone(), task);
    }

    fn remove(&mut self, id: &TaskId) -> Option<Task> {
        let task = self.tasks.remove(id)?;
        self.open.remove(&task.serial);
        self.finished.remove(&task.serial);
        for seat in task.holders() {
            if self
                .held
                .get_mut(seat)
                .is_some_and(|held| held.remove(&task.serial).is_some() && held.is_empty())
            {
                self.held.remove(seat);
            }
        }
        Some(task)
    }
}
