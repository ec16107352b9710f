//! What is listed of the collabs that have ended and wait for nothing, so that their states need not
//! be loaded.

use rusqlite::Result;
use waystation_protocol::ids::CollabId;
use waystation_rules::outline::{Outline, Standing};
use waystation_sqlite::{columns::Json, sql::Sql};

use crate::tx::Tx;

/// `outline` must be that of the collab's stored state.
pub fn add(tx: &Tx, outline: &Outline) -> Result<()> {
    let Standing { mode, state, has_seats } = outline.standing();
    let sql = "INSERT OR IGNORE INTO ended_collab
               SELECT id, ?2, ?3, ?4, ?5, coalesce(ended, ?6), ?7 FROM collab WHERE id = ?1";
    let row =
        (outline.id, &outline.name, Json(mode), Json(state), has_seats, tx.now(), Json(outline));
    tx.within(outline.id, || tx.execute(sql, row))?;
    Ok(())
}

pub(crate) fn remove(tx: &Tx, id: CollabId) -> Result<()> {
    tx.execute("DELETE FROM ended_collab WHERE id = ?", [id])?;
    Ok(())
}

pub fn standings(tx: &Tx) -> Result<Vec<(CollabId, Standing)>> {
    tx.gather("SELECT id, mode, state, has_seats FROM ended_collab", (), |row| {
        let (id, Json(mode), Json(state), has_seats) = row.tuple()?;
        Ok((id, Standing { mode, state, has_seats }))
    })
}

/// The `limit` that have ended last, of those in which this station has had a seat.
pub fn newest(tx: &Tx, limit: u32) -> Result<Vec<Outline>> {
    let sql = "SELECT outline FROM ended_collab WHERE has_seats ORDER BY since DESC LIMIT ?";
    tx.gather(sql, [limit], |row| row.json(0))
}

pub fn all(tx: &Tx) -> Result<Vec<Outline>> {
    tx.gather("SELECT outline FROM ended_collab", (), |row| row.json(0))
}
