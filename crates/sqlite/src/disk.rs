//! Small jobs on files, for the core and the commands alike.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use waystation_protocol::time::Timestamp;

/// Those of `paths` that have not changed since `until`.
pub fn unchanged_since(until: Timestamp, paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let changed = |path: &PathBuf| fs::metadata(path)?.modified().map(Timestamp::from);
    paths.into_iter().filter(|path| changed(path).is_ok_and(|changed| changed <= until)).collect()
}

/// Removes those of `files` that have not changed after `until`, and counts them.
pub fn remove_unchanged(
    files: impl Iterator<Item = PathBuf>,
    until: Timestamp,
    dry_run: bool,
) -> io::Result<usize> {
    let old = unchanged_since(until, files);
    if !dry_run {
        for path in &old {
            remove_if_there(path)?;
        }
    }
    Ok(old.len())
}

/// Replaces a file with a private one that holds `bytes`. A reader finds either the old file or the
/// whole new one.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    put_in_place(draft_for(path, bytes)?, path)
}

/// Like `replace`, and a power cut also leaves either the old file or the whole new one.
pub fn replace_synced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = draft_for(path, bytes)?;
    // The sync comes before the rename. Otherwise the name could reach the disk before the bytes.
    draft.as_file().sync_all()?;
    put_in_place(draft, path)
}

fn draft_for(path: &Path, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(bytes)?;
    Ok(draft)
}

/// Renames `draft` to `path`. Unlike `NamedTempFile::persist`, this also replaces a file that a
/// Windows program has open.
pub fn put_in_place(draft: tempfile::NamedTempFile, path: &Path) -> io::Result<()> {
    let (_file, draft) = draft.keep()?;
    if let Err(error) = fs::rename(&draft, path) {
        let _ = fs::remove_file(&draft);
        return Err(error);
    }
    Ok(())
}

/// Syncs `folder` and the folders above it, `count` in all, so that their entries survive a power
/// cut. It does nothing on Windows, which cannot sync a folder.
pub fn sync_folders(folder: &Path, count: usize) -> io::Result<()> {
    if cfg!(unix) {
        for folder in folder.ancestors().take(count) {
            File::open(folder)?.sync_all()?;
        }
    }
    Ok(())
}

/// Lists the paths in a folder. A missing or unreadable folder counts as empty.
pub fn listed(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn remove_if_there(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Renames a file that must not be overwritten, by adding `.before-<time>` to its name.
pub fn set_aside(path: &Path) -> io::Result<()> {
    let now = Timestamp::from(std::time::SystemTime::now()).millis();
    fs::rename(path, path.with_added_extension(format!("before-{now}")))
}

pub fn read_if_there(path: &Path) -> io::Result<Vec<u8>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => read,
    }
}

/// Reads a text that a person wrote, unless it is far too large to be one.
pub fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    const MAX_BYTES: u64 = 1 << 20;
    match fs::metadata(path)? {
        file if file.is_file() && file.len() <= MAX_BYTES => fs::read(path),
        _ => Err(io::Error::other("it is no plain file of up to 1 MiB")),
    }
}

/// Decodes a file that a person wrote, and turns its line ends into `\n`. Returns `None` if it is
/// not Unicode.
pub fn typed_text(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return None;
    }
    Some(text.replace("\r\n", "\n").replace('\r', "\n"))
}
