//! Stores with much mail, for the tests of what it costs.

mod deferred;
mod queries;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use rusqlite::Connection;
use uuid::Uuid;
use waystation_protocol::{
    ids::{CollabId, StationId},
    time::Timestamp,
};

use crate::{schema::STATION, tx::OwnStation};

const STATION_ID: StationId = StationId([1; 16]);
/// One of the three collabs that share nearly all messages. It has every third one.
const BUSY: CollabId = CollabId(Uuid::from_u128(1));
/// It has the five messages that follow the middle one.
const RARE: CollabId = CollabId(Uuid::from_u128(4));

struct Station;

impl OwnStation for Station {
    fn id(&self) -> StationId {
        STATION_ID
    }

    fn now(&self) -> Timestamp {
        Timestamp::default()
    }

    fn new_uuid(&self) -> Uuid {
        Uuid::nil()
    }
}

/// A store with `size` messages for bo, of which cy has sent those of `RARE` and ann the others.
///
/// From the oldest, a tenth is seen, a tenth muted and a tenth pushed. Six tenths wait, and the newest
/// tenth is seen. Each kind lies together, so a query that passes over the wrong kind grows.
fn filled(size: u32) -> Connection {
    let connection = STATION.prepare(Connection::open_in_memory().unwrap()).unwrap();
    let sql = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {size})
         INSERT INTO message
         SELECT n, printf('00000000-0000-0000-0000-%012x', n),
                printf('00000000-0000-0000-0000-%012x', iif(is_rare, 4, n % 3 + 1)),
                n, '{STATION_ID}', iif(is_rare, 'cy', 'ann'),
                json_object('letter', json_object('type', 'reply', 'text', 'The tests pass.'))
         FROM (SELECT n, n - {size} / 2 BETWEEN 1 AND 5 AS is_rare FROM numbers);

         INSERT INTO inbox (cursor, session, collab, message, urgency, stage, offered, unreported)
         SELECT id, 'bo', collab, id, iif(percent BETWEEN 10 AND 19, 3, 0),
                CASE WHEN percent BETWEEN 20 AND 29 THEN 4 WHEN percent BETWEEN 10 AND 89 THEN 1 ELSE 5 END,
                percent BETWEEN 20 AND 29, id > {size} - 6
         FROM (SELECT id, collab, id * 100 / {size} AS percent FROM message);

         INSERT INTO delivery (message, to_station, to_session, stage)
         SELECT message, '{STATION_ID}', session, stage FROM inbox;

         INSERT INTO outbox (station, collab, epoch, seq, created, class, transmitted, bounced, payload)
         SELECT from_station, collab, 1, id, ts, 'mail', 0, iif(id = 1, 'expired', NULL), content
         FROM message;

         INSERT INTO session (id, kind, name, gone)
         SELECT msg_id, 'client', 'a session', id > 3 FROM message;"
    );
    connection.execute_batch(&sql).unwrap();
    connection
}

/// Counts the steps of SQLite's virtual machine, which are the same on every run.
fn count_steps(connection: &mut Connection) -> Arc<AtomicU64> {
    let steps = Arc::new(AtomicU64::new(0));
    let counter = steps.clone();
    let count_step = move || {
        counter.fetch_add(1, Relaxed);
        false
    };
    connection.progress_handler(1, Some(count_step)).unwrap();
    steps
}
