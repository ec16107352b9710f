//! What a station and its sessions are called, and where the station can be reached.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{ids::StationKey, text::Name};

/// The names of a seat's station and session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Names {
    pub station: Name,
    pub session: Name,
}

/// Where a station was last seen. Like a beacon, it is only a hint of where to dial.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contact {
    pub key: StationKey,
    pub name: Name,
    /// Where it answers probes. A station gives a loopback address for itself.
    pub address: SocketAddr,
    pub link_port: u16,
}
