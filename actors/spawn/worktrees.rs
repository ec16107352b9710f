//! Passes the reports of kept worktrees on to their groups.

use std::time::Duration;

use waystation_protocol::error::Code;
use waystation_rules::dispatch::ProcessEvent;

use super::Spawner;
use crate::{collab, hub::Hub, machine::WorktreeReport, runtime::Cx};

const RETRY_PAUSE: Duration = Duration::from_secs(5);

impl Spawner {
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

async fn deliver(hub: Hub, WorktreeReport { group, session, worktree }: WorktreeReport) {
    loop {
        let event = ProcessEvent::WorktreeKept(worktree.clone());
        match collab::request(&hub, group, (), event).await {
            Ok(_) => break,
            // Nobody is left to tell, and `waystation worktrees` still lists it.
            Err(failure) if failure.code == Code::CollabNotFound => break,
            _ => hub.time().sleep(RETRY_PAUSE).await,
        }
    }
    hub.env.processes.remove_worktree_report(&session);
}
