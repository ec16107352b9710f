//! Reads a collab out of the store for its archive, a page at a time.

use waystation_rules::summary::Summary;
use waystation_sqlite::StoreError;
use waystation_store::{
    archive::Archive,
    collabs,
    retention::{self, Extent},
};

use crate::hub::Hub;

/// Returns the archive, and how far the collab's rows went when the reading began. If they have grown
/// since, the collab must not be removed.
pub(super) async fn read(hub: &Hub, summary: &Summary) -> Result<(Archive, Extent), StoreError> {
    let id = summary.id;
    let head = hub
        .read(move |tx| tx.within(id, || Ok((collabs::load(tx, id)?, retention::extent(tx, id)?))));
    let (stored, extent) = head.await?;
    let mut archive = Archive {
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
            // A new message reopens a conversation under the same id. Each part of it is therefore
            // archived under an id of its own, or the second would overwrite the first.
            if summary.conversation.is_some()
                && let Some(first) = archive.messages.first()
            {
                archive.collab_id = id.part_from(first.msg_id);
            }
            return Ok((archive, extent));
        }
        if let Some(message) = messages.last() {
            read.message = message.seq;
        }
        if let Some(entry) = entries.last() {
            read.entry = entry.arrival;
        }
        archive.messages.extend(messages);
        archive.log.extend(entries);
    }
}
