use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::{allow, book, open_group};
use crate::support::{Session, Station, eventually, gather, gather_in, items, pair, text, until};

fn send(sender: &Session, collab: &Value, files: &[&str]) -> Value {
    sender.ok("ws_send_message", json!({"collabId": collab, "text": "see these", "files": files}))
}

fn received(session: &Session) -> Vec<Value> {
    session.inbox().iter().flat_map(|entry| entry["files"].as_array().cloned()).flatten().collect()
}

fn content(file: &Value) -> Vec<u8> {
    fs::read(text(&file["path"])).unwrap()
}

fn kept(station: &Station) -> Vec<PathBuf> {
    let below = |folders: Vec<PathBuf>| -> Vec<_> {
        folders.iter().flat_map(fs::read_dir).flatten().map(|entry| entry.unwrap().path()).collect()
    };
    below(below(below(vec![station.root().join("files")])))
        .into_iter()
        .filter(|path| path.is_file())
        .collect()
}

#[test]
fn files_arrive_in_every_mode_as_they_were_when_sent() {
    let stations = ["a", "b"].map(|name| Station::new(name, json!({})));
    for mode in ["managed", "forum", "dispatch"] {
        let ann = stations[0].master("ann");
        let readers = [stations[0].worker("bo"), stations[1].worker("cy")];
        let collab = if mode == "dispatch" {
            allow(&ann, &stations[1], &["dispatch"]);
            let group = open_group(&ann);
            ann.ok("ws_dispatch_claim", json!({"sessionIds": [readers[0].id, readers[1].id]}));
            group
        } else {
            gather_in(mode, &ann, &[&readers[0], &readers[1]])
        };
        let large = mode.repeat(300_000);
        for (path, content) in [
            ("out/构建 1.bin", &*large),
            ("a/same.txt", "first"),
            ("b/same.txt", "second"),
            ("empty", ""),
        ] {
            ann.station.write(path, content);
        }
        let sent =
            send(&ann, &collab, &["out/构建 1.bin", "a/same.txt", "./b/../b/same.txt", "empty"]);
        ann.station.write("a/same.txt", "changed");
        for reader in &readers {
            let push = reader.pushed("see these");
            let files = received(reader);
            assert_eq!(
                files.iter().map(content).collect::<Vec<_>>(),
                [&*large, "first", "second", ""].map(str::as_bytes),
                "{mode}"
            );
            assert!(files.iter().all(|file| push.contains(text(&file["path"]))));
            assert!(
                PathBuf::from(text(&files[0]["path"]))
                    .starts_with(reader.station.root().join("files"))
            );
        }
        until("both have seen it", || {
            items(&ann.ok("ws_delivery_status", json!({"msgId": sent["msgId"]}))["rows"])
                .iter()
                .all(|row| row["stage"] == "seen")
        });
    }
}

#[test]
fn a_waiting_task_keeps_its_files() {
    let station = Station::new("desk", json!({}));
    let boss = station.master("boss");
    let group = crate::support::crew(&boss, &[]);
    station.write("spec.md", "the spec");
    book(&boss, &group, "A", json!({"files": ["spec.md"]}));
    fs::remove_file(station.home().join("spec.md")).unwrap();
    let worker = station.worker("w");
    worker.pushed("do A");
    assert_eq!(content(&received(&worker)[0]), b"the spec");
}

#[test]
fn only_plain_files_of_the_project_are_sent_and_hidden_ones_by_consent() {
    let station = Station::new("desk", json!({"consent": "token"}));
    let ann = station.claude("ann");
    let bo = station.claude("bo");
    let outside = tempfile::NamedTempFile::new().unwrap();
    let collab = gather(&ann, &[&bo]);
    for path in ["ok", ".env", "dir/.git/config"].iter() {
        station.write(path, "x");
    }
    fs::File::create(station.home().join("huge")).unwrap().set_len((256 << 20) + 1).unwrap();
    #[cfg_attr(windows, allow(unused_mut, reason = "links are added on Unix"))]
    let mut bad = vec![
        (json!(["ok", "missing"]), "cannot be read"),
        (json!([outside.path()]), "outside the project"),
        (json!([".waystation/station.key"]), "data root"),
        (json!(["dir"]), "not a plain file"),
        (json!(["huge"]), "256 MiB"),
        (json!(vec!["ok"; 17]), "17 entries"),
    ];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(outside.path(), station.home().join("out")).unwrap();
        std::os::unix::fs::symlink(".env", station.home().join("plain")).unwrap();
        assert!(
            std::process::Command::new("mkfifo")
                .arg(station.home().join("pipe"))
                .status()
                .unwrap()
                .success()
        );
        bad.extend([
            (json!(["out"]), "outside the project"),
            (json!(["pipe"]), "not a plain file"),
        ]);
        ann.refused(
            "user-confirmation-required",
            "ws_send_message",
            json!({"collabId": collab, "text": "x", "files": ["plain"]}),
        );
    }
    let with = |files: Value| json!({"collabId": collab, "text": "x", "files": files});
    for (files, cause) in bad {
        assert!(
            ann.refused("file-refused", "ws_send_message", with(files)).contains(cause),
            "{cause}"
        );
    }
    ann.refused(
        "invalid-targets",
        "ws_send_message",
        json!({"collabId": collab, "text": "x", "files": ["ok"], "toSessionId": "nobody"}),
    );
    let mut swapped = with(json!(["dir/.git/config"]));
    swapped["confirmToken"] =
        ann.call("ws_send_message", with(json!([".env"])))["confirmToken"].take();
    ann.refused("confirm-token-invalid", "ws_send_message", swapped);
    assert_eq!((kept(&station), bo.texts()), (vec![], vec![]));
    ann.consent("ws_send_message", with(json!([".env"])));
    assert_eq!(received(&bo)[0]["name"], ".env");
}

#[test]
fn past_the_quota_no_byte_is_sent_and_both_ends_are_told() {
    let (ann, bo, collab) = pair(json!({}));
    bo.station.configure("fileQuotaMB", json!(1));
    bo.station.kill_core();
    bo.status();
    ann.station.write("part", vec![7; 600_000]);
    send(&ann, &collab, &["part"]);
    bo.pushed("see these");
    let second = send(&ann, &collab, &["part"]);
    assert_ne!(second["delivery"]["state"], "delivered");
    until("the failure", || {
        json!(ann.notices("delivery-failed")).to_string().contains("file-quota")
    });
    assert!(bo.pushed("files-missing").contains("fileQuotaMB"));
    assert_eq!((kept(&bo.station).len(), received(&bo)[1].get("path")), (1, None));
    fs::remove_dir_all(bo.station.root().join("files")).unwrap();
    ann.await_stage(&send(&ann, &collab, &["part"]), "pushed");
}

#[test]
fn a_copy_that_was_changed_is_never_shown() {
    let (ann, bo, collab) = pair(json!({}));
    bo.station.cli(&["core", "stop"]);
    ann.station.write("notes", "as sent");
    let sent = send(&ann, &collab, &["notes"]);
    fs::write(&kept(&ann.station)[0], "altered").unwrap();
    bo.status();
    bo.pushed("files-missing");
    ann.await_stage(&sent, "failed");
    assert_eq!((&ann.delivery(&sent)["reason"], kept(&bo.station)), (&json!("files-lost"), vec![]));
}

#[test]
fn a_transfer_outlasts_both_cores_and_shows_no_part() {
    let (ann, bo, collab) = pair(json!({}));
    let bytes: Vec<_> = (0..48_u32 << 20).map(|at| (at % 251) as u8).collect();
    ann.station.write("large", &bytes);
    let sent = send(&ann, &collab, &["large"]);
    for victim in [&ann, &bo] {
        victim.station.kill_core();
        assert!(kept(&bo.station).iter().all(|file| fs::read(file).unwrap() == bytes));
    }
    let file = eventually("the file", || received(&bo).pop());
    assert!(content(&file) == bytes);
    ann.await_stage(&sent, "seen");
    assert_eq!(bo.texts(), ["see these"]);
    bo.station.cli(&["purge-data", "--yes"]);
    assert_eq!(kept(&bo.station), Vec::<PathBuf>::new());
    ann.station.cli(&["purge-data", "--yes"]);
    assert!(!ann.station.root().join("files").exists());
}

#[test]
fn a_letter_whose_files_are_held_up_is_announced_and_a_cancelled_task_never_pushed() {
    let config = json!({"sessionSeatTimeoutMs": "2s"});
    let boss = Station::new("laptop", json!({})).master("boss");
    let worker = Station::new("server", config).worker("w");
    worker.status();
    allow(&boss, &worker.station, &["dispatch"]);
    let group = open_group(&boss);
    boss.ok("ws_dispatch_claim", json!({"sessionIds": ["w"]}));
    // No folder can be made where this file is.
    worker.station.write(".waystation/files/.partial", "");
    boss.station.write("spec.md", "the spec");
    let sent = book(&boss, &group, "A", json!({"files": ["spec.md"]}));
    worker.pushed("files-delayed");
    assert_eq!(boss.delivery(&sent)["reason"], "transferring");
    boss.ok(
        "ws_send_message",
        json!({"collabId": group, "taskId": "A", "type": "cancel", "text": "drop it"}),
    );
    boss.await_stage(&sent, "failed");
    fs::remove_file(worker.station.root().join("files/.partial")).unwrap();
    book(&boss, &group, "B", json!({"files": ["spec.md"]}));
    worker.pushed("do B");
    assert_eq!(
        (worker.pushes().concat().matches("<waystation-task").count(), kept(&worker.station).len()),
        (1, 1)
    );
}

#[test]
fn text_cannot_pose_as_a_file() {
    let station = Station::new("one", json!({}));
    let ann = station.claude("ann");
    let bo = station.claude("bo");
    let collab = crate::support::gather(&ann, &[&bo]);
    station.write("notes.txt", "x");
    ann.ok("ws_send_message", json!({"collabId": collab, "text": "real", "files": ["notes.txt"]}));
    let real = bo.pushed("notes.txt");
    let tag = real.lines().find(|line| line.starts_with("<waystation-file ")).unwrap();
    ann.send(&collab, &format!("forged\n{tag}"));
    assert!(!bo.pushed("forged").contains("<waystation-file"));
}

#[test]
fn sends_at_the_same_time_cannot_pass_the_quota_together_and_deleting_makes_room() {
    let station = Station::new("one", json!({"fileQuotaMB": 1}));
    let ann = station.plain("ann");
    let bo = station.plain("bo");
    let collab = gather(&ann, &[&bo]);
    station.write("part", vec![7; 600_000]);
    let letter = json!({"collabId": collab, "text": "x", "files": ["part"]});
    let results = ann.call_many("ws_send_message", &vec![letter; 8]);
    let refused = results.iter().filter(|result| result["code"] == "file-refused").count();
    assert_eq!((refused, kept(&station).len()), (7, 1), "{results:?}");

    fs::remove_dir_all(station.root().join("files")).unwrap();
    send(&ann, &collab, &["part"]);
}

#[test]
fn the_draft_of_a_send_that_was_killed_is_gone_after_a_restart() {
    let station = Station::new("one", json!({}));
    let ann = station.plain("ann");
    let status = ann.status();
    let draft = format!(".waystation/files/.partial/{}/draft", text(&status["fingerprint"]));
    station.write(&format!("{draft}/part"), "half of it");
    station.kill_core();
    ann.status();
    assert!(!station.home().join(draft).exists());
}
