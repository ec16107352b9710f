//! A request to read an inbox, and the page that answers it.

use std::{path::Path, sync::Arc};

use serde::Serialize;
use waystation_protocol::{
    files,
    ids::{CollabId, Cursor, MsgId},
    mail::{Author, Content, Letter, MessageType},
    notice::Notice,
    task::Work,
    text::{Body, Search},
    time::Timestamp,
};
use waystation_store::inbox::Filter;

#[derive(Clone)]
pub struct InboxQuery {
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
    pub total: u32,
    pub returned: usize,
    pub cursor: Cursor,
    pub more: bool,
    pub messages: Vec<InboxEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InboxEntry {
    msg_id: MsgId,
    collab_id: CollabId,
    ts: Timestamp,
    #[serde(flatten)]
    shown: Shown,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<&'static str>,
}

impl InboxEntry {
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
        files: Vec<files::ShownFile>,
    },
}

/// What a search of an inbox has found.
#[derive(Clone)]
pub struct SearchResult {
    /// Oldest first.
    pub found: Vec<Cursor>,
    /// The newest entry that the search has looked at.
    pub through: Cursor,
}
