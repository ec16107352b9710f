//! `memory.db`: all of the memory's SQL.

mod append;
mod bindings;
mod contexts;
mod erasing;
mod index;
mod reading;
mod regrouping;
mod selections;
mod threads;
mod workspaces;

use std::path::Path;

pub use bindings::Binding;
pub use index::{Entry, Field, Occurrence};
pub use reading::{Filter, Lookup, Tally};
use rusqlite::{Connection, OptionalExtension, Params, Result, Row};
use rusqlite_migration::M;
pub use selections::Selection;
pub use workspaces::Listed;

use crate::{
    memory::{language::quotes, secrets},
    protocol::memory::{Record, Scope, Status},
    store::{DbFile, Disk, Durability, Loss, OpenDb, OpenError, Schema, columns::json},
};

pub const FILE_NAME: &str = "memory.db";

/// Checking the whole of a large file would hold up the day's first hook, so damage shows in use.
pub const SCHEMA: Schema = Schema {
    migrations: &[M::up(include_str!("schema-1.sql")), M::up(include_str!("schema-2.sql"))],
    is_checked_whole: false,
};

/// A workspace, or the home of the global rules.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct Place(pub i64);

impl Place {
    pub const GLOBAL: Self = Self(0);
    /// Of a workspace that has never been written to.
    pub const NOWHERE: Self = Self(-1);
}

/// A record's number in the order in which this store got them.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Seq(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Origin {
    Private,
    /// Written in this workspace, and shared.
    Published,
    Outside,
}

impl Origin {
    pub fn of(record: &Record) -> Self {
        match &record.shared {
            None => Self::Private,
            Some(shared) if shared.outside => Self::Outside,
            Some(_) => Self::Published,
        }
    }
}

/// `record` as anyone may be shown it. Release 0.2 stored secrets, and a rule's whole sentence.
pub fn presentable(mut record: Record) -> Record {
    secrets::mask_all(record.texts_mut());
    if let Some(source) = &mut record.source
        && let Some((sentence, quote)) = source.sentence.take().zip(source.quote.as_ref())
    {
        source.clause = quotes::clause_of(&sentence, quote);
    }
    record
}

/// A record with its status. Every reader but an export gets records in this form, so none sees a secret.
#[derive(Clone, Debug)]
pub struct Stored {
    pub seq: Seq,
    pub place: Place,
    pub status: Status,
    pub record: Record,
}

impl Stored {
    /// Selects what `read` takes.
    const ROWS: &str = "SELECT seq, s.place, status, json FROM standing s";
    const JOIN: &str = "CROSS JOIN record r USING (seq)";

    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            seq: row.get(0)?,
            place: row.get(1)?,
            status: row.get(2)?,
            record: presentable(json(row, 3)?),
        })
    }

    pub fn scope(&self) -> Scope {
        match self.record.shared {
            Some(_) => Scope::Collab,
            None if self.place == Place::GLOBAL => Scope::Global,
            None => Scope::Workspace,
        }
    }
}

pub struct Db(OpenDb);

impl Db {
    pub fn new(connection: OpenDb) -> Result<Self, OpenError> {
        // Prompts that are deleted must not stay in free pages.
        connection.pragma_update(None, "secure_delete", true)?;
        Ok(Self(connection))
    }

    /// The store in `dir`, which is created if need be.
    pub fn connect(dir: &Path) -> Result<OpenDb, OpenError> {
        std::fs::create_dir_all(dir)?;
        DbFile::check_or_create(&dir.join(FILE_NAME), &SCHEMA)?.open()
    }

    /// For a reader beside the core. A store that is not there reads as an empty one.
    pub fn read_only(dir: &Path) -> Result<Self, OpenError> {
        match SCHEMA.open_read_only(&dir.join(FILE_NAME))? {
            Some(connection) => Ok(Self(connection.into())),
            None => Self::in_memory(),
        }
    }

    pub fn in_memory() -> Result<Self, OpenError> {
        Ok(Self(SCHEMA.prepare(Connection::open_in_memory()?)?.into()))
    }

    pub fn check_files(&self) -> Result<(), Loss> {
        self.0.check_files()
    }

    pub fn note_error(&self, error: &rusqlite::Error) {
        self.0.note_error(error);
    }

    /// Runs `work` in one transaction. With `ReadOnly`, whatever it writes is rolled back.
    pub fn transact<T>(
        &self,
        durability: Durability,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        durability.apply_to(&self.0)?;
        let transaction = rusqlite::Transaction::new_unchecked(
            &self.0,
            rusqlite::TransactionBehavior::Immediate,
        )?;
        let output = work()?;
        if durability != Durability::ReadOnly {
            transaction.commit()?;
        }
        Ok(output)
    }

    /// Runs `work` on one snapshot.
    pub fn view<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _snapshot = self.0.unchecked_transaction()?;
        work()
    }

    pub fn size_bytes(&self) -> Result<i64> {
        self.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", [])
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.0.prepare_cached(sql)?.execute(params)
    }

    fn value<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        self.0.prepare_cached(sql)?.query_one(params, |row| row.get(0))
    }

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.0.prepare_cached(sql)?.query_row(params, read).optional()
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.0.prepare_cached(sql)?.query_map(params, read)?.collect()
    }

    /// `clauses` follow the `WHERE`. `index` is of `standing`.
    fn stored(&self, index: &str, clauses: &str, params: impl Params) -> Result<Vec<Stored>> {
        let (rows, join) = (Stored::ROWS, Stored::JOIN);
        self.all(&format!("{rows} INDEXED BY {index} {join} WHERE {clauses}"), params, Stored::read)
    }
}
