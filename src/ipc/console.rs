//! Reading the asks from the running core, and giving it the person's orders.

use std::{collections::BTreeMap, sync::Arc};

use waystation_protocol::{
    admin::{Admin, AdminAnswer, PairedStation, StationSessions},
    ask::Ask,
    error::{Code, Failure},
    ids::StationId,
    order::{Order, OrderReply},
    person::Interface,
};

use super::admin;
use crate::root::DataRoot;

#[derive(Clone, Default)]
pub struct Snapshot {
    /// This station's come first.
    pub sessions: Vec<StationSessions>,
    /// Oldest first.
    pub asks: Vec<Arc<Ask>>,
    pub paired: Vec<PairedStation>,
}

fn unexpected() -> Failure {
    Code::CoreVersionUnsupported.because("The core's answer is to another request.")
}

/// An ask never changes, so those in `earlier` are not fetched again.
pub async fn read(root: &DataRoot, earlier: &[Arc<Ask>]) -> Result<Snapshot, Failure> {
    let mut known: BTreeMap<_, _> = earlier.iter().map(|ask| (ask.id, ask.clone())).collect();
    // Each answer brings at least one ask that was missing.
    loop {
        let request = Admin::Console { known: known.keys().copied().collect() };
        let AdminAnswer::Console(console) = admin(root, request).await? else {
            return Err(unexpected());
        };
        known.extend(console.asks.into_iter().map(|ask| (ask.id, Arc::new(ask))));
        if let Some(asks) = console.open.iter().map(|id| known.get(id).cloned()).collect() {
            return Ok(Snapshot { sessions: console.sessions, asks, paired: console.paired });
        }
    }
}

/// With no `station`, an answer goes to its ask's home, and any other order to this station.
pub async fn order(
    root: &DataRoot,
    interface: Interface,
    station: Option<StationId>,
    order: Order,
) -> Result<OrderReply, Failure> {
    match admin(root, Admin::Order { station, interface, order }).await? {
        AdminAnswer::Order(reply) => Ok(reply),
        _ => Err(unexpected()),
    }
}
