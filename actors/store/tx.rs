//! An open transaction, and the news that its commit will release.

use rusqlite::{Connection, OptionalExtension, Params, Result, Row};

use super::inbox::Arrival;
use crate::{
    collab,
    hub::Hub,
    peer,
    protocol::{
        ids::{CollabId, SessionId, StationId},
        mail::Receipt,
    },
    seat,
};

pub enum Nudge {
    Arrived(SessionId, Arrival),
    Posted(StationId, CollabId),
    /// Mail from that station has got further.
    Progressed(CollabId, StationId, Vec<Receipt>),
    Bounced(CollabId),
    TrustChanged,
}

impl Nudge {
    pub(super) fn send(self, hub: &Hub) {
        match self {
            Self::Arrived(session, arrival) => {
                hub.seats.tell(seat::Msg::To(session, seat::SeatMsg::Arrived(arrival)));
            }
            Self::Posted(station, collab) => hub.peers.tell(peer::Msg::Posted(station, collab)),
            Self::Progressed(id, sender, receipts) => {
                hub.collabs
                    .tell(collab::Msg::To(id, collab::CollabMsg::Progress(sender, receipts)));
            }
            Self::Bounced(id) => hub.collabs.tell(collab::Msg::To(id, collab::CollabMsg::Chores)),
            Self::TrustChanged => hub.peers.tell(peer::Msg::Recheck),
        }
    }
}

pub struct Tx<'a> {
    connection: &'a Connection,
    pub(super) hub: &'a Hub,
    nudges: Vec<Nudge>,
}

impl<'a> Tx<'a> {
    pub(super) fn new(connection: &'a Connection, hub: &'a Hub) -> Self {
        Self { connection, hub, nudges: Vec::new() }
    }

    pub(super) fn nudge(&mut self, nudge: Nudge) {
        self.nudges.push(nudge);
    }

    pub(super) fn into_nudges(self) -> Vec<Nudge> {
        self.nudges
    }

    /// The number of rows changed.
    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.connection.prepare_cached(sql)?.execute(params)
    }

    /// The new row's id.
    pub(super) fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        self.connection.prepare_cached(sql)?.insert(params)
    }

    /// The first column of a query that always has one row.
    pub(super) fn value<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<T> {
        self.connection.prepare_cached(sql)?.query_row(params, |row| row.get(0))
    }

    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.connection.prepare_cached(sql)?.query_row(params, read).optional()
    }

    pub(super) fn all<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<C> {
        self.connection.prepare_cached(sql)?.query_map(params, read)?.collect()
    }

    /// Gives `visit` one row after another, for as long as it returns true.
    pub(super) fn scan(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while rows.next()?.map_or(Ok(false), &mut visit)? {}
        Ok(())
    }
}
