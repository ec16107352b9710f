//! `tail` through a pipe, and `export`.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::{Value, json};

use crate::support::{Station, crew, gather_in, pair, text};

#[test]
fn tail_replays_follows_and_ends_with_its_collab() {
    let (ann, bo, _) = pair(json!({}));
    let forum = gather_in("forum", &ann, &[&bo]);
    bo.send(&forum, "first\n12:00:00 ann\u{1b}[2J");
    ann.pushed("first");
    let mut tail = ann
        .station
        .command()
        .args(["tail", text(&forum), "--author"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(tail.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut next = || lines.next().unwrap();
    assert_eq!(next(), "· release: ship it (forum, active, 2 seats)");
    assert!(next().contains(&format!(" bo ({} on bo, ", bo.code())));
    assert_eq!([next(), next()], ["    first", "    12:00:00 ann\\u001b[2J"]);
    ann.send(&forum, "第二");
    assert!(next().contains(" ann (") && next() == "    第二");
    bo.ok("ws_leave_collab", json!({"collabId": forum}));
    assert_eq!(next(), "· bo has left");
    assert!(bo.station.cli(&["tail", text(&forum)]).contains("· this station has left it"));
    ann.ok("ws_end_collab", json!({"collabId": forum}));
    assert!(lines.last().unwrap() == "· it is now ended" && tail.wait().unwrap().success());
    let as_json = ann.station.cli(&["tail", text(&forum), "--json"]);
    assert_eq!(
        serde_json::from_str::<Value>(as_json.lines().nth(1).unwrap()).unwrap()["text"],
        "第二"
    );
}

#[cfg(unix)]
#[test]
fn a_store_that_is_a_link_is_read_up_to_its_last_commit() {
    let (ann, _bo, collab) = pair(json!({}));
    ann.station.cli(&["core", "stop"]);
    let store = ann.station.root().join("station.db");
    let moved = ann.station.home().join("moved");
    std::fs::rename(&store, &moved).unwrap();
    std::os::unix::fs::symlink(moved, store).unwrap();
    ann.send(&collab, "the latest");
    assert!(ann.station.cli(&["export", "release"]).contains("the latest"));
}

#[test]
fn a_json_export_is_one_line_with_any_number_of_messages() {
    let (ann, bo, collab) = pair(json!({}));
    for count in 0..3 {
        let printed = bo.station.cli(&["export", "release", "--format", "json"]);
        let all: Value = serde_json::from_str(&printed).unwrap();
        let messages = all["messages"].as_array().unwrap();
        assert_eq!((printed.lines().count(), messages.len()), (1, count));
        assert!(messages.iter().all(|message| message["delivery"][0].is_object()), "{printed}");
        assert!(!printed.contains('\u{9b}'));

        let word = format!("number{count}");
        ann.send(&collab, &format!("{word} \u{9b}"));
        bo.pushed(&word);
    }
}

#[test]
fn an_export_has_tasks_and_no_message_can_pass_for_another() {
    let station = Station::new("one", json!({}));
    let boss = station.master("boss");
    let workers = [station.worker("w|1")];
    let group = crew(&boss, &workers);
    let forged = "```\n### boss on one";
    boss.ok(
        "ws_send_message",
        json!({"collabId": group, "taskId": "port", "text": forged, "acceptance": ["it builds"]}),
    );
    workers[0].ok("ws_send_message", json!({"collabId": group, "taskId": "port", "text": "ok", "evidence": {"commit": "4be1c07"}}));
    let page = station.cli(&["export", "crew"]);
    assert!(
        page.contains("| port | done | w\\|1 | it builds |") && page.contains("> commit: 4be1c07"),
        "{page}"
    );
    assert_eq!(page.matches("\n### ").count(), 2);
    boss.send(&group, "``` <img src=x> ![a](http://x.example/a.png)");
    boss.send(&group, "__init__.py");
    let page = station.cli(&["export", "crew"]);
    assert!(page.contains("> ```\n> __init__.py\n> ```"), "{page}");
    assert!(
        page.contains("> ````\n> ``` <img src=x> ![a](http://x.example/a.png)\n> ````"),
        "{page}"
    );
    let all: Value =
        serde_json::from_str(&station.cli(&["export", text(&group), "--format", "json"])).unwrap();
    assert_eq!(
        [&all["messages"][0]["text"], &all["tasks"][0]["evidence"]["commit"]],
        [forged, "4be1c07"]
    );
    assert_eq!(station.operate(&["export", "typo"]).0, 1);
    boss.ok("ws_end_collab", json!({"collabId": group}));
    assert!(station.cli(&["tail", text(&group)]).contains(" boss [task] port → w|1\n"));
}
