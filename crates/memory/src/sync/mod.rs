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
    workspace::{Repository, WorkspaceKey},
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
pub(crate) const PAGE_BYTES: usize = MAX_FRAME_BYTES - 1_000;

/// The workspaces that may be kept in step, newest first.
fn projects(db: &Db) -> Result<Vec<(Place, OfferedProject)>> {
    let mut all = Vec::new();
    for listed in db.workspaces()? {
        let workspace = listed.workspace;
        if let Some(repository) = workspace.repository.filter(|it| *it != Repository::default()) {
            let project = OfferedProject { key: workspace.key, root: workspace.root, repository };
            all.push((listed.place, project, db.stays_home(listed.place)?));
        }
    }
    all.sort_by_key(|(place, ..)| std::cmp::Reverse(*place));

    // Other stations never hear of a workspace that stays at home, so they could take its twin for it.
    let is_hidden = |project| {
        all.iter().any(|(_, other, stays_home)| *stays_home && identity::are_alike(project, other))
    };
    let offered = all.iter().filter(|(_, project, stays_home)| !stays_home && !is_hidden(project));
    Ok(offered.map(|(place, project, _)| (*place, project.clone())).collect())
}

/// A workspace of this store that is being fetched from `station`.
#[derive(Clone)]
pub struct Target {
    station: StationId,
    place: Place,
    /// Another workspace may get the number of a deleted one, but not its key. None: the global rules.
    key: Option<WorkspaceKey>,
}

impl Target {
    fn is_current(&self, db: &Db) -> Result<bool> {
        Ok(db.name_of(self.place)?.map(|(key, _)| key) == self.key && !db.stays_home(self.place)?)
    }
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
) -> Result<Vec<(Target, PageRequest)>> {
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
            let target = Target { station, place, key: db.name_of(place)?.map(|(key, _)| key) };
            let own_erasure = db.end_of_logs(place)?.erasure;
            wanted.push((target, PageRequest { workspace, after, own_erasure }));
        }
    }
    Ok(wanted)
}

/// Answers `station`. None if there is no such workspace, it stays at home, or the station must ask later.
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
        let page = page(db, place, &request.after)?;
        // A record here may be a copy of one that the station has erased, so its erasures must come first.
        let is_early = db.fetched(place, station)?.erasure != request.own_erasure;
        Ok((page.records.is_empty() || !is_early).then_some(page))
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

/// The records here that `page` says are erased, with their copies that the station may lack.
pub fn to_erase(db: &Db, target: &Target, page: &Page) -> Result<Vec<Raw>> {
    let place = target.place;
    let outlines = page.records.iter().filter(|record| record.is_erased).map(|record| &record.id);
    let mut whole: Vec<&RecordId> = Vec::new();
    for id in page.erased.iter().chain(outlines) {
        if db.copy_in(place, id)?.is_some_and(|(_, record)| !record.is_erased) {
            whole.push(id);
        }
    }
    if whole.is_empty() || !target.is_current(db)? {
        return Ok(Vec::new());
    }
    erase::with_copies(db, place, &whole)
}

/// Stores the records of `page`, once its erasures are done. Returns false if the fetch must begin again:
/// the workspace has changed, or another station has just brought a record that the page erases.
pub fn store(db: &Db, target: &Target, page: &Page) -> Result<bool> {
    let Target { station, place, .. } = *target;
    db.transact(Durability::Synced, || {
        if !target.is_current(db)? || !to_erase(db, target, page)?.is_empty() {
            return Ok(false);
        }
        for record in &page.records {
            match db.copy_in(place, &record.id)? {
                None => _ = db.append(place, &adopted(db, place, record.clone())?)?,
                Some((seq, copy)) if is_original_of(record, &copy) => {
                    let own = Record { thread: copy.thread, ..presentable(record.clone()) };
                    db.replace_outside_copy(place, seq, &own)?;
                }
                Some(_) => {}
            }
        }
        if page.records.iter().any(Record::is_users_rule) {
            end_repeated_rules(db, place)?;
        }
        db.note_fetched(place, station, &page.next)?;
        Ok(true)
    })
}

/// A rule that was made on two stations apart is one rule, as if it had been written again on one.
/// Each station makes the same record to end the older, so they stay in step.
fn end_repeated_rules(db: &Db, place: Place) -> Result<()> {
    let mut rules =
        db.rules(place)?.into_iter().map(|seq| db.get(seq)).collect::<Result<Vec<_>>>()?;
    rules.retain(|rule| rule.place == place && rule.record.shared.is_none());
    let mut rules: Vec<_> = rules.into_iter().map(|rule| rule.record).collect();
    rules.sort_by_cached_key(|rule| (rule.body.clone(), rule.ts, rule.id.clone()));
    for pair in rules.windows(2).filter(|pair| pair[0].body == pair[1].body) {
        let older = &pair[0];
        let id = RecordId::derive(&[b"repeated", older.id.to_string().as_bytes()]);
        db.append(
            place,
            &Record { supersedes: Some(older.id.clone()), ..Record::blank(id, older.ts) },
        )?;
    }
    Ok(())
}

/// Whether the person has shared `record` from another station, and this one has it from the collab.
fn is_original_of(record: &Record, copy: &Record) -> bool {
    let is_published = record.shared.is_some() && !record.is_outside();
    is_published && copy.is_outside() && !copy.is_erased && record.kind == copy.kind
}

/// Threads that two stations have begun apart under one name are one thread, as on one machine.
fn adopted(db: &Db, place: Place, mut record: Record) -> Result<Record> {
    secrets::mask_all(record.texts_mut());
    let is_own = !record.is_outside();
    if let Some(thread) = record.thread.as_mut().filter(|_| is_own) {
        let follows = thread.follows.as_deref().unwrap_or_default();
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

#[cfg(test)]
mod tests {
    use rusqlite::Connection;
    use waystation_protocol::{
        memory::{Kind, Status, Thread, ThreadId},
        time::Timestamp,
    };

    use super::*;
    use crate::db::SCHEMA;

    /// A state that begins a thread of its own, as on a station that has not heard of the others.
    fn state(body: &str, follows: Vec<RecordId>) -> Record {
        let seed = [body.as_bytes()];
        let step = follows.len() as u32;
        let thread = Thread {
            id: ThreadId::derive(&seed),
            name: "port".into(),
            step,
            follows: Some(follows),
        };
        Record {
            kind: Some(Kind::State),
            body: body.into(),
            next: Some("go on".into()),
            thread: Some(thread),
            ..Record::blank(RecordId::derive(&seed), Timestamp::default())
        }
    }

    #[test]
    fn an_erased_state_replaces_the_live_state_that_it_follows_beside_an_erased_one() {
        let connection = SCHEMA.prepare(Connection::open_in_memory().unwrap()).unwrap();
        let db = Db::new(connection.into()).unwrap();
        let receive = |record| {
            db.append(Place::GLOBAL, &adopted(&db, Place::GLOBAL, record).unwrap()).unwrap();
        };
        let erased = state("erased", Vec::new()).outline();
        let live = state("live", Vec::new());
        let last = state("last", vec![erased.id.clone(), live.id.clone()]).outline();

        receive(erased);
        let id = live.id.clone();
        receive(live);
        let (live, _) = db.copy_in(Place::GLOBAL, &id).unwrap().unwrap();
        assert_eq!(db.get(live).unwrap().status, Status::Active);
        receive(last);
        assert_eq!(db.get(live).unwrap().status, Status::Superseded);
    }
}
