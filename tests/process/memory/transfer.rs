//! Export, and import from an export, another data root or the plugin.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};
use waystation_memory::project::workspace_at;

use super::{all, alone, fact, hit, state, thread_of};
use crate::support::{Station, items};

const PLUGIN: &str = ".dsh/waystone/data";

fn import(station: &Station, from: &Path, flags: &[&str]) -> (bool, Value) {
    let done = station
        .run(&[&["memory", "import", "--json", "--from", from.to_str().unwrap()], flags].concat());
    (done.status.success(), serde_json::from_slice(&done.stdout).unwrap())
}

fn files(dir: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                files(&path)
            } else {
                [(path.display().to_string(), std::fs::read(path).unwrap())].into()
            }
        })
        .collect()
}

fn plugin_file(station: &Station, station_folder: &str, lines: &[Value]) {
    let text: String = lines
        .iter()
        .map(|line| format!("{}\r\n\r\n", line.as_str().map_or(line.to_string(), Into::into)))
        .collect();
    station.write(
        &format!("{PLUGIN}/{station_folder}/v1/assertions/2026-01.jsonl"),
        format!("\u{feff}{text}"),
    );
}

fn line(id: &str, second: u32, kind: &str, body: &str, more: Value) -> Value {
    let ts = format!("2026-01-01T08:00:{second:02}+08:00");
    super::with(
        json!({"v": 1, "id": id, "ts": ts, "sid": "s", "turn": 1, "kind": kind, "body": body, "criteria": "", "topic_id": ""}),
        more,
    )
}

fn shelf_of(folder: &Path) -> String {
    format!("ws/{}", workspace_at(&dunce::canonicalize(folder).unwrap()).key)
}

#[test]
fn the_plugins_files_are_read_whole_and_left_as_they_are() {
    let station = Station::new("one", json!({}));
    let long = "长".repeat(3_000);
    plugin_file(
        &station,
        "global",
        &[line(
            "as_a00001",
            1,
            "rule",
            "所有项目都用 pnpm",
            json!({"source": {"author": "user", "quote": "都用 pnpm"}}),
        )],
    );
    let lines = [
        line("tp_b00001", 1, "topic", "release", json!({})),
        line(
            "as_b00003",
            3,
            "state",
            "tagged",
            json!({"topic_id": "tp_b00001", "next": "publish"}),
        ),
        line("as_b00002", 2, "state", "begun", json!({"topic_id": "tp_b00001", "next": "tag"})),
        line("as_b00004", 4, "state", "finished", json!({"topic": "abc", "next": ""})),
        line("as_b00005", 5, "fact", "outdated", json!({"ts": 1_767_225_605_000u64})),
        line("as_b00006", 6, "expire", "", json!({"target": "as_b00005"})),
        json!("{\"v\": 1, \"id\": \"as_cut"),
        line(
            "as_b00007",
            7,
            "conclusion",
            &long,
            json!({"strength": "measured", "anchor": {"type": "turn"}}),
        ),
        line("as_b00008", 8, "dream", "x", json!({})),
    ];
    plugin_file(&station, &shelf_of(station.home()), &lines);
    let source = station.home().join(PLUGIN);
    let ann = station.claude("ann");
    let before = files(&source);
    assert_eq!(ann.ok("waystone_status", json!({}))["legacyDirs"][0]["records"], 7);
    assert!(
        import(&station, &source, &["--dry-run", "--prune", "--global"]).1["workspaces"][1]["new"]
            == 6
            && all(&ann).is_empty()
    );

    let (ok, report) = import(&station, &source, &["--global"]);
    assert!(
        ok && items(&report["unreadable"]).iter().map(|row| &row["line"]).eq([13, 17].iter()),
        "{report}"
    );
    assert_eq!(all(&ann), ["所有项目都用 pnpm", &long, "finished", "tagged"]);
    let closed = hit(&ann, &json!("as_b00004"));
    assert_eq!(
        [&closed["topicId"], &closed["status"], &closed["updatedAt"]],
        ["tp_a9993e", "closed", "2026-01-01T00:00:04.000Z"]
    );
    assert!(ann.block().contains("release (tp_b00001,"));
    assert!(!import(&station, &source, &["--prune"]).0, "unreadable lines would be lost");
    assert_eq!((files(&source), all(&ann).len()), (before, 4));
}

#[test]
fn a_record_that_is_too_long_for_paired_stations_is_reported_and_left_out() {
    let station = Station::new("one", json!({}));
    let long = line("as_a00001", 1, "fact", &"long ".repeat(52_300), json!({}));
    let short = line("as_a00002", 2, "fact", "short", json!({}));
    plugin_file(&station, &shelf_of(station.home()), &[long, short]);
    let (_, report) = import(&station, &station.home().join(PLUGIN), &[]);
    assert_eq!(report["unreadable"][0]["line"], 1, "{report}");
    assert_eq!(all(&station.claude("ann")), ["short"]);
}

#[test]
fn a_key_without_a_folder_waits_for_one_and_only_a_whole_import_is_pruned() {
    let station = Station::new("one", json!({}));
    for file in ["app/x", "moved/x"].iter() {
        station.write(file, "");
    }
    plugin_file(
        &station,
        &shelf_of(&station.home().join("app")),
        &[line("as_a00001", 1, "fact", "of app", json!({}))],
    );
    plugin_file(
        &station,
        "ws/gone-12345678",
        &[line("as_a00001", 1, "fact", "of gone", json!({}))],
    );
    let source = station.home().join(PLUGIN);
    let (ok, report) = import(&station, &source, &["--workspace", "app", "--prune"]);
    assert!(
        !ok && report["unmatched"] == json!({"gone-12345678": 1}) && files(&source).len() == 2,
        "{report}"
    );

    assert!(
        import(&station, &source, &["--workspace", "gone-12345678=moved", "--prune"]).0
            && !source.exists()
    );
    for (folder, body) in [("app", "of app"), ("moved", "of gone")] {
        let listed = station
            .command()
            .current_dir(station.home().join(folder))
            .args(["memory", "list"])
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&listed.stdout).trim_end().ends_with(body), "{listed:?}");
    }
}

#[test]
fn an_export_or_a_data_root_moves_whole_and_needs_merge_where_there_is_something() {
    let ann = alone(json!({}));
    let thread = thread_of(&ann, state("port", "begun", "parse"));
    ann.remember(json!([{"kind": "state", "topic_id": thread, "body": "parsed\u{200b}", "next": "print"}, fact("needs protoc")]));
    ann.station.cli(&["memory", "add", "--global", "Answer in Chinese"]);
    assert!(ann.station.cli(&["memory", "show", &thread]).contains("[superseded]"));
    ann.station.write("export", ann.station.cli(&["memory", "export", "--global"]));
    let everything = |station: &Station| station.cli(&["memory", "list", "--all", "--json"]);
    let original = everything(&ann.station);
    let home = ann.station.home();
    assert!(
        !import(&Station::new("other", json!({})), &ann.station.root(), &["--prune"]).0,
        "its core is running"
    );
    ann.station.cli(&["core", "stop"]);

    for source in [home.join("export"), ann.station.root()] {
        let other = Station::new("other", json!({}));
        let before = files(&ann.station.root().join("memory"));
        let own: Value =
            serde_json::from_str(&other.cli(&["memory", "add", "--json", "its own"])).unwrap();
        let (ok, refusal) = import(&other, &source, &["--workspace", ".", "--global"]);
        assert!(
            !ok && refusal["hint"].as_str().unwrap().contains("--merge")
                && !everything(&other).contains("Chinese")
        );
        assert!(import(&other, &source, &["--workspace", ".", "--merge", "--global"]).0);
        let mut merged: Value = serde_json::from_str(&everything(&other)).unwrap();
        merged["hits"].as_array_mut().unwrap().retain(|hit| hit["id"] != own["accepted"][0]);
        assert_eq!(merged["hits"], serde_json::from_str::<Value>(&original).unwrap()["hits"]);
        assert_eq!(files(&ann.station.root().join("memory")), before);
    }
    assert!(
        !import(&ann.station, &ann.station.root(), &["--prune"]).0
            && everything(&ann.station) == original
    );
}

#[test]
fn endings_hold_in_any_order_and_an_export_from_elsewhere_needs_its_folder() {
    let ann = Station::new("one", json!({})).claude("ann");
    let ids = ann.remember(json!([fact("kept"), fact("withdrawn")]));
    ann.remember(json!([{"retracts": ids[1]}]));
    let reversed =
        ann.station.cli(&["memory", "export"]).lines().rev().collect::<Vec<_>>().join("\n");
    drop(ann);
    let other = Station::new("two", json!({}));
    let file = other.home().join("notes.jsonl");
    other.write("notes.jsonl", "oops");
    assert_eq!(import(&other, &file, &["--workspace", "."]).1["unreadable"][0]["line"], 1);
    other.write("notes.jsonl", reversed);
    assert!(!import(&other, &file, &["--prune"]).0 && file.exists());
    assert!(import(&other, &file, &["--workspace", "."]).0);
    assert_eq!(all(&other.claude("bo")), ["kept"]);
}

#[test]
fn the_plugin_may_expire_a_global_rule_from_a_workspace_and_leave_next_out() {
    let station = Station::new("one", json!({}));
    plugin_file(&station, "global", &[line("as_a00001", 1, "rule", "expired", json!({}))]);
    let mut open = line("as_b00002", 3, "state", "open", json!({"topic": "abc"}));
    open.as_object_mut().unwrap().remove("next");
    plugin_file(
        &station,
        &shelf_of(station.home()),
        &[line("as_b00001", 2, "expire", "", json!({"target": "as_a00001"})), open],
    );
    assert!(import(&station, &station.home().join(PLUGIN), &["--global"]).0);
    let ann = station.claude("ann");
    assert_eq!(
        (all(&ann), hit(&ann, &json!("as_b00002"))["status"].take()),
        (vec!["open".into()], json!("active"))
    );
}

#[test]
fn global_rules_are_exported_and_imported_only_when_asked_for() {
    let [old, new] = ["old", "new"].map(|name| Station::new(name, json!({})));
    old.cli(&["memory", "add", "Never force-push", "--global"]);
    old.cli(&["memory", "add", "Sign commits"]);
    assert!(!old.cli(&["memory", "export"]).contains("force-push"));
    new.write("notes.jsonl", old.cli(&["memory", "export", "--global"]));
    let file = new.home().join("notes.jsonl");
    let (ok, report) = import(&new, &file, &["--workspace", "."]);
    assert!(
        ok && report["globalLeftOut"] == 1 && !new.cli(&["memory", "list"]).contains("force-push")
    );
    assert!(!import(&new, &file, &["--workspace", ".", "--prune"]).0 && file.exists());
    assert!(import(&new, &file, &["--workspace", ".", "--global"]).0);
    assert!(new.cli(&["memory", "list"]).contains("Never force-push"));
}

#[test]
fn the_plugins_files_are_pointed_out_in_the_folder_that_is_in_use() {
    let station = Station::new("one", json!({}));
    station.write(
        "own/ws/0123456789ab/v1/assertions/2026-01.jsonl",
        line("as_a00001", 1, "fact", "x", json!({})).to_string(),
    );
    let ann = station.claude_with("ann", &[("WAYSTONE_DATA_DIR", "~/own")]);
    assert_eq!(ann.ok("waystone_status", json!({}))["legacyDirs"][0]["records"], 1);
}
