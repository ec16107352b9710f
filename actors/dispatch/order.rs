//! What only a dispatch group can be asked, and what it answers.

use serde::{Deserialize, Serialize};

use super::{ClaimResult, Overview, ScanRow, TaskPage, mirror::Mirrored};
use crate::{
    collab::Addressed,
    protocol::{
        ids::{ClaimId, CollabId, MsgId, SessionId, StationId},
        task::TaskStatus,
        team::{Errand, Prospect, Site},
        text::{Name, Topic},
        time::Timestamp,
        worktree::KeptWorktree,
    },
};

#[derive(Clone)]
pub enum Order {
    /// Opens a new group, or takes over the one that there is.
    Create {
        name: Name,
        topic: Option<Topic>,
        auto_claim: Option<bool>,
    },
    /// With what other stations have shown of their sessions.
    Scan(Vec<Prospect>),
    /// Each session as it was named, with the id that its claim would have.
    Claim(Vec<(String, ClaimId)>, Vec<Prospect>),
    Spawn(StationId, Errand),
    /// From the spawner: the process runs.
    Launched(SessionId, Site),
    /// From the spawner: the process has ended, or never began.
    Exited(SessionId, String),
    /// From the spawner: a worker has ended, and its worktree stays.
    WorktreeKept(KeptWorktree),
    Approve {
        claim: ClaimId,
        approve: bool,
    },
    Release(String),
    ReloadRules,
    /// The group as `ws_status` shows it, in about `room` characters.
    Overview {
        room: usize,
    },
    /// What the caller must know again after losing its context, in `room` characters.
    Brief {
        room: usize,
    },
    Mirror,
    /// Removes the tasks that had finished by then.
    Tidy {
        until: Timestamp,
        dry_run: bool,
    },
}

impl Order {
    pub(super) fn is_masters(&self) -> bool {
        matches!(
            self,
            Self::Scan(_)
                | Self::Claim(..)
                | Self::Spawn(..)
                | Self::Release(_)
                | Self::ReloadRules
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    Created {
        id: CollabId,
        previous_master: Option<SessionId>,
        workers: usize,
        tasks: usize,
        warning: Option<String>,
    },
    Scanned(Vec<ScanRow>),
    /// `workers` counts open claims too.
    Claimed {
        results: Vec<ClaimResult>,
        workers: usize,
    },
    /// The summary tells what comes of it. `workers` is as above.
    Spawning {
        workers: usize,
    },
    Noted,
    Approved(bool),
    Released(SessionId),
    Reloaded {
        version: String,
        is_missing: bool,
        notified: usize,
    },
    /// With the reply that carries the ack's text, if it had any.
    Acked(Option<(MsgId, Vec<Addressed>)>),
    /// With a warning, if there is cause.
    Sent(MsgId, Vec<Addressed>, Option<String>),
    /// The board has the task, or it was accepted. `to` is empty while the task waits.
    Booked {
        msg_id: MsgId,
        to: Vec<Addressed>,
        status: TaskStatus,
        warnings: Vec<String>,
    },
    Tasks(Box<TaskPage>),
    Overview(Box<Overview>),
    Brief(String),
    Mirror(Box<Mirrored>),
    Tidied(usize),
}
