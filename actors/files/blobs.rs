//! `files/` in the data root. It has a folder for each sending station, and within that one for each
//! message.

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

const PARTIAL: &str = ".partial";

pub(super) fn partials(data_dir: &Path, sender: StationId) -> PathBuf {
    files::root(data_dir).join(PARTIAL).join(sender.fingerprint())
}

/// Removes the copies that an earlier core had begun for its own sends. No send may be running.
pub fn remove_drafts(data_dir: &Path, me: StationId) {
    for draft in listed(&partials(data_dir, me)) {
        let _ = fs::remove_dir_all(draft);
    }
}

/// Makes `partial` its station's only partial folder, and hashes what it has of each file.
pub(super) fn resume(partial: &Path, paths: &[PathBuf]) -> io::Result<Vec<Hasher>> {
    if let Some(parent) = partial.parent() {
        for other in listed(parent) {
            if other != partial {
                fs::remove_dir_all(other)?;
            }
        }
    }
    fs::create_dir_all(partial)?;

    let hash = |path| {
        let mut hasher = Hasher::new();
        hasher.update_reader(File::options().read(true).append(true).create(true).open(path)?)?;
        Ok(hasher)
    };
    paths.iter().map(hash).collect()
}

/// Moves a complete `partial` folder to its final place. The files are synced before the rename, so a
/// folder that exists is always whole, even after a power cut.
pub(super) fn finalise(partial: &Path, folder: &Path) -> io::Result<()> {
    for path in listed(partial) {
        let synced = File::options().write(true).open(&path)?.sync_all();
        if let Err(error) = synced {
            // The file must go, because a second sync would succeed whatever the disk holds.
            let _ = fs::remove_file(&path);
            return Err(error);
        }
    }

    if let Some(parent) = folder.parent() {
        fs::create_dir_all(parent)?;
    }
    fs::rename(partial, folder)?;
    sync_folders(folder, 4)
}

/// Copies a sender's files into the data root, so that it may change them as soon as it has sent them.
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
        finalise(draft.path(), &folder)?;
    }
    Ok(attachments)
}

/// Copies `source` to `to`, and hashes it on a second thread, one stride behind. The copy is what is
/// hashed, because the source may be changing.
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

        loop {
            let bytes = io::copy(&mut (&mut source).take(STRIDE_BYTES as u64), &mut copy)?;
            if bytes == 0 {
                break;
            }
            writeback.wrote(bytes as usize);
            // If the hashing has failed, it says why below.
            let _ = grown.send(bytes);
        }
        drop(grown);
        writeback.finish()?;
        hashing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The folders of the sending stations, for whole and for partial transfers. A folder that is not named
/// like a fingerprint is not ours, and is left out.
pub fn station_dirs(data_dir: &Path) -> Vec<PathBuf> {
    let is_station_dir = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_hex_group = |part: &&str| hex::decode(part).is_ok_and(|bytes| bytes.len() == 2);
        name.split('-').filter(is_hex_group).count() >= 3
    };
    let root = files::root(data_dir);
    listed(&root).chain(listed(&root.join(PARTIAL))).filter(is_station_dir).collect()
}

/// The folder of each message.
pub fn folders(data_dir: &Path) -> Vec<PathBuf> {
    station_dirs(data_dir)
        .iter()
        .flat_map(|station_dir| listed(station_dir))
        .filter(|folder| folder.is_dir())
        .collect()
}

/// Removes the folders that were last added to by `until`, and counts them.
pub fn remove_old(data_dir: &Path, until: Timestamp, dry_run: bool) -> io::Result<usize> {
    let old = unchanged_since(until, folders(data_dir));
    if !dry_run {
        for folder in &old {
            fs::remove_dir_all(folder)?;
        }
    }
    Ok(old.len())
}
