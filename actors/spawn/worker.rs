//! One spawned worker. However this actor ends, its processes end with it.

use tokio::sync::oneshot;
use tokio_util::sync::DropGuard;
use waystation_protocol::{ids::CollabId, time::spoken};
use waystation_rules::{dispatch::ProcessEvent, timing::Due};

use super::report;
use crate::{
    hub::Hub,
    machine::{Launch, Running},
    runtime::{Actor, Cx, Fault, Kind, Reply},
};

pub enum WorkerMsg {
    /// Starts the process. The reply comes when it has ended, and says why.
    Run(Box<Launch>, Reply<String>),
    /// The worker has connected, and its group has taken it on.
    Bound,
    Stop,
    Ended(String),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// It has run for `spawn_timeout_ms` and has not connected.
    Arrival,
}

pub struct Worker {
    hub: Hub,
    group: CollabId,
    kill_on_drop: Option<DropGuard>,
    reply: Option<Reply<String>>,
    /// Resolves once its processes are gone and its worktree is dealt with.
    gone: Option<oneshot::Receiver<()>>,
    /// Why this actor has ended the worker, if the master does not know. It is put before the cause.
    stop_reason: String,
}

impl Actor for Worker {
    const KIND: Kind = Kind::Worker;
    type Args = (Hub, CollabId);
    type Msg = WorkerMsg;
    type Timer = Timer;

    async fn start(_: &mut Cx<Self>, (hub, group): Self::Args) -> Result<Self, Fault> {
        Ok(Self {
            hub,
            group,
            kill_on_drop: None,
            reply: None,
            gone: None,
            stop_reason: String::new(),
        })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: WorkerMsg) -> Result<(), Fault> {
        match msg {
            WorkerMsg::Run(launch, reply) => {
                self.reply = Some(reply);
                self.run(cx, *launch).await;
            }
            WorkerMsg::Bound => cx.disarm(&Timer::Arrival),
            WorkerMsg::Stop => self.kill_on_drop = None,
            WorkerMsg::Ended(cause) => {
                if let Some(reply) = self.reply.take() {
                    reply.send(format!("{}{cause}", self.stop_reason));
                }
                cx.finish();
            }
        }
        Ok(())
    }

    async fn timer(&mut self, _: &mut Cx<Self>, Timer::Arrival: Timer) -> Result<(), Fault> {
        let limit = spoken(self.hub.config().dispatch.spawn_timeout);
        self.stop_reason =
            format!("It did not connect within {limit}; is waystation set up for its client? ");
        self.kill_on_drop = None;
        Ok(())
    }

    async fn stop(&mut self, _: &mut Cx<Self>) {
        self.kill_on_drop = None;
        if let Some(gone) = self.gone.take() {
            let _ = gone.await;
        }
    }
}

impl Worker {
    async fn run(&mut self, cx: &mut Cx<Self>, launch: Launch) {
        let session = launch.spawn_request.session.clone();
        let me = cx.me.clone();
        let Running { site, kill_on_drop, ended } =
            match self.hub.env.processes.start_worker(launch).await {
                Ok(running) => running,
                Err(cause) => return me.tell(WorkerMsg::Ended(cause)),
            };

        let (done, gone) = Reply::channel();
        self.kill_on_drop = Some(kill_on_drop);
        self.gone = Some(gone);
        cx.arm(Timer::Arrival, Due::In(self.hub.config().dispatch.spawn_timeout));

        let event = ProcessEvent::Launched(session.clone(), site);
        cx.spawn(report(self.hub.clone(), self.group, session, event));
        cx.spawn(async move {
            me.tell(WorkerMsg::Ended(ended.await));
            done.send(());
        });
    }
}
