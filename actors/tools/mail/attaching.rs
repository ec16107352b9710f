//! The files of a send: which ones a session may attach, and the copy that is kept of them.

use std::{
    fs,
    io::ErrorKind,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use crate::{
    collab::Draft,
    config::expand_home,
    disk::blocking,
    files::shelf,
    protocol::{
        consent::Consent,
        error::{Code, Failure},
        files::{self, Parcel},
        ids::{CollabId, ConfirmToken, Nonce, digest},
        text::{Line, check_escapes, clip},
        to_json,
    },
    tools::Context,
};

/// What a receiver's data root and the fields around a file's name may take in a result.
const PATH_CHARS: usize = 160;

struct Chosen {
    name: Line<255>,
    /// With every link resolved.
    path: PathBuf,
    size: u64,
    is_hidden: bool,
}

/// `project` and `data_dir` have no links in them.
fn choose(project: &Path, data_dir: &Path, given: &str) -> Result<Chosen, String> {
    let written = project.join(expand_home(given.into()));
    let path = dunce::canonicalize(&written).map_err(|error| format!("cannot be read: {error}"))?;
    if path.starts_with(data_dir) {
        return Err("is in waystation's data root".into());
    }
    let within = path.strip_prefix(project);
    let within =
        within.map_err(|_| format!("is outside the project folder, {}", project.display()))?;
    let is_dotted = |part: Component| part.as_os_str().as_encoded_bytes().starts_with(b".");
    let (is_hidden, file) = (within.components().any(is_dotted), fs::metadata(&path));
    let file = file
        .ok()
        .filter(fs::Metadata::is_file)
        .ok_or("is not a plain file; pack a folder first")?;
    fs::File::open(&path).map_err(|error| format!("cannot be read: {error}"))?;
    let name = Line::fitted(&written.file_name().unwrap_or_default().to_string_lossy());
    Ok(Chosen { name, path, size: file.len(), is_hidden })
}

fn refused(why: impl ToString) -> Failure {
    Code::FileRefused.because(why.to_string())
}

/// Puts the files into `draft`, once the user has agreed to any hidden ones.
pub async fn attach(
    cx: &mut Context,
    collab: CollabId,
    draft: &mut Draft,
    given: Vec<String>,
    token: Option<ConfirmToken>,
) -> Result<(), Failure> {
    files::check_limits(given.iter().map(|_| 0)).map_err(refused)?;
    if draft.ack_for.is_some() && draft.text.is_none() {
        return Err(draft.lacks_text());
    }
    // The send will say what is wrong.
    let summary =
        cx.summary(collab).await?.filter(|summary| summary.seats.contains_key(&cx.session));
    let (Some(summary), hub) = (summary, cx.hub.clone()) else { return Ok(()) };
    if summary.group.is_some() && hub.scratch.is_some() {
        return Err(refused("With dispatch.persist false, a group keeps nothing on the disk.")
            .hint("Send the path instead."));
    }
    let project = hub.directory.sessions.get(&cx.session).and_then(|it| it.profile.project.clone());
    let project = project.ok_or_else(|| refused("This session has no project folder."))?;
    let data_dir = hub.data_dir().to_owned();
    let chosen = blocking(move || {
        let (project, data_dir) =
            (dunce::canonicalize(&project.folder)?, dunce::canonicalize(data_dir)?);
        let one = |given: &String| {
            let why = |why| std::io::Error::other(format!("{} {why}.", to_json(&clip(given, 300))));
            choose(&project, &data_dir, given).map_err(why)
        };
        given.iter().map(one).collect::<Result<Vec<_>, _>>()
    });
    let chosen = chosen.await.map_err(refused)?;
    files::check_limits(chosen.iter().map(|file| file.size)).map_err(refused)?;
    // A reader gets each name twice, once in a path.
    let names: Vec<_> = chosen.iter().map(|file| (&file.name, &file.name)).collect();
    check_escapes(&(&draft.text, &draft.work, names, " ".repeat(PATH_CHARS * chosen.len())))
        .map_err(|error| {
            Code::MessageTooLong.because(format!("With its files, the message {error}."))
        })?;
    if !shelf::has_room(&hub, hub.id, chosen.iter().map(|file| file.size).sum())
        .await
        .map_err(refused)?
    {
        let shelf = files::shelf(hub.data_dir(), hub.id);
        return Err(refused("The copies of what this station has sent would pass fileQuotaMB.")
            .hint(format!(
                "Your user can delete old folders in {}, or raise that key in config.json.",
                shelf.display()
            )));
    }
    let hidden: Vec<_> = chosen
        .iter()
        .filter(|file| file.is_hidden)
        .map(|file| file.path.to_string_lossy())
        .collect();
    if !hidden.is_empty() {
        let (hidden, targets) =
            (to_json(&hidden), to_json(&(&draft.station, &draft.session, &draft.sessions)));
        let consent =
            Consent::SendHidden(collab, Nonce(digest(&[hidden.as_bytes(), targets.as_bytes()])));
        let summary = format!(
            "Send hidden files, which often hold secrets, to other sessions in {}: {hidden}",
            summary.name.quoted()
        );
        cx.require(consent, summary, token).await?;
    }
    // A call that is repeated comes to the same folder.
    let id = Nonce(cx.call.0.into_bytes());
    let sources: Vec<_> = chosen.into_iter().map(|file| (file.name, file.path)).collect();
    let parcel = blocking(move || shelf::snapshot(hub.data_dir(), hub.id, id, &sources)).await;
    draft.files = Some(Arc::new(parcel.map_err(not_copied)?));
    Ok(())
}

fn not_copied(error: std::io::Error) -> Failure {
    let failure = refused(format!("The files cannot be copied: {error}"));
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::ReadOnlyFilesystem => {
            failure.hint(Code::StoreFailed.hint())
        }
        _ => failure,
    }
}

/// Removes the copy for a message that was refused.
pub async fn discard(cx: &Context, parcel: &Parcel) {
    let _ = tokio::fs::remove_dir_all(parcel.folder(cx.hub.data_dir(), cx.hub.id)).await;
}
