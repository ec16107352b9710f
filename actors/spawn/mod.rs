//! Keeps the processes of spawned workers in step with what the dispatch groups want.

mod worker;
mod worktrees;

use std::collections::{BTreeMap, BTreeSet};

use waystation_protocol::{
    dispatch::SpawnRequest,
    ids::{CollabId, SeatId, SessionId},
};
use waystation_rules::{
    dispatch::{ProcessEvent, SPAWN_WAIT},
    summary::Spawn,
};

use crate::{
    collab,
    hub::Hub,
    machine::Launch,
    messages::{CollabsMsg, SpawnerMsg, SupervisorMsg},
    runtime::{Actor, Cx, Fault, Kind, Mailbox, Reply},
};
use worker::{Worker, WorkerMsg};

struct Child {
    actor: Mailbox<WorkerMsg>,
    group: CollabId,
    spawn_request: SpawnRequest,
    is_stopping: bool,
}

pub struct Spawner {
    hub: Hub,
    children: BTreeMap<SessionId, Child>,
    /// Workers that have ended, while their groups still list them. They must not be started again.
    ended: BTreeSet<SessionId>,
    /// The workers whose kept worktrees are being reported.
    reporting: BTreeSet<SessionId>,
}

impl Actor for Spawner {
    const KIND: Kind = Kind::Spawner;
    type Args = Hub;
    type Msg = SpawnerMsg;
    type Timer = ();

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        cx.me.tell(SpawnerMsg::Review);
        hub.supervisor.tell(SupervisorMsg::Workers(0));
        let recovery = hub.env.processes.recover_worktrees();
        let me = cx.me.clone();
        cx.spawn(async move {
            recovery.await;
            me.tell(SpawnerMsg::Recovered);
        });
        let mut spawner = Self {
            hub,
            children: BTreeMap::new(),
            ended: BTreeSet::new(),
            reporting: BTreeSet::new(),
        };
        spawner.report_worktrees(cx);
        Ok(spawner)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: SpawnerMsg) -> Result<(), Fault> {
        let before = self.children.len();
        match msg {
            SpawnerMsg::Review => {}
            SpawnerMsg::Ended(session, cause) => {
                if let Some(child) = self.children.remove(&session) {
                    self.report_end(cx, child.group, session, cause);
                }
                self.report_worktrees(cx);
            }
            SpawnerMsg::Recovered => self.report_worktrees(cx),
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
        let mut wanted = BTreeMap::new();
        for summary in &summaries {
            let Some(group) = &summary.group else { continue };
            for (session, spawn) in &group.spawns {
                wanted.insert(session, (summary.id, group, spawn));
            }
        }

        self.ended.retain(|session| wanted.contains_key(session));
        for (session, child) in &mut self.children {
            let seat = SeatId { station: self.hub.id, session: session.clone() };
            match wanted.get(session) {
                Some((_, group, _)) if group.workers.contains_key(&seat) => {
                    child.actor.tell(WorkerMsg::Bound)
                }
                Some(_) => {}
                None => {
                    child.is_stopping = true;
                    child.actor.tell(WorkerMsg::Stop);
                }
            }
        }

        for (session, (group, _, spawn)) in wanted {
            if self.children.contains_key(session) || self.ended.contains(session) {
                continue;
            }
            match self.plan_launch(group, spawn) {
                Ok(Some(launch)) => self.launch(cx, group, launch),
                Ok(None) => {}
                Err(cause) => self.report_end(cx, group, session.clone(), cause),
            }
        }
    }

    /// Decides whether a worker may start. Returns None if it must wait for one that is stopping, and
    /// the reason if it is refused.
    fn plan_launch(
        &self,
        group: CollabId,
        Spawn { spawn_request, folder, ordered, site }: &Spawn,
    ) -> Result<Option<Launch>, String> {
        if site.is_some() {
            return Err("It ended with the core that ran it.".into());
        }
        if self.hub.time().now().since(*ordered) > SPAWN_WAIT {
            return Err("The order came too late to be carried out.".into());
        }

        let launcher =
            self.hub.config().dispatch.launcher(&spawn_request.launcher, folder.as_deref())?;
        let same_name = self
            .children
            .values()
            .find(|child| spawn_request.name.is_like(child.spawn_request.name.name()));
        let same_launcher: Vec<_> = self
            .children
            .values()
            .filter(|child| child.spawn_request.launcher == spawn_request.launcher)
            .collect();
        match same_name {
            Some(child) if child.is_stopping => Ok(None),
            Some(_) => Err("A worker of that name runs on that station.".into()),
            None if same_launcher.len() < launcher.max => {
                Ok(Some(Launch { group, spawn_request: spawn_request.clone(), launcher }))
            }
            None if same_launcher.iter().any(|child| child.is_stopping) => Ok(None),
            None => Err(format!(
                "Launcher {} is at its max of {} workers.",
                spawn_request.launcher.quoted(),
                launcher.max
            )),
        }
    }

    fn launch(&mut self, cx: &mut Cx<Self>, group: CollabId, launch: Launch) {
        let actor = Mailbox::default();
        let spawn_request = launch.spawn_request.clone();
        cx.supervise_once::<Worker>(&actor, (self.hub.clone(), group));

        let me = cx.me.clone();
        let session = spawn_request.session.clone();
        let (reply, ended) = Reply::channel();
        actor.tell(WorkerMsg::Run(Box::new(launch), reply));
        cx.spawn(async move {
            let cause = ended.await.unwrap_or_else(|_| "The actor that ran it failed.".into());
            me.tell(SpawnerMsg::Ended(session, cause));
        });

        self.children.insert(
            spawn_request.session.clone(),
            Child { actor, group, spawn_request, is_stopping: false },
        );
    }

    fn report_end(
        &mut self,
        cx: &mut Cx<Self>,
        group: CollabId,
        session: SessionId,
        cause: String,
    ) {
        self.ended.insert(session.clone());
        let event = ProcessEvent::Exited(session.clone(), cause);
        cx.spawn(report(self.hub.clone(), group, session, event));
    }
}

/// Reports `event` to the group, until that has stored it or no longer has the worker.
async fn report(hub: Hub, group: CollabId, session: SessionId, event: ProcessEvent) {
    const PAUSE: std::time::Duration = std::time::Duration::from_secs(1);

    let is_wanted = || hub.world().group_of(&session) == Some(group);
    while is_wanted() && collab::request(&hub, group, (), event.clone()).await.is_err() {
        hub.time().sleep(PAUSE).await;
    }
}
