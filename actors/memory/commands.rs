//! What a person asks of the memory from the command line or the viewer. No tool reaches any of it.

use waystation_memory::{
    db::Db,
    ids::Place,
    merge::join,
    secrets,
    write::{Confirmation, Writer},
};
use waystation_protocol::{
    admin::MemoryCommand,
    error::{Code, Failure},
    ids::{CallId, CollabId},
    ledger::SeatState,
    memory::Scope,
    memory_draft::Submitted,
    memory_write::Written,
    text::Name,
    workspace::Project,
};
use waystation_sqlite::Durability;

use super::hooks;
use crate::{
    hub::Hub,
    messages::{CollabsMsg, MemoryMsg, ModelMsg},
};

pub(crate) async fn run(
    hub: &Hub,
    project: Project,
    order: MemoryCommand,
) -> Result<Written, Failure> {
    hub.reload_config();
    match order {
        MemoryCommand::Write { mut drafts, collab, only_here } => {
            hub.config().memory.check_enabled()?;
            if let Some(wanted) = collab {
                let id = find_collab(hub, &wanted).await?;
                for draft in &mut drafts {
                    draft.scope = Some(Scope::Collab);
                    draft.collab_id = Some(id);
                }
            }
            let drafts = drafts.into_iter().map(|draft| Submitted(Ok(draft))).collect();
            hub.remember(
                CallId(hub.new_uuid()),
                (Writer::Person { only_here }, Confirmation::Absent),
                project,
                drafts,
            )
            .await
        }
        MemoryCommand::Import { workspace, records } => {
            let import = move |db: &Db| {
                db.transact(Durability::Synced, || {
                    let place = match &workspace {
                        Some(workspace) => db.settle(workspace)?,
                        None => Place::GLOBAL,
                    };
                    let last_seq = db.newest()?;
                    for mut record in records.clone() {
                        secrets::mask_all(record.texts_mut());
                        db.append(place, &record)?;
                    }
                    if let Some(folder) = &workspace {
                        db.note_written_in(folder, place, last_seq)?;
                    }
                    Ok(())
                })
            };
            hub.with_memory(&project, import).await.map(|()| Written::default())
        }
        MemoryCommand::Forget(unwanted) => {
            // A report that waits in a file may have the text too.
            hooks::replay_missed_hooks(hub).await;
            let request =
                |reply| MemoryMsg::Forget(project.clone().into(), unwanted.clone(), reply);
            hub.memory.ask_with_retry(hub.time(), request).await?.map(|()| Written::default())
        }
        MemoryCommand::Move(key) => {
            let here = project.workspace.clone();
            let join = move |db: &Db| db.transact(Durability::Synced, || join(db, &key, &here));
            let joined = hub.with_memory(&project, join).await?;
            // It may have erased the other workspace's copy of a record.
            hub.memory.tell(MemoryMsg::Erased);
            joined
                .map(|()| Written::default())
                .map_err(|problem| Code::InvalidArgument.because(problem))
        }
        MemoryCommand::Sync(is_synced) => {
            let here = project.workspace.clone();
            let mark = move |db: &Db| {
                db.transact(Durability::Synced, || db.keep_home(db.settle(&here)?, !is_synced))
            };
            hub.with_memory(&project, mark).await.map(|()| Written::default())
        }
        MemoryCommand::Reindex => {
            hub.with_memory(&project, |db| db.transact(Durability::Lazy, || db.drop_vectors()))
                .await?;
            hub.model.tell(ModelMsg::Reset);
            hub.model.tell(ModelMsg::Pending(hub.memory_dir(&project)));
            Ok(Written::default())
        }
        MemoryCommand::Prepare => {
            let here = project.workspace.clone();
            hub.with_memory(&project, move |db| db.visit(&here).map(|_| Written::default())).await
        }
    }
}

async fn find_collab(hub: &Hub, wanted: &str) -> Result<CollabId, Failure> {
    let mut seated = hub.collabs.ask_with_retry(hub.time(), CollabsMsg::List).await?;
    seated.retain(|summary| {
        !summary.state.has_ended()
            && summary.seats.values().any(|seat| seat.state == SeatState::Member)
    });
    let meant: Vec<_> = seated
        .iter()
        .filter(|summary| {
            summary.name.as_str() == wanted || wanted.parse().ok() == Some(summary.id)
        })
        .collect();
    if let [one] = meant[..] {
        return Ok(one.id);
    }

    let all: Vec<_> = seated
        .iter()
        .map(|summary| format!("{} ({})", summary.id, summary.name.quoted()))
        .collect();
    let hint = if all.is_empty() {
        "No session here has a seat.".into()
    } else {
        format!("Use one of: {}.", all.join(", "))
    };
    let problem = format!(
        "This station sits in {} collabs called {}.",
        meant.len(),
        Name::fitted(wanted).quoted()
    );
    Err(Code::CollabNotFound.because(problem).hint(hint))
}
