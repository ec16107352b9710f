//! Where this process works, as the memory knows it.

use std::path::{Path, PathBuf};
use waystation_memory::project::project_at;
use waystation_memory::project::workspace_at;

use waystation_protocol::{
    config::expand_home,
    workspace::{Project, Workspace},
};

use crate::root::variable;

/// `folder` is the client's word for it, if it has one.
pub fn locate(folder: Option<&Path>) -> Option<Project> {
    let mut project =
        project_at(&folder.map(PathBuf::from).or_else(|| std::env::current_dir().ok())?);
    if let Some(given) = variable("WAYSTONE_WORKSPACE") {
        project.workspace = workspace_named(given.trim());
    }
    project.data_dir = variable("WAYSTONE_DATA_DIR")
        .map(|dir| project.folder.join(expand_home(dir.trim().into())));
    // JSON has no other paths.
    project.folder.to_str().is_some().then_some(project)
}

/// A folder's workspace, or one that is only a name.
fn workspace_named(given: &str) -> Workspace {
    let path = expand_home(given.into());
    if path.is_absolute() || given.starts_with('.') {
        project_at(&path).workspace
    } else {
        workspace_at(&path)
    }
}
