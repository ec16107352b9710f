//! Clears erased records out of both stores, in an order that survives a crash.

use std::{collections::BTreeSet, path::Path};

use waystation_memory::{
    db::{Db, FILE_NAME},
    erase::{Raw, catch_up, erase},
};
use waystation_protocol::{
    admin::EraseTarget,
    error::{Code, Failure},
    memory::RecordId,
    sharing::{Erasure, SharedId},
    workspace::Project,
};
use waystation_sqlite::{Durability, OpenError};
use waystation_store::erasures;

use super::Memory;
use crate::{hub::Hub, messages::StoreMsg};

impl Memory {
    /// Erases records, and returns once no file has their text.
    pub(super) async fn forget(
        &mut self,
        project: Project,
        unwanted: EraseTarget,
    ) -> Result<(), Failure> {
        let dir = self.hub.memory_dir(&project);
        self.prepare(&dir).await?;
        let matching = match &unwanted {
            EraseTarget::Matching(text) => Some(text.clone()),
            EraseTarget::Ids(_) => None,
        };
        let select = move |db: &Db| {
            waystation_memory::erase::select(&unwanted, db, db.place(&project.workspace)?)
        };
        let records = self
            .run(&dir, select)
            .await?
            .map_err(|problem| Code::InvalidArgument.because(problem))?;

        // The logs are erased first. After a crash the memory catches up with them, whereas nothing
        // would carry an erasure from the memory back to the logs.
        erase_in_logs(&self.hub, &records).await?;
        self.run(&dir, move |db| erase(db, &records, matching.as_deref())).await?;
        self.finish_erasing().await.map_err(|failure| {
            let hint = "The records are erased, but the files may still have their text. The core keeps trying to clear them.";
            failure.hint(hint)
        })
    }

    /// Clears the files of all that has been erased. Any step may be repeated.
    pub(super) async fn finish_erasing(&mut self) -> Result<(), Failure> {
        let due = self.hub.read(|tx| erasures::records(tx, true)).await?;
        let usual = self.hub.config().memory.configured_dir(self.hub.data_dir());
        if needs_upkeep(&usual, !due.is_empty()) {
            self.open(&usual).await?;
        }
        // A store that is closed catches up when it is next opened.
        for dir in self.open.keys().cloned().collect::<Vec<_>>() {
            let due = due.clone();
            self.run(&dir, move |db| catch_up(db, &due)).await?;
        }
        if !due.is_empty() {
            self.hub.store.ask_with_retry(self.hub.time(), StoreMsg::Scrub).await??;
            self.hub.update(Durability::Lazy, move |tx| erasures::mark_cleared(tx, &due)).await?;
        }
        Ok(())
    }
}

/// Takes those of `records` that were shared out of the logs. For the ones that this station shared, it
/// also signs notices that make other stations erase them.
pub(super) async fn erase_in_logs(hub: &Hub, records: &[Raw]) -> Result<(), Failure> {
    let shared = records.iter().filter_map(|Raw { record, .. }| {
        Some((record.shared.as_ref()?.author.seat.station, record.id.clone()))
    });
    let shared: BTreeSet<SharedId> = shared.collect();
    let own: Vec<_> =
        shared.iter().filter(|(author, _)| *author == hub.id).map(|(_, id)| id.clone()).collect();
    let sign = |records: &[RecordId]| {
        let erasure = Erasure { records: records.into() };
        (erasure.signed_by(&hub.env.signer), erasure)
    };
    let notices: Vec<_> = own.chunks(Erasure::MAX_RECORDS).map(sign).collect();

    let stored = hub.update(Durability::Synced, move |tx| {
        erasures::erase(tx, shared.clone())?;
        for (notice, erasure) in &notices {
            erasures::accept(tx, notice, erasure)?;
        }
        Ok(())
    });
    Ok(stored.await?)
}

/// Whether the store in `dir` should be opened though nobody has asked for it: to erase in it, or to
/// upgrade it for the readers beside the core.
fn needs_upkeep(dir: &Path, has_erasures: bool) -> bool {
    let is_behind = || match Db::read_only(dir) {
        Ok(db) => db.is_scrub_due().unwrap_or(false),
        Err(error) => matches!(error, OpenError::Older),
    };
    dir.join(FILE_NAME).exists() && (has_erasures || is_behind())
}
