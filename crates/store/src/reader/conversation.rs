//! Reads a collab's messages or posts, one window at a time. A window costs the same however long
//! the collab is.

use serde::Serialize;
use waystation_protocol::{
    delivery::{Stage, Why},
    ids::{MsgId, SeatId},
    log::{Act, Entry, SignedEntry},
    mail::{Author, Content, Message},
    text::{Name, Search},
    time::Timestamp,
};
use waystation_sqlite::{
    OpenError,
    columns::ToColumn,
    sql::{Row, Sql},
};

use super::{CollabReader, Result};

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
    /// For mail from this station, each recipient. For other mail, only the recipients here.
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
    /// The messages that arrived after the one with this serial, in order of arrival.
    Since(i64),
}

pub struct MessagePage {
    /// Oldest first.
    pub messages: Vec<MessageRow>,
    pub has_older: bool,
    /// The first message after this page.
    pub next: Option<MsgId>,
}

/// The parts of a query for a mode's messages. A forum keeps them in its log.
struct MessageTable {
    columns: &'static str,
    table: &'static str,
    condition: &'static str,
    order: &'static [&'static str],
    serial: &'static str,
}

const LETTERS: MessageTable = MessageTable {
    columns: "id, ts, content",
    table: "message",
    condition: "from_station IS NOT NULL",
    order: &["id"],
    serial: "id",
};
const POSTS: MessageTable = MessageTable {
    columns: "arrival, written, signed",
    table: "log_entry",
    condition: "msg_id IS NOT NULL",
    order: &["depth", "id"],
    serial: "arrival",
};

impl CollabReader {
    fn table(&self) -> MessageTable {
        if self.view.mode.has_posts() { POSTS } else { LETTERS }
    }

    fn read(&self, row: &Row) -> rusqlite::Result<Option<MessageRow>> {
        let serial = row.get(0)?;
        let ts = row.get(1)?;
        let message_row =
            |from, message| MessageRow { serial, ts, from, message, delivery: Vec::new() };
        if !self.view.mode.has_posts() {
            let Content::Letter(letter) = row.json(2)? else { return Ok(None) };
            return Ok(Some(message_row(letter.from, letter.message)));
        }
        let Some(Entry { seat: Some(place), act: Act::Post(post), .. }) =
            row.json::<SignedEntry>(2)?.read()
        else {
            return Ok(None);
        };
        let Some(seat) = self.view.places.get(&place) else { return Ok(None) };
        Ok(Some(message_row(Author::new(seat.clone(), post.names), post.message)))
    }

    /// Visits the window's messages, for as long as `visit` returns true. `Newest` and `Before` go
    /// backwards, and the others forwards.
    fn scan(&self, window: Window, mut visit: impl FnMut(MessageRow) -> bool) -> Result<()> {
        let MessageTable { columns, table, condition, order, serial } = self.table();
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
            "SELECT {columns} FROM {table} WHERE collab = ?1 AND {condition} {bound} ORDER BY {order}"
        );

        let mut params: Vec<&dyn ToColumn> = vec![&self.view.id];
        if let Some(value) = value {
            params.push(value);
        }
        self.db.scan(&sql, params, |row| match self.read(row)? {
            Some(message) => Ok(visit(message)),
            None => Ok(true),
        })?;
        Ok(())
    }

    /// Returns up to `limit` messages of the window, oldest first. Their `delivery` is left empty.
    pub fn take(&self, window: Window, limit: usize) -> Result<Vec<MessageRow>> {
        let mut taken = Vec::new();
        self.scan(window, |item| {
            taken.push(item);
            taken.len() < limit
        })?;
        if matches!(window, Window::Newest | Window::Before(_)) {
            taken.reverse();
        }
        Ok(taken)
    }

    /// Visits all messages of the window, each with its `delivery`, and holds only one at a time.
    /// It stops at the first error.
    pub fn for_each<E: From<OpenError>>(
        &self,
        window: Window,
        mut visit: impl FnMut(&MessageRow) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut outcome: std::result::Result<(), E> = Ok(());
        self.scan(window, |mut item| {
            outcome = match self.add_delivery(&mut item) {
                Ok(()) => visit(&item),
                Err(error) => Err(E::from(error)),
            };
            outcome.is_ok()
        })?;
        outcome
    }

    pub fn find(&self, id: MsgId) -> Result<Option<MessageRow>> {
        Ok(self.take(Window::From(id), 1)?.pop())
    }

    pub fn page(&self, window: Window, limit: usize) -> Result<MessagePage> {
        let mut messages = self.take(window, limit)?;
        let id = |row: &MessageRow| row.message.msg_id;

        let has_older = match messages.first() {
            Some(first) => !self.take(Window::Before(id(first)), 1)?.is_empty(),
            None => false,
        };
        let next = match messages.last() {
            Some(last) => self.take(Window::From(id(last)), 2)?.get(1).map(id),
            None => None,
        };

        for item in &mut messages {
            self.add_delivery(item)?;
        }
        Ok(MessagePage { messages, has_older, next })
    }

    /// Returns the newest `limit` messages that have every word of `search` in their text, their
    /// task's id or their author's name. It may have to read the whole collab.
    pub fn search(&self, search: &Search, limit: usize) -> Result<Vec<MessageRow>> {
        let mut found = Vec::new();
        self.scan(Window::Newest, |item| {
            let Message { text, work, .. } = &item.message;
            let task = work.task_id.as_ref().map_or("", |task| task.0.as_str());
            if search.finds(&format!("{}\n{task}\n{}", item.from.name, work.below(text.as_str()))) {
                found.push(item);
            }
            found.len() < limit
        })?;
        Ok(found)
    }

    /// How far the letter in `row` has got. Of a letter from another station, only the inbox
    /// entries here are known.
    pub(super) fn deliveries(&self, row: i64, from: &SeatId) -> Result<Vec<DeliveryRow>> {
        let deliveries = if from.station == self.me {
            let sql = "SELECT to_station, to_session, stage, why FROM delivery WHERE message = ?";
            self.db.all(sql, [row], |row| {
                let (station, session, stage, why) = row.tuple()?;
                Ok(DeliveryRow { to: SeatId { station, session }, stage, why })
            })
        } else {
            let sql = "SELECT session, stage FROM inbox INDEXED BY inbox_by_message
                       WHERE message = ? ORDER BY cursor DESC";
            self.db.all(sql, [row], |row| {
                let (session, stage) = row.tuple()?;
                Ok(DeliveryRow { to: SeatId { station: self.me, session }, stage, why: None })
            })
        };
        Ok(deliveries?)
    }

    fn add_delivery(&self, item: &mut MessageRow) -> Result<()> {
        let sql = "SELECT id FROM message WHERE msg_id = ? AND +collab = ? AND from_station = ?";
        let key = (item.message.msg_id, self.view.id, item.from.seat.station);
        if let Some(row) = self.db.all(sql, key, |row| row.get::<i64>(0))?.pop() {
            item.delivery = self.deliveries(row, &item.from.seat)?;
        }
        Ok(())
    }

    /// What a seat is called, even if it has gone from the roster.
    pub fn name_of(&self, seat: &SeatId) -> Name {
        if let Some(listed) = self.view.seat(seat) {
            return listed.who.name.clone();
        }

        if seat.station == self.me {
            let sql = "SELECT name FROM session WHERE id = ?";
            if let Ok(Some(name)) = self.db.first(sql, [&seat.session], |row| row.get(0)) {
                return name;
            }
        }
        Name::fitted(&seat.session.code().to_string())
    }
}
