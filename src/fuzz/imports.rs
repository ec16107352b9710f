//! What `memory import` reads: an export, the plugin's files, and Markdown.

use std::{fs, io, path::Path};

use tempfile::TempDir;
use waystation_memory::{
    db::{Db, FILE_NAME},
    ids::Place,
    recall::Recall,
    secrets,
    transfer::{Owner, Source},
};
use waystation_protocol::{memory::Record, text::Name, workspace::Workspace};
use waystation_sqlite::{Durability, disk::typed_text};

use super::seeds::from_files;
use crate::cli::memory::instructions::passages;

const EXPORT_FILE: &str = "export.jsonl";
const PLUGIN_FOLDER: &str = "plugin";

thread_local! {
    /// An import reads only files, so each input is written here under fixed names.
    static FOLDER: TempDir = tempfile::tempdir().expect("a temporary folder can be made");
    /// It stays empty, because each input's transaction is rolled back.
    static STORE: Db = Db::in_memory().expect("a store can be made in memory");
}

pub fn seeds() -> Vec<Vec<u8>> {
    let exports = [
        include_str!("../../tests/process/released/0.2/memory-export.jsonl"),
        include_str!("../../tests/process/released/0.2/memory/export.jsonl"),
    ];
    let mut seeds = from_files(&[include_str!("../../fuzz/seeds/imports.jsonl")]);
    seeds.extend(from_files(&exports[..1]));
    seeds.extend(exports.map(|export| export.as_bytes().to_vec()));
    seeds
}

/// Accepts an input that has a record or a passage.
pub fn run(input: &[u8]) -> bool {
    if input.starts_with(b"{") {
        FOLDER.with(|folder| has_records(folder.path(), input))
    } else {
        has_passages(input)
    }
}

fn has_passages(input: &[u8]) -> bool {
    let Some(markdown) = typed_text(input) else { return false };
    let found = passages(&markdown);
    for (passage, _) in &found {
        let rule = secrets::masked(passage.as_str());
        assert!(!rule.trim().is_empty() && !rule.contains('\n'), "{rule:?} is not one line");
    }
    !found.is_empty()
}

fn has_records(folder: &Path, input: &[u8]) -> bool {
    write_sources(folder, input).expect("the temporary folder can be written");
    let mut has_any = false;
    for name in [EXPORT_FILE, PLUGIN_FOLDER] {
        let source = Source::read(&folder.join(name), &folder.join(FILE_NAME));
        let source = source.expect("an unreadable line does not end an import");
        for (owner, records) in &source.records_by_owner {
            has_any = true;
            let stored =
                STORE.with(|db| db.transact(Durability::ReadOnly, || store(db, owner, records)));
            stored.expect("the store takes every record that was read");
        }
    }
    has_any
}

fn write_sources(folder: &Path, input: &[u8]) -> io::Result<()> {
    for owner in ["global", "ws/shop"] {
        let assertions = folder.join(PLUGIN_FOLDER).join(owner).join("v1/assertions");
        fs::create_dir_all(&assertions)?;
        fs::write(assertions.join("2026-01.jsonl"), input)?;
    }
    fs::write(folder.join(EXPORT_FILE), input)
}

/// Appends `records`, and reads them back in each way.
fn store(db: &Db, owner: &Owner, records: &[Record]) -> rusqlite::Result<()> {
    // The input's own workspace is not used, because the store would look at its folder.
    let workspace =
        Workspace { key: Name::fitted("shop"), root: "shop".into(), site: None, repository: None };
    let place = if *owner == Owner::Global { Place::GLOBAL } else { db.settle(&workspace)? };
    let mut added = Vec::new();
    for record in records {
        if db.append(place, record)? {
            added.push(record);
        }
    }

    let copies = db.records(place)?;
    assert_eq!(copies.len(), added.len());
    for (copy, record) in copies.into_iter().zip(added) {
        // A confidence that is too large for its type is stored as none.
        assert_eq!(Record { confidence: record.confidence, ..copy }, *record);
    }

    let first_body = records.first().map(|record| record.body.clone()).unwrap_or_default();
    for query in [String::new(), first_body] {
        let (found, total) = Recall { query, limit: 10, ..Recall::default() }.run(db, place)?;
        assert!(found.len() <= total, "more records are found than are counted");
    }
    Ok(())
}
