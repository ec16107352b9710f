//! Opening and migrating the database. One that cannot be used is reported and left as it is.

use std::{
    fs::File,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, OpenFlags, config::DbConfig};
use rusqlite_migration::{M, Migrations};

use crate::{
    OpenDb, OpenError, check_owner,
    disk::set_aside,
    log_of,
    open::{MIN_FILE_BYTES, size_bytes},
    owner::Claim,
};

pub struct Schema {
    /// Append only: a released migration never changes.
    pub migrations: &'static [M<'static>],
    /// Whether the whole file is checked for damage each time before it is used.
    pub is_checked_whole: bool,
    /// The page size of a new file. A file keeps the one that it was created with.
    pub page_bytes: u32,
}

/// Enough for every statement that the core runs. Only those that have run take memory.
const CACHED_STATEMENTS: usize = 512;
const NO_STORE: &str = "it is empty, or not a waystation store";

/// Must be called before every opening, even a reader's. SQLite deletes the write-ahead log of an
/// empty database, and that log may hold all that is left of the data.
fn check_not_empty(path: &Path) -> Result<(), OpenError> {
    if path.metadata()?.len() < MIN_FILE_BYTES {
        return Err(OpenError::Damaged(NO_STORE.into()));
    }
    Ok(())
}

impl Schema {
    /// Sets a connection up and brings its schema up to date.
    pub fn prepare(&self, mut connection: Connection) -> Result<Connection, OpenError> {
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             PRAGMA temp_store = MEMORY;",
        )?;
        // Otherwise SQLite compiles most statements anew whenever their parameters change.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        Migrations::from_slice(self.migrations).to_latest(&mut connection)?;
        Ok(connection)
    }

    /// Opens the database for a reader in another process than the core, and changes no file.
    /// Returns `None` if there is no database.
    pub fn open_read_only(&self, path: &Path) -> Result<Option<Connection>, OpenError> {
        if !path.try_exists()? {
            return Ok(None);
        }
        check_owner(path)?;
        check_not_empty(path)?;

        let connection = match url::Url::from_file_path(std::path::absolute(path)?) {
            // With no write-ahead log, no core has the file open. It is opened as immutable,
            // because an ordinary reader would create the log.
            Ok(url) if !url.has_host() && !log_of(path).exists() => Connection::open_with_flags(
                format!("{url}?immutable=1"),
                OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
            )?,
            _ => Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?,
        };

        if self.check_format(&connection)? < self.migrations.len() {
            return Err(OpenError::Older);
        }
        Ok(Some(connection))
    }

    /// Returns how many migrations the database has had. It fails for a newer release's database.
    pub fn check_format(&self, connection: &Connection) -> Result<usize, OpenError> {
        match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => Err(OpenError::Damaged(NO_STORE.into())),
            format if format as usize > self.migrations.len() => Err(OpenError::Newer(format)),
            format => Ok(format as usize),
        }
    }
}

/// A database file that has been found sound.
pub struct DbFile {
    path: PathBuf,
    schema: &'static Schema,
}

impl DbFile {
    pub fn check_or_create(path: &Path, schema: &'static Schema) -> Result<Self, OpenError> {
        let _claim = Claim::take(path)?;
        if !path.try_exists()? {
            create(path, schema)?;
        }

        // Sync the log before anything is read. A core that was killed may have written a commit
        // and not synced it. SQLite would show it as committed, so its message would be
        // acknowledged although a power cut could still lose it.
        match File::options().write(true).open(log_of(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            log => log?.sync_all()?,
        }

        let file = Self { path: path.into(), schema };
        let connection = file.connect()?;
        // Closing must not write to a file that turns out to be unusable.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        schema.check_format(&connection)?;

        // A log can hide that the end of the file is missing.
        let may_be_truncated = path.metadata()?.len() < size_bytes(&connection)?;
        if schema.is_checked_whole || may_be_truncated {
            let verdict: String =
                connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if verdict != "ok" {
                return Err(OpenError::Damaged(verdict.replace('\n', " ")));
            }
        }

        schema.prepare(connection)?;
        Ok(file)
    }

    pub fn open(&self) -> Result<OpenDb, OpenError> {
        let claim = Claim::take(&self.path)?;
        let connection = self.schema.prepare(self.connect()?)?;
        Ok(OpenDb::watching(connection, &self.path, claim)?)
    }

    /// A connection for long reads, in the process that has the file open for writing.
    /// With a write-ahead log, such a reader holds up no commit.
    pub fn open_reader(&self) -> Result<Connection, OpenError> {
        check_not_empty(&self.path)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        Ok(Connection::open_with_flags(&self.path, flags)?)
    }

    fn connect(&self) -> Result<Connection, OpenError> {
        check_not_empty(&self.path)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        Ok(Connection::open_with_flags(&self.path, flags)?)
    }
}

/// Leaves no deleted byte in a database or its write-ahead log. It takes as long as copying the file.
pub fn scrub(connection: &Connection) -> rusqlite::Result<()> {
    // Even with `secure_delete`, a page that was rebalanced can keep old copies of its rows.
    connection.execute_batch("VACUUM")?;
    let is_blocked: bool =
        connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    if is_blocked {
        let busy = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_BUSY);
        return Err(rusqlite::Error::SqliteFailure(
            busy,
            Some("another program is reading it".into()),
        ));
    }
    Ok(())
}

/// Creates the database under another name and then renames it. The file appears whole or not at
/// all, so an empty file is always a damaged one.
fn create(path: &Path, schema: &Schema) -> Result<(), OpenError> {
    let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?.into_temp_path();
    let connection = Connection::open(&draft)?;
    connection.pragma_update(None, "page_size", schema.page_bytes)?;
    let connection = schema.prepare(connection)?;
    connection.close().map_err(|(_, error)| error)?;

    // A log that outlived its database would be replayed into the new one.
    let log = log_of(path);
    if log.try_exists()? {
        set_aside(&log)?;
    }
    Ok(draft.persist(path).map_err(|error| error.error)?)
}
