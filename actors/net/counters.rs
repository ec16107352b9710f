//! Network counters since the core started, for `ws_status`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use strum::{EnumCount, IntoEnumIterator};

#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, strum::EnumCount, strum::EnumIter,
)]
#[serde(rename_all = "camelCase")]
pub enum Count {
    FramesIn,
    FramesOut,
    /// Frames that their sender was not entitled to, or that came too late.
    RefusedFrames,
    /// Frames and datagrams that were oversized or could not be read.
    MalformedFrames,
    DuplicateFrames,
    /// Runs of frames that will never come.
    Gaps,
    /// Log entries that came before their ancestors. None is kept: their sender offers them again.
    OrphanEntries,
    RefusedLinks,
    RateLimited,
}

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
