//! Routes other stations' frames and queries to their collabs, and rate-limits those of strangers.

use std::{net::IpAddr, time::Duration};

use waystation_protocol::{
    count::Count,
    dispatch::{Candidate, DispatchMsg, Grant},
    ids::StationId,
    peer::{Ack, Frame, Opening, Payload, Refusal},
    query::{PeerQuery, Response, Vote, Wanted},
};

use super::Collabs;
use crate::{
    messages::{CollabMsg, Inbound, PeersMsg, QuerySource},
    net::{RateLimiter, RateLimits},
    runtime::{Cx, Rate},
};

/// Collabs that strangers have invited this station to, and in which nobody has taken a seat.
const MAX_STRANGE_COLLABS: usize = 128;
/// A stranger's invitations to collabs that are new here.
const NEW_COLLABS: RateLimits = RateLimits {
    per_key: Some(Rate { burst: 8, every: Duration::from_secs(30) }),
    per_address: Rate { burst: 16, every: Duration::from_secs(15) },
    in_all: Rate { burst: 32, every: Duration::from_secs(5) },
};
/// All of a stranger's invitations and requests to join. The burst allows for one call, which may
/// invite 31 sessions.
const REQUESTS: RateLimits = RateLimits {
    per_key: Some(Rate { burst: 32, every: Duration::from_secs(10) }),
    per_address: Rate { burst: 48, every: Duration::from_secs(5) },
    in_all: Rate { burst: 96, every: Duration::from_secs(2) },
};

/// An answer to a query stops growing once it lists this many collabs.
const MAX_FOUND: usize = 16;

pub(super) struct Admission {
    new_collabs: RateLimiter,
    requests: RateLimiter,
}

impl Default for Admission {
    fn default() -> Self {
        Self { new_collabs: RateLimiter::new(NEW_COLLABS), requests: RateLimiter::new(REQUESTS) }
    }
}

impl Collabs {
    pub(super) fn route(&mut self, cx: &mut Cx<Self>, inbound: Inbound) {
        let Inbound { from, ip, data, .. } = &inbound;
        let payload = serde_json::from_str(data.payload.get()).map_err(|_| Refusal::Unsupported);
        if payload.is_err() && inbound.is_from_newer {
            // A refusal would use up its number. Left unacknowledged, it comes again after an upgrade.
            return self.hub.peers.tell(PeersMsg::UnreadPayload(*from));
        }

        let id = data.collab;
        let is_new = !self.has(id);
        // Only the first frame of a stream may create a collab. A later one is left unacknowledged,
        // so it is sent again after the earlier ones.
        let is_opening =
            payload.as_ref().is_ok_and(|payload: &Payload| payload.opening().is_some());
        if is_opening && is_new && data.seq != data.floor {
            return;
        }

        let payload = payload.and_then(|payload| {
            self.check(*from, *ip, &payload, is_new)?;
            Ok(payload)
        });
        match payload {
            // Refusing here means that an unwanted frame never starts an actor.
            Err(refusal) if is_new => {
                self.hub.counters.add(Count::RefusedFrames);
                if let Some(ack) = Ack::refusing(data, refusal) {
                    self.hub.peers.tell(PeersMsg::Send(*from, Frame::Ack(ack)));
                }
            }
            payload => self.actor(cx, id).tell(CollabMsg::Inbound(inbound, payload)),
        }
    }

    /// Checks whether `payload` may reach its collab. `is_new` says that this station does not have it.
    fn check(
        &mut self,
        from: StationId,
        ip: IpAddr,
        payload: &Payload,
        is_new: bool,
    ) -> Result<(), Refusal> {
        match payload.opening() {
            Some(Opening::Managed(_) | Opening::Forum(_)) => return self.admit(from, ip, is_new),
            Some(Opening::Dispatch(_)) if self.hub.world().grants(from, Grant::Dispatch) => {
                return Ok(());
            }
            Some(Opening::Direct(_)) if self.hub.directory.is_paired(from) => return Ok(()),
            Some(Opening::Direct(_)) => return Err(Refusal::NotPaired),
            Some(Opening::Dispatch(_)) | None => {}
        }
        if is_new {
            return Err(Refusal::UnknownCollab);
        }

        match payload {
            Payload::AskJoin { .. } => self.admit(from, ip, false),
            // The config is normally reloaded when a client connects. A server has no clients, so a
            // request to spawn reloads it.
            Payload::Dispatch { msg: DispatchMsg::Spawn(_) }
                if self.hub.world().grants(from, Grant::Spawn) =>
            {
                self.hub.reload_config();
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Checks whether a request from `station` may be looked at. `is_new` says that it is for a collab
    /// that this station does not have.
    fn admit(&mut self, station: StationId, ip: IpAddr, is_new: bool) -> Result<(), Refusal> {
        let world = self.hub.world();
        if world.trusts(station) {
            return Ok(());
        }
        if !world.config.accept_strangers {
            return Err(Refusal::UnknownCollab);
        }

        let strange_collabs = self.summaries.values().filter(|summary| {
            let has_trusted_inviter = || summary.inviters.iter().any(|id| world.trusts(*id));
            summary.seats.is_empty() && summary.conversation.is_none() && !has_trusted_inviter()
        });
        let has_room = strange_collabs.count() < MAX_STRANGE_COLLABS;
        let is_collab_allowed =
            !is_new || (has_room && self.admission.new_collabs.admit(Some(station), ip));
        if is_collab_allowed && self.admission.requests.admit(Some(station), ip) {
            return Ok(());
        }
        self.hub.counters.add(Count::RateLimited);
        Err(Refusal::RateLimited)
    }

    pub(super) fn answer(
        &mut self,
        cx: &mut Cx<Self>,
        QuerySource { from, ip, serial, permit }: QuerySource,
        query: PeerQuery,
    ) {
        let admitted = match query {
            PeerQuery::Find(_) | PeerQuery::Knock(..) => self.admit(from, ip, false),
            _ => Ok(()),
        };
        let hub = self.hub.clone();
        let response = self.respond(cx, from, query);
        cx.spawn(async move {
            let response = match admitted {
                Ok(()) => response.await,
                Err(Refusal::RateLimited) => Some(Response::RateLimited),
                Err(_) => Some(Response::Found(Vec::new())),
            };
            if let Some(response) = response {
                hub.peers.tell(PeersMsg::Send(from, Frame::Response { serial, response }));
            }
            drop(permit);
        });
    }

    /// Puts `query` to the collabs that it is about. Returns None if one of their actors is down.
    pub(super) fn respond(
        &mut self,
        cx: &mut Cx<Self>,
        from: StationId,
        query: PeerQuery,
    ) -> impl Future<Output = Option<Response>> + use<> {
        let scanned = match query {
            PeerQuery::Scan {} => Some(self.answer_scan(from)),
            _ => None,
        };
        let concerned = self.summaries.values().filter(|summary| match &query {
            PeerQuery::Scan {}
            | PeerQuery::Pair { .. }
            | PeerQuery::Workplaces {}
            | PeerQuery::Ask(_)
            | PeerQuery::Workspaces {}
            | PeerQuery::Records(_)
            | PeerQuery::Order(_)
            | PeerQuery::TakeoverVote(_) => false,
            PeerQuery::Find(wanted) | PeerQuery::Knock(wanted, _) => {
                !summary.state.has_ended()
                    && match wanted {
                        Wanted::Id(id) => summary.id == *id,
                        Wanted::Name(name) => summary.name == *name,
                    }
            }
        });
        let mut actors: Vec<_> =
            concerned.filter_map(|summary| self.actors.get(&summary.id).cloned()).collect();
        if let PeerQuery::TakeoverVote(id) = query {
            actors.extend(self.existing(cx, id).cloned());
        }

        async move {
            let mut found = Vec::new();
            for actor in actors {
                match actor.ask(|reply| CollabMsg::Query(from, query.clone(), reply)).await.ok()? {
                    Some(Response::Found(more)) if found.len() < MAX_FOUND => found.extend(more),
                    Some(vote @ Response::Vote(_)) => return Some(vote),
                    _ => {}
                }
            }
            match query {
                PeerQuery::Scan {} => scanned,
                PeerQuery::Pair { .. }
                | PeerQuery::Workplaces {}
                | PeerQuery::Ask(_)
                | PeerQuery::Workspaces {}
                | PeerQuery::Records(_)
                | PeerQuery::Order(_) => None,
                PeerQuery::TakeoverVote(_) => Some(Response::Vote(Vote::NoSeat)),
                PeerQuery::Find(_) | PeerQuery::Knock(..) => Some(Response::Found(found)),
            }
        }
    }

    fn answer_scan(&self, from: StationId) -> Response {
        let world = self.hub.world();
        if world.grants(from, Grant::Dispatch) {
            return Response::Prospects(world.candidates().filter(Candidate::is_listed).collect());
        }
        self.hub.counters.add(Count::RefusedFrames);
        Response::NotGranted
    }
}
