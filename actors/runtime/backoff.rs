//! A pause that doubles with each failure in a row.

use std::time::Duration;

pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// `earlier` counts the failures before this one.
    pub fn pause(&self, earlier: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(earlier)).min(self.longest)
    }
}
