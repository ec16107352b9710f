//! The stores and the data root, when something else gets at them while a core runs.

use std::{fs, net::UdpSocket};

use serde_json::json;

use crate::support::{Station, Viewer, gather, until};

fn has_free_port(station: &Station) -> bool {
    UdpSocket::bind(("127.0.0.1", station.port)).is_ok()
}

#[test]
fn no_send_is_accepted_into_a_store_that_was_deleted_or_truncated() {
    for is_deleted in [true, false] {
        let station = Station::new("one", json!({}));
        let ann = station.plain("ann");
        let bo = station.plain("bo");
        let collab = gather(&ann, &[&bo]);
        ann.send(&collab, "only in the log");
        let core = station.core_pid();
        if is_deleted {
            fs::remove_file(station.root().join("station.db")).unwrap();
        } else {
            station.write(".waystation/station.db", "");
        }
        let answer = ann.call("ws_send_message", json!({"collabId": collab, "text": "lost"}));
        assert_eq!(answer["ok"], false, "{answer}");
        until("the core has stopped", || station.core_pid() != core);
        let status = station.plain("cy").call("ws_status", json!({}));
        assert_eq!(status["ok"], is_deleted, "only a deleted store is started afresh: {status}");
        assert_eq!(station.files_with("only in the log").len(), 1, "the log is kept");
    }
}

#[test]
fn no_record_is_accepted_into_a_memory_that_was_truncated() {
    let station = Station::new("one", json!({}));
    let ann = station.plain("ann");
    ann.remember(json!([{"kind": "fact", "body": "only in the log"}]));
    station.write(".waystation/memory/memory.db", "");
    let answer = ann.call("waystone_write", json!({"records": [{"kind": "fact", "body": "lost"}]}));
    assert!(answer.to_string().contains("damaged"), "{answer}");
    station.cli(&["core", "stop"]);
    assert_eq!(station.operate(&["memory", "list"]).0, 1);
    assert_eq!(
        station.files_with("only in the log"),
        [station.root().join("memory/memory.db-wal")]
    );
}

#[test]
fn a_core_and_a_viewer_end_with_their_data_root() {
    let station = Station::new("one", json!({"persistentCore": true}));
    station.cli(&["core", "start"]);
    let viewer = Viewer::start(&station);
    assert!(!has_free_port(&station));
    fs::rename(station.root(), station.home().join("moved")).unwrap();
    until("the port is free", || has_free_port(&station));
    until("the viewer has ended", || std::net::TcpStream::connect(&viewer.host).is_err());
    assert!(!station.root().exists());
}

#[test]
fn a_core_that_has_lost_its_lock_makes_way_for_the_next() {
    let station = Station::new("one", json!({"persistentCore": true}));
    station.cli(&["core", "start"]);
    fs::remove_dir_all(station.root().join("run")).unwrap();
    station.cli(&["core", "start"]);
    let next = station.core_pid();
    until("the first has stopped", || {
        station.read(".waystation/logs/core.log").contains("the core has stopped")
    });
    assert_eq!(station.plain("ann").status()["core"]["pid"], json!(next));
}

#[test]
fn a_store_that_another_machine_has_open_is_left_alone() {
    let station = Station::new("one", json!({}));
    station.cli(&["status"]);
    station.cli(&["core", "stop"]);
    assert!(!station.root().join("station.db-owner").exists(), "a clean stop frees the store");
    let owner = |is_on_network: bool| {
        let owner = json!({"host": "desk", "machine": "1", "isOnNetwork": is_on_network});
        station.write(".waystation/station.db-owner", owner.to_string());
    };
    owner(true);
    station.write(".waystation/run/core.json", "theirs");
    for command in
        ["status", "core run", "export release", "doctor", "uninstall --purge-data --yes"]
    {
        let (code, told) = station.operate(&command.split(' ').collect::<Vec<_>>());
        assert!(code == 1 && told.contains("another machine"), "{command}: {told}");
    }
    assert_eq!(station.read(".waystation/run/core.json"), "theirs");
    assert!(!station.root().join("station.db-wal").exists());

    // That is how a backup looks that was taken on another machine's own disk.
    owner(false);
    station.cli(&["status"]);
}

#[test]
fn a_config_that_is_a_link_to_nothing_starts_no_core() {
    let station = Station::new("one", json!({}));
    let config = station.root().join("config.json");
    fs::remove_file(&config).unwrap();
    std::os::unix::fs::symlink(station.home().join("unmounted/config.json"), config).unwrap();
    let (code, told) = station.operate(&["core", "start"]);
    assert!(code == 1 && told.contains("config.json cannot be read"), "{told}");
}
