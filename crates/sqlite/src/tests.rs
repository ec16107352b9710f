//! What happens to an open database when something else gets at its files.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use rusqlite::Connection;
use rusqlite_migration::M;
use tempfile::TempDir;

use super::*;

const NOTES: Schema = Schema {
    migrations: &[M::up("CREATE TABLE note (text TEXT)")],
    is_checked_whole: false,
    page_bytes: 4096,
};

fn open(path: &Path) -> Result<OpenDb, OpenError> {
    DbFile::check_or_create(path, &NOTES)?.open()
}

fn write(db: &OpenDb) {
    db.check_files().unwrap();
    db.execute("INSERT INTO note VALUES (?)", ["x".repeat(20_000)]).unwrap();
}

fn count(path: &Path) -> u32 {
    open(path).unwrap().query_row("SELECT count(*) FROM note", [], |row| row.get(0)).unwrap()
}

/// One note is in the file, and one is only in the log.
fn with_two_notes() -> (TempDir, PathBuf, OpenDb) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("notes.db");
    write(&open(&path).unwrap());
    let db = open(&path).unwrap();
    write(&db);
    (folder, path, db)
}

fn truncate(path: &Path, len: u64) {
    File::options().write(true).open(path).unwrap().set_len(len).unwrap();
}

#[test]
fn a_truncated_database_is_noticed_and_keeps_its_log() {
    for len in [0, 1, 8192] {
        for is_checked_before_closing in [true, false] {
            let (_folder, path, db) = with_two_notes();
            let log = fs::read(log_of(&path)).unwrap();
            truncate(&path, len);
            if is_checked_before_closing {
                assert!(matches!(db.check_files(), Err(Loss::Truncated(_))), "{len}");
            }
            drop(db);
            assert!(matches!(open(&path), Err(OpenError::Damaged(_))), "{len}");
            drop(NOTES.open_read_only(&path));
            assert!(fs::read(log_of(&path)).unwrap() == log, "{len}");
            assert_eq!(path.metadata().unwrap().len(), len);
        }
    }
}

#[test]
fn a_truncated_log_is_noticed() {
    let (_folder, path, db) = with_two_notes();
    truncate(&log_of(&path), 0);
    assert!(matches!(db.check_files(), Err(Loss::Truncated(_))));
}

#[test]
fn a_deleted_log_costs_no_commit() {
    let (_folder, path, db) = with_two_notes();
    fs::remove_file(log_of(&path)).unwrap();
    assert!(matches!(db.check_files(), Err(Loss::Gone(_))));
    drop(db);
    assert_eq!(count(&path), 2);
}

#[test]
fn a_moved_database_is_whole_and_its_log_does_not_reach_the_one_in_its_place() {
    let (folder, path, db) = with_two_notes();
    let moved = folder.path().join("moved.db");
    let other = folder.path().join("other.db");
    assert_eq!(count(&other), 0);
    fs::rename(&path, &moved).unwrap();
    fs::rename(&other, &path).unwrap();
    assert!(matches!(db.check_files(), Err(Loss::Gone(_))));
    drop(db);
    assert_eq!((count(&moved), count(&path)), (2, 0));
    assert_eq!(old_logs_of(&path).len(), 1);
}

#[test]
fn files_that_sqlite_has_shortened_are_no_loss() {
    let (_folder, path, db) = with_two_notes();
    for connection in [&*db, &Connection::open(&path).unwrap()] {
        write(&db);
        write(&db);
        connection.execute("DELETE FROM note", []).unwrap();
        scrub(connection).unwrap();
        db.check_files().unwrap();
    }
    write(&db);
    drop(db);
    assert_eq!(count(&path), 1);
}
