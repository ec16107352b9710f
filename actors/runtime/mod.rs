//! What every actor gets on top of ractor: an address that outlives restarts, supervision with
//! back-off, timers and background tasks that end with it.

mod backoff;
mod bucket;
mod children;
mod clock;
#[cfg(test)]
pub mod faults;
mod health;
mod host;
mod mailbox;
mod timers;

use std::{future::Future, io, sync::Arc};

use arc_swap::ArcSwap;
pub use backoff::Backoff;
pub use bucket::{Bucket, Rate};
pub use clock::{Clock, SystemClock, Time};
pub use health::Health;
pub use host::{Cx, Root};
pub use mailbox::{Gone, Mailbox, Reply};

/// Ends the actor that returns it; its parent starts another.
pub type Fault = ractor::ActorProcessingErr;

/// The kinds of actor. `ws_status` shows these names, so `Seat` (a session's actor), `Seats` (their
/// parent) and `Badges` (the status files) keep theirs.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    strum::Display,
    strum::EnumIter,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    Supervisor,
    Store,
    Discovery,
    Peers,
    Peer,
    Seats,
    Seat,
    Collabs,
    Collab,
    Files,
    Spawner,
    Worker,
    Mirror,
    Badges,
    Memory,
    Sync,
    Model,
    Asks,
    Janitor,
    Gateway,
    Connection,
    Proxy,
}

/// An actor. It may die at any moment, so `start` rebuilds all of its state.
pub trait Actor: Sized + Send + 'static {
    const KIND: Kind;
    type Args: Clone + Send + Sync + 'static;
    type Msg: Send + 'static;
    /// Everything that it waits for.
    type Timer: Clone + Ord + Send + Sync + 'static;

    /// Messages queue until this has returned.
    fn start(
        cx: &mut Cx<Self>,
        args: Self::Args,
    ) -> impl Future<Output = Result<Self, Fault>> + Send;

    fn handle(
        &mut self,
        cx: &mut Cx<Self>,
        msg: Self::Msg,
    ) -> impl Future<Output = Result<(), Fault>> + Send;

    fn timer(
        &mut self,
        _cx: &mut Cx<Self>,
        _timer: Self::Timer,
    ) -> impl Future<Output = Result<(), Fault>> + Send {
        async { Ok(()) }
    }

    /// Runs after the last message of a graceful stop.
    fn stop(&mut self, cx: &mut Cx<Self>) -> impl Future<Output = ()> + Send {
        cx.drain_children()
    }
}

/// What one tree of actors shares.
pub struct Runtime {
    pub time: Time,
    pub health: ArcSwap<Health>,
    #[cfg(test)]
    pub faults: Arc<faults::Faults>,
}

impl Runtime {
    pub fn new(clock: Arc<dyn Clock>) -> Arc<Self> {
        Arc::new(Self {
            time: Time::new(clock),
            health: ArcSwap::default(),
            #[cfg(test)]
            faults: Arc::default(),
        })
    }
}

/// Keeps `work` off the thread that the actors share. It starts at once.
pub fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> impl Future<Output = io::Result<T>> {
    let task = tokio::task::spawn_blocking(work);
    async { task.await? }
}
