//! Clears up the worktrees that no worker has any more, and tells their groups of those that stay.

use std::collections::BTreeSet;

use waystation_protocol::ids::SessionId;
use waystation_rules::dispatch::ProcessEvent;

use super::{Spawner, report};
use crate::{hub::Hub, machine::WorktreeReport, messages::SpawnerMsg, runtime::Cx};

impl Spawner {
    pub(super) fn recover_worktrees(&self, cx: &mut Cx<Self>, wanted: BTreeSet<SessionId>) {
        let recovery = self.hub.env.processes.recover_worktrees(wanted);
        let me = cx.me.clone();
        cx.spawn(async move {
            recovery.await;
            me.tell(SpawnerMsg::Recovered);
        });
    }

    pub(super) fn report_worktrees(&mut self, cx: &mut Cx<Self>) {
        let reports = self.hub.env.processes.worktree_reports();
        self.reporting.retain(|session| reports.iter().any(|report| report.session == *session));
        for report in reports {
            if self.reporting.insert(report.session.clone()) {
                cx.spawn(deliver(self.hub.clone(), report));
            }
        }
    }
}

/// If the group is gone, nobody is told, and `waystation worktrees` still lists the worktree.
async fn deliver(hub: Hub, WorktreeReport { group, session, worktree }: WorktreeReport) {
    report(&hub, group, ProcessEvent::WorktreeKept(worktree)).await;
    hub.env.processes.remove_worktree_report(&session);
}
