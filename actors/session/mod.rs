//! Local sessions: which one a client is, and one actor for each.

mod actor;
mod consent;
mod hooks;
mod leases;
mod pushing;
mod reading;
pub mod render;
mod replies;
mod wake_signal;

use std::collections::BTreeMap;

use waystation_protocol::{
    error::{Code, Failure},
    ids::SessionId,
    ipc::{Attach, HookEvent, HookReport, Profile},
    session::{Presence, SessionKind},
};
use waystation_rules::world::Session;
use waystation_sqlite::{Durability, StoreError};
use waystation_store::sessions;

use crate::{
    hub::{Changed, Hub},
    messages::{MemoryMsg, SessionMsg, SessionsMsg},
    runtime::{Actor, Cx, Fault, Gone, Kind, Mailbox},
};
pub use actor::SessionActor;

/// Sessions that are live or in their grace.
const MAX_SESSIONS: usize = 256;

pub struct Sessions {
    hub: Hub,
    sessions: BTreeMap<SessionId, Mailbox<SessionMsg>>,
}

impl Actor for Sessions {
    const KIND: Kind = Kind::Seats;
    type Args = Hub;
    type Msg = SessionsMsg;
    type Timer = ();

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        let present = hub.read(sessions::present).await?;
        let before = hub.directory.sessions.all();
        // All at once: a collab takes a session that is missing here for one that has left.
        hub.directory.sessions.replace(present.into_iter().map(|(id, kind, name)| {
            let profile = Profile { presence: Presence::Away, ..Profile::named(name) };
            let gates = before.get(&id).map(|session| session.gates).unwrap_or_default();
            (id, Session { gates, ..Session::new(kind, profile) })
        }));
        let mut sessions = Self { hub, sessions: BTreeMap::new() };
        for id in sessions.hub.directory.sessions.all().keys() {
            sessions.seat(cx, id);
        }
        sessions.hub.announce(Changed::Sessions);
        Ok(sessions)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: SessionsMsg) -> Result<(), Fault> {
        match msg {
            SessionsMsg::Attach(attach, client, reply) => match self.identify(&attach).await {
                Ok(id) => self.seat(cx, &id).tell(SessionMsg::Attach(attach, client, reply)),
                Err(failure) => reply.send(Err(failure)),
            },
            SessionsMsg::Hooked(report, reply) => {
                reply.send(self.hooked(&report).await.unwrap_or_default())
            }
            SessionsMsg::To(id, msg) => {
                if let Some(seat) = self.sessions.get(&id) {
                    seat.tell(msg);
                }
            }
            SessionsMsg::Recheck => {
                self.sessions.values().for_each(|seat| seat.tell(SessionMsg::Recheck))
            }
            SessionsMsg::Gone(id) => {
                self.sessions.remove(&id);
                self.hub.directory.sessions.set(&id, None);
                self.hub.memory.tell(MemoryMsg::Gone(id));
                self.hub.announce(Changed::Sessions);
            }
        }
        Ok(())
    }
}

impl Sessions {
    fn seat(&mut self, cx: &mut Cx<Self>, id: &SessionId) -> &Mailbox<SessionMsg> {
        self.sessions.entry(id.clone()).or_insert_with(|| {
            let seat = Mailbox::default();
            cx.supervise::<SessionActor>(id.code(), &seat, (self.hub.clone(), id.clone()));
            seat
        })
    }

    /// The session that a client is, which is stored and listed from now on.
    async fn identify(&self, attach: &Attach) -> Result<SessionId, Failure> {
        let Attach { session, also, profile, bridge, is_subagent } = attach.clone();
        let is_client = bridge.is_some() || is_subagent;
        let kind = if is_client { SessionKind::Client } else { SessionKind::Command };
        let listed = self.hub.directory.sessions.all();
        let name = profile.name.clone();
        // A given id names a session, and not a conversation.
        let resumer = bridge.filter(|bridge| bridge.conversation.as_ref() == Some(&session));
        let identified = self.hub.update(Durability::Lazy, move |tx| {
            let known = sessions::find(tx, &session)?;
            let by_other_id =
                also.as_ref().map(|also| sessions::find(tx, also)).transpose()?.flatten();
            let holder = known.as_ref().and_then(|id| listed.get(id));
            // Taking that session would cut its client off, so the conversation leaves it.
            let splits = match (holder, &resumer) {
                (Some(holder), Some(resumer)) if known != by_other_id => {
                    holder.has_left(&session, resumer.hook_key.as_ref())
                }
                _ => false,
            };
            let id = match splits {
                true => by_other_id.unwrap_or_else(SessionId::generate),
                false => known.or(by_other_id).unwrap_or(session.clone()),
            };
            let is_listed = listed.contains_key(&id);
            if !is_listed && listed.len() >= MAX_SESSIONS {
                return Ok(None);
            }
            if !(is_subagent && is_listed) {
                sessions::register(tx, &id, kind, &name)?;
            }
            if splits {
                sessions::set_alias(tx, &session, &id)?;
            }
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
        let by_key = by_key.map(|(id, _)| id.clone());
        let id = report.session.clone();
        if let (Some(session), HookEvent::Start { cleared: true }) = (by_key.clone(), &report.event)
        {
            let id = id.clone();
            self.hub
                .update(Durability::Lazy, move |tx| sessions::add_alias(tx, &id, &session))
                .await?;
        }
        let by_id = self.hub.read(move |tx| sessions::find(tx, &id)).await?;
        // The hook of a resumed conversation can run before its bridge has split it off.
        let is_its_own = |id: &SessionId| {
            listed.get(id).is_some_and(|it| !it.has_left(&report.session, report.hook_key.as_ref()))
        };
        Ok(by_id.filter(is_its_own).or(by_key))
    }
}

/// The session whose client ran a hook.
pub async fn of_hook(hub: &Hub, report: &HookReport) -> Result<Option<SessionId>, Gone> {
    hub.sessions.ask(|reply| SessionsMsg::Hooked(report.clone().into(), reply)).await
}
