//! A collab as its whole station knows it, whichever of its sessions sit there.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use waystation_protocol::{
    glob::Glob,
    ids::{CollabId, EntryId, MsgId, SeatId, SessionId, StationId},
    ledger::{BoardEntry, CollabState, FreezeReason, LedgerEvent, SeatState},
    mail::Author,
    mode::ModeName,
    session::Role,
    task::{Evidence, List, Point, TaskId},
    task_status::TaskStatus,
    term::Via,
    text::{Body, Line, Name, Topic},
    time::Timestamp,
};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CollabView {
    #[serde(rename = "collabId")]
    pub id: CollabId,
    pub name: Name,
    pub topic: Option<Topic>,
    pub mode: ModeName,
    pub state: CollabState,
    pub lasting: bool,
    /// When it left the store.
    pub archived_at: Option<Timestamp>,
    #[serde(rename = "members")]
    pub seats: Vec<SeatView>,
    /// Oldest first.
    pub terms: Vec<TermView>,
    pub events: Vec<LedgerEvent>,
    pub board: Vec<BoardEntry>,
    /// Open ones from the oldest, then finished ones from the newest.
    pub tasks: Vec<TaskView>,
    #[serde(skip)]
    pub needs: Vec<Attention>,
    /// For a forum: the seat that each seating entry made.
    #[serde(skip)]
    pub places: BTreeMap<EntryId, SeatId>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct SeatView {
    #[serde(flatten)]
    pub who: Author,
    pub role: Role,
    pub state: SeatState,
    pub dormant: bool,
    pub muted: bool,
}

impl SeatView {
    pub(crate) fn new(who: &Author, role: Role, state: SeatState) -> Self {
        Self { who: who.clone(), role, state, dormant: false, muted: false }
    }
}

/// One manager's term.
#[derive(Clone, Serialize)]
pub struct TermView {
    pub number: u32,
    /// None if the ledger no longer names it.
    pub manager: Option<Name>,
    /// None for the creator's.
    pub via: Option<Via>,
    pub since: Option<Timestamp>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskView {
    pub task_id: TaskId,
    pub status: TaskStatus,
    pub text: Option<Body>,
    /// The message that last assigned it.
    pub msg_id: Option<MsgId>,
    pub workers: Vec<SeatId>,
    pub acceptance: Option<List<Body>>,
    pub progress: Option<Body>,
    /// Those of the last report, while a worker holds it.
    pub blockers: Option<List<Point>>,
    pub evidence: Option<Evidence>,
    pub stale: bool,
    pub updated_at: Timestamp,
    pub depends_on: Option<List<TaskId>>,
    pub paths: Option<List<Glob>>,
    pub branch: Option<Name>,
    /// The names of the files that are sent with it.
    pub files: Vec<Line<255>>,
}

/// What waits for a person.
#[derive(Clone)]
pub enum Attention {
    Invitation {
        to: SessionId,
        from: BTreeSet<StationId>,
    },
    JoinRequest(Author),
    Handover(SessionId),
    Claim(SessionId),
    /// Direct mail for this session waits until its user accepts the sender.
    HeldSender(SessionId),
    Frozen(FreezeReason),
    Blocked(Author),
    /// A task whose last report names blockers, with the first of them.
    Stuck(TaskId, Point),
    Stale(TaskId),
    Unassigned(TaskId),
    /// The first waits for the second, which has failed or was cancelled.
    Halted(TaskId, TaskId),
    /// A task is with nobody, and the master is silent or gone.
    NoMaster,
}

impl CollabView {
    pub fn seat(&self, id: &SeatId) -> Option<&SeatView> {
        self.seats.iter().find(|seat| seat.who.seat == *id)
    }

    pub fn members(&self) -> impl Iterator<Item = &SeatView> {
        self.seats.iter().filter(|seat| seat.state == SeatState::Member)
    }

    /// It has ended, or the station's last seat has left it.
    pub fn is_over_for(&self, station: StationId) -> bool {
        let stays =
            |seat: &SeatView| seat.who.seat.station == station && seat.state != SeatState::Left;
        let has_left = !self.seats.is_empty() && !self.seats.iter().any(stays);
        self.state.has_ended() || has_left
    }

    pub fn is_muted(&self) -> bool {
        !self.state.has_ended() && self.members().any(|seat| seat.muted)
    }
}
