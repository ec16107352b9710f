//! Known hosts, and how far each is trusted.

use rusqlite::Result;
use waystation_protocol::{dispatch::Trust, ids::StationId};
use waystation_rules::world::Station;
use waystation_sqlite::{columns::Json, sql::Sql};

use crate::{committed::Committed, tx::Tx};

pub fn all(tx: &Tx) -> Result<Vec<Station>> {
    tx.all("SELECT record, trust FROM station", (), |row| {
        Ok(Station { trust: row.get(1)?, ..row.json(0)? })
    })
}

/// Adds or updates a station. The trust of a known station is left as it is.
pub fn save(tx: &Tx, station: &Station) -> Result<()> {
    let sql = "INSERT INTO station VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?3";
    tx.execute(sql, (station.key.id(), station.trust, Json(station)))?;
    Ok(())
}

pub fn set_trust(tx: &Tx, id: StationId, trust: Trust) -> Result<()> {
    tx.execute("UPDATE station SET trust = ? WHERE id = ?", (trust, id))?;
    Ok(())
}

/// Trusts a stranger. A blocked station stays blocked.
pub(super) fn earn_trust(tx: &Tx, id: StationId) -> Result<()> {
    let sql = "UPDATE station SET trust = ? WHERE id = ? AND trust = ?";
    if tx.execute(sql, (Trust::Trusted, id, Trust::Stranger))? > 0 {
        tx.emit(Committed::TrustChanged);
    }
    Ok(())
}

pub fn forget(tx: &Tx, id: StationId) -> Result<()> {
    tx.execute("DELETE FROM station WHERE id = ?", [id])?;
    Ok(())
}
