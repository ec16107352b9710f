//! A session's confirmation tokens. They lapse with the session's actor.

use std::collections::VecDeque;

use waystation_protocol::{consent::Consent, ids::ConfirmToken, time::Timestamp};

/// The most tokens that a session holds. A new one replaces the oldest.
const MAX_TOKENS: usize = 64;

#[derive(Default)]
pub struct Tokens(VecDeque<(ConfirmToken, Consent, Timestamp)>);

impl Tokens {
    pub fn mint(&mut self, token: ConfirmToken, consent: Consent, now: Timestamp) -> ConfirmToken {
        while self.0.len() >= MAX_TOKENS {
            self.0.pop_front();
        }
        self.0.push_back((token, consent, now + consent.lifetime()));
        token
    }

    /// What the token stands for. It stays valid until it is spent, so a refused call costs nothing.
    pub fn redeem(&self, token: ConfirmToken, now: Timestamp) -> Option<Consent> {
        let minted = self.0.iter().find(|(minted, _, expires)| *minted == token && now < *expires);
        minted.map(|(_, consent, _)| *consent)
    }

    pub fn spend(&mut self, token: ConfirmToken) {
        self.0.retain(|(minted, ..)| *minted != token);
    }
}

#[cfg(test)]
mod tests {
    use waystation_protocol::ids::{CollabId, InviteId};

    use super::*;

    #[test]
    fn a_token_works_once_and_for_ten_minutes() {
        let consent =
            Consent::AcceptInvite(CollabId(uuid::Uuid::nil()), InviteId(uuid::Uuid::max()));
        let mut tokens = Tokens::default();
        let now = Timestamp::default();
        let token = tokens.mint(ConfirmToken([1; 8]), consent, now);
        assert_eq!(tokens.redeem(ConfirmToken([2; 8]), now), None);
        assert_eq!(tokens.redeem(token, now + std::time::Duration::from_secs(600)), None);
        assert_eq!(tokens.redeem(token, now), Some(consent));
        tokens.spend(token);
        assert_eq!(tokens.redeem(token, now), None);
    }
}
