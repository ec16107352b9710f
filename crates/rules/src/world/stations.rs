//! Another station, and the link with it.

use std::{collections::BTreeSet, net::SocketAddr};

use serde::{Deserialize, Serialize};
use waystation_protocol::ids::Nonce;
use waystation_protocol::{
    direct::ForPaired,
    dispatch::{Grant, Trust},
    ids::{AskId, KeyFileId, StationKey},
    session::SessionCard,
    text::Name,
    time::Timestamp,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Station {
    pub key: StationKey,
    pub name: Name,
    /// Where it answers probes.
    pub address: SocketAddr,
    pub link_port: u16,
    /// Name and address came over a link, so no datagram may change them.
    pub verified: bool,
    /// A person added it, so it is never forgotten to make room.
    pub added: bool,
    pub last_seen: Timestamp,
    #[serde(default)]
    pub grants: BTreeSet<Grant>,
    #[serde(default)]
    pub key_files: KeyFiles,
    /// Set if it is the same person's. It holds what the station last told this one, which lets mail
    /// be addressed to its sessions while it is offline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paired: Option<ForPaired>,
    #[serde(skip)]
    pub trust: Trust,
    /// Other link addresses that datagrams have claimed for it, newest last.
    #[serde(skip)]
    pub other_addresses: Vec<SocketAddr>,
}

impl Station {
    pub fn link_addresses(&self) -> Vec<SocketAddr> {
        let its_own = self.paired.iter().flat_map(|paired| &paired.addresses).copied();
        let on_its_port =
            its_own.chain([self.address.ip()]).map(|ip| SocketAddr::new(ip, self.link_port));
        let all = self.other_addresses.iter().copied().chain(on_its_port);
        all.filter(|at| at.port() != 0).collect()
    }
}

/// The copies of its key file that a station has run from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyFiles {
    /// In the order in which they were first met.
    met: Vec<KeyFileId>,
    current: Option<KeyFileId>,
}

impl KeyFiles {
    const MAX: usize = 8;

    /// Notes that the station now runs from `file`, and says whether that is a change.
    pub fn note(&mut self, file: KeyFileId) -> Option<KeyFileChange> {
        let is_known = self.met.contains(&file);
        if !is_known {
            if self.met.len() >= Self::MAX {
                self.met.remove(0);
            }
            self.met.push(file);
        }
        match self.current.replace(file) {
            None => None,
            Some(before) if before == file => None,
            Some(_) if is_known => Some(KeyFileChange::Returned),
            Some(_) => Some(KeyFileChange::New),
        }
    }

    /// The rank of `file`: lowest for the one that was met first, and highest for one that never
    /// was.
    pub fn seniority(&self, file: Option<KeyFileId>) -> usize {
        self.met.iter().position(|met| Some(*met) == file).unwrap_or(usize::MAX)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyFileChange {
    /// A move and a restore look like this, and so does a copy whose original is switched off.
    New,
    /// One that another had replaced is back, so both exist.
    Returned,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LinkState {
    Up,
    /// The first attempt is under way.
    #[default]
    Connecting,
    Down,
    /// Down for `sessionSeatTimeoutMs`.
    Silent,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LinkInfo {
    /// Mail waits, because one of the two stations is of a release that is too old for the other.
    pub needs_upgrade: bool,
    pub state: LinkState,
    pub sessions: Vec<SessionCard>,
    /// Its open asks, as it last said. None until it has.
    pub asks: Option<Vec<AskId>>,
    /// The version of its memory, if it keeps that in step with this station's.
    pub memory: Option<Nonce>,
}
