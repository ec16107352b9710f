//! What this station tells another about itself.

use waystation_protocol::{
    VERSION,
    dispatch::Trust,
    ids::AskId,
    peer::{About, Frame},
    text::Name,
};

use super::actor::Peer;
use super::pairing;

/// The most sessions that one station may list.
pub(super) const MAX_CARDS: usize = 256;
const _: () =
    assert!(MAX_CARDS >= crate::session::MAX_SESSIONS, "a station can list all its sessions");

impl Peer {
    pub(super) fn about(&self) -> About {
        let config = self.hub.config();
        let directory = &self.hub.directory;
        let is_trusted = directory.trust(self.station) == Trust::Trusted;
        let is_admitted = super::is_admitted(&self.hub, self.station);
        let mut cards = Vec::new();
        if is_admitted {
            for (id, session) in directory.sessions.all().iter().take(MAX_CARDS) {
                let mut card = session.card(id);
                // A stranger may see that a session exists, but not its name or whether it is busy.
                if !is_trusted {
                    card.name = None;
                    card.presence = None;
                }
                cards.push(card);
            }
        }

        About {
            answers: 0,
            name: config.identity_name.clone(),
            version: Name::fitted(VERSION),
            port: config.startup.port(),
            link_port: directory.link_port.load().number(),
            sessions: cards,
            run: Some(self.hub.run),
            key_file: self.hub.env.locations.key_file,
            asks: self.own_asks(),
            memory: if config.memory.is_synced() && directory.is_paired(self.station) {
                directory.memory_version.load().as_deref().copied()
            } else {
                None
            },
            paired: if directory.is_paired(self.station) {
                Some(pairing::for_paired(&self.hub))
            } else {
                None
            },
        }
    }

    /// Copies are never passed on, so that only stations which are paired with its home list an ask.
    fn own_asks(&self) -> Vec<AskId> {
        if !self.hub.directory.is_paired(self.station) {
            return Vec::new();
        }
        let listed = self.hub.directory.asks.load();
        listed.iter().filter(|ask| ask.home == self.hub.id).map(|ask| ask.id).collect()
    }

    /// Tells the station about this one, if there is anything new to tell.
    pub(super) fn introduce(&mut self) {
        if self.lines.current().is_none() {
            return;
        }
        let about = self.about();
        if self.last_about.as_ref() != Some(&about) {
            self.last_about = Some(about.clone());
            self.lines.send(&self.hub, &Frame::About(about));
        }
    }
}
