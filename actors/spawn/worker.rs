//! One spawned worker. However this actor ends, its processes end with it.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use waystation_protocol::{ids::SessionId, spending::ConversationId, time::spoken};
use waystation_rules::dispatch::ProcessEvent;

use super::{Orders, jobs, report};
use crate::{
    hub::Hub,
    machine::{ClientReport, Launch, Workplace},
    runtime::{Actor, Cx, Fault, Kind, Reply},
};

/// How often a worker that has yet to connect is looked for.
const ARRIVAL_POLL: Duration = Duration::from_millis(50);

pub enum WorkerMsg {
    /// Runs the worker until it ends or is dismissed. The reply says why it has ended.
    Run(Box<Launch>, watch::Receiver<Orders>, Reply<String>),
    Ended,
}

pub struct Worker {
    hub: Hub,
    /// Dropping it ends the processes, and leaves the worktree to the next core.
    suspend_on_drop: Option<DropGuard>,
    /// Resolves once its processes are gone.
    gone: Option<oneshot::Receiver<()>>,
}

impl Actor for Worker {
    const KIND: Kind = Kind::Worker;
    type Args = Hub;
    type Msg = WorkerMsg;
    type Timer = ();

    async fn start(_: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        Ok(Self { hub, suspend_on_drop: None, gone: None })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: WorkerMsg) -> Result<(), Fault> {
        let WorkerMsg::Run(launch, orders, reply) = msg else {
            cx.finish();
            return Ok(());
        };
        let suspend = CancellationToken::new();
        let (done, gone) = Reply::channel();
        self.suspend_on_drop = Some(suspend.clone().drop_guard());
        self.gone = Some(gone);

        let life = Life { hub: self.hub.clone(), launch: *launch, orders, suspend };
        let me = cx.me.clone();
        cx.spawn(async move {
            let cause = life.run().await;
            done.send(());
            match cause {
                Some(cause) => reply.send(cause),
                // The spawner must not report an end, or the next core would not start the worker.
                None => std::future::pending().await,
            }
            me.tell(WorkerMsg::Ended);
        });
        Ok(())
    }

    async fn stop(&mut self, _: &mut Cx<Self>) {
        self.suspend_on_drop = None;
        if let Some(gone) = self.gone.take() {
            let _ = gone.await;
        }
    }
}

struct Life {
    hub: Hub,
    launch: Launch,
    orders: watch::Receiver<Orders>,
    /// The core is stopping.
    suspend: CancellationToken,
}

/// How one process of the worker has ended.
enum Ending {
    /// Its group wants it started again.
    Interrupted,
    /// It ended by itself before it had connected.
    Early(String),
    /// It ended by itself after that.
    Exited(String),
    /// It was ended for good.
    Final(String),
}

impl Life {
    fn session(&self) -> &SessionId {
        &self.launch.spawn_request.session
    }

    async fn report(&self, event: ProcessEvent) {
        report(&self.hub, self.launch.group, event).await;
    }

    /// Resolves once the group no longer wants the worker, or the core is stopping.
    async fn dismissed(&self) {
        let mut orders = self.orders.clone();
        let dismissal = async { orders.wait_for(|it| it.is_dismissed).await.is_ok() };
        // If the spawner has gone, the next one takes the worker over.
        if self.suspend.run_until_cancelled(dismissal).await == Some(false) {
            self.suspend.cancel();
        }
    }

    /// Returns why the worker has ended. None if it is only suspended.
    async fn run(self) -> Option<String> {
        let stop = CancellationToken::new();
        let cause = match stopping_on(self.dismissed(), &stop, self.open(stop.clone())).await {
            Ok(workplace) => {
                let cause = self.keep_running(&*workplace).await;
                if !self.suspend.is_cancelled() {
                    workplace.close().await;
                }
                cause
            }
            Err(cause) => cause,
        };
        if self.suspend.is_cancelled() { None } else { Some(cause) }
    }

    async fn open(&self, stop: CancellationToken) -> Result<Box<dyn Workplace>, String> {
        if self.launch.spawn_request.worktree {
            let history = self.orders.borrow().history.clone();
            jobs::check_repository(&self.hub, &self.launch, history).await?;
        }
        self.hub.env.processes.open_workplace(self.launch.clone(), stop).await
    }

    async fn keep_running(&self, workplace: &dyn Workplace) -> String {
        let mut is_restart = self.launch.has_run;
        let mut may_resume = self.launch.launcher.is_resumable();
        loop {
            if is_restart {
                let restarting = self.report(ProcessEvent::Restarting(self.session().clone()));
                tokio::select! {
                    biased;
                    () = self.dismissed() => return "It was stopped.".into(),
                    () = restarting => {}
                }
            }
            let resume = self.orders.borrow().conversation.filter(|_| may_resume);
            match self.run_process(workplace, resume, is_restart).await {
                Ending::Interrupted => may_resume = self.launch.launcher.is_resumable(),
                // Its client may have lost the conversation.
                Ending::Early(_) if resume.is_some() => may_resume = false,
                // One that has run before may have a finished task, even if it cannot start again.
                Ending::Early(cause) if is_restart && workplace.site().runs_checks => {
                    self.finish_checks(workplace).await;
                    return cause;
                }
                Ending::Exited(cause) if workplace.site().runs_checks => {
                    self.finish_checks(workplace).await;
                    return cause;
                }
                Ending::Early(cause) | Ending::Exited(cause) | Ending::Final(cause) => {
                    return cause;
                }
            }
            is_restart = true;
        }
    }

    /// A worker may exit right after its result. Its group keeps it until that has been checked.
    async fn finish_checks(&self, workplace: &dyn Workplace) {
        let stop = CancellationToken::new();
        let dismissal = async {
            let ended = ProcessEvent::ProcessEnded(self.session().clone());
            self.suspend.run_until_cancelled(self.report(ended)).await;
            self.dismissed().await;
        };
        let jobs =
            jobs::run_all(&self.hub, &self.launch, workplace, self.orders.clone(), None, &stop);
        stopping_on(dismissal, &stop, jobs).await;
    }

    /// Runs one process and, beside it, the worktree's jobs. So a job that comes with an interrupt
    /// starts only once the interrupted process can write no more.
    async fn run_process(
        &self,
        workplace: &dyn Workplace,
        resume: Option<ConversationId>,
        is_restart: bool,
    ) -> Ending {
        let interrupts = self.orders.borrow().interrupts;
        let stop = CancellationToken::new();
        let (reporter, reports) = mpsc::unbounded_channel();
        let process = async {
            let how = workplace.run(resume, reporter, stop.clone()).await;
            stop.cancel();
            how
        };
        let mut has_arrived = false;
        let oversight = async {
            let overseeing = self.oversee(workplace, interrupts, is_restart, &mut has_arrived);
            let reason = stop.run_until_cancelled(overseeing).await;
            stop.cancel();
            reason
        };
        let jobs = jobs::run_all(
            &self.hub,
            &self.launch,
            workplace,
            self.orders.clone(),
            Some(interrupts),
            &stop,
        );

        let (how, reason, (), ()) = tokio::join!(process, oversight, jobs, self.pass_on(reports));
        match reason {
            Some(Ending::Final(why)) => Ending::Final(why + &how),
            Some(ending) => ending,
            None if has_arrived => Ending::Exited(how),
            None => Ending::Early(how),
        }
    }

    /// Resolves when the process is to be ended, with the reason.
    async fn oversee(
        &self,
        workplace: &dyn Workplace,
        interrupts: u32,
        is_restart: bool,
        has_arrived: &mut bool,
    ) -> Ending {
        let session = self.session();
        let arrival = async {
            self.report(ProcessEvent::Launched(session.clone(), workplace.site())).await;
            let limit = self.hub.config().dispatch.spawn_timeout;
            if self.hub.time().within(limit, self.connected()).await.is_none() {
                let limit = spoken(limit);
                return format!(
                    "It did not connect within {limit}; is waystation set up for its client? "
                );
            }
            *has_arrived = true;
            if is_restart {
                self.report(ProcessEvent::Reconnected(session.clone())).await;
            }
            std::future::pending().await
        };
        let mut orders = self.orders.clone();
        tokio::select! {
            biased;
            () = self.dismissed() => Ending::Final(String::new()),
            true = async { orders.wait_for(|it| it.interrupts != interrupts).await.is_ok() } => {
                Ending::Interrupted
            }
            why = arrival => Ending::Final(why),
        }
    }

    async fn connected(&self) {
        let sessions = &self.hub.directory.sessions;
        loop {
            // The pause comes first, because the last process may still be listed.
            self.hub.time().sleep(ARRIVAL_POLL).await;
            if sessions.get(self.session()).is_some_and(|listed| listed.is_live()) {
                return;
            }
        }
    }

    async fn pass_on(&self, mut reports: mpsc::UnboundedReceiver<ClientReport>) {
        while let Some(said) = reports.recv().await {
            let session = self.session().clone();
            let event = match said {
                ClientReport::Conversation(id) => ProcessEvent::Conversation(session, id),
                ClientReport::TurnEnded(turn) => ProcessEvent::TurnEnded(session, turn),
            };
            self.suspend.run_until_cancelled(self.report(event)).await;
        }
    }
}

/// Runs `work` to its end, and cancels `stop` if `cause` resolves before that.
pub(super) async fn stopping_on<T>(
    cause: impl Future<Output = ()>,
    stop: &CancellationToken,
    work: impl Future<Output = T>,
) -> T {
    let mut work = std::pin::pin!(work);
    tokio::select! {
        biased;
        () = cause => stop.cancel(),
        output = &mut work => return output,
    }
    work.await
}
