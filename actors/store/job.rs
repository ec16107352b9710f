//! Reads and updates that an actor waits for.

use std::{panic::AssertUnwindSafe, sync::Arc};

use tokio::sync::oneshot;

use super::{Durability, Msg, StoreError, Tx};
use crate::{hub::Hub, runtime::Reply};

/// One part of a batch. It may be run a second time, after the first was rolled back.
pub trait Job: Send {
    fn durability(&self) -> Durability;
    fn run(&mut self, tx: &Tx) -> rusqlite::Result<()>;
    fn fail(&mut self, error: StoreError);
    /// Called once the batch is committed or given up.
    fn finish(self: Box<Self>);
}

/// Turns a panic of `work` into its own failure. If the actor died of it, the caller would send the
/// same work again, until the actor was parked and served nobody. The panic hook has logged the cause.
pub fn contain_panic<T>(work: impl FnOnce() -> T) -> Result<T, StoreError> {
    std::panic::catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| StoreError::Failed("a query panicked; see the log".into()))
}

/// Work for the store. It must be safe to repeat: it is, if the store restarts meanwhile.
pub trait Work<T>: Fn(&Tx) -> rusqlite::Result<T> + Send + Sync + 'static {}

impl<T, F: Fn(&Tx) -> rusqlite::Result<T> + Send + Sync + 'static> Work<T> for F {}

struct Request<T, F> {
    durability: Durability,
    work: Arc<F>,
    outcome: Result<T, StoreError>,
    reply: Reply<Result<T, StoreError>>,
}

impl<T: Send + 'static, F: Work<T>> Request<T, F> {
    fn msg(durability: Durability, work: Arc<F>, reply: Reply<Result<T, StoreError>>) -> Msg {
        Msg::Run(Box::new(Self { durability, work, outcome: Err(StoreError::Interrupted), reply }))
    }
}

impl<T: Send, F: Work<T>> Job for Request<T, F> {
    fn durability(&self) -> Durability {
        self.durability
    }

    fn run(&mut self, tx: &Tx) -> rusqlite::Result<()> {
        self.outcome = Ok((self.work)(tx)?);
        Ok(())
    }

    fn fail(&mut self, error: StoreError) {
        self.outcome = Err(error);
    }

    fn finish(self: Box<Self>) {
        self.reply.send(self.outcome);
    }
}

impl Hub {
    /// Reads committed rows, behind every write that is already on its way.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&Tx) -> rusqlite::Result<T> + Send + Sync + 'static,
    ) -> Result<T, StoreError> {
        self.update(Durability::ReadOnly, work).await
    }

    pub async fn update<T: Send + 'static>(
        &self,
        durability: Durability,
        work: impl Fn(&Tx) -> rusqlite::Result<T> + Send + Sync + 'static,
    ) -> Result<T, StoreError> {
        let work = Arc::new(work);
        let request = |reply| Request::msg(durability, work.clone(), reply);
        self.store.insist(self.time(), request).await.unwrap_or(Err(StoreError::Interrupted))
    }

    /// A lazy update that nobody need wait for. It takes its place in line at once.
    pub fn update_later(
        &self,
        work: impl Fn(&Tx) -> rusqlite::Result<()> + Send + Sync + 'static,
    ) -> oneshot::Receiver<Result<(), StoreError>> {
        let (reply, outcome) = Reply::channel();
        self.store.tell(Request::msg(Durability::Lazy, Arc::new(work), reply));
        outcome
    }
}
