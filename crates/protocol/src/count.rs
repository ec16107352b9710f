//! The network events that a core counts for `ws_status`.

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
