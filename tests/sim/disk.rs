//! A disk in memory. It takes time, can be full, and in a power cut loses what was not synced.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use futures_util::future::BoxFuture;
use rusqlite::{Connection, backup::Backup};
use waystation_sqlite::{Durability, OpenDb, OpenError};
use waystation_store::schema::STATION;

use super::{rng::Rng, station::SimClock};
use crate::{machine::Disk, runtime::Clock};

/// For the checkers: the mail that was sent again to a later manager, who may be the first again.
const NOTE_FORWARDS: &str = "CREATE TABLE forwarded (msg_id TEXT);
    CREATE TRIGGER note_forward AFTER DELETE ON delivery WHEN old.follows IS NOT NULL
    BEGIN INSERT INTO forwarded SELECT msg_id FROM message WHERE id = old.message; END";

#[derive(Clone)]
pub struct SimDisk(Arc<DiskState>);

struct DiskState {
    uri: String,
    /// Keeps the database alive between cores.
    cache: Mutex<Connection>,
    synced: Mutex<Connection>,
    /// Keeping `synced` up to date is slow, so that is done only ahead of a power cut.
    expects_power_cut: AtomicBool,
    is_full: AtomicBool,
    /// Steps of SQLite's virtual machine so far.
    steps: AtomicU64,
    clock: SimClock,
    rng: Rng,
}

fn copy(from: &Connection, to: &mut Connection) {
    let all_pages = -1;
    let backup = Backup::new(from, to).unwrap();
    assert_eq!(backup.step(all_pages).unwrap(), rusqlite::backup::StepResult::Done);
}

impl SimDisk {
    pub fn new(clock: SimClock, rng: Rng) -> Self {
        let uri = format!("file:/{}?vfs=memdb", uuid::Uuid::new_v4());
        let cache = Mutex::new(STATION.prepare(Connection::open(&uri).unwrap()).unwrap());
        cache.lock().unwrap().execute_batch(NOTE_FORWARDS).unwrap();
        let synced = Mutex::new(Connection::open_in_memory().unwrap());
        Self(Arc::new(DiskState {
            uri,
            cache,
            synced,
            expects_power_cut: AtomicBool::new(false),
            is_full: AtomicBool::new(false),
            steps: AtomicU64::new(0),
            clock,
            rng,
        }))
    }

    pub fn set_full(&self, is_full: bool) {
        self.0.is_full.store(is_full, Relaxed);
    }

    /// How much work the store has done since this was last asked.
    pub fn take_steps(&self) -> u64 {
        self.0.steps.swap(0, Relaxed)
    }

    /// All that is written so far will outlast the next power cut.
    pub fn expect_power_cut(&self) {
        self.0.expects_power_cut.store(true, Relaxed);
        self.sync();
    }

    pub fn lose_unsynced(&self) {
        assert!(self.0.expects_power_cut.swap(false, Relaxed), "the power cut is expected");
        copy(&self.0.synced.lock().unwrap(), &mut self.0.cache.lock().unwrap());
    }

    pub fn execute(&self, sql: &str) {
        self.0.cache.lock().unwrap().execute_batch(sql).unwrap();
    }

    pub fn count(&self, table: &str) -> u32 {
        let sql = format!("SELECT count(*) FROM {table}");
        self.0.cache.lock().unwrap().query_row(&sql, [], |row| row.get(0)).unwrap()
    }

    /// Rows of two texts.
    pub fn query(&self, sql: &str) -> Vec<(String, String)> {
        let cache = self.0.cache.lock().unwrap();
        let mut statement = cache.prepare(sql).unwrap();
        let rows = statement.query_map([], |row| row.try_into()).unwrap();
        rows.map(Result::unwrap).collect()
    }

    fn sync(&self) {
        copy(&self.0.cache.lock().unwrap(), &mut self.0.synced.lock().unwrap());
    }

    /// Changes with each commit that wrote something.
    fn version(&self) -> i64 {
        let cache = self.0.cache.lock().unwrap();
        cache.pragma_query_value(None, "data_version", |row| row.get(0)).unwrap()
    }
}

impl Disk for SimDisk {
    fn open(&self) -> Result<OpenDb, OpenError> {
        let mut connection = STATION.prepare(Connection::open(&self.0.uri)?)?;
        let disk = self.0.clone();
        // A hook that returns true turns the commit into a rollback.
        connection.commit_hook(Some(move || disk.is_full.load(Relaxed)))?;
        let disk = self.0.clone();
        let count = move || {
            disk.steps.fetch_add(1, Relaxed);
            false
        };
        connection.progress_handler(1, Some(count))?;
        Ok(connection.into())
    }

    fn open_reader(&self) -> Result<Connection, OpenError> {
        Ok(Connection::open(&self.0.uri)?)
    }

    /// A crash can come before a commit, or between a commit and the news of it.
    fn run(
        &self,
        durability: Durability,
        work: Box<dyn FnOnce() + Send>,
    ) -> BoxFuture<'static, ()> {
        let disk = self.clone();
        Box::pin(async move {
            if durability != Durability::Synced {
                return work();
            }
            let DiskState { clock, rng, .. } = &*disk.0;
            clock.sleep(rng.millis(1, 20)).await;
            let version = disk.version();
            work();
            // SQLite syncs nothing for a transaction that has written nothing.
            if disk.0.expects_power_cut.load(Relaxed) && disk.version() != version {
                disk.sync();
            }
            clock.sleep(rng.millis(0, 5)).await;
        })
    }
}
