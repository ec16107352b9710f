//! The state of a session's memory, for `waystone_status`.

use serde::Serialize;
use waystation_memory::{
    block::Reader,
    db::Db,
    status::{Contents, LegacyDir, Stale, legacy_dirs},
};
use waystation_protocol::{
    config::ModelName,
    error::Failure,
    ids::SessionId,
    workspace::{Project, WorkspaceKey},
};

use super::{CONTRACT, surroundings};
use crate::{directory::ModelState, hub::Hub};

/// All sessions' hooks wait while this many records are fetched, but not while their files are read.
const ANCHORS_AT_ONCE: u32 = 200;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    enabled: bool,
    data_dir: String,
    workspace_key: WorkspaceKey,
    workspace: String,
    #[serde(flatten)]
    contents: Option<Contents>,
    #[serde(flatten)]
    stale: Option<Stale>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<Model>,
    legacy_dirs: Vec<LegacyDir>,
    config_errors: Vec<String>,
}

#[derive(Serialize)]
struct Model {
    name: ModelName,
    /// How many records can be found only by their words so far.
    pending: u32,
    /// Why it cannot be used.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

async fn model(hub: &Hub, project: &Project) -> Result<Option<Model>, Failure> {
    let Some(name) = hub.config().memory.model_in_use().cloned() else { return Ok(None) };
    let counted = name.clone();
    let pending = hub.with_memory(project, move |db| db.count_without_vector(&counted)).await?;
    let problem = match &**hub.directory.model.load() {
        ModelState::Failed(cause) => Some(cause.clone()),
        ModelState::Cold | ModelState::Warm => None,
    };
    Ok(Some(Model { name, pending, problem }))
}

async fn check_anchors(hub: &Hub, project: &Project) -> Result<Stale, Failure> {
    let workspace = project.workspace.clone();
    let place = hub.with_memory(project, move |db: &Db| db.visit(&workspace)).await?;
    let mut stale = Stale::default();
    let mut after = None;
    loop {
        let fetch = move |db: &Db| db.anchored(place, after, ANCHORS_AT_ONCE);
        let anchored = hub.with_memory(project, fetch).await?;
        // Only a full page can have another after it.
        after = anchored.get(ANCHORS_AT_ONCE as usize - 1).map(|last| last.seq);

        let project = project.clone();
        let check = move || {
            stale.check(&project, anchored);
            stale
        };
        stale = super::off_thread(hub, check).await?;
        if after.is_none() {
            return Ok(stale);
        }
    }
}

pub(crate) async fn report(
    hub: &Hub,
    session: SessionId,
    project: Project,
    with_block: bool,
) -> Result<Report, Failure> {
    let config = hub.config();
    let dir = hub.memory_dir(&project);
    let now = hub.time().now();
    let around = surroundings::of(hub, &session).await;
    let settings = config.memory.clone();
    let own = project.clone();
    let read = move |db: &Db| {
        let place = db.visit(&own.workspace)?;
        let reader = Reader {
            session: &session,
            project: &own,
            place,
            config: &settings,
            contract: CONTRACT,
            now,
            room: 0,
            shows_outside_text: true,
        };
        Contents::read(db, reader, &around, with_block)
    };
    let mut contents = None;
    let mut stale = None;
    if config.memory.enabled {
        contents = Some(hub.with_memory(&project, read).await?);
        stale = Some(check_anchors(hub, &project).await?);
    }

    let model = model(hub, &project).await?;
    let here = hub.env.locations.clone();
    let settings = config.memory.clone();
    let in_use = dir.clone();
    let count = move || legacy_dirs(here.home.as_deref(), &here.data_dir, &settings, &in_use);
    let name = contents.as_ref().and_then(|contents| contents.name.clone());
    let (workspace_key, workspace) =
        name.unwrap_or((project.workspace.key, project.workspace.root));
    Ok(Report {
        enabled: config.memory.enabled,
        data_dir: dir.display().to_string(),
        workspace_key,
        workspace,
        contents,
        stale,
        model,
        legacy_dirs: super::off_thread(hub, count).await?,
        config_errors: config
            .memory_problems()
            .map(|(key, cause)| format!("E_CONFIG config.{key}: {cause}"))
            .collect(),
    })
}
