//! `memory.db`: all of the memory's SQL.

mod append;
mod bindings;
mod contexts;
mod erasing;
mod index;
mod reading;
mod regrouping;
mod selections;
mod syncing;
mod threads;
mod vectors;
mod workspaces;

use std::{cell::Cell, path::Path};

pub use bindings::Binding;
pub use index::{Entry, Field, Occurrence};
pub use reading::{Filter, Lookup, Tally};
use rusqlite::{Connection, Result};
use rusqlite_migration::M;
pub use selections::Selection;
use waystation_protocol::memory::{Record, Scope, Status};
use waystation_sqlite::{
    DbFile, Durability, Loss, OpenDb, OpenError, Schema,
    sql::{Params, Row, Sql},
};
pub use workspaces::Listed;

use crate::{
    ids::{Place, Seq, VectorNumber},
    language::quotes,
    secrets,
};

pub const FILE_NAME: &str = "memory.db";

/// The schema of `memory.db`. The file is not checked as a whole when it is opened, because a large
/// one would hold up the day's first hook. Damage is noticed when a query meets it.
pub const SCHEMA: Schema = Schema {
    migrations: &[M::up(include_str!("schema-1.sql")), M::up(include_str!("schema-2.sql"))],
    is_checked_whole: false,
    page_bytes: 4096,
};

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

/// Returns `record` in the form that anyone may be shown. Release 0.2 stored secrets, and the whole
/// sentence around a rule's quote, so those are removed here.
pub fn presentable(mut record: Record) -> Record {
    secrets::mask_all(record.texts_mut());
    if let Some(source) = &mut record.source
        && let Some(sentence) = source.sentence.take()
        && let Some(quote) = &source.quote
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
            record: presentable(row.json(3)?),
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

/// What has changed in a store. Each kind may include those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum News {
    Records,
    Workspaces,
}

pub struct Db {
    file: OpenDb,
    news: Cell<Option<News>>,
}

impl Db {
    pub fn new(connection: OpenDb) -> Result<Self, OpenError> {
        // Prompts that are deleted must not stay in free pages.
        connection.pragma_update(None, "secure_delete", true)?;
        Ok(Self::of(connection))
    }

    fn of(file: OpenDb) -> Self {
        Self { file, news: Cell::new(None) }
    }

    fn note_news(&self, news: News) {
        self.news.set(self.news.get().max(Some(news)));
    }

    /// What may have changed since this was last called.
    pub fn take_news(&self) -> Option<News> {
        self.news.take()
    }

    /// The store in `dir`, which is created if need be.
    pub fn connect(dir: &Path) -> Result<OpenDb, OpenError> {
        std::fs::create_dir_all(dir)?;
        DbFile::check_or_create(&dir.join(FILE_NAME), &SCHEMA)?.open()
    }

    /// For a reader beside the core. A store that is not there reads as an empty one.
    pub fn read_only(dir: &Path) -> Result<Self, OpenError> {
        match SCHEMA.open_read_only(&dir.join(FILE_NAME))? {
            Some(connection) => Ok(Self::of(connection.into())),
            None => Self::in_memory(),
        }
    }

    pub fn in_memory() -> Result<Self, OpenError> {
        Ok(Self::of(SCHEMA.prepare(Connection::open_in_memory()?)?.into()))
    }

    pub fn check_files(&self) -> Result<(), Loss> {
        self.file.check_files()
    }

    pub fn note_error(&self, error: &rusqlite::Error) {
        self.file.note_error(error);
    }

    /// Runs `work` in one transaction. With `ReadOnly`, whatever it writes is rolled back.
    pub fn transact<T>(
        &self,
        durability: Durability,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        durability.apply_to(&self.file)?;
        let transaction = rusqlite::Transaction::new_unchecked(
            &self.file,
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
        let _snapshot = self.file.unchecked_transaction()?;
        work()
    }

    pub fn size_bytes(&self) -> Result<i64> {
        self.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", ())
    }

    /// Selects records through `index`, an index of `standing`. `clauses` is the SQL after `WHERE`.
    fn stored(&self, index: &str, clauses: &str, params: impl Params) -> Result<Vec<Stored>> {
        let rows = Stored::ROWS;
        let join = Stored::JOIN;
        self.all(&format!("{rows} INDEXED BY {index} {join} WHERE {clauses}"), params, Stored::read)
    }
}

impl Sql for Db {
    fn connection(&self) -> &Connection {
        &self.file
    }
}

waystation_sqlite::text_columns!(Origin);

waystation_sqlite::columns! {
    Entry, Place, Seq, VectorNumber:
    |value| value.0,
    |cell| cell.as_i64().map(Self)
}
