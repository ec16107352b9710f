//! The sender's end of a transfer.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Take},
};

use tokio::io::AsyncWriteExt;
use waystation_protocol::{
    count::Count,
    files::{Fetch, Verdict, Wanted},
    ids::StationId,
};
use waystation_store::deliveries;

use super::{CHUNK_BYTES, commits, unstalled};
use crate::{collab, hub::Hub, net::Stream, runtime::blocking};

pub async fn serve(hub: &Hub, station: StationId, mut stream: Stream) -> io::Result<()> {
    let fetch = match unstalled(hub, stream.hear()).await? {
        Wanted::Files(fetch) => fetch,
        Wanted::Commits(fetch) => return commits::serve(hub, station, stream, fetch).await,
    };
    let (verdict, rests) = match open(hub, station, fetch).await {
        Ok(rests) => (Verdict::Coming, rests),
        Err(error) if error.kind() == io::ErrorKind::NotFound => (Verdict::Gone, Vec::new()),
        Err(_) => (Verdict::Later, Vec::new()),
    };
    unstalled(hub, stream.tell(&verdict)).await?;

    let read = |mut rest: Take<File>, mut chunk: Vec<u8>| {
        blocking(move || {
            chunk.resize(rest.limit().min(CHUNK_BYTES as u64) as usize, 0);
            let filled = rest.read(&mut chunk)?;
            chunk.truncate(filled);
            Ok((rest, chunk))
        })
    };
    for rest in rests {
        let (mut rest, mut chunk) = read(rest, Vec::new()).await?;
        let mut spare = Vec::new();
        while !chunk.is_empty() {
            // The next chunk is read while this one is sent.
            let reading = read(rest, spare);
            let mut unsent = &chunk[..];
            while !unsent.is_empty() {
                unstalled(hub, stream.0.write_buf(&mut unsent)).await?;
            }
            spare = chunk;
            (rest, chunk) = reading.await?;
        }
    }
    Ok(())
}

/// Opens each file that `station` asks for, at the place that its transfer has got to.
async fn open(hub: &Hub, station: StationId, fetch: Fetch) -> io::Result<Vec<Take<File>>> {
    let summary = collab::summary(hub, fetch.collab).await.map_err(io::Error::other)?;
    let is_member = summary.is_some_and(|it| it.partners.contains(&station));
    let have = fetch.have.clone();
    let found = hub.read(move |tx| deliveries::attachments(tx, &fetch, station, is_member)).await;
    let attachments = match found.map_err(io::Error::other)? {
        Some(attachments) if attachments.files().len() == have.len() => attachments,
        _ => {
            hub.counters.add(Count::RefusedFrames);
            return Err(io::ErrorKind::NotFound.into());
        }
    };

    let folder = attachments.folder(hub.data_dir(), hub.id);
    blocking(move || {
        let mut rests = Vec::new();
        for ((listed, name), have) in attachments.files().iter().zip(attachments.names()).zip(have)
        {
            let mut file = File::open(folder.join(name))?;
            if file.metadata()?.len() != listed.size {
                return Err(io::ErrorKind::NotFound.into());
            }
            let start = file.seek(SeekFrom::Start(have.min(listed.size)))?;
            rests.push(file.take(listed.size - start));
        }
        Ok(rests)
    })
    .await
}
