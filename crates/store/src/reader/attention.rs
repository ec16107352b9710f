//! What the person should know of: failed mail, open asks, and what they have done.

use waystation_protocol::{
    ids::{CollabId, SeatId},
    mail::{Content, Letter},
    person::Action,
    time::Timestamp,
};
use waystation_sqlite::sql::Sql;

use super::{DeliveryRow, Reader, Result};

/// Failures are looked for only among this many of the newest messages.
const MESSAGES_SEARCHED: u32 = 20_000;
const MAX_RECEIVERS: u32 = 20;

/// The mail for one receiver in one collab that has failed or stayed unconfirmed.
pub struct FailedMail {
    pub collab: CollabId,
    pub count: u32,
    /// This and the fields below are of the newest message.
    pub ts: Timestamp,
    pub letter: Letter,
    pub delivery: DeliveryRow,
}

impl Reader {
    /// The failures of mail that was sent since `since`, newest first, without the dismissed ones.
    pub fn failed_mail(&self, since: Timestamp) -> Result<Vec<FailedMail>> {
        // Beside `max`, SQLite takes the other columns from the row that has the maximum.
        let sql = "SELECT collab, ts, content, to_station, to_session, stage, why, count(*), max(id) AS newest
                   FROM delivery CROSS JOIN message ON id = message
                   WHERE message > (SELECT max(id) FROM message) - ? AND stage IN (2, 3) AND ts >= ?
                     AND (message, to_station, to_session) NOT IN (SELECT message, to_station, to_session FROM dismissed)
                   GROUP BY collab, to_station, to_session ORDER BY newest DESC LIMIT ?";
        let found = self.db.all(sql, (MESSAGES_SEARCHED, since, MAX_RECEIVERS), |row| {
            let Content::Letter(letter) = row.json(2)? else { return Ok(None) };
            let delivery = DeliveryRow {
                to: SeatId { station: row.get(3)?, session: row.get(4)? },
                stage: row.get(5)?,
                why: row.get(6)?,
            };
            Ok(Some(FailedMail {
                collab: row.get(0)?,
                count: row.get(7)?,
                ts: row.get(1)?,
                letter,
                delivery,
            }))
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// How many asks were open when a core last looked.
    pub fn open_asks(&self) -> Result<u32> {
        Ok(self
            .db
            .value("SELECT count(*) FROM ask WHERE is_current = 1 AND closing IS NULL", ())?)
    }

    /// What the person has done on this station, newest first.
    pub fn actions(&self, limit: u32) -> Result<Vec<Action>> {
        let sql = "SELECT action FROM action ORDER BY number DESC LIMIT ?";
        Ok(self.db.all(sql, [limit], |row| row.json(0))?)
    }
}
