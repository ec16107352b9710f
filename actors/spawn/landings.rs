//! Carries out the landing that each group led here has stored.

use std::sync::Arc;

use tokio::task::AbortHandle;
use waystation_protocol::{git::GroupRefs, text::Cause};
use waystation_rules::{
    dispatch::{LandingOutcome, ProcessEvent},
    summary::{BranchSummary, Landing, LandingPhase, Summary},
};

use super::{Spawner, report};
use crate::{
    files::commits::{self, Source},
    hub::Hub,
    machine::GroupRepository,
    messages::SpawnerMsg,
    runtime::Cx,
};

pub(super) struct RunningLanding {
    pub landing: Landing,
    task: AbortHandle,
}

impl Drop for RunningLanding {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Spawner {
    pub(super) fn follow_landings(&mut self, cx: &mut Cx<Self>, summaries: &[Arc<Summary>]) {
        let mut before = std::mem::take(&mut self.landings);
        for summary in summaries {
            let Some(branch) = summary.group.as_ref().and_then(|it| it.branch.as_ref()) else {
                continue;
            };
            let Some(landing) = &branch.landing else { continue };
            let running = match before.remove(&summary.id) {
                Some(running) if running.landing == *landing => running,
                _ => {
                    let run =
                        run(self.hub.clone(), summary.clone(), branch.clone(), landing.clone());
                    RunningLanding { landing: landing.clone(), task: cx.spawn(run) }
                }
            };
            self.landings.insert(summary.id, running);
        }
    }
}

async fn run(hub: Hub, summary: Arc<Summary>, branch: BranchSummary, landing: Landing) {
    let group = summary.id;
    let refs = GroupRefs::new(group, &summary.name);
    let repository = GroupRepository { folder: branch.repository, refs };
    let Landing { from, to, worker, folder, phase, .. } = landing.clone();
    let obtained = match phase {
        LandingPhase::Fetching => {
            let source = Source::Station { station: worker.station, group, worker: worker.session };
            commits::obtain(&hub, &repository, &source, &to).await
        }
        // A launcher here may work in another clone.
        LandingPhase::Moving if worker.station == hub.id => {
            commits::obtain(&hub, &repository, &Source::Folder(folder), &to).await
        }
        LandingPhase::Moving => Ok(()),
    };
    let outcome = match (obtained, phase) {
        (Err(cause), _) => LandingOutcome::Refused(Cause::fitted(&cause)),
        (Ok(()), LandingPhase::Fetching) => LandingOutcome::Fetched,
        (Ok(()), LandingPhase::Moving) => {
            hub.env.git.move_branch(repository, branch.start, from, to).await
        }
    };

    let landing = Box::new(landing);
    report(&hub, group, ProcessEvent::Landing(landing.clone(), outcome)).await;
    hub.spawner.tell(SpawnerMsg::Landed(group, landing));
}
