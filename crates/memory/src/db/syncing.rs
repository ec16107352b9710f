//! The logs that paired stations read, and how far each station has read them.

use rusqlite::Result;
use waystation_protocol::{
    ids::StationId,
    memory::{Record, RecordId, ThreadId},
    memory_sync::{Position, Progress},
};
use waystation_sqlite::{
    columns::Json,
    sql::{Row, Sql},
};

use super::{Db, News};
use crate::ids::Place;

fn position(row: &Row) -> Result<Position> {
    Ok(Position { number: row.get(0)?, id: row.get(1)? })
}

impl Db {
    pub fn stays_home(&self, place: Place) -> Result<bool> {
        self.value(
            "SELECT EXISTS (SELECT 1 FROM workspace WHERE place = ? AND stays_home)",
            [place],
        )
    }

    pub fn keep_home(&self, place: Place, stays_home: bool) -> Result<()> {
        self.execute("UPDATE workspace SET stays_home = ? WHERE place = ?", (stays_home, place))?;
        self.note_news(News::Workspaces);
        Ok(())
    }

    pub(crate) fn end_of_logs(&self, place: Place) -> Result<Progress> {
        let records = "SELECT seq, id FROM record INDEXED BY in_order WHERE place = ? ORDER BY seq DESC LIMIT 1";
        let erasures =
            "SELECT number, id FROM erasure WHERE place = ? ORDER BY number DESC LIMIT 1";
        Ok(Progress {
            record: self.first(records, [place], position)?,
            erasure: self.first(erasures, [place], position)?,
        })
    }

    /// The numbers of the last record and the last erasure that have been read. A position that is not
    /// in this store's logs counts as their start, so that nothing is skipped.
    fn numbers(&self, place: Place, progress: &Progress) -> Result<(i64, i64)> {
        let number = |sql, position: &Option<Position>| match position {
            Some(Position { number, id }) => self.value(sql, (number, place, id)),
            None => Ok(0),
        };
        let record =
            "SELECT coalesce(max(seq), 0) FROM record WHERE seq = ? AND place = ? AND id = ?";
        let erasure = "SELECT coalesce(max(number), 0) FROM erasure WHERE number = ? AND place = ? AND id = ?";
        Ok((number(record, &progress.record)?, number(erasure, &progress.erasure)?))
    }

    pub(crate) fn erasures_after(
        &self,
        place: Place,
        after: &Progress,
        limit: u32,
    ) -> Result<Vec<Position>> {
        let (_, number) = self.numbers(place, after)?;
        let sql =
            "SELECT number, id FROM erasure WHERE place = ? AND number > ? ORDER BY number LIMIT ?";
        self.all(sql, (place, number, limit), position)
    }

    pub(crate) fn records_after(
        &self,
        place: Place,
        after: &Progress,
        limit: u32,
    ) -> Result<Vec<(Position, Record)>> {
        let (seq, _) = self.numbers(place, after)?;
        let sql = "SELECT seq, id, json FROM record INDEXED BY in_order
                   WHERE place = ? AND seq > ? ORDER BY seq LIMIT ?";
        self.all(sql, (place, seq, limit), |row| Ok((position(row)?, row.json(2)?)))
    }

    pub(crate) fn fetched(&self, place: Place, station: StationId) -> Result<Progress> {
        let sql = "SELECT progress FROM fetched WHERE place = ? AND station = ?";
        Ok(self.first(sql, (place, station), |row| row.json(0))?.unwrap_or_default())
    }

    pub(crate) fn note_fetched(
        &self,
        place: Place,
        station: StationId,
        to: &Progress,
    ) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO fetched VALUES (?, ?, ?)",
            (place, station, Json(to)),
        )?;
        Ok(())
    }

    /// None if the station has never asked for these logs.
    pub(crate) fn taken(&self, place: Place, station: StationId) -> Result<Option<Progress>> {
        let sql = "SELECT progress FROM taken WHERE place = ? AND station = ?";
        self.first(sql, (place, station), |row| row.json(0))
    }

    pub(crate) fn note_taken(&self, place: Place, station: StationId, to: &Progress) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO taken VALUES (?, ?, ?)", (place, station, Json(to)))?;
        Ok(())
    }

    /// Whether any other station has ever asked for a log.
    pub fn has_been_read(&self) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM taken)", ())
    }

    /// Whether `station` has read records of some workspace, and lacks an erasure in it.
    pub fn owes_erasure_to(&self, station: StationId) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM taken JOIN erasure USING (place)
                   WHERE station = ? AND number > coalesce(progress ->> '$.erasure.number', 0))";
        self.value(sql, [station])
    }

    /// How many records and erasures `station` has yet to read. None if it has never asked for any.
    pub fn owed_to(&self, place: Place, station: StationId) -> Result<Option<u32>> {
        let Some(taken) = self.taken(place, station)? else { return Ok(None) };
        let (seq, number) = self.numbers(place, &taken)?;
        let sql =
            "SELECT (SELECT count(*) FROM record INDEXED BY in_order WHERE place = ?1 AND seq > ?2)
                        + (SELECT count(*) FROM erasure WHERE place = ?1 AND number > ?3)";
        self.value(sql, (place, seq, number)).map(Some)
    }

    /// The thread of the person's own that has this id, or else this name, or else one of the records in
    /// `follows`. Of those, one that is not erased comes first, because only its thread is known by its name.
    pub(crate) fn own_thread(
        &self,
        place: Place,
        (id, name): (&ThreadId, &str),
        follows: &[RecordId],
    ) -> Result<Option<ThreadId>> {
        let sql = "SELECT coalesce(
            (SELECT thread FROM standing INDEXED BY by_thread
             WHERE place = ?1 AND thread = ?2 AND origin != 'outside' AND thread_name IS NOT NULL),
            (SELECT thread FROM standing INDEXED BY by_thread_name
             WHERE place = ?1 AND thread_name = ?3 AND origin != 'outside' ORDER BY seq DESC),
            (SELECT thread FROM record r CROSS JOIN standing USING (seq)
             WHERE r.place = ?1 AND id IN (SELECT value FROM json_each(?4)) ORDER BY thread_name IS NULL))";
        self.value(sql, (place, id, name, Json(follows)))
    }
}
