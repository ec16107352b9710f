//! Work that is too large for one commit, and so is spread over many.
//!
//! All sessions share the store's one writer, so no commit may take time that grows with an inbox or
//! a collab. The commit that asks for such work does the start of it, and stores what is left. The
//! rest therefore outlasts a crash.

use rusqlite::Result;
use waystation_sqlite::sql::Sql;

use crate::{committed::Committed, inbox::sweep, removal, tx::Tx};

/// Does the next part of the work. If any is left, it announces [`Committed::Deferred`].
pub fn resume(tx: &Tx) -> Result<()> {
    tx.everywhere(|| {
        // Sweeps come first, because mail waits for them.
        sweep::resume(tx)?;
        removal::resume(tx)
    })?;
    if is_left(tx)? {
        tx.emit(Committed::Deferred);
    }
    Ok(())
}

pub fn is_left(tx: &Tx) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM sweep) OR EXISTS (SELECT 1 FROM removal)";
    Ok(tx.everywhere(|| tx.value(sql, ()))?.contains(&true))
}
