//! One local client: a bridge, a hook or a command.

use std::{collections::BTreeMap, io, pin::pin, sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, mpsc},
    task::AbortHandle,
};
use tokio_util::sync::CancellationToken;
use waystation_protocol::{
    error::{Code, Failure},
    ids::{CallId, SessionId},
    ipc::{Attach, BridgeInfo, Call, LeaseId, MAX_FRAME_BYTES, ToClient, ToCore},
    release,
    session::{DispatchRole, Toolset},
};

use super::{
    admin,
    hooks::{self, Answered},
    pacing,
};
use crate::{
    hub::Hub,
    memory::PendingOffer,
    messages::{
        AsksMsg, AttachOutcome, Client, CollabsMsg, ConnectionId, ConnectionMsg, GatewayMsg,
        MailLease, SessionMsg, SessionsMsg,
    },
    net::Channel,
    runtime::{Actor, Cx, Fault, Kind, Mailbox, Reply},
    tools,
};

/// Calls of one client that may run at once.
const MAX_CALLS: usize = 256;
/// A client's calls take turns, or another client's call would wait behind all of them. One that takes
/// longer than this is waiting for something, and gives its turn to the next.
const TURN_LIMIT: Duration = Duration::from_millis(10);
/// Frames that may wait for a client that has stopped reading, before it is cut off.
const OUTGOING_FRAMES: usize = 2 * MAX_CALLS;
/// How long the last frames may take to be written.
const FLUSH_LIMIT: Duration = Duration::from_millis(500);

pub struct Connection {
    hub: Hub,
    id: ConnectionId,
    outgoing: Option<mpsc::Sender<ToClient>>,
    /// Ends when all that was sent has been written.
    flushed: Option<tokio::sync::oneshot::Receiver<()>>,
    session: Option<(SessionId, Mailbox<SessionMsg>)>,
    calls: BTreeMap<CallId, AbortHandle>,
    turn: Arc<Mutex<()>>,
    /// Mail that this client has been given, and has not yet said that it wrote.
    leases: BTreeMap<LeaseId, MailLease>,
    /// What a hook has been given of the memory.
    offer: Option<PendingOffer>,
    /// It is a hook that has an ask, which ends with the connection.
    awaits_permission: bool,
    /// Cuts waits short when the core stops.
    stopping: CancellationToken,
    drained: Option<Reply<()>>,
}

impl Actor for Connection {
    const KIND: Kind = Kind::Connection;
    type Args = (Hub, ConnectionId);
    type Msg = ConnectionMsg;
    type Timer = ();

    async fn start(_: &mut Cx<Self>, (hub, id): Self::Args) -> Result<Self, Fault> {
        Ok(Self {
            hub,
            id,
            outgoing: None,
            flushed: None,
            session: None,
            calls: BTreeMap::new(),
            turn: Arc::default(),
            leases: BTreeMap::new(),
            offer: None,
            awaits_permission: false,
            stopping: CancellationToken::new(),
            drained: None,
        })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: ConnectionMsg) -> Result<(), Fault> {
        match msg {
            ConnectionMsg::Open(channel) => self.open(cx, channel),
            ConnectionMsg::Frame(Ok(Ok(frame)), _next) => self.receive(cx, *frame).await?,
            ConnectionMsg::Frame(Ok(Err(error)), _next) => {
                let problem = format!("The core cannot read that frame: {error}");
                self.refuse(cx, Code::CoreVersionUnsupported.because(problem));
            }
            ConnectionMsg::Frame(Err(error), _) => {
                if error.kind() == io::ErrorKind::InvalidData {
                    let problem = format!("A frame may have {MAX_FRAME_BYTES} bytes at most.");
                    self.refuse(cx, Code::MessageTooLong.because(problem));
                }
                cx.finish();
            }
            ConnectionMsg::Finished(call, result, lease) => {
                if self.calls.remove(&call).is_some() {
                    let lease = self.hold(lease);
                    self.send(cx, ToClient::Reply { call, result, lease });
                }
            }
            ConnectionMsg::WaitEnded(answer, mail) => {
                self.hold(mail);
                self.send(cx, ToClient::HookAnswer(answer));
            }
            ConnectionMsg::List(toolset) => {
                self.send(cx, ToClient::Catalogue { tools: tools::cards(toolset) })
            }
            ConnectionMsg::Send(frame) => self.send(cx, frame),
            ConnectionMsg::Replaced => {
                self.send(cx, ToClient::Replaced);
                cx.finish();
            }
            ConnectionMsg::Close => cx.finish(),
            ConnectionMsg::Drain(drained) => {
                self.stopping.cancel();
                self.drained = Some(drained);
            }
        }
        if self.calls.is_empty()
            && let Some(drained) = self.drained.take()
        {
            drained.send(());
        }
        Ok(())
    }

    async fn stop(&mut self, cx: &mut Cx<Self>) {
        self.detach();
        self.outgoing = None;
        if let Some(flushed) = self.flushed.take() {
            cx.time().within(FLUSH_LIMIT, flushed).await;
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.detach();
        if self.awaits_permission {
            self.hub.asks.tell(AsksMsg::Outdated);
        }
        self.hub.gateway.tell(GatewayMsg::Closed(self.id));
    }
}

impl Connection {
    fn open(&mut self, cx: &mut Cx<Self>, channel: Channel) {
        let (outgoing, to_write) = mpsc::channel(OUTGOING_FRAMES);
        let (done, flushed) = Reply::channel();
        self.outgoing = Some(outgoing);
        self.flushed = Some(flushed);
        let me = cx.me.clone();
        cx.spawn(async move {
            let take = |frame| async { _ = me.ask(|next| ConnectionMsg::Frame(frame, next)).await };
            channel.carry(to_write, take).await;
            done.send(());
        });
    }

    fn send(&self, cx: &Cx<Self>, frame: ToClient) {
        let Some(outgoing) = &self.outgoing else { return };
        if outgoing.try_send(frame).is_err() {
            cx.finish();
        }
    }

    fn refuse(&self, cx: &Cx<Self>, failure: Failure) {
        self.send(cx, ToClient::Refused { failure });
    }

    /// Keeps a lease until the client settles it. If the connection ends first, the lease is dropped,
    /// and its mail is offered again.
    fn hold(&mut self, lease: Option<MailLease>) -> Option<LeaseId> {
        let lease = lease?;
        let id = lease.id;
        self.leases.insert(id, lease);
        Some(id)
    }

    fn tell_session(&self, msg: SessionMsg) {
        if let Some((_, actor)) = &self.session {
            actor.tell(msg);
        }
    }

    /// Tells the dispatch group that its master is active, which keeps it from being taken over.
    fn note_master_activity(&self) {
        let Some((id, _)) = &self.session else { return };
        let Some(session) = self.hub.directory.sessions.get(id) else { return };
        if session.profile.dispatch_role == Some(DispatchRole::Master) {
            self.hub.collabs.tell(CollabsMsg::Heard(id.clone()));
        }
    }

    fn detach(&mut self) {
        if let Some((_, actor)) = self.session.take() {
            actor.tell(SessionMsg::Detach(self.id));
        }
    }

    async fn receive(&mut self, cx: &mut Cx<Self>, frame: ToCore) -> Result<(), Fault> {
        let by = self.id;
        match frame {
            ToCore::Attach(attach) => self.attach(cx, attach).await?,
            ToCore::Profile(profile) => self.tell_session(SessionMsg::Profile(by, profile)),
            ToCore::Pushed { written, ready } => {
                self.tell_session(SessionMsg::Pushed { by, written, ready })
            }
            ToCore::Ready => self.tell_session(SessionMsg::Ready(by)),
            // The client repeats it to the next core.
            ToCore::Call(_) if self.stopping.is_cancelled() => {}
            // A bridge repeats its open calls whenever it has attached.
            ToCore::Call(call) if self.calls.contains_key(&call.id) => {}
            ToCore::Call(call) => self.call(cx, call),
            ToCore::Cancel { call } => {
                if let Some(task) = self.calls.remove(&call) {
                    task.abort();
                }
            }
            ToCore::Settle { lease, written } => {
                if let Some(held) = self.leases.remove(&lease) {
                    held.settle(written);
                }
                // An offer that is dropped unwritten is made again by the next hook.
                if let Some(offer) = self.offer.take()
                    && written
                {
                    offer.written();
                }
            }
            ToCore::Hook(report) => {
                let Ok(Answered { answer, mail, memory }) = hooks::answer(&self.hub, report).await
                else {
                    cx.finish();
                    return Ok(());
                };
                self.hold(mail);
                self.offer = memory;
                self.send(cx, ToClient::HookAnswer(answer));
            }
            ToCore::WaitHook(report) => {
                let hub = self.hub.clone();
                let me = cx.me.clone();
                cx.spawn(async move {
                    me.tell(match hooks::wait_hook(&hub, report).await {
                        Ok((answer, mail)) => ConnectionMsg::WaitEnded(answer, mail),
                        // The hook connects again.
                        Err(_) => ConnectionMsg::Close,
                    });
                });
            }
            ToCore::Permission(request) => {
                self.awaits_permission = true;
                let hub = self.hub.clone();
                let me = cx.me.clone();
                cx.spawn(async move {
                    me.tell(match hooks::permission(&hub, request).await {
                        Ok(closing) => ConnectionMsg::Send(ToClient::Permission { closing }),
                        // The hook connects again.
                        Err(_) => ConnectionMsg::Close,
                    });
                });
            }
            ToCore::Admin { request } => match admin::run(&self.hub, request).await {
                Ok(answer) => self.send(cx, ToClient::Admin { answer }),
                Err(failure) => self.refuse(cx, failure),
            },
        }
        Ok(())
    }

    async fn attach(&mut self, cx: &mut Cx<Self>, attach: Attach) -> Result<(), Fault> {
        self.hub.reload_config();
        let client = Client { id: self.id, connection: cx.me.clone() };
        let request = |reply| SessionsMsg::Attach(attach.clone().into(), client.clone(), reply);
        match self.hub.sessions.ask_with_retry(cx.time(), request).await? {
            Ok(AttachOutcome::Attached(id, actor)) => {
                if self.session.as_ref().is_some_and(|(before, _)| *before != id) {
                    self.detach();
                }
                let toolset = self.hub.world().toolset(&id);
                self.session = Some((id, actor));
                self.note_master_activity();
                self.hub.gateway.tell(GatewayMsg::Attached(self.id));

                let has_other_tools = |bridge: BridgeInfo| {
                    bridge.release.is_some_and(|theirs| theirs != release())
                        || toolset != Toolset::of(attach.profile.dispatch_role.as_ref())
                };
                if attach.bridge.is_some_and(has_other_tools) {
                    self.send(cx, ToClient::Catalogue { tools: tools::cards(toolset) });
                }
                self.send(cx, ToClient::Attached);
            }
            Ok(AttachOutcome::Inherited) => self.send(cx, ToClient::Inherited),
            Ok(AttachOutcome::Replaced) => cx.me.tell(ConnectionMsg::Replaced),
            Err(failure) => self.refuse(cx, failure),
        }
        Ok(())
    }

    fn call(&mut self, cx: &mut Cx<Self>, call: Call) {
        self.note_master_activity();
        let id = call.id;
        let me = cx.me.clone();
        let failure = match self.session.clone() {
            None => Code::InvalidArgument.because("The connection has named no session."),
            Some(_) if self.calls.len() >= MAX_CALLS => {
                Code::LimitReached.because(format!("This session has {MAX_CALLS} calls running."))
            }
            Some((session, actor)) => {
                let context =
                    tools::Context::new(self.hub.clone(), session, actor, self.stopping.clone());
                let turn = self.turn.clone();
                let time = cx.time().clone();
                let task = cx.spawn(async move {
                    let mut turn = Some(turn.lock().await);
                    let pause = pacing::after_call(&call);
                    // A call that goes on waiting has its pause while it waits.
                    let limit = TURN_LIMIT + pause;
                    let mut running = pin!(tools::run(context, call));
                    let (result, lease) = match time.within(limit, &mut running).await {
                        Some(outcome) => outcome,
                        None => {
                            turn = None;
                            running.await
                        }
                    };
                    let pause = pause + pacing::after_result(&result.json);
                    me.tell(ConnectionMsg::Finished(id, result, lease));
                    // The answer goes first, so the pause delays only the next call.
                    if turn.is_some() && !pause.is_zero() {
                        time.sleep(pause).await;
                    }
                });
                self.calls.insert(id, task);
                return;
            }
        };
        self.send(cx, ToClient::Reply { call: id, result: failure.into(), lease: None });
    }
}
