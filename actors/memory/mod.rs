//! Working memory: records that outlast a session's context, in a store of their own.
//!
//! The actor is that store's one writer. Its work runs on another thread, so a search holds up no mail.

pub mod commands;
mod erasing;
mod hooks;
mod meaning;
mod model;
mod sharing;
pub mod status;
mod surroundings;
mod syncing;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

pub use hooks::replay_missed_hooks;
pub(crate) use hooks::{PendingOffer, call_of, remember};
pub(crate) use meaning::{nearest_ids, search};
pub(crate) use model::Embedder;
pub(crate) use syncing::Syncer;
use waystation_memory::{
    db::{self, Db, News},
    erase,
    hooks::Audience,
    write::{Batch, Confirmation, Writer},
};
use waystation_protocol::{
    error::{Code, Failure},
    ids::{CallId, Nonce, SessionId},
    ledger::SeatState,
    memory_draft::Submitted,
    memory_write::{RejectionCode, Written},
    workspace::Project,
};
use waystation_rules::timing::Due;
use waystation_sqlite::{Durability, contain_panic};
use waystation_store::erasures;

use crate::{
    hub::Hub,
    messages::{AsksMsg, CollabsMsg, MemoryMsg, ModelMsg, SyncMsg},
    runtime::{Actor, Cx, Fault, Kind, Reply},
};

/// Opens each block, and tells the model how to use the memory.
pub const CONTRACT: &str = include_str!("../../templates/memory-contract.md");
/// The most stores that are open at once. There can be several, because sessions may name different
/// data folders.
const MAX_OPEN: usize = 8;
/// How long the prompts of an unknown session are kept. A hook may come before its session is known.
const UNCLAIMED: Duration = Duration::from_secs(60 * 60);

/// Erasures from other stations gather for this long, because clearing the files copies them whole.
const ERASE_PAUSE: Duration = Duration::from_millis(500);
/// The wait after erasing has failed, as it does while another program reads a store.
const ERASE_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    FinishErasing,
}

pub(crate) struct Memory {
    hub: Hub,
    open: BTreeMap<PathBuf, Db>,
    /// The sessions whose seats have been bound, and in which data folder.
    followed: Option<BTreeSet<(SessionId, PathBuf)>>,
}

fn unusable(dir: &Path, cause: impl std::fmt::Display) -> Failure {
    let file = dir.join(db::FILE_NAME);
    tracing::error!("{} cannot be used: {cause}", file.display());
    Code::StoreFailed.because(format!("{} cannot be used: {cause}", file.display()))
}

impl Actor for Memory {
    const KIND: Kind = Kind::Memory;
    type Args = Hub;
    type Msg = MemoryMsg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        // The last actor may have died in the middle of erasing.
        cx.arm(Timer::FinishErasing, Due::In(Duration::ZERO));
        Ok(Self { hub, open: BTreeMap::new(), followed: None })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: MemoryMsg) -> Result<(), Fault> {
        match msg {
            MemoryMsg::Run(dir, job) => match self.prepare(&dir).await {
                Ok(()) => {
                    let job = |db: &Db| {
                        job(Ok(db));
                        Ok(())
                    };
                    self.run(&dir, job).await?;
                }
                Err(failure) => job(Err(failure)),
            },
            MemoryMsg::Write(mut batch, reply) => {
                let written = self.write(&mut batch).await;
                self.hub.asks.tell(AsksMsg::MemoryChanged(self.hub.memory_dir(&batch.project)));
                reply.send(written.unwrap_or_else(|failure| {
                    batch.all_rejected(&RejectionCode::Store.because(failure.message))
                }));
            }
            MemoryMsg::Follow(collab) => self.follow(Some(collab)).await,
            MemoryMsg::Recheck => {
                self.followed = None;
                cx.keep_armed(Timer::FinishErasing, Due::In(ERASE_PAUSE));
            }
            MemoryMsg::Forget(project, unwanted, reply) => {
                let outcome = self.forget(*project, unwanted).await;
                if outcome.is_err() {
                    cx.keep_armed(Timer::FinishErasing, Due::In(ERASE_PAUSE));
                }
                reply.send(outcome);
            }
            MemoryMsg::Erased => cx.keep_armed(Timer::FinishErasing, Due::In(ERASE_PAUSE)),
            MemoryMsg::Unwritten(Audience { session, subagent }) => {
                let now = self.hub.time().now();
                self.in_each(move |db| {
                    let Some(mut context) = db.context(&session)? else { return Ok(()) };
                    match subagent {
                        Some(agent) => context.note_subagent(agent),
                        None => context.holder = None,
                    }
                    db.transact(Durability::Lazy, || db.keep_context(&session, &context, now))
                })
                .await;
            }
            MemoryMsg::Gone(session) => {
                let sweep = self.sweep(Some(session));
                self.in_each(sweep).await;
            }
        }
        Ok(())
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, Timer::FinishErasing: Timer) -> Result<(), Fault> {
        if self.finish_erasing().await.is_err() {
            cx.arm(Timer::FinishErasing, Due::In(ERASE_RETRY));
        }
        Ok(())
    }
}

impl Memory {
    /// Opens the store in `dir`, and copies from the collabs' logs if anything may have been missed.
    async fn prepare(&mut self, dir: &Path) -> Result<(), Failure> {
        self.open(dir).await?;
        let sessions = self.hub.directory.sessions.all();
        let placed = sessions.iter().filter_map(|(id, listed)| {
            Some((id.clone(), self.hub.memory_dir(listed.profile.project.as_ref()?)))
        });
        let placed: BTreeSet<_> = placed.collect();
        if self.followed.as_ref().is_none_or(|followed| !placed.is_subset(followed)) {
            self.followed = Some(placed);
            self.follow(None).await;
        }
        self.open(dir).await
    }

    async fn open(&mut self, dir: &Path) -> Result<(), Failure> {
        // What is written to a file that was deleted or truncated meanwhile would be lost.
        if self.open.get(dir).is_some_and(|db| db.check_files().is_ok()) {
            return Ok(());
        }
        self.open.remove(dir);
        if self.open.len() >= MAX_OPEN {
            self.open.pop_first();
        }

        let machine = self.hub.env.memory.clone();
        let folder = dir.to_owned();
        let sweep = self.sweep(None);
        // Without this list, a store that was closed would show records that have been erased since.
        let erased = self.hub.read_long(|tx| erasures::records(tx, false)).await?;
        let opened = off_thread(&self.hub, move || {
            let opened = Db::new(machine.open_memory(&folder)?);
            if let Ok(db) = &opened {
                // On a full disk these fail, and the store can still be read.
                let _ = sweep(db);
                let _ = erase::catch_up(db, &erased);
            }
            opened
        });
        let db = opened.await?.map_err(|error| unusable(dir, error))?;
        self.open.insert(dir.into(), db);
        self.followed = None;
        self.hub.asks.tell(AsksMsg::MemoryChanged(dir.into()));
        // The last actor may have died after a commit, but before it told anyone.
        self.announce(dir, News::Workspaces);
        Ok(())
    }

    async fn run<T: Send + 'static>(
        &mut self,
        dir: &Path,
        work: impl FnOnce(&Db) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        self.open(dir).await?;
        let db = self.open.remove(dir).ok_or_else(|| unusable(dir, "it is not open"))?;
        let run = move || {
            let output = work(&db);
            if let Err(error) = &output {
                db.note_error(error);
            }
            (output, db)
        };
        let (output, db) = off_thread(&self.hub, run).await?;
        if let Some(news) = db.take_news() {
            self.announce(dir, news);
        }
        self.open.insert(dir.into(), db);
        output.map_err(|error| unusable(dir, error))
    }

    fn announce(&self, dir: &Path, news: News) {
        if dir == self.hub.synced_dir() {
            self.hub.sync.tell(SyncMsg::Changed(news));
        }
        self.hub.model.tell(ModelMsg::Pending(dir.into()));
    }

    async fn in_each(
        &mut self,
        work: impl FnOnce(&Db) -> rusqlite::Result<()> + Clone + Send + 'static,
    ) {
        for dir in self.open.keys().cloned().collect::<Vec<_>>() {
            let _ = self.run(&dir, work.clone()).await;
        }
    }

    /// Deletes the prompts of `gone`, and of any session that ended while the store was closed.
    fn sweep(
        &self,
        gone: Option<SessionId>,
    ) -> impl FnOnce(&Db) -> rusqlite::Result<()> + Clone + use<> {
        let listed = self.hub.directory.sessions.all();
        let idle = self.hub.time().now() - UNCLAIMED;
        move |db| {
            let mut ended = db.sessions_idle_since(idle)?;
            if let Some(session) = gone
                && db.context(&session).is_ok_and(|context| context.is_some())
            {
                ended.push(session);
            }
            ended.retain(|session| !listed.contains_key(session));
            if ended.is_empty() {
                return Ok(());
            }

            db.transact(Durability::Lazy, || {
                for session in &ended {
                    db.forget_session(session)?;
                }
                Ok(())
            })?;
            db.truncate_log()
        }
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Written, Failure> {
        let dir = self.hub.memory_dir(&batch.project);
        self.prepare(&dir).await?;
        if let Some(questions) = self.open_questions(&dir, batch).await? {
            return Ok(questions);
        }
        // Shared records go into their collab's log first, so the workspace never has one that the log lacks.
        if batch.may_share() {
            self.publish(&dir, batch).await?;
        }
        let batch = batch.clone();
        self.run(&dir, move |db| db.transact(Durability::Synced, || batch.write(db))).await
    }

    /// Runs `batch` for its outcome, and rolls it back.
    async fn dry_run(&mut self, dir: &Path, batch: Batch) -> Result<Written, Failure> {
        self.run(dir, move |db| db.transact(Durability::ReadOnly, || batch.write(db))).await
    }

    /// Returns what the user must be asked before anything is written, if anything. An earlier answer
    /// counts only if it was given to the same question that the batch would ask now.
    async fn open_questions(
        &mut self,
        dir: &Path,
        batch: &mut Batch,
    ) -> Result<Option<Written>, Failure> {
        if matches!(batch.answer, Confirmation::Absent | Confirmation::Declined)
            || !batch.may_change_rules()
        {
            return Ok(None);
        }

        let if_accepted = Batch { answer: Confirmation::Accepted(Nonce([0; 16])), ..batch.clone() };
        let questions = self.dry_run(dir, if_accepted).await?.questions;
        let asking = Written { questions, ..Written::default() };
        match (batch.answer, asking.question()) {
            (Confirmation::Obtainable, Some(_)) => return Ok(Some(asking)),
            (Confirmation::Accepted(answered), Some((_, digest))) if answered == digest => {}
            _ => batch.answer = Confirmation::Absent,
        }
        Ok(None)
    }
}

async fn off_thread<T: Send + 'static>(
    hub: &Hub,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    let (reply, done) = Reply::channel();
    hub.env.disk.run(Durability::Synced, Box::new(move || reply.send(work()))).await;
    done.await.map_err(|_| Code::InternalError.because("The memory's work was cut short."))
}

impl Hub {
    pub(crate) fn memory_dir(&self, project: &Project) -> PathBuf {
        self.config().memory.dir(&self.env.locations.data_dir, project)
    }

    /// Runs `work` on `project`'s store. It must be safe to run twice, because it is repeated if the
    /// actor restarts.
    pub(crate) async fn with_memory<T: Send + 'static>(
        &self,
        project: &Project,
        work: impl Fn(&Db) -> rusqlite::Result<T> + Send + Sync + 'static,
    ) -> Result<T, Failure> {
        self.with_memory_in(self.memory_dir(project), work).await
    }

    /// The same for the store in `dir`.
    pub(crate) async fn with_memory_in<T: Send + 'static>(
        &self,
        dir: PathBuf,
        work: impl Fn(&Db) -> rusqlite::Result<T> + Send + Sync + 'static,
    ) -> Result<T, Failure> {
        let work = Arc::new(work);
        let request = |reply: Reply<Result<T, Failure>>| {
            let folder = dir.clone();
            let work = work.clone();
            let job = move |db: Result<&Db, Failure>| {
                reply.send(db.and_then(|db| {
                    contain_panic(|| work(db))?.map_err(|error| {
                        db.note_error(&error);
                        unusable(&folder, error)
                    })
                }));
            };
            MemoryMsg::Run(dir.clone(), Box::new(job))
        };
        self.memory.ask_with_retry(self.time(), request).await?
    }

    /// Writes `drafts` to the memory. A session shares records through its own seats. A person may use
    /// any seat of this station, and one in the same workspace is preferred.
    pub(crate) async fn remember(
        &self,
        call: CallId,
        (written_by, answer): (Writer, Confirmation),
        project: Project,
        drafts: Vec<Submitted>,
    ) -> Result<Written, Failure> {
        let summaries = self.collabs.ask_with_retry(self.time(), CollabsMsg::List).await?;
        let world = self.world();
        let station = self.id;
        let now = world.now;
        let rules_max = world.config.memory.rules_max;
        let mut batch = Batch {
            drafts,
            written_by,
            answer,
            project,
            call,
            blinding: Nonce(self.random()),
            station,
            now,
            rules_max,
            seats: BTreeMap::new(),
        };

        for summary in summaries.iter().filter(|summary| !summary.state.has_ended()) {
            let members = summary
                .seats
                .iter()
                .filter(|(_, seat)| seat.state == SeatState::Member)
                .map(|(session, _)| session);
            let is_in_same_workspace = |session: &&SessionId| {
                let listed = world.sessions.get(*session)?;
                let project = listed.profile.project.as_ref();
                Some(project.is_some_and(|project| project.workspace == batch.project.workspace))
            };
            let writer = members
                .filter(|session| batch.session().is_none_or(|own| own == *session))
                .max_by_key(is_in_same_workspace);
            if let Some(session) = writer
                && let Some(author) = world.author(session)
            {
                batch.seats.insert(summary.id, Ok(author));
            }
        }

        let request = |reply| MemoryMsg::Write(Box::new(batch.clone()), reply);
        Ok(self.memory.ask_with_retry(self.time(), request).await?)
    }
}
