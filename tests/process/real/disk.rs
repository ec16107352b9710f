use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::support::{
    Station, gather,
    switch::{Undo, run},
    until,
};

fn small_disk(size_mb: u32) -> (TempDir, Undo) {
    let folder = tempfile::tempdir().unwrap();
    run(&format!("mount -t tmpfs -o size={size_mb}m tmpfs {}", folder.path().display()));
    let unmount = Undo(format!("umount --lazy {}", folder.path().display()));
    (folder, unmount)
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_fails_the_send_and_loses_nothing() {
    let (folder, _unmount) = small_disk(8);
    let ann = Station::under(folder.path(), "ann", json!({})).claude("ann");
    let bo = Station::new("bo", json!({})).claude("bo");
    let collab = gather(&ann, &[&bo]);
    let pid = ann.station.core_pid();

    ann.station.write("large", vec![1; 5 << 20]);
    let letter = json!({"collabId": collab, "text": "x", "files": ["large"]});
    let told = ann.refused("file-refused", "ws_send_message", letter);
    assert!(told.contains("Free disk space"), "{told}");

    let ballast = folder.path().join("ballast");
    fs::write(&ballast, vec![1; 8 << 20]).unwrap_err();
    let told = ann.refused(
        "store-failed",
        "ws_send_message",
        json!({"collabId": collab, "text": "refused"}),
    );
    assert!(told.contains("disk is full"), "{told}");
    assert_eq!(bo.send(&collab, "waits for room")["delivery"]["state"], "queued");
    assert_eq!(ann.status()["actorRestarts"], json!({}));

    let (code, told) = ann.station.operate(&["doctor"]);
    assert!(
        code == 1 && told.contains("No space left") && told.contains("free some space"),
        "{told}"
    );

    fs::remove_file(ballast).unwrap();
    ann.send(&collab, "accepted");
    ann.pushed("waits for room");
    until("the mail", || bo.texts() == ["accepted"]);
    assert_eq!(ann.station.core_pid(), pid);
}

#[test]
#[ignore = "needs root"]
fn a_read_only_root_is_named_and_loses_nothing() {
    let (folder, _unmount) = small_disk(16);
    let station = Station::under(folder.path(), "ann", json!({}));
    let ann = station.plain("ann");
    let bo = station.plain("bo");
    let collab = gather(&ann, &[&bo]);
    ann.send(&collab, "kept");
    station.cli(&["core", "stop"]);
    station.bin();

    run(&format!("mount -o remount,ro {}", folder.path().display()));
    let told = ann.refused(
        "core-startup-failed",
        "ws_send_message",
        json!({"collabId": collab, "text": "refused"}),
    );
    let (code, doctor) = station.operate(&["doctor"]);
    assert!(
        code == 1 && [&told, &doctor].iter().all(|said| said.contains("Read-only file system")),
        "{told}\n{doctor}"
    );
    assert!(station.cli(&["export", "release"]).contains("kept"));
    run(&format!("mount -o remount,rw {}", folder.path().display()));
    until("a core is back", || bo.call("ws_status", json!({}))["ok"] == true);
    assert_eq!(bo.texts(), ["kept"]);
}

#[test]
#[ignore = "needs root"]
fn a_file_that_does_not_fit_holds_up_no_later_one_and_arrives_once_there_is_room() {
    let (folder, _unmount) = small_disk(32);
    let ann = Station::new("ann", json!({})).claude("ann");
    let bo = Station::under(folder.path(), "bo", json!({})).claude("bo");
    let collab = gather(&ann, &[&bo]);
    let ballast = folder.path().join("ballast");
    fs::write(&ballast, vec![1; 20 << 20]).unwrap();

    let [large, _] = [("large", 16 << 20), ("small", 1 << 10)].map(|(name, bytes)| {
        ann.station.write(name, vec![1; bytes]);
        let letter =
            json!({"collabId": collab, "text": format!("the {name} one"), "files": [name]});
        ann.ok("ws_send_message", letter)
    });
    bo.pushed("the small one");
    assert_eq!(ann.delivery(&large)["reason"], "transferring");

    fs::remove_file(ballast).unwrap();
    bo.pushed("the large one");
    let entry = bo.inbox().into_iter().find(|entry| entry["text"] == "the large one").unwrap();
    let path = entry["files"][0]["path"].as_str().unwrap();
    assert_eq!(fs::metadata(path).unwrap().len(), 16 << 20);
}
