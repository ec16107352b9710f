//! Times how long each of many things has been silent. They share one limit, so one timer serves
//! them all.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::timing::Uptime;

pub(super) struct Watch<K> {
    since: BTreeMap<K, Duration>,
    queue: BTreeSet<(Duration, K)>,
}

impl<K> Default for Watch<K> {
    fn default() -> Self {
        Self { since: BTreeMap::new(), queue: BTreeSet::new() }
    }
}

impl<K: Clone + Ord> Watch<K> {
    pub fn restart(&mut self, key: &K, uptime: Uptime) {
        self.stop(key);
        self.start(key, uptime);
    }

    /// Starts to time `key`, unless that is under way.
    pub fn start(&mut self, key: &K, uptime: Uptime) {
        if !self.since.contains_key(key) {
            self.since.insert(key.clone(), uptime.now);
            self.queue.insert((uptime.now, key.clone()));
        }
    }

    pub fn is_running(&self, key: &K) -> bool {
        self.since.contains_key(key)
    }

    pub fn stop(&mut self, key: &K) {
        if let Some((key, since)) = self.since.remove_entry(key) {
            self.queue.remove(&(since, key));
        }
    }

    /// How long until the first key has been silent for `span`. That moment never moves closer, so
    /// a timer that was set for it may fire early, but never late.
    pub fn wait(&self, span: Duration, uptime: Uptime) -> Option<Duration> {
        let (since, _) = self.queue.first()?;
        Some((uptime.woke.max(*since) + span).saturating_sub(uptime.now))
    }

    /// Removes and returns the keys that have been silent for `span`, but no more than one step should
    /// deal with. The timer is then due again at once.
    pub fn take_some_due(&mut self, span: Duration, uptime: Uptime) -> Vec<K> {
        const MOST: usize = 32;
        std::iter::from_fn(|| self.take_due(span, uptime)).take(MOST).collect()
    }

    /// Removes and returns the next key that has been silent for `span`.
    pub fn take_due(&mut self, span: Duration, uptime: Uptime) -> Option<K> {
        if !self.wait(span, uptime)?.is_zero() {
            return None;
        }
        let (_, key) = self.queue.pop_first()?;
        self.since.remove(&key);
        Some(key)
    }
}
