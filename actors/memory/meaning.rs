//! Questions for the embedding model.

use std::time::Duration;

use futures_util::future::join;
use waystation_memory::{
    db::{Db, Filter},
    hooks::Noted,
    ids::Place,
    meaning::{Nearest, Question},
    recall::{Recall, Shortlist},
};
use waystation_protocol::{error::Failure, memory::RecordId, workspace::Project};

use crate::{directory::ModelState, hub::Hub, messages::ModelMsg};

/// How long a search waits for a model that has to be loaded. After that it goes by words.
const COLD_PATIENCE: Duration = Duration::from_secs(15);

async fn nearest(
    hub: &Hub,
    project: &Project,
    place: Place,
    text: String,
    filter: Filter,
) -> Option<Nearest> {
    let question = Question { text, store: hub.memory_dir(project), place, filter };
    let asking = hub.model.ask(|reply| ModelMsg::Nearest(question, reply));
    hub.time().within(COLD_PATIENCE, asking).await?.ok()?
}

async fn place_of(hub: &Hub, project: &Project) -> Result<Place, Failure> {
    let workspace = project.workspace.clone();
    hub.with_memory(project, move |db| db.visit(&workspace)).await
}

/// For a hook, which never waits for a model to load. It starts the loading for the next one.
pub(super) async fn if_warm(hub: &Hub, project: &Project, noted: &Noted) -> Option<Nearest> {
    hub.config().memory.model_in_use()?;
    hub.model.tell(ModelMsg::Warm);
    if **hub.directory.model.load() != ModelState::Warm {
        return None;
    }
    let (place, text) = noted.gist()?;
    nearest(hub, project, place, text, Filter::default()).await
}

/// Ranks by words while the model finds the nearest records. None if there is no model to ask.
pub(crate) async fn search(
    hub: &Hub,
    project: &Project,
    recall: &Recall,
) -> Result<Option<(Shortlist, Option<Nearest>)>, Failure> {
    if hub.config().memory.model_in_use().is_none() || !recall.has_meaning() {
        return Ok(None);
    }
    let place = place_of(hub, project).await?;
    let owned = recall.clone();
    let (nearest, shortlist) = join(
        nearest(hub, project, place, recall.query.clone(), recall.filter),
        hub.with_memory(project, move |db| db.view(|| owned.by_words(db, place))),
    )
    .await;
    Ok(Some((shortlist?, nearest)))
}

/// For the command line, which reads the store itself.
pub(crate) async fn nearest_ids(
    hub: &Hub,
    project: &Project,
    text: String,
) -> Result<Option<Vec<(RecordId, f32)>>, Failure> {
    hub.reload_config();
    let place = place_of(hub, project).await?;
    let Some(Nearest { found, .. }) = nearest(hub, project, place, text, Filter::default()).await
    else {
        return Ok(None);
    };
    let name = move |db: &Db| {
        found.iter().map(|(entry, cosine)| Ok((db.get(entry.seq())?.record.id, *cosine))).collect()
    };
    hub.with_memory(project, name).await.map(Some)
}
