//! The output of a step, in parts that differ in when they may leave the collab's actor.

use waystation_protocol::{
    contact::Contact,
    count::Count,
    delivery::Receipt,
    ids::{CallId, StationId},
    peer::Frame,
};

use crate::{collab::Saved, request::StoredReply, summary::Summary, write::Write};

#[derive(Default)]
pub struct Output {
    pub commit: Commit,
    pub early: Early,
    pub after_commit: AfterCommit,
}

/// What the store writes in one transaction.
#[derive(Default)]
pub struct Commit {
    /// Set if the mode's state has changed.
    pub state: Option<Saved>,
    pub writes: Vec<Write>,
    /// The reply that a repeat of this call is to get.
    pub call: Option<(CallId, StoredReply)>,
}

/// What may leave before the commit, because it stays true or harmless if the commit fails.
#[derive(Default)]
pub struct Early {
    /// Addresses to try. They are only hints.
    pub contacts: Vec<Contact>,
    pub counts: Vec<Count>,
    /// For sends that still wait. Mail has got this far whether or not that is stored.
    pub progress: Vec<(StationId, Receipt)>,
}

/// What must not leave until the commit is on disk, because it promises that it is.
#[derive(Default)]
pub struct AfterCommit {
    /// An ack that left early would have its sender delete mail that a crash can still lose here.
    pub frames: Vec<(StationId, Frame)>,
    /// For sends that still wait. Until a failure is stored, the mail may yet be sent again.
    pub failures: Vec<(StationId, Receipt)>,
    /// Set if it may have changed.
    pub summary: Option<Summary>,
}

impl Commit {
    pub fn is_empty(&self) -> bool {
        self.state.is_none() && self.writes.is_empty()
    }
}

impl AfterCommit {
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty() && self.failures.is_empty() && self.summary.is_none()
    }
}

impl Output {
    pub(super) fn counting(count: Count) -> Self {
        let mut output = Self::default();
        output.early.counts.push(count);
        output
    }

    pub fn is_empty(&self) -> bool {
        self.commit.is_empty()
            && self.early.contacts.is_empty()
            && self.early.counts.is_empty()
            && self.after_commit.is_empty()
    }
}
