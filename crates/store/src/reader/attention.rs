//! Finds the mail from this station that has failed or stayed unconfirmed.

use waystation_protocol::{
    ids::{CollabId, SeatId},
    mail::{Content, Letter},
    time::Timestamp,
};
use waystation_sqlite::sql::Sql;

use super::{DeliveryRow, Reader, Result};

/// Failures are looked for only among this many of the newest messages.
const MESSAGES_SEARCHED: u32 = 20_000;
const MAX_FAILURES: u32 = 20;

pub struct FailedMail {
    pub collab: CollabId,
    pub ts: Timestamp,
    pub letter: Letter,
    pub delivery: DeliveryRow,
}

impl Reader {
    /// Returns the failed deliveries of mail that was sent since `since`, newest first.
    pub fn failed_mail(&self, since: Timestamp) -> Result<Vec<FailedMail>> {
        let sql = "SELECT collab, ts, content, to_station, to_session, stage, why FROM delivery CROSS JOIN message ON id = message
                   WHERE message > (SELECT max(id) FROM message) - ? AND stage IN (2, 3) AND ts >= ?
                   ORDER BY message DESC LIMIT ?";
        let found = self.db.all(sql, (MESSAGES_SEARCHED, since, MAX_FAILURES), |row| {
            let Content::Letter(letter) = row.json(2)? else { return Ok(None) };
            let delivery = DeliveryRow {
                to: SeatId { station: row.get(3)?, session: row.get(4)? },
                stage: row.get(5)?,
                why: row.get(6)?,
            };
            Ok(Some(FailedMail { collab: row.get(0)?, ts: row.get(1)?, letter, delivery }))
        })?;
        Ok(found.into_iter().flatten().collect())
    }
}
