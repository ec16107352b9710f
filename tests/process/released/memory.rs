//! The memory that release 0.2 stored.

use std::fs;

use serde_json::{Value, json};

use super::copy;
use crate::support::{
    Session, Station,
    fixtures::{fixture, lines},
    items, made_up_key, text,
};

/// What the fixture has in the place of a key. It is as long as the made-up one.
const PLACEHOLDER: &str = "PLACEHOLDERxxxxxxxxxxxxxxxxxxxxxxxxxxxxx";

/// The fixture's data root, with `secret` in its records and its project in the home folder.
fn upgraded(secret: &str) -> Station {
    let station = Station::new("desk", json!({}));
    copy(&fixture("memory/root"), &station.root());
    let file = station.root().join("memory/memory.db");
    let mut bytes = fs::read(&file).unwrap();
    for at in memchr::memmem::find_iter(&bytes.clone(), PLACEHOLDER) {
        bytes[at..at + PLACEHOLDER.len()].copy_from_slice(secret.as_bytes());
    }
    fs::write(&file, bytes).unwrap();
    let home = dunce::canonicalize(station.home()).unwrap();
    let sql = "UPDATE workspace SET root = ? WHERE root = '/srv/shop'";
    assert_eq!(rusqlite::Connection::open(file).unwrap().execute(sql, [home.to_str()]), Ok(1));
    station.write("build.sh", "#!/bin/sh\n# moved down\nmake all\n");
    station
}

fn listed(station: &Station) -> Vec<Value> {
    let listed: Value =
        serde_json::from_str(&station.cli(&["memory", "list", "--all", "--json"])).unwrap();
    items(&listed["hits"]).into()
}

fn id_of(station: &Station, words: &str) -> String {
    let hits = listed(station);
    text(&hits.iter().find(|hit| text(&hit["body"]).contains(words)).unwrap()["id"]).into()
}

#[test]
fn it_opens_with_every_record_and_status_and_its_workspace_learns_its_folder() {
    let station = upgraded(PLACEHOLDER);
    let gist = |hit: &Value| ["id", "kind", "scope", "status"].map(|field| hit[field].clone());
    let then: Vec<_> = lines("memory/listed.jsonl").iter().map(gist).collect();
    assert_eq!(listed(&station).iter().map(gist).collect::<Vec<_>>(), then);
    assert!(listed(&station).iter().all(|hit| hit["stale"].is_null()));
    let sorted = |lines: Vec<Value>| {
        let mut records: Vec<_> = lines.iter().map(|line| line["record"].to_string()).collect();
        records.sort();
        records
    };
    let exported = station.cli(&["memory", "export", "--all"]);
    let exported = exported.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(sorted(exported), sorted(lines("memory/export.jsonl")));

    let ann = station.claude("ann");
    ann.status();
    assert!(ann.block().contains("payments are done"));
    ann.remember(json!([{"kind": "state", "topic": "checkout", "body": "all done", "next": ""}]));
    assert_eq!(ann.recall(json!({"topic": "checkout"})), ["all done"]);
    station.cli(&["memory", "add", &id_of(&station, "production database")]);
    assert!(ann.block().contains("production database"), "a rule that had expired is restored");
    let notes = station.claude_with("bo", &[("WAYSTONE_WORKSPACE", "notes")]);
    notes.status();
    assert!(notes.block().contains("Prefer small commits (criteria: it was kept) (unverified"));
    station.assert_sound();
}

#[test]
fn its_secrets_and_whole_sentences_reach_no_model_and_doctor_has_them_erased() {
    let key = made_up_key();
    let station = upgraded(&key);
    let ann = station.claude("ann");
    let recalled = ann.ok("waystone_recall", json!({"include_expired": true})).to_string();
    for given in [ann.block(), recalled, station.cli(&["memory", "list"])] {
        assert!(
            given.contains("staging account") && given.contains("Release with [masked]"),
            "{given}"
        );
        assert!(
            [&key, "orders", "订单", "首页"].iter().all(|part| !given.contains(part)),
            "{given}"
        );
    }
    assert!(!station.files_with(&key).is_empty(), "the migration deletes no record");

    let said = station.operate(&["doctor"]).1;
    let command =
        said.split_once("`waystation memory forget").unwrap().1.split_once('`').unwrap().0;
    let ids: Vec<_> = command.split_whitespace().collect();
    assert_eq!(ids.len(), 2, "{said}");
    station.cli(&["memory", "add", "always use the staging account"]);
    station.cli(&[&["memory", "forget", "--yes"], &ids[..]].concat());
    assert!(ann.block().contains("staging account"), "the copy that doctor advises stays");
    station.assert_no_file_has(&key);
    assert!(!station.operate(&["doctor"]).1.contains("secret"));
}

#[test]
fn the_text_of_an_entry_that_it_signed_stays_only_in_the_log_and_reaches_no_workspace_again() {
    let station = upgraded(PLACEHOLDER);
    let said = station.cli(&["memory", "forget", &id_of(&station, "tangerineotter"), "--yes"]);
    assert!(said.contains("release 0.2 shared"), "{said}");
    assert_eq!(station.files_with("tangerineott"), [station.root().join("station.db")]);

    let author = &lines("memory/export.jsonl")
        .into_iter()
        .find(|line| line["record"]["shared"].is_object())
        .unwrap();
    let id = text(&author["record"]["session"]);
    let mut bridge = station.command();
    bridge.env("WAYSTATION_SESSION_ID", id).env("WAYSTONE_WORKSPACE", "elsewhere");
    let elsewhere = Session::start(&station, bridge, "plain", "ann", id);
    assert_eq!(elsewhere.entry(&author["record"]["shared"]["collabId"])["sessionState"], "member");
    assert_eq!(elsewhere.recall(json!({"include_expired": true})), ["Call me captain"]);
}
