//! A session reading its own inbox.

use std::path::PathBuf;

use waystation_protocol::{
    budget::Budget,
    delivery::{Stage, Why},
    ids::{Cursor, MsgId, SessionId},
};
use waystation_sqlite::StoreError;
use waystation_store::{
    inbox::{self, Filter, Item},
    tx::Tx,
};

use super::SessionActor;
use crate::{
    hub::Hub,
    messages::{InboxEntry, InboxPage, InboxQuery, PageReply, SearchResult, SessionMsg},
    runtime::Cx,
};

const TOO_LATE: &str = "This came for a seat or a role that has since ended, and its sender does not count on it any more.";

const NO_FILES: &str = "This came without its files, and its sender has been told.";

const LOST_TASK: &str = "This task has since been taken from this session. Do not work on it.";
const UNMARKED: &str = "A subagent's read marks nothing: the session itself still gets this mail.";

impl SessionActor {
    pub(super) async fn read(&mut self, cx: &mut Cx<Self>, query: InboxQuery, reply: PageReply) {
        if query.search.is_empty() {
            return self.answer_read(cx, query, None, reply).await;
        }
        // A search reads every entry. It runs beside this actor, which goes on pushing meanwhile.
        let hub = self.hub.clone();
        let me = cx.me.clone();
        let id = self.id.clone();
        cx.spawn(async move {
            match search_inbox(&hub, id, query.clone()).await {
                Ok(result) => me.tell(SessionMsg::Searched(query, result, reply)),
                Err(error) => reply.send(Err(error.into())),
            }
        });
    }

    pub(super) async fn answer_read(
        &mut self,
        cx: &mut Cx<Self>,
        query: InboxQuery,
        searched: Option<SearchResult>,
        reply: PageReply,
    ) {
        let reading = Reading {
            session: self.id.clone(),
            query: query.clone(),
            searched,
            leased: self.leases.cursors().collect(),
            data_dir: self.hub.data_dir().to_owned(),
        };
        let Read { page, mut entries, searched } =
            match self.hub.read(move |tx| reading.run(tx)).await {
                Ok(read) => read,
                Err(error) => return reply.send(Err(error.into())),
            };

        if query.wait && entries.is_empty() {
            self.waiters.retain(|waiter| !waiter.reply.is_abandoned());
            self.waiters.push(Waiter { query, searched, reply });
            return;
        }

        if !query.marks {
            return reply.send(Ok((InboxPage { note: Some(UNMARKED), ..page }, None)));
        }

        entries.retain(|(.., stage)| *stage < Stage::Seen);
        let pushed = entries.iter().filter(|(.., stage)| *stage == Stage::Pushed);
        self.unreceipted.overtake(pushed.map(|(id, cursor, _)| (*id, *cursor)));
        let unseen: Vec<_> = entries.into_iter().map(|(_, cursor, _)| cursor).collect();
        let lease = if unseen.is_empty() { None } else { Some(self.lease(cx, unseen)) };
        reply.send(Ok((page, lease)));
    }

    /// Counts the unread entries. Those that are on their way to the model count as read.
    pub(super) async fn unread(&mut self) -> Result<u32, StoreError> {
        let id = self.id.clone();
        let leased: std::collections::BTreeSet<_> = self.leases.cursors().collect();
        let filter = Filter { collab: None, unread: true };
        let unseen = self.hub.read(move |tx| inbox::count(tx, &id, filter)).await?;
        Ok(unseen.saturating_sub(leased.len() as u32))
    }
}

async fn search_inbox(
    hub: &Hub,
    session: SessionId,
    query: InboxQuery,
) -> Result<SearchResult, StoreError> {
    // The end is fixed before the search begins, so that the search sees every entry up to it, in
    // whichever database. Later entries are searched when the read is answered.
    let owner = session.clone();
    let through = hub.read(move |tx| inbox::last_cursor(tx, &owner)).await?;
    let search =
        move |tx: &Tx| inbox::search(tx, &session, query.filter, &query.search, Cursor::default());
    let mut found = hub.read_long(search).await?;
    found.retain(|cursor| *cursor <= through);
    Ok(SearchResult { found, through })
}

/// A read that waits for mail.
pub(super) struct Waiter {
    pub query: InboxQuery,
    /// Kept so that only new entries are searched when it is woken. That is quick enough to do
    /// before the next push, which would otherwise give the model the same entry.
    pub searched: Option<SearchResult>,
    pub reply: PageReply,
}

/// The store's part of a read.
struct Reading {
    session: SessionId,
    query: InboxQuery,
    searched: Option<SearchResult>,
    /// Entries that are on their way to the model, and so count as read.
    leased: Vec<Cursor>,
    data_dir: PathBuf,
}

struct Read {
    page: InboxPage,
    entries: Vec<(MsgId, Cursor, Stage)>,
    /// The search, continued up to the newest entry.
    searched: Option<SearchResult>,
}

impl Reading {
    fn run(&self, tx: &Tx) -> rusqlite::Result<Read> {
        let InboxQuery { filter, limit, wait, .. } = self.query;
        let after = match self.query.after {
            None if filter.unread => Some(Cursor::default()),
            after => after,
        };

        let newest = inbox::last_cursor(tx, &self.session)?;
        let mut searched = self.searched.clone();
        if let Some(SearchResult { found, through }) = &mut searched {
            found.extend(inbox::search(tx, &self.session, filter, &self.query.search, *through)?);
            *through = newest;
        }

        let mut messages = Vec::new();
        let mut entries = Vec::new();
        let mut more = false;
        let mut budget = Budget::beside(&UNMARKED);
        for cursor in self.candidates(tx, searched.as_ref(), after)? {
            let Some(item) = inbox::item(tx, cursor)? else { continue };
            // It may have been seen since a search found it.
            if filter.unread && (item.stage >= Stage::Seen || self.leased.contains(&cursor)) {
                continue;
            }
            let listed = (item.msg_id, cursor, item.stage);
            let entry = self.entry(item);
            more = messages.len() == limit || !budget.admits(&entry);
            if more {
                break;
            }
            messages.push(entry);
            entries.push(listed);
        }

        let cursor = match entries.last() {
            Some((_, last, _)) if more && after.is_some() => *last,
            _ => newest,
        };
        if after.is_none() {
            messages.reverse();
        }

        let total = match &searched {
            Some(searched) => searched.found.len() as u32,
            None if wait && messages.is_empty() => 0,
            None => inbox::count(tx, &self.session, filter)?,
        };
        let page =
            InboxPage { total, returned: messages.len(), cursor, more, messages, note: None };
        Ok(Read { page, entries, searched })
    }

    /// The entries to look at: those after `after`, oldest first, or else all of them, newest first.
    fn candidates(
        &self,
        tx: &Tx,
        searched: Option<&SearchResult>,
        after: Option<Cursor>,
    ) -> rusqlite::Result<Vec<Cursor>> {
        let Some(SearchResult { found, .. }) = searched else {
            // One more than the limit shows whether there are more.
            let count = self.query.limit + 1 + self.leased.len();
            return inbox::page(tx, &self.session, self.query.filter, after, count);
        };
        Ok(match after {
            Some(after) => found.iter().copied().filter(|cursor| *cursor > after).collect(),
            None => found.iter().copied().rev().collect(),
        })
    }

    fn entry(&self, Item { msg_id, collab, ts, stage, content, why, .. }: Item) -> InboxEntry {
        let mut entry = InboxEntry::new(msg_id, collab, ts, content, &self.data_dir);
        if why.is_some_and(Why::is_lack_of_files) {
            entry.note = Some(NO_FILES);
        } else if why == Some(Why::TaskNotYours) {
            entry.note = Some(LOST_TASK);
        } else if stage.is_failure() {
            entry.note = Some(TOO_LATE);
        }
        entry
    }
}
