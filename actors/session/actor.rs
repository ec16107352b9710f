//! The actor of one session. It tracks who is connected as the session, and how long it may stay away.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;
use waystation_protocol::{
    consent::Gates,
    delivery::Stage,
    ids::{ConfirmToken, Cursor, SessionId},
    ipc::{Attach, BridgeInfo, Carries, Profile, ToClient},
    session::{Presence, SessionKind, Toolset, Wake},
};
use waystation_rules::{timing::Due, world::Session};
use waystation_sqlite::{Durability, StoreError};
use waystation_store::{committed::NewInboxEntry, inbox, sessions};

use super::{
    answers::Asker, consent::Tokens, hooks::Unreceipted, leases::Leases, pushing::PushGate,
    reading::Waiter,
};
use crate::{
    hub::{Changed, Hub},
    messages::{
        AttachOutcome, Client, ConnectionId, ConnectionMsg, HookReply, SessionMsg, SessionsMsg,
    },
    runtime::{Actor, Cx, Fault, Kind},
};

/// However short the grace, bridges get this long to find a core or an actor that has restarted.
const REATTACH: Duration = Duration::from_secs(2);
/// A message sent this soon after a wake continues its reply chain.
const CHAIN_WINDOW: Duration = Duration::from_secs(5 * 60);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// Nobody has been connected for `sessionSeatGraceMs`.
    Grace,
    /// The bridge has not said what became of a push.
    PushOverdue,
    /// The last wake signal was long enough ago for another.
    WakeCooldown,
    /// A turn has ended a moment ago, and no other has begun.
    TurnOver,
    /// The store failed; try again.
    Retry,
}

pub(super) struct Bridge {
    pub client: Client,
    pub info: BridgeInfo,
    pub gate: PushGate,
    /// The tools that it lists.
    toolset: Toolset,
}

pub struct SessionActor {
    pub(super) hub: Hub,
    pub(super) id: SessionId,
    kind: SessionKind,
    pub(super) profile: Profile,
    pub(super) bridge: Option<Bridge>,
    /// Until a bridge has said so, it is not known whether the user takes messages in this session.
    pub(super) has_had_bridge: bool,
    /// Until then, a client that has not connected yet may be about to.
    expected_until: Instant,
    /// Command-line clients, and subagents with a bridge of their own.
    visitors: Vec<Client>,
    pub(super) has_hooks: bool,
    /// What the client's hooks have last said, if its bridge cannot tell.
    pub(super) hooked_presence: Option<Presence>,
    pub(super) wait_hook: Option<(Carries, HookReply)>,
    /// Whether the client starts a waiting hook whenever it turns idle.
    pub(super) keeps_wait_hooks: bool,
    /// The newest entry that a wake signal has been sent for.
    pub(super) signalled: Cursor,
    /// New entries whose senders have not yet been told what happens to them.
    pub(super) arrivals: Vec<NewInboxEntry>,
    /// The inbox may hold something that should wake the session.
    pub(super) may_wake: bool,
    /// Whether a `Pump` is already in the mailbox.
    pub(super) pump_due: bool,
    pub(super) leases: Leases,
    pub(super) unreceipted: Unreceipted,
    /// Reads of the inbox that are waiting for mail.
    pub(super) waiters: Vec<Waiter>,
    /// Sends that are waiting for their answers, oldest first.
    pub(super) askers: Vec<Asker>,
    /// What the client's hooks have last said about permission prompts. It outranks the bridge's
    /// profile, which may have been sent before the bridge heard of it.
    bypasses: Option<bool>,
    /// Progress that could not be stored. `Timer::Retry` tries again.
    unrecorded: Vec<(Vec<Cursor>, Stage)>,
    /// The hop count of the last wake, and when it was.
    pub(super) chain: Option<(u32, Instant)>,
    tokens: Tokens,
    gates: Gates<Option<bool>>,
    has_waiver: bool,
    has_seen_status: bool,
}

impl Actor for SessionActor {
    const KIND: Kind = Kind::Seat;
    type Args = (Hub, SessionId);
    type Msg = SessionMsg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, (hub, id): Self::Args) -> Result<Self, Fault> {
        let listed = hub.directory.sessions.get(&id).ok_or("the session is not listed")?;
        cx.arm(Timer::Grace, Due::Awake(hub.config().seat_grace.max(REATTACH)));
        let actor = Self {
            leases: Leases::new(hub.random()),
            hub,
            id,
            kind: listed.kind,
            profile: listed.profile.clone(),
            bridge: None,
            has_had_bridge: false,
            expected_until: Instant::now() + REATTACH,
            visitors: Vec::new(),
            has_hooks: false,
            hooked_presence: None,
            wait_hook: None,
            keeps_wait_hooks: false,
            signalled: Cursor::default(),
            arrivals: Vec::new(),
            may_wake: true,
            pump_due: false,
            unreceipted: Unreceipted::default(),
            waiters: Vec::new(),
            askers: Vec::new(),
            bypasses: None,
            unrecorded: Vec::new(),
            chain: None,
            tokens: Tokens::default(),
            gates: listed.gates,
            has_waiver: false,
            has_seen_status: false,
        };
        actor.publish();
        Ok(actor)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: SessionMsg) -> Result<(), Fault> {
        let now = cx.time().now();
        match msg {
            SessionMsg::Attach(attach, client, reply) => {
                reply.send(Ok(self.attach(cx, *attach, client).await));
            }
            SessionMsg::Detach(connection) => self.detach(cx, connection),
            SessionMsg::GiveWay(reply) => {
                // After a restart, a session counts as away until its bridge has had time to find it.
                let is_away = !self.is_connected() && self.expected_until <= Instant::now();
                reply.send(is_away && !self.must_stay() && self.close(cx).await.is_ok());
            }
            SessionMsg::Profile(by, profile) if self.is_bridge(by) => self.update(cx, profile),
            SessionMsg::Arrived(arrival) => self.arrived(cx, arrival),
            SessionMsg::Pump => self.pump(cx).await,
            SessionMsg::Pushed { by, written, ready } if self.is_bridge(by) => {
                self.pushed(cx, written, ready).await;
            }
            SessionMsg::Ready(by) if self.is_bridge(by) => self.ready(cx),
            // These come from a bridge that has since been replaced.
            SessionMsg::Profile(..) | SessionMsg::Pushed { .. } | SessionMsg::Ready(_) => {}
            SessionMsg::Read(query, reply) => self.read(cx, query, reply).await,
            SessionMsg::Searched(query, result, reply) => {
                self.answer_read(cx, query, Some(result), reply).await
            }
            SessionMsg::Unread(reply) => reply.send(self.unread().await),
            SessionMsg::AwaitAnswer(conversation, question, reply) => {
                self.askers.push(Asker { conversation, question, reply });
                self.answer_askers(cx).await;
            }
            SessionMsg::Cover(collab, filter, reply) => {
                reply.send(self.leases.cover(&cx.me, collab, filter))
            }
            SessionMsg::Bypasses(bypasses) if self.bypasses != Some(bypasses) => {
                self.bypasses = Some(bypasses);
                self.tell_bridge(ToClient::Bypasses { bypasses });
                self.publish();
            }
            SessionMsg::Bypasses(_) => {}
            SessionMsg::WorkersChanged => self.follow_toolset(),
            SessionMsg::Settle(lease, written) => self.settle(cx, lease, written).await,
            SessionMsg::Hook(visit, reply) => self.answer_hook(cx, visit, reply).await,
            SessionMsg::WaitHook(carries, reply) => self.begin_wait_hook(cx, carries, reply),
            SessionMsg::Hop(reply) => {
                let hop = match self.chain {
                    Some((hop, woke)) if woke.elapsed() < CHAIN_WINDOW => hop.saturating_add(1),
                    _ => 0,
                };
                reply.send(hop);
            }
            SessionMsg::Mint(consent, reply) => {
                reply.send(self.tokens.mint(ConfirmToken(self.hub.random()), consent, now));
            }
            SessionMsg::Redeem(token, reply) => reply.send(self.tokens.redeem(token, now)),
            SessionMsg::Spend(token) => self.tokens.spend(token),
            SessionMsg::SetGate(gate, value, reply) => {
                self.gates.set(gate, value);
                self.publish();
                reply.send(());
            }
            SessionMsg::Waiver(value, reply) => {
                reply.send(self.has_waiver);
                if let Some(value) = value {
                    self.has_waiver = value;
                }
            }
            SessionMsg::FirstStatus(reply) => {
                let is_first = !self.has_seen_status;
                self.has_seen_status = true;
                reply.send(is_first);
            }
            SessionMsg::Recheck => self.look_again(cx),
        }
        Ok(())
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, timer: Timer) -> Result<(), Fault> {
        match timer {
            Timer::Grace => self.expire(cx).await,
            Timer::PushOverdue => self.push_overdue(cx),
            Timer::TurnOver => self.turn_over(cx),
            Timer::WakeCooldown => self.look_again(cx),
            Timer::Retry => {
                for (cursors, stage) in std::mem::take(&mut self.unrecorded) {
                    self.record(cx, cursors, stage).await;
                }
                self.look_again(cx);
            }
        }
        Ok(())
    }
}

/// Closes the session's connections. Their clients then reconnect, and attach to the next actor.
impl Drop for SessionActor {
    fn drop(&mut self) {
        for visitor in &self.visitors {
            visitor.connection.tell(ConnectionMsg::Close);
        }
        if let Some(bridge) = &self.bridge {
            bridge.client.connection.tell(ConnectionMsg::Close);
        }
    }
}

impl SessionActor {
    fn is_bridge(&self, connection: ConnectionId) -> bool {
        self.bridge.as_ref().is_some_and(|bridge| bridge.client.id == connection)
    }

    fn is_connected(&self) -> bool {
        self.bridge.is_some() || !self.visitors.is_empty()
    }

    async fn attach(&mut self, cx: &mut Cx<Self>, attach: Attach, client: Client) -> AttachOutcome {
        let Attach { profile, bridge, is_subagent, .. } = attach;
        match bridge {
            None => {
                self.visitors.push(client);
                if self.bridge.is_none() && !is_subagent {
                    self.kind = SessionKind::Command;
                    self.update(cx, profile);
                }
            }
            // The same bridge attaches again when its conversation has a new id.
            Some(info) if self.is_bridge(client.id) => {
                if let Some(bridge) = &mut self.bridge {
                    bridge.info.conversation = info.conversation;
                }
                self.update(cx, profile);
            }
            Some(info) => {
                if let Some(old) = &self.bridge
                    && let Some(refusal) = outranks(&old.info, &info)
                {
                    return refusal;
                }
                if let Some(old) = self.bridge.take() {
                    let is_same = old.info.id == info.id;
                    let farewell =
                        if is_same { ConnectionMsg::Close } else { ConnectionMsg::Replaced };
                    old.client.connection.tell(farewell);
                }

                // The bridge may have written a push that the last core never heard about. It is
                // recorded before any new push, or the model would get the same mail twice.
                let id = self.id.clone();
                let last_push = info.last_push.clone();
                let written = self.hub.read(move |tx| inbox::find(tx, &id, &last_push)).await;
                self.note_written(cx, written.unwrap_or_default()).await;

                // What was said of an earlier client does not hold for this one. The same client's
                // bridge has kept it in its profile.
                if self.has_had_bridge {
                    self.bypasses = None;
                    self.hooked_presence = None;
                }
                self.has_had_bridge = true;
                let gate = if info.ready { PushGate::Open } else { PushGate::Paced };
                let toolset = Toolset::of(profile.dispatch_role.as_ref());
                self.bridge = Some(Bridge { client, info, gate, toolset });
                self.kind = SessionKind::Client;
                if let Some(bypasses) = self.bypasses {
                    self.tell_bridge(ToClient::Bypasses { bypasses });
                }
                self.update(cx, profile);
                self.follow_toolset();
            }
        }
        tracing::info!("session {} is connected", self.id.code());
        self.expected_until = Instant::now();
        cx.disarm(&Timer::Grace);
        AttachOutcome::Attached(self.id.clone(), cx.me.clone())
    }

    fn detach(&mut self, cx: &mut Cx<Self>, connection: ConnectionId) {
        self.visitors.retain(|client| client.id != connection);
        if self.is_bridge(connection) {
            self.bridge = None;
        }
        if !self.is_connected() {
            cx.keep_armed(Timer::Grace, Due::Awake(self.hub.config().seat_grace));
        }
        self.publish();
        self.look_again(cx);
    }

    fn update(&mut self, cx: &mut Cx<Self>, profile: Profile) {
        if profile.name != self.profile.name {
            let id = self.id.clone();
            let name = profile.name.clone();
            self.hub.update_later(move |tx| sessions::rename(tx, &id, &name));
        }
        if profile.wake != self.profile.wake {
            self.signalled = Cursor::default();
        }
        self.follow_presence(cx, profile.presence);
        self.profile = profile;
        self.publish();
        self.look_again(cx);
    }

    /// Has the bridge list other tools, if a group has claimed the session or released it.
    fn follow_toolset(&mut self) {
        let toolset = self.hub.world().toolset(&self.id);
        if let Some(bridge) = &mut self.bridge
            && bridge.toolset != toolset
        {
            bridge.toolset = toolset;
            bridge.client.connection.tell(ConnectionMsg::List(toolset));
        }
    }

    pub(super) fn publish(&self) {
        let Profile { presence, wake, .. } = self.profile;
        let presence = self.hooked_presence.unwrap_or(presence);
        let presence = if self.is_connected() { presence } else { Presence::Away };
        let wake = match wake {
            Wake::Inbox if self.keeps_wait_hooks => Wake::Push,
            Wake::Inbox if self.has_hooks => Wake::Hooks,
            wake => wake,
        };
        let hook_key = self.bridge.as_ref().and_then(|bridge| bridge.info.hook_key.clone());
        let conversation = self.bridge.as_ref().and_then(|bridge| bridge.info.conversation.clone());
        let mut profile = Profile { presence, wake, ..self.profile.clone() };
        if let Some(bypasses) = self.bypasses {
            profile.permissions.bypasses = bypasses;
        }
        let session =
            Session { kind: self.kind, profile, hook_key, conversation, gates: self.gates };

        if self.hub.directory.sessions.set(&self.id, Some(session)) {
            self.hub.announce(Changed::Sessions);
        }
    }

    pub(super) fn is_command_line(&self) -> bool {
        self.kind == SessionKind::Command
    }

    /// Closes the session when its grace is over.
    async fn expire(&mut self, cx: &mut Cx<Self>) {
        if self.must_stay() {
            return cx.arm(Timer::Grace, Due::Awake(self.hub.config().seat_grace.max(REATTACH)));
        }
        match self.close(cx).await {
            Ok(()) => self.hub.sessions.tell(SessionsMsg::Gone(self.id.clone())),
            Err(_) => cx.arm(Timer::Grace, Due::In(RETRY_PAUSE)),
        }
    }

    /// A command-line session is connected only while a command runs, so it stays for as long as
    /// a collab has a use for it.
    fn must_stay(&self) -> bool {
        self.is_command_line() && self.hub.directory.interests.load().sessions.contains(&self.id)
    }

    /// Stores that the session has gone, and stops this actor.
    async fn close(&mut self, cx: &mut Cx<Self>) -> Result<(), StoreError> {
        let id = self.id.clone();
        // Nobody resumes a worker, so mail for it would only wait to expire.
        let is_resumable = !self.profile.is_started_worker();
        self.hub
            .update(Durability::Synced, move |tx| sessions::close(tx, &id, is_resumable))
            .await?;
        tracing::info!("session {} has not returned", self.id.code());
        cx.finish();
        Ok(())
    }

    pub(super) fn tell_bridge(&self, frame: ToClient) {
        if let Some(bridge) = &self.bridge {
            bridge.client.connection.tell(ConnectionMsg::Send(frame));
        }
    }

    /// Stores that entries have reached `stage`. Until that succeeds they count as in transit, so
    /// they are not shown again.
    pub(super) async fn record(&mut self, cx: &mut Cx<Self>, cursors: Vec<Cursor>, stage: Stage) {
        if cursors.is_empty() {
            return;
        }

        // No sync is needed: if a power cut loses this, the entries are only shown again.
        let rows = cursors.clone();
        let stored =
            self.hub.update(Durability::Lazy, move |tx| inbox::advance(tx, &rows, stage)).await;
        if self.or_retry(cx, stored).is_none() {
            self.unrecorded.push((cursors, stage));
        }
    }

    /// Returns the store's answer, or arms `Timer::Retry` if the store failed.
    pub(super) fn or_retry<T>(
        &self,
        cx: &mut Cx<Self>,
        stored: Result<T, StoreError>,
    ) -> Option<T> {
        if stored.is_err() {
            cx.keep_armed(Timer::Retry, Due::In(RETRY_PAUSE));
        }
        stored.ok()
    }

    /// The entries that are on their way to the model, or there already without the store knowing.
    /// Pushes, hooks and replies all skip these, so that no two of them carry the same entry.
    pub(super) fn in_transit(&self) -> BTreeSet<Cursor> {
        let unrecorded = self.unrecorded.iter().flat_map(|(cursors, _)| cursors);
        let pushing = self.bridge.iter().flat_map(|bridge| bridge.gate.carrying());
        unrecorded.chain(pushing).copied().chain(self.leases.cursors()).collect()
    }
}

/// Decides between a live bridge and a newcomer with the same session id. Returns the newcomer's
/// refusal if the live bridge keeps the session.
fn outranks(holder: &BridgeInfo, newcomer: &BridgeInfo) -> Option<AttachOutcome> {
    if holder.id == newcomer.id {
        return None;
    }

    // A client that was started from within the holder's client has only inherited its id.
    let above_newcomer = newcomer.ancestors.get(1..).unwrap_or_default();
    if holder.ancestors.first().is_some_and(|client| above_newcomer.contains(client)) {
        return Some(AttachOutcome::Inherited);
    }
    if holder.started_at > newcomer.started_at {
        return Some(AttachOutcome::Replaced);
    }
    None
}
