//! Who must be told of each kind of change.

use super::Hub;
use crate::messages::{
    AsksMsg, CollabsMsg, FilesMsg, MemoryMsg, ModelMsg, Outdated, PeersMsg, SessionsMsg,
    SupervisorMsg, SyncMsg,
};

#[derive(Clone, Copy)]
pub enum Changed {
    Config,
    /// The list of local sessions, or what is known of one.
    Sessions,
    /// Known hosts, the trust in them, or the links with them.
    Stations,
    /// A collab's summary.
    Collabs,
    /// Which sessions each dispatch group has.
    Workers,
    /// Which stations and sessions the collabs need.
    PeerInterests,
    /// The open asks.
    Asks,
    /// Anything in the store. Its last actor may have died after a commit, but before it told anyone.
    Store,
}

impl Hub {
    pub fn announce(&self, changed: Changed) {
        match changed {
            Changed::Config => {
                self.peers.tell(PeersMsg::Changed);
                self.collabs.tell(CollabsMsg::WorldChanged);
                self.janitor.tell(Outdated);
                self.sync.tell(SyncMsg::Outdated);
                self.model.tell(ModelMsg::Outdated);
            }
            Changed::Sessions => {
                self.peers.tell(PeersMsg::Changed);
                self.collabs.tell(CollabsMsg::WorldChanged);
                self.status_files.tell(Outdated);
                self.asks.tell(AsksMsg::Outdated);
                self.supervisor.tell(SupervisorMsg::Reconsider);
            }
            Changed::Stations => {
                self.sync.tell(SyncMsg::Outdated);
                self.collabs.tell(CollabsMsg::WorldChanged);
                self.asks.tell(AsksMsg::Outdated);
            }
            Changed::Workers => {
                self.collabs.tell(CollabsMsg::WorldChanged);
                self.sessions.tell(SessionsMsg::WorkersChanged);
                self.peers.tell(PeersMsg::Changed);
            }
            Changed::Collabs => {
                self.status_files.tell(Outdated);
                self.asks.tell(AsksMsg::Outdated);
            }
            Changed::Asks => {
                self.peers.tell(PeersMsg::Changed);
                self.status_files.tell(Outdated);
                self.supervisor.tell(SupervisorMsg::Reconsider);
            }
            Changed::PeerInterests => {
                self.peers.tell(PeersMsg::Changed);
                self.supervisor.tell(SupervisorMsg::Reconsider);
            }
            Changed::Store => {
                self.peers.tell(PeersMsg::Recheck);
                self.sessions.tell(SessionsMsg::Recheck);
                self.collabs.tell(CollabsMsg::Recheck);
                self.files.tell(FilesMsg::Recheck);
                self.mirror.tell(Outdated);
                self.memory.tell(MemoryMsg::Recheck);
                self.asks.tell(AsksMsg::Outdated);
            }
        }
    }
}
