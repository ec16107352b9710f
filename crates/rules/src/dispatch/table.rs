//! The task table. It is indexed so that no change costs more when it is full.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use waystation_protocol::{
    error::{Code, Failure},
    glob::{Effort, Patterns},
    ids::SeatId,
    task::{TaskId, items},
    time::Timestamp,
};

use crate::{step::Step, task::Task};

pub const MAX_TASKS: usize = 1_000;

#[derive(Default)]
pub(super) struct Table {
    tasks: BTreeMap<TaskId, Task>,
    // The indexes below are keyed by `Task::serial`.
    open: BTreeMap<u64, TaskId>,
    finished: BTreeMap<u64, TaskId>,
    held: BTreeMap<SeatId, BTreeMap<u64, TaskId>>,
    waiting: BTreeMap<u64, TaskId>,
    /// Each task that an open task depends on, with the serial of that open task.
    needed: BTreeSet<(TaskId, u64)>,
    /// The waiting tasks, other than those in `kept_back`.
    candidates: BTreeMap<u64, TaskId>,
    /// For a held task, the waiting ones whose paths were found to overlap its own.
    kept_back: BTreeMap<TaskId, BTreeSet<u64>>,
    /// The paths of each open task that has any.
    patterns: BTreeMap<TaskId, Patterns>,
}

impl Table {
    pub fn new(tasks: Vec<Task>) -> Self {
        let mut table = Self::default();
        for task in tasks {
            table.index(task);
        }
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

    /// Those that some worker owes an answer on, once for each such worker.
    pub fn held(&self) -> impl Iterator<Item = &Task> {
        self.held.values().flat_map(BTreeMap::values).map(|id| &self.tasks[id])
    }

    /// The tasks that the queue has yet to send, oldest first.
    pub fn waiting(&self) -> impl Iterator<Item = &Task> {
        self.waiting.values().map(|id| &self.tasks[id])
    }

    /// The waiting tasks that are not known to overlap one that is held, oldest first.
    pub fn candidates(&self) -> impl Iterator<Item = &TaskId> {
        self.candidates.values()
    }

    /// The held tasks whose paths overlap those of `task`.
    pub fn overlapping<'a>(
        &'a self,
        task: &'a Task,
        effort: &'a mut Effort,
    ) -> impl Iterator<Item = &'a TaskId> {
        let is_stored = self.get(&task.id).is_some_and(|stored| stored.paths == task.paths);
        let own = match self.patterns.get(&task.id) {
            Some(patterns) if is_stored => Cow::Borrowed(patterns),
            _ => Cow::Owned(Patterns::new(items(&task.paths))),
        };
        // `take_while` spares a task without paths the scan of the table.
        let held =
            self.held.values().flat_map(BTreeMap::values).take_while(|_| task.paths.is_some());
        held.filter(move |id| {
            **id != task.id
                && self.patterns.get(id).is_some_and(|theirs| own.overlap(theirs, effort))
        })
    }

    /// Takes a waiting task out of the candidates, until it, `blocker` or one of its dependencies
    /// changes in a way that may matter.
    pub fn keep_back(&mut self, id: &TaskId, blocker: TaskId) {
        let serial = self.tasks[id].serial;
        self.candidates.remove(&serial);
        self.kept_back.entry(blocker).or_default().insert(serial);
    }

    /// Makes those tasks candidates again whose wait `task` may have ended or changed.
    fn reconsider(&mut self, task: &Task, before: Option<&Task>) {
        let mut serials: Vec<_> = self.dependents(&task.id).map(|other| other.serial).collect();
        let still_blocks = task.holders().next().is_some()
            && before.is_some_and(|before| before.paths == task.paths);
        if !still_blocks {
            serials.extend(self.kept_back.remove(&task.id).unwrap_or_default());
        }
        for serial in serials {
            if let Some(id) = self.waiting.get(&serial) {
                self.candidates.insert(serial, id.clone());
            }
        }
    }

    /// The open tasks that depend on `id`.
    pub fn dependents(&self, id: &TaskId) -> impl Iterator<Item = &Task> {
        let pairs = self.needed.range((id.clone(), 0)..=(id.clone(), u64::MAX));
        pairs.map(|(_, serial)| &self.tasks[&self.open[serial]])
    }

    /// The finished tasks that may be dropped, oldest first: no open task depends on them, and they
    /// are not in `depends_on`.
    fn spare<'a>(&'a self, depends_on: &'a [TaskId]) -> impl Iterator<Item = &'a TaskId> {
        self.finished
            .values()
            .filter(|id| self.dependents(id).next().is_none() && !depends_on.contains(id))
    }

    pub fn check_room(&self, id: &TaskId, depends_on: &[TaskId]) -> Result<(), Failure> {
        if self.len() >= MAX_TASKS
            && self.get(id).is_none()
            && self.spare(depends_on).next().is_none()
        {
            let problem = format!(
                "The table holds {MAX_TASKS} tasks that are open, or that open ones depend on."
            );
            return Err(Code::TaskTableFull.because(problem));
        }
        Ok(())
    }

    /// Adds or replaces a task. In a full table it takes the place of the one that finished first.
    pub fn put(&mut self, step: &mut Step, mut task: Task) {
        let before = self.remove(&task.id);
        self.reconsider(&task, before.as_ref());
        let is_open = task.status().is_open();
        let is_full = self.len() >= MAX_TASKS;
        let evicted =
            if is_full { self.spare(items(&task.depends_on)).next().cloned() } else { None };
        if let Some(oldest) = evicted {
            self.remove(&oldest);
            step.keep_task(oldest, None);
        } else if before.is_none() {
            step.announce();
        }

        // A task keeps its place in the order until it is closed or opened again.
        task.serial = match before {
            Some(before) if before.status().is_open() == is_open => before.serial,
            _ => self.next_serial(),
        };

        step.keep_task(task.id.clone(), Some(task.clone()));
        self.index(task);
    }

    fn next_serial(&self) -> u64 {
        let last =
            |index: &BTreeMap<u64, TaskId>| index.last_key_value().map_or(0, |(serial, _)| *serial);
        last(&self.open).max(last(&self.finished)) + 1
    }

    /// Removes the tasks that had finished by `until`, and counts them.
    pub fn remove_finished(&mut self, step: &mut Step, until: Timestamp, dry_run: bool) -> usize {
        let old: Vec<_> =
            self.spare(&[]).filter(|id| self.tasks[id].updated_at <= until).cloned().collect();
        if !dry_run {
            for id in &old {
                self.remove(id);
                step.keep_task(id.clone(), None);
                step.announce();
            }
        }
        old.len()
    }

    fn index(&mut self, task: Task) {
        let index = if task.status().is_open() { &mut self.open } else { &mut self.finished };
        index.insert(task.serial, task.id.clone());
        for seat in task.holders() {
            self.held.entry(seat.clone()).or_default().insert(task.serial, task.id.clone());
        }
        if task.waiting().is_some() {
            self.waiting.insert(task.serial, task.id.clone());
            self.candidates.insert(task.serial, task.id.clone());
        }
        if task.status().is_open() {
            if task.paths.is_some() {
                self.patterns.insert(task.id.clone(), Patterns::new(items(&task.paths)));
            }
            for id in items(&task.depends_on) {
                self.needed.insert((id.clone(), task.serial));
            }
        }
        self.tasks.insert(task.id.clone(), task);
    }

    fn remove(&mut self, id: &TaskId) -> Option<Task> {
        let task = self.tasks.remove(id)?;
        self.open.remove(&task.serial);
        self.finished.remove(&task.serial);
        self.waiting.remove(&task.serial);
        self.candidates.remove(&task.serial);
        self.patterns.remove(id);
        for id in items(&task.depends_on) {
            self.needed.remove(&(id.clone(), task.serial));
        }
        for seat in task.holders() {
            let Some(held) = self.held.get_mut(seat) else { continue };
            held.remove(&task.serial);
            if held.is_empty() {
                self.held.remove(seat);
            }
        }
        Some(task)
    }
}
