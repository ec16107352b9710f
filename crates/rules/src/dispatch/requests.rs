//! What can be asked of a dispatch group and of no other collab, each with its reply.

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    admin::RunningWorker,
    dispatch::{Candidate, ClaimFailure, LeaveReason, SpawnRequest, WorkerSite},
    error::{Code, Failure},
    git::Commit,
    ids::{ClaimId, CollabId, JobId, SessionId, StationId},
    landing::JobOutcome,
    spending::{ConversationId, TurnEnd, Usd},
    task::Check,
    text::{Name, Text, Topic},
    time::Timestamp,
    worktree::KeptWorktree,
};

use super::{
    BranchStart, ClaimResult, Group, LandingOutcome, MirroredGroup, Overview, ScanRow,
    replication::Side,
};
use crate::{
    request::{Caller, Denial, Done, Query, Request, RequestKind},
    step::Step,
    summary::{Absence, Landing},
    world::World,
};

/// Opens a new group, or takes over the one that there is.
#[derive(Clone)]
pub struct Create {
    pub name: Name,
    pub topic: Option<Topic>,
    pub auto_claim: Option<bool>,
    pub check: Option<Check>,
    /// Set if `check` is a command, and the group has no branch yet.
    pub branch: Option<BranchStart>,
    pub budget: Option<Usd>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Created {
    pub id: CollabId,
    /// Set if it was a takeover.
    pub previous_master: Option<SessionId>,
    pub workers: usize,
    pub tasks: usize,
}

impl Request for Create {
    type Target = Group;
    type Caller = Caller;
    type Reply = Created;
    const KIND: RequestKind = RequestKind::OpenGroup;
    const STORED_UNDER: &[&str] = &["dispatch", "created"];

    fn open(&self, id: CollabId, world: &World, caller: &Caller) -> Option<Group> {
        let master = world.author(&caller.session)?;
        Some(Group::new(id, self.name.clone(), master))
    }

    fn run(self, group: &mut Group, step: &mut Step, caller: &Caller) -> Result<Created, Denial> {
        match group.side(step.world) {
            Side::Leader(mut leader) => Ok(leader.create(step, &caller.session, self)?),
            Side::Replica(_) => Err(Code::DispatchMasterActive
                .because("That group is led from another station.")
                .into()),
        }
    }
}

/// Gives a branch to a group that has none, for the first task that has a check of its own.
#[derive(Clone)]
pub struct StartBranch(pub BranchStart);

impl Request for StartBranch {
    type Target = Group;
    type Caller = Caller;
    type Reply = Done;

    fn run(self, group: &mut Group, step: &mut Step, caller: &Caller) -> Result<Done, Denial> {
        group.as_master(step.world, &caller.session)?.start_branch(step, self.0);
        Ok(Done::Done)
    }
}

/// The group's branch was found at `to`, while the group had it at `from`.
#[derive(Clone)]
pub struct BranchMoved {
    pub from: Commit,
    pub to: Commit,
}

impl Request for BranchMoved {
    type Target = Group;
    type Caller = ();
    type Reply = Done;

    fn run(self, group: &mut Group, step: &mut Step, (): &()) -> Result<Done, Denial> {
        if let Side::Leader(mut leader) = group.side(step.world) {
            leader.adopt(step, &self.from, self.to);
        }
        Ok(Done::Done)
    }
}

/// The master makes sessions its workers.
#[derive(Clone)]
pub struct ClaimSessions {
    /// Each session as it was named, with the id that its claim would have.
    pub wanted: Vec<(String, ClaimId)>,
    /// What other stations have shown of their sessions.
    pub elsewhere: Vec<Candidate>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claimed {
    pub results: Vec<ClaimResult>,
    /// Open claims count too.
    pub workers: usize,
}

impl Request for ClaimSessions {
    type Target = Group;
    type Caller = Caller;
    type Reply = Claimed;
    const STORED_UNDER: &[&str] = &["dispatch", "claimed"];

    fn run(self, group: &mut Group, step: &mut Step, caller: &Caller) -> Result<Claimed, Denial> {
        let mut leader = group.as_master(step.world, &caller.session)?;
        Ok(leader.claim(step, self.wanted, &self.elsewhere))
    }
}

/// A session answers a claim on it. The reply says whether it has accepted.
#[derive(Clone)]
pub struct AnswerClaim {
    pub claim: ClaimId,
    pub approve: bool,
}

impl Request for AnswerClaim {
    type Target = Group;
    type Caller = Caller;
    type Reply = bool;
    const STORED_UNDER: &[&str] = &["dispatch", "approved"];

    fn run(self, group: &mut Group, step: &mut Step, caller: &Caller) -> Result<bool, Denial> {
        group.approve(step, caller, self.claim, self.approve)
    }
}

/// The master has `station` start a worker. The group's summary tells what comes of it.
#[derive(Clone)]
pub struct SpawnWorker {
    pub station: StationId,
    pub request: SpawnRequest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spawning {
    /// Open claims and spawns count too.
    pub workers: usize,
}

impl Request for SpawnWorker {
    type Target = Group;
    type Caller = Caller;
    type Reply = Spawning;
    const STORED_UNDER: &[&str] = &["dispatch", "spawning"];

    fn run(self, group: &mut Group, step: &mut Step, caller: &Caller) -> Result<Spawning, Denial> {
        let mut leader = group.as_master(step.world, &caller.session)?;
        Ok(leader.spawn(step, self.station, self.request)?)
    }
}

/// The master releases the worker that this names. The reply is that worker's session.
#[derive(Clone)]
pub struct Release(pub String);

impl Request for Release {
    type Target = Group;
    type Caller = Caller;
    type Reply = SessionId;
    const STORED_UNDER: &[&str] = &["dispatch", "released"];

    fn run(self, group: &mut Group, step: &mut Step, caller: &Caller) -> Result<SessionId, Denial> {
        let mut leader = group.as_master(step.world, &caller.session)?;
        Ok(leader.release(step, &self.0)?)
    }
}

/// The master has the rules file pushed to every worker.
#[derive(Clone)]
pub struct ReloadRules;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RulesReloaded {
    pub version: String,
    pub is_missing: bool,
    pub notified: usize,
}

impl Request for ReloadRules {
    type Target = Group;
    type Caller = Caller;
    type Reply = RulesReloaded;
    const STORED_UNDER: &[&str] = &["dispatch", "reloaded"];

    fn run(
        self,
        group: &mut Group,
        step: &mut Step,
        caller: &Caller,
    ) -> Result<RulesReloaded, Denial> {
        let leader = group.as_master(step.world, &caller.session)?;
        Ok(leader.reload_rules(step)?)
    }
}

/// What `session` must know again after losing its context, in `room` characters.
/// It is no query, because what does not fit follows as notices.
#[derive(Clone)]
pub struct Brief {
    pub session: SessionId,
    pub room: usize,
}

impl Request for Brief {
    type Target = Group;
    type Caller = ();
    type Reply = String;
    const STORED_UNDER: &[&str] = &["dispatch", "brief"];

    fn run(self, group: &mut Group, step: &mut Step, (): &()) -> Result<String, Denial> {
        Ok(group.brief(step, &self.session, self.room))
    }
}

/// Removes the tasks that had finished by `until`. The reply counts them.
#[derive(Clone)]
pub struct RemoveFinished {
    pub until: Timestamp,
    pub dry_run: bool,
}

impl Request for RemoveFinished {
    type Target = Group;
    type Caller = ();
    type Reply = usize;
    const STORED_UNDER: &[&str] = &["dispatch", "tidied"];

    fn run(self, group: &mut Group, step: &mut Step, (): &()) -> Result<usize, Denial> {
        Ok(group.table.remove_finished(step, self.until, self.dry_run))
    }
}

/// What the spawner reports of a worker's process, of its worktree, or of the group's branch.
#[derive(Clone)]
pub enum ProcessEvent {
    Launched(SessionId, WorkerSite),
    /// The process has ended or never began, for this cause.
    Exited(SessionId, String),
    /// A worker has ended, and its worktree stays.
    WorktreeKept(KeptWorktree),
    /// Its last process has ended, and the next starts once this is stored.
    Restarting(SessionId),
    /// That next process has connected.
    Reconnected(SessionId),
    /// The process has ended by itself, and its worktree can still be checked.
    ProcessEnded(SessionId),
    /// Its client has a conversation that it could resume.
    Conversation(SessionId, ConversationId),
    TurnEnded(SessionId, TurnEnd),
    JobDone(SessionId, JobId, Box<JobOutcome>),
    Landing(Box<Landing>, LandingOutcome),
}

impl Request for ProcessEvent {
    type Target = Group;
    type Caller = ();
    type Reply = Done;

    fn run(self, group: &mut Group, step: &mut Step, (): &()) -> Result<Done, Denial> {
        match self {
            Self::Launched(session, site) => group.on_launched(step, &session, site),
            Self::Exited(session, cause) => {
                let failure = ClaimFailure::NotStarted(Text::fitted(&cause));
                group.end_spawn(step, &session, LeaveReason::Exited, failure);
            }
            Self::WorktreeKept(kept) => group.on_worktree_kept(step, step.world.me, kept),
            Self::Restarting(session) => group.on_restarting(step, &session),
            Self::Reconnected(session) => group.set_absence(step, &session, None),
            Self::ProcessEnded(session) => group.set_absence(step, &session, Some(Absence::Exited)),
            Self::Conversation(session, id) => group.on_conversation(step, &session, id),
            Self::TurnEnded(session, turn) => group.on_turn_end(step, session, turn),
            Self::JobDone(session, job, outcome) => group.finish_job(step, session, job, outcome),
            Self::Landing(landing, outcome) => {
                if let Side::Leader(mut leader) = group.side(step.world) {
                    leader.on_landing(step, &landing, outcome);
                }
            }
        }
        Ok(Done::Done)
    }
}

/// The sessions that are or could be workers. Only the master may ask.
#[derive(Clone)]
pub struct Scan {
    pub master: SessionId,
    /// What other stations have shown of their sessions.
    pub elsewhere: Vec<Candidate>,
}

impl Query for Scan {
    type Target = Group;
    type Reply = Vec<ScanRow>;

    fn run(self, group: &Group, world: &World) -> Result<Vec<ScanRow>, Failure> {
        group.check_master(world, &self.master)?;
        Ok(group.scan(world, self.elsewhere))
    }
}

/// The group as `ws_status` shows it to `reader`, in about `room` characters.
#[derive(Clone)]
pub struct ReadOverview {
    pub reader: SessionId,
    pub room: usize,
}

impl Query for ReadOverview {
    type Target = Group;
    type Reply = Overview;

    fn run(self, group: &Group, world: &World) -> Result<Overview, Failure> {
        Ok(group.overview(world, &self.reader, self.room))
    }
}

/// The workers that this station has spawned for the group, with their tasks.
#[derive(Clone)]
pub struct ReadRunningWorkers;

impl Query for ReadRunningWorkers {
    type Target = Group;
    type Reply = Vec<RunningWorker>;

    fn run(self, group: &Group, world: &World) -> Result<Vec<RunningWorker>, Failure> {
        let mut workers = Vec::new();
        for (session, spawn) in &group.state.spawns {
            let held = group.table.held_by(&world.seat(session));
            workers.push(RunningWorker {
                name: spawn.spawn_request.name.name().clone(),
                group: group.state.name.clone(),
                tasks: held.map(|task| task.id.clone()).collect(),
            });
        }
        Ok(workers)
    }
}

/// The group as `dispatch/state.json` has it.
#[derive(Clone)]
pub struct ReadMirror;

impl Query for ReadMirror {
    type Target = Group;
    type Reply = MirroredGroup;

    fn run(self, group: &Group, _: &World) -> Result<MirroredGroup, Failure> {
        Ok(group.mirrored())
    }
}
