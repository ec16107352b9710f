//! Runs the jobs that a group has for one worker's worktree.

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use waystation_protocol::{
    git::Commit,
    landing::{Action, Job, JobOutcome, Rejection},
    text::Cause,
    to_json,
};
use waystation_rules::dispatch::ProcessEvent;

use super::{Orders, report, worker::stopping_on};
use crate::{
    files::commits,
    hub::Hub,
    machine::{GroupRepository, Launch, Workplace},
};

/// Runs each job that `orders` bring, until `stop`. A job that has come with a later interrupt than
/// the running process has had is left to the next one. `interrupts` is None if no process runs.
pub(super) async fn run_all(
    hub: &Hub,
    launch: &Launch,
    workplace: &dyn Workplace,
    mut orders: watch::Receiver<Orders>,
    interrupts: Option<u32>,
    stop: &CancellationToken,
) {
    let mut last = None;
    loop {
        let is_due = |it: &Orders| {
            interrupts.is_none_or(|count| count == it.interrupts)
                && it.job.is_some()
                && it.job != last
        };
        let due = async { Some(orders.wait_for(is_due).await.ok()?.clone()) };
        let Some(Some(due)) = stop.run_until_cancelled(due).await else { return };
        let Some(job) = due.job.clone() else { return };

        let given_up = stop.child_token();
        let replaced = async {
            let _ = orders.wait_for(|it| it.job != due.job).await;
        };
        let running = run(hub, launch, workplace, &due, job.clone(), &given_up);
        let outcome = stopping_on(replaced, &given_up, running).await;
        // A check that was stopped has not failed. If its job is still wanted, it runs again.
        if !given_up.is_cancelled() {
            let session = launch.spawn_request.session.clone();
            let event = ProcessEvent::JobDone(session, job.id, Box::new(outcome));
            stop.run_until_cancelled(report(hub, launch.group, event)).await;
        }
        last = Some(job);
    }
}

async fn run(
    hub: &Hub,
    launch: &Launch,
    workplace: &dyn Workplace,
    orders: &Orders,
    job: Job,
    stop: &CancellationToken,
) -> JobOutcome {
    let getting_ready = get_ready(hub, launch, workplace, orders, &job);
    match stop.run_until_cancelled(getting_ready).await.unwrap_or(Ok(())) {
        Ok(()) if !stop.is_cancelled() => {
            workplace.run_job(job, hub.config().dispatch.check_timeout, stop.clone()).await
        }
        ready => {
            let cause = Cause::fitted(&ready.err().unwrap_or_default());
            JobOutcome::Rejected(Rejection::Obstacle(cause))
        }
    }
}

/// Passes once the job may run here, and the worktree's repository has its commit.
async fn get_ready(
    hub: &Hub,
    launch: &Launch,
    workplace: &dyn Workplace,
    orders: &Orders,
    job: &Job,
) -> Result<(), String> {
    // The owner may have taken `runChecks` back since the worker was spawned.
    hub.reload_config();
    let name = &launch.spawn_request.launcher;
    let launcher = hub.config().dispatch.launcher(name, Some(&launch.launcher.cwd))?;
    let site = workplace.site();
    if !site.runs_checks || !launcher.run_checks {
        return Err(format!("Launcher {} runs no checks for this worker.", name.quoted()));
    }

    let source = orders.source.as_ref().ok_or("The group has no branch.")?;
    let into = GroupRepository { folder: site.cwd.as_str().into(), refs: launch.refs.clone() };
    // The group may have got its branch after this worker was spawned.
    if matches!(job.action, Action::Prepare { .. }) {
        check_repository(hub, launch, orders.history.clone()).await?;
    }
    commits::obtain(hub, &into, source, &job.base).await
}

/// Refuses a launcher whose folder is no clone of the master's repository, which has `history`.
pub(super) async fn check_repository(
    hub: &Hub,
    launch: &Launch,
    history: Vec<Commit>,
) -> Result<(), String> {
    if history.is_empty() {
        return Ok(());
    }
    let folder = &launch.launcher.cwd;
    let problem = match hub.env.git.has_any(folder.clone(), history).await {
        Ok(true) => return Ok(()),
        Ok(false) => {
            "which is another repository than the master's, or too shallow a clone of it.".into()
        }
        Err(cause) => format!("which is no git repository: {cause}"),
    };
    let name = launch.spawn_request.launcher.quoted();
    Err(format!("Launcher {name} works in {}, {problem}", to_json(&folder.to_string_lossy())))
}
