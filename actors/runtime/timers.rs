//! An actor's armed timers.

use std::{collections::BTreeMap, time::Duration};

use tokio_util::task::AbortOnDropHandle;

use super::Time;
use crate::protocol::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    In(Duration),
    /// After this much unbroken awake time: for grace and loss, where time away is not silence.
    Awake(Duration),
    /// At a time of this station's wall clock: for expiry.
    At(Timestamp),
}

impl Due {
    async fn wait(self, time: &Time) {
        match self {
            Self::In(span) => time.sleep(span).await,
            Self::Awake(span) => time.sleep_awake(span).await,
            Self::At(deadline) => time.sleep_until(deadline).await,
        }
    }
}

/// A timer that has fired. It may have been disarmed or armed anew while this sat in the mailbox.
pub struct Fired<T> {
    timer: T,
    serial: u64,
}

pub(super) struct Timers<T> {
    armed: BTreeMap<T, (u64, AbortOnDropHandle<()>)>,
    serial: u64,
}

impl<T: Clone + Ord + Send + 'static> Timers<T> {
    pub fn new() -> Self {
        Self { armed: BTreeMap::new(), serial: 0 }
    }

    pub fn arm(
        &mut self,
        timer: T,
        due: Due,
        time: Time,
        fire: impl FnOnce(Fired<T>) + Send + 'static,
    ) {
        self.serial += 1;
        let fired = Fired { timer: timer.clone(), serial: self.serial };
        let task = tokio::spawn(async move {
            due.wait(&time).await;
            fire(fired);
        });
        self.armed.insert(timer, (self.serial, AbortOnDropHandle::new(task)));
    }

    pub fn is_armed(&self, timer: &T) -> bool {
        self.armed.contains_key(timer)
    }

    pub fn disarm(&mut self, timer: &T) {
        self.armed.remove(timer);
    }

    pub fn keep(&mut self, mut wanted: impl FnMut(&T) -> bool) {
        self.armed.retain(|timer, _| wanted(timer));
    }

    /// The timer, if it still counts.
    pub fn accept(&mut self, fired: Fired<T>) -> Option<T> {
        let (serial, _) = self.armed.get(&fired.timer)?;
        (*serial == fired.serial).then(|| {
            self.armed.remove(&fired.timer);
            fired.timer
        })
    }
}
