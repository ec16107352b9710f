//! Work on many rows is spread over commits of bounded cost, and ends as it would in one.

use std::{collections::BTreeSet, sync::atomic::Ordering::Relaxed};

use rusqlite::{Connection, Result};
use waystation_protocol::{
    delivery::{Stage, Urgency},
    ids::{CollabId, Cursor, SessionId},
    task::TaskId,
};
use waystation_rules::notices;
use waystation_sqlite::sql::Sql;

use super::{BUSY, RARE, Station, count_steps, filled};
use crate::{
    collabs,
    committed::Committed,
    deferred,
    inbox::{self, Filter},
    retention, sessions,
    tx::Tx,
};

type Work = fn(&Tx) -> Result<()>;

const WORKS: &[(&str, Work)] = &[
    ("muting", |tx| inbox::mute(tx, BUSY, &bo())),
    ("unmuting", |tx| inbox::unmute(tx, BUSY, &bo())),
    ("losing a task", |tx| inbox::outdate(tx, BUSY, &bo(), &TaskId("T1".parse().unwrap()))),
    ("leaving", |tx| inbox::abandon(tx, &bo(), Some(BUSY), None)),
    ("closing", |tx| sessions::close(tx, &bo(), true)),
    ("a takeover", |tx| inbox::inherit(tx, BUSY, &bo(), &heir())),
    ("removing", |tx| retention::remove(tx, BUSY, None)),
];

fn bo() -> SessionId {
    "bo".parse().unwrap()
}

fn heir() -> SessionId {
    "heir".parse().unwrap()
}

/// Runs one commit's work. Returns whether it has left some for later.
fn commit(connection: &Connection, work: impl FnOnce(&Tx) -> Result<()>) -> bool {
    let tx = Tx::new(connection, None, &Station, Cursor::default());
    work(&tx).unwrap();
    tx.into_events().iter().any(|event| matches!(event, Committed::Deferred))
}

fn drain(connection: &Connection) {
    while commit(connection, deferred::resume) {}
}

/// All letters with their entries and deliveries, and then the texts of the notices.
fn contents(connection: &Connection) -> Vec<String> {
    let tx = Tx::new(connection, None, &Station, Cursor::default());
    let sql = "SELECT concat_ws(' ', id, session, urgency, inbox.stage, inbox.why, unreported, to_session)
               FROM message LEFT JOIN inbox ON inbox.message = id LEFT JOIN delivery ON delivery.message = id
               WHERE from_station IS NOT NULL ORDER BY cursor";
    let mut rows: Vec<String> = tx.all(sql, (), |row| row.get(0)).unwrap();
    let sql = "SELECT content FROM message WHERE from_station IS NULL ORDER BY content";
    rows.extend(tx.all(sql, (), |row| row.get::<String>(0)).unwrap());
    rows
}

/// A store in which every tenth message gives the task T1.
fn with_tasks(size: u32) -> Connection {
    let connection = filled(size);
    let sql = "UPDATE message SET content = json_set(content, '$.letter.type', 'task', '$.letter.taskId', 'T1')
               WHERE id % 10 = 0";
    connection.execute(sql, ()).unwrap();
    // No collab is removed while its outbox has rows.
    connection.execute("DELETE FROM outbox", ()).unwrap();
    connection
}

#[test]
fn no_commit_takes_more_steps_with_ten_times_the_mail() {
    for (name, work) in WORKS {
        let [small, large] = [2_000, 20_000].map(|size| {
            let mut connection = with_tasks(size);
            let steps = count_steps(&mut connection);
            assert!(commit(&connection, work), "{name} has left nothing for later");
            let first = steps.swap(0, Relaxed);
            commit(&connection, deferred::resume);
            first.max(steps.load(Relaxed))
        });
        assert!(2 * large <= 3 * small, "{name}: {small} steps, then {large}");
    }
}

#[test]
fn two_works_in_a_row_end_as_they_would_in_one_commit() {
    // A collab that has been removed takes no further work.
    let firsts = WORKS.iter().filter(|(name, _)| *name != "removing");
    for (first_name, first) in firsts.clone() {
        for (second_name, second) in firsts.clone() {
            let [spread, at_once] = [with_tasks(900), with_tasks(900)];
            let untouched = contents(&spread);
            commit(&spread, first);
            commit(&spread, second);
            drain(&spread);
            let both = |tx: &Tx| tx.without_row_limit(|| first(tx).and_then(|()| second(tx)));
            assert!(!commit(&at_once, both));

            assert!(contents(&spread) != untouched, "{first_name} has changed nothing");
            assert!(contents(&spread) == contents(&at_once), "{first_name}, then {second_name}");
        }
    }
}

#[test]
fn only_other_collabs_are_pushed_during_a_sweep_and_at_a_flat_cost() {
    let [small, large] = [2_000, 20_000].map(|size| {
        let mut connection = filled(size);
        let steps = count_steps(&mut connection);
        assert!(commit(&connection, |tx| inbox::mute(tx, BUSY, &bo())));

        let tx = &Tx::new(&connection, None, &Station, Cursor::default());
        let from_start = (Stage::AtStation, Cursor::default());
        steps.store(0, Relaxed);
        let backlog = inbox::backlog(tx, &bo(), from_start, &BTreeSet::new()).unwrap();
        let newest = inbox::newest_waking(tx, &bo(), &BTreeSet::new()).unwrap().unwrap();
        let steps = steps.load(Relaxed);

        assert_eq!(backlog.len(), inbox::BACKLOG_ENTRIES);
        for cursor in backlog.into_iter().map(|(cursor, _)| cursor).chain([newest]) {
            assert_ne!(
                tx.value::<CollabId>("SELECT collab FROM inbox WHERE cursor = ?", [cursor]),
                Ok(BUSY)
            );
        }
        steps
    });
    assert!(2 * large <= 3 * small, "{small} steps, then {large}");
}

#[test]
fn toggling_a_mute_piles_up_no_sweeps_and_holds_up_no_other() {
    let connection = filled(9_000);
    let tx = &Tx::new(&connection, None, &Station, Cursor::default());
    let sweeps_of = |collab| -> u32 {
        tx.value("SELECT count(*) FROM sweep WHERE collab = ?", [collab]).unwrap()
    };
    for _ in 0..100 {
        commit(&connection, |tx| inbox::mute(tx, BUSY, &bo()));
        commit(&connection, |tx| inbox::unmute(tx, BUSY, &bo()));
    }
    assert_eq!(sweeps_of(BUSY), 3);

    // The first of these uses up the commit's rows, so the second is left for later.
    commit(&connection, |tx| deferred::resume(tx).and_then(|()| inbox::mute(tx, RARE, &bo())));
    assert_eq!(sweeps_of(RARE), 1);
    commit(&connection, deferred::resume);
    commit(&connection, deferred::resume);
    assert_eq!((sweeps_of(BUSY), sweeps_of(RARE)), (3, 0));

    drain(&connection);
    let sql = "SELECT count(*) FROM inbox CROSS JOIN message ON id = message
               WHERE inbox.collab = ? AND stage = 1 AND urgency != ? AND from_station IS NOT NULL";
    assert_eq!(tx.value::<u32>(sql, (BUSY, Urgency::Missed)).unwrap(), 0);
}

#[test]
fn an_heir_that_reads_during_a_takeover_gets_all_mail_in_order() {
    let connection = filled(900);
    let tx = &Tx::new(&connection, None, &Station, Cursor::default());
    let messages_of = |cursors: Vec<Cursor>| -> Vec<i64> {
        let sql = "SELECT message FROM inbox WHERE cursor = ?";
        cursors.iter().map(|cursor| tx.value(sql, [cursor]).unwrap()).collect()
    };
    let unread = Filter { collab: Some(BUSY), unread: true };
    let start = Cursor::default();
    let mut expected = messages_of(inbox::page(tx, &bo(), unread, Some(start), 900).unwrap());

    let mut is_left = commit(&connection, |tx| inbox::inherit(tx, BUSY, &bo(), &heir()));
    assert!(is_left);
    assert_eq!(inbox::page(tx, &bo(), unread, Some(start), 900), Ok(Vec::new()));
    assert!(inbox::unreported(tx, BUSY, 900).unwrap().is_empty());
    inbox::notify(tx, BUSY, &notices::unmuted(BUSY, 1), &heir(), Urgency::Wake).unwrap();
    // That notice is message 901, and the one that counts the pushed entries follows it.
    expected.extend([901, 902]);

    let mut read = Vec::new();
    loop {
        let after = read.last().copied().unwrap_or(start);
        read.extend(inbox::page(tx, &heir(), unread, Some(after), 900).unwrap());
        if !is_left {
            break;
        }
        is_left = commit(&connection, deferred::resume);
    }
    assert_eq!(messages_of(read), expected);
}

#[test]
fn a_removal_deletes_all_rows_of_its_collab_and_no_later_one() {
    let connection = filled(900);
    let tx = &Tx::new(&connection, None, &Station, Cursor::default());
    let others: u32 = tx.value("SELECT count(*) FROM message WHERE collab != ?", [BUSY]).unwrap();

    assert!(commit(&connection, |tx| retention::remove(tx, BUSY, None)));
    inbox::notify(tx, BUSY, &notices::unmuted(BUSY, 1), &bo(), Urgency::Wake).unwrap();
    drain(&connection);

    let rows = ["message", "inbox", "delivery", "removal"]
        .map(|table| tx.value::<u32>(&format!("SELECT count(*) FROM {table}"), ()).unwrap());
    assert_eq!(rows, [others + 1, others + 1, others, 0]);
}

#[test]
fn a_collab_loads_as_empty_while_its_log_is_removed() {
    let connection = filled(10);
    let tx = &Tx::new(&connection, None, &Station, Cursor::default());
    let sql = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 90)
               INSERT INTO log_entry SELECT ?, n, printf('%064x', n), n, 0, x'', 0, 0, 0, NULL, '{}' FROM numbers";
    tx.execute(sql, [BUSY]).unwrap();

    assert!(commit(&connection, |tx| retention::remove(tx, BUSY, None)));
    assert!(collabs::load(tx, BUSY).unwrap().rows.log.checkpoints.is_empty());
    drain(&connection);
    assert_eq!(tx.value("SELECT count(*) FROM log_entry", ()), Ok(0_u32));
}
