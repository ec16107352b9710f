//! What a master's station and its workers' stations tell each other.
//!
//! Each station writes the notices for its own sessions, so no frame here can dictate the text of
//! one.

use serde::{Deserialize, Serialize};

use crate::{
    contact::Names,
    git::Commit,
    glob::Glob,
    ids::{ClaimId, CollabId, JobId, MsgId, SessionCode, SessionId},
    is_false,
    landing::{Job, JobOutcome, Rejection},
    mail::Author,
    session::{DispatchRole, Interactivity, Nameable, Presence},
    spending::{Trouble, Usd},
    task::{CheckCommand, List, TaskId, WorkerShare},
    text::{Body, Line, Name, Reason, Text, Topic},
    worker_name::WorkerName,
    worktree::KeptWorktree,
};

pub const BUILT_IN_LAUNCHER: &str = "claude";

/// What this machine's owner lets another station's master do here.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Grant {
    Dispatch,
    Spawn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum GroupStatus {
    /// Only within the step that creates it.
    New,
    Active,
    /// The master is silent or gone, and another may take over.
    PendingTakeover,
    Ended,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum DispatchMsg {
    // From the master's station:
    /// Opens the group there, and keeps it up to date.
    #[serde(rename = "charter")]
    GroupInfo {
        #[serde(rename = "charter")]
        group_info: GroupInfo,
        rules: Option<Body>,
    },
    /// The master has reloaded the group's rules.
    Rules(Body),
    Claim {
        session: SessionId,
        claim: ClaimId,
    },
    Spawn(SpawnRequest),
    Task(Box<Assignment>),
    /// It replaces any job that the worker's station has for that worker.
    Job {
        session: SessionId,
        job: Box<Job>,
    },
    /// A checked task goes back to its worker.
    Returned {
        session: SessionId,
        task_id: TaskId,
        rejection: Rejection,
        /// How often it has been returned, this time included.
        returns: u8,
    },
    // To the master's station:
    Joined {
        session: SessionId,
        names: Names,
        #[serde(rename = "attendance")]
        interactivity: Interactivity,
        site: Option<WorkerSite>,
    },
    Renamed {
        session: SessionId,
        names: Names,
    },
    Muted {
        session: SessionId,
        muted: bool,
    },
    #[serde(rename = "setback")]
    ClaimFailed {
        session: SessionId,
        #[serde(rename = "setback")]
        claim_failure: ClaimFailure,
    },
    Ack {
        session: SessionId,
        msg_id: MsgId,
    },
    WorktreeKept(KeptWorktree),
    JobDone {
        session: SessionId,
        job: JobId,
        outcome: Box<JobOutcome>,
    },
    /// A spawned worker's turn has ended.
    Turn {
        session: SessionId,
        cost: Usd,
        trouble: Option<Trouble>,
    },
    // Either way:
    Left {
        session: SessionId,
        #[serde(rename = "parting")]
        leave_reason: LeaveReason,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupInfo {
    pub name: Name,
    pub topic: Option<Topic>,
    pub status: GroupStatus,
    pub master: SessionId,
    pub names: Names,
    pub auto_claim: bool,
    /// Some commits of the master's repository, to tell it from others. Empty with no branch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Commit>,
}

/// A task, as far as it concerns the receiver's workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub task_id: TaskId,
    pub shares: Vec<WorkerShare>,
    pub is_cancelled: bool,
    pub msg_id: Option<MsgId>,
    pub text: Option<Body>,
    pub first_text: Option<Body>,
    pub acceptance: Option<List<Body>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depends_on: Option<List<TaskId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths: Option<List<Glob>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckCommand>,
    /// The task's own branch, if it has one. It is only shown, and never given to git.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<Name>,
}

/// How a seat came to an end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LeaveReason {
    Left,
    Released,
    /// Its session stayed closed past its grace.
    Lapsed,
    /// Another master took over.
    Displaced,
    /// It was spawned, and its process has ended.
    Exited,
    /// Its station takes no more orders from the master's.
    Denied,
}

/// Why a session has not become a worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClaimFailure {
    Declined,
    Expired,
    Closed,
    Rejected(Reason),
    /// Its process did not start. The text has the end of its log, if there is one.
    NotStarted(Text<4_000>),
    NotGranted(Grant),
}

/// A session as a master sees it before a claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    pub who: Author,
    #[serde(rename = "attendance")]
    pub interactivity: Interactivity,
    #[serde(rename = "duty")]
    pub dispatch_role: Option<DispatchRole>,
    pub presence: Presence,
    pub is_live: bool,
    /// Its claim gate is on, so its user is asked before it becomes a worker.
    pub asks: bool,
    /// The group that it works in, or was spawned for.
    pub group: Option<CollabId>,
}

impl Nameable for Candidate {
    fn code(&self) -> SessionCode {
        self.who.code()
    }

    fn name(&self) -> Option<&Name> {
        self.who.name()
    }
}

impl Candidate {
    /// Whether a scan shows it.
    pub fn is_listed(&self) -> bool {
        match self.dispatch_role {
            Some(DispatchRole::Master) => false,
            Some(DispatchRole::Worker(_)) => true,
            None => self.interactivity == Interactivity::Interactive,
        }
    }
}

/// An order to start a worker. The station that runs it has the command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpawnRequest {
    pub session: SessionId,
    pub name: WorkerName,
    pub launcher: Name,
    pub worktree: bool,
}

/// Where a spawned worker runs, on its own machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerSite {
    pub cwd: Line<1024>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<Name>,
    pub log: Line<1024>,
    /// It holds unfinished work of an earlier worker of that name.
    #[serde(default, skip_serializing_if = "is_false")]
    pub resumed: bool,
    /// What the master should know about its worktree, one warning to a line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree_warnings: Option<Text<4_000>>,
    /// It has a worktree, and its launcher has `runChecks`.
    #[serde(default, skip_serializing_if = "is_false")]
    pub runs_checks: bool,
    /// Its client reports the end of each turn, and can resume its conversation.
    #[serde(default, skip_serializing_if = "is_false")]
    pub resumable: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workers_name_is_no_flag_path_or_command() {
        for bad in [
            "",
            "-p",
            "..",
            "a/b",
            "a\\b",
            "a b",
            "$(x)",
            "a;b",
            "%x%",
            "a.lock",
            "a@{1}",
            "NUL",
            &"x".repeat(33),
        ] {
            assert!(bad.parse::<WorkerName>().is_err(), "{bad:?}");
        }
        assert!(["w-1", "测试_2"].iter().all(|good| good.parse::<WorkerName>().is_ok()));
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Trust {
    #[default]
    Stranger,
    Trusted,
    Blocked,
}
