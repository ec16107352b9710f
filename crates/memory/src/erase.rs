//! Finds the records that a person wants erased, and erases them with their copies.

use std::collections::BTreeSet;

use rusqlite::Result as SqlResult;
use waystation_protocol::{
    admin::EraseTarget,
    ids::SessionId,
    memory::{Record, RecordId},
    sharing::SharedId,
};
use waystation_sqlite::Durability;

use crate::{
    db::Db,
    ids::{Place, Seq},
    language::terms::{Terms, is_stop_word},
    secrets,
};

/// A record as it is stored, with any secret that it has.
#[derive(Clone)]
pub struct Raw {
    seq: Seq,
    pub place: Place,
    pub record: Record,
}

fn records_where(
    db: &Db,
    mut is_meant: impl FnMut(Place, &mut Record) -> bool,
) -> SqlResult<Vec<Raw>> {
    let mut found = Vec::new();
    db.each_record(|seq, place, mut record| {
        if is_meant(place, &mut record) {
            found.push(Raw { seq, place, record });
        }
    })?;
    Ok(found)
}

/// The records that were stored with something that looks like a secret.
pub fn with_secrets(db: &Db) -> SqlResult<Vec<RecordId>> {
    let found = records_where(db, |_, record| secrets::mask_all(record.texts_mut()))?;
    let ids: BTreeSet<_> = found.into_iter().map(|raw| raw.record.id).collect();
    Ok(ids.into_iter().collect())
}

impl Raw {
    /// Whether `other` repeats this record's text. Sharing or confirming a record writes it again,
    /// and a reason is repeated in each place where a record is ended.
    fn is_repeated_by(&self, place: Place, other: &Record) -> bool {
        let own = &self.record;
        if other.kind.is_none() {
            return own.reason.is_some() && (&other.reason, other.ts) == (&own.reason, own.ts);
        }

        let is_in_reach = other.id == own.id
            || [self.place, Place::GLOBAL].contains(&place)
            || self.place == Place::GLOBAL
            || (own.shared.is_some() && other.shared.is_some());
        let thread = |record: &Record| {
            record.thread_of_state().map(|thread| (thread.id.clone(), record.next.clone()))
        };

        let has_secret = |record: &Record| secrets::mask_all(record.clone().texts_mut());
        // A copy without the secret is how a person keeps the rest of a record.
        let is_same_text =
            other.body == own.body && (other.id == own.id || has_secret(other) || !has_secret(own));
        is_in_reach && other.kind == own.kind && thread(other) == thread(own) && is_same_text
    }
}

/// The records that `id` names.
fn pick<'a>(candidates: &'a [Raw], id: &RecordId, here: Place) -> Result<Vec<&'a Raw>, String> {
    let mut meant: Vec<_> = candidates.iter().filter(|raw| raw.record.id == *id).collect();
    if meant.is_empty() && id.can_be_prefix() {
        meant.extend(
            candidates.iter().filter(|raw| raw.record.id.to_string().starts_with(&id.to_string())),
        );
    }
    // Imported ids are unique only within a workspace.
    let is_here = |raw: &&Raw| [here, Place::GLOBAL].contains(&raw.place);
    if meant.iter().any(is_here) {
        meant.retain(is_here);
    }
    let ids: BTreeSet<_> = meant.iter().map(|raw| raw.record.id.to_string()).collect();
    match ids.len() {
        0 => Err(format!("No workspace has a record {id}.")),
        1 => Ok(meant),
        _ => Err(format!("{id} is the start of several ids: {}.", Vec::from_iter(ids).join(", "))),
    }
}

fn words_of(text: &str) -> BTreeSet<String> {
    let terms = Terms::of(text).all.into_iter();
    terms.filter(|word| word.chars().count() > 1 && !is_stop_word(word)).collect()
}

/// Erases `records`, and whatever else in the store may repeat them or has the text `matching`.
pub fn erase(db: &Db, records: &[Raw], matching: Option<&str>) -> SqlResult<()> {
    let mut texts: Vec<(Option<SessionId>, BTreeSet<String>)> = Vec::new();
    for Raw { record, .. } in records {
        for text in record.clone().texts_mut() {
            texts.push((record.session.clone(), words_of(text)));
        }
    }
    let bodies = records.iter().map(|raw| raw.record.body.as_str()).filter(|body| !body.is_empty());
    let whole: Vec<_> = bodies.chain(matching).map(str::to_lowercase).collect();

    let may_have_it = |session: &SessionId, prompt: &str| {
        let typed = words_of(prompt);
        let is_repeated = |(writer, words): &(Option<SessionId>, BTreeSet<String>)| {
            let common = words.intersection(&typed).count();
            // A record may say in other words what its writer was told, so there one word is enough.
            if writer.as_ref() == Some(session) {
                common > 0
            } else {
                common > 1 && common * 2 > words.len()
            }
        };
        let lower = prompt.to_lowercase();
        whole.iter().any(|text| lower.contains(text)) || texts.iter().any(is_repeated)
    };

    db.transact(Durability::Synced, || {
        for raw in records {
            db.erase(raw.seq, &raw.record)?;
        }
        db.erase_copies(may_have_it)
    })
}

/// The records `ids` of `place`, with those that repeat the text of one and have replaced it, or were replaced by it.
pub(crate) fn with_copies(db: &Db, place: Place, ids: &[&RecordId]) -> SqlResult<Vec<Raw>> {
    let mut found: Vec<Raw> = Vec::new();
    // A record comes after those that it replaces, so one pass also finds the copies of copies.
    db.each_record(|seq, of, record| {
        let is_copied = |raw: &Raw| {
            record.targets().any(|id| *id == raw.record.id) && raw.is_repeated_by(of, &record)
        };
        if (of == place && ids.contains(&&record.id)) || found.iter().any(is_copied) {
            found.push(Raw { seq, place: of, record });
        }
    })?;

    // Another station lacks the pending rule that one of them has confirmed.
    let mut next = 0;
    while let Some(raw) = found.get(next).cloned() {
        for id in raw.record.targets() {
            for (seq, place, record) in db.copies(id)? {
                let is_new = !record.is_erased && found.iter().all(|other| other.seq != seq);
                if is_new && raw.is_repeated_by(place, &record) {
                    found.push(Raw { seq, place, record });
                }
            }
        }
        next += 1;
    }
    Ok(found)
}

/// Erases the store's copies of shared records, and clears its files of all that has been erased.
pub fn catch_up(db: &Db, erased: &[SharedId]) -> SqlResult<()> {
    let mut copies = Vec::new();
    for (author, id) in erased {
        for (seq, place, record) in db.copies(id)? {
            // A station can erase only what it has shared itself.
            let is_authors =
                record.shared.as_ref().is_some_and(|shared| shared.author.seat.station == *author);
            if is_authors && !record.is_erased {
                copies.push(Raw { seq, place, record });
            }
        }
    }
    if !copies.is_empty() {
        erase(db, &copies, None)?;
    }
    db.scrub()
}

/// The records that are to go, or what is wrong with the request. `here` is the asker's workspace.
pub fn select(target: &EraseTarget, db: &Db, here: Place) -> SqlResult<Result<Vec<Raw>, String>> {
    let ids = match target {
        EraseTarget::Matching(text) if text.trim().is_empty() => {
            return Ok(Err("The text to match is blank.".into()));
        }
        EraseTarget::Matching(text) => {
            let text = text.to_lowercase();
            let has_it = |_, record: &mut Record| {
                record.texts_mut().iter().any(|own| own.to_lowercase().contains(&text))
            };
            return records_where(db, has_it).map(Ok);
        }
        EraseTarget::Ids(ids) => ids,
    };

    let starts: Vec<_> = ids.iter().map(ToString::to_string).collect();
    let candidates = records_where(db, |_, record| {
        let id = record.id.to_string();
        starts.iter().any(|start| id.starts_with(start))
    })?;

    let mut named = Vec::new();
    for id in ids {
        match pick(&candidates, id, here) {
            Ok(mut records) => named.append(&mut records),
            Err(problem) => return Ok(Err(problem)),
        }
    }

    let all = records_where(db, |place, record| {
        named.iter().any(|raw| {
            let is_itself = raw.place == place && raw.record.id == record.id;
            is_itself || raw.is_repeated_by(place, record)
        })
    })?;
    Ok(Ok(all))
}
