//! No query that a call or a push makes may cost more in a store with ten times the mail.
//!
//! The cost is counted in steps of SQLite's virtual machine, which are the same on every run.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use rusqlite::{Connection, Result};
use uuid::Uuid;
use waystation_protocol::{
    delivery::Stage,
    ids::{CollabId, Cursor, MsgId, SessionId, StationId},
    time::Timestamp,
};

use crate::{
    collabs, deliveries,
    inbox::{self, Filter},
    schema::STATION,
    sessions,
    tx::{OwnStation, Tx},
};

const STATION_ID: StationId = StationId([1; 16]);
/// One of the three collabs that share nearly all messages. It has every third one.
const BUSY: CollabId = CollabId(Uuid::from_u128(1));
/// It has the five messages that follow the middle one.
const RARE: CollabId = CollabId(Uuid::from_u128(4));
/// Few enough that the smaller store has this many of each kind of entry.
const LIMIT: u32 = 10;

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

/// The name of each query, with the steps that it takes in a store of this size.
fn steps_of_queries(size: u32) -> Vec<(String, u64)> {
    let mut connection = filled(size);
    let steps = Arc::new(AtomicU64::new(0));
    let counter = steps.clone();
    let count_step = move || {
        counter.fetch_add(1, Relaxed);
        false
    };
    connection.progress_handler(1, Some(count_step)).unwrap();
    let tx = &Tx::new(&connection, None, &Station, Cursor::default());

    // Each query says whether its answer is as expected, so that none is cheap by missing its rows.
    let mut counted = Vec::new();
    let mut measure = |name: &str, query: &dyn Fn() -> Result<bool>| {
        // The first run compiles the statement.
        assert!(query().unwrap(), "{name} has a wrong answer in a store of {size}");
        steps.store(0, Relaxed);
        query().unwrap();
        counted.push((name.to_owned(), steps.load(Relaxed)));
    };

    let ids = ["ann", "bo", "cy"].map(|name| name.parse::<SessionId>().unwrap());
    let [ann, bo, cy] = &ids;
    let message = |number: u32| MsgId(Uuid::from_u128(number.into()));
    let start = Cursor::default();
    let middle = Cursor((size / 2).into());
    let pushed = message(size / 12 * 3);
    let nothing = &BTreeSet::new();

    for (place, collab) in
        [("all", None), ("a busy collab", Some(BUSY)), ("a rare one", Some(RARE))]
    {
        for unread in [false, true] {
            let filter = Filter { collab, unread };
            let name = format!("{place}, unread {unread}");
            measure(&format!("count of {name}"), &|| Ok(inbox::count(tx, bo, filter)? > 0));
            for after in [None, Some(start), Some(middle)] {
                measure(&format!("page of {name}, after {after:?}"), &|| {
                    Ok(!inbox::page(tx, bo, filter, after, LIMIT as usize)?.is_empty())
                });
            }
        }
    }
    measure("last_cursor", &|| Ok(inbox::last_cursor(tx, bo)? == Cursor(size.into())));
    measure("last_cursor of an empty inbox", &|| Ok(inbox::last_cursor(tx, ann)? == start));
    measure("backlog", &|| {
        let backlog = inbox::backlog(tx, bo, (Stage::AtStation, start), nothing)?;
        Ok(backlog.len() == inbox::BACKLOG_ENTRIES)
    });
    measure("newest_waking", &|| Ok(inbox::newest_waking(tx, bo, nothing)?.is_some()));
    measure("pushed_after", &|| Ok(!inbox::pushed_after(tx, bo, start, LIMIT)?.is_empty()));
    measure("find", &|| Ok(inbox::find(tx, bo, &[pushed])?.len() == 1));
    measure("answers", &|| Ok(inbox::answers(tx, bo, RARE, message(size / 2 + 1))?.len() == 4));
    measure("answers in a busy collab", &|| {
        Ok(inbox::answers(tx, bo, BUSY, message(size / 3 * 3 - 30))?.is_empty())
    });
    measure("was_shown", &|| inbox::was_shown(tx, bo, BUSY, pushed));
    measure("unread_in", &|| Ok(inbox::unread_in(tx, BUSY)?.contains_key(bo)));
    measure("unreported", &|| Ok(inbox::unreported(tx, BUSY, LIMIT)?.len() == 2));

    // A collab in which the session has sent little is left out. That query does grow, so it runs on
    // another thread than the actors'.
    for (name, sender, msg_id, collab, rows) in [
        ("a busy sender", ann, None, None, LIMIT),
        ("a rare sender", cy, None, None, 5),
        ("a session that has sent nothing", bo, None, None, 0),
        ("one message", ann, Some(pushed), None, 1),
        ("a busy collab", ann, None, Some(BUSY), LIMIT),
    ] {
        measure(&format!("of_sender, for {name}"), &|| {
            Ok(deliveries::of_sender(tx, sender, msg_id, collab, LIMIT)?.len() == rows as usize)
        });
    }
    measure("unsettled", &|| Ok(collabs::unsettled(tx)?.len() == 3));
    measure("present", &|| Ok(sessions::present(tx)?.len() == 3));
    counted
}

#[test]
fn no_query_takes_more_steps_with_ten_times_the_mail() {
    let pairs = steps_of_queries(500).into_iter().zip(steps_of_queries(5_000));
    let mut growing = Vec::new();
    for ((name, small), (_, large)) in pairs {
        assert!(small > 0, "no step of {name} was counted");
        if 2 * large > 3 * small {
            growing.push(format!("{name}: {small} steps, then {large}"));
        }
    }
    assert!(growing.is_empty(), "{growing:#?}");
}
