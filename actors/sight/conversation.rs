//! A collab's messages or posts, a window at a time. No window costs more in a long collab.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Row, params_from_iter, types::ToSql};
use serde::Serialize;

use super::{Collab, ModeName, Result, all};
use crate::{
    protocol::{
        delivery::{Stage, Why},
        ids::{MsgId, SeatId},
        log::{Act, Entry, SignedEntry},
        mail::{Author, Content, Message},
        text::{Name, Search},
        time::Timestamp,
    },
    store::columns::json,
};

/// Inbox entries of older messages that are passed before the search for a window's ends. A
/// successor's inherited mail puts a few out of order.
const STRAGGLERS: usize = 256;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Said {
    /// Rises in the order in which this station got them.
    #[serde(skip)]
    pub serial: i64,
    pub ts: Timestamp,
    pub from: Author,
    #[serde(flatten)]
    pub message: Message,
    /// As far as this station knows: all of its own mail's, and of others' its own sessions'.
    pub delivery: Vec<Reach>,
}

#[derive(Clone, Serialize)]
pub struct Reach {
    #[serde(flatten)]
    pub to: SeatId,
    pub stage: Stage,
    #[serde(rename = "reason", skip_serializing_if = "Option::is_none")]
    pub why: Option<Why>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Window {
    Newest,
    Oldest,
    Before(MsgId),
    From(MsgId),
    /// What came after the one with this serial, in the order of its coming.
    Since(i64),
}

pub struct Page {
    /// Oldest first.
    pub said: Vec<Said>,
    pub has_older: bool,
    /// The first after these.
    pub next: Option<MsgId>,
}

/// Where a mode keeps what was said.
struct Shelf {
    columns: &'static str,
    table: &'static str,
    only: &'static str,
    order: &'static [&'static str],
    serial: &'static str,
}

const LETTERS: Shelf = Shelf {
    columns: "id, ts, content",
    table: "message",
    only: "from_station IS NOT NULL",
    order: &["id"],
    serial: "id",
};
const POSTS: Shelf = Shelf {
    columns: "arrival, written, signed",
    table: "log_entry",
    only: "msg_id IS NOT NULL",
    order: &["depth", "id"],
    serial: "arrival",
};

impl Collab {
    fn shelf(&self) -> Shelf {
        if self.portrait.mode == ModeName::Forum { POSTS } else { LETTERS }
    }

    fn read(&self, row: &Row) -> rusqlite::Result<Option<Said>> {
        let (serial, ts) = (row.get(0)?, row.get(1)?);
        let said = |from, message| Said { serial, ts, from, message, delivery: Vec::new() };
        if self.portrait.mode != ModeName::Forum {
            let Content::Letter(letter) = json(row, 2)? else { return Ok(None) };
            return Ok(Some(said(letter.from, letter.message)));
        }
        let Some(Entry { seat: Some(place), act: Act::Post(post), .. }) =
            json::<SignedEntry>(row, 2)?.read()
        else {
            return Ok(None);
        };
        Ok(self
            .portrait
            .places
            .get(&place)
            .map(|seat| said(Author::new(seat.clone(), post.names), post.message)))
    }

    /// Gives `visit` one after another, from the window's own end, for as long as it returns true.
    fn scan(&self, window: Window, mut visit: impl FnMut(Said) -> bool) -> Result<()> {
        let Shelf { columns, table, only, order, serial } = self.shelf();
        let (key, backwards) = (order.join(", "), order.join(" DESC, ") + " DESC");
        let place = format!("(SELECT {key} FROM {table} WHERE msg_id = ?2 AND +collab = ?1)");
        let (bound, value, order): (_, Option<&dyn ToSql>, &str) = match &window {
            Window::Newest => (String::new(), None, &backwards),
            Window::Oldest => (String::new(), None, &key),
            Window::Before(id) => (format!("AND ({key}) < {place}"), Some(id), &backwards),
            Window::From(id) => (format!("AND ({key}) >= {place}"), Some(id), &key),
            Window::Since(last) => (format!("AND {serial} > ?2"), Some(last), serial),
        };
        let mut query = self.db.prepare_cached(&format!(
            "SELECT {columns} FROM {table} WHERE collab = ?1 AND {only} {bound} ORDER BY {order}"
        ))?;
        let mut rows = query
            .query(params_from_iter([&self.portrait.id as &dyn ToSql].into_iter().chain(value)))?;
        while let Some(row) = rows.next()? {
            if self.read(row)?.is_some_and(|said| !visit(said)) {
                break;
            }
        }
        Ok(())
    }

    /// Without their delivery.
    pub fn take(&self, window: Window, limit: usize) -> Result<Vec<Said>> {
        let mut taken = Vec::new();
        self.scan(window, |said| {
            taken.push(said);
            taken.len() < limit
        })?;
        if matches!(window, Window::Newest | Window::Before(_)) {
            taken.reverse();
        }
        Ok(taken)
    }

    pub fn find(&self, id: MsgId) -> Result<Option<Said>> {
        Ok(self.take(Window::From(id), 1)?.pop())
    }

    pub fn page(&self, window: Window, limit: usize) -> Result<Page> {
        let mut said = self.take(window, limit)?;
        let id = |said: &Said| said.message.msg_id;
        let before =
            said.first().map(|first| self.take(Window::Before(id(first)), 1)).transpose()?;
        let after = said.last().map(|last| self.take(Window::From(id(last)), 2)).transpose()?;
        self.add_delivery(&mut said)?;
        Ok(Page {
            said,
            has_older: before.is_some_and(|older| !older.is_empty()),
            next: after.unwrap_or_default().get(1).map(id),
        })
    }

    /// The newest `limit` that hold every word, in their text or their author's name. It may read them all.
    pub fn search(&self, search: &Search, limit: usize) -> Result<Vec<Said>> {
        let mut found = Vec::new();
        self.scan(Window::Newest, |said| {
            let Message { text, work, .. } = &said.message;
            let task = work.task_id.as_ref().map_or("", |task| task.0.as_str());
            if search.finds(&format!("{}\n{task}\n{}", said.from.name, work.below(text.as_str()))) {
                found.push(said);
            }
            found.len() < limit
        })?;
        Ok(found)
    }

    pub(super) fn deliveries(&self, row: i64) -> Result<Vec<Reach>> {
        all(
            &self.db,
            "SELECT to_station, to_session, stage, why FROM delivery WHERE message = ?",
            [row],
            |row| {
                let (station, session, stage, why) = row.try_into()?;
                Ok(Reach { to: SeatId { station, session }, stage, why })
            },
        )
    }

    fn add_delivery(&self, all_said: &mut [Said]) -> Result<()> {
        let mut received = BTreeMap::new();
        for said in all_said {
            let sql =
                "SELECT id FROM message WHERE msg_id = ? AND +collab = ? AND from_station = ?";
            let key = (said.message.msg_id, self.portrait.id, said.from.seat.station);
            match all(&self.db, sql, key, |row| row.get::<_, i64>(0))?.pop() {
                Some(row) if said.from.seat.station == self.me => {
                    said.delivery = self.deliveries(row)?
                }
                Some(row) => _ = received.insert(row, said),
                None => {}
            }
        }
        for (row, reach) in self.arrivals(&received.keys().copied().collect())? {
            received.entry(row).and_modify(|said| said.delivery.push(reach));
        }
        Ok(())
    }

    /// Whose inboxes these messages from other stations have entered.
    pub(super) fn arrivals(&self, messages: &BTreeSet<i64>) -> Result<Vec<(i64, Reach)>> {
        // The inbox has no index by message, which every send would pay for.
        let Some(&oldest) = messages.first() else { return Ok(Vec::new()) };
        let mut query = self
            .db
            .prepare_cached("SELECT message, session, stage FROM inbox ORDER BY cursor DESC")?;
        let (mut rows, mut passed, mut found) = (query.query([])?, 0, Vec::new());
        while let Some(row) = rows.next()?.filter(|_| passed < STRAGGLERS) {
            let message = row.get(0)?;
            passed += usize::from(message < oldest);
            if messages.contains(&message) {
                let to = SeatId { station: self.me, session: row.get(1)? };
                found.push((message, Reach { to, stage: row.get(2)?, why: None }));
            }
        }
        Ok(found)
    }

    /// What a seat is called, even if it has gone from the roster.
    pub fn name_of(&self, seat: &SeatId) -> Name {
        let own = || {
            all(&self.db, "SELECT name FROM session WHERE id = ?", [&seat.session], |row| {
                row.get(0)
            })
            .ok()?
            .pop()
        };
        let listed = self.portrait.seat(seat).map(|seat| seat.who.name.clone());
        listed
            .or_else(|| (seat.station == self.me).then(own)?)
            .unwrap_or_else(|| Name::fitted(&seat.session.code().to_string()))
    }
}
