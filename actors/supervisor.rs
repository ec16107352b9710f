//! The top of the core's tree: start order, graceful stop, and when to exit unasked.

use std::{sync::atomic::Ordering, time::Duration};

use waystation_protocol::{
    admin::{ClientRow, CoreHealth},
    session::SessionKind,
    time::spoken,
};
use waystation_rules::timing::Due;
use waystation_sqlite::StoreError;
use waystation_store::{deferred, outbox, scratch::Scratch, tx::Tx};

use crate::{
    Env,
    asks::Asks,
    collab::Collabs,
    discovery::Discovery,
    files::Files,
    gateway::Gateway,
    hub::Hub,
    janitor::Janitor,
    memory::{Embedder, Memory, Syncer},
    messages::{GatewayMsg, StoreMsg, SupervisorMsg},
    mirror::Mirror,
    net::Channel,
    peer::Peers,
    runtime::{Actor, Cx, Fault, Mailbox, Root},
    session::Sessions,
    spawn::Spawner,
    status_files::StatusFiles,
    store::Store,
};

/// How long a core with nothing to do waits for its next client, at least and at most. The least
/// also gives the last sessions' departures time to reach the store.
const LINGER: std::ops::RangeInclusive<Duration> = Duration::from_secs(2)..=Duration::from_secs(55);
/// The pause between the last reason to stay going away and the exit.
const SETTLE: Duration = Duration::from_millis(500);
/// How long undelivered mail keeps a core without clients alive.
const MAIL_LINGER: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a look at the asks keeps the core alive. A browser may poll a hidden tab once a minute.
const CONSOLE_LINGER: Duration = Duration::from_secs(90);
/// The wait before asking again, when the store has deferred work or could not say whether mail is waiting.
const STORE_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// Exits when it has nothing left to do, unless `persistentCore` is set.
    OnDemand,
    UntilStopped,
    /// The same, under a service manager that starts it again.
    Service,
}

/// A running core.
pub struct Core {
    pub(crate) hub: Hub,
    root: Root,
}

impl Core {
    pub async fn start(env: Env, lifetime: Lifetime) -> Result<Self, Fault> {
        let hub = Hub::new(env);
        let root = Root::start::<Supervisor>(
            hub.runtime.clone(),
            &hub.supervisor,
            (hub.clone(), lifetime),
        )
        .await?;
        hub.supervisor.started().await?;
        Ok(Self { hub, root })
    }

    /// Returns a function that serves a client which has proved the token.
    pub fn acceptor(&self) -> impl Fn(Channel) + Clone + Send + Sync + use<> {
        let hub = self.hub.clone();
        move |channel| hub.gateway.tell(GatewayMsg::Serve(channel))
    }

    /// Returns a function that stops the core if its store's files are gone. A commit finds that out
    /// by itself, but an idle core makes none.
    pub fn store_check(&self) -> impl Fn() + use<> {
        let hub = self.hub.clone();
        move || hub.store.tell(StoreMsg::CheckFiles)
    }

    /// Begins a graceful stop.
    pub fn stop(&self) {
        self.hub.supervisor.tell(SupervisorMsg::Stop);
    }

    /// Ends every actor at once, as a crash would.
    pub fn kill(&self) {
        self.root.kill();
    }

    pub async fn ended(&mut self) {
        self.root.ended().await;
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// The last client left a while ago.
    Linger,
    /// Undelivered mail has kept the core alive for long enough.
    MailLinger,
    /// The person last looked at the asks a while ago.
    ConsoleLinger,
    /// Exit, unless there is a reason to stay.
    Exit,
}

pub struct Supervisor {
    hub: Hub,
    lifetime: Lifetime,
    clients: usize,
    workers: usize,
}

impl Actor for Supervisor {
    const KIND: crate::runtime::Kind = crate::runtime::Kind::Supervisor;
    type Args = (Hub, Lifetime);
    type Msg = SupervisorMsg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, (hub, lifetime): Self::Args) -> Result<Self, Fault> {
        async fn launch<A: Actor<Args = Hub>>(
            cx: &mut Cx<Supervisor>,
            addr: &Mailbox<A::Msg>,
            hub: &Hub,
        ) -> Result<(), Fault> {
            cx.supervise::<A>("", addr, hub.clone());
            addr.started().await.map_err(|_| format!("the {} actor did not start", A::KIND).into())
        }

        cx.spawn(hub.time().clone().keep_watch());
        // Held open here, so that it outlives a store that is restarted.
        let scratch = hub.scratch.as_ref().map(Scratch::open).transpose()?;
        cx.spawn(async move {
            let _held = scratch;
            std::future::pending().await
        });

        // Each actor may ask those before it while it starts. The gateway comes last, so that no client
        // meets a core that is half started.
        launch::<Store>(cx, &hub.store, &hub).await?;
        launch::<Discovery>(cx, &hub.discovery, &hub).await?;
        launch::<Peers>(cx, &hub.peers, &hub).await?;
        launch::<Sessions>(cx, &hub.sessions, &hub).await?;
        launch::<Collabs>(cx, &hub.collabs, &hub).await?;
        launch::<Files>(cx, &hub.files, &hub).await?;
        launch::<Spawner>(cx, &hub.spawner, &hub).await?;
        launch::<Mirror>(cx, &hub.mirror, &hub).await?;
        launch::<StatusFiles>(cx, &hub.status_files, &hub).await?;
        launch::<Memory>(cx, &hub.memory, &hub).await?;
        launch::<Syncer>(cx, &hub.sync, &hub).await?;
        launch::<Embedder>(cx, &hub.model, &hub).await?;
        launch::<Asks>(cx, &hub.asks, &hub).await?;
        launch::<Janitor>(cx, &hub.janitor, &hub).await?;
        launch::<Gateway>(cx, &hub.gateway, &hub).await?;
        Ok(Self { hub, lifetime, clients: 0, workers: 0 })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: SupervisorMsg) -> Result<(), Fault> {
        match msg {
            SupervisorMsg::Clients(count) => {
                self.clients = count;
                if count == 0 {
                    let linger = self.hub.config().seat_grace.clamp(*LINGER.start(), *LINGER.end());
                    cx.arm(Timer::Linger, Due::In(linger));
                    cx.arm(Timer::MailLinger, Due::In(MAIL_LINGER));
                }
            }
            SupervisorMsg::Reconsider if self.clients == 0 => cx.arm(Timer::Exit, Due::In(SETTLE)),
            SupervisorMsg::Reconsider => {}
            SupervisorMsg::Watched => cx.arm(Timer::ConsoleLinger, Due::In(CONSOLE_LINGER)),
            SupervisorMsg::Health(reply) => reply.send(self.health(cx).await),
            SupervisorMsg::Workers(count) => {
                self.workers = count;
                cx.me.tell(SupervisorMsg::Reconsider);
            }
            SupervisorMsg::Stop => {
                self.hub.gateway.tell(GatewayMsg::StopRequested);
                cx.finish();
            }
        }
        Ok(())
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, timer: Timer) -> Result<(), Fault> {
        if timer != Timer::Exit {
            cx.arm(Timer::Exit, Due::In(SETTLE));
            return Ok(());
        }
        let owed = self.owed().await;
        if self.reason_to_stay(cx, &owed).is_none() {
            tracing::info!("nothing left to do");
            cx.finish();
        } else if matches!(owed, Err(_) | Ok(Owed { has_deferred_work: true, .. })) {
            cx.arm(Timer::Exit, Due::In(STORE_RETRY));
        }
        Ok(())
    }

    async fn stop(&mut self, cx: &mut Cx<Self>) {
        cx.drain_children_in_turn().await;
    }
}

/// What the store says that the core has yet to do.
struct Owed {
    undelivered: u32,
    has_deferred_work: bool,
}

impl Supervisor {
    async fn owed(&self) -> Result<Owed, StoreError> {
        let read = |tx: &Tx| {
            Ok(Owed {
                undelivered: outbox::undelivered(tx)?,
                has_deferred_work: deferred::is_left(tx)?,
            })
        };
        self.hub.read(read).await
    }

    async fn health(&self, cx: &mut Cx<Self>) -> CoreHealth {
        let owed = self.owed().await;
        let directory = &self.hub.directory;
        let startup = &self.hub.config().startup;
        let sessions = directory.sessions.all();
        let clients = sessions
            .values()
            .filter(|session| session.kind == SessionKind::Client && session.is_live())
            .map(|session| ClientRow {
                name: session.profile.name.clone(),
                wake: session.profile.wake,
            });
        CoreHealth {
            sessions: sessions.len(),
            clients: clients.collect(),
            undelivered: owed.as_ref().map_or(0, |owed| owed.undelivered),
            store_problem: owed.as_ref().err().map(ToString::to_string),
            staying: self.reason_to_stay(cx, &owed).unwrap_or("it is exiting".into()),
            net_problem: directory.net_problem(),
            listening: Some((startup.listen, startup.port(), startup.link_port())),
            identity_warning: directory.identity_warning.load().as_deref().cloned(),
            parked: self.hub.runtime.health.load().parked.iter().cloned().collect(),
        }
    }

    fn reason_to_stay(&self, cx: &Cx<Self>, owed: &Result<Owed, StoreError>) -> Option<String> {
        let sessions = self.hub.directory.sessions.all();
        let may_wait_for_mail = cx.is_armed(&Timer::MailLinger);
        let has_own_asks = self.hub.directory.asks.load().iter().any(|ask| ask.home == self.hub.id);
        let reason = if self.lifetime == Lifetime::UntilStopped {
            "it runs in the foreground".into()
        } else if self.lifetime == Lifetime::Service {
            "it is a service".into()
        } else if self.hub.config().persistent_core {
            "persistentCore is set".into()
        } else if self.clients > 0 {
            "sessions are connected".into()
        } else if self.workers > 0 {
            "spawned workers are running".into()
        } else if self.hub.directory.pairing_until.load().is_some() {
            "a pairing code can still be used".into()
        } else if owed.is_err() && may_wait_for_mail {
            format!("its store cannot say whether mail waits, for {} at most", spoken(MAIL_LINGER))
        } else if matches!(owed, Ok(Owed { undelivered: 1.., .. })) && may_wait_for_mail {
            format!("it holds undelivered mail, for {} at most", spoken(MAIL_LINGER))
        } else if matches!(owed, Ok(Owed { has_deferred_work: true, .. })) && may_wait_for_mail {
            "it is working through a long inbox or collab".into()
        } else if self.hub.directory.interests.load().is_handing_over && may_wait_for_mail {
            format!("a collab awaits its next manager, for {} at most", spoken(MAIL_LINGER))
        } else if has_own_asks && !self.hub.directory.paired().is_empty() && may_wait_for_mail {
            format!("a paired station may answer an ask, for {} at most", spoken(MAIL_LINGER))
        } else if self.hub.directory.is_memory_owed.load(Ordering::Relaxed) && may_wait_for_mail {
            format!(
                "a paired station lacks part of the memory, for {} at most",
                spoken(MAIL_LINGER)
            )
        } else if cx.is_armed(&Timer::ConsoleLinger) {
            "its asks are being watched".into()
        } else if sessions.values().any(|session| session.kind == SessionKind::Client) {
            "a closed session may still return".into()
        } else if cx.is_armed(&Timer::Linger) {
            "its last client left a moment ago".into()
        } else {
            return None;
        };
        Some(reason)
    }
}
