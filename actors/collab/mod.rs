//! The collabs' actors, and their parent.
//!
//! The rules are in `waystation_rules`. An actor only feeds its collab's machine, and commits what
//! comes out.

mod actor;
mod admission;
mod asking;
mod groups;

use std::{collections::BTreeMap, sync::Arc};

use actor::CollabActor;
use admission::Admission;
pub use asking::{group_for, overview, query, request, request_as, summary};
use groups::LedGroups;
use waystation_protocol::{count::Count, error::Code, ids::CollabId};
use waystation_rules::{
    collab::Collab,
    mode::Rows,
    request::{RequestKind, not_found},
    summary::{PeerInterests, Summary},
    world::LedGroup,
};
use waystation_store::{collabs, ended};

use crate::{
    hub::{Changed, Hub},
    messages::{CollabCall, CollabMsg, CollabsMsg, Condition, MemoryMsg, Settled, SpawnerMsg},
    runtime::{Actor, Cx, Fault, Kind, Mailbox},
};

pub struct Collabs {
    hub: Hub,
    actors: BTreeMap<CollabId, Mailbox<CollabMsg>>,
    summaries: BTreeMap<CollabId, Arc<Summary>>,
    /// Callers that are waiting for a collab's summary to meet a condition.
    awaited: Vec<(CollabId, Condition, Settled)>,
    groups: LedGroups,
    admission: Admission,
}

impl Actor for Collabs {
    const KIND: Kind = Kind::Collabs;
    type Args = Hub;
    type Msg = CollabsMsg;
    type Timer = ();

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        let stored = hub.read(collabs::list).await?;
        hub.directory.ended_collabs.replace(hub.read(ended::standings).await?);
        let mut this = Self {
            hub,
            actors: BTreeMap::new(),
            summaries: BTreeMap::new(),
            awaited: Vec::new(),
            groups: LedGroups::default(),
            admission: Admission::default(),
        };
        for (id, saved) in stored {
            this.actor(cx, id);
            if let Some(saved) = saved {
                let summary = Collab::load(saved, Rows::default()).mode().summary(this.hub.id);
                publish_workers(&this.hub, &summary);
                this.note(summary);
            }
        }
        this.wake_unsettled(cx);
        this.publish();
        Ok(this)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: CollabsMsg) -> Result<(), Fault> {
        match msg {
            CollabsMsg::Call(id, request) => self.call(cx, id, request),
            CollabsMsg::Inbound(inbound) => self.route(cx, inbound),
            CollabsMsg::Query(asked, query) => self.answer(cx, asked, query),
            CollabsMsg::OwnQuery(query, reply) => {
                let response = self.respond(cx, self.hub.id, query);
                cx.spawn(async move { reply.send(response.await) });
            }
            CollabsMsg::To(id, msg) => match self.existing(cx, id) {
                Some(actor) => actor.tell(msg),
                None if matches!(msg, CollabMsg::Hint(..)) => {
                    self.hub.counters.add(Count::RefusedFrames);
                }
                None => {}
            },
            CollabsMsg::List(reply) => reply.send(self.summaries.values().cloned().collect()),
            CollabsMsg::Group(session, reply) => reply.send(self.groups.of(&self.hub, &session)),
            CollabsMsg::ReserveGroup(master, new, reply) => {
                reply.send(self.groups.reserve(&self.hub, &master, new));
            }
            CollabsMsg::Heard(session) => {
                if let Some(group) = self.groups.led_by(&session) {
                    self.actor(cx, group).tell(CollabMsg::Heard(session));
                }
            }
            CollabsMsg::Await(id, condition, reply) => {
                self.awaited.push((id, condition, reply));
                self.answer_awaited();
            }
            CollabsMsg::Changed(summary) => {
                self.actor(cx, summary.id);
                let before = self.summaries.get(&summary.id);
                let has_new_seats = before.is_none_or(|before| before.seats != summary.seats);
                if has_new_seats && summary.conversation.is_none() {
                    self.hub.memory.tell(MemoryMsg::Follow(summary.id));
                }
                self.note(*summary);
                self.publish();
            }
            CollabsMsg::WorldChanged => {
                for actor in self.actors.values() {
                    actor.tell(CollabMsg::Observe);
                }
            }
            CollabsMsg::Recheck => {
                for actor in self.actors.values() {
                    actor.tell(CollabMsg::ReportProgress);
                }
                self.wake_unsettled(cx);
            }
            CollabsMsg::Stopped(id, standing) => {
                self.actors.remove(&id);
                self.summaries.remove(&id);
                self.groups.forget(id);
                self.hub.directory.ended_collabs.set(&id, standing);
                self.wake_unsettled(cx);
                self.publish();
            }
        }
        Ok(())
    }
}

impl Collabs {
    /// The mailbox of a collab's actor, which is started if it is not running.
    fn actor(&mut self, cx: &mut Cx<Self>, id: CollabId) -> &Mailbox<CollabMsg> {
        self.actors.entry(id).or_insert_with(|| {
            let actor = Mailbox::default();
            cx.supervise::<CollabActor>(id, &actor, (self.hub.clone(), id));
            actor
        })
    }

    fn has(&self, id: CollabId) -> bool {
        self.actors.contains_key(&id) || self.hub.directory.ended_collabs.get(&id).is_some()
    }

    /// As `actor`, for a collab that this station has.
    fn existing(&mut self, cx: &mut Cx<Self>, id: CollabId) -> Option<&Mailbox<CollabMsg>> {
        if self.has(id) { Some(self.actor(cx, id)) } else { None }
    }

    /// Starts each collab that is over but has something to report. An actor that stops drops its
    /// mailbox, which may have held the only word of that.
    fn wake_unsettled(&self, cx: &mut Cx<Self>) {
        let hub = self.hub.clone();
        cx.spawn(async move {
            for id in hub.read(collabs::unsettled).await.unwrap_or_default() {
                if hub.directory.ended_collabs.get(&id).is_some() {
                    hub.collabs.tell(CollabsMsg::To(id, CollabMsg::ReportProgress));
                }
            }
        });
    }

    fn note(&mut self, summary: Summary) {
        self.hub.directory.ended_collabs.set(&summary.id, None);
        self.groups.note(&summary);
        self.summaries.insert(summary.id, Arc::new(summary));
    }

    fn call(&mut self, cx: &mut Cx<Self>, id: CollabId, request: CollabCall) {
        let creates_collab = matches!(request.kind, RequestKind::Open | RequestKind::OpenGroup);
        if self.hub.runtime.health.load().is_parked(Kind::Collab, &id) {
            let failure = Code::InternalError.because("This collab keeps failing, and is parked.");
            request.work.refuse(failure);
        } else if creates_collab || self.has(id) {
            self.actor(cx, id).tell(CollabMsg::Call(request));
        } else {
            request.work.refuse(not_found(id));
        }
    }

    fn publish(&mut self) {
        let mut interests = PeerInterests::default();
        for summary in self.summaries.values() {
            summary.add_interests(self.hub.id, &mut interests);
        }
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

/// Lets other groups know of this one, and which sessions it has.
fn publish_workers(hub: &Hub, summary: &Summary) {
    let Some(workers) = summary.local_workers(hub.id) else { return };
    let entry = if workers.is_empty() { None } else { Some(workers) };
    let master = entry.as_ref().and(summary.group.as_ref()).map(|group| group.master.clone());
    hub.directory.group_masters.set(&summary.id, master);
    let led =
        summary.group.as_ref().filter(|it| it.led_from.is_none() && !summary.state.has_ended());
    let led = led.map(|group| LedGroup { has_branch: group.branch.is_some() });
    let has_led_changed = hub.directory.led_groups.set(&summary.id, led);
    if hub.directory.group_workers.set(&summary.id, entry) || has_led_changed {
        hub.announce(Changed::Workers);
    }
}
