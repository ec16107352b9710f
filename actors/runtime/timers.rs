//! An actor's armed timers.

use std::collections::BTreeMap;

use tokio_util::task::AbortOnDropHandle;
use waystation_rules::timing::Due;

use super::Time;

/// A timer that has fired. It may have been disarmed or armed anew while this sat in the mailbox.
pub struct Fired {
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
        fire: impl FnOnce(Fired) + Send + 'static,
    ) {
        self.serial += 1;
        let fired = Fired { serial: self.serial };
        let task = tokio::spawn(async move {
            match due {
                Due::In(span) => time.sleep(span).await,
                Due::Awake(span) => time.sleep_awake(span).await,
                Due::At(deadline) => time.sleep_until(deadline).await,
            }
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

    /// Disarms and returns the timer that has fired, unless it was disarmed or armed again since.
    pub fn accept(&mut self, fired: Fired) -> Option<T> {
        let (timer, _) =
            self.armed.extract_if(.., |_, (serial, _)| *serial == fired.serial).next()?;
        Some(timer)
    }
}
