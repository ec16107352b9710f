//! A simulated machine's spawned workers and their worktrees. A workload plays the processes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use waystation_protocol::{
    ask::Ask,
    dispatch::WorkerSite,
    git::Commit,
    ids::SessionId,
    landing::{Action, Files, Job, JobOutcome, Rejection, Verified},
    order::WorkerLog,
    spending::ConversationId,
    task::CheckCommand,
    text::{Cause, Line, Name},
};

use super::git::{Flaw, Piece, Repository, SimGit};
use crate::{
    Resources,
    machine::{ClientReport, Launch, Processes, Workplace, WorktreeReport},
};

/// A worker's process, for a workload to play.
pub struct Process {
    pub session: SessionId,
    pub worktree: Worktree,
    /// Either side cancels it to end the process.
    pub ended: CancellationToken,
}

#[derive(Default)]
pub struct SimProcesses {
    pub git: SimGit,
    /// Until this is set, the machine can start no process.
    pub player: OnceLock<mpsc::UnboundedSender<Process>>,
    worktrees: Mutex<BTreeMap<SessionId, Worktree>>,
}

#[derive(Clone)]
pub struct Worktree {
    git: SimGit,
    /// The task's branch that is checked out.
    branch: Arc<Mutex<Option<Name>>>,
}

impl Worktree {
    /// Commits `piece` to whichever branch is checked out, in place of the task's broken pieces.
    pub fn commit(&self, piece: Piece) {
        let Some(branch) = self.branch.lock().unwrap().clone() else { return };
        let mut repository = self.git.lock();
        let tip = repository.task_branches[&branch].clone();
        let mut pieces = repository.pieces(&tip);
        pieces.retain(|other| other.task != piece.task || !other.is_broken);
        pieces.insert(piece);
        let commit = repository.add(&[&tip], pieces);
        repository.task_branches.insert(branch, commit);
    }
}

struct SimWorkplace {
    launch: Launch,
    worktree: Worktree,
    player: mpsc::UnboundedSender<Process>,
}

impl Processes for SimProcesses {
    fn open_workplace(
        &self,
        launch: Launch,
        _: CancellationToken,
    ) -> BoxFuture<'static, Result<Box<dyn Workplace>, String>> {
        let Some(player) = self.player.get().cloned() else {
            return Box::pin(async { Err("this machine has no processes".into()) });
        };
        let mut worktrees = self.worktrees.lock().unwrap();
        let new = Worktree { git: self.git.clone(), branch: Arc::default() };
        let worktree = worktrees.entry(launch.spawn_request.session.clone()).or_insert(new).clone();
        let workplace: Box<dyn Workplace> = Box::new(SimWorkplace { launch, worktree, player });
        std::future::ready(Ok(workplace)).boxed()
    }

    fn recover_worktrees(&self, _: BTreeSet<SessionId>) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    fn worktree_reports(&self) -> Vec<WorktreeReport> {
        Vec::new()
    }

    fn remove_worktree_report(&self, _: &SessionId) {}

    fn worker_log(&self, _: Name) -> BoxFuture<'static, std::io::Result<Option<WorkerLog>>> {
        Box::pin(async { Ok(None) })
    }

    fn notify(&self, _: Vec<String>, _: Arc<Ask>) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    fn resources(&self) -> BoxFuture<'static, Resources> {
        Box::pin(async { Resources::default() })
    }
}

impl Workplace for SimWorkplace {
    fn site(&self) -> WorkerSite {
        WorkerSite {
            cwd: Line::fitted("/simulated"),
            branch: None,
            log: Line::fitted("none"),
            resumed: false,
            worktree_warnings: None,
            runs_checks: true,
            resumable: false,
        }
    }

    fn run(
        &self,
        _: Option<ConversationId>,
        _: mpsc::UnboundedSender<ClientReport>,
        stop: CancellationToken,
    ) -> BoxFuture<'_, String> {
        let ended = stop.child_token();
        let session = self.launch.spawn_request.session.clone();
        let _ = self.player.send(Process {
            session,
            worktree: self.worktree.clone(),
            ended: ended.clone(),
        });
        Box::pin(async move {
            // The core's death drops this future.
            let _end_on_drop = ended.clone().drop_guard();
            ended.cancelled().await;
            "It ended.".into()
        })
    }

    fn run_job(&self, job: Job, _: Duration, _: CancellationToken) -> BoxFuture<'_, JobOutcome> {
        let refs = self.launch.refs.clone();
        let branch = refs.task_branch(&job.task_id, job.attempt);
        let checked_out = self.worktree.branch.clone();
        self.worktree.git.slowly(move |repository| {
            let mut checked_out = checked_out.lock().unwrap();
            match job.action {
                Action::Prepare { continues } => {
                    let earlier = continues.map(|attempt| refs.task_branch(&job.task_id, attempt));
                    let start = earlier.and_then(|it| repository.task_branches.get(&it).cloned());
                    repository
                        .task_branches
                        .entry(branch.clone())
                        .or_insert(start.unwrap_or(job.base));
                    *checked_out = Some(branch);
                    JobOutcome::Prepared
                }
                Action::Check(order) if checked_out.as_ref() == Some(&branch) => {
                    check(repository, branch, &job.base, order.command)
                }
                Action::Check(_) => JobOutcome::Rejected(Rejection::OffBranch),
            }
        })
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }
}

fn check(
    repository: &mut Repository,
    branch: Name,
    base: &Commit,
    command: CheckCommand,
) -> JobOutcome {
    let mut commit = repository.task_branches[&branch].clone();
    if !repository.history(&commit).contains(base) && repository.flaw != Some(Flaw::DropsCommits) {
        let pieces = &repository.pieces(&commit) | &repository.pieces(base);
        commit = repository.add(&[&commit, base], pieces);
        repository.task_branches.insert(branch, commit.clone());
    }
    if repository.flaw != Some(Flaw::SkipsChecks) {
        if repository.pieces(&commit).iter().any(|piece| piece.is_broken) {
            let ending = Cause::fitted("It is broken.");
            return JobOutcome::Rejected(Rejection::Failed { ending, output: None });
        }
        repository.passed.insert(commit.clone());
    }
    let changed = Files::default();
    JobOutcome::Passed(Verified { commit, command, exit_code: 0, ms: 0, changed, output: None })
}
