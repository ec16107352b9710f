//! Direct mail from a shell, and as a person reads it.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::{Value, json};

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
fn two_shells_each_get_the_answer_to_their_own_question_however_long_the_exchange() {
    let station = Station::new("one", json!({"maxReplyChain": 2}));
    let [back] = open(&station, ["back"]);
    for round in 0..3 {
        let shells = ["first", "second"].map(|which| {
            let question = format!("{which} of round {round}?");
            let mut ask = station.command();
            ask.args(["send", "@back", &question, "--wait"]);
            let mut shell = ask.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
            // It has begun its second call once it says so.
            let mut said = BufReader::new(shell.stderr.as_mut().unwrap()).lines();
            assert!(said.any(|line| line.unwrap().starts_with("Waiting")));
            (question, shell)
        });
        for (question, shell) in shells.into_iter().rev() {
            let push = back.pushed(&question);
            let (_, call) = push.rsplit_once("ws_send_message ").unwrap();
            let mut call: Value = serde_json::from_str(call.lines().next().unwrap()).unwrap();
            call["text"] = question.as_str().into();
            back.ok("ws_send_message", call);
            assert_eq!(
                shell.wait_with_output().unwrap().stdout,
                format!("{question}\n").as_bytes()
            );
        }
    }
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
    for shown in [page, station.cli(&["export", "@back"]), station.cli(&["export", "front+back"])] {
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
