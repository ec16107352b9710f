//! Keeps a store in step with those of paired stations.
//!
//! Statuses follow from the records, so stores that have the same records show the same memory.

mod identity;

use rusqlite::Result;
use waystation_protocol::{
    ids::StationId,
    memory::{Record, RecordId},
    memory_sync::{Offered, OfferedProject, Page, PageRequest, Progress},
    peer::MAX_FRAME_BYTES,
    to_json,
    workspace::Repository,
};
use waystation_sqlite::Durability;

use crate::{
    db::{Db, presentable},
    erase::{self, Raw},
    ids::Place,
    secrets,
};

/// Hooks wait while a page is stored.
const PAGE_RECORDS: u32 = 100;
const PAGE_ERASURES: u32 = 1_000;
/// A longer frame would close the link.
const PAGE_BYTES: usize = MAX_FRAME_BYTES - 1_000;

/// The workspaces that may be kept in step, newest first.
fn projects(db: &Db) -> Result<Vec<(Place, OfferedProject)>> {
    let mut projects = Vec::new();
    for listed in db.workspaces()? {
        let workspace = listed.workspace;
        if let Some(repository) = workspace.repository.filter(|it| *it != Repository::default())
            && !db.stays_home(listed.place)?
        {
            let project = OfferedProject { key: workspace.key, root: workspace.root, repository };
            projects.push((listed.place, project));
        }
    }
    projects.sort_by_key(|(place, _)| std::cmp::Reverse(*place));
    Ok(projects)
}

/// What this store offers to `station`, as far as a frame has room.
pub fn offer(db: &Db, station: StationId) -> Result<Vec<Offered>> {
    let projects = projects(db)?.into_iter().map(|(place, project)| (place, Some(project)));
    let mut offers = Vec::new();
    let mut bytes = 0;
    for (place, project) in [(Place::GLOBAL, None)].into_iter().chain(projects) {
        let offered =
            Offered { project, end: db.end_of_logs(place)?, taken: db.taken(place, station)? };
        bytes += to_json(&offered).len() + 1;
        if bytes > PAGE_BYTES {
            tracing::warn!("there are too many workspaces to keep the oldest in step");
            break;
        }
        offers.push(offered);
    }
    Ok(offers)
}

/// What to ask `station` for first, for each workspace that both have and that has anything new.
pub fn wanted(
    db: &Db,
    station: StationId,
    offers: &[Offered],
) -> Result<Vec<(Place, PageRequest)>> {
    let own = projects(db)?;
    let ours: Vec<_> = own.iter().map(|(_, project)| project).collect();
    let (global, others): (Vec<_>, Vec<_>) = offers.iter().partition(|it| it.project.is_none());
    let theirs: Vec<_> = others.iter().filter_map(|offered| offered.project.as_ref()).collect();
    let matched = own.iter().filter_map(|(place, project)| {
        Some((*place, others[identity::counterpart(project, &ours, &theirs)?]))
    });

    let mut wanted = Vec::new();
    for (place, offered) in global.into_iter().map(|it| (Place::GLOBAL, it)).chain(matched) {
        let after = db.fetched(place, station)?;
        // A request also tells the station how far its logs have been read.
        if after != offered.end || offered.taken.as_ref() != Some(&after) {
            let workspace = offered.project.as_ref().map(|project| project.key.clone());
            wanted.push((place, PageRequest { workspace, after }));
        }
    }
    Ok(wanted)
}

/// Answers `station`. None if there is no such workspace, or it stays at home.
pub fn serve(db: &Db, station: StationId, request: &PageRequest) -> Result<Option<Page>> {
    // The commit is synced, so that a power cut takes no number back that the station has been told.
    db.transact(Durability::Synced, || {
        let place = match &request.workspace {
            Some(key) => db.place_of_key(key)?,
            None => Some(Place::GLOBAL),
        };
        let Some(place) = place else { return Ok(None) };
        if db.stays_home(place)? {
            return Ok(None);
        }
        db.note_taken(place, station, &request.after)?;
        page(db, place, &request.after).map(Some)
    })
}

fn page(db: &Db, place: Place, after: &Progress) -> Result<Page> {
    let erasures = db.erasures_after(place, after, PAGE_ERASURES)?;
    let erased = erasures.iter().map(|erasure| erasure.id.clone()).collect();
    let mut page = Page { erased, records: Vec::new(), next: after.clone() };
    if let Some(last) = erasures.into_iter().last() {
        page.next.erasure = Some(last);
        return Ok(page);
    }

    let records = db.records_after(place, after, PAGE_RECORDS)?;
    if records.is_empty() {
        page.next = db.end_of_logs(place)?;
    }
    let mut bytes = 0;
    for (position, record) in records {
        let record = presentable(record);
        let size = to_json(&record).len() + 1;
        if size > PAGE_BYTES {
            tracing::warn!("the imported record {} is too long to send", record.id);
        } else if record.doubt.is_none() {
            // A rule that waits for confirmation is listed as an ask already. Only its confirmation travels.
            bytes += size;
            if bytes > PAGE_BYTES {
                break;
            }
            page.records.push(record);
        }
        page.next.record = Some(position);
    }
    Ok(page)
}

/// The records here that `page` says are erased, with the copies that were made of them meanwhile.
pub fn to_erase(db: &Db, place: Place, page: &Page) -> Result<Vec<Raw>> {
    let outlines = page.records.iter().filter(|record| record.is_erased).map(|record| &record.id);
    let mut whole: Vec<&RecordId> = Vec::new();
    for id in page.erased.iter().chain(outlines) {
        if db.copies(id)?.iter().any(|(_, of, record)| *of == place && !record.is_erased) {
            whole.push(id);
        }
    }
    if whole.is_empty() {
        return Ok(Vec::new());
    }
    erase::with_later_copies(db, place, &whole)
}

/// Stores the records of `page`, once its erasures are done. Returns false if the workspace has gone
/// or stays at home by now.
pub fn store(db: &Db, (place, station): (Place, StationId), page: &Page) -> Result<bool> {
    db.transact(Durability::Synced, || {
        let is_there = place == Place::GLOBAL || db.name_of(place)?.is_some();
        if !is_there || db.stays_home(place)? {
            return Ok(false);
        }
        for record in &page.records {
            if !db.has(place, &record.id)? {
                db.append(place, &adopted(db, place, record.clone())?)?;
            }
        }
        db.note_fetched(place, station, &page.next)?;
        Ok(true)
    })
}

/// Threads that two stations have begun apart under one name are one thread, as on one machine.
fn adopted(db: &Db, place: Place, mut record: Record) -> Result<Record> {
    secrets::mask_all(record.texts_mut());
    let is_own = !record.is_outside();
    if let Some(thread) = record.thread.as_mut().filter(|_| is_own) {
        let follows = thread.follows.iter().flatten().next();
        if let Some(own) = db.own_thread(place, (&thread.id, &thread.name), follows)? {
            thread.id = own;
        }
    }
    Ok(record)
}

/// Whether one of `stations` has yet to read something of a workspace that it keeps in step.
pub fn is_owed(db: &Db, stations: &[StationId]) -> Result<bool> {
    let places = projects(db)?.into_iter().map(|(place, _)| place);
    for place in places.chain([Place::GLOBAL]) {
        let end = db.end_of_logs(place)?;
        for station in stations {
            if db.taken(place, *station)?.is_some_and(|taken| taken != end) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
