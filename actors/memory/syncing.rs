//! Keeps the memory in step with the paired stations'.
//!
//! Each station announces a version of its memory, and fetches from another whenever that one's has
//! changed. How far it has read is stored with the records, so a fetch may be cut short at any point.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use waystation_memory::{
    db::{Db, News},
    erase::erase,
    sync::{self, Target},
};
use waystation_protocol::{
    error::{Code, Failure},
    ids::{Nonce, StationId},
    memory_sync::{Page, PageRequest},
    peer::Frame,
    query::{PeerQuery, Response},
};
use waystation_rules::{timing::Due, world::LinkState};

use super::erasing::erase_in_logs;
use crate::{
    hub::Hub,
    messages::{AsksMsg, MemoryMsg, PeersMsg, QuerySource, SupervisorMsg, SyncMsg},
    peer,
    runtime::{Actor, Cx, Fault, Kind, Reply},
};

const FIRST_DIAL: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// Changes gather for this long. A core with no client stays for longer, so it learns what it owes in time.
const PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    Retry(StationId),
    /// By now, a core that has just started has heard from each station that is there.
    FirstDial,
    /// Finds out whether a paired station lacks anything.
    Count,
}

pub(crate) struct Syncer {
    hub: Hub,
    /// The version of each station's memory at the start of the last fetch, unless that has failed.
    fetched: BTreeMap<StationId, Nonce>,
    fetching: BTreeSet<StationId>,
    /// The stations that what is owed was last counted for.
    partners: Vec<StationId>,
    waiters: Vec<Reply<()>>,
}

impl Actor for Syncer {
    const KIND: Kind = Kind::Sync;
    type Args = Hub;
    type Msg = SyncMsg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        cx.arm(Timer::FirstDial, Due::In(FIRST_DIAL));
        cx.me.tell(SyncMsg::Changed(News::Workspaces));
        Ok(Self {
            hub,
            fetched: BTreeMap::new(),
            fetching: BTreeSet::new(),
            partners: Vec::new(),
            waiters: Vec::new(),
        })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: SyncMsg) -> Result<(), Fault> {
        match msg {
            SyncMsg::Outdated => {}
            SyncMsg::Changed(news) => {
                self.hub.directory.memory_version.store(Some(Arc::new(Nonce(self.hub.random()))));
                // A project that is new here may be one that another station has offered all along.
                if news == News::Workspaces {
                    self.fetched.clear();
                }
                if !self.partners.is_empty() {
                    self.hub.peers.tell(PeersMsg::Changed);
                }
                cx.keep_armed(Timer::Count, Due::In(PAUSE));
            }
            SyncMsg::Query(source, query) => {
                cx.spawn(serve(self.hub.clone(), source, query));
            }
            SyncMsg::Served => cx.keep_armed(Timer::Count, Due::In(PAUSE)),
            SyncMsg::FetchEnded { station, has_failed } => {
                self.fetching.remove(&station);
                if has_failed {
                    self.fetched.remove(&station);
                    cx.arm(Timer::Retry(station), Due::In(RETRY_PAUSE));
                }
            }
            SyncMsg::CatchUp(reply) => self.waiters.push(reply),
        }
        self.review(cx);
        Ok(())
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, timer: Timer) -> Result<(), Fault> {
        if timer == Timer::Count {
            self.count_owed().await;
        }
        self.review(cx);
        Ok(())
    }
}

impl Syncer {
    fn review(&mut self, cx: &mut Cx<Self>) {
        let partners = self.hub.memory_partners();
        if partners != self.partners {
            self.fetched.retain(|station, _| partners.contains(station));
            self.partners = partners;
            self.hub.peers.tell(PeersMsg::Changed);
            cx.keep_armed(Timer::Count, Due::In(PAUSE));
        }

        for &station in &self.partners {
            let link = self.hub.directory.links.get(&station);
            let version = link.filter(|link| link.state == LinkState::Up).and_then(|it| it.memory);
            if let Some(version) = version
                && self.fetched.get(&station) != Some(&version)
                && !cx.is_armed(&Timer::Retry(station))
                && self.fetching.insert(station)
            {
                self.fetched.insert(station, version);
                let hub = self.hub.clone();
                cx.spawn(async move {
                    let has_failed = fetch(&hub, station).await.is_err();
                    hub.sync.tell(SyncMsg::FetchEnded { station, has_failed });
                });
            }
        }

        self.waiters.retain(|waiter| !waiter.is_abandoned());
        let is_unheard =
            |station| self.hub.directory.links.get(station).is_none_or(|it| it.asks.is_none());
        let is_dialling = cx.is_armed(&Timer::FirstDial) && self.partners.iter().any(is_unheard);
        if self.fetching.is_empty() && !is_dialling {
            self.waiters.drain(..).for_each(|waiter| waiter.send(()));
        }
    }

    async fn count_owed(&self) {
        let hub = &self.hub;
        let partners = self.partners.clone();
        let is_owed = !partners.is_empty()
            && hub
                .with_synced_memory(move |db| sync::is_owed(db, &partners))
                .await
                .unwrap_or(false);
        if hub.directory.is_memory_owed.swap(is_owed, Ordering::Relaxed) != is_owed {
            hub.supervisor.tell(SupervisorMsg::Reconsider);
        }
    }
}

impl Hub {
    /// The stations that this one keeps its memory in step with.
    pub(crate) fn memory_partners(&self) -> Vec<StationId> {
        if self.config().memory.is_synced() { self.directory.paired() } else { Vec::new() }
    }

    /// A store that a session names for itself is not kept in step.
    pub(super) fn synced_dir(&self) -> PathBuf {
        self.config().memory.configured_dir(self.data_dir())
    }

    async fn with_synced_memory<T: Send + 'static>(
        &self,
        work: impl Fn(&Db) -> rusqlite::Result<T> + Send + Sync + 'static,
    ) -> Result<T, Failure> {
        self.with_memory_in(self.synced_dir(), work).await
    }
}

/// Returns once all has been fetched that the reachable stations have.
pub(super) async fn catch_up(hub: &Hub) {
    // The memory announces a new workspace only after it has answered, and before it takes its next job.
    if !hub.memory_partners().is_empty() && hub.with_synced_memory(|_| Ok(())).await.is_ok() {
        let _ = hub.sync.ask(SyncMsg::CatchUp).await;
    }
}

/// Answers another station's query.
async fn serve(hub: Hub, QuerySource { from, serial, permit, .. }: QuerySource, query: PeerQuery) {
    // `memory.sync` may have been switched off a moment ago.
    hub.reload_config();
    let response = match query {
        _ if !hub.memory_partners().contains(&from) => None,
        PeerQuery::Records(request) => {
            let page = hub.with_synced_memory(move |db| sync::serve(db, from, &request)).await;
            hub.sync.tell(SyncMsg::Served);
            page.ok().flatten().map(Response::Records)
        }
        _ => hub
            .with_synced_memory(move |db| sync::offer(db, from))
            .await
            .ok()
            .map(Response::Workspaces),
    };
    let response = response.unwrap_or(Response::NotGranted);
    hub.peers.tell(PeersMsg::Send(from, Frame::Response { serial, response }));
    drop(permit);
}

fn unanswered() -> Failure {
    Code::ToolTimeout.because("The station did not give its records.")
}

async fn fetch(hub: &Hub, station: StationId) -> Result<(), Failure> {
    let Some(Response::Workspaces(offers)) =
        peer::query(hub, station, PeerQuery::Workspaces {}).await
    else {
        return Err(unanswered());
    };
    // One workspace that fails must not hold up those after it.
    let mut outcome = Ok(());
    for (target, request) in
        hub.with_synced_memory(move |db| sync::wanted(db, station, &offers)).await?
    {
        outcome = outcome.and(fetch_workspace(hub, station, &target, request).await);
    }
    outcome
}

/// Fetches one page at a time, so that mail has room on the link.
async fn fetch_workspace(
    hub: &Hub,
    station: StationId,
    target: &Target,
    mut request: PageRequest,
) -> Result<(), Failure> {
    loop {
        let response = peer::query(hub, station, PeerQuery::Records(request.clone())).await;
        hub.reload_config();
        let (Some(Response::Records(page)), true) =
            (response, hub.memory_partners().contains(&station))
        else {
            return Err(unanswered());
        };
        if page.next == request.after {
            return Ok(());
        }
        request.after = page.next.clone();
        if !take(hub, Arc::new((target.clone(), page))).await? {
            return Err(unanswered());
        }
    }
}

/// The page counts as read only in the last step, so a crash repeats the others.
async fn take(hub: &Hub, fetched: Arc<(Target, Page)>) -> Result<bool, Failure> {
    #[cfg(test)]
    let fetched = sabotaged(hub, fetched);
    let read = fetched.clone();
    let unwanted = hub.with_synced_memory(move |db| sync::to_erase(db, &read.0, &read.1)).await?;
    if !unwanted.is_empty() {
        erase_in_logs(hub, &unwanted).await?;
        hub.with_synced_memory(move |db| erase(db, &unwanted, None)).await?;
        hub.memory.tell(MemoryMsg::Erased);
    }
    let goes_on = hub.with_synced_memory(move |db| sync::store(db, &fetched.0, &fetched.1)).await?;
    // A rule that has come may settle one that waits here.
    hub.asks.tell(AsksMsg::MemoryChanged(hub.synced_dir()));
    Ok(goes_on)
}

#[cfg(test)]
fn sabotaged(hub: &Hub, mut fetched: Arc<(Target, Page)>) -> Arc<(Target, Page)> {
    if hub.runtime.faults.bug() == Some(crate::runtime::faults::Bug::IgnoreErasures) {
        Arc::make_mut(&mut fetched).1.erased.clear();
    }
    fetched
}
