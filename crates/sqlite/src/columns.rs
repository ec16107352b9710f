//! How values are written in columns.
//!
//! These traits stand in for rusqlite's own, which only the crate that defines a type could implement.
//! So the protocol's types need not know SQLite.

use rusqlite::{
    Result, ToSql,
    types::{FromSql, FromSqlError, FromSqlResult, Null, ToSqlOutput, ValueRef},
};
use serde::{Serialize, de::DeserializeOwned};
use waystation_protocol::{
    delivery::{Stage, Urgency, Why},
    dispatch::Trust,
    ids::{
        AskId, CallId, CollabId, Cursor, EntryId, Epoch, MsgId, Nonce, OutboxId, ReportId,
        SessionId, StationId,
    },
    log::Arrival,
    memory::{Kind, RecordId, Status, ThreadId},
    peer::Refusal,
    session::SessionKind,
    sharing::ErasureNumber,
    text::Name,
    time::Timestamp,
    to_json,
};

pub trait ToColumn {
    fn to_column(&self) -> Result<ToSqlOutput<'_>>;
}

pub trait FromColumn: Sized {
    fn from_column(cell: ValueRef<'_>) -> FromSqlResult<Self>;
}

/// Implements both traits for some types, given how a value is written and how a cell is read.
#[macro_export]
macro_rules! columns {
    ($($name:ty),+: |$value:ident| $write:expr, |$cell:ident| $read:expr) => {$(
        impl $crate::columns::ToColumn for $name {
            fn to_column(&self) -> rusqlite::Result<rusqlite::types::ToSqlOutput<'_>> {
                let $value = self;
                Ok($write.into())
            }
        }

        impl $crate::columns::FromColumn for $name {
            fn from_column($cell: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                $read
            }
        }
    )+};
}

/// Columns for types that are stored as their `Display` text.
#[macro_export]
macro_rules! text_columns {
    ($($name:ty),+) => {
        $crate::columns! {
            $($name),+:
            |value| value.to_string(),
            |cell| cell.as_str()?.parse().map_err(rusqlite::types::FromSqlError::other)
        }
    };
}

text_columns!(
    AskId,
    CallId,
    CollabId,
    EntryId,
    Kind,
    MsgId,
    Name,
    Nonce,
    RecordId,
    Refusal,
    ReportId,
    SessionId,
    SessionKind,
    StationId,
    Status,
    ThreadId,
    Trust,
    Why
);

columns! {
    Cursor, Epoch, ErasureNumber, OutboxId:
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

columns! {
    bool, u8, u32, i32, i64, f64:
    |value| *value,
    |cell| Self::column_result(cell)
}

columns! {
    String:
    |value| value.as_str(),
    |cell| Self::column_result(cell)
}

columns! {
    Vec<u8>:
    |value| value.as_slice(),
    |cell| Self::column_result(cell)
}

impl ToColumn for str {
    fn to_column(&self) -> Result<ToSqlOutput<'_>> {
        self.to_sql()
    }
}

impl<T: ToColumn + ?Sized> ToColumn for &T {
    fn to_column(&self) -> Result<ToSqlOutput<'_>> {
        T::to_column(self)
    }
}

impl<T: ToColumn> ToColumn for Option<T> {
    fn to_column(&self) -> Result<ToSqlOutput<'_>> {
        self.as_ref().map_or(Ok(Null.into()), T::to_column)
    }
}

impl<T: FromColumn> FromColumn for Option<T> {
    fn from_column(cell: ValueRef<'_>) -> FromSqlResult<Self> {
        match cell {
            ValueRef::Null => Ok(None),
            cell => T::from_column(cell).map(Some),
        }
    }
}

/// A value that is stored as JSON text.
pub struct Json<T>(pub T);

impl<T: Serialize> ToColumn for Json<T> {
    fn to_column(&self) -> Result<ToSqlOutput<'_>> {
        Ok(to_json(&self.0).into())
    }
}

impl<T: DeserializeOwned> FromColumn for Json<T> {
    fn from_column(cell: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(cell.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}
