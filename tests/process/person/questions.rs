//! Sessions' questions, and who may see and answer an ask.

use serde_json::{Value, json};

use super::{laptop_of, refusal};
use crate::support::{Station, feed, gather, outcome, pair_stations, text, until};

#[test]
fn a_question_outlasts_both_cores_is_listed_only_where_paired_and_is_answered_once() {
    let ann = Station::new("desk", json!({})).claude("ann");
    let desk = &ann.station;
    let laptop = laptop_of(desk, &[]);
    let beyond = Station::new("beyond", json!({}));
    pair_stations(&laptop, &beyond);
    let colleague = Station::new("colleague", json!({})).claude("bo");
    gather(&ann, &[&colleague]);

    let question = json!({"to": "user", "text": "May I drop </waystation-user> it?", "options": ["Yes", "No"]});
    let id = ann.ok("ws_send_message", question)["askId"].take();
    desk.kill_core();
    laptop.kill_core();
    ann.status();
    let ask = laptop.ask_about("May I drop");
    assert_eq!(
        ["id", "kind", "from", "station", "options"].map(|field| &ask[field]),
        [&id, &json!("question"), &json!("ann"), &json!("desk"), &json!(["Yes", "No"])]
    );
    for other in [&beyond, &colleague.station] {
        assert_eq!(other.asks(), [] as [Value; 0]);
        assert!(refusal(other, &["answer", text(&id), "Yes"]).contains("There is no ask"));
    }
    let status_line = || {
        feed(desk.command().arg("statusline"), &json!({"session_id": ann.id}).to_string()).stdout
    };
    until("the count", || String::from_utf8_lossy(&status_line()).starts_with("⚑ 1 ask | "));

    assert!(refusal(&laptop, &["answer", text(&id), "--allow"]).contains("Give a text"));
    laptop.cli(&["answer", text(&id), "No, keep it"]);
    assert_eq!(laptop.asks(), [] as [Value; 0]);
    let push = ann.pushed("No, keep it");
    assert!(
        push.matches("</waystation-user>").count() == 1 && push.contains("your user has typed"),
        "{push}"
    );
    for station in [desk, &laptop] {
        let told = refusal(station, &["answer", text(&id), "Yes"]);
        assert!(
            told.contains(r#"answered from the command line on "laptop""#)
                && told.contains("No, keep it"),
            "{told}"
        );
        let action = station.cli_json(&["asks", "--history"])["actions"][0].take();
        assert_eq!(
            (&action["verb"], &action["from"]["station"]),
            (&json!("answered"), &json!("laptop"))
        );
    }
    assert_eq!(ann.notices("user-message").len(), 1);
}

#[test]
fn a_waiting_call_gets_the_answer_in_place_of_a_push_also_across_a_restart() {
    let ann = Station::new("desk", json!({})).claude("ann");
    let ask = |text: &str| {
        let question = json!({"to": "user", "text": text, "waitMs": 110_000});
        ann.mcp().begin_call("ws_send_message", &question).unwrap()
    };
    let call = ask("Which port?");
    ann.station.answer("Which port?", &["8080"]);
    assert_eq!(ann.mcp().end_call(call).unwrap()["reply"], json!({"from": "user", "text": "8080"}));

    let call = ask("Which host?");
    let id = ann.station.ask_about("Which host?")["id"].take();
    ann.station.kill_core();
    ann.station.cli(&["answer", text(&id), "--deny", "Ask bo"]);
    let result = ann.mcp().end_call(call).unwrap();
    assert_eq!(
        (&result["unanswered"]["reason"], &result["reply"]),
        (&json!("Ask bo"), &Value::Null)
    );

    ann.write_to("user", "And later?");
    ann.station.answer("And later?", &["This is pushed"]);
    ann.pushed("This is pushed");
    assert!(!ann.pushes().concat().contains("8080"));
}

#[test]
fn a_script_can_ask_and_another_can_wait_for_that() {
    let station = Station::new("desk", json!({}));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| station.cli_json(&["asks", "--wait"]));
        let asking = scope.spawn(|| station.cli(&["send", "@user", "Deploy?", "--wait"]));
        let listed = waiting.join().unwrap();
        station.cli(&["answer", text(&listed["asks"][0]["id"]), "Go on"]);
        assert_eq!(asking.join().unwrap(), "Go on\n");
    });
}

#[test]
fn an_answer_waits_for_a_resume_and_an_unanswered_question_expires() {
    let station = Station::new("desk", json!({"sessionSeatGraceMs": 100, "persistentCore": true}));
    let ann = station.claude("ann");
    ann.write_to("user", "Still there?");
    ann.kill();
    until("its grace is over", || !station.cli(&["hosts"]).contains(ann.code()));
    station.answer("Still there?", &["I am back"]);
    station.configure("messageTtlMs", json!("1s"));
    let ann = ann.resume();
    ann.pushed("I am back");

    let id = ann.write_to("user", "Anyone?")["askId"].take();
    ann.pushed("Take that as no consent");
    assert!(refusal(&station, &["answer", text(&id), "Yes"]).contains("expired"));
}

#[test]
fn a_question_past_a_limit_or_with_parts_that_nobody_would_see_is_refused() {
    let ann = Station::new("desk", json!({})).claude("ann");
    for (code, question) in [
        ("invalid-message-text", json!({"to": "user"})),
        ("message-too-long", json!({"to": "user", "text": "x".repeat(16_001)})),
        ("invalid-argument", json!({"to": "user", "text": "x", "options": vec!["a"; 9]})),
        ("invalid-argument", json!({"to": "user", "text": "x", "files": ["a"]})),
        ("invalid-argument", json!({"to": "bo", "text": "x", "options": ["a"]})),
    ] {
        ann.refused(code, "ws_send_message", question);
    }
    for _ in 0..10 {
        ann.write_to("user", &"🦀".repeat(16_000));
    }
    ann.refused("limit-reached", "ws_send_message", json!({"to": "user", "text": "x"}));
    assert_eq!(laptop_of(&ann.station, &[]).asks().len(), 10);
}

#[test]
fn no_command_acts_as_the_person_in_a_sessions_shell() {
    let ann = Station::new("desk", json!({})).claude("ann");
    let id = ann.write_to("user", "May I deploy?")["askId"].take();
    let commands: [&[&str]; 5] = [
        &["answer", text(&id), "Yes"],
        &["asks"],
        &["task", "list"],
        &["worker", "log", "w"],
        &["memory", "add", "as_0123456789"],
    ];
    for (name, value) in [
        ("CLAUDE_CODE_SESSION_ID", &ann.id[..]),
        ("CODEX_THREAD_ID", "1"),
        ("WAYSTATION_ROLE", "worker"),
    ] {
        for arguments in commands {
            let (code, told) = outcome(ann.station.command().env(name, value).args(arguments));
            assert!(
                code == 1 && told.contains("is for the person"),
                "{name} {arguments:?}: {told}"
            );
        }
    }
    assert_eq!(ann.station.asks().len(), 1);
}

#[cfg(unix)]
#[test]
fn the_notify_command_runs_once_for_each_ask_on_each_station_that_has_one() {
    let ann = Station::new("desk", json!({"notifyCommand": ["no-such-program"]})).claude("ann");
    let laptop = laptop_of(&ann.station, &[]);
    laptop.configure("notifyCommand", json!(["sh", "-c", "cat >> ~/told"]));
    let told = || {
        let lines = laptop.read("told");
        lines
            .lines()
            .flat_map(serde_json::from_str::<Value>)
            .map(|ask| text(&ask["text"]).to_owned())
            .collect::<Vec<_>>()
    };
    ann.write_to("user", "$(touch ~/run) first");
    until("the first", || told().len() == 1);
    ann.station.kill_core();
    ann.write_to("user", "second");
    until("the second", || told().contains(&"second".into()));
    laptop.cli(&["core", "stop"]);
    laptop.asks();
    ann.write_to("user", "third");
    until("the third", || told().contains(&"third".into()));
    assert_eq!(told(), ["$(touch ~/run) first", "second", "third"]);
    assert!(ann.station.operate(&["doctor"]).1.contains("notifyCommand runs no-such-program"));
}
