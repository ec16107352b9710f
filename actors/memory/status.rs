//! The state of a session's memory, for `waystone_status`.

use serde::Serialize;
use waystation_memory::{
    block::Reader,
    db::Db,
    status::{Contents, LegacyDir, legacy_dirs},
};
use waystation_protocol::{
    error::Failure,
    ids::SessionId,
    workspace::{Project, WorkspaceKey},
};

use super::{CONTRACT, surroundings};
use crate::hub::Hub;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    enabled: bool,
    data_dir: String,
    workspace_key: WorkspaceKey,
    workspace: String,
    #[serde(flatten)]
    contents: Option<Contents>,
    legacy_dirs: Vec<LegacyDir>,
    config_errors: Vec<String>,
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
    let contents =
        if config.memory.enabled { Some(hub.with_memory(&project, read).await?) } else { None };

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
        legacy_dirs: super::off_thread(hub, count).await?,
        config_errors: config
            .memory_problems()
            .map(|(key, cause)| format!("E_CONFIG config.{key}: {cause}"))
            .collect(),
    })
}
