//! What a person asks of the memory from the command line. No tool reaches any of it.

use serde::{Deserialize, Serialize};

use super::write::{Draft, Submitted, Voice, Written};
use crate::{
    collab,
    hub::Hub,
    protocol::{
        error::{Code, Failure},
        ids::{CallId, CollabId},
        ledger::SeatState,
        memory::{Project, Record, Scope, Workspace},
        text::Name,
    },
    store::Durability,
};

use super::db::Place;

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
    Import { workspace: Option<Workspace>, records: Vec<Record> },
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
            hub.remember(CallId(hub.new_uuid()), Voice::Person { only_here }, project, drafts).await
        }
        Order::Import { workspace, records } => {
            let import = move |db: &super::Db| {
                db.transact(Durability::Synced, || {
                    let place = workspace
                        .as_ref()
                        .map_or(Ok(Place::GLOBAL), |workspace| db.settle(workspace))?;
                    records.iter().try_for_each(|record| db.append(place, record).map(drop))
                })
            };
            hub.with_memory(&project, import).await.map(|()| Written::default())
        }
    }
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
