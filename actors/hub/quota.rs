//! How much of `fileQuotaMB` each sending station has used.

use std::{
    collections::BTreeMap,
    fs, io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use tokio::sync::Mutex;
use waystation_protocol::{files, ids::StationId};
use waystation_sqlite::disk::listed;

use crate::{hub::Hub, runtime::blocking};

/// The least that a file counts towards a quota, so that empty files are not free.
const LEAST_BYTES: u64 = 4096;

#[derive(Default)]
pub(crate) struct Quotas(Mutex<BTreeMap<StationId, Usage>>);

#[derive(Default)]
struct Usage {
    /// An upper bound on the bytes that are stored or reserved. None until the disk has been read.
    used: Option<u64>,
    /// The bytes of the reservations that are still held.
    reserved: Arc<AtomicU64>,
}

/// Room for files that are being written. It must be held until they are in their folder.
pub(crate) struct Reservation {
    bytes: u64,
    reserved: Arc<AtomicU64>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.reserved.fetch_sub(self.bytes, Relaxed);
    }
}

/// Reserves room for files of these sizes from `sender`. Returns None if they would pass its quota.
///
/// It reads the disk again before it refuses, so deleting files makes room.
pub(crate) async fn reserve(
    hub: &Hub,
    sender: StationId,
    sizes: Vec<u64>,
) -> io::Result<Option<Reservation>> {
    let bytes = counted(sizes.into_iter());
    let quota = hub.config().file_quota_bytes;
    let mut quotas = hub.quotas.0.lock().await;
    let usage = quotas.entry(sender).or_default();

    let used = match usage.used {
        Some(used) if used + bytes <= quota => used,
        _ => {
            // This is read first, so that a file which is finished during the count is not missed.
            // It may count twice.
            let reserved = usage.reserved.load(Relaxed);
            let station_dir = files::station_folder(hub.data_dir(), sender);
            let stored = blocking(move || {
                let kept = listed(&station_dir).flat_map(|folder| listed(&folder));
                Ok(counted(kept.flat_map(fs::symlink_metadata).map(|file| file.len())))
            });
            reserved + stored.await?
        }
    };
    if used + bytes > quota {
        return Ok(None);
    }
    usage.used = Some(used + bytes);
    usage.reserved.fetch_add(bytes, Relaxed);
    Ok(Some(Reservation { bytes, reserved: usage.reserved.clone() }))
}

fn counted(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.map(|size| size.max(LEAST_BYTES)).sum()
}
