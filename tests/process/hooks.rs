//! Hooks give receipts, and hand over what no push brought.

use serde_json::{Value, json};

use crate::support::{Station, gather, pair, until};

fn only_mail() -> Value {
    json!({"memory": {"enabled": false}})
}

fn typed() -> Value {
    json!({"prompt": "what next?"})
}

#[test]
fn a_dropped_push_is_never_seen_and_a_later_hook_hands_it_over_once() {
    for (event, input) in
        [("UserPromptSubmit", typed()), ("PostToolUse", json!({})), ("Stop", json!({}))]
    {
        let (ann, bo, collab) = pair(only_mail());
        let sent = ann.send(&collab, "dropped by the client");
        ann.await_stage(&sent, "pushed");
        assert!(bo.context(event, input.clone()).contains("dropped by the client"), "{event}");
        ann.await_stage(&sent, "seen");
        assert_eq!(bo.hook(event, input), Value::Null);
        // If the client had only been slow, the late copy does not reach the model.
        assert_eq!(bo.read_push("dropped by the client")["decision"], "block");
    }
}

#[test]
fn a_push_in_a_busy_clients_queue_is_left_there_until_the_turn_has_ended() {
    let (ann, bo, collab) = pair(only_mail());
    bo.update_file("status", "busy");
    bo.status();
    for text in ["dropped", "read", "queued"] {
        ann.await_stage(&ann.send(&collab, text), "pushed");
    }
    assert_eq!(bo.hook("PostToolUse", json!({})), Value::Null);
    let context = bo.read_push("\nread\n").to_string();
    assert!(context.contains("dropped") && !context.contains("queued"), "{context}");
    assert_eq!(bo.hook("Stop", json!({})), Value::Null);
    assert!(bo.context("UserPromptSubmit", typed()).contains("queued"));
}

#[test]
fn hooks_carry_the_mail_of_a_client_without_a_socket() {
    let station = Station::new("one", json!({}));
    let ann = station.claude("ann");
    let bo = station.plain("bo");
    let collab = gather(&ann, &[&bo]);
    let long = ann.send(&collab, &"长".repeat(12_000));
    ann.send(&collab, "short");
    assert_eq!(bo.hook("PostToolUse", json!({"agent_id": "a-subagent"})), Value::Null);
    let context = bo.context("Stop", json!({}));
    assert!(
        context.contains("short") && context.contains("ws_check_inbox") && !context.contains('长')
    );
    assert_eq!(bo.hook("Stop", json!({})), Value::Null, "what is too long is pointed to once");
    assert_eq!(ann.delivery(&long)["stage"], "at-station");
    assert_eq!(bo.status()["session"]["wake"], "hooks");
}

#[test]
fn a_hook_gives_no_more_than_its_client_takes_whatever_the_characters() {
    let station = Station::new("one", only_mail());
    let ann = station.claude("ann");
    let bo = station.plain("bo");
    let collab = gather(&ann, &[&bo]);
    let sent = [0, 1].map(|_| ann.send(&collab, &"🦀".repeat(3_000)));
    let context = bo.context("Stop", json!({}));
    assert!(context.contains('🦀') && context.encode_utf16().count() <= 10_000);
    assert_eq!(ann.delivery(&sent[1])["stage"], "at-station");
}

#[test]
fn a_user_who_refuses_inbound_messages_gets_none_by_push_or_hook() {
    let (ann, bo, collab) = pair(json!({}));
    bo.station.write(".claude/settings.json", r#"{"crossSessionInbound": "refuse"}"#);
    let sent = ann.send(&collab, "unwanted");
    until("the reason", || ann.delivery(&sent)["reason"] == "inbox-only");
    let context = bo.context("UserPromptSubmit", typed());
    assert!(context.contains("Working memory") && !context.contains("unwanted"), "{context}");
    assert!(!bo.pushes().concat().contains("unwanted"));
    assert_eq!(bo.texts(), ["unwanted"]);
}

#[test]
fn a_hook_never_fails_and_starts_no_core() {
    let station = Station::new("one", json!({}));
    let done = station.run(&["hook"]);
    assert!(done.status.success() && done.stdout.is_empty() && done.stderr.is_empty(), "{done:?}");
    let bo = station.claude("bo");
    bo.status();
    station.cli(&["core", "stop"]);
    assert_eq!(bo.hook("Stop", json!({})), Value::Null);
    assert!(!station.has_core());
}
