//! What waits for the person: this station's asks, and copies of those of the paired ones.
//!
//! The list follows from its sources, so a restart rebuilds it. The store adds what they lack: each
//! ask's id, and how it has ended. Answers are taken one at a time, which is why there is only one.

mod answering;
mod console;
mod copies;
mod notifying;
mod orders;
mod permissions;
mod questions;
mod rules;
mod sources;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use console::{change_memory, console, refresh, submit};
use copies::Copies;
use permissions::WaitingHook;
use rules::PendingRules;
use sources::Found;
use waystation_protocol::{
    ask::{Ask, Closing},
    error::Failure,
    ids::{AskId, Nonce},
    time::Timestamp,
};
use waystation_rules::timing::Due;
use waystation_sqlite::Durability;
use waystation_store::asks::{self, AskRow, Source};

use crate::{
    hub::{Changed, Hub},
    messages::AsksMsg,
    runtime::{Actor, Cx, Fault, Kind, Reply},
};

/// Changes gather for this long, because each review asks every collab.
const PAUSE: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Review,
    /// The store, a collab, the memory or a paired station did not answer.
    Retry,
    /// The oldest question has reached `messageTtlMs`.
    QuestionExpiry(Timestamp),
    /// A worker has waited for `dispatch.permission_timeout_ms`.
    Patience(Nonce),
}

pub struct Asks {
    hub: Hub,
    /// The rows whose sources are there, by their sources' keys.
    rows: BTreeMap<String, AskRow>,
    /// What each open row is about, by the same keys.
    listed: BTreeMap<String, Arc<Ask>>,
    hooks: BTreeMap<Nonce, WaitingHook>,
    rules: PendingRules,
    copies: Copies,
    /// Sends that wait for the answers to their questions.
    waiters: Vec<(AskId, Reply<Closing>)>,
    refreshes: Vec<Reply<()>>,
    /// How many runs of `notifyCommand` are under way.
    notifying: usize,
}

impl Actor for Asks {
    const KIND: Kind = Kind::Asks;
    type Args = Hub;
    type Msg = AsksMsg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        let rows = hub.read(asks::current).await?;
        cx.me.tell(AsksMsg::Outdated);
        Ok(Self {
            hub,
            rules: PendingRules::of(&rows),
            rows: rows.into_iter().map(|row| (row.source.key(), row)).collect(),
            listed: BTreeMap::new(),
            hooks: BTreeMap::new(),
            copies: Copies::default(),
            waiters: Vec::new(),
            refreshes: Vec::new(),
            notifying: 0,
        })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: AsksMsg) -> Result<(), Fault> {
        match msg {
            AsksMsg::Outdated => {}
            AsksMsg::MemoryChanged(dir) => self.rules.mark_stale(dir),
            AsksMsg::Refresh(reply) => {
                self.refreshes.push(reply);
                self.copies.try_again();
                self.review(cx).await;
                return Ok(());
            }
            AsksMsg::Question(session, msg_id, content, reply) => {
                let opened = self.open_question(session, msg_id, *content).await;
                // Whoever has been given the id must find it listed.
                self.review(cx).await;
                reply.send(opened);
                return Ok(());
            }
            AsksMsg::Await(id, reply) => self.await_closing(id, reply).await,
            AsksMsg::Permission(session, request, reply) => {
                self.add_hook(cx, session, *request, reply)
            }
            AsksMsg::Answer(given, reply) => {
                // The first review drops an ask whose reason has just gone. The second takes this one
                // off the list before the person is told.
                self.review(cx).await;
                let outcome = self.answer(*given).await;
                self.review(cx).await;
                reply.send(outcome);
                return Ok(());
            }
            AsksMsg::Query(source, query) => {
                cx.spawn(copies::serve(self.hub.clone(), source, query));
                return Ok(());
            }
            AsksMsg::Fetched(ask) => self.copies.keep(ask),
            AsksMsg::FetchEnded { station, has_failed } => {
                self.copies.end_fetch(station, has_failed);
                if has_failed {
                    cx.keep_armed(Timer::Retry, Due::In(RETRY_PAUSE));
                }
                self.review(cx).await;
                return Ok(());
            }
            AsksMsg::Notified => self.notifying -= 1,
        }
        cx.keep_armed(Timer::Review, Due::In(PAUSE));
        Ok(())
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, timer: Timer) -> Result<(), Fault> {
        match timer {
            Timer::Review | Timer::QuestionExpiry(_) => {}
            Timer::Retry => self.copies.try_again(),
            Timer::Patience(request) => self.end_patience(request),
        }
        self.review(cx).await;
        Ok(())
    }
}

impl Asks {
    /// Brings the rows and the list up to date with the sources, and tells all who wait.
    async fn review(&mut self, cx: &mut Cx<Self>) {
        let expired = self.expire_questions(cx).await;
        let found = self.find_sources(cx).await;
        let is_whole = found.unknown.is_empty();
        let stored = self.follow(found).await;
        let released = self.release_hooks(cx).await;
        if expired.is_err() || stored.is_err() || released.is_err() || !is_whole {
            cx.keep_armed(Timer::Retry, Due::In(RETRY_PAUSE));
        }

        self.publish();
        self.notify(cx);
        self.waiters.retain(|(_, reply)| !reply.is_abandoned());
        if !self.copies.is_fetching() {
            for reply in self.refreshes.drain(..) {
                reply.send(());
            }
        }
    }

    /// Opens a row for each new source, and retires the rows of those that have gone.
    async fn follow(&mut self, Found { present, unknown }: Found) -> Result<(), Failure> {
        let mut new = Vec::new();
        for (key, (source, _)) in &present {
            // A withdrawn row stands for a source that has come back, such as a hook that has reconnected.
            if self.rows.get(key).is_none_or(|row| row.closing == Some(Closing::Withdrawn)) {
                new.push((source.clone(), AskId(self.hub.random())));
            }
        }
        let is_there = |key: &String, row: &AskRow| {
            present.contains_key(key) || unknown.iter().any(|unknown| unknown.covers(&row.source))
        };
        let gone = self.rows.iter().filter(|(key, row)| !is_there(key, row));
        let gone: Vec<_> = gone.map(|(_, row)| row.clone()).collect();
        // This comes before the store is asked, so that its failure leaves no settled ask listed.
        self.listed.retain(|key, _| self.rows.get(key).is_some_and(|row| is_there(key, row)));

        if !new.is_empty() || !gone.is_empty() {
            let retired = gone.clone();
            // An id that a power cut loses is only replaced, so this needs no sync.
            let opened = self.hub.update(Durability::Lazy, move |tx| {
                for row in &retired {
                    asks::retire(tx, row)?;
                }
                new.iter().map(|(source, id)| asks::open(tx, source, *id, None)).collect()
            });
            let opened: Vec<AskRow> = opened.await?;
            for row in gone {
                self.note_closing(&row, row.closing.clone().unwrap_or(Closing::Withdrawn));
                self.rows.remove(&row.source.key());
            }
            self.rows.extend(opened.into_iter().map(|row| (row.source.key(), row)));
        }

        for (key, (_, draft)) in present {
            if let Some(row) = self.rows.get(&key).filter(|row| row.is_open()) {
                self.listed.entry(key).or_insert_with(|| draft.into_ask(&self.hub, row));
            }
        }
        Ok(())
    }

    /// Notes that the store has ended an ask, and tells the sends that wait for it.
    fn note_closing(&mut self, row: &AskRow, closing: Closing) {
        let key = row.source.key();
        self.listed.remove(&key);
        for (_, reply) in self.waiters.extract_if(.., |(id, _)| *id == row.id) {
            reply.send(closing.clone());
        }
        if let Some(row) = self.rows.get_mut(&key) {
            row.question = None;
            row.closing = Some(closing);
        }
    }

    /// The row of an ask whose home is this station.
    async fn own_row(&self, id: AskId) -> Result<Option<AskRow>, Failure> {
        let is_own = |row: &AskRow| row.id == id && !matches!(row.source, Source::Copy(..));
        if let Some(row) = self.rows.values().find(|row| is_own(row)) {
            return Ok(Some(row.clone()));
        }
        Ok(self.hub.read(move |tx| asks::find(tx, id)).await?.filter(is_own))
    }

    fn publish(&self) {
        let mut open: Vec<_> = self.listed.values().cloned().collect();
        // A station chooses the ids of its asks, so a copy must not hide one of ours.
        open.sort_by_key(|ask| (ask.id, ask.home != self.hub.id));
        open.dedup_by_key(|ask| ask.id);
        open.sort_by_key(|ask| (ask.since, ask.id));

        let directory = &self.hub.directory;
        let name = |ask: &Arc<Ask>| (ask.home, ask.id);
        if !directory.asks.load().iter().map(name).eq(open.iter().map(name)) {
            directory.asks.store(Arc::new(open));
            self.hub.announce(Changed::Asks);
        }
    }
}
