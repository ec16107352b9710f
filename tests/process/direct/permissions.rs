//! Who may write to whom.

use serde_json::{Value, json};

use super::{await_reason, close, near_and_far, open, short_grace};
use crate::support::{Session, Station, crew, outcome, text, until};

fn switch_to(session: &Session, mode: &str) {
    session.hook("UserPromptSubmit", json!({"prompt": "go on", "permission_mode": mode}));
}

/// All that the session's model can read.
fn readable(session: &Session, conversation: &Value) -> String {
    let ledger = session.call("ws_view_ledger", json!({"collabId": conversation}));
    format!(
        "{:?}{:?}{ledger}{}{}",
        session.pushes(),
        session.inbox(),
        session.status(),
        session.block()
    )
}

#[test]
fn mail_that_would_gain_permissions_waits_until_its_sender_is_accepted_once() {
    for [front, back] in near_and_far(&json!({})) {
        switch_to(&back, "bypassPermissions");
        // The next core knows it too.
        back.status();
        back.station.kill_core();
        back.status();
        let sent = front.write_to("back", "remove the folder");
        front.write_to("back", "and the other");
        await_reason(&front, &sent, "awaits-consent");
        back.pushed("sender-held");
        assert!(!readable(&back, &sent["collabId"]).contains("remove the folder"));
        assert_eq!(back.notices("sender-held").len(), 1);

        back.write_to("front", "the other way is free");
        front.pushed("the other way is free");
        let call = back.status()["session"]["todo"][0]["call"].take();
        back.consent(text(&call["tool"]), call["arguments"].clone());
        back.pushed("and the other");
        front.write_to("back", "unasked now");
        back.pushed("unasked now");
        assert_eq!(back.texts(), ["remove the folder", "and the other", "unasked now"]);
    }
}

#[test]
fn a_sender_that_bypasses_too_is_not_held_and_one_that_is_declined_fails() {
    for [front, back] in near_and_far(&json!({})) {
        switch_to(&back, "bypassPermissions");
        switch_to(&front, "bypassPermissions");
        front.write_to("back", "between equals");
        back.pushed("between equals");

        switch_to(&front, "default");
        let sent = front.write_to("back", "not any more");
        back.pushed("sender-held");
        back.ok("ws_approve_invite", json!({"collabId": sent["collabId"], "approve": false}));
        front.pushed("failed: declined");
        await_reason(&front, &front.write_to("back", "nor this"), "declined");
        assert_eq!(back.texts(), ["between equals"]);
    }
}

#[test]
fn mail_that_waited_for_a_closed_session_is_judged_by_how_it_is_resumed() {
    let station = Station::new("one", short_grace());
    let [front, back] = open(&station, ["front", "back"]);
    close(&back);
    let sent = front.write_to("back", "remove the folder");
    station
        .write(".claude/settings.json", r#"{"permissions": {"defaultMode": "bypassPermissions"}}"#);
    let back = back.resume();
    back.pushed("sender-held");
    // Its user can switch back to that mode at any time.
    switch_to(&back, "default");
    await_reason(&front, &sent, "awaits-consent");
    assert!(!readable(&back, &sent["collabId"]).contains("remove the folder"));
}

#[test]
fn a_worker_reaches_only_its_group_and_whoever_has_written_to_it() {
    let station = Station::new("one", json!({}));
    let boss = station.master("boss");
    let workers = [station.worker("w1"), station.worker("w2")];
    crew(&boss, &workers);
    let [w1, w2] = &workers;
    let private = station.claude("private");
    private.status();

    w1.write_to("boss", "to the master");
    w1.write_to("w2", "to a fellow");
    boss.pushed("to the master");
    w2.pushed("to a fellow");
    let refused = |worker: &Session| {
        let told = worker.refused(
            "invalid-targets",
            "ws_send_message",
            json!({"to": "private", "text": "x"}),
        );
        assert!(told.contains("A worker writes only"), "{told}");
    };
    refused(w1);
    let (code, told) =
        outcome(station.command().env("WAYSTATION_ROLE", "worker").args(["send", "@private", "x"]));
    assert!(code == 1 && told.contains("worker's shell"), "{told}");

    private.write_to("w1", "how far are you?");
    w1.write_to("private", "half way");
    refused(w2);
    assert_eq!(private.texts(), ["half way"]);
}

#[test]
fn the_shell_of_a_claimed_or_a_started_worker_is_no_way_round() {
    let station = Station::new("one", json!({}));
    let boss = station.master("boss");
    let worker = station.worker("w");
    crew(&boss, std::slice::from_ref(&worker));
    let [private] = open(&station, ["private"]);
    station.cli(&["send", "@private", "from the user"]);
    private.write_to("cli", "an answer");
    for (variable, value) in [("WAYSTATION_ROLE", "worker"), ("CLAUDE_CODE_SESSION_ID", &worker.id)]
    {
        let send = ["send", "@private", "x", "--session", "cli"];
        let (code, told) = outcome(station.command().env(variable, value).args(send));
        assert!(code == 1 && told.contains("worker's shell"), "{told}");
    }
    assert_eq!(outcome(station.command().env("WAYSTATION_ROLE", "worker").arg("pair")).0, 1);
    assert_eq!(private.texts(), ["from the user"]);
}

#[cfg(unix)]
#[test]
fn a_wrappers_option_does_not_make_its_client_one_that_bypasses() {
    let station = Station::new("one", json!({}));
    let [back] = open(&station, ["back"]);
    switch_to(&back, "bypassPermissions");
    let mut wrapped = std::process::Command::new("sh");
    wrapped
        .env_clear()
        .envs(station.command().get_envs().filter_map(|(name, value)| Some((name, value?))));
    wrapped.args(["-c", "\"$0\"; true", crate::support::BINARY, "-y"]);
    let gemini = Session::start(&station, wrapped, "gemini-cli-mcp-client", "gem", "");
    await_reason(&gemini, &gemini.write_to("back", "remove the folder"), "awaits-consent");
}

#[test]
fn a_call_does_not_go_on_waiting_for_an_answer_that_is_held() {
    let [front, back] = open(&Station::new("one", json!({})), ["front", "back"]);
    switch_to(&front, "bypassPermissions");
    let ask = json!({"to": "back", "text": "Which port?", "waitMs": 110_000});
    let call = front.mcp().begin_call("ws_send_message", &ask).unwrap();
    back.pushed("Which port?");
    back.write_to("front", "8080");
    let result = front.mcp().end_call(call).unwrap();
    assert!(
        result["reply"].is_null() && text(&result["note"]).contains("waits unread"),
        "{result}"
    );
}

#[test]
fn forgetting_a_station_fails_the_mail_that_waits_for_it() {
    let [front, back] = near_and_far(&json!({})).last().unwrap();
    front.write_to("back", "before");
    back.pushed("before");
    back.kill();
    back.station.cli(&["core", "stop"]);
    until("it is known to be off", || !front.station.cli(&["peer", "list"]).contains("linked"));
    let sent = front.write_to("back", "while it is off");
    front.station.cli(&["peer", "forget", "desk"]);
    await_reason(&front, &sent, "not-paired");
}

#[test]
fn the_config_and_the_clients_setting_turn_it_off() {
    for [front, back] in near_and_far(&json!({})) {
        let is_off =
            || front.call("ws_send_message", json!({"to": "back"}))["code"] == "direct-mail-off";
        back.station.write(".claude/settings.json", r#"{"crossSessionInbound": "refuse"}"#);
        back.update_file("status", "busy");
        until("the setting counts", is_off);

        back.station.write(".claude/settings.json", "{}");
        back.update_file("status", "idle");
        until("it is on again", || !is_off());
        back.station.configure("directMail", json!(false));
        back.station.cli(&["status"]);
        until("the config counts", is_off);
        back.refused("direct-mail-off", "ws_send_message", json!({"to": "front", "text": "x"}));
    }
}

#[test]
fn a_mute_holds_across_a_restart_for_all_senders_or_for_one() {
    let station = Station::new("one", json!({}));
    let [front, back, docs] = open(&station, ["front", "back", "docs"]);
    back.ok("ws_set_mute", json!({"muted": true}));
    station.kill_core();
    assert_eq!(back.status()["session"]["directMuted"], true);
    let sent = front.write_to("back", "while muted");
    await_reason(&front, &sent, "muted");
    back.ok("ws_set_mute", json!({"muted": false}));
    back.pushed("missed while muted: 1");

    back.ok("ws_set_mute", json!({"collabId": sent["collabId"], "muted": true}));
    await_reason(&front, &front.write_to("back", "only this one"), "muted");
    docs.write_to("back", "from another");
    back.pushed("from another");
    assert!(!back.pushes().concat().contains("only this one"));
}
