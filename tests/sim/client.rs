//! A simulated client and its bridge: it reconnects, repeats its calls, and notes all that is put
//! before its model.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use arc_swap::ArcSwapOption;
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;
use waystation_protocol::{
    consent::Dialog,
    ids::{CallId, MsgId, Nonce, SessionId},
    ipc::{
        Attach, BridgeInfo, Call, HookAnswer, HookEvent, HookReport, Profile, Push, ToClient,
        ToCore,
    },
    session::{DispatchRole, Permissions, Presence, Wake},
    text::Name,
};

use super::{
    rng::Rng,
    station::{SimClock, Station},
};
use crate::{hub::Hub, messages::GatewayMsg, net::Channel, runtime::Clock};

type Request = (Call, oneshot::Sender<Value>);
/// Each push that was written, with the time at which the core sent it.
type PushLog = Arc<Mutex<Vec<(Push, Instant)>>>;

/// What a bridge makes of a push.
#[derive(Clone, Copy, PartialEq)]
pub enum Pushing {
    Works,
    /// It never says whether the push was written.
    Hangs,
    Fails,
}

pub struct Client {
    pub station: Station,
    pub id: SessionId,
    pub name: Name,
    pub permissions: Permissions,
    dispatch_role: Option<DispatchRole>,
    pushes: PushLog,
    /// While this is locked, the bridge makes no new connection.
    pub connecting: Arc<tokio::sync::Mutex<()>>,
    bridge: RefCell<Option<(mpsc::UnboundedSender<Request>, AbortOnDropHandle<()>)>>,
    rng: Rng,
}

impl Client {
    pub fn open(
        station: Station,
        name: &str,
        dispatch_role: Option<DispatchRole>,
        permissions: Permissions,
        rng: Rng,
    ) -> Self {
        let id = name.parse().unwrap();
        let name = Name::fitted(name);
        let client = Self {
            station,
            id,
            name,
            permissions,
            dispatch_role,
            pushes: Arc::default(),
            connecting: Arc::default(),
            bridge: RefCell::default(),
            rng,
        };
        client.resume();
        client
    }

    pub fn close(&self) {
        self.bridge.take();
    }

    pub fn resume(&self) {
        self.resume_with(Pushing::Works);
    }

    pub fn resume_with(&self, pushing: Pushing) {
        let (requests, queue) = mpsc::unbounded_channel();
        let info = BridgeInfo {
            id: Nonce(self.rng.bytes()),
            started_at: self.station.clock.now(),
            ancestors: Vec::new(),
            hook_key: None,
            conversation: None,
            ready: true,
            last_push: Vec::new(),
            release: None,
        };
        let bridge = Bridge {
            session: self.id.clone(),
            profile: Profile {
                presence: Presence::Idle,
                wake: Wake::Push,
                permissions: self.permissions,
                dispatch_role: self.dispatch_role.clone(),
                project: Some(super::memory::project().into()),
                ..Profile::named(self.name.clone())
            },
            info,
            pushing,
            hub: self.station.hub.clone(),
            clock: self.station.clock.clone(),
            queue,
            open: BTreeMap::new(),
            pushes: self.pushes.clone(),
            connecting: self.connecting.clone(),
            rng: self.rng.fork(),
        };
        let task = AbortOnDropHandle::new(tokio::spawn(bridge.run()));
        self.bridge.replace(Some((requests, task)));
    }

    pub fn pushes(&self) -> Vec<Push> {
        self.timed_pushes().into_iter().map(|(push, _)| push).collect()
    }

    pub fn timed_pushes(&self) -> Vec<(Push, Instant)> {
        self.pushes.lock().unwrap().clone()
    }

    /// None if the client was closed before the answer came.
    pub async fn try_call(&self, tool: &str, arguments: Value) -> Option<Value> {
        self.station.clock.awake().await;
        let now = self.station.clock.now().millis();
        let uuid = uuid::Builder::from_unix_timestamp_millis(now, &self.rng.bytes()).into_uuid();
        let call = Call {
            origin: Default::default(),
            id: CallId(uuid),
            tool: tool.into(),
            arguments: serde_json::from_value(arguments).unwrap(),
            repeat: false,
            dialog: Dialog::Unavailable,
        };
        let (reply, answer) = oneshot::channel();
        let requests = self.bridge.borrow().as_ref().map(|(requests, _)| requests.clone())?;
        requests.send((call, reply)).ok()?;
        answer.await.ok()
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        let answer = tokio::time::timeout(Duration::from_secs(600), self.try_call(tool, arguments));
        answer.await.expect("the call is answered").expect("the client is open")
    }

    pub async fn ok(&self, tool: &str, arguments: Value) -> Value {
        let result = self.call(tool, arguments).await;
        assert_eq!(result["ok"], true, "{tool}: {result}");
        result
    }

    /// Goes through both steps of accepting an invitation.
    pub async fn accept(&self, mut arguments: Value) -> Option<Value> {
        arguments["approve"] = true.into();
        self.consent("ws_approve_invite", arguments).await
    }

    /// Makes a call, and repeats it with the token if it asks for consent.
    pub async fn consent(&self, tool: &str, mut arguments: Value) -> Option<Value> {
        let first = self.try_call(tool, arguments.clone()).await?;
        let Some(token) = first.get("confirmToken") else { return Some(first) };
        arguments["confirmToken"] = token.clone();
        self.try_call(tool, arguments).await
    }

    pub fn target(&self) -> Value {
        json!({"instanceId": self.station.id, "targetSessionId": self.id.code()})
    }

    /// The whole inbox, which makes it all `seen`.
    pub async fn inbox(&self) -> Vec<Value> {
        let mut entries = Vec::new();
        let mut page = json!({"cursor": 0, "more": true});
        while page["more"] == true {
            page = self.ok("ws_check_inbox", json!({"after": page["cursor"], "limit": 500})).await;
            entries.extend(page["messages"].as_array().unwrap().iter().cloned());
        }
        entries
    }
}

struct Bridge {
    session: SessionId,
    profile: Profile,
    info: BridgeInfo,
    pushing: Pushing,
    hub: Arc<ArcSwapOption<Hub>>,
    clock: SimClock,
    queue: mpsc::UnboundedReceiver<Request>,
    /// The calls without an answer, which are repeated to the next core, and when each began.
    open: BTreeMap<CallId, (Request, Instant)>,
    pushes: PushLog,
    connecting: Arc<tokio::sync::Mutex<()>>,
    rng: Rng,
}

impl Bridge {
    async fn run(mut self) {
        loop {
            drop(self.connecting.lock().await);
            if let Some(core) = self.connect() {
                let _ = self.serve(core).await;
            }
            self.clock.sleep(self.rng.millis(10, 300)).await;
        }
    }

    /// None while no core runs.
    fn connect(&self) -> Option<Channel> {
        let (ours, theirs) = tokio::io::duplex(1 << 20);
        self.hub.load_full()?.gateway.tell(GatewayMsg::Serve(Channel::new(Box::new(theirs))));
        Some(Channel::new(Box::new(ours)))
    }

    /// Runs the hook of a prompt that is only the push of `msg_id`.
    async fn hook_discards(&self, msg_id: MsgId) -> bool {
        let event = HookEvent::Prompt { pushed: vec![msg_id], typed: false, only_pushes: true };
        let report = HookReport::bare(self.session.clone(), None, event);
        let Some(mut core) = self.connect() else { return false };
        core.send(&ToCore::Hook(report)).await.is_ok()
            && matches!(core.expect().await, Ok(ToClient::HookAnswer(HookAnswer::Discard)))
    }

    async fn serve(&mut self, mut core: Channel) -> std::io::Result<()> {
        let attach = Attach {
            session: self.session.clone(),
            also: None,
            profile: self.profile.clone(),
            bridge: Some(self.info.clone()),
            is_subagent: false,
        };
        core.send(&ToCore::Attach(attach)).await?;
        let mut is_attached = false;
        loop {
            let frame = tokio::select! {
                biased;
                frame = core.expect() => frame?,
                Some((call, reply)) = self.queue.recv(), if is_attached => {
                    let repeat = Call { repeat: true, ..call.clone() };
                    self.open.insert(call.id, ((repeat, reply), Instant::now()));
                    core.send(&ToCore::Call(call)).await?;
                    continue;
                }
            };
            match frame {
                ToClient::Attached => {
                    is_attached = true;
                    for ((call, _), _) in self.open.values() {
                        // The core may push mail before it has the repeated call.
                        self.clock.sleep(self.rng.millis(0, 100)).await;
                        core.send(&ToCore::Call(call.clone())).await?;
                    }
                }
                ToClient::Reply { call, result, lease } => {
                    let ((_, reply), began) =
                        self.open.remove(&call).expect("a reply answers an open call");
                    let result: Value = serde_json::from_str(&result.json)?;
                    // An answer that a send returns is put before the model in place of a push.
                    // It is dated from the start of the wait, because a fault since then may have kept
                    // the core from knowing that the call waits.
                    if let Ok(msg_id) = serde_json::from_value(result["reply"]["msgId"].clone()) {
                        // A new core may push it before the call is repeated there. The model then
                        // gets it twice, unless the client's hook discards that push.
                        let was_pushed = (self.pushes.lock().unwrap().iter())
                            .any(|(push, _)| push.msg_ids.contains(&msg_id));
                        if !(was_pushed && self.hook_discards(msg_id).await) {
                            let answer =
                                Push { from: None, text: String::new(), msg_ids: vec![msg_id] };
                            self.pushes.lock().unwrap().push((answer, began));
                        }
                    }
                    let _ = reply.send(result);
                    if let Some(lease) = lease {
                        self.clock.sleep(Duration::from_millis(1)).await;
                        core.send(&ToCore::Settle { lease, written: true }).await?;
                    }
                }
                ToClient::Push(_) if self.pushing == Pushing::Hangs => {}
                ToClient::Push(_) if self.pushing == Pushing::Fails => {
                    core.send(&ToCore::Pushed { written: false, ready: false }).await?;
                }
                ToClient::Push(push) => {
                    let sent = Instant::now();
                    // A fault can come before the push is written, or before the core hears of that.
                    self.clock.sleep(self.rng.millis(0, 5)).await;
                    self.info.last_push.clone_from(&push.msg_ids);
                    self.pushes.lock().unwrap().push((push, sent));
                    self.clock.sleep(self.rng.millis(0, 5)).await;
                    core.send(&ToCore::Pushed { written: true, ready: true }).await?;
                }
                ToClient::Refused { .. } => return Ok(()),
                _ => {}
            }
        }
    }
}
