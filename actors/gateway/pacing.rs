//! How long a client's next call waits after one that was costly for the other clients.

use std::time::Duration;

use waystation_protocol::ipc::Call;

/// A result of this size has kept the actors' thread for about a millisecond.
const LONG_RESULT_BYTES: usize = 32 << 10;
/// Another client's call needs the thread several times, and would otherwise wait for a long result
/// each time.
const LONG_RESULT_PAUSE: Duration = Duration::from_millis(4);
/// Text fills the store's log, and every commit waits while a full log is checkpointed. At this rate,
/// one client's texts cause about one checkpoint a second.
const TEXT_BYTES_PER_MILLISECOND: usize = 2 << 10;
/// The pause for 16,000 characters of four bytes each. A much longer text is refused, and so fills
/// no log.
const LONGEST_TEXT_PAUSE: Duration = Duration::from_millis(32);

/// The pause that a call's texts earn. It is zero for a call of the usual size.
pub(super) fn after_call(call: &Call) -> Duration {
    let texts = call.arguments.values().filter_map(|value| value.as_str());
    let bytes: usize = texts.map(str::len).sum();
    Duration::from_millis((bytes / TEXT_BYTES_PER_MILLISECOND) as u64).min(LONGEST_TEXT_PAUSE)
}

pub(super) fn after_result(json: &str) -> Duration {
    if json.len() < LONG_RESULT_BYTES { Duration::ZERO } else { LONG_RESULT_PAUSE }
}
