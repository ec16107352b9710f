//! Collabs: one actor each, and what all modes share.
//!
//! A [`Mode`] holds the rules. The `Desk` around it numbers, deduplicates and acknowledges, and is
//! as pure as the rules are. The actor only feeds the desk and commits what comes out.

mod actor;
mod command;
pub(crate) mod desk;
mod door;
mod mode;
mod receive_cursor;
mod step;
mod summary;

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use tokio::sync::OwnedSemaphorePermit;

use crate::{
    badge,
    directory::Ties,
    dispatch::{self, Order},
    hub::Hub,
    memory,
    net::Count,
    peer,
    protocol::{
        error::Code,
        ids::{CallId, CollabId, SessionId, StationId},
        peer::Data,
        query::{Query, Response},
    },
    runtime::{Actor, Addr, Cx, Fault, Gone, Kind, Reply},
    spawn,
    store::collabs,
    supervisor,
};
use actor::Collab;
use door::Door;

pub use actor::{CollabMsg, Request, Watcher};
pub use command::{
    Addressed, Answer, Ask, Caller, Command, Denial, Draft, Founding, Invitee, Outcome, Page,
    Share, Which, not_found,
};
pub use door::Asked;
pub use mode::{Mode, ModeName, ModeTimer, Rows, Saved};
pub use receive_cursor::ReceiveCursor;
pub use step::Step;
pub use summary::{Governance, Pending, SeatSummary, Summary};

pub struct Inbound {
    pub from: StationId,
    pub ip: IpAddr,
    pub data: Data,
    /// Held until the frame is committed, which bounds what one link can queue here.
    pub permit: OwnedSemaphorePermit,
}

pub type Condition = Box<dyn Fn(&Summary) -> bool + Send>;
type Settled = Reply<Option<Arc<Summary>>>;

pub enum Msg {
    Call(CollabId, Request),
    Inbound(Inbound),
    Query(Asked, Query),
    /// A query of a session here.
    OwnQuery(Query, Reply<Option<Response>>),
    To(CollabId, CollabMsg),
    List(Reply<Vec<Arc<Summary>>>),
    /// Asks for the dispatch group that goes on, and whose master is here.
    Group(Reply<Option<CollabId>>),
    /// A session that was started as a master has made a call, or connected.
    Heard(SessionId),
    /// Answers with the collab's summary once that meets the condition, or there is none.
    Await(CollabId, Condition, Settled),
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
    awaited: Vec<(CollabId, Condition, Settled)>,
    /// The newest dispatch group, from the moment that its creation is asked for.
    group: Option<CollabId>,
    door: Door,
}

/// Runs a command once, however often the collab or the store restarts meanwhile.
pub async fn ask(
    hub: &Hub,
    id: CollabId,
    session: SessionId,
    command: Command,
) -> Result<Result<Outcome, Denial>, Gone> {
    let (caller, call) = (Caller { session, consent: None }, CallId(hub.new_uuid()));
    let request = |reply| {
        let (caller, command) = (caller.clone(), command.clone());
        Msg::Call(id, Request { caller, call, repeat: true, command, watcher: None, reply })
    };
    hub.collabs.insist(hub.time(), request).await
}

/// The dispatch group that `session` works in, or else the one whose master is here.
pub async fn group_for(hub: &Hub, session: &SessionId) -> Result<Option<CollabId>, Gone> {
    match hub.world().group_of(session) {
        None => hub.collabs.insist(hub.time(), Msg::Group).await,
        own => Ok(own),
    }
}

/// Asks that group something that is safe to ask twice. None if there is no group.
pub async fn ask_group(
    hub: &Hub,
    session: SessionId,
    order: Order,
) -> Result<Option<dispatch::Answer>, Gone> {
    let Some(id) = group_for(hub, &session).await? else { return Ok(None) };
    match ask(hub, id, session, Command::Dispatch(order)).await? {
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
            door: Door::default(),
        };
        for (id, saved) in stored {
            this.actor(cx, id);
            let me = this.hub.id;
            if let Some(summary) = saved.map(|saved| saved.revive(Rows::default()).summary(me)) {
                summary.list_crew(&this.hub);
                this.note(summary);
            }
        }
        this.publish();
        Ok(this)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: Msg) -> Result<(), Fault> {
        match msg {
            Msg::Call(id, request) => self.call(cx, id, request),
            Msg::Inbound(inbound) => self.route(cx, inbound),
            Msg::Query(asked, query) => self.answer(cx, asked, query),
            Msg::OwnQuery(query, reply) => {
                let response = self.respond(self.hub.id, query);
                cx.spawn(async move { reply.send(response.await) });
            }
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
            Msg::Await(id, condition, reply) => {
                self.awaited.push((id, condition, reply));
                self.answer_awaited();
            }
            Msg::Changed(summary) => {
                self.actor(cx, summary.id);
                if self.summaries.get(&summary.id).is_none_or(|old| old.seats != summary.seats) {
                    self.hub.memory.tell(memory::Msg::Follow(summary.id));
                }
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
        if summary.group.as_ref().is_some_and(|group| group.led_from.is_none())
            && !summary.state.has_ended()
        {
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
        } else if self.actors.contains_key(&id) || request.command.may_begin() {
            self.actor(cx, id).tell(CollabMsg::Call(request));
        } else {
            request.reply.send(Err(command::not_found(id).into()));
        }
    }

    fn publish(&mut self) {
        let mut ties = Ties::default();
        self.summaries.values().for_each(|summary| summary.add_ties(self.hub.id, &mut ties));
        let ties = Arc::new(ties);
        if self.hub.directory.ties.swap(ties.clone()) != ties {
            self.hub.peers.tell(peer::Msg::Changed);
            self.hub.supervisor.tell(supervisor::Msg::Reconsider);
        }
        self.hub.badges.tell(badge::Outdated);
        if self.summaries.values().any(|summary| summary.group.is_some()) {
            self.hub.spawner.tell(spawn::Msg::Review);
        }
        self.answer_awaited();
    }

    fn answer_awaited(&mut self) {
        for (id, is_settled, reply) in std::mem::take(&mut self.awaited) {
            match self.summaries.get(&id) {
                Some(summary) if !is_settled(summary) && !reply.is_abandoned() => {
                    self.awaited.push((id, is_settled, reply));
                }
                summary => reply.send(summary.cloned()),
            }
        }
    }
}
