//! Keeps the disk at work while a large file is filled, so that little is left for its last sync.

use std::{
    fs::File,
    io,
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
};

/// A background sync starts each time this much more has been written.
pub const STRIDE_BYTES: usize = 4 << 20;

/// When the file will next be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Read {
    AtOnce,
    /// It need not stay in the system's cache.
    Later,
}

pub struct Writeback {
    file: Arc<File>,
    read: Read,
    unsynced: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
    outcome: io::Result<()>,
}

impl Writeback {
    pub fn new(path: &Path, read: Read) -> io::Result<Self> {
        let file = File::options().write(true).open(path)?.into();
        Ok(Self { file, read, unsynced: 0, syncing: None, outcome: Ok(()) })
    }

    /// Counts written bytes, and starts a background sync when one is due. It never waits for the disk.
    pub fn wrote(&mut self, bytes: usize) {
        self.unsynced += bytes;
        let is_idle = self.syncing.as_ref().is_none_or(JoinHandle::is_finished);
        if self.unsynced >= STRIDE_BYTES && is_idle {
            self.join();
            let file = self.file.clone();
            let read = self.read;
            self.syncing = thread::Builder::new().spawn(move || sync(&file, read)).ok();
            self.unsynced = 0;
        }
    }

    /// After an error the file cannot be trusted: it still reads well from the system's cache, and no
    /// later sync reports the failed write again.
    pub fn finish(mut self) -> io::Result<()> {
        self.join();
        self.outcome
    }

    fn join(&mut self) {
        let Some(syncing) = self.syncing.take() else { return };
        match syncing.join() {
            Ok(Ok(())) => {}
            Ok(Err(error)) => self.outcome = Err(error),
            Err(panic) => std::panic::resume_unwind(panic),
        }
    }
}

fn sync(file: &File, read: Read) -> io::Result<()> {
    file.sync_data()?;
    if read == Read::Later {
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
    }
    Ok(())
}
