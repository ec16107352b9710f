//! The collabs' actors, and their parent.
//!
//! The rules are in `waystation_rules`. An actor only feeds its collab's machine, and commits what
//! comes out.

mod actor;
mod admission;
mod asking;

use std::{collections::BTreeMap, sync::Arc};

use waystation_protocol::{count::Count, error::Code, ids::CollabId};
use waystation_rules::{
    collab::Collab,
    mode::Rows,
    request::{RequestKind, not_found},
    summary::{PeerInterests, Summary},
};
use waystation_store::collabs;

use crate::{
    hub::{Changed, Hub},
    messages::{CollabCall, CollabMsg, CollabsMsg, Condition, MemoryMsg, Settled, SpawnerMsg},
    runtime::{Actor, Cx, Fault, Kind, Mailbox},
};
use actor::CollabActor;
use admission::Admission;
pub use asking::{group_for, overview, query, request};

pub struct Collabs {
    hub: Hub,
    actors: BTreeMap<CollabId, Mailbox<CollabMsg>>,
    summaries: BTreeMap<CollabId, Arc<Summary>>,
    awaited: Vec<(CollabId, Condition, Settled)>,
    /// The newest dispatch group, from the moment that its creation is asked for.
    group: Option<CollabId>,
    admission: Admission,
}

impl Actor for Collabs {
    const KIND: Kind = Kind::Collabs;
    type Args = Hub;
    type Msg = CollabsMsg;
    type Timer = ();

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        let stored = hub.read(collabs::list).await?;
        let mut this = Self {
            hub,
            actors: BTreeMap::new(),
            summaries: BTreeMap::new(),
            awaited: Vec::new(),
            group: None,
            admission: Admission::default(),
        };
        for (id, saved) in stored {
            this.actor(cx, id);
            let me = this.hub.id;
            if let Some(summary) =
                saved.map(|saved| Collab::load(saved, Rows::default()).mode().summary(me))
            {
                publish_workers(&this.hub, &summary);
                this.note(summary);
            }
        }
        this.publish();
        Ok(this)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: CollabsMsg) -> Result<(), Fault> {
        match msg {
            CollabsMsg::Call(id, request) => self.call(cx, id, request),
            CollabsMsg::Inbound(inbound) => self.route(cx, inbound),
            CollabsMsg::Query(asked, query) => self.answer(cx, asked, query),
            CollabsMsg::OwnQuery(query, reply) => {
                let response = self.respond(self.hub.id, query);
                cx.spawn(async move { reply.send(response.await) });
            }
            CollabsMsg::To(id, msg) => match self.actors.get(&id) {
                Some(actor) => actor.tell(msg),
                None if matches!(msg, CollabMsg::Hint(..)) => {
                    self.hub.counters.add(Count::RefusedFrames);
                }
                None => {}
            },
            CollabsMsg::List(reply) => reply.send(self.summaries.values().cloned().collect()),
            CollabsMsg::Group(reply) => reply.send(self.live_group()),
            CollabsMsg::Heard(session) => {
                if let Some(group) = self.live_group() {
                    self.actor(cx, group).tell(CollabMsg::Heard(session));
                }
            }
            CollabsMsg::Await(id, condition, reply) => {
                self.awaited.push((id, condition, reply));
                self.answer_awaited();
            }
            CollabsMsg::Changed(summary) => {
                self.actor(cx, summary.id);
                if self.summaries.get(&summary.id).is_none_or(|old| old.seats != summary.seats) {
                    self.hub.memory.tell(MemoryMsg::Follow(summary.id));
                }
                self.note(summary);
                self.publish();
            }
            CollabsMsg::WorldChanged => {
                self.actors.values().for_each(|a| a.tell(CollabMsg::Observe))
            }
            CollabsMsg::Recheck => {
                self.actors.values().for_each(|actor| actor.tell(CollabMsg::ReportProgress))
            }
            CollabsMsg::Vacant(id) => {
                self.actors.remove(&id);
                self.summaries.remove(&id);
                self.publish();
            }
        }
        Ok(())
    }
}

impl Collabs {
    fn actor(&mut self, cx: &mut Cx<Self>, id: CollabId) -> &Mailbox<CollabMsg> {
        self.actors.entry(id).or_insert_with(|| {
            let actor = Mailbox::default();
            cx.supervise::<CollabActor>(id, &actor, (self.hub.clone(), id));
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

    fn call(&mut self, cx: &mut Cx<Self>, mut id: CollabId, request: CollabCall) {
        // A station has one group, so a second master meets the first one's.
        let creates_group = request.kind == RequestKind::OpenGroup;
        if creates_group {
            id = *self.group.insert(self.live_group().unwrap_or(id));
        }
        if self.hub.runtime.health.load().is_parked(Kind::Collab, &id) {
            let failure = Code::InternalError.because("This collab keeps failing, and is parked.");
            request.work.refuse(failure);
        } else if self.actors.contains_key(&id)
            || creates_group
            || request.kind == RequestKind::Open
        {
            self.actor(cx, id).tell(CollabMsg::Call(request));
        } else {
            request.work.refuse(not_found(id));
        }
    }

    fn publish(&mut self) {
        let mut interests = PeerInterests::default();
        self.summaries
            .values()
            .for_each(|summary| summary.add_interests(self.hub.id, &mut interests));
        let interests = Arc::new(interests);
        if self.hub.directory.interests.swap(interests.clone()) != interests {
            self.hub.announce(Changed::PeerInterests);
        }
        self.hub.announce(Changed::Collabs);
        if self.summaries.values().any(|summary| summary.group.is_some()) {
            self.hub.spawner.tell(SpawnerMsg::Review);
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

/// Lets other groups know which sessions this one has.
fn publish_workers(hub: &Hub, summary: &Summary) {
    let Some(workers) = summary.local_workers(hub.id) else { return };
    let entry = if workers.is_empty() { None } else { Some(workers) };
    if hub.directory.group_workers.set(&summary.id, entry) {
        hub.announce(Changed::Workers);
    }
}
