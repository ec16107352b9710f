//! No query that a call or a push makes may cost more in a store with ten times the mail.

use std::{collections::BTreeSet, sync::atomic::Ordering::Relaxed};

use rusqlite::Result;
use uuid::Uuid;
use waystation_protocol::{
    delivery::Stage,
    ids::{Cursor, MsgId, SessionId},
};

use super::{BUSY, RARE, Station, count_steps, filled};
use crate::{
    collabs, deliveries,
    inbox::{self, Filter},
    sessions,
    tx::Tx,
};

/// Few enough that the smaller store has this many of each kind of entry.
const LIMIT: u32 = 10;

/// The name of each query, with the steps that it takes in a store of this size.
fn steps_of_queries(size: u32) -> Vec<(String, u64)> {
    let mut connection = filled(size);
    let steps = count_steps(&mut connection);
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
