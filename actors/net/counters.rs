//! Network counters since the core started, for `ws_status`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use strum::{EnumCount, IntoEnumIterator};
use waystation_protocol::count::Count;

#[derive(Default)]
pub struct Counters([AtomicU64; Count::COUNT]);

impl Counters {
    pub fn add(&self, count: Count) {
        self.0[count as usize].fetch_add(1, Relaxed);
    }

    pub fn read(&self) -> std::collections::BTreeMap<Count, u64> {
        Count::iter().map(|count| (count, self.0[count as usize].load(Relaxed))).collect()
    }
}
