//! The queries that one station has not answered yet.

use std::collections::BTreeMap;

use waystation_protocol::{
    peer::Frame,
    query::{PeerQuery, Response},
};

use crate::runtime::Reply;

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
