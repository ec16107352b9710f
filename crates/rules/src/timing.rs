//! Time as rules see it. They have no clock of their own.

use std::time::Duration;

use waystation_protocol::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    In(Duration),
    /// After this much unbroken awake time: for grace and loss, where time away is not silence.
    Awake(Duration),
    /// At a time of this station's wall clock: for expiry.
    At(Timestamp),
}

/// Times since the core started, for rules that count how long something has been silent.
#[derive(Clone, Copy, Default)]
pub struct Uptime {
    pub now: Duration,
    /// When the last sleep ended. No silence before it counts.
    pub woke: Duration,
    /// How long that sleep was.
    pub slept: Duration,
}
