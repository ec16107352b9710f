//! Commits between the repositories of a dispatch group. The station that needs a commit asks for it,
//! and gets a pack of what it lacks.

use std::{
    io::{self, SeekFrom},
    path::PathBuf,
    time::Duration,
};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncSeekExt, AsyncWrite, AsyncWriteExt};
use waystation_protocol::{
    count::Count,
    git::{Commit, FetchCommits, GroupRefs, PackInfo, PackOffer},
    ids::{CollabId, SeatId, SessionId, StationId},
    text::Cause,
};
use waystation_rules::summary::Summary;

use super::unstalled;
use crate::{
    collab, hub::Hub, machine::GroupRepository, messages::FilesMsg, net::Stream, peer,
    runtime::Backoff,
};

const RETRY: Backoff =
    Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(8) };
/// How long the other station may take to pack the commits, before it is asked again.
const PACKING_LIMIT: Duration = Duration::from_secs(120);
const COPY_BYTES: usize = 64 * 1024;
/// The most commits that a request may say it has.
const MAX_HAS: usize = 128;

/// Where a commit is to be had.
#[derive(Clone, PartialEq)]
pub enum Source {
    /// A repository on this machine, which is nearly always the one that needs the commit.
    Folder(PathBuf),
    /// `worker` is the one that needs the commit, or that has made it.
    Station { station: StationId, group: CollabId, worker: SessionId },
}

enum Setback {
    /// Another try may succeed.
    Passing(io::Error),
    Lasting(String),
}

impl From<io::Error> for Setback {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            // The tasks behind this one must not wait in silence until somebody makes room.
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::Lasting(format!("The commits cannot be stored: {error}"))
            }
            _ => Self::Passing(error),
        }
    }
}

impl From<String> for Setback {
    fn from(cause: String) -> Self {
        Self::Lasting(cause)
    }
}

/// Brings `want` and its history into the repository. It keeps trying for as long as the source is
/// only out of reach.
pub async fn obtain(
    hub: &Hub,
    into: &GroupRepository,
    source: &Source,
    want: &Commit,
) -> Result<(), String> {
    let mut failures = 0;
    loop {
        match try_to_obtain(hub, into, source, want).await {
            Ok(()) => return Ok(()),
            Err(Setback::Lasting(cause)) => return Err(cause),
            Err(Setback::Passing(error)) if failures == 0 => {
                tracing::warn!("commit {want} is held up: {error}");
            }
            Err(Setback::Passing(_)) => {}
        }
        hub.time().sleep(RETRY.pause(failures)).await;
        failures += 1;
    }
}

async fn try_to_obtain(
    hub: &Hub,
    into: &GroupRepository,
    source: &Source,
    want: &Commit,
) -> Result<(), Setback> {
    let git = &hub.env.git;
    let station = match source {
        Source::Folder(_) => hub.id,
        Source::Station { station, .. } => *station,
    };
    // Two workers often need the same commit. The second then finds it, and they share no file.
    let turn = hub.files.ask(|reply| FilesMsg::CommitsTurn(station, reply)).await;
    let _turn = turn.map_err(io::Error::other)?.lock_owned().await;
    let Some(has) = git.lacks(into.clone(), want.clone()).await? else { return Ok(()) };

    let (pack, was_resumed) = match source {
        Source::Folder(folder) => {
            let from = GroupRepository { folder: folder.clone(), refs: into.refs.clone() };
            let (pack, mut file) = git.pack(from, want.clone(), has).await?;
            let mut partial = git.partial(pack).await?;
            copy(hub, &mut file, &mut partial, pack.size).await?;
            (pack, false)
        }
        Source::Station { group, worker, .. } => {
            let fetch =
                FetchCommits { collab: *group, worker: worker.clone(), want: want.clone(), has };
            download(hub, station, &fetch).await?
        }
    };
    match git.unpack(into.clone(), pack, want.clone()).await {
        // A power cut may have spoilt the earlier part, so it is worth starting again.
        Err(cause) if was_resumed => Err(io::Error::other(cause).into()),
        unpacked => Ok(unpacked?),
    }
}

/// Fills the pack's partial file. Also returns whether a part of it was there already.
async fn download(
    hub: &Hub,
    station: StationId,
    fetch: &FetchCommits,
) -> Result<(PackInfo, bool), Setback> {
    let opening =
        async { peer::stream(hub, station).await.ok_or(io::ErrorKind::HostUnreachable.into()) };
    let mut stream = unstalled(hub, opening).await?;
    unstalled(hub, stream.tell(fetch)).await?;
    let offer = hub.time().within(PACKING_LIMIT, stream.hear()).await;
    let pack = match offer.ok_or(io::Error::from(io::ErrorKind::TimedOut))?? {
        PackOffer::Ready(pack) => pack,
        PackOffer::Refused(cause) => return Err(cause.as_str().to_owned().into()),
    };
    if pack.size > hub.config().file_quota_bytes {
        return Err(
            format!("The commits have {} bytes, which passes fileQuotaMB.", pack.size).into()
        );
    }

    let mut partial = hub.env.git.partial(pack).await?;
    let have = partial.seek(SeekFrom::End(0)).await?.min(pack.size);
    unstalled(hub, stream.tell(&have)).await?;
    copy(hub, &mut stream.0, &mut partial, pack.size - have).await?;
    Ok((pack, have > 0))
}

/// Copies exactly `bytes`. If `from` breaks off, what has come is kept.
async fn copy(
    hub: &Hub,
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    bytes: u64,
) -> io::Result<()> {
    let mut rest = from.take(bytes);
    let mut chunk = vec![0; COPY_BYTES];
    while rest.limit() > 0 {
        let count = unstalled(hub, rest.read(&mut chunk)).await?;
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        unstalled(hub, to.write_all(&chunk[..count])).await?;
        unstalled(hub, to.flush()).await?;
    }
    Ok(())
}

/// Answers a station that asks for commits.
pub(super) async fn serve(
    hub: &Hub,
    station: StationId,
    mut stream: Stream,
    mut fetch: FetchCommits,
) -> io::Result<()> {
    let summary = collab::summary(hub, fetch.collab).await.map_err(io::Error::other)?;
    let summary = summary.as_deref();
    let packed = match summary.and_then(|summary| open_to(summary, station, &fetch.worker)) {
        Some(repository) => {
            // The user may have merged the group's branch and deleted it. This makes it again.
            if let Some(branch) = summary.and_then(|it| it.group.as_ref()?.branch.as_ref()) {
                // If this fails, packing says so or does not need the branch.
                let _ = hub.env.git.ensure_branch(repository.clone(), branch.head.clone()).await;
            }
            fetch.has.truncate(MAX_HAS);
            hub.env.git.pack(repository, fetch.want, fetch.has).await
        }
        None => {
            hub.counters.add(Count::RefusedFrames);
            Err("The other station has no commits for that worker.".into())
        }
    };
    let (pack, mut file) = match packed {
        Ok(packed) => packed,
        Err(cause) => {
            return unstalled(hub, stream.tell(&PackOffer::Refused(Cause::fitted(&cause)))).await;
        }
    };

    unstalled(hub, stream.tell(&PackOffer::Ready(pack))).await?;
    let have: u64 = unstalled(hub, stream.hear()).await?;
    let start = file.seek(SeekFrom::Start(have.min(pack.size))).await?;
    copy(hub, &mut file, &mut stream.0, pack.size - start).await
}

/// The repository from which `station` may have the group's commits. The leader serves the stations
/// of the workers that run checks, and those serve only the leader.
fn open_to(summary: &Summary, station: StationId, worker: &SessionId) -> Option<GroupRepository> {
    let group = summary.group.as_ref().filter(|_| !summary.state.has_ended())?;
    let (site, folder) = match group.led_from {
        None => {
            let site = group.workers.get(&SeatId { station, session: worker.clone() })?.as_ref()?;
            (site, group.branch.as_ref()?.repository.clone())
        }
        Some(leader) if leader == station => {
            let site = group.spawns.get(worker)?.site.as_ref()?;
            (site, site.cwd.as_str().into())
        }
        Some(_) => return None,
    };
    let refs = GroupRefs::new(summary.id, &summary.name);
    if site.runs_checks { Some(GroupRepository { folder, refs }) } else { None }
}
