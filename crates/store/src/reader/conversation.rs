//! A collab's messages or posts, a window at a time. No window costs more in a long collab.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use waystation_protocol::{
    delivery::{Stage, Why},
    ids::{MsgId, SeatId},
    ledger::ModeName,
    log::{Act, Entry, SignedEntry},
    mail::{Author, Content, Message},
    text::{Name, Search},
    time::Timestamp,
};
use waystation_sqlite::{
    columns::ToColumn,
    sql::{Row, Sql},
};

use super::{CollabReader, Result};

/// Inbox entries of older messages that are passed before the search for a window's ends. A
/// successor's inherited mail puts a few out of order.
const STRAGGLERS: usize = 256;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MessageRow {
    /// Rises in the order in which this station got them.
    #[serde(skip)]
    pub serial: i64,
    pub ts: Timestamp,
    pub from: Author,
    #[serde(flatten)]
    pub message: Message,
    /// As far as this station knows: all of its own mail's, and of others' its own sessions'.
    pub delivery: Vec<DeliveryRow>,
}

#[derive(Clone, Serialize)]
pub struct DeliveryRow {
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

pub struct MessagePage {
    /// Oldest first.
    pub said: Vec<MessageRow>,
    pub has_older: bool,
    /// The first after these.
    pub next: Option<MsgId>,
}

/// Where a mode keeps what was said.
struct MessageTable {
    columns: &'static str,
    table: &'static str,
    only: &'static str,
    order: &'static [&'static str],
    serial: &'static str,
}

const LETTERS: MessageTable = MessageTable {
    columns: "id, ts, content",
    table: "message",
    only: "from_station IS NOT NULL",
    order: &["id"],
    serial: "id",
};
const POSTS: MessageTable = MessageTable {
    columns: "arrival, written, signed",
    table: "log_entry",
    only: "msg_id IS NOT NULL",
    order: &["depth", "id"],
    serial: "arrival",
};

impl CollabReader {
    fn shelf(&self) -> MessageTable {
        if self.view.mode == ModeName::Forum { POSTS } else { LETTERS }
    }

    fn read(&self, row: &Row) -> rusqlite::Result<Option<MessageRow>> {
        let serial = row.get(0)?;
        let ts = row.get(1)?;
        let said = |from, message| MessageRow { serial, ts, from, message, delivery: Vec::new() };
        if self.view.mode != ModeName::Forum {
            let Content::Letter(letter) = row.json(2)? else { return Ok(None) };
            return Ok(Some(said(letter.from, letter.message)));
        }
        let Some(Entry { seat: Some(place), act: Act::Post(post), .. }) =
            row.json::<SignedEntry>(2)?.read()
        else {
            return Ok(None);
        };
        Ok(self
            .view
            .places
            .get(&place)
            .map(|seat| said(Author::new(seat.clone(), post.names), post.message)))
    }

    /// Gives `visit` one after another, from the window's own end, for as long as it returns true.
    fn scan(&self, window: Window, mut visit: impl FnMut(MessageRow) -> bool) -> Result<()> {
        let MessageTable { columns, table, only, order, serial } = self.shelf();
        let key = order.join(", ");
        let backwards = order.join(" DESC, ") + " DESC";
        let place = format!("(SELECT {key} FROM {table} WHERE msg_id = ?2 AND +collab = ?1)");
        let (bound, value, order): (_, Option<&dyn ToColumn>, &str) = match &window {
            Window::Newest => (String::new(), None, &backwards),
            Window::Oldest => (String::new(), None, &key),
            Window::Before(id) => (format!("AND ({key}) < {place}"), Some(id), &backwards),
            Window::From(id) => (format!("AND ({key}) >= {place}"), Some(id), &key),
            Window::Since(last) => (format!("AND {serial} > ?2"), Some(last), serial),
        };
        let sql = format!(
            "SELECT {columns} FROM {table} WHERE collab = ?1 AND {only} {bound} ORDER BY {order}"
        );
        let mut params: Vec<&dyn ToColumn> = vec![&self.view.id];
        params.extend(value);
        Ok(self.db.scan(&sql, params, |row| Ok(self.read(row)?.is_none_or(&mut visit)))?)
    }

    /// Without their delivery.
    pub fn take(&self, window: Window, limit: usize) -> Result<Vec<MessageRow>> {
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

    pub fn find(&self, id: MsgId) -> Result<Option<MessageRow>> {
        Ok(self.take(Window::From(id), 1)?.pop())
    }

    pub fn page(&self, window: Window, limit: usize) -> Result<MessagePage> {
        let mut said = self.take(window, limit)?;
        let id = |said: &MessageRow| said.message.msg_id;
        let before =
            said.first().map(|first| self.take(Window::Before(id(first)), 1)).transpose()?;
        let after = said.last().map(|last| self.take(Window::From(id(last)), 2)).transpose()?;
        self.add_delivery(&mut said)?;
        Ok(MessagePage {
            said,
            has_older: before.is_some_and(|older| !older.is_empty()),
            next: after.unwrap_or_default().get(1).map(id),
        })
    }

    /// The newest `limit` that hold every word, in their text or their author's name. It may read them all.
    pub fn search(&self, search: &Search, limit: usize) -> Result<Vec<MessageRow>> {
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

    pub(super) fn deliveries(&self, row: i64) -> Result<Vec<DeliveryRow>> {
        let sql = "SELECT to_station, to_session, stage, why FROM delivery WHERE message = ?";
        let deliveries = self.db.all(sql, [row], |row| {
            let (station, session, stage, why) = row.tuple()?;
            Ok(DeliveryRow { to: SeatId { station, session }, stage, why })
        });
        Ok(deliveries?)
    }

    fn add_delivery(&self, all_said: &mut [MessageRow]) -> Result<()> {
        let mut received = BTreeMap::new();
        for said in all_said {
            let sql =
                "SELECT id FROM message WHERE msg_id = ? AND +collab = ? AND from_station = ?";
            let key = (said.message.msg_id, self.view.id, said.from.seat.station);
            match self.db.all(sql, key, |row| row.get::<i64>(0))?.pop() {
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
    pub(super) fn arrivals(&self, messages: &BTreeSet<i64>) -> Result<Vec<(i64, DeliveryRow)>> {
        // The inbox has no index by message, which every send would pay for.
        let Some(&oldest) = messages.first() else { return Ok(Vec::new()) };
        let mut passed = 0;
        let mut found = Vec::new();
        self.db.scan(
            "SELECT message, session, stage FROM inbox ORDER BY cursor DESC",
            (),
            |row| {
                let message = row.get(0)?;
                passed += usize::from(message < oldest);
                if messages.contains(&message) {
                    let to = SeatId { station: self.me, session: row.get(1)? };
                    found.push((message, DeliveryRow { to, stage: row.get(2)?, why: None }));
                }
                Ok(passed < STRAGGLERS)
            },
        )?;
        Ok(found)
    }

    /// What a seat is called, even if it has gone from the roster.
    pub fn name_of(&self, seat: &SeatId) -> Name {
        let own = || {
            self.db
                .all("SELECT name FROM session WHERE id = ?", [&seat.session], |row| row.get(0))
                .ok()?
                .pop()
        };
        let listed = self.view.seat(seat).map(|seat| seat.who.name.clone());
        listed
            .or_else(|| (seat.station == self.me).then(own)?)
            .unwrap_or_else(|| Name::fitted(&seat.session.code().to_string()))
    }
}
