//! Mail of this station that has not arrived, and will not.

use waystation_protocol::{
    ids::{CollabId, SeatId},
    mail::{Content, Letter},
    time::Timestamp,
};
use waystation_sqlite::sql::Sql;

use super::{DeliveryRow, Reader, Result};

/// The newest messages, among which failures are looked for.
const READ: u32 = 20_000;
const MOST: u32 = 20;

pub struct FailedMail {
    pub collab: CollabId,
    pub ts: Timestamp,
    pub letter: Letter,
    pub reach: DeliveryRow,
}

impl Reader {
    /// Newest first.
    pub fn failed_mail(&self, since: Timestamp) -> Result<Vec<FailedMail>> {
        let sql = "SELECT collab, ts, content, to_station, to_session, stage, why FROM delivery CROSS JOIN message ON id = message
                   WHERE message > (SELECT max(id) FROM message) - ? AND stage IN (2, 3) AND ts >= ?
                   ORDER BY message DESC LIMIT ?";
        let found = self.db.all(sql, (READ, since, MOST), |row| {
            let Content::Letter(letter) = row.json(2)? else { return Ok(None) };
            let reach = DeliveryRow {
                to: SeatId { station: row.get(3)?, session: row.get(4)? },
                stage: row.get(5)?,
                why: row.get(6)?,
            };
            Ok(Some(FailedMail { collab: row.get(0)?, ts: row.get(1)?, letter, reach }))
        })?;
        Ok(found.into_iter().flatten().collect())
    }
}
