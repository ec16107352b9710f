//! The files in `sessions/`. Another program may keep its own there.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use waystation_protocol::{
    ids::{SessionId, StationId},
    status_file::StatusFile,
    to_json,
};
use waystation_sqlite::disk::{listed, read_limited, remove_if_there, replace};

use crate::root::DataRoot;

pub fn folder(root: &DataRoot) -> PathBuf {
    root.dir.join("sessions")
}

pub fn path(root: &DataRoot, session: &SessionId) -> PathBuf {
    let colon = if cfg!(windows) { "%3A" } else { ":" };
    folder(root).join(format!("{session}.json").replace(':', colon))
}

pub fn read(path: &Path) -> Option<StatusFile> {
    serde_json::from_slice(&read_limited(path).ok()?).ok()
}

pub fn write(
    root: &DataRoot,
    station: StationId,
    changed: &[StatusFile],
    open: &BTreeSet<SessionId>,
) -> io::Result<()> {
    let kept: BTreeSet<_> = open.iter().map(|session| path(root, session)).collect();
    for path in listed(&folder(root)) {
        let is_stale = !kept.contains(&path)
            && read(&path).is_some_and(|status_file| status_file.instance_id == station);
        if is_stale {
            remove_if_there(&path)?;
        }
    }

    for status_file in changed {
        fs::create_dir_all(folder(root))?;
        replace(&path(root, &status_file.session_id), to_json(status_file).as_bytes())?;
    }
    Ok(())
}
