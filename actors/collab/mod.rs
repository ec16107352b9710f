//! Collabs: one actor each, and what all modes share.
//!
//! A [`Mode`] holds the rules. The `Desk` around it numbers, deduplicates and acknowledges, and is
//! as pure as the rules are. The actor only feeds the desk and commits what comes out.

mod actor;
mod command;
pub(crate) mod desk;
mod mode;
mod receive_cursor;
mod step;
mod summary;

use std::{collections::BTreeMap, net::IpAddr, sync::Arc, time::Duration};

use tokio::sync::OwnedSemaphorePermit;

use crate::{
    directory::Ties,
    dispatch::{self, Order},
    hub::Hub,
    net::{Count, Ration, Rations},
    peer,
    protocol::{
        error::Code,
        ids::{CallId, CollabId, SessionId, StationId},
        ledger::SeatState,
        peer::{Ack, Data, Frame, Payload, Refusal},
    },
    runtime::{Actor, Addr, Cx, Fault, Gone, Kind, Rate, Reply},
    store::collabs,
};
use actor::Collab;

pub use actor::{CollabMsg, Request, Watcher};
pub use command::{
    Addressed, Answer, Caller, Command, Denial, Draft, Invitee, Outcome, Page, Which,
};
pub use mode::{Mode, ModeName, ModeTimer, Rows, Saved};
pub use receive_cursor::ReceiveCursor;
pub use step::Step;
pub use summary::{Pending, SeatSummary, Summary};

/// Collabs that strangers have invited this station to, and in which nobody has taken a seat.
const MAX_STRANGE_COLLABS: usize = 128;
/// A stranger's invitations to collabs that are new here.
const NEW_COLLABS: Rations = Rations {
    per_key: Rate { burst: 8, every: Duration::from_secs(30) },
    per_address: Rate { burst: 16, every: Duration::from_secs(15) },
    in_all: Rate { burst: 32, every: Duration::from_secs(5) },
};
/// All of a stranger's invitations. One call may name 31 sessions.
const INVITATIONS: Rations = Rations {
    per_key: Rate { burst: 32, every: Duration::from_secs(10) },
    per_address: Rate { burst: 48, every: Duration::from_secs(5) },
    in_all: Rate { burst: 96, every: Duration::from_secs(2) },
};

pub struct Inbound {
    pub from: StationId,
    pub ip: IpAddr,
    pub data: Data,
    /// Held until the frame is committed, which bounds what one link can queue here.
    pub permit: OwnedSemaphorePermit,
}

pub enum Msg {
    Call(CollabId, Request),
    Inbound(Inbound),
    To(CollabId, CollabMsg),
    List(Reply<Vec<Arc<Summary>>>),
    /// Asks for the dispatch group that goes on.
    Group(Reply<Option<CollabId>>),
    /// A session that was started as a master has made a call, or connected.
    Heard(SessionId),
    /// Answers once the session's seat is no longer joining: whether it is a member.
    AwaitSeat(CollabId, SessionId, Reply<bool>),
    /// A collab has committed a change.
    Changed(Summary),
    /// Sessions, links, trust or the config have changed.
    WorldChanged,
    /// The store may hold something that nobody has told us of.
    Recheck,
    /// The actor has no collab, and has stopped.
    Vacant(CollabId),
}

pub struct Collabs {
    hub: Hub,
    actors: BTreeMap<CollabId, Addr<Collab>>,
    summaries: BTreeMap<CollabId, Arc<Summary>>,
    awaited: Vec<(CollabId, SessionId, Reply<bool>)>,
    /// The newest dispatch group, from the moment that its creation is asked for.
    group: Option<CollabId>,
    new_collabs: Ration,
    invitations: Ration,
}

/// Asks the dispatch group something that is safe to ask twice. None if there is no group.
pub async fn ask_group(
    hub: &Hub,
    session: SessionId,
    order: Order,
) -> Result<Option<dispatch::Answer>, Gone> {
    let Some(id) = hub.collabs.insist(hub.time(), Msg::Group).await? else { return Ok(None) };
    let (caller, call) = (Caller { session, consent: None }, CallId(hub.new_uuid()));
    let request = |reply| {
        let (caller, command) = (caller.clone(), Command::Dispatch(order.clone()));
        Msg::Call(id, Request { caller, call, repeat: true, command, watcher: None, reply })
    };
    match hub.collabs.insist(hub.time(), request).await? {
        Ok(Outcome::Dispatch(answer)) => Ok(Some(answer)),
        _ => Err(Gone),
    }
}

impl Actor for Collabs {
    const KIND: Kind = Kind::Collabs;
    type Args = Hub;
    type Msg = Msg;
    type Timer = ();

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        let stored = hub.read(collabs::list).await?;
        let mut this = Self {
            hub,
            actors: BTreeMap::new(),
            summaries: BTreeMap::new(),
            awaited: Vec::new(),
            group: None,
            new_collabs: Ration::new(NEW_COLLABS),
            invitations: Ration::new(INVITATIONS),
        };
        for (id, saved) in stored {
            this.actor(cx, id);
            saved.into_iter().for_each(|saved| this.note(saved.revive(Rows::default()).summary()));
        }
        this.publish();
        Ok(this)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: Msg) -> Result<(), Fault> {
        match msg {
            Msg::Call(id, request) => self.call(cx, id, request),
            Msg::Inbound(inbound) => self.route(cx, inbound),
            Msg::To(id, msg) => match self.actors.get(&id) {
                Some(actor) => actor.tell(msg),
                None if matches!(msg, CollabMsg::Hint(..)) => {
                    self.hub.counters.add(Count::RefusedFrames);
                }
                None => {}
            },
            Msg::List(reply) => reply.send(self.summaries.values().cloned().collect()),
            Msg::Group(reply) => reply.send(self.live_group()),
            Msg::Heard(session) => {
                if let Some(group) = self.live_group() {
                    self.actor(cx, group).tell(CollabMsg::Heard(session));
                }
            }
            Msg::AwaitSeat(id, session, reply) => {
                self.awaited.push((id, session, reply));
                self.answer_awaited();
            }
            Msg::Changed(summary) => {
                self.actor(cx, summary.id);
                self.note(summary);
                self.publish();
            }
            Msg::WorldChanged => self.actors.values().for_each(|a| a.tell(CollabMsg::Observe)),
            Msg::Recheck => self.actors.values().for_each(|actor| actor.tell(CollabMsg::Chores)),
            Msg::Vacant(id) => {
                self.actors.remove(&id);
                self.summaries.remove(&id);
                self.publish();
            }
        }
        Ok(())
    }
}

impl Collabs {
    fn actor(&mut self, cx: &mut Cx<Self>, id: CollabId) -> &Addr<Collab> {
        self.actors.entry(id).or_insert_with(|| {
            let actor = Addr::default();
            cx.supervise(id, &actor, (self.hub.clone(), id));
            actor
        })
    }

    fn note(&mut self, summary: Summary) {
        if summary.group.is_some() && !summary.state.has_ended() {
            self.group = Some(summary.id);
        }
        self.summaries.insert(summary.id, Arc::new(summary));
    }

    fn live_group(&self) -> Option<CollabId> {
        let goes_on =
            |id: &CollabId| self.summaries.get(id).is_none_or(|summary| !summary.state.has_ended());
        self.group.filter(|id| self.actors.contains_key(id) && goes_on(id))
    }

    fn call(&mut self, cx: &mut Cx<Self>, mut id: CollabId, request: Request) {
        // A station has one group, so a second master meets the first one's.
        let creates_group = matches!(request.command, Command::Dispatch(Order::Create { .. }));
        if creates_group {
            id = *self.group.insert(self.live_group().unwrap_or(id));
        }
        if self.hub.runtime.health.load().is_parked(Kind::Collab, &id) {
            let failure = Code::InternalError.because("This collab keeps failing, and is parked.");
            request.reply.send(Err(failure.into()));
        } else if self.actors.contains_key(&id)
            || creates_group
            || matches!(request.command, Command::Create { .. })
        {
            self.actor(cx, id).tell(CollabMsg::Call(request));
        } else {
            request.reply.send(Err(command::not_found(id).into()));
        }
    }

    fn route(&mut self, cx: &mut Cx<Self>, inbound: Inbound) {
        let Inbound { from, ip, data, .. } = &inbound;
        let payload = serde_json::from_str(data.payload.get()).map_err(|_| Refusal::Unsupported);
        let (id, is_new) = (data.collab, !self.actors.contains_key(&data.collab));
        let payload = match payload {
            Ok(Payload::Invite(_)) if is_new && data.seq != data.floor => return,
            Ok(invite @ Payload::Invite(_)) => self.admit(*from, *ip, is_new).map(|()| invite),
            Ok(_) if is_new => Err(Refusal::UnknownCollab),
            payload => payload,
        };
        match payload {
            Err(refusal) if is_new => {
                self.hub.counters.add(Count::RefusedFrames);
                if let Some(ack) = Ack::turn_away(data, refusal) {
                    self.hub.peers.tell(peer::Msg::Send(*from, Frame::Ack(ack)));
                }
            }
            payload => self.actor(cx, id).tell(CollabMsg::Inbound(inbound, payload)),
        }
    }

    /// Whether an invitation from `station` may be looked at.
    fn admit(&mut self, station: StationId, ip: IpAddr, is_new: bool) -> Result<(), Refusal> {
        let world = self.hub.world();
        if world.trusts(station) {
            return Ok(());
        }
        if !world.config.accept_strangers {
            return Err(Refusal::UnknownCollab);
        }
        let strange =
            self.summaries.values().filter(|s| s.seats.is_empty() && !world.trusts(s.home));
        let has_room = strange.count() < MAX_STRANGE_COLLABS;
        if (!is_new || (has_room && self.new_collabs.admit(Some(station), ip)))
            && self.invitations.admit(Some(station), ip)
        {
            return Ok(());
        }
        self.hub.counters.add(Count::RateLimited);
        Err(Refusal::RateLimited)
    }

    fn publish(&mut self) {
        let mut ties = Ties::default();
        self.summaries.values().for_each(|summary| summary.add_ties(self.hub.id, &mut ties));
        let ties = Arc::new(ties);
        if self.hub.directory.ties.swap(ties.clone()) != ties {
            self.hub.peers.tell(peer::Msg::Changed);
        }
        self.answer_awaited();
    }

    fn answer_awaited(&mut self) {
        for (id, session, reply) in std::mem::take(&mut self.awaited) {
            match self.summaries.get(&id).and_then(|s| s.seats.get(&session)).map(|s| s.state) {
                Some(SeatState::Joining) if reply.is_abandoned() => {}
                Some(SeatState::Joining) => self.awaited.push((id, session, reply)),
                state => reply.send(state == Some(SeatState::Member)),
            }
        }
    }
}
