//! One row of the task table.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::protocol::{
    files::Parcel,
    glob::Glob,
    ids::{MsgId, SeatId},
    task::{Evidence, List, Point, Share, TaskId, TaskStatus, items},
    text::{Body, Name},
    time::Timestamp,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub(super) id: TaskId,
    /// Orders tasks by when they were last opened or closed.
    pub(super) serial: u64,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) depends_on: Option<List<TaskId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) paths: Option<List<Glob>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) files: Option<Arc<Parcel>>,
    /// That of the worker who last reported, if it has a worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) branch: Option<Name>,
    /// Set if it is for the board to send.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) booking: Option<Booking>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Booking {
    /// Empty: any free worker.
    pub to: Vec<SeatId>,
    /// `blocked` or `unassigned` until it is sent.
    pub waits_as: Option<TaskStatus>,
    /// How often it has come back from a worker.
    pub returns: u8,
    pub require_ack: Option<bool>,
}

impl Task {
    pub(super) fn new(id: TaskId, seats: &[SeatId], now: Timestamp) -> Self {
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
            booking: None,
        };
        task.share_out(seats);
        task
    }

    pub(super) fn share_out(&mut self, seats: &[SeatId]) {
        let share = |seat: &SeatId| Share { seat: seat.clone(), status: TaskStatus::Assigned };
        self.shares = seats.iter().map(share).collect();
    }

    /// It is done only when every worker that it was sent to has said so.
    pub(super) fn status(&self) -> TaskStatus {
        use TaskStatus::{Active, Assigned, Cancelled, Done, Failed, Review, Unassigned};
        let any = |status| self.shares.iter().any(|share| share.status == status);
        let is_partly_answered = any(Assigned) && (any(Done) || any(Review) || any(Failed));
        match self.booking.as_ref().and_then(|booking| booking.waits_as) {
            _ if self.is_cancelled => Cancelled,
            Some(waiting) => waiting,
            None if any(Active) || is_partly_answered => Active,
            None => [Assigned, Unassigned, Failed, Review]
                .into_iter()
                .find(|status| any(*status))
                .unwrap_or(Done),
        }
    }

    /// Its booking, while the board has yet to send it.
    pub(super) fn waiting(&self) -> Option<&Booking> {
        self.booking.as_ref().filter(|booking| booking.waits_as.is_some() && !self.is_cancelled)
    }

    pub(super) fn open_blockers(&self) -> Option<List<Point>> {
        if self.status().is_open() { self.blockers.clone() } else { None }
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let theirs = items(&other.paths);
        self.id != other.id
            && items(&self.paths).iter().any(|own| theirs.iter().any(|glob| own.overlaps(glob)))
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

    /// The workers whose results wait for the master's decision.
    pub(super) fn in_review(&self) -> impl Iterator<Item = &SeatId> {
        let waiting = |share: &&Share| share.status == TaskStatus::Review && !self.is_cancelled;
        self.shares.iter().filter(waiting).map(|share| &share.seat)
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
