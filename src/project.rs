//! Finds the project that this process works in, as the memory knows it.

use std::path::Path;

use waystation_memory::project::{project_at, workspace_at};
use waystation_protocol::{
    config::expand_home,
    workspace::{Project, Workspace},
};

use crate::root::variable;

/// `folder` is where the client says that it works. Without it, the current folder is used.
pub fn locate(folder: Option<&Path>) -> Option<Project> {
    let folder = match folder {
        Some(folder) => folder.to_owned(),
        None => std::env::current_dir().ok()?,
    };
    let mut project = project_at(&folder);
    if let Some(given) = variable("WAYSTONE_WORKSPACE") {
        project.workspace = workspace_named(given.trim());
    }
    project.data_dir = variable("WAYSTONE_DATA_DIR")
        .map(|dir| project.folder.join(expand_home(dir.trim().into())));

    // JSON cannot carry a path that is not Unicode.
    project.folder.to_str()?;
    Some(project)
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
