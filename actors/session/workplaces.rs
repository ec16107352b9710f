//! Which folder and branch each session works in.

use waystation_memory::project::current_branch;
use waystation_protocol::{
    direct::Workplace,
    text::{Line, Name},
};

use crate::{hub::Hub, runtime::blocking};

/// The branches are read now, because a person may have switched one while its session was idle.
pub async fn workplaces(hub: &Hub) -> Vec<Workplace> {
    let sessions = hub.directory.sessions.all();
    let projects: Vec<_> = sessions
        .iter()
        .filter_map(|(id, session)| Some((id.code(), session.profile.project.clone()?)))
        .collect();
    if projects.is_empty() {
        return Vec::new();
    }

    let read = blocking(move || {
        let workplaces = projects.into_iter().map(|(session_code, project)| Workplace {
            session_code,
            project: Line::fitted(&project.folder.to_string_lossy()),
            branch: current_branch(&project).as_deref().map(Name::fitted),
        });
        Ok(workplaces.collect())
    });
    read.await.unwrap_or_default()
}
