//! What a managed collab asks of the person.

use waystation_protocol::{ask::Matter, ledger::Ledger};

use super::Managed;
use crate::{
    asks::{OpenAsk, Subject},
    world::World,
};

impl Managed {
    pub(super) fn open_asks(&self, world: &World) -> Vec<OpenAsk> {
        let state = &self.state;
        let mut asks = state.offers.asks(world, &state.topic);
        let manager = state.ledger.as_ref().and_then(Ledger::manager_member).map(|it| &it.who);
        let from = manager.map_or(&state.name, |manager| &manager.name);

        if let Some(manager) = manager.filter(|manager| manager.seat.station == world.me) {
            for request in &state.requests {
                let who = &request.who;
                asks.push(OpenAsk {
                    subject: Subject::JoinRequest {
                        manager: manager.seat.session.clone(),
                        request: request.id,
                        joiner: who.seat.session.clone(),
                    },
                    from: who.name.clone(),
                    matter: Matter::JoinRequest {
                        session: manager.name.clone(),
                        sender: world.sending_station(who.seat.station, &who.identity_name),
                    },
                });
            }
        }

        if let Some(offer) = &state.replica.offered {
            let session = &offer.to.session;
            asks.push(OpenAsk {
                subject: Subject::Handover { session: session.clone(), offer: offer.id },
                from: from.clone(),
                matter: Matter::Handover { session: world.name_of(session) },
            });
        }

        // One seat is enough to take over, and a session that is still here makes the better manager.
        let heir =
            state.seats.members().into_iter().min_by_key(|it| !world.sessions.contains_key(it));
        if let Some(reason) = self.freeze_reason()
            && let Some(position) = self.position()
            && let Some(session) = heir
        {
            asks.push(OpenAsk {
                from: from.clone(),
                matter: Matter::Freeze { session: world.name_of(&session), reason },
                subject: Subject::Freeze { session, term: position.number, reason },
            });
        }
        asks
    }
}
