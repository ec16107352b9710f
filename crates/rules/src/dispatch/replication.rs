//! A group across stations.
//!
//! The master's station is the **leader**, and has all of the group. Another station is a
//! **replica**, with only its own workers and their tasks. Whatever concerns a session is decided
//! where that session is, and whatever concerns a task is decided by the leader.

use std::{
    collections::BTreeSet,
    ops::{Deref, DerefMut},
};

use waystation_protocol::{
    dispatch::{ClaimFailure, DispatchMsg, Grant, GroupInfo, LeaveReason},
    error::{Code, Failure},
    ids::{CollabId, SeatId, SessionId, StationId},
    mail::Author,
    peer::{Payload, Refusal},
};

use super::Group;
use crate::{step::Step, world::World};

/// The group on its master's station. Rules that only the leader may run are methods of this type.
pub(super) struct Leader<'a>(&'a mut Group);

/// The group on another station. Rules that only a replica may run are methods of this type.
pub(super) struct Replica<'a>(&'a mut Group);

pub(super) enum Side<'a> {
    Leader(Leader<'a>),
    Replica(Replica<'a>),
}

impl Deref for Leader<'_> {
    type Target = Group;

    fn deref(&self) -> &Group {
        self.0
    }
}

impl DerefMut for Leader<'_> {
    fn deref_mut(&mut self) -> &mut Group {
        self.0
    }
}

impl Deref for Replica<'_> {
    type Target = Group;

    fn deref(&self) -> &Group {
        self.0
    }
}

impl DerefMut for Replica<'_> {
    fn deref_mut(&mut self) -> &mut Group {
        self.0
    }
}

pub(super) fn post(step: &mut Step, to: StationId, msg: DispatchMsg) {
    step.post(to, Payload::Dispatch { msg });
}

pub(super) fn master_of(leader: StationId, group_info: &GroupInfo) -> Author {
    Author::new(
        SeatId { station: leader, session: group_info.master.clone() },
        group_info.names.clone(),
    )
}

impl Group {
    /// A new replica, which the leader's `GroupInfo` has yet to open.
    pub(crate) fn replica(id: CollabId, leader: StationId, group_info: &GroupInfo) -> Self {
        Self::new(id, group_info.name.clone(), master_of(leader, group_info))
    }

    pub(super) fn side(&mut self, world: &World) -> Side<'_> {
        if self.is_leader(world) {
            Side::Leader(Leader(self))
        } else {
            Side::Replica(Replica(self))
        }
    }

    /// Passes for the master, whose station is always the leader.
    pub(super) fn as_master(
        &mut self,
        world: &World,
        session: &SessionId,
    ) -> Result<Leader<'_>, Failure> {
        self.check_master(world, session)?;
        Ok(Leader(self))
    }

    /// Passes on the master's station, while the group is open.
    pub(super) fn as_leader(&mut self, world: &World) -> Result<Leader<'_>, Failure> {
        self.check_open()?;
        if !self.is_leader(world) {
            let station = self.state.master.identity_name.quoted();
            let problem = Code::DispatchMasterRequired
                .because(format!("That group is led from station {station}."));
            return Err(problem.hint("Do it there."));
        }
        Ok(Leader(self))
    }

    pub(super) fn leader(&self) -> StationId {
        self.state.master.seat.station
    }

    pub(crate) fn is_leader(&self, world: &World) -> bool {
        self.leader() == world.me
    }

    /// Sends the leader a message. On the leader itself this does nothing.
    pub(super) fn tell_leader(&self, step: &mut Step, msg: DispatchMsg) {
        if !self.is_leader(step.world) {
            post(step, self.leader(), msg);
        }
    }

    /// The other stations to keep a link with: those of the workers, and the leader if there is a
    /// worker.
    pub(super) fn partners(&self, me: StationId) -> BTreeSet<StationId> {
        if self.has_ended() {
            return BTreeSet::new();
        }
        let mut stations: BTreeSet<_> =
            self.state.workers.keys().flat_map(|seat| [seat.station, self.leader()]).collect();
        stations.remove(&me);
        stations
    }

    /// Unseats several workers. The idle ones go first, because otherwise the leader would give
    /// them the tasks of the others just before they go too.
    pub(super) fn unseat_all(
        &mut self,
        step: &mut Step,
        leave_reason: LeaveReason,
        is_meant: impl Fn(&SeatId) -> bool,
    ) {
        let mut seats: Vec<_> =
            self.state.workers.keys().filter(|seat| is_meant(seat)).cloned().collect();
        seats.sort_by_key(|seat| self.table.held_by(seat).next().is_some());
        for seat in &seats {
            self.unseat(step, seat, leave_reason);
        }
    }

    pub(super) fn on_bounce(
        &mut self,
        step: &mut Step,
        station: StationId,
        payload: Payload,
        refusal: Refusal,
    ) {
        let me = step.world.me;
        let is_leader = self.is_leader(step.world);
        let is_unwelcome =
            matches!(refusal, Refusal::UnknownCollab | Refusal::Unsupported | Refusal::Expired);
        match payload {
            // The leader decides who has a task. If this station made one up for the report, it
            // takes the sender off it again.
            Payload::Mail(mail) if refusal == Refusal::TaskNotYours => {
                if let Some(id) = &mail.message.work.task_id
                    && let Some(task) = self.table.get(id)
                    && task.msg_id.is_none()
                {
                    let mut task = task.clone();
                    task.forget_worker(&step.world.seat(&mail.from));
                    self.touch(step, task);
                }
            }
            Payload::Mail(_)
                if refusal != Refusal::Expired && refusal != Refusal::UnknownCollab => {}
            Payload::Dispatch { msg: DispatchMsg::Left { .. } | DispatchMsg::WorktreeKept(_) }
            | Payload::Receipts { .. }
            | Payload::Entry { .. } => {}
            Payload::Dispatch { msg: DispatchMsg::Claim { session, .. } } => {
                self.on_claim_failure(
                    step,
                    &SeatId { station, session },
                    failure_of_bounce(refusal, Grant::Dispatch),
                );
            }
            Payload::Dispatch { msg: DispatchMsg::Spawn(spawn_request) } => {
                let lacking = if is_unwelcome { Grant::Dispatch } else { Grant::Spawn };
                self.on_claim_failure(
                    step,
                    &SeatId { station, session: spawn_request.session },
                    failure_of_bounce(refusal, lacking),
                );
            }
            Payload::Dispatch { msg: DispatchMsg::Joined { session, .. } } if !is_unwelcome => {
                self.unseat(step, &step.world.seat(&session), LeaveReason::Released);
            }
            // What is left matters only if the other station no longer takes part in the group.
            _ if !is_unwelcome || station == me => {}
            _ if is_leader => {
                let reason = if refusal == Refusal::Expired {
                    LeaveReason::Lapsed
                } else {
                    LeaveReason::Denied
                };
                self.unseat_all(step, reason, |seat| seat.station == station);
            }
            _ => {
                self.unseat_all(step, LeaveReason::Lapsed, |seat| seat.station == me);
                self.close(step);
            }
        }
    }
}

fn failure_of_bounce(refusal: Refusal, grant: Grant) -> ClaimFailure {
    if refusal == Refusal::Expired {
        ClaimFailure::Expired
    } else {
        ClaimFailure::NotGranted(grant)
    }
}
