//! Messages for the actor that finds stations.

use std::{net::SocketAddr, time::Duration};

use waystation_protocol::beacon::Beacon;

use crate::runtime::Reply;

pub enum DiscoveryMsg {
    /// Probes these addresses until one answers.
    Ping(Vec<SocketAddr>, Reply<ProbeAnswers>),
    /// Probes everywhere.
    Scan(Reply<ProbeAnswers>),
    Announce,
    /// A station cannot be dialled: it may have moved.
    Seek,
    Resolved(u32, Vec<SocketAddr>),
    Datagram(Vec<u8>, SocketAddr, Reply<()>),
}

pub type ProbeAnswers = Result<Vec<ProbeAnswer>, String>;

pub struct ProbeAnswer {
    pub beacon: Beacon,
    pub rtt: Duration,
}
