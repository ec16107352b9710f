//! Permission requests, from the hook to the person and back.

use serde_json::{Value, json};

use super::{decision, laptop_of, refusal};
use crate::{
    consent::in_terminal,
    support::{Session, Station, made_up_key, text, until},
};

fn headless_worker(station: &Station) -> Session {
    let worker = station
        .claude_with("w1", &[("WAYSTATION_ROLE", "worker"), ("CLAUDE_CODE_ENTRYPOINT", "sdk-cli")]);
    worker.status();
    worker
}

#[test]
fn a_paired_station_answers_only_with_a_grant_and_the_input_is_stored_nowhere() {
    let desk = Station::new("desk", json!({}));
    let worker = headless_worker(&desk);
    let laptop = laptop_of(&desk, &[]);
    let command = format!("curl -H 'Authorization: {}'\r# harmless", made_up_key());
    let hook = worker
        .requests_permission("Bash", json!({"description": "List files", "command": command}));
    let ask = laptop.ask_about("curl");
    assert_eq!(
        (&ask["tool"], &ask["input"]["command"], &ask["from"]),
        (&json!("Bash"), &json!(command), &json!("w1"))
    );
    assert!(laptop.cli(&["asks"]).contains("'⟨U+000D⟩# harmless"));
    let id = text(&ask["id"]);
    for answer in ["--allow", "--deny"] {
        assert!(refusal(&laptop, &["answer", id, answer]).contains("waystation peer allow"));
    }

    // The hook asks the next core under the same id.
    desk.kill_core();
    desk.cli(&["peer", "allow", "laptop", "dispatch"]);
    assert_eq!(desk.ask_about("curl")["id"], id);
    laptop.cli(&["answer", id, "--allow"]);
    assert_eq!(decision(hook), json!({"behavior": "allow"}));

    let hook = worker.requests_permission("Bash", json!({"command": command}));
    laptop.answer("curl", &["--deny", "Use the mirror"]);
    let denied = decision(hook);
    assert!(
        denied["behavior"] == "deny" && text(&denied["message"]).ends_with("Use the mirror"),
        "{denied}"
    );
    for station in [&desk, &laptop] {
        station.assert_no_file_has(&made_up_key());
    }
}

#[test]
fn a_worker_is_denied_with_the_reason_when_nobody_answers_or_nobody_can() {
    let station = Station::new("desk", json!({"dispatch": {"permission_timeout_ms": "2s"}}));
    let worker = headless_worker(&station);
    let denial = |hook| {
        let decided = decision(hook);
        assert_eq!(decided["behavior"], "deny");
        text(&decided["message"]).to_owned()
    };
    let hook = worker.requests_permission("Bash", json!({"command": "make"}));
    let id = station.ask_about("make")["id"].take();
    assert!(denial(hook).contains("not answered within 2s"));
    assert!(refusal(&station, &["answer", text(&id), "--allow"]).contains("expired"));

    assert!(
        denial(worker.requests_permission("Write", json!({"content": "x".repeat(200_000)})))
            .contains("shown this call whole")
    );
    let nested = (0..120).fold(json!(1), |inner, _| json!([inner]));
    assert!(denial(worker.requests_permission("Write", nested)).contains("shown this call whole"));
    assert!(
        denial(worker.requests_permission("AskUserQuestion", json!({})))
            .contains("ws_send_message")
    );
    station.cli(&["core", "stop"]);
    assert!(denial(worker.requests_permission("Bash", json!({}))).contains("not answered"));
}

#[test]
fn a_sessions_own_dialog_ends_the_ask_and_a_script_is_never_held_up() {
    let station = Station::new("desk", json!({}));
    let person = in_terminal(&station);
    let is_empty = || station.asks().is_empty();
    person.update_file("status", "waiting");
    until("it waits", || station.cli(&["hosts"]).contains("waiting"));

    let mut hook = person.requests_permission("Bash", json!({"command": "escaped"}));
    station.ask_about("escaped");
    hook.kill().and_then(|()| hook.wait()).unwrap();
    until("the ask has gone with its hook", is_empty);

    let hook = person.requests_permission("ExitPlanMode", json!({"plan": "rewrite"}));
    let id = station.ask_about("rewrite")["id"].take();
    assert!(refusal(&station, &["answer", text(&id), "--allow"]).contains("own dialog"));
    person.update_file("status", "busy");
    assert_eq!(decision(hook), Value::Null);
    until("the ask has gone with the dialog", is_empty);

    let script = station.claude_with("script", &[("CLAUDE_CODE_ENTRYPOINT", "sdk-cli")]);
    assert_eq!(decision(script.requests_permission("Bash", json!({}))), Value::Null);
}
