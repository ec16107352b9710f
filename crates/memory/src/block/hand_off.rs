//! The hand-off section of a block, which shows the open threads.

use rusqlite::Result;
use waystation_protocol::{
    memory::{Kind, Status},
    text::client_len,
};

use super::{
    Layout, Section,
    lines::{self, WHOLE},
};
use crate::{
    db::{Selection, Stored},
    project::current_branch,
};

const FULL_THREADS: usize = 3;
const BRIEF_THREADS: usize = 6;
/// The lengths that are tried, longest first. Each row gives the characters of a full thread's
/// body, of its next step, and of a brief thread's next step.
const LENGTHS: [[usize; 3]; 6] = [
    [WHOLE; 3],
    [WHOLE, WHOLE, 120],
    [400, 400, 80],
    [300, 300, 80],
    [200, 200, 60],
    [120, 120, 60],
];

/// A state of the hand-off.
struct Item {
    state: Stored,
    is_full: bool,
    /// Its thread has another live state.
    is_in_conflict: bool,
}

impl Layout<'_> {
    /// A state of each open thread: this session's, then this branch's, then the others.
    fn open_threads(&self) -> Result<Vec<Stored>> {
        const WANTED: usize = FULL_THREADS + BRIEF_THREADS;

        let branch = current_branch(self.reader.project);
        let selections = [
            Some(Selection::ThreadsOfSession(self.reader.session)),
            branch.as_deref().map(Selection::ThreadsOnBranch),
            Some(Selection::Own(Kind::State)),
        ];
        let thread_of =
            |state: &Stored| state.record.thread.as_ref().map(|thread| thread.id.clone());

        let mut threads = Vec::<Stored>::new();
        for selection in selections.into_iter().flatten() {
            if threads.len() >= WANTED {
                break;
            }
            for state in self.db.select(self.place, selection, WANTED)? {
                if threads.iter().all(|other| thread_of(other) != thread_of(&state)) {
                    threads.push(state);
                }
            }
        }
        threads.truncate(WANTED);
        Ok(threads)
    }

    fn hand_off_items(&self) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for (at, open) in self.open_threads()?.into_iter().enumerate() {
            let Some(thread) = &open.record.thread else { continue };
            let states = self.db.live_states(self.place, &thread.id)?;
            let is_in_conflict = states.len() > 1;
            let is_full = is_in_conflict || at < FULL_THREADS;
            // What others have shared is shown only as outside data, in its own section.
            let own = states.into_iter().filter(|state| !state.record.is_outside());
            items.extend(own.map(|state| Item { state, is_full, is_in_conflict }));
        }
        // A conflict comes first, so that a short budget does not show only one side of it.
        items.sort_by_key(|item| !item.is_in_conflict);
        Ok(items)
    }

    fn hand_off_line(&self, item: &Item, [body, next, brief_next]: [usize; 3]) -> String {
        let line = if item.is_full {
            self.format.thread(&item.state.record, body, next)
        } else {
            self.format.thread(&item.state.record, 0, brief_next)
        };
        if item.is_in_conflict {
            return format!(
                "{line} (In conflict with another state of this thread. Its next state settles that.)"
            );
        }
        line
    }

    /// Shows the open threads. If the budget is short, texts are shortened before any thread is
    /// left out.
    pub(super) fn hand_off(&mut self) -> Result<()> {
        let items = self.hand_off_items()?;
        let mut budget = self.reader.config.hand_off_chars().min(self.page.room() / 2);

        // If no lengths fit, the shortest are used.
        let mut lines: Vec<String> = Vec::new();
        for lengths in LENGTHS {
            lines = items.iter().map(|item| self.hand_off_line(item, lengths)).collect();
            let chars: usize = lines.iter().map(|line| client_len(&lines::marked("-", line))).sum();
            if chars <= budget {
                break;
            }
        }

        let mut open = 0;
        for (Item { state, .. }, line) in items.iter().zip(lines) {
            if !self.page.show(Section::HandOff, state, &line, &mut budget) {
                break;
            }
            if state.status == Status::Active {
                open += 1;
            }
        }
        self.page.count("open threads", self.private(Kind::State), open);
        Ok(())
    }
}
