//! Direct mail from a shell, and as a person reads it.

use std::process::Stdio;

use serde_json::json;

use super::{close, open, short_grace};
use crate::support::{Station, Viewer, text, until};

#[test]
fn a_shell_asks_and_gets_the_bare_answer_or_finds_it_in_its_inbox() {
    let station = Station::new("one", short_grace());
    let [back] = open(&station, ["back"]);
    let mut ask = station.command();
    let asking = ask
        .args(["send", "@back", "Which port?", "--wait"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    back.pushed("Which port?");
    back.write_to("cli", "8080");
    let done = asking.wait_with_output().unwrap();
    assert_eq!((done.status.code(), &done.stdout[..]), (Some(0), &b"8080\n"[..]));

    assert!(station.cli(&["send", "@back", "And the host?"]).contains("back@one: "));
    until("the shell's session has closed", || {
        !back.ok("ws_list_hosts", json!({})).to_string().contains("cli-cli")
    });
    back.write_to("cli", "localhost");
    assert!(station.cli(&["inbox"]).contains("localhost"));
}

#[test]
fn the_viewer_and_export_show_a_conversation() {
    let station = Station::new("one", json!({}));
    let [front, back] = open(&station, ["front", "back"]);
    let sent = front.write_to("back", "Which port?");
    back.write_to("front", "It is 8080.");
    let viewer = Viewer::start(&station);
    assert!(viewer.page("/").contains("back+front"));
    let page = viewer.page(&format!("/collab/{}", text(&sent["collabId"])));
    for shown in [page, station.cli(&["export", "@back"]), station.cli(&["export", "back+front"])] {
        assert!(shown.contains("Which port?") && shown.contains("It is 8080."), "{shown}");
    }
}

#[test]
fn a_conversation_that_is_archived_twice_keeps_both_parts() {
    let mut config = short_grace();
    config["messageTtlMs"] = 500.into();
    config["retention"] = json!({"collabs_days": 0, "cleanup_interval_h": 0.00005});
    let station = Station::new("one", config);
    let [front, mut back] = open(&station, ["front", "back"]);
    let archives = || {
        std::fs::read_dir(station.root().join("archive/collabs")).into_iter().flatten().flatten()
    };
    for (round, said) in ["first part", "second part"].into_iter().enumerate() {
        let conversation = front.write_to("back", said)["collabId"].take();
        back.pushed(said);
        close(&back);
        until("it has left the store", || {
            front.call("ws_check_inbox", json!({"collabId": conversation}))["code"]
                == "collab-not-found"
        });
        assert_eq!(archives().count(), round + 1);
        back = back.resume();
        back.status();
    }

    let export = |file: std::fs::DirEntry| {
        station.cli(&["export", file.file_name().to_str().unwrap().trim_end_matches(".json.gz")])
    };
    let all: String = archives().map(export).collect();
    assert!(all.contains("first part") && all.contains("second part"), "{all}");
}
