//! The receiver's end of a transfer. It takes one station's letters in turn, so that each station has
//! one partial folder at most and its quota needs no reservations.

use std::{io, path::Path, time::Duration};

use blake3::Hasher;
use futures_util::FutureExt;
use tokio::{
    fs::{self, File},
    io::{AsyncReadExt, AsyncWriteExt, BufWriter},
};

use super::{
    CHUNK_BYTES, shelf, unstalled,
    writeback::{Read, Writeback},
};
use crate::{
    disk::blocking,
    hub::Hub,
    net::Stream,
    peer,
    protocol::{
        delivery::Why,
        files::{Fetch, Verdict},
        ids::StationId,
    },
    runtime::Backoff,
    store::{
        Durability,
        inbox::held::{self, Held},
    },
};

const RETRY: Backoff =
    Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(8) };
const READ_BYTES: usize = 64 * 1024;

/// Returns once no letter from `station` waits.
pub async fn fetch_all(hub: &Hub, station: StationId) {
    let (mut breaks, mut moved) = (0, hub.time().now());
    loop {
        match settle_oldest(hub, station).await {
            Ok(true) => (breaks, moved) = (0, hub.time().now()),
            Ok(false) => break,
            Err(error) => {
                if breaks == 0 {
                    tracing::warn!(
                        "files from station {} are held up: {error}",
                        station.fingerprint()
                    );
                }
                if hub.time().now().since(moved) >= hub.config().seat_timeout {
                    hub.update_later(move |tx| held::announce(tx, station));
                }
                hub.time().sleep(RETRY.pause(breaks)).await;
                breaks += 1;
            }
        }
    }
    let _ = fs::remove_dir_all(shelf::partials(hub.data_dir(), station)).await;
}

async fn oldest(hub: &Hub, station: StationId) -> io::Result<Option<Held>> {
    hub.read(move |tx| held::oldest(tx, station)).await.map_err(io::Error::other)
}

/// Says whether there was one.
async fn settle_oldest(hub: &Hub, station: StationId) -> io::Result<bool> {
    let Some(letter) = oldest(hub, station).await? else { return Ok(false) };
    hub.reload_config();
    let missing = fetch(hub, station, &letter).await?;
    let release = hub.update(Durability::Synced, move |tx| held::release(tx, &letter, missing));
    release.await.map_err(io::Error::other).map(|()| true)
}

/// Says why the files will never be here, unless they are. An error is worth another try.
async fn fetch(hub: &Hub, station: StationId, letter: &Held) -> io::Result<Option<Why>> {
    let (Held { collab, msg_id, sent, parcel, .. }, config) = (letter.clone(), hub.config());
    let folder = parcel.folder(hub.data_dir(), station);
    if fs::try_exists(&folder).await? {
        return Ok(None);
    }
    if hub.time().now().since(sent) > config.message_ttl {
        return Ok(Some(Why::FilesLost));
    }
    if !shelf::has_room(hub, station, parcel.bytes()).await? {
        return Ok(Some(Why::FileQuota));
    }
    let opening = peer::stream(hub, station)
        .map(|stream| stream.ok_or(io::ErrorKind::HostUnreachable.into()));
    let mut stream = unstalled(hub, opening).await?;
    let partial =
        shelf::partials(hub.data_dir(), station).join(folder.file_name().unwrap_or_default());
    let paths: Vec<_> = parcel.names().iter().map(|name| partial.join(name)).collect();
    let hashers = blocking({
        let (partial, paths) = (partial.clone(), paths.clone());
        move || shelf::resume(&partial, &paths)
    });
    let hashers = hashers.await?;
    let have: Vec<_> = hashers.iter().map(Hasher::count).collect();
    unstalled(hub, stream.tell(&Fetch { collab, msg_id, have })).await?;
    match unstalled(hub, stream.hear()).await? {
        Verdict::Coming => {}
        Verdict::Gone => return Ok(Some(Why::FilesLost)),
        Verdict::Later => return Err(io::ErrorKind::ResourceBusy.into()),
    }
    for ((listed, path), mut hasher) in parcel.files().iter().zip(&paths).zip(hashers) {
        let was_resumed = hasher.count() > 0;
        append(hub, &mut stream, path, listed.size, &mut hasher).await?;
        if hasher.finalize() != listed.blake3.0 {
            fs::remove_file(path).await?;
            // A power cut may have spoilt what was here before.
            return if was_resumed {
                Err(io::ErrorKind::InvalidData.into())
            } else {
                Ok(Some(Why::FilesLost))
            };
        }
    }
    // Its letter may have failed meanwhile.
    if oldest(hub, station).await?.is_none_or(|now| now.msg_id != msg_id) {
        return Ok(Some(Why::FilesLost));
    }
    blocking(move || shelf::put_in_view(&partial, &folder)).await.map(|()| None)
}

/// Fills the file up to `size`.
async fn append(
    hub: &Hub,
    stream: &mut Stream,
    path: &Path,
    size: u64,
    hasher: &mut Hasher,
) -> io::Result<()> {
    let mut file =
        BufWriter::with_capacity(CHUNK_BYTES, File::options().append(true).open(path).await?);
    let owned = path.to_owned();
    let mut writeback = blocking(move || Writeback::new(&owned, Read::Later)).await?;
    let copy = async {
        let mut chunk = vec![0; READ_BYTES];
        while let missing @ 1.. = size.saturating_sub(hasher.count()) {
            let chunk = &mut chunk[..missing.min(READ_BYTES as u64) as usize];
            unstalled(hub, stream.0.read_exact(chunk)).await?;
            hasher.update(chunk);
            file.write_all(chunk).await?;
            writeback.wrote(chunk.len());
        }
        io::Result::Ok(())
    };
    let copied = copy.await.and(file.flush().await);
    drop(file);
    if let Err(error) = blocking(move || writeback.finish()).await {
        return fs::remove_file(path).await.and(Err(error));
    }
    copied
}
