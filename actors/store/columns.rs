//! How our types are written in columns.

use rusqlite::{
    Result, ToSql,
    types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef},
};
use serde::{Serialize, de::DeserializeOwned};

use super::outbox::{Class, RowId};
use crate::{
    directory::SessionKind,
    memory::db::{Entry, Origin, Place, Seq},
    protocol::{
        delivery::{Stage, Urgency, Why},
        ids::{
            CallId, CollabId, Cursor, EntryId, Epoch, MsgId, Nonce, ReportId, SessionId, StationId,
        },
        log::Arrival,
        memory::{Kind, RecordId, Status, ThreadId},
        peer::Refusal,
        sharing::ErasureNumber,
        team::Trust,
        text::Name,
        time::Timestamp,
        to_json,
    },
};

macro_rules! columns {
    ($($name:ty),+: |$value:ident| $write:expr, |$cell:ident| $read:expr) => {$(
        impl ToSql for $name {
            fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
                let $value = self;
                Ok($write.into())
            }
        }

        impl FromSql for $name {
            fn column_result($cell: ValueRef<'_>) -> FromSqlResult<Self> {
                $read
            }
        }
    )+};
}

columns! {
    CallId, Class, CollabId, EntryId, Kind, MsgId, Name, Nonce, Origin, RecordId, Refusal, ReportId,
    SessionId, SessionKind, StationId, Status, ThreadId, Trust, Why:
    |value| value.to_string(),
    |cell| cell.as_str()?.parse().map_err(FromSqlError::other)
}

columns! {
    Cursor, Entry, Epoch, ErasureNumber, Place, RowId, Seq:
    |value| value.0,
    |cell| cell.as_i64().map(Self)
}

columns! {
    Arrival:
    |value| value.0,
    |cell| u32::column_result(cell).map(Self)
}

columns! {
    Stage, Urgency:
    |value| *value as u8,
    |cell| Self::from_repr(u8::column_result(cell)?).ok_or(FromSqlError::InvalidType)
}

columns! {
    Timestamp:
    |value| value.millis().cast_signed(),
    |cell| cell.as_i64().map(|millis| Self::from_millis(millis.cast_unsigned()))
}

pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        Ok(to_json(&self.0).into())
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(cell: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(cell.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

/// The JSON in column `at`.
pub fn json<T: DeserializeOwned>(row: &rusqlite::Row, at: usize) -> Result<T> {
    row.get(at).map(|Json(value)| value)
}
