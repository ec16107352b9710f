//! The viewer's secrets. They are derived from the token in `run/viewer.json`, which is new for each
//! run, and from the key in `run/viewer.key`. Neither goes anywhere itself.
//!
//! The address that is opened shows on a browser's command line, so it carries a ticket that works
//! once. The ticket buys a cookie. A browser sends a cookie to every port of its host, so this one is
//! limited to a path that no other server knows, and all pages lie under that path.
//!
//! While the viewer is down, another program may take its port and be sent that cookie. So a cookie
//! lasts for one run. An open page gets the next one by proving that it has a secret which it never sends.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use sha2::{Digest, Sha256};
use waystation_protocol::{ids::Nonce, time::Timestamp};

/// Long enough to set up a tunnel. An address that was printed and never opened then stops working.
const TICKET_LIFETIME: Duration = Duration::from_secs(10 * 60);

/// What a browser may do.
#[derive(Clone, Copy, Debug, PartialEq, Hash, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Rights {
    Read,
    Act,
}

impl Rights {
    /// The greater first.
    const ALL: [Self; 2] = [Self::Act, Self::Read];

    /// Each has a cookie of its own, so that opening an address that only shows takes nothing away.
    fn cookie_name(self) -> &'static str {
        match self {
            Self::Read => "waystation-read",
            Self::Act => "waystation",
        }
    }
}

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
pub fn new_ticket(token: Nonce, rights: Rights, now: Timestamp) -> String {
    let terms = format!("{}-{:08x}", (now + TICKET_LIFETIME).millis(), rand::random::<u32>());
    format!("{terms}-{}", signature(token, rights, &terms))
}

fn signature(token: Nonce, rights: Rights, terms: &str) -> String {
    derive(token, &format!("ticket {rights} {terms}"))
}

pub struct Access {
    token: Nonce,
    lasting_key: Nonce,
    /// The start of each page's path, with no slash at its end.
    pub base: String,
    /// Only the owner can add to these, by one for each `waystation view`.
    used_tickets: Mutex<BTreeSet<String>>,
}

impl Access {
    pub fn new(token: Nonce, lasting_key: Nonce) -> Self {
        Self {
            token,
            lasting_key,
            base: format!("/{}", derive(token, "path")),
            used_tickets: Mutex::default(),
        }
    }

    fn cookie(&self, rights: Rights) -> String {
        derive(self.token, &format!("cookie {rights}"))
    }

    /// A strict cookie would be withheld after a click in a web terminal.
    fn set_cookie(&self, rights: Rights) -> String {
        format!(
            "{}={}; Path={}/; HttpOnly; SameSite=Lax",
            rights.cookie_name(),
            self.cookie(rights),
            self.base
        )
    }

    /// Uses a ticket up, and returns the value for `Set-Cookie`.
    pub fn redeem(&self, ticket: &str, now: Timestamp) -> Option<String> {
        let (terms, given) = ticket.rsplit_once('-')?;
        let expiry = Timestamp::from_millis(terms.split_once('-')?.0.parse().ok()?);
        let rights = Rights::ALL
            .into_iter()
            .find(|it| is_same(given, &signature(self.token, *it, terms)))?;
        let mut used = self.used_tickets.lock().unwrap_or_else(PoisonError::into_inner);
        if now > expiry || !used.insert(terms.into()) {
            return None;
        }
        Some(self.set_cookie(rights))
    }

    /// What a request for `path` may do, given the way to look up its cookies.
    pub fn rights<'a>(
        &self,
        path: &str,
        cookie: impl Fn(&str) -> Option<&'a str>,
    ) -> Option<Rights> {
        if !is_same(path.get(..self.base.len())?, &self.base) {
            return None;
        }
        let is_shown = |rights: &Rights| {
            cookie(rights.cookie_name()).is_some_and(|it| is_same(it, &self.cookie(*rights)))
        };
        Rights::ALL.into_iter().find(is_shown)
    }

    /// What a page keeps in order to be let in by a later run.
    pub fn page_secret(&self, rights: Rights) -> String {
        derive(self.lasting_key, &format!("page {rights}"))
    }

    /// Is in every page and is never sent back, so a page can tell its next copy from another program's.
    pub fn page_mark(&self) -> String {
        derive(self.lasting_key, "mark")
    }

    /// Nobody can know it before this run, so a proof that was collected earlier is worth nothing.
    pub fn challenge(&self) -> String {
        derive(self.token, "challenge")
    }

    /// Checks a page's proof, and returns the value for `Set-Cookie`. The proof names the port, so a
    /// program on the page's old port cannot pass it on to a viewer on another.
    pub fn resume(&self, proof: &str, port: u16) -> Option<String> {
        let expected = |rights| {
            hex::encode(Sha256::digest(format!(
                "{port} {} {}",
                self.challenge(),
                self.page_secret(rights)
            )))
        };
        Rights::ALL
            .into_iter()
            .find(|rights| is_same(proof, &expected(*rights)))
            .map(|it| self.set_cookie(it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Nonce = Nonce([9; 16]);

    #[test]
    fn a_ticket_works_once_in_its_time_and_only_for_its_viewer() {
        let token = Nonce([1; 16]);
        let now = Timestamp::from_millis(1_000_000);
        let late = now + TICKET_LIFETIME + Duration::from_secs(1);
        let access = Access::new(token, KEY);
        let ticket = new_ticket(token, Rights::Act, now);
        assert!(access.redeem(&ticket, late).is_none());
        assert!(access.redeem(&format!("9{ticket}"), late).is_none(), "its expiry is signed");
        assert!(Access::new(Nonce([2; 16]), KEY).redeem(&ticket, now).is_none());
        assert_eq!(access.redeem(&ticket, now), Some(access.set_cookie(Rights::Act)));
        assert!(access.redeem(&ticket, now).is_none());
        let showing = new_ticket(token, Rights::Read, now);
        assert_eq!(access.redeem(&showing, now), Some(access.set_cookie(Rights::Read)));
    }

    #[test]
    fn a_proof_is_good_for_one_run_on_one_port_and_gives_no_new_rights() {
        let [first, second] = [1, 2].map(|run| Access::new(Nonce([run; 16]), KEY));
        let proof = format!("7330 {} {}", second.challenge(), first.page_secret(Rights::Read));
        let proof = hex::encode(Sha256::digest(proof));
        assert_eq!(second.resume(&proof, 7330), Some(second.set_cookie(Rights::Read)));
        assert_eq!([second.resume(&proof, 7331), first.resume(&proof, 7330)], [None, None]);
    }
}
