//! Time, with the difference between time that passed and time that the machine was awake.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use waystation_protocol::time::{Timestamp, millis};
use waystation_rules::timing::Uptime;

/// How often the clock is looked at to notice a sleep.
const TICK: Duration = Duration::from_secs(1);
/// A longer wait between two looks means that the machine, or this process, was suspended.
const SLEPT_AFTER: Duration = Duration::from_millis(2_500);
/// A wait for a time of day looks at the clock this often, in case it was set.
const WALL_RECHECK: Duration = Duration::from_secs(60);

/// The machine's clock. The simulator skews and suspends its own.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
    fn sleep(&self, span: Duration) -> BoxFuture<'static, ()>;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        SystemTime::now().into()
    }

    fn sleep(&self, span: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(span))
    }
}

#[derive(Clone)]
pub struct Time(Arc<Watch>);

struct Watch {
    clock: Arc<dyn Clock>,
    origin: Instant,
    /// The wall clock when it was last read. The monotonic clock stands still in most suspensions, so
    /// only this one shows them.
    looked_ms: AtomicU64,
    /// When the last sleep ended, since `origin`.
    woke_ms: AtomicU64,
    slept_ms: AtomicU64,
}

impl Time {
    pub(super) fn new(clock: Arc<dyn Clock>) -> Self {
        let looked_ms = clock.now().millis().into();
        Self(Arc::new(Watch {
            clock,
            origin: Instant::now(),
            looked_ms,
            woke_ms: AtomicU64::new(0),
            slept_ms: AtomicU64::new(0),
        }))
    }

    pub fn now(&self) -> Timestamp {
        self.0.clock.now()
    }

    pub fn sleep(&self, span: Duration) -> BoxFuture<'static, ()> {
        self.0.clock.sleep(span)
    }

    /// `work`'s output, unless `limit` passes first.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            output = work => Some(output),
            () = self.sleep(limit) => None,
        }
    }

    /// Reads the clock every `TICK`. Without this, [`Self::sleep_awake`] would take any quiet spell
    /// for a sleep.
    pub async fn keep_watch(self) {
        loop {
            self.sleep(TICK).await;
            self.last_woke();
        }
    }

    pub fn uptime(&self) -> Uptime {
        let woke = self.last_woke() - self.0.origin;
        let slept = Duration::from_millis(self.0.slept_ms.load(Relaxed));
        Uptime { woke, slept, now: self.0.origin.elapsed() }
    }

    fn last_woke(&self) -> Instant {
        let Watch { origin, looked_ms, woke_ms, slept_ms, .. } = &*self.0;
        let now = self.now().millis();
        let gap = now.abs_diff(looked_ms.swap(now, Relaxed));
        if gap > millis(SLEPT_AFTER) {
            slept_ms.store(gap, Relaxed);
            woke_ms.store(millis(origin.elapsed()), Relaxed);
        }
        *origin + Duration::from_millis(woke_ms.load(Relaxed))
    }

    /// Waits for an unbroken `span` of being awake: a sleep starts the count afresh.
    pub async fn sleep_awake(&self, span: Duration) {
        let mut left = span;
        while !left.is_zero() {
            self.sleep(left).await;
            left = span.saturating_sub(self.last_woke().elapsed());
        }
    }

    pub async fn sleep_until(&self, deadline: Timestamp) {
        while self.now() < deadline {
            self.sleep(deadline.since(self.now()).min(WALL_RECHECK)).await;
        }
    }
}
