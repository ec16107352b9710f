//! Commits that an actor does not wait for: it keeps stepping, and they finish in order.

use std::sync::{Arc, OnceLock};

use waystation_protocol::ids::CollabId;
use waystation_rules::machine::Commit;
use waystation_sqlite::{Durability, StoreError};
use waystation_store::{apply, batch::Job, tx::Tx};

use crate::{hub::Hub, messages::StoreMsg};

/// The commits of one collab, in order.
///
/// Each builds on those before it, so once one fails, all later ones must fail too. Otherwise the
/// store could hold a receive cursor that has passed a message which it never stored.
#[derive(Clone)]
pub struct CommitChain(Arc<Shared>);

struct Shared {
    collab: CollabId,
    failure: OnceLock<StoreError>,
    on_failure: Box<dyn Fn() + Send + Sync>,
}

impl CommitChain {
    pub fn new(collab: CollabId, on_failure: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared {
            collab,
            failure: OnceLock::new(),
            on_failure: Box::new(on_failure),
        }))
    }

    pub fn has_failed(&self) -> bool {
        self.0.failure.get().is_some()
    }

    /// Stores `commit`, then calls `after`. If the store dies, `after` is dropped without being called.
    pub fn commit(
        &self,
        hub: &Hub,
        commit: Commit,
        after: impl FnOnce(Result<(), StoreError>) + Send + 'static,
    ) {
        self.queue(hub, commit, Box::new(after), false);
    }

    /// Stores progress that nothing waits for, and that can be worked out again.
    pub fn commit_later(&self, hub: &Hub, commit: Commit) {
        let can_wait = apply::durability(&commit) != Durability::Synced;
        self.queue(hub, commit, Box::new(drop), can_wait);
    }

    fn queue(&self, hub: &Hub, commit: Commit, after: After, can_wait: bool) {
        let commit = ChainedCommit {
            commits: self.clone(),
            commit,
            can_wait,
            ran: false,
            after: Some(after),
        };
        hub.store.tell(StoreMsg::Run(Box::new(commit)));
    }

    fn fail(&self, error: StoreError) {
        if self.0.failure.set(error).is_ok() {
            (self.0.on_failure)();
        }
    }
}

type After = Box<dyn FnOnce(Result<(), StoreError>) + Send>;

struct ChainedCommit {
    commits: CommitChain,
    commit: Commit,
    can_wait: bool,
    /// Whether this commit's writes were applied and have not been rolled back.
    ran: bool,
    after: Option<After>,
}

impl Job for ChainedCommit {
    fn durability(&self) -> Durability {
        apply::durability(&self.commit)
    }

    fn can_wait(&self) -> bool {
        self.can_wait
    }

    fn run(&mut self, tx: &Tx) -> rusqlite::Result<()> {
        self.ran = !self.commits.has_failed();
        if !self.ran {
            return Ok(());
        }
        apply::commit(tx, self.commits.0.collab, &self.commit)
    }

    fn fail(&mut self, error: StoreError) {
        self.ran = false;
        self.commits.fail(error);
    }

    fn finish(mut self: Box<Self>) {
        // A commit that ran has succeeded, even if a later one has since failed the chain.
        let outcome = match self.commits.0.failure.get() {
            Some(failure) if !self.ran => Err(failure.clone()),
            _ => Ok(()),
        };
        if let Some(after) = self.after.take() {
            after(outcome);
        }
    }
}

/// A commit that is dropped unfinished was lost with the store's actor. It may or may not be on disk,
/// so the chain fails and the collab reloads.
impl Drop for ChainedCommit {
    fn drop(&mut self) {
        if self.after.is_some() {
            self.commits.fail(StoreError::Interrupted);
        }
    }
}
