//! Asks between paired stations. Each says which ids it has open, and the other fetches those that it lacks.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use waystation_protocol::{
    ask::{Ask, AskContent, MAX_INPUT_BYTES, Matter},
    error::Code,
    ids::{AskId, StationId},
    peer::{Frame, MAX_FRAME_BYTES},
    person::ActedFrom,
    query::{PeerQuery, Response},
    to_json,
};
use waystation_rules::world::LinkState;
use waystation_store::asks::Source;

use super::{Asks, orders, sources::Found};
use crate::{
    hub::Hub,
    messages::{AsksMsg, PeersMsg, QuerySource},
    peer,
    runtime::Cx,
};

/// A longer frame would close the link.
const MAX_RESPONSE_BYTES: usize = MAX_FRAME_BYTES - 1_000;
const _: () =
    assert!(MAX_INPUT_BYTES + 16_000 < MAX_RESPONSE_BYTES, "a permission request is sent whole");

#[derive(Default)]
pub(super) struct Copies {
    fetched: BTreeMap<(StationId, AskId), Arc<Ask>>,
    fetching: BTreeSet<StationId>,
    /// These are not asked again until `try_again`.
    failed: BTreeSet<StationId>,
}

impl Copies {
    pub fn keep(&mut self, ask: Arc<Ask>) {
        self.fetched.insert((ask.home, ask.id), ask);
    }

    pub fn end_fetch(&mut self, station: StationId, has_failed: bool) {
        self.fetching.remove(&station);
        if has_failed {
            self.failed.insert(station);
        }
    }

    pub fn try_again(&mut self) {
        self.failed.clear();
    }

    pub fn is_fetching(&self) -> bool {
        !self.fetching.is_empty()
    }

    /// A station's asks stay listed while its link is down for a moment, and go once it is silent.
    pub fn find(&mut self, cx: &mut Cx<Asks>, hub: &Hub, found: &mut Found) {
        let mut before = std::mem::take(&mut self.fetched);
        for station in hub.directory.paired() {
            let Some(link) = hub.directory.links.get(&station) else { continue };
            if link.state == LinkState::Silent {
                continue;
            }
            let mut missing = Vec::new();
            for &id in link.asks.iter().flatten() {
                let Some(ask) = before.remove(&(station, id)) else {
                    missing.push(id);
                    continue;
                };
                found.add_whole(Source::Copy(station, id), ask.clone());
                self.keep(ask);
            }

            let can_fetch = link.state == LinkState::Up && !self.failed.contains(&station);
            if can_fetch && !missing.is_empty() && self.fetching.insert(station) {
                cx.spawn(fetch(hub.clone(), station, missing));
            }
        }
    }
}

/// Fetches one at a time, so that long asks leave room for mail on the link.
async fn fetch(hub: Hub, station: StationId, ids: Vec<AskId>) {
    let mut has_failed = false;
    for id in ids {
        let response = peer::query(&hub, station, PeerQuery::Ask(id)).await;
        let known = hub.directory.stations.get(&station);
        match (response, known) {
            // The station's word counts for the content, and not for whose ask it is.
            (Some(Response::Ask(Some(ask))), Some(known)) => {
                let copy = Ask { id, home: station, station: known.name.clone(), ..*ask };
                hub.asks.tell(AsksMsg::Fetched(copy.into()));
            }
            // One ask that cannot be fetched must not hide those after it.
            _ if hub.world().link(station) == LinkState::Up => has_failed = true,
            _ => {
                has_failed = true;
                break;
            }
        }
    }
    hub.asks.tell(AsksMsg::FetchEnded { station, has_failed });
}

/// Answers another station's query.
pub(super) async fn serve(
    hub: Hub,
    QuerySource { from, serial, permit, .. }: QuerySource,
    query: PeerQuery,
) {
    let paired = hub.directory.stations.get(&from).filter(|known| known.paired.is_some());
    let response = match (query, paired) {
        (PeerQuery::Ask(id), Some(_)) => {
            let listed = hub.directory.asks.load();
            let own = listed.iter().find(|ask| ask.id == id && ask.home == hub.id);
            Response::Ask(own.map(|ask| Box::new(fitted(ask))))
        }
        (PeerQuery::Order(call), Some(known)) => {
            let acted_from = ActedFrom {
                instance_id: from,
                station: known.name.clone(),
                interface: call.interface,
            };
            let work = orders::carry_out(&hub, acted_from, call.id, call.order);
            Response::Order(match hub.refusals.unless_refused((from, call.id), work).await {
                Ok(reply) if to_json(&reply).len() > MAX_RESPONSE_BYTES => {
                    Err(Code::MessageTooLong
                        .because("It is too long to send.")
                        .hint("Look at it on its own station."))
                }
                outcome => outcome,
            })
        }
        _ => Response::NotGranted,
    };
    hub.peers.tell(PeersMsg::Send(from, Frame::Response { serial, response }));
    drop(permit);
}

/// An ask is shown whole or not at all. One that is too long only says that something waits here.
fn fitted(ask: &Ask) -> Ask {
    let mut ask = ask.clone();
    if to_json(&ask).len() > MAX_RESPONSE_BYTES {
        ask.content = AskContent { words: None, matter: Matter::Other, ..ask.content };
    }
    ask
}
