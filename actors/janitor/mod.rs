//! Retention: removes finished tasks, old logs and old files, and moves ended collabs to the archive.

mod archive;
pub mod purge;

use std::time::Duration;

use waystation_protocol::{config::Retention, ids::CollabId, time::Timestamp};
use waystation_rules::{dispatch::RemoveFinished, timing::Due};
use waystation_sqlite::Durability;
use waystation_store::{
    asks, deliveries,
    retention::{self, Extent},
    sessions,
};

use crate::{
    collab,
    hub::Hub,
    messages::{CollabMsg, CollabsMsg, Outdated, SessionsMsg},
    runtime::{Actor, Cx, Fault, Gone, Kind},
};

/// Lets the client that started the core be served first.
const FIRST_SWEEP: Duration = Duration::from_millis(500);
/// How long a session that has closed can be addressed, and resumed under its earlier ids.
const SESSIONS_KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Sweep,
}

pub struct Janitor {
    hub: Hub,
    /// The settings that the last sweep used.
    retention: Retention,
    /// Runs beside the actor, so that a core can stop in the middle of it.
    sweep: Option<tokio::task::AbortHandle>,
}

impl Actor for Janitor {
    const KIND: Kind = Kind::Janitor;
    type Args = Hub;
    type Msg = Outdated;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        cx.arm(Timer::Sweep, Due::In(FIRST_SWEEP));
        Ok(Self { retention: hub.config().retention, hub, sweep: None })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, Outdated: Outdated) -> Result<(), Fault> {
        if self.hub.config().retention != self.retention {
            cx.arm(Timer::Sweep, Due::In(FIRST_SWEEP));
        }
        Ok(())
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, Timer::Sweep: Timer) -> Result<(), Fault> {
        if self.sweep.as_ref().is_some_and(|sweep| !sweep.is_finished()) {
            cx.arm(Timer::Sweep, Due::In(FIRST_SWEEP));
            return Ok(());
        }
        self.retention = self.hub.config().retention;
        let sweep = Sweep { hub: self.hub.clone(), keep: self.retention, now: cx.time().now() };
        cx.arm(Timer::Sweep, Due::In(sweep.keep.interval));
        self.sweep = Some(cx.spawn(sweep.run()));
        Ok(())
    }
}

struct Sweep {
    hub: Hub,
    keep: Retention,
    now: Timestamp,
}

impl Sweep {
    /// A part that fails holds up no other, and the next sweep tries it again.
    async fn run(self) {
        let logs = self.now - self.keep.logs;
        let dry_run = self.keep.dry_run;
        let removed = self.hub.env.cleanup.remove_logs(logs, dry_run).await;
        self.report("remove old log files", removed.map_err(Into::into));
        self.report("remove old files of messages", self.files().await);
        self.report("remove old asks and messages from the user", self.asks().await);
        for summary in self.hub.collabs.ask(CollabsMsg::List).await.unwrap_or_default() {
            let id = summary.id;
            if summary.group.is_some() && !summary.state.has_ended() {
                self.report(&format!("remove finished tasks of {id}"), self.tasks(id).await);
            }
            self.report(
                &format!("archive collab {id}"),
                self.collab(id, summary.state.has_ended()).await,
            );
        }
        for &id in self.hub.directory.ended_collabs.all().keys() {
            self.report(&format!("archive collab {id}"), self.collab(id, true).await);
        }
        self.report("remove notices of forgotten collabs", self.forgotten().await);
        self.report("forget old sessions", self.sessions().await);
    }

    async fn forgotten(&self) -> Result<usize, Fault> {
        let until = self.now - self.keep.ended_collabs;
        let forgotten = self.hub.read_long(move |tx| retention::forgotten(tx, until)).await?;
        if !self.keep.dry_run {
            for &id in &forgotten {
                self.hub
                    .update(Durability::Lazy, move |tx| retention::remove_forgotten(tx, id))
                    .await?;
            }
        }
        Ok(forgotten.len())
    }

    /// Forgets the sessions that have been gone for long, and have no seat and no mail.
    async fn sessions(&self) -> Result<usize, Fault> {
        let until = self.now - SESSIONS_KEPT_FOR.max(self.hub.config().message_ttl);
        let mut unused = self.hub.read_long(move |tx| sessions::unused(tx, until)).await?;
        let interests = self.hub.directory.interests.load_full();
        unused.retain(|id| !interests.sessions.contains(id));
        // Direct mail that waits for a closed session is in no inbox, but keeps its conversation open.
        for summary in self.hub.collabs.ask(CollabsMsg::List).await? {
            if let Some(conversation) = &summary.conversation
                && !summary.state.has_ended()
            {
                unused.retain(|id| conversation.parties.iter().all(|it| it.seat.session != *id));
            }
        }
        if !self.keep.dry_run && !unused.is_empty() {
            for id in unused.clone() {
                self.hub
                    .update(Durability::Lazy, move |tx| sessions::forget(tx, &id, until))
                    .await?;
            }
            self.hub.sessions.tell(SessionsMsg::Forgotten);
        }
        Ok(unused.len())
    }

    fn report(&self, job: &str, outcome: Result<usize, Fault>) {
        match outcome {
            Ok(0) => {}
            Ok(count) if self.keep.dry_run => {
                tracing::info!("retention.dry_run: would {job} ({count})")
            }
            Ok(count) => tracing::info!("retention: {job} ({count})"),
            Err(error) => tracing::warn!("retention: cannot {job}: {error}"),
        }
    }

    /// Removes old files of messages. Each is kept for at least `messageTtlMs`, because until then
    /// another station may still fetch it.
    async fn files(&self) -> Result<usize, Fault> {
        let ttl = self.hub.config().message_ttl;
        let dry_run = self.keep.dry_run;
        let expired = self.now - ttl;
        let until = self.now - self.keep.files.max(ttl);
        self.hub
            .update(Durability::Lazy, move |tx| deliveries::expire_transfers(tx, expired))
            .await?;
        Ok(self.hub.env.cleanup.remove_files(until, dry_run).await?)
    }

    async fn asks(&self) -> Result<usize, Fault> {
        if self.keep.dry_run {
            return Ok(0);
        }
        // Only a synced commit runs on another thread.
        Ok(self.hub.update(Durability::Synced, asks::prune).await?)
    }

    async fn tasks(&self, group: CollabId) -> Result<usize, Fault> {
        let request = RemoveFinished {
            until: self.now - self.keep.finished_tasks,
            dry_run: self.keep.dry_run,
        };
        let removed = collab::request(&self.hub, group, (), request).await;
        Ok(removed.map_err(|failure| failure.message)?)
    }

    async fn collab(&self, id: CollabId, has_ended: bool) -> Result<usize, Fault> {
        let hub = &self.hub;
        let quiet =
            hub.update(Durability::Lazy, move |tx| retention::quiet_since(tx, id, has_ended));
        let is_due =
            quiet.await?.is_some_and(|since| self.now.since(since) >= self.keep.ended_collabs);
        if !is_due || hub.read(move |tx| retention::is_owed(tx, id)).await? {
            return Ok(0);
        }
        if self.keep.dry_run {
            return Ok(1);
        }

        // A conversation may have been opened again meanwhile.
        let Some(summary) = collab::summary(hub, id).await?.filter(|it| it.state.has_ended())
        else {
            return Ok(0);
        };
        // The archive is synced before the collab is removed, so that a crash cannot lose both. A group
        // with `dispatch.persist: false` gets none, because it must never touch the disk.
        let (archive, extent) = archive::read(hub, &summary).await?;
        if summary.group.is_none() || hub.scratch.is_none() {
            hub.env.cleanup.write_archive(archive).await?;
        }
        Ok(retire(hub, id, Some(extent)).await?.into())
    }
}

/// Removes an ended collab from the store, unless it has grown beyond `archived`. Says whether it did.
pub async fn retire(hub: &Hub, id: CollabId, archived: Option<Extent>) -> Result<bool, Gone> {
    let ask =
        || hub.collabs.ask(move |reply| CollabsMsg::To(id, CollabMsg::Retire(archived, reply)));
    // The first may meet an actor that is just stopping. By the second, the parent knows of that.
    // More tries would park the collab if the store fails, because each fails its actor again.
    match ask().await {
        Err(Gone) => ask().await,
        retired => retired,
    }
}
