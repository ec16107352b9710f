//! Mail that is on its way to the model in a reply or a hook's output. It is `seen` only once it
//! has been written, and nothing else carries it meanwhile.

use std::collections::BTreeMap;

use super::{Seat, SeatMsg};
use crate::{
    protocol::{delivery::Stage, ids::Cursor, ipc::HandoverId},
    runtime::{Addr, Cx},
    store::inbox,
};

/// Whoever holds this owes the seat word of the outcome. Dropping it says "not written".
pub struct Handover {
    pub id: HandoverId,
    seat: Addr<Seat>,
    written: bool,
}

impl Handover {
    pub fn settle(mut self, written: bool) {
        self.written = written;
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        self.seat.tell(SeatMsg::Settle(self.id, self.written));
    }
}

pub(super) struct Leases {
    open: BTreeMap<HandoverId, Vec<Cursor>>,
    last: u64,
}

impl Leases {
    /// Starts at a random number, so that a predecessor's handover settles none of these.
    pub fn new(random: [u8; 4]) -> Self {
        Self { open: BTreeMap::new(), last: u32::from_le_bytes(random).into() }
    }

    fn grant(&mut self, seat: &Addr<Seat>, cursors: Vec<Cursor>) -> Handover {
        self.last += 1;
        let id = HandoverId(self.last);
        self.open.insert(id, cursors);
        Handover { id, seat: seat.clone(), written: false }
    }

    pub fn cursors(&self) -> impl Iterator<Item = Cursor> {
        self.open.values().flatten().copied()
    }
}

impl Seat {
    pub(super) fn lease(&mut self, cx: &Cx<Self>, cursors: Vec<Cursor>) -> Handover {
        let offered = cursors.clone();
        self.hub.update_later(move |tx| inbox::offer(tx, &offered).map(drop));
        if let Some(bridge) = &mut self.bridge {
            bridge.gate.note_other_offer(&cursors);
        }
        self.leases.grant(&cx.me, cursors)
    }

    pub(super) async fn settle(&mut self, cx: &mut Cx<Self>, handover: HandoverId, written: bool) {
        match self.leases.open.remove(&handover) {
            Some(cursors) if written => self.record(cx, cursors, Stage::Seen).await,
            Some(_) => self.look_again(cx),
            None => {}
        }
    }
}
