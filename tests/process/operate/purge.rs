//! `purge-data`, and `uninstall --purge-data`.

use std::fs;

use serde_json::json;

use super::exits;
use crate::support::{Station, crew, gather, gather_in, pair, until};

#[test]
fn a_purge_leaves_every_collab_and_keeps_identity_trust_and_memory() {
    let (ann, bo, managed) = pair(json!({}));
    let station = ann.station.clone();
    let forum = gather_in("forum", &bo, &[&ann]);
    crew(&station.master("boss"), &[station.worker("w")]);
    ann.send(&managed, "private words");
    ann.remember(json!([{"kind": "state", "new_topic": "parser", "body": "the lexer is done", "next": "the grammar"}]));
    station.write(".waystation/collabs/node.json", "theirs");
    let identity = ann.status()["instanceId"].take();
    let preview = exits(&station, 0, "purge-data");
    assert!(
        preview.contains("collabs: 3")
            && preview.contains("--yes")
            && ann.entry(&managed).is_object(),
        "{preview}"
    );

    station.write(".waystation/archive/collabs/.tmpAb12Cd", "half an archive");
    exits(&station, 0, "purge-data --yes");
    assert!(!station.root().join("archive").exists());
    assert!(!station.has_core() && !station.root().join("dispatch/state.json").exists());
    assert!(
        !String::from_utf8_lossy(&fs::read(station.root().join("station.db")).unwrap())
            .contains("private words")
    );
    until("bo goes on alone", || {
        bo.entry(&managed)["sessionRole"] == "manager" && bo.entry(&forum)["memberCount"] == 1
    });
    assert_eq!(
        (ann.ok("ws_list_collabs", json!({}))["collabs"].take(), ann.inbox()),
        (json!([]), vec![])
    );
    assert_eq!(
        (ann.status()["instanceId"].take(), ann.recall(json!({"query": "lexer"})).len()),
        (identity, 1)
    );
    assert!(station.cli(&["peer", "list"]).contains("trusted"));
    ann.send(&gather(&ann, &[&bo]), "afresh");
    bo.pushed("afresh");

    let core = station.core_pid();
    let preview = exits(&station, 2, "uninstall --purge-data");
    assert!(preview.contains("would delete") && preview.contains("--yes"), "{preview}");
    assert_eq!((station.core_pid(), ann.recall(json!({"query": "lexer"})).len()), (core, 1));

    station.write(".waystation/station.db-wal.before-1", "old mail");
    exits(&station, 0, "uninstall --purge-data --yes");
    let left: Vec<_> =
        fs::read_dir(station.root()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["collabs"]);
}

#[test]
fn a_damaged_store_is_not_purged() {
    let station = Station::new("one", json!({}));
    station.cli(&["status"]);
    station.cli(&["core", "stop"]);
    station.write(".waystation/station.db", "oops");
    assert!(exits(&station, 1, "purge-data --yes").contains("damaged"));
    assert_eq!(station.read(".waystation/station.db"), "oops");
}
