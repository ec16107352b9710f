//! Runs an [`Actor`] as a ractor actor.

use std::{marker::PhantomData, panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use ractor::{ActorCell, ActorRef, ActorRuntime, SupervisionEvent};
use tokio::task::{JoinHandle, JoinSet};
use waystation_rules::timing::Due;

use super::{
    Actor, Fault, Mailbox, Reply, Runtime, Time,
    children::{Children, Slot},
    timers::{Fired, Timers},
};

pub enum Envelope<M> {
    Msg(M),
    Timer(Fired),
    Started(Reply<()>),
    Restart(Slot),
    TaskPanicked,
}

/// An actor's handle on itself. Its timers, tasks and children end when it does.
pub struct Cx<A: Actor> {
    pub me: Mailbox<A::Msg>,
    myself: ActorRef<Envelope<A::Msg>>,
    runtime: Arc<Runtime>,
    timers: Timers<A::Timer>,
    children: Children,
    tasks: JoinSet<()>,
}

impl<A: Actor> Cx<A> {
    pub fn time(&self) -> &Time {
        &self.runtime.time
    }

    /// Arms `timer`. If it is already running, it starts again.
    pub fn arm(&mut self, timer: A::Timer, due: Due) {
        let myself = self.myself.clone();
        let fire = move |fired| _ = myself.send_message(Envelope::Timer(fired));
        self.timers.arm(timer, due, self.runtime.time.clone(), fire);
    }

    /// Arms `timer` unless it is already running.
    pub fn keep_armed(&mut self, timer: A::Timer, due: Due) {
        if !self.timers.is_armed(&timer) {
            self.arm(timer, due);
        }
    }

    pub fn is_armed(&self, timer: &A::Timer) -> bool {
        self.timers.is_armed(timer)
    }

    pub fn disarm(&mut self, timer: &A::Timer) {
        self.timers.disarm(timer);
    }

    pub fn keep_timers(&mut self, wanted: impl FnMut(&A::Timer) -> bool) {
        self.timers.keep(wanted);
    }

    /// Runs `task` beside the actor. If it panics, so does the actor.
    pub fn spawn(
        &mut self,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> tokio::task::AbortHandle {
        // Collect the finished tasks, so that the set does not grow.
        while self.tasks.try_join_next().is_some() {}
        let myself = self.myself.clone();
        self.tasks.spawn(async move {
            if AssertUnwindSafe(task).catch_unwind().await.is_err() {
                let _ = myself.send_message(Envelope::TaskPanicked);
            }
        })
    }

    /// Starts a child at `addr`, and again whenever it fails.
    pub fn supervise<C: Actor>(
        &mut self,
        label: impl ToString,
        addr: &Mailbox<C::Msg>,
        args: C::Args,
    ) {
        self.adopt::<C>(label.to_string(), addr.clone(), args, true);
    }

    /// Starts a child that is not restarted if it fails.
    pub fn supervise_once<C: Actor>(&mut self, addr: &Mailbox<C::Msg>, args: C::Args) {
        self.adopt::<C>(String::new(), addr.clone(), args, false);
    }

    fn adopt<C: Actor>(
        &mut self,
        label: String,
        addr: Mailbox<C::Msg>,
        args: C::Args,
        restart: bool,
    ) {
        let parent = self.myself.get_cell();
        let runtime = self.runtime.clone();
        let launch = move || {
            let seed = Seed::<C> { me: addr.clone(), runtime: runtime.clone(), args: args.clone() };
            let host = Host(PhantomData);
            let (child, _) =
                ActorRuntime::spawn_linked_instant(None, host, seed, parent.clone()).ok()?;
            addr.0.store(Some(Arc::new(child.clone())));
            Some(child.get_cell())
        };
        self.children.add(C::KIND, label, Box::new(launch), restart);
    }

    /// Stops this actor for good, dropping whatever is in its mailbox.
    pub fn finish(&self) {
        self.myself.stop(None);
    }

    /// Stops all children gracefully, side by side.
    pub async fn drain_children(&mut self) {
        futures_util::future::join_all(self.children.drains()).await;
    }

    /// Stops all children gracefully, one at a time, youngest first.
    pub async fn drain_children_in_turn(&mut self) {
        for drain in self.children.drains() {
            drain.await;
        }
    }
}

/// The top of a tree of actors.
pub struct Root {
    cell: ActorCell,
    ended: JoinHandle<()>,
}

impl Root {
    pub async fn start<A: Actor>(
        runtime: Arc<Runtime>,
        addr: &Mailbox<A::Msg>,
        args: A::Args,
    ) -> Result<Self, ractor::SpawnErr> {
        let seed = Seed::<A> { me: addr.clone(), runtime, args };
        let (actor, ended) = ractor::Actor::spawn(None, Host(PhantomData), seed).await?;
        addr.0.store(Some(Arc::new(actor.clone())));
        Ok(Self { cell: actor.get_cell(), ended })
    }

    /// Ends the whole tree at once, as a crash would.
    pub fn kill(&self) {
        self.cell.kill();
    }

    pub async fn ended(&mut self) {
        let _ = (&mut self.ended).await;
    }
}

struct Seed<A: Actor> {
    me: Mailbox<A::Msg>,
    runtime: Arc<Runtime>,
    args: A::Args,
}

struct Hosted<A: Actor> {
    cx: Cx<A>,
    args: A::Args,
    /// Built in `post_start`, so that a parent never waits for its child to load.
    actor: Option<A>,
}

struct Host<A>(PhantomData<fn() -> A>);

impl<A: Actor> ractor::Actor for Host<A> {
    type Msg = Envelope<A::Msg>;
    type State = Hosted<A>;
    type Arguments = Seed<A>;

    async fn pre_start(
        &self,
        myself: ActorRef<Envelope<A::Msg>>,
        Seed { me, runtime, args }: Seed<A>,
    ) -> Result<Hosted<A>, Fault> {
        let children = Children::new(runtime.clone());
        let cx = Cx { me, myself, runtime, timers: Timers::new(), children, tasks: JoinSet::new() };
        Ok(Hosted { cx, args, actor: None })
    }

    async fn post_start(
        &self,
        _: ActorRef<Envelope<A::Msg>>,
        it: &mut Hosted<A>,
    ) -> Result<(), Fault> {
        #[cfg(test)]
        it.cx.runtime.faults.register(A::KIND, it.cx.me.clone());
        it.actor = Some(A::start(&mut it.cx, it.args.clone()).await?);
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Envelope<A::Msg>>,
        envelope: Envelope<A::Msg>,
        Hosted { cx, actor, .. }: &mut Hosted<A>,
    ) -> Result<(), Fault> {
        let Some(actor) = actor else { return Ok(()) };
        #[cfg(test)]
        cx.runtime.faults.panic_if_armed(A::KIND);
        match envelope {
            Envelope::Msg(msg) => actor.handle(cx, msg).await?,
            Envelope::Timer(fired) => {
                if let Some(timer) = cx.timers.accept(fired) {
                    actor.timer(cx, timer).await?;
                }
            }
            Envelope::Started(reply) => reply.send(()),
            Envelope::Restart(slot) => cx.children.relaunch(slot),
            Envelope::TaskPanicked => return Err("one of its tasks panicked".into()),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Envelope<A::Msg>>,
        event: SupervisionEvent,
        Hosted { cx, .. }: &mut Hosted<A>,
    ) -> Result<(), Fault> {
        match event {
            SupervisionEvent::ActorTerminated(child, ..) => cx.children.finished(child.get_id()),
            SupervisionEvent::ActorFailed(child, cause) => {
                let restart = cx.children.failed(child.get_id(), &cause.to_string());
                if let Some((slot, pause)) = restart {
                    let pause = cx.time().sleep(pause);
                    cx.spawn(async move {
                        pause.await;
                        let _ = myself.send_message(Envelope::Restart(slot));
                    });
                }
            }
            _ => {}
        }
        Ok(())
    }

    async fn post_stop(
        &self,
        _: ActorRef<Envelope<A::Msg>>,
        it: &mut Hosted<A>,
    ) -> Result<(), Fault> {
        if let Some(mut actor) = it.actor.take() {
            actor.stop(&mut it.cx).await;
        }
        it.cx.tasks.abort_all();
        Ok(())
    }
}
