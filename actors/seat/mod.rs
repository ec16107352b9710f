//! Local sessions: which one a client is, and one actor for each.

mod actor;
mod bell;
mod consent;
mod handover;
mod hooks;
mod pushing;
mod reading;
pub mod render;
mod replies;

use std::collections::BTreeMap;

use crate::{
    badge, collab,
    directory::{Session, SessionKind},
    hub::Hub,
    memory, peer,
    protocol::{
        error::{Code, Failure},
        ids::SessionId,
        ipc::{Attach, HookEvent, HookReport, Profile},
        session::Presence,
    },
    runtime::{Actor, Addr, Cx, Fault, Kind, Reply},
    store::{Durability, StoreError, sessions},
    supervisor,
};

pub use actor::{Attachment, Client, Seat, SeatMsg};
pub use handover::Handover;
pub use reading::{Entry, InboxPage, Query};

/// Sessions that are live or in their grace.
const MAX_SESSIONS: usize = 256;

pub enum Msg {
    Attach(Attach, Client, Reply<Result<Attachment, Failure>>),
    /// Asks for the session whose client ran a hook.
    Hooked(HookReport, Reply<Option<SessionId>>),
    To(SessionId, SeatMsg),
    /// The store may hold something that nobody has told us of.
    Recheck,
    /// The session has outstayed its grace, and its actor has stopped.
    Gone(SessionId),
}

pub struct Seats {
    hub: Hub,
    seats: BTreeMap<SessionId, Addr<Seat>>,
}

impl Actor for Seats {
    const KIND: Kind = Kind::Seats;
    type Args = Hub;
    type Msg = Msg;
    type Timer = ();

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        let (present, before) = (hub.read(sessions::present).await?, hub.directory.sessions.all());
        // All at once: a collab takes a session that is missing here for one that has left.
        hub.directory.sessions.replace(present.into_iter().map(|(id, kind, name)| {
            let profile = Profile { presence: Presence::Away, ..Profile::named(name) };
            let gates = before.get(&id).map(|session| session.gates).unwrap_or_default();
            (id, Session { gates, ..Session::new(kind, profile) })
        }));
        let mut seats = Self { hub, seats: BTreeMap::new() };
        for id in seats.hub.directory.sessions.all().keys() {
            seats.seat(cx, id);
        }
        announce(&seats.hub);
        Ok(seats)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: Msg) -> Result<(), Fault> {
        match msg {
            Msg::Attach(attach, client, reply) => match self.identify(&attach).await {
                Ok(id) => self.seat(cx, &id).tell(SeatMsg::Attach(attach, client, reply)),
                Err(failure) => reply.send(Err(failure)),
            },
            Msg::Hooked(report, reply) => {
                reply.send(self.hooked(&report).await.unwrap_or_default())
            }
            Msg::To(id, msg) => {
                if let Some(seat) = self.seats.get(&id) {
                    seat.tell(msg);
                }
            }
            Msg::Recheck => self.seats.values().for_each(|seat| seat.tell(SeatMsg::Recheck)),
            Msg::Gone(id) => {
                self.seats.remove(&id);
                self.hub.directory.sessions.set(&id, None);
                self.hub.memory.tell(memory::Msg::Gone(id));
                announce(&self.hub);
            }
        }
        Ok(())
    }
}

impl Seats {
    fn seat(&mut self, cx: &mut Cx<Self>, id: &SessionId) -> &Addr<Seat> {
        self.seats.entry(id.clone()).or_insert_with(|| {
            let seat = Addr::default();
            cx.supervise(id.code(), &seat, (self.hub.clone(), id.clone()));
            seat
        })
    }

    /// The session that a client is, which is stored and listed from now on.
    async fn identify(&self, attach: &Attach) -> Result<SessionId, Failure> {
        let Attach { session, also, profile, bridge } = attach.clone();
        let kind = if bridge.is_some() { SessionKind::Client } else { SessionKind::Command };
        let (listed, name) = (self.hub.directory.sessions.all(), profile.name.clone());
        let identified = self.hub.update(Durability::Lazy, move |tx| {
            let by_other_id = also.as_ref().map(|also| sessions::find(tx, also)).transpose()?;
            let id =
                sessions::find(tx, &session)?.or(by_other_id.flatten()).unwrap_or(session.clone());
            if !listed.contains_key(&id) && listed.len() >= MAX_SESSIONS {
                return Ok(None);
            }
            sessions::register(tx, &id, kind, &name)?;
            also.iter()
                .chain([&session])
                .try_for_each(|alias| sessions::add_alias(tx, alias, &id))?;
            Ok(Some(id))
        });
        let id = identified.await?.ok_or_else(|| {
            Code::LimitReached.because(format!("This station has {MAX_SESSIONS} sessions already."))
        })?;
        if self.hub.directory.sessions.get(&id).is_none() {
            let profile = Profile { presence: Presence::Away, ..profile };
            self.hub.directory.sessions.set(&id, Some(Session::new(kind, profile)));
        }
        Ok(id)
    }

    async fn hooked(&self, report: &HookReport) -> Result<Option<SessionId>, StoreError> {
        let listed = self.hub.directory.sessions.all();
        let by_key =
            listed.iter().find(|(_, s)| s.hook_key.is_some() && s.hook_key == report.hook_key);
        let (by_key, id) = (by_key.map(|(id, _)| id.clone()), report.session.clone());
        if let (Some(session), HookEvent::Start { cleared: true }) = (by_key.clone(), &report.event)
        {
            let id = id.clone();
            self.hub
                .update(Durability::Lazy, move |tx| sessions::add_alias(tx, &id, &session))
                .await?;
        }
        let by_id = self.hub.read(move |tx| sessions::find(tx, &id)).await?;
        Ok(by_id.filter(|id| listed.contains_key(id)).or(by_key))
    }
}

/// Tells those who care that the list of sessions has changed.
fn announce(hub: &Hub) {
    hub.peers.tell(peer::Msg::Changed);
    hub.collabs.tell(collab::Msg::WorldChanged);
    hub.badges.tell(badge::Outdated);
    hub.supervisor.tell(supervisor::Msg::Reconsider);
}
