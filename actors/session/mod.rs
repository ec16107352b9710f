//! The parent of the session actors. It works out which session a client is, and starts its actor.

mod actor;
mod answers;
mod consent;
mod edits;
mod hooks;
mod leases;
mod pushing;
mod reading;
pub mod render;
mod replies;
mod turns;
mod wake_signal;
mod workplaces;

use std::collections::BTreeMap;

pub use actor::SessionActor;
use edits::Edits;
use waystation_protocol::{
    error::{Code, Failure},
    ids::SessionId,
    ipc::{Attach, HookEvent, HookReport, Profile},
    session::{Presence, SessionKind},
};
use waystation_rules::world::Session;
use waystation_sqlite::{Durability, StoreError};
use waystation_store::sessions;
pub use workplaces::workplaces;

use crate::{
    hub::{Changed, Hub},
    messages::{MemoryMsg, SessionMsg, SessionsMsg},
    runtime::{Actor, Cx, Fault, Gone, Kind, Mailbox},
};

/// The most sessions on a station. One that is in its grace gives way to a new one.
pub(crate) const MAX_SESSIONS: usize = 256;
/// Direct mail can be addressed to this many closed sessions, the newest first.
const MAX_CLOSED: u32 = 256;

pub struct Sessions {
    hub: Hub,
    sessions: BTreeMap<SessionId, Mailbox<SessionMsg>>,
    edits: Edits,
}

impl Actor for Sessions {
    const KIND: Kind = Kind::Seats;
    type Args = Hub;
    type Msg = SessionsMsg;
    type Timer = ();

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        let present = hub.read(sessions::present).await?;
        reload_closed(&hub).await?;
        let muting = hub.read(sessions::muting_direct).await?;
        hub.directory.muting_direct.replace(muting.into_iter().map(|id| (id, ())));
        let before = hub.directory.sessions.all();
        // The list is replaced in one step, because a collab takes a missing session for one that has left.
        hub.directory.sessions.replace(present.into_iter().map(|(id, kind, name)| {
            let profile = Profile { presence: Presence::Away, ..Profile::named(name) };
            let gates = before.get(&id).map(|session| session.gates).unwrap_or_default();
            (id, Session { gates, ..Session::new(kind, profile) })
        }));
        let mut sessions = Self { hub, sessions: BTreeMap::new(), edits: Edits::default() };
        for id in sessions.hub.directory.sessions.all().keys() {
            sessions.actor(cx, id);
        }
        sessions.hub.announce(Changed::Sessions);
        Ok(sessions)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: SessionsMsg) -> Result<(), Fault> {
        match msg {
            SessionsMsg::Attach(attach, client, reply) => match self.identify(&attach).await {
                Ok(id) => self.actor(cx, &id).tell(SessionMsg::Attach(attach, client, reply)),
                Err(failure) => reply.send(Err(failure)),
            },
            SessionsMsg::Hooked(report, reply) => {
                reply.send(self.hooked(&report).await.unwrap_or_default())
            }
            SessionsMsg::To(id, msg) => {
                if let Some(actor) = self.sessions.get(&id) {
                    actor.tell(msg);
                }
            }
            SessionsMsg::Recheck => {
                for actor in self.sessions.values() {
                    actor.tell(SessionMsg::Recheck);
                }
            }
            SessionsMsg::WorkersChanged => {
                for actor in self.sessions.values() {
                    actor.tell(SessionMsg::WorkersChanged);
                }
            }
            SessionsMsg::MuteDirect(id, muted, reply) => {
                reply.send(self.mute_direct(id, muted).await)
            }
            SessionsMsg::Edited(id, file, reply) => {
                reply.send(self.edits.note(&self.hub.world(), id, file))
            }
            SessionsMsg::Gone(id) => self.unlist(id).await,
            SessionsMsg::Forgotten => _ = reload_closed(&self.hub).await,
        }
        Ok(())
    }
}

impl Sessions {
    fn actor(&mut self, cx: &mut Cx<Self>, id: &SessionId) -> &Mailbox<SessionMsg> {
        self.sessions.entry(id.clone()).or_insert_with(|| {
            let actor = Mailbox::default();
            cx.supervise::<SessionActor>(id.code(), &actor, (self.hub.clone(), id.clone()));
            actor
        })
    }

    async fn unlist(&mut self, id: SessionId) {
        // It is listed as closed first, so that direct mail can be addressed to it throughout.
        // If the store fails, the next session to close brings the list up to date.
        let _ = reload_closed(&self.hub).await;
        self.sessions.remove(&id);
        self.hub.directory.sessions.set(&id, None);
        self.hub.memory.tell(MemoryMsg::Gone(id));
        self.hub.announce(Changed::Sessions);
    }

    /// Ends the grace of one session that is away, and returns whether there was one. A session with no
    /// seat loses nothing by that, so those go first.
    async fn make_room(&mut self) -> bool {
        let interests = self.hub.directory.interests.load_full();
        let listed = self.hub.directory.sessions.all();
        let mut away: Vec<_> =
            listed.iter().filter(|(_, it)| it.profile.presence == Presence::Away).collect();
        away.sort_by_key(|(id, _)| interests.sessions.contains(id));
        for (id, _) in away {
            if let Some(actor) = self.sessions.get(id)
                && let Ok(true) = actor.ask(SessionMsg::GiveWay).await
            {
                self.unlist(id.clone()).await;
                return true;
            }
        }
        false
    }

    /// Finds the session that a client is, or creates it. It is stored and listed from now on.
    async fn identify(&mut self, attach: &Attach) -> Result<SessionId, Failure> {
        loop {
            if let Some(id) = self.identify_if_room(attach).await? {
                return Ok(id);
            }
            if !self.make_room().await {
                let problem = format!("This station has {MAX_SESSIONS} sessions already.");
                return Err(Code::LimitReached.because(problem));
            }
        }
    }

    async fn identify_if_room(&self, attach: &Attach) -> Result<Option<SessionId>, StoreError> {
        let Attach { session, also, profile, bridge, is_subagent } = attach.clone();
        let is_client = bridge.is_some() || is_subagent;
        let kind = if is_client { SessionKind::Client } else { SessionKind::Command };
        let listed = self.hub.directory.sessions.all();
        let name = profile.name.clone();
        // Only an id that comes from a conversation can be resumed. One that the user gave names the
        // session itself.
        let resumer = match bridge {
            Some(bridge) if bridge.conversation.as_ref() == Some(&session) => Some(bridge),
            _ => None,
        };

        let identified = self.hub.update(Durability::Lazy, move |tx| {
            let known = sessions::find(tx, &session)?;
            let by_other_id = match &also {
                Some(also) => sessions::find(tx, also)?,
                None => None,
            };
            let holder = known.as_ref().and_then(|id| listed.get(id));

            // The conversation's old session may now belong to a client that has moved on to another
            // conversation. Taking it would cut that client off, so this one gets its own session.
            let splits = match (holder, &resumer) {
                (Some(holder), Some(resumer)) if known != by_other_id => {
                    holder.has_left(&session, resumer.hook_key.as_ref())
                }
                _ => false,
            };
            let id = if splits {
                by_other_id.unwrap_or_else(SessionId::generate)
            } else {
                known.or(by_other_id).unwrap_or(session.clone())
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
            if let Some(also) = &also {
                sessions::add_alias(tx, also, &id)?;
            }
            sessions::add_alias(tx, &session, &id)?;
            Ok(Some(id))
        });
        let Some(id) = identified.await? else { return Ok(None) };

        if self.hub.directory.sessions.get(&id).is_none() {
            let profile = Profile { presence: Presence::Away, ..profile };
            self.hub.directory.sessions.set(&id, Some(Session::new(kind, profile)));
            self.hub.directory.closed_sessions.set(&id, None);
        }
        Ok(Some(id))
    }

    async fn mute_direct(&self, id: SessionId, muted: bool) -> Result<(), StoreError> {
        let session = id.clone();
        self.hub
            .update(Durability::Synced, move |tx| sessions::mute_direct(tx, &session, muted))
            .await?;
        self.hub.directory.muting_direct.set(&id, if muted { Some(()) } else { None });
        self.hub.announce(Changed::Sessions);
        Ok(())
    }

    async fn hooked(&self, report: &HookReport) -> Result<Option<SessionId>, StoreError> {
        let listed = self.hub.directory.sessions.all();
        let by_key =
            listed.iter().find(|(_, s)| s.hook_key.is_some() && s.hook_key == report.hook_key);
        let by_key = by_key.map(|(id, _)| id.clone());
        let id = report.session.clone();

        // After `/clear` the same client has a new conversation id, which becomes an alias.
        if let HookEvent::Start { cleared: true } = &report.event
            && let Some(session) = by_key.clone()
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
        match by_id {
            Some(id) if is_its_own(&id) => Ok(Some(id)),
            _ => Ok(by_key),
        }
    }
}

async fn reload_closed(hub: &Hub) -> Result<(), StoreError> {
    let closed = hub.read(|tx| sessions::closed(tx, MAX_CLOSED)).await?;
    hub.directory.closed_sessions.replace(closed);
    Ok(())
}

/// The session whose client ran a hook.
pub async fn of_hook(hub: &Hub, report: &HookReport) -> Result<Option<SessionId>, Gone> {
    hub.sessions.ask(|reply| SessionsMsg::Hooked(report.clone().into(), reply)).await
}
