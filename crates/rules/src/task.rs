//! One task of a dispatch group. Its status follows from private fields, which only the moves here
//! change. The statuses themselves are in `waystation_protocol::task_status`.

mod checked;

use std::sync::Arc;

pub(crate) use checked::{Attempt, Checked, MAX_CHECK_RETURNS, Stage};
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    dispatch::Assignment,
    files::Attachments,
    glob::Glob,
    ids::{MsgId, SeatId, StationId},
    is_default,
    spending::Usd,
    task::{Evidence, List, Point, TaskId, Work, WorkerShare, items},
    task_status::{Move, TaskStatus},
    text::{Body, Name},
    time::Timestamp,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub(crate) id: TaskId,
    /// Orders tasks by when they were last opened or closed.
    pub(crate) serial: u64,
    /// One for each worker that it was last sent to.
    shares: Vec<WorkerShare>,
    is_cancelled: bool,
    /// The message that last assigned it.
    pub(crate) msg_id: Option<MsgId>,
    pub(crate) text: Option<Body>,
    /// What its workers were first sent, if `text` came later and may only add to that.
    pub(crate) first_text: Option<Body>,
    pub(crate) acceptance: Option<List<Body>>,
    pub(crate) last_progress: Option<Body>,
    /// The blockers of the last report.
    pub(crate) blockers: Option<List<Point>>,
    pub(crate) evidence: Option<Evidence>,
    /// The master has been told that nobody has reported on it for too long.
    pub(crate) is_stale: bool,
    pub(crate) updated_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) depends_on: Option<List<TaskId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) paths: Option<List<Glob>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) files: Option<Arc<Attachments>>,
    /// Its own git branch, or else that of the worker who last reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) branch: Option<Name>,
    /// Set if the queue sends it, and kept once it has been sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "booking")]
    queue_entry: Option<QueueEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checked: Option<Checked>,
    /// The master has named its check, or "none". Otherwise it gets the group's when it is sent again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) has_own_check: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempt: Option<Attempt>,
    #[serde(default, skip_serializing_if = "is_default")]
    stage: Stage,
    /// What all attempts at it have cost, as far as its workers' clients say.
    #[serde(default, skip_serializing_if = "Usd::is_zero")]
    pub(crate) cost: Usd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct QueueEntry {
    /// The workers to send it to. Empty means any free worker.
    pub to: Vec<SeatId>,
    /// `blocked` or `unassigned` until it is sent.
    waits_as: Option<TaskStatus>,
    /// How often it has come back from a worker.
    returns: u8,
    pub require_ack: Option<bool>,
}

impl Task {
    pub(crate) fn new(id: TaskId, seats: &[SeatId], now: Timestamp) -> Self {
        let mut task = Self {
            id,
            serial: 0,
            shares: Vec::new(),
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
            depends_on: None,
            paths: None,
            files: None,
            branch: None,
            queue_entry: None,
            checked: None,
            has_own_check: false,
            attempt: None,
            stage: Stage::Idle,
            cost: Usd::default(),
        };
        task.share_out(seats);
        task
    }

    /// Its entry in the queue, for as long as it waits to be sent.
    pub(crate) fn waiting(&self) -> Option<&QueueEntry> {
        let entry = self.queue_entry.as_ref()?;
        if entry.waits_as.is_some() && !self.is_cancelled { Some(entry) } else { None }
    }

    pub(crate) fn status(&self) -> TaskStatus {
        if self.is_cancelled {
            return TaskStatus::Cancelled;
        }
        match self.queue_entry.as_ref().and_then(|entry| entry.waits_as) {
            Some(waiting) => waiting,
            None => TaskStatus::of_shares(self.shares.iter().map(|share| share.status)),
        }
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.is_cancelled
    }

    /// One for each worker that it was last sent to.
    pub(crate) fn shares(&self) -> &[WorkerShare] {
        &self.shares
    }

    /// Its entry in the queue, which it keeps once it has been sent.
    pub(crate) fn queue_entry(&self) -> Option<&QueueEntry> {
        self.queue_entry.as_ref()
    }

    /// The reasons why a result would need the master's review.
    pub(crate) fn doubts(&self) -> Vec<&'static str> {
        let mut doubts = Vec::new();
        if self.evidence.as_ref().is_some_and(Evidence::has_failing_tests) {
            doubts.push("failing tests");
        }
        if !items(&self.blockers).is_empty() {
            doubts.push("blockers");
        }
        doubts
    }

    /// What the leader tells the replica on `station` about this task.
    pub(crate) fn as_seen_from(&self, station: StationId) -> Assignment {
        let shares = self.assignees().filter(|share| share.seat.station == station);
        // A replica hears of its workers' progress, and of a result for review, before the leader
        // does. So every open share is sent as `assigned`, and the replica keeps what it knows.
        // Only the leader knows whether a checked task is still with its worker.
        let is_plain = |status: TaskStatus| {
            if self.checked.is_some() { status.awaits_worker() } else { status.is_open() }
        };
        let plain = |share: &WorkerShare| WorkerShare {
            status: if is_plain(share.status) { TaskStatus::Assigned } else { share.status },
            ..share.clone()
        };
        Assignment {
            task_id: self.id.clone(),
            shares: shares.map(plain).collect(),
            is_cancelled: self.is_cancelled,
            msg_id: self.msg_id,
            text: self.text.clone(),
            first_text: self.first_text.clone(),
            acceptance: self.acceptance.clone(),
            depends_on: self.depends_on.clone(),
            paths: self.paths.clone(),
            check: self.checked.as_ref().map(|checked| checked.command.clone()),
            branch: self.own_branch().cloned(),
        }
    }

    pub(crate) fn open_blockers(&self) -> Option<List<Point>> {
        if self.status().is_open() { self.blockers.clone() } else { None }
    }

    /// All that the master has asked for. None if a worker began it unasked.
    pub(crate) fn wording(&self) -> Option<String> {
        let text = self.text.as_ref()?.as_str();
        Some(match &self.first_text {
            Some(first) => format!("{}\n\nSent again as:\n{text}", first.as_str()),
            None => text.to_owned(),
        })
    }

    /// The workers that owe an answer, or whose worktrees its check needs.
    pub(crate) fn holders(&self) -> impl Iterator<Item = &SeatId> {
        let held = self.shares.iter().filter(|share| share.status.is_held() && !self.is_cancelled);
        held.map(|share| &share.seat)
    }

    /// The workers whose results wait for the master's decision.
    pub(crate) fn in_review(&self) -> impl Iterator<Item = &SeatId> {
        let waiting = |share: &&WorkerShare| share.status.awaits_master() && !self.is_cancelled;
        self.shares.iter().filter(waiting).map(|share| &share.seat)
    }

    /// The workers that it is or was with, without those that left it unanswered.
    pub(crate) fn assignees(&self) -> impl Iterator<Item = &WorkerShare> {
        self.shares.iter().filter(|share| share.status != TaskStatus::Unassigned)
    }

    pub(crate) fn share_of(&self, seat: &SeatId) -> Option<TaskStatus> {
        self.assignees().find(|share| share.seat == *seat).map(|share| share.status)
    }
}

/// The task's message, and a worker that it went to.
pub type AckKey = (MsgId, SeatId);

/// An ack that the master has asked for and not yet got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingAck {
    pub(crate) task_id: Option<TaskId>,
}

impl PendingAck {
    pub(crate) fn subject(&self, msg_id: MsgId) -> String {
        match &self.task_id {
            Some(id) => format!("task {id} (msgId {msg_id})"),
            None => format!("a task (msgId {msg_id})"),
        }
    }
}

/// How often the queue takes a task back from a lost worker. Without a limit, a task that makes
/// each of its workers exit would be sent round for ever.
const MAX_RETURNS: u8 = 3;

/// What has become of a task whose worker has gone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AfterLoss {
    /// It goes to the next free worker by itself.
    Requeued,
    /// The master must send it again.
    Stranded,
}

/// The moves of a task.
impl Task {
    /// Puts it in the queue. `to` is empty for any free worker.
    pub(crate) fn enqueue(&mut self, to: Vec<SeatId>, require_ack: Option<bool>) {
        self.shares.clear();
        self.queue_entry = Some(QueueEntry {
            to,
            waits_as: Some(TaskStatus::queued(false)),
            returns: 0,
            require_ack,
        });
    }

    /// Notes whether a task in the queue still waits for those that it depends on.
    pub(crate) fn keep_waiting(&mut self, are_dependencies_done: bool) {
        if let Some(entry) = &mut self.queue_entry {
            entry.waits_as = Some(TaskStatus::queued(are_dependencies_done));
        }
    }

    /// The queue sends it to these workers.
    pub(crate) fn start(&mut self, to: &[SeatId]) {
        if let Some(entry) = &mut self.queue_entry {
            entry.waits_as = None;
        }
        self.share_out(to);
    }

    pub(crate) fn report_progress(&mut self, worker: &SeatId, work: &Work) {
        self.blockers = work.report.as_ref().and_then(|report| report.blockers.clone());
        self.move_share(worker, Move::Progress);
    }

    pub(crate) fn report_result(&mut self, worker: &SeatId, work: &Work) {
        // A result that is silent on blockers or tests takes back none that were reported.
        if let Some(report) = &work.report {
            self.blockers.clone_from(&report.blockers);
        }
        if let Some(mut evidence) = work.evidence.clone() {
            if evidence.tests.is_none() {
                evidence.tests = self.evidence.take().and_then(|earlier| earlier.tests);
            }
            self.evidence = Some(evidence);
        }
        let has_doubts = !self.doubts().is_empty();
        let is_submitted = self.checked.is_some() && !has_doubts;
        self.move_share(
            worker,
            if is_submitted { Move::Submit } else { Move::Result { has_doubts } },
        );
    }

    pub(crate) fn report_error(&mut self, worker: &SeatId) {
        if self.share_of(worker).is_some_and(TaskStatus::has_succeeded) {
            // The evidence was for the result that this takes back.
            self.evidence = None;
        }
        self.move_share(worker, Move::Error);
        self.enter(Stage::Idle);
    }

    /// The master accepts the results of an unchecked task that are in review.
    pub(crate) fn accept(&mut self) {
        for share in &mut self.shares {
            share.status = share.status.after(Move::Accept);
        }
    }

    pub(crate) fn cancel(&mut self) {
        self.is_cancelled = true;
        self.enter(Stage::Idle);
    }

    /// Takes it from a worker that has gone without answering.
    pub(crate) fn lose_worker(&mut self, worker: &SeatId) -> AfterLoss {
        self.move_share(worker, Move::WorkerLost);
        self.enter(Stage::Idle);
        match &mut self.queue_entry {
            Some(entry) if entry.to.is_empty() && entry.returns < MAX_RETURNS => {
                entry.returns += 1;
                entry.waits_as = Some(TaskStatus::queued(true));
                self.shares.clear();
                // It will be a new message, which the last one's receipts must not count for.
                self.msg_id = self.msg_id.map(|id| id.successor());
                AfterLoss::Requeued
            }
            _ => AfterLoss::Stranded,
        }
    }

    /// Removes a worker that has gone from those whom the queue was to send it to.
    /// Returns true if that was the last of them, in which case the task leaves the queue.
    pub(crate) fn lose_target(&mut self, worker: &SeatId) -> bool {
        let Some(entry) = &mut self.queue_entry else { return false };
        entry.to.retain(|other| other != worker);
        if !entry.to.is_empty() {
            return false;
        }

        self.queue_entry = None;
        self.share_out(std::slice::from_ref(worker));
        self.move_share(worker, Move::WorkerLost);
        true
    }

    /// For a replica, which keeps no share of a worker that has lost the task.
    pub(crate) fn forget_worker(&mut self, worker: &SeatId) {
        self.shares.retain(|share| share.seat != *worker);
    }

    /// A replica's copy of the leader's task. `known` is the copy that it had.
    pub(crate) fn from_assignment(
        assignment: Assignment,
        known: Option<&Self>,
        now: Timestamp,
    ) -> Self {
        let Assignment {
            task_id,
            mut shares,
            is_cancelled,
            msg_id,
            text,
            first_text,
            acceptance,
            depends_on,
            paths,
            check,
            branch,
        } = assignment;
        let before = match known {
            Some(known) if known.msg_id == msg_id => known.clone(),
            _ => Self::new(task_id, &[], now),
        };

        for share in &mut shares {
            // A local worker's report may have crossed the assignment on the way, and is more
            // recent.
            if share.status.is_held()
                && check.is_none()
                && let Some(reported) = before.share_of(&share.seat)
            {
                share.status = reported;
            }
        }

        Self {
            shares,
            is_cancelled,
            msg_id,
            text,
            first_text,
            acceptance,
            depends_on,
            paths,
            branch: branch.or(before.branch),
            checked: check.map(Checked::new),
            ..before
        }
    }

    fn share_out(&mut self, seats: &[SeatId]) {
        let share =
            |seat: &SeatId| WorkerShare { seat: seat.clone(), status: TaskStatus::Assigned };
        self.shares = seats.iter().map(share).collect();
    }

    fn move_share(&mut self, worker: &SeatId, step: Move) {
        for share in self.shares.iter_mut().filter(|share| share.seat == *worker) {
            share.status = share.status.after(step);
        }
    }
}

#[cfg(test)]
mod tests;
