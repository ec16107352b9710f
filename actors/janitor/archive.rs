//! `archive/collabs/<id>.json.gz`: all that the store held of a collab.

use serde::{Deserialize, Serialize};

use crate::{
    collab::{ModeName, Saved, Summary},
    dispatch::Task,
    hub::Hub,
    protocol::{
        ids::CollabId,
        ledger::{BoardEntry, CollabState},
        text::Name,
        time::Timestamp,
    },
    store::{
        StoreError, collabs,
        retention::{self, Extent, Filed, Logged},
    },
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Archive {
    v: u32,
    pub collab_id: CollabId,
    name: Name,
    mode: ModeName,
    state: CollabState,
    pub(crate) archived_at: Timestamp,
    pub(crate) record: Option<Saved>,
    pub(crate) board: Vec<BoardEntry>,
    pub(crate) tasks: Vec<Task>,
    pub(crate) messages: Vec<Filed>,
    /// A forum's posts and members, and the outlines of shared records, as they were signed.
    pub(crate) log: Vec<Logged>,
}

impl Archive {
    /// With how far the collab's rows went when the reading began.
    pub(super) async fn read(hub: &Hub, summary: &Summary) -> Result<(Self, Extent), StoreError> {
        let id = summary.id;
        let head = hub.read(move |tx| {
            tx.within(id, || Ok((collabs::load(tx, id)?, retention::extent(tx, id)?)))
        });
        let (stored, extent) = head.await?;
        let mut archive = Self {
            v: 1,
            collab_id: id,
            name: summary.name.clone(),
            mode: summary.mode,
            state: summary.state,
            archived_at: hub.time().now(),
            record: stored.saved,
            board: stored.rows.board,
            tasks: stored.rows.tasks,
            messages: Vec::new(),
            log: Vec::new(),
        };
        let mut read = Extent::default();
        loop {
            let page = hub.read(move |tx| {
                tx.within(id, || {
                    Ok((
                        retention::messages_after(tx, id, read.message)?,
                        retention::entries_after(tx, id, read.entry)?,
                    ))
                })
            });
            let (messages, entries) = page.await?;
            if messages.is_empty() && entries.is_empty() {
                return Ok((archive, extent));
            }
            read.message = messages.last().map_or(read.message, |message| message.seq);
            read.entry = entries.last().map_or(read.entry, |entry| entry.arrival);
            archive.messages.extend(messages);
            archive.log.extend(entries);
        }
    }
}
