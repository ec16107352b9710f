//! Reads and updates that an actor waits for.

use std::sync::Arc;

use tokio::sync::oneshot;
use waystation_sqlite::{Durability, StoreError};
use waystation_store::{
    batch::{self, Job},
    tx::Tx,
};

use crate::{hub::Hub, messages::StoreMsg, runtime::Reply};

/// Work for the store. It must be safe to repeat: it is, if the store restarts meanwhile.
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
    /// Reads committed rows, behind every write that is already on its way.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&Tx) -> rusqlite::Result<T> + Send + Sync + 'static,
    ) -> Result<T, StoreError> {
        self.update(Durability::ReadOnly, work).await
    }

    /// As `read`, on another thread and connection, for a read that may take long. It holds up nobody else.
    pub async fn read_long<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        // A caller must find what it has just written. This also fails if the store has lost its files.
        self.read(|_| Ok(())).await?;
        let place = self.long_reads.clone().acquire_owned().await;
        let hub = self.clone();
        let (reply, outcome) = Reply::channel();
        let read = move || {
            let opened =
                hub.env.disk.open_reader().map_err(|error| StoreError::Failed(error.to_string()));
            reply.send(
                opened.and_then(|disk| batch::read_apart(&disk, hub.scratch.as_ref(), &hub, work)),
            );
            // The thread keeps its place until here, even if the caller has stopped waiting.
            drop(place);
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

    /// A lazy update that nobody need wait for. It takes its place in line at once.
    pub fn update_later(
        &self,
        work: impl Fn(&Tx) -> rusqlite::Result<()> + Send + Sync + 'static,
    ) -> oneshot::Receiver<Result<(), StoreError>> {
        let (reply, outcome) = Reply::channel();
        self.store.tell(AwaitedJob::msg(Durability::Lazy, Arc::new(work), reply));
        outcome
    }
}
