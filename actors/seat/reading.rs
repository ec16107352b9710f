//! A session reading its own inbox.

use std::{path::Path, sync::Arc};

use serde::Serialize;

use super::{Handover, Seat};
use crate::{
    protocol::{
        delivery::Stage,
        error::Failure,
        files,
        ids::{CollabId, Cursor, MsgId},
        mail::{Author, Content, Letter, MessageType},
        notice::Notice,
        task::Work,
        text::{Body, Search},
        time::Timestamp,
    },
    runtime::{Cx, Reply},
    store::{
        StoreError,
        inbox::{self, Filter, Item},
    },
    tools::Budget,
};

const TOO_LATE: &str = "This came for a seat or a role that has since ended, and its sender does not count on it any more.";

const NO_FILES: &str = "This came without its files, and its sender has been told.";

const UNMARKED: &str = "A subagent's read marks nothing: the session itself still gets this mail.";

pub type PageReply = Reply<Result<(InboxPage, Option<Handover>), Failure>>;

#[derive(Clone)]
pub struct Query {
    pub filter: Filter,
    pub after: Option<Cursor>,
    pub limit: usize,
    pub search: Search,
    /// Hold the answer until there is something to return.
    pub wait: bool,
    /// What is returned counts as seen.
    pub marks: bool,
}

#[derive(Serialize)]
pub struct InboxPage {
    /// All that match the filter, on any page.
    total: u32,
    returned: usize,
    cursor: Cursor,
    more: bool,
    messages: Vec<Entry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    msg_id: MsgId,
    collab_id: CollabId,
    ts: Timestamp,
    #[serde(flatten)]
    shown: Shown,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
enum Shown {
    Notice(Notice),
    #[serde(untagged, rename_all = "camelCase")]
    Letter {
        #[serde(rename = "type")]
        kind: MessageType,
        from: Author,
        text: Body,
        #[serde(skip_serializing_if = "Option::is_none")]
        reply_to: Option<MsgId>,
        #[serde(flatten)]
        work: Arc<Work>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        files: Vec<files::Shown>,
    },
}

impl Entry {
    pub fn new(
        msg_id: MsgId,
        collab: CollabId,
        ts: Timestamp,
        content: Content,
        data_dir: &Path,
    ) -> Self {
        let shown = match content {
            Content::Notice(notice) => Shown::Notice(notice),
            Content::Letter(Letter { message, from, .. }) => Shown::Letter {
                files: message.shown_files(data_dir, &from),
                kind: message.kind,
                from,
                text: message.text,
                reply_to: message.reply_to,
                work: message.work,
            },
        };
        Self { msg_id, collab_id: collab, ts, shown, note: None }
    }
}

impl Seat {
    pub(super) async fn read(&mut self, cx: &mut Cx<Self>, query: Query, reply: PageReply) {
        let (id, leased): (_, Vec<_>) = (self.id.clone(), self.leases.cursors().collect());
        let Query { filter, limit, wait, search, .. } = query.clone();
        let after = query.after.or(filter.unread.then_some(Cursor::default()));
        let read = self.hub.read(move |tx| {
            let (mut messages, mut stages, mut more) = (Vec::new(), Vec::new(), false);
            let mut budget = Budget::beside(&UNMARKED);
            let found = (!search.is_empty())
                .then(|| inbox::search(tx, &id, filter, &search))
                .transpose()?;
            let mut cursors = match (&found, after) {
                (Some(found), Some(after)) => {
                    found.iter().copied().filter(|cursor| *cursor > after).collect()
                }
                (Some(found), None) => found.iter().copied().rev().collect(),
                (None, _) => inbox::page(tx, &id, filter, after, limit + 1 + leased.len())?,
            };
            cursors.retain(|cursor| !(filter.unread && leased.contains(cursor)));
            for cursor in cursors {
                let Some(Item { msg_id, collab, ts, stage, content, lacks_files, .. }) =
                    inbox::item(tx, cursor)?
                else {
                    continue;
                };
                let note =
                    lacks_files.then_some(NO_FILES).or(stage.is_failure().then_some(TOO_LATE));
                let entry =
                    Entry { note, ..Entry::new(msg_id, collab, ts, content, tx.data_dir()) };
                more = messages.len() == limit || !budget.admits(&entry);
                if more {
                    break;
                }
                messages.push(entry);
                stages.push((msg_id, cursor, stage));
            }
            let cursor = match stages.last() {
                Some((_, last, _)) if more && after.is_some() => *last,
                _ => inbox::last_cursor(tx, &id)?,
            };
            if after.is_none() {
                messages.reverse();
            }
            let total = match found {
                Some(found) => found.len() as u32,
                None if wait && messages.is_empty() => 0,
                None => inbox::count(tx, &id, filter)?,
            };
            let returned = messages.len();
            Ok((InboxPage { total, returned, cursor, more, messages, note: None }, stages))
        });
        match read.await {
            Err(error) => reply.send(Err(error.into())),
            Ok((page, _)) if query.wait && page.returned == 0 => {
                self.waiters.retain(|(_, reply)| !reply.is_abandoned());
                self.waiters.push((query, reply));
            }
            Ok((page, _)) if !query.marks => {
                reply.send(Ok((InboxPage { note: Some(UNMARKED), ..page }, None)));
            }
            Ok((page, mut stages)) => {
                stages.retain(|(.., stage)| *stage < Stage::Seen);
                let pushed = stages.iter().filter(|(.., stage)| *stage == Stage::Pushed);
                self.unreceipted.overtake(pushed.map(|(id, cursor, _)| (*id, *cursor)));
                let unseen: Vec<_> = stages.into_iter().map(|(_, cursor, _)| cursor).collect();
                let handover = (!unseen.is_empty()).then(|| self.lease(cx, unseen));
                reply.send(Ok((page, handover)));
            }
        }
    }

    /// What is on its way to the model counts as read.
    pub(super) async fn unread(&mut self) -> Result<u32, StoreError> {
        let id = self.id.clone();
        let leased: std::collections::BTreeSet<_> = self.leases.cursors().collect();
        let filter = Filter { collab: None, unread: true };
        let unseen = self.hub.read(move |tx| inbox::count(tx, &id, filter)).await?;
        Ok(unseen.saturating_sub(leased.len() as u32))
    }
}
