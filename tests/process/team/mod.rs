//! The board, workers on other stations, spawned workers and files.

mod board;
mod files;
mod grants;
#[cfg(unix)]
pub mod spawning;
#[cfg(unix)]
mod worktrees;

use serde_json::{Value, json};

use crate::support::{Session, Station, items, text, until};

/// Makes the two stations known to each other, and gives the master's these grants.
pub fn allow(master: &Session, station: &Station, grants: &[&str]) {
    let id = id_of(master);
    let address = format!("127.0.0.1:{}", master.station.port);
    station.cli(&["peer", "add", &address]);
    master.station.cli(&["peer", "add", &format!("127.0.0.1:{}", station.port)]);
    master.station.cli(&["peer", "trust", station.read(".waystation/instance-id").trim()]);
    for grant in grants.iter() {
        station.cli(&["peer", "allow", &id, grant]);
    }
}

fn id_of(session: &Session) -> String {
    text(&session.status()["instanceId"]).into()
}

fn open_group(master: &Session) -> Value {
    master.ok("ws_create_collab", json!({"mode": "dispatch", "name": "crew"}))["collabId"].take()
}

pub fn task(master: &Session, group: &Value, id: &str) -> Value {
    let ledger = master.ok("ws_view_ledger", json!({"collabId": group}));
    items(&ledger["tasks"]).iter().find(|task| task["taskId"] == id).cloned().unwrap_or_default()
}

#[track_caller]
fn await_status(master: &Session, group: &Value, id: &str, status: &str) {
    until(&format!("{id} is {status}"), || task(master, group, id)["status"] == status);
}

/// Puts a task on the board, for any worker.
#[track_caller]
fn book(master: &Session, group: &Value, id: &str, mut fields: Value) -> Value {
    let all = json!({"collabId": group, "type": "task", "taskId": id, "text": format!("do {id}"), "toSessionIds": ["any"]});
    fields.as_object_mut().unwrap().extend(all.as_object().unwrap().clone());
    master.ok("ws_send_message", fields)
}

#[track_caller]
fn finish(worker: &Session, group: &Value, id: &str) {
    let result = json!({"collabId": group, "taskId": id, "report": {"summary": format!("made {id}")}, "evidence": {"commit": "4be1c07"}});
    worker.ok("ws_send_message", result);
}

fn refusals(station: &Station) -> u64 {
    let status: Value =
        serde_json::from_str(&station.cli(&["call", "ws_status", r#"{"view":"full"}"#, "--json"]))
            .unwrap();
    status["net"]["refusedFrames"].as_u64().unwrap_or_else(|| panic!("{status}"))
}
