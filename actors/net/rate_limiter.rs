//! Rate limits on strangers. New keys are free and new addresses are cheap, so there is a limit for each
//! key, one for each address, and one for all together.

use std::{collections::BTreeMap, net::IpAddr};

use waystation_protocol::ids::StationId;

use crate::runtime::{Bucket, Rate};

/// Past this many keys or addresses, those whose buckets are full again are forgotten.
const TIDY_AT: usize = 256;

#[derive(Clone, Copy)]
pub struct RateLimits {
    /// None where no key is known yet.
    pub per_key: Option<Rate>,
    pub per_address: Rate,
    pub in_all: Rate,
}

pub struct RateLimiter {
    limits: RateLimits,
    keys: BTreeMap<StationId, Bucket>,
    addresses: BTreeMap<IpAddr, Bucket>,
    all: Bucket,
}

impl RateLimiter {
    pub fn new(limits: RateLimits) -> Self {
        let all = Bucket::full(limits.in_all);
        Self { limits, keys: BTreeMap::new(), addresses: BTreeMap::new(), all }
    }

    /// A refused request uses up nothing, so one noisy stranger cannot spend the others' share.
    pub fn admit(&mut self, key: Option<StationId>, address: IpAddr) -> bool {
        let own = key.and_then(|key| self.keys.get(&key));
        let buckets = [own, self.addresses.get(&address), Some(&self.all)];
        if buckets.into_iter().flatten().any(|bucket| !bucket.wait().is_zero()) {
            return false;
        }
        if let Some(key) = key
            && let Some(rate) = self.limits.per_key
        {
            charge(&mut self.keys, key, rate);
        }
        charge(&mut self.addresses, address, self.limits.per_address);
        self.all.take()
    }
}

fn charge<K: Ord>(buckets: &mut BTreeMap<K, Bucket>, who: K, rate: Rate) {
    if buckets.len() >= TIDY_AT {
        buckets.retain(|_, bucket| !bucket.is_full());
    }
    buckets.entry(who).or_insert_with(|| Bucket::full(rate)).take();
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn fresh_keys_and_addresses_do_not_get_round_the_limits() {
        let rate = |burst| Rate { burst, every: Duration::from_secs(3600) };
        let limits = RateLimits { per_key: Some(rate(2)), per_address: rate(4), in_all: rate(6) };
        let mut limiter = RateLimiter::new(limits);
        let mut admitted = |who: fn(u8) -> (u8, u8)| {
            let admit =
                |(key, host)| limiter.admit(Some(StationId([key; 16])), [10, 0, 0, host].into());
            (1..20).map(who).map(admit).filter(|admitted| *admitted).count()
        };
        assert_eq!(admitted(|_| (0, 0)), 2);
        assert_eq!(admitted(|n| (n, 0)), 2);
        assert_eq!(admitted(|n| (n + 50, n)), 2);
    }
}
