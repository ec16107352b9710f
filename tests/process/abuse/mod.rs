//! Input that no client would send, and loads that no team would.

mod fuzz;
#[cfg(target_os = "linux")]
mod limits;

use std::thread;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::support::{Station, gather, until};

#[test]
fn thirty_two_writers_beside_readers_and_crashes_lose_nothing() {
    const EACH: usize = 12;

    let station = Station::new("busy", json!({"maxReplyChain": 0}));
    let manager = station.plain("w0");
    let members = Vec::from_iter((1..32).map(|n| station.plain(&format!("w{n}"))));
    let collab = &gather(&manager, &Vec::from_iter(&members));
    let over = CancellationToken::new();
    let records = || manager.ok("waystone_status", json!({}))["records"].as_u64().unwrap() as usize;
    let write = |writer: &crate::support::Session, n| {
        writer.remember(
            json!([{"kind": "fact", "body": format!("{} wrote number {n}", writer.name)}]),
        );
        writer.send(collab, &format!("{} {n}", writer.name));
    };
    thread::scope(|scope| {
        let mut writers = Vec::new();
        for member in members {
            writers.push(scope.spawn(move || {
                for n in 0..EACH {
                    write(&member, n);
                }
                // The session stays open until the end, so that its seat does not lapse.
                member
            }));
        }
        scope.spawn(|| {
            while !over.is_cancelled() {
                station.cli(&["export", "release"]);
                station.cli(&["memory", "search", "wrote"]);
            }
        });
        // The reader must stop even if this thread panics, or the scope would never end.
        let _over = over.drop_guard_ref();
        for n in 0..EACH {
            write(&manager, n);
            until("the others have got as far", || records() >= n * 32);
            if n % 3 == 1 {
                station.kill_core();
            }
        }
        let _members = Vec::from_iter(writers.into_iter().map(|writer| writer.join().unwrap()));
    });
    let texts = manager.texts();
    for writer in 1..32 {
        let prefix = format!("w{writer} ");
        let numbers = texts.iter().filter_map(|text| text.strip_prefix(&prefix));
        let numbers: Vec<usize> = numbers.map(|number| number.parse().unwrap()).collect();
        assert_eq!(numbers, Vec::from_iter(0..EACH));
    }
    assert_eq!(records(), 32 * EACH);
    station.assert_sound();
}
