//! The viewer's secrets. All are derived from the token in `run/viewer.json`, which goes nowhere itself.
//!
//! The address that is opened shows on a browser's command line, so it carries a ticket that works
//! once. The ticket buys a cookie. A browser sends a cookie to every port of its host, so this one is
//! limited to a path that no other server knows, and all pages lie under that path.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use waystation_protocol::{ids::Nonce, time::Timestamp};

/// Long enough to set up a tunnel. An address that was printed and never opened then stops working.
const TICKET_LIFETIME: Duration = Duration::from_secs(10 * 60);
pub const COOKIE_NAME: &str = "waystation";

/// 32 hex digits that only the token's holder can work out, and that say nothing of the token.
fn derive(token: Nonce, purpose: &str) -> String {
    let key = blake3::derive_key("waystation viewer", &token.0);
    hex::encode(&blake3::keyed_hash(&key, purpose.as_bytes()).as_bytes()[..16])
}

/// Compares in a time that says nothing about the secret.
fn is_same(given: &str, secret: &str) -> bool {
    blake3::hash(given.as_bytes()) == blake3::hash(secret.as_bytes())
}

/// Makes a ticket, `EXPIRY-SERIAL-SIGNATURE`. The viewer can check it without being told of it.
pub fn new_ticket(token: Nonce, now: Timestamp) -> String {
    let terms = format!("{}-{:08x}", (now + TICKET_LIFETIME).millis(), rand::random::<u32>());
    format!("{terms}-{}", signature(token, &terms))
}

fn signature(token: Nonce, terms: &str) -> String {
    derive(token, &format!("ticket {terms}"))
}

pub struct Access {
    token: Nonce,
    /// The start of each page's path, with no slash at its end.
    pub base: String,
    cookie: String,
    /// Only the owner can add to these, by one for each `waystation view`.
    used_tickets: Mutex<BTreeSet<String>>,
}

impl Access {
    pub fn new(token: Nonce) -> Self {
        Self {
            token,
            base: format!("/{}", derive(token, "path")),
            cookie: derive(token, "cookie"),
            used_tickets: Mutex::default(),
        }
    }

    /// Uses a ticket up, and returns the value for `Set-Cookie`.
    pub fn redeem(&self, ticket: &str, now: Timestamp) -> Option<String> {
        let (terms, given) = ticket.rsplit_once('-')?;
        let expiry = Timestamp::from_millis(terms.split_once('-')?.0.parse().ok()?);
        if !is_same(given, &signature(self.token, terms)) || now > expiry {
            return None;
        }
        let mut used = self.used_tickets.lock().unwrap_or_else(PoisonError::into_inner);
        if !used.insert(terms.into()) {
            return None;
        }
        // A strict cookie would be withheld after a click in a web terminal.
        Some(format!("{COOKIE_NAME}={}; Path={}/; HttpOnly; SameSite=Lax", self.cookie, self.base))
    }

    pub fn admits(&self, path: &str, cookie: &str) -> bool {
        let is_within = path.get(..self.base.len()).is_some_and(|start| is_same(start, &self.base));
        is_within && is_same(cookie, &self.cookie)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_works_once_in_its_time_and_only_for_its_viewer() {
        let token = Nonce([1; 16]);
        let now = Timestamp::from_millis(1_000_000);
        let late = now + TICKET_LIFETIME + Duration::from_secs(1);
        let access = Access::new(token);
        let ticket = new_ticket(token, now);
        assert!(access.redeem(&ticket, late).is_none());
        assert!(access.redeem(&format!("9{ticket}"), late).is_none(), "its expiry is signed");
        assert!(Access::new(Nonce([2; 16])).redeem(&ticket, now).is_none());
        assert!(access.redeem(&ticket, now).is_some());
        assert!(access.redeem(&ticket, now).is_none());
        assert!(access.redeem(&new_ticket(token, now), now).is_some());
    }
}
