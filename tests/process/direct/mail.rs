use serde_json::{Value, json};

use super::{await_reason, close, near_and_far, open, short_grace};
use crate::support::{Session, Station, items, text, until};

/// Begins a call that asks `back`.
fn ask(front: &Session, question: &str) -> u64 {
    let arguments = json!({"to": "back", "text": question, "waitMs": 60_000});
    front.mcp().begin_call("ws_send_message", &arguments).unwrap()
}

fn result_of(session: &Session, call: u64) -> Value {
    session.mcp().end_call(call).unwrap()
}

#[test]
fn a_question_and_its_answer_are_two_calls_and_only_a_later_answer_is_pushed() {
    for [front, back] in near_and_far(&json!({})) {
        let call = ask(&front, "Which port?");
        let push = back.pushed("Which port?");
        // The push has the call that answers it.
        let (_, arguments) = push.split_once("ws_send_message ").unwrap();
        let mut arguments: Value = serde_json::from_str(arguments.lines().next().unwrap()).unwrap();
        arguments["text"] = "port 8080".into();
        let answered = back.ok("ws_send_message", arguments);
        let result = result_of(&front, call);
        assert_eq!(result["reply"]["text"], "port 8080");
        assert!(push.len() + answered.to_string().len() + result.to_string().len() <= 1_200);

        back.await_stage(&answered, "seen");
        back.write_to("front", "or 8443");
        front.pushed("or 8443");
        assert_eq!(front.pushes().len(), 1);
        assert_eq!(front.ok("ws_list_collabs", json!({}))["collabs"], json!([]));
    }
}

#[test]
fn an_answer_that_comes_too_late_or_after_a_crash_is_not_lost() {
    for [front, back] in near_and_far(&json!({})) {
        let early =
            front.ok("ws_send_message", json!({"to": "back", "text": "first?", "waitMs": 1}));
        assert!(early["reply"].is_null() && text(&early["note"]).contains("No answer yet"));
        back.write_to("front", "too late");
        front.pushed("too late");

        let call = ask(&front, "second?");
        back.pushed("second?");
        front.station.kill_core();
        front.status();
        back.write_to("front", "after the crash");
        assert_eq!(result_of(&front, call)["reply"]["text"], "after the crash");
        assert_eq!(back.texts(), ["first?", "second?"]);
    }
}

#[test]
fn a_closed_session_gets_its_mail_on_resume_and_a_live_namesake_outranks_it() {
    for [front, back] in near_and_far(&short_grace()) {
        close(&back);
        let sent = front.write_to("back", "after lunch");
        await_reason(&front, &sent, "seat-away");

        let [namesake] = open(&back.station, ["back"]);
        front.write_to("back", "for the live one");
        namesake.pushed("for the live one");

        back.station.kill_core();
        let resumed = back.resume();
        resumed.pushed("after lunch");
        assert_eq!(resumed.texts(), ["after lunch"]);
        until("both are live", || {
            front.call("ws_send_message", json!({"to": "back"}))["code"] == "invalid-targets"
        });
        let told =
            front.refused("invalid-targets", "ws_send_message", json!({"to": "back", "text": "x"}));
        assert!(told.contains(resumed.code()) && told.contains(namesake.code()), "{told}");
        front.write_to(namesake.code(), "by its code");
        namesake.pushed("by its code");
    }
}

#[test]
fn mail_for_a_session_that_is_never_resumed_expires_and_its_sender_is_told() {
    let [front, back] =
        open(&Station::new("one", json!({"messageTtlMs": 1_500})), ["front", "back"]);
    back.kill();
    until("it is away", || front.ok("ws_list_hosts", json!({})).to_string().contains("away"));
    let sent = front.write_to("back", "never read");
    assert!(front.pushed("failed: expired").contains(text(&sent["msgId"])));
    assert_eq!(back.resume().texts(), [""; 0]);
}

#[test]
fn a_wrong_address_or_argument_is_refused_with_its_cause() {
    let [front, back] = open(&Station::new("one", json!({})), ["front", "back"]);
    let collab =
        front.ok("ws_create_collab", json!({"name": "n", "topic": "t"}))["collabId"].take();
    for (arguments, code, cause) in [
        (json!({"to": "bakc"}), "invalid-targets", back.code()),
        (json!({"to": "back@nowhere"}), "invalid-targets", "waystation pair"),
        (json!({"to": "front"}), "invalid-targets", "itself"),
        (json!({"to": "@".repeat(100_000)}), "invalid-targets", "No session"),
        (json!({}), "invalid-argument", "`to`"),
        (json!({"to": "back", "type": "result"}), "invalid-message-type", "dispatch"),
        (json!({"to": "back", "taskId": "T-1"}), "dispatch-field-refused", "taskId"),
        (json!({"collabId": collab, "waitMs": 5}), "invalid-argument", "direct mail"),
    ] {
        let mut arguments: Value = arguments;
        arguments["text"] = "never sent".into();
        let told = front.refused(code, "ws_send_message", arguments);
        assert!(told.contains(cause), "{told}");
    }
    for to in ["@back", " Back ", "back@ONE", "@back@one", &back.id] {
        front.write_to(to, to);
    }
    assert_eq!(back.texts().len(), 5);
}

#[test]
fn files_and_the_reply_chain_limit_work_as_in_a_collab() {
    for [front, back] in near_and_far(&json!({"maxReplyChain": 2})) {
        front.station.write("notes.txt", "the notes");
        front.ok("ws_send_message", json!({"to": "back", "text": "hop 0", "files": ["notes.txt"]}));
        back.pushed("notes.txt");
        let path = back.inbox()[0]["files"][0]["path"].take();
        assert_eq!(std::fs::read_to_string(text(&path)).unwrap(), "the notes");

        for (from, to, hop) in [(&back, &front, "hop 1"), (&front, &back, "hop 2")] {
            let sent = from.write_to(&to.name, hop);
            from.await_stage(&sent, "pushed");
        }
        let last =
            back.ok("ws_send_message", json!({"to": "front", "text": "hop 3", "waitMs": 60_000}));
        assert_eq!(last["delivery"]["targets"][0]["reason"], "reply-chain-limit");
    }
}

#[test]
fn when_idle_tells_once_that_the_turn_which_read_the_message_has_ended() {
    for [front, back] in near_and_far(&short_grace()) {
        let watch = |text: &str| {
            let sent =
                front.ok("ws_send_message", json!({"to": "back", "text": text, "whenIdle": true}));
            front.await_stage(&sent, "pushed");
        };
        let count = |wanted: &str| front.pushes().concat().matches(wanted).count();
        watch("run the tests");
        back.read_push("run the tests");
        back.hook("Stop", json!({}));
        front.pushed("has ended its turn");

        // A client without hooks shows it in its session file.
        watch("and the linter");
        back.update_file("status", "busy");
        back.status();
        back.update_file("status", "idle");
        until("the second notice", || count("has ended its turn") == 2);

        watch("and the docs");
        close(&back);
        front.pushed("is closed");
        assert_eq!(front.notices("idle").len(), 3);
    }
}

#[test]
fn hosts_have_each_sessions_station_project_and_branch() {
    for [front, back] in near_and_far(&json!({})) {
        back.station.write("shop/.git/HEAD", "ref: refs/heads/main\n");
        let mut bridge = back.station.command();
        bridge.current_dir(back.station.home().join("shop")).env("WAYSTATION_SESSION_NAME", "api");
        let api = Session::start(&back.station, bridge, "plain", "api", "");
        let station = api.status()["identityName"].take();
        back.station.write("shop/.git/HEAD", "ref: refs/heads/fix-login\n");

        let hosts = front.ok("ws_list_hosts", json!({}));
        let elsewhere =
            items(&hosts["hosts"]).iter().flat_map(|host| items(&host["sessionDetails"]));
        let mut all = items(&hosts["self"]["sessions"]).iter().chain(elsewhere);
        let row = all.find(|row| row["name"] == "api").unwrap();
        assert!(text(&row["project"]).ends_with("shop"), "{row}");
        assert_eq!(
            [&row["branch"], &row["station"], &row["presence"]],
            [&json!("fix-login"), &station, &json!("online")]
        );
    }
}

#[test]
fn the_second_session_to_edit_a_file_is_told_once() {
    let station = Station::new("one", json!({}));
    let [front, back] = open(&station, ["front", "back"]);
    // The first hook of each brings the working memory.
    front.block();
    back.block();
    let edit = |session: &Session, file: &str| {
        let input =
            json!({"tool_name": "Edit", "tool_input": {"file_path": station.home().join(file)}});
        session.context("PostToolUse", input)
    };
    assert_eq!(edit(&front, "api.ts") + &edit(&front, "api.ts") + &edit(&back, "other/api.ts"), "");
    let told = edit(&back, "api.ts");
    assert!(
        told.contains("\"front\"") && told.contains(&format!("{}@one", front.code())),
        "{told}"
    );
    assert_eq!(edit(&back, "api.ts"), "");
}
