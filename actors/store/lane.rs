//! Commits that an actor does not wait for: it keeps stepping, and they finish in order.

use std::sync::{Arc, OnceLock};

use super::{Durability, Msg, StoreError, Tx, Write, job::Job, tx::Shelf};
use crate::{collab::Saved, hub::Hub, protocol::ids::CollabId};

/// One collab's run of commits. Each builds on those before, so once one fails, all later ones do.
#[derive(Clone)]
pub struct Lane(Arc<Shared>);

struct Shared {
    collab: CollabId,
    failure: OnceLock<StoreError>,
    on_failure: Box<dyn Fn() + Send + Sync>,
}

impl Lane {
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

    /// Commits `writes` together, then calls `after`. If the store dies, `after` is dropped.
    pub fn commit(
        &self,
        hub: &Hub,
        writes: Vec<Write>,
        after: impl FnOnce(Result<(), StoreError>) + Send + 'static,
    ) {
        let commit =
            Commit { lane: self.clone(), writes, ran: false, after: Some(Box::new(after)) };
        hub.store.tell(Msg::Run(Box::new(commit)));
    }

    fn fail(&self, error: StoreError) {
        if self.0.failure.set(error).is_ok() {
            (self.0.on_failure)();
        }
    }
}

type After = Box<dyn FnOnce(Result<(), StoreError>) + Send>;

struct Commit {
    lane: Lane,
    writes: Vec<Write>,
    ran: bool,
    after: Option<After>,
}

impl Job for Commit {
    fn durability(&self) -> Durability {
        self.writes.iter().map(Write::durability).max().unwrap_or(Durability::ReadOnly)
    }

    fn run(&mut self, tx: &Tx) -> rusqlite::Result<()> {
        self.ran = !self.lane.has_failed();
        if !self.ran {
            return Ok(());
        }
        let is_group = |write: &Write| matches!(write, Write::State(_, Saved::Dispatch(_)));
        let if_new = if self.writes.iter().any(is_group) { Shelf::Scratch } else { Shelf::Disk };
        let shelf = tx.shelf_of(self.lane.0.collab)?.unwrap_or(if_new);
        tx.on(shelf, || self.writes.iter().try_for_each(|write| write.apply(tx)))
    }

    fn fail(&mut self, error: StoreError) {
        self.ran = false;
        self.lane.fail(error);
    }

    fn finish(mut self: Box<Self>) {
        let failure = self.lane.0.failure.get().filter(|_| !self.ran).cloned();
        if let Some(after) = self.after.take() {
            after(failure.map_or(Ok(()), Err));
        }
    }
}

impl Drop for Commit {
    fn drop(&mut self) {
        if self.after.is_some() {
            self.lane.fail(StoreError::Interrupted);
        }
    }
}
