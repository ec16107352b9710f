//! Joins two workspaces into one.

use waystation_protocol::workspace::{Workspace, WorkspaceKey};

use crate::db::Db;

/// Makes `key` the workspace of the folder `here`, and moves that folder's records into it. The
/// inner error says why that cannot be done.
pub fn join(db: &Db, key: &WorkspaceKey, here: &Workspace) -> rusqlite::Result<Result<(), String>> {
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
        match db.copy_in(kept, &record.id)? {
            Some((seq, other)) if record.is_erased && !other.is_erased => erased.push((seq, other)),
            Some((_, other)) if !other.is_erased && other.body != record.body => {
                return Ok(Err(format!(
                    "Both workspaces have a record {}, and they differ. Nothing was moved.",
                    record.id
                )));
            }
            _ => {}
        }
    }

    // What was erased here must not come back with the other workspace's copy.
    for (seq, record) in &erased {
        db.erase(*seq, record)?;
    }
    db.merge(own, kept).map(Ok)
}
