//! What a person asks of the memory from the command line. No tool reaches any of it.

use serde::{Deserialize, Serialize};

use super::{
    Msg,
    db::{Db, Place},
    erase::Unwanted,
    secrets,
    write::{Answer, Draft, Submitted, Voice, Written},
};
use crate::{
    collab, gateway,
    hub::Hub,
    protocol::{
        error::{Code, Failure},
        ids::{CallId, CollabId},
        ledger::SeatState,
        memory::{Record, Scope},
        text::Name,
        workspace::{Project, Workspace, WorkspaceKey},
    },
    store::Durability,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Order {
    Write {
        drafts: Vec<Draft>,
        /// The id or name of a collab to share them with.
        collab: Option<String>,
        only_here: bool,
    },
    /// Records that are there already are passed over. With no workspace they are global.
    Import {
        workspace: Option<Workspace>,
        records: Vec<Record>,
    },
    Forget(Unwanted),
    /// Joins that workspace to the asker's folder.
    Move(WorkspaceKey),
    /// Brings the store to this release's format and the asker's workspace up to date, so that a
    /// command can read them.
    Prepare,
}

pub(crate) async fn run(hub: &Hub, project: Project, order: Order) -> Result<Written, Failure> {
    hub.reload_config();
    match order {
        Order::Write { mut drafts, collab, only_here } => {
            hub.config().memory.check_enabled()?;
            if let Some(wanted) = collab {
                let id = find_collab(hub, &wanted).await?;
                drafts.iter_mut().for_each(|draft| {
                    (draft.scope, draft.collab_id) = (Some(Scope::Collab), Some(id))
                });
            }
            let drafts = drafts.into_iter().map(|draft| Submitted(Ok(draft))).collect();
            hub.remember(
                CallId(hub.new_uuid()),
                (Voice::Person { only_here }, Answer::Absent),
                project,
                drafts,
            )
            .await
        }
        Order::Import { workspace, mut records } => {
            records.iter_mut().for_each(|record| _ = secrets::mask_all(record.texts_mut()));
            let import = move |db: &Db| {
                db.transact(Durability::Synced, || {
                    let place = workspace
                        .as_ref()
                        .map_or(Ok(Place::GLOBAL), |workspace| db.settle(workspace))?;
                    let last_seq = db.newest()?;
                    records.iter().try_for_each(|record| db.append(place, record).map(drop))?;
                    workspace
                        .iter()
                        .try_for_each(|folder| db.note_written_in(folder, place, last_seq))
                })
            };
            hub.with_memory(&project, import).await.map(|()| Written::default())
        }
        Order::Forget(unwanted) => {
            // A report that waits in a file may have the text too.
            gateway::replay_missed_hooks(hub).await;
            let request = |reply| Msg::Forget(project.clone().into(), unwanted.clone(), reply);
            hub.memory.insist(hub.time(), request).await?.map(|()| Written::default())
        }
        Order::Move(key) => {
            let here = project.workspace.clone();
            let join = move |db: &Db| db.transact(Durability::Synced, || join(db, &key, &here));
            let joined = hub.with_memory(&project, join).await?;
            // It may have erased the other workspace's copy of a record.
            hub.memory.tell(Msg::Erased);
            joined
                .map(|()| Written::default())
                .map_err(|problem| Code::InvalidArgument.because(problem))
        }
        Order::Prepare => {
            let here = project.workspace.clone();
            hub.with_memory(&project, move |db| db.visit(&here).map(|_| Written::default())).await
        }
    }
}

/// Makes the workspace `key` that of the folder `here`, with the records that this had. Says what is wrong.
fn join(db: &Db, key: &WorkspaceKey, here: &Workspace) -> rusqlite::Result<Result<(), String>> {
    let Some(kept) = db.place_of_key(key)? else {
        return Ok(Err(format!("There is no workspace {key}.")));
    };
    if here.site.is_none() {
        return Ok(Err("This workspace is a name from WAYSTONE_WORKSPACE, and no folder.".into()));
    }
    let own = db.settle(here)?;
    if own == kept {
        return Ok(Ok(()));
    }
    let mut erased = Vec::new();
    for record in db.records(own)? {
        match db.copies(&record.id)?.into_iter().find(|(_, place, _)| *place == kept) {
            Some((seq, _, other)) if record.is_erased && !other.is_erased => {
                erased.push((seq, other))
            }
            Some((.., other)) if !other.is_erased && other.body != record.body => {
                return Ok(Err(format!(
                    "Both workspaces have a record {}, and they differ. Nothing was moved.",
                    record.id
                )));
            }
            _ => {}
        }
    }
    // What was erased here must not come back with the other workspace's copy.
    erased.iter().try_for_each(|(seq, record)| db.erase(*seq, record))?;
    db.merge(own, kept).map(Ok)
}

async fn find_collab(hub: &Hub, wanted: &str) -> Result<CollabId, Failure> {
    let mut seated = hub.collabs.insist(hub.time(), collab::Msg::List).await?;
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
