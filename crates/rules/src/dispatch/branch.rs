//! The group's branch, on which checked tasks land.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    delivery::Urgency,
    git::{Commit, Diffstat, GroupRefs},
    ids::JobId,
    notice::Event,
    task_status::TaskStatus,
    text::Cause,
    to_json,
};

use super::{Group, replication::Leader, timers::listed};
use crate::{
    step::Step,
    summary::{Landing, LandingPhase},
};

/// The master's repository, as it was when the group's branch was to start.
#[derive(Clone, Debug)]
pub struct BranchStart {
    /// Git's own folder, which outlasts the master's worktree.
    pub repository: PathBuf,
    pub head: Commit,
    /// Some of its commits, by which another station knows a clone of it.
    pub history: Vec<Commit>,
    pub has_changes: bool,
}

/// Only the leader has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Branch {
    pub repository: PathBuf,
    /// The commit that it started at.
    pub start: Commit,
    /// Its newest commit. The ref moves first, so it has all that this says.
    pub head: Commit,
    /// The commit that landed last. Any after it have passed no check.
    pub checked: Option<Commit>,
    /// From `start` to `checked`.
    pub diffstat: Option<Diffstat>,
    pub landed: usize,
    pub last_job: JobId,
    pub landing: Option<Landing>,
    /// What the master was last told keeps the ref from moving.
    pub obstacle: Option<Cause>,
    /// A checked task has been sent since the master was last told that the plan has ended.
    pub has_plan: bool,
}

impl Branch {
    pub fn next_job(&mut self, step: &mut Step) -> JobId {
        self.last_job.0 += 1;
        step.save();
        self.last_job
    }
}

impl Group {
    pub(super) fn refs(&self) -> GroupRefs {
        GroupRefs::new(self.state.id, &self.state.name)
    }
}

impl Leader<'_> {
    /// Does nothing if the group has a branch.
    pub(super) fn start_branch(&mut self, step: &mut Step, start: BranchStart) {
        if self.state.branch.is_some() {
            return;
        }
        self.state.history = start.history;
        self.state.branch = Some(Branch {
            repository: start.repository,
            start: start.head.clone(),
            head: start.head,
            checked: None,
            diffstat: None,
            landed: 0,
            last_job: JobId::default(),
            landing: None,
            obstacle: None,
            has_plan: false,
        });
        step.save();
    }

    /// Takes in the commits that somebody has added to the branch after `from`. While a landing moves
    /// the ref, they may be that landing's own.
    pub(super) fn adopt(&mut self, step: &mut Step, from: &Commit, to: Commit) {
        let name = self.refs().branch();
        let Some(branch) = &mut self.state.branch else { return };
        if branch.head != *from
            || branch.landing.as_ref().is_some_and(|it| it.phase == LandingPhase::Moving)
        {
            return;
        }
        let text = format!(
            "Somebody has added commits to {name} that are no task's and have passed no check: {from:.12}..{to:.12}. \
            Tasks now start from them, and are checked with them. Unless your user made them, tell your user."
        );
        branch.head = to;
        step.save();
        self.tell_master(step, Urgency::Wake, Event::DispatchBranchMoved.saying(text));
    }

    /// Wakes the master, once, when no task is left that could still be done.
    pub(super) fn tell_of_finished_plan(&mut self, step: &mut Step) {
        let Some(branch) = &self.state.branch else { return };
        // Dependencies have no cycle, so if all open tasks are blocked, each waits for a lost one.
        if !branch.has_plan || self.table.open().any(|task| task.status() != TaskStatus::Blocked) {
            return;
        }

        let name = self.refs().branch();
        let mut text = format!(
            "The plan has ended. Tasks that have passed their checks and landed on the branch {name}: {}.",
            branch.landed
        );
        let failed = self.table.finished().filter(|task| task.status() == TaskStatus::Failed);
        let failed: Vec<_> = failed.map(|task| task.id.clone()).collect();
        let blocked: Vec<_> = self.table.open().map(|task| task.id.clone()).collect();
        for (label, ids) in [("Failed", failed), ("Still blocked", blocked)] {
            if !ids.is_empty() {
                text += &format!(" {label}: {}.", listed(&ids));
            }
        }
        // The command names the commit, because a worker could add unchecked ones to the branch.
        if let (Some(diffstat), Some(checked)) = (&branch.diffstat, &branch.checked) {
            text += &format!(
                " Their diffstat: {} Nothing is merged yet. In your user's checkout, this merges exactly what was checked: git merge {checked} -m \"Merge {name}\"",
                to_json(diffstat)
            );
        }
        self.tell_master(step, Urgency::Wake, Event::DispatchPlanFinished.saying(text));

        if let Some(branch) = &mut self.state.branch {
            branch.has_plan = false;
            step.save();
        }
    }
}
