//! Moves shared records between the memory and the collabs' logs. The log has the original, and a
//! workspace only holds a copy.

use std::{path::Path, sync::Arc};

use waystation_memory::{
    db::{Binding, Db},
    secrets,
    write::Batch,
};
use waystation_protocol::{
    error::{Code, Failure},
    ids::{CollabId, SeatId},
    ledger::SeatState,
    log::AgedEntry,
    mail::Author,
    memory::{Kind, Record, Sharing, Strength},
    memory_write::RejectionCode,
    time::Timestamp,
};
use waystation_rules::{
    arguments::{RecordsToShare, SeatCommand},
    request::Caller,
    summary::Summary,
};
use waystation_sqlite::Durability;
use waystation_store::{erasures, log, tx::Tx};

use super::Memory;
use crate::{collab, messages::CollabsMsg};

/// The records of a log entry, as a workspace keeps them.
fn unpack(
    tx: &Tx,
    collab_id: CollabId,
    AgedEntry { entry, age_ms }: &AgedEntry,
    now: Timestamp,
) -> rusqlite::Result<Vec<Record>> {
    let Some(shared) = entry.read().and_then(|entry| entry.act.shared().cloned()) else {
        return Ok(Vec::new());
    };
    let author =
        Author::new(SeatId { station: entry.signer(), session: shared.session }, shared.names);
    let adopt = |record: Record| Record {
        ts: now - std::time::Duration::from_millis(*age_ms),
        // A shared record never counts as something that this user has said.
        strength: if record.kind == Some(Kind::Rule) {
            Strength::Inferred
        } else {
            record.strength.min(Strength::Measured)
        },
        session: None,
        branch: None,
        shared: Some(Sharing { collab_id, author: author.clone(), outside: true }),
        doubt: None,
        ..record
    };

    let mut records = Vec::new();
    for packed in &shared.records {
        let Some(record) = packed.open(entry.signer(), &entry.detached) else { continue };
        // An entry of release 0.2 still has the text of a record that is erased.
        let is_erased =
            record.is_erased || erasures::is_erased(tx, &(entry.signer(), record.id.clone()))?;
        records.push(if is_erased { adopt(record).outline() } else { adopt(record) });
    }
    Ok(records)
}

impl Memory {
    /// Puts the batch's shared records into their logs. A collab that refuses is noted in the batch, so
    /// that its records are rejected.
    pub(super) async fn publish(&mut self, dir: &Path, batch: &mut Batch) -> Result<(), Failure> {
        let written = self.dry_run(dir, batch.clone()).await?;
        for (id, records) in written.to_share {
            let Some(Ok(author)) = batch.seats.get(&id) else { continue };
            let caller = Caller { session: author.seat.session.clone(), consent: None };
            let share =
                SeatCommand::Share(Arc::new(RecordsToShare { author: author.clone(), records }));
            let Err(failure) = collab::request(&self.hub, id, caller, share).await else {
                continue;
            };
            let rejection = match failure.code {
                Code::ToolTimeout => RejectionCode::Store
                    .because("The collab did not answer. It may have the record all the same."),
                Code::StoreFailed => RejectionCode::Store.because(failure.message),
                _ => RejectionCode::Scope.because(failure.message),
            };
            batch.seats.insert(id, Err(rejection));
        }
        Ok(())
    }

    /// Binds collabs to the workspaces of their seats, and copies what is new in their logs.
    pub(super) async fn follow(&mut self, only: Option<CollabId>) {
        let Ok(mut summaries) = self.hub.collabs.ask(CollabsMsg::List).await else { return };
        summaries.retain(|summary| only.is_none_or(|id| summary.id == id));
        let station = self.hub.id;
        let sessions = self.hub.directory.sessions.all();

        let mut seats = Vec::new();
        if self.hub.config().memory.enabled {
            for summary in &summaries {
                for (session, seat) in &summary.seats {
                    if seat.state == SeatState::Member
                        && let Some(listed) = sessions.get(session)
                        && let Some(project) = listed.profile.project.clone()
                    {
                        let dir = self.hub.memory_dir(&project);
                        seats.push((dir, summary.id, session.clone(), project));
                    }
                }
            }
        }

        let mut dirs: Vec<_> =
            seats.iter().map(|(dir, ..)| dir).chain(self.open.keys()).cloned().collect();
        dirs.sort();
        dirs.dedup();
        for dir in dirs {
            let here: Vec<_> = seats.iter().filter(|(other, ..)| *other == dir).cloned().collect();
            let bind = move |db: &Db| {
                db.transact(Durability::Lazy, || {
                    for (_, collab, session, project) in here {
                        db.bind(station, collab, &session, db.settle(&project.workspace)?)?;
                    }
                    db.bindings(station, only)
                })
            };

            let mut has_failed = false;
            match self.run(&dir, bind).await {
                Ok(bindings) => {
                    for binding in bindings {
                        if self.copy(&dir, binding, &summaries).await.is_err() {
                            has_failed = true;
                        }
                    }
                }
                Err(_) => has_failed = true,
            }
            if has_failed {
                // This makes the next request try again.
                self.followed = None;
            }
        }
    }

    /// Copies a log's new records to the workspace of `binding`. If the seat has left, the binding
    /// is removed afterwards.
    async fn copy(
        &mut self,
        dir: &Path,
        mut binding: Binding,
        summaries: &[Arc<Summary>],
    ) -> Result<(), Failure> {
        let collab = binding.collab;
        #[cfg(test)]
        if self.hub.runtime.faults.bug() == Some(crate::runtime::faults::Bug::NoCopying) {
            return Ok(());
        }
        loop {
            let after = binding.copied;
            let now = self.hub.time().now();
            let read = self.hub.read(move |tx| {
                let page =
                    tx.within(collab, || log::entries_other_than_posts(tx, collab, after))?;
                let records = page.iter().map(|(_, aged)| unpack(tx, collab, aged, now));
                let records = records.collect::<rusqlite::Result<Vec<_>>>()?.concat();
                Ok(page.last().map(|(last, _)| (*last, records)))
            });
            let Some((last, records)) = read.await? else { break };

            binding.copied = Some(last);
            let advanced = binding.clone();
            self.run(dir, move |db| {
                db.transact(Durability::Lazy, || {
                    for mut record in records {
                        // Its station may not have masked it.
                        secrets::mask_all(record.texts_mut());
                        db.append(advanced.place, &record)?;
                    }
                    db.advance(&advanced)
                })
            })
            .await?;
        }

        let seat = summaries
            .iter()
            .find(|summary| summary.id == collab)
            .and_then(|summary| summary.seat_state(&binding.session));
        if seat != Some(SeatState::Member) {
            self.run(dir, move |db| db.transact(Durability::Synced, || db.unbind(&binding)))
                .await?;
        }
        Ok(())
    }
}
