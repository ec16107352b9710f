//! A group as tools show it. The master and a person at the command line see every task, and a
//! worker its own.

use serde::Serialize;
use waystation_protocol::{
    dispatch::{GroupStatus, LeaveReason},
    error::{Code, Failure},
    ids::{CollabId, SessionCode, SessionId},
    is_false,
    mode::ModeName,
    session::SessionKind,
    task::TaskId,
    text::Name,
    time::Timestamp,
    to_json,
};

use super::{
    Group,
    rows::{TaskRow, WorkerRow},
};
use crate::{arguments::LedgerPage, task::Task, view::PlanView, world::World};

/// How many open tasks, and how many results, `ws_status` shows.
const OVERVIEW_TASKS: usize = 20;
const OVERVIEW_RESULTS: usize = 5;
/// The roster is always whole. However long it is, tasks get this much room beside it.
const LEAST_TASK_CHARS: usize = 1_000;
/// What a page of the ledger gives its tasks. The rest is for messages.
const PAGE_CHARS: usize = 30_000;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    collab_id: CollabId,
    name: Name,
    status: GroupStatus,
    master_session_id: SessionId,
    master_session_code: SessionCode,
    master_last_seen_at: Timestamp,
    #[serde(flatten)]
    plan: PlanView,
    slaves: Vec<WorkerRow>,
    task_count: usize,
    tasks: Vec<TaskRow>,
    recent_results: Vec<TaskRow>,
    /// Open tasks or details were left out. The ledger has them.
    #[serde(skip_serializing_if = "is_false")]
    more: bool,
    #[serde(skip)]
    open: usize,
}

impl Overview {
    /// A line that names the reader's open tasks, if it has any.
    pub fn open_tasks(&self) -> Option<String> {
        if self.open == 0 {
            return None;
        }
        let first: Vec<_> = self
            .tasks
            .iter()
            .take(5)
            .map(|task| format!("{} ({})", task.task_id, task.status))
            .collect();
        Some(format!("Open tasks: {}. From the first: {}.", self.open, first.join(", ")))
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskPage {
    mode: ModeName,
    archived: bool,
    name: Name,
    status: GroupStatus,
    task_count: usize,
    tasks: Vec<TaskRow>,
    /// Set if there are more tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_task: Option<TaskId>,
    /// The reader is or was a master, and may read every message.
    #[serde(skip)]
    pub sees_all: bool,
}

fn size(value: &impl Serialize) -> usize {
    to_json(value).chars().count() + 1
}

impl Group {
    pub(super) fn overview(&self, world: &World, session: &SessionId, room: usize) -> Overview {
        let seat = world.seat(session);
        let master = &self.state.master.seat;
        let mut overview = Overview {
            collab_id: self.state.id,
            name: self.state.name.clone(),
            status: self.state.status,
            master_session_id: master.session.clone(),
            master_session_code: master.session.code(),
            master_last_seen_at: self.master_seen_at,
            plan: self.plan_view(),
            slaves: self.roster(|seat| Some(world.presence(seat))),
            task_count: self.table.len(),
            tasks: Vec::new(),
            recent_results: Vec::new(),
            more: true,
            open: 0,
        };

        let is_person = world.sessions.get(session).is_some_and(|s| s.kind == SessionKind::Command);
        let sees_all = seat == *master || (is_person && !self.state.workers.contains_key(&seat));
        let mut open: Vec<_> = if sees_all {
            self.table.open().collect()
        } else {
            self.table.held_by(&seat).collect()
        };
        // What needs the master comes first.
        open.sort_by_cached_key(|task| {
            (task.waiting().is_some(), task.status().is_held(), !task.is_stale)
        });

        let is_result =
            |task: &&Task| !task.is_cancelled() && (sees_all || task.share_of(&seat).is_some());
        let results: Vec<_> =
            self.table.finished().filter(is_result).take(OVERVIEW_RESULTS).collect();
        let wanted: Vec<_> =
            results.iter().chain(open.iter().take(OVERVIEW_TASKS)).copied().collect();
        let (mut rows, is_whole) =
            fit(&wanted, room.saturating_sub(size(&overview)).max(LEAST_TASK_CHARS));

        overview.open = open.len();
        overview.tasks = rows.split_off(results.len().min(rows.len()));
        overview.recent_results = rows;
        overview.more = !is_whole || open.len() > OVERVIEW_TASKS;
        overview
    }

    /// Open tasks from the oldest, then finished ones from the newest.
    pub(crate) fn page(
        &self,
        world: &World,
        session: &SessionId,
        page: &LedgerPage,
    ) -> Result<TaskPage, Failure> {
        let seat = world.seat(session);
        let state = &self.state;
        let sees_all =
            seat == state.master.seat || state.leave_reason(&seat) == Some(LeaveReason::Displaced);
        if !sees_all && !state.workers.contains_key(&seat) && state.leave_reason(&seat).is_none() {
            return Err(Code::NotDispatchMember
                .because("Only a seat, present or past, can read the ledger."));
        }

        // `before` asks for a further page of messages, which lists no tasks.
        let lists_tasks = page.before.is_none();
        let all = self.table.open().chain(self.table.finished());
        let mut tasks = all
            .filter(|task| lists_tasks && (sees_all || task.share_of(&seat).is_some()))
            .peekable();
        if lists_tasks && let Some(after) = &page.after_task {
            let gone =
                Code::InvalidTaskId.because(format!("afterTask: the ledger has no task {after}."));
            tasks
                .find(|task| task.id == *after)
                .ok_or(gone.hint("Start again without afterTask."))?;
        }

        let mut rows = Vec::<TaskRow>::new();
        let mut room = PAGE_CHARS;
        // The first row is always listed. The others must fit in bytes, as in any tool result.
        let bytes = |row: &TaskRow| to_json(row).len() + 1;
        while let Some(task) =
            tasks.next_if(|task| rows.is_empty() || bytes(&TaskRow::whole(task)) <= room)
        {
            // Only with raised limits can one task outgrow a page. Its messages hold its details.
            let whole = TaskRow::whole(task);
            let row = if size(&whole) <= room { whole } else { TaskRow::bare(task) };
            room = room.saturating_sub(bytes(&row));
            rows.push(row);
        }

        Ok(TaskPage {
            mode: ModeName::Dispatch,
            archived: self.has_ended(),
            name: state.name.clone(),
            status: state.status,
            task_count: self.table.len(),
            after_task: tasks.peek().and(rows.last()).map(|row| row.task_id.clone()),
            tasks: rows,
            sees_all,
        })
    }
}

/// Rows for as many of `tasks` as fit in `room`, with as many of their details as fit after that.
/// Also returns whether everything did.
fn fit(tasks: &[&Task], mut room: usize) -> (Vec<TaskRow>, bool) {
    let mut spend = |chars: usize| {
        let fits = chars <= room;
        if fits {
            room -= chars;
        }
        fits
    };
    let mut rows: Vec<_> =
        tasks.iter().map(|task| TaskRow::bare(task)).take_while(|row| spend(size(row))).collect();
    let mut is_whole = rows.len() == tasks.len();
    for (row, task) in rows.iter_mut().zip(tasks) {
        let whole = TaskRow::whole(task);
        if spend(size(&whole) - size(row)) {
            *row = whole;
        } else {
            is_whole = false;
        }
    }
    (rows, is_whole)
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MirroredGroup {
    collab_id: CollabId,
    name: Name,
    status: GroupStatus,
    master_session_id: SessionId,
    slaves: Vec<WorkerRow>,
    tasks: Vec<TaskRow>,
}

impl Group {
    pub(super) fn mirrored(&self) -> MirroredGroup {
        MirroredGroup {
            collab_id: self.state.id,
            name: self.state.name.clone(),
            status: self.state.status,
            master_session_id: self.state.master.seat.session.clone(),
            slaves: self.roster(|_| None),
            tasks: self
                .table
                .open()
                .chain(self.table.finished())
                .map(TaskRow::without_text)
                .collect(),
        }
    }
}
