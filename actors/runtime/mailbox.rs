//! Addresses that stay the same when their actor is restarted.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwapOption;
use ractor::ActorRef;
use tokio::sync::oneshot;
use waystation_protocol::error::{Code, Failure};

use super::{Time, host::Envelope};

/// How long `ask_with_retry` keeps trying while an actor restarts.
const RETRY_LIMIT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(25);

/// The actor was down, or died before it answered.
#[derive(Debug, thiserror::Error)]
#[error("an actor is not running")]
pub struct Gone;

/// Where an answer goes.
pub struct Reply<T>(oneshot::Sender<T>);

impl<T> Reply<T> {
    pub fn channel() -> (Self, oneshot::Receiver<T>) {
        let (sender, receiver) = oneshot::channel();
        (Self(sender), receiver)
    }

    /// Sends the answer. Nothing happens if the asker has stopped waiting.
    pub fn send(self, answer: T) {
        let _ = self.0.send(answer);
    }

    pub fn is_abandoned(&self) -> bool {
        self.0.is_closed()
    }
}

/// Where messages of type `M` go. It says nothing of the actor that receives them.
pub struct Mailbox<M>(pub(super) Arc<ArcSwapOption<ActorRef<Envelope<M>>>>);

impl<M: Send + 'static> Mailbox<M> {
    /// The message is dropped while the actor is down. That loses nothing as long as each message
    /// is either repeated by its sender or about something that `start` reloads.
    pub fn tell(&self, msg: M) {
        self.post(Envelope::Msg(msg));
    }

    pub(super) fn post(&self, envelope: Envelope<M>) {
        if let Some(actor) = &*self.0.load() {
            let _ = actor.send_message(envelope);
        }
    }

    pub async fn ask<T>(&self, msg: impl FnOnce(Reply<T>) -> M) -> Result<T, Gone> {
        let (reply, answer) = Reply::channel();
        self.tell(msg(reply));
        answer.await.map_err(|_| Gone)
    }

    /// Asks again until a restarted actor answers. The request must be safe to repeat.
    pub async fn ask_with_retry<T>(
        &self,
        time: &Time,
        mut msg: impl FnMut(Reply<T>) -> M,
    ) -> Result<T, Gone> {
        for _ in 0..RETRY_LIMIT.as_millis() / RETRY_PAUSE.as_millis() {
            match self.ask(&mut msg).await {
                Ok(answer) => return Ok(answer),
                Err(Gone) => time.sleep(RETRY_PAUSE).await,
            }
        }
        Err(Gone)
    }

    /// Returns once the actor has started, or failed to.
    pub async fn started(&self) -> Result<(), Gone> {
        let (reply, answer) = Reply::channel();
        self.post(Envelope::Started(reply));
        answer.await.map_err(|_| Gone)
    }
}

impl<M> Clone for Mailbox<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> Default for Mailbox<M> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl From<Gone> for Failure {
    fn from(Gone: Gone) -> Self {
        Code::ToolTimeout.because("A part of the core did not answer.")
    }
}
