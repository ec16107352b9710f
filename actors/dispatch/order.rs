//! What only a dispatch group can be asked, and what it answers.

use serde::{Deserialize, Serialize};

use super::{ClaimResult, Overview, ScanRow, TaskPage, mirror::Mirrored};
use crate::{
    collab::Addressed,
    protocol::{
        ids::{ClaimId, CollabId, MsgId, SessionId},
        text::{Name, Topic},
        time::Timestamp,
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
    Scan,
    /// Each session as it was named, with the id that its claim would have.
    Claim(Vec<(String, ClaimId)>),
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
        matches!(self, Self::Scan | Self::Claim(_) | Self::Release(_) | Self::ReloadRules)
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
    },
    Scanned(Vec<ScanRow>),
    /// `workers` counts open claims too.
    Claimed {
        results: Vec<ClaimResult>,
        workers: usize,
    },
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
    Tasks(Box<TaskPage>),
    Overview(Box<Overview>),
    Brief(String),
    Mirror(Box<Mirrored>),
    Tidied(usize),
}
