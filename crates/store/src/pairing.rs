//! The pairing codes that this station has made.

use std::collections::BTreeSet;

use rusqlite::Result;
use waystation_protocol::{
    dispatch::Grant,
    ids::{Nonce, StationId, digest},
    time::Timestamp,
};
use waystation_sqlite::{columns::Json, sql::Sql};

use crate::tx::Tx;

pub enum Redeemed {
    /// The code is used now, and gives these grants.
    Now(BTreeSet<Grant>),
    /// The same attempt has used it before.
    Before,
    Refused,
}

fn hashed(parts: &[&[u8]]) -> String {
    Nonce(digest(parts)).to_string()
}

pub fn add(tx: &Tx, secret: Nonce, expires: Timestamp, grants: &BTreeSet<Grant>) -> Result<()> {
    tx.execute("DELETE FROM pairing_code WHERE expires <= ?", [tx.now()])?;
    let sql = "INSERT OR REPLACE INTO pairing_code VALUES (?, ?, ?, NULL)";
    tx.execute(sql, (hashed(&[&secret.0]), expires, Json(grants)))?;
    Ok(())
}

/// When the last code that can still be used expires.
pub fn open_until(tx: &Tx) -> Result<Option<Timestamp>> {
    let sql = "SELECT max(expires) FROM pairing_code WHERE used_by IS NULL AND expires > ?";
    tx.value(sql, [tx.now()])
}

pub fn redeem(tx: &Tx, secret: Nonce, station: StationId, attempt: Nonce) -> Result<Redeemed> {
    let code = hashed(&[&secret.0]);
    let user = hashed(&[&station.0, &attempt.0]);
    let sql = "SELECT used_by, grants FROM pairing_code WHERE digest = ? AND expires > ?";
    let found: Option<(Option<String>, Json<_>)> =
        tx.first(sql, (&code, tx.now()), |row| row.tuple())?;
    match found {
        Some((None, Json(grants))) => {
            tx.execute("UPDATE pairing_code SET used_by = ? WHERE digest = ?", (&user, &code))?;
            Ok(Redeemed::Now(grants))
        }
        Some((Some(used_by), _)) if used_by == user => Ok(Redeemed::Before),
        _ => Ok(Redeemed::Refused),
    }
}
