//! The queries that one station has not answered yet, and who answers those that it asks.

use std::collections::BTreeMap;

use waystation_protocol::{
    peer::Frame,
    query::{PeerQuery, Response},
};

use super::actor::Peer;
use crate::{
    messages::{AsksMsg, CollabsMsg, PeersMsg, QuerySource, SyncMsg},
    runtime::{Cx, Reply},
    session,
};

pub struct Queries {
    open: BTreeMap<u32, (PeerQuery, Reply<Option<Response>>)>,
    last: u32,
}

impl Queries {
    /// Starts at a random serial number, so that a late answer to an earlier actor's query is not
    /// taken for the answer to a new one.
    pub fn new(random: [u8; 4]) -> Self {
        Self { open: BTreeMap::new(), last: u32::from_le_bytes(random) }
    }

    pub fn open(&mut self, query: PeerQuery, reply: Reply<Option<Response>>) -> Frame {
        self.last = self.last.wrapping_add(1);
        self.open.insert(self.last, (query.clone(), reply));
        Frame::Query { serial: self.last, query }
    }

    pub fn frames(&self) -> impl Iterator<Item = Frame> {
        self.open.iter().map(|(&serial, (query, _))| Frame::Query { serial, query: query.clone() })
    }

    pub fn answer(&mut self, serial: u32, response: Response) {
        if let Some((_, reply)) = self.open.remove(&serial) {
            reply.send(Some(response));
        }
    }

    pub fn tidy(&mut self) {
        self.open.retain(|_, (_, reply)| !reply.is_abandoned());
    }
}

impl Peer {
    pub(super) fn answer(&self, cx: &mut Cx<Self>, source: QuerySource, query: PeerQuery) {
        let hub = self.hub.clone();
        match query {
            PeerQuery::Pair { secret, attempt } => {
                hub.peers.tell(PeersMsg::Redeem { source, secret, attempt })
            }
            PeerQuery::Workplaces {} => {
                cx.spawn(async move {
                    let QuerySource { from, serial, permit, .. } = source;
                    let response = if hub.directory.is_paired(from) {
                        Response::Workplaces(session::workplaces(&hub).await)
                    } else {
                        Response::NotGranted
                    };
                    hub.peers.tell(PeersMsg::Send(from, Frame::Response { serial, response }));
                    drop(permit);
                });
            }
            PeerQuery::Ask(_) | PeerQuery::Order(_) => hub.asks.tell(AsksMsg::Query(source, query)),
            PeerQuery::Workspaces {} | PeerQuery::Records(_) => {
                hub.sync.tell(SyncMsg::Query(source, query))
            }
            query => hub.collabs.tell(CollabsMsg::Query(source, query)),
        }
    }
}
