//! The command line, as a person or a script uses it.

use serde_json::{Value, json};

use crate::support::{Station, crew, gather, pair, text, until};

fn json_of(station: &Station, arguments: &[&str]) -> Value {
    serde_json::from_slice(&station.run(arguments).stdout).unwrap()
}

/// Runs the demo, checks that it leaves nothing behind, and returns what it printed.
fn demo(flags: &[&str]) -> String {
    let station = Station::new("unused", json!({}));
    let scratch = station.home().join("t");
    std::fs::create_dir(&scratch).unwrap();

    let mut command = station.command();
    command.arg("demo").args(flags).envs([("TMPDIR", &scratch), ("TMP", &scratch)]);
    let done = command.output().unwrap();

    assert!(done.status.success(), "{done:?}");
    assert_eq!(std::fs::read_dir(scratch).unwrap().count(), 0);
    assert!(!station.root().join("run").exists(), "the user's own station is left alone");
    String::from_utf8(done.stdout).unwrap()
}

fn has_uuid(text: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_hexdigit() && c != '-');
    words.any(|word| uuid::Uuid::parse_str(word).is_ok())
}

#[test]
fn the_demo_fits_one_screen_of_plain_words() {
    let printed = demo(&[]);

    assert!(printed.lines().count() <= 24, "{printed}");
    for line in printed.lines() {
        assert!(line.chars().count() <= 80, "too wide: {line}");
    }

    assert!(!has_uuid(&printed), "{printed}");
    for markup in ["<", ">", "{", "}", "ws_", "waystone_"] {
        assert!(!printed.contains(markup), "{markup} is in:\n{printed}");
    }

    for fact in [
        "frontend asks \"Which port is the API?\" That wakes backend, which says \"8080\"",
        "backend gets the 2 messages, once and in order",
        "the same 3 posts",
        "backend takes over, and gets its mail",
        "gives its task to coder: 2 of 2 done",
        "the file schema.sql",
        "waiting for it: \"Generate the client\"",
        "the rule \"never force-push\"",
        "The lexer is ported",
        "A regex cannot parse nested comments",
        "Next: run `waystation setup`",
    ] {
        assert!(printed.contains(fact), "{fact} is not in:\n{printed}");
    }
}

#[test]
fn the_verbose_demo_adds_the_calls_and_the_pushes() {
    let printed = demo(&["--verbose"]);

    assert!(has_uuid(&printed), "{printed}");
    for detail in [
        "frontend calls ws_send_message {",
        "pushed to backend:",
        "<waystation-message msgId=",
        "| Which port is the API?",
        "<waystation-task msgId=",
        "<waystation-notice msgId=",
        "once and in order",
    ] {
        assert!(printed.contains(detail), "{detail} is not in:\n{printed}");
    }
}

#[test]
fn a_person_keeps_a_seat_between_commands_and_past_the_grace() {
    let station = Station::new("one", json!({"sessionSeatGraceMs": 100}));
    let bo = station.claude("bo");
    let create = json!({"name": "release", "topic": "t", "targets": [bo.target()]}).to_string();
    let collab =
        json_of(&station, &["call", "ws_create_collab", &create, "--session", "me"])["collabId"]
            .take();
    bo.join(&collab);
    station.cli(&["status", "--session", "passer-by"]);
    until("the passer-by has gone", || {
        bo.ok("ws_list_hosts", json!({}))["self"]["sessionCount"] == 2
    });

    station.cli(&["send", "release", "-1 from the shell", "--session", "me"]);
    bo.pushed("-1 from the shell");
    let mut waiting = station.command();
    let waiting =
        waiting.args(["inbox", "--wait", "--session", "me"]).stdout(std::process::Stdio::piped());
    station.cli(&["inbox", "--session", "me"]);
    let waiting = waiting.spawn().unwrap();
    let sent = bo.send(&collab, "red \u{1b}[31m alert");
    let printed = String::from_utf8(waiting.wait_with_output().unwrap().stdout).unwrap();
    assert!(printed.contains("red \\u001b[31m alert"), "{printed}");
    bo.await_stage(&sent, "seen");
    assert_eq!(station.cli(&["inbox", "--session", "me"]), "No mail.\n");
}

#[test]
fn exit_codes_tell_failure_from_misuse() {
    let station = Station::new("one", json!({}));
    let code = |arguments| station.run(arguments).status.code().unwrap();
    assert_eq!([code(&["status"]), code(&["hosts", "--json"]), code(&["core", "status"])], [0; 3]);
    assert_eq!(
        [
            code(&["call", "ws_nothing"]),
            code(&["send", "nowhere", "x"]),
            code(&["peer", "trust", "x"])
        ],
        [1; 3]
    );
    assert_eq!(
        [
            code(&["call", "ws_status", "{oops"]),
            code(&["send", "release", "--jsno"]),
            code(&["nonsense"])
        ],
        [2; 3]
    );
    assert_eq!(json_of(&station, &["send", "nowhere", "x", "--json"])["code"], "collab-not-found");
}

#[test]
fn blocking_cuts_a_station_off_at_once_and_loses_no_mail() {
    let (ann, bo, collab) = pair(json!({}));
    let fingerprint = bo.status()["fingerprint"].take();
    assert!(ann.station.cli(&["peer", "block", text(&fingerprint)]).contains("blocked"));
    let sent = bo.send(&collab, "let me in");
    until("the link is refused", || ann.status()["net"]["refusedLinks"] != 0);
    assert_eq!((&bo.delivery(&sent)["stage"], ann.texts().len()), (&json!("stored"), 0));
    assert_eq!(
        bo.ok("ws_ping", json!({"address": "127.0.0.1", "port": ann.station.port}))["reachable"],
        false
    );
    assert!(
        !ann.station.run(&["peer", "forget", "bo"]).status.success(),
        "it still shares a collab"
    );
    ann.station.cli(&["peer", "trust", "bo"]);
    ann.pushed("let me in");
}

#[test]
fn a_station_that_takes_no_strangers_is_reached_only_once_it_trusts() {
    let ann = Station::new("ann", json!({})).claude("ann");
    let bo = Station::new("bo", json!({"acceptStrangers": false})).claude("bo");
    let create = json!({"name": "n", "topic": "t", "targets": [bo.target()]});
    assert_eq!(ann.ok("ws_create_collab", create)["invited"][0]["reason"], "station-unreachable");

    bo.station.cli(&["peer", "add", &format!("localhost:{}", ann.station.port)]);
    bo.station.cli(&["peer", "trust", "ann"]);
    ann.send(&gather(&ann, &[&bo]), "now we talk");
    bo.pushed("now we talk");
}

#[test]
fn a_station_listed_under_peers_is_found_and_can_be_forgotten() {
    let bo = Station::new("bo", json!({})).claude("bo");
    bo.status();
    let here = Station::new("ann", json!({"peers": [format!("127.0.0.1:{}", bo.station.port)]}));
    assert!(here.cli(&["hosts"]).contains(bo.code()));
    here.cli(&["peer", "forget", "bo"]);
    assert_eq!(json_of(&here, &["peer", "list", "--json"])["peers"], json!([]));
}

#[test]
fn an_invitation_shows_the_command_that_answers_it_until_its_station_is_blocked() {
    let ann = Station::new("ann", json!({})).claude("ann");
    let here = Station::new("bo", json!({}));
    let id = json_of(&here, &["status", "--json", "--session", "me"])["instanceId"].take();
    let target = json!({"instanceId": id, "address": "127.0.0.1", "port": here.port});
    ann.ok("ws_create_collab", json!({"name": "n", "topic": "t", "targets": [target]}));
    assert!(here.cli(&["inbox", "--wait", "--session", "me"]).contains("}' --session='me'"));
    here.cli(&["peer", "block", "ann"]);
    until("it is gone", || !here.cli(&["status", "--session", "me"]).contains("invited"));
}

#[test]
fn status_shows_a_person_who_has_which_task() {
    let station = Station::new("one", json!({}));
    let boss = station.master("boss");
    let workers = [station.worker("w1")];
    let group = crew(&boss, &workers);
    boss.ok("ws_send_message", json!({"collabId": group, "taskId": "A", "text": "fix it"}));
    assert!(station.cli(&["status"]).contains(&format!("A: assigned, with {}", workers[0].code())));
}

#[test]
fn mail_that_was_muted_is_counted_when_its_collab_ends() {
    let (ann, bo, collab) = pair(json!({}));
    bo.ok("ws_set_mute", json!({"collabId": collab, "muted": true}));
    ann.send(&collab, "unheard");
    ann.ok("ws_end_collab", json!({"collabId": collab}));
    bo.pushed("missed while muted: 1");
}
