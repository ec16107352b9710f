//! Keeps the processes of spawned workers, and the landings of their tasks, in step with what the
//! dispatch groups want.

mod jobs;
mod landings;
mod worker;
mod worktrees;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use landings::RunningLanding;
use tokio::sync::watch;
use waystation_protocol::{
    error::Code,
    git::{Commit, GroupRefs},
    ids::{CollabId, SessionId},
    landing::Job,
    spending::ConversationId,
};
use waystation_rules::{
    dispatch::{ProcessEvent, SPAWN_WAIT},
    summary::{GroupSummary, Spawn, Summary},
};
use worker::{Worker, WorkerMsg};

use crate::{
    collab,
    files::commits::Source,
    hub::Hub,
    machine::Launch,
    messages::{CollabsMsg, SpawnerMsg, SupervisorMsg},
    runtime::{Actor, Cx, Fault, Kind, Mailbox, Reply},
};

/// What a group wants of one of its spawned workers.
#[derive(Clone, PartialEq)]
pub struct Orders {
    job: Option<Job>,
    interrupts: u32,
    conversation: Option<ConversationId>,
    /// Some commits of the master's repository. Empty if the group has no branch.
    history: Vec<Commit>,
    /// Where the group's commits are to be had.
    source: Option<Source>,
    /// The group no longer has the worker.
    is_dismissed: bool,
}

impl Orders {
    fn new(id: CollabId, group: &GroupSummary, spawn: &Spawn) -> Self {
        let worker = spawn.spawn_request.session.clone();
        Self {
            is_dismissed: false,
            job: spawn.job.clone(),
            interrupts: spawn.interrupts,
            conversation: spawn.conversation.id,
            history: group.history.clone(),
            source: match group.led_from {
                Some(station) => Some(Source::Station { station, group: id, worker }),
                None => group.branch.as_ref().map(|it| Source::Folder(it.repository.clone())),
            },
        }
    }
}

struct Child {
    launch: Launch,
    orders: watch::Sender<Orders>,
}

impl Child {
    fn is_stopping(&self) -> bool {
        self.orders.borrow().is_dismissed
    }
}

pub struct Spawner {
    hub: Hub,
    children: BTreeMap<SessionId, Child>,
    /// Workers that have ended, while their groups still list them. They must not be started again.
    ended: BTreeSet<SessionId>,
    /// The workers whose kept worktrees are being reported.
    reporting: BTreeSet<SessionId>,
    /// There may be worktrees that no worker will use again, and that nobody has cleared up.
    needs_recovery: bool,
    landings: BTreeMap<CollabId, RunningLanding>,
}

impl Actor for Spawner {
    const KIND: Kind = Kind::Spawner;
    type Args = Hub;
    type Msg = SpawnerMsg;
    type Timer = ();

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        cx.me.tell(SpawnerMsg::Review);
        hub.supervisor.tell(SupervisorMsg::Workers(0));
        let mut spawner = Self {
            hub,
            children: BTreeMap::new(),
            ended: BTreeSet::new(),
            reporting: BTreeSet::new(),
            needs_recovery: true,
            landings: BTreeMap::new(),
        };
        spawner.report_worktrees(cx);
        Ok(spawner)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: SpawnerMsg) -> Result<(), Fault> {
        let before = self.children.len();
        match msg {
            SpawnerMsg::Review => {}
            SpawnerMsg::Ended(session, cause) => {
                if let Some(Child { launch, .. }) = self.children.remove(&session) {
                    // If it could not be started again, its worktree was never opened, nor closed.
                    self.needs_recovery |= launch.has_run;
                    self.report_end(cx, launch.group, session, cause);
                }
                self.report_worktrees(cx);
            }
            SpawnerMsg::Recovered => self.report_worktrees(cx),
            // The group may want the very same landing again, after it was held.
            SpawnerMsg::Landed(group, landing) => {
                self.landings.retain(|id, running| *id != group || running.landing != *landing);
            }
        }
        self.review(cx).await;
        if self.children.len() != before {
            self.hub.supervisor.tell(SupervisorMsg::Workers(self.children.len()));
        }
        Ok(())
    }
}

impl Spawner {
    async fn review(&mut self, cx: &mut Cx<Self>) {
        // Collabs that are restarting ask for a review when they are back.
        let Ok(summaries) = self.hub.collabs.ask(CollabsMsg::List).await else { return };
        self.follow_landings(cx, &summaries);
        let mut wanted = BTreeMap::new();
        for summary in &summaries {
            let Some(group) = &summary.group else { continue };
            for (session, spawn) in &group.spawns {
                wanted.insert(session, (summary, spawn, Orders::new(summary.id, group, spawn)));
            }
        }

        self.ended.retain(|session| wanted.contains_key(session));
        for (session, child) in self.children.iter().filter(|(_, child)| !child.is_stopping()) {
            match wanted.get(session) {
                Some((.., new)) if *child.orders.borrow() == *new => {}
                Some((.., new)) => _ = child.orders.send_replace(new.clone()),
                None => child.orders.send_modify(|orders| orders.is_dismissed = true),
            }
        }

        let mut staying: BTreeSet<_> = self.children.keys().cloned().collect();
        for (session, (summary, spawn, orders)) in wanted {
            if self.children.contains_key(session) || self.ended.contains(session) {
                continue;
            }
            match self.plan_launch(summary, spawn) {
                Ok(Some(launch)) => self.launch(cx, launch, orders),
                Ok(None) => {}
                Err(cause) => {
                    self.needs_recovery |= spawn.site.is_some();
                    self.report_end(cx, summary.id, session.clone(), cause);
                    continue;
                }
            }
            staying.insert(session.clone());
        }
        if std::mem::take(&mut self.needs_recovery) {
            self.recover_worktrees(cx, staying);
        }
    }

    /// Decides whether a worker may start. Returns None if it must wait for one that is stopping, and
    /// the reason if it is refused.
    fn plan_launch(&self, summary: &Summary, spawn: &Spawn) -> Result<Option<Launch>, String> {
        let Spawn { spawn_request, folder, ordered, site, .. } = spawn;
        let has_run = site.is_some();
        if !has_run && self.hub.time().now().since(*ordered) > SPAWN_WAIT {
            return Err("The order came too late to be carried out.".into());
        }

        let launcher =
            self.hub.config().dispatch.launcher(&spawn_request.launcher, folder.as_deref())?;
        // Workers of two projects may have one name, because they share no worktree.
        let same_name = self.children.values().find(|Child { launch, .. }| {
            spawn_request.name.is_like(launch.spawn_request.name.name())
                && (launch.group == summary.id || launch.launcher.cwd == launcher.cwd)
        });
        let same_launcher: Vec<_> = self
            .children
            .values()
            .filter(|child| child.launch.spawn_request.launcher == spawn_request.launcher)
            .collect();
        match same_name {
            Some(child) if child.is_stopping() => Ok(None),
            Some(_) => Err("A worker of that name runs on that station.".into()),
            None if same_launcher.len() < launcher.max => Ok(Some(Launch {
                group: summary.id,
                spawn_request: spawn_request.clone(),
                launcher,
                refs: GroupRefs::new(summary.id, &summary.name),
                setup_timeout: self.hub.config().dispatch.check_timeout,
                has_run,
            })),
            None if same_launcher.iter().any(|child| child.is_stopping()) => Ok(None),
            None => Err(format!(
                "Launcher {} is at its max of {} workers.",
                spawn_request.launcher.quoted(),
                launcher.max
            )),
        }
    }

    fn launch(&mut self, cx: &mut Cx<Self>, launch: Launch, orders: Orders) {
        let actor = Mailbox::default();
        cx.supervise_once::<Worker>(&actor, self.hub.clone());

        let session = launch.spawn_request.session.clone();
        let (orders, following) = watch::channel(orders);
        let (reply, ended) = Reply::channel();
        actor.tell(WorkerMsg::Run(Box::new(launch.clone()), following, reply));
        self.children.insert(session.clone(), Child { launch, orders });

        let me = cx.me.clone();
        cx.spawn(async move {
            let cause = ended.await.unwrap_or_else(|_| "The actor that ran it failed.".into());
            me.tell(SpawnerMsg::Ended(session, cause));
        });
    }

    fn report_end(
        &mut self,
        cx: &mut Cx<Self>,
        group: CollabId,
        session: SessionId,
        cause: String,
    ) {
        self.ended.insert(session.clone());
        let hub = self.hub.clone();
        cx.spawn(async move { report(&hub, group, ProcessEvent::Exited(session, cause)).await });
    }
}

/// Reports `event` to the group, until that has stored it or is gone.
async fn report(hub: &Hub, group: CollabId, event: ProcessEvent) {
    const PAUSE: Duration = Duration::from_secs(1);

    while let Err(failure) = collab::request(hub, group, (), event.clone()).await
        && failure.code != Code::CollabNotFound
    {
        hub.time().sleep(PAUSE).await;
    }
}
