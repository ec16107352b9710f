//! Gates, tokens and the dialog.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Session, Station, crew, items, text, until};

pub fn in_terminal(station: &Station) -> Session {
    station.claude_with("person", &[("CLAUDE_CODE_ENTRYPOINT", "cli")])
}

/// A master that has claimed `person`, and the arguments that accept.
fn claim(person: &Session) -> (Session, Value) {
    let boss = person.station.master("boss");
    person.status();
    crew(&boss, &[]);
    let mut claimed = boss.ok("ws_dispatch_claim", json!({"sessionIds": [person.code()]}));
    (boss, json!({"claimId": claimed["results"][0]["claimId"].take(), "approve": true}))
}

fn workers(boss: &Session) -> usize {
    items(&boss.status()["dispatch"]["slaves"]).len()
}

/// Makes a call that shows a dialog, which `answer` is given the text of.
pub fn with_dialog(
    session: &Session,
    tool: &str,
    arguments: &Value,
    answer: impl FnOnce(&str) -> Option<&'static str>,
) -> Value {
    let call = session.mcp().begin_call(tool, arguments).unwrap();
    let dialog = session.mcp().receive().unwrap();
    assert_eq!(dialog["method"], "elicitation/create", "{dialog}");
    if let Some(action) = answer(text(&dialog["params"]["message"])) {
        session
            .mcp()
            .write(&json!({"jsonrpc": "2.0", "id": dialog["id"], "result": {"action": action}}))
            .unwrap();
    }
    session.mcp().end_call(call).unwrap()
}

fn invite(manager: &Session, guest: &Session) -> Value {
    let create = json!({"name": "release", "topic": "ship it", "targets": [guest.target()]});
    let collab = manager.ok("ws_create_collab", create)["collabId"].take();
    until("the invitation", || guest.entry(&collab).is_object());
    json!({"collabId": collab, "approve": true})
}

#[test]
fn only_a_yes_in_the_dialog_binds_and_no_token_stands_in_for_it() {
    let person =
        in_terminal(&Station::new("one", json!({"consent": "token", "consentDialogMs": "2s"})));
    let (boss, mut approve) = claim(&person);
    approve["confirmToken"] =
        person.call("ws_dispatch_approve", approve.clone())["confirmToken"].take();
    assert!(approve["confirmToken"].is_string());
    person.station.configure("consent", "auto".into());
    person.station.cli(&["status"]);
    for action in [Some("decline"), Some("cancel"), None] {
        let result = with_dialog(&person, "ws_dispatch_approve", &approve, |_| action);
        assert_eq!(
            (&result["code"], result.get("confirmToken"), workers(&boss)),
            (&json!("user-declined"), None, 0)
        );
    }
}

#[test]
fn a_yes_holds_though_the_core_died_while_the_dialog_was_open() {
    let person = in_terminal(&Station::new("one", json!({})));
    let (boss, approve) = claim(&person);
    let result = with_dialog(&person, "ws_dispatch_approve", &approve, |summary| {
        assert!(summary.contains("\"boss\"") && summary.contains(boss.code()), "{summary}");
        person.station.kill_core();
        Some("accept")
    });
    assert_eq!((&result["bound"], workers(&boss)), (&json!(true), 1));
}

#[test]
fn a_headless_client_gets_a_token_and_no_dialog_to_hang_on() {
    let station = Station::new("one", json!({}));
    let ann = station.claude("ann");
    let relay = station.claude_with("relay", &[("CLAUDE_CODE_ENTRYPOINT", "sdk-cli")]);
    assert!(relay.call("ws_approve_invite", invite(&ann, &relay))["confirmToken"].is_string());
}

#[test]
fn where_there_is_a_dialog_a_model_cannot_turn_a_gate_off_by_itself() {
    let person = in_terminal(&Station::new("one", json!({})));
    let set = |value, scope| json!({"action": "set", "gate": "invite", "requireConfirmation": value, "scope": scope});
    for (tool, arguments) in [
        ("ws_set_confirm_gate", set(false, "session")),
        ("ws_set_confirm_gate", set(false, "persistent")),
        ("ws_allow_next_invite", json!({})),
        ("ws_allow_next_invite", json!({"mode": "session"})),
    ] {
        assert_eq!(
            with_dialog(&person, tool, &arguments, |_| Some("decline"))["code"],
            "user-declined"
        );
        assert_eq!(person.ok("ws_allow_next_invite", json!({"mode": "status"}))["enabled"], false);
    }
    assert_eq!(
        with_dialog(&person, "ws_set_confirm_gate", &set(false, "persistent"), |_| Some("accept"))
            ["effectiveValue"],
        false
    );
    assert_eq!(person.ok("ws_set_confirm_gate", set(true, "session"))["effectiveValue"], true);
    let clear = json!({"action": "clear", "gate": "invite"});
    assert_eq!(
        with_dialog(&person, "ws_set_confirm_gate", &clear, |_| Some("decline"))["code"],
        "user-declined"
    );
}

#[test]
fn a_sessions_gate_outranks_the_config_for_itself_and_lapses_with_the_core() {
    let station = Station::new("one", json!({}));
    let person = station.claude("person");
    let other = station.claude("other");
    let gate = |session: &Session| {
        session.ok("ws_set_confirm_gate", json!({"action": "status"}))["gates"]["claim"].take()
    };
    person.ok(
        "ws_set_confirm_gate",
        json!({"action": "set", "gate": "claim", "requireConfirmation": false}),
    );
    assert_eq!(
        gate(&person),
        json!({"sessionValue": false, "configValue": true, "effectiveValue": false})
    );
    let (boss, _) = claim(&person);
    assert!(person.pushed("dispatch-bound").contains("claim gate is off"));
    assert_eq!((workers(&boss), &gate(&other)["effectiveValue"]), (1, &json!(true)));
    station.kill_core();
    assert_eq!(gate(&person)["effectiveValue"], true);
}

#[test]
fn a_persistent_gate_needs_its_own_token_and_keeps_the_users_file() {
    let station = Station::new("one", json!({}));
    let path = station.root().join("config.json");
    let typed = format!("// mine\n{}", fs::read_to_string(&path).unwrap());
    fs::write(&path, &typed).unwrap();
    let person = station.plain("person");
    let mut set = json!({"action": "set", "gate": "claim", "requireConfirmation": false, "scope": "persistent"});
    set["confirmToken"] = person.call("ws_set_confirm_gate", set.clone())["confirmToken"].take();
    let mut another = set.clone();
    another["gate"] = "join".into();
    person.refused("confirm-token-invalid", "ws_set_confirm_gate", another);
    fs::write(&path, "{oops").unwrap();
    assert!(person.refused("store-failed", "ws_set_confirm_gate", set.clone()).contains("line 1"));
    assert_eq!(fs::read_to_string(&path).unwrap(), "{oops");
    fs::write(&path, &typed).unwrap();
    assert_eq!(person.ok("ws_set_confirm_gate", set.clone())["configValue"], false);
    let written = fs::read_to_string(&path).unwrap();
    assert!(
        written.starts_with("// mine\n")
            && written.contains("\"dispatchClaimConfirmation\": false")
    );
    person.refused("confirm-token-invalid", "ws_set_confirm_gate", set);
}

#[test]
fn once_waives_one_token_and_never_a_strangers() {
    let station = Station::new("one", json!({}));
    let ann = station.plain("ann");
    let bo = station.plain("bo");
    let stranger = Station::new("two", json!({})).plain("cy");
    bo.ok("ws_allow_next_invite", json!({}));
    bo.refused("user-confirmation-required", "ws_approve_invite", invite(&stranger, &bo));
    bo.ok("ws_approve_invite", invite(&ann, &bo));
    bo.refused("user-confirmation-required", "ws_approve_invite", invite(&ann, &bo));
    bo.ok("ws_allow_next_invite", json!({"mode": "session"}));
    let collab = invite(&ann, &bo)["collabId"].take();
    until("the seat", || bo.entry(&collab)["sessionState"] == "member");
}
