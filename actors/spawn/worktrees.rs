//! Passes the reports of kept worktrees on to their groups.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Spawner;
use crate::{
    collab::{self, Command, Denial},
    dispatch::Order,
    hub::Hub,
    protocol::{
        error::Code,
        ids::{CollabId, SessionId},
        worktree::KeptWorktree,
    },
    runtime::Cx,
};

const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// The machine keeps it until the group has stored it, so it outlasts a core that stops or dies.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorktreeReport {
    pub group: CollabId,
    /// The worker that left the worktree.
    pub session: SessionId,
    pub worktree: KeptWorktree,
}

impl Spawner {
    pub(super) fn report_worktrees(&mut self, cx: &mut Cx<Self>) {
        let reports = self.hub.env.machine.worktree_reports();
        self.reporting.retain(|session| reports.iter().any(|report| report.session == *session));
        for report in reports {
            if self.reporting.insert(report.session.clone()) {
                cx.spawn(deliver(self.hub.clone(), report));
            }
        }
    }
}

async fn deliver(hub: Hub, WorktreeReport { group, session, worktree }: WorktreeReport) {
    loop {
        let command = Command::Dispatch(Order::WorktreeKept(worktree.clone()));
        match collab::ask(&hub, group, session.clone(), command).await {
            Ok(Ok(_)) => break,
            // Nobody is left to tell, and `waystation worktrees` still lists it.
            Ok(Err(Denial::Failed(failure))) if failure.code == Code::CollabNotFound => break,
            _ => hub.time().sleep(RETRY_PAUSE).await,
        }
    }
    hub.env.machine.remove_worktree_report(&session);
}
