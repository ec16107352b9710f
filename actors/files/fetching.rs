//! The receiver's end of a transfer. It takes one station's letters in turn, so that each station has
//! one partial folder at most.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use blake3::{Hash, Hasher};
use futures_util::FutureExt;
use tokio::{fs, io::AsyncReadExt};
use waystation_protocol::{
    delivery::Why,
    files::{Fetch, Verdict},
    ids::StationId,
};
use waystation_sqlite::Durability;
use waystation_store::inbox::held::{self, Held};

use super::{
    CHUNK_BYTES, blobs, unstalled,
    writeback::{Read, Writeback},
};
use crate::{
    hub::{Hub, quota},
    net::Stream,
    peer,
    runtime::{Backoff, blocking},
};

const RETRY: Backoff =
    Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(8) };
/// A transfer that brings less than this within `STALL_LIMIT` is broken off and resumed.
const READ_BYTES: usize = 64 * 1024;

/// Fetches the files of each letter from `station`, and returns when no letter is waiting for any.
pub async fn fetch_all(hub: &Hub, station: StationId) {
    let mut failures = 0;
    let mut last_progress = hub.time().now();
    loop {
        match settle_one(hub, station).await {
            Ok(true) => {
                failures = 0;
                last_progress = hub.time().now();
            }
            Ok(false) => break,
            Err(error) => {
                if failures == 0 {
                    tracing::warn!(
                        "files from station {} are held up: {error}",
                        station.fingerprint()
                    );
                }
                if hub.time().now().since(last_progress) >= hub.config().seat_timeout {
                    hub.update_later(move |tx| held::announce(tx, station));
                }
                hub.time().sleep(RETRY.pause(failures)).await;
                failures += 1;
            }
        }
    }
    let _ = fs::remove_dir_all(blobs::partials(hub.data_dir(), station)).await;
}

/// Where a letter's files are kept until they are whole.
fn partial_folder(hub: &Hub, station: StationId, letter: &Held) -> PathBuf {
    let folder = letter.attachments.folder(hub.data_dir(), station);
    blobs::partials(hub.data_dir(), station).join(folder.file_name().unwrap_or_default())
}

/// Releases the oldest waiting letter whose files the disk has room for. Returns whether any was waiting.
async fn settle_one(hub: &Hub, station: StationId) -> io::Result<bool> {
    let mut too_large: Option<(Held, io::Error)> = None;
    loop {
        let after = too_large.as_ref().map(|(letter, _)| letter.clone());
        let next = hub.read(move |tx| held::next(tx, station, after.as_ref())).await;
        let Some(letter) = next.map_err(io::Error::other)? else {
            return too_large.map_or(Ok(false), |(_, error)| Err(error));
        };

        hub.reload_config();
        match fetch(hub, station, &letter).await {
            Ok(missing) => {
                let release =
                    hub.update(Durability::Synced, move |tx| held::release(tx, &letter, missing));
                release.await.map_err(io::Error::other)?;
                return Ok(true);
            }
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
                ) =>
            {
                // What has come of it would leave no room for smaller files, or for the store.
                // What has come of a later letter stays, so that its transfer can resume.
                let _ = fs::remove_dir_all(partial_folder(hub, station, &letter)).await;
                too_large = Some((letter, error));
            }
            Err(error) => return Err(error),
        }
    }
}

/// Fetches a letter's files. Returns None once they are here, or else why they never will be. After an
/// error, another try may succeed.
async fn fetch(hub: &Hub, station: StationId, letter: &Held) -> io::Result<Option<Why>> {
    let Held { collab, msg_id, sent, attachments, .. } = letter.clone();
    let config = hub.config();
    let folder = attachments.folder(hub.data_dir(), station);
    if fs::try_exists(&folder).await? {
        return Ok(None);
    }
    if hub.time().now().since(sent) > config.message_ttl {
        return Ok(Some(Why::FilesLost));
    }
    let sizes = attachments.files().iter().map(|file| file.size).collect();
    let Some(_reservation) = quota::reserve(hub, station, sizes).await? else {
        return Ok(Some(Why::FileQuota));
    };
    let partial = partial_folder(hub, station, letter);
    let has_begun = fs::try_exists(&partial).await?;
    if !has_begun && fs4::available_space(hub.data_dir())? < attachments.bytes() {
        return Err(io::ErrorKind::StorageFull.into());
    }

    let opening = peer::stream(hub, station)
        .map(|stream| stream.ok_or(io::ErrorKind::HostUnreachable.into()));
    let mut stream = unstalled(hub, opening).await?;

    let paths: Vec<_> = attachments.names().iter().map(|name| partial.join(name)).collect();
    let hashers = blocking({
        let partial = partial.clone();
        let paths = paths.clone();
        move || blobs::resume(&partial, &paths)
    });
    let hashers = hashers.await?;

    let have: Vec<_> = hashers.iter().map(Hasher::count).collect();
    unstalled(hub, stream.tell(&Fetch { collab, msg_id, have })).await?;
    match unstalled(hub, stream.hear()).await? {
        Verdict::Coming => {}
        Verdict::Gone => return Ok(Some(Why::FilesLost)),
        Verdict::Later => return Err(io::ErrorKind::ResourceBusy.into()),
    }

    for ((listed, path), hasher) in attachments.files().iter().zip(&paths).zip(hashers) {
        let was_resumed = hasher.count() > 0;
        if append(hub, &mut stream, path, listed.size, hasher).await? != listed.blake3.0 {
            fs::remove_file(path).await?;
            // If the transfer was resumed, a power cut may have spoilt the earlier part, so it is
            // worth starting again.
            return if was_resumed {
                Err(io::ErrorKind::InvalidData.into())
            } else {
                Ok(Some(Why::FilesLost))
            };
        }
    }

    // Its letter may have failed meanwhile.
    let held = letter.clone();
    if !hub.read(move |tx| held::is_waiting(tx, &held)).await.map_err(io::Error::other)? {
        return Ok(Some(Why::FilesLost));
    }
    blocking(move || blobs::finalise(&partial, &folder)).await?;
    Ok(None)
}

/// Fills the file up to `size`, and returns its hash. If the stream breaks, what has come is kept.
async fn append(
    hub: &Hub,
    stream: &mut Stream,
    path: &Path,
    size: u64,
    hasher: Hasher,
) -> io::Result<Hash> {
    let owned = path.to_owned();
    let mut missing = size.saturating_sub(hasher.count());
    let mut file = blocking(move || PartialFile::open(&owned, hasher)).await?;
    let mut full = Vec::new();
    let mut next = Vec::new();
    let mut read = Ok(());

    let outcome = loop {
        // One chunk is stored while the next comes in.
        let storing = blocking(move || Ok((file.add(&full), file, full)));
        next.clear();
        if read.is_ok() {
            read = fill(hub, stream, &mut next, missing.min(CHUNK_BYTES as u64) as usize).await;
        }
        missing -= next.len() as u64;
        let stored;
        (stored, file, full) = storing.await?;
        if stored.is_err() || next.is_empty() {
            break stored.and(read);
        }
        std::mem::swap(&mut full, &mut next);
    };

    match blocking(move || file.finish()).await {
        Ok(hash) => outcome.map(|()| hash),
        Err(error) => fs::remove_file(path).await.and(Err(error)),
    }
}

/// Reads until `chunk` holds `bytes` bytes. After an error, it still holds what came before.
async fn fill(hub: &Hub, stream: &mut Stream, chunk: &mut Vec<u8>, bytes: usize) -> io::Result<()> {
    chunk.reserve(bytes);
    while chunk.len() < bytes {
        let missing = bytes - chunk.len();
        let mut part = (&mut stream.0).take(missing.min(READ_BYTES) as u64);
        if unstalled(hub, part.read_to_end(chunk)).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}

/// A partial file, and the hash of what it holds.
struct PartialFile {
    file: File,
    hasher: Hasher,
    writeback: Writeback,
}

impl PartialFile {
    fn open(path: &Path, hasher: Hasher) -> io::Result<Self> {
        let file = File::options().append(true).open(path)?;
        Ok(Self { file, hasher, writeback: Writeback::new(path, Read::Later)? })
    }

    fn add(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.hasher.update(chunk);
        self.file.write_all(chunk)?;
        self.writeback.wrote(chunk.len());
        Ok(())
    }

    fn finish(self) -> io::Result<Hash> {
        self.writeback.finish()?;
        Ok(self.hasher.finalize())
    }
}
