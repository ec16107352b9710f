//! A collab as its whole station knows it, whichever of its sessions sit there.

use std::collections::BTreeMap;

use serde::Serialize;
use waystation_protocol::{
    git::Diffstat,
    ids::{CollabId, EntryId, SeatId, StationId},
    ledger::{BoardEntry, CollabState, LedgerEvent, SeatState},
    mail::Author,
    mode::ModeName,
    session::Role,
    spending::{TroubleKind, Usd},
    task::{CheckCommand, Point, TaskId},
    task_view::TaskView,
    term::Via,
    text::{Cause, Name, Topic},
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
    #[serde(flatten)]
    pub plan: PlanView,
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
    /// A spawned worker has a log.
    #[serde(skip)]
    pub is_spawned: bool,
}

impl SeatView {
    pub(crate) fn new(who: &Author, role: Role, state: SeatState) -> Self {
        Self { who: who.clone(), role, state, dormant: false, muted: false, is_spawned: false }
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

/// A group's branch and its spending. Only the master's station has them.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanView {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckCommand>,
    /// How many tasks have landed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landed: Option<usize>,
    #[serde(skip)]
    pub diffstat: Option<Diffstat>,
    /// What keeps tasks from landing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landing_held: Option<Cause>,
    #[serde(skip_serializing_if = "Usd::is_zero")]
    pub cost_usd: Usd,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget_usd: Option<Usd>,
}

/// What a person should know of. Unlike an ask, it has no answer, and stays until its cause has gone.
#[derive(Clone)]
pub enum Attention {
    Blocked(Author),
    /// A task whose last report names blockers, with the first of them.
    Stuck(TaskId, Point),
    Stale(TaskId),
    Unassigned(TaskId),
    /// The first waits for the second, which was cancelled.
    Halted(TaskId, TaskId),
    /// A task is with nobody, and the master is silent or gone.
    NoMaster,
    /// A spawned worker can do no task.
    Trouble(Author, TroubleKind),
    /// These tasks have failed, and hold no others up.
    Failed(Vec<TaskId>),
    LandingHeld(Cause),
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
