//! `files/` in the data root: a shelf for each sending station, with a folder for each letter.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
};

use blake3::Hasher;
use waystation_protocol::{
    files::{self, Attachment, Attachments},
    ids::{FileHash, Nonce, StationId},
    text::Line,
    time::Timestamp,
};
use waystation_sqlite::disk::{listed, sync_folders, unchanged_since};

use super::writeback::{self, STRIDE_BYTES, Writeback};
use crate::{hub::Hub, runtime::blocking};

/// What a file counts as at least, so that empty ones are not free.
const LEAST_BYTES: u64 = 4096;
const PARTIAL: &str = ".partial";

pub(super) fn partials(data_dir: &Path, sender: StationId) -> PathBuf {
    files::root(data_dir).join(PARTIAL).join(sender.fingerprint())
}

/// Whether `bytes` more from `sender` are within its quota. The disk is asked, so deleting files makes room.
pub(crate) async fn has_room(hub: &Hub, sender: StationId, bytes: u64) -> io::Result<bool> {
    let shelf = files::shelf(hub.data_dir(), sender);
    let quota = hub.config().file_quota_bytes;
    blocking(move || {
        let kept = listed(&shelf).flat_map(|folder| listed(&folder)).flat_map(fs::symlink_metadata);
        Ok(kept.map(|file| file.len().max(LEAST_BYTES)).sum::<u64>() + bytes.max(1) <= quota)
    })
    .await
}

/// Makes `partial` its station's only partial folder, and hashes what it has of each file.
pub(super) fn resume(partial: &Path, paths: &[PathBuf]) -> io::Result<Vec<Hasher>> {
    let others = partial.parent().into_iter().flat_map(listed);
    others.filter(|other| other != partial).try_for_each(fs::remove_dir_all)?;
    fs::create_dir_all(partial)?;
    let hash = |path| {
        let mut hasher = Hasher::new();
        hasher.update_reader(File::options().read(true).append(true).create(true).open(path)?)?;
        Ok(hasher)
    };
    paths.iter().map(hash).collect()
}

/// Once this has returned, the folder outlasts a power cut.
pub(super) fn put_in_view(partial: &Path, folder: &Path) -> io::Result<()> {
    for path in listed(partial) {
        // A second try would succeed whatever the disk holds.
        let synced = File::options().write(true).open(&path)?.sync_all();
        synced.inspect_err(|_| _ = fs::remove_file(&path))?;
    }
    folder.parent().map(fs::create_dir_all).transpose()?;
    fs::rename(partial, folder)?;
    sync_folders(folder, 4)
}

/// Copies a sender's files to its own shelf, so that it may change them as soon as it has sent them.
pub(crate) fn snapshot(
    data_dir: &Path,
    me: StationId,
    id: Nonce,
    sources: &[(Line<255>, File)],
) -> io::Result<Attachments> {
    let drafts = partials(data_dir, me);
    fs::create_dir_all(&drafts)?;
    let draft = tempfile::tempdir_in(drafts)?;
    let mut listed = Vec::new();
    let mut room = files::MAX_BYTES + 1;
    let numbered = |at: usize| draft.path().join(format!(".{id}-{at}"));
    for (at, (name, source)) in sources.iter().enumerate() {
        let hasher = copy_and_hash(source.take(room), &numbered(at))?;
        room -= hasher.count();
        listed.push(Attachment {
            name: name.clone(),
            size: hasher.count(),
            blake3: FileHash(hasher.finalize().into()),
        });
    }
    let attachments = Attachments::try_from((id, listed)).map_err(io::Error::other)?;
    for (at, name) in attachments.names().iter().enumerate() {
        fs::rename(numbered(at), draft.path().join(name))?;
    }
    let folder = attachments.folder(data_dir, me);
    if !folder.try_exists()? {
        put_in_view(draft.path(), &folder)?;
    }
    Ok(attachments)
}

/// The source may be growing or changing, so it is the copy that is hashed, one stride behind.
fn copy_and_hash(mut source: impl Read, to: &Path) -> io::Result<Hasher> {
    let mut copy = File::create(to)?;
    let copied = File::open(to)?;
    let mut writeback = Writeback::new(to, writeback::Read::AtOnce)?;
    thread::scope(|scope| {
        let (grown, strides) = mpsc::channel();
        let hashing = thread::Builder::new().spawn_scoped(scope, move || {
            let mut hasher = Hasher::new();
            for bytes in strides {
                hasher.update_reader((&copied).take(bytes))?;
            }
            Ok(hasher)
        })?;
        while let bytes @ 1.. = io::copy(&mut (&mut source).take(STRIDE_BYTES as u64), &mut copy)? {
            writeback.wrote(bytes as usize);
            // If the hashing has failed, it says why below.
            let _ = grown.send(bytes);
        }
        drop(grown);
        writeback.finish()?;
        hashing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Each station's, for whole and for partial letters. Anything else that is there is not ours.
pub fn shelves(data_dir: &Path) -> Vec<PathBuf> {
    let is_shelf = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.split('-')
            .map(|part| hex::decode(part).is_ok_and(|bytes| bytes.len() == 2))
            .filter(|is| *is)
            .count()
            >= 3
    };
    let root = files::root(data_dir);
    listed(&root).chain(listed(&root.join(PARTIAL))).filter(is_shelf).collect()
}

/// One for each letter.
pub fn folders(data_dir: &Path) -> Vec<PathBuf> {
    shelves(data_dir)
        .iter()
        .flat_map(|shelf| listed(shelf))
        .filter(|folder| folder.is_dir())
        .collect()
}

/// Removes the folders that were last added to by `until`, and counts them.
pub fn remove_old(data_dir: &Path, until: Timestamp, dry_run: bool) -> io::Result<usize> {
    let old = unchanged_since(until, folders(data_dir));
    old.iter().filter(|_| !dry_run).try_for_each(fs::remove_dir_all)?;
    Ok(old.len())
}
