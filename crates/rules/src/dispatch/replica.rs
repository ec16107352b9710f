//! What a replica does with the messages from the leader.

use std::collections::BTreeSet;

use waystation_protocol::{
    dispatch::{Assignment, ClaimFailure, DispatchMsg, Grant, GroupInfo, GroupStatus, LeaveReason},
    peer::Refusal,
    text::Body,
};

use super::replication::{Replica, master_of};
use crate::{step::Step, task::Task};

impl Replica<'_> {
    /// Takes a message from the leader.
    pub(super) fn on_leader_msg(
        &mut self,
        step: &mut Step,
        msg: DispatchMsg,
    ) -> Result<(), Refusal> {
        match msg {
            DispatchMsg::GroupInfo { group_info, rules } => {
                self.on_group_info(step, group_info, rules)
            }
            DispatchMsg::Rules(text) => {
                self.state.rules = Some(text);
                let rules = self.read_rules(step);
                self.push_rules(step, &rules);
                step.save();
            }
            DispatchMsg::Claim { session, claim } => self.on_claim(step, &session, claim),
            DispatchMsg::Spawn(spawn_request) => self.on_spawn_request(step, spawn_request)?,
            DispatchMsg::Task(assignment) => self.on_assignment(step, *assignment)?,
            // `unseat` tells the leader in turn. That keeps both stations agreed, even if the
            // session has been bound again meanwhile.
            DispatchMsg::Left { session, leave_reason } => {
                self.unseat(step, &step.world.seat(&session), leave_reason)
            }
            _ => return Err(Refusal::NotEntitled),
        }
        Ok(())
    }

    fn on_group_info(&mut self, step: &mut Step, group_info: GroupInfo, rules: Option<Body>) {
        let master = master_of(self.leader(), &group_info);
        if master.seat != self.state.master.seat {
            step.redirect(&self.state.master.seat, &group_info.master);
            self.succeed(step, master.clone());
        }

        let state = &mut self.state;
        state.master = master;
        state.name = group_info.name;
        state.topic = group_info.topic;
        state.auto_claim = group_info.auto_claim;
        state.history = group_info.history;
        state.rules = rules.or(state.rules.take());
        self.master_seen_at = step.world.now - step.age;
        step.save();

        match group_info.status {
            GroupStatus::Ended if self.has_ended() => {}
            GroupStatus::Ended => self.close(step),
            status => {
                self.set_status(step, status);
                self.follow_claims(step);
            }
        }
    }

    fn on_assignment(
        &mut self,
        step: &mut Step,
        mut assignment: Assignment,
    ) -> Result<(), Refusal> {
        self.table.check_room(&assignment.task_id, &[]).map_err(|_| Refusal::CollabFull)?;
        // A worker may have left while this was on its way.
        assignment.shares.retain(|share| {
            !share.status.is_open() || self.state.workers.contains_key(&share.seat)
        });

        let known = self.table.get(&assignment.task_id);
        let task = Task::from_assignment(assignment, known, step.world.now);
        self.apply(step, task, &[]);
        Ok(())
    }

    /// Reacts to grants that were taken from the leader. Without `spawn`, the spawned workers end.
    /// Without `dispatch`, the whole replica does.
    pub(super) fn follow_grants(&mut self, step: &mut Step) {
        let may_spawn = step.world.grants(self.leader(), Grant::Spawn);
        let may_dispatch = step.world.grants(self.leader(), Grant::Dispatch);
        if may_spawn && may_dispatch {
            return;
        }

        let spawned: BTreeSet<_> = self.state.spawns.keys().cloned().collect();
        self.unseat_all(step, LeaveReason::Denied, |seat| {
            !may_dispatch || spawned.contains(&seat.session)
        });
        if !may_spawn {
            for session in &spawned {
                self.end_spawn(
                    step,
                    session,
                    LeaveReason::Denied,
                    ClaimFailure::NotGranted(Grant::Spawn),
                );
            }
        }
        if !may_dispatch {
            let claimed: Vec<_> = self.open_claims().map(|(session, _)| session.clone()).collect();
            for session in claimed {
                self.fail_claim(step, &session, ClaimFailure::NotGranted(Grant::Dispatch));
            }
            self.close(step);
        }
    }
}
