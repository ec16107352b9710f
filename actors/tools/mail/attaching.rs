//! The files of a send: their limits, consent to hidden ones, and the copy that is kept of them.

use std::{io::ErrorKind, sync::Arc};

use waystation_protocol::{
    consent::Consent,
    error::{Code, Failure},
    files::{self, Attachments},
    ids::{CollabId, ConfirmToken, Nonce, digest},
    mail::Author,
    text::{check_escapes, clip},
    to_json,
};
use waystation_rules::arguments::MessageDraft;

use super::choosing::Folders;
use crate::{files::blobs, hub::quota, runtime::blocking, tools::Context};

/// What a receiver's data root and the fields around a file's name may take in a result.
const PATH_CHARS: usize = 160;

fn refused(why: impl ToString) -> Failure {
    Code::FileRefused.because(why.to_string())
}

/// Puts the files into `draft`, once the user has agreed to any hidden ones. `receiver` is set for
/// direct mail, whose conversation may not exist yet.
pub async fn attach(
    cx: &mut Context,
    (collab, receiver): (CollabId, Option<&Author>),
    draft: &mut MessageDraft,
    given: Vec<String>,
    token: Option<ConfirmToken>,
) -> Result<(), Failure> {
    files::check_limits(given.iter().map(|_| 0)).map_err(refused)?;
    if draft.ack_for.is_some() && draft.text.is_none() {
        return Err(draft.lacks_text());
    }

    let hub = cx.hub.clone();
    let audience = match receiver {
        Some(receiver) => receiver.label(),
        None => match cx.summary(collab).await? {
            Some(summary) if summary.group.is_some() && hub.scratch.is_some() => {
                return Err(refused(
                    "With dispatch.persist false, a group keeps nothing on the disk.",
                )
                .hint("Send the path instead."));
            }
            Some(summary) if summary.seats.contains_key(&cx.session) => {
                format!("other sessions in {}", summary.name.quoted())
            }
            // The session has no seat in such a collab, and the send itself will say so.
            _ => return Ok(()),
        },
    };

    let project = cx.project().ok_or_else(|| refused("This session has no project folder."))?;
    let shell = cx.origin.shell.clone();
    let data_dir = hub.data_dir().to_owned();
    let chosen = blocking(move || {
        let folders = Folders {
            project: dunce::canonicalize(&project.folder)?,
            shell,
            data_root: dunce::canonicalize(data_dir)?,
        };
        let one = |given: &String| {
            let why = |why| std::io::Error::other(format!("{} {why}.", to_json(&clip(given, 300))));
            folders.choose(given).map_err(why)
        };
        given.iter().map(one).collect::<Result<Vec<_>, _>>()
    });
    let chosen = chosen.await.map_err(refused)?;
    files::check_limits(chosen.iter().map(|file| file.size)).map_err(refused)?;

    // A reader gets each name twice, once in a path.
    let names: Vec<_> = chosen.iter().map(|file| (&file.name, &file.name)).collect();
    let paths = " ".repeat(PATH_CHARS * chosen.len());
    if let Err(error) = check_escapes(&(&draft.text, &draft.work, names, paths)) {
        return Err(Code::MessageTooLong.because(format!("With its files, the message {error}.")));
    }

    let sizes = chosen.iter().map(|file| file.size).collect();
    let Some(reservation) = quota::reserve(&hub, hub.id, sizes).await.map_err(refused)? else {
        let copies = files::station_folder(hub.data_dir(), hub.id);
        return Err(refused("The copies of what this station has sent would pass fileQuotaMB.")
            .hint(format!(
                "Your user can delete old folders in {}, or raise that key in config.json.",
                copies.display()
            )));
    };

    let hidden: Vec<_> = chosen
        .iter()
        .filter(|file| file.is_hidden)
        .map(|file| file.path.to_string_lossy())
        .collect();
    if !hidden.is_empty() {
        let hidden = to_json(&hidden);
        let targets = to_json(&(&draft.station, &draft.session, &draft.sessions));
        let consent =
            Consent::SendHidden(collab, Nonce(digest(&[hidden.as_bytes(), targets.as_bytes()])));
        let summary =
            format!("Send hidden files, which often hold secrets, to {audience}: {hidden}");
        cx.require(consent, summary, token).await?;
    }

    // The folder is named after the call, so a repeated call makes no second copy.
    let id = Nonce(cx.call.0.into_bytes());
    let sources: Vec<_> = chosen.into_iter().map(|file| (file.name, file.file)).collect();
    let attachments = blocking(move || {
        // The copy goes on if the call is cancelled, so it holds the reservation.
        let _reservation = reservation;
        blobs::snapshot(hub.data_dir(), hub.id, id, &sources)
    });
    let attachments = attachments.await;
    draft.files = Some(Arc::new(attachments.map_err(not_copied)?));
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
pub async fn discard(cx: &Context, attachments: &Attachments) {
    let _ = tokio::fs::remove_dir_all(attachments.folder(cx.hub.data_dir(), cx.hub.id)).await;
}
