//! What a release stored, sent and offered, which every later one must still take. No fixture ever changes.

mod first;
mod memory;

use std::{fs, path::Path};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use waystation_protocol::ipc::{ToClient, ToCore};

use crate::support::{
    Session, Station,
    fixtures::{fixture, lacks, lines},
    items, text,
};

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        fs::copy(from, to).unwrap();
        return;
    }
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().flatten() {
        copy(&entry.path(), &to.join(entry.file_name()));
    }
}

#[test]
fn a_data_root_gives_the_answers_that_it_gave_and_its_board_goes_on() {
    let station = Station::new("desk", json!({"retention": {"dry_run": true}}));
    copy(&fixture("root"), &station.root());
    let open = |name: &str, role| {
        let mut bridge = station.command();
        let id = format!("cli-{name}");
        bridge.envs([
            ("WAYSTATION_SESSION_ID", &*id),
            ("WAYSTATION_SESSION_NAME", name),
            ("WAYSTATION_ROLE", role),
            ("WAYSTONE_WORKSPACE", "shop"),
        ]);
        Session::start(&station, bridge, "plain", name, &id)
    };
    let ann = open("ann", "master");
    let bo = open("bo", "worker");
    let answers = lines("answers.jsonl");
    for answer in &answers {
        let session = if answer["session"] == "ann" { &ann } else { &bo };
        let now = session.ok(text(&answer["tool"]), answer["arguments"].clone());
        assert_eq!(lacks(&now, &answer["result"]), None, "{}", answer["tool"]);
    }
    let file = bo.inbox().into_iter().find_map(|entry| entry["files"].get(0).cloned()).unwrap();
    assert_eq!(fs::read(text(&file["path"])).unwrap(), b"the notes\n");
    assert!(station.cli(&["peer", "list"]).contains("trusted  dispatch"));
    let group = &answers[2]["arguments"]["collabId"];
    bo.ok(
        "ws_send_message",
        json!({"collabId": group, "type": "result", "taskId": "B", "text": "made B"}),
    );
    assert!(bo.texts().contains(&"do C".into()));
}

#[test]
fn an_export_of_memory_can_be_imported() {
    let station = Station::new("desk", json!({}));
    station.cli(&[
        "memory",
        "import",
        "--global",
        "--from",
        fixture("memory-export.jsonl").to_str().unwrap(),
    ]);
    assert_eq!(
        station.cli(&["memory", "export", "--all"]).lines().count(),
        lines("memory-export.jsonl").len()
    );
}

#[test]
fn local_frames_are_read_whole() {
    fn check<T: DeserializeOwned + Serialize>(name: &str) {
        for frame in lines(name) {
            let read: T = serde_json::from_str(&frame.to_string())
                .unwrap_or_else(|error| panic!("{frame}: {error}"));
            assert_eq!(lacks(&json!(read), &frame), None);
        }
    }
    check::<ToCore>("to-core.jsonl");
    check::<ToClient>("to-client.jsonl");
}

/// Panics unless `now` takes all that `then` took.
fn assert_takes_all(place: &str, now: &Value, then: &Value) {
    let listed = |schema: &Value, key| schema[key].as_array().cloned().unwrap_or_default();
    assert_eq!(now["type"], then["type"], "{place}");
    // A `ws_decide` without its choice was always refused.
    let was_needed = |name: &Value| listed(then, "required").contains(name) || name == "choice";
    assert!(listed(now, "required").iter().all(was_needed), "{place}");
    let mut choices = listed(then, "enum");
    if place == "ws_decide.choice" {
        // The others were listed, but always refused.
        choices.retain(|choice| choice == "terminate");
    }
    if !now["enum"].is_null() {
        assert!(choices.iter().all(|choice| listed(now, "enum").contains(choice)), "{place}");
    }
    for (key, sign) in [
        ("maximum", 1.0),
        ("maxLength", 1.0),
        ("maxItems", 1.0),
        ("minimum", -1.0),
        ("minItems", -1.0),
    ] {
        let bound =
            |schema: &Value| schema[key].as_f64().map_or(f64::INFINITY, |bound| bound * sign);
        assert!(bound(now) >= bound(then), "{place}: {key}");
    }
    for (name, property) in then["properties"].as_object().into_iter().flatten() {
        assert_takes_all(&format!("{place}.{name}"), &now["properties"][name], property);
    }
    for item in then.get("items").iter() {
        assert_takes_all(place, &now["items"], item);
    }
}

#[test]
fn every_tool_takes_the_arguments_that_it_took() {
    let (then, now): (Value, _) = (
        serde_json::from_slice(&fs::read(fixture("tools.json")).unwrap()).unwrap(),
        actors::tools::CATALOGUE.iter().map(|listing| listing.card()).collect::<Vec<_>>(),
    );
    for tool in items(&then) {
        let name = text(&tool["name"]);
        let card =
            now.iter().find(|card| card.name == name).unwrap_or_else(|| panic!("{name} is gone"));
        assert_takes_all(name, &json!(card.schema), &tool["inputSchema"]);
    }
}
