//! What a person sees of a station: read from the store and the archive, with or without a core.
//! Nothing here writes to either.

mod attention;
mod conversation;
mod portrait;
mod shifts;

use std::{fs, io, path::Path, rc::Rc};

pub use attention::FailedMail;
pub use conversation::{Page, Reach, Said, Window};
pub use portrait::{Need, Portrait, Reign, Seat, TaskCard};
use rusqlite::{Connection, OptionalExtension, Params, Row};
pub use shifts::Shift;

use crate::{
    Archive,
    collab::{Rows, Saved},
    protocol::{
        ids::{CollabId, MsgId, SessionId, StationId},
        text::Name,
    },
    store::{
        OpenError, STATION,
        columns::{Json, json},
    },
};
pub use crate::{collab::ModeName, directory::Station};

type Result<T> = std::result::Result<T, OpenError>;

fn all<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    Ok(db.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
}

fn empty_store() -> Result<Connection> {
    STATION.prepare(Connection::open_in_memory()?)
}

/// The store at one moment.
pub struct Sight {
    db: Rc<Connection>,
    me: StationId,
}

pub struct Collab {
    pub portrait: Portrait,
    db: Rc<Connection>,
    me: StationId,
}

impl Sight {
    /// A store that is not there reads as an empty one.
    pub fn open(store: &Path, me: StationId) -> Result<Self> {
        let db = STATION.open_read_only(store)?.map_or_else(empty_store, Ok)?;
        db.execute_batch("BEGIN")?;
        Ok(Self { db: db.into(), me })
    }

    /// One whose state cannot be read is left out.
    pub fn collabs(&self) -> Result<Vec<Collab>> {
        let ids = all(&self.db, "SELECT id FROM collab", [], |row| row.get(0))?;
        Ok(ids.into_iter().filter_map(|id| self.collab(id).ok()?).collect())
    }

    pub fn collab(&self, id: CollabId) -> Result<Option<Collab>> {
        let saved = all(&self.db, "SELECT state FROM collab WHERE id = ?", [id], |row| {
            json::<Saved>(row, 0)
        })?
        .pop();
        let rows = Rows {
            board: all(
                &self.db,
                "SELECT entry FROM board WHERE collab = ? ORDER BY seq",
                [id],
                |row| json(row, 0),
            )?,
            tasks: all(&self.db, "SELECT task FROM task WHERE collab = ?", [id], |row| {
                json(row, 0)
            })?,
            ..Rows::default()
        };
        Ok(saved.map(|saved| Collab {
            portrait: Portrait::of(self.me, saved, rows),
            db: self.db.clone(),
            me: self.me,
        }))
    }

    /// Its messages go into a store in memory, so that it reads like any other.
    pub fn archived(&self, path: &Path) -> Result<Collab> {
        let unzipped = io::BufReader::new(flate2::read::GzDecoder::new(fs::File::open(path)?));
        let archive: Archive = serde_json::from_reader(unzipped)
            .map_err(|error| OpenError::Damaged(error.to_string()))?;
        let (id, db) = (archive.collab_id, empty_store()?);
        db.execute_batch("BEGIN")?;
        for filed in &archive.messages {
            let from = filed.content.letter().map(|letter| &letter.from.seat);
            let (station, session) = from.map(|seat| (seat.station, &seat.session)).unzip();
            let row =
                (filed.seq, filed.msg_id, id, filed.ts, station, session, Json(&filed.content));
            db.prepare_cached("INSERT INTO message VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(row)?;
            for delivery in &filed.deliveries {
                let row = (
                    filed.seq,
                    delivery.to.station,
                    &delivery.to.session,
                    delivery.stage,
                    delivery.why,
                );
                db.prepare_cached("INSERT INTO delivery VALUES (?, ?, ?, ?, ?, NULL, NULL)")?
                    .execute(row)?;
            }
        }
        for entry in &archive.log {
            let row = (
                id,
                entry.arrival,
                entry.entry_id,
                entry.depth,
                entry.written,
                entry.msg_id,
                Json(&entry.signed),
            );
            db.prepare_cached("INSERT INTO log_entry VALUES (?, ?, ?, ?, 0, x'', 0, 0, ?, ?, ?)")?
                .execute(row)?;
        }
        let saved = archive.record.ok_or_else(|| OpenError::Damaged("it has no record".into()))?;
        let rows = Rows { board: archive.board, tasks: archive.tasks, ..Rows::default() };
        let portrait = Portrait {
            archived_at: Some(archive.archived_at),
            ..Portrait::of(self.me, saved, rows)
        };
        Ok(Collab { portrait, db: db.into(), me: self.me })
    }

    pub fn collab_of(&self, message: MsgId) -> Result<Option<CollabId>> {
        let sql = "SELECT collab FROM message WHERE msg_id = ?1 UNION ALL SELECT collab FROM log_entry WHERE msg_id = ?1";
        Ok(self.db.query_row(sql, [message], |row| row.get(0)).optional()?)
    }

    /// Those that have not outstayed their grace.
    pub fn sessions(&self) -> Result<Vec<(SessionId, Name)>> {
        all(&self.db, "SELECT id, name FROM session WHERE NOT gone ORDER BY name", [], |row| {
            row.try_into()
        })
    }

    pub fn stations(&self) -> Result<Vec<Station>> {
        all(&self.db, "SELECT record, trust FROM station", [], |row| {
            Ok(Station { trust: row.get(1)?, ..json(row, 0)? })
        })
    }
}
