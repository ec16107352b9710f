//! Tells the master of a worktree that stays. By then its worker has no seat, and the group may
//! have ended.

use waystation_protocol::{
    delivery::Urgency, dispatch::DispatchMsg, ids::StationId, notice::Event, worktree::KeptWorktree,
};

use super::Group;
use crate::step::Step;

impl Group {
    /// `station` is where the worktree is.
    pub(super) fn on_worktree_kept(&self, step: &mut Step, station: StationId, kept: KeptWorktree) {
        if !self.is_leader(step.world) {
            return self.tell_leader(step, DispatchMsg::WorktreeKept(kept));
        }
        let KeptWorktree { worker, folder, branch, leftovers } = kept;
        let mut text = format!("The worktree of worker {worker} stays at {}", folder.quoted());
        if station != step.world.me {
            text += &format!(" on station {}", station.fingerprint());
        }
        text += &format!(", because it holds {leftovers}.");
        if let Some(branch) = branch
            && leftovers.has_commits
        {
            text += &format!(" Its commits are on the branch {}.", branch.quoted());
        }
        if !leftovers.stray_commits.is_empty() {
            text += &format!(
                " Those left behind have branches whose names begin with ws/{worker} and a dot."
            );
        }
        text +=
            " Tell your user. `waystation worktrees` on that machine lists it, and can prune it.";
        // A master expects commits on a worker's branch. It may not know of anything else.
        let urgency = if leftovers.is_only_commits() { Urgency::Ride } else { Urgency::Wake };
        self.tell_master(step, urgency, Event::DispatchWorktreeKept.saying(text));
    }
}
