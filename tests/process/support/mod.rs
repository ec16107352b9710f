//! Stations and sessions, as a user's machine would have them.

#[path = "../../../src/cli/demo/client.rs"]
pub mod client;
pub mod fixtures;
pub mod mutation;
#[cfg(unix)]
pub mod plan;
mod session;
mod station;
#[cfg(target_os = "linux")]
pub mod switch;
mod viewer;

use std::time::{Duration, Instant};

use serde_json::{Value, json};
pub use session::Session;
#[cfg(unix)]
pub use station::signal;
pub use station::{BINARY, Station, feed, outcome};
pub use viewer::Viewer;

/// The first `Some` that `probe` gives.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

#[cfg(target_os = "linux")]
pub fn cap(pid: u32, resource: rustix::process::Resource, most: u64) {
    let limit = rustix::process::Rlimit { current: Some(most), maximum: Some(most) };
    rustix::process::prlimit(rustix::process::Pid::from_raw(pid as i32), resource, limit).unwrap();
}

/// A token that no service has issued.
pub fn made_up_key() -> String {
    format!("{}_{}", "ghp", "Zq7xKw2R1".repeat(4))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

/// A collab that the guests have joined, in order.
pub fn gather(manager: &Session, guests: &[&Session]) -> Value {
    gather_in("managed", manager, guests)
}

pub fn gather_in(mode: &str, manager: &Session, guests: &[&Session]) -> Value {
    let create = json!({"mode": mode, "name": "release", "topic": "ship it"});
    let collab = manager.ok("ws_create_collab", create)["collabId"].take();
    for guest in guests {
        manager.ok("ws_invite", json!({"collabId": collab, "targets": [guest.target()]}));
        guest.join(&collab);
    }
    for session in guests.iter().chain([&manager]) {
        until("the roster", || session.entry(&collab)["memberCount"] == guests.len() + 1);
    }
    collab
}

/// ann manages a collab, and bo on another station is its member.
pub fn pair(config: Value) -> (Session, Session, Value) {
    let [ann, bo] = ["ann", "bo"].map(|name| Station::new(name, config.clone()).claude(name));
    let collab = gather(&ann, &[&bo]);
    (ann, bo, collab)
}

/// A dispatch group whose workers are bound, and have been pushed their rules.
pub fn crew(master: &Session, workers: &[Session]) -> Value {
    let create = json!({"mode": "dispatch", "name": "crew", "autoClaim": true});
    let group = master.ok("ws_create_collab", create)["collabId"].take();
    for worker in workers.iter() {
        worker.pushed("dispatch-bound");
    }
    group
}

/// Makes two stations one person's own.
pub fn pair_stations(first: &Station, second: &Station) {
    second.cli(&["pair", &pairing_code(first, &[])]);
}

pub fn pairing_code(station: &Station, options: &[&str]) -> String {
    let offer: Value =
        serde_json::from_str(&station.cli(&[&["pair", "--json"], options].concat())).unwrap();
    text(&offer["code"]).into()
}
