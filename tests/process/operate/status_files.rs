//! The status line, and the files that it reads.

use serde_json::{Value, json};

use crate::support::{Session, Station, feed, gather, gather_in, until};

fn line(station: &Station, id: &str) -> String {
    let done = feed(station.command().arg("statusline"), &json!({"session_id": id}).to_string());
    assert!(done.status.success() && done.stderr.is_empty(), "{done:?}");
    String::from_utf8(done.stdout).unwrap().trim_end().into()
}

#[track_caller]
fn shows(session: &Session, wanted: &str) {
    until(wanted, || line(&session.station, &session.id) == wanted);
}

#[test]
fn the_status_line_follows_seats_mail_and_muting() {
    let station = Station::new("one", json!({"language": "en"}));
    let ann = station.claude("ann");
    let bo = station.claude("bo");
    let file = format!(".waystation/sessions/{}.json", bo.id);
    until("its file", || station.json(&file)["collabs"] == json!([]));
    shows(&bo, "");
    let collab = gather(&ann, &[&bo]);
    bo.ok("ws_set_mute", json!({"collabId": collab, "muted": true}));
    ann.send(&collab, "one");
    shows(&bo, "🔇 release (member, 2 seats, 1 message, 1 unread)");
    ann.send(&collab, "two");
    bo.inbox();
    shows(&bo, "🔇 release (member, 2 seats, 2 messages)");
    let written = station.json(&file);
    assert_eq!(
        (&written["v"], &written["identityName"], &written["collabs"][0]["collabId"]),
        (&json!(1), &json!("one"), &collab)
    );

    ann.ok("ws_end_collab", json!({"collabId": collab}));
    ann.send(&gather_in("forum", &ann, &[&bo]), "a post");
    bo.inbox();
    station.configure("language", "zh-CN".into());
    shows(&bo, "release（成员，2 人，1 帖）");
    bo.update_file("sessionId", "after-a-clear");
    until("the new id finds it", || !line(&station, "after-a-clear").is_empty());

    station.write(".waystation/sessions/theirs.json", "{}");
    bo.kill();
    until("its file is gone", || station.json(&file) == Value::Null);
    station.cli(&["core", "stop"]);
    assert_eq!(std::fs::read_dir(station.root().join("sessions")).unwrap().count(), 1);
}

#[test]
fn it_is_empty_for_bad_input_and_after_a_crash() {
    let station = Station::new("one", json!({}));
    assert_eq!(station.operate(&["statusline"]), (0, String::new()));
    assert_eq!(line(&station, "../config"), "");
    let ann = station.claude("ann");
    gather(&ann, &[]);
    until("the line", || line(&station, &ann.id).contains("release"));
    ann.kill();
    station.kill_core();
    assert_eq!(line(&station, &ann.id), "");
}
