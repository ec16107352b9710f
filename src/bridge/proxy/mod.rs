//! One session's connection to the core. It starts a core when there is none, and reconnects when
//! one stops.

mod calls;
mod session;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

use actors::{
    net::Channel,
    runtime::{Actor, Backoff, Cx, Fault, Kind, Reply},
};
pub use session::{Catalogue, PendingLease, Session};
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};
use waystation_protocol::{
    error::Code,
    ids::{CallId, MsgId, SessionId},
    ipc::{Call, LeaseId, Profile, ToClient, ToCore, ToolCard, ToolResult},
};
use waystation_rules::timing::Due;

use super::{Identity, claude::Claude, client::Client, pushing::Pacer};
use crate::ipc::{self, predecessor};

const RECONNECT: Backoff =
    Backoff { first: Duration::from_millis(10), longest: Duration::from_millis(500) };
/// After this many failed starts within `FAILED_START_WINDOW`, only a new call starts a core.
const MAX_FAILED_STARTS: usize = 3;
const FAILED_START_WINDOW: Duration = Duration::from_secs(10 * 60);

/// Numbers the connections, so that a message about an old one is not applied to the present one.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct LinkId(u64);

/// How an attempt to connect has ended.
pub enum Attempt {
    Connected(Channel),
    NoAnswer,
    /// The new core is waiting for the Node version's core to stop.
    Waiting,
    /// No core could be started, for this reason.
    Failed(String),
}

pub enum Msg {
    Call(Call, Reply<(ToolResult, Option<PendingLease>)>),
    Cancel(CallId),
    Settle(LinkId, LeaseId, bool),
    Attempted(Attempt),
    Frame(LinkId, ToClient),
    Closed(LinkId),
    /// A push has ended. It has the ids that the push carried, if it was written.
    Pushed(LinkId, Option<Vec<MsgId>>),
    WakeSignalFailed,
    /// The next call is from this conversation.
    Follow(Client),
    /// The client's session file has changed.
    ClientChanged,
    Close(Reply<Option<oneshot::Receiver<()>>>),
    #[cfg(test)]
    Panic,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// Until it fires, no new attempt to connect starts.
    Reconnect,
    /// The call has waited `CORE_WAIT` for a core.
    NoCore(CallId),
    /// The core has had the call for too long.
    NoAnswer(CallId),
    /// The client's rate limit allows another push.
    Paced,
    /// Waking the client failed a while ago, and may be tried again.
    RetryWake,
}

struct Link {
    outgoing: mpsc::Sender<ToCore>,
    written: oneshot::Receiver<()>,
    /// What the core was last told about the session: its id, any other id, and its profile.
    told_id: SessionId,
    told_other_id: Option<SessionId>,
    told_profile: Profile,
    /// The core has accepted what it was told.
    is_attached: bool,
    /// The tools that the core has said to list.
    catalogue: Option<Vec<ToolCard>>,
}

pub struct Proxy {
    setting: session::Setting,
    pub(super) identity: Identity,
    pub(super) pacer: Pacer,
    link: Option<Link>,
    link_id: LinkId,
    is_connecting: bool,
    attempts: u32,
    /// False after `core stop` or too many failed starts: only a call starts a core then.
    may_start_core: bool,
    failed_starts: Vec<Instant>,
    is_replaced: bool,
    calls: BTreeMap<CallId, calls::Pending>,
    _watcher: Option<notify::RecommendedWatcher>,
}

impl Actor for Proxy {
    const KIND: Kind = Kind::Proxy;
    type Args = session::Setting;
    type Msg = Msg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, setting: Self::Args) -> Result<Self, Fault> {
        let identity = setting.identity.clone();
        let me = cx.me.clone();
        // Without a watcher, a change is noticed at the next call.
        let watcher = identity
            .client
            .claude()
            .map(|claude| claude.watch(move || me.tell(Msg::ClientChanged)));
        cx.me.tell(Msg::ClientChanged);
        Ok(Self {
            setting,
            identity,
            pacer: Pacer::new(),
            link: None,
            link_id: LinkId::default(),
            is_connecting: false,
            attempts: 0,
            may_start_core: true,
            failed_starts: Vec::new(),
            is_replaced: false,
            calls: BTreeMap::new(),
            _watcher: watcher.and_then(Result::ok),
        })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: Msg) -> Result<(), Fault> {
        match msg {
            Msg::Call(mut call, reply) => {
                self.identity.refresh();
                call.origin.is_in_workers_shell = self.identity.is_in_workers_shell();
                call.origin.shells_session = self.identity.shells_session();
                call.origin.project = match &call.origin.shell {
                    Some(shell) => self.identity.project_at(shell),
                    None => None,
                };
                self.tell_news();
                // The client reads its queue at the end of each tool call.
                self.pacer.queued = 0;
                if self.link.is_none() {
                    cx.disarm(&Timer::Reconnect);
                }
                self.call(cx, call, reply);
            }
            Msg::Cancel(call) => {
                if self.finish(cx, call).is_some() {
                    self.send(ToCore::Cancel { call });
                }
            }
            Msg::Settle(link, lease, written) if self.is_on(link) => {
                self.send(ToCore::Settle { lease, written });
            }
            Msg::Attempted(outcome) => self.connected(cx, outcome),
            Msg::Frame(link, frame) if self.is_on(link) => self.receive(cx, frame),
            Msg::Closed(link) if self.is_on(link) => {
                self.link = None;
                self.forward_all(cx);
            }
            // These are about a connection that has since closed.
            Msg::Settle(..) | Msg::Frame(..) | Msg::Closed(_) => {}
            Msg::Pushed(link, written) => self.pushed(cx, link, written),
            Msg::WakeSignalFailed => self.wake_failed(cx),
            Msg::Follow(client) => self.identity.client = client,
            Msg::ClientChanged => {
                self.identity.refresh();
                self.refresh_settings();
            }
            #[cfg(test)]
            Msg::Panic => panic!("as ordered"),
            Msg::Close(reply) => {
                self.is_replaced = true;
                reply.send(self.link.take().map(|link| link.written));
            }
        }
        self.review(cx);
        Ok(())
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, timer: Timer) -> Result<(), Fault> {
        match timer {
            Timer::Reconnect | Timer::Paced => {}
            Timer::NoCore(call) => {
                let failure = Code::CoreStarting
                    .because("The core is starting, or hung.")
                    .hint("Try again. If it lasts, run `waystation core stop`.");
                self.fail(cx, call, failure);
            }
            Timer::NoAnswer(call) => {
                self.fail(cx, call, Code::ToolTimeout.because("The core did not answer."))
            }
            Timer::RetryWake => self.identity.is_unwakeable = false,
        }
        self.review(cx);
        Ok(())
    }
}

impl Proxy {
    pub(super) fn is_on(&self, link: LinkId) -> bool {
        self.link.is_some() && self.link_id == link
    }

    pub(super) fn is_attached(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.is_attached)
    }

    /// Sends a frame to the core. If the core has stopped reading, the connection is dropped, and
    /// `review` opens a new one.
    pub(super) fn send(&mut self, frame: ToCore) {
        let Some(link) = &self.link else { return };
        if link.outgoing.try_send(frame).is_err() {
            self.link = None;
        }
    }

    pub(super) fn refresh_settings(&mut self) {
        self.identity.with_claude(Claude::read_settings);
    }

    /// Runs after every message and timer. It updates the core, and reconnects if need be.
    fn review(&mut self, cx: &mut Cx<Self>) {
        self.tell_news();
        self.pace(cx);
        let is_waiting = self.is_connecting || cx.is_armed(&Timer::Reconnect);
        if self.link.is_none() && !is_waiting && !self.is_replaced {
            self.connect(cx);
        }
    }

    /// Tells the core if the session's id, name, presence or wake has changed.
    pub(super) fn tell_news(&mut self) {
        let Some(link) = &mut self.link else { return };
        if !link.is_attached {
            return;
        }

        let (id, also) = self.identity.ids();
        let profile = self.identity.profile();
        let has_new_id = id != link.told_id || (also.is_some() && also != link.told_other_id);
        if has_new_id {
            self.attach();
        } else if profile != link.told_profile {
            link.told_profile = profile.clone();
            self.send(ToCore::Profile(profile));
        }
    }

    fn attach(&mut self) {
        let mut attach = self.identity.attach();
        self.pacer.announced = self.pacer.is_ready();
        if let Some(bridge) = &mut attach.bridge {
            bridge.ready = self.pacer.announced;
            // The last core may have died before it heard that this push was written. Without the
            // list, the next one would push the same mail again.
            bridge.last_push = self.pacer.last_push.clone();
        }
        if let Some(link) = &mut self.link {
            (link.told_id, link.told_other_id) = self.identity.ids();
            link.told_profile = attach.profile.clone();
            link.is_attached = false;
        }
        self.send(ToCore::Attach(attach));
    }

    fn connect(&mut self, cx: &mut Cx<Self>) {
        self.is_connecting = true;
        let may_start = self.may_start_core || !self.calls.is_empty();
        let root = self.setting.root.clone();
        let binary = self.setting.binary.clone();
        let me = cx.me.clone();
        cx.spawn(async move {
            let needs_core = may_start && root.live_core().is_none_or(|core| core.is_outdated());
            let launched =
                if needs_core { ipc::launch::ensure(&binary, &root).await } else { Ok(()) };
            let attempt = match (ipc::connect(&root).await, launched) {
                (Ok(channel), _) => Attempt::Connected(channel),
                (Err(_), Err(cause)) => Attempt::Failed(cause),
                _ if root.live_core().is_some_and(|core| core.is_waiting()) => Attempt::Waiting,
                _ => Attempt::NoAnswer,
            };
            me.tell(Msg::Attempted(attempt));
        });
    }

    fn connected(&mut self, cx: &mut Cx<Self>, outcome: Attempt) {
        self.is_connecting = false;
        cx.arm(Timer::Reconnect, Due::In(RECONNECT.pause(self.attempts)));
        self.attempts = self.attempts.saturating_add(1);
        match outcome {
            Attempt::Connected(channel) => self.open(cx, channel),
            Attempt::NoAnswer => {}
            Attempt::Waiting => {
                self.may_start_core = false;
                self.fail_all(cx, &predecessor::failure());
            }
            Attempt::Failed(cause) => {
                self.failed_starts.retain(|start| start.elapsed() < FAILED_START_WINDOW);
                self.failed_starts.push(Instant::now());
                if self.failed_starts.len() >= MAX_FAILED_STARTS {
                    self.failed_starts.drain(..self.failed_starts.len() - MAX_FAILED_STARTS);
                    self.may_start_core = false;
                    let problem = format!("The core does not start: {cause}");
                    self.fail_all(cx, &Code::CoreStartupFailed.because(problem));
                }
            }
        }
    }

    fn open(&mut self, cx: &mut Cx<Self>, channel: Channel) {
        self.link_id.0 += 1;
        let (outgoing, to_write) = mpsc::channel(4 * calls::MAX_CALLS);
        let (done, written) = Reply::channel();
        let link = self.link_id;
        let me = cx.me.clone();
        cx.spawn(async move {
            let take = |frame| {
                match frame {
                    Ok(Ok(frame)) => me.tell(Msg::Frame(link, frame)),
                    // A frame that only a newer release knows.
                    Ok(Err(_)) => {}
                    Err(_) => me.tell(Msg::Closed(link)),
                }
                std::future::ready(())
            };
            channel.carry(to_write, take).await;
            done.send(());
        });

        let (told_id, told_other_id) = self.identity.ids();
        let told_profile = self.identity.profile();
        self.link = Some(Link {
            outgoing,
            written,
            told_id,
            told_other_id,
            told_profile,
            is_attached: false,
            catalogue: None,
        });
        self.attach();
    }

    fn receive(&mut self, cx: &mut Cx<Self>, frame: ToClient) {
        match frame {
            ToClient::Catalogue { tools } => {
                if let Some(link) = &mut self.link {
                    link.catalogue = Some(tools);
                    if link.is_attached {
                        self.setting.catalogue.send_replace(link.catalogue.clone());
                    }
                }
            }
            ToClient::Attached => {
                if let Some(link) = &mut self.link {
                    link.is_attached = true;
                    self.setting.catalogue.send_replace(link.catalogue.clone());
                    self.identity.accepted(link.told_id.clone());
                }
                self.attempts = 0;
                self.may_start_core = true;
                self.failed_starts.clear();

                // The session may have changed meanwhile, and a waiting call must run as the new one.
                self.tell_news();
                self.forward_all(cx);
            }
            ToClient::Inherited => {
                self.identity.disown();
                self.attach();
            }
            ToClient::Replaced => {
                self.is_replaced = true;
                self.fail_all(cx, &calls::replaced());
            }
            ToClient::Refused { failure } if !self.is_attached() => {
                self.link = None;
                self.fail_all(cx, &failure);
            }
            ToClient::Reply { call, result, lease } => {
                let proxy = cx.me.clone();
                let link = self.link_id;
                let lease = lease.map(|id| PendingLease { proxy, link, id, written: false });
                self.answer(cx, call, result, lease);
            }
            ToClient::Push(push) => self.push(cx, self.link_id, push),
            ToClient::Bell => self.signal_wake(cx),
            ToClient::Reading => self.pacer.queued = 0,
            ToClient::Bypasses { bypasses } => self.identity.permissions.bypasses = bypasses,
            ToClient::Stopping => self.may_start_core = false,
            ToClient::Refused { .. }
            | ToClient::HookAnswer(_)
            | ToClient::Permission { .. }
            | ToClient::Admin { .. } => {}
        }
    }
}
