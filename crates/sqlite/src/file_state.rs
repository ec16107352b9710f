//! Which file a path leads to, and how long that file is.

use std::{fs::Metadata, io, path::Path};

#[derive(Clone, Copy)]
pub struct FileState {
    /// The same for as long as the path leads to the same file, provided that someone keeps it open.
    pub inode: u64,
    pub len: u64,
}

impl FileState {
    /// Reads the state without opening the file. Closing any descriptor of a database would drop
    /// SQLite's locks on it.
    pub fn at(path: &Path) -> io::Result<Self> {
        // Since Linux 6.13, asking for a file's times makes its next write change them, and the sync
        // after that write then takes almost half as long again. `statx` can leave them out.
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
            let wanted = StatxFlags::INO | StatxFlags::SIZE;
            if let Ok(file) = statx(CWD, path, AtFlags::empty(), wanted) {
                return Ok(Self { inode: file.stx_ino, len: file.stx_size });
            }
        }
        path.metadata().map(|file| Self::of(&file))
    }

    pub fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(file);
        // Windows lets nobody delete or replace a database that SQLite has open.
        #[cfg(windows)]
        let inode = 0;
        Self { inode, len: file.len() }
    }
}
