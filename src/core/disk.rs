//! The real `station.db`, and the threads that wait for its disk.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc,
    thread,
};

use actors::machine::Disk;
use futures_util::{FutureExt, future::BoxFuture};
use rusqlite::Connection;
use waystation_sqlite::{DbFile, Durability, OpenDb, OpenError};

type Work = Box<dyn FnOnce() + Send>;

pub struct StationDisk {
    file: DbFile,
    /// Synced commits have a thread of their own. A thread of tokio's pool takes longer to wake.
    commits: mpsc::Sender<Work>,
}

impl StationDisk {
    pub fn new(file: DbFile) -> io::Result<Self> {
        let (commits, queue) = mpsc::channel::<Work>();
        thread::Builder::new().name("commits".into()).spawn(move || {
            for work in queue {
                // The store's actor gets no answer then, and restarts.
                let _ = catch_unwind(AssertUnwindSafe(work));
            }
        })?;
        Ok(Self { file, commits })
    }
}

impl Disk for StationDisk {
    fn open(&self) -> Result<OpenDb, OpenError> {
        self.file.open()
    }

    fn open_reader(&self) -> Result<Connection, OpenError> {
        self.file.open_reader()
    }

    /// Only synced work goes to another thread. Other work takes less time than the switch would.
    fn run(&self, durability: Durability, work: Work) -> BoxFuture<'static, ()> {
        if durability == Durability::Synced {
            return tokio::task::spawn_blocking(work).map(drop).boxed();
        }
        work();
        std::future::ready(()).boxed()
    }

    fn commit(&self, durability: Durability, work: Work) -> BoxFuture<'static, ()> {
        if durability != Durability::Synced {
            return self.run(durability, work);
        }
        let _ = self.commits.send(work);
        std::future::ready(()).boxed()
    }
}
