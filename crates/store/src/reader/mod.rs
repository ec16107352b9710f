//! Reads the store and the archives for a person to look at, whether or not a core is running.
//! Nothing here writes to either.

mod archive_head;
mod attention;
mod conversation;
mod timeline;

use std::{collections::BTreeSet, fs, io, path::Path, rc::Rc};

pub use attention::FailedMail;
pub use conversation::{DeliveryRow, MessagePage, MessageRow, Window};
use rusqlite::Connection;
pub use timeline::WorkSpan;
use waystation_protocol::{
    ids::{CollabId, MsgId, SessionId, StationId},
    text::Name,
};
use waystation_rules::{
    collab::{Collab, Saved},
    mode::Rows,
    view::CollabView,
    world::Station,
};
use waystation_sqlite::{OpenError, columns::Json, sql::Sql};

use crate::collabs::CURRENT_IDS;
use crate::{archive::Archive, schema::STATION};

type Result<T> = std::result::Result<T, OpenError>;

/// A connection that the readers of a station and of its collabs share.
#[derive(Clone)]
struct Snapshot(Rc<Connection>);

impl Sql for Snapshot {
    fn connection(&self) -> &Connection {
        &self.0
    }
}

fn empty_store() -> Result<Connection> {
    STATION.prepare(Connection::open_in_memory()?)
}

/// The store at one moment.
pub struct Reader {
    db: Snapshot,
    me: StationId,
}

pub struct CollabReader {
    pub view: CollabView,
    db: Snapshot,
    me: StationId,
}

impl Reader {
    /// A store that is not there reads as an empty one.
    pub fn open(store: &Path, me: StationId) -> Result<Self> {
        let db = match STATION.open_read_only(store)? {
            Some(db) => db,
            None => empty_store()?,
        };
        // One transaction lasts as long as the reader, so that all its queries see the same moment.
        db.execute_batch("BEGIN")?;
        Ok(Self { db: Snapshot(db.into()), me })
    }

    /// Returns the ids of all collabs in the store.
    pub fn ids(&self) -> Result<BTreeSet<CollabId>> {
        Ok(self.db.collect("SELECT id FROM collab", (), |row| row.get(0))?)
    }

    /// Returns the collabs that are not yet listed as ended, except those whose state cannot be
    /// read. Some of them may have ended.
    pub fn current_collabs(&self) -> Result<Vec<CollabReader>> {
        let ids = self.db.all(&format!("{CURRENT_IDS} ORDER BY 1"), (), |row| row.get(0))?;
        Ok(ids.into_iter().filter_map(|id| self.collab(id).ok()?).collect())
    }

    /// Returns up to `limit` of the collabs that are listed as ended, newest first.
    pub fn ended(&self, limit: usize) -> Result<Vec<CollabId>> {
        let sql = "SELECT id FROM ended_collab ORDER BY since DESC LIMIT ?";
        Ok(self.db.all(sql, [limit as i64], |row| row.get(0))?)
    }

    /// Returns the ended collabs that have one of `names`, newest first.
    pub fn ended_called(&self, names: [&str; 2]) -> Result<Vec<CollabId>> {
        let sql = "SELECT id FROM ended_collab WHERE name IN (?, ?) ORDER BY since DESC";
        Ok(self.db.all(sql, names, |row| row.get(0))?)
    }

    /// Returns the ended collabs that may be conversations of the session called `party`, newest
    /// first. A conversation's name has those of both parties, unless it had to be cut.
    pub fn ended_maybe_with(&self, party: &str) -> Result<Vec<CollabId>> {
        let sql = "SELECT id FROM ended_collab WHERE instr(name, ?) OR length(name) >= ?
                   ORDER BY since DESC";
        Ok(self.db.all(sql, (party, Name::MAX_CHARS as i64), |row| row.get(0))?)
    }

    pub fn collab(&self, id: CollabId) -> Result<Option<CollabReader>> {
        let saved = self
            .db
            .all("SELECT state FROM collab WHERE id = ?", [id], |row| row.json::<Saved>(0))?
            .pop();
        let rows = Rows {
            board: self.db.all(
                "SELECT entry FROM board WHERE collab = ? ORDER BY seq",
                [id],
                |row| row.json(0),
            )?,
            tasks: self
                .db
                .all("SELECT task FROM task WHERE collab = ?", [id], |row| row.json(0))?,
            ..Rows::default()
        };
        Ok(saved.map(|saved| CollabReader {
            view: Collab::load(saved, rows).view(self.me),
            db: self.db.clone(),
            me: self.me,
        }))
    }

    /// Reads the archive at `path`. Its messages are put into a store in memory, so that the same
    /// queries work on it as on a live collab.
    pub fn archived(&self, path: &Path) -> Result<CollabReader> {
        let unzipped = io::BufReader::new(flate2::read::GzDecoder::new(fs::File::open(path)?));
        let archive: Archive = serde_json::from_reader(unzipped)
            .map_err(|error| OpenError::Damaged(error.to_string()))?;

        let id = archive.collab_id;
        let db = Snapshot(empty_store()?.into());
        db.execute("BEGIN", ())?;
        for archived in &archive.messages {
            let from = archived.content.letter().map(|letter| &letter.from.seat);
            let (station, session) = from.map(|seat| (seat.station, &seat.session)).unzip();
            let row = (
                archived.seq,
                archived.msg_id,
                id,
                archived.ts,
                station,
                session,
                Json(&archived.content),
            );
            db.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?, ?, ?)", row)?;
            for delivery in &archived.deliveries {
                let row = (
                    archived.seq,
                    delivery.to.station,
                    &delivery.to.session,
                    delivery.stage,
                    delivery.why,
                );
                db.execute("INSERT INTO delivery VALUES (?, ?, ?, ?, ?, NULL, NULL)", row)?;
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
            db.execute("INSERT INTO log_entry VALUES (?, ?, ?, ?, 0, x'', 0, 0, ?, ?, ?)", row)?;
        }

        let saved = archive.record.ok_or_else(|| OpenError::Damaged("it has no record".into()))?;
        let rows = Rows { board: archive.board, tasks: archive.tasks, ..Rows::default() };
        let view = CollabView {
            id,
            archived_at: Some(archive.archived_at),
            ..Collab::load(saved, rows).view(self.me)
        };
        Ok(CollabReader { view, db, me: self.me })
    }

    pub fn collab_of(&self, message: MsgId) -> Result<Option<CollabId>> {
        let sql = "SELECT collab FROM message WHERE msg_id = ?1 UNION ALL SELECT collab FROM log_entry WHERE msg_id = ?1";
        Ok(self.db.first(sql, [message], |row| row.get(0))?)
    }

    /// Returns the sessions that are open, or closed but still within their grace period.
    pub fn sessions(&self) -> Result<Vec<(SessionId, Name)>> {
        Ok(self.db.all("SELECT id, name FROM session WHERE NOT gone ORDER BY name", (), |row| {
            row.tuple()
        })?)
    }

    pub fn stations(&self) -> Result<Vec<Station>> {
        let sql = "SELECT record, trust FROM station";
        Ok(self.db.all(sql, (), |row| Ok(Station { trust: row.get(1)?, ..row.json(0)? }))?)
    }
}
