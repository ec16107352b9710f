//! What the master's station does for the group's other stations.

use waystation_protocol::{
    dispatch::{DispatchMsg, Grant, LeaveReason},
    ids::{SeatId, StationId},
    mail::Author,
    peer::Refusal,
};

use super::replication::{Leader, post};
use crate::{step::Step, task::Task};

impl Leader<'_> {
    /// Sends `station` what it needs to hold a replica of the group.
    pub(super) fn open_replica(&mut self, step: &mut Step, station: StationId) {
        let rules = self.read_rules(step).body();
        let group_info = self.state.group_info();
        self.state.replicas.insert(station);
        post(step, station, DispatchMsg::GroupInfo { group_info, rules });
    }

    /// Sends the replicas the group's info, if it has changed.
    pub(super) fn update_replicas(&mut self, step: &mut Step) {
        let group_info = self.state.group_info();
        if self.told == group_info {
            return;
        }
        for station in &self.state.replicas {
            let msg = DispatchMsg::GroupInfo { group_info: group_info.clone(), rules: None };
            post(step, *station, msg);
        }
        self.told = group_info;
    }

    /// Tells each replica how `task`, which is about to be stored, has changed for its workers.
    pub(super) fn tell_replicas_of(&self, step: &mut Step, task: &Task) {
        for station in &self.state.replicas {
            let before = self.table.get(&task.id).map(|stored| stored.as_seen_from(*station));
            let now = task.as_seen_from(*station);
            let had_share = before.as_ref().is_some_and(|before| !before.shares.is_empty());
            let is_concerned = had_share || !now.shares.is_empty();
            if is_concerned && before.as_ref() != Some(&now) {
                post(step, *station, DispatchMsg::Task(Box::new(now)));
            }
        }
    }

    /// Takes a message from the replica on `station`.
    pub(super) fn on_replica_msg(
        &mut self,
        step: &mut Step,
        station: StationId,
        msg: DispatchMsg,
    ) -> Result<(), Refusal> {
        let seat = |session| SeatId { station, session };
        match msg {
            DispatchMsg::Joined { session, names, interactivity, site } => {
                let who = Author::new(seat(session), names);
                let pending =
                    self.state.pending.iter().find(|pending| pending.who.seat == who.seat);
                let is_wanted = self.state.auto_claim || pending.is_some();
                // A site lets its station fetch the group's commits, so only a spawn may have one.
                let site = site.filter(|_| pending.is_some_and(|it| it.by == Grant::Spawn));
                if !self.state.replicas.contains(&station) || !is_wanted {
                    return Err(Refusal::NotEntitled);
                }
                // Tools name a worker by its session id alone, so two stations must not share one.
                let is_twin =
                    |other: &SeatId| other.session == who.seat.session && other.station != station;
                if self.state.workers.keys().chain([&self.state.master.seat]).any(is_twin) {
                    return Err(Refusal::NotEntitled);
                }
                self.check_roster_room().map_err(|_| Refusal::CollabFull)?;

                let seat = who.seat.clone();
                self.add_worker(step, who, interactivity, site);
                self.announce_worker(step, &seat);
                step.trust(station);
            }
            DispatchMsg::Renamed { session, names } => self.rename(step, &seat(session), names),
            DispatchMsg::Muted { session, muted } => {
                let seat = seat(session);
                self.state.muted.remove(&seat);
                if muted && self.state.workers.contains_key(&seat) {
                    self.state.muted.insert(seat);
                }
                step.save();
            }
            DispatchMsg::ClaimFailed { session, claim_failure } => {
                self.on_claim_failure(step, &seat(session), claim_failure)
            }
            DispatchMsg::Left { session, leave_reason } => {
                let leave_reason = if leave_reason == LeaveReason::Displaced {
                    LeaveReason::Left
                } else {
                    leave_reason
                };
                self.vacate(step, &seat(session), leave_reason);
            }
            DispatchMsg::Ack { session, msg_id } => {
                let seat = seat(session);
                self.unblock(step, &seat);
                self.watch_worker(step, &seat);
                self.take_ack(step, (msg_id, seat));
            }
            DispatchMsg::JobDone { session, job, outcome } => {
                self.on_job_done(step, &seat(session), job, *outcome);
            }
            DispatchMsg::Turn { session, cost, trouble } => {
                self.on_turn(step, &seat(session), cost, trouble);
            }
            _ => return Err(Refusal::NotEntitled),
        }
        Ok(())
    }
}
