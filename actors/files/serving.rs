//! The sender's end of a transfer.

use std::io::{self, SeekFrom};

use tokio::{
    fs::File,
    io::{AsyncBufReadExt, AsyncSeekExt, AsyncWriteExt, BufReader},
};

use super::{CHUNK_BYTES, unstalled};
use crate::{
    collab,
    hub::Hub,
    net::{Count, Stream},
    protocol::{
        files::{Fetch, Verdict},
        ids::StationId,
    },
    store::deliveries,
};

pub async fn serve(hub: &Hub, station: StationId, mut stream: Stream) -> io::Result<()> {
    let fetch = unstalled(hub, stream.hear()).await?;
    let (verdict, rests) = match open(hub, station, fetch).await {
        Ok(rests) => (Verdict::Coming, rests),
        Err(error) if error.kind() == io::ErrorKind::NotFound => (Verdict::Gone, Vec::new()),
        Err(_) => (Verdict::Later, Vec::new()),
    };
    unstalled(hub, stream.tell(&verdict)).await?;
    for rest in rests {
        let mut rest = BufReader::with_capacity(CHUNK_BYTES, rest);
        while let chunk @ [_, ..] = rest.fill_buf().await? {
            let sent = unstalled(hub, stream.0.write(chunk)).await?;
            rest.consume(sent);
        }
    }
    Ok(())
}

/// Each file, from where the receiver has got to.
async fn open(hub: &Hub, station: StationId, fetch: Fetch) -> io::Result<Vec<File>> {
    let summaries = hub.collabs.ask(collab::Msg::List).await.map_err(io::Error::other)?;
    let is_member =
        summaries.iter().any(|it| it.id == fetch.collab && it.partners.contains(&station));
    let have = fetch.have.clone();
    let found = hub.read(move |tx| deliveries::parcel(tx, &fetch, station, is_member)).await;
    let Some(parcel) = found.map_err(io::Error::other)?.filter(|it| it.files().len() == have.len())
    else {
        hub.counters.add(Count::RefusedFrames);
        return Err(io::ErrorKind::NotFound.into());
    };
    let (folder, mut rests) = (parcel.folder(hub.data_dir(), hub.id), Vec::new());
    for ((listed, name), have) in parcel.files().iter().zip(parcel.names()).zip(have) {
        let mut file = File::open(folder.join(name)).await?;
        if file.metadata().await?.len() != listed.size {
            return Err(io::ErrorKind::NotFound.into());
        }
        file.seek(SeekFrom::Start(have.min(listed.size))).await?;
        rests.push(file);
    }
    Ok(rests)
}
