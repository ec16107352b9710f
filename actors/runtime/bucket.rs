//! A token bucket, for pacing pushes and rate-limiting strangers.

use std::time::Duration;

use tokio::time::Instant;

/// `burst` at once, then one each `every`.
#[derive(Clone, Copy)]
pub struct Rate {
    pub burst: u32,
    pub every: Duration,
}

pub struct Bucket {
    rate: Rate,
    /// When every token taken so far will have been put back.
    full_at: Instant,
}

impl Bucket {
    pub fn full(rate: Rate) -> Self {
        Self { rate, full_at: Instant::now() }
    }

    /// How long until a token can be taken.
    pub fn wait(&self) -> Duration {
        let owed = self.full_at.saturating_duration_since(Instant::now());
        owed.saturating_sub(self.rate.every * (self.rate.burst - 1))
    }

    pub fn take(&mut self) -> bool {
        let available = self.wait().is_zero();
        if available {
            self.full_at = self.full_at.max(Instant::now()) + self.rate.every;
        }
        available
    }

    pub fn is_full(&self) -> bool {
        self.full_at <= Instant::now()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_followed_by_the_steady_rate() {
        let every = Duration::from_secs(2);
        let mut bucket = Bucket::full(Rate { burst: 3, every });
        assert_eq!([(); 4].map(|()| bucket.take()), [true, true, true, false]);
        assert_eq!(bucket.wait(), every);
        tokio::time::advance(every).await;
        assert_eq!([(); 2].map(|()| bucket.take()), [true, false]);
    }
}
