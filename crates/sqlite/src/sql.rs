//! Runs statements whose parameters and rows are typed. Every statement is compiled once and cached.

use rusqlite::{
    Connection, OptionalExtension, Result, ToSql, params_from_iter,
    types::{FromSql, FromSqlResult, ToSqlOutput, ValueRef},
};
use serde::de::DeserializeOwned;

use crate::columns::{FromColumn, Json, ToColumn};

/// Anything that has a connection to run statements on.
pub trait Sql {
    fn connection(&self) -> &Connection;

    /// Returns the number of rows changed.
    fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.connection().prepare_cached(sql)?.execute(bind(&params))
    }

    /// Returns the new row's id.
    fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        self.connection().prepare_cached(sql)?.insert(bind(&params))
    }

    /// The first column of a query that always has one row.
    fn value<T: FromColumn>(&self, sql: &str, params: impl Params) -> Result<T> {
        self.connection().prepare_cached(sql)?.query_row(bind(&params), |row| Row(row).get(0))
    }

    /// Returns the first row of a query, if it has one.
    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut statement = self.connection().prepare_cached(sql)?;
        statement.query_row(bind(&params), |row| read(&Row(row))).optional()
    }

    /// Returns all rows of a query.
    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.collect(sql, params, read)
    }

    /// Like `all`, but collects the rows into any collection.
    fn collect<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<C> {
        let mut statement = self.connection().prepare_cached(sql)?;
        statement.query_map(bind(&params), |row| read(&Row(row)))?.collect()
    }

    /// Gives `visit` one row after another, for as long as it returns true.
    fn scan(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.connection().prepare_cached(sql)?;
        let mut rows = statement.query(bind(&params))?;
        while let Some(row) = rows.next()? {
            if !visit(&Row(row))? {
                break;
            }
        }
        Ok(())
    }
}

/// The parameters of a statement: a tuple, an array, a list, or `()` for none.
pub trait Params {
    fn columns(&self) -> impl Iterator<Item = &dyn ToColumn>;
}

impl Params for () {
    fn columns(&self) -> impl Iterator<Item = &dyn ToColumn> {
        std::iter::empty()
    }
}

impl<T: ToColumn, const N: usize> Params for [T; N] {
    fn columns(&self) -> impl Iterator<Item = &dyn ToColumn> {
        self.iter().map(|value| value as &dyn ToColumn)
    }
}

impl<T: ToColumn> Params for Vec<T> {
    fn columns(&self) -> impl Iterator<Item = &dyn ToColumn> {
        self.iter().map(|value| value as &dyn ToColumn)
    }
}

fn bind(params: &impl Params) -> impl rusqlite::Params {
    struct Bound<'a>(&'a dyn ToColumn);

    impl ToSql for Bound<'_> {
        fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
            self.0.to_column()
        }
    }

    params_from_iter(params.columns().map(Bound))
}

pub struct Row<'a>(&'a rusqlite::Row<'a>);

impl Row<'_> {
    pub fn get<T: FromColumn>(&self, column: usize) -> Result<T> {
        struct Read<T>(T);

        impl<T: FromColumn> FromSql for Read<T> {
            fn column_result(cell: ValueRef<'_>) -> FromSqlResult<Self> {
                T::from_column(cell).map(Self)
            }
        }

        self.0.get(column).map(|Read(value)| value)
    }

    /// The text in a column, without a copy of it.
    pub fn text(&self, column: usize) -> Result<&str> {
        Ok(self.0.get_ref(column)?.as_str()?)
    }

    /// The value that a column holds as JSON.
    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        self.get(column).map(|Json(value)| value)
    }

    /// The first columns, as many as the tuple has.
    pub fn tuple<T: FromRow>(&self) -> Result<T> {
        T::from_row(self)
    }
}

pub trait FromRow: Sized {
    fn from_row(row: &Row) -> Result<Self>;
}

macro_rules! tuples {
    ($(($($name:ident $at:tt),+))+) => {$(
        impl<$($name: ToColumn),+> Params for ($($name,)+) {
            fn columns(&self) -> impl Iterator<Item = &dyn ToColumn> {
                [$(&self.$at as &dyn ToColumn),+].into_iter()
            }
        }

        impl<$($name: FromColumn),+> FromRow for ($($name,)+) {
            fn from_row(row: &Row) -> Result<Self> {
                Ok(($(row.get($at)?,)+))
            }
        }
    )+};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11, M 12, N 13)
}
