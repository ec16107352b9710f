//! `doctor`.

use std::net::UdpSocket;

use serde_json::{Value, json};

use super::exits;
use crate::support::{Station, items};

/// The checks called `name`, as text.
#[track_caller]
fn checked(station: &Station, code: i32, name: &str) -> String {
    let report: Value = serde_json::from_str(&exits(station, code, "doctor --json")).unwrap();
    let checks = items(&report["checks"]);
    assert!(
        checks.iter().all(|check| (check["status"] == "ok") != check["fix"].is_string()),
        "{report}"
    );
    checks.iter().filter(|check| check["name"] == name).map(Value::to_string).collect()
}

#[test]
fn a_sound_station_passes_and_keeps_nothing_of_the_test() {
    for asks in [true, false] {
        let station = Station::new("one", json!({"inviteConfirmation": asks, "colour": 1}));
        let other = Station::new("two", json!({}));
        station.configure("peers", json!([format!("127.0.0.1:{}", other.port)]));
        let ann = station.claude("ann");
        let bo = other.claude("bo");
        ann.status();
        bo.status();
        exits(&station, 0, "setup --client claude");
        let told = exits(&station, 0, "doctor");
        for found in [
            "no effect: colour",
            "read by a second session",
            "Claude Code is set up",
            "wakes session \"ann\"",
            "\"two\" at 127.0.0.1 answers, and",
        ] {
            assert!(told.contains(found) && !told.contains('\u{1b}'), "{found}: {told}");
        }
        assert_eq!(
            (ann.ok("ws_list_collabs", json!({}))["collabs"].take(), ann.inbox()),
            (json!([]), vec![])
        );
    }
}

#[test]
fn a_locked_store_fails_with_its_cause_whether_or_not_a_core_runs() {
    let station = Station::new("one", json!({}));
    exits(&station, 0, "doctor");
    let holder = rusqlite::Connection::open(station.root().join("station.db")).unwrap();
    holder.execute_batch("BEGIN EXCLUSIVE").unwrap();
    for _ in 0..2 {
        let told = exits(&station, 1, "doctor");
        assert!(
            told.contains("database is locked") && told.contains("close the other program"),
            "{told}"
        );
        station.kill_core();
    }
    drop(holder);
    exits(&station, 0, "doctor");
}

#[test]
fn a_taken_port_a_lost_hook_and_a_broken_config_each_fail() {
    let station = Station::new("one", json!({}));
    let squatter = UdpSocket::bind(("127.0.0.1", station.port)).unwrap();
    assert!(checked(&station, 1, "ports").contains(&station.port.to_string()));
    drop(squatter);
    station.cli(&["core", "stop"]);

    exits(&station, 0, "setup --client claude");
    let mut settings = station.json(".claude/settings.json");
    settings["hooks"]["Stop"] = json!([]);
    settings["crossSessionInbound"] = "hold".into();
    station.write(".claude/settings.json", settings.to_string());
    assert!(checked(&station, 1, "hooks").contains("setup --client claude"));
    exits(&station, 0, "setup --client claude");
    assert!(checked(&station, 0, "wake").contains("crossSessionInbound"));

    station.write(".waystation/config.json", "{\n\"port\": oops}");
    assert!(checked(&station, 1, "config").contains("line 2"));
}

#[test]
fn the_ports_are_those_of_the_running_core() {
    let station = Station::new("one", json!({}));
    let ann = station.plain("ann");
    ann.status();
    station.configure("listen", json!("127.0.0.2"));
    let (_, told) = station.operate(&["doctor"]);
    assert!(told.contains("still uses") && told.contains("on 127.0.0.1"), "{told}");
}
