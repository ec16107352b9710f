//! Which collabs' records go to which workspaces.

use rusqlite::Result;
use waystation_protocol::{
    ids::{CollabId, EntryId, SessionId, StationId},
    log::Arrival,
};
use waystation_sqlite::sql::Sql;

use super::Db;
use crate::ids::Place;

#[derive(Clone)]
pub struct Binding {
    pub station: StationId,
    pub collab: CollabId,
    pub session: SessionId,
    pub place: Place,
    /// The last entry that was copied.
    pub copied: Option<(Arrival, EntryId)>,
}

const ONE_BINDING: &str = "station = ? AND collab = ? AND session = ? AND place = ?";

impl Db {
    pub fn bind(
        &self,
        station: StationId,
        collab: CollabId,
        session: &SessionId,
        place: Place,
    ) -> Result<()> {
        let sql =
            "INSERT OR IGNORE INTO binding (station, collab, session, place) VALUES (?, ?, ?, ?)";
        self.execute(sql, (station, collab, session, place))?;
        Ok(())
    }

    /// Returns the bindings of `station`. Two stations may keep their memory in one folder, so the
    /// store can have others.
    pub fn bindings(&self, station: StationId, collab: Option<CollabId>) -> Result<Vec<Binding>> {
        let sql = "SELECT collab, session, place, arrival, entry FROM binding
                   WHERE station = ?1 AND (?2 IS NULL OR collab = ?2)";
        self.all(sql, (station, collab), |row| {
            let (collab, session, place, arrival, entry): (_, _, _, _, Option<_>) = row.tuple()?;
            Ok(Binding {
                station,
                collab,
                session,
                place,
                copied: entry.map(|entry| (arrival, entry)),
            })
        })
    }

    pub fn advance(
        &self,
        Binding { station, collab, session, place, copied }: &Binding,
    ) -> Result<()> {
        let (arrival, entry) = copied.unzip();
        let sql = format!("UPDATE binding SET arrival = ?, entry = ? WHERE {ONE_BINDING}");
        self.execute(&sql, (arrival.unwrap_or_default(), entry, station, collab, session, place))?;
        Ok(())
    }

    pub fn unbind(&self, Binding { station, collab, session, place, .. }: &Binding) -> Result<()> {
        self.execute(
            &format!("DELETE FROM binding WHERE {ONE_BINDING}"),
            (station, collab, session, place),
        )?;
        Ok(())
    }
}
