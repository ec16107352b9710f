//! Reads and updates that an actor waits for.

use std::sync::Arc;

use tokio::sync::oneshot;
use waystation_sqlite::{Durability, StoreError};
use waystation_store::{
    batch::{self, Job},
    tx::Tx,
};

use crate::{hub::Hub, messages::StoreMsg, runtime::Reply};

/// Work for the store. It must be safe to run twice, because it is repeated if the store restarts.
pub trait Work<T>: Fn(&Tx) -> rusqlite::Result<T> + Send + Sync + 'static {}

impl<T, F: Fn(&Tx) -> rusqlite::Result<T> + Send + Sync + 'static> Work<T> for F {}

struct AwaitedJob<T, F> {
    durability: Durability,
    work: Arc<F>,
    outcome: Result<T, StoreError>,
    reply: Reply<Result<T, StoreError>>,
}

impl<T: Send + 'static, F: Work<T>> AwaitedJob<T, F> {
    fn msg(durability: Durability, work: Arc<F>, reply: Reply<Result<T, StoreError>>) -> StoreMsg {
        StoreMsg::Run(Box::new(Self {
            durability,
            work,
            outcome: Err(StoreError::Interrupted),
            reply,
        }))
    }
}

impl<T: Send, F: Work<T>> Job for AwaitedJob<T, F> {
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
    /// Reads committed rows, after every write that is already queued has finished.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&Tx) -> rusqlite::Result<T> + Send + Sync + 'static,
    ) -> Result<T, StoreError> {
        self.update(Durability::ReadOnly, work).await
    }

    /// Like `read`, but on another thread and connection, so that a long read holds up nobody else.
    pub async fn read_long<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        // A caller must find what it has just written. This also fails if the store has lost its files.
        self.read(|_| Ok(())).await?;

        let permit = self.long_reads.clone().acquire_owned().await;
        let hub = self.clone();
        let (reply, outcome) = Reply::channel();
        let read = move || {
            let outcome = match hub.env.disk.open_reader() {
                Ok(disk) => batch::read_apart(&disk, hub.scratch.as_ref(), &hub, work),
                Err(error) => Err(StoreError::Failed(error.to_string())),
            };
            reply.send(outcome);
            // The thread holds the permit, not the caller. Otherwise callers that stop waiting could
            // start any number of threads.
            drop(permit);
        };
        self.env.disk.run(Durability::Synced, Box::new(read)).await;
        outcome.await.unwrap_or(Err(StoreError::Interrupted))
    }

    pub async fn update<T: Send + 'static>(
        &self,
        durability: Durability,
        work: impl Fn(&Tx) -> rusqlite::Result<T> + Send + Sync + 'static,
    ) -> Result<T, StoreError> {
        let work = Arc::new(work);
        let request = |reply| AwaitedJob::msg(durability, work.clone(), reply);
        self.store
            .ask_with_retry(self.time(), request)
            .await
            .unwrap_or(Err(StoreError::Interrupted))
    }

    /// Queues an update that is committed without a sync. The caller need not wait for it: it is
    /// queued at once, so later reads see it.
    pub fn update_later(
        &self,
        work: impl Fn(&Tx) -> rusqlite::Result<()> + Send + Sync + 'static,
    ) -> oneshot::Receiver<Result<(), StoreError>> {
        let (reply, outcome) = Reply::channel();
        self.store.tell(AwaitedJob::msg(Durability::Lazy, Arc::new(work), reply));
        outcome
    }
}
