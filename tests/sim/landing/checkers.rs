//! Holds the task table and the master's notices to what the repositories have.

use std::collections::BTreeSet;

use serde_json::Value;
use waystation_protocol::git::Commit;

use super::Plan;
use crate::sim::{
    checkers::{Check, Findings},
    git::Repository,
};

pub async fn check(plan: &Plan, findings: &Findings) {
    let tasks = plan.tasks().await;
    let inbox = plan.master().client.inbox().await;
    let stations = &plan.cluster.stations;
    let passed: BTreeSet<_> =
        stations.iter().flat_map(|station| station.processes.git.lock().passed.clone()).collect();
    let repository = stations[0].processes.git.lock();
    let landed = check_moves(&repository, &passed, findings);

    for task in &tasks {
        let id = task["taskId"].as_str().unwrap();
        let is_done = task["status"] == "done";
        let is_notice =
            |entry: &&Value| entry["event"] == "dispatch-task-landed" && entry["taskId"] == id;
        let notices = inbox.iter().filter(is_notice).count();
        let has_ended =
            ["done", "failed", "cancelled", "blocked"].iter().any(|it| task["status"] == *it);
        for (check, holds) in [
            (Check::EndsOrIsReported, has_ended),
            (Check::NothingLandsUnchecked, is_done || !landed.contains(id)),
            (Check::NothingLandsTwice, notices == usize::from(is_done)),
            (Check::NothingLandedIsLost, !is_done || is_on_the_branch(&repository, task)),
        ] {
            findings.require(check, holds, || task.to_string());
        }
    }
    let is_told = inbox.iter().any(|entry| entry["event"] == "dispatch-plan-finished");
    findings.require(Check::EndsOrIsReported, is_told || tasks.is_empty(), || {
        "no end of the plan".into()
    });
}

/// Returns the tasks whose work the branch has ever had.
fn check_moves(
    repository: &Repository,
    passed: &BTreeSet<Commit>,
    findings: &Findings,
) -> BTreeSet<String> {
    let mut landed = BTreeSet::new();
    for (from, to) in repository.branch.iter().zip(repository.branch.iter().skip(1)) {
        findings.require(Check::NothingLandsUnchecked, passed.contains(to), || {
            format!("{to} has passed no check")
        });
        findings.require(Check::NothingLandedIsLost, repository.history(to).contains(from), || {
            format!("{to} lacks {from}")
        });
        let new = &repository.pieces(to) - &repository.pieces(from);
        let tasks: BTreeSet<_> = new.into_iter().map(|piece| piece.task).collect();
        findings.require(Check::NothingLandsUnchecked, tasks.len() == 1, || {
            format!("{to} brings the work of {tasks:?}")
        });
        for task in tasks {
            let is_first = landed.insert(task.clone());
            findings.require(Check::NothingLandsTwice, is_first, || {
                format!("{task} lands again in {to}")
            });
        }
    }
    landed
}

fn is_on_the_branch(repository: &Repository, task: &Value) -> bool {
    let head = repository.branch.last().unwrap();
    let commit = task["verified"]["commit"].as_str().and_then(|commit| commit.parse().ok());
    commit.is_some_and(|commit| repository.history(head).contains(&commit))
        && repository.pieces(head).iter().any(|piece| task["taskId"] == piece.task)
}
